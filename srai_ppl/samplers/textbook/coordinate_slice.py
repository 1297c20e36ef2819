"""Slice sampling, one coordinate at a time (Neal 2003).

Draw a level uniformly under p(x), and then the coordinate uniformly from where p is above that
level. `srai_ppl.samplers.slice` has the search for such a point.
"""

from typing import Any, NamedTuple

import numpy as np

from srai_ppl.numerics.jit import njit
from srai_ppl.samplers.own_kernel import Kernel
from srai_ppl.samplers.slice import adapted_width, slice_step
from srai_ppl.samplers.target import Target


class State(NamedTuple):
    position: np.ndarray
    widths: np.ndarray  # of the interval that the search begins with
    moves: np.ndarray  # in the latest step


def init(rng: np.random.Generator, x: np.ndarray, target: Target) -> State:
    return State(x, np.ones(target.size), np.zeros(target.size))


@njit
def _along_axis(value: float, arguments: tuple[Target, np.ndarray, int]) -> float:
    target, x, j = arguments
    x[j] = value
    return target.log_density(x)


@njit
def step(rng: np.random.Generator, state: State, target: Target) -> tuple[State, Any]:
    x, widths, moves = state
    for j in range(target.size):
        before = x[j]
        x[j] = slice_step(_along_axis, (target, x, j), before, widths[j], rng)
        moves[j] = x[j] - before
    return state, {}


@njit
def adapt(state: State, statistics: Any, iteration: int) -> State:
    for j in range(len(state.widths)):
        state.widths[j] = adapted_width(state.widths[j], state.moves[j], True)
    return state


def kernel() -> Kernel[State]:
    """Slice steps, whose widths warm-up chooses."""
    return Kernel(step, init, adapt)
