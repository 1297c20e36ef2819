"""Call a compiled graph by its address. Handing numba the function itself takes 0.2 ms a call."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numba
import numpy as np

from srai_ppl.densities.base import Density
from srai_ppl.densities.compiled import Compiled
from srai_ppl.numerics.addresses import address_of, caller
from srai_ppl.numerics.jit import as_plain_floats, njit

_FLOATS, _INTEGERS = numba.float64[::1], numba.int64[::1]
# PyTensor's entry point is `def f(*args)`: to numba, one argument that is a tuple.
SIGNATURE = numba.types.UniTuple(numba.float64[:], 1)(
    numba.types.Tuple((_FLOATS, _FLOATS, _INTEGERS))
)
call_graph = caller(SIGNATURE)


class CompiledGraph(Compiled):
    """A function with that signature, whose data are a buffer of floats and one of integers."""

    @cached_property
    def address(self) -> int:
        return address_of(self.function, SIGNATURE)

    def evaluate(self, points: np.ndarray) -> np.ndarray:
        return _evaluate(self.address, *self.data, as_plain_floats(points))


@dataclass(frozen=True)
class PortableGraph(CompiledGraph):
    """Travels to another process as its model, and is found there in numba's cache."""

    density: Density
    gradient: bool

    def __reduce__(self) -> tuple[Any, ...]:
        return self.density.compiled, (self.gradient,)


@njit(cache=True, nogil=True)
def _evaluate(
    address: int, floats: np.ndarray, integers: np.ndarray, points: np.ndarray
) -> np.ndarray:
    out = np.empty((0, 1))
    for i in range(len(points)):
        vector = call_graph(address, ((points[i], floats, integers),))[0]
        if i == 0:
            out = np.empty((len(points), len(vector)))
        for j in range(len(vector)):
            out[i, j] = vector[j]
    return out
