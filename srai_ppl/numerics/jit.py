"""The numba options that inner loops share. Division by zero gives inf or NaN, as in NumPy."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np
from numba.core.ccallback import CFunc

from srai_ppl.numerics.caching import DiskCache
from srai_ppl.numerics.linking import PrivateCallees

# An option left unset would come from whichever caller ran first.
_DEFAULTS = {"error_model": "numpy", "fastmath": False, "forceinline": False}


def njit(function: Callable[..., Any] | None = None, *, cache: bool = False, **options: Any) -> Any:
    """`numba.njit` with our defaults, linking and disk cache. All modules take it from here."""
    if function is None:
        return partial(njit, cache=cache, **options)
    dispatcher = numba.njit(function, pipeline_class=PrivateCallees, **_DEFAULTS | options)
    if cache:
        dispatcher._cache = DiskCache(function)
    return dispatcher


def c_callback(function: Callable[..., Any], signature: Any) -> CFunc:
    """`numba.cfunc` with our disk cache."""
    callback: Any = CFunc(function, (signature.args, signature.return_type), locals={}, options={})
    callback._cache = DiskCache(function)
    callback.compile()
    return callback


_ANY_ORDER = {"contract", "reassoc"}  # sums may be reordered, which lets them be vectorised

compiled = njit(cache=True, nogil=True, fastmath=_ANY_ORDER)
# For small functions in hot loops: a call with an array costs 30 ns, and can't be vectorised.
inlined = njit(cache=True, forceinline=True, fastmath={"contract"})
# Leaving out the Python entry compiles faster, but a call from Python would crash.
inner = njit(fastmath=_ANY_ORDER, no_cpython_wrapper=True, no_cfunc_wrapper=True)
# Numba compiles a function's callees again with it, so a layer that merely calls others is merged.
merged = njit(inline="always")


def as_plain_floats(array: np.ndarray) -> np.ndarray:
    """Contiguous and writeable, since numba compiles a function again for each other kind."""
    return np.require(array, float, ["C", "W"])
