"""One table for any result: estimates, intervals and diagnostics, a row for each element."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from srai_ppl.alerts import warn
from srai_ppl.data.values import as_probability, one_of
from srai_ppl.errors import ConvergenceWarning, DataError, ModelError
from srai_ppl.numerics.diagnostics import effective_size, screen
from srai_ppl.results.columns import Columns, Names, Transform, as_draws, flatten
from srai_ppl.results.own_tables import DRAWN, is_tabular, own_table
from srai_ppl.results.tree import HasDataTree

INTERVALS = {"eti": "equal-tailed", "hdi": "highest-density"}
# `arviz.summary` measures the tails beyond its default 89% point.
ARVIZ_TAIL_SHARE = 0.11


def summary(
    result: xr.DataTree | HasDataTree | Mapping[str, Any],
    var_names: Names = None,
    transform: Transform = None,
    point: str = "mean",
    prob: float | None = None,
    interval: str | None = None,
    *,
    group: str | None = None,
) -> pd.DataFrame:
    """A table of a result, with rows such as `mu` and `beta[x]`.

    A fit has the columns `mean, sd, lower, upper, mcse_mean, ess_bulk, ess_tail, r_hat`, which
    equal those of `arviz.summary`. A bootstrap has `estimate, bias, bias_corrected, se, lower,
    upper`. Any other result gives its own table. The interval's kind and level head the table,
    and are in its `attrs`.

    Args:
        result: A fit, a bootstrap, a dict of arrays shaped (chain, draw, ...), or another result.
        var_names: Variables (`"beta"`) or elements (`"beta[x]"`); `"~theta"` leaves one out.
        transform: A function of the Dataset of draws, applied first. `np.exp` gives odds ratios.
        point: `"mean"`, `"median"` or `"mode"`.
        prob: The interval's level, 0.95 unless given.
        interval: `"eti"` (the default) or `"hdi"`. For a bootstrap, `"bca"`, `"widened-bca"`,
            `"percentile"`, `"basic"`, `"normal"` or `"studentized"`.
        group: The group of draws, such as `"predictions"`, if not the posterior.

    Returns:
        A DataFrame with a row for each element of each variable.

    Examples:
        >>> import srai_ppl as sp
        >>> fit = sp.fit(sp.Conjugate(2, "binomial", trials=8, prior="flat"), seed=1)
        >>> sp.summary(fit, prob=0.9)[["mean", "lower"]].round(1)
        90% eti  mean  lower
        p         0.3    0.1
    """
    one_of(point, ("mean", "median", "mode"), "point")
    level = as_probability(0.95 if prob is None else prob, "prob")
    if not isinstance(result, Mapping):
        if not isinstance(result, HasDataTree):
            raise ModelError(
                f"summary needs a fit or another result, not {type(result).__name__}. "
                "Fit a model first: summary(fit(model))."
            )
        if group is None and not DRAWN & set(result.idata.children):
            return own_table(result, var_names, transform, prob, interval)
        result = result.idata
    if group is None and is_tabular(result):
        return own_table(result, var_names, transform, prob, interval)
    if "bootstrap" in getattr(result, "children", ()) and group in (None, "bootstrap"):
        from srai_ppl.results.bootstrap_summary import bootstrap_summary

        return bootstrap_summary(result, var_names, transform, level, interval)
    kind = one_of(interval or "eti", INTERVALS, "interval")
    columns = flatten(_draws(result, group), var_names, transform)
    table = describe(columns, point, level, kind)
    _add_diagnostics(table, columns, bool(getattr(result, "attrs", {}).get("independent")))
    table.columns.name = f"{100 * level:g}% {kind}"
    table.attrs = {"interval": kind, "prob": level}
    return table


def describe(
    columns: Columns, point: str = "mean", prob: float = 0.95, interval: str = "eti"
) -> pd.DataFrame:
    """The point estimate, `sd`, `lower` and `upper` of each column."""
    with np.errstate(invalid="ignore", over="ignore"):
        parts = [_describe_rows(rows, point, prob, interval) for rows in columns.blocks()]
    return pd.DataFrame(np.vstack(parts), columns.labels, [point, "sd", "lower", "upper"])


def _describe_rows(rows: np.ndarray, point: str, prob: float, interval: str) -> np.ndarray:
    rows.sort(axis=1)
    lower, median, upper = (_quantile(rows, q) for q in ((1 - prob) / 2, 0.5, (1 + prob) / 2))
    if interval == "hdi":
        from arviz_stats.base import array_stats

        lower, upper = array_stats.hdi(rows, prob).T
    if point == "mode":
        centre = np.array([_mode(row) for row in rows])
    else:
        centre = median if point == "median" else rows.mean(axis=1)
    sd = rows.std(axis=1, ddof=1) if rows.shape[1] > 1 else np.full(len(rows), np.nan)
    return np.column_stack([centre, sd, lower, upper])


def _quantile(rows: np.ndarray, share: float) -> np.ndarray:
    """`np.quantile` of sorted rows. It would search them again, for longer than the sort took."""
    place = share * (rows.shape[1] - 1)
    below, above = rows[:, math.floor(place)], rows[:, math.ceil(place)]
    between = np.where(below == above, below, below + (above - below) * (place % 1))
    return np.where(np.isnan(rows[:, -1]), np.nan, between)


def _mode(draws: np.ndarray) -> float:
    """The commonest of whole numbers, or else the peak of a kernel density estimate."""
    from arviz_stats.base import array_stats

    if not np.isfinite(draws).all():
        return np.nan
    # Far tails would spread the grid too thinly to see the peak.
    low, high = array_stats.hdi(draws, 0.99)
    if low == high or np.array_equal(draws, draws.round()):
        values, counts = np.unique(draws, return_counts=True)
        return values[counts.argmax()]
    inner = (draws[(draws >= low) & (draws <= high)] - low) / (high - low)
    # A peak is best found with more smoothing than suits the density as a whole.
    grid, density, _ = array_stats.kde(inner, bw="silverman", bw_fct=1.5)
    return low + (high - low) * grid[density.argmax()]


def _add_diagnostics(table: pd.DataFrame, columns: Columns, independent: bool) -> None:
    bulk, tail, r_hat = screen(columns.values, ARVIZ_TAIL_SHARE)
    ess = effective_size(columns.values)
    mcse = table["sd"].to_numpy() / np.sqrt(np.where(ess > 0, ess, np.nan))
    figures = np.column_stack([mcse, bulk, tail, r_hat])
    constant, variables = columns.constant, np.array(columns.variables)
    # An element that is fixed among moving ones, like a correlation's diagonal, has no diagnostics.
    stuck = constant & ~np.isin(variables, variables[~constant]) & (not independent)
    figures[constant] = np.nan
    figures[stuck, 1:] = 0, 0, np.inf
    table[["mcse_mean", "ess_bulk", "ess_tail", "r_hat"]] = figures
    if constant.any():
        table["note"] = np.where(constant, "constant", "")
    if stuck.any():
        warn(
            f"The draws of {', '.join(dict.fromkeys(variables[stuck]))} are constant. Unless the "
            "model fixes them, the sampler is stuck: try another method or other starting values.",
            ConvergenceWarning,
        )


def _draws(result: Mapping[str, Any], group: str | None) -> xr.Dataset:
    if not (isinstance(result, xr.DataTree) and result.children):
        draws = as_draws(result)
        if "draw" not in draws.dims:
            raise DataError(
                f"The draws need a dimension called draw, but have {list(draws.dims)}. Unstack "
                "them, or call arviz.extract with combined=False."
            )
        return draws
    sampled = [name for name, child in result.children.items() if "draw" in child.dims]
    if not sampled:
        raise ModelError(f"This result has no draws. Its groups are {', '.join(result.children)}.")
    usual = next(name for name in ("posterior", "prior", *sampled) if name in sampled)
    return result[one_of(group or usual, sampled, "group")].to_dataset()
