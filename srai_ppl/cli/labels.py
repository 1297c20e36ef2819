"""Which of a file's columns a model uses, and which of those hold labels.

A file can't say whether 1.10 is a number or a label. The formula, or the saved fit, can.
"""

import re
from collections.abc import Iterator
from itertools import chain

import xarray as xr

from srai_ppl.data.contrasts import column_of, read_factor_call
from srai_ppl.data.formula import Formula, read_formula
from srai_ppl.data.syntax import Call, Chain, Constant, Name, Node, children, names_in
from srai_ppl.data.values import Label
from srai_ppl.errors import ModelError
from srai_ppl.frontends.predictors import predictor_for
from srai_ppl.frontends.regression.predictor import RegressionPredictor
from srai_ppl.frontends.units.predictor import KEYWORDS

type KnownLevels = dict[str, list[Label]]


def formula_columns(*texts: str) -> tuple[list[str], KnownLevels]:
    """The columns that formulas name, and those used only as labels, with any levels they name."""
    uses: dict[str, list] = {}
    try:
        formulas = [read_formula(text, []) for text in texts]
        for name, levels in chain(*map(_formula_uses, formulas)):
            uses.setdefault(name, []).append(levels)
    except ModelError:
        return [], {}  # it is reported later, when the table's columns can improve the advice
    labels = {
        name: list(chain(*found))
        for name, found in uses.items()
        if [] in found and None not in found
    }
    return [name for formula in formulas for name in formula.mentioned], labels


def fitted_columns(fit: xr.DataTree) -> tuple[list[str], KnownLevels]:
    """The columns that a fit needs in new rows, and those whose levels it knows as text."""
    predictor = predictor_for(fit)
    if not isinstance(predictor, RegressionPredictor):
        units = predictor.units.levels or []
        return list(KEYWORDS), {"groups": units} if _has_text(units) else {}
    recipes = predictor.recipes.values()
    labels = formula_columns(*(recipe.formula for recipe in recipes))[1]
    learnt = [recipe.learnt.levels for recipe in recipes]
    for node, levels in chain(*map(_fitted_levels, predictor.formulas, learnt)):
        if name := column_of(node):
            labels.setdefault(name, []).extend(levels)
    names = [*predictor.predictor_columns, *predictor.columns.values()]
    return names, {
        name: list(map(str, levels)) for name, levels in labels.items() if _has_text(levels)
    }


def as_written(level: Label) -> Label:
    """The number that `level` spells, if Python would write it so; otherwise `level`."""
    if not isinstance(level, str) or not re.fullmatch(r"-?(0|[1-9]\d*)(\.\d*[1-9])?", level):
        return level
    return float(level) if "." in level else int(level)


def _formula_uses(formula: Formula) -> Iterator[tuple[str, list[Label] | None]]:
    if not read_factor_call(formula.response):  # numbers give an ordinal response its order
        yield from _uses(formula.response)
    for node in [node for term in formula.all_terms for node in term] + formula.offsets:
        yield from _uses(node)
    for node in (node for group in formula.groups for node in group.grouping):
        yield from _uses(node, [])


def _uses(
    node: Node, levels: list[Label] | None = None
) -> Iterator[tuple[str, list[Label] | None]]:
    """Each column under `node`: with [] as labels, with None as it stands, or with named levels."""
    match node:
        case Name():
            yield node.text, levels
        case Call() if call := read_factor_call(node):
            yield from _uses(call.variable, [])
            named = [part for part in (call.levels, call.reference) if part is not None]
            yield from _uses(call.variable, _constants(named))
        case Chain(rest=(("==" | "!=" | "%in%", other),)) if not names_in(other):
            yield from _uses(node.first, compared := _constants([other]))
            if _has_text(compared):
                yield from _uses(node.first, [])
        case _:
            for child in children(node):
                yield from _uses(child)


def _constants(nodes: list[Node]) -> list[Label]:
    own: list[Label] = [node.value for node in nodes if isinstance(node, Constant)]
    return own + [level for node in nodes for level in _constants(children(node))]


def _fitted_levels(formula: Formula, learnt: KnownLevels) -> Iterator[tuple[Node, list[Label]]]:
    """Each categorical variable with its levels, from a recipe, which files them by their text."""
    for node in (node for term in formula.all_terms for node in term):
        levels = learnt.get(str(node), [])
        # A bare column whose levels spell numbers got them from --levels, and was read as numbers.
        yield node, [as_written(x) for x in levels] if isinstance(node, Name) else levels
    for grouping in (group.grouping for group in formula.groups):
        levels = learnt.get("| " + ":".join(map(str, grouping)), [])
        if len(grouping) == 1:
            yield grouping[0], levels
            continue
        # The first release kept only the joined labels, such as "7:a".
        joined = [str(level).split(":") for level in levels]
        for place, node in enumerate(grouping):
            split = [as_written(parts[place]) for parts in joined if place < len(parts)]
            yield node, learnt.get(f"|: {node}", split)


def _has_text(levels: list[Label]) -> bool:
    return any(isinstance(level, str) for level in levels)
