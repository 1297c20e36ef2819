"""Pictures of a Bayes factor against the prior's width, and of models' probabilities."""

import math
from typing import Any

import numpy as np
import pandas as pd

from srai_ppl.model_evidence.scale import SCALE

LOG_10 = math.log(10)


def plot_widths(table: pd.DataFrame, stated: float, side: str, labels: list[str]) -> Any:
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(figsize=(7, 4), layout="constrained")
    table = table.sort_index()
    # The axis holds log10, so that no Bayes factor overflows.
    log_factors, errors = table["log_value"] / LOG_10, 2 * table["se"] / LOG_10
    axes.fill_between(
        table.index, log_factors - errors, log_factors + errors, alpha=0.25, linewidth=0
    )
    axes.plot(table.index, log_factors)
    axes.plot(1, stated / LOG_10, "o", color="C1")
    axes.annotate("stated", (1, stated / LOG_10), (6, 6), textcoords="offset points", color="C1")
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter(lambda x, _: f"{x:g}" if x >= 1 else f"1/{1 / x:g}")
    low, high = min(log_factors.min(), 0), max(log_factors.max(), 0)
    low, high = low - 0.3 - (high - low) / 25, high + 0.3 + (high - low) / 25
    axes.set_ylim(low, high)
    if high - low < 6:
        _mark_scale(axes, low, high)
    else:
        axes.yaxis.set_major_formatter(lambda y, _: f"$10^{{{y:g}}}$")
    axes.axhline(0, color="0.3", linewidth=0.8)
    tested = ", ".join([*labels[:3], "…"] if len(labels) > 3 else labels)
    axes.set_xlabel(f"width of the prior of {tested}, relative to the stated one", parse_math=False)
    axes.set_ylabel(f"Bayes factor for {side}")
    return figure


def _mark_scale(axes: Any, low: float, high: float) -> None:
    steps = [*SCALE, 10**3, 10**4, 10**5, 10**6]
    ticks = {math.log10(step): f"{step:,}" for step in steps}
    ticks |= {-math.log10(step): f"1/{step:,}" for step in steps[1:]}
    ticks = {place: text for place, text in ticks.items() if low < place < high}
    axes.set_yticks([*ticks], [*ticks.values()])
    axes.grid(axis="y", color="0.9")
    where = axes.get_yaxis_transform()
    for least, word in SCALE.items():
        level = math.log10(least) + 0.4 if least > 1 else 0  # the weakest grade lies around 1
        for place in {level, -level}:
            if low < place < high:
                axes.text(1.01, place, word, transform=where, va="center", color="0.4", size=9)


def plot_probabilities(table: pd.DataFrame) -> Any:
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(figsize=(6.5, 1.4 + 0.5 * len(table)), layout="constrained")
    places = np.arange(len(table))
    axes.barh(places - 0.2, table["prior"], 0.4, color="0.75", label="prior")
    bars = axes.barh(places + 0.2, table["probability"], 0.4, label="posterior")
    axes.bar_label(bars, fmt="%.3g", padding=3)
    axes.set_yticks(places, [str(name) for name in table.index], parse_math=False)
    axes.set(xlabel="probability", xlim=(0, 1.1))
    axes.invert_yaxis()
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    return figure
