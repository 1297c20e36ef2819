"""Labelled probabilities and tables, matched to states by label, or by position if they have none.

Here a `RangeIndex` marks input that came without labels, such as a list: its 0 and 1 must not be
mistaken for states called 0 and 1.
"""

import math
from collections.abc import Callable, Mapping
from itertools import combinations
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy import special

from srai_ppl.data.values import as_counts, as_frame, as_numbers, as_whole, one_of, require
from srai_ppl.errors import DataError, ModelError

# Labels may be of any kind, and a Mapping of one kind of key is not a Mapping of another.
type ByState = Mapping[Any, float] | ArrayLike
type ByRowAndState = pd.DataFrame | Mapping[Any, ByState] | ArrayLike
type Likelihood = ByRowAndState | Literal["binomial"]
type Cost = float | Callable[[int], float]  # of one observation, or of a sample by its size

_SUM_TOLERANCE = 1e-6
_MOST_OUTCOMES = 1_000_000


def as_series(values: Any, name: str) -> pd.Series:
    """Non-negative numbers, with any labels that they have."""
    values = pd.Series(values) if isinstance(values, Mapping) else _to_pandas(values)
    numbers = as_numbers(values, name)
    require(numbers >= 0, numbers, name, "must not be negative")
    labels = _labels(values.index, name) if isinstance(values, pd.Series) else None
    return pd.Series(numbers, labels)


def as_distribution(values: Any, name: str) -> pd.Series:
    series = as_series(values, name)
    if abs((total := series.sum()) - 1) > _SUM_TOLERANCE:
        raise DataError(f"{name} must sum to 1, but sums to {total:.7g}. Divide by the sum.")
    return series / total


def as_table(values: Any, name: str) -> pd.DataFrame:
    """A table of finite numbers. A dict's keys are its rows."""
    values = _to_pandas(values)
    has_columns = isinstance(values, pd.DataFrame)
    if isinstance(values, Mapping):
        rows = [*map(_to_pandas, values.values())]
        has_columns = any(isinstance(row, Mapping | pd.Series) for row in rows)
        values = pd.DataFrame([*map(pd.Series, rows)], index=list(values))
    if np.ndim(values) != 2 or np.size(values) == 0:
        raise DataError(f"{name} must be a table with a column for each state.")
    frame = pd.DataFrame(values)
    columns = [as_numbers(column, f"Column {key!r} of {name}") for key, column in frame.items()]
    states = _labels(frame.columns, name) if has_columns else None
    return pd.DataFrame(np.column_stack(columns), _labels(frame.index, name), states)


def by_state(table: pd.DataFrame, states: pd.Index, name: str) -> pd.DataFrame:
    """`table` with its columns in the order of `states`."""
    columns = table.columns
    is_bare = isinstance(columns, pd.RangeIndex) or isinstance(states, pd.RangeIndex)
    if set(columns) == set(states) and not is_bare:
        return table[states.tolist()].set_axis(states, axis=1)
    if len(columns) == len(states) and not (_is_named(columns) and _is_named(states)):
        return table.set_axis(_labels(columns if _is_named(columns) else states, name), axis=1)
    # Only now are rows taken for states, since actions too may be called as the states are.
    if _has_states_as_rows(table, states):
        return by_state(table.T, states, name)
    raise DataError(
        f"{name} must have a column for each of the states {list(states)[:10]}, but has "
        f"{list(columns)[:10]}."
    )


def as_payoffs(payoffs: Any, states: pd.Index) -> pd.DataFrame:
    """A row for each action, and a column for each state."""
    table = as_table(payoffs, "payoffs")
    is_bare = isinstance(table.columns, pd.RangeIndex) and table.shape[1] == len(states)
    if isinstance(payoffs, Mapping) and is_bare and _has_states_as_rows(table, states):
        raise DataError(
            "The keys of payoffs are the states, so each list could be an action's row or a "
            "state's column. Pass a DataFrame with the actions as index and the states as columns."
        )
    return by_state(table, states, "payoffs")


def as_likelihood(likelihood: Any, states: pd.Index, n: int) -> pd.DataFrame:
    """P(outcome | state) for `n` independent observations, as outcomes by states."""
    n = as_whole(n, "n", 0)
    if isinstance(likelihood, str):
        one_of(likelihood, ["binomial"], "A likelihood given by name")
        return _binomial(states, n)
    table = as_table(likelihood, "likelihood")
    is_by_outcome = _is_named(table.columns) or ((table.sum() - 1).abs() <= _SUM_TOLERANCE).all()
    if not is_by_outcome and _has_states_as_rows(table, states):
        table = table.T
    table = by_state(table, states, "likelihood")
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
    outcome = tuple(outcome) if isinstance(outcome, list | np.ndarray) else outcome
    if outcome not in table.index.tolist():
        raise ModelError(f"outcome must be one of {list(table.index)[:10]}, but is {outcome!r}.")
    return table.iloc[table.index.get_loc(outcome)]


def log_likelihood_of(outcome: Any, likelihood: Any, states: pd.Index, n: int) -> pd.Series:
    """log P(counts | state) of `n` observations, which may be too small for a float."""
    single, counts = as_likelihood(likelihood, states, 1), as_counts(outcome, "outcome")
    rule = f"a count for each of {single.index.tolist()[:10]}, adding up to {n}"
    if isinstance(likelihood, str):
        counts, rule = np.append(n - counts, counts), f"a count of successes from 0 to {n}"
    if len(counts) != len(single) or counts.sum() != n or counts.min() < 0:
        raise ModelError(f"outcome must be {rule}, but is {outcome!r}.")
    return pd.Series(_log_multinomial(counts[None], single.to_numpy())[0], single.columns)


def names(labels: pd.Index) -> list[str]:
    """Labels as text, which any file or axis can hold."""
    return [f"{label:.10g}" if isinstance(label, float) else str(label) for label in labels]


def _to_pandas(values: Any) -> Any:
    if isinstance(values, xr.DataArray) and values.ndim in (1, 2):
        return values.to_pandas()
    return as_frame(values) if hasattr(values, "columns") else values


def _labels(labels: pd.Index, name: str) -> pd.Index:
    """A copy that counts as labels, even if they are 0, 1, 2 and so on."""
    if not labels.is_unique:
        raise DataError(f"{name} has the label {labels[labels.duplicated()][0]!r} more than once.")
    if isinstance(labels, pd.RangeIndex):
        return pd.Index(labels.to_numpy(), name=labels.name)
    return labels.copy()


def _is_named(labels: pd.Index) -> bool:
    """Whether the labels say more than their positions do."""
    return not labels.equals(pd.RangeIndex(len(labels)))


def _has_states_as_rows(table: pd.DataFrame, states: pd.Index) -> bool:
    return _is_named(states) and set(table.index) == set(states)


def _binomial(states: pd.Index, n: int) -> pd.DataFrame:
    p = as_numbers(states, "With a binomial likelihood, the list of states")
    if not _is_named(states) and states.dtype.kind == "i":
        raise DataError("A binomial likelihood needs states labelled by their chance of success.")
    require((p >= 0) & (p <= 1), p, "The states", "must be chances of success, from 0 to 1")
    successes = pd.RangeIndex(n + 1, name="successes")
    counts = np.c_[successes, n - successes]
    return pd.DataFrame(np.exp(_log_multinomial(counts, np.array([p, 1 - p]))), successes, states)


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
    return pd.DataFrame(np.exp(_log_multinomial(counts, table.to_numpy())), labels, table.columns)


def _log_multinomial(counts: np.ndarray, p: np.ndarray) -> np.ndarray:
    log_ways = -special.gammaln(counts + 1).sum(1, keepdims=True) + math.lgamma(counts[0].sum() + 1)
    terms = (special.xlogy(count[:, None], row) for count, row in zip(counts.T, p, strict=True))
    return log_ways + sum(terms)
