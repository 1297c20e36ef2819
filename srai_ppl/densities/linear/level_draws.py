"""Integrate each level's effects by a randomly shifted lattice rule, and draw one of its nodes.

K nodes vₖ = (shift + k g/K) mod 1 fill the unit cube evenly, and each alone is uniform (Cranley and
Patterson 1976). The quantile function of a heavy-tailed q carries them to effects uₖ, so

    (1/K) Σₖ wₖ,   wₖ = p(the level's rows | uₖ) p(uₖ) / q(uₖ),

is an unbiased estimate of the level's marginal likelihood, whose error falls exponentially in K.
A chain that accepts on that estimate, and keeps node k with probability ∝ wₖ, has the exact
posterior of the effects as well (Andrieu and Roberts 2009).
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from srai_ppl.model.row_loops import call_across_points
from srai_ppl.model.rows import Rows
from srai_ppl.numerics.constants import LOG_ROOT_2PI
from srai_ppl.numerics.elementary import exp, log
from srai_ppl.numerics.jit import compiled, inner


class Rule(NamedTuple):
    """A lattice, and the quantile function x(v) = (2v − 1)(slope + tail/√(v(1 − v))) of q.

    The first term alone is uniform, and the second is Student's t with 2 degrees of freedom.
    Together they are close to a normal in the middle, and still have the t's heavy tails.
    """

    lattice: np.ndarray  # (nodes, terms)
    slope: float
    tail: float


@cache
def lattice_rule(nodes: int, terms: int) -> Rule:
    """Of Korobov's lattices, with g = (1, a, a², …), the one whose nodes lie farthest apart."""

    def lattice(a: int) -> np.ndarray:
        return np.outer(np.arange(nodes), a ** np.arange(terms)) % nodes / nodes

    def least_gap(points: np.ndarray) -> float:
        return (np.minimum(points, 1 - points)[1:] ** 2).sum(axis=1).min()

    # These about minimise the error for normal and skewed integrands. More nodes reach farther.
    slope, tail = (1.0, 0.13 * nodes ** (1 / terms) + 0.33) if nodes > 2**terms else (1.2, 0.18)
    return Rule(max(map(lattice, range(1, nodes)), key=least_gap), slope, tail)


class Levels(NamedTuple):
    """One factor's rows, sorted by level."""

    loop: int  # the address of the family's loop across points
    rows: Rows
    Z: np.ndarray
    starts: np.ndarray  # each level's first row, and then the number of rows


@inner
def _add_products(out: np.ndarray, first: np.ndarray, second: np.ndarray) -> None:
    for m in range(len(out)):
        out[m] += first[m] * second[m]


@compiled
def integrate_levels(
    levels: Levels, rule: Rule, etas: np.ndarray, extras: np.ndarray, L: np.ndarray, H: np.ndarray,
    scores: np.ndarray, uniforms: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
    """Σ log(each level's estimate), and the chosen effects. The last axis of each array is points.

    The effects are u = L t with t standard normal a priori. A level's Gaussian approximation is
    t = H'(H L' score + x) with x standard normal, and q gives x heavy tails instead.
    `etas` leave this factor out. A level's `uniforms` are its shifts, and one to choose a node.
    """
    (K, terms), count = rule.lattice.shape, etas.shape[1]
    total, chosen = np.zeros(count), np.empty((len(H), terms, count))
    most_rows = max([levels.starts[j + 1] - levels.starts[j] for j in range(len(H))])
    eta, u = np.empty((most_rows, count)), np.empty((K, terms, count))
    centre, x, t = np.empty((terms, count)), np.empty((terms, count)), np.empty((terms, count))
    log_p, inverse_q = np.empty((K, count)), np.empty((K, count))
    top, running = np.empty(count), np.empty(count)
    for j in range(len(H)):
        first, size = levels.starts[j], levels.starts[j + 1] - levels.starts[j]
        t[:], centre[:], u[:], log_p[:], inverse_q[:], top[:] = 0, 0, 0, 0, 1, -np.inf
        for a in range(terms):
            for b in range(a, terms):
                _add_products(t[a], L[b, a], scores[j, b])
            for b in range(a + 1):
                _add_products(centre[a], H[j, a, b], t[b])

        for k in range(K):
            t[:] = 0
            for a in range(terms):
                for m in range(count):
                    v = uniforms[j, a, m] + rule.lattice[k, a]
                    v = v - 1 if v >= 1 else v
                    stretch = 1 / math.sqrt(v * (1 - v) + 1e-30)
                    x[a, m] = centre[a, m] + (2 * v - 1) * (rule.slope + rule.tail * stretch)
                    inverse_q[k, m] *= (2 * rule.slope + rule.tail / 2 * stretch**3) * H[j, a, a, m]
                for b in range(a + 1):
                    _add_products(t[b], H[j, a, b], x[a])
            for a in range(terms):
                for b in range(a + 1):
                    _add_products(u[k, a], L[a, b], t[b])
                for m in range(count):
                    log_p[k, m] -= t[a, m] ** 2 / 2
            for i in range(size):
                for a in range(terms):
                    z, before = levels.Z[first + i, a], eta[i] if a else etas[first + i]
                    for m in range(count):
                        eta[i, m] = before[m] + z * u[k, a, m]
            call_across_points(levels.loop, (eta[:size], levels.rows, first, extras, log_p[k]))
            for m in range(count):
                # A far node can overflow the likelihood to NaN, which is no mass.
                log_p[k, m] = log_p[k, m] if log_p[k, m] > -np.inf else -np.inf
                top[m] = log_p[k, m] if log_p[k, m] > top[m] else top[m]

        running[:] = 0
        for k in range(K):  # log_p becomes the running sum of the weights before node k
            for m in range(count):
                weight = exp(log_p[k, m] - top[m]) * inverse_q[k, m]
                log_p[k, m], running[m] = running[m], running[m] + weight
        for m in range(count):
            total[m] += top[m] + log(running[m] / K) - terms * LOG_ROOT_2PI
            running[m] *= uniforms[j, terms, m]
        for k in range(K):
            for a in range(terms):
                for m in range(count):
                    is_reached = (k == 0) | (log_p[k, m] <= running[m])
                    chosen[j, a, m] = u[k, a, m] if is_reached else chosen[j, a, m]
    return total, chosen
