"""The estimates of a linear and of a generalised linear regression."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from srai_ppl.data.response import ORDERED
from srai_ppl.data.values import require
from srai_ppl.errors import ModelError
from srai_ppl.frequentist.estimate.covariance import MODEL_BASED
from srai_ppl.frequentist.estimate.likelihood import solve
from srai_ppl.frequentist.estimate.regression import (
    RegressionEstimate,
    ends_on,
    predictions,
    simulated_ends,
)
from srai_ppl.frequentist.estimate.result import SAMPLING_DRAWS
from srai_ppl.frequentist.estimate.solution import row_lengths
from srai_ppl.frequentist.layout import Layout
from srai_ppl.model.dispersion import has_fixed_variance, overdispersion
from srai_ppl.model.families.base import Family
from srai_ppl.model.links import LINKS
from srai_ppl.model.rows import Rows
from srai_ppl.numerics.constants import TINY
from srai_ppl.results.display import format_number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ROUNDING = 32 * np.finfo(float).eps


@dataclass(frozen=True, repr=False, eq=False)
class LikelihoodEstimate(RegressionEstimate):
    """A regression that has a likelihood."""

    @property
    def aic(self) -> float:
        return 2 * len(self.solution.parameters) - 2 * self.solution.log_likelihood

    @property
    def bic(self) -> float:
        return np.log(self.n) * len(self.solution.parameters) - 2 * self.solution.log_likelihood

    @cached_property
    def fitted(self) -> np.ndarray:
        """E[y] in each row. An ordinal response counts its levels from 0."""
        return self._family.mean(self._eta[None], self.model.rows, self._extra)[0]

    @cached_property
    def residuals(self) -> np.ndarray:
        """y − `fitted`."""
        return self.model.rows.y - self.fitted

    def plot(self) -> "Figure":
        """Standardised residuals against the fit, against leverage and, if normal, as quantiles."""
        from srai_ppl.frequentist.estimate.plots import plot_residuals

        solution = self.solution
        leverage = solution.leverage / solution.problem.copies
        residuals = self._scaled_residuals / np.sqrt(np.maximum(1 - leverage, 1e-9))
        eta, family = self._eta[solution.problem.positions], self.model.family
        return plot_residuals(eta, residuals, leverage, self._heading(), family.is_linear_gaussian)

    @cached_property
    def _eta(self) -> np.ndarray:
        X = self.model.design.X
        return X @ self.solution.point[: X.shape[1]] + self.model.rows.offset

    @property
    def _family(self) -> Family:
        return self.solution.problem.family

    @property
    def _extra(self) -> np.ndarray:
        """Finite, even at an edge."""
        return self.solution.extra[None]

    @property
    def _scaled_residuals(self) -> np.ndarray:
        raise NotImplementedError

    @cached_property
    def _null(self) -> Any:
        """The fit with intercepts alone, or None if it has no parameters."""
        problem = self.solution.problem
        terms = [
            term for each in problem.predictors for term in each.terms for _ in range(each.blocks)
        ]
        kept = [j for j, term in enumerate(terms or problem.terms) if term == "Intercept"]
        if not (kept or problem.family.has_cutpoints or problem.predictors):
            return None
        return solve(replace(problem, X=problem.X[:, kept], terms=[problem.terms[j] for j in kept]))


@dataclass(frozen=True, repr=False, eq=False)
class LinearEstimate(LikelihoodEstimate):
    """Least squares."""

    @property
    def sigma(self) -> float:
        """The root of the unbiased variance: the residual sum of squares over n − p."""
        return float(self.solution.dispersion)

    @property
    def sigma_ml(self) -> float:
        """The maximum-likelihood σ, which divides by n."""
        return float(self.solution.sigma_ml)

    @cached_property
    def r_squared(self) -> float:
        """About the mean if the formula has an intercept, and else about zero."""
        rows, solution = self.solution.problem.rows, self.solution
        uncentred = np.linalg.norm((rows.y - rows.offset) * np.sqrt(solution.weights))
        total = uncentred if self._null is None else self._null.residual_length
        return float(1 - (solution.residual_length / total) ** 2) if total > 0 else np.nan

    @property
    def adj_r_squared(self) -> float:
        total_df = self.n if self._null is None else self.n - 1
        return 1 - (1 - self.r_squared) * total_df / (self.df_resid or np.nan)

    @property
    def f_statistic(self) -> float:
        """Of the Wald test that all coefficients but the intercept are zero. NaN if none."""
        slopes = np.eye(len(self.table))[self.table.index != "Intercept"]
        if len(slopes) == 0 or self.df_resid == 0:
            return np.nan
        test = self.wald_test(slopes)
        return test.statistic**2 if len(slopes) == 1 else test.statistic

    def predict(
        self, data: Any = None, interval: str | None = "confidence", prob: float | None = None
    ) -> pd.DataFrame:
        """`estimate, se, lower, upper` for new rows, or for those that were fitted.

        A `"confidence"` interval is for the mean, whose standard error is `se`. A `"prediction"`
        interval is for a new response, and adds the variance σ² (over its precision weight).
        """
        prob, new = self._level(interval, prob), interval == "prediction"
        X, rows, index = self._new_rows(data, sized=new)
        precision = rows.precision
        columns = self._linear_predictor(X, rows.offset, prob)
        require(precision > 0, precision, "precision_weights", "must be positive")
        if new:
            mean, noise = columns["estimate"], self.sigma / np.sqrt(precision)
            margin = np.hypot(columns["upper"] - mean, stdtrit(self.df, (1 + prob) / 2) * noise)
            columns |= {"lower": mean - margin, "upper": mean + margin}
        return predictions(columns, index, interval, prob)

    @property
    def _scaled_residuals(self) -> np.ndarray:
        weights = self.solution.problem.rows.weights
        return self.solution.residuals / np.sqrt(weights) / (self.sigma if self.sigma > 0 else 1)

    def _heading(self) -> str:
        return f"Least squares: {self.model.design.recipe.formula}"

    def _notes(self) -> list[str]:
        figures = {"sigma": self.sigma, "R²": self.r_squared, "log-likelihood": self.log_likelihood}
        notes = [*super()._notes(), _listed(figures)]
        size = np.abs(self.solution.problem.rows.y * np.sqrt(self.solution.weights)).max()
        if self.sigma <= ROUNDING * size:
            notes.append("The fit is exact, so se, statistic and pvalue show only rounding error.")
        return notes


@dataclass(frozen=True, repr=False, eq=False)
class GeneralisedEstimate(LikelihoodEstimate):
    """Maximum likelihood for any family but the Gaussian."""

    @property
    def ratios(self) -> pd.DataFrame:
        """exp(β) and its interval: odds ratios, rate ratios or ratios of means."""
        return self._ratios_of(self.model.design.terms)

    def _ratios_of(self, terms: list[str]) -> pd.DataFrame:
        family = self.model.family
        if family.link not in family.ratio_names:
            remedy = "".join(f" Use link={link!r}." for link in family.ratio_names)
            raise ModelError(
                f"{family.link.title()} coefficients are not logarithms of ratios.{remedy}"
            )
        kind = family.ratio_names[family.link]
        ratios = np.exp(self.table.loc[terms, ["estimate", "lower", "upper"]])
        return ratios.rename_axis(columns=kind)

    @cached_property
    def deviance(self) -> float:
        """Twice the log-likelihood's distance below that of a model that fits each row exactly.

        Where such a model may have no finite likelihood, it is −2ℓ.
        """
        return self._deviance(self.solution.eta, self.solution.extra)

    @cached_property
    def null_deviance(self) -> float:
        """The deviance with intercepts alone."""
        if self._null is None:
            return self._deviance(self.solution.problem.rows.offset[None], self.solution.extra)
        return self._deviance(self._null.eta, self._null.extra)

    def _deviance(self, eta: np.ndarray, extra: np.ndarray) -> float:
        rows = self.solution.problem.rows
        by_row = self._family.deviances(eta, rows, extra[None])[0]
        return float(by_row @ rows.weights[: len(by_row)])

    def predict(
        self, data: Any = None, interval: str | None = None, prob: float | None = None
    ) -> pd.DataFrame:
        """E[y] as `estimate, se, lower, upper`, for new rows or for those that were fitted.

        The `"confidence"` interval (the default) is made on the link's scale. A `"prediction"`
        interval is for a new response, and is simulated. A binomial model adds `probability`; an
        ordinal one gives each level's probability instead.
        """
        prob, family = self._level(interval, prob), self._family
        X, rows, index = self._new_rows(data, sized=True)
        eta, se, *around = self._linear_predictor(X, rows.offset, prob).values()
        if family.response in ORDERED:
            return self._level_probabilities(eta, index, interval)
        mean, slope, by_extra = self._mean_and_slopes(eta, rows)
        error = se * np.abs(slope)
        if by_extra.any():  # as where p_zero scales the mean
            error = row_lengths(
                np.hstack([X * slope[:, None], by_extra]) @ np.nan_to_num(self.root)
            )
            is_positive = (mean > 0).all() and (family.link != "identity" or (slope == mean).all())
            scale = LINKS["log" if is_positive else "identity"]
            ends = ends_on(scale, mean, stdtrit(self.df, (1 + prob) / 2) * error)
        else:
            ends = self._mean_ends(np.array(around), rows)
        if interval == "prediction":
            ends = self._simulated_ends(eta, se, rows, prob)
        return predictions(self._columns(eta, mean, error, ends), index, interval, prob)

    def _columns(
        self, eta: np.ndarray, mean: np.ndarray, se: np.ndarray, ends: np.ndarray
    ) -> dict[str, np.ndarray]:
        columns = {"estimate": mean, "se": se, "lower": ends[0], "upper": ends[1]}
        if "trials" in self._family.roles:
            columns["probability"] = self._family.inverse_link(eta)
        return columns

    def _level_probabilities(
        self, eta: np.ndarray, index: pd.Index, interval: str | None
    ) -> pd.DataFrame:
        if interval is not None:
            raise ModelError("An ordinal prediction is each level's probability: no interval.")
        levels = self.model.design.response_levels
        return pd.DataFrame(self._family.probabilities(eta[None], self._extra)[0], index, levels)

    def _mean_ends(self, ends: np.ndarray, rows: Rows) -> np.ndarray:
        """The interval of the mean, from that of η."""
        ends = ends.clip(TINY if self._family.needs_positive_eta else -np.inf)
        return np.sort(self._family.mean(ends, rows, self._extra), axis=0)

    def _mean_and_slopes(self, eta: np.ndarray, rows: Rows) -> tuple[np.ndarray, ...]:
        """E[y], its slope in η, and by differences those in the extras, shaped (rows, extras)."""
        family, extra, slopes = self._family, self._extra, np.zeros((len(eta), self._extra.size))
        for k, step in enumerate(1e-6 * np.diag(extra[0])):
            up, down = (family.mean(eta[None], rows, extra + s)[0] for s in (step, -step))
            slopes[:, k] = np.nan_to_num(up - down) / (2 * step[k])
        return *(f(eta[None], rows, extra)[0] for f in (family.mean, family.mean_slope)), slopes

    def _simulated_ends(
        self, eta: np.ndarray, se: np.ndarray, rows: Rows, prob: float
    ) -> np.ndarray:
        rng = np.random.default_rng(self.seed)
        z = rng.standard_normal((SAMPLING_DRAWS, 1))

        def draw(part: slice) -> np.ndarray:
            return self._family.draw(rng, eta[part] + z * se[part], rows.take(part), self._extra)

        return simulated_ends(draw, len(eta), prob)

    @property
    def _scaled_residuals(self) -> np.ndarray:
        """The score over its spread, which is Pearson's residual."""
        solution = self.solution
        variance = solution.expected_weights * solution.problem.rows.weights
        return solution.slopes / np.sqrt(np.maximum(variance, 1e-300))

    def _heading(self) -> str:
        family, formula = self.model.family, self.model.design.recipe.formula
        return f"Maximum likelihood, {family.name} with the {family.link} link: {formula}"

    def _notes(self) -> list[str]:
        figures = {"log-likelihood": self.log_likelihood, "AIC": self.aic}
        return [*super()._notes(), _listed(figures), *self._cautions(), *self._edge_notes()]

    def _edge_notes(self) -> list[str]:
        notes = []
        for name, value in self._at_edges().items():
            parameter = self._family.parameters[self._family.parameter_names.index(name)]
            limit = self._family.limits.get(name) if value == parameter.limit else None
            notes.append(
                f"The likelihood is highest at {name} = {value:g}, the edge of its range"
                + (f", so this is the {limit} fit. " if limit else ". ")
                + "Its interval is from the profile likelihood."
            )
        return notes

    def _at_edges(self) -> dict[str, float]:
        """The extras whose estimates are 0 or ∞."""
        estimates = self.table["estimate"][~self.solution.known]
        return {str(name): float(value) for name, value in estimates.items()}

    def _sample(self, rng: np.random.Generator) -> tuple[Layout, np.ndarray, np.ndarray]:
        """An estimate at an edge has no draws."""
        (layout, point, draws), known = super()._sample(rng), self.solution.known
        dims = {name: own for name, own in layout.dims.items() if name not in self._at_edges()}
        return Layout(dims, layout.coords), point[known], draws[:, known]

    def _cautions(self) -> list[str]:
        problem, family = self.solution.problem, self.model.family
        if self.covariance not in MODEL_BASED or not has_fixed_variance(family, problem.rows):
            return []
        rows = problem.rows._replace(weights=problem.copies)
        return overdispersion(family, rows, self.solution.eta[0], self._used_df)

    @property
    def _used_df(self) -> int:
        return len(self.solution.problem.terms)


def _listed(figures: dict[str, Any]) -> str:
    return ", ".join(f"{name} {format_number(value)}" for name, value in figures.items()) + "."
