"""The columns that a model uses, cut down together to the rows that it keeps."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from srai_ppl.alerts import advice
from srai_ppl.data.levels import warn_of_respelling
from srai_ppl.data.values import (
    Label,
    as_column,
    labels_with_gaps,
    name_rows,
    numbers_with_gaps,
    require,
    spells_number,
)
from srai_ppl.errors import DataError

NUMERIC_KINDS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
# Numbers as people write them: 1,5 and 1 234.5 and $12 and 12%.
_LOOKS_NUMERIC = re.compile(r"[-+−(]?[$€£]? ?[-+]?[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?[%$€£)]?")
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
# 2024-01-31, 2024/1/31, 31.01.2024, 1/31/24, 31 Jan 2024, 31-Jan-24 and January 31, 2024.
_LOOKS_LIKE_DATE = re.compile(
    r"\d{4}[-/.]\d\d?[-/.]\d|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    rf"|\d\d?[ -]{_MONTH}[ -]\d\d|{_MONTH} \d\d?, \d{{4}}"
)


@dataclass(frozen=True)
class Labels:
    """A categorical variable: row i holds `levels[codes[i]]`."""

    codes: np.ndarray
    levels: list[Label]

    def occurring(self) -> "Labels":
        """The same, without the levels that no row holds."""
        used = np.bincount(self.codes, minlength=len(self.levels)) > 0
        levels = [level for level, kept in zip(self.levels, used, strict=True) if kept]
        return Labels((np.cumsum(used) - 1)[self.codes], levels)

    def per_row(self) -> np.ndarray:
        """Each row's level."""
        return np.array(self.levels, dtype=object)[self.codes]


def require_columns(names: Iterable[str], available: list[str]) -> None:
    """Raise a DataError unless each name is that of exactly one column."""
    for name in names:
        if (count := available.count(name)) > 1:
            raise DataError(f"The data have {count} columns called {name!r}. Rename all but one.")
        if count == 0:
            by_case = {other.casefold(): other for other in available}
            close = get_close_matches(name.casefold(), by_case, n=1)
            hint = f" Did you mean {by_case[close[0]]!r}?" if close else ""
            listed = ", ".join(map(repr, available[:20])) + (", …" if len(available) > 20 else "")
            raise DataError(f"The data have no column {name!r}.{hint} The columns are {listed}.")


class Columns:
    """The named columns of a frame, without its wholly empty rows and its rows with gaps.

    `rows` holds the positions of the kept rows, and `dropped` counts those with gaps.
    """

    def __init__(
        self, frame: pd.DataFrame, names: list[str], *, drop: bool, predicting: bool
    ) -> None:
        keys = {str(key): key for key in frame.columns}
        self._raw = {name: as_column(frame[keys[name]], name) for name in names}
        self._values = {name: _read(column, name) for name, column in self._raw.items()}
        self.rows = np.arange(len(frame))
        self.dropped = 0
        gaps = {name: mask for name, value in self._values.items() if (mask := _gaps(value)).any()}
        if gaps:
            self._leave_out(frame, gaps, drop, predicting)

    def is_categorical(self, name: str) -> bool:
        """Whether the column holds labels rather than numbers."""
        return isinstance(self._values[name], Labels)

    def is_boolean(self, name: str) -> bool:
        """Whether the column holds True and False."""
        column = self._raw[name]
        return column.dtype.kind == "b" or pd.api.types.infer_dtype(column) == "boolean"

    def keep(self, kept: np.ndarray) -> None:
        """Leave out the other rows, and the levels that only they hold."""
        self.rows = self.rows[kept]
        self._values = {name: _take(value, kept) for name, value in self._values.items()}

    def declared(self, name: str) -> pd.CategoricalDtype | None:
        """The column's type, if it is a Categorical."""
        dtype = self._raw[name].dtype
        return dtype if isinstance(dtype, pd.CategoricalDtype) else None

    def numbers(self, name: str) -> np.ndarray:
        """The column as numbers."""
        value = self._values[name]
        if not isinstance(value, Labels):
            return value
        if self._raw[name].dtype.kind not in "mM":
            self._require_numbers(value, name, "must hold numbers")
        return numbers_with_gaps(self._raw[name][self.rows], name)

    def labels(self, name: str) -> Labels:
        """The column as labels, whatever it holds."""
        value = self._values[name]
        if isinstance(value, Labels):
            return value
        return Labels(*labels_with_gaps(self._raw[name][self.rows], name))

    def require_plainly_categorical(self, name: str) -> None:
        """Refuse dates, and text that mostly looks like numbers, which would get a term a value."""
        if self.declared(name) is not None:
            return
        remedy = f"write C({name}) if these are categories"
        labels = self.labels(name)
        timed = pd.api.types.infer_dtype(self._raw[name]).startswith(("date", "time", "period"))
        if timed or all(_LOOKS_LIKE_DATE.match(str(level)) for level in labels.levels):
            raise DataError(f"{name} holds dates or times. Convert them to numbers, or {remedy}.")
        if _look_numeric(labels.levels)[labels.codes].mean() > 0.5:
            rule = f"is text that mostly looks like numbers ({remedy}). It must hold numbers"
            self._require_numbers(labels, name, rule)
            convert = advice("Use pd.to_numeric", "Store them as numbers")
            raise DataError(
                f"{name} holds numbers as text. {convert} if they measure something, or "
                f"{remedy}, which keeps labels such as 1.1 and 1.10 apart."
            )

    def warn_of_respellings(self, name: str) -> None:
        """Warn if two levels of plain text differ only in case, spacing or a final stop."""
        value = self._values[name]
        if isinstance(value, Labels) and self.declared(name) is None:
            remedy = advice("make the column a Categorical", "list them with --levels")
            warn_of_respelling(name, value.levels, f"or {remedy} if not")

    def _require_numbers(self, labels: Labels, name: str, rule: str) -> None:
        """Point at a stray word before the numbers, such as 1,5, that it left unread."""
        readable = spells_number(labels.levels)
        remedy = advice(
            "",
            " Name marks for gaps with --na, and marks in numbers with --decimal or --thousands.",
        )
        for ok in (readable | _look_numeric(labels.levels), readable):
            require(ok[labels.codes], labels.per_row(), name, rule, self.rows, remedy)

    def _leave_out(
        self, frame: pd.DataFrame, gaps: dict[str, np.ndarray], drop: bool, predicting: bool
    ) -> None:
        incomplete = np.logical_or.reduce(list(gaps.values()))
        empty = np.zeros_like(incomplete)
        # A lone column of new values is a sequence: skipping a gap would shift the predictions.
        if frame.shape[1] > 1 or not predicting:
            # Only a row that lacks every named value can be wholly empty.
            empty = np.logical_and.reduce([_gaps(value) for value in self._values.values()])
        if empty.any():
            suspects = frame[empty].astype(object)
            empty[empty] = (suspects.isna() | suspects.isin([""])).all(axis=1)
        self.dropped = int((incomplete & ~empty).sum())
        places = "; ".join(
            f"{name} is missing in {name_rows(positions)}"
            for name, mask in gaps.items()
            if len(positions := np.flatnonzero(mask & ~empty))
        )
        if self.dropped and not drop:
            dropping = f"drop those rows with {advice('missing="drop"', '--missing drop')}"
            remedy = "remove those rows" if predicting else dropping
            raise DataError(f"{places} (rows count from 1). Fill in the gaps, or {remedy}.")
        if incomplete.all():
            raise DataError(f"No row is complete: {places or 'all are empty'}.")
        self.keep(~incomplete)


def _read(column: Any, name: str) -> np.ndarray | Labels:
    if column.dtype.kind in "biufc" or pd.api.types.infer_dtype(column) in NUMERIC_KINDS:
        return numbers_with_gaps(column, name)
    return Labels(*labels_with_gaps(column, name))


def _look_numeric(levels: list[Label]) -> np.ndarray:
    return np.array([bool(_LOOKS_NUMERIC.fullmatch(str(level).strip())) for level in levels])


def _gaps(value: np.ndarray | Labels) -> np.ndarray:
    return value.codes < 0 if isinstance(value, Labels) else np.isnan(value)


def _take(value: np.ndarray | Labels, rows: np.ndarray) -> np.ndarray | Labels:
    if isinstance(value, Labels):
        return Labels(value.codes[rows], value.levels).occurring()
    return value[rows]
