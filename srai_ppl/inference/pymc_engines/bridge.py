"""Hand nutpie a PyMC model's compiled log density and gradient.

`nutpie.compile_pymc_model` would compile the same graph again, and evaluate its data-only parts at
every step. This builds the object that it returns, whose fields are internal to nutpie.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from numba import carray, cfunc, types
from nutpie.compile_pymc import CompiledPyMCModel

from srai_ppl.densities.compiled import Compiled
from srai_ppl.inference.pymc_engines.shear import Shear
from srai_ppl.numerics.jit import c_callback, njit

_NUMBERS = types.CPointer(types.float64)
_DENSITY = types.int64(types.uint64, _NUMBERS, _NUMBERS, _NUMBERS, types.voidptr)
_STORE = types.int64(types.uint64, types.uint64, _NUMBERS, _NUMBERS, types.voidptr)
REJECT = 1  # nutpie takes a positive code for a divergence, and a negative one for a failure


def nutpie_model(compiled: Compiled, shear: Shear, start: np.ndarray) -> Any:
    """A model that starts at `start`, and whose one variable, `point`, is the sheared one."""
    (floats, integers), size = compiled.data, len(start)
    parts = [floats.view(np.int64), integers, shear.axes, shear.columns.T.ravel().view(np.int64)]
    ends = len(parts) + np.cumsum([len(part) for part in parts])
    return CompiledPyMCModel(
        compiled_logp_func=_density_callback(compiled.function),
        compiled_expand_func=_store_callback(),
        initial_point_func=lambda seed: shear.from_model(start),
        user_data=np.concatenate([ends, *parts]),
        shape_info=(["point"], [slice(size)], [(size,)]),
        n_expanded=size, _n_dim=size, _shapes={"point": (size,)}, _coords={}, dims={},
        shared_data={}, shared_var_keys={}, logp_func=None, expand_func=None,
    )  # fmt: skip


@lru_cache(maxsize=32)
def _density_callback(function: Any) -> Any:
    def callback(size: Any, point: Any, gradient: Any, value: Any, buffer: Any) -> int:
        ends = carray(buffer, 4, np.int64)
        floats = carray(buffer, ends[0], np.float64)[4:]
        integers = carray(buffer, ends[1], np.int64)[ends[0] :]
        axes = carray(buffer, ends[2], np.int64)[ends[1] :]
        columns = carray(buffer, ends[3], np.float64)[ends[2] :]
        try:
            found = function(_to_model(carray(point, size), axes, columns), floats, integers)[0]
        except Exception:
            return REJECT
        value[0] = found[0]
        return 0 if _pull_back(found, axes, columns, carray(gradient, size)) else REJECT

    return cfunc(_DENSITY)(callback)


@njit(cache=True, nogil=True)
def _to_model(sheared: np.ndarray, axes: np.ndarray, columns: np.ndarray) -> np.ndarray:
    if not len(axes):
        return sheared
    point = sheared.copy()
    for axis in axes:
        point[axis] = 0.0
    for k in range(len(axes)):
        for i in range(len(point)):
            point[i] += columns[k * len(point) + i] * sheared[axes[k]]
    return point


@njit(cache=True, nogil=True)
def _pull_back(found: np.ndarray, axes: np.ndarray, columns: np.ndarray, out: np.ndarray) -> bool:
    """Write the gradient on the sheared axes, and say whether all that was found is finite."""
    total = found[0]
    for i in range(len(out)):
        out[i] = found[i + 1]
        total += found[i + 1]
    for k in range(len(axes)):
        slope = 0.0
        for i in range(len(out)):
            slope += columns[k * len(out) + i] * found[i + 1]
        out[axes[k]] = slope
    return np.isfinite(total)


@lru_cache(maxsize=1)
def _store_callback() -> Any:
    return c_callback(_store, _STORE)


def _store(size: Any, stored_size: Any, point: Any, stored: Any, buffer: Any) -> int:
    for i in range(size):
        stored[i] = point[i]
    return 0
