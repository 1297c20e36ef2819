"""The shape of a delimited file: its separator, its header, and rows that fit the header."""

import csv
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from srai_ppl.errors import DataError

_SEPARATORS = ",;\t|"
_SAMPLE = 200


def find_separator(lines: list[str], decimal: str | None) -> str:
    """The usual separator that splits the most of the first rows into one number of fields."""
    scores = {}
    for separator in _SEPARATORS:
        widths = [len(cells) for _, cells in _rows(lines[:_SAMPLE], separator)]
        split = Counter(width for width in widths if width > 1)
        scores[separator] = max(split.values(), default=0)
    # A stated decimal comma separates columns only if nothing else does, and the header has one.
    if decimal == "," and (sum(scores.values()) > scores[","] or "," not in "".join(lines[:1])):
        del scores[","]
    best = [separator for separator, score in scores.items() if score == max(scores.values())]
    if len(best) > 1 and scores[best[0]]:
        listed = " or ".join(map(repr, best))
        raise DataError(f"the columns may be separated by {listed}. Say which with --separator.")
    return best[0]


def read_layout(lines: list[str], separator: str, skipped: int) -> tuple[dict[int, str], list[int]]:
    """The columns' names by position, and the last line of each row that is not empty.

    The first of those rows is the header. Every other must reach the last named column, and hold
    nothing where the header has no name. The first column may lack one, as the row names of R and
    pandas do: it is called "".
    """
    rows = _rows(lines, separator)
    end, header = next(rows, (0, []))
    names = {position: name for position, name in enumerate(header) if name.strip()}
    unnamed = [position for position in range(1, len(header)) if position not in names]
    ends, needed = [end], max(names, default=0) + 1
    for line, cells in rows:
        if line > ends[-1] + 1 and "\n" in "".join(cells):
            _require_paired_quotes(lines, separator, skipped, ends[-1], line)
        stray = [cells[k] for k in unnamed if k < len(cells)] + cells[len(header) :]
        if len(cells) < needed or "".join(stray).strip():
            raise DataError(
                f"line {skipped + line}, {str(cells)[:80]}, does not fit the header on line "
                f"{skipped + end}, which names {len(names)} column{'s' * (len(names) > 1)}. "
                + _remedy(lines, separator, skipped, line)
            )
        ends.append(line)
    if len(ends) == 1:
        raise DataError("there are no rows of data under a header.")
    return {0: ""} | names, ends


def _rows(lines: list[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not empty, with the number of its last line."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for cells in reader:
        if "".join(cells).strip():
            yield reader.line_num, cells


def _require_paired_quotes(
    lines: list[str], separator: str, skipped: int, start: int, end: int
) -> None:
    """A stray quote swallows the rows up to the next one, and what is left may fit the header."""
    try:
        list(csv.reader(lines[start:end], delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        raise DataError(
            f"lines {skipped + start + 1} to {skipped + end} are read as one row, but their "
            "quotes don't pair up. Close the quote, or take it out."
        ) from None


def _remedy(lines: list[str], separator: str, skipped: int, line: int) -> str:
    first = list(islice(_rows(lines, separator), _SAMPLE))
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in first]
    fullest, cells = first[filled.index(max(filled))]
    if filled[0] < max(filled) and all(any(map(str.isalpha, cell)) for cell in cells if cell):
        above = skipped + fullest - 1
        return f"If the header is on line {above + 1}, use --skip-rows {above}."
    if len(lines) - line < 5 and line > first[1][0]:
        return f"If the table ends above it, use --skip-footer {len(lines) - line + 1}."
    return "Mend that line, or give --separator, --decimal or --skip-rows."
