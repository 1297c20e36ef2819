"""The arguments that `Conjugate`, `Hierarchical` and `EmpiricalBayes` share, checked."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from srai_ppl.data.levels import match_levels, show_levels, tidy_label
from srai_ppl.data.limits import check_limit
from srai_ppl.data.values import (
    as_column,
    as_counts,
    as_frame,
    as_labels,
    as_numbers,
    as_positive,
    per_row,
    require,
    require_one_order,
)
from srai_ppl.densities.units import Units
from srai_ppl.errors import DataError, ModelError

# The argument by which each family says how much a row observed.
SIZED_BY = {"binomial": "trials", "multinomial": "trials", "poisson": "exposure", "normal": "sigma"}
LARGEST_COUNT = 2.0**53


def read_units(y: Any, family: str, groups: Any, sizes: dict[str, Any], pool: bool) -> Units:
    """Without groups, `pool` puts all the rows in one unit; otherwise each row is a unit."""
    require_one_order({"y": y, "groups": groups, **sizes})
    categories = None
    if family == "multinomial":
        y, categories = read_table(y)
    else:
        y = (as_counts if family in ("binomial", "poisson") else as_numbers)(y, "y")
    check_limit("rows", len(y))
    known = read_sizes(family, sizes, len(y))
    _check_support(y, family, known)
    if groups is not None:
        codes, levels = as_labels(groups, "groups")
        if len(codes) != len(y):
            raise DataError(f"groups has {len(codes)} labels for {len(y)} rows. Give one per row.")
    elif pool:
        codes = np.zeros(len(y), dtype=np.int64)
    else:
        codes, levels = np.arange(len(y)), list(range(len(y)))
    for array in (y, codes, *known.values()):
        array.flags.writeable = False
    return Units(
        family,
        y,
        codes,
        None if groups is None and pool else levels,
        **known,
        categories=categories,
        row_dim="unit" if groups is None and not pool else "obs",
    )


def read_sizes(family: str, sizes: Mapping[str, Any], rows: int) -> dict[str, Any]:
    """The family's own of `trials`, `exposure` and `sigma`, with a value for each row."""
    known = {}
    for name, values in sizes.items():
        if values is None:
            continue
        if name != SIZED_BY.get(family):
            owners = " and ".join(key for key, own in SIZED_BY.items() if own == name)
            raise ModelError(f"{name}= is for {owners} data, not {family}. Leave it out.")
        read = as_counts if name == "trials" else as_positive
        known[name] = per_row(read(values, name), rows, name)
    return known


def _check_support(y: np.ndarray, family: str, known: dict[str, np.ndarray]) -> None:
    """Also fills in the size that goes without saying."""
    if family == "binomial":
        rule = "cannot exceed trials" if known else "must be 0 or 1 unless trials= is given"
        require(y <= known.setdefault("trials", np.ones(len(y))), y, "y", rule)
    elif family == "multinomial":
        trials = known.setdefault("trials", y.sum(1))
        require(trials == y.sum(1), trials, "trials", "must equal the sum of the counts")
    elif family == "poisson":
        known.setdefault("exposure", np.ones(len(y)))
    elif family == "exponential":
        require(y >= 0, y, "y", "must hold waiting times (from 0 up)")
    if family not in ("normal", "exponential"):
        name = "trials" if "trials" in known else "y"
        counts = known.get("trials", y)
        require(counts <= LARGEST_COUNT, counts, name, "must be at most 2^53 to be counted exactly")


def new_sizes(
    family: str, given: Mapping[str, Any], usual: float | None, known: bool
) -> dict[str, Any]:
    """`given`, with the usual trials, exposure or sigma for new rows that leave it out."""
    name, sizes = SIZED_BY.get(family), dict(given)
    if not known and sizes.get("sigma") is not None:
        raise DataError("This model estimates sigma, so new rows can't give one. Leave it out.")
    if name and known and sizes.get(name) is None:
        if usual is None:
            raise DataError(f"The model was given {name}=, so new rows need {name} too.")
        sizes[name] = usual
    return sizes


def find_unit(levels: list[Any], labels: list[Any]) -> np.ndarray:
    """The position of each label among the levels, or −1. The number 1 is also the label "1"."""
    return np.array(match_levels(labels, levels, tidy_label))


def unit_position(levels: list[Any] | None, label: Any) -> int:
    """The position of a unit that must exist."""
    if levels is None:
        raise DataError(f"This model has no groups, so it has no unit {label!r}.")
    (position,) = find_unit(levels, [label])
    if position < 0:
        raise DataError(f"The model has no unit {label!r}. Its units are {show_levels(levels)}.")
    return int(position)


def read_table(y: Any, categories: list[Any] | None = None) -> tuple[np.ndarray, list[Any]]:
    """Counts shaped (rows, categories), in the order of `categories` if those are fixed."""
    columns, named = _columns_of(y)
    counts = {
        _plain(label): as_counts(column, f"Category {label!r} of y")
        for label, column in columns.items()
    }
    table = np.column_stack(list(counts.values()))
    if categories is None:
        if len(counts) < 2:
            raise DataError(f"y must cover at least two categories, but covers {len(counts)}.")
        return table, list(counts)
    if not set(counts) <= set(categories) if named else len(counts) != len(categories):
        raise DataError(f"y has the categories {list(counts)}, but the model has {categories}.")
    ordered = np.zeros((len(table), len(categories)))
    ordered[:, find_unit(categories, list(counts)) if named else slice(None)] = table
    return ordered, categories


def _columns_of(y: Any) -> tuple[dict[Any, Any], bool]:
    """Each category's counts, and whether the user named the categories."""
    if isinstance(y, Mapping) or hasattr(y, "columns"):
        return dict(as_frame(y).items()), True
    if _is_nested(y):
        return dict(pd.DataFrame(np.asarray(y) if hasattr(y, "shape") else list(y)).items()), False
    column = as_column(y, "y")
    if isinstance(column, pd.Categorical) or any(isinstance(item, str) for item in column):
        codes, found = as_labels(column, "y")
        order = column.categories.tolist() if isinstance(column, pd.Categorical) else found
        positions = find_unit(found, order)
        return {label: codes == own for label, own in zip(order, positions, strict=True)}, True
    counts = as_counts(column, "y")
    named = isinstance(y, pd.Series) and not isinstance(y.index, pd.RangeIndex)
    columns = dict(zip(y.index.tolist() if named else range(len(counts)), counts, strict=True))
    if len(columns) < len(counts):
        raise DataError("y names a category twice. Give each category one count.")
    return columns, named


def _is_nested(y: Any) -> bool:
    if hasattr(y, "shape"):
        return len(y.shape) == 2
    return isinstance(y, list | tuple) and any(np.ndim(row) for row in y)


def _plain(label: Any) -> Any:
    return int(label) if isinstance(label, int | np.integer) else str(label)
