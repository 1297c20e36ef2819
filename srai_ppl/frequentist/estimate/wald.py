"""The Wald test of linear restrictions Lθ = null."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import chdtrc, fdtrc

from srai_ppl.data.terms import find_columns
from srai_ppl.data.values import as_numbers, per_row
from srai_ppl.errors import ModelError
from srai_ppl.frequentist.estimate.solution import row_lengths
from srai_ppl.frequentist.hypothesis.means import location_test
from srai_ppl.frequentist.hypothesis.result import HypothesisTest
from srai_ppl.frequentist.hypothesis.tails import error_rates, frozen

type Hypothesis = str | Sequence[str] | Mapping[Any, float] | pd.Series | pd.DataFrame | ArrayLike

_SINGULAR = (
    "The restrictions have a singular covariance: one follows from the others, or there are too "
    "few clusters or no standard errors. Test fewer."
)


def restriction_test(
    point: pd.Series,
    root: np.ndarray,
    df: float | Callable[[np.ndarray], float],
    hypothesis: Hypothesis,
    null: ArrayLike | None,
    alternative: str,
    prob: float,
) -> HypothesisTest:
    """The test for the estimates `point`, whose covariance is root root'. `df` may depend on L."""
    error_rates(alternative, prob)
    L, names, values = _restrictions(point.index, hypothesis, null)
    used = L.any(axis=0)
    estimates, root = L[:, used] @ point.to_numpy()[used], L[:, used] @ root[used]
    se = row_lengths(root)
    if not (se > 0).all():
        raise ModelError(_SINGULAR)
    df = df(L) if callable(df) else df
    if len(L) == 1:
        figures = estimates[0], float(se[0]), df, values[0]
        return location_test("Wald test", names[0], *figures, alternative, prob)
    if alternative != "two-sided":
        raise ModelError(f"alternative={alternative!r} needs a single restriction.")
    whitened, _, rank, _ = np.linalg.lstsq(root / se[:, None], (estimates - values) / se)
    if rank < len(L):
        raise ModelError(_SINGULAR)
    return _joint(float(whitened @ whitened), names, df, prob)


def row_labels(index: pd.Index) -> list[str]:
    """A name for each row of a table, such as `x`, or `x[0.9]` among several quantiles."""
    return [row if isinstance(row, str) else f"{row[1]}[{row[0]}]" for row in index]


def _joint(squares: float, names: list[str], df: float, prob: float) -> HypothesisTest:
    count = len(names)
    method = f"Wald test of {', '.join(names) if count <= 5 else f'{count} restrictions'}"
    test = partial(HypothesisTest, method, df=count, tail="greater", prob=prob)
    if np.isinf(df):
        law = partial(frozen, "chi2", count)
        return test(squares, float(chdtrc(count, squares)), law, statistic_name="χ²")
    statistic, law = squares / count, partial(frozen, "f", count, df)
    notes = (f"F has {count} and {df:g} degrees of freedom.",)
    return test(statistic, float(fdtrc(count, df, statistic)), law, statistic_name="F", notes=notes)


def _restrictions(
    index: pd.Index, hypothesis: Any, null: Any
) -> tuple[np.ndarray, list[str], np.ndarray]:
    """L, a name for each of its rows, and the null values."""
    labels = row_labels(index)
    if isinstance(hypothesis, Mapping):
        if null is not None:
            raise ModelError("A dict already holds the null values. Leave out null=.")
        null = [value for key, value in hypothesis.items() for _ in _places(index, key)]
        hypothesis = list(hypothesis)
    if isinstance(hypothesis, pd.Series | pd.DataFrame):
        frame = hypothesis.to_frame().T if hypothesis.ndim == 1 else hypothesis
        L = np.zeros((len(frame), len(labels)))
        for key, column in frame.items():
            L[:, _places(index, key)] += as_numbers(column, "hypothesis")[:, None]
    elif isinstance(hypothesis, str) or any(isinstance(item, str) for item in hypothesis):
        keys = [hypothesis] if isinstance(hypothesis, str) else hypothesis
        places = [place for key in keys for place in _places(index, key)]
        L = np.equal.outer(places, range(len(labels))).astype(float)
    else:
        L = as_numbers(np.ravel(hypothesis), "hypothesis").reshape(np.atleast_2d(hypothesis).shape)
        if L.shape[1:] != (len(labels),):
            raise ModelError(f"hypothesis must have a column for each of {labels}.")
    values = per_row(as_numbers(0 if null is None else null, "null"), len(L), "null")
    return L, [_written(row, labels) for row in L], values


def _places(index: pd.Index, key: Any) -> list[int]:
    """The table's rows for a term, written as `x` or `beta[x]`, or for all a factor's terms."""
    rows = index.tolist()
    terms = [row if isinstance(row, str) else row[-1] for row in rows]
    places = [j for j, term in enumerate(terms) if key in (rows[j], term, f"beta[{term}]")]
    if not places and isinstance(key, str):
        name = key[5:-1] if key.startswith("beta[") else key
        named = {terms[j] for j in find_columns(name, terms)}
        places = [j for j, term in enumerate(terms) if term in named]
    if not places:
        raise ModelError(f"hypothesis names {key!r}, but the terms are {', '.join(terms)}.")
    return places


def _written(row: np.ndarray, labels: list[str]) -> str:
    parts = []
    for j in np.flatnonzero(row):
        term = labels[j] if abs(row[j]) == 1 else f"{abs(row[j]):g} {labels[j]}"
        parts.append(f"+ {term}" if row[j] > 0 else f"− {term}")
    return " ".join(parts).removeprefix("+ ")
