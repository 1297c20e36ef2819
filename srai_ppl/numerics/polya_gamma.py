"""Exact Pólya-Gamma draws (Polson, Scott and Windle 2013), many at a time.

4 PG(1, 2z) has a density proportional to r(x) times the inverse Gaussian's with mean 1/z and
shape 1, where r(x) = Π (1 − exp(−4n/x))³ lies below 1. So one envelope serves every x, and trials
have no branches: they run on the processor's vector instructions, and four in five succeed.
"""

import math

import numpy as np

from srai_ppl.numerics.elementary import exp
from srai_ppl.numerics.jit import compiled, inlined

JOIN = 0.64  # either side of it, three terms of a series give r(x) to 15 digits
PEAK = 1.05  # r(x) exp(c (x − PEAK)) ≤ 1 for every x, and c up to 1/2


@compiled
def polya_gamma(rng: np.random.Generator, counts: np.ndarray, tilts: np.ndarray) -> np.ndarray:
    """PG(count, tilt) for each pair, as the sum of `count` draws of PG(1, tilt)."""
    size, waiting = len(tilts), 0
    out, z, left, x, uniforms = (
        np.zeros(size), np.zeros(size), np.zeros(size), np.zeros(size), np.zeros(size)
    )  # fmt: skip
    places = np.zeros(size, np.uint64)
    for i in range(size):
        places[waiting], z[waiting], left[waiting] = i, abs(tilts[i]) / 2, counts[i]
        if not z[waiting] < math.inf:
            out[i] = math.nan
        elif counts[i] > 0:
            waiting += 1
    while waiting:
        for k in range(waiting):
            x[k], uniforms[k] = rng.standard_normal(), rng.random()
        for k in range(waiting):
            x[k] = _trial(z[k], x[k], uniforms[k])
        tried, waiting = waiting, 0
        for k in range(tried):
            out[places[k]] += x[k] / 4
            still = left[k] - (x[k] > 0)
            places[waiting], z[waiting], left[waiting] = places[k], z[k], still
            waiting += still > 0
    return out


@inlined
def _trial(z: float, normal: float, uniform: float) -> float:
    """A draw of 4 PG(1, 2z), or 0 for a rejection."""
    # A small z would propose too many large x, so the envelope keeps z = 1, and exp(c x) mends it.
    envelope = 1.0 if z < 1 else z
    c = (1 - z * z) / 2 if z < 1 else 0.0
    # Michael, Schucany and Haas's two roots. What the choice leaves of the uniform is uniform.
    half = normal * normal / (2 * envelope)
    ratio = 1 + half + math.sqrt(half * (half + 2))
    choice = uniform * (1 + ratio)
    is_larger = choice < 1
    x = (ratio if is_larger else 1.0) / (envelope if is_larger else envelope * ratio)
    # Above the join, Jacobi's transformation turns r's series into one that falls quickly.
    is_small, inverse, angle = x < JOIN, 1 / x, math.pi * x / 2
    q = exp(-4 * inverse if is_small else -(math.pi**2) * x)
    acceptance = exp(c * (x - PEAK) + (0.0 if is_small else inverse / 2 - math.pi * angle / 4))
    acceptance *= (1 - 3 * q + 5 * q * q * q) * (1.0 if is_small else angle * math.sqrt(angle))
    return x if (choice < acceptance if is_larger else choice - 1 < acceptance * ratio) else 0.0
