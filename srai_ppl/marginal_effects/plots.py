"""Means and effects as curves with bands, or as intervals for levels, over the observed data.

One level of the table's index makes the axis. Each combination of the others is a *series*, with
a colour of its own, unless one of them is spread over panels.
"""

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

MOST_POINTS, MOST_LEVELS, BINS = 2000, 60, 12
MOST_CURVES, MOST_COLOURS, MOST_IN_LEGEND, MOST_PANELS = 6, 10, 20, 30
GREY = "0.55"
CROSSES: dict[str, Any] = {"s": 28, "marker": "x", "linewidths": 1}

type Key = dict[str, Any]  # a value for some levels of the index


@dataclass(frozen=True, eq=False)
class Picture:
    """A table of estimates, with what `Findings` knows of it."""

    table: pd.DataFrame
    title: str
    interval: str
    null: float | None
    numeric: list[str]
    observed: Observed | None
    groups: str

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

    @cached_property
    def levels(self) -> pd.Index:
        """Those along the axis that get an interval."""
        return pd.Index(self.keys[self.axis].unique()[:MOST_LEVELS], dtype=object)

    @cached_property
    def category(self) -> str | None:
        """The level of the index that holds the response's categories, if they were observed."""
        if self.observed is None or self.observed.response.shape[1] == 1:
            return None
        return self.table.index.names[-1]

    @cached_property
    def data(self) -> Observed | None:
        """The observed rows, if they have a place on the axis."""
        if self.observed is None or self.axis not in (*self.observed.columns, self.category):
            return None
        return self.observed

    def draw(self, ax: Axes | None) -> Any:
        """On the given axes, or in a new figure with a caption. Returns the figure."""
        others = [name for name in self.keys if name != self.axis]
        if ax is not None:
            self._draw_panel(ax, {}, self.keys, others)
            self._add_legend(ax, ax, others)
            return ax.figure
        panelled = others[-1:] if self._needs_panels(others) else []
        coloured = [name for name in others if name not in panelled]
        panels = list(_split(self.keys, panelled))
        figure, axes = self._figure(len(panels), len(self._series(coloured)))
        for panel, (place, keys) in zip(axes, panels, strict=True):
            self._draw_panel(panel, place, keys, coloured)
        if panelled:
            figure.suptitle(_text(self.title[0].upper() + self.title[1:]), wrap=True)
            for panel in axes:  # the title says once what each would say
                panel.set(**{"ylabel" if self.curve_axis else "xlabel": ""})
            for panel in axes[: -_columns(len(axes))]:
                panel.set_xlabel("")
        self._add_legend(figure, axes[0], coloured, loc="outside right center")
        figure.supxlabel(self._caption(), fontsize="small", color="0.35")
        return figure

    def _needs_panels(self, others: list[str]) -> bool:
        count = self.keys[others[-1]].nunique() if others else 0
        is_crowded = len(others) > 1 or (self.curve_axis is not None and count > MOST_CURVES)
        return is_crowded and count <= MOST_PANELS

    def _series(self, coloured: list[str]) -> list[Key]:
        return [key for key, _ in _split(self.keys, coloured)]

    def _figure(self, panels: int, series: int) -> tuple[Figure, list[Axes]]:
        columns = _columns(panels)
        rows = -(-panels // columns)
        if self.curve_axis:
            height = 4.0 if rows < 3 else 2.0
        else:
            each = (0.22 if len(self.levels) > 12 else 0.4) + 0.1 * min(series - 1, 6)
            height = min(1.5 + each * len(self.levels), 16)
        width = min(max(6.8, 1.2 + 3.3 * columns), 11)
        figure = plt.figure(figsize=(width, height * rows), layout="constrained")
        grid = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False)
        for place in range(panels, grid.size):
            grid.flat[place].remove()
            grid.flat[place - columns].tick_params(labelbottom=True)
        return figure, list(grid.flat[:panels])

    def _draw_panel(self, panel: Axes, place: Key, keys: pd.DataFrame, coloured: list[str]) -> None:
        series = self._series(coloured)
        is_numeric = len(coloured) == 1 and coloured[0] in self.numeric
        for key, own in _split(keys, coloured):
            rank, label = series.index(key), ", ".join(map(_text, key.values()))
            colour: Any = f"C{rank}"
            if len(series) > MOST_COLOURS or (is_numeric and len(series) > 2):
                colour = plt.colormaps["viridis"](0.85 * rank / (len(series) - 1))
            rows = self.table.iloc[own.index].set_axis(own[self.axis])
            shift = 0.0 if self.curve_axis else 0.6 * ((rank + 0.5) / len(series) - 0.5)
            if self.curve_axis:
                _draw_curve(panel, rows.sort_index(), colour, label, len(series))
            else:
                _draw_intervals(panel, rows, self.levels, shift, colour, label)
            if self._are_observed(coloured):
                self._draw_data(panel, place | key, shift, colour if key else GREY)
        if not self._are_observed(coloured) and self.category not in coloured:
            self._draw_data(panel, place, 0.0, GREY)
        if place:
            panel.set_title(
                ", ".join(f"{_text(k)} = {_text(v)}" for k, v in place.items()), size=10
            )
        self._label(panel)

    def _are_observed(self, names: list[str]) -> bool:
        """Whether each row belongs to one value of these, unlike to a few chosen numbers."""
        if self.data is None:
            return False
        columns = self.data.columns
        return all(
            name in columns
            and (name not in self.numeric or columns[name].isin(self.keys[name]).all())
            for name in names
            if name != self.category
        )

    def _draw_data(self, panel: Axes, key: Key, shift: float, colour: Any) -> None:
        if self.data is None:
            return
        data, category = self.data, 0
        for name, value in key.items():
            if name == self.category:
                category = self.keys[name].unique().tolist().index(value)
            elif self._are_observed([name]):
                data = data.take(np.flatnonzero(data.columns[name] == value))
        if self.axis == self.category:
            if len(data.weights):
                shares = np.average(data.response, axis=0, weights=data.weights)
                panel.scatter(shares, np.arange(len(shares)) + shift, color=colour, **CROSSES)
            return
        x = self._positions(data.columns[self.axis])
        rows = np.flatnonzero(~np.isnan(x))
        if len(rows) == 0:
            return
        if data.is_binary:
            most = BINS if self.curve_axis else MOST_LEVELS
            x, y = data.take(rows).shares(x[rows], category, most)
            self._scatter(panel, x + shift, y, color=colour, **CROSSES)
            return
        rng, count = np.random.default_rng(0), len(self.data.weights)
        rows = rng.permutation(rows)[: -(-len(rows) * MOST_POINTS // count)]
        if not self.curve_axis:
            x = x + shift + rng.uniform(-0.08, 0.08, len(x))
        y, alpha = data.response[:, 0], 0.6 if count < 500 else 0.25
        exact, bounds = rows[~data.censored[rows]], rows[data.censored[rows]]
        areas = _areas(data.precisions[exact], self.data)
        self._scatter(panel, x[exact], y[exact], s=areas, color=colour, alpha=alpha, linewidths=0)
        if len(bounds):
            self._scatter(panel, x[bounds], y[bounds], s=22, color=colour, marker="+", lw=0.8)

    def _positions(self, column: pd.Series) -> np.ndarray:
        """Each row's place on the axis, or NaN if that is beyond what is drawn."""
        if not self.curve_axis:
            places = self.levels.get_indexer(column.to_numpy(object))
            return np.where(places >= 0, places, np.nan)
        x, low, high = (
            column.to_numpy(float),
            self.keys[self.axis].min(),
            self.keys[self.axis].max(),
        )
        return np.where(np.abs(x - (low + high) / 2) <= 0.55 * (high - low), x, np.nan)

    def _scatter(self, panel: Axes, along: np.ndarray, y: np.ndarray, **style: Any) -> None:
        """Curves run across the page, and levels down it."""
        across, up = (along, y) if self.curve_axis else (y, along)
        panel.scatter(across, up, zorder=1, **style)

    def _label(self, panel: Axes) -> None:
        title, axis = _text(self.title), "" if self.axis == "contrast" else _text(self.axis)
        if self.curve_axis:
            panel.set(xlabel=axis, ylabel=fill(title, 44))
        else:
            panel.set_yticks(range(len(self.levels)), map(_text, self.levels))
            panel.set(xlabel=fill(title, 64), ylabel=axis, ylim=(len(self.levels) - 0.5, -0.5))
        if self.null is not None:
            line = panel.axhline if self.curve_axis else panel.axvline
            line(self.null, color=GREY, linewidth=1, linestyle="--", zorder=0)
        panel.spines[["top", "right"]].set_visible(False)

    def _add_legend(self, owner: Any, panel: Axes, coloured: list[str], **style: Any) -> None:
        handles, labels = panel.get_legend_handles_labels()
        if coloured and len(labels) <= MOST_IN_LEGEND:
            title = _text(", ".join(coloured))
            owner.legend(handles, labels, title=title, frameon=False, fontsize="small", **style)

    def _caption(self) -> str:
        parts = [f"{'Bands' if self.curve_axis else 'Bars'}: {self.interval}s."]
        if self.data is not None:
            sized = ", the more precise larger" if self.data.varies_in_precision else ""
            dots = f"Dots: observed rows{sized}."
            parts.append("×: observed shares." if self.data.is_binary else dots)
            if self.data.censored.any():
                parts.append("+: censored rows.")
        if not self.curve_axis and (count := self.keys[self.axis].nunique()) > MOST_LEVELS:
            parts.append(f"The first {MOST_LEVELS} of {count:,} levels.")
        return f"{' '.join(parts)}\n{self.groups}".strip()


def _areas(precisions: np.ndarray, every: Observed) -> np.ndarray:
    """Dots' areas, in proportion to their precisions as far as they stay visible."""
    typical = 24 if every.varies_in_precision else 12
    return np.clip(typical * precisions / np.median(every.precisions), 4, 300)


def _columns(panels: int) -> int:
    if panels == 4:
        return 2
    return min(panels, 3) if panels < 10 else 6


def _split(keys: pd.DataFrame, names: list[str]) -> Iterator[tuple[Key, pd.DataFrame]]:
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
    panel: Axes, rows: pd.DataFrame, levels: pd.Index, shift: float, colour: Any, label: str
) -> None:
    places = levels.get_indexer(rows.index.to_numpy(object))
    rows, places = rows[places >= 0], places[places >= 0] + shift
    panel.hlines(places, rows["lower"], rows["upper"], color=colour, linewidth=2.2)
    panel.plot(rows["estimate"], places, "o", color=colour, mec="white", ms=8, label=label)


def _text(label: Any) -> str:
    text = format_number(label) if isinstance(label, float) else str(label)
    return text.replace("$", r"\$")
