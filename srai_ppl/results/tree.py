"""Arrays to ArviZ's DataTree, without importing ArviZ.

xarray's constructors merge and align what is here aligned already, which took a quarter of a small
fit's time. So two private shortcuts are used, and a test holds them to the constructors' results.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd
import xarray as xr
from xarray.indexes import PandasIndex

from srai_ppl.errors import ModelError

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
    known, indexes = coords or {}, {}
    for dim, size in sizes.items():
        if dim in variables:
            raise ModelError(f"{dim!r} names both a variable and a dimension. Rename one of them.")
        labels = np.asarray(known[dim]) if dim in known else pd.RangeIndex(size, name=dim)
        indexes[dim] = PandasIndex(labels, dim)
        variables |= indexes[dim].create_variables()
    return xr.Dataset._construct_direct(variables, set(indexes), indexes=indexes)


def table_group(table: pd.DataFrame, dim: str | None = None) -> xr.Dataset:
    """A table as a group that any file can hold, along `dim` or else its index's name."""
    dim = dim or str(table.index.name)
    columns = {str(name): np.array(column.tolist()) for name, column in table.items()}
    coords = {dim: [str(label) for label in table.index]}
    return dataset(columns, dict.fromkeys(columns, (dim,)), coords, sampled=False)


def tree(groups: Mapping[str, xr.Dataset], attrs: Arrays | None = None) -> xr.DataTree:
    """A DataTree of the groups that hold anything."""
    root = xr.DataTree()
    root.attrs = dict(attrs or {})
    for name, group in groups.items():
        if group.data_vars:
            root._children[name] = child = xr.DataTree(group, name=name)
            child._parent = root
    return root
