"""Pictures of several posteriors at once: overlaid densities, and forests of intervals."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase
from matplotlib.ticker import MaxNLocator
from scipy.ndimage import gaussian_filter1d

from srai_ppl.comparison.runs import Run
from srai_ppl.errors import ModelError
from srai_ppl.results.columns import flatten

INK, MUTED, RULE = "#1d2733", "#5d6b7a", "#cfd6de"
# Distinct to colour-blind readers too.
COLOURS = ("#0072b2", "#009e73", "#d55e00", "#cc79a7", "#e69f00", "#56b4e9", "#7048b6", "#8c6d31")
LONGEST_LINE, LONGEST_LABEL = 18, 26
MOST_BARS = 40
MOST_SDS = 6
BINS = 2048
MOST_DOTS = 1500  # of each method, in a scatter
ENDS = ["mean", "lower", "upper"]


@dataclass(frozen=True)
class Series:
    """One method as it is drawn. The first of a list is the baseline, and is shaded."""

    name: str
    colour: str
    dashed: bool
    draws: Mapping[str, np.ndarray]
    intervals: pd.DataFrame


def series_of(
    runs: Collection[Run], labels: Sequence[str], dashed: Sequence[str] = ()
) -> list[Series]:
    """The runs that have any of `labels`, with their draws of those."""
    found = []
    colours = (MUTED, *COLOURS * len(runs)) if len(runs) > 1 else COLOURS
    for run, colour in zip(runs, colours, strict=False):
        own = [label for label in labels if label in run.intervals.index]
        if run.draws is not None and own:
            columns = flatten(run.draws, own)
            draws = {label: columns[label] for label in own}
            found.append(
                Series(run.name, colour, run.name in dashed, draws, run.intervals.loc[own])
            )
    return found


def plot_posteriors(series: Sequence[Series], labels: Sequence[str], title: str) -> Figure:
    """A panel for each label, three to a row."""
    if not series:
        raise ModelError("There is nothing to plot: no method has draws of these variables.")
    columns = min(3, len(labels))
    rows = -(-len(labels) // columns)
    size = (max(5.0, 4.0 * columns), 0.3 + (0.3 + posterior_height(series)) * rows)
    figure = plt.figure(figsize=size, layout="constrained")
    panels = figure.subfigures(rows, columns, squeeze=False).flat
    for panel, label in zip(panels, labels, strict=False):
        draw_posterior(panel, series, label)
        panel.axes[0].set_title(shortened(label, 40), parse_math=False, color=INK, fontsize=11)
    figure.supxlabel(title, fontsize=9, color=MUTED)
    return figure


def posterior_height(series: Sequence[Series]) -> float:
    return 1.75 + 0.19 * len(series)


def draw_posterior(figure: FigureBase, series: Sequence[Series], label: str) -> None:
    """Densities above, and each method's estimate and interval below, on one axis."""
    having = [item for item in series if label in item.draws]
    layout = {"height_ratios": [1.4, 0.19 * len(series) + 0.05], "hspace": 0.03}
    above, below = figure.subplots(2, 1, sharex=True, gridspec_kw=layout)
    low, high = _window([item.draws[label] for item in having])
    peaks = [_draw_density(above, item, label, low, high, item is having[0]) for item in having]
    # A spike from one poor method shouldn't flatten all the others.
    above.set(ylim=(0, 1.06 * min(max(peaks), 3 * peaks[0] or np.inf) or 1), yticks=[])
    for place, item in enumerate(having):
        _draw_intervals(below, item, np.array([place]), item.intervals.loc[[label]], (low, high))
    names = [shortened(item.name, 12) for item in having]
    below.set_yticks(range(len(having)), names, parse_math=False)
    below.set(xlim=(low, high), ylim=(len(having) - 0.4, -0.7))
    below.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    tidy(above)
    tidy(below)
    above.tick_params(bottom=False)


def draw_forest(
    axes: Axes, series: Sequence[Series], labels: Sequence[str], relative: bool
) -> None:
    """Intervals for each label; if `relative`, measured from the baseline in its sds."""
    tables = [item.intervals[ENDS] for item in series]
    if relative:
        origin, sd = series[0].intervals["mean"], series[0].intervals["sd"]
        tables = [table.sub(origin, axis=0).div(sd.where(sd > 0), axis=0) for table in tables]
    # Relative forests share their limits, so that they can stand side by side.
    ends = np.concatenate(
        [(table if relative else table.reindex(labels)).values for table in tables]
    )
    low, high = np.quantile(ends[np.isfinite(ends)] if np.isfinite(ends).any() else [0], [0, 1])
    if relative:
        low, high = max(low, -MOST_SDS), min(high, MOST_SDS)
    margin = 0.04 * (high - low or abs(high) or 1)
    low, high = low - margin, high + margin
    rows, step = np.arange(len(labels)), 0.8 / (len(series) + 0.5)
    for place, (item, table) in enumerate(zip(series, tables, strict=True)):
        places = rows + step * (place - (len(series) - 1) / 2)
        _draw_intervals(axes, item, places, table.reindex(labels), (low, high))
    for row in rows[::2]:
        axes.axhspan(row - 0.5, row + 0.5, color="#f3f5f8", zorder=0, linewidth=0)
    axes.axvline(0, color=RULE, linewidth=1, zorder=0.5)
    axes.set_yticks(rows, [wrapped(label) for label in labels], parse_math=False)
    axes.set(xlim=(low, high), ylim=(len(labels) - 0.5, -0.5))
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    tidy(axes)


def tidy(axes: Axes, with_y_axis: bool = False) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines["left"].set(color=RULE, visible=with_y_axis)
    axes.spines["bottom"].set(color=RULE, visible=True)
    axes.tick_params(labelsize=9, color=RULE, labelcolor=INK, left=with_y_axis)
    axes.xaxis.get_offset_text().set_fontsize(8)


def shortened(text: str, most: int = LONGEST_LABEL) -> str:
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"


def wrapped(label: str) -> str:
    """A long label on two lines, so that the part which tells elements apart stays whole."""
    if len(label) <= LONGEST_LINE:
        return shortened(label)
    variable, bracket, element = label.partition("[")
    return "\n".join(shortened(line) for line in (variable, bracket + element) if line)


def _window(draws: Sequence[np.ndarray]) -> tuple[float, float]:
    """The baseline's range, widened for the others only so far that it keeps its shape."""
    finite = [values for item in draws if (values := item[np.isfinite(item)]).size] or [np.zeros(1)]
    low, high = np.quantile(finite[0], [0.002, 0.998])
    inner, outer = np.quantile(finite[0], [[0.1, 0.9], [0.02, 0.98]])
    if (bulk := inner[1] - inner[0]) > 0:  # cut a long tail, but not a small, distant mode
        low, high = max(low, outer[0] - bulk), min(high, outer[1] + bulk)
    width = high - low or abs(high) or 1.0
    for values in finite[1:]:
        lower, median, upper = np.quantile(values, [0.02, 0.5, 0.98])
        low = min(low, max(lower, min(median, inner[0]) - width))
        high = max(high, min(upper, max(median, inner[1]) + width))
    margin = 0.02 * max(high - low, width)
    if np.array_equal(finite[0], finite[0].round()):
        margin = max(margin, 0.6)
    return low - margin, high + margin


def _draw_density(
    axes: Axes, item: Series, label: str, low: float, high: float, shaded: bool
) -> float:
    """Draw one density between `low` and `high`, and return its peak."""
    draws = item.draws[label]
    inside = draws[(draws >= low) & (draws <= high)]
    if not inside.size:
        return 0.0
    if np.ptp(inside) < 1e-9 * (high - low):  # a single point, at the scale of this picture
        inside = np.full_like(inside, inside[0])
    values, counts = np.unique(inside, return_counts=True)
    if len(values) <= MOST_BARS and (len(values) < 3 or np.array_equal(values, values.round())):
        shares = counts / draws.size
        if shaded:
            axes.vlines(values, 0, shares, color=item.colour, alpha=0.3, linewidth=7)
        axes.plot(values, shares, "o", color=item.colour, markersize=4, fillstyle="none")
        return float(shares.max())
    grid, density = kernel_density(draws, inside.min(), inside.max())
    density *= high - low
    if shaded:
        axes.fill_between(grid, density, color=item.colour, alpha=0.18, linewidth=0)
    dashes = (4, 1.5) if item.dashed else (None, None)
    axes.plot(
        grid, density, color=item.colour, linewidth=1.8 if item.dashed else 1.1, dashes=dashes
    )
    return float(density.max())


def kernel_density(draws: np.ndarray, low: float, high: float) -> tuple[np.ndarray, np.ndarray]:
    """A grid from `low` to `high`, and the density of draws[chain, draw] on it.

    The bandwidth is Silverman's, unless a narrower one predicts each half of the chains from the
    other half clearly better. His rule assumes one mode, and would smear narrow ones.
    """
    scaled = (draws - low) / (high - low)
    halves = [np.histogram(half, BINS, (0, 1))[0] for half in np.array_split(scaled, 2, axis=1)]
    first, second = np.array(halves) * BINS / draws.size
    inside = scaled[(scaled >= 0) & (scaled <= 1)]
    width = 0.9 * inside.std() * inside.size**-0.2 * BINS

    def loss(width: float) -> float:
        """∫ estimate² − 2 ∫ estimate × truth: the integrated squared error, less a constant."""
        one, other = gaussian_filter1d([first, second], width)
        return one @ (one - 2 * second) + other @ (other - 2 * first)

    widths = np.maximum(width / 2 ** np.arange(0, 8, 0.5), 0.5)
    losses = np.array([loss(each) for each in widths])
    width = widths[np.argmax(losses <= losses.min() + 0.01 * abs(losses.min()))]
    places = np.linspace(0, BINS - 1, int(np.clip(2 * BINS / width, 128, BINS)), dtype=int)
    density = gaussian_filter1d(first + second, width)[places] / (high - low)
    return low + (high - low) * (places + 0.5) / BINS, density


def draw_scatters(figure: Figure, series: Sequence[Series], labels: Sequence[str]) -> None:
    """The draws of two variables, with the series side by side on the same axes."""
    rng = np.random.default_rng(0)
    count = min(MOST_DOTS, *(item.draws[labels[0]].size for item in series))
    across, up = (_window([item.draws[label] for item in series]) for label in labels)
    panels = figure.subplots(1, len(series), sharey=True, squeeze=False)[0]
    for axes, item in zip(panels, series, strict=True):
        points = np.stack([item.draws[label].ravel() for label in labels])
        points = points[:, np.linspace(0, points.shape[1] - 1, count, dtype=int)]
        is_whole = (points == points.round()).all(axis=1, keepdims=True)
        x, y = points + is_whole * rng.uniform(-0.3, 0.3, points.shape)  # or they would coincide
        axes.scatter(x, y, s=4, color=item.colour, alpha=0.4, linewidths=0)
        axes.set_title(shortened(item.name, 20), parse_math=False, color=item.colour, fontsize=9)
        axes.set(xlim=across, ylim=up)
        axes.locator_params(nbins=4)
    figure.supxlabel(shortened(labels[0], 40), parse_math=False, color=INK, fontsize=9)
    panels[0].set_ylabel(wrapped(labels[1]), parse_math=False, color=INK, fontsize=9)


def _draw_intervals(
    axes: Axes, item: Series, places: np.ndarray, table: pd.DataFrame, window: tuple[float, float]
) -> None:
    """A line and a dot for each row, with an arrow where the line leaves the window."""
    centres, lower, upper = table[ENDS].to_numpy().T
    axes.hlines(places, lower, upper, color=item.colour, linewidth=1.8)
    axes.plot(centres, places, "o", color=item.colour, markersize=4)
    for beyond, edge, arrow in zip(
        (lower < window[0], upper > window[1]), window, "<>", strict=True
    ):
        for place in places[beyond]:
            axes.plot(edge, place, arrow, color=item.colour, markersize=5, clip_on=False)
