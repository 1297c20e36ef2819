"""The rows to average over: their columns, their weights, and the subsets that `by` makes."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from srai_ppl.alerts import advice
from srai_ppl.data.columns import require_columns
from srai_ppl.data.layout import match_columns
from srai_ppl.data.syntax import names_in
from srai_ppl.data.values import Table, as_frame, as_labels, as_numbers, require
from srai_ppl.errors import DataError
from srai_ppl.marginal_effects.sources import Source

COUNTING_ROLES = ("frequency_weights", "survey_weights")


@dataclass(frozen=True, eq=False)
class Population:
    """Distinct rows, in order of their subsets. The weights within each subset sum to 1."""

    table: pd.DataFrame
    weights: np.ndarray
    subsets: np.ndarray  # each row's place among the `labels`
    labels: list[tuple[Any, ...]]  # each subset's values of the `by` columns

    @classmethod
    def of(
        cls, table: pd.DataFrame, weights: np.ndarray, by: list[str], used: Collection[str]
    ) -> "Population":
        """Rows that agree in `by` and in the `used` columns become one, with their total weight."""
        coded = [_coded(table[name], name) for name in by]
        kept = np.flatnonzero(weights)
        table, weights = table.iloc[kept][list(used)], weights[kept]
        codes = np.column_stack([np.zeros(len(kept), int), *(own[kept] for own, _ in coded)])
        present, subsets = (
            np.unique(codes, axis=0, return_inverse=True) if by else (codes[:1], codes[:, 0])
        )
        labels = [
            tuple(levels[code] for code, (_, levels) in zip(row[1:], coded, strict=True))
            for row in present
        ]
        alike = table.groupby([subsets, *used], sort=False, observed=True, dropna=False).ngroup()
        first = np.unique(alike, return_index=True)[1]
        shares = np.bincount(alike, weights / np.bincount(subsets, weights)[subsets])
        order = np.argsort(subsets[first], kind="stable")
        rows = first[order]
        return cls(table.iloc[rows].reset_index(drop=True), shares[order], subsets[rows], labels)


def read_rows(source: Source, data: Table | None, names: list[str]) -> pd.DataFrame:
    """The table `data` with the model's spelling of `names`, or else the fitted rows."""
    if data is None:
        return source.table
    table = match_columns(as_frame(data), names).rename(columns=str)
    if table.shape[1] > 1:
        table = table.dropna(how="all")
    if len(table) == 0:
        raise DataError("data has no rows.")
    return table.reset_index(drop=True)


def require_held(table: pd.DataFrame, names: Collection[str], fitted: bool) -> None:
    """Refuse a table that lacks one of the named columns."""
    absent = [name for name in names if name not in table]
    if fitted and (absent or len(table) == 0):
        lacking = f"the column {absent[0]!r}" if absent else "its rows"
        raise DataError(
            f"This result doesn't hold {lacking}. It keeps only the columns that its model uses, "
            "and fewer if an earlier release saved it. "
            f"Pass the rows as {advice('data=', '--data')}."
        )
    require_columns(names, list(table))


def row_weights(
    source: Source, table: pd.DataFrame, weights: str | ArrayLike | None, per_trial: bool
) -> np.ndarray:
    """`weights`, or else how many observations (or trials) each row stands for."""
    if weights is None:
        found = np.ones(len(table))
        for role, name in source.roles.items():
            if role in COUNTING_ROLES and name in table:
                found *= as_numbers(table[name], name)
        if per_trial:
            found *= trials_of(source, table)
    else:
        found = as_numbers(table[weights] if isinstance(weights, str) else weights, "weights")
    if len(found) != len(table):
        raise DataError(f"weights has {len(found):,} values for {len(table):,} rows.")
    require(found >= 0, found, "weights", "must not be negative")
    if not found.any():
        raise DataError("weights is zero in every row.")
    return found


def trials_of(source: Source, table: pd.DataFrame) -> np.ndarray:
    """Each row's trials, or 1 if the model or the table has none."""
    name, stated = source.roles.get("trials"), source.predictor.formulas[0].trials
    if name in table:
        return as_numbers(table[name], name)
    if stated is not None and set(names_in(stated)) <= set(table):
        # Only cbind(successes, failures) states trials that are not one column.
        return np.sum([as_numbers(table[part], part) for part in names_in(stated)], axis=0)
    return np.ones(len(table))


def _coded(column: pd.Series, name: str) -> tuple[np.ndarray, list[Any]]:
    codes, levels = as_labels(column, name)
    return codes, list(map(bool, levels)) if pd.api.types.is_bool_dtype(column) else levels
