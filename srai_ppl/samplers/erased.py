"""Any model's log density behind the same few integers, which are all that compiled code sees.

So a user's function is compiled once for all models, and passing a target costs it nothing.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import types
from numba.experimental import structref

from srai_ppl.densities.compiled import Compiled, vector_at
from srai_ppl.numerics.addresses import address_of, caller
from srai_ppl.numerics.jit import inlined, njit
from srai_ppl.numerics.pointers import call_python, pointer_to

# The points of a density are z. A user sees x, whose first axes are turned: z = M (x − origin).
type Rotation = tuple[np.ndarray, np.ndarray, float]  # M, the origin and log |det M|

_SLOT = np.dtype([(name, np.int64) for name in ("size", "function", "box", "prepare")])
_slot_at = pointer_to(numba.from_dtype(_SLOT))
# A reference to a box is passed as one pointer, whatever the box holds.
_call = caller(types.float64[:](types.int64, types.float64[::1]))


class Erased:
    """A function of x that is compiled on first use. `address` is good while this object lives."""

    def __init__(self, size: int, source: Callable[[], tuple[Compiled, Rotation]]) -> None:
        self._source, self._callback = source, self._prepare
        self._slot = np.array([(size, 0, 0, id(self._callback))], _SLOT)
        self._held: list[Any] = []
        self.address: int = self._slot.ctypes.data

    def _prepare(self) -> float:
        compiled, rotation = self._source()
        box = compiled.run(_boxed, *rotation)
        function = address_of(_open, types.float64[:](numba.typeof(box), types.float64[::1]))
        self._held.append((compiled, box))
        self._slot["box"] = _box_address(box)
        self._slot["function"] = function  # last, since another thread may be looking
        return 0.0


@inlined
def _vector(address: int, x: np.ndarray) -> np.ndarray:
    slot = _slot_at(address)
    if len(x) != slot.size:
        raise ValueError("x must be a vector of target.size numbers.")
    if not slot.function:
        call_python(slot.prepare)
    return _call(slot.function, (slot.box, x))


@inlined
def value(address: int, x: np.ndarray) -> float:
    """The log density. NaN and +inf come of overflow in a tail, so they count as no mass."""
    found = _vector(address, x)[0]
    return found if found < np.inf else -np.inf


@inlined
def value_and_gradient(address: int, x: np.ndarray) -> tuple[float, np.ndarray]:
    """Where there is no mass, the gradient is 0."""
    found, gradient = _vector(address, x), np.empty(len(x))
    is_possible = abs(found[0]) < np.inf
    for j in range(len(x)):
        gradient[j] = found[1 + j] if is_possible else 0.0
    return found[0] if is_possible else -np.inf, gradient


@structref.register
class _BoxType(types.StructRef):
    pass


class _Box(structref.StructRefProxy):
    pass


structref.define_proxy(_Box, _BoxType, ["address", "data", "matrix", "origin", "log_volume"])


@njit(cache=True)
def _boxed(address: int, data: Any, matrix: Any, origin: Any, log_volume: float) -> Any:
    return _Box(address, data, matrix, origin, log_volume)  # type: ignore[call-arg]


@numba.extending.intrinsic
def _pointer_of(typing: Any, box: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        pointer = builder.extract_value(values[0], 0)
        return builder.ptrtoint(pointer, context.get_value_type(types.int64))

    return types.int64(box), generate


@njit(cache=True)
def _box_address(box: Any) -> int:
    return _pointer_of(box)  # type: ignore[call-arg]


@njit(cache=True, nogil=True)
def _open(box: Any, x: np.ndarray) -> np.ndarray:
    """The function's vector at x: the log density, and any gradient."""
    data, width = box.data, len(box.origin)
    if not width:
        return vector_at(box.address, data, x)
    M, origin, z = box.matrix, box.origin, x.copy()
    for i in range(width):
        z[i] = 0.0
        for j in range(width):
            z[i] += M[i, j] * (x[j] - origin[j])
    found = vector_at(box.address, data, z)
    found[0] += box.log_volume
    if len(found) > 1:
        for i in range(width):
            z[i], found[1 + i] = found[1 + i], 0.0
        for i in range(width):
            for j in range(width):
                found[1 + j] += M[i, j] * z[i]
    return found
