"""The form of a compiled graph: a function of a point, a buffer of floats and one of integers."""

from dataclasses import dataclass
from typing import Any

import numba

from srai_ppl.densities.base import Density
from srai_ppl.densities.compiled import Compiled, signature_for

# PyTensor's entry point is `def f(*args)`: to numba, one argument that is a tuple.
SIGNATURE = signature_for(numba.float64[::1], numba.int64[::1])


@dataclass(frozen=True)
class PortableGraph(Compiled):
    """Travels to another process as its model, and is found there in numba's cache."""

    density: Density
    gradient: bool

    def __reduce__(self) -> tuple[Any, ...]:
        return self.density.compiled, (self.gradient,)
