"""Hand nutpie a PyMC model's compiled log density and gradient.

`nutpie.compile_pymc_model` would compile the same graph again, and evaluate its data-only parts at
every step. This builds the object that it returns, whose fields are internal to nutpie.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from numba import carray, cfunc, types
from nutpie.compile_pymc import CompiledPyMCModel

from srai_ppl.density.compiled import Compiled

_NUMBERS = types.CPointer(types.float64)
_DENSITY = types.int64(types.uint64, _NUMBERS, _NUMBERS, _NUMBERS, types.voidptr)
_STORE = types.int64(types.uint64, types.uint64, _NUMBERS, _NUMBERS, types.voidptr)
REJECT = 1  # nutpie takes a positive code for a divergence, and a negative one for a failure


def nutpie_model(compiled: Compiled, start: np.ndarray) -> Any:
    """A model that starts at `start`, and whose one variable, `point`, is the unconstrained one."""
    (floats, integers), size = compiled.data, len(start)
    ends = np.cumsum([2 + len(floats), len(integers)])
    return CompiledPyMCModel(
        compiled_logp_func=_density_callback(compiled.function),
        compiled_expand_func=_store_callback(),
        initial_point_func=lambda seed: start.copy(),
        user_data=np.concatenate([ends, floats.view(np.int64), integers]),
        shape_info=(["point"], [slice(size)], [(size,)]),
        n_expanded=size, _n_dim=size, _shapes={"point": (size,)}, _coords={}, dims={},
        shared_data={}, shared_var_keys={}, logp_func=None, expand_func=None,
    )  # fmt: skip


@lru_cache(maxsize=32)
def _density_callback(function: Any) -> Any:
    def callback(size: Any, point: Any, gradient: Any, value: Any, buffer: Any) -> int:
        ends = carray(buffer, 2, np.int64)
        floats = carray(buffer, ends[0], np.float64)[2:]
        integers = carray(buffer, ends[1], np.int64)[ends[0] :]
        try:
            found = function(carray(point, size), floats, integers)[0]
        except Exception:
            return REJECT
        value[0] = total = found[0]
        for i in range(len(found) - 1):
            gradient[i] = found[i + 1]
            total += found[i + 1]
        return 0 if np.isfinite(total) else REJECT

    return cfunc(_DENSITY)(callback)


@lru_cache(maxsize=1)
def _store_callback() -> Any:
    return cfunc(_STORE, cache=True)(_store)


def _store(size: Any, stored_size: Any, point: Any, stored: Any, buffer: Any) -> int:
    for i in range(size):
        stored[i] = point[i]
    return 0
