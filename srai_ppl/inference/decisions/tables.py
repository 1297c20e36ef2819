"""Labelled probabilities and likelihood tables, matched to states by label."""

import math
from collections.abc import Mapping
from itertools import combinations
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from srai_ppl.data.values import as_numbers, as_whole, one_of, require
from srai_ppl.errors import DataError, ModelError

_SUM_TOLERANCE = 1e-6
_MOST_OUTCOMES = 1_000_000


def as_series(values: Any, name: str) -> pd.Series:
    """Non-negative numbers, with the labels of a dict or Series."""
    values = pd.Series(values) if isinstance(values, Mapping) else values
    numbers = as_numbers(values, name)
    require(numbers >= 0, numbers, name, "must not be negative")
    labels = values.index if isinstance(values, pd.Series) else pd.RangeIndex(len(numbers))
    return pd.Series(numbers, _distinct(labels, name))


def as_distribution(values: Any, name: str) -> pd.Series:
    series = as_series(values, name)
    if abs((total := series.sum()) - 1) > _SUM_TOLERANCE:
        raise DataError(f"{name} must sum to 1, but sums to {total:.7g}. Divide by the sum.")
    return series / total


def as_table(values: Any, name: str) -> pd.DataFrame:
    """A table of finite numbers. A dict's keys are its rows."""
    if isinstance(values, Mapping):
        rows = [pd.Series(row) for row in values.values()]
        values = pd.DataFrame(rows, index=list(values))
    if np.ndim(values) != 2 or np.size(values) == 0:
        raise DataError(f"{name} must be a table with a column for each state.")
    frame = pd.DataFrame(values)
    columns = [as_numbers(column, f"Column {key!r} of {name}") for key, column in frame.items()]
    return pd.DataFrame(
        np.column_stack(columns), _distinct(frame.index, name), _distinct(frame.columns, name)
    )


def is_labelled(labels: pd.Index) -> bool:
    return not labels.equals(pd.RangeIndex(len(labels)))


def by_state(table: pd.DataFrame, states: pd.Index, name: str) -> pd.DataFrame:
    """`table` with its columns in the order of `states`: by label, unless one side has none."""
    if set(table.columns) == set(states):
        return table.reindex(columns=states)
    if is_labelled(states) and set(table.index) == set(states):
        return table.T.reindex(columns=states)
    if table.shape[1] != len(states) or (is_labelled(table.columns) and is_labelled(states)):
        raise DataError(
            f"{name} must have a column for each of the states {list(states)[:10]}, but has "
            f"{list(table.columns)[:10]}."
        )
    return table if is_labelled(table.columns) else table.set_axis(states, axis=1)


def as_likelihood(likelihood: Any, states: pd.Index, n: int) -> pd.DataFrame:
    """P(outcome | state) for `n` independent observations, as outcomes by states."""
    n = as_whole(n, "n", 0)
    if isinstance(likelihood, str):
        one_of(likelihood, ["binomial"], "A likelihood given by name")
        return _binomial(states, n)
    table = by_state(as_table(likelihood, "likelihood"), states, "likelihood")
    require(table.to_numpy().ravel() >= 0, table.to_numpy().ravel(), "likelihood", "must be ≥ 0")
    totals = table.sum()
    if (wrong := totals[(totals - 1).abs() > _SUM_TOLERANCE]).size:
        raise DataError(
            "likelihood must give P(outcome | state), a row for every possible outcome, but the "
            f"column of state {wrong.index[0]!r} sums to {wrong.iloc[0]:.7g}, not 1."
        )
    return table / totals if n == 1 else _repeated(table / totals, n)


def is_one_outcome(likelihood: Any) -> bool:
    """Whether this is the likelihood of what was observed: one number for each state."""
    if isinstance(likelihood, Mapping):
        return all(isinstance(value, Real) for value in likelihood.values())
    return np.ndim(likelihood) == 1


def outcome_row(table: pd.DataFrame, outcome: Any) -> pd.Series:
    if outcome not in table.index:
        raise ModelError(f"outcome must be one of {list(table.index)[:10]}, but is {outcome!r}.")
    return table.iloc[table.index.get_loc(outcome)]


def _distinct(labels: pd.Index, name: str) -> pd.Index:
    if not labels.is_unique:
        raise DataError(f"{name} has the label {labels[labels.duplicated()][0]!r} more than once.")
    return labels.copy()


def _binomial(states: pd.Index, n: int) -> pd.DataFrame:
    p = as_numbers(states, "With a binomial likelihood, the list of states")
    if not is_labelled(states) and isinstance(states, pd.RangeIndex):
        raise DataError("A binomial likelihood needs states labelled by their chance of success.")
    require((p >= 0) & (p <= 1), p, "The states", "must be chances of success, from 0 to 1")
    successes = pd.RangeIndex(n + 1, name="successes")
    counts = np.c_[successes, n - successes]
    return pd.DataFrame(_multinomial(counts, np.array([p, 1 - p])), successes, states)


def _repeated(table: pd.DataFrame, n: int) -> pd.DataFrame:
    """The order of the outcomes tells nothing, so each row is a count of each outcome."""
    kinds = len(table)
    if (rows := math.comb(n + kinds - 1, kinds - 1)) > _MOST_OUTCOMES:
        raise ModelError(
            f"{n} observations of {kinds} outcomes can fall in {rows:,} ways, and the limit is "
            f"{_MOST_OUTCOMES:,}. Merge outcomes, or use decide, which simulates."
        )
    bars = np.array(list(combinations(range(n + kinds - 1), kinds - 1)), dtype=int)
    counts = np.diff(bars, prepend=-1, append=n + kinds - 1) - 1
    labels = pd.MultiIndex.from_arrays(counts.T, names=[str(name) for name in table.index])
    return pd.DataFrame(_multinomial(counts, table.to_numpy()), labels, table.columns)


def _multinomial(counts: np.ndarray, p: np.ndarray) -> np.ndarray:
    log_ways = -special.gammaln(counts + 1).sum(1, keepdims=True) + math.lgamma(counts[0].sum() + 1)
    terms = (special.xlogy(count[:, None], row) for count, row in zip(counts.T, p, strict=True))
    return np.exp(log_ways + sum(terms))
