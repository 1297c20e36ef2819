"""Adaptive Metropolis (Haario, Saksman and Tamminen 2001).

Propose x′ = x + s L z, for standard normal z. Warm-up sets L L' to the covariance of the draws in
windows that double in length, and steers s towards the best rate of acceptance.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import objmode

from srai_ppl.numerics.jit import njit
from srai_ppl.samplers.own_kernel import Kernel
from srai_ppl.samplers.random_walk import BEST_SCALE, adapted_root, adapted_scale, random_walk_step
from srai_ppl.samplers.target import Target

FIRST_WINDOW = 25


class State(NamedTuple):
    position: np.ndarray
    log_p: float
    scale: float
    root: np.ndarray  # L'
    window: np.ndarray  # room for this window's draws


def init(rng: np.random.Generator, x: np.ndarray, target: Target) -> State:
    d = target.size
    return State(x, target.log_density(x), 0.1, np.eye(d), np.empty((FIRST_WINDOW, d)))


@njit
def _log_density(x: np.ndarray, target: Target) -> float:
    return target.log_density(x)


@njit
def step(rng: np.random.Generator, state: State, target: Target) -> tuple[State, Any]:
    x, log_p, s, root, window = state
    accepted, log_p = random_walk_step(
        rng, _log_density, target, x, log_p, x.copy(), s, root.ravel()
    )
    return State(x, log_p, s, root, window), {"accepted": accepted, "lp": log_p}


@njit
def adapt(state: State, statistics: Any, iteration: int) -> State:
    x, log_p, s, root, window = state
    row = iteration - (len(window) - FIRST_WINDOW)  # less the sum of the earlier windows
    for j in range(len(x)):
        window[row, j] = x[j]
    s = adapted_scale(s, statistics["accepted"], len(x), row)
    if row == len(window) - 1:
        best = BEST_SCALE / np.sqrt(len(x))
        with objmode(root="float64[:, ::1]"):  # numba lacks this QR decomposition
            root = adapted_root(root * s / best, window)
        s, window = best, np.empty((2 * len(window), len(x)))
    return State(x, log_p, s, root, window)


def kernel() -> Kernel[State]:
    """A walk that learns the posterior's widths and correlations in warm-up."""
    return Kernel(step, init, adapt)
