"""One self-contained HTML page about a comparison, or about a single fit."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice, product
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
import xarray as xr

from srai_ppl import __version__
from srai_ppl.alerts import collected_warnings
from srai_ppl.comparison import pictures, verdict
from srai_ppl.comparison.dependence import Pair
from srai_ppl.comparison.findings import (
    Findings,
    as_text,
    distinct,
    main_and_worst,
    varying,
)
from srai_ppl.comparison.panels import Series, series_of
from srai_ppl.comparison.rows import in_units
from srai_ppl.comparison.runs import Run
from srai_ppl.comparison.sections import (
    attempted,
    effect_figures,
    leave_one_out_section,
    predictive_section,
    prior_section,
)
from srai_ppl.errors import ModelError, NotApplicable
from srai_ppl.execution.blas import single_threaded_blas
from srai_ppl.frontends.base import Template
from srai_ppl.inference.engines import Model
from srai_ppl.inference.recognition import is_model, without_bambi
from srai_ppl.model.priors.horseshoe import LOCAL
from srai_ppl.results.checks import APPROXIMATIONS, require_posterior
from srai_ppl.results.columns import Names, Transform, as_draws, flatten, transformed
from srai_ppl.results.files import PathLike, replacing
from srai_ppl.results.summary import describe, summary
from srai_ppl.validation.of_regression import RegressionScorer
from srai_ppl.validation.of_units import HierarchyScorer
from srai_ppl.validation.reading import scorer_of
from srai_ppl.validation.result import CrossValidation
from srai_ppl.validation.scorer import Scorer

PANELS, FOREST_ROWS, TABLE_ROWS, CHAIN_VARIABLES = 6, 18, 20, 3


def comparison_report(result: Findings, path: PathLike) -> Path:
    """Write a comparison's report, and return its path."""
    labels, panels = result.featured(FOREST_ROWS), result.featured(PANELS)
    runs = result.runs.values()
    series = series_of(runs, labels, result.differing)
    # A panel's variable need not be among the forest's.
    panel_series = series_of(runs, panels, result.differing)
    figures = result.figures(list(result.runs))
    speeds = figures["ess_per_second"].where(figures["verdict"] == "agrees").dropna()
    order = {label: place for place, label in enumerate(result.intervals.index.unique("variable"))}
    intervals = result.side_by_side()
    with pictures.report_style():
        content = {
            "panels": [
                (label, pictures.posterior_picture(panel_series, label), _differing(result, label))
                for label in panels
            ],
            "forests": _forests(series, sorted(labels, key=order.__getitem__)),
            "pairs": _pairs(result),
            "log_density": _log_density(result),
            "chains": _chains(list(runs), _least_trusted(result)),
        }
    return _write(
        "comparison.html",
        path,
        result.model,
        result=result,
        rows=result.as_shown(list(result.runs)).to_dict("index"),
        series=series,
        colours={item.name: item.colour for item in series},
        speeds=speeds.sort_values(ascending=False).to_dict(),
        intervals=None if intervals is None else intervals.reset_index().to_dict("records"),
        prob=result.prob,
        count=len(varying(result.moments)),
        forest_rows=len(labels),
        **content,
    )


def report(
    fit: xr.DataTree,
    path: PathLike,
    model: "Model | None" = None,
    *,
    var_names: Names = None,
    transform: Transform = None,
    prob: float = 0.95,
) -> Path:
    """Write one HTML file that says what a fit found, and whether to believe it.

    It shows each predictor's effect over the data, the main variables, posterior predictive checks,
    the rows that sway the fit, the influence of the priors, and convergence. A check that can't be
    made says why. The file has no scripts, and loads nothing from outside.

    Args:
        fit: What `fit` or `load` returned.
        path: The file to write.
        model: The `pm.Model` that was fitted, without which its fit has no checks against the data.
            A template's fit carries its own declaration.
        var_names: The variables for the table and the posteriors, as in `summary`.
        transform: A function of their draws, as in `summary`.
        prob: The level of the intervals.

    Returns:
        The file's path.

    Examples:
        >>> import tempfile
        >>> import srai_ppl as sp
        >>> fit = sp.fit(sp.Conjugate(7, "binomial", trials=20), seed=1)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     sp.report(fit, f"{folder}/fit.html").name
        'fit.html'
    """
    model = without_bambi(model)
    if model is not None and not is_model(model):
        raise ModelError(f"model must be a template or a pm.Model, not {type(model).__name__}.")
    return fit_report(fit, model, path, var_names=var_names, transform=transform, prob=prob)


def fit_report(
    fit: xr.DataTree,
    model: Any,
    path: PathLike,
    *,
    var_names: Names = None,
    transform: Transform = None,
    prob: float = 0.95,
    ranking: CrossValidation | None = None,
) -> Path:
    """`report`, in which `model` may also be the equations as text, with any rivals' `ranking`."""
    require_posterior(fit, "report")
    scorer = None
    if "observed_data" in fit.children and (is_model(model) or "model" in fit.attrs):
        scorer = scorer_of(fit, model if is_model(model) else None)
    if scorer and model is None:
        with suppress(NotApplicable):
            model = scorer.model
    run = Run(str(fit.attrs.get("method", "draws")), fit, fit)
    run.draws = transformed(run.posterior, transform)
    run.intervals = table = summary(fit, var_names, transform, prob=prob)
    moving = table.dropna(subset="ess_bulk")
    stuck = moving.get("note", "") == "constant"
    problem = verdict.unconverged(moving.assign(constant=stuck)) if len(moving) else None
    worst = [problem[0]] if problem else []
    by_speed = distinct(table, [*worst, *moving["ess_bulk"].sort_values(kind="stable").index])
    slowest, badness = list(islice(by_speed, CHAIN_VARIABLES)), -table["ess_bulk"]
    of_groups = _of_groups(table.index, scorer) & (var_names is None)
    main, groups = table[~of_groups | of_groups.all()], table[of_groups & ~of_groups.all()]
    labels = main_and_worst(main, badness, [], TABLE_ROWS)
    shown = table[table.index.isin([*labels, *worst])]
    panels = main_and_worst(table.loc[shown.index], badness, worst, PANELS)
    # The groups at either end are those that a reader looks for.
    ranked = varying(groups)["mean"].sort_values().index
    half = FOREST_ROWS // 2
    extremes = list(ranked if len(ranked) <= FOREST_ROWS else ranked[np.r_[:half, -half:0]])
    forest = list(dict.fromkeys([*shown.index, *extremes]))
    series = series_of([run], forest)
    with pictures.report_style(), collected_warnings(), single_threaded_blas():
        content = {
            **_data_sections(scorer, labels if transform is None else None, prob),
            "panels": [(label, pictures.posterior_picture(series, label), []) for label in panels],
            "forests": _forests_by_variable(series, forest),
            "chains": _chains([run], slowest),
        }
    ends = {key: list(map(in_units, shown[key], shown["sd"] / 3)) for key in shown.columns[:4]}
    formats = {
        "mcse_mean": "{:.2g}",
        "ess_bulk": "{:,.0f}",
        "ess_tail": "{:,.0f}",
        "r_hat": "{:.3f}",
    }
    return _write(
        "fit.html",
        path,
        model,
        run=run,
        ranking=ranking,
        hidden_groups=len(ranked) > len(extremes),
        problem=problem and problem[1],
        approximate=run.name in APPROXIMATIONS,
        ess=moving["ess_bulk"].min(),
        r_hat=moving["r_hat"].max(),
        rows=as_text(shown.assign(**ends), formats).to_dict("index"),
        prob=prob,
        count=len(varying(table)),
        **content,
    )


def _of_groups(labels: pd.Index, scorer: Scorer | None) -> np.ndarray:
    """Which labels are of one group, unit or curve among many, and so not the main variables."""
    variables = pd.Index([label.partition("[")[0] for label in labels])
    if isinstance(scorer, RegressionScorer):
        return variables.str.endswith("_effect") | (variables == LOCAL)
    return (variables == "theta") & isinstance(scorer, HierarchyScorer)


def _data_sections(scorer: Scorer | None, labels: list[str] | None, prob: float) -> dict[str, Any]:
    if scorer is None:
        return {"effects": [], "effects_remark": "", "checks": {}}
    effects, remark = (
        effect_figures(scorer, prob) if isinstance(scorer, RegressionScorer) else ([], "")
    )
    if labels is None:  # a transform may have renamed them
        table = summary(scorer.fit)
        labels = main_and_worst(table, -table["ess_bulk"], [], TABLE_ROWS)
    checks = {
        "predictive": attempted(lambda: predictive_section(scorer)),
        "rows": attempted(lambda: leave_one_out_section(scorer)),
        "priors": attempted(lambda: prior_section(scorer, labels)),
    }
    return {"effects": effects, "effects_remark": remark, "checks": checks}


def _least_trusted(result: Findings) -> list[str]:
    """The variables whose chains are shown for every method: the worst, or else the slowest."""
    rows = [row for name, row in result.rows.items() if _has_chains(result.runs[name])]
    rows.sort(key=lambda row: row.ess_bulk)
    worst = [row.worst for row in rows if row.worst and row.verdict != "agrees"]
    slowest = [row.slowest for row in rows if row.slowest]
    return list(dict.fromkeys([*worst, *slowest[:1]]))[:CHAIN_VARIABLES]


def _pairs(result: Findings) -> list[tuple[str, Pair, str]]:
    """Each method's worst pair, with its scatter over the reference's. Those that differ lead."""
    found = []
    for name, row in result.rows.items():
        if row.pair:
            series = series_of(result.runs.values(), row.pair.labels)
            shown = [item for item in series if item.name in (result.reference, name)]
            found.append((name, row.pair, pictures.scatter_picture(shown, row.pair.labels)))
    return sorted(found, key=lambda item: not item[1].differs)


def _log_density(result: Findings) -> tuple[str, list[str]] | None:
    """The picture of the log density, and the methods in which it differs, if it was compared."""
    if all(np.isnan(row.log_density_error) for row in result.rows.values()):
        return None
    label, runs = verdict.LOG_DENSITY, []
    for run in result.runs.values():
        if run.log_densities is None or run.failure:
            runs.append(replace(run, draws=None))  # it keeps its place, and so its colour
        else:
            draws = as_draws({label: run.log_densities})
            intervals = describe(flatten(draws), prob=result.prob)
            runs.append(replace(run, draws=draws, intervals=intervals))
    picture = pictures.posterior_picture(series_of(runs, [label], result.differing), label)
    return picture, [name for name, row in result.rows.items() if row.log_density_differs]


def _differing(result: Findings, label: str) -> list[str]:
    return [name for name, row in result.rows.items() if row.errors.get("fault", {}).get(label)]


def _forests(series: Sequence[Series], labels: Sequence[str]) -> list[str]:
    """The labels in up to three parts of equal length, which stand side by side."""
    parts = np.array_split(np.array(labels, dtype=object), max(1, min(3, len(labels) // 2)))
    return [pictures.forest_picture(series, list(part), True) for part in parts if len(part)]


def _forests_by_variable(series: Sequence[Series], labels: Sequence[str]) -> list[str]:
    """A forest for each variable with several elements, and else one for all."""
    groups: dict[str, list[str]] = {}
    for label in labels:
        groups.setdefault(label.partition("[")[0], []).append(label)
    parts = [group for group in groups.values() if len(group) > 1] or [list(labels)]
    return [pictures.forest_picture(series, part, False) for part in parts]


def _has_chains(run: Run) -> bool:
    return run.draws is not None and not run.frequentist and not run.attrs.get("independent")


def _chains(runs: Sequence[Run], labels: Sequence[str]) -> list[tuple[str, str, dict[str, str]]]:
    """For each label, and each run of Markov chains that has it: both names, and the pictures."""
    found = []
    for label, run in product(labels, filter(_has_chains, runs)):
        if label in run.intervals.index:
            diverging = None
            if run.tree is not None and run.divergences > 0:
                diverging = run.tree["sample_stats"]["diverging"].transpose("chain", "draw").values
            draws = flatten(run.draws, [label])[label]
            found.append((label, run.name, pictures.chain_pictures(draws, diverging)))
    return found


def _write(template: str, path: PathLike, model: Any, **content: Any) -> Path:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("srai_ppl.comparison", "pages"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    is_pymc = is_model(model) and not isinstance(model, Template)
    equations = model.str_repr() if is_pymc else str("" if model is None else model)
    page = environment.get_template(template).render(
        equations=equations.splitlines(), version=__version__, rule=verdict, **content
    )
    with replacing(path) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="replace")
    return Path(path)
