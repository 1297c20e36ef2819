"""Pictures of beliefs, of actions and of the value of a sample."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from srai_ppl.decisions.tables import names

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_OUTCOMES = 6
_MOST_MARKS = 30


def plot_beliefs(prior: pd.Series, posteriors: pd.DataFrame) -> "Figure":
    axes = _axes()
    posteriors = posteriors.dropna()
    shown = posteriors.iloc[:: -(-len(posteriors) // _MOST_OUTCOMES)]
    prefix = "after " if len(posteriors) > 1 else ""
    labels = ["prior", *(prefix + name for name in names(shown.index))]
    places, width = np.arange(len(prior)), 0.8 / len(labels)
    for row, (label, masses) in enumerate(zip(labels, np.vstack([prior, shown]), strict=True)):
        color = f"C{row - 1}" if row else "0.7"
        axes.bar(places - 0.4 + (row + 0.5) * width, masses, width, label=label, color=color)
    ticks = places[:: -(-len(prior) // 12)]
    axes.set_xticks(ticks, names(prior.index[ticks]), parse_math=False)
    axes.set(xlabel="state", ylabel="probability")
    return _with_legend(axes)


def plot_actions(payoffs: pd.DataFrame, chances: np.ndarray, label: str, title: str) -> "Figure":
    axes = _axes(height=1.6 + 0.7 * payoffs.shape[1])
    edges = np.histogram_bin_edges(np.quantile(payoffs, [0.001, 0.999]), 60)
    for row, values in enumerate(payoffs.to_numpy().T):
        levels, which = np.unique(values, return_inverse=True)
        if len(levels) <= _MOST_MARKS:
            areas = 600 * np.bincount(which, chances)
            axes.scatter(levels, np.full(len(levels), row), areas, color="C0", alpha=0.5)
        else:
            masses = np.histogram(values, edges, weights=chances)[0]
            half = 0.4 * masses / max(masses.max(), chances.max())
            axes.stairs(row + half, edges, baseline=row - half, fill=True, color="C0", alpha=0.5)
    rows = np.arange(payoffs.shape[1])
    axes.plot(chances @ payoffs.to_numpy(), rows, "D", color="black", label=f"expected {label}")
    axes.set_yticks(rows, names(payoffs.columns), parse_math=False)
    axes.set(xlabel=f"{label} (area shows probability)", ylim=(len(rows) - 0.4, -0.6))
    axes.set_title(title, parse_math=False)
    return _with_legend(axes)


def plot_sample_size(table: pd.DataFrame, evpi: float, best: int) -> "Figure":
    axes = _axes()
    marker = "o" if len(table) <= _MOST_MARKS else ""
    for column, label, color in [("evsi", "EVSI", "C0"), ("net", "EVSI − cost", "C2")]:
        axes.plot(table[column], marker=marker, color=color, label=label)
        band = table[column] - 2 * table["se"], table[column] + 2 * table["se"]
        axes.fill_between(table.index, *band, color=color, alpha=0.2, linewidth=0)
    axes.plot(table["cost"], color="C3", label="cost")
    axes.axhline(evpi, color="0.4", linestyle="--", label="EVPI")
    axes.axhline(0, color="black", linewidth=0.6)
    axes.axvline(best, color="C2", linestyle=":")
    axes.set(xlabel="n", ylabel="payoff", title=f"Best sample size: {best:,}")
    return _with_legend(axes)


def _axes(height: float = 3.8) -> Any:
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=(7.5, height), layout="constrained")[1]


def _with_legend(axes: Any) -> "Figure":
    for text in axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1)).get_texts():
        text.set_parse_math(False)
    return axes.figure
