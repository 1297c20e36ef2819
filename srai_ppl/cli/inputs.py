"""What the options describe: a table, and a model from a formula or from a Python file."""

import ast
import csv
import re
import runpy
import sys
import traceback
from argparse import Namespace
from dataclasses import fields
from functools import reduce
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import srai_ppl as sp
from srai_ppl.alerts import command_line_advice, warn
from srai_ppl.cli.labels import KnownLevels, as_written, fitted_columns, formula_columns
from srai_ppl.data.columns import Columns, require_columns
from srai_ppl.data.design import design_columns
from srai_ppl.data.levels import tidy, tidy_label
from srai_ppl.data.tables import TableOptions, read_table
from srai_ppl.data.values import as_numbers, labels_with_gaps, name_rows, spells_number
from srai_ppl.errors import DataError, ModelError, ModelWarning
from srai_ppl.frontends.regression.formulas import formulas_by_parameter
from srai_ppl.model.families.registry import FAMILIES, family_named

_TABLE_OPTIONS = [field.name for field in fields(TableOptions)]
_ROLES = ["trials", "exposure", "precision_weights", "frequency_weights", "survey_weights"]
_ROLES += ["sigma", "censored", "upper"]
_KEYWORDS = ["family", "link", "missing", *_ROLES]
MODEL_OPTIONS = ["formula", "prior", "levels", "truncated", *_KEYWORDS]


def given(options: Namespace, *names: str) -> dict[str, Any]:
    """Those of the named options that the user gave."""
    return {name: value for name in names if (value := getattr(options, name)) is not None}


def refuse(options: Namespace, names: list[str], reason: str) -> None:
    """Raise if any of these options was given, since it would have no effect."""
    if unused := [f"--{name.replace('_', '-')}" for name in given(options, *names)]:
        raise ModelError(f"Leave out {', '.join(unused)}: {reason}.")


def split_list(text: str) -> list[str]:
    """The items between commas, of which one in quotes may hold a comma."""
    return next(csv.reader([text], skipinitialspace=True), [])


def rival_formulas(options: Namespace) -> list[list[str]]:
    """Each model's formulas. One for a parameter joins the response's formula before it.

    Those that come before any response's formula join every model.
    """
    texts = [tidy(text) for text in options.formula or []]
    if len(texts) < 2:
        return [texts]
    family = family_named(_read_family(options))
    shared: list[str] = []
    models: list[list[str]] = []
    for text in texts:
        if tidy(text.partition("~")[0]).strip() not in family.parameter_names:
            models.append([text, *shared])
        else:
            (models[-1] if models else shared).append(text)
    return models or [shared]


def load_rivals(options: Namespace) -> dict[str, Any]:
    """The regression of each of `rival_formulas`, by name, on the rows that all can use."""
    models = {}
    for texts in rival_formulas(options):
        if (name := "; ".join(texts)) in models:
            raise ModelError(f"--formula states {name} twice.")
        models[name] = load_model(Namespace(**vars(options) | {"formula": texts}))
    common = reduce(np.intersect1d, (model.design.rows for model in models.values()))
    if all(len(model.design.rows) == len(common) for model in models.values()):
        return models
    warn(f"The models are compared on the {len(common):,} rows that all can use.", ModelWarning)
    return {
        name: load_model(Namespace(**vars(options) | {"formula": list(model.formulas)}), common)
        for name, model in models.items()
    }


def load_model(options: Namespace, rows: np.ndarray | None = None) -> Any:
    """The `model` of a Python file, or the regression of a table."""
    if Path(options.source).suffix == ".py":
        refuse(options, MODEL_OPTIONS + _TABLE_OPTIONS, "a Python file states its own model")
        return _run_model_file(Path(options.source))
    if options.formula is None:
        columns = list(_read(options, [], {}))[:20]
        raise ModelError(
            f'A table needs a model, such as --formula "y ~ x". Its columns are {columns}.'
        )
    if len(rival_formulas(options)) > 1:
        raise ModelError(
            f"{options.command} takes one model, but --formula states several responses' formulas. "
            "The command fit ranks rival models."
        )
    texts = [tidy(text) for text in options.formula]
    keywords: dict[str, Any] = {
        name: tidy(value) for name, value in given(options, *_KEYWORDS).items()
    }
    roles = [keywords[role] for role in _ROLES if role in keywords]
    if options.truncated:
        keywords["truncated"] = [tidy(e) if isinstance(e, str) else e for e in options.truncated]
        roles += [end for end in keywords["truncated"] if isinstance(end, str)]
    keywords["family"] = _read_family(options)
    # A parameter on the left is no column.
    formulas = list(formulas_by_parameter(texts, family_named(keywords["family"])).values())
    names, labels = formula_columns(*formulas)
    cluster = _cluster(options)
    orders = [_read_levels(tidy(text), names) for text in options.levels or []]
    labels |= {name: [] for name in cluster if name not in names}
    labels |= {name: [as_written(level) for level in order] for name, order in orders}
    table = _read(options, [*names, *roles, *labels], labels)
    used = [*chain(*(design_columns(text, list(table)) for text in formulas)), *roles, *cluster]
    _explain_marks(table, used, options.missing == "drop")
    for name, order in orders:
        _order_levels(table, name, order)
    model = sp.Regression(
        texts if len(texts) > 1 else texts[0],
        table if rows is None else table.iloc[rows],
        prior=_read_priors(options.prior or []),
        **keywords,
    )
    _report_dropped(model.design.dropped)
    return model


def load_sample(options: Namespace) -> tuple[np.ndarray, np.ndarray | None]:
    """The numbers of each `--column`, and their labels in `--cluster` if that was given."""
    refuse(options, sorted({*MODEL_OPTIONS} - {"missing"}), "--column is taken without a model")
    texts, cluster = [tidy(text) for text in options.column], _cluster(options)
    pieces = {text: [tidy(name) for name in text.split(",")] for text in texts}
    wanted = [*texts, *chain(*pieces.values())]
    table = _read(options, wanted + cluster, {name: [] for name in cluster if name not in wanted})
    columns = [name for text in texts for name in ([text] if text in table else pieces[text])]
    require_columns(columns + cluster, list(table))
    _explain_marks(table, cluster, options.missing == "drop")
    kept = Columns(table, columns + cluster, drop=options.missing == "drop", predicting=False)
    _report_dropped(kept.dropped)
    values = np.column_stack([as_numbers(kept.numbers(name), name) for name in columns])
    clusters = kept.labels(cluster[0]).per_row() if cluster else None
    return values if len(columns) > 1 else values[:, 0], clusters


def load_new_rows(options: Namespace, fit: xr.DataTree) -> pd.DataFrame:
    """The rows to predict, with labels read as the fit knows them."""
    names, labels = fitted_columns(fit)
    table = _read(options, names, labels)
    _explain_marks(table, names, drop=False)
    return table


def eight_schools() -> Any:
    """The effects of coaching on test scores in eight schools (Rubin 1981)."""
    return sp.Hierarchical(
        [28, 8, -3, 7, -1, 1, 18, 12],
        "normal",
        groups=list("ABCDEFGH"),
        sigma=[15, 10, 16, 11, 9, 11, 10, 18],
        prior={"mu": sp.Prior("Normal", mu=0, sigma=5), "tau": sp.Prior("HalfCauchy", beta=5)},
    )


def _read(options: Namespace, names: list[str], labels: KnownLevels) -> pd.DataFrame:
    written = TableOptions(**given(options, *_TABLE_OPTIONS))
    return read_table(options.source, written, names, labels)


def _cluster(options: Namespace) -> list[str]:
    name = vars(options).get("cluster")
    return [] if name is None else [tidy(name)]


def _explain_marks(table: pd.DataFrame, used: list[str], drop: bool) -> None:
    """NA among words is a gap to R and Namibia to others, so say how to have it the other way."""
    for name, mark in table.attrs.get("marks", {}).items():
        if name in used and (gaps := np.flatnonzero(table[name].isna())).size:
            message = (
                f"{name} is missing in {name_rows(gaps)}, since {mark!r} marks a gap. If {mark} is "
                "a level, give --na '' so that only empty cells are gaps."
            )
            if not drop:
                raise DataError(f"{message} If not, remove those rows, or fit with --missing drop.")
            warn(message, ModelWarning)


def load_labels(options: Namespace, name: str, model: Any) -> Any:
    """A column of labels, in the rows of the table that `model` was fitted to."""
    table = _read(options, [name], {name: []})
    require_columns([name], list(table))
    return table[name].loc[model.data.index[model.design.rows]]


def _report_dropped(count: int) -> None:
    if count:
        warn(f"Rows dropped for missing values: {count:,}.", ModelWarning)


def _run_model_file(path: Path) -> Any:
    path.stat()  # an absent file is not an error in the file
    sys.path.insert(0, str(path.resolve().parent))  # as for `python model.py`
    try:
        with command_line_advice(False):  # the file states its options in Python
            namespace = runpy.run_path(str(path))
    except (Exception, SystemExit) as error:
        steps = traceback.extract_tb(error.__traceback__)
        lines = [f", line {step.lineno}" for step in steps if step.filename == str(path)]
        raise ModelError(f"{path}{''.join(lines[-1:])}: {type(error).__name__}: {error}") from error
    if "model" not in namespace:
        raise ModelError(f"{path} must define `model`, a template or a pm.Model, at its top level.")
    return namespace["model"]


def _read_levels(text: str, names: list[str]) -> tuple[str, list[str]]:
    """The column that `--levels` names, or else the response, and its levels in order."""
    name, _, listed = map(str.strip, text.partition("="))
    # Levels may hold the sign too, as in <=5,>5.
    if not (listed and (name in names or (re.fullmatch("[^,<>]+", name) and "=" not in listed))):
        name, listed = "".join(names[:1]), text
    return name, [tidy_label(level) for level in split_list(listed)]


def _order_levels(table: pd.DataFrame, name: str, order: list[str]) -> None:
    """Make the column an ordered Categorical."""
    require_columns([name], list(table))
    codes, levels = labels_with_gaps(table[name], name)
    found = [tidy_label(level) for level in levels]
    if len(set(order)) < len(order) or not set(found) <= set(order):
        raise DataError(f"--levels must list each level of {name} once: {found[:20]}, not {order}.")
    ranks = np.array([*map(order.index, found), -1])
    table[name] = pd.Categorical.from_codes(ranks[codes], order, ordered=True)


def _read_family(options: Namespace) -> Any:
    """A name, or a `Family` from text such as `StudentT(mu=identity, sigma=log, nu=4)`."""
    if "(" not in (text := tidy(FAMILIES[0] if options.family is None else options.family)):
        return text
    call = re.fullmatch(r"(\w+)\((\w+=[-\w.]+(?:,\w+=[-\w.]+)*)\)", re.sub(r"[\s'\"]", "", text))
    if call is None:
        raise ModelError(f"Write the family {text!r} like Gumbel(mu=identity, beta=log).")
    stated = dict(pair.split("=") for pair in call[2].split(","))
    fixed = {name: float(word) for name, word in stated.items() if spells_number([word])[0]}
    links = {name: word for name, word in stated.items() if name not in fixed}
    return sp.Family(call[1], links, fixed)


def _read_priors(texts: list[str]) -> Any:
    """`prior=` from one bare prior, or from statements such as `beta[x]=Normal(mu=0, sigma=1)`."""
    priors: dict[str, Any] = {}
    for text in map(tidy, texts):
        statement = re.fullmatch(r"([^=~(\[]+?)(?:\[(.+)\])?\s*[=~]\s*(\w+(?:\(.*\))?)", text)
        if statement is None and len(texts) == 1:
            return _read_prior(text)
        if statement is None:
            raise ModelError(f"Each of several priors must name its variable, as in beta={text}.")
        variable, term, prior = statement.groups()
        target = priors if term is None else priors.setdefault(variable, {})
        if not isinstance(target, dict) or (term or variable) in target:
            raise ModelError(f"--prior covers {variable} twice. Give one for all, or one a term.")
        target[term or variable] = _read_prior(prior)
    return priors or None


def _read_prior(text: str) -> Any:
    """`flat`, or a name with literal keywords. The text is parsed and never run."""
    if text.isidentifier():
        return text if text.islower() else sp.Prior(text)
    try:
        call: Any = ast.parse(text, mode="eval").body
        name, positional = call.func.id, call.args
        keywords = {item.arg: ast.literal_eval(item.value) for item in call.keywords}
    except (SyntaxError, ValueError, AttributeError):
        positional = True
    if positional:
        raise ModelError(f"Write the prior {text!r} with keywords, like Normal(mu=0, sigma=2.5).")
    return sp.Prior(name, **keywords)
