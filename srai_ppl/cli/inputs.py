"""What the options describe: a table, and a model from a formula or from a Python file."""

import ast
import csv
import re
import runpy
import sys
import traceback
from argparse import Namespace
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import srai_ppl as sp
from srai_ppl.alerts import warn
from srai_ppl.data.columns import Columns, require_columns
from srai_ppl.data.design import design_columns
from srai_ppl.data.levels import tidy, tidy_label
from srai_ppl.data.tables import TableOptions, read_table
from srai_ppl.data.values import as_numbers, labels_with_gaps
from srai_ppl.errors import DataError, ModelError, ModelWarning

_TABLE_OPTIONS = [field.name for field in fields(TableOptions)]
_ROLES = ["trials", "exposure", "precision_weights", "frequency_weights", "survey_weights"]
_KEYWORDS = ["family", "link", "missing", *_ROLES]
_MODEL_OPTIONS = ["formula", "prior", "levels", *_KEYWORDS]


def given(options: Namespace, *names: str) -> dict[str, Any]:
    """Those of the named options that the user gave."""
    return {name: value for name in names if (value := getattr(options, name)) is not None}


def refuse(options: Namespace, names: list[str], reason: str) -> None:
    """Raise if any of these options was given, since it would have no effect."""
    if unused := [f"--{name.replace('_', '-')}" for name in given(options, *names)]:
        raise ModelError(f"Leave out {', '.join(unused)}: {reason}.")


def load_table(options: Namespace) -> pd.DataFrame:
    """The table that the options name."""
    return read_table(options.source, TableOptions(**given(options, *_TABLE_OPTIONS)))


def load_model(options: Namespace) -> Any:
    """The `model` of a Python file, or the regression of a table."""
    if Path(options.source).suffix == ".py":
        refuse(options, _MODEL_OPTIONS + _TABLE_OPTIONS, "a Python file states its own model")
        return _run_model_file(Path(options.source))
    table = load_table(options)
    if options.formula is None:
        raise ModelError(
            f'A table needs a model, such as --formula "y ~ x". Its columns are {list(table)[:20]}.'
        )
    formula = tidy(options.formula)
    for levels in options.levels or []:
        _order_levels(table, tidy(levels), formula)
    keywords = {name: tidy(value) for name, value in given(options, *_KEYWORDS).items()}
    model = sp.Regression(formula, table, prior=_read_priors(options.prior or []), **keywords)
    _report_dropped(model.design.dropped)
    return model


def load_sample(options: Namespace) -> tuple[np.ndarray, np.ndarray | None]:
    """The numbers of each `--column`, and their labels in `--cluster` if that was given."""
    refuse(options, sorted({*_MODEL_OPTIONS} - {"missing"}), "--column is taken without a model")
    table = load_table(options)
    texts = map(tidy, options.column)
    columns = [
        tidy(name) for text in texts for name in ([text] if text in table else text.split(","))
    ]
    names = columns + [tidy(name) for name in given(options, "cluster").values()]
    require_columns(names, list(table))
    kept = Columns(table, names, drop=options.missing == "drop", predicting=False)
    _report_dropped(kept.dropped)
    values = np.column_stack([as_numbers(kept.numbers(name), name) for name in columns])
    cluster = None if options.cluster is None else kept.labels(names[-1]).per_row()
    return values if len(columns) > 1 else values[:, 0], cluster


def eight_schools() -> Any:
    """The effects of coaching on test scores in eight schools (Rubin 1981)."""
    return sp.Hierarchical(
        [28, 8, -3, 7, -1, 1, 18, 12],
        "normal",
        groups=list("ABCDEFGH"),
        sigma=[15, 10, 16, 11, 9, 11, 10, 18],
        prior={"mu": sp.Prior("Normal", mu=0, sigma=5), "tau": sp.Prior("HalfCauchy", beta=5)},
    )


def _report_dropped(count: int) -> None:
    if count:
        warn(f"Rows dropped for missing values: {count:,}.", ModelWarning)


def _run_model_file(path: Path) -> Any:
    path.stat()  # an absent file is not an error in the file
    sys.path.insert(0, str(path.resolve().parent))  # as for `python model.py`
    try:
        namespace = runpy.run_path(str(path))
    except (Exception, SystemExit) as error:
        steps = traceback.extract_tb(error.__traceback__)
        lines = [f", line {step.lineno}" for step in steps if step.filename == str(path)]
        raise ModelError(f"{path}{''.join(lines[-1:])}: {type(error).__name__}: {error}") from error
    if "model" not in namespace:
        raise ModelError(f"{path} must define `model`, a template or a pm.Model, at its top level.")
    return namespace["model"]


def _order_levels(table: pd.DataFrame, text: str, formula: str) -> None:
    """Make an ordered Categorical of the column that `text` names, or else of the response."""
    name, _, listed = map(str.strip, text.partition("="))
    # Levels may hold the sign too, as in <=5,>5.
    if not (listed and (name in table or (name.isidentifier() and "=" not in listed))):
        name, listed = design_columns(formula, list(table))[0], text
    require_columns([name], list(table))
    order = [tidy_label(level) for level in next(csv.reader([listed], skipinitialspace=True))]
    codes, levels = labels_with_gaps(table[name], name)
    found = [tidy_label(level) for level in levels]
    if len(set(order)) < len(order) or not set(found) <= set(order):
        raise DataError(f"--levels must list each level of {name} once: {found[:20]}, not {order}.")
    ranks = np.array([*map(order.index, found), -1])
    table[name] = pd.Categorical.from_codes(ranks[codes], order, ordered=True)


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
