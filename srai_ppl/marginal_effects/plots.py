"""Means and effects as curves with bands, or as intervals for levels, over the observed data."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from textwrap import fill
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from srai_ppl.marginal_effects.observed import Observed
from srai_ppl.results.display import format_number

MOST_POINTS, MOST_LEVELS, MOST_COLOURS, BINS = 2000, 60, 10, 12
MOST_CURVES, MOST_PANELS = 6, 30
GREY = "0.55"


@dataclass(frozen=True, eq=False)
class Picture:
    """A table of estimates, with what `Findings` knows of it."""

    table: pd.DataFrame
    title: str
    interval: str
    null: float | None
    numeric: list[str]
    observed: Observed | None

    @cached_property
    def keys(self) -> pd.DataFrame:
        """The levels of the index that vary, as columns; or the last, if none does."""
        keys = self.table.index.to_frame(index=False).rename(columns={0: ""})
        varying = [name for name in keys if keys[name].nunique() > 1]
        return keys[varying or [keys.columns[-1]]]

    @cached_property
    def curve_axis(self) -> str | None:
        """The first number with enough values to draw a curve through."""
        numeric = [name for name in self.numeric if name in self.keys]
        return next((name for name in numeric if self.keys[name].nunique() > 2), None)

    @cached_property
    def axis(self) -> str:
        return self.curve_axis or self.keys.columns[0]

    @property
    def category(self) -> str | None:
        """The level of the index that holds the response's categories, if they were observed."""
        has_categories = self.observed and self.observed.response.shape[1] > 1
        return self.table.index.names[-1] if has_categories else None

    def draw(self, ax: Axes | None) -> Figure:
        coloured = [name for name in self.keys if name != self.axis]
        panelled = coloured[-1:] if len(coloured) > 1 and ax is None else []
        if ax is None and self.curve_axis and len(coloured) == 1:
            count = self.keys[coloured[0]].nunique()
            panelled = coloured if MOST_CURVES < count <= MOST_PANELS else []
        coloured = [name for name in coloured if name not in panelled]
        panels = list(_split(self.keys, panelled))
        series = [key for key, _ in _split(self.keys, coloured)]
        figure, axes = self._figure(len(panels), len(series)) if ax is None else (ax.figure, [ax])
        for panel, (place, keys) in zip(axes, panels, strict=True):
            self._draw_panel(panel, place, keys, coloured, series)
        if coloured and len(series) <= 2 * MOST_COLOURS:
            entries = axes[0].get_legend_handles_labels()
            style = {"title": _text(", ".join(coloured)), "frameon": False, "fontsize": "small"}
            if ax is None:
                figure.legend(*entries, loc="outside right center", **style)
            else:
                ax.legend(*entries, **style)
        if ax is None:
            figure.supxlabel(self._caption(), fontsize="small", color="0.35")
        if panelled:
            figure.suptitle(_text(self.title[0].upper() + self.title[1:]), wrap=True)
            for panel in axes:  # the title says once what each would say
                panel.set(**{"ylabel" if self.curve_axis else "xlabel": ""})
            for panel in axes[: -axes[0].get_gridspec().ncols]:
                panel.set_xlabel("")
        return figure

    def _figure(self, panels: int, series: int) -> tuple[Figure, list[Axes]]:
        columns = min(panels, 2 if panels == 4 else 3 if panels < 10 else 6)
        rows, height = -(-panels // columns), 4.0 if panels == 1 else 3.4 if panels < 7 else 2
        if not self.curve_axis:
            levels = min(self.keys[self.axis].nunique(), MOST_LEVELS)
            each = (0.22 if levels > 12 else 0.4) + 0.1 * min(series - 1, 6)
            height = min(1.5 + each * levels, 16)
        size = (min(max(6.8, 1.2 + 3.3 * columns), 11), height * rows)
        figure, grid = plt.subplots(
            rows,
            columns,
            figsize=size,
            sharex=True,
            sharey=True,
            squeeze=False,
            layout="constrained",
        )
        for place in range(panels, grid.size):
            grid.flat[place].remove()
            grid.flat[place - columns].tick_params(labelbottom=True)
        return figure, list(grid.flat[:panels])

    def _draw_panel(
        self,
        panel: Axes,
        place: dict[str, Any],
        keys: pd.DataFrame,
        coloured: list[str],
        series: list[dict[str, Any]],
    ) -> None:
        levels = self.keys[self.axis].unique().tolist()[:MOST_LEVELS]
        is_ordered = len(series) > MOST_COLOURS or (
            len(coloured) == 1 and coloured[0] in self.numeric
        )
        for number, (key, own) in enumerate(_split(keys, coloured)):
            rank = series.index(key)
            colour = plt.cm.viridis(0.85 * rank / (len(series) - 1)) if is_ordered else f"C{rank}"
            label = ", ".join(map(_text, key.values()))
            rows = self.table.iloc[own.index].set_axis(own[self.axis])
            # Rows that belong to no series, as when its number was set by `at`, are drawn once.
            belongs = self._belonging(place | key)
            dots = (
                None
                if belongs is None and number
                else GREY
                if belongs is None or not key
                else colour
            )
            if self.curve_axis:
                _draw_curve(panel, rows.sort_index(), colour, label, len(series))
                shift = 0.0
            else:
                shift = 0.6 * ((rank + 0.5) / len(series) - 0.5)
                _draw_intervals(panel, rows, levels, shift, colour, label)
            if dots and self.observed and self.axis in (*self.observed.columns, self.category):
                self._draw_data(panel, place | key, belongs, levels, shift, dots)
        if place:
            panel.set_title(
                ", ".join(f"{_text(k)} = {_text(v)}" for k, v in place.items()), size=10
            )
        self._label(panel, levels)

    def _label(self, panel: Axes, levels: list[Any]) -> None:
        title, axis = _text(self.title), "" if self.axis == "contrast" else _text(self.axis)
        if self.curve_axis:
            panel.set(xlabel=axis, ylabel=fill(title, 44))
        else:
            panel.set_yticks(range(len(levels)), map(_text, levels))
            panel.set(xlabel=fill(title, 64), ylabel=axis, ylim=(len(levels) - 0.5, -0.5))
        if self.null is not None:
            line = panel.axhline if self.curve_axis else panel.axvline
            line(self.null, color=GREY, linewidth=1, linestyle="--", zorder=0)
        panel.spines[["top", "right"]].set_visible(False)

    def _belonging(self, key: dict[str, Any]) -> np.ndarray | None:
        """Which observed rows have these values, if rows can be told apart by them."""
        if self.observed is None:
            return None
        columns = self.observed.columns
        belongs = np.ones(len(columns), dtype=bool)
        for name in (name for name in key if name != self.category):
            if name not in columns:
                return None
            if name in self.numeric and not columns[name].isin(self.keys[name]).all():
                return None
            belongs &= (columns[name] == key[name]).to_numpy(dtype=bool)
        return belongs

    def _draw_data(
        self,
        panel: Axes,
        key: dict[str, Any],
        belongs: np.ndarray | None,
        levels: list[Any],
        shift: float,
        colour: Any,
    ) -> None:
        assert self.observed is not None
        columns, response, weights, is_binary = self.observed
        if belongs is not None:
            columns, response, weights = columns[belongs], response[belongs], weights[belongs]
        if len(weights) == 0:
            return
        if self.axis == self.category:
            x, y = np.arange(response.shape[1]), np.average(response, axis=0, weights=weights)
            panel.scatter(y, x + shift, s=28, marker="x", color=colour, linewidths=1)
            return
        if self.category in key:
            response = response[
                :, [self.keys[self.category].unique().tolist().index(key[self.category])]
            ]
        y, x = response[:, 0], columns[self.axis].to_numpy()
        x = (
            x.astype(float)
            if self.curve_axis
            else pd.Index(levels, dtype=object).get_indexer(x.astype(object))
        )
        if self.curve_axis:
            low, high = self.keys[self.axis].min(), self.keys[self.axis].max()
            shown = np.abs(x - (low + high) / 2) <= 0.55 * (high - low)
        else:
            shown = x >= 0
        x, y, weights = x[shown], y[shown], weights[shown]
        if len(x) == 0:
            return
        if is_binary:
            x, y = _shares(x, y, weights, BINS if self.curve_axis else MOST_LEVELS)
            style = {"s": 28, "marker": "x", "linewidths": 1}
        else:
            rng = np.random.default_rng(0)
            some = rng.permutation(len(x))[: -(-len(x) * MOST_POINTS // len(self.observed.weights))]
            x, y = x[some], y[some]
            x = x if self.curve_axis else x + rng.uniform(-0.08, 0.08, len(x))
            style = {
                "s": 11,
                "alpha": 0.55 if len(self.observed.weights) < 500 else 0.2,
                "linewidths": 0,
            }
        panel.scatter(
            *((x, y) if self.curve_axis else (y, x + shift)), color=colour, zorder=1, **style
        )

    def _caption(self) -> str:
        parts = [f"{'Bands' if self.curve_axis else 'Bars'}: {self.interval}s."]
        if self.observed and self.axis in (*self.observed.columns, self.category):
            parts.append(
                "×: observed shares." if self.observed.is_binary else "Dots: observed rows."
            )
        if not self.curve_axis and (count := self.keys[self.axis].nunique()) > MOST_LEVELS:
            parts.append(f"The first {MOST_LEVELS} of {count:,} levels.")
        return " ".join(parts)


def _split(keys: pd.DataFrame, names: list[str]) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    """The rows with each combination of the named columns, in the table's order."""
    if not names:
        yield {}, keys
        return
    for values, own in keys.groupby(names, sort=False):
        yield dict(zip(names, values, strict=True)), own


def _draw_curve(panel: Axes, rows: pd.DataFrame, colour: Any, label: str, series: int) -> None:
    x, alpha = rows.index.to_numpy(float), 0.22 if series < 5 else 0.1
    panel.fill_between(x, rows["lower"], rows["upper"], color=colour, alpha=alpha, linewidth=0)
    panel.plot(x, rows["estimate"], color=colour, linewidth=2 if series < 8 else 1.2, label=label)


def _draw_intervals(
    panel: Axes, rows: pd.DataFrame, levels: list[Any], shift: float, colour: Any, label: str
) -> None:
    rows = rows[rows.index.isin(levels)]
    places = np.array([levels.index(level) for level in rows.index]) + shift
    panel.hlines(places, rows["lower"], rows["upper"], color=colour, linewidth=2.2)
    panel.plot(
        rows["estimate"], places, "o", color=colour, markeredgecolor="white", ms=8, label=label
    )


def _shares(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """The mean of x and of y at each value of x, or in bins of equal weight if it has many."""
    edges = np.unique(x)
    if len(edges) > most:
        count = int(np.clip(np.sqrt(len(x)) / 1.5, 3, most))
        edges = np.quantile(x, np.arange(count) / count, weights=weights, method="inverted_cdf")
    bins = np.unique(np.searchsorted(edges, x, side="right"), return_inverse=True)[1]
    totals = np.bincount(bins, weights)
    return np.bincount(bins, weights * x) / totals, np.bincount(bins, weights * y) / totals


def _text(label: Any) -> str:
    text = format_number(label) if isinstance(label, float) else str(label)
    return text.replace("$", r"\$")
