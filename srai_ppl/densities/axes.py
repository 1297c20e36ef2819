"""Where a scalar's posterior may lie, on the unconstrained axis that its prior's support gives."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from srai_ppl.model.priors import log_priors as kinds
from srai_ppl.model.priors.prior import Prior
from srai_ppl.model.priors.tails import prior_range
from srai_ppl.model.transforms import Interval

STEP = 1e-4  # for differences of a gradient, as a share of the axis's own scale
CONFLICT_TAIL = 1e-3
CONFLICT_DROP = 2.0  # in the prior's log density, from its median to the data


class Plausible(NamedTuple):
    """What the data alone say of a parameter: a guess, and about three standard errors around."""

    low: float
    guess: float
    high: float


def inside(interval: Interval, x: float, margin: float = math.inf) -> float:
    """The unconstrained value of x or, if x is outside, of a value within `margin` of the bound."""
    lower, upper = interval.lower, interval.upper
    if not lower < x < upper:
        bound = lower if x <= lower else upper
        reach = min(upper - lower, margin, abs(bound) or math.inf)
        reach = reach if 0 < reach < math.inf else abs(x) or 1.0
        x = bound + reach / 10 if x <= lower else bound - reach / 10
    return float(interval.unconstrain(np.asarray(x)))


def location_step(row: np.ndarray, data: Plausible) -> float:
    """The step for differences along a location's axis, given its prior's row."""
    if row[kinds.LOWER] > -math.inf:
        return STEP
    width = min(data.high - data.guess, row[kinds.SCALE] if row[kinds.KIND] else math.inf)
    # Across the Laplace prior's kink, a short step would find a curvature without bound.
    share = 0.3 if row[kinds.KIND] == kinds.LAPLACE else STEP
    return max(share * width, 1e-14 * abs(data.guess))


def is_surprising(prior: Prior, data: Plausible) -> bool:
    """Whether all that the data allow lies in one far tail of the prior, which is against it."""
    low, median, high = prior_range(prior, CONFLICT_TAIL)
    if not (data.high < low or data.low > high):
        return False
    # A rare event is in the far tail of a uniform prior, and there is nothing wrong with that.
    at_data, at_median = prior.log_density([data.guess, median])
    return bool(at_data < at_median - CONFLICT_DROP)


def conflict(name: str, prior: str, guess: float) -> str:
    return (
        f"The prior and the data conflict: the data put {name} near {guess:.4g}, far out in the "
        f"tail of {prior}. The fit is right for the model as written, so check the prior and the "
        "data's units."
    )


type Gradients = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


def differenced(
    gradients: Gradients, point: np.ndarray, moves: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
    """Value and gradient, and across each move the change in the gradient and in the point."""
    points, count = np.concatenate([point + moves, point - moves, point[None]]), len(moves)
    values, slopes = gradients(points)
    spans = points[:count] - points[count:-1]  # as rounded, which matters far from the origin
    return float(values[-1]), slopes[-1], slopes[:count] - slopes[count:-1], spans


def hessian_from_gradients(
    gradients: Gradients, point: np.ndarray, steps: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """Value, gradient and Hessian, by a central difference along each axis."""
    value, gradient, changes, spans = differenced(gradients, point, np.diag(steps))
    hessian = changes / spans.diagonal()[:, None]
    return value, gradient, (hessian + hessian.T) / 2
