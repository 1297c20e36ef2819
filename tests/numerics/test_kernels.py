"""Our shorter way of compiling must keep every array alive just as long as numba's does."""

import sys
import weakref

import numba
import numpy as np
import pytest

from srai_ppl.numerics.jit import inner
from srai_ppl.numerics.on_demand import _FUNCTIONS, on_demand


@inner
def _parts(pair, k):
    matrix, order = pair
    row, kept = matrix[k], matrix[0, 1:]
    for _ in range(k):
        kept = kept[1:].copy()  # borrowed at first, and then its own
    return row, kept, matrix[0][order]


@inner
def _caller(pair):
    return _parts(pair, 0) + _parts(pair, 1)


def test_views_of_arguments_live_as_long_as_they_are_held_and_no_longer():
    matrix, order = np.arange(8.0).reshape(2, 4).copy(), np.array([3, 0])
    alive, references = weakref.ref(matrix), sys.getrefcount(order)
    parts = _caller((matrix, order))
    del matrix
    expected = [[0, 1, 2, 3], [1, 2, 3], [3, 0], [4, 5, 6, 7], [2, 3], [3, 0]]
    assert alive() is not None
    assert [part.tolist() for part in parts] == expected
    del parts
    assert alive() is None
    assert sys.getrefcount(order) == references


def test_a_callee_is_compiled_once_for_all_constants_and_gets_no_machine_code():
    double = inner(lambda n: 2 * n)
    with numba.core.event.install_recorder("numba:compile") as recorder:
        assert numba.njit(lambda n: double(1) + double(2) + double(n))(3) == 12
    assert sum(e.is_start and e.data["dispatcher"] is double for _, e in recorder.buffer) == 1
    assert not double.signatures
    assert double(4) == 8


@on_demand
def _rare(values: np.ndarray, k: int) -> tuple[float, float]:
    if k >= len(values):
        raise IndexError("too far")
    return values[k], 2 * values[k]


def test_a_branch_is_compiled_when_it_is_first_taken():
    kernel, values = inner(lambda x, k: _rare(x, k)[1] if k else 0.0, nogil=True), np.arange(3.0)
    rare = _FUNCTIONS[f"{__name__}._rare"]
    assert (kernel(values, 0), len(rare.signatures)) == (0, 0)
    assert (kernel(values, 2), len(rare.signatures)) == (4, 1)
    with pytest.raises(IndexError, match="too far"):
        kernel(values, 3)
