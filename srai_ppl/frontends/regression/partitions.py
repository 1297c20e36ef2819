"""A Gaussian regression on a Dask DataFrame, which need never be in memory at once.

One pass learns the levels of categorical columns, and another, if need be, the cells of their
interactions. The last turns each partition into the triangular factor of its [X, y], and those
stack into the factor of the whole.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from srai_ppl.data.design import Design, Recipe, build_design, design_columns
from srai_ppl.data.limits import LIMITS
from srai_ppl.data.subsets import rows_of
from srai_ppl.data.values import one_of
from srai_ppl.errors import DataError, ModelError
from srai_ppl.frontends.regression.rows import WEIGHTS, check_weights, read_rows
from srai_ppl.model.cells import Cells
from srai_ppl.model.families.base import Family
from srai_ppl.model.families.gaussian import Gaussian
from srai_ppl.numerics.qr import triangular_factor

SAMPLE_ROWS = 50
GAUSSIAN = Gaussian("identity")


@dataclass(frozen=True, eq=False)
class Reduction:
    """All that is kept of the rows."""

    cells: Cells
    weight: float
    rows: int


def is_partitioned(data: Any) -> bool:
    return hasattr(data, "to_delayed") and hasattr(data, "columns")


def reduce_partitions(
    formula: str, data: Any, family: Family, columns: dict[str, str], missing: str
) -> tuple[Design, Reduction]:
    """The design without any rows, and the reduced form of them all."""
    import dask

    named = [*design_columns(formula, list(map(str, data.columns))), *columns.values()]
    parts = data[[name for name in data.columns if str(name) in named]].to_delayed()
    weights = [name for role, name in columns.items() if role in WEIGHTS]
    counted = [dask.delayed(_counted_rows)(part, weights) for part in parts]
    sample = pd.concat(dask.compute(*map(dask.delayed(_sample), counted)), ignore_index=True)
    design = build_design(formula, sample, columns=columns, missing="drop")
    if not family.is_linear_gaussian or design.factors or design.trials:
        raise ModelError(
            "A Dask DataFrame serves a Gaussian regression without group effects or smooths only. "
            "For other models, pass data.compute()."
        )
    if design.recipe.learnt.constants:
        raise ModelError(
            "center(), scale(), poly() and splines need every row at once. With a Dask DataFrame, "
            "compute such columns first, or write them out, as in I(x - 10)."
        )
    if design.recipe.learnt.cells:  # the sample lacks some cells, which the whole table may have
        more = (dask.delayed(_cells)(part, design.recipe) for part in counted)
        sample = pd.concat([sample, *dask.compute(*more)], ignore_index=True)
        design = build_design(formula, sample, columns=columns, missing="drop")
    recipe = replace(design.recipe, missing=one_of(missing, ("raise", "drop"), "missing"))
    reduce = dask.delayed(_reduce)
    found = dask.compute(
        *(reduce(part, i, recipe.to_json(), columns) for i, part in enumerate(parts))
    )
    triangles, totals = zip(*filter(None, found), strict=True)
    count, constant, weight, rows, dropped = np.sum(totals, axis=0).tolist()
    cells = Cells.of_triangle(triangular_factor([np.vstack(triangles)]), count, constant)
    empty = replace(rows_of(design, np.arange(0)), recipe=recipe, dropped=int(dropped))
    return empty, Reduction(cells, weight, int(rows))


def _counted_rows(part: pd.DataFrame, weights: list[str]) -> pd.DataFrame:
    """The complete rows that weigh something."""
    complete = part.dropna()
    return complete[(complete.rename(columns=str)[weights] != 0).all(axis=1)]


def _cells(complete: pd.DataFrame, recipe: Recipe) -> pd.DataFrame:
    return complete if complete.empty else complete.iloc[recipe.first_of_each_cell(complete)]


def _sample(complete: pd.DataFrame) -> pd.DataFrame:
    """A few rows, and the first with each value of every column that could be a factor."""
    chosen = np.arange(len(complete)) < SAMPLE_ROWS
    for _, column in complete.items():
        first = ~column.duplicated().to_numpy()
        if first.sum() <= LIMITS["columns"].most or not pd.api.types.is_numeric_dtype(column):
            chosen |= first
    return complete[chosen]


def _reduce(
    part: pd.DataFrame, index: int, recipe: str, columns: dict[str, str]
) -> tuple[np.ndarray, list[float]] | None:
    if part.dropna(how="all").empty:
        return None
    try:
        design = Recipe.from_json(recipe).apply(part, columns=columns, with_response=True)
        check_weights(design, columns)
        rows = read_rows(GAUSSIAN, design, columns)
    except DataError as error:
        raise DataError(f"In partition {index}: {error}") from None
    response, precision = GAUSSIAN.working_data(rows)
    constant = GAUSSIAN.constants(rows) @ rows.weights
    totals = [rows.weights.sum(), constant, precision.sum(), len(response), design.dropped]
    return triangular_factor([design.X, response], precision), totals
