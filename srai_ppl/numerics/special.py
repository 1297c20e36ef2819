"""Special functions for compiled loops, accurate where the obvious formula cancels.

They could be written with `stirling.remainder`, but take up to half as long again that way.
"""

import math

from numba import njit


@njit(cache=True, nogil=True, error_model="numpy")
def log_rising_ratio(size: float, count: float) -> float:
    """log Γ(size + count)/(Γ(size) size^count), which tends to 0 as size grows."""
    if not size > 0:
        return math.nan
    if size < 1e3:
        return math.lgamma(size + count) - math.lgamma(size) - count * math.log(size)
    stirling = (1 / (size + count) - 1 / size) / 12
    return (size + count - 0.5) * math.log1p(count / size) - count + stirling


@njit(cache=True, nogil=True, error_model="numpy")
def log_rising_slope(size: float, count: float) -> float:
    """The derivative of `log_rising_ratio` in size. Two digammas would cancel at a large one."""
    if size < 1e3:
        return digamma(size + count) - digamma(size) - count / size
    stirling = count / (2 * size * (size + count)) + (1 / size**2 - 1 / (size + count) ** 2) / 12
    return math.log1p(count / size) - count / size + stirling


@njit(cache=True, nogil=True, error_model="numpy")
def digamma(x: float) -> float:
    """ψ(x) for x > 0, by recurrence up to the asymptotic series."""
    total = 0.0
    while 0 < x < 12:
        total, x = total - 1 / x, x + 1
    r = 1 / (x * x)
    series = r * (1 / 12 - r * (1 / 120 - r * (1 / 252 - r * (1 / 240 - r / 132))))
    return total + math.log(x) - 0.5 / x - series
