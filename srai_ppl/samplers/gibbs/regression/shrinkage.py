"""The horseshoe's moves, for working rows that are Gaussian in η or stand in for such.

Given β, a local scale can hardly leave the spike or the slab, and given the local scales the global
one can hardly move. So no scale is moved with its coefficients held fixed: they are integrated
out, or carried along. Each move reads the design a few times, however many columns it has.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from srai_ppl.densities.linear.horseshoe import log_half_cauchy, log_slab_prior
from srai_ppl.model.compiled_likelihood import log_likelihood
from srai_ppl.model.priors.horseshoe import Horseshoe
from srai_ppl.numerics.algebra import add, assign, zeros
from srai_ppl.numerics.elementary import log, log1p
from srai_ppl.numerics.jit import inlined, inner
from srai_ppl.samplers.gibbs.regression.state import Chain, Working
from srai_ppl.samplers.gibbs.regression.surrogate import Truth, keeps
from srai_ppl.samplers.slice import adapted_width, slice_step

LOCAL_STEP = 2.0  # of a random walk on log λ
SLAB_SHARE = 0.3  # of the sweeps, in which c moves: it mixes faster than τ


class Shrinkage(NamedTuple):
    """A chain's part of the horseshoe."""

    scales: np.ndarray  # each λ, then τ and c
    widths: np.ndarray  # of the slices on the stretch, log τ and log c
    information: np.ndarray  # Σ weight x² for each shrunk column, under the latest weights
    usual: np.ndarray  # its mean in warm-up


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


@inner
def move_locals(
    rng: np.random.Generator, prior: Horseshoe, columns: np.ndarray, rows: Working, truth: Truth,
    chain: Chain, state: Shrinkage,
) -> None:  # fmt: skip
    """For each column in turn, Metropolis steps on λ with β integrated out, and then β.

    If the log-likelihood is gβ − hβ²/2 and the prior's precision P, then v = 1/(P + h) is the
    variance of β, and its integral is √(Pv) exp(g²v/2). One step proposes from a mixture
    of the prior and a half-Cauchy as `far` out as the data point, so it jumps between spike and
    slab. Where the data are strong, a random walk comes before or after it.
    """
    (places, scale, slab), (weights, weighted_z) = prior, rows
    point, eta, scales, information = chain.point, chain.eta, state.scales, state.information
    for j, place in enumerate(places):
        g, h = 0.0, 0.0
        for i in range(len(eta)):
            g += columns[place, i] * (weighted_z[i] - weights[i] * eta[i])
            h += columns[place, i] ** 2 * weights[i]
        g, local = g + h * point[place], scales[j]
        spike, floor = 1 / (scale[j] * scales[-2]) ** 2, 1 / (slab[j] * scales[-1]) ** 2
        widest, P = 1 / (h + floor), spike / local**2 + floor
        far, v = math.sqrt(max(1.0, spike * (widest + (g * widest) ** 2))), 1 / (P + h)
        steps = 2 if g * g * widest > 4 or h > spike else 1
        jump = int(steps * rng.random()) if steps > 1 else 0  # a random order is reversible
        for step in range(steps):
            if step == jump:
                new = abs(rng.standard_normal() / rng.standard_normal())
                new *= far if rng.random() < 0.5 else 1.0
                odds = 1 + far * (1 + local**2) / (far**2 + local**2)
                odds /= 1 + far * (1 + new**2) / (far**2 + new**2)
            else:
                new = local * math.exp(LOCAL_STEP * rng.standard_normal())
                odds = (local + 1 / local) / (new + 1 / new)
            new_P = spike / new**2 + floor
            new_v = 1 / (new_P + h)
            odds *= math.sqrt(new_P * new_v / (P * v)) * math.exp(g * g * (new_v - v) / 2)
            if rng.random() < odds:
                local, P, v = new, new_P, new_v
        beta = g * v + math.sqrt(v) * rng.standard_normal()
        change = beta - point[place]
        for i in range(len(eta)):
            eta[i] += change * columns[place, i]
        information[j] = h
        if truth.is_gaussian or keeps(rng, truth, rows, eta):
            point[place], scales[j] = beta, local
        else:
            add(eta, -change, columns[place])


@inlined
def _pair_marginal(first: float, second: float, sums: Any) -> tuple[float, Any]:
    """The log integral over two coefficients with these prior precisions, and their L and L⁻¹g."""
    g1, g2, h1, h2, cross = sums
    l1 = math.sqrt(h1 + first)
    below = cross / l1
    l2 = math.sqrt(max(h2 - below**2, 0.0) + second)
    z1 = g1 / l1
    z2 = (g2 - below * z1) / l2
    value = (z1 * z1 + z2 * z2 + math.log(first / l1**2 * second / l2**2)) / 2
    return value, (l1, below, l2, z1, z2)


@inner
def swap_locals(
    rng: np.random.Generator, prior: Horseshoe, columns: np.ndarray, rivals: np.ndarray,
    rows: Working, truth: Truth, chain: Chain, state: Shrinkage,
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
            own, other, posterior = other, own, swapped
        l1, below, l2, z1, z2 = posterior
        second = (z2 + rng.standard_normal()) / l2
        first = (z1 + rng.standard_normal() - below * second) / l1
        add(chain.eta, first - point[a], columns[a])
        add(chain.eta, second - point[b], columns[b])
        if truth.is_gaussian or keeps(rng, truth, rows, chain.eta):
            point[a], point[b], scales[j], scales[k] = first, second, own, other
        else:
            add(chain.eta, point[a] - first, columns[a])
            add(chain.eta, point[b] - second, columns[b])


class Path(NamedTuple):
    """What a step on τ or c holds fixed, and where it starts.

    With I the usual information about a coefficient, w = β √(1/s² + I) is fixed. So is
    (exp(a) − 1)/τ, for a = scale τ λ √I/2: that is λ in the spike, and τλ far outside it.
    """

    w: np.ndarray
    a: np.ndarray
    shares: np.ndarray  # 1 − exp(−a)
    scales: np.ndarray
    others: np.ndarray  # the rest of η


@inner
def _log_rows(truth: Truth, rows: Working, eta: np.ndarray) -> float:
    """The true log-likelihood, without latent variables, and the priors' working rows."""
    count = len(truth.likelihood.rows.y)
    total = log_likelihood(truth.likelihood, eta[:count], truth.free)
    for i in range(count, len(eta)):
        total += eta[i] * (rows.weighted_z[i] - rows.weights[i] * eta[i] / 2)
    return total


@inner
def _carried(value: float, arguments: Any) -> float:
    """The log density of log τ or log c along the path. It moves the chain there."""
    (places, scale, slab), columns, truth, rows, chain, state, path, axis = arguments
    (w, a, shares, start, others), scales, usual = path, state.scales, state.usual
    scales[axis] = math.exp(value)
    total = log_half_cauchy(value) if axis == -2 else log_slab_prior(value)
    overall, width, beta, local = scales[-2], scales[-1], zeros(len(w)), zeros(len(w))
    ratio = overall / start[-2]
    for j in range(len(w)):
        growth = (ratio - 1) * shares[j]
        moved = 1 + log1p(growth) / a[j]
        local[j] = start[j] * moved / ratio
        precision = 1 / (scale[j] * overall * local[j]) ** 2 + 1 / (slab[j] * width) ** 2
        variance = 1 / (precision + usual[j])
        # The half-Cauchy density of log λ, with the path's Jacobian.
        density = ratio / (moved * (1 + growth) * (local[j] + 1 / local[j]))
        total += (log(precision * variance * density**2) - precision * variance * w[j] ** 2) / 2
        beta[j] = w[j] * math.sqrt(variance)
    u = zeros(len(columns))
    for j, place in enumerate(places):
        chain.point[place], u[place], scales[j] = beta[j], beta[j], local[j]
    np.dot(u, columns, chain.eta)
    add(chain.eta, 1.0, others)
    return total + _log_rows(truth, rows, chain.eta)


@inner
def _stretched(value: float, arguments: Any) -> float:
    """The log density of the log of one factor on τ, c and every shrunk coefficient."""
    truth, rows, eta, others, own, log_overall, log_slab = arguments
    assign(eta, others)
    add(eta, math.exp(value), own)
    total = log_half_cauchy(log_overall + value) + log_slab_prior(log_slab + value)
    return total + _log_rows(truth, rows, eta)


@inner
def move_globals(
    rng: np.random.Generator, prior: Horseshoe, columns: np.ndarray, rows: Working, truth: Truth,
    chain: Chain, state: Shrinkage, tuning: bool,
) -> None:  # fmt: skip
    """Slice steps on τ and c, which carry along what the data don't hold, and then a stretch.

    They use the true likelihood, so any latent variables must be drawn anew afterwards. Near
    separation those would let the coefficients' size change only slowly.
    """
    scales, widths, count = state.scales, state.widths, len(prior.places)
    u, others = zeros(len(columns)), chain.eta.copy()
    for j, place in enumerate(prior.places):
        u[place] = chain.point[place]
        if tuning:
            state.usual[j] += 0.05 * (state.information[j] - state.usual[j])
    add(others, -1.0, np.dot(u, columns))
    for axis in range(-2, 0 if rng.random() < SLAB_SHARE else -1):
        path = Path(zeros(count), zeros(count), zeros(count), scales.copy(), others)
        for j, place in enumerate(prior.places):
            precision = prior_precision(prior, scales, j, scales[j]) + state.usual[j]
            path.w[j] = chain.point[place] * math.sqrt(precision)
            a = prior.scale[j] * scales[-2] * scales[j] * math.sqrt(state.usual[j]) / 2 + 1e-100
            path.a[j], path.shares[j] = a, -math.expm1(-a)
        arguments = prior, columns, truth, rows, chain, state, path, axis
        old = math.log(scales[axis])
        new = slice_step(_carried, arguments, old, widths[axis], rng)  # it ends where it returns
        widths[axis] = adapted_width(widths[axis], new - old, tuning)

    own, logs = chain.eta.copy(), (math.log(scales[-2]), math.log(scales[-1]))
    add(own, -1.0, others)
    line = truth, rows, chain.eta, others, own, logs[0], logs[1]
    new = slice_step(_stretched, line, 0.0, widths[0], rng)
    widths[0], factor = adapted_width(widths[0], new, tuning), math.exp(new)
    scales[-2], scales[-1] = factor * scales[-2], factor * scales[-1]
    for place in prior.places:
        chain.point[place] *= factor
