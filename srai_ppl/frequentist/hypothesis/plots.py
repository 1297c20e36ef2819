"""Pictures of a test: its null distribution, beside its interval or its data."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import rv_discrete

from srai_ppl.frequentist.hypothesis.tails import TIE
from srai_ppl.results.display import format_number

_BODY, _EXTREME = "0.75", "C3"
_MOST_BARS = 300


def plot_test(test: Any, title: str) -> Figure:
    """The picture of a `HypothesisTest`."""
    panels = 1 + any(part is not None for part in (test.table, test.curves, test.interval))
    figure, (axes,) = plt.subplots(
        1, panels, figsize=(5.2 * panels, 3.6), layout="constrained", squeeze=False
    )
    figure.suptitle(title, parse_math=False, wrap=True)
    _draw_null(test, axes[-1])
    if test.table is not None:
        _draw_cells(test.table, axes[0])
    elif test.curves is not None:
        _draw_curves(test.curves, axes[0])
    elif test.interval is not None:
        _draw_interval(test, axes[0])
    return figure


def _draw_null(test: Any, axes: Any) -> None:
    null, observed = test.null_distribution, test.statistic
    if isinstance(null, np.ndarray):
        draws = null[np.isfinite(null)]
        extreme = _is_extreme(
            test, draws, lambda x: np.searchsorted(np.sort(draws), x) / len(draws)
        )
        parts = [draws[~extreme], draws[extreme]]
        axes.hist(parts, bins=50, stacked=True, density=True, color=[_BODY, _EXTREME])
    elif isinstance(null.dist, rv_discrete):
        first, last = null.ppf([1e-4, 1 - 1e-4])
        x = np.unique(np.round(np.linspace(first, last, _MOST_BARS)))
        colors = np.where(_is_extreme(test, x, null.cdf, null.pmf), _EXTREME, _BODY)
        axes.bar(x, null.pmf(x), width=0.9 * max(1, (last - first) / len(x)), color=colors)
        axes.locator_params(axis="x", integer=True)
    else:
        first, last = null.ppf([2e-3, 1 - 2e-3])
        reach = np.clip(observed, 2 * first - last, 2 * last - first)
        x = np.linspace(min(first, reach), max(last, reach), 600)
        density = null.pdf(x)
        axes.fill_between(x, density, color=_BODY, linewidth=0)
        axes.fill_between(x, density, where=_is_extreme(test, x, null.cdf), color=_EXTREME)
        axes.set_ylim(0, 1.15 * density[10:].max())
    if np.isfinite(observed):
        axes.axvline(observed, color="black", label=f"observed: {format_number(observed)}")
        axes.legend(frameon=False)
    axes.set_xlabel(test.statistic_name, parse_math=False)
    axes.set(title=f"Null distribution, p = {test.pvalue:.3g}", yticks=[])


def _is_extreme(test: Any, x: np.ndarray, cdf: Any, pmf: Any = np.zeros_like) -> Any:
    def tail(value: Any) -> Any:
        return np.minimum(cdf(value), 1 - cdf(value) + pmf(value))

    side = test.tail or test.alternative
    if side == "two-sided":
        return tail(x) <= tail(test.statistic) * (1 + TIE)
    slack = TIE * abs(test.statistic) if np.isfinite(test.statistic) else 0
    return x >= test.statistic - slack if side == "greater" else x <= test.statistic + slack


def _draw_interval(test: Any, axes: Any) -> None:
    marks = [*(test.interval or ()), test.estimate, test.null_value]
    finite = [mark for mark in marks if mark is not None and np.isfinite(mark)]
    margin = 0.25 * (np.ptp(finite) or 1)
    limits = min(finite) - margin, max(finite) + margin
    label = f"{100 * test.prob:g}% confidence interval"
    axes.plot(np.clip(np.array(test.interval), *limits), [0, 0], linewidth=4, label=label)
    if test.estimate is not None:
        axes.plot(test.estimate, 0, "o", color="black", label="estimate")
    if test.null_value is not None:
        axes.axvline(test.null_value, color=_EXTREME, linestyle="--", label="null value")
    axes.set(xlim=limits, ylim=(-1, 2), yticks=[], title="Estimate")
    axes.set_xlabel(test.parameter or "", parse_math=False)
    axes.legend(frameon=False)


def _draw_cells(table: pd.DataFrame, axes: Any) -> None:
    places = np.arange(len(table))
    axes.bar(places, table["observed"], color=_BODY, label="observed")
    axes.plot(places, table["expected"], "o", label="expected")
    shown = places[:: -(-len(table) // 15)]
    crowded = sum(len(label) for label in table.index[shown]) > 40
    slant = {"rotation": 45, "ha": "right"} if crowded else {}
    axes.set_xticks(shown, table.index[shown], parse_math=False, **slant)
    axes.set(ylabel="count", title="Cells")
    axes.legend(frameon=False)


def _draw_curves(curves: dict[str, tuple[np.ndarray, np.ndarray]], axes: Any) -> None:
    for label, curve in curves.items():
        axes.step(*curve, where="post", label=label)
    axes.set(xlabel="value", ylabel="share at or below", title="Distribution functions")
    axes.legend(frameon=False)
