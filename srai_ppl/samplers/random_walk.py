"""Random-walk Metropolis: propose x′ = x + s L z, for standard normal z.

The proposal is symmetric, so it is accepted with probability min(1, p(x′)/p(x)). In d dimensions
it does best where L L' is the posterior's covariance and s = 2.38/√d (Gelman, Roberts and Gilks
1996). Warm-up learns both, as in Haario, Saksman and Tamminen's (2001) adaptive Metropolis.
"""

from typing import Any

import numpy as np

from srai_ppl.numerics.jit import inlined, merged
from srai_ppl.samplers.metropolis import metropolis_step

BEST_SCALE = 2.38  # over √d


@merged
def random_walk_step(
    rng: np.random.Generator, log_density: Any, arguments: Any,
    x: np.ndarray, log_p: float, x_new: np.ndarray, s: float, L: np.ndarray,
) -> tuple[bool, float]:  # fmt: skip
    """One step, as `metropolis_step` takes it. `x_new` starts as a copy of x.

    L is lower triangular, stored column by column, or else just its diagonal.
    """
    d = len(x)
    for j in range(d):
        step = s * rng.standard_normal()
        if len(L) == d:
            x_new[j] += L[j] * step
        else:
            for i in range(j, d):
                x_new[i] += L[j * d + i] * step
    return metropolis_step(rng, log_density, arguments, x, log_p, x_new, 0.0)


@inlined
def whole_step(x: float, step: float, lower: float, upper: float) -> float:
    """For a whole number: the step is rounded away from zero, and a finite range wraps around."""
    x_new = x + np.sign(step) * np.ceil(abs(step))
    return lower + (x_new - lower) % (upper - lower + 1) if upper - lower < np.inf else x_new


@inlined
def adapted_step(s: float, surplus: float, steps: int) -> float:
    """A Robbins-Monro update: s grows if acceptance is above the wanted rate, by `surplus`."""
    return s * np.exp(2 * surplus / np.sqrt(steps + 3))


@inlined
def adapted_scale(s: float, accepted: bool, d: int, steps: int) -> float:
    """Towards a random walk's best acceptance rate, which falls from 0.44 to 0.234."""
    return adapted_step(s, accepted - (0.234 + 0.206 / d), steps)


def adapted_root(root: np.ndarray, points: np.ndarray) -> np.ndarray:
    """L', for the covariance of a window of warm-up. `root` is the last one."""
    count, d = points.shape
    trust = 10 * d / (10 * d + count)  # the last L counts as a few points, to keep the rank full
    deviations = (points - points.mean(axis=0)) / np.sqrt(count)
    return np.ascontiguousarray(np.linalg.qr(np.vstack([deviations, trust * root]), mode="r"))
