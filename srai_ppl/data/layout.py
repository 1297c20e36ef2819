"""The shape of a table in a grid of cells: its header, and the rows that fit under it."""

from collections.abc import Collection, Iterable

import pandas as pd

from srai_ppl.data.levels import tidy
from srai_ppl.data.values import spells_number
from srai_ppl.errors import DataError

HEADER_LINES = 100  # how far down a header is looked for


def find_header(rows: Iterable[Iterable[str]], names: Collection[str]) -> int:
    """The position of the row that holds the most of `names`, or else of the first with a cell."""
    wanted = {name.casefold() for name in names}

    def rank(row: list[str]) -> tuple[int, int]:
        found = len(wanted.intersection(row))
        # A title may hold a name too, but it is shorter. A header's first cell may be empty.
        return found, sum(map(bool, row[1:])) if found else any(row)

    ranks = [rank([tidy(cell).casefold() for cell in row]) for row in rows]
    return ranks.index(max(ranks))


def match_columns(table: pd.DataFrame, names: Collection[str]) -> pd.DataFrame:
    """`table`, in which each absent name is given to the one column that differs only in case."""
    spellings = {}
    for name in set(names).difference(table.columns):
        alike = [key for key in table.columns if str(key).casefold() == name.casefold()]
        if len(alike) == 1 and alike[0] not in names:
            spellings[alike[0]] = name
    return table.rename(columns=spellings) if spellings else table


def under_header(grid: pd.DataFrame, names: Collection[str]) -> pd.DataFrame:
    """The rows below the header that are not empty, under its names. `grid` is indexed by line.

    Each must reach the last named column, and hold nothing where the header has no name. The first
    column may lack one, as the row names of R and pandas do: it is called "".
    """
    text = grid.astype("string[pyarrow]").fillna("").apply(lambda column: column.str.strip())
    text = text[(text != "").any(axis=1)]
    position = find_header(text[:HEADER_LINES].to_numpy(), names) if len(text) else 0
    body = text.iloc[position + 1 :]
    if body.empty:
        raise DataError("there are no rows of data under a header.")
    header = text.iloc[position]
    if position:
        _require_title(text.iloc[position - 1], header)
    kept = (header != "").to_numpy(bool) | (text.columns == 0)
    cells = grid.loc[body.index, kept]
    misfits = cells.iloc[:, -1].isna() | (body.loc[:, ~kept] != "").any(axis=1)
    if misfits.any():
        line = misfits.idxmax()
        raise DataError(
            f"line {line}, {str(grid.loc[line].dropna().tolist())[:80]}, does not fit the header "
            f"on line {header.name}, {str(header[header != ''].tolist())[:80]}. "
            + _remedy(line, body.index)
        )
    return cells.set_axis([tidy(name) for name in header[kept]], axis=1)


def _require_title(above: pd.Series, header: pd.Series) -> None:
    """Sorting a file can move its header among the data, which must not pass for a title."""
    as_full = (above != "").sum() >= (header != "").sum()
    if above.name == header.name - 1 and as_full and spells_number(above).any():
        raise DataError(
            f"the header is on line {header.name}, but the line above it looks like data. Move the "
            f"header to the top, or leave out what is above it with --skip-rows {above.name}."
        )


def _remedy(line: int, lines: pd.Index) -> str:
    if line > lines[0] and lines[-1] - line < 5:
        return f"If the table ends above it, use --skip-footer {lines[-1] - line + 1}."
    return "Mend that line, or give --separator or --skip-rows."
