"""How a flat vector of estimates splits into the named variables of an ArviZ group."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np
import xarray as xr

from srai_ppl.data.values import as_probability
from srai_ppl.errors import ModelError
from srai_ppl.results.labels import cell_labels
from srai_ppl.results.tree import dataset


@dataclass(frozen=True)
class Layout:
    """Each variable's dimensions, in the vector's order, and each dimension's labels."""

    dims: Mapping[str, Sequence[str]]
    coords: Mapping[str, Sequence[Any]] = field(default_factory=dict)

    def labels(self) -> list[str]:
        """A name such as `beta[x]` for each place in the vector."""
        levels = {name: [self.coords[dim] for dim in dims] for name, dims in self.dims.items()}
        return [label for name, own in levels.items() for label in cell_labels(name, own)]

    def dataset(self, values: np.ndarray) -> xr.Dataset:
        """One vector as a group of estimates, or a matrix of them as one chain of draws."""
        sampled = values.ndim == 2
        leading = (1, len(values)) if sampled else ()
        arrays, start = {}, 0
        for name, dims in self.dims.items():
            shape = [len(self.coords[dim]) for dim in dims]
            arrays[name] = values[..., start : start + prod(shape)].reshape((*leading, *shape))
            start += prod(shape)
        return dataset(arrays, self.dims, self.coords, sampled=sampled)


def quantile_levels(quantile: Any) -> np.ndarray:
    """The argument `quantile=` as a vector of distinct probabilities."""
    levels = [as_probability(level, "quantile") for level in np.ravel(quantile).tolist()]
    if not levels or len(set(levels)) < len(levels):
        raise ModelError(f"quantile must hold one or more distinct levels, but is {levels}.")
    return np.array(levels)
