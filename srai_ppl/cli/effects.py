"""The command `effects`: from a saved fit, or a model, to its effects or means and their plots."""

import re
from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

import srai_ppl as sp
from srai_ppl.alerts import warn
from srai_ppl.cli.inputs import MODEL_OPTIONS, given, load_model, load_new_rows, refuse, split_list
from srai_ppl.cli.outputs import Answer, Folder
from srai_ppl.data.levels import tidy
from srai_ppl.data.values import spells_number
from srai_ppl.errors import ModelError, ModelWarning
from srai_ppl.marginal_effects.result import Findings
from srai_ppl.marginal_effects.sources import source_of
from srai_ppl.marginal_effects.variables import Variables


def effects(options: Namespace) -> Answer:
    """The effect of each named predictor, or of all; or with `--means`, the expected response."""
    folder, result = Folder(options.out, ["effects.csv"]), _result(options)
    source = source_of(result)
    variables = Variables(source, source.table)
    keywords = given(options, "weights", "group_effects", "prob", "seed")
    keywords["by"] = [tidy(name) for names in options.by or [] for name in split_list(names)]
    if options.data is not None:
        rows = Namespace(**vars(options) | {"source": options.data})
        keywords["data"] = load_new_rows(rows, source.predictor.fit)
    at: dict[str, list[Any] | None] = {}
    for name, _, listed in (tidy(text).partition("=") for text in options.at or []):
        at[tidy(name)] = _values(listed, tidy(name), variables) if listed else None
    names = [tidy(name) for name in options.variables]

    if options.means:
        refuse(options, ["values", "ratio"], "--means compares nothing")
        found = {"means": sp.means(result, dict.fromkeys(names) | at, **keywords)}
    else:
        if options.values is not None:
            if len(names) != 1:
                raise ModelError("--values needs one predictor's name, after the file's.")
            keywords["values"] = _values(options.values, names[0], variables)
        names = names or _every_predictor(variables, at)
        ratio = bool(options.ratio)
        found = {name: sp.effects(result, name, at=at, ratio=ratio, **keywords) for name in names}

    table = pd.concat([_labelled(name, each, len(found) > 1) for name, each in found.items()])
    writers: dict[str, Any] = {"effects.csv": table.to_csv}
    for name, each in found.items():
        writers[re.sub(r"[^\w.-]", "_", name) + ".png"] = partial(_save_plot, each)
    first = next(iter(found.values()))
    notes = list(dict.fromkeys(note for each in found.values() for note in each._notes()))
    shown = "\n\n".join([*(each._titled_table() for each in found.values()), "\n".join(notes)])
    return Answer(table, "", shown, first.table.attrs, folder.write(writers), notes)


def _result(options: Namespace) -> Any:
    if Path(options.source).suffix == ".nc":
        refuse(options, [*MODEL_OPTIONS, "method"], "a saved result has its own model")
        return sp.load(options.source)
    model = load_model(options)
    if options.method in ("mle", "bootstrap"):
        refuse(options, ["prior"], f"--method {options.method} uses no prior")
    if options.method == "mle":
        return sp.estimate(model)
    if options.method == "bootstrap":
        return sp.bootstrap(model, seed=options.seed)
    return sp.fit(model, **given(options, "method", "seed"))


def _every_predictor(variables: Variables, at: dict[str, Any]) -> list[str]:
    names = []
    for name in (name for name in variables.predictors if name not in at):
        try:
            if name not in variables.levels:
                variables.require_slope(name)
            names.append(name)
        except ModelError as reason:
            warn(str(reason), ModelWarning)
    if not names:
        raise ModelError("No predictor is left to have an effect. Name one, or give --means.")
    return names


def _values(text: str, name: str, variables: Variables) -> list[Any]:
    """Labels stay as they are written, since 1.10 and 1.1 may be two levels."""
    values = split_list(text)
    if name in variables.levels or not spells_number(values).all():
        return values
    return [float(value) for value in values]


def _labelled(name: str, found: Findings, among_several: bool) -> pd.DataFrame:
    labels = found.idata["table"]["row"].values.tolist()
    if among_several:
        labels = [name if label == name else f"{name}: {label}" for label in labels]
    return found.table.set_axis(pd.Index(labels, name="row"))


def _save_plot(found: Findings, path: Path) -> None:
    import matplotlib.pyplot as plt

    figure = found.plot()
    figure.savefig(path, dpi=150)
    plt.close(figure)
