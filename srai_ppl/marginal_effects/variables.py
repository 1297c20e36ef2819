"""How a model's columns enter its formula, and the values to which they may be set."""

from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from srai_ppl.alerts import advice
from srai_ppl.data.contrasts import column_of, read_factor_call
from srai_ppl.data.functions import CONDITIONS, usual_name
from srai_ppl.data.levels import match_levels, show_levels, tidy_label
from srai_ppl.data.syntax import Call, Chain, Node, Unary, children, names_in
from srai_ppl.data.values import Label, as_labels, as_numbers
from srai_ppl.errors import DataError, ModelError
from srai_ppl.marginal_effects.sources import Source

GRID_POINTS = 40
_JUMPING_OPERATORS = {*CONDITIONS, "%%", "%", "%/%", "//"}
_JUMPING_FUNCTIONS = {"sign", "floor", "ceil", "trunc", "round", "mod", "as.integer", "as.logical"}


class Variables:
    """The columns on which the expected response depends.

    Attributes:
        names: All of them: the formula's, and any exposure or trials.
        predictors: Those in the formula's terms, which leaves out groupings and offsets.
        levels: The levels of each that is a factor or a grouping, the reference first.
        groupings: Those that say which group a row is in, perhaps among other uses.
    """

    def __init__(self, source: Source, table: pd.DataFrame) -> None:
        predictor, self.tables = source.predictor, (source.table, table)
        sizes = [name for role, name in source.roles.items() if role in ("exposure", "trials")]
        self.names = list(dict.fromkeys([*predictor.predictor_columns, *sizes]))
        groups = [group for formula in predictor.formulas for group in formula.groups]
        terms = [term for formula in predictor.formulas for term in formula.all_terms]
        self.nodes = [node for term in terms for node in term]
        self.predictors = list(dict.fromkeys(n for node in self.nodes for n in names_in(node)))
        self.nodes += [node for formula in predictor.formulas for node in formula.offsets]
        self.groupings = {n for group in groups for node in group.grouping for n in names_in(node)}

        learnt = {
            key: levels
            for each in predictor.recipes.values()
            for key, levels in each.learnt.levels.items()
        }
        keyed = [(node, str(node)) for node in self.nodes]
        for node in (node for group in groups for node in group.grouping):
            if column_of(node) in predictor.grouping_columns:
                keyed += [(node, f"| {node}"), (node, f"|: {node}")]
        self.levels: dict[str, list[Label]] = {}
        for node, key in keyed:
            if (name := column_of(node)) and key in learnt:
                self.levels.setdefault(name, learnt[key])
        for name in self.names:  # labels that are only compared, as in I(g == "a")
            column = self._column(name)
            if name not in self.levels and column is not None and _holds_labels(column):
                self.levels[name] = as_labels(column.dropna(), name)[1]

    def require(self, name: object, argument: str) -> str:
        """`name`, if it is one of the model's columns."""
        if isinstance(name, str) and name in self.names:
            return name
        inside = [names_in(node) for node in self.nodes if str(node) == name]
        close = inside[0] if inside else get_close_matches(str(name), self.names, n=1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise ModelError(
            f"{argument} must name a column that the model predicts from, not {name!r}.{hint} "
            f"Those are {show_levels(self.names) or 'none'}."
        )

    def settings(self, at: object) -> dict[str, list[Any]]:
        """The argument `at` as each column's values. A bare name stands for its whole range."""
        if at is None:
            return {}
        if not isinstance(at, Mapping):
            at = dict.fromkeys(as_names(at, "at"))
        return {
            self.require(name, "at"): self.range(name)
            if given is None
            else self.values(name, given)
            for name, given in at.items()
        }

    def values(self, name: str, given: Any) -> list[Any]:
        """The given values of a column, checked, with a factor's as the model spells them."""
        if name not in self.levels:
            numbers = as_numbers(given, name).tolist()
            return [int(x) if x.is_integer() and abs(x) < 2**53 else x for x in numbers]
        codes, labels = as_labels(given, name)
        known = self.levels[name]
        places = match_levels(labels, known, tidy_label)
        if -1 in places:
            raise DataError(
                f"{name} has no level {labels[places.index(-1)]!r}. It has {show_levels(known)}."
            )
        return [known[places[code]] for code in codes]

    def require_slope(self, name: str) -> None:
        """Refuse a number with which the expected response jumps, since a slope would miss that."""
        for node in self.nodes:
            if any(name in names_in(part) for part in _jumping_parts(node)):
                raise ModelError(
                    f"{name} enters the model through {node}, which can jump, so it has no change "
                    f"per unit. Give two values to compare, as in {values_option(1, 2)}."
                )

    def _column(self, name: str) -> pd.Series | None:
        return next((table[name] for table in self.tables if name in table), None)

    def range(self, name: str, points: int = GRID_POINTS) -> list[Any]:
        """A factor's levels, or at most `points` values that span a number's."""
        if name in self.levels:
            return self.levels[name]
        if (column := self._column(name)) is None:
            raise DataError(
                f"This result doesn't hold {name}. Give its values, or the rows as data=."
            )
        seen = np.unique(as_numbers(column, name))
        if len(seen) <= points:
            return self.values(name, seen)
        grid, step = np.linspace(seen[0], seen[-1], points, retstep=True)
        grid[1:-1] = grid[1:-1].round(1 - int(np.floor(np.log10(step))))  # labels that read well
        return self.values(name, grid)


def values_option(first: int, second: int) -> str:
    """How a message asks for two values, in Python or on the command line."""
    return advice(f"values=({first}, {second})", f"--values {first},{second}")


def as_names(names: object, argument: str) -> list[str]:
    """One column's name, or several, as a list."""
    listed = [] if names is None else [names]
    if isinstance(names, Iterable) and not isinstance(names, str):
        listed = list(names)
    if not all(isinstance(name, str) for name in listed):
        raise ModelError(f"{argument} must name columns, but is {names!r:.60}.")
    return list(dict.fromkeys(map(str, listed)))


def _holds_labels(column: pd.Series) -> bool:
    return pd.api.types.infer_dtype(column) in ("string", "categorical", "boolean")


def _jumping_parts(node: Node) -> Iterator[Node]:
    match node:
        case Chain() if any(operator in _JUMPING_OPERATORS for operator, _ in node.rest):
            yield node
        case Unary(operator="!"):
            yield node
        case Call() if usual_name(node.function) in _JUMPING_FUNCTIONS or read_factor_call(node):
            yield node
        case _:
            for child in children(node):
                yield from _jumping_parts(child)
