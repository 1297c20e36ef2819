"""The columns of a factor, and of crossed factors whose table may have empty cells."""

import math
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
import pandas as pd

from srai_ppl.data.columns import Labels
from srai_ppl.data.contrasts import FactorCall
from srai_ppl.data.limits import check_limit
from srai_ppl.data.values import Label
from srai_ppl.errors import DataError

type Cell = tuple[int, ...]  # a level, or a column, of each variable

# A column is dependent when less than this share of its length is its own.
_OWN_SHARE = 1e-8


class CodedFactor:
    """A factor in one term: an indicator for each level or, if `reduced`, a column fewer."""

    def __init__(self, name: str, labels: Labels, reduced: bool, call: FactorCall | None) -> None:
        self.name, self.labels, self.reduced = name, labels, reduced
        levels = labels.levels
        if reduced and len(levels) == 1:
            raise DataError(
                f"{name} is {levels[0]!r} in every row, so it has no effect to estimate. Take it "
                "out of the formula."
            )
        found = call.contrasts(levels) if reduced and call else None
        self._suffixes: Sequence[Label] = found[0] if found else levels
        self.contrasts = found[1] if found else None
        self.indices = range(len(levels) - 1) if found else range(reduced, len(levels))

    def label(self, index: int) -> str:
        suffix = self._suffixes[index]
        # A boolean's one column keeps the plain name, as a column of 0 and 1 has.
        return self.name if suffix is True and self.reduced else f"{self.name}[{suffix}]"

    def values(self, index: int, codes: np.ndarray | None = None) -> np.ndarray:
        """A column at these levels, or else at those of the rows."""
        codes = self.labels.codes if codes is None else codes
        return codes == index if self.contrasts is None else self.contrasts[codes, index]


def first_of_each_cell(factors: Sequence[Labels]) -> np.ndarray:
    """The position of the first row with each combination of levels."""
    cell = factors[0].codes
    for factor in factors[1:]:
        cell = pd.factorize(cell * len(factor.levels) + factor.codes)[0]
    return np.flatnonzero(~pd.Index(cell).duplicated())


def occurring_cells(factors: Sequence[Labels]) -> list[Cell]:
    """The combinations of levels that some row holds."""
    rows = first_of_each_cell(factors)
    check_limit("columns", len(rows))
    return sorted(zip(*(factor.codes[rows].tolist() for factor in factors), strict=True))


def independent_columns(
    factors: list[CodedFactor], cells: list[Cell], margins: list[list[int]]
) -> list[Cell]:
    """The interaction's columns that these cells determine, beyond what earlier terms span.

    Each margin lists the factors that an earlier term shares with this one. Columns are tried from
    the last, so that the first of a dependent set, such as a region's first site, is the reference.
    """
    table, basis = np.array(cells), _Basis(len(cells))
    for margin in dict.fromkeys(map(tuple, margins)):
        for levels in {tuple(cell[axis] for axis in margin) for cell in cells}:
            basis.extend((table[:, list(margin)] == levels).all(axis=1))
    kept = []
    for column in sorted(_candidates(factors, cells), key=lambda c: c[::-1], reverse=True):
        values = math.prod(map(CodedFactor.values, factors, column, table.T))
        if basis.extend(np.asarray(values)):
            kept.append(column)
    return kept


def _candidates(factors: list[CodedFactor], cells: list[Cell]) -> Iterator[Cell]:
    """The columns whose indicators, if they have any, pick out a cell that occurs."""

    def choices(factor: CodedFactor, code: int) -> Sequence[int]:
        if factor.contrasts is not None:
            return factor.indices
        return (code,) if code in factor.indices else ()

    for ranges in {tuple(map(choices, factors, cell)) for cell in cells}:
        check_limit("columns", math.prod(map(len, ranges)))
        yield from product(*ranges)


class _Basis:
    """Orthonormal vectors, added one at a time by Gram–Schmidt."""

    def __init__(self, size: int) -> None:
        self.vectors, self.rank = np.empty((size, size)), 0

    def extend(self, column: np.ndarray) -> bool:
        """Add what is new in `column`, and say whether there was anything."""
        known, own = self.vectors[: self.rank], column.astype(float)
        least = _OWN_SHARE * np.linalg.norm(own)
        for _ in range(2):  # the second pass removes the rounding error of the first
            own -= (known @ own) @ known
        if (length := np.linalg.norm(own)) <= least:
            return False
        self.vectors[self.rank] = own / length
        self.rank += 1
        return True
