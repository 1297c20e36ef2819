"""Hamiltonian Monte Carlo (Duane et al. 1987; Neal 2011).

Draw a standard normal momentum r, follow the energy H = −log p(x) + r'r/2 by leapfrog steps of size
h, and accept the end of the path with probability min(1, exp(−ΔH)). The number of steps is random,
since a path of fixed length can come back to where it began.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from srai_ppl.data.values import as_whole
from srai_ppl.numerics.jit import njit
from srai_ppl.samplers.hamiltonian import DIVERGENT_ENERGY
from srai_ppl.samplers.metropolis import accepts
from srai_ppl.samplers.own_kernel import Kernel
from srai_ppl.samplers.random_walk import adapted_step
from srai_ppl.samplers.target import Target

WANTED_ACCEPTANCE = 0.85


class State(NamedTuple):
    position: np.ndarray
    log_p: float
    gradient: np.ndarray
    step_size: float
    most_leaps: int


def init(rng: np.random.Generator, x: np.ndarray, target: Target, most_leaps: int = 20) -> State:
    return State(x, *target.value_and_gradient(x), 0.1, most_leaps)


@njit
def step(rng: np.random.Generator, state: State, target: Target) -> tuple[State, Any]:
    x, log_p, gradient, h, most_leaps = state
    r = rng.standard_normal(target.size)
    H = np.sum(r * r) / 2 - log_p
    for _ in range(1 + int(rng.random() * most_leaps)):
        r = r + h / 2 * gradient
        x = x + h * r
        log_p, gradient = target.value_and_gradient(x)
        r = r + h / 2 * gradient
    H_new = np.sum(r * r) / 2 - log_p
    accepted, diverging = accepts(rng, -H_new, -H, 0.0), not H_new - H < DIVERGENT_ENERGY
    if accepted:
        state, H = State(x, log_p, gradient, h, most_leaps), H_new
    return state, {"accepted": accepted, "diverging": diverging, "energy": H, "step_size": h}


@njit
def adapt(state: State, statistics: Any, iteration: int) -> State:
    x, log_p, gradient, h, most_leaps = state
    surplus = statistics["accepted"] - WANTED_ACCEPTANCE
    return State(x, log_p, gradient, adapted_step(h, surplus, iteration), most_leaps)


def kernel(most_leaps: int = 20) -> Kernel[State]:
    """Paths of 1 to `most_leaps` leapfrog steps, whose size warm-up chooses."""
    return Kernel(step, partial(init, most_leaps=as_whole(most_leaps, "most_leaps")), adapt)
