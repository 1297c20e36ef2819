"""Hand any model's log density to a kernel that was compiled once and cached on disk."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numba import typeof, types
from numba.extending import intrinsic

from srai_ppl.numerics.addresses import address_of, call_of
from srai_ppl.numerics.jit import as_plain_floats, inlined, njit


def signature_for(first: Any, second: Any) -> Any:
    """Of a function whose data have these numba types."""
    return types.UniTuple(types.float64[:], 1)(types.Tuple((types.float64[::1], first, second)))


@dataclass(frozen=True)
class Compiled:
    """A numba function `f((x, first, second)) -> (vector,)`, and its two pieces of data.

    The calling form is the one that PyTensor's numba backend produces. `vector[0]` is the log
    density at x, and the gradient may follow.
    """

    function: Any
    data: tuple[Any, Any]

    def __reduce__(self) -> tuple[Any, ...]:
        return Compiled, (self.function, self.data)  # another process has another address

    @cached_property
    def address(self) -> int:
        """All that a kernel knows of the function, which is what lets one kernel serve all."""
        return address_of(self.function, signature_for(*map(typeof, self.data)))

    def run(self, kernel: Any, *arguments: Any) -> Any:
        """Call the numba function `kernel(address, data, *arguments)`."""
        return kernel(self.address, self.data, *arguments)

    def evaluate(self, points: np.ndarray) -> np.ndarray:
        """The function's vector at each of the points."""
        return self.run(_evaluate, as_plain_floats(points))


@intrinsic
def _call(typing: Any, address: Any, arguments: Any) -> Any:
    _, first, second = arguments[0]
    return call_of(signature_for(first, second))


@inlined
def vector_at(address: int, data: Any, x: np.ndarray) -> np.ndarray:
    """In a kernel, the log density at x, and any gradient."""
    return _call(address, ((x, data[0], data[1]),))[0]  # type: ignore[call-arg]


@njit(cache=True, nogil=True)
def _evaluate(address: int, data: Any, points: np.ndarray) -> np.ndarray:
    out = np.empty((0, 1))
    for i in range(len(points)):
        vector = vector_at(address, data, points[i])
        if i == 0:
            out = np.empty((len(points), len(vector)))
        for j in range(len(vector)):
            out[i, j] = vector[j]
    return out
