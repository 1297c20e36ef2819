"""Arrays to ArviZ's DataTree, without importing ArviZ."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd
import xarray as xr
from xarray.indexes import PandasIndex

type Arrays = Mapping[str, Any]
type Dims = Mapping[str, Sequence[str]]


@runtime_checkable
class HasDataTree(Protocol):
    """Any result that is not itself a DataTree, such as an estimate or a test."""

    @property
    def idata(self) -> xr.DataTree: ...


def dataset(
    arrays: Arrays, dims: Dims | None = None, coords: Arrays | None = None, *, sampled: bool = True
) -> xr.Dataset:
    """One group. With `sampled`, every array starts with the axes (chain, draw)."""
    leading = ("chain", "draw") if sampled else ()
    variables = {}
    for name, value in arrays.items():
        array = np.asarray(value)
        own = (dims or {}).get(name) or [
            f"{name}_dim_{axis}" for axis in range(array.ndim - len(leading))
        ]
        variables[name] = xr.Variable((*leading, *own), array, fastpath=True)
    sizes = {dim: size for variable in variables.values() for dim, size in variable.sizes.items()}
    # Ready-made indexes skip most of the checks, which would be a tenth of a small fit's time.
    known: Mapping[Any, Any] = coords or {}
    indexes = {
        dim: PandasIndex(np.asarray(known[dim]) if dim in known else pd.RangeIndex(size), dim)
        for dim, size in sizes.items()
    }
    labels = {dim: index.create_variables()[dim] for dim, index in indexes.items()}
    return xr.Dataset(variables, coords=xr.Coordinates(labels, indexes))


def tree(groups: Mapping[str, xr.Dataset], attrs: Arrays | None = None) -> xr.DataTree:
    """A DataTree of the groups that hold anything."""
    root = xr.DataTree()
    root.children = {name: xr.DataTree(group) for name, group in groups.items() if group.data_vars}
    root.attrs = dict(attrs or {})
    return root
