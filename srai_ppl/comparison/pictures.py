"""The report's pictures, each a small image of its own so that the page can reflow on a phone."""

import base64
import io
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from textwrap import fill

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import TightLayoutEngine
from scipy.special import ndtri

from srai_ppl.comparison.panels import (
    COLOURS,
    INK,
    RULE,
    Series,
    draw_forest,
    draw_posterior,
    draw_scatters,
    posterior_height,
    shortened,
    tidy,
    wrapped,
)
from srai_ppl.comparison.predictive import Check
from srai_ppl.marginal_effects.result import Findings
from srai_ppl.numerics.diagnostics import effective_size

WIDTH = 3.7  # inches; about a phone's width on screen
LETTER = 0.068  # inches for each letter of a label
MOST_CHAINS, MOST_DRAWS, MOST_LAGS = 8, 2000, 40
LEAST_CHAIN_ESS = 40
MOST_CURVES = 40
STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "report",
    "font.size": 9,
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
}
# A style holds for the whole process, so two reports at once would restore each other's.
_STYLE_LOCK = threading.RLock()


@contextmanager
def report_style() -> Iterator[None]:
    """The same look whatever the user's matplotlib style, and no windows."""
    with _STYLE_LOCK, plt.style.context(["default", STYLE]), plt.ioff(), warnings.catch_warnings():
        # The browser draws the text, with fonts of its own.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def posterior_picture(series: Sequence[Series], label: str) -> str:
    figure = Figure((WIDTH, posterior_height(series)))
    draw_posterior(figure, series, label)
    _set_margins(figure, max(len(shortened(item.name, 12)) for item in series))
    return _address(figure)


def forest_picture(series: Sequence[Series], labels: Sequence[str], relative: bool) -> str:
    lines = [line for label in labels for line in wrapped(label).splitlines()]
    row = max(0.17 + 0.07 * len(series), 0.36 * (len(lines) > len(labels)))
    figure = Figure((WIDTH, 0.45 + row * len(labels)))
    draw_forest(figure.subplots(), series, labels, relative)
    _set_margins(figure, max(map(len, lines), default=0))
    return _address(figure)


def scatter_picture(series: Sequence[Series], labels: Sequence[str]) -> str:
    figure = Figure((WIDTH, 2.3))
    draw_scatters(figure, series, labels)
    return _finished(figure)


def means_picture(found: Findings) -> str:
    figure = Figure((WIDTH, 2.8))
    found.plot(axes := figure.subplots())
    # The plot's labels suit a page's width. Long ones would leave a small picture no room.
    axes.set(xlabel=fill(axes.get_xlabel(), 30), ylabel=fill(axes.get_ylabel(), 30))
    if axes.yaxis_inverted():  # levels run down it
        axes.set_yticklabels([shortened(level.get_text(), 18) for level in axes.get_yticklabels()])
    return _finished(figure)


def check_picture(check: Check) -> str:
    """The data in ink, over the replicates: as curves, or as the range of 95% of them."""
    figure = Figure((WIDTH, 2.5))
    axes, x, (observed, *replicated) = figure.subplots(), check.places, check.summaries
    if check.is_curve:
        shown = np.transpose(replicated[:: max(1, len(replicated) // MOST_CURVES)])
        axes.plot(x, shown, color=COLOURS[0], linewidth=0.6, alpha=0.25)
        axes.plot(x, observed, color=INK, linewidth=1.8)
    else:
        low, high = np.quantile(replicated, [0.025, 0.975], axis=0)
        width = min(9, 150 / len(x))
        axes.vlines(x, low, high, color=COLOURS[0], linewidth=width, alpha=0.35)
        axes.plot(x, observed, "o", color=INK, markersize=4, clip_on=False)
    axes.set_xscale(check.scales[0])
    if check.scales[1] == "root":
        axes.set_ylim(0, 1.08 * check.summaries.max())
        axes.set_yscale("function", functions=(lambda v: np.sqrt(np.abs(v)), np.square))
    if check.labels:
        turn = 90 * (sum(map(len, check.labels)) > 40)
        axes.set_xticks(
            x, [shortened(k, 14) for k in check.labels], parse_math=False, rotation=turn
        )
        axes.set_xlim(-0.5, len(x) - 0.5)
    elif x.dtype.kind == "f" and check.scales[1] == "root":
        axes.locator_params("x", integer=True)
    axes.set_xlabel(shortened(check.axes[0], 40), parse_math=False)
    axes.set_ylabel(check.axes[1])
    return _finished(figure)


def influence_picture(rows: np.ndarray, influence: np.ndarray, marked: np.ndarray) -> str:
    figure = Figure((WIDTH, 2.3))
    axes = figure.subplots()
    axes.plot(rows, influence, ".", color=COLOURS[0], markersize=5 if len(rows) < 500 else 2.5)
    axes.plot(rows[marked], influence[marked], "o", color=COLOURS[2], markersize=5)
    axes.set(xlabel="Row", ylabel="Influence")
    return _finished(figure)


def _finished(figure: Figure) -> str:
    """Text stays text for the browser to draw, and thousands of marks become pixels."""
    for panel in figure.axes:
        tidy(panel, with_y_axis=True)
        for marks in (*panel.collections, *panel.lines):
            marks.set_rasterized(True)
    # A figure's own layout engine would measure everything twice, and then draw it twice.
    TightLayoutEngine(pad=0.5).execute(figure)
    return _address(figure)


def chain_pictures(draws: np.ndarray, diverging: np.ndarray | None) -> dict[str, str]:
    """The trace, rank and autocorrelation plots of draws[chain, draw], by title."""
    shown = draws[:MOST_CHAINS]
    plots = {"Trace": partial(_draw_trace, diverging=diverging)}
    if np.isfinite(shown).all() and np.ptp(shown, axis=1).all() and shown.shape[1] > MOST_LAGS:
        if len(shown) > 1:
            plots["Ranks"] = partial(draw_ranks)
        plots["Autocorrelation"] = partial(_draw_autocorrelation)
    pictures = {}
    for title, draw in plots.items():
        figure = Figure((WIDTH, 1.7))
        axes = figure.subplots()
        axes.set_prop_cycle(color=COLOURS)
        draw(axes, shown)
        tidy(axes, with_y_axis=True)
        figure.subplots_adjust(0.2, 0.26, 0.96, 0.92)
        pictures[title] = _address(figure)
    return pictures


def _draw_trace(axes: Axes, draws: np.ndarray, diverging: np.ndarray | None) -> None:
    axes.plot(draws[:, :MOST_DRAWS].T, linewidth=0.5, alpha=0.75, rasterized=True)
    if diverging is not None:
        places = np.flatnonzero(diverging[:MOST_CHAINS, :MOST_DRAWS].any(axis=0))
        axes.vlines(places, 0, 0.06, color=INK, linewidth=0.6, transform=axes.get_xaxis_transform())
    axes.set(xlabel="Draw")


def draw_ranks(axes: Axes, draws: np.ndarray) -> None:
    """Each chain's distribution function less that of all, against the rank among all the draws.

    For C chains of n effective draws that have mixed, the difference at the rank p has the variance
    p(1 − p)(1 − 1/C)/n. The band holds all of the lines about 95% of the time.
    """
    chains, length = draws.shape
    cuts = np.quantile(draws, np.linspace(0, 1, 101), method="lower")
    shares = np.array([np.searchsorted(np.sort(chain), cuts, "right") for chain in draws]) / length
    ranks = shares.mean(axis=0)
    # Chains that disagree have a tiny ESS, which must not widen the band until it excuses them.
    size = np.clip(effective_size(draws[..., None])[0] / chains, LEAST_CHAIN_ESS, length)
    grid = np.linspace(0, 1, 201)
    # Bonferroni's correction, for a line that is worth about 25 independent looks.
    band = -ndtri(0.025 / (25 * chains)) * np.sqrt(grid * (1 - grid) * (1 - 1 / chains) / size)
    axes.fill_between(grid, -band, band, color=RULE, alpha=0.6, linewidth=0)
    axes.plot(np.r_[0, ranks], np.pad(shares - ranks, ((0, 0), (1, 0))).T, linewidth=1)
    axes.set(xlabel="Rank among all draws", ylabel="Excess share", xlim=(0, 1))


def _draw_autocorrelation(axes: Axes, draws: np.ndarray) -> None:
    centred = (draws - draws.mean(axis=1, keepdims=True)) / np.ptp(draws, axis=1, keepdims=True)
    length = draws.shape[1]
    sums = [np.vecdot(centred[:, lag:], centred[:, : length - lag]) for lag in range(MOST_LAGS + 1)]
    axes.axhline(0, color=RULE, linewidth=1)
    axes.plot(np.array(sums) / sums[0], linewidth=1)
    axes.set(xlabel="Lag", xlim=(0, MOST_LAGS))


def _set_margins(figure: Figure, letters: int) -> None:
    """Fixed margins, because a layout engine would take longer than the drawing."""
    height = figure.get_figheight()
    left = (0.18 + LETTER * letters) / WIDTH
    figure.subplots_adjust(left, 0.36 / height, 1 - 0.16 / WIDTH, 1 - 0.08 / height)


def _address(figure: Figure) -> str:
    file = io.BytesIO()
    figure.savefig(file, format="svg", dpi=150, metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}"
