"""exp, log and log Φ in plain arithmetic, to within a few units in the last place.

A call to the C library stops a loop from using the processor's vector instructions. These
versions have no calls and no branches, which makes a likelihood about ten times faster.
"""

import math
from typing import Any

import numpy as np
from scipy.special import erfcx

from srai_ppl.numerics.jit import inlined, njit

_LOG_2_HIGH, _LOG_2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the lowest bits
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_EXP_SERIES = np.array([1 / math.factorial(k) for k in range(12, -1, -1)])
_ATANH_SERIES = np.array([2 / k for k in range(17, 0, -2)])


def _tail_series(degree: int) -> np.ndarray:
    """Φ(−x) exp(x²/2) / t as a polynomial in 2t − 1, where t = 4/(4 + x)."""

    def smooth(u: Any) -> Any:
        t = (u + 1) / 2
        return erfcx((4 / t - 4) / math.sqrt(2)) / (2 * t)

    chebyshev = np.polynomial.chebyshev
    return chebyshev.cheb2poly(chebyshev.chebinterpolate(smooth, degree))[::-1].copy()


_TAIL_SERIES = _tail_series(20)


@njit(inline="always")
def _polynomial(coefficients: np.ndarray, length: int, x: float) -> float:
    """Horner's rule on even and odd powers side by side, highest first. `length` is odd."""
    square, even, odd = x * x, coefficients[0], coefficients[1]
    for k in range(1, length // 2):
        even, odd = even * square + coefficients[2 * k], odd * square + coefficients[2 * k + 1]
    return even * square + odd * x + coefficients[length - 1]


@inlined
def exp(x: float) -> float:
    """exp(x) = 2ⁿ exp(r), with |r| ≤ log(2)/2."""
    shifted = x * (1 / math.log(2)) + _ROUNDER
    n = shifted - _ROUNDER
    r = x - n * _LOG_2_HIGH - n * _LOG_2_LOW
    series = _polynomial(_EXP_SERIES, 13, r)
    power = np.int64((np.float64(shifted).view(np.int64) + 1023) << 52).view(np.float64)
    value = 0.0 if x < -708 else series * power
    return np.inf if x > 709 else value


@inlined
def log(x: float) -> float:
    """log(2ⁿ m) = n log 2 + 2 atanh((m − 1)/(m + 1)), with m between √½ and √2."""
    bits = np.float64(x).view(np.int64)
    n = (bits - _ROOT_HALF_BITS) >> 52
    m = np.int64(bits - (n << 52)).view(np.float64)
    s = (m - 1) / (m + 1)
    series = _polynomial(_ATANH_SERIES, 9, s * s)
    value = np.int32(n) * math.log(2) + s * series
    value = value if x < np.inf else x
    return -np.inf if x <= 0 else value


@inlined
def log1p(x: float) -> float:
    rounded = 1 + x
    return log(rounded) + (x - (rounded - 1)) / rounded


@inlined
def scaled_normal_tail(x: float) -> float:
    """Φ(−x) exp(x²/2), for x ≥ 0."""
    t = 4 / (4 + x)
    return t * _polynomial(_TAIL_SERIES, 21, 2 * t - 1)
