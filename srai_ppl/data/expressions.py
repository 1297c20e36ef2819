"""The variables of a formula, computed from a fixed list of operators and functions."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from srai_ppl.data.columns import Columns, Labels
from srai_ppl.data.contrasts import FACTOR_FUNCTIONS, listed_levels, read_factor_call
from srai_ppl.data.functions import (
    CONDITIONS,
    ELEMENTWISE,
    OPERATORS,
    PREFIXES,
    STATISTICS,
    apply,
    usual_name,
)
from srai_ppl.data.levels import match_levels, show_levels, tidy_label, warn_of_respelling
from srai_ppl.data.limits import check_limit
from srai_ppl.data.polynomials import learn_polynomials, orthogonal_polynomials
from srai_ppl.data.syntax import Call, Chain, Constant, Name, Node, Unary, call_with, children
from srai_ppl.data.values import Label, as_labels, as_whole, require, spells_number
from srai_ppl.errors import DataError, ModelError

BASES = ("poly", "bs", "ns", "s")


@dataclass(frozen=True)
class Learnt:
    """What the training rows fixed, by the text of the expression that it belongs to."""

    levels: dict[str, list[Label]] = field(default_factory=dict)  # whatever has them is a factor
    constants: dict[str, list[float]] = field(default_factory=dict)
    # For an interaction of factors, unless it has them all: the cells seen, and the columns kept.
    cells: dict[str, list[tuple[int, ...]]] = field(default_factory=dict)
    columns: dict[str, list[tuple[int, ...]]] = field(default_factory=dict)


def label_of(node: Node) -> str:
    """How a variable appears in results: without backticks, and `C(g)` as `g`."""
    if call := read_factor_call(node):
        return label_of(call.variable)
    return node.text if isinstance(node, Name) else str(node)


def makes_labels(node: Node) -> bool:
    """Whether `node` is `C(...)`, under any of its names, or an `ifelse` between texts."""
    if not isinstance(node, Call):
        return False
    if usual_name(node.function) == "ifelse":
        return any(_is_text(branch) or makes_labels(branch) for branch in children(node)[1:])
    return node.function in FACTOR_FUNCTIONS


class Evaluator:
    """Computes variables on some rows. Training rows fill `learnt`; other rows only read it."""

    def __init__(self, columns: Columns, learnt: Learnt, training: bool) -> None:
        self.columns, self.learnt, self.training = columns, learnt, training
        self.size = len(columns.rows)
        self.weights = np.ones(self.size)  # how many observations a training row stands for

    def predictor(self, node: Node) -> np.ndarray | Labels:
        """A vector of numbers, a matrix of them for `poly`, or labels with the training levels."""
        if isinstance(node, Call) and node.function == "poly":
            return call_with(self._poly, node)
        if self.training and self._is_boolean(node):
            labels = Labels(self.numbers(node).astype(np.int64), [False, True])
            return self.recode(labels, str(node), label_of(node))
        if isinstance(node, Name) and self.training and self.columns.is_categorical(node.text):
            self.columns.require_plainly_categorical(node.text)
        elif not (makes_labels(node) or str(node) in self.learnt.levels):
            return self.numbers(node)
        return self.recode(self.labels(node), str(node), label_of(node))

    def numbers(self, node: Node) -> np.ndarray:
        """A finite number for each row."""
        with np.errstate(all="ignore"):
            values = self._evaluate(node)
        values = values if np.ndim(values) else np.full(self.size, values)
        require(np.isfinite(values), values, label_of(node), "must be finite", self.columns.rows)
        return values

    def labels(self, node: Node) -> Labels:
        """A label for each row, with the levels that these rows hold."""
        if isinstance(node, Name):
            return self.columns.labels(node.text)
        if call := read_factor_call(node):
            labels = self.labels(call.variable)
            return call.ordered(labels) if self.training else labels
        if isinstance(node, Call) and makes_labels(node):
            return call_with(self._choose_labels, node)
        return Labels(*as_labels(self.numbers(node), str(node)))

    def recode(self, labels: Labels, key: str, name: str, *, extend: bool = False) -> Labels:
        """`labels` with the training levels. Unseen ones are an error, or follow if `extend`."""
        if self.training:
            self.learnt.levels[key] = list(labels.levels)
            return labels
        return self._matched(labels, _recall(self.learnt.levels, key), name, extend=extend)

    @staticmethod
    def _matched(labels: Labels, known: list[Label], name: str, *, extend: bool = False) -> Labels:
        codes = np.array(match_levels(labels.levels, known, tidy_label), dtype=np.int64)
        unseen = [level for level, code in zip(labels.levels, codes, strict=True) if code < 0]
        if unseen and not extend:
            raise DataError(
                f"{name} has levels that the model has not seen: {show_levels(unseen)}. "
                f"It was fitted to {show_levels(known)}."
            )
        if unseen:
            warn_of_respelling(name, unseen, "or the second is predicted as a new group", known)
        codes[codes < 0] = len(known) + np.arange(len(unseen))
        return Labels(codes[labels.codes], known + unseen)

    def _is_boolean(self, node: Node) -> bool:
        match node:
            case Name():
                return self.columns.is_boolean(node.text)
            case Call(function="" | "I", arguments=(inner,)):
                return self._is_boolean(inner)
            case Unary():
                return node.operator in CONDITIONS
            case Chain():
                return node.rest[-1][0] in CONDITIONS
        return isinstance(node, Call) and node.function == "as.logical"

    def _evaluate(self, node: Node) -> Any:
        match node:
            case Name():
                return self.columns.numbers(node.text)
            case Constant(value=float()):
                return np.float64(node.value)
            case Unary():
                return apply(PREFIXES[node.operator], self._evaluate(node.operand))
            case Chain(rest=((("==" | "!=" | "%in%") as operator, other),)):
                return self._match(node.first, operator, other)
            case Chain() if all(operator in OPERATORS for operator, _ in node.rest):
                return self._chain(node)
            case Call():
                return self._function(node)
        raise ModelError(f"{node} is not arithmetic. Quote a column's name with backticks.")

    def _chain(self, chain: Chain) -> Any:
        if chain.operator[0] in "<>=!" and len(chain.rest) > 1:
            raise ModelError(f"{chain} chains comparisons. Join them with &: (a < x) & (x < b).")
        value = self._evaluate(chain.first)
        for operator, operand in chain.rest:
            value = apply(OPERATORS[operator], value, self._evaluate(operand))
        return value

    def _match(self, left: Node, operator: str, right: Node) -> Any:
        """Equality, which unlike the rest of arithmetic also serves labels."""
        if operator != "%in%" and not (isinstance(right, Constant) and isinstance(left, Name)):
            return apply(OPERATORS[operator], self._evaluate(left), self._evaluate(right))
        labels = self.labels(left)
        texts = [str(level) for level in labels.levels] if self.training else []
        listed = list(dict.fromkeys(listed_levels(right, texts)))
        found = np.array(match_levels(labels.levels, listed)) >= 0
        if self.training and not found.any():
            raise DataError(f"{left} is never {right}. It holds {show_levels(labels.levels)}.")
        return (~found if operator == "!=" else found).astype(np.float64)[labels.codes]

    def _function(self, call: Call) -> Any:
        name = usual_name(call.function)
        if name in ELEMENTWISE:
            return call_with(ELEMENTWISE[name], call, self._evaluate)
        others: dict[str, Callable[..., Any]] = {
            **dict.fromkeys(STATISTICS, lambda x: self._statistic(name, x)),
            "center": lambda x: self.numbers(x) - self._statistic("mean", x),
            "scale": self._scale,
            "standardize": lambda x: self._standardised(x, "std"),
            "as.numeric": self._as_numeric,
            "as.integer": lambda x: np.trunc(self._as_numeric(x)),
        }
        if name in others:
            return call_with(others[name], call)
        if name in (*BASES, *FACTOR_FUNCTIONS):
            raise ModelError(f"{call} must stand alone in a term, since it makes several columns.")
        listed = ", ".join(
            sorted([*ELEMENTWISE, *others, *FACTOR_FUNCTIONS, *BASES], key=str.lower)
        )
        raise ModelError(
            f"A formula cannot call {call.function}() here. Its functions are {listed}. "
            "Compute anything else as a column first."
        )

    def _statistic(self, name: str, x: Node) -> Any:
        return self.constants(f"{name}({x})", lambda: [STATISTICS[name](self.numbers(x))], 1)[0]

    def _standardised(self, x: Node, spread: str) -> np.ndarray:
        if self._statistic(spread, x) == 0:
            raise DataError(f"{x} is constant, so it cannot be scaled. Take it out.")
        return (self.numbers(x) - self._statistic("mean", x)) / self._statistic(spread, x)

    def _scale(self, x: Node, center: Node | None = None, scale: Node | None = None) -> np.ndarray:
        if not read_flag(center, "center in scale()", default=True):
            raise ModelError(f"scale() always centres. To divide alone, write I({x} / sd({x})).")
        if read_flag(scale, "scale in scale()", default=True):
            return self._standardised(x, "sd")
        return self.numbers(x) - self._statistic("mean", x)

    def _as_numeric(self, x: Node) -> Any:
        """Numbers, text that spells them, or the positions from 1 of a factor's words."""
        if not (makes_labels(x) or (isinstance(x, Name) and self.columns.is_categorical(x.text))):
            return self._evaluate(x)
        labels, key = self.labels(x), f"# {x}"
        declared = self.columns.declared(x.text) if isinstance(x, Name) else None
        are_words = not spells_number(labels.levels).any()
        if self.training and are_words and (declared is not None or makes_labels(x)):
            self.learnt.levels[key] = stated_levels(x, self.columns) or labels.levels
        if key in self.learnt.levels:
            return 1.0 + self._matched(labels, self.learnt.levels[key], label_of(x)).codes
        rule = "must hold numbers, or be a Categorical"
        ok = spells_number(labels.levels)[labels.codes]
        require(ok, labels.per_row(), label_of(x), rule, self.columns.rows)
        return np.array([float(level) for level in labels.levels])[labels.codes]

    def _choose_labels(self, test: Node, yes: Node, no: Node) -> Labels:
        branches = [
            np.array(node.value, dtype=object)
            if isinstance(node, Constant)
            else self.labels(node).per_row()
            for node in (yes, no)
        ]
        return Labels(*as_labels(np.where(self.numbers(test) != 0, *branches), "ifelse()"))

    def _poly(self, x: Node, degree: Node, raw: Node | None = None) -> np.ndarray:
        values = self.numbers(x)
        count = as_whole(getattr(degree, "value", str(degree)), "The degree of poly()")
        check_limit("columns", count)
        check_limit("cells", count * self.size)
        if read_flag(raw, "raw in poly()", default=False):
            powers = [Constant(float(k), str(k)) for k in range(1, count + 1)]
            base = Call("", (x,))
            return np.column_stack([self.numbers(Chain(base, (("^", k),))) for k in powers])
        recurrence = self.constants(
            f"poly({x}, {count})", lambda: learn_polynomials(values, count, str(x)), 2 * count + 2
        )
        return orthogonal_polynomials(values, recurrence)

    def constants(self, key: str, learn: Callable[[], Any], count: int | None = None) -> np.ndarray:
        """The numbers that `learn` gave on the training rows."""
        if self.training and key not in self.learnt.constants:
            self.learnt.constants[key] = [float(value) for value in learn()]
        values = _recall(self.learnt.constants, key)
        if count is not None and len(values) != count:
            raise DataError(f"The saved formula is damaged: {key} needs {count} constants.")
        return np.array(values)


def stated_levels(node: Node, columns: Columns) -> list[Label] | None:
    """The levels that `levels=` or a Categorical lists, in order, even those that no row holds."""
    if call := read_factor_call(node):
        if call.levels is None:
            return stated_levels(call.variable, columns)
        return [*listed_levels(call.levels, [])]
    declared = columns.declared(node.text) if isinstance(node, Name) else None
    if declared is None:
        return None
    codes, levels = as_labels(declared.categories, label_of(node))
    return [levels[code] for code in codes]


def _is_text(node: Node) -> bool:
    return isinstance(node, Constant) and isinstance(node.value, str)


def read_flag(node: Node | None, name: str, *, default: bool) -> bool:
    if node is None:
        return default
    if not (isinstance(node, Constant) and node.source.upper() in ("TRUE", "FALSE", "0", "1")):
        raise ModelError(f"{name} must be TRUE or FALSE, but is {node}.")
    return bool(node.value)


def _recall[Value](store: dict[str, Value], key: str) -> Value:
    if key not in store:
        raise DataError(f"The saved formula is damaged: it has nothing on {key}.")
    return store[key]
