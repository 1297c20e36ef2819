"""`estimate`: the frequentist fit of a template."""

from typing import Any

from srai_ppl.data.values import as_probability
from srai_ppl.errors import ModelError, NotApplicable
from srai_ppl.execution.seeds import seed_sequence
from srai_ppl.frequentist.estimate.conjugate_result import estimate_units
from srai_ppl.frequentist.estimate.covariance import (
    choose_covariance,
    covariance_root,
    degrees_of_freedom,
)
from srai_ppl.frequentist.estimate.kinds import GeneralisedEstimate, LinearEstimate
from srai_ppl.frequentist.estimate.likelihood import MaximumLikelihood, solve
from srai_ppl.frequentist.estimate.problem import Problem
from srai_ppl.frequentist.estimate.quantile_result import QuantileEstimate
from srai_ppl.frequentist.estimate.quantiles import CheckLoss
from srai_ppl.frequentist.estimate.regression import term_table
from srai_ppl.frequentist.estimate.solution import LeastSquares, Solution
from srai_ppl.frontends.conjugate import Conjugate
from srai_ppl.frontends.regression import Regression

RESULTS = {
    LeastSquares: LinearEstimate,
    MaximumLikelihood: GeneralisedEstimate,
    CheckLoss: QuantileEstimate,
}


def estimate(
    model: Any,
    cov: str | None = None,
    cluster: Any = None,
    quantile: Any = None,
    *,
    prob: float = 0.95,
    seed: Any = 0,
) -> Any:
    """Fit a `Regression` without group effects, or a `Conjugate`, and ignore its prior.

    The result's `.table` has `estimate, se, statistic, pvalue, lower, upper` by term. It also has
    `.cov`, `.log_likelihood`, `.wald_test()`, `.plot()` and `.idata`; for a regression
    `.predict()`, `.leverage` and `.hat_matrix()`; and for a Gaussian one `.sigma` and `.sigma_ml`.

    Args:
        model: The template.
        cov: `"model"`; `"HC0"` to `"HC3"`, which allow unequal variances; `"cluster"`; or
            `"observed"`, for a probit model's observed information. Survey weights default to the
            design-based sandwich, `"survey"`, and `"constant"` is their constant-variance form.
        cluster: A column's name, or a label for each row. It implies `cov="cluster"`.
        quantile: One level or several, for a quantile regression in place of least squares.
        prob: The level of the intervals.
        seed: For the draws in `.idata`, and for prediction intervals of counts.
    """
    prob, seed = as_probability(prob, "prob"), seed_sequence(seed)
    if not is_regression(model):
        if cov not in (None, "model") or cluster is not None or quantile is not None:
            raise ModelError("cov, cluster and quantile need a Regression, such as 'y ~ 1'.")
        return estimate_units(model.units, prob, seed)
    plain = cov in (None, "model") and cluster is None and quantile is None
    if model._reduction and plain and model.weights_kind != "survey":
        problem = Problem.of_cells(model)
    else:
        problem = Problem.of(model, cluster)
    kind = choose_covariance(cov, problem)
    solution = solution_of(problem, kind, quantile)
    if isinstance(solution, CheckLoss):
        solution.warn_if_unknown()
    root, df = covariance_root(solution, kind), degrees_of_freedom(problem, kind)
    table = term_table(solution, root, df, prob)
    return RESULTS[type(solution)](table, df, prob, seed, model, solution, kind, root)


def is_regression(model: Any) -> bool:
    """True for a Regression, False for a Conjugate, and an error for anything else."""
    if not isinstance(model, Regression | Conjugate):
        remedy = (
            "For a hierarchy, EmpiricalBayes maximises the marginal likelihood."
            if hasattr(model, "to_pymc")
            else 'Pass the template itself, such as Regression("y ~ x", data).'
        )
        raise NotApplicable(
            f"A frequentist fit needs a Regression or a Conjugate, not {type(model).__name__}. "
            + remedy
        )
    return isinstance(model, Regression)


def solution_of(problem: Problem, kind: str | None, quantile: Any) -> Solution:
    """The fit of the user's own data, which must have a finite estimate."""
    if quantile is not None:
        return CheckLoss(problem, quantile)
    solution = solve(problem, observed=kind == "observed")
    if isinstance(solution, MaximumLikelihood) and solution.on_boundary:
        raise ModelError(
            "The counts vary no more than Poisson counts, so alpha has no finite estimate. "
            "Use family='poisson', which is the limit."
        )
    return solution
