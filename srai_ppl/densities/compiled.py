"""Hand any model's log density to a kernel that was compiled once and cached on disk."""

import threading
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numba import typeof, types

from srai_ppl.numerics.jit import as_plain_floats, njit

_VECTOR = types.float64[::1]
_RESULT = types.UniTuple(types.float64[:], 1)
_COMPILING = threading.Lock()


@dataclass(frozen=True)
class Compiled:
    """A numba function `f((x, first, second)) -> (vector,)`, and its two pieces of data.

    The calling form is the one that PyTensor's numba backend produces. `vector[0]` is the log
    density at x, and the gradient may follow.
    """

    function: Any
    data: tuple[Any, Any]

    @cached_property
    def _types(self) -> tuple[Any, Any, Any]:
        """Typing the function by its signature alone is what lets one cached kernel serve all."""
        data = typeof(self.data)
        signature = _RESULT(types.Tuple((_VECTOR, *data)))
        return signature, types.FunctionType(signature), data

    def run(self, kernel: Any, *arguments: Any) -> Any:
        """Call the numba function `kernel(function, data, *arguments)`."""
        signature, *leading = self._types
        key = (*leading, *map(typeof, arguments))
        with _COMPILING:
            if signature.args not in self.function.overloads:
                self.function.compile(signature)
            entry = (
                kernel.overloads[key].entry_point
                if key in kernel.overloads
                else kernel.compile(key)
            )
        return entry(self.function, self.data, *arguments)

    def evaluate(self, points: np.ndarray) -> np.ndarray:
        """The function's vector at each of the points."""
        return self.run(_evaluate, as_plain_floats(points))


@njit(cache=True, nogil=True)
def _evaluate(function: Any, data: Any, points: np.ndarray) -> np.ndarray:
    out = np.empty((0, 1))
    for i in range(len(points)):
        vector = function((points[i], data[0], data[1]))[0]
        if i == 0:
            out = np.empty((len(points), len(vector)))
        for j in range(len(vector)):
            out[i, j] = vector[j]
    return out
