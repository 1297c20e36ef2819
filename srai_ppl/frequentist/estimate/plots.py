"""Pictures of an estimate: residuals, intervals, and coefficients against the quantile."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.special import ndtri

MOST_POINTS, MOST_ROWS = 5000, 60


def plot_residuals(
    eta: np.ndarray, residuals: np.ndarray, leverage: np.ndarray, title: str, normal: bool
) -> Figure:
    figure, axes = _panels(2 + normal, title)
    shown = _thinned(residuals, leverage)
    dots = {"s": 12, "alpha": 0.7 if len(shown) < 300 else 0.25, "linewidths": 0}
    for panel, x in zip(axes, (eta, leverage), strict=False):
        panel.axhline(0, color="0.6", linewidth=1)
        panel.scatter(x[shown], residuals[shown], **dots)
    bins = np.array_split(np.argsort(eta), int(np.clip(np.sqrt(len(eta)) / 1.5, 2, 30)))
    means = np.array([(eta[rows].mean(), residuals[rows].mean()) for rows in bins])
    axes[0].plot(*means.T, color="C1", label="binned mean")
    axes[0].legend(frameon=False)
    axes[0].set(xlabel="fitted value" if normal else "linear predictor")
    axes[0].set(ylabel="standardised residual")
    axes[1].set(xlabel="leverage", xlim=(0, None))
    if normal:
        expected = ndtri((np.argsort(np.argsort(residuals)) + 0.5) / len(residuals))
        axes[2].axline((0, 0), slope=1, color="0.6", linewidth=1)
        axes[2].scatter(expected[shown], residuals[shown], **dots)
        axes[2].set(xlabel="normal quantile")
    return figure


def plot_quantiles(
    table: pd.DataFrame, levels: np.ndarray, means: np.ndarray, title: str, prob: float
) -> Figure:
    terms = table.index.get_level_values("term")[: len(means)][:MOST_ROWS]
    figure, axes = _panels(len(terms), title)
    order = np.argsort(levels)
    values = table[["estimate", "lower", "upper"]].to_numpy().reshape(len(levels), -1, 3)[order]
    label = f"{100 * prob:g}% confidence interval"
    for j, (panel, term) in enumerate(zip(axes, terms, strict=True)):
        estimate, lower, upper = values[:, j].T
        if len(levels) > 1:
            panel.fill_between(levels[order], lower, upper, alpha=0.2, linewidth=0, label=label)
        else:
            panel.vlines(levels, lower, upper, label=label)
        panel.plot(levels[order], estimate, "o-", markersize=4, label="estimate")
        panel.axhline(means[j], color="C1", linestyle="--", label="least squares")
        panel.set(xlabel="quantile", xlim=(0, 1))
        panel.set_title(term, parse_math=False)
    entries = axes[0].get_legend_handles_labels()
    figure.legend(*entries, loc="outside lower center", ncols=2 + (len(terms) > 1), frameon=False)
    return figure


def plot_intervals(table: pd.DataFrame, title: str, prob: float) -> Figure:
    shown = table.iloc[:MOST_ROWS]
    figure, axes = plt.subplots(figsize=(6.4, 1.4 + 0.3 * len(shown)), layout="constrained")
    places = np.arange(len(shown))
    axes.hlines(places, shown["lower"], shown["upper"], linewidth=2)
    axes.plot(shown["estimate"], places, "o")
    axes.set_yticks(places, shown.index, parse_math=False)
    left_out = f" (first {MOST_ROWS} of {len(table):,})" if len(table) > MOST_ROWS else ""
    axes.set_xlabel(f"estimate and {100 * prob:g}% confidence interval{left_out}")
    axes.set_ylim(len(shown) - 0.5, -0.5)
    figure.suptitle(title, parse_math=False, wrap=True)
    return figure


def _panels(count: int, title: str) -> tuple[Figure, list[Any]]:
    columns = min(count, 3 if count != 4 else 2)
    rows = -(-count // columns)
    figure = plt.figure(figsize=(max(3.8 * columns, 5), 0.6 + 3 * rows), layout="constrained")
    figure.suptitle(title, parse_math=False, wrap=True)
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def _thinned(residuals: np.ndarray, leverage: np.ndarray) -> np.ndarray:
    """Evenly spaced rows, and all of the most extreme."""
    extremes = [np.argsort(values)[-200:] for values in (np.abs(residuals), leverage)]
    spaced = np.arange(0, len(residuals), -(-len(residuals) // MOST_POINTS))
    return np.unique(np.concatenate([spaced, *extremes]))
