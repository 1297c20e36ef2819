"""The Metropolis-adjusted Langevin algorithm (Roberts and Tweedie 1996).

Propose x′ = x + (h²/2) ∇log p(x) + h z, for standard normal z. The proposal leans uphill, so the
acceptance rule needs the Hastings term q(x | x′)/q(x′ | x).
"""

from typing import Any, NamedTuple

import numpy as np

from srai_ppl.numerics.jit import njit
from srai_ppl.samplers.metropolis import accepts
from srai_ppl.samplers.own_kernel import Kernel
from srai_ppl.samplers.random_walk import adapted_step
from srai_ppl.samplers.target import Target

BEST_ACCEPTANCE = 0.574  # Roberts and Rosenthal (1998)


class State(NamedTuple):
    position: np.ndarray
    log_p: float
    gradient: np.ndarray
    step_size: float


def init(rng: np.random.Generator, x: np.ndarray, target: Target) -> State:
    return State(x, *target.value_and_gradient(x), 0.1)


@njit
def step(rng: np.random.Generator, state: State, target: Target) -> tuple[State, Any]:
    x, log_p, gradient, h = state
    z = rng.standard_normal(target.size)
    x_new = x + h**2 / 2 * gradient + h * z
    log_p_new, gradient_new = target.value_and_gradient(x_new)
    z_back = (x - x_new - h**2 / 2 * gradient_new) / h  # the z that would lead from x′ to x
    accepted = accepts(rng, log_p_new, log_p, np.sum(z * z - z_back * z_back) / 2)
    if accepted:
        state = State(x_new, log_p_new, gradient_new, h)
    return state, {"accepted": accepted, "lp": state.log_p, "step_size": h}


@njit
def adapt(state: State, statistics: Any, iteration: int) -> State:
    x, log_p, gradient, h = state
    surplus = statistics["accepted"] - BEST_ACCEPTANCE
    return State(x, log_p, gradient, adapted_step(h, surplus, iteration))


def kernel() -> Kernel[State]:
    """Langevin proposals, whose step size warm-up chooses."""
    return Kernel(step, init, adapt)
