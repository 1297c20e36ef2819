"""A family's extra parameters: those beyond the linear predictor, such as σ, α or cutpoints.

Engines move them on the scale of their links, where they are free of bounds. An ordinal model
keeps an intercept, which stands for minus its first cutpoint, so its free values are the
logarithms of the gaps from one cutpoint to the next.
"""

import math
from dataclasses import dataclass

import numpy as np

from srai_ppl.model.priors.prior import Prior
from srai_ppl.model.transforms import Interval
from srai_ppl.numerics.jit import inlined, njit

LOG, LOGIT, ORDERED, IDENTITY = range(4)
LINK_CODES = {"log": LOG, "logit": LOGIT, "ordered": ORDERED, "identity": IDENTITY}
FAR = 1e10  # stands for the infinite cutpoints at both ends


@dataclass(frozen=True)
class Parameter:
    """One extra parameter of a family."""

    name: str
    link: str = "log"  # "logit" for a probability, "identity" for any sign, "ordered" for cutpoints
    default_prior: Prior | None = None  # None if it is scaled to the data
    levels_off: bool = False  # whether the likelihood stays positive as it grows without bound

    @property
    def limit(self) -> float:
        """The value at which a family may become a simpler one."""
        return 0.0 if self.link == "logit" else np.inf

    @property
    def transform(self) -> Interval:
        """From a free value to the parameter, or to a gap between cutpoints."""
        if self.link == "identity":
            return Interval()
        return Interval(0.0, 1.0 if self.link == "logit" else np.inf)


def each_extra(extra: np.ndarray) -> np.ndarray:
    """The parameters one by one, each shaped to broadcast against an η of (m, rows).

    `extra` is (m, parameters), or (m, parameters, rows) where a parameter differs by row.
    """
    return np.atleast_3d(extra).swapaxes(0, 1)


@inlined
def constrained(link: int, free: float) -> tuple[float, float, float, float]:
    """A parameter θ, the Jacobian J = dθ/d(free), log J, and the derivative of log J."""
    if link == IDENTITY:
        return free, 1.0, 0.0, 0.0
    if link == LOGIT:
        theta, rest = 1 / (1 + math.exp(-free)), 1 / (1 + math.exp(free))
        return theta, theta * rest, math.log(theta * rest), rest - theta
    theta = math.exp(free)
    return theta, theta, free, 1.0


@inlined
def are_cutpoints(links: np.ndarray) -> bool:
    return len(links) > 0 and links[0] == ORDERED


@njit(cache=True, nogil=True)
def expand(links: np.ndarray, free: np.ndarray) -> np.ndarray:
    """What a row's function takes as `extra`, for each row of free values.

    That is each parameter in turn, or the cutpoints less the first, between −FAR and FAR.
    """
    (count, size), ordered = free.shape, are_cutpoints(links)
    extras = np.zeros((count, size + 3 * ordered))
    for m in range(count):
        for j in range(size):
            if ordered:
                extras[m, j + 2] = extras[m, j + 1] + math.exp(free[m, j])
            else:
                extras[m, j] = constrained(links[j], free[m, j])[0]
        if ordered:
            extras[m, 0], extras[m, -1] = -FAR, FAR
    return extras


@njit(cache=True, nogil=True)
def extra_gradient(
    links: np.ndarray, extra: np.ndarray, y: np.ndarray, by_row: np.ndarray, tallied: np.ndarray
) -> np.ndarray:
    """∂ℓ/∂(the free values), from the derivatives of the rows and of the tallied terms."""
    if are_cutpoints(links):
        # A row gives the derivative in its upper cutpoint. Moving both is moving η the other way.
        by_eta, by_upper, by_cutpoint = by_row[1], by_row[3], np.zeros(len(extra))
        for i in range(len(y)):
            by_cutpoint[int(y[i]) + 1] += by_upper[i]
            by_cutpoint[int(y[i])] -= by_eta[i] + by_upper[i]
        return through_gaps(by_cutpoint, extra)
    gradient = np.empty(len(extra))
    for j, theta in enumerate(extra):
        slope = theta * (1 - theta) if links[j] == LOGIT else theta if links[j] == LOG else 1.0
        gradient[j] = slope * (by_row[3 + j].sum() + tallied[1 + j, 0])
    return gradient


@njit(cache=True, nogil=True)
def through_gaps(by_cutpoint: np.ndarray, extra: np.ndarray) -> np.ndarray:
    """The chain rule from cutpoints to log gaps: widening a gap moves every later cutpoint."""
    gradient, later = np.zeros(len(extra) - 3), 0.0
    for j in range(len(gradient) - 1, -1, -1):
        later += by_cutpoint[j + 2]
        gradient[j] = later * (extra[j + 2] - extra[j + 1])
    return gradient
