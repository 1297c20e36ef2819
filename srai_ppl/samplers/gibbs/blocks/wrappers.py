"""A user's `numba.njit` function as a compiled step. `state` and `data` are records, not copies."""

from functools import lru_cache
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import overload

from srai_ppl.numerics.jit import njit
from srai_ppl.numerics.pointers import pointer_to
from srai_ppl.samplers.gibbs.blocks.calls import floats, integers

type Places = tuple[tuple[int, tuple[int, ...]], ...]  # each value's start in x, and its shape

# A call would cost as much as a typical conditional does.
inlined = njit(forceinline=True)


def _write(x: np.ndarray, value: Any, place: Any) -> bool:
    """Whether the value had the place's shape, and so was written. It exists only in numba."""
    raise NotImplementedError


@overload(_write, jit_options={"forceinline": True})
def _write_for(x, value, place):  # type: ignore[no-untyped-def]  # numba compares the signatures
    def number(x, value, place):  # type: ignore[no-untyped-def]
        x[place[0]] = value
        return True

    def array(x, value, place):  # type: ignore[no-untyped-def]
        if value.shape != place[1]:
            return False
        for j, entry in enumerate(value.flat):
            x[place[0] + j] = entry
        return True

    if isinstance(value, types.Array) and value.ndim == len(place[1]):
        return array
    if isinstance(value, types.Number | types.Boolean) and not len(place[1]):
        return number
    return lambda x, value, place: False


def _writer(places: Places) -> Any:
    """Writes a tuple of values, one to each place."""
    place = places[0]
    if len(places) == 1:
        return inlined(lambda x, values: len(values) == 1 and _write(x, values[0], place))
    rest = _writer(places[1:])
    return inlined(lambda x, values: _write(x, values[0], place) and rest(x, values[1:]))


def _reader(names: tuple[str, ...]) -> Any:
    """Reads a tuple of copies, so that a proposal may change its argument."""
    name = names[0]
    if len(names) == 1:
        return inlined(lambda state: (state[name] + 0,))
    rest = _reader(names[1:])
    return inlined(lambda state: (state[name] + 0,) + rest(state))  # noqa: RUF005


@inlined
def _copy_whole_numbers(x: np.ndarray, task: Any) -> None:
    for position in integers(task.whole):
        x.view(np.int64)[len(x) // 2 + position] = x[position]


@inlined
def _allowed(x: np.ndarray, task: Any, proposed: bool) -> bool:
    """A proposal may leave the support, and is then rejected. A draw may not."""
    positions, lower, upper = integers(task.positions), floats(task.lower), floats(task.upper)
    for j in range(len(positions)):
        value = x[task.trial + j] if proposed else x[positions[j]]
        if not np.isfinite(value) or not (proposed or lower[j] <= value <= upper[j]):
            return False
    for j in integers(task.counts):
        if (x[task.trial + j] if proposed else x[positions[j]]) % 1:
            return False
    return True


@lru_cache(maxsize=64)
def compiled_step(
    function: Any, names: tuple[str, ...], places: Places, state: Any, data: Any, proposes: bool
) -> Any:
    """A step that runs the function, and returns nan if it gave what it mustn't."""
    state_at, data_at = pointer_to(numba.from_dtype(state)), pointer_to(numba.from_dtype(data))
    write, read, several = _writer(places), _reader(names), len(names) > 1
    wrap = inlined((lambda values: values) if several else (lambda value: (value,)))
    unwrap = inlined((lambda values: values) if several else (lambda values: values[0]))

    def draw(rng: Any, x: np.ndarray, task: Any, tuning: bool) -> float:
        _copy_whole_numbers(x, task)
        values = function(rng, state_at(x.ctypes.data), data_at(task.data))
        return 1.0 if write(x, wrap(values)) and _allowed(x, task, False) else np.nan

    def propose(rng: Any, x: np.ndarray, task: Any, tuning: bool) -> float:
        _copy_whole_numbers(x, task)
        values, log_ratio = function(rng, unwrap(read(state_at(x.ctypes.data))))
        if not (write(x, wrap(values)) and _allowed(x, task, True)):
            return np.nan
        return log_ratio if _within_bounds(x, task) else -np.inf

    # The user's function inherits this, and should raise on a division by zero as it would alone.
    return njit(nogil=True, error_model="python")(propose if proposes else draw)


@inlined
def _within_bounds(x: np.ndarray, task: Any) -> bool:
    """Outside them, a proposal's ratio need not be defined."""
    lower, upper = floats(task.lower), floats(task.upper)
    for j in range(len(lower)):  # noqa: SIM110
        if not lower[j] <= x[task.trial + j] <= upper[j]:
            return False
    return True
