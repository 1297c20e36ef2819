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


@compiled
def to_quantiles(rule: Rule, v: np.ndarray, inverse_q: np.ndarray) -> None:
    """Overwrite v with x(v), and fill in dx/dv, which is 1/q(x). One loop would not vectorise."""
    for m in range(len(v)):
        inverse_q[m] = 1 / math.sqrt(v[m] * (1 - v[m]) + 1e-30)
    for m in range(len(v)):
        v[m] = (2 * v[m] - 1) * (rule.slope + rule.tail * inverse_q[m])
        inverse_q[m] = 2 * rule.slope + rule.tail / 2 * inverse_q[m] ** 3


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
    R: np.ndarray  # for each level, a root of the precision that its rows give its effects
    clusters: np.ndarray  # for each level, which total it adds to


@inner
def _add_products(out: np.ndarray, times: float, first: np.ndarray, second: np.ndarray) -> None:
    for m in range(len(out)):
        out[m] += times * first[m] * second[m]


@inner
def _approximate(
    R: np.ndarray,
    L: np.ndarray,
    score: np.ndarray,
    A: np.ndarray,
    C: np.ndarray,
    centre: np.ndarray,
) -> None:
    """With A = RL, fill in C, where CC' = I + A'A, and centre = C⁻¹ L' score.

    C's diagonal holds its reciprocals.
    """
    terms, count = centre.shape
    for a in range(terms):
        for d in range(terms):
            for m in range(count):
                A[d, a, m] = R[d, a] * L[a, a, m]
            for b in range(a + 1, terms):
                for m in range(count):
                    A[d, a, m] += R[d, b] * L[b, a, m]
        for b in range(a + 1):
            for m in range(count):
                C[a, b, m] = 1.0 if b == a else 0.0
            for d in range(terms):
                _add_products(C[a, b], 1.0, A[d, a], A[d, b])
            for d in range(b):
                _add_products(C[a, b], -1.0, C[a, d], C[b, d])
            for m in range(count if b < a else 0):
                C[a, b, m] *= C[b, b, m]
        for m in range(count):
            C[a, a, m] = 1 / math.sqrt(C[a, a, m])
        for m in range(count):
            centre[a, m] = L[a, a, m] * score[a, m]
        for b in range(a + 1, terms):
            _add_products(centre[a], 1.0, L[b, a], score[b])
        for b in range(a):
            _add_products(centre[a], -1.0, C[a, b], centre[b])
        for m in range(count):
            centre[a, m] *= C[a, a, m]


@compiled
def integrate_levels(
    levels: Levels, rule: Rule, etas: np.ndarray, extras: np.ndarray, L: np.ndarray,
    scores: np.ndarray, uniforms: np.ndarray, totals: np.ndarray, chosen: np.ndarray,
) -> None:  # fmt: skip
    """Add the log of each level's estimate to `totals`, and put the effects it keeps in `chosen`.

    The effects are u = L t with t standard normal a priori. A level's Gaussian approximation is
    t = C'⁻¹(centre + x) with x standard normal, and q gives x heavy tails instead.
    `etas` leave this factor out. A level's `uniforms` are its shifts, and one to choose a node.
    The points are on the last axis of every array but `chosen`.
    """
    (K, terms), count, most_rows = rule.lattice.shape, etas.shape[1], 0
    for j in range(len(levels.R)):
        most_rows = max(most_rows, levels.starts[j + 1] - levels.starts[j])
    eta, u = np.empty((most_rows, count)), np.empty((K, terms, count))
    A, C = np.empty((terms, terms, count)), np.empty((terms, terms, count))
    centre, t = np.empty((terms, count)), np.empty((terms, count))
    log_p, inverse_q = np.empty((K, count)), np.empty((K, count))
    top, running, slopes = np.empty(count), np.empty(count), np.empty(count)
    for j in range(len(levels.R)):
        first, size = levels.starts[j], levels.starts[j + 1] - levels.starts[j]
        _approximate(levels.R[j], L, scores[j], A, C, centre)
        for m in range(count):
            top[m], running[m] = -np.inf, 0.0

        for k in range(K):
            for m in range(count):
                log_p[k, m], inverse_q[k, m] = 0.0, 1.0
            for a in range(terms - 1, -1, -1):
                own, node = t[a], rule.lattice[k, a]
                for m in range(count):
                    v = uniforms[j, a, m] + node
                    own[m] = v - 1 if v >= 1 else v
                to_quantiles(rule, own, slopes)
                for b in range(a + 1, terms):
                    _add_products(own, -1.0, C[b, a], t[b])
                for m in range(count):
                    own[m] = (centre[a, m] + own[m]) * C[a, a, m]
                for m in range(count):
                    inverse_q[k, m] *= slopes[m] * C[a, a, m]
                _add_products(log_p[k], -0.5, own, own)
            for a in range(terms):
                for m in range(count):
                    u[k, a, m] = L[a, a, m] * t[a, m]
                for b in range(a):
                    _add_products(u[k, a], 1.0, L[a, b], t[b])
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

        for k in range(K):  # log_p becomes the running sum of the weights before node k
            for m in range(count):
                weight = exp(log_p[k, m] - top[m]) * inverse_q[k, m]
                log_p[k, m], running[m] = running[m], running[m] + weight
        total = totals[levels.clusters[j]]
        for m in range(count):
            total[m] += top[m] + log(running[m] / K) - terms * LOG_ROOT_2PI
            running[m] *= uniforms[j, terms, m]
        for a in range(terms):
            for k in range(1, K):
                for m in range(count):
                    u[0, a, m] = u[k, a, m] if log_p[k, m] <= running[m] else u[0, a, m]
            for m in range(count):
                chosen[m, j, a] = u[0, a, m]
