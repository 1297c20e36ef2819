"""A formula and a table to the arrays of a regression, and the recipe that does it for new rows."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from srai_ppl.alerts import option
from srai_ppl.data.censoring import OPTIONAL_IN_NEW_ROWS, with_open_bounds, with_plain_bounds
from srai_ppl.data.columns import Columns, Labels, require_columns
from srai_ppl.data.crossing import first_of_each_cell
from srai_ppl.data.expressions import Evaluator, Learnt, label_of
from srai_ppl.data.factors import Factor, build_factors
from srai_ppl.data.formula import Formula, read_formula
from srai_ppl.data.layout import match_columns
from srai_ppl.data.limits import check_limit
from srai_ppl.data.matrix import design_matrix
from srai_ppl.data.response import CODES_KEY, LEVELS_KEY, ORDERED, RESPONSES, read_response
from srai_ppl.data.syntax import Name, Node, names_in, parse
from srai_ppl.data.terms import TermColumns, find_columns, parameter_key
from srai_ppl.data.values import Label, as_frame, one_of
from srai_ppl.errors import DataError, ModelError

__all__ = [
    "Design", "Factor", "Recipe", "TermColumns", "build_design", "design_columns", "find_columns",
    "parameter_key",
]  # fmt: skip

_FORMAT = 2  # format 1 had no cells or columns


@dataclass(frozen=True, eq=False)
class Design:
    """The arrays of a regression. None of them shares memory with the user's table."""

    y: np.ndarray  # empty for new rows without a response
    response: str
    response_levels: list[Label] | None  # what y = 0, 1, … stand for, or the columns of counts
    X: np.ndarray
    terms: list[str]  # the label of each column; `find_columns` looks a name up among them
    term_columns: tuple[TermColumns, ...]  # each term of the formula, with its columns
    factors: tuple[Factor, ...]
    offset: np.ndarray | None
    trials: str | None  # what a binomial response's trials are called
    columns: dict[str, np.ndarray]  # by role, such as "trials"
    rows: np.ndarray  # positions of the kept rows in the table
    dropped: int  # rows left out for a missing value, not counting wholly empty ones
    recipe: "Recipe"


@dataclass(frozen=True)
class Recipe:
    """A formula with all that it learnt from the training rows: levels, cells and scales."""

    formula: str
    dot: list[str]
    response_kind: str
    missing: str
    learnt: Learnt

    @property
    def response_levels(self) -> list[Label] | None:
        """What y = 0, 1, … stand for if the response has levels, or the columns of counts."""
        return self.learnt.levels.get(LEVELS_KEY)

    @property
    def response_codes(self) -> np.ndarray | None:
        """What results call the levels 0, 1, … of y: just that, unless other codes were learnt."""
        if self.response_kind not in (*ORDERED, "nominal"):
            return None
        return np.array(self.learnt.levels.get(CODES_KEY, range(len(self.response_levels or ()))))

    def apply(
        self, data: Any, *, columns: Mapping[str, Any] | None = None, with_response: bool = False
    ) -> Design:
        """The design of other rows, each coded as it would have been among the training rows.

        An unseen level of a fixed term is an error. An unseen group gets the next free code.
        Gaps are an error, unless the rows have a response and training dropped gaps too.
        """
        formula = read_formula(self.formula, self.dot)
        roles = _roles(columns)
        frame = match_columns(as_frame(data), [*formula.columns(), *roles.values()])
        return _assemble(self, formula, frame, roles, False, with_response)

    def first_of_each_cell(self, frame: pd.DataFrame) -> np.ndarray:
        """The positions of a few complete rows, which hold every cell of every interaction."""
        formula = read_formula(self.formula, self.dot)
        columns = Columns(frame, formula.columns(), drop=True, predicting=False)
        evaluator, rows = Evaluator(columns, self.learnt, False), {0}
        for term in formula.terms:
            if factors := [v for v in map(evaluator.predictor, term) if isinstance(v, Labels)]:
                rows.update(first_of_each_cell(factors).tolist())
        return columns.rows[sorted(rows)]

    def to_json(self) -> str:
        """The recipe as text, in the format that saved fits hold."""
        return json.dumps(
            {
                "format": _FORMAT,
                "formula": self.formula,
                "dot": self.dot,
                "response": self.response_kind,
                "missing": self.missing,
                "levels": self.learnt.levels,
                "constants": self.learnt.constants,
                "cells": self.learnt.cells,
                "columns": self.learnt.columns,
            }
        )

    @classmethod
    def from_json(cls, text: str) -> "Recipe":
        """The recipe that `to_json` wrote."""
        try:
            saved = json.loads(text)
        except (TypeError, ValueError, RecursionError) as error:
            raise DataError(f"The saved formula is damaged: {error}.") from None
        match saved:
            case {"format": int(version)} if version > _FORMAT:
                raise DataError("The formula was saved by a later release. Upgrade srai-ppl.")
            case {
                "formula": str(formula),
                "dot": dot,
                "response": str(kind),
                "missing": str(missing),
                "levels": dict(levels),
                "constants": dict(constants),
            } if (
                kind in RESPONSES
                and _is_list_of(dot, str)
                and all(item and _is_list_of(item, str | int | float) for item in levels.values())
                and all(_is_list_of(item, float) for item in constants.values())
            ):
                cells, columns = (_read_cells(saved.get(key, {})) for key in ("cells", "columns"))
                return cls(formula, dot, kind, missing, Learnt(levels, constants, cells, columns))
        raise DataError("The saved formula is damaged: a field is absent or of the wrong type.")


def build_design(
    formula: str,
    data: Any,
    *,
    columns: Mapping[str, Any] | None = None,
    missing: str = "raise",
    response: str = "numeric",
) -> Design:
    """Evaluate `formula` on the table `data`.

    `columns` maps roles to further numeric columns, as in `{"trials": "n"}`. With
    `missing="drop"`, a row with a gap in any used column is left out of every array, as a row of
    zero weight always is. A `"binary"` response is 0 and 1, or two levels of which the second is
    the success. An `"ordinal"` one becomes 0, …, K − 1, and its design has no Intercept column.
    `"stages"` keep it. A `"nominal"` one also needs no order. `"counts"` are `cbind(a, b, c)`.
    """
    one_of(missing, ("raise", "drop"), "missing")
    one_of(response, RESPONSES, "response")
    roles = _roles(columns)
    frame = _as_spelt(as_frame(data), formula, roles)
    parsed = _read(formula, _names(frame), roles.values())
    if parsed.trials is not None and parsed.response is parsed.left and response != "counts":
        raise ModelError(
            f"{parsed.left} holds counts in categories, so it needs "
            f"{option('family', 'multinomial')}."
        )
    if parsed.trials is not None and (response not in ("numeric", "counts") or "trials" in roles):
        raise ModelError(
            "The left side of the formula states the trials, so it needs "
            f"{option('family', 'binomial')}, and no {option('trials')}."
        )
    recipe = Recipe(formula, parsed.dot, response, missing, Learnt())
    return _assemble(recipe, parsed, frame, roles, True, True)


def design_columns(formula: str, names: Sequence[str] | None = None) -> list[str]:
    """The columns that `formula` uses, the response first. A `.` needs the table's `names`."""
    return (read_formula(formula) if names is None else _read(formula, list(names))).columns()


def _as_spelt(frame: pd.DataFrame, formula: str, roles: dict[str, str]) -> pd.DataFrame:
    """`frame` with the model's spelling of any column whose name differs only in case."""
    try:
        names = [name for side in parse(formula) for name in names_in(side)]
    except ModelError:
        return frame  # `_read` reports it, with advice that needs the columns
    return match_columns(frame, [*names, *roles.values()])


def _read(formula: str, names: list[str], reserved: Collection[str] = ()) -> Formula:
    """The formula of a table. If it fails, a name that lacks its backticks is the likely cause."""
    try:
        parsed = read_formula(formula, names, reserved)
        require_columns(dict.fromkeys(parsed.mentioned), names)
    except (DataError, ModelError) as error:
        unquoted = re.sub("`[^`]*`", "`", str(formula))
        for name in sorted(names, key=len, reverse=True):
            if name in unquoted and str(Name(name)) != name and any(map(str.isalpha, name)):
                raise type(error)(
                    f"The column {name!r} has spaces or signs in its name, so a formula needs it "
                    f"in backticks: {Name(name)}. {error}"
                ) from None
        raise
    return parsed


def _assemble(
    recipe: Recipe,
    formula: Formula,
    frame: pd.DataFrame,
    roles: dict[str, str],
    training: bool,
    with_response: bool,
) -> Design:
    if not with_response:
        absent = [r for r in OPTIONAL_IN_NEW_ROWS if roles.get(r) not in _names(frame)]
        roles = {role: name for role, name in roles.items() if role not in absent}
    by_role = _role_variables(formula, roles, _names(frame), with_response)
    used = formula.columns(with_response) + [n for node in by_role.values() for n in names_in(node)]
    require_columns(dict.fromkeys(used), _names(frame))
    if len(frame) == 0:
        raise DataError("The data have no rows.")
    check_limit("rows", len(frame))
    drop = with_response and recipe.missing == "drop"
    columns = Columns(
        with_plain_bounds(frame, roles), used, drop=drop, predicting=not with_response
    )
    if with_response:
        _leave_out_weightless(columns, roles)
    for name in used if training else ():
        columns.warn_of_respellings(name)
    evaluator = Evaluator(columns, recipe.learnt, training)
    for role, node in by_role.items():
        if training and (role == "trials" or role.endswith("_weights")):
            sizes = evaluator.weights * evaluator.numbers(node)
            if sizes.min() >= 0 and sizes.any():  # or else they are refused, with the reason
                evaluator.weights = sizes
    kind = recipe.response_kind
    response = formula.left if kind == "counts" else formula.response
    y = read_response(response, kind, evaluator) if with_response else np.empty(0)
    matrix, terms, term_columns = design_matrix(
        formula.terms, evaluator, implicit_intercept=kind == "ordinal"
    )
    offsets = [evaluator.numbers(node) for node in formula.offsets]
    return Design(
        y=y,
        response=label_of(response),
        response_levels=recipe.response_levels,
        X=matrix,
        terms=terms,
        term_columns=term_columns,
        factors=build_factors(formula, evaluator),
        offset=np.sum(offsets, axis=0) if offsets else None,
        trials=label_of(by_role["trials"]) if "trials" in by_role else None,
        columns=with_open_bounds({role: evaluator.numbers(node) for role, node in by_role.items()}),
        rows=columns.rows,
        dropped=columns.dropped,
        recipe=recipe,
    )


def _role_variables(
    formula: Formula, roles: dict[str, str], names: list[str], with_response: bool
) -> dict[str, Node]:
    """Each role's column, or the formula's own trials. New rows without those are one trial."""
    variables: dict[str, Node] = {role: Name(name) for role, name in roles.items()}
    if formula.trials is not None:
        variables.pop("trials", None)
        if with_response or ("trials" in roles and set(names_in(formula.trials)) <= set(names)):
            variables["trials"] = formula.trials
    return variables


def _leave_out_weightless(columns: Columns, roles: dict[str, str]) -> None:
    """A row that weighs nothing must bring no level, cell or centre to the design."""
    for role, name in roles.items():
        if role.endswith("_weights"):
            weighs = columns.numbers(name) != 0
            if weighs.any() and not weighs.all():
                columns.keep(weighs)


def _roles(columns: Mapping[str, Any] | None) -> dict[str, str]:
    roles = {role: name for role, name in (columns or {}).items() if name is not None}
    for role, name in roles.items():
        if not isinstance(name, str):
            raise ModelError(
                f"{role} must name a column of the data, not be {type(name).__name__}. Add the "
                f"values to the table first, as in data.assign({role}=values), and give that name."
            )
    return roles


def _names(frame: pd.DataFrame) -> list[str]:
    return [str(key) for key in frame.columns.tolist()]


def _read_cells(saved: Any) -> dict[str, list[tuple[int, ...]]]:
    if not isinstance(saved, dict) or not all(
        _is_list_of(cells, list) and all(_is_list_of(cell, int) for cell in cells)
        for cells in saved.values()
    ):
        raise DataError("The saved formula is damaged: its cells are not lists of whole numbers.")
    return {key: list(map(tuple, cells)) for key, cells in saved.items()}


def _is_list_of(items: Any, kind: Any) -> bool:
    return isinstance(items, list) and all(isinstance(item, kind) for item in items)
