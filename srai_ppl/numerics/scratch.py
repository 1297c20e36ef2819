"""A small array on the stack.

The compiler vectorises a loop only if it can prove that its outputs don't overlap its inputs. For
arrays on the heap it gives up after a few; for one on the stack there is nothing to prove.
"""

from typing import Any

import numpy as np
from numba import carray, types
from numba.core import cgutils
from numba.extending import intrinsic

from srai_ppl.numerics.jit import njit

SCRATCH_ROWS, SCRATCH_COLUMNS = 6, 256


@intrinsic
def _allocate(typing_context: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        element = context.get_data_type(types.float64)
        return cgutils.alloca_once(builder, element, size=SCRATCH_ROWS * SCRATCH_COLUMNS)

    return types.CPointer(types.float64)(), generate


@njit(inline="always")
def scratch() -> np.ndarray:
    """Uninitialised, and valid only until the calling function returns."""
    return carray(_allocate(), (SCRATCH_ROWS, SCRATCH_COLUMNS))
