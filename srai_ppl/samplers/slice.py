"""Slice sampling of one number (Neal 2003, figures 3 and 5).

Draw a level y uniformly between 0 and p(x), and then a new x uniformly from the slice
{x: p(x) > y}. An interval (L, R) steps out by widths w until it covers the slice, and shrinks
towards x after every miss. No proposal is rejected, and a poor w costs only time.
"""

from typing import Any

import numpy as np

from srai_ppl.numerics.jit import inlined, merged

MOST_STEPS_OUT = 50
MOST_MISSES = 200  # by then the interval has shrunk onto x


# Merging removes the function argument, which would keep callers out of numba's disk cache.
@merged
def slice_step(
    log_density: Any, arguments: Any, x: float, w: float, rng: np.random.Generator
) -> float:
    """The next x, where log p(x) is `log_density(x, arguments)`."""
    log_y = log_density(x, arguments) - rng.standard_exponential()

    L = x - w * rng.random()
    R = L + w
    steps_left = int(MOST_STEPS_OUT * rng.random())
    steps_right = MOST_STEPS_OUT - 1 - steps_left
    while steps_left > 0 and log_density(L, arguments) > log_y:
        L, steps_left = L - w, steps_left - 1
    while steps_right > 0 and log_density(R, arguments) > log_y:
        R, steps_right = R + w, steps_right - 1

    found = x
    for _ in range(MOST_MISSES):
        x_new = L + (R - L) * rng.random()
        if log_density(x_new, arguments) >= log_y:
            found = x_new
            break
        if x_new < x:
            L = x_new
        else:
            R = x_new
    return found


@inlined
def adapted_width(w: float, distance: float, tuning: bool) -> float:
    """In warm-up, w follows three times the distance that a step typically moves."""
    return w + 0.05 * (3 * abs(distance) - w) if tuning and np.isfinite(distance) else w
