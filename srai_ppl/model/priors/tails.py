"""What a scalar prior looks like: where its mass lies, how its tails fall, if it is conjugate."""

import math

import numpy as np

from srai_ppl.model.priors import log_priors as kinds
from srai_ppl.model.priors.prior import Prior

INF = math.inf


def prior_range(prior: Prior, tail: float) -> tuple[float, float, float]:
    """The quantiles at tail, ½ and 1 − tail. An improper prior gives its support, around NaN."""
    if not prior.proper:
        return prior.support[0], math.nan, prior.support[1]
    low, median, high = prior.quantile(np.array([tail, 0.5, 1 - tail])).tolist()
    return low, median, high


def tail_orders(prior: Prior) -> tuple[float, float]:
    """(a, b) such that the density of log x falls as x^a towards 0 and as x^−b towards ∞.

    A tail has finite mass if its order is positive, and a likelihood's orders add to these.
    """
    if not prior.native:
        return 1.0, 1.0  # proper, and no more is known
    kind, a, b, nu, _, power, lower, upper = prior.row()
    orders = {
        kinds.FLAT: (1, -1),
        kinds.STUDENT: (1, nu),
        kinds.GAMMA: (a, INF if b else -a),
        kinds.INVERSE_GAMMA: (INF, a),
        kinds.BETA: (a, INF),
        kinds.LOG_NORMAL: (INF, INF),
    }.get(int(kind), (1, INF))
    low, high = orders if power > 0 else orders[::-1]
    return INF if lower > 0 else low * abs(power), INF if upper < INF else high * abs(power)


def as_normal(prior: Prior) -> tuple[float, float] | None:
    """Mean and precision, if the prior is conjugate for a normal mean."""
    if prior.name == "Normal":
        return prior["mu"], prior["sigma"] ** -2
    return (0.0, 0.0) if prior.name == "Flat" else None


def as_beta(prior: Prior) -> tuple[float, float] | None:
    """The two shapes, if the prior is conjugate for a probability."""
    if prior.name == "Beta":
        return prior["alpha"], prior["beta"]
    return (1.0, 1.0) if prior.name == "Uniform" and prior.support == (0, 1) else None


def as_gamma(prior: Prior, power: int = 1) -> tuple[float, float] | None:
    """Shape and rate, if the prior makes the variable to this power gamma, properly or not."""
    if not prior.native or prior.support != (0, INF):
        return None
    kind, a, b, _, _, stated, _, _ = prior.row().tolist()
    if kind == kinds.FLAT or (kind == kinds.GAMMA and b == 0):
        return (1 if kind == kinds.FLAT else a) * stated / power, 0.0
    if (kind, stated) in ((kinds.GAMMA, power), (kinds.INVERSE_GAMMA, -power)):
        return a, b
    return None


def precision_gamma(prior: Prior) -> tuple[float, float] | None:
    """Shape and rate of the gamma that a scale's prior puts on the precision, if it does."""
    return as_gamma(prior, -2)
