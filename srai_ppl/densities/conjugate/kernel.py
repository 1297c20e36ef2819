"""The log posterior of independent units, each with a location and perhaps a scale."""

import math
from typing import Any

import numpy as np

from srai_ppl.model.priors.log_priors import (
    BETA,
    KIND,
    LOCATION,
    LOWER,
    SCALE,
    UPPER,
    bounded,
    log_prior,
)
from srai_ppl.model.priors.log_priors import CONSTANT as PRIOR_CONSTANT
from srai_ppl.numerics.constants import LOG_ROOT_2PI
from srai_ppl.numerics.jit import njit

# Forms of the likelihood. Under SCALED, the prior is that of (mu − origin)/sigma.
SHARE, RATE, MEAN, MEAN_AND_SCALE, SCALED = range(5)
# A unit's statistics. FIRST and SECOND are successes and failures, events and exposure, or the
# mean and its weight.
FORM, FIRST, SECOND, SQUARES, COUNT, ORIGIN, CONSTANT = range(7)


@njit(cache=True, nogil=True)
def _likelihood(form: float, x: float, first: float, second: float) -> tuple[float, float]:
    """Of one parameter, with its slope."""
    if form == MEAN:
        return -second * (x - first) ** 2 / 2, second * (first - x)
    value, slope = (first * math.log(x), first / x) if first else (0.0, 0.0)
    if form == RATE:
        return value - second * x, slope - second
    if second:
        value, slope = value + second * math.log1p(-x), slope - second / (1 - x)
    return value, slope


@njit(cache=True, nogil=True)
def _is_beta(row: np.ndarray) -> bool:
    return row[KIND] == BETA and row[LOWER] == 0 and row[UPPER] == 1


@njit(cache=True, nogil=True)
def _beta_binomial(
    row: np.ndarray, u: float, successes: float, failures: float
) -> tuple[float, float]:
    """From u = logit p, since a U-shaped prior can leave much mass where p rounds to 1."""
    a, b = row[LOCATION] + successes, row[SCALE] + failures
    log_p, log_q = -np.logaddexp(0.0, -u), -np.logaddexp(0.0, u)
    value = row[PRIOR_CONSTANT] + a * log_p + b * log_q
    return value, a * math.exp(log_q) - b * math.exp(log_p)


@njit(cache=True, nogil=True)
def log_posterior(arguments: Any) -> tuple[np.ndarray]:
    """With its gradient. The axes are the locations, any scales, then any standard normals."""
    point, statistics, rows = arguments
    units, out = len(statistics), np.empty(1 + len(point))
    out[0] = 0.0
    for j in range(units):
        form, first, second = statistics[j, FORM], statistics[j, FIRST], statistics[j, SECOND]
        if form == SHARE and _is_beta(rows[j, 0]):
            value, out[1 + j] = _beta_binomial(rows[j, 0], point[j], first, second)
            out[0] += statistics[j, CONSTANT] + value
            continue
        if form < MEAN_AND_SCALE:
            x, step, prior, prior_slope = bounded(rows[j, 0], point[j])
            value, slope = _likelihood(form, x, first, second)
            out[0] += statistics[j, CONSTANT] + prior + value
            out[1 + j] = prior_slope + slope * step
            continue
        sigma, sigma_step, sigma_prior, sigma_slope = bounded(rows[j, 1], point[units + j])
        count = statistics[j, COUNT]
        if form == SCALED:
            effect = (point[j] - statistics[j, ORIGIN]) / sigma
            prior, by_effect, _ = log_prior(rows[j, 0], effect)
            x, step, prior_slope, count = point[j], 1.0, by_effect / sigma, count + 1
            sigma_slope -= by_effect * effect / sigma * sigma_step
        else:
            x, step, prior, prior_slope = bounded(rows[j, 0], point[j])
        squares = (statistics[j, SQUARES] + second * (x - first) ** 2) / (sigma * sigma)
        out[0] += statistics[j, CONSTANT] + prior + sigma_prior
        out[0] -= count * math.log(sigma) + squares / 2
        out[1 + j] = prior_slope + second * (first - x) / (sigma * sigma) * step
        out[1 + units + j] = sigma_slope + (squares - count) / sigma * sigma_step
    for k in range(units * rows.shape[1], len(point)):
        out[0] -= point[k] * point[k] / 2 + LOG_ROOT_2PI
        out[1 + k] = -point[k]
    return (out,)
