"""A column of a file's cells as numbers, truth values or labels."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from srai_ppl.data.levels import tidy_label
from srai_ppl.data.values import Label
from srai_ppl.errors import DataError

MISSING_MARKS = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null")
_TEXT = "string[pyarrow]"


@dataclass(frozen=True)
class Notation:
    """How numbers and gaps are written. Each field is the command line's option of that name."""

    decimal: str | None = None
    thousands: str | None = None
    na: Sequence[str] | None = None

    def __post_init__(self) -> None:
        if self.point == self.thousands:
            raise DataError("--decimal and --thousands must differ.")

    @property
    def point(self) -> str:
        """The mark before a fraction, whether it was stated or not."""
        return self.decimal or ("," if self.thousands == "." else ".")


def read_column(
    cells: pd.Series, notation: Notation, levels: Sequence[Label] | None, semicolons: bool
) -> pd.Series:
    """Numbers, truth values or a workbook's dates if every cell is one, and else text.

    Args:
        cells: Text, or a workbook's cells of any type.
        notation: How the text spells numbers and gaps.
        levels: For a column of labels, those that are known already, if any. Otherwise None.
        semicolons: Whether semicolons separate the file's columns.
    """
    text = cells.astype(_TEXT).str.strip()
    # `tidy_label` is slow, and can't matter to printable ASCII.
    if not pc.all(pc.ascii_is_printable(pa.array(text)), min_count=0).as_py():
        text = text.map({cell: tidy_label(cell) for cell in text.unique()}).astype(_TEXT)
    marks = set(MISSING_MARKS if notation.na is None else notation.na).difference(levels or ())
    is_gap = text.isin(["", *marks])
    gaps, text = text[is_gap], text[~is_gap]
    marked = gaps[gaps.isin(marks)]
    if levels and any(isinstance(level, str) for level in levels):
        text = _spelt_as_known(text, levels)
    elif cells.dtype == object and pd.api.types.infer_dtype(cells[text.index]) == "datetime":
        return pd.to_datetime(cells[text.index]).reindex(cells.index)
    # Among numbers, NA is a gap whatever --na says.
    digits = text[~text.isin(MISSING_MARKS)] if levels is None and notation.na is not None else text
    if levels is None and not (notation.decimal or notation.thousands):
        _refuse_unclear_marks(digits, str(cells.name), semicolons)
    plain = _plain_notation(digits, notation)
    if cells.dtype == object:  # a workbook's own numbers are not in the notation of its text
        plain = plain.where(cells.map(type).isin([str]), digits)
    values = _parse(plain)
    if values is None:
        values = text
        values.attrs = {"mark": marked.iloc[0]} if len(marked) and notation.na is None else {}
    elif levels is not None:
        values = _as_labels(text, values, levels)
    if notation.na and values.dtype.kind == "f":  # --na -999 covers -999.0
        values = values.mask(values.isin(pd.to_numeric(list(marks), errors="coerce")))
    return values.reindex(cells.index).rename(cells.name)


def _plain_notation(text: pd.Series, notation: Notation) -> pd.Series:
    """Numbers as Python spells them. A point that the notation has no use for spoils a number."""
    text, point = text.str.replace("−", "-"), notation.point
    if notation.thousands:
        mark = "[ \u2009\u202f]" if notation.thousands.isspace() else f"[{notation.thousands}]"
        grouped = text.str.fullmatch(rf"[-+]?\d{{1,3}}({mark}\d{{3}})+([{point}]\d*)?")
        text = text.mask(grouped, text.str.replace(mark, "", regex=True))
    return text if point == "." else text.str.replace(".", "?").str.replace(point, ".")


def _parse(text: pd.Series) -> pd.Series | None:
    with suppress(pa.ArrowInvalid):
        floats = pc.cast(pa.array(text), pa.float64()).to_numpy(zero_copy_only=False)
        # Whole numbers go on to pandas, which is ten times slower but keeps all their digits.
        if np.isfinite(floats).all() and (floats % 1).any():
            return pd.Series(floats, text.index, "Float64")
    if len(text) and text.str.fullmatch("true|false", case=False).all():
        return (text.str.lower() == "true").astype("boolean")
    try:
        return pd.to_numeric(text, dtype_backend="numpy_nullable")  # exact identifiers beside gaps
    except ValueError:
        return None


def _as_labels(text: pd.Series, values: pd.Series, levels: Sequence[Label]) -> pd.Series:
    """Labels that spell numbers: as written and in order of size, unless numbers lose nothing."""
    if levels:
        as_numbers = not any(isinstance(level, str) for level in levels)
    else:
        as_numbers = text.str.fullmatch(r"(0|-?[1-9]\d{0,14})(\.0)?|true|false", case=False).all()
    if as_numbers and values.nunique() == text.nunique():
        return values
    order = pd.DataFrame({"value": values, "text": text}).sort_values(["value", "text"])["text"]
    return text.astype(pd.CategoricalDtype(order.unique()))


def _spelt_as_known(text: pd.Series, levels: Sequence[Label]) -> pd.Series:
    """1.0 is the known level 1, and a date's midnight that date, unless both are in use."""

    def short(label: Label) -> str:
        return re.sub(r"^([-\d]+)(\.0+| 00:00:00)$", r"\1", str(label))

    written, known = set(text.unique()), set(levels)
    unused = {short(level): str(level) for level in known - written}
    spellings = {x: x if x in known else unused.get(short(x), x) for x in written}
    return text.map(spellings).astype(_TEXT)


def _refuse_unclear_marks(text: pd.Series, name: str, semicolons: bool) -> None:
    marked = text[text.str.contains(",", regex=False)]
    # Files with semicolons come from where 1.234 is a whole number.
    if semicolons and text.str.fullmatch(r"[-+]?(0|[1-9]\d{0,2}(\.\d{3})*)").all():
        marked = text[text.str.contains(".", regex=False)]
    if len(marked) and text.str.fullmatch(r"[-+−]?[\d.,]*\d([eE][-+]?\d+)?").all():
        raise DataError(
            f"{name} holds numbers such as {marked.iloc[0]!r}. Say what the mark means: "
            "--decimal , or --decimal . before a fraction, "
            "--thousands , or --thousands . between groups of digits."
        )
