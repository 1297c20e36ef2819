"""The Gaussian block, written once: each family supplies its working rows.

For one factor, with the others held fixed, it moves the scales with the effects integrated out,
draws γ with the effects integrated out, and then draws the effects. Taking the factors in turn is
the collapsed sampler of Papaspiliopoulos, Roberts and Zanella (2020), whose cost is linear in the
rows. `precision` multiplies the rows' weights: it is 1/σ² for a Gaussian response, else 1.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from srai_ppl.numerics.algebra import (
    add,
    add_noise,
    add_rows,
    cholesky,
    dot,
    solve_lower,
    solve_upper,
    zeros,
)
from srai_ppl.numerics.jit import inner
from srai_ppl.samplers.gibbs.regression.levels import (
    covariance_root,
    gather,
    scatter,
    spreads,
    times,
)
from srai_ppl.samplers.gibbs.regression.state import Chain, Group, Working
from srai_ppl.samplers.slice import adapted_width, slice_step


class Products(NamedTuple):
    """The weighted cross-products of X and one factor's Z."""

    gram: np.ndarray  # X'WX, its lower triangle
    cross: np.ndarray  # X'WZ
    information: np.ndarray  # Z'WZ, as a stack


class Conditional(NamedTuple):
    """The Gaussian of a step δ in γ, and of the factor's effects given it.

    δ = L'⁻¹(centre + noise), and effects = F (means − G'δ + noise).
    """

    lower: np.ndarray  # L
    centre: np.ndarray
    spread: np.ndarray  # F
    means: np.ndarray
    links: np.ndarray  # G


@inner
def products(columns: np.ndarray, group: Group, weights: np.ndarray) -> Products:
    width, terms, size = len(columns), len(group.columns), len(group.effects)
    gram, weighted = zeros(width * width).reshape(width, width), zeros(len(weights))
    both = zeros((width + terms) * size)
    for k in range(width + terms):
        column = columns[k] if k < width else group.columns[k - width]
        for i in range(len(weights)):
            weighted[i] = weights[i] * column[i]
        scatter(both[k * size :], group, weighted)
        for j in range(k + 1 if k < width else 0):
            gram[k, j] = dot(weighted, columns[j])
    information = both[width * size :].reshape(terms, terms, group.levels)
    return Products(gram, both[: width * size].reshape(width, size), information)


@inner
def scores(
    columns: np.ndarray, group: Group, sums: Products, working: Working, eta: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The working log-likelihood's gradients in γ and in the effects, with those effects at 0."""
    (weights, weighted_z), slopes, by_gamma = working, zeros(len(eta)), zeros(len(columns))
    for i in range(len(eta)):
        slopes[i] = weighted_z[i] - weights[i] * eta[i]
    for k in range(len(columns)):
        by_gamma[k] = dot(columns[k], slopes) + dot(sums.cross[k], group.effects)
    by_effect = times(sums.information, group.effects)
    scatter(by_effect, group, slopes)
    return by_gamma, by_effect


@inner
def conditional(
    group: Group, sums: Products, gradients: Any, precision: float, prior: Any
) -> Conditional:
    """`prior` is the precision and the gradient of a Gaussian prior on γ. It is overwritten."""
    (lower, centre), (by_gamma, by_effect) = prior, gradients
    spread = spreads(covariance_root(group)[0], sums.information, precision)[0]
    width, size = sums.cross.shape
    means, links = zeros(size), zeros(width * size).reshape(width, size)
    add(means, precision, times(spread, by_effect, transposed=True))
    for k in range(width):
        add(links[k], precision, times(spread, sums.cross[k], transposed=True))
        centre[k] += precision * by_gamma[k] - dot(links[k], means)
        for j in range(k + 1):
            lower[k, j] += precision * sums.gram[k, j] - dot(links[k], links[j])
    cholesky(lower)
    solve_lower(lower, centre)
    return Conditional(lower, centre, spread, means, links)


@inner
def _scale_marginal(value: float, arguments: Any) -> float:
    group, axis, information, by_effect, precision = arguments
    group.scales[axis] = value
    root, log_prior = covariance_root(group)
    spread, log_determinant = spreads(root, information, precision)
    means = times(spread, by_effect, transposed=True)
    return log_prior + log_determinant + precision * precision * dot(means, means) / 2


@inner
def draw_block(
    rng: np.random.Generator, columns: np.ndarray, chain: Chain, group: Group, sums: Products,
    working: Working, precision: float, prior: Any, overshoot: float, tuning: bool,
) -> None:  # fmt: skip
    """The new γ has correlation −`overshoot` with the old under its Gaussian (Adler 1981)."""
    gradients = scores(columns, group, sums, working, chain.eta)
    for axis in range(len(group.scales)):
        old, arguments = (
            group.scales[axis],
            (group, axis, sums.information, gradients[1], precision),
        )
        new = slice_step(_scale_marginal, arguments, old, group.widths[axis], rng)
        group.scales[axis] = new
        group.widths[axis] = adapted_width(group.widths[axis], new - old, tuning)
    lower, step, spread, whitened, links = conditional(group, sums, gradients, precision, prior)
    for k in range(len(step)):
        step[k] = (1 + overshoot) * step[k] + math.sqrt(1 - overshoot**2) * rng.standard_normal()
    solve_upper(lower, step)
    add_rows(whitened, -1.0, step, links)
    add_noise(rng, whitened)
    change = times(spread, whitened)
    add(change, -1.0, group.effects)
    add(chain.point, 1.0, step)
    add(group.effects, 1.0, change)
    add_rows(chain.eta, 1.0, step, columns)
    gather(chain.eta, group, change)
