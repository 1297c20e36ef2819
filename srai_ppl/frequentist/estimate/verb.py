"""`estimate`, the frequentist fit of a template, and `wald_test` of its parameters."""

from typing import Any, TypeGuard

from numpy.typing import ArrayLike

from srai_ppl.alerts import option
from srai_ppl.data.values import as_probability
from srai_ppl.errors import ModelError, NotApplicable
from srai_ppl.execution.seeds import Seed, seed_sequence
from srai_ppl.frequentist.estimate.conjugate_result import estimate_units
from srai_ppl.frequentist.estimate.covariance import (
    choose_covariance,
    covariance_root,
    degrees_of_freedom,
)
from srai_ppl.frequentist.estimate.jackknife import JackknifeMargins
from srai_ppl.frequentist.estimate.kinds import GeneralisedEstimate, LinearEstimate
from srai_ppl.frequentist.estimate.likelihood import MaximumLikelihood, StackedLikelihood, solve
from srai_ppl.frequentist.estimate.mixed.result import MixedEstimate
from srai_ppl.frequentist.estimate.mixed.solution import MixedSolution
from srai_ppl.frequentist.estimate.mixed.stacked import StackedMixedEstimate
from srai_ppl.frequentist.estimate.problem import Problem
from srai_ppl.frequentist.estimate.quantile_result import QuantileEstimate
from srai_ppl.frequentist.estimate.quantiles import CheckLoss
from srai_ppl.frequentist.estimate.regression import term_table
from srai_ppl.frequentist.estimate.result import Estimate
from srai_ppl.frequentist.estimate.solution import LeastSquares, Solution
from srai_ppl.frequentist.estimate.stacked import StackedEstimate
from srai_ppl.frequentist.estimate.wald import Hypothesis
from srai_ppl.frequentist.hypothesis.result import HypothesisTest
from srai_ppl.frontends.base import Template
from srai_ppl.frontends.conjugate import Conjugate
from srai_ppl.frontends.regression import Regression

RESULTS = {
    LeastSquares: LinearEstimate,
    MaximumLikelihood: GeneralisedEstimate,
    StackedLikelihood: StackedEstimate,
    CheckLoss: QuantileEstimate,
}


def estimate(
    model: Regression | Conjugate,
    cov: str | None = None,
    cluster: str | ArrayLike | None = None,
    quantile: float | ArrayLike | None = None,
    *,
    reml: bool | None = None,
    nodes: int | None = None,
    prob: float = 0.95,
    seed: Seed = 0,
) -> Estimate:
    """Fit a model by least squares or maximum likelihood, and ignore its prior.

    Args:
        model: A `Regression`, or a `Conjugate`.
        cov: `"model"`; `"HC0"` to `"HC3"`, which allow unequal variances; `"cluster"`; or
            `"observed"`, for a probit model's observed information. Survey weights default to the
            design-based sandwich, `"survey"`, and `"constant"` is their constant-variance form.
            A quantile regression defaults to `"smoothed"`, and `"nid"` gives R's errors.
        cluster: A column's name, or a label for each row. With clusters or survey weights and no
            `cov`, the intervals are widened where a few units have much leverage.
        quantile: One level or several, for a quantile regression in place of least squares.
        reml: With group effects or smooths, whether to maximise the restricted likelihood, which
            integrates the coefficients out too. By default, for a Gaussian response.
        nodes: For a single group effect such as `(1 | g)`, how many nodes of adaptive quadrature
            integrate it out. By default, enough for four decimals of the log-likelihood. 1 gives
            Laplace's approximation, which all other models with group effects take.
        prob: The level of the intervals.
        seed: For the draws in `.idata`, and for prediction intervals of counts.

    Returns:
        An estimate, whose `.table` has `estimate, se, statistic, pvalue, lower, upper` by term.
        It also has `.cov`, `.log_likelihood`, `.wald_test()`, `.plot()` and `.idata`; for a
        regression `.predict()`, `.leverage` and `.hat_matrix()`; and for a Gaussian one `.sigma`.
        Group effects add `.group_sd`, `.group_corr`, `.group_effects`, and `.group_table` with
        intervals. The table then has each term's degrees of freedom, `df`.

    Examples:
        >>> import srai_ppl as sp
        >>> data = {"x": [1, 2, 3, 4, 5], "y": [1.2, 1.9, 3.4, 3.8, 5.3]}
        >>> fit = sp.estimate(sp.Regression("y ~ x", data))
        >>> fit.table.loc["x", ["estimate", "se"]].round(2).tolist()
        [1.01, 0.09]
    """
    prob, seeds = as_probability(prob, "prob"), seed_sequence(seed)
    require_estimable(model)
    if has_group_effects(model):
        if cov not in (None, "model", "observed") or cluster is not None or quantile is not None:
            raise ModelError(
                f"{option('cov')}, {option('cluster')} and {option('quantile')} need a formula "
                "without group effects or smooths. Leave those out, or resample whole groups with "
                f"bootstrap and {option('cluster')}."
            )
        result = StackedMixedEstimate if model.stacking else MixedEstimate
        return result.of(model, MixedSolution(Problem.of(model), reml, nodes), prob, seeds)
    refuse_integration(reml, nodes)
    if isinstance(model, Conjugate):
        if cov not in (None, "model") or cluster is not None or quantile is not None:
            raise ModelError("cov, cluster and quantile need a Regression, such as 'y ~ 1'.")
        return estimate_units(model.units, prob, seeds)
    plain = cov in (None, "model") and cluster is None and quantile is None
    if model._reduction and plain and model.weights_kind != "survey":
        problem = Problem.of_cells(model)
    else:
        problem = Problem.of(model, cluster)
    kind = choose_covariance(cov, problem, quantiles=quantile is not None)
    solution = solution_of(problem, kind, quantile)
    if isinstance(solution, CheckLoss):
        solution.warn_if_unknown()
    root, df = covariance_root(solution, kind), degrees_of_freedom(problem, kind)
    widened = cov is None and kind in ("cluster", "survey") and df > 0
    jackknife = JackknifeMargins(solution) if widened else None
    table = term_table(solution, root, df, prob, jackknife)
    return RESULTS[type(solution)](table, df, prob, seeds, model, solution, kind, root, jackknife)


def wald_test(
    model: Estimate | Regression | Conjugate,
    hypothesis: Hypothesis,
    null: ArrayLike | None = None,
    *,
    alternative: str = "two-sided",
    prob: float | None = None,
) -> HypothesisTest:
    """Test Lθ = `null` by (Lθ̂ − null)' (L cov L')⁻¹ (Lθ̂ − null), with the estimate's own `cov`.

    Args:
        model: A result of `estimate`, or a template.
        hypothesis: A term, a factor (all its terms), a list of these, a dict from terms to their
            null values, or L: an array with a column for each row of the table, or a Series or
            DataFrame that names the columns it uses.
        null: One value, or one for each restriction. Zero by default.
        alternative: `"two-sided"`, or for one restriction `"less"` or `"greater"`.
        prob: The interval's level, by default the estimate's.

    Returns:
        For one restriction a t or z test with its interval, and for several an F or χ² test.

    Examples:
        >>> import srai_ppl as sp
        >>> data = {"x": [1, 2, 3, 4, 5], "y": [1.2, 1.9, 3.4, 3.8, 5.3]}
        >>> sp.wald_test(sp.Regression("y ~ x", data), {"x": 1}).reject
        False
    """
    fit = model if isinstance(model, Estimate) else estimate(model)
    return fit.wald_test(hypothesis, null, alternative=alternative, prob=prob)


def require_estimable(model: object) -> None:
    if not isinstance(model, Regression | Conjugate):
        remedy = (
            "For a hierarchy, EmpiricalBayes maximises the marginal likelihood."
            if isinstance(model, Template)
            else 'Pass the template itself, such as Regression("y ~ x", data).'
        )
        raise NotApplicable(
            f"A frequentist fit needs a Regression or a Conjugate, not {type(model).__name__}. "
            + remedy
        )


def has_group_effects(model: Template) -> TypeGuard[Regression]:
    """Smooths count as such."""
    return isinstance(model, Regression) and any(each.factors for each in model.designs.values())


def refuse_integration(reml: bool | None, nodes: int | None) -> None:
    """Without group effects there is nothing to integrate out, and the fit is the likeliest."""
    if reml or nodes is not None:
        raise ModelError(
            f"{option('reml' if reml else 'nodes')} needs group effects, such as (1 | g), or a "
            "smooth. Leave it out."
        )


def solution_of(problem: Problem, kind: str | None, quantile: Any) -> Solution:
    """The fit that the covariance `kind` and the argument `quantile=` call for."""
    if quantile is not None:
        return CheckLoss(problem, quantile, nid=kind == "nid")
    return solve(problem, observed=kind == "observed")
