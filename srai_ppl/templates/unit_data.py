"""The arguments that `Conjugate`, `Hierarchical` and `EmpiricalBayes` share, checked."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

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
)
from srai_ppl.density.units import Units
from srai_ppl.errors import DataError, ModelError

# The argument by which each family says how much a row observed.
SIZED_BY = {"binomial": "trials", "multinomial": "trials", "poisson": "exposure", "normal": "sigma"}
LARGEST_COUNT = 2.0**53


def read_units(y: Any, family: str, groups: Any, sizes: dict[str, Any], pool: bool) -> Units:
    """Without groups, `pool` puts all the rows in one unit; otherwise each row is a unit."""
    categories = None
    if family == "multinomial":
        y, categories = _read_table(y)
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


def read_sizes(family: str, sizes: Mapping[str, Any], rows: int) -> dict[str, np.ndarray]:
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


def _read_table(y: Any) -> tuple[np.ndarray, list[Any]]:
    """Counts shaped (rows, categories), from a table, a row of counts or a label for each row."""
    if isinstance(y, Mapping) or hasattr(y, "columns"):
        columns = dict(as_frame(y).items())
    elif _is_nested(y):
        columns = dict(pd.DataFrame(np.asarray(y) if hasattr(y, "shape") else list(y)).items())
    elif _holds_labels(column := as_column(y, "y")):
        codes, found = as_labels(column, "y")
        unused = getattr(column, "categories", found)
        order = found if len(unused) == len(found) else list(unused.tolist())  # type: ignore[union-attr]
        columns = {label: np.array(found, dtype=object)[codes] == label for label in order}
    else:
        counts = as_counts(column, "y")
        labels = y.index.tolist() if isinstance(y, pd.Series) else range(len(counts))
        columns = dict(zip(labels, counts, strict=True))
        if len(columns) < len(counts):
            raise DataError("y names a category twice. Give each category one count.")
    if len(columns) < 2:
        raise DataError(f"y must cover at least two categories, but covers {len(columns)}.")
    table = [as_counts(column, f"Category {label!r} of y") for label, column in columns.items()]
    return np.column_stack(table), [_plain(label) for label in columns]


def _is_nested(y: Any) -> bool:
    if hasattr(y, "shape"):
        return len(y.shape) == 2
    return isinstance(y, list | tuple) and any(np.ndim(row) for row in y)


def _holds_labels(column: Any) -> bool:
    return isinstance(column, pd.Categorical) or any(isinstance(item, str) for item in column)


def _plain(label: Any) -> Any:
    return int(label) if isinstance(label, int | np.integer) else str(label)
