"""Parallel tempering (Geyer 1991).

Run a random walk on p(x)^β for each β on a ladder down from 1. Flatter densities let their walks
cross between modes. Neighbours swap points with probability min(1, (p(x′)/p(x))^(β − β′)), which
carries those crossings to β = 1, the only walk that is kept.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from srai_ppl.data.values import as_positive, as_whole
from srai_ppl.numerics.jit import njit
from srai_ppl.samplers.metropolis import accepts
from srai_ppl.samplers.own_kernel import Kernel
from srai_ppl.samplers.random_walk import adapted_scale
from srai_ppl.samplers.target import Target


class State(NamedTuple):
    """All but the first field have an entry for each rung of the ladder."""

    position: np.ndarray
    points: np.ndarray
    log_p: np.ndarray
    betas: np.ndarray
    scales: np.ndarray
    accepted: np.ndarray


def init(
    rng: np.random.Generator, x: np.ndarray, target: Target, rungs: int = 8, hottest: float = 200.0
) -> State:
    betas, points = np.geomspace(1, 1 / hottest, rungs), np.tile(x, (rungs, 1))
    return State(x, points, target.log_density(points), betas, betas**-0.5, np.zeros(rungs, bool))


@njit
def step(rng: np.random.Generator, state: State, target: Target) -> tuple[State, Any]:
    _, points, log_p, betas, scales, accepted = state
    for k in range(len(betas)):
        x_new = points[k] + scales[k] * rng.standard_normal(target.size)
        log_p_new = target.log_density(x_new)
        accepted[k] = accepts(rng, betas[k] * log_p_new, betas[k] * log_p[k], 0.0)
        if accepted[k]:
            for j in range(target.size):
                points[k, j] = x_new[j]
            log_p[k] = log_p_new
    swaps = 0
    for k in range(len(betas) - 1, 0, -1):
        gap = betas[k - 1] - betas[k]
        if accepts(rng, gap * log_p[k], gap * log_p[k - 1], 0.0):
            for j in range(target.size):
                points[k - 1, j], points[k, j] = points[k, j], points[k - 1, j]
            log_p[k - 1], log_p[k] = log_p[k], log_p[k - 1]
            swaps += 1
    state = State(points[0], points, log_p, betas, scales, accepted)
    return state, {"accepted": accepted[0], "lp": log_p[0], "swapped": swaps / (len(betas) - 1)}


@njit
def adapt(state: State, statistics: Any, iteration: int) -> State:
    for k, scale in enumerate(state.scales):
        state.scales[k] = adapted_scale(scale, state.accepted[k], len(state.position), iteration)
    return state


def kernel(rungs: int = 8, hottest: float = 200.0) -> Kernel[State]:
    """Walks at `rungs` temperatures 1/β, which rise geometrically from 1 to `hottest`."""
    rungs, hottest = as_whole(rungs, "rungs", 2), as_positive(hottest, "hottest").item()
    return Kernel(step, partial(init, rungs=rungs, hottest=hottest), adapt)
