"""A family's parameters beyond the linear predictor: σ, α, or the gaps between cutpoints.

Engines move their logarithms. An ordinal model keeps an intercept, which stands for minus its
first cutpoint, so its extras are the gaps from one cutpoint to the next.
"""

import math

import numpy as np

from srai_ppl.model.row_likelihoods import FAR, GAUSSIAN, NEGATIVE_BINOMIAL, ORDINAL_LOGIT
from srai_ppl.numerics.jit import njit
from srai_ppl.numerics.stirling import log_rising_ratio


@njit(cache=True, nogil=True)
def expand(kind: int, logs: np.ndarray) -> np.ndarray:
    """What the rows' functions take as `extra`, for each row of logarithms."""
    count, size = logs.shape
    ordinal = kind >= ORDINAL_LOGIT
    extras = np.zeros((count, size + 3 * ordinal))
    for m in range(count):
        for j in range(size):
            if ordinal:
                extras[m, j + 2] = extras[m, j + 1] + math.exp(logs[m, j])
            else:
                extras[m, j] = math.exp(logs[m, j])
        if ordinal:
            extras[m, 0], extras[m, -1] = -FAR, FAR
    return extras


@njit(cache=True, nogil=True)
def count_terms(alphas: np.ndarray, tally: np.ndarray) -> np.ndarray:
    """Σ log Γ(y + α)/(Γ(α) α^y) for each α. `tally` has the distinct counts and their weights."""
    return log_rising_ratio(alphas, tally, np.bool_(False))[0]


@njit(cache=True, nogil=True)
def extra_gradient(
    kind: int, extra: np.ndarray, y: np.ndarray, found: np.ndarray, tally: np.ndarray
) -> np.ndarray:
    """∂ℓ/∂(the logarithms), from what `row_derivatives` found."""
    slopes, sides = found[1], found[3]
    if kind in (GAUSSIAN, NEGATIVE_BINOMIAL):
        total = sides.sum() + log_rising_ratio(extra, tally, np.bool_(True))[1, 0]
        return np.full(1, total * extra[0])
    if kind < ORDINAL_LOGIT:
        return np.zeros(0)
    by_cutpoint = np.zeros(len(extra))
    for i in range(len(y)):
        by_cutpoint[int(y[i]) + 1] += sides[i]
        by_cutpoint[int(y[i])] -= slopes[i] + sides[i]
    return through_gaps(by_cutpoint, extra)


@njit(cache=True, nogil=True)
def through_gaps(by_cutpoint: np.ndarray, extra: np.ndarray) -> np.ndarray:
    """The chain rule from cutpoints to log gaps: widening a gap moves every later cutpoint."""
    gradient, later = np.zeros(len(extra) - 3), 0.0
    for j in range(len(gradient) - 1, -1, -1):
        later += by_cutpoint[j + 2]
        gradient[j] = later * (extra[j + 2] - extra[j + 1])
    return gradient
