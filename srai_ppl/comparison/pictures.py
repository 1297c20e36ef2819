"""The report's pictures, each a small image of its own so that the page can reflow on a phone."""

import base64
import io
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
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
from srai_ppl.numerics.diagnostics import effective_size

WIDTH = 3.7  # inches; about a phone's width on screen
LETTER = 0.068  # inches for each letter of a label
MOST_CHAINS, MOST_DRAWS, MOST_LAGS = 8, 2000, 40
LEAST_CHAIN_ESS = 40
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
    return _address(figure, "svg")


def forest_picture(series: Sequence[Series], labels: Sequence[str], relative: bool) -> str:
    lines = [line for label in labels for line in wrapped(label).splitlines()]
    row = max(0.17 + 0.07 * len(series), 0.36 * (len(lines) > len(labels)))
    figure = Figure((WIDTH, 0.45 + row * len(labels)))
    draw_forest(figure.subplots(), series, labels, relative)
    _set_margins(figure, max(map(len, lines), default=0))
    return _address(figure, "svg")


def scatter_picture(series: Sequence[Series], labels: Sequence[str]) -> str:
    figure = Figure((WIDTH, 2.3), layout="constrained")
    draw_scatters(figure, series, labels)
    return _address(figure, "png")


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
        pictures[title] = _address(figure, "png")
    return pictures


def _draw_trace(axes: Axes, draws: np.ndarray, diverging: np.ndarray | None) -> None:
    axes.plot(draws[:, :MOST_DRAWS].T, linewidth=0.5, alpha=0.75)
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


def _address(figure: Figure, form: str) -> str:
    file = io.BytesIO()
    figure.savefig(file, format=form, dpi=150, metadata={"Date": None} if form == "svg" else None)
    kind = "svg+xml" if form == "svg" else form
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
