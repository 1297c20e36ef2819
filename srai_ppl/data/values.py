"""Raw input to validated arrays. The same values give the same result however they are stored."""

import math
from collections.abc import Collection, Hashable, Iterable, Mapping, Set
from decimal import Decimal
from itertools import pairwise
from numbers import Real
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from srai_ppl.alerts import advice
from srai_ppl.errors import DataError, ModelError

type Label = str | int | float
type Table = Frame | Mapping[str, ArrayLike]


class Frame(Protocol):
    """A data frame of pandas, Polars or a like library."""

    @property
    def columns(self) -> Iterable[Hashable]: ...


_SHOWN = 5
_NUMBER_TYPES = (Real, Decimal, np.bool_)


def as_numbers(values: Any, name: str) -> np.ndarray:
    """A new, non-empty, finite float64 vector. A scalar gives length 1."""
    numbers = numbers_with_gaps(values, name)
    if not np.isfinite(numbers).all():
        require_present(np.isnan(numbers), name)
        require(np.isfinite(numbers), numbers, name, "must be finite")
    return numbers


def as_counts(values: Any, name: str) -> np.ndarray:
    """Whole numbers from zero up, as float64."""
    counts = as_numbers(values, name)
    whole = (counts >= 0) & (counts == np.floor(counts))
    require(whole, counts, name, "must hold counts (whole numbers from 0 up)")
    return counts


def as_positive(values: Any, name: str) -> np.ndarray:
    """Finite numbers above zero, as float64."""
    numbers = as_numbers(values, name)
    require(numbers > 0, numbers, name, "must be positive")
    return numbers


def as_labels(values: Any, name: str) -> tuple[np.ndarray, list[Label]]:
    """Codes and the levels that occur, in a Categorical's order or else sorted."""
    codes, levels = labels_with_gaps(values, name)
    require_present(codes < 0, name)
    return codes, levels


def numbers_with_gaps(values: Any, name: str) -> np.ndarray:
    """A new float64 vector in which NaN marks whatever was missing."""
    column = as_column(values, name)
    if column.dtype.kind in "biuf":
        if isinstance(column, np.ndarray):
            return column.astype(np.float64)
        return column.to_numpy(dtype=np.float64, na_value=np.nan, copy=True)
    if column.dtype.kind in "mM":
        raise DataError(
            f"{name} holds dates or durations. Convert them to numbers in a unit of your choice."
        )
    items = np.asarray(column, dtype=object)
    gaps = pd.isna(items)
    numeric = np.array([isinstance(item, _NUMBER_TYPES) for item in items])
    if not (numeric | gaps).all():
        # Point at the text that spoils the column before the text that spells a number.
        spoilt = ~(numeric | gaps | spells_number(items))
        require(~spoilt, items, name, "must hold numbers")
        rule = "must hold numbers, not text" + advice(" (see pd.to_numeric)", "")
        require(numeric | gaps, items, name, rule)
    return np.where(gaps, np.nan, items).astype(np.float64)


def labels_with_gaps(values: Any, name: str) -> tuple[np.ndarray, list[Label]]:
    """As `as_labels`, with the code -1 for whatever was missing."""
    column = as_column(values, name)
    try:
        codes, found = pd.factorize(column, sort=True)
    except TypeError as error:
        raise DataError(f"{name} must hold one label in each row: {error}.") from None
    levels = [_as_label(level) for level in pd.Index(found, tupleize_cols=False).tolist()]
    if any(isinstance(level, str) for level in levels):
        # Among text, the number 1 is the label "1", and a blank is no label.
        texts = [str(level) for level in levels]
        position = {text: code for code, text in enumerate(dict.fromkeys(filter(str.strip, texts)))}
        codes = np.array([*(position.get(text, -1) for text in texts), -1])[codes]
        levels = list(position)
    return codes.astype(np.int64, copy=False), levels


def spells_number(items: Iterable[Any]) -> np.ndarray:
    """Which of the items read as a number."""
    texts = pd.Series([str(item) for item in items], dtype=object)
    return np.asarray(pd.to_numeric(texts, errors="coerce").notna())


def as_column(values: Any, name: str) -> Any:
    """A non-empty vector, as a NumPy or pandas array. It may share the caller's memory."""
    column = _as_array(values, name)
    if column.ndim == 0 or column.shape[1:] == (1,):
        column = column.reshape(-1)
    if column.ndim != 1:
        raise DataError(f"{name} must be one-dimensional, but has shape {column.shape}.")
    if len(column) == 0:
        raise DataError(f"{name} is empty. Give at least one value.")
    return column


def as_frame(data: Any) -> pd.DataFrame:
    """A pandas DataFrame from pandas, Polars, Arrow, an xarray Dataset or a dict of columns."""
    if isinstance(data, pd.DataFrame):
        return data
    if hasattr(data, "data_vars"):
        return data.to_dataframe().reset_index()
    if isinstance(data, np.ndarray) and data.dtype.names:
        data = {name: data[name] for name in data.dtype.names}
    if isinstance(data, Mapping):
        columns = {key: as_column(values, f"Column {key!r}") for key, values in data.items()}
        lengths = {key: len(column) for key, column in columns.items()}
        if len(set(lengths.values())) > 1:
            raise DataError(f"The columns must have one length, but have {lengths}.")
        return pd.DataFrame(columns, copy=False)
    if hasattr(data, "to_pandas") and hasattr(data, "columns"):
        return pd.DataFrame({key: _sort_levels(item) for key, item in data.to_pandas().items()})
    remedy = ""
    if isinstance(data, str):
        remedy = " The formula comes first." if "~" in data else " Read a file with pd.read_csv."
    raise DataError(
        "data must be a table (pandas, Polars, Arrow, an xarray Dataset or a dict of columns), "
        f"not {type(data).__name__}.{remedy}"
    )


def per_row(array: np.ndarray, rows: int, name: str) -> np.ndarray:
    """`array` with one value for each row. A single value is repeated."""
    if len(array) == rows:
        return array
    if len(array) == 1:
        return np.repeat(array, rows)
    raise DataError(f"{name} has {len(array)} values for {rows} rows. Give one, or one per row.")


def require_one_order(sequences: Mapping[str, Any]) -> None:
    """Refuse Series with the same labels in different orders, as from two `value_counts()`.

    Values are matched by position. An unnamed index of whole numbers only numbers the rows.
    """
    indexes = {name: item.index for name, item in sequences.items() if isinstance(item, pd.Series)}
    for (first, ours), (second, theirs) in pairwise(indexes.items()):
        labelled = ours.name is not None or ours.dtype.kind not in "iu"
        if labelled and not ours.equals(theirs) and set(ours) == set(theirs):
            raise DataError(
                f"{first} and {second} have the same labels in different orders, but are matched "
                "by position. Use .sort_index() on both, or .to_numpy() to keep them as they are."
            )


def require(
    ok_mask: np.ndarray,
    values: Any,
    name: str,
    rule: str,
    rows: np.ndarray | None = None,
    remedy: str = "",
) -> None:
    """Raise a DataError, "`name` `rule`, but row 2 is 0.9", wherever `ok_mask` is false.

    `rows` gives each value's position in the user's table, if some rows were left out.
    """
    if np.asarray(ok_mask).all():
        return
    bad = np.flatnonzero(np.logical_not(ok_mask))
    items = np.broadcast_to(np.asarray(values), np.shape(ok_mask)).reshape(-1)
    if len(items) == 1 and rows is None:
        raise DataError(f"{name} {rule}, but is {_show(items[0])}.")
    places = bad if rows is None else rows[bad]
    shown = zip(places[:_SHOWN], items[bad[:_SHOWN]], strict=True)
    listed = ", ".join(f"row {place + 1} is {_show(item)}" for place, item in shown)
    raise DataError(
        f"{name} {rule}, but {listed}{_and_more(len(bad))} (rows count from 1).{remedy}"
    )


def require_present(gaps: np.ndarray, name: str) -> None:
    """Raise a DataError that names the first missing rows, if there are any."""
    if gaps.any():
        raise DataError(
            f"{name} is missing in {name_rows(np.flatnonzero(gaps))} (rows count from 1). "
            "Remove those rows or fill them in."
        )


def name_rows(positions: np.ndarray) -> str:
    """The first of these positions as people count them: "rows 2, 4"."""
    listed = ", ".join(str(position + 1) for position in positions[:_SHOWN])
    return f"{'row' if len(positions) == 1 else 'rows'} {listed}{_and_more(len(positions))}"


def as_probability(value: Any, name: str) -> float:
    """A number strictly between 0 and 1."""
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise ModelError(f"{name} must lie strictly between 0 and 1, but is {_show(value)}.")
    return float(value)


def as_whole(value: Any, name: str, minimum: int = 1) -> int:
    """A whole number of at least `minimum`. 1e4 will do; True and 2.5 will not."""
    number: Any = value if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not (minimum <= number < math.inf and number == int(number)):
        raise ModelError(f"{name} must be a whole number from {minimum} up, but is {_show(value)}.")
    return int(number)


def one_of[Choice](value: Choice, choices: Collection[Any], name: str) -> Choice:
    """`value`, if it is among `choices`."""
    if not isinstance(value, Hashable) or value not in list(choices):
        listed = ", ".join(repr(choice) for choice in choices)
        raise ModelError(f"{name} must be one of {listed}, but is {value!r}.")
    return value


def _as_array(values: Any, name: str) -> Any:
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.nan, values.data.astype(object))
    if hasattr(values, "__arrow_c_array__") or hasattr(values, "__arrow_c_stream__"):
        values = _from_arrow(values)
    if isinstance(values, pd.Series | pd.Index):
        return values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array
    if isinstance(values, pd.api.extensions.ExtensionArray):
        return values
    if hasattr(values, "__array__"):
        return np.asarray(values)
    if values is None or isinstance(values, Mapping | Set):
        raise DataError(f"{name} must be a value or a sequence, not {type(values).__name__}.")
    if isinstance(values, Iterable) and not isinstance(values, str | bytes):
        values = list(values)
    try:
        array = np.asarray(values)
    except ValueError:
        raise DataError(f"{name} must be one-dimensional, but holds nested sequences.") from None
    # NumPy would turn the numbers and gaps among text into text.
    return np.asarray(values, dtype=object) if array.dtype.kind in "SU" else array


def _from_arrow(values: Any) -> Any:
    if isinstance(values, pd.DataFrame) or hasattr(values, "columns"):
        frame = as_frame(values)
        return frame.iloc[:, 0] if frame.shape[1] == 1 else frame
    return values if isinstance(values, pd.Series) else _sort_levels(values.to_pandas())


def _sort_levels(series: pd.Series) -> pd.Series:
    """Arrow and Polars list unordered categories as they first appear, which means nothing."""
    if isinstance(series.dtype, pd.CategoricalDtype) and not series.dtype.ordered:
        return series.cat.reorder_categories(series.cat.categories.sort_values())
    return series


def _as_label(level: Any) -> Label:
    if isinstance(level, bytes):
        return level.decode(errors="backslashreplace")
    if isinstance(level, int | np.integer | np.bool_):
        return int(level)
    if isinstance(level, _NUMBER_TYPES) and math.isfinite(number := float(level)):
        return int(number) if number.is_integer() and abs(number) < 2**63 else number
    if isinstance(level, pd.Timestamp):
        return str(level).removesuffix(" 00:00:00")
    return str(level)


def _show(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return str(float(value)).removesuffix(".0")
    return repr(value.item() if isinstance(value, np.generic) else value)[:60]


def _and_more(count: int) -> str:
    return f" and {count - _SHOWN:,} more" if count > _SHOWN else ""
