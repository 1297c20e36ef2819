"""One self-contained HTML page about a comparison, or about a single fit."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice, product
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import xarray as xr

from srai_ppl import __version__
from srai_ppl.comparison import pictures, verdict
from srai_ppl.comparison.arguments import is_model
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
from srai_ppl.errors import ModelError
from srai_ppl.frontends.base import Template
from srai_ppl.results.columns import Names, Transform, as_draws, flatten, transformed
from srai_ppl.results.files import PathLike, replacing
from srai_ppl.results.summary import describe, summary

PANELS, FOREST_ROWS, TABLE_ROWS, CHAIN_VARIABLES = 6, 18, 20, 3
APPROXIMATIONS = ("laplace", "vi", "advi")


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


def fit_report(
    fit: xr.DataTree,
    model: Any,
    path: PathLike,
    *,
    var_names: Names = None,
    transform: Transform = None,
    prob: float = 0.95,
) -> Path:
    """Write one fit's report, and return its path. `model` gives the equations, and may be None."""
    if not isinstance(fit, xr.DataTree) or "posterior" not in fit.children:
        raise ModelError("fit_report needs a fit, which is a DataTree with the group posterior.")
    run = Run(str(fit.attrs.get("method", "draws")), fit, fit)
    run.draws = transformed(run.posterior, transform)
    run.intervals = table = summary(fit, var_names, transform, prob=prob)
    moving = table.dropna(subset="ess_bulk")
    stuck = moving.get("note", "") == "constant"
    problem = verdict.unconverged(moving.assign(constant=stuck)) if len(moving) else None
    worst = [problem[0]] if problem else []
    by_speed = distinct(table, [*worst, *moving["ess_bulk"].sort_values(kind="stable").index])
    slowest, badness = list(islice(by_speed, CHAIN_VARIABLES)), -table["ess_bulk"]
    labels = main_and_worst(table, badness, slowest, TABLE_ROWS)
    shown = table[table.index.isin(labels)]
    panels = main_and_worst(table, badness, worst, PANELS)
    series = series_of([run], list(dict.fromkeys([*labels, *panels])))
    with pictures.report_style():
        content = {
            "panels": [(label, pictures.posterior_picture(series, label), []) for label in panels],
            "forests": _forests_by_variable(series, list(shown.index)),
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
        problem=problem and problem[1],
        approximate=run.name in APPROXIMATIONS,
        ess=moving["ess_bulk"].min(),
        r_hat=moving["r_hat"].max(),
        rows=as_text(shown.assign(**ends), formats).to_dict("index"),
        prob=prob,
        count=len(varying(table)),
        **content,
    )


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
