"""Ratios of gamma functions that stay accurate when the arguments are huge."""

import math

import numpy as np
from scipy.special import betaln, gammaln

from srai_ppl.numerics.constants import LOG_ROOT_2PI
from srai_ppl.numerics.elementary import log1p
from srai_ppl.numerics.jit import compiled, inlined, njit

SERIES_FROM = 10


@inlined
def series(x: float) -> tuple[float, float]:
    """Stirling's series for `remainder` and its slope, at a large x."""
    inverse = 1 / x
    r = inverse * inverse
    tail = 1 / 1680 - r * (1 / 1188 - r * (691 / 360360))
    slope_tail = 1 / 240 - r * (1 / 132 - r * (691 / 32760))
    return (
        inverse * (1 / 12 - r * (1 / 360 - r * (1 / 1260 - r * tail))),
        -r * (1 / 12 - r * (1 / 120 - r * (1 / 252 - r * slope_tail))),
    )


@njit(cache=True, nogil=True)
def remainder(x: float) -> float:
    """log Γ(x) − (x − ½) log x + x − ½ log 2π: what Stirling's formula leaves out."""
    if x < SERIES_FROM:
        return math.lgamma(x) - (x - 0.5) * math.log(x) + x - LOG_ROOT_2PI
    return series(x)[0]


@njit(cache=True, nogil=True)
def remainder_slope(x: float) -> float:
    """The derivative of `remainder`: ψ(x) − log x + 1/2x."""
    total, shifted = 0.0, x
    if 0 <= x < SERIES_FROM:
        while shifted < SERIES_FROM:
            total, shifted = total - 1 / shifted, shifted + 1
        total += math.log(shifted / x) + 0.5 / x - 0.5 / shifted
    return total + series(shifted)[1]


@compiled
def log_rising_ratio(a: np.ndarray, tally: np.ndarray, slopes: bool) -> np.ndarray:
    """Σ times × log Γ(a + n)/(Γ(a) aⁿ) over a tally, and its slope: shaped (2, len(a)).

    The ratio is the product of 1 + k/a over k < n. The first ten factors are taken one by one, and
    the rest by Stirling's series, so the loops over `a` have no branch and vectorise.
    """
    out = np.zeros((2, len(a)))
    value, slope, counts, times = out[0], out[1], tally[0], tally[1]
    for k in range(1, SERIES_FROM + 1):
        power = 0.0  # of 1 + k/a. The last one also scales all that the series covers
        for j in range(len(counts)):
            beyond = max(counts[j] - k, 0.0)
            power += times[j] * (beyond if k == SERIES_FROM else min(beyond, 1.0))
        for i in range(len(a) if power else 0):
            value[i] += power * log1p(k / a[i])
        for i in range(len(a) if slopes else 0):
            slope[i] -= power * k / (a[i] * (a[i] + k))
    for j in range(len(counts)):
        m, weight = counts[j] - SERIES_FROM, times[j]
        for i in range(len(a) if m > 0 else 0):
            b = a[i] + SERIES_FROM
            rest = series(b + m)[0] - series(b)[0]
            value[i] += weight * ((b + m - 0.5) * log1p(m / b) - m + rest)
        for i in range(len(a) if m > 0 and slopes else 0):
            b = a[i] + SERIES_FROM
            rest = series(b + m)[1] - series(b)[1]
            slope[i] += weight * (log1p(m / b) - m / b + m / (2 * b * (b + m)) + rest)
    return out


def tally(counts: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The distinct counts, and below them how many times each occurs."""
    distinct, which = np.unique(counts, return_inverse=True)
    return np.array([distinct, np.bincount(which, weights)], dtype=float)


def log_rising(a: np.ndarray, n: np.ndarray) -> np.ndarray:
    """log Γ(a + n)/Γ(a), element by element."""
    positive = np.maximum(n, 1)
    return np.where(n > 0, gammaln(positive) - betaln(a, positive), 0.0)
