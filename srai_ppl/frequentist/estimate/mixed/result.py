"""What `estimate` returns for a regression with group effects."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import chdtri, ndtri, stdtrit

from srai_ppl.data.factors import Factor
from srai_ppl.data.values import Table, as_frame, as_probability, one_of
from srai_ppl.errors import NotApplicable
from srai_ppl.frequentist.estimate.kinds import GeneralisedEstimate
from srai_ppl.frequentist.estimate.mixed.covariances import (
    correlation_matrices,
    pair_labels,
    with_correlation_matrices,
)
from srai_ppl.frequentist.estimate.mixed.profile import extra_interval, sd_interval
from srai_ppl.frequentist.estimate.mixed.solution import MixedSolution
from srai_ppl.frequentist.estimate.regression import predictions, response_notes, term_table
from srai_ppl.frequentist.estimate.result import SAMPLING_DRAWS
from srai_ppl.frequentist.layout import Layout
from srai_ppl.frontends.predictors import predictor_for
from srai_ppl.frontends.regression import Regression
from srai_ppl.frontends.regression.predictor import GROUP_EFFECTS, GroupEffects, RegressionPredictor
from srai_ppl.model.rows import Rows
from srai_ppl.results.display import format_number
from srai_ppl.results.tree import dataset, tree


@dataclass(frozen=True, repr=False, eq=False)
class MixedEstimate(GeneralisedEstimate):
    """`df` has Satterthwaite's degrees of freedom for each row of the table.

    Fitted values, residuals and the deviance include each row's group effects.

    Examples:
        >>> import srai_ppl as sp
        >>> data = {"g": list("aabbcc"), "y": [1, 3, 6, 8, 11, 13]}
        >>> fit = sp.estimate(sp.Regression("y ~ 1 + (1 | g)", data))
        >>> (fit.group_sd**2).round(1).to_dict()
        {('g', 'Intercept'): 24.0}
    """

    solution: MixedSolution

    @classmethod
    def of(
        cls, model: Regression, solution: MixedSolution, prob: float, seed: np.random.SeedSequence
    ) -> Self:
        table = _table(solution, prob)
        return cls(table, table["df"], prob, seed, model, solution, "model", solution.root)

    @property
    def reml(self) -> bool:
        """Whether the variances, and `log_likelihood`, are those of the restricted likelihood."""
        return self.solution.method.reml

    @property
    def nodes(self) -> int:
        """Of the quadrature. One stands for Laplace's approximation, or an exact integral."""
        return self.solution.method.nodes

    @property
    def sigma(self) -> float:
        """The residual standard deviation, in a family that has one."""
        if "sigma" not in self._values:
            raise AttributeError("This model has no sigma.")
        return self._values["sigma"]

    @cached_property
    def group_sd(self) -> pd.Series:
        """The standard deviations of the effects, by grouping and term. A smooth has one."""
        sds = {
            (factor.name, "" if factor.shares_sd else term): self._values[label]
            for factor in self.solution.problem.factors
            for term, label in zip(factor.terms, factor.sd_labels, strict=False)
        }
        return pd.Series(sds, name="sd").rename_axis(["group", "term"])

    @cached_property
    def group_corr(self) -> dict[str, pd.DataFrame]:
        """The correlations of each grouping that has several terms. NaN where a variance is 0."""
        tables = {}
        for factor in (each for each in self.solution.problem.factors if each.is_correlated):
            found = [self._values[f"{factor.name}_corr[{pair}]"] for pair in pair_labels(factor)]
            matrix = correlation_matrices(np.array(found))
            tables[factor.name] = pd.DataFrame(matrix, factor.terms, factor.terms)
        return tables

    @cached_property
    def group_effects(self) -> dict[str, pd.DataFrame]:
        """Each grouping's likeliest effects, by level and term."""
        pairs = zip(self.solution.problem.factors, self.solution.effects, strict=True)
        return {
            f.name: pd.DataFrame(effects, pd.Index(f.levels, name=f.name), f.terms)
            for f, effects in pairs
        }

    @cached_property
    @np.errstate(all="ignore")
    def group_table(self) -> pd.DataFrame:
        """`estimate, se, lower, upper` for the standard deviations and correlations.

        A standard deviation has its profile-likelihood interval, and a correlation Fisher's z.
        """
        solution, prob, peak = self.solution, self.prob, self.solution.joint_peak
        table = pd.DataFrame({"estimate": pd.Series(self._values).iloc[len(solution.beta) :]})
        table = table.assign(se=solution.standard_errors(), lower=np.nan, upper=np.nan)
        table = table.iloc[len(solution.point) - len(solution.beta) :].rename_axis("parameter")
        ends = ["lower", "upper"]
        if "sigma" in table.index:
            table.loc["sigma", ends] = np.exp(extra_interval(peak, 0, prob))
        for f, factor in enumerate(solution.problem.factors):
            for term, label in enumerate(factor.sd_labels):
                table.loc[label, ends] = sd_interval(peak, f, term, prob)
            for label in (f"{factor.name}_corr[{pair}]" for pair in pair_labels(factor)):
                r, se = table.loc[label, ["estimate", "se"]]
                margins = ndtri((1 + prob) / 2) * se / (1 - r**2) * np.array([-1, 1])
                if peak.ranks[f] > 1:
                    table.loc[label, ends] = np.tanh(np.arctanh(r) + margins)
        table.loc[(table["estimate"] == 0) | table["lower"].isna(), "se"] = np.nan
        table.attrs = {"interval": "confidence", "prob": prob}
        return table

    def table_at(self, prob: float) -> pd.DataFrame:
        return _table(self.solution, as_probability(prob, "prob"))

    def hat_matrix(self) -> np.ndarray:
        raise NotApplicable("A mixed model has no hat_matrix. Its diagonal is .leverage.")

    def predict(
        self,
        data: Table | None = None,
        interval: str | None = None,
        prob: float | None = None,
        *,
        group_effects: GroupEffects = "fitted",
    ) -> pd.DataFrame:
        """E[y] as `estimate, se, lower, upper`, for new rows or for those that were fitted.

        Args:
            data: The new rows.
            interval: `"confidence"` (the default) for the mean, or `"prediction"` for a response.
            prob: The interval's level, by default the estimate's.
            group_effects: `"fitted"` uses each row's own groups, `"zero"` a typical group, and
                `"new"` a group that has not been seen, whose spread then adds to `se`.
        """
        prob, solution = self._level(interval, prob), self.solution
        X, factors, rows, index = self._grouped_rows(data, group_effects)
        eta, family = solution.predictor(X, factors) + rows.offset, self._family
        moves, se = solution.predictor_errors(X, factors)
        if family.has_cutpoints:
            return self._level_probabilities(eta, index, interval)
        mean, slope, by_extra = self._mean_and_slopes(eta, rows)
        # An extra can move the mean too, as p_zero does. That counts as a further move in η.
        further = (by_extra / np.where(slope != 0, slope, 1)[:, None] @ solution.extra_root).T
        spread = np.sqrt(se**2 + (further * (further + 2 * moves)).sum(axis=0))
        margin = stdtrit(solution.degrees_of_freedom(X), (1 + prob) / 2) * spread
        if interval == "prediction" and family.is_linear_gaussian:
            noise = stdtrit(self.df_resid, (1 + prob) / 2) * self.sigma / np.sqrt(rows.precision)
            margin = np.hypot(margin, noise)
        ends = self._mean_ends(eta + np.outer([-1, 1], margin), rows)
        if interval == "prediction" and not family.is_linear_gaussian:
            ends = self._simulated_ends(eta, se, rows, prob)
        columns = self._columns(eta, mean, spread * np.abs(slope), ends)
        return predictions(columns, index, interval, prob)

    def points(self, noise: np.ndarray) -> xr.Dataset:
        """The estimates and effects, moved by each row of noise, and named as a posterior's are."""
        values, effects = self.solution.displaced(noise)
        named = with_correlation_matrices(self.solution.layout.dataset(values))
        pairs, layout = zip(self.solution.problem.factors, effects, strict=True), self.model.layout
        arrays = {f"{factor.name}_effect": own[None] for factor, own in pairs}
        return named.assign(dataset(arrays, layout.dims, layout.coords))

    def _tables(self) -> list[pd.DataFrame]:
        return [self._rows(), self.group_table]

    def _grouped_rows(
        self, data: Table | None, group_effects: GroupEffects
    ) -> tuple[np.ndarray, list[Factor], Rows, pd.Index]:
        """The design, every factor, the columns and the index of rows to predict."""
        one_of(group_effects, GROUP_EFFECTS, "group_effects")
        model, centre = self.model, self.points(np.zeros((1, self.solution.sources_of_error)))
        frame = model.data.iloc[model.design.rows] if data is None else as_frame(data)
        predictor = predictor_for(tree({"posterior": centre}, {"model": model.declaration()}))
        assert isinstance(predictor, RegressionPredictor)
        rows = predictor.new_rows(frame, group_effects)
        found, count = {factor.name: factor for factor in rows.factors}, len(rows.labels)
        factors = [
            found.get(f.name)
            or replace(f, codes=np.zeros(count, np.int64), Z=np.zeros((count, len(f.terms))))
            for f in self.solution.problem.factors
        ]
        return rows.predictors[0].X, factors, rows.given, frame.index[rows.labels]

    @cached_property
    def _values(self) -> dict[str, float]:
        """Each parameter by its label."""
        solution = self.solution
        values = dict(zip(solution.layout.labels(), solution.parameters.tolist(), strict=True))
        for factor, rank in zip(solution.problem.factors, solution.joint_peak.ranks, strict=True):
            for label in (f"{factor.name}_corr[{pair}]" for pair in pair_labels(factor)):
                if rank < 2:
                    values[label] = float(np.sign(values[label])) if rank else np.nan
        return values

    @cached_property
    def _eta(self) -> np.ndarray:
        design = self.model.design
        return self.solution.predictor(design.X, design.factors) + self.model.rows.offset

    @property
    def _whole_table(self) -> pd.DataFrame:
        return pd.concat([super()._whole_table, self.group_table])

    def _further_groups(self) -> dict[str, xr.Dataset]:
        return {"group_effects": self.solution.effects_group(self.model.layout)}

    def _restriction_df(self, restrictions: np.ndarray) -> float:
        """For several, the F with the mean of their principal axes' t² (Fai and Cornelius 1996)."""
        used = restrictions.any(axis=0)
        axes = np.linalg.svd(restrictions[:, used] @ self.root[used], full_matrices=False)[0]
        dfs = self.solution.degrees_of_freedom(axes.T @ restrictions)
        if dfs.min() <= 2 or np.isinf(dfs).all():
            return float(dfs.min())
        return float(2 + 1 / np.mean(1 / (dfs - 2)))

    def _sample(self, rng: np.random.Generator) -> tuple[Layout, np.ndarray, np.ndarray]:
        """Each coefficient is stretched to its own t, so that quantiles match the table's ends."""
        solution, count = self.solution, len(self.solution.beta)
        draws, df = (
            solution.draws(rng, SAMPLING_DRAWS),
            np.minimum(self.table["df"].to_numpy(), 1e6),
        )
        stretch = np.sqrt(df[:count] / chdtri(df[:count], rng.random((SAMPLING_DRAWS, 1))))
        draws[:, :count] = solution.beta + stretch * (draws[:, :count] - solution.beta)
        return solution.layout, solution.parameters, draws

    def _heading(self) -> str:
        family, formula = self.model.family, self.model.design.recipe.formula
        method = "Restricted maximum likelihood" if self.reml else "Maximum likelihood"
        if self.solution.marginal.is_normal:
            return f"{method}: {formula}"
        return f"{method}, {family.name} with the {family.link} link: {formula}"

    def _notes(self) -> list[str]:
        groupings: dict[bytes, str] = {}  # by codes, since `(x || g)` has two factors of one
        for f in (factor for factor in self.solution.problem.factors if not factor.shares_sd):
            groupings.setdefault(f.codes.tobytes(), f"{len(f.levels):,} of {f.name}")
        groups = ", ".join(groupings.values())
        is_transformed_normal = self.model.family.gaussian_response(self.model.rows) is not None
        likelihood = "restricted log-likelihood" if self.reml else "log-likelihood"
        summary = f"{likelihood} {format_number(self.solution.log_likelihood)}"
        if self.nodes > 1:
            summary += f" (adaptive quadrature with {self.nodes} nodes)"
        elif not (self.solution.marginal.is_normal or is_transformed_normal):
            summary += " (Laplace's approximation)"
        return [
            f"{self._rows_note()} Levels: {groups}." if groups else self._rows_note(),
            *response_notes(self.model),
            f"lower, upper: {100 * self.prob:g}% confidence interval (t with Satterthwaite's df; "
            "profile likelihood for a standard deviation).",
            f"{summary}, AIC {format_number(self.aic)}.",
            *self._boundaries(),
            *self._cautions(),
        ]

    def _boundaries(self) -> list[str]:
        solution, notes = self.solution, []
        for factor, rank in zip(solution.problem.factors, solution.joint_peak.ranks, strict=True):
            if rank == 0 and factor.shares_sd:
                notes.append(f"{factor.name}_sd is 0: the likeliest curve is a straight line.")
            elif rank == 0:
                notes.append(
                    f"{factor.name}_sd is 0: the groups differ no more than chance would make "
                    "them. Its interval shows how much they still might."
                )
            elif rank < len(factor.terms):
                notes.append(
                    f"The effects of {factor.name} vary in only {rank} of {len(factor.terms)} "
                    f"directions{', so they have a correlation of ±1' if rank == 1 else ''}. The "
                    "data don't call for a fuller covariance."
                )
        return notes + self._edge_notes()

    def _cautions(self) -> list[str]:
        """Overdispersion given the effects. A sandwich covariance is no remedy here."""
        return [each.partition(", or estimate with")[0] + "." for each in super()._cautions()]

    @property
    def _used_df(self) -> int:
        return round(self.solution.leverage.sum())


def _table(solution: MixedSolution, prob: float) -> pd.DataFrame:
    df = solution.degrees_of_freedom(np.eye(len(solution.point)))
    table = term_table(solution, solution.root, df, prob, None)
    df[[k for k, _ in solution.bounded()]] = np.nan
    table["df"] = df
    return table
