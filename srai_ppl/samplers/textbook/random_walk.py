"""Random-walk Metropolis (Metropolis et al. 1953).

Propose x′ = x + s z, for standard normal z, and accept with probability min(1, p(x′)/p(x)).
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from srai_ppl.data.values import as_positive
from srai_ppl.numerics.jit import njit
from srai_ppl.samplers.metropolis import accepts
from srai_ppl.samplers.own_kernel import Kernel
from srai_ppl.samplers.random_walk import adapted_scale
from srai_ppl.samplers.target import Target


class State(NamedTuple):
    position: np.ndarray
    log_p: float
    scale: float


def init(rng: np.random.Generator, x: np.ndarray, target: Target, scale: float = 1.0) -> State:
    return State(x, target.log_density(x), scale)


@njit
def step(rng: np.random.Generator, state: State, target: Target) -> tuple[State, Any]:
    x, log_p, s = state
    x_new = x + s * rng.standard_normal(target.size)
    log_p_new = target.log_density(x_new)
    accepted = accepts(rng, log_p_new, log_p, 0.0)
    if accepted:
        x, log_p = x_new, log_p_new
    return State(x, log_p, s), {"accepted": accepted, "lp": log_p}


@njit
def adapt(state: State, statistics: Any, iteration: int) -> State:
    x, log_p, s = state
    return State(x, log_p, adapted_scale(s, statistics["accepted"], len(x), iteration))


def kernel(scale: float | None = None) -> Kernel[State]:
    """A walk whose steps have this standard deviation, or else one that warm-up chooses."""
    if scale is None:
        return Kernel(step, init, adapt)
    return Kernel(step, partial(init, scale=as_positive(scale, "scale").item()))
