"""Elliptical slice sampling (Murray, Adams and MacKay 2010).

Write p(x) = N(x | m, Σ) f(x). Draw ν from N(0, Σ) and a level uniformly under f(x). Then try points
m + (x − m) cos θ + ν sin θ on an ellipse through x, shrinking the range of θ towards 0, until f is
above the level. Any m and Σ are right. They are efficient if they are the prior's and the data are
weak, or if they are close to the posterior's.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from srai_ppl.errors import ModelError
from srai_ppl.numerics.jit import njit
from srai_ppl.samplers.own_kernel import Kernel
from srai_ppl.samplers.slice import MOST_MISSES
from srai_ppl.samplers.target import Target


class State(NamedTuple):
    position: np.ndarray
    z: np.ndarray  # x = m + L z, so the normal factor is standard in z
    log_f: float
    mean: np.ndarray
    root: np.ndarray  # L, with L L' = Σ


def init(
    rng: np.random.Generator, x: np.ndarray, target: Target,
    mean: ArrayLike = 0.0, covariance: ArrayLike = 1.0,
) -> State:  # fmt: skip
    d, covariance = target.size, np.asarray(covariance, float)
    try:
        m = np.full(d, mean, float)
        L = np.linalg.cholesky(covariance if covariance.ndim == 2 else covariance * np.eye(d))
        z = np.linalg.solve(L, x - m)
    except ValueError:
        raise ModelError(
            f"mean must be one number or {d}. covariance must be one positive number, {d} of them, "
            f"or a positive definite {d} by {d} matrix."
        ) from None
    return State(x, z, target.log_density(x) + z @ z / 2, m, L)


@njit
def step(rng: np.random.Generator, state: State, target: Target) -> tuple[State, Any]:
    _, z, log_f, m, L = state
    nu = rng.standard_normal(target.size)
    log_level = log_f - rng.standard_exponential()
    theta = 2 * np.pi * rng.random()
    lower, upper = theta - 2 * np.pi, theta
    for _ in range(MOST_MISSES):
        z_new = z * np.cos(theta) + nu * np.sin(theta)
        x_new = m + L @ z_new
        log_f_new = target.log_density(x_new) + z_new @ z_new / 2
        if log_f_new > log_level:
            return State(x_new, z_new, log_f_new, m, L), {"accepted": True}
        lower, upper = (theta, upper) if theta < 0 else (lower, theta)
        theta = lower + (upper - lower) * rng.random()
    return state, {"accepted": False}


def kernel(mean: ArrayLike = 0.0, covariance: ArrayLike = 1.0) -> Kernel[State]:
    """Ellipses of a normal law on x, whose covariance is a matrix, a diagonal or one variance."""
    return Kernel(step, partial(init, mean=mean, covariance=covariance))
