"""Exact Pólya-Gamma draws, by Devroye's alternating series (Polson, Scott and Windle 2013)."""

import math

import numpy as np
from numba import njit

from srai_ppl.numerics.elementary import scaled_normal_tail

JOIN = 0.64  # the envelope is an inverse Gaussian below it, and an exponential above it
ROOT_JOIN = math.sqrt(JOIN)

compiled = njit(cache=True, nogil=True, error_model="numpy")


@compiled
def polya_gamma(rng: np.random.Generator, count: int, tilt: float) -> float:
    """PG(count, tilt), as the sum of `count` draws of PG(1, tilt) = J*(1, tilt/2)/4."""
    z = abs(tilt) / 2
    if not z < math.inf:
        return math.nan
    rate = math.pi**2 / 8 + z * z / 2
    upper_share, total = _upper_share(z, rate), 0.0
    while count > 0:
        if rng.random() < upper_share:
            x = JOIN + rng.standard_exponential() / rate
        else:
            x = _inverse_gaussian_below_join(rng, z)
        if _lies_under_density(rng.random(), x):
            total, count = total + x, count - 1
    return total / 4


@compiled
def _upper_share(z: float, rate: float) -> float:
    """The envelope's mass above the join. Both masses are scaled by exp(JOIN z²/2)."""
    near, far = (JOIN * z - 1) / ROOT_JOIN, (JOIN * z + 1) / ROOT_JOIN
    inner = scaled_normal_tail(abs(near))
    if near > 0:
        inner = math.exp(near * near / 2) - inner
    below = 2 * math.exp(-1 / (2 * JOIN)) * (inner + scaled_normal_tail(far))
    above = math.pi / (2 * rate) * math.exp(-JOIN * math.pi**2 / 8)
    return above / (above + below)


@compiled
def _inverse_gaussian_below_join(rng: np.random.Generator, z: float) -> float:
    """With mean 1/z and shape 1."""
    while z * JOIN < 1:
        gap = rng.standard_exponential()
        x = JOIN / (1 + JOIN * gap) ** 2
        if JOIN * gap * gap + z * z * x <= 2 * rng.standard_exponential():
            return x
    while True:
        half = rng.standard_normal() ** 2 / (2 * z)
        ratio = 1 + half + math.sqrt(half * (half + 2))
        x = (ratio if rng.random() * (1 + ratio) < 1 else 1 / ratio) / z
        if x < JOIN:
            return x


@compiled
def _lies_under_density(height: float, x: float) -> bool:
    """The density over its envelope is 1 − 3q² + 5q⁶ − …, whose partial sums bracket it."""
    if height < 0.99:  # 3q² is at most 0.006
        return True
    log_q = -2 / x if x < JOIN else -(math.pi**2) * x / 2
    total, n = 1.0, 1
    while True:
        total -= (2 * n + 1) * math.exp(n * (n + 1) * log_q)
        if height <= total:
            return True
        total += (2 * n + 3) * math.exp((n + 1) * (n + 2) * log_q)
        if height > total:
            return False
        n += 2
