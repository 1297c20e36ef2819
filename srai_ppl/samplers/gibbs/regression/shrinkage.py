"""The horseshoe's moves, for working rows that are Gaussian in η.

Given β, a local scale can hardly leave the spike or the slab, and given the local scales the global
one can hardly move. So no scale is moved with its coefficients held fixed: they are integrated
out, or carried along. Each move reads the design a few times, however many columns it has.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from srai_ppl.densities.linear.horseshoe import log_half_cauchy, log_slab_prior
from srai_ppl.model.priors.horseshoe import Horseshoe
from srai_ppl.numerics.algebra import add, assign, zeros
from srai_ppl.numerics.elementary import log
from srai_ppl.numerics.jit import compiled, inlined, inner
from srai_ppl.samplers.gibbs.regression.state import Chain, Working
from srai_ppl.samplers.slice import adapted_width, slice_step

LOCAL_STEP = 2.0  # of a random walk on log λ


class Shrinkage(NamedTuple):
    """A chain's part of the horseshoe."""

    scales: np.ndarray  # each λ, then τ and c
    widths: np.ndarray  # of the slices on log τ and log c
    information: np.ndarray  # Σ weight x² for each shrunk column, under the latest weights


@inlined
def prior_precision(prior: Horseshoe, scales: np.ndarray, j: int, local: float) -> float:
    """1/sⱼ², if λⱼ were `local`."""
    return 1 / (prior.scale[j] * scales[-2] * local) ** 2 + 1 / (prior.slab[j] * scales[-1]) ** 2


@inner
def _score(x: np.ndarray, other: np.ndarray, rows: Working, eta: np.ndarray) -> tuple[float, float]:
    """The log-likelihood's slope along the column x, and its curvature across x and the other."""
    (weights, weighted_z), slope, curvature = rows, 0.0, 0.0
    for i in range(len(x)):
        slope += x[i] * (weighted_z[i] - weights[i] * eta[i])
        curvature += x[i] * other[i] * weights[i]
    return slope, curvature


@inlined
def _log_marginal(precision: float, g: float, h: float) -> float:
    """log ∫ Normal(β | 0, 1/precision) exp(gβ − hβ²/2) dβ."""
    variance = 1 / (precision + h)
    return (g * g * variance + math.log(precision * variance)) / 2


@compiled
def move_locals(
    rng: np.random.Generator, prior: Horseshoe, columns: np.ndarray, rows: Working, chain: Chain,
    state: Shrinkage,
) -> None:  # fmt: skip
    """For each column in turn, two Metropolis steps on λ with β integrated out, and then β.

    The first proposes from a mixture of the prior and a half-Cauchy as `far` out as the data
    point, so it jumps between spike and slab. The second is a random walk.
    """
    scales = state.scales
    for j, place in enumerate(prior.places):
        x, old, local = columns[place], chain.point[place], scales[j]
        g, h = _score(x, x, rows, chain.eta)
        g += h * old
        here = _log_marginal(prior_precision(prior, scales, j, local), g, h)

        variance = 1 / (h + prior_precision(prior, scales, j, np.inf))
        far = max(1.0, math.sqrt(variance + (g * variance) ** 2) / (prior.scale[j] * scales[-2]))
        for is_jump in (True, False):
            if is_jump:
                new = math.tan(math.pi / 2 * rng.random()) * (far if rng.random() < 0.5 else 1.0)
                odds = 1 + far * (1 + local**2) / (far**2 + local**2)
                odds /= 1 + far * (1 + new**2) / (far**2 + new**2)
            else:
                new = local * math.exp(LOCAL_STEP * rng.standard_normal())
                odds = (local + 1 / local) / (new + 1 / new)
            there = _log_marginal(prior_precision(prior, scales, j, new), g, h)
            if rng.random() < odds * math.exp(there - here):
                local, here = new, there

        variance = 1 / (h + prior_precision(prior, scales, j, local))
        beta = g * variance + math.sqrt(variance) * rng.standard_normal()
        add(chain.eta, beta - old, x)
        chain.point[place], scales[j], state.information[j] = beta, local, h


@inlined
def _pair_marginal(first: float, second: float, sums: Any) -> tuple[float, Any]:
    """`_log_marginal` for two prior precisions, with the posterior's L and L⁻¹g."""
    g1, g2, h1, h2, cross = sums
    l1 = math.sqrt(h1 + first)
    below = cross / l1
    l2 = math.sqrt(max(h2 - below**2, 0.0) + second)
    z1 = g1 / l1
    z2 = (g2 - below * z1) / l2
    value = (z1 * z1 + z2 * z2 + math.log(first / l1**2 * second / l2**2)) / 2
    return value, (l1, below, l2, z1, z2)


@compiled
def swap_locals(
    rng: np.random.Generator, prior: Horseshoe, columns: np.ndarray, rivals: np.ndarray,
    rows: Working, chain: Chain, state: Shrinkage,
) -> None:  # fmt: skip
    """Propose that two correlated columns exchange their λ, with both β integrated out.

    Either column may explain the response, and the way between them is through a trough.
    `rivals[j]` lists the columns most like column j, the nearest first.
    """
    scales, point = state.scales, chain.point
    for j in range(len(rivals) if rivals.shape[1] else 0):
        k = rivals[j, int(rivals.shape[1] * rng.random() ** 2)]
        own, other, h1, h2 = scales[j], scales[k], state.information[j], state.information[k]
        if prior_precision(prior, scales, j, max(own, other)) > h1:
            continue  # both are in the spike, as they would be after a swap
        a, b = prior.places[j], prior.places[k]
        g1, cross = _score(columns[a], columns[b], rows, chain.eta)
        g2 = _score(columns[b], columns[a], rows, chain.eta)[0]
        g1, g2 = g1 + h1 * point[a] + cross * point[b], g2 + cross * point[a] + h2 * point[b]
        sums = g1, g2, h1, h2, cross
        here, posterior = _pair_marginal(
            prior_precision(prior, scales, j, own), prior_precision(prior, scales, k, other), sums
        )
        there, swapped = _pair_marginal(
            prior_precision(prior, scales, j, other), prior_precision(prior, scales, k, own), sums
        )
        if rng.random() < math.exp(there - here):
            scales[j], scales[k], posterior = other, own, swapped
        l1, below, l2, z1, z2 = posterior
        second = (z2 + rng.standard_normal()) / l2
        first = (z1 + rng.standard_normal() - below * second) / l1
        add(chain.eta, first - point[a], columns[a])
        add(chain.eta, second - point[b], columns[b])
        point[a], point[b] = first, second


@inner
def _carried(value: float, arguments: Any) -> float:
    """The log density of log τ or log c, with each wⱼ = βⱼ √(1/sⱼ² + Iⱼ) held fixed.

    It leaves the scale at this value, and the matching coefficients and η in `u` and `eta`.
    """
    prior, columns, rows, state, axis, w, others, u, eta = arguments
    scales, information = state.scales, state.information
    scales[axis] = math.exp(value)
    total = log_half_cauchy(value) if axis == -2 else log_slab_prior(value)
    for j in range(len(w)):
        precision = prior_precision(prior, scales, j, scales[j])
        variance = 1 / (precision + information[j])
        total += (log(precision * variance) - precision * variance * w[j] ** 2) / 2
        u[j] = w[j] * math.sqrt(variance)
    assign(eta, others)
    for j in range(len(w)):
        add(eta, u[j], columns[prior.places[j]])
    weights, weighted_z = rows
    for i in range(len(eta)):
        total += eta[i] * (weighted_z[i] - weights[i] * eta[i] / 2)
    return total


@compiled
def move_globals(
    rng: np.random.Generator, prior: Horseshoe, columns: np.ndarray, rows: Working, chain: Chain,
    state: Shrinkage, tuning: bool,
) -> None:  # fmt: skip
    """Slice steps on τ and c, which carry along the coefficients that the data don't hold."""
    scales, count = state.scales, len(prior.places)
    w, beta, others = zeros(count), zeros(count), chain.eta.copy()
    for j, place in enumerate(prior.places):
        precision = prior_precision(prior, scales, j, scales[j]) + state.information[j]
        w[j] = chain.point[place] * math.sqrt(precision)
        add(others, -chain.point[place], columns[place])
    for axis in range(-2, 0):
        arguments = prior, columns, rows, state, axis, w, others, beta, chain.eta
        old = math.log(scales[axis])
        new = slice_step(_carried, arguments, old, state.widths[axis], rng)
        state.widths[axis] = adapted_width(state.widths[axis], new - old, tuning)
    for j, place in enumerate(prior.places):  # a slice step ends at the value that it returns
        chain.point[place] = beta[j]
