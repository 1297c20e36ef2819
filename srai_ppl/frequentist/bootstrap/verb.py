"""`bootstrap`: choose the plan that suits the data, and run it."""

from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any

import xarray as xr
from numpy.typing import ArrayLike

from srai_ppl.alerts import option
from srai_ppl.data.values import Table, as_whole, one_of
from srai_ppl.errors import ModelError
from srai_ppl.execution.seeds import Seed
from srai_ppl.frequentist.bootstrap.of_samples import (
    FunctionPlan,
    NamedPlan,
    SampleOptions,
    SamplePlan,
)
from srai_ppl.frequentist.bootstrap.plan import Plan, Run, bootstrap_tree
from srai_ppl.frequentist.bootstrap.samples import read_samples
from srai_ppl.frontends.base import Template, data_groups

type Data = ArrayLike | Table | tuple[ArrayLike | Table, ...] | Template
type Statistic = str | Callable[..., Any]

SCHEMES = ("pairs", "residual", "parametric", "wild", "cluster")


def bootstrap(
    data: Data,
    statistic: Statistic | None = None,
    resamples: int | None = None,
    scheme: str | None = None,
    cluster: str | ArrayLike | None = None,
    se: Statistic | None = None,
    quantile: ArrayLike | None = None,
    *,
    paired: bool = False,
    family: str | None = None,
    exact: bool | None = None,
    seed: Seed = None,
    threads: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> xr.DataTree:
    """The sampling distribution of a statistic, with the data standing in for the population.

    Args:
        data: Values, a tuple of samples, a table (whose rows are resampled), or a
            `Regression` or `Conjugate` (whose `estimate` is).
        statistic: `"mean"` (the default), `"median"`, `"quantile"`, `"variance"` or `"sd"`, which
            on two samples give first minus second; `"correlation"` or `"slope"` of two columns;
            or a function of the samples that returns a number, an array, a Series or a dict.
        resamples: How many to draw. By default 9,999, or 1,999 with group effects or smooths.
        scheme: `"pairs"` (the default), `"cluster"`, `"parametric"`, and for a Gaussian
            regression also `"residual"` and `"wild"`. A model with group effects takes
            `"parametric"` (its default), which draws new groups, or `"cluster"`.
        cluster: A column's name, or a label for each row. Whole clusters are resampled.
        se: For studentized intervals, a function that gives the statistic's standard error. For
            a template, one of `estimate`'s covariances, such as `"HC0"`.
        quantile: One level or several, of a sample or for a quantile regression.
        paired: Whether the samples of a tuple are matched by position, and resampled together.
        family: What `scheme="parametric"` fits to a sample: `"normal"` (the default),
            `"lognormal"`, `"exponential"`, `"poisson"` or `"bernoulli"`.
        exact: Whether to list all C(2n − 1, n) distinct resamples, with their probabilities, in
            the group `exact`. By default, when there are no more of them than `resamples`.
        seed: The same seed gives the same draws, for any `threads` or `executor`.
        threads: All cores by default, but one for a function of your own.
        executor: A `concurrent.futures` executor or a Dask `Client`.
        progress: Whether to show a bar. By default, on long interactive runs.

    Returns:
        A DataTree with the group `bootstrap`, shaped (chain=1, draw), and the groups `estimate`
        and `jackknife`. `summary` turns them into bias, standard error and intervals. Resamples
        that fail are left out, and counted in `attrs["failed"]`.

    Examples:
        >>> import srai_ppl as sp
        >>> result = sp.bootstrap([3, 5, 7, 18, 43, 85], "mean")
        >>> sp.summary(result).loc["mean", ["estimate", "se"]].round(1).tolist()
        [26.8, 12.0]
    """
    run = Run(count_resamples(resamples, data), seed, threads, executor, progress)
    plan: Plan
    if isinstance(data, Template):
        from srai_ppl.frequentist.bootstrap.of_templates import (
            default_cluster,
            default_scheme,
            template_plan,
        )

        if statistic is not None or family is not None or exact or paired:
            raise ModelError(
                "A template has its own estimates and family, so it takes no statistic, family, "
                "exact or paired. For a function of the estimates, use summary(..., transform=)."
            )
        if scheme is None and cluster is None:
            cluster = default_cluster(data)
        scheme = choose_scheme(scheme or default_scheme(data, cluster), cluster, None)
        plan = template_plan(data, scheme, cluster, se, quantile)
    else:
        scheme = choose_scheme(scheme, cluster, family)
        options = SampleOptions(run.resamples, se, exact, paired)
        plan = sample_plan(data, statistic, scheme, cluster, quantile, family, options)
    result = bootstrap_tree(plan, run, scheme)
    if isinstance(data, Template):  # as in a fit, so that `means` and `effects` need no model
        result.attrs["model"] = data.declaration()
        if quantile is not None:
            result.attrs["of_quantiles"] = 1
        groups = data_groups(data.layout) | data.further_groups
        result.update({name: xr.DataTree(group) for name, group in groups.items() if group})
    return result


def count_resamples(resamples: int | None, data: Data) -> int:
    """A model with group effects takes fewer by default, since each needs a search of its own."""
    if resamples is not None:
        return as_whole(resamples, "resamples", 2)
    if not isinstance(data, Template):
        return 9999
    from srai_ppl.frequentist.estimate.verb import has_group_effects

    return 1999 if has_group_effects(data) else 9999


def choose_scheme(scheme: str | None, cluster: Any, family: str | None) -> str:
    """The scheme that the arguments name or imply."""
    scheme = one_of(scheme or ("pairs" if family is None else "parametric"), SCHEMES, "scheme")
    if family is not None and scheme != "parametric":
        raise ModelError(f"family= belongs to scheme='parametric', not to scheme={scheme!r}.")
    if cluster is None and scheme == "cluster":
        raise ModelError(
            f"{option('scheme', 'cluster')} needs {option('cluster')}: a column, or a label for "
            "each row."
        )
    if cluster is not None and scheme in ("residual", "parametric"):
        raise ModelError(f"scheme={scheme!r} would ignore the clusters. Use 'cluster' or 'wild'.")
    return "cluster" if cluster is not None and scheme == "pairs" else scheme


def sample_plan(
    data: Any,
    statistic: Any,
    scheme: str,
    cluster: Any,
    quantile: Any,
    family: str | None,
    options: SampleOptions,
) -> SamplePlan:
    """The plan for data that are not a template."""
    if scheme in ("residual", "wild"):
        raise ModelError(f"scheme={scheme!r} needs residuals. Pass a Regression as the data.")
    if statistic is None:
        statistic = "mean" if quantile is None else "quantile"
    if (quantile is not None) != (isinstance(statistic, str) and statistic == "quantile"):
        raise ModelError("statistic='quantile' and quantile= go together, as in quantile=0.9.")
    if scheme == "parametric":
        family = family or "normal"
    samples = read_samples(data, cluster, family, options.paired)
    if isinstance(statistic, str):
        return NamedPlan(samples, statistic, quantile, options)
    return FunctionPlan(samples, statistic, options)
