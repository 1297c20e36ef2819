"""Files of tables to DataFrames. What could be misread is refused, naming the option to use."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

import pandas as pd
import pyarrow as pa

from srai_ppl.data.cells import Notation, read_column
from srai_ppl.data.layout import HEADER_LINES, find_header, match_columns, under_header
from srai_ppl.data.levels import tidy
from srai_ppl.data.totals import find_totals
from srai_ppl.data.values import Label
from srai_ppl.errors import DataError

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_SEPARATORS = "\t;|,"


@dataclass(frozen=True)
class TableOptions(Notation):
    """How a file is written. Each field is the command line's option of the same name."""

    separator: str | None = None
    encoding: str = "utf-8"
    skip_rows: int = 0
    skip_footer: int | None = None
    sheet: str | None = None


def read_table(
    path: str | Path,
    options: TableOptions | None = None,
    names: Collection[str] = (),
    labels: Mapping[str, Sequence[Label]] | None = None,
) -> pd.DataFrame:
    """Read CSV, TSV, a workbook or Parquet, without empty rows and columns that have no name.

    Args:
        path: The file, whose ending tells its format.
        options: How it is written.
        names: The columns that will be used. They tell the header from a title above it, and
            their spelling replaces one that differs only in case.
        labels: Those of them that hold labels, each with any levels that are known already.

    Returns:
        The table. `attrs["marks"]` gives the columns of text in which a word such as NA was taken
        for a gap by default, each with that word.
    """
    path, options = Path(path), options or TableOptions()
    content, suffix = path.read_bytes(), path.suffix.lower()
    try:
        if suffix in (".parquet", ".pq"):
            table = match_columns(_read_parquet(content, options), names)
        elif suffix in _WORKBOOKS:
            table = _tabulate(_read_workbook(content, options), options, names, labels or {})
        else:
            table = _tabulate(_read_text(content, options, names), options, names, labels or {})
    except (DataError, csv.Error) as error:
        raise DataError(f"{path}: {error}") from None
    # A gap in a lone column is a missing value, and skipping it would shift the predictions.
    return (table.dropna(how="all") if table.shape[1] > 1 else table).reset_index(drop=True)


def _tabulate(
    grid: pd.DataFrame,
    options: TableOptions,
    names: Collection[str],
    labels: Mapping[str, Sequence[Label]],
) -> pd.DataFrame:
    """A grid of cells, indexed by line, as named columns of numbers, truth values or labels."""
    cells = match_columns(under_header(grid, names), names)
    semicolons = grid.attrs.get("separator") == ";"
    columns = [
        read_column(column, options, labels.get(name), semicolons) if name else column
        for name, column in cells.items()
    ]
    table = pd.concat(columns, axis=1)
    if options.skip_footer != 0 and (totals := find_totals(table)):
        line, sign = table.index[totals[0]], totals[1]
        footer = grid.index[-1] - line + 1 + (options.skip_footer or 0)
        raise DataError(
            f"line {line} looks like a total: {sign}. Leave it out with --skip-footer {footer}, "
            "or keep every line with --skip-footer 0."
        )
    table.attrs = {"marks": {c.name: c.attrs["mark"] for c in columns if c.attrs.get("mark")}}
    return table.drop(columns="", errors="ignore")


def _read_parquet(content: bytes, options: TableOptions) -> pd.DataFrame:
    if options.na is not None or options.skip_rows or options.skip_footer:
        raise DataError(
            "a Parquet file states its own rows and gaps. Leave out --na, --skip-rows and "
            "--skip-footer."
        )
    try:
        frame = pd.read_parquet(io.BytesIO(content))
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"this is not a whole Parquet file ({error}).") from None
    frame = frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True)
    return frame.rename(columns=lambda name: tidy(str(name)))


def _read_workbook(content: bytes, options: TableOptions) -> pd.DataFrame:
    """The cells of one sheet, each with the type that the workbook gives it."""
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
    sheet = sheets[name]
    return sheet.set_axis(sheet.index + 1).iloc[_kept_lines(sheet.to_numpy(), options)]


def _read_text(content: bytes, options: TableOptions, names: Collection[str]) -> pd.DataFrame:
    """The cells of a delimited file, as text. A row that ends early is padded with NA."""
    lines = io.StringIO(_decode(content, options.encoding), newline=None).readlines()
    separator = options.separator
    if lines and (stated := re.fullmatch(r'"?sep=(.)"?[,;\s]*', lines[0], re.IGNORECASE)):
        separator, lines[0] = separator or stated[1], "\n"  # Excel's own convention
    kept = _kept_lines(lines, options)
    if not (lines := lines[kept]):
        return pd.DataFrame()
    rows = _rows(lines, separator := separator or _sniff(lines, names), kept.start)
    numbers: list[int] = []
    batches = []
    # Small batches stay in the cache. Python's strings take ten times the memory of Arrow's.
    for batch in map(dict, batched(rows, 250)):
        numbers += batch
        batches.append(pa.array(batch.values(), pa.list_(pa.large_string())))
    grid = _padded(pa.concat_arrays(batches)).set_axis(numbers)
    grid.attrs["separator"] = separator
    return grid


def _padded(rows: pa.ListArray) -> pd.DataFrame:
    starts, lengths = rows.offsets.to_numpy()[:-1], rows.value_lengths().to_numpy()
    places = (pa.array(starts + k, mask=lengths <= k) for k in range(lengths.max()))
    columns = (pd.arrays.ArrowStringArray(rows.values.take(own)) for own in places)
    return pd.DataFrame(dict(enumerate(columns)), pd.RangeIndex(len(rows)))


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


def _kept_lines(lines: Sequence, options: TableOptions) -> slice:
    """What --skip-rows and --skip-footer leave. Empty lines at the end don't count."""
    end = len(lines)
    while end and not "".join(map(str, lines[end - 1])).strip(f" \n\x1a{_SEPARATORS}"):
        end -= 1
    return slice(options.skip_rows, max(end - (options.skip_footer or 0), 0))


def _sniff(lines: list[str], names: Collection[str]) -> str:
    """The separator in the header. If it holds several, the rows below it decide."""
    pieces = [re.split(f'["{_SEPARATORS}]', line) for line in lines[:HEADER_LINES]]
    header = find_header(pieces, names)
    present = [separator for separator in _SEPARATORS if separator in lines[header]]
    if len(present) < 2:
        return "".join(present) or "\t"  # a lone column may hold commas
    sample = "".join(line for line in lines[header:][:20] if line.strip(f" \n{_SEPARATORS}"))
    sniffer = csv.Sniffer()
    sniffer.preferred = present  # in a tie, a comma is the likeliest to be part of a cell
    try:
        return sniffer.sniff(sample.replace("'", ""), "".join(present)).delimiter
    except csv.Error:
        listed = " or ".join(map(repr, present))
        raise DataError(
            f"the columns may be separated by {listed}. Say which with --separator."
        ) from None


def _rows(lines: list[str], separator: str, skipped: int) -> Iterator[tuple[int, list[str]]]:
    """Each row, with the number of its last line in the file."""
    reader, start = csv.reader(lines, delimiter=separator, skipinitialspace=True), 0
    for row in reader:
        end = reader.line_num
        try:
            # A stray quote swallows the lines up to the next, and what is left may fit the header.
            if end > start + 1:
                next(csv.reader(lines[start:end], reader.dialect, strict=True))
        except csv.Error:
            raise DataError(
                f"lines {skipped + start + 1} to {skipped + end} are read as one row, but their "
                "quotes don't pair up. Close the quote, or take it out."
            ) from None
        yield skipped + end, row
        start = end
