"""`bootstrap`: choose the plan that suits the data, and run it."""

from typing import Any

import xarray as xr

from srai_ppl.data.values import as_whole, one_of
from srai_ppl.errors import ModelError
from srai_ppl.frequentist.bootstrap.of_samples import FunctionPlan, NamedPlan, SamplePlan
from srai_ppl.frequentist.bootstrap.plan import Plan, Run, bootstrap_tree
from srai_ppl.frequentist.bootstrap.samples import read_samples
from srai_ppl.frontends.base import Template

SCHEMES = ("pairs", "residual", "parametric", "wild", "cluster")


def bootstrap(
    data: Any,
    statistic: Any = None,
    resamples: int = 9999,
    scheme: str | None = None,
    cluster: Any = None,
    se: Any = None,
    quantile: Any = None,
    *,
    family: str | None = None,
    exact: bool | None = None,
    seed: Any = None,
    threads: int | None = None,
    executor: Any = None,
    progress: bool | None = None,
) -> xr.DataTree:
    """The sampling distribution of a statistic, with the data standing in for the population.

    The result has the group `bootstrap`, shaped (chain=1, draw), and the groups `estimate` and
    `jackknife`. `summary` turns them into bias, standard error and intervals. Resamples that fail
    are left out, and counted in `attrs["failed"]`.

    Args:
        data: Values, a tuple of independent samples, a table (whose rows are resampled), or a
            `Regression` or `Conjugate` (whose `estimate` is).
        statistic: `"mean"` (the default), `"median"`, `"quantile"`, `"variance"` or `"sd"`, which
            on two samples give first minus second; `"correlation"` or `"slope"` of two columns;
            or a function of the samples that returns a number, an array, a Series or a dict.
        resamples: How many to draw.
        scheme: `"pairs"` (the default), `"cluster"`, `"parametric"`, and for a Gaussian
            regression also `"residual"` and `"wild"`.
        cluster: A column's name, or a label for each row. Whole clusters are resampled.
        se: For studentized intervals, a function that gives the statistic's standard error. For
            a template, one of `estimate`'s covariances, such as `"HC0"`.
        quantile: One level or several, of a sample or for a quantile regression.
        family: What `scheme="parametric"` fits to a sample: `"normal"` (the default),
            `"lognormal"`, `"exponential"`, `"poisson"` or `"bernoulli"`.
        exact: Whether to list all C(2n − 1, n) distinct resamples, with their probabilities, in
            the group `exact`. By default, when there are no more of them than `resamples`.
        seed: The same seed gives the same draws, for any `threads` or `executor`.
        threads: All cores by default, but one for a function of your own.
        executor: A `concurrent.futures` executor or a Dask `Client`.
        progress: Whether to show a bar. By default, on long interactive runs.
    """
    run = Run(as_whole(resamples, "resamples", 2), seed, threads, executor, progress)
    plan: Plan
    if isinstance(data, Template):
        from srai_ppl.frequentist.bootstrap.of_templates import default_scheme, template_plan

        if statistic is not None or family is not None or exact:
            raise ModelError(
                "A template has its own estimates and family, so it takes no statistic, family or "
                "exact. For a function of the estimates, use summary(result, transform=...)."
            )
        scheme = choose_scheme(scheme or default_scheme(data), cluster, None)
        plan = template_plan(data, scheme, cluster, se, quantile)
    else:
        scheme = choose_scheme(scheme, cluster, family)
        plan = sample_plan(data, statistic, run, scheme, cluster, se, quantile, family, exact)
    return bootstrap_tree(plan, run, scheme)


def choose_scheme(scheme: str | None, cluster: Any, family: str | None) -> str:
    """The scheme that the arguments name or imply."""
    scheme = one_of(scheme or ("pairs" if family is None else "parametric"), SCHEMES, "scheme")
    if family is not None and scheme != "parametric":
        raise ModelError(f"family= belongs to scheme='parametric', not to scheme={scheme!r}.")
    if cluster is None and scheme == "cluster":
        raise ModelError("scheme='cluster' needs cluster=: a column, or a label for each row.")
    if cluster is not None and scheme in ("residual", "parametric"):
        raise ModelError(f"scheme={scheme!r} would ignore the clusters. Use 'cluster' or 'wild'.")
    return "cluster" if cluster is not None and scheme == "pairs" else scheme


def sample_plan(
    data: Any,
    statistic: Any,
    run: Run,
    scheme: str,
    cluster: Any,
    se: Any,
    quantile: Any,
    family: str | None,
    exact: bool | None,
) -> SamplePlan:
    """The plan for data that are not a template."""
    if scheme in ("residual", "wild"):
        raise ModelError(f"scheme={scheme!r} needs residuals. Pass a Regression as the data.")
    if statistic is None:
        statistic = "mean" if quantile is None else "quantile"
    if (quantile is not None) != (isinstance(statistic, str) and statistic == "quantile"):
        raise ModelError("statistic='quantile' and quantile= go together, as in quantile=0.9.")
    samples = read_samples(data, cluster, family or ("normal" if scheme == "parametric" else None))
    if isinstance(statistic, str):
        return NamedPlan(samples, statistic, quantile, se, run.resamples, exact)
    return FunctionPlan(samples, statistic, se, run.resamples, exact)
