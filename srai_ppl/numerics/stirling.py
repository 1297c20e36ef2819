"""Ratios of gamma functions that stay accurate when the arguments are huge."""

import math

import numpy as np
from numba import njit
from scipy.special import betaln, gammaln

from srai_ppl.numerics.constants import LOG_ROOT_2PI

SERIES_FROM = 10.0


@njit(cache=True, nogil=True, error_model="numpy")
def remainder(x: float) -> float:
    """log Γ(x) − (x − ½) log x + x − ½ log 2π: what Stirling's formula leaves out."""
    if x < SERIES_FROM:
        return math.lgamma(x) - (x - 0.5) * math.log(x) + x - LOG_ROOT_2PI
    r = 1 / (x * x)
    tail = 1 / 1680 - r * (1 / 1188 - r * 691 / 360360)
    return (1 / 12 - r * (1 / 360 - r * (1 / 1260 - r * tail))) / x


@njit(cache=True, nogil=True, error_model="numpy")
def remainder_slope(x: float) -> float:
    """The derivative of `remainder`: ψ(x) − log x + 1/2x."""
    total, shifted = 0.0, x
    if 0 <= x < SERIES_FROM:
        while shifted < SERIES_FROM:
            total, shifted = total - 1 / shifted, shifted + 1
        total += math.log(shifted / x) + 0.5 / x - 0.5 / shifted
    r = 1 / (shifted * shifted)
    tail = 1 / 240 - r * (1 / 132 - r * 691 / 32760)
    return total - r * (1 / 12 - r * (1 / 120 - r * (1 / 252 - r * tail)))


@njit(cache=True, nogil=True, error_model="numpy")
def total_log_rising(a: float, tally: np.ndarray, slopes: bool) -> tuple[float, float]:
    """Σ times × log Γ(a + n)/Γ(a) over the rows (n, times) of a tally, and its derivative in a."""
    total, slope, inverse, log_a = 0.0, 0.0, 1 / a, math.log(a)
    base, base_slope = remainder(a), remainder_slope(a) if slopes else 0.0
    for i in range(len(tally)):
        n, times = tally[i, 0], tally[i, 1]
        growth = log_one_plus(n * inverse)
        total += times * ((a + n - 0.5) * growth + n * (log_a - 1) + remainder(a + n) - base)
        if slopes:
            slope += times * (growth + n / (2 * a * (a + n)) + remainder_slope(a + n) - base_slope)
    return total, slope


@njit(cache=True, nogil=True, error_model="numpy")
def log_one_plus(x: float) -> float:
    """log(1 + x), by the plain logarithm, which is twice as fast, wherever that loses nothing."""
    return math.log(1 + x) if x > 0.5 else math.log1p(x)


def tally(counts: np.ndarray) -> np.ndarray:
    """Each distinct positive count, and how often it occurs."""
    return np.column_stack(np.unique(counts[counts > 0], return_counts=True)).astype(float)


def log_rising(a: np.ndarray, n: np.ndarray) -> np.ndarray:
    """log Γ(a + n)/Γ(a), element by element."""
    positive = np.maximum(n, 1)
    return np.where(n > 0, gammaln(positive) - betaln(a, positive), 0.0)
