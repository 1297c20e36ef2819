"""The Wald test of linear restrictions Lθ = null."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc, fdtrc

from srai_ppl.data.terms import find_columns
from srai_ppl.data.values import as_numbers, per_row
from srai_ppl.errors import ModelError
from srai_ppl.frequentist.estimate.result import Estimate, row_lengths
from srai_ppl.frequentist.estimate.verb import estimate
from srai_ppl.frequentist.hypothesis.means import location_test
from srai_ppl.frequentist.hypothesis.result import HypothesisTest
from srai_ppl.frequentist.hypothesis.tails import error_rates, frozen

_SINGULAR = (
    "The restrictions have a singular covariance: one follows from the others, or there are too "
    "few clusters or no standard errors. Test fewer."
)


def wald_test(
    model: Any,
    hypothesis: Any,
    null: Any = None,
    *,
    alternative: str = "two-sided",
    prob: float | None = None,
) -> HypothesisTest:
    """Test Lθ = `null` by (Lθ̂ − null)' (L cov L')⁻¹ (Lθ̂ − null), with the estimate's own `cov`.

    One restriction gives a t or z test with its interval; several give an F or χ² test.

    Args:
        model: A result of `estimate`, or a template.
        hypothesis: A term, a factor (all its terms), a list of these, a dict from terms to their
            null values, or L: an array with a column for each row of the table, or a Series or
            DataFrame that names the columns it uses.
        null: One value, or one for each restriction. Zero by default.
        alternative: `"two-sided"`, or for one restriction `"less"` or `"greater"`.
        prob: The interval's level, by default the estimate's.
    """
    fit = model if isinstance(model, Estimate) else estimate(model)
    prob = fit.prob if prob is None else prob
    error_rates(alternative, prob)
    L, names, values = _restrictions(fit, hypothesis, null)
    used = L.any(axis=0)
    estimates, root = L @ fit._estimates, L[:, used] @ fit._root[used]
    se = row_lengths(root)
    if not (se > 0).all():
        raise ModelError(_SINGULAR)
    if len(L) == 1:
        figures = estimates[0], float(se[0]), fit.df, values[0]
        return location_test("Wald test", names[0], *figures, alternative, prob)
    if alternative != "two-sided":
        raise ModelError(f"alternative={alternative!r} needs a single restriction.")
    whitened, _, rank, _ = np.linalg.lstsq(root / se[:, None], (estimates - values) / se)
    if rank < len(L):
        raise ModelError(_SINGULAR)
    return _joint(float(whitened @ whitened), names, fit.df, prob)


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
    fit: Estimate, hypothesis: Any, null: Any
) -> tuple[np.ndarray, list[str], np.ndarray]:
    """L, a name for each of its rows, and the null values."""
    labels = fit._labels
    if isinstance(hypothesis, Mapping):
        if null is not None:
            raise ModelError("A dict already holds the null values. Leave out null=.")
        null = [value for key, value in hypothesis.items() for _ in _places(fit, key)]
        hypothesis = list(hypothesis)
    if isinstance(hypothesis, pd.Series | pd.DataFrame):
        frame = hypothesis.to_frame().T if hypothesis.ndim == 1 else hypothesis
        L = np.zeros((len(frame), len(labels)))
        for key, column in frame.items():
            L[:, _places(fit, key)] += as_numbers(column, "hypothesis")[:, None]
    elif isinstance(hypothesis, str) or any(isinstance(item, str) for item in hypothesis):
        keys = [hypothesis] if isinstance(hypothesis, str) else hypothesis
        places = [place for key in keys for place in _places(fit, key)]
        L = np.equal.outer(places, range(len(labels))).astype(float)
    else:
        L = as_numbers(np.ravel(hypothesis), "hypothesis").reshape(np.atleast_2d(hypothesis).shape)
        if L.shape[1:] != (len(labels),):
            raise ModelError(f"hypothesis must have a column for each of {labels}.")
    values = per_row(as_numbers(0 if null is None else null, "null"), len(L), "null")
    return L, [_written(row, labels) for row in L], values


def _places(fit: Estimate, key: Any) -> list[int]:
    """The table's rows for a term, written as `x` or `beta[x]`, or for all a factor's terms."""
    rows = fit.table.index.tolist()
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
    parts = (
        f"{'+' if row[j] > 0 else '−'} {f'{abs(row[j]):g} ' * int(abs(row[j]) != 1)}{labels[j]}"
        for j in np.flatnonzero(row)
    )
    return " ".join(parts).removeprefix("+ ")
