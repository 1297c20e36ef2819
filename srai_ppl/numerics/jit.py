"""The numba options that inner loops share. Division by zero gives inf or NaN, as in NumPy."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np
from numba.core.ccallback import CFunc

from srai_ppl.numerics.caching import DiskCache
from srai_ppl.numerics.kernels import Function
from srai_ppl.numerics.linking import PrivateCallees

# An option left unset would come from whichever caller ran first.
_DEFAULTS = {"error_model": "numpy", "fastmath": False, "forceinline": False}
ANY_ORDER = {"contract", "reassoc"}  # sums may be reordered, which lets them be vectorised


def njit(function: Callable[..., Any] | None = None, *, cache: bool = False, **options: Any) -> Any:
    """`numba.njit` with our defaults, linking and disk cache. All modules take it from here."""
    if function is None:
        return partial(njit, cache=cache, **options)
    if not cache:  # it may call a user's or PyTensor's functions, or leave compiled code
        return numba.njit(function, pipeline_class=PrivateCallees, **_DEFAULTS | options)
    dispatcher = inner(function, **{"fastmath": False} | options)
    dispatcher._cache = DiskCache(function)
    return dispatcher


def inner(function: Callable[..., Any], **options: Any) -> Any:
    """A function that only compiled code calls. It is cached as part of its callers."""
    return Function(function, {}, {"nopython": True, **_DEFAULTS, "fastmath": ANY_ORDER} | options)


def c_callback(function: Callable[..., Any], signature: Any) -> CFunc:
    """`numba.cfunc` with our disk cache."""
    callback: Any = CFunc(function, (signature.args, signature.return_type), locals={}, options={})
    callback._cache = DiskCache(function)
    callback.compile()
    return callback


compiled = njit(cache=True, nogil=True, fastmath=ANY_ORDER)
# For small functions in hot loops: a call with an array costs 30 ns, and can't be vectorised.
inlined = njit(cache=True, forceinline=True, fastmath={"contract"})
# Copied into each caller before typing, which is slow to compile. For those that take a function.
merged = njit(inline="always")


def as_plain_floats(array: np.ndarray) -> np.ndarray:
    """Contiguous and writeable, since numba compiles a function again for each other kind."""
    return np.require(array, float, ["C", "W"])
