"""Reduce a regression's rows once, to the fewest that give the same likelihood."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from srai_ppl.data.factors import Factor
from srai_ppl.model.families.base import Family
from srai_ppl.model.families.gaussian import Gaussian
from srai_ppl.model.families.stacked import Stacked
from srai_ppl.model.rows import Rows
from srai_ppl.model.starts import Start
from srai_ppl.numerics.qr import rough_factor, triangular_factor

# Residuals below this share of the response are rounding: the model fits exactly.
ROUNDING = 1e-13


@dataclass(frozen=True, eq=False)
class Cells:
    """A likelihood's data. With cutpoints, X starts with a column of ones."""

    family: Family
    X: np.ndarray
    rows: Rows
    factors: tuple[Factor, ...]
    constant: float  # the log-likelihood's terms that no parameter changes
    count: float  # how many observations the cells stand for
    triangle: np.ndarray  # the QR factor of [X, working response], weighted
    unit: float  # a rough σ, or whatever scales the family's working precisions as σ does
    fits_exactly: bool = False
    starts: tuple[Start, ...] = ()  # if there can be several peaks. The rough fit is the first's

    @classmethod
    def of(
        cls, family: Family, X: np.ndarray, rows: Rows, factors: Sequence[Factor] = ()
    ) -> "Cells":
        """Gaussian rows become a triangular factor, and identical rows of other families merge."""
        constant, count = float(family.constants(rows) @ rows.weights), float(rows.weights.sum())
        count /= family.predictors
        if family.has_cutpoints:
            X = np.column_stack([np.ones(len(X)), X])
        if not family.is_linear_gaussian:
            X, rows, factors = _merge(family, X, rows, factors)
            if isinstance(family, Stacked) and (order := family.row_order(rows)) is not None:
                X, rows, factors = _take(family.elements(order, len(order)), X, rows, factors)
            starts = tuple(family.starts(X, rows))
            response, precision = family.working_data(rows)
            triangle = rough_factor(X, response, precision * (starts[0].trust if starts else 1))
            freedom = rows.weights @ (precision > 0) - X.shape[1]
            unit = family.unit(abs(triangle[-1, -1]) / np.sqrt(freedom) if freedom >= 1 else 1.0)
            return cls(
                family, X, rows, tuple(factors), constant, count, triangle, unit, starts=starts
            )
        response, precision = family.working_data(rows)
        reduced = cls.of_triangle(triangular_factor([X, response], precision), count, constant)
        if not factors:
            return reduced
        return replace(reduced, X=X, rows=rows, factors=tuple(factors))

    @classmethod
    def of_triangle(cls, triangle: np.ndarray, count: float, constant: float) -> "Cells":
        """Gaussian cells from the QR factor of [X, y]: its p + 1 rows stand for all the others."""
        size, length = len(triangle), float(np.linalg.norm(triangle[:, -1])) or 1.0
        residual, freedom = abs(triangle[-1, -1]), count - (size - 1)
        exact = freedom >= 1 and residual < ROUNDING * length
        if exact:
            triangle = triangle.copy()
            residual = triangle[-1, -1] = ROUNDING * length
        unit = residual / np.sqrt(freedom) if freedom >= 1 else length / np.sqrt(count)
        share = np.full(size, count / size)
        rows = Rows.of(triangle[:, -1].copy(), precision=1 / share, weights=share)
        family = Gaussian("identity")
        return cls(family, triangle[:, :-1], rows, (), constant, count, triangle, unit, exact)


def _merge(
    family: Family, X: np.ndarray, rows: Rows, factors: Sequence[Factor]
) -> tuple[np.ndarray, Rows, Sequence[Factor]]:
    keys = [*X.T, rows.offset]
    if not family.pools:
        keys += [rows.y, rows.trials, rows.precision, *rows.bounds.T]
    for factor in factors:
        keys += [factor.codes, *factor.Z.T]
    by_row = [block for key in keys for block in key.reshape(family.predictors, -1)]
    cell = distinct_rows(by_row, most=len(by_row[0]) / 2)
    if cell is None:
        return X, rows, factors
    cell = family.elements(cell, cell.max() + 1)
    first = np.empty(cell.max() + 1, dtype=np.int64)
    first[cell] = np.arange(len(cell))
    X, firsts, factors = _take(first, X, rows, factors)
    return X, firsts._replace(**family.merge(rows, cell)), factors


def _take(
    index: np.ndarray, X: np.ndarray, rows: Rows, factors: Sequence[Factor]
) -> tuple[np.ndarray, Rows, Sequence[Factor]]:
    factors = [replace(f, codes=f.codes[index], Z=f.Z[index]) for f in factors]
    return X[index], rows.take(index), factors


def distinct_rows(columns: Sequence[np.ndarray], most: float = np.inf) -> np.ndarray | None:
    """A code for each distinct row, or None as soon as there are more than `most`."""
    cell = np.zeros(len(columns[0]), dtype=np.int64)
    for column in columns:
        if (column == column[0]).all():
            continue
        # Sorting counts a continuous column's values several times faster than hashing.
        if most < len(cell):
            ordered = np.sort(column)
            if np.count_nonzero(ordered[1:] != ordered[:-1]) >= most:
                return None
        codes, values = pd.factorize(column)
        cell, values = pd.factorize(cell * len(values) + codes)
        if len(values) > most:
            return None
    return cell
