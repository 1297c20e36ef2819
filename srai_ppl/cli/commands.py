"""Each command: from its options, through the library's verbs, to an answer."""

from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import srai_ppl as sp
from srai_ppl.cli.inputs import (
    eight_schools,
    given,
    load_labels,
    load_model,
    load_new_rows,
    load_rivals,
    load_sample,
    refuse,
    rival_formulas,
)
from srai_ppl.cli.outputs import Answer, Folder, table_text
from srai_ppl.data.levels import tidy
from srai_ppl.data.values import as_probability, one_of
from srai_ppl.errors import ModelError
from srai_ppl.frontends.base import Template

_SHOWN_ROWS = 50


def fit(options: Namespace) -> Answer:
    """Draw from the posterior, and write the draws and a report."""
    prob = as_probability(options.prob, "--prob")
    folder = Folder(options.out, ["fit.nc", "report.html"])
    keywords = given(options, "method", "draws", "chains", "seed")
    if len(rival_formulas(options)) > 1:
        return _rank(options, keywords, folder, prob)
    refuse(options, ["by"], "it is for ranking the models of several --formula options")
    model = load_model(options)
    result = sp.fit(model, **keywords)
    table, method = sp.summary(result, prob=prob), result.attrs["method"]
    heading = f"{_equations(model)}\n\nFitted by {method}."
    facts = {"method": method, **table.attrs, **_success(model)}
    files = _write_fit(folder, result, model, prob=prob)
    return Answer(table, heading.strip(), table_text(table, _SHOWN_ROWS), facts, files)


def _rank(options: Namespace, keywords: dict[str, Any], folder: Folder, prob: float) -> Answer:
    """Cross-validate rival formulas, and write the draws and the report of the best."""
    models, by = load_rivals(options), None
    if options.by is not None:
        by = load_labels(options, tidy(options.by), next(iter(models.values())))
    fitted = {name: (model, sp.fit(model, **keywords)) for name, model in models.items()}
    ranking = sp.cross_validate(fitted, by, seed=options.seed)
    model, result = fitted[best := ranking.table.index[0]]
    summary = table_text(sp.summary(result, prob=prob), _SHOWN_ROWS)
    shown = f"{ranking}\n\n{model}\n\n{summary}"
    files = _write_fit(folder, result, model, prob=prob, ranking=ranking)
    notes = [ranking.title, *ranking._notes()]
    return Answer(ranking.table, "", shown, {"best": best}, files, notes)


def _write_fit(folder: Folder, result: Any, model: Any, **content: Any) -> list[Path]:
    from srai_ppl.comparison.report import fit_report

    report = partial(fit_report, result, model, **content)
    return folder.write({"fit.nc": partial(sp.save, result), "report.html": report})


def compare(options: Namespace) -> Answer:
    """Fit by several methods, and write each one's draws and the report."""
    from srai_ppl.comparison.runs import FREQUENTIST
    from srai_ppl.inference.engines import METHODS

    methods = [name for names in options.methods or [] for name in names]
    for name in methods:
        one_of(name, (*METHODS, *FREQUENTIST), "each of --methods")
    if options.reference is not None:
        one_of(options.reference, METHODS, "--reference")
    folder = Folder(options.out, ["report.html", *(f"{name}.nc" for name in methods)])
    model = eight_schools() if options.command == "demo" else load_model(options)
    keywords = given(options, "reference", "draws", "chains", "seed")
    result = sp.compare(model, methods or None, **keywords)
    writers = {f"{name}.nc": partial(sp.save, draws) for name, draws in result.fits.items()}
    files = folder.write(writers | {"report.html": result.to_html})
    facts = {"reference": result.reference, **_success(model)}
    if result.side_by_side() is not None:
        facts["intervals"] = result.intervals.reset_index().to_dict("records")
    notes = [result.sentence, *result._notes()]
    cautions = [caution for run in result.runs.values() for caution in run.cautions + run.notes]
    return Answer(result.table, _equations(model), str(result), facts, files, notes, cautions)


def estimate(options: Namespace) -> Answer:
    """The frequentist fit."""
    refuse(options, ["prior"], "estimate uses no prior")
    folder = Folder(options.out, ["estimate.nc"])
    keywords = given(options, "cov", "cluster", "quantile", "reml", "nodes", "prob")
    model = load_model(options)
    result = sp.estimate(model, **keywords)
    facts = {name: getattr(result, name, None) for name in ("prob", "log_likelihood", "sigma")}
    files = folder.write({"estimate.nc": partial(sp.save, result)})
    table, notes = result._whole_table, [result._heading(), *result._notes()]
    return Answer(table, "", str(result), facts | _success(model), files, notes, result._cautions())


def bootstrap(options: Namespace) -> Answer:
    """Resample a model, or columns."""
    from srai_ppl.frequentist.estimate.regression import response_notes

    refuse(options, ["prior"], "the bootstrap uses no prior")
    prob = as_probability(options.prob, "--prob")
    folder = Folder(options.out, ["bootstrap.nc"])
    keywords = given(options, "statistic", "resamples", "scheme", "cluster", "quantile", "seed")
    if options.column is None and options.formula is None and options.statistic is not None:
        raise ModelError("--statistic needs a --column to be computed on.")
    if options.column is None:
        data = load_model(options)
    else:
        data, keywords["cluster"] = load_sample(options)
    result = sp.bootstrap(data, **keywords)
    table = sp.summary(result, prob=prob, interval=options.interval)
    files = folder.write({"bootstrap.nc": partial(sp.save, result)})
    heading = "\n".join(response_notes(data)) if isinstance(data, sp.Regression) else ""
    return Answer(table, heading, facts={**table.attrs, **_success(data)}, files=files)


def predict(options: Namespace) -> Answer:
    """For each new row, the expected response and a new observation, with their intervals."""
    from srai_ppl.cli.predictions import tabulate, tabulate_in_parts

    prob = as_probability(options.prob, "--prob")
    folder = Folder(options.out, ["predictions.csv", "predictions.nc"])
    if Path(options.source).suffix == ".nc":
        raise ModelError(f"The fit comes first, then the new rows: predict {options.source} TABLE.")
    saved = sp.load(options.fit)
    if "posterior" not in saved.children:
        raise ModelError(f"{options.fit} holds no posterior. Use a file from fit or compare.")
    rows, writers = load_new_rows(options, saved), {}
    keywords = given(options, "group_effects")
    if options.out is None:
        table = tabulate_in_parts(saved, rows, prob, options.seed, **keywords)
    else:
        result = sp.predict(saved, rows, seed=options.seed, **keywords)
        table = tabulate(result, prob)
        writers = {"predictions.csv": table.to_csv, "predictions.nc": partial(sp.save, result)}
    files = folder.write(writers)
    if "lower" not in table:
        return Answer(table, "The probability of each level.", files=files)
    heading = (
        f"{100 * prob:g}% equal-tailed intervals: mean_lower to mean_upper for the expected "
        "response,\nlower to upper for a new observation."
    )
    return Answer(table, heading, facts={"interval": "eti", "prob": prob}, files=files)


def effects(options: Namespace) -> Answer:
    """Effects or means, on the scale of the response."""
    from srai_ppl.cli import effects

    return effects.effects(options)


def _equations(model: Any) -> str:
    return str(model) if isinstance(model, Template) else ""


def _success(model: Any) -> dict[str, Any]:
    """Which level of a binary response the coefficients are about."""
    if not isinstance(model, sp.Regression) or model.family.response != "binary":
        return {}
    failure, success = model.design.response_levels or (0, 1)
    return {"success": success, "failure": failure}


COMMANDS: dict[str, Callable[[Namespace], Answer]] = {
    "demo": compare,
    "fit": fit,
    "compare": compare,
    "estimate": estimate,
    "bootstrap": bootstrap,
    "predict": predict,
    "effects": effects,
}
