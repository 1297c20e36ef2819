"""The estimate of a Regression, and what all its kinds share: the table and prediction."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from srai_ppl.data.limits import check_limit
from srai_ppl.data.values import as_frame, as_probability, one_of
from srai_ppl.frequentist.estimate.covariance import DESCRIPTIONS
from srai_ppl.frequentist.estimate.jackknife import JackknifeMargins
from srai_ppl.frequentist.estimate.result import SAMPLING_DRAWS, Estimate, wald_table
from srai_ppl.frequentist.estimate.solution import row_lengths
from srai_ppl.frequentist.layout import Layout
from srai_ppl.frontends.regression.rows import ROLES, read_rows
from srai_ppl.model.families.partly_observed import is_censored
from srai_ppl.model.links import Link
from srai_ppl.model.rows import Rows
from srai_ppl.model.transforms import Interval


@dataclass(frozen=True, repr=False, eq=False)
class RegressionEstimate(Estimate):
    """`covariance` names the kind of `cov`. Arrays by row follow the rows that were fitted.

    With a `jackknife`, intervals are at least as wide as its own.
    """

    model: Any
    solution: Any
    covariance: str
    root: np.ndarray
    jackknife: JackknifeMargins | None = None

    @property
    def log_likelihood(self) -> float | None:
        """At the maximum, constants included. With survey weights, a pseudo-likelihood."""
        return self.solution.log_likelihood

    @property
    def n(self) -> int:
        """The number of observations."""
        return round(self.solution.problem.count)

    @property
    def df_resid(self) -> int:
        return self.n - len(self.solution.problem.terms)

    @cached_property
    def leverage(self) -> np.ndarray:
        """The diagonal of the hat matrix."""
        leverage = np.zeros(len(self.model.rows.y))
        leverage[self.solution.problem.positions] = self.solution.leverage
        return leverage

    def hat_matrix(self) -> np.ndarray:
        """H = X (X'WX)⁻¹ X'W, which turns a linear model's y into its fitted values."""
        solution, n = self.solution, len(self.model.rows.y)
        check_limit("cells", n * n)
        X = self.model.design.X
        if solution.X.shape[1] > X.shape[1]:
            X = np.column_stack([np.ones(n), X])
        weighted = np.zeros(X.shape)
        weighted[solution.problem.positions] = solution.Q * np.sqrt(solution.weights)[:, None]
        return X @ np.linalg.solve(solution.triangle, weighted.T)

    def table_at(self, prob: float) -> pd.DataFrame:
        prob = as_probability(prob, "prob")
        return term_table(self.solution, self.root, self.df, prob, self.jackknife)

    @property
    def _root(self) -> np.ndarray:
        return self.root

    def _new_rows(self, data: Any, sized: bool) -> tuple[np.ndarray, Rows, pd.Index]:
        """The design, columns and index of rows to predict, with trials and such if `sized`."""
        model = self.model
        if data is None:
            return model.design.X, model.rows, model.data.index[model.design.rows]
        frame = as_frame(data)
        roles = ROLES if sized else ()
        columns = {role: name for role, name in model.columns.items() if role in roles}
        design = model.design.recipe.apply(frame, columns=columns)
        rows = read_rows(model.family, design, columns)
        return design.X, rows, frame.index[design.rows]

    def _level(self, interval: str | None, prob: float | None) -> float:
        one_of(interval, (None, "confidence", "prediction"), "interval")
        return self.prob if prob is None else as_probability(prob, "prob")

    def _linear_predictor(
        self, X: np.ndarray, offset: np.ndarray, prob: float, start: int = 0
    ) -> dict[str, np.ndarray]:
        """xβ + offset as `estimate, se, lower, upper`, for the coefficients from `start` on."""
        own = slice(start, start + X.shape[1])
        eta, se = X @ self.solution.point[own] + offset, row_lengths(X @ self.root[own])
        margin = stdtrit(self.df, (1 + prob) / 2) * se
        if self.jackknife is not None:
            margin = np.maximum(margin, self.jackknife.of(X, own, prob))
        return {"estimate": eta, "se": se, "lower": eta - margin, "upper": eta + margin}

    def _sample(self, rng: np.random.Generator) -> tuple[Layout, np.ndarray, np.ndarray]:
        """Scaled by an estimated spread where the table is, so that quantiles match its ends."""
        solution, stretch = self.solution, np.ones((SAMPLING_DRAWS, 1))
        if 0 < self.df < np.inf:
            stretch = np.sqrt(self.df / rng.chisquare(self.df, stretch.shape))
        errors = rng.standard_normal((SAMPLING_DRAWS, self.root.shape[1])) @ self.root.T
        errors *= _widening(self.root, self.df, self.prob, self.jackknife)
        draws = solution.point + stretch * errors
        for k, transform in solution.bounded():
            draws[:, k] = on_link_scale(transform, solution.point[k], draws[:, k])
        if solution.problem.family.is_linear_gaussian:
            if self.df != self.df_resid > 0:
                stretch = np.sqrt(self.df_resid / rng.chisquare(self.df_resid, stretch.shape))
            draws = np.hstack([draws, solution.dispersion * stretch])
        return solution.layout, solution.parameters, draws

    def _rows_note(self) -> str:
        problem, dropped = self.solution.problem, self.model.design.dropped
        rows = f"{self.n:,} observations"
        if (censored := is_censored(problem.rows)[: len(problem.copies)]).any():
            rows += f" ({problem.copies @ censored:,.0f} censored)"
        if problem.clusters is not None:
            rows += f" in {problem.units:,} clusters"
        if self.model.weights_kind is not None:
            rows += f", with {self.model.weights_kind} weights"
        if dropped:
            rows += f"; {dropped:,} more dropped for missing values"
        return f"{rows}."

    def _notes(self) -> list[str]:
        law = f"t with {self.df:,.0f} degrees of freedom" if np.isfinite(self.df) else "normal"
        if self.jackknife is not None:
            law += ", widened for leverage by the jackknife"
        errors = (
            f"se: {DESCRIPTIONS[self.covariance]}. "
            f"lower, upper: {100 * self.prob:g}% confidence interval ({law})."
        )
        if self.df == 0:
            errors = "There are as many coefficients as rows, so nothing is left to give errors."
        return [self._rows_note(), *response_notes(self.model), errors]


def predictions(
    columns: dict[str, Any], index: pd.Index, kind: str | None, prob: float
) -> pd.DataFrame:
    """A table of predictions that says what its interval is."""
    table, kind = pd.DataFrame(columns, index), kind or "confidence"
    table.columns.name = f"{100 * prob:g}% {kind}"
    table.attrs = {"interval": kind, "prob": prob}
    return table


def term_table(
    solution: Any, root: np.ndarray, df: Any, prob: float, jackknife: JackknifeMargins | None
) -> pd.DataFrame:
    """The table of a solution whose covariance has this root. `df` may differ by row."""
    se = row_lengths(root)
    terms, layout = solution.problem.terms, solution.layout
    if "quantile" in layout.dims.get("beta", ()):
        levels = [layout.coords["quantile"], terms]
        index = pd.MultiIndex.from_product(levels, names=["quantile", "term"])
    else:
        index = pd.Index([*terms, *layout.labels()[len(terms) : len(se)]], name="term")
    table = wald_table(solution.point, se, df, prob, index)
    if jackknife is not None:
        margin = (table["upper"] - table["estimate"]) * _widening(root, df, prob, jackknife)
        table["lower"], table["upper"] = table["estimate"] - margin, table["estimate"] + margin
    for k, transform in solution.bounded():
        estimate, *_, lower, upper = table.iloc[k]
        if solution.known[k]:
            ends = on_link_scale(transform, estimate, np.array([lower, upper]))
        else:
            ends = solution.edge_interval(k - len(terms), prob)
        table.iloc[k, 2:] = [np.nan, np.nan, *ends]  # zero is no null for it
    return table


def _widening(
    root: np.ndarray, df: float, prob: float, jackknife: JackknifeMargins | None
) -> np.ndarray | float:
    """How many times as wide as t × se each parameter's interval is."""
    if jackknife is None:
        return 1.0
    usual = stdtrit(df, (1 + prob) / 2) * row_lengths(root)
    margins = jackknife.of(np.eye(len(root)), slice(None), prob)
    return np.fmax(margins / np.where(usual > 0, usual, np.inf), 1)


def on_link_scale(transform: Interval, estimate: float, values: np.ndarray) -> np.ndarray:
    """Values about a bounded estimate, as if their distances from it were on its link's scale."""
    with np.errstate(all="ignore"):
        centre = transform.unconstrain(np.array(estimate))
        slope = np.exp(transform.log_jacobian(centre))
        return transform.constrain(centre + (values - estimate) / slope)


def ends_on(scale: Link, centre: np.ndarray, margin: np.ndarray) -> np.ndarray:
    """centre ± margin, carried to `scale` and back wherever the centre is inside its range."""
    sides = np.array([[-1], [1]])
    with np.errstate(all="ignore"):
        linked = scale.apply(centre)
        ends = scale.inverse(linked + sides * margin / scale.slope(linked))
    return np.where(np.isfinite(linked), ends, centre + sides * margin)


def simulated_ends(draw: Callable[[slice], np.ndarray], rows: int, prob: float) -> np.ndarray:
    """Each row's prediction interval, from responses drawn for a few rows at a time."""
    tails = [(1 - prob) / 2, (1 + prob) / 2]
    drawn = (draw(slice(start, start + 64)) for start in range(0, rows, 64))
    ends = [np.nanquantile(y, tails, axis=0, method="inverted_cdf") for y in drawn]
    return np.hstack(ends).astype(float)


def response_notes(model: Any) -> list[str]:
    """Which level of a labelled response counts as a success. The signs depend on it."""
    levels = model.design.response_levels
    if model.family.response != "binary" or levels in (None, [0, 1]):
        return []
    return [f"A success is {levels[1]!r}, and a failure {levels[0]!r}."]
