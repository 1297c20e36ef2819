"""The numba options that inner loops share. Division by zero gives inf or NaN, as in NumPy."""

import numpy as np
from numba import njit as njit  # all modules take it from here, after `watch_imports`

from srai_ppl.numerics.caching import watch_imports

watch_imports()

_ANY_ORDER = {"contract", "reassoc"}  # sums may be reordered, which lets them be vectorised

compiled = njit(cache=True, nogil=True, error_model="numpy", fastmath=_ANY_ORDER)
# For small functions in hot loops: a call with an array costs 30 ns, and can't be vectorised.
inlined = njit(cache=True, forceinline=True, error_model="numpy", fastmath={"contract"})
# Leaving out the Python entry compiles faster, but a call from Python would crash.
inner = njit(
    error_model="numpy", fastmath=_ANY_ORDER, no_cpython_wrapper=True, no_cfunc_wrapper=True
)
# Numba compiles a function's callees again with it, so a layer that merely calls others is merged.
merged = njit(inline="always")


def as_plain_floats(array: np.ndarray) -> np.ndarray:
    """Contiguous and writeable, since numba compiles a function again for each other kind."""
    return np.require(array, float, ["C", "W"])
