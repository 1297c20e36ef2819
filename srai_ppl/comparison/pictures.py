"""The report's pictures, each a small image of its own so that the page can reflow on a phone."""

import base64
import io
import math
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import arviz_plots
import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from srai_ppl.comparison.panels import (
    COLOURS,
    Series,
    draw_forest,
    draw_posterior,
    posterior_height,
    shortened,
    tidy,
    wrapped,
)
from srai_ppl.numerics.diagnostics import effective_size
from srai_ppl.results.tree import dataset, tree

WIDTH = 3.7  # inches; about a phone's width on screen
LETTER = 0.068  # inches for each letter of a label
MOST_CHAINS, MOST_DRAWS, MOST_LAGS = 8, 2000, 40
THIN_LINE = {"linewidth": 1}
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
        warnings.filterwarnings("ignore", category=FutureWarning, module="arviz")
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


def chain_pictures(draws: np.ndarray, diverging: np.ndarray | None) -> dict[str, str]:
    """ArviZ's trace, rank and autocorrelation plots of draws[chain, draw]."""
    shown = np.s_[:MOST_CHAINS, :MOST_DRAWS]
    groups = {"posterior": dataset({"x": draws[shown]})}
    if diverging is not None:
        groups["sample_stats"] = dataset({"diverging": diverging[shown]})
    fit, (chains, length) = tree(groups), draws[shown].shape
    pictures = {"Trace": _by_arviz("plot_trace", fit, {"trace": {"linewidth": 0.5, "alpha": 0.75}})}
    if np.isfinite(draws).all() and np.ptp(draws, axis=1).all() and length > MOST_LAGS:
        if chains > 1:
            # The rank plot's test assumes independent draws, and would accuse any slow sampler.
            ess = max(effective_size(draws[shown][..., None])[0], MOST_LAGS * chains)
            thinned = fit.isel(draw=slice(None, None, math.ceil(chains * length / ess)))
            pictures["Ranks"] = _by_arviz("plot_rank", thinned, {"ecdf_lines": THIN_LINE})
        lines = {"lines": THIN_LINE, "credible_interval": False}
        pictures["Autocorrelation"] = _by_arviz("plot_autocorr", fit, lines, max_lag=MOST_LAGS)
    return pictures


def _by_arviz(plot: str, fit: xr.DataTree, visuals: dict[str, Any], **options: Any) -> str:
    collection = getattr(arviz_plots, plot)(
        fit,
        backend="matplotlib",
        sample_dims=["chain", "draw"],
        color=list(COLOURS),
        visuals={"title": False, "xlabel": False, **visuals},
        figure_kwargs={"figsize": (WIDTH, 1.6), "layout": "none"},
        **options,
    )
    figure = collection.viz["figure"].item()
    plt.close(figure)
    tidy(figure.axes[0])
    _set_margins(figure, 6)
    return _address(figure, "png")


def _set_margins(figure: Figure, letters: int) -> None:
    """Fixed margins, because a layout engine would take longer than the drawing."""
    height = figure.get_figheight()
    left = (0.18 + LETTER * letters) / WIDTH
    figure.subplots_adjust(left, 0.36 / height, 1 - 0.16 / WIDTH, 1 - 0.08 / height)


def _address(figure: Figure, form: str) -> str:
    file = io.BytesIO()
    figure.savefig(file, format=form, dpi=170, metadata={"Date": None} if form == "svg" else None)
    kind = "svg+xml" if form == "svg" else form
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
