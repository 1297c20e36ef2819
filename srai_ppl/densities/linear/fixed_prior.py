"""The prior of the coefficients and the family's extras, in the likelihood's coordinates."""

import math
from typing import NamedTuple

import numpy as np

from srai_ppl.model.extras import are_cutpoints, constrained, through_gaps
from srai_ppl.model.glm import Likelihood
from srai_ppl.model.priors.log_priors import SCALE, log_prior
from srai_ppl.model.specification import Priors
from srai_ppl.numerics.jit import compiled, njit
from srai_ppl.numerics.on_demand import on_demand

STEP = 1e-5  # for differences of the gradient; the coordinates have about unit scale


class FixedPrior(NamedTuple):
    """v = matrix @ γ + centre, and vₖ (over σ where relative) has the prior in rows[k]."""

    matrix: np.ndarray
    centre: np.ndarray
    relative: np.ndarray
    blocks: np.ndarray  # see `Priors.blocks`
    rows: np.ndarray
    extra_rows: np.ndarray
    links: np.ndarray  # of the extras
    constant: float

    @classmethod
    def of(cls, priors: Priors, rows: np.ndarray, likelihood: Likelihood) -> "FixedPrior":
        matrix = np.ascontiguousarray(priors.mixing @ likelihood.basis)
        ordinal = likelihood.family.has_cutpoints
        return cls(
            matrix,
            priors.mixing @ likelihood.origin - priors.shift,
            priors.relative,
            priors.blocks,
            rows,
            np.array([prior.row() for prior in priors.extras]).reshape(-1, 8),
            likelihood.links,
            float(np.log(np.abs(matrix.diagonal())).sum() - (priors.log_ordered if ordinal else 0)),
        )

    def derivatives(self, point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        moves = np.eye(len(point)) * STEP
        values, gradients = fixed_priors(self, np.vstack([point, point + moves, point - moves]))
        up, down = gradients[1:].reshape(2, len(point), len(point))
        return values[0], gradients[0], (up - down + (up - down).T) / (4 * STEP)


@compiled
def add_fixed_prior(prior: FixedPrior, point: np.ndarray, gradient: np.ndarray) -> float:
    """The log prior of (γ, the extras' free values). Adds its gradient to `gradient`."""
    matrix, centre, relative, blocks, rows, extra_rows, links, total = prior
    width, squares, ordinal = len(centre), 0.0, are_cutpoints(links)
    for k in range(width):
        v, size = centre[k], blocks[k, 1] - blocks[k, 0]
        for j in range(width):
            v += matrix[k, j] * point[j]
        if ordinal and k == 0:
            value, slope = _cutpoint_prior(extra_rows, v, point[width:], gradient[width:])
        elif size > 1:
            if k == blocks[k, 0]:
                squares = block_squares(prior, k, point)
            # An equal part of the multivariate Cauchy's log density, and the whole of its slope.
            scale, half = rows[k, SCALE] * math.exp(point[width]), (size + 1) / 2
            value = (math.lgamma(half) - half * math.log(math.pi * (1 + squares))) / size
            value, slope = value - math.log(scale), -2 * half * v / scale**2 / (1 + squares)
            gradient[width] -= slope * v + 1
        elif relative[k]:
            sigma = math.exp(point[width])
            value, slope, _ = log_prior(rows[k], v / sigma)
            value, slope = value - point[width], slope / sigma
            gradient[width] -= slope * v + 1
        else:
            value, slope, _ = log_prior(rows[k], v)
        total += value
        for j in range(width):
            gradient[j] += slope * matrix[k, j]
    for k in range(0 if ordinal else len(links)):
        extra, jacobian, log_jacobian, its_slope = constrained(links[k], point[width + k])
        value, slope, _ = log_prior(extra_rows[k], extra)
        total += value + log_jacobian
        gradient[width + k] += slope * jacobian + its_slope
    return total


@on_demand
def block_squares(prior: FixedPrior, first: int, point: np.ndarray) -> float:
    """Σ (vₖ / (scale σ))² over the coefficients that share a scale with the first."""
    width, total = len(prior.centre), 0.0
    for k in range(first, prior.blocks[first, 1]):
        v = prior.centre[k]
        for j in range(k, width):
            v += prior.matrix[k, j] * point[j]
        total += v * v
    return total / (prior.rows[first, SCALE] * math.exp(point[width])) ** 2


@on_demand
def _cutpoint_prior(
    rows: np.ndarray, intercept: float, log_gaps: np.ndarray, gradient: np.ndarray
) -> tuple[float, float]:
    """Cutpoint k is the sum of the gaps below it, less the intercept."""
    offsets, slopes, total = np.zeros(len(rows) + 2), np.zeros(len(rows) + 2), 0.0
    by_intercept = 0.0
    for k in range(len(rows)):
        if k:
            offsets[k + 1] = offsets[k] + math.exp(log_gaps[k - 1])
            total += log_gaps[k - 1]
        value, slopes[k + 1], _ = log_prior(rows[k], offsets[k + 1] - intercept)
        total += value
        by_intercept -= slopes[k + 1]
    for j, slope in enumerate(through_gaps(slopes, offsets)):
        gradient[j] += slope + 1
    return total, by_intercept


@njit(cache=True, nogil=True)
def fixed_priors(prior: FixedPrior, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, gradients = np.empty(len(points)), np.zeros(points.shape)
    for m in range(len(points)):
        values[m] = add_fixed_prior(prior, points[m], gradients[m])
    return values, gradients
