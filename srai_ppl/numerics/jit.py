"""The numba options that inner loops share. Division by zero gives inf or NaN, as in NumPy."""

from functools import partial

import numba
import numpy as np

from srai_ppl.numerics.caching import watch_imports
from srai_ppl.numerics.linking import PrivateCallees

watch_imports()

# All modules take it from here. An option left unset would come from whichever caller ran first.
njit = partial(
    numba.njit,
    pipeline_class=PrivateCallees,
    error_model="numpy",
    fastmath=False,
    forceinline=False,
)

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
