"""One self-contained HTML page about a comparison, or about a single fit."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import xarray as xr

from srai_ppl import __version__
from srai_ppl.comparison import pictures, verdict
from srai_ppl.comparison.panels import Series, series_of
from srai_ppl.comparison.result import (
    FORMATS,
    Comparison,
    as_text,
    distinct,
    main_and_worst,
    varying,
)
from srai_ppl.comparison.rows import Row, in_units
from srai_ppl.comparison.runs import Run
from srai_ppl.errors import ModelError
from srai_ppl.results.columns import Names, Transform, flatten, transformed
from srai_ppl.results.files import PathLike, replacing
from srai_ppl.results.summary import summary

PANELS, FOREST_ROWS, TABLE_ROWS, CHAIN_VARIABLES = 6, 18, 20, 3
APPROXIMATIONS = ("laplace", "vi", "advi")


def comparison_report(result: Comparison, path: PathLike) -> Path:
    """Write a comparison's report, and return its path."""
    labels, panels = result.featured(FOREST_ROWS), result.featured(PANELS)
    series = result.series(labels)
    panel_series = result.series(panels)  # a panel's variable need not be among the forest's
    figures = result.figures(list(result.runs))
    speeds = figures["ess_per_second"].where(figures["verdict"] == "agrees").dropna()
    text = as_text(figures, {**FORMATS, "detectable": "{:.2f}"})
    order = {label: place for place, label in enumerate(result.intervals.index.unique("variable"))}
    intervals = result.side_by_side()
    with pictures.report_style():
        content = {
            "panels": [
                (label, pictures.posterior_picture(panel_series, label), _differing(result, label))
                for label in panels
            ],
            "forests": _forests(series, sorted(labels, key=order.__getitem__)),
            "chains": [
                chains
                for name, run in result.runs.items()
                if (chains := _chains(run, _least_trusted(result.rows[name])))
            ],
        }
    return _write(
        "comparison.html",
        path,
        result.model,
        result=result,
        rows=text.to_dict("index"),
        series=series,
        colours={item.name: item.colour for item in series},
        speeds=speeds.sort_values(ascending=False).to_dict(),
        intervals=None if intervals is None else intervals.reset_index().to_dict("records"),
        prob=result.prob,
        count=len(varying(result._spreads)),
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
            "chains": [chains] if (chains := _chains(run, slowest)) else [],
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


def _least_trusted(row: Row) -> list[str]:
    """The variable whose chains are shown, if the method has any."""
    label = row.worst if row.worst and row.verdict != "agrees" else row.slowest
    return [label] if label else []


def _differing(result: Comparison, label: str) -> list[str]:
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


def _chains(run: Run, labels: Sequence[Any]) -> tuple[str, dict[str, dict[str, str]]] | None:
    """A Markov chain's pictures by label. Independent draws have nothing to show."""
    if run.tree is None or run.draws is None or run.attrs.get("independent") or not labels:
        return None
    columns, diverging = flatten(run.draws, labels), None
    if run.divergences > 0:
        diverging = run.tree["sample_stats"]["diverging"].transpose("chain", "draw").values
    return run.name, {label: pictures.chain_pictures(columns[label], diverging) for label in labels}


def _write(template: str, path: PathLike, model: Any, **content: Any) -> Path:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("srai_ppl.comparison", "pages"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    equations = "" if model is None else getattr(model, "str_repr", model.__str__)()
    page = environment.get_template(template).render(
        equations=equations.splitlines(), version=__version__, rule=verdict, **content
    )
    with replacing(path) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="replace")
    return Path(path)
