"""The exact null of the two-sample Kolmogorov-Smirnov statistic, as a walk on a lattice."""

import numpy as np
from numba import njit

_NEGLIGIBLE = 1e-300


@njit(cache=True, nogil=True)
def crossing_probability(n: int, m: int, run_ends: np.ndarray, lower: float, upper: float) -> float:
    """P(n m (Fₓ − Fᵧ) leaves (lower, upper)) when the sorted values are dealt out at random.

    `mass[i]` is the chance that i of the values dealt so far went to x, without a crossing. The
    distribution functions exist only at the end of each run of ties. Adding up the mass that
    crosses, instead of subtracting what stays, keeps the digits of a small p-value.
    """
    total = n + m
    mass = np.zeros(n + 2)
    mass[0] = 1.0
    first, last, crossed = 0, 0, 0.0
    for dealt in range(total):
        share = 1.0 / (total - dealt)
        for i in range(last, first - 1, -1):
            mass[i + 1] += mass[i] * (n - i) * share
            mass[i] *= (m - dealt + i) * share
        last += 1
        seen, centre = run_ends[dealt], (dealt + 1) * n
        while first <= last and (
            mass[last] < _NEGLIGIBLE or (seen and last * total - centre >= upper)
        ):
            crossed += mass[last]
            mass[last] = 0.0
            last -= 1
        while first <= last and (
            mass[first] < _NEGLIGIBLE or (seen and first * total - centre <= lower)
        ):
            crossed += mass[first]
            first += 1
        if first > last:
            break
    return crossed
