"""Files of tables to DataFrames. What could be misread is refused, naming the option to use."""

import csv
import io
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from srai_ppl.data.layout import find_separator, read_layout
from srai_ppl.data.levels import tidy, tidy_label
from srai_ppl.data.totals import find_totals
from srai_ppl.errors import DataError

MISSING_MARKS = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null")
_SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


@dataclass(frozen=True)
class TableOptions:
    """How a file is written. Each field is the command line's option of the same name."""

    separator: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    encoding: str = "utf-8"
    skip_rows: int = 0
    skip_footer: int | None = None
    sheet: str | None = None
    na: tuple[str, ...] = MISSING_MARKS

    @property
    def point(self) -> str:
        """The mark before a fraction, whether it was stated or not."""
        return self.decimal or ("," if self.thousands == "." else ".")


def read_table(path: str | Path, options: TableOptions | None = None) -> pd.DataFrame:
    """Read CSV, TSV, Excel or Parquet, without empty rows and without columns that have no name."""
    path, options = Path(path), options or TableOptions()
    if options.point == options.thousands:
        raise DataError("--decimal and --thousands must differ.")
    content, suffix = path.read_bytes(), path.suffix.lower()
    try:
        if suffix in (".parquet", ".pq"):
            return _read_parquet(content, options)
        if suffix in _SPREADSHEETS:
            return _read_text(_sheet_as_text(content, options), replace(options, separator="\t"))
        return _read_text(_decode(content, options.encoding), options)
    except DataError as error:
        raise DataError(f"{path}: {error}") from None
    except (csv.Error, pd.errors.ParserError) as error:
        raise DataError(f"{path}: this is no table ({error}). Check its quotes.") from None


def _read_parquet(content: bytes, options: TableOptions) -> pd.DataFrame:
    from pyarrow import ArrowException

    if options.na != MISSING_MARKS or options.skip_rows or options.skip_footer:
        raise DataError(
            "a Parquet file states its own rows and gaps. Leave out --na, --skip-rows and "
            "--skip-footer."
        )
    try:
        frame = pd.read_parquet(io.BytesIO(content))
    except (ArrowException, OSError) as error:
        raise DataError(f"this is not a whole Parquet file ({error}).") from None
    frame = frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True)
    return _without_empty_rows(frame.rename(columns=lambda name: tidy(str(name))))


def _sheet_as_text(content: bytes, options: TableOptions) -> str:
    """One sheet as tab-separated text, so that it meets the same checks as any other table."""
    from python_calamine import CalamineError

    try:
        sheets = pd.read_excel(
            io.BytesIO(content), None, engine="calamine", header=None, dtype=object, na_filter=False
        )
    except CalamineError as error:
        raise DataError(f"this is not a whole spreadsheet ({error}).") from None
    filled = [name for name, sheet in sheets.items() if not sheet.empty]
    name = filled[0] if len(filled) == 1 and options.sheet is None else options.sheet
    if name not in filled:
        raise DataError(f"the sheets with data are {filled}. Choose one with --sheet.")
    cells = sheets[name].map(
        lambda x: str(x).replace(".", options.point) if isinstance(x, float) else str(x)
    )
    return cells.to_csv(sep="\t", header=False, index=False)


def _decode(content: bytes, encoding: str) -> str:
    remedy = "Give its encoding, such as --encoding cp1252 (Windows) or --encoding utf-16."
    try:
        text = content.decode(encoding)
    except LookupError:
        raise DataError(f"{encoding!r} is no encoding. {remedy}") from None
    except UnicodeError as error:
        raise DataError(f"this is not {encoding} text ({error}). {remedy}") from None
    if "\0" in text:
        raise DataError(f"this is not {encoding} text (it holds zero bytes). {remedy}")
    return text.removeprefix("\ufeff")


def _read_text(text: str, options: TableOptions) -> pd.DataFrame:
    lines = io.StringIO(text, newline=None).readlines()
    while lines and not lines[-1].strip(" \n\t,;|\x1a"):
        lines.pop()
    length = len(lines) - options.skip_rows
    lines = lines[options.skip_rows :][: max(length - (options.skip_footer or 0), 0)]
    separator = options.separator or find_separator(lines, options.decimal)
    names, ends = read_layout(lines, separator, options.skip_rows)
    frame = _parse(lines[ends[0] :], names, separator, options)
    if options.skip_footer != 0 and (totals := find_totals(frame)):
        row, sign = totals
        line = ends[row - len(frame)]
        raise DataError(
            f"line {options.skip_rows + line} looks like a total: {sign}. Leave it out with "
            f"--skip-footer {length - line + 1}, or keep every line with --skip-footer 0."
        )
    return _without_empty_rows(frame.drop(columns="", errors="ignore"))


def _parse(
    body: list[str], names: dict[int, str], separator: str, options: TableOptions
) -> pd.DataFrame:
    """The lines under the header as columns of numbers, truth values or text."""
    numbered = separator.join(map(str, range(max(names) + 1)))
    # A lone quote is no empty row: it closes a cell of several lines.
    filled = [line for line in body if line.strip(f' \t\n"{separator}') or line.count('"') % 2]
    frame = pd.read_csv(
        io.StringIO("".join([numbered, "\n", *filled])),
        sep=separator,
        decimal=options.point,
        index_col=False,
        usecols=list(names),
        skipinitialspace=True,
        keep_default_na=False,
        na_values=["", *options.na],
        dtype_backend="numpy_nullable",  # long identifiers stay exact beside gaps
        low_memory=False,
        # Any reading of 1.234 or 1,234 has to wait until the whole column has been seen.
        dtype=str if options.thousands or (separator == ";" and not options.decimal) else None,
    )
    for key, name in zip(list(frame), names.values(), strict=True):
        if name and (isinstance(frame[key].dtype, pd.StringDtype) or frame[key].dtype == object):
            frame[key] = _read_cells(frame[key], name, separator, options)
    return frame.set_axis([tidy(name) for name in names.values()], axis=1)


def _without_empty_rows(frame: pd.DataFrame) -> pd.DataFrame:
    """A gap in a lone column is a missing value, and skipping it would shift the predictions."""
    return frame.dropna(how="all", ignore_index=True) if frame.shape[1] > 1 else frame


def _read_cells(column: pd.Series, name: str, separator: str, options: TableOptions) -> pd.Series:
    """A column of text, as numbers or truth values if every cell is one."""
    cells = pd.Series({cell: tidy_label(cell) for cell in column.dropna().unique()}, dtype=object)
    cells, decimal = cells[~cells.isin(["", *options.na])], options.point
    if not (options.decimal or options.thousands):
        _refuse_unclear_marks(cells, name, separator)
    if cells.str.lower().isin(["true", "false"]).all():
        return column.map(cells.str.lower() == "true")
    plain = cells.str.replace("−", "-")
    if options.thousands:
        mark = r"\s" if options.thousands.isspace() else f"[{options.thousands}]"
        grouped = plain.str.fullmatch(rf"[-+]?\d{{1,3}}({mark}\d{{3}})+([{decimal}]\d*)?")
        plain = plain.mask(grouped, plain.str.replace(mark, "", regex=True))
    if plain.str.fullmatch(rf"[-+]?(\d+[{decimal}]?\d*|[{decimal}]\d+)([eE][-+]?\d+)?").all():
        if plain.str.fullmatch(r"[-+]?\d+").all():
            return column.map(plain.map(int).convert_dtypes())
        return column.map(plain.str.replace(decimal, ".").astype(float))
    return column.map(cells)


def _refuse_unclear_marks(cells: pd.Series, name: str, separator: str) -> None:
    numeric = cells.str.fullmatch(r"[-+−]?[\d.,]*\d([eE][-+]?\d+)?")
    marked = cells[cells.str.contains(",")]
    # Files with semicolons come from where 1.234 is a whole number.
    if separator == ";" and cells.str.fullmatch(r"[-+]?(0|[1-9]\d{0,2}(\.\d{3})*)").all():
        marked = cells[cells.str.contains(".", regex=False)]
    if len(marked) and numeric.all():
        raise DataError(
            f"{name} holds numbers such as {marked.iloc[0]!r}. Say what the mark means: "
            "--decimal , or --decimal . before a fraction, "
            "--thousands , or --thousands . between groups of digits."
        )
