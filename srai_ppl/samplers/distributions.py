"""SciPy's frozen distributions, known by their methods so that scipy.stats need not be imported."""

from typing import Any, Protocol, runtime_checkable

import numpy as np


@runtime_checkable
class Continuous(Protocol):
    def rvs(self, *, size: Any, random_state: Any) -> Any: ...

    def logpdf(self, x: Any, /) -> Any: ...


@runtime_checkable
class Discrete(Protocol):
    def rvs(self, *, size: Any, random_state: Any) -> Any: ...

    def logpmf(self, x: Any, /) -> Any: ...


@runtime_checkable
class Univariate(Protocol):
    """A distribution of one number, which draws each entry of an array apart."""

    def ppf(self, q: Any, /) -> Any: ...


Distribution = Continuous | Discrete


def log_density_of(distribution: Distribution, value: np.ndarray) -> np.ndarray:
    if isinstance(distribution, Discrete):
        return distribution.logpmf(value)
    is_dirichlet = type(distribution).__name__ == "dirichlet_frozen"  # its components come first
    return distribution.logpdf(value.T if is_dirichlet else value)
