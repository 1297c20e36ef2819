"""`bootstrap_test`: where the statistic falls among resamples for which the null is true."""

from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from srai_ppl.data.terms import find_parameters
from srai_ppl.data.values import as_probability, one_of
from srai_ppl.errors import DataError, ModelError
from srai_ppl.execution.seeds import Seed
from srai_ppl.frequentist.bootstrap.of_samples import SampleOptions
from srai_ppl.frequentist.bootstrap.plan import Plan, Run, draw_replicates
from srai_ppl.frequentist.bootstrap.verb import (
    Data,
    Statistic,
    choose_scheme,
    count_resamples,
    sample_plan,
)
from srai_ppl.frequentist.hypothesis.result import HypothesisTest, Interval
from srai_ppl.frequentist.hypothesis.tails import ALTERNATIVES, TIE, single
from srai_ppl.frontends.base import Template
from srai_ppl.results.bootstrap_summary import pivots

NO_SPREAD = (
    "Many resamples had no spread and count as extreme, so the test is conservative. For counts, "
    "binomial_test and poisson_test are exact."
)


class Pivot(NamedTuple):
    """(estimate − null)/scale, and its draws when a given null is true."""

    name: str
    estimate: float
    se: float
    studentized: bool
    draws: Callable[[float], np.ndarray]
    moves: bool = False  # whether the draws depend on the null
    units: float = np.inf

    @property
    def scale(self) -> float:
        return self.se if self.studentized else 1.0


def bootstrap_test(
    data: Data,
    statistic: Statistic | None = None,
    null: float = 0,
    alternative: str = "two-sided",
    *,
    resamples: int | None = None,
    scheme: str | None = None,
    cluster: str | ArrayLike | None = None,
    se: Statistic | None = None,
    quantile: float | None = None,
    paired: bool = False,
    family: str | None = None,
    prob: float = 0.95,
    seed: Seed = None,
    threads: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> HypothesisTest:
    """Test whether a statistic's population value is `null`.

    Where resamples have standard errors (a mean, variance, sd, linear coefficient, or by `se=`),
    t = (θ̂ − null)/se is held against its resamples under the null. Otherwise the test inverts the
    percentile interval, widened for small samples as t widens z. A tail's p-value is
    (1 + count)/(1 + resamples), and a two-sided one doubles the smaller. The test rejects exactly
    when `.interval` excludes `null`.

    Args:
        data: As in `bootstrap`.
        statistic: As in `bootstrap`, but a single number. For a template, the term to test.
        null: The statistic's value under the null.
        alternative: `"two-sided"`, `"less"` or `"greater"`.
        resamples: As in `bootstrap`.
        scheme: As in `bootstrap`, but a Gaussian regression takes `"wild"` by default, and is
            then refitted under the null.
        cluster: A column's name, or a label for each row. Whole clusters are resampled.
        se: A function that gives the statistic's standard error, or a template's covariance.
        quantile: The level of a sample's quantile, or of a quantile regression.
        paired: Whether the samples of a tuple are matched by position, and resampled together.
        family: What `scheme="parametric"` fits to a sample.
        prob: The interval's level, and one minus the test's.
        seed: The same seed gives the same result, for any `threads` or `executor`.
        threads: All cores by default, but one for a function of your own.
        executor: A `concurrent.futures` executor or a Dask `Client`.
        progress: Whether to show a bar. By default, on long interactive runs.

    Returns:
        The test, with the p-value's Monte Carlo error in `.pvalue_se`.

    Examples:
        >>> import srai_ppl as sp
        >>> before, after = [12, 15, 9, 20, 17, 11, 14, 16], [14, 18, 10, 24, 19, 14, 15, 20]
        >>> sp.bootstrap_test((after, before), "mean", paired=True, seed=1).reject
        True
    """
    one_of(alternative, ALTERNATIVES, "alternative")
    prob = as_probability(prob, "prob")
    null = single(null, "null")
    run = Run(count_resamples(resamples, data), seed, threads, executor, progress)
    if isinstance(data, Template):
        if family is not None or paired:
            raise ModelError("A template has its own family and rows. Leave out family and paired.")
        pivot = _of_template(data, statistic, run, scheme, cluster, se, quantile)
    else:
        scheme = choose_scheme(scheme, cluster, family)
        options = SampleOptions(run.resamples, se, False, paired)
        plan = sample_plan(data, statistic, scheme, cluster, quantile, family, options)
        pivot = _of_plan(plan, _place(plan, None), run)
    if not pivot.se > 0:
        raise DataError(f"The resamples of {pivot.name} don't vary, so there is nothing to test.")
    tails = _tails(pivot, null)
    sides = 2 if alternative == "two-sided" else 1
    tail = min(tails.values()) if sides == 2 else tails[alternative]
    draws, shift = pivot.draws(null), 0 if pivot.studentized else null
    return HypothesisTest(
        method="Bootstrap-t test" if pivot.studentized else "Bootstrap percentile test",
        statistic=(pivot.estimate - null) / pivot.se if pivot.studentized else pivot.estimate,
        statistic_name="t" if pivot.studentized else pivot.name,
        pvalue=min(1.0, sides * tail),
        pvalue_se=sides * np.sqrt(tail * (1 - tail) / len(draws)),
        null_distribution=draws[np.isfinite(draws)] + shift,
        alternative=alternative,
        parameter=pivot.name,
        null_value=null,
        estimate=pivot.estimate,
        se=pivot.se,
        interval=_interval(pivot, alternative, round(1 - prob, 15) / sides),
        prob=prob,
        notes=(NO_SPREAD,) if np.isinf(draws).mean() > 0.01 else (),
    )


def _of_template(
    model: Any, term: Any, run: Run, scheme: str | None, cluster: Any, se: Any, quantile: Any
) -> Pivot:
    from srai_ppl.frequentist.bootstrap.linear import RestrictedWild, Wild
    from srai_ppl.frequentist.bootstrap.of_templates import default_scheme, template_plan
    from srai_ppl.frequentist.estimate.covariance import MODEL_BASED, choose_covariance
    from srai_ppl.frontends.regression import Regression

    linear = isinstance(model, Regression) and model.family.is_linear_gaussian and quantile is None
    linear = linear and not (model.design.factors or model.stacking)
    usual = "wild" if linear else default_scheme(model, cluster)
    scheme = choose_scheme(scheme or usual, cluster, None)
    if linear and se is None:
        se = "HC1" if cluster is None else "cluster"
    plan = template_plan(model, scheme, cluster, None if scheme == "wild" else se, quantile)
    place = _place(plan, term)
    if not isinstance(plan, Wild):
        return _of_plan(plan, place, run)
    if (covariance := choose_covariance(se, plan.problem, "se")) in MODEL_BASED:
        raise ModelError(f"The wild scheme allows unequal variances, and se={se!r} does not.")
    wild = RestrictedWild(plan, place, covariance)
    draws = partial(wild.pivots, draw_replicates(wild, run).draws)
    return Pivot(plan.layout.labels()[place], wild.centre, wild.se, True, draws, moves=True)


def _place(plan: Plan, name: Any) -> int:
    """Which of the plan's numbers is tested."""
    labels = plan.layout.labels()
    if name is None and len(labels) > 1:
        raise ModelError(f"A test takes one number, but there are {labels}. Choose by statistic=.")
    if name is None:
        return 0
    term = name if str(name).startswith("beta[") else f"beta[{name}]"
    places = [j for j in find_parameters(term, "beta", labels) if labels[j].startswith("beta[")]
    return places[0] if len(places) == 1 else labels.index(one_of(name, labels, "statistic"))


def _of_plan(plan: Plan, place: int, run: Run) -> Pivot:
    """The resampling world's own true value is θ̂, so θ* − θ̂ is an error under a true null."""
    replicates, estimate = draw_replicates(plan, run).draws, plan.estimate[place]
    name, deviations = plan.layout.labels()[place], replicates[:, place] - estimate
    if plan.studentized:
        t = pivots(deviations, replicates[:, plan.size + place])
        return Pivot(name, estimate, plan.estimate[plan.size + place], True, lambda _: t)
    error = deviations.std(ddof=1)
    return Pivot(name, estimate, error, False, lambda _: -deviations, units=plan.units)


def _tails(pivot: Pivot, null: float) -> dict[str, float]:
    observed, draws = (pivot.estimate - null) / pivot.scale, pivot.draws(null)
    tie = TIE * abs(observed)
    counts = {"less": (draws <= observed + tie).sum(), "greater": (draws >= observed - tie).sum()}
    shares = {side: float((1 + count) / (1 + len(draws))) for side, count in counts.items()}
    if np.isinf(n := pivot.units):
        return shares
    # Hesterberg's expansion (2015): resamples vary too little, and their spread is an estimate.
    return {side: stdtr(n - 1, ndtri(p) * np.sqrt(1 - 1 / n)) for side, p in shares.items()}


def _interval(pivot: Pivot, alternative: str, level: float) -> Interval:
    """The nulls that are not rejected."""
    if np.isfinite(n := pivot.units):
        level = ndtr(stdtrit(n - 1, level) / np.sqrt(1 - 1 / n))
    rank = int(level * (len(pivot.draws(pivot.estimate)) + 1) + 1e-9)
    return Interval(
        -np.inf if alternative == "less" or rank == 0 else _end(pivot, -rank, -1),
        np.inf if alternative == "greater" or rank == 0 else _end(pivot, rank - 1, 1),
    )


def _end(pivot: Pivot, place: int, direction: int) -> float:
    """The null at which the observed value meets the draw that has this place in their order."""

    def meeting(null: float) -> float:
        return pivot.estimate - pivot.scale * np.partition(pivot.draws(null), place)[place]

    if not pivot.moves:
        return float(meeting(pivot.estimate))

    def accepted(distance: float) -> bool:
        null = pivot.estimate + direction * distance * pivot.se
        return direction * (meeting(null) - null) >= -TIE * abs(distance) * pivot.se

    near, far = -2.0, 2.0
    while not accepted(near):
        near *= 2
    while accepted(far):
        near, far = far, 2 * far
        if far > 1e6:
            return direction * np.inf
    for _ in range(40):
        middle = (near + far) / 2
        near, far = (middle, far) if accepted(middle) else (near, middle)
    return float(pivot.estimate + direction * near * pivot.se)
