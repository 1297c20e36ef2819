"""The parts of a fit's report that look at its data: what was found, and whether to believe it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from srai_ppl.comparison import pictures
from srai_ppl.comparison.findings import listed
from srai_ppl.comparison.predictive import RARE, predictive_checks
from srai_ppl.densities.base import summed
from srai_ppl.errors import DataError, ModelError, NotApplicable
from srai_ppl.frontends.regression.columns import kept_columns
from srai_ppl.inference.assembly import stated_priors
from srai_ppl.marginal_effects.sources import source_of
from srai_ppl.marginal_effects.variables import Variables
from srai_ppl.marginal_effects.verbs import effects, means
from srai_ppl.results.checks import APPROXIMATIONS
from srai_ppl.results.columns import flatten
from srai_ppl.results.display import format_number
from srai_ppl.validation.folds import Folds
from srai_ppl.validation.leave_out import LeaveOut
from srai_ppl.validation.of_regression import RegressionScorer
from srai_ppl.validation.scorer import Scorer
from srai_ppl.validation.verb import total_and_error

MOST_PREDICTORS, MOST_LEVELS, MOST_CONTRASTS = 9, 15, 5
LISTED_ROWS, LISTED_COLUMNS = 5, 4
PICTURED_ROWS, PICTURED_DRAWS, PICTURED_POINTS = 1000, 400, 24
SCORED_ROWS, SCORED_VALUES, SCORED_DRAWS = 20_000, 20_000_000, 1000
LARGE_SHIFT, LARGE_NARROWING = 0.25, 0.15  # in sds, and as a share of the sd


@dataclass(frozen=True)
class Section:
    """A check: its verdict in a sentence, whether that raises a doubt, and what shows it."""

    sentence: str
    status: str = "unknown"  # or "agrees", or "inconclusive"
    figures: list[dict[str, Any]] = field(default_factory=list)
    table: pd.DataFrame | None = None


def attempted(make: Callable[[], Section]) -> Section:
    """The section, or the reason why this fit has none."""
    try:
        return make()
    except (ModelError, DataError) as reason:
        return Section(f"Not checked: {str(reason).rstrip('.')}.")


def effect_figures(scorer: RegressionScorer, prob: float) -> tuple[list[dict[str, Any]], str]:
    """The expected response along each predictor, and a remark on what was left out."""
    fit, remarks = scorer.fit, []
    if (count := len(scorer.response.y)) > PICTURED_ROWS:
        rows = np.random.default_rng(0).choice(count, PICTURED_ROWS, replace=False)
        fit = fit.isel(obs=np.sort(rows))
        remarks.append(f"These use a random {PICTURED_ROWS:,} of the {count:,} rows.")
    if scorer.groupings:
        remarks.append(
            "Each row keeps its group's effects, so these describe the groups in the data."
        )
    few = fit.isel(draw=slice(None, None, max(1, scorer.count // PICTURED_DRAWS)))
    source = source_of(fit)
    variables = Variables(source, source.table)
    names = [name for name in variables.predictors if name in source.table]
    if len(names) > MOST_PREDICTORS:
        remarks.append(f"The {MOST_PREDICTORS} clearest of {len(names):,} predictors are shown.")
        names = _clearest(fit, names)[:MOST_PREDICTORS]
    figures = []
    for name in names:
        levels = variables.levels.get(name, [])
        if len(levels) > MOST_LEVELS:
            remarks.append(
                f"Of {name}, the first {MOST_LEVELS} of {len(levels):,} levels are shown."
            )
        try:
            at = levels[:MOST_LEVELS] or variables.range(name, PICTURED_POINTS)
            found = means(few, {name: at}, prob=prob)
        except (ModelError, DataError) as reason:
            remarks.append(f"{name} has no picture: {reason}")
            continue
        lines: list[str] = []
        if max(len(levels) - 1, 1) * len(scorer.response.levels or [0]) <= MOST_CONTRASTS:
            with suppress(ModelError, DataError):  # a number at which y jumps has no slope
                lines = _changes(fit, name, bool(levels), prob)
        figures.append({"title": name, "picture": pictures.means_picture(found), "lines": lines})
    return figures, " ".join(remarks)


def _clearest(fit: xr.DataTree, names: list[str]) -> list[str]:
    """The predictors, in the order of their largest coefficient over its sd."""
    if "beta" not in fit["posterior"]:
        return names
    beta = fit["posterior"]["beta"]
    scores = abs(beta.mean(["chain", "draw"]) / beta.std(["chain", "draw"]))
    by_term = pd.Series(scores.values.reshape(len(scores), -1).max(axis=1), beta["term"].values)
    words = by_term.index.str.split(r"[][():, ]")
    best = by_term.to_frame("score").assign(word=words).explode("word").groupby("word")["score"]
    return list(best.max().reindex(names).sort_values(ascending=False, kind="stable").index)


def _changes(fit: xr.DataTree, name: str, is_factor: bool, prob: float) -> list[str]:
    table = effects(fit, name, prob=prob).table
    lines = []
    for key, row in table.iterrows():
        parts = [str(part) for part in (key if isinstance(key, tuple) else [key]) if part != name]
        label = ", ".join(parts if is_factor else ["Per unit", *parts])
        low, high = (format_number(float(f"{row[end]:.3g}")) for end in ("lower", "upper"))
        lines.append(f"{label}: {format_number(float(f'{row.estimate:.3g}'))} ({low} to {high})")
    return lines


def predictive_section(scorer: Scorer) -> Section:
    checks = predictive_checks(scorer, scorer.thinned(PICTURED_DRAWS), np.random.default_rng(0))
    figures = [
        {"title": c.title, "picture": pictures.check_picture(c), "lines": [c.meaning]}
        | {"flag": "unlike the replicates" if c.fails else ""}
        for c in checks
    ]
    if failed := [check.title.lower() for check in checks if check.fails]:
        sentence = f"Data drawn from the fit differ from the real data: see the {listed(failed)}."
        return Section(sentence, "inconclusive", figures)
    if len(checks[0].summaries) * RARE <= 1 or all(check.least_sd is None for check in checks):
        return Section(f"Judge the {checks[0].title.lower()} below by eye.", figures=figures)
    return Section("Data drawn from the fit look like the real data.", "agrees", figures)


def leave_one_out_section(scorer: Scorer) -> Section:
    if scorer.fit.attrs.get("method") in APPROXIMATIONS:
        raise NotApplicable("the draws of an approximation can't be reweighted")
    if scorer.refits_every_fold:
        raise NotApplicable("its prior was fitted to every row, so use sp.cross_validate")
    weights, rows = scorer.response.weights, np.arange(len(scorer.response.y))
    if weights.sum() < 2:
        raise NotApplicable("there is only one row")
    rows = np.sort(np.random.default_rng(0).permutation(rows)[:SCORED_ROWS])
    values = scorer.thinned(max(SCORED_VALUES // len(rows), SCORED_DRAWS))
    found = LeaveOut(scorer, Folds.singly(len(weights)).take(rows), values)
    table, doubtful = found.table.set_axis(rows), rows[found.unreliable]
    terms = table["elpd"].to_numpy() + scorer.on_original_scale()[1][rows]
    elpd, error = total_and_error(terms, weights[rows])
    among = "" if len(rows) == len(weights) else f" of a random {len(rows):,} rows"
    score = f"The elpd{among} is {elpd:,.1f}, with a standard error of {error:,.1f}."
    leading = table["influence"].nlargest(LISTED_ROWS).index
    shown = _described(scorer, table.loc[list(dict.fromkeys([*doubtful, *leading]))[:LISTED_ROWS]])
    picture = pictures.influence_picture(rows, table["influence"].to_numpy(), found.unreliable)
    figures = [{"title": "Influence of each row", "picture": picture, "lines": []}]
    if not len(doubtful):
        return Section(f"No single row sways the fit. {score}", "agrees", figures, shown)
    count = "One row sways" if len(doubtful) == 1 else f"{len(doubtful):,} rows each sway"
    sentence = (
        f"{count} the fit (Pareto k above {found.threshold:.2g}). {score} That may be too high: "
        "sp.cross_validate corrects it by refitting."
    )
    return Section(sentence, "inconclusive", figures, shown)


def _described(scorer: Scorer, table: pd.DataFrame) -> pd.DataFrame:
    """Some rows' data beside their scores, as text."""
    response, rows = scorer.response, table.index.to_numpy()
    y: Any = response.y[rows]
    if y.ndim > 1:
        y = [", ".join(map(format_number, counts)) for counts in y]
    elif response.levels:
        y = [str(response.levels[int(code)]) for code in y]
    columns = [("Row", rows), (response.name, y)]
    if isinstance(scorer, RegressionScorer):
        kept = kept_columns(scorer.fit, scorer.predictor.predictor_columns[:LISTED_COLUMNS])
        columns += [(name, values[rows]) for name, values in kept.items()]
    for title, key in (("Influence", "influence"), ("Pareto k", "pareto_k")):
        columns.append((title, ["low" if np.isnan(v) else f"{v:.2f}" for v in table[key]]))
    text = [[format_number(v) if isinstance(v, float) else str(v) for v in c] for _, c in columns]
    return pd.DataFrame(text, [title for title, _ in columns]).T


def prior_section(scorer: Scorer, labels: Sequence[str]) -> Section:
    """Power-scaling (Kallioinen and others 2023), to first order.

    With the prior raised to the power α, d E[f]/dα = Cov(f, log prior) under the posterior.
    """
    if scorer.refits_every_fold:
        raise NotApplicable("its prior was fitted to the data")
    terms = stated_priors(scorer.density, scorer.draws).values()
    columns = flatten(scorer.fit["posterior"].to_dataset(), labels)
    draws = columns.values.reshape(-1, len(columns.labels))
    log_prior = np.zeros(len(draws)) + summed(terms)
    if not np.isfinite(log_prior).all():
        raise NotApplicable("the prior's density is not finite at every draw")
    z = (draws - draws.mean(axis=0)) / draws.std(axis=0)
    products = np.array([z, (z**2 - 1) / 2]) * (log_prior - log_prior.mean())[:, None]
    changes, errors = products.mean(axis=1), products.std(axis=1) / np.sqrt(len(draws))
    excess = ((np.abs(changes) - 2 * errors) / [[LARGE_SHIFT], [LARGE_NARROWING]]).max(axis=0)
    order = np.argsort(-excess)
    rows = [
        (columns.labels[k], f"{changes[0, k]:+z.2f}", f"{changes[1, k]:+z.0%}")
        for k in order[:LISTED_ROWS]
    ]
    table = pd.DataFrame(
        rows, columns=["Variable", "Shift of its mean, in sds", "Change of its sd"]
    )
    if not (swayed := [columns.labels[k] for k in order if excess[k] > 1]):
        return Section("The priors hardly affect the main variables.", "agrees", table=table)
    names = swayed if len(swayed) <= 4 else [*swayed[:3], f"{len(swayed) - 3} more"]
    return Section(f"The priors affect {listed(names)}.", "inconclusive", table=table)
