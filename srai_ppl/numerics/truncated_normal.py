"""Exact draws of a standard normal within an interval, however far out (Robert 1995)."""

import math

import numpy as np

from srai_ppl.numerics.jit import njit


@njit(cache=True, nogil=True)
def truncated_normal(rng: np.random.Generator, lower: float, upper: float) -> float:
    """Rejection from a normal, a uniform or an exponential, whichever suits the interval."""
    if not lower < upper:
        return lower if lower == upper else math.nan
    sign = 1.0
    if upper < -lower:
        lower, upper, sign = -upper, -lower, -1.0
    nearest = max(lower, 0.0)
    is_narrow = (upper - nearest) * (upper + nearest) < 3
    rate = (lower + math.sqrt(lower * lower + 4)) / 2
    while True:
        if is_narrow:
            x = lower + (upper - lower) * rng.random()
            accepted = (x - nearest) * (x + nearest) <= 2 * rng.standard_exponential()
        elif lower < 0.4:
            x = rng.standard_normal()
            x = abs(x) if lower >= 0 else x
            accepted = lower <= x <= upper
        else:
            x = lower + rng.standard_exponential() / rate
            accepted = x <= upper and (x - rate) ** 2 <= 2 * rng.standard_exponential()
        if accepted:
            return sign * x
