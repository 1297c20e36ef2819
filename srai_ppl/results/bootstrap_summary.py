"""A bootstrap's table: bias, standard error and several kinds of interval."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtr, ndtri, stdtrit

from srai_ppl.alerts import warn
from srai_ppl.data.values import one_of
from srai_ppl.errors import ModelError, ModelWarning
from srai_ppl.numerics.satterthwaite import effective_df
from srai_ppl.results.columns import Columns, Names, Transform, flatten

INTERVALS = ("bca", "percentile", "basic", "normal", "studentized", "widened-bca")
# Variables that can't be negative, whose intervals are widened on the log scale.
SCALES = ("sigma", "alpha", "sd", "variance")
# The degrees of freedom of these rest on eighth moments, which skewed samples understate badly.
# Halving them takes the coverage for 200 lognormal values from about 87% to 92%.
SECOND_MOMENTS = ("sigma", "sd", "variance", "correlation")
# Values this close, as a share of their typical spread, differ only by rounding.
TIE = 1e-9


@dataclass(frozen=True)
class Distribution:
    """Replicates of one number. `probability` weights them if they are all the distinct ones."""

    values: np.ndarray
    probability: np.ndarray | None = None

    @cached_property
    def mean(self) -> float:
        origin = self.values[0] if np.isfinite(self.values[0]) else 0.0
        return origin + np.average(self.values - origin, weights=self.probability)

    @cached_property
    def sd(self) -> float:
        if np.isinf(self.values).any():
            return np.inf
        deviations, reach = _shrunk(self.values - self.mean)
        variance = np.cov(deviations, aweights=self.probability, bias=self.probability is not None)
        return reach * np.sqrt(float(variance))

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        stepwise = self.probability is not None or np.isinf(self.values).any()
        method = "inverted_cdf" if stepwise else "linear"
        return np.quantile(self.values, levels, method=method, weights=self.probability)  # type: ignore[call-overload]

    def share_below(self, point: float) -> float:
        """Ties count as half."""
        gaps = self.values - point
        tied = np.isfinite(gaps) & (np.abs(gaps) <= TIE * np.median(np.abs(gaps)))
        return float(np.average(np.where(tied, 0.5, gaps < 0), weights=self.probability))


def bootstrap_summary(
    tree: xr.DataTree,
    var_names: Names = None,
    transform: Transform = None,
    prob: float = 0.95,
    interval: str | None = None,
) -> pd.DataFrame:
    """The columns `estimate, bias, bias_corrected, se, lower, upper`, a row for each statistic.

    With θ̂ the estimate, θ* a replicate, q its quantiles and α = (1 − prob)/2:

    - `percentile`: q(α) to q(1 − α);
    - `basic`: 2θ̂ − q(1 − α) to 2θ̂ − q(α);
    - `normal`: θ̂ − bias ± z se;
    - `bca`: percentiles moved for bias and skewness (Efron, 1987);
    - `widened-bca`: that interval, stretched about θ̂ where a few units have much influence;
    - `studentized`: θ̂ − se(θ̂) times the quantiles of (θ* − θ̂)/se(θ*).

    The default is the one that `bootstrap` chose for the statistic and scheme.
    """
    kind = one_of(str(interval or tree.attrs["interval"]).lower(), INTERVALS, "interval")
    source = "exact" if "exact" in tree.children else "bootstrap"
    probability = tree["exact"]["probability"].values if source == "exact" else None
    columns = _read(tree, source, var_names, transform)
    estimates = _read(tree, "estimate", var_names, transform).values[0, 0]
    laws = [Distribution(values, probability) for values in columns.values[0].T]
    with np.errstate(invalid="ignore"):  # an estimate on a boundary can be infinite
        bias = np.array([law.mean for law in laws]) - estimates
        corrected = estimates - bias
    tails = np.array([1 - prob, 1 + prob]) / 2
    undefined = np.zeros(len(laws), bool)
    if kind == "studentized":
        ends = _studentized(tree, source, var_names, transform, probability, tails)
    elif kind == "normal":
        ends = corrected[:, None] + np.outer([law.sd for law in laws], ndtri(tails))
    else:
        levels = np.tile(tails, (len(laws), 1))
        if kind.endswith("bca"):
            skews = np.zeros(len(laws))
            # Random signs make the errors symmetric, whatever the skewness of the data.
            if "jackknife" in tree.children and tree.attrs["scheme"] != "wild":
                skews = acceleration(tree, var_names, transform)
            adjusted = _bca_levels(laws, estimates, skews, tails)
            undefined = np.isnan(adjusted).any(axis=1)
            levels[~undefined] = adjusted[~undefined]
        ends = np.array([law.quantiles(own) for law, own in zip(laws, levels, strict=True)])
        if kind == "basic":
            ends = 2 * estimates[:, None] - ends[:, ::-1]
        elif kind == "widened-bca":
            widened = _widened(tree, var_names, transform, laws, estimates, ends, prob)
            ends[~undefined] = widened[~undefined]
    table = pd.DataFrame(
        np.column_stack([estimates, bias, corrected, [law.sd for law in laws], ends]),
        columns.labels,
        ["estimate", "bias", "bias_corrected", "se", "lower", "upper"],
    )
    constant = columns.constant | np.isinf(columns.values[0]).all(axis=0)
    return _annotated(table, kind, prob, undefined & np.isfinite(estimates), constant)


@np.errstate(divide="ignore", invalid="ignore")
def acceleration(
    tree: xr.DataTree, var_names: Names = None, transform: Transform = None
) -> np.ndarray:
    """BCa's a = Σu³ / 6(Σu²)^(3/2), from the jackknife's influence values u. NaN if all are 0."""
    influence, count = _influence(tree, _read(tree, "jackknife", var_names, transform).values[0])
    influence = _shrunk(influence)[0]
    squares = influence**2
    return count @ (squares * influence) / (6 * (count @ squares) ** 1.5)


def _influence(tree: xr.DataTree, left_out: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each unit's influence, from the values without it, and how many units it stands for."""
    sample, count = (tree["jackknife"][name].values for name in ("from_sample", "count"))
    influence = np.empty_like(left_out)
    for own in (sample == label for label in np.unique(sample)):
        centre = np.average(left_out[own], axis=0, weights=count[own])
        varies = np.ptp(left_out[own], axis=0) > 16 * np.spacing(np.abs(centre))
        influence[own] = (centre - left_out[own]) * varies * (1 - 1 / count[own].sum())
    return influence, count


@np.errstate(divide="ignore", invalid="ignore")
def _widened(
    tree: xr.DataTree,
    var_names: Names,
    transform: Transform,
    laws: list[Distribution],
    estimates: np.ndarray,
    ends: np.ndarray,
    prob: float,
) -> np.ndarray:
    """Ends moved away from θ̂ by the factor (t/z) max(1, jackknife se/bootstrap se).

    Resamples vary too little where a few units have much influence, and their spread is itself
    uncertain. t allows for that, with Satterthwaite's degrees of freedom.
    """
    if "jackknife" not in tree.children:
        raise ModelError("This bootstrap has no jackknife to widen by. Choose another interval.")
    jackknife, widened = _read(tree, "jackknife", var_names, transform), ends.copy()
    for j, law in enumerate(laws):
        name = jackknife.variables[j]
        scaled, unscaled = _unbounded_scale(name, transform, np.append(ends[j], estimates[j]))
        influence, count = _influence(tree, scaled(jackknife.values[0, :, j : j + 1]))
        influence, reach = _shrunk(influence[:, 0])
        units, squares = count.sum(), count @ influence**2
        df = effective_df(count @ influence**4 / squares**2, units)
        if name in SECOND_MOMENTS:
            df = max(df / 2, min(df, 2))
        spread = Distribution(scaled(law.values), law.probability).sd
        ratio = np.fmax(reach * np.sqrt(squares * units / (units - 1)) / spread, 1)
        factor = ratio * stdtrit(df, (1 + prob) / 2) / ndtri((1 + prob) / 2)
        moved = scaled(estimates[j]) + factor * (scaled(ends[j]) - scaled(estimates[j]))
        if not np.isnan(moved).any():
            widened[j] = unscaled(moved)
    return widened


def _unbounded_scale(name: str, transform: Transform, values: np.ndarray) -> tuple[Any, Any]:
    """A map and its inverse, on which stretching an interval can't leave the variable's range."""
    is_correlation = name == "correlation" or name.endswith("_corr")
    if is_correlation and transform is None and np.abs(values).max() <= 1:
        return np.arctanh, np.tanh
    if (name in SCALES or name.endswith("_sd") or transform is not None) and values.min() >= 0:
        return np.log, np.exp
    return np.asarray, np.asarray


def pivots(deviations: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """(θ* − θ̂)/se(θ*). A resample without spread is infinitely far, unless it hits θ̂."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(deviations == 0, 0, deviations / np.nan_to_num(errors, posinf=np.inf))


def _read(tree: xr.DataTree, group: str, var_names: Names, transform: Transform) -> Columns:
    draws = tree[group].to_dataset()
    if "draw" not in draws.dims:
        draws = draws.expand_dims(chain=[0], draw=[0])
    return flatten(draws, var_names, transform)


def _shrunk(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Values within ±1, whose powers can't overflow, and the divisor that made them."""
    reach = np.abs(values).max(axis=0)
    return values / np.where(reach > 0, reach, 1), reach


@np.errstate(divide="ignore", invalid="ignore")
def _bca_levels(
    laws: list[Distribution], estimates: np.ndarray, skews: np.ndarray, tails: np.ndarray
) -> np.ndarray:
    """Φ(z₀ + (z₀ + z)/(1 − a(z₀ + z))), where Φ(z₀) is the share of replicates below θ̂."""
    shares = [law.share_below(estimate) for law, estimate in zip(laws, estimates, strict=True)]
    z0 = ndtri(shares)[:, None]
    z = np.where(np.isfinite(z0), z0, np.nan) + ndtri(tails)
    return ndtr(z0 + z / np.maximum(1 - skews[:, None] * z, 0))


def _studentized(
    tree: xr.DataTree,
    source: str,
    var_names: Names,
    transform: Transform,
    probability: np.ndarray | None,
    tails: np.ndarray,
) -> np.ndarray:
    if "estimate_se" not in tree.children:
        raise ModelError(
            "A studentized interval needs each resample's standard error. Give bootstrap the "
            "argument se=: a function of the data or, for a template, a name such as 'HC0'."
        )
    if transform is not None and transform not in (np.exp, np.log, np.sqrt):
        raise ModelError(
            "The standard errors don't carry over to transformed values. Choose another interval, "
            "or transform the ends of this one."
        )
    groups = ("estimate", "estimate_se", source, f"{source}_se")
    estimates, errors, draws, own = (_read(tree, g, var_names, None).values[0] for g in groups)
    laws = [Distribution(values, probability) for values in pivots(draws - estimates, own).T]
    ends = estimates.T - errors.T * np.array([law.quantiles(tails[::-1]) for law in laws])
    return ends if transform is None else transform(ends)


def _annotated(
    table: pd.DataFrame, kind: str, prob: float, undefined: np.ndarray, constant: np.ndarray
) -> pd.DataFrame:
    """Say what the intervals are, and warn where they are not what was asked for."""
    notes = []
    if constant.any():
        notes.append(
            f"The bootstrap of {', '.join(table.index[constant])} is degenerate: every resample "
            "gave the same value, so the interval says nothing about the uncertainty."
        )
    if (replaced := undefined & ~constant).any():
        notes.append(
            f"BCa is undefined for {', '.join(table.index[replaced])}: the jackknife values are "
            "all equal or not finite, or all replicates lie on one side of the estimate. The "
            "percentile interval is given instead."
        )
    for note in notes:
        warn(note, ModelWarning)
    if undefined.all():
        kind = "percentile"
    elif replaced.any():
        table["note"] = np.where(replaced, "percentile", "")
    heading = f"{100 * prob:g}% {kind}"
    table.columns.name = f"{heading} (degenerate)" if constant.all() else heading
    table.attrs = {"interval": kind, "prob": prob, "notes": notes}
    return table
