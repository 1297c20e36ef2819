"""Every prior on a coefficient or cutpoint is a mixture of normals over their precision.

Drawing those precisions leaves γ a Gaussian prior, so the Gaussian block serves them all.
"""

import math

import numpy as np

from srai_ppl.densities.linear.fixed_prior import FixedPrior, block_squares
from srai_ppl.model.extras import are_cutpoints
from srai_ppl.model.priors.log_priors import (
    FLAT,
    KIND,
    LAPLACE,
    LOCATION,
    NORMAL,
    SCALE,
    SHAPE,
    STUDENT,
)
from srai_ppl.numerics.algebra import add, dot, zeros
from srai_ppl.numerics.jit import inner
from srai_ppl.numerics.on_demand import on_demand
from srai_ppl.numerics.polya_gamma import polya_gamma


@inner
def draw_precision(rng: np.random.Generator, row: np.ndarray, x: float) -> float:
    """The precision of the normal that x came from, under the prior in `row`."""
    kind, z = row[KIND], (x - row[LOCATION]) / row[SCALE]
    if kind == FLAT:
        return 0.0
    if kind == NORMAL:
        weight = 1.0
    elif kind == STUDENT:
        weight = 2 * rng.standard_gamma((row[SHAPE] + 1) / 2) / (row[SHAPE] + z * z)
    elif kind == LAPLACE:
        weight = _laplace_weight(rng, z)
    else:
        weight = _logistic_weight(rng, z)
    return weight / row[SCALE] ** 2


@on_demand
def _laplace_weight(rng: np.random.Generator, z: float) -> float:
    """Inverse Gaussian with mean 1/|z|, in a form that holds at z = 0."""
    half = rng.standard_normal() ** 2 / 2
    root = abs(z) + half + math.sqrt(half * (half + 2 * abs(z)))
    return root / (z * z) if rng.random() * (root + abs(z)) < abs(z) else 1 / root


@on_demand
def _logistic_weight(rng: np.random.Generator, z: float) -> float:
    count, tilt = zeros(1), zeros(1)
    count[0], tilt[0] = 2, z
    return polya_gamma(rng, count, tilt)[0]


@inner
def draw_prior(
    rng: np.random.Generator, prior: FixedPrior, point: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """γ's Gaussian prior: its precision, its gradient, and the squares that it adds to σ's."""
    width = len(prior.centre)
    precision, gradient = zeros(width * width).reshape(width, width), zeros(width)
    squares, shared = 0.0, 0.0
    for k in range(width):
        row = prior.matrix[k]
        v, weight, slope = prior.centre[k] + dot(row, point), 0.0, 0.0
        if are_cutpoints(prior.links) and k == 0:
            cutpoint = -v
            for j in range(len(prior.extra_rows)):
                cutpoint += math.exp(point[width + j - 1]) if j else 0.0
                own = draw_precision(rng, prior.extra_rows[j], cutpoint)
                weight += own
                slope += own * (cutpoint - prior.extra_rows[j, LOCATION])
        else:
            unit = math.exp(point[width]) if prior.relative[k] else 1.0
            size = prior.blocks[k, 1] - prior.blocks[k, 0]
            if size == 1:
                shared = draw_precision(rng, prior.rows[k], v / unit)
            elif k == prior.blocks[k, 0]:  # a multivariate Cauchy has one precision for its block
                rate = (1 + block_squares(prior, k, point)) * prior.rows[k, SCALE] ** 2 / 2
                shared = rng.standard_gamma((size + 1) / 2) / rate
            weight = shared / unit**2
            slope = weight * (prior.rows[k, LOCATION] * unit - v)
            squares += weight * (v * unit) ** 2 if prior.relative[k] else 0.0
        add(gradient, slope, row)
        for j in range(k, width):
            for i in range(k, j + 1):
                precision[j, i] += weight * row[j] * row[i]
    return precision, gradient, squares
