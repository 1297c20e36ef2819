"""The bootstrap of a template's estimate: the choice of plan, and the plans that refit."""

from dataclasses import replace
from typing import Any

import numpy as np

from srai_ppl.alerts import option, warn
from srai_ppl.errors import DataError, ModelError, ModelWarning
from srai_ppl.execution.progress import Progress
from srai_ppl.frequentist.bootstrap.counts import resampled_sums
from srai_ppl.frequentist.bootstrap.linear import NewErrors, Pairs, Parametric, Residual, Wild
from srai_ppl.frequentist.bootstrap.mixed import NewGroups, WholeGroups
from srai_ppl.frequentist.bootstrap.plan import THREADED_ROWS, Jackknife, Plan, RefittingPlan
from srai_ppl.frequentist.bootstrap.samples import Sample
from srai_ppl.frequentist.clusters import cluster_starts
from srai_ppl.frequentist.estimate.conjugate import UnitFit, unit_fit
from srai_ppl.frequentist.estimate.covariance import (
    choose_covariance,
    covariance_root,
)
from srai_ppl.frequentist.estimate.jackknife import deleted_scores
from srai_ppl.frequentist.estimate.mixed.solution import MixedSolution
from srai_ppl.frequentist.estimate.problem import Problem
from srai_ppl.frequentist.estimate.quantiles import CheckLoss
from srai_ppl.frequentist.estimate.solution import FULL_LEVERAGE, LeastSquares, row_lengths
from srai_ppl.frequentist.estimate.verb import has_group_effects, require_estimable, solution_of
from srai_ppl.frontends.regression import Regression
from srai_ppl.model.families.partly_observed import is_censored

LINEAR = {
    "pairs": Pairs,
    "cluster": Pairs,
    "residual": Residual,
    "parametric": Parametric,
    "wild": Wild,
}
MOST_JACKKNIFE_VALUES = 5_000_000


def default_scheme(model: Any, cluster: Any = None) -> str:
    """`pairs`, unless a unit has a single row, which resampling could not vary.

    Resampling rows would break up the groups of a mixed model.
    """
    require_estimable(model)
    if has_group_effects(model):
        if cluster is not None:
            return "cluster"
        return "pairs" if is_censored(model.rows).any() else "parametric"
    if isinstance(model, Regression) or model.family in ("binomial", "multinomial"):
        return "pairs"
    return "pairs" if model.units.sizes.min() > 1 else "parametric"


def default_cluster(model: Any) -> np.ndarray | None:
    """Censored responses can't be drawn anew, so a mixed model's fewest groups are resampled."""
    if not has_group_effects(model) or not is_censored(model.rows).any():
        return None
    factors = [f for each in model.designs.values() for f in each.factors if not f.shares_sd]
    if not factors:
        return None
    labels = np.zeros(len(model.data), dtype=int)
    labels[model.design.rows] = min(factors, key=lambda factor: len(factor.levels)).codes
    return labels


def template_plan(model: Any, scheme: str, cluster: Any, se: Any, quantile: Any) -> Plan:
    require_estimable(model)
    if not isinstance(model, Regression):
        if scheme not in ("pairs", "parametric") or se is not None or quantile is not None:
            raise ModelError(
                "A Conjugate takes the scheme 'pairs' or 'parametric', and no cluster, se or "
                "quantile. For those, declare a Regression such as 'y ~ 1'."
            )
        if scheme == "pairs" and default_scheme(model) != "pairs":
            raise DataError(
                f"A single row can't be resampled. Use {option('scheme', 'parametric')}."
            )
        return UnitPlan(unit_fit(model.units), scheme == "parametric")
    problem = Problem.of(model, cluster)
    if problem.factors:
        return _mixed_plan(model, problem, scheme, se, quantile)
    _check_scheme(problem, scheme, quantile)
    if callable(se):
        raise ModelError("For a template, se names one of estimate's covariances, such as 'HC0'.")
    quantiles = quantile is not None
    covariance = None if se is None else choose_covariance(se, problem, "se", quantiles=quantiles)
    if scheme not in ("pairs", "cluster"):
        problem = problem.expanded()
    fit = solution_of(problem, covariance, quantile)
    if not isinstance(fit, LeastSquares):
        return Refits(fit, scheme, covariance)
    if not fit.known:
        raise DataError("There is a coefficient for each row, so nothing is left to resample.")
    if scheme == "wild" and fit.leverage.max() > FULL_LEVERAGE:
        message = "A row has leverage 1 and so no residual: some intervals will be too narrow."
        warn(message, ModelWarning)
    direct = LINEAR[scheme](fit)
    return direct if covariance is None else Refits(fit, scheme, covariance, direct)


def _mixed_plan(model: Regression, problem: Problem, scheme: str, se: Any, quantile: Any) -> Plan:
    if se is not None or quantile is not None:
        raise ModelError(
            f"{option('se')} and {option('quantile')} don't apply to group effects or smooths."
        )
    is_grouped = not all(factor.shares_sd for factor in problem.factors)
    if scheme not in ("parametric", "cluster") and (is_grouped or scheme != "pairs"):
        raise ModelError(
            f"{option('scheme', scheme)} would ignore the model's group effects or smooths. Use "
            f"'parametric', or name the groups to resample in {option('cluster')}."
        )
    _check_scheme(problem, scheme, None)
    if scheme == "pairs":
        problem = problem.expanded()
        problem = replace(problem, clusters=np.arange(problem.units))
    fit, layout = MixedSolution(problem, None, None), model.layout
    return NewGroups(fit, layout) if scheme == "parametric" else WholeGroups(fit, layout)


def _check_scheme(problem: Problem, scheme: str, quantile: Any) -> None:
    if scheme in ("pairs", "cluster"):
        return
    if quantile is not None:
        fault = "a quantile regression assumes nothing about its errors"
    elif is_censored(problem.rows).any():
        fault = "new responses would need a model of how they come to be censored"
    elif scheme != "parametric" and problem.family.has_known_sigma:
        fault = "the standard errors are known, and not taken from the residuals"
    elif scheme != "parametric" and not problem.family.is_linear_gaussian:
        fault = f"a {problem.family.name} response is not a mean plus an error"
    elif scheme != "wild" and problem.weights_kind == "survey":
        fault = "it would ignore the survey's design"
    else:
        return
    raise ModelError(f"scheme={scheme!r} does not apply: {fault}. Use 'pairs' or 'cluster'.")


class Refits(RefittingPlan):
    """Fits each resample anew: from the estimate, or in full if it needs standard errors too."""

    def __init__(self, fit: Any, scheme: str, covariance: str | None, direct: Any = None) -> None:
        self.fit, self.scheme, self.covariance, self.direct = fit, scheme, covariance, direct
        self.problem = replace(fit.problem, positions=np.arange(len(fit.problem.positions)))
        self.units: int = self.problem.units
        self.studentized = covariance is not None
        self.layout = fit.layout if direct is None else direct.layout
        self.width = len(self.layout.labels())
        self.estimate = self._with_errors(fit) if self.studentized else fit.parameters
        self.threads = 1 if len(self.problem.X) < THREADED_ROWS else None
        if self.problem.clusters is not None:
            self.members = Sample(*cluster_starts(self.problem.clusters))
            self.sizes = np.bincount(self.problem.clusters)
        if isinstance(fit, CheckLoss):
            # The jackknife of a quantile is inconsistent.
            self.jackknife_parts, self.interval = 0, "percentile"
        elif direct is not None:
            self.jackknife_parts, self.interval = direct.jackknife_parts, direct.interval
        elif scheme != "parametric":
            self.interval = "widened-bca"

    def jackknife(self, part: int, progress: Progress) -> Jackknife:
        if self.direct is not None:
            return self.direct.jackknife(part, progress)
        values = self.fit.point - deleted_scores(self.fit) @ self.fit.root.T
        return Jackknife(values, count=self.problem.copies if self.problem.clusters is None else 1)

    def _resample(self, rng: np.random.Generator) -> Problem:
        problem, rows = self.problem, self.problem.rows
        if self.scheme == "cluster":
            chosen = rng.integers(self.units, size=self.units)
            labels = np.repeat(np.arange(self.units), self.sizes[chosen])
            return replace(problem.take(self.members.take(chosen)), clusters=labels)
        if self.scheme == "pairs" and problem.weights_kind == "frequency":
            counts = rng.multinomial(self.units, problem.copies / problem.copies.sum())
            return problem.with_rows(weights=counts.astype(float)).take(np.flatnonzero(counts))
        if self.scheme == "pairs":
            return problem.take(rng.integers(self.units, size=self.units))
        eta = problem.X @ self.fit.point[: len(problem.terms)] + rows.offset
        if isinstance(self.direct, NewErrors):
            return problem.with_rows(y=eta + self.direct.errors(rng, 1)[0] / self.fit.weights**0.5)
        y = problem.family.draw(rng, eta[None], rows, self.fit.extra[None])
        return problem.with_rows(y=y[0].astype(float))

    def refit(self, rng: np.random.Generator) -> np.ndarray:
        resample = self._resample(rng)
        if self.studentized:
            return self._with_errors(self.fit.solve_anew(resample))
        return self.fit.refit(resample)

    def _with_errors(self, fit: Any) -> np.ndarray:
        errors = row_lengths(covariance_root(fit, str(self.covariance)))
        if "sigma" in self.layout.dims and isinstance(fit, LeastSquares):
            errors = np.append(errors, fit.dispersion / np.sqrt(2 * fit.problem.count))
        return np.append(fit.parameters[: self.width], errors)


class UnitPlan(Plan):
    """A Conjugate template: each unit's observations are resampled, or drawn from its fit."""

    studentized = True
    batch = 1024

    def __init__(self, fit: UnitFit, parametric: bool) -> None:
        fit.require_errors()
        self.fit, self.parametric, self.sizes = fit, parametric, fit.units.sizes
        self.layout, self.estimate = fit.layout, np.hstack(fit.estimates(fit.sums, self.sizes))
        order, starts = cluster_starts(fit.codes)
        self.members = np.split(order, starts[1:-1])
        small = len(fit.codes) * fit.sums.size <= MOST_JACKKNIFE_VALUES
        self.jackknife_parts = int(small and not parametric)

    def replicate(self, rng: np.random.Generator, count: int, progress: Progress) -> np.ndarray:
        if self.parametric or self.fit.copies is not None:  # resampled trials are multinomial
            sums = self.fit.draw_sums(rng, count)
        else:
            sums = np.stack([self._sums(rng, count, rows, progress) for rows in self.members], 1)
        return np.hstack(self.fit.estimates(sums, self.sizes))

    def jackknife(self, part: int, progress: Progress) -> Jackknife:
        fit = self.fit
        own = np.equal.outer(fit.codes, range(len(self.sizes)))
        sums = fit.sums - own[..., None] * fit.features[:, None]
        values, _ = fit.estimates(sums, self.sizes - own)
        return Jackknife(values, fit.codes, 1.0 if fit.copies is None else fit.copies)

    def _sums(
        self, rng: np.random.Generator, count: int, rows: np.ndarray, progress: Progress
    ) -> np.ndarray:
        features = self.fit.features[rows]
        return resampled_sums(rng, count, len(rows), lambda a, b: features[a:b], progress)
