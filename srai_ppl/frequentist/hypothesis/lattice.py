"""The exact null of the two-sample Kolmogorov-Smirnov statistic, as a walk on a lattice."""

import numpy as np

from srai_ppl.numerics.jit import njit

_NEGLIGIBLE = 1e-300


@njit(cache=True, nogil=True)
def _deal(before: np.ndarray, after: np.ndarray, to_x: int, to_y: int, share: float) -> None:
    """Deal one more value. At the first place, x and y still lack `to_x` and `to_y` values."""
    last = len(before) - 1
    after[0] = before[0] * to_y * share
    for i in range(last):
        after[i + 1] = (before[i] * (to_x - i) + before[i + 1] * (to_y + i + 1)) * share
    after[last + 1] = before[last] * (to_x - last) * share


@njit(cache=True, nogil=True)
def crossing_probability(n: int, m: int, run_ends: np.ndarray, lower: float, upper: float) -> float:
    """P(n m (Fₓ − Fᵧ) leaves (lower, upper)) when the sorted values are dealt out at random.

    `mass[i]` is the chance that i of the values dealt so far went to x, without a crossing. The
    distribution functions exist only at the end of each run of ties. Adding up the mass that
    crosses, instead of subtracting what stays, keeps the digits of a small p-value.
    """
    total = n + m
    mass, before = np.zeros(n + 2), np.zeros(n + 2)
    mass[0] = 1.0
    first, last, crossed = 0, 0, 0.0
    for dealt in range(total):
        share = 1.0 / (total - dealt)
        mass, before = before, mass
        _deal(before[first : last + 1], mass[first:], n - first, m - dealt + first, share)
        last += 1
        seen, centre = run_ends[dealt], (dealt + 1) * n
        while first <= last and (
            mass[last] < _NEGLIGIBLE or (seen and last * total - centre >= upper)
        ):
            crossed += mass[last]
            last -= 1
        while first <= last and (
            mass[first] < _NEGLIGIBLE or (seen and first * total - centre <= lower)
        ):
            crossed += mass[first]
            first += 1
        if first > last:
            break
    # The negligible masses were counted as crossing.
    return crossed if crossed > (total + 1) * _NEGLIGIBLE else 0.0
