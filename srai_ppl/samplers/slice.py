"""Neal's (2003) slice sampler for one number, for use inside compiled loops."""

from typing import Any

import numpy as np

from srai_ppl.numerics.jit import njit

MOST_STEPS_OUT = 50


# Inlining removes the function argument, which would keep callers out of numba's disk cache.
@njit(inline="always")
def slice_step(
    log_density: Any, arguments: Any, x: float, width: float, rng: np.random.Generator
) -> float:
    """Move x so that exp(log_density(x, arguments)) stays invariant."""
    level = log_density(x, arguments) - rng.standard_exponential()
    left = x - width * rng.random()
    right = left + width
    steps_left = int(MOST_STEPS_OUT * rng.random())
    steps_right = MOST_STEPS_OUT - 1 - steps_left
    while steps_left > 0 and log_density(left, arguments) > level:
        left, steps_left = left - width, steps_left - 1
    while steps_right > 0 and log_density(right, arguments) > level:
        right, steps_right = right + width, steps_right - 1
    found = x
    for _ in range(200):  # by then the interval has shrunk onto x
        trial = left + (right - left) * rng.random()
        if log_density(trial, arguments) >= level:
            found = trial
            break
        if trial < x:
            left = trial
        else:
            right = trial
    return found
