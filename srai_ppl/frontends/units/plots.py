"""The natural pictures of the templates of units."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.lines import Line2D

from srai_ppl.data.values import as_probability
from srai_ppl.densities.base import Values
from srai_ppl.densities.conjugate.unit import Unit
from srai_ppl.densities.units import Units
from srai_ppl.errors import ModelError
from srai_ppl.execution.seeds import seed_sequence
from srai_ppl.frontends.units.base import UnitTemplate
from srai_ppl.frontends.units.curves import Curves, curves_of, labelled_parts
from srai_ppl.model.priors.prior import Prior
from srai_ppl.results.draws import flat_draws
from srai_ppl.samplers.gibbs.choice import own_sweep

MOST_CURVES, MOST_ROWS, DRAWS = 8, 40, 2000
GREY = "0.45"
DASHED = {"color": GREY, "linestyle": "--", "linewidth": 1}
POOLED_BELOW = 1.4  # rows


def plot_conjugate(units: Units, priors: dict[str, Prior], pieces: list[Unit], prob: float) -> Any:
    """A panel for each variable, and a colour for each unit or category."""
    parts = labelled_parts(units, priors, pieces)
    shown = [(labels, curves_of(unit)) for labels, unit in parts[:MOST_CURVES]]
    names = list(shown[0][1])
    figure, panels = plt.subplots(
        ncols=len(names), figsize=(3 + 4 * len(names), 4), layout="constrained", squeeze=False
    )
    for axis, (name, panel) in enumerate(zip(names, panels[0], strict=True)):
        _draw_panel(panel, [(labels[axis], found[name]) for labels, found in shown], prob)
        panel.set_xlabel(_text(shown[0][0][axis] if len(shown) == 1 else name))
    panels[0, 0].set_ylabel("density")
    cut = f" (the first {MOST_CURVES} of {len(parts)})" if len(parts) > MOST_CURVES else ""
    figure.suptitle(f"Prior, likelihood and posterior{cut}")
    return figure


def _draw_panel(panel: Any, labelled: list[tuple[str, Curves]], prob: float) -> None:
    several = len(labelled) > 1
    low, high, top = _window([found for _, found in labelled])
    for index, (_, found) in enumerate(labelled):
        colour, seen = f"C{index}", (low <= found.x) & (found.x <= high)
        x, posterior = found.x[seen], found.posterior[seen]
        lower, upper = found.quantile([(1 - prob) / 2, (1 + prob) / 2])
        within = (lower <= x) & (x <= upper)
        panel.fill_between(x[within], posterior[within], color=colour, alpha=0.2, linewidth=0)
        panel.plot(x, posterior, color=colour, linewidth=2, label="posterior")
        # Scaled to unit area over the window, as the posterior under a flat prior would be.
        likelihood = found.likelihood[seen] / (np.trapezoid(found.likelihood[seen], x) or 1)
        panel.plot(x, likelihood, ":", color=colour if several else "C1", label="likelihood")
        panel.plot(x, found.prior[seen], "--", color=GREY, linewidth=1.2, label="prior")
        top = max(top, min(np.interp((lower + upper) / 2, x, likelihood), 3 * top))
        top = max(top, *(_hump(curve) for curve in (likelihood, found.prior[seen])))
    colour = GREY if several else "C0"
    handles = [
        Line2D([], [], color=GREY, linestyle="--", label="prior"),
        Line2D([], [], color=GREY if several else "C1", linestyle=":", label="likelihood (scaled)"),
        Line2D([], [], color=colour, linewidth=2, label=f"posterior, {prob * 100:g}% eti shaded"),
    ]
    if several:
        handles += [
            Line2D([], [], color=f"C{index}", linewidth=2, label=_text(label))
            for index, (label, _) in enumerate(labelled)
        ]
    panel.legend(handles=handles, frameon=False, fontsize="small")
    panel.set(xlim=(low, high), ylim=(0, 1.15 * top))
    panel.spines[["top", "right"]].set_visible(False)


def _hump(curve: np.ndarray) -> float:
    """A curve's height at a peak inside the window. One at an end may be infinite."""
    index = int(np.argmax(curve))
    return float(curve[index]) if 0 < index < len(curve) - 1 else 0.0


def _window(curves: list[Curves]) -> tuple[float, float, float]:
    """Limits that hold each posterior, each likelihood's peak, and as much prior as is near."""
    ends, top = [], 0.0
    for found in curves:
        low, first, last, high = found.quantile([0.005, 0.1, 0.9, 0.995])
        body = (first <= found.x) & (found.x <= last)
        top = max(top, found.posterior[body].max(initial=0))
        ends += [low - (first - low), high + (high - last)]
        for curve, reach in ((found.likelihood, 20), (found.prior, 4)):
            bulk = found.x[curve > 0.1 * curve.max()]
            if len(bulk) and np.ptp(bulk) < reach * (high - low):
                ends += [bulk[0] - np.ptp(bulk) / 5, bulk[-1] + np.ptp(bulk) / 5]
    least, most = min(found.x[0] for found in curves), max(found.x[-1] for found in curves)
    return max(min(ends), least), min(max(ends), most), top


def plot_hierarchy(model: UnitTemplate, fit: Any, prob: float, seed: Any) -> Any:
    """Each unit's own estimate, and how far the population pulls it in."""
    prob, draws, own = as_probability(prob, "prob"), _draws(model, fit, seed), _estimates(model)
    theta, tails = draws["theta"], [(1 - prob) / 2, (1 + prob) / 2]
    lower, upper = np.quantile(theta, tails, axis=0)
    means = theta.mean(0)
    order, count = np.argsort(np.where(np.isnan(own), means, own), kind="stable"), len(own)
    few = count <= MOST_ROWS
    rows, size = np.argsort(order), 6 if few else 2
    height = 2.3 + 0.28 * count if few else 6
    figure, panel = plt.subplots(figsize=(7, max(height, 3)), layout="constrained")
    label, pooled = f"{prob * 100:g}% eti", _population_mean(model, draws)
    if pooled is None:
        panel.axvline(means.mean(), label="average of the units", **DASHED)
    else:
        _draw_pooled(panel, pooled, tails, max(count / 40, 1), label)
    panel.hlines(rows, lower, upper, "C0", alpha=0.35, linewidth=4 if few else 1, label=label)
    if few:
        panel.hlines(rows, own, means, "C1", linewidth=0.8)
        ticks = dict(zip(rows, map(_text, model.levels or ()), strict=True))
        ticks |= {} if pooled is None else {-POOLED_BELOW: "pooled"}
        panel.set_yticks(list(ticks), list(ticks.values()))
    else:
        panel.set_yticks([])
    panel.plot(own, rows, "o", color="C1", markerfacecolor="white", ms=size, label="its own data")
    panel.plot(means, rows, "o", color="C0", markersize=size, label="posterior mean")
    panel.set(xlabel="theta", ylabel="unit" if few else "units, in order of their own estimates")
    panel.set_title(
        "Complete pooling" if model.complete_pooling else "Shrinkage towards the population"
    )
    panel.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=2, frameon=False, fontsize="small")
    return figure


def _population_mean(model: UnitTemplate, draws: Values) -> np.ndarray | None:
    """Its draws, unless the model holds it fixed, as empirical Bayes does."""
    if model.family == "poisson":
        return draws["alpha"] / draws["beta"] if {"alpha", "beta"} <= set(draws) else None
    return draws.get("mu")


def _draw_pooled(
    panel: Any, pooled: np.ndarray, tails: list[float], size: float, label: str
) -> None:
    """The diamond of a forest plot, `size` rows high, under the units."""
    # The median, since the mean of a gamma population may itself have no posterior mean.
    lower, centre, upper = np.quantile(pooled, [tails[0], 0.5, tails[1]])
    heights = size * (np.array([0, 0.4, 0, -0.4]) - POOLED_BELOW)
    label = f"pooled mean {centre:.3g}, {label} {lower:.3g} to {upper:.3g}"
    panel.fill([lower, centre, upper, centre], heights, color="0.2", linewidth=0, label=label)
    panel.axvline(centre, **DASHED)


def _draws(model: UnitTemplate, fit: Any, seed: Any) -> Values:
    """The fit's draws, or else a chain of the model's own Gibbs sampler."""
    if fit is not None:
        theta = fit["posterior"].data_vars.get("theta")
        if theta is None or theta["unit"].values.tolist() != model.levels:
            raise ModelError("fit must be a fit of this model, with theta for each of its units.")
        return flat_draws(fit)
    if not all(prior.native for prior in model.priors.values()):
        raise ModelError("With these priors, the plot needs a fit: use model.plot(fit(model)).")
    rng, kernel = np.random.default_rng(seed_sequence(seed)), own_sweep(model.density)
    rows, _ = kernel.run(rng, kernel.init(rng, None), kernel.tune + DRAWS, 1, False)
    return kernel.finish(rng, rows[kernel.tune :])


def _estimates(model: UnitTemplate) -> np.ndarray:
    """What each unit's data alone say."""
    if model.family == "normal":
        return model.units.normal.means
    events, against = model.units.counts
    with np.errstate(invalid="ignore"):  # a unit without trials has no estimate
        return events / (against + events * (model.family == "binomial"))


def _text(label: Any) -> str:
    return str(label).replace("$", r"\$")
