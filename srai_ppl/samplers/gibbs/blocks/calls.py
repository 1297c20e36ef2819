"""Calls by address, which let one cached loop run any mix of steps, models and users' functions.

Every step is `step(rng, x, task, tuning) -> share accepted`. The vector x holds the natural values,
then a trial point. The task is a record of the step's settings and of where its arrays lie.
"""

from typing import Any

import numba
import numpy as np
from numba import carray, types

from srai_ppl.densities.compiled import Compiled, vector_at
from srai_ppl.numerics.addresses import address_of, caller
from srai_ppl.numerics.jit import njit
from srai_ppl.numerics.pointers import borrowed, pointer_to

_ARRAY, _FUNCTION = (np.int64, 2), (np.int64, 5)  # address and length; address and two arrays
TASK = np.dtype(
    [
        ("step", np.int64),
        ("density", *_FUNCTION),  # a log density, or the parameters of a closed conditional
        ("helper", *_FUNCTION),  # the forward transform, or the test of an order
        ("move", np.int64),  # the step that runs a user's proposal
        ("callback", np.int64),  # a Python function
        ("data", np.int64),  # the record that a user's compiled function reads
        ("positions", *_ARRAY),  # of the block's values in x
        ("whole", *_ARRAY),  # of all whole numbers in x
        ("counts", *_ARRAY),  # which of the block's values are whole numbers
        ("lower", *_ARRAY),
        ("upper", *_ARRAY),
        ("point", *_ARRAY),  # the block on the scale that it moves on
        ("log_p", *_ARRAY),  # the log density of each independent part at the point
        ("proposed", *_ARRAY),  # the natural values of the last trial point
        ("widths", *_ARRAY),
        ("root", *_ARRAY),  # of the proposal's covariance, if that is not diagonal
        ("centres", *_ARRAY),  # of the modes to jump between, each with a root
        ("stretch", np.float64),  # a factor on the whole proposal
        ("trial", np.int64),  # where the trial point starts in x
        ("cells", np.int64),  # the length of the block's last axis
        ("kind", np.int64),
        ("count", np.int64),  # steps since adaptation last started afresh
        ("adapts", np.bool_),
        ("singly", np.bool_),  # move one coordinate at a time
        ("pairs", np.bool_),  # the values are counts whose rows have fixed totals
        ("alone", np.bool_),  # no other step changes x
        ("fresh", np.bool_),  # point and log_p are those of x
    ],
    align=True,
)
_VECTOR = types.float64[::1]
_GENERATOR = numba.typeof(np.random.default_rng(0))
STEP = types.float64(_GENERATOR, _VECTOR, numba.from_dtype(TASK), types.boolean)


def step_address(step: Any) -> int:
    return address_of(step, STEP)


def array_handle(array: np.ndarray) -> tuple[int, int]:
    return array.ctypes.data, array.size


def function_handle(compiled: Compiled) -> tuple[int, ...]:
    floats, integers = compiled.data
    return compiled.address, *array_handle(floats), *array_handle(integers)


call_step = caller(STEP)
_floats_at = pointer_to(types.CPointer(types.float64))
_integers_at = pointer_to(types.CPointer(types.int64))


@njit(cache=True, nogil=True)
def floats(handle: np.ndarray) -> np.ndarray:
    return carray(_floats_at(handle[0]), handle[1])


@njit(cache=True, nogil=True)
def integers(handle: np.ndarray) -> np.ndarray:
    return carray(_integers_at(handle[0]), handle[1])


@njit(cache=True, nogil=True)
def evaluate(handle: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The vector that one of the model's functions gives at x."""
    first = carray(_floats_at(handle[1]), handle[2])
    second = carray(_integers_at(handle[3]), handle[4])
    return vector_at(handle[0], (first, second), x)


@njit(cache=True, nogil=True)
def run_sweeps(
    rng: Any, x: np.ndarray, tasks: np.ndarray, rows: Any, accepted: Any, thin: int, tuning: bool
) -> int:
    """Fill `rows` with every thin-th state. Returns the index of a step that failed, or −1."""
    rng, x, tasks = borrowed(rng), borrowed(x), borrowed(tasks)  # the caller holds them
    for row in range(len(rows)):
        for _ in range(thin):
            for i in range(len(tasks)):
                share = call_step(tasks[i].step, (rng, x, tasks[i], tuning))
                if np.isnan(share):
                    return i
                accepted[row, i] += share
        for j in range(rows.shape[1]):
            rows[row, j] = x[j]
    return -1
