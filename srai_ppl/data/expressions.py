"""The variables of a formula, computed from a fixed list of operators and functions."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from srai_ppl.data.columns import Columns, Labels
from srai_ppl.data.levels import match_levels, tidy_label, warn_of_respelling
from srai_ppl.data.limits import check_limit
from srai_ppl.data.polynomials import learn_polynomials, orthogonal_polynomials
from srai_ppl.data.syntax import Call, Chain, Constant, Name, Node, Unary
from srai_ppl.data.values import Label, as_labels, as_whole, require
from srai_ppl.errors import DataError, ModelError

_OPERATORS: dict[str, np.ufunc] = {
    "+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power, "%%": np.mod,
    "<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal,
    "==": np.equal, "!=": np.not_equal, "&": np.logical_and, "|": np.logical_or,
}  # fmt: skip
_PREFIXES: dict[str, np.ufunc] = {"+": np.positive, "-": np.negative, "!": np.logical_not}
_ELEMENTWISE: dict[str, np.ufunc] = {
    "log": np.log, "log2": np.log2, "log10": np.log10, "log1p": np.log1p, "exp": np.exp,
    "expm1": np.expm1, "sqrt": np.sqrt, "abs": np.abs, "sin": np.sin, "cos": np.cos, "tan": np.tan,
    "tanh": np.tanh, "floor": np.floor, "ceiling": np.ceil, "pmin": np.minimum, "pmax": np.maximum,
    "I": np.positive, "offset": np.positive,
}  # fmt: skip
_STATISTICS: dict[str, Callable[[np.ndarray], Any]] = {
    "mean": np.mean,
    "median": np.median,
    "min": np.min,
    "max": np.max,
    "sd": lambda x: x.std(ddof=1) if np.ptp(x) else 0.0,
}
_CATEGORICAL = ("C", "factor", "as.factor")
FUNCTIONS = sorted([*_ELEMENTWISE, *_STATISTICS, *_CATEGORICAL, "center", "scale", "poly"])


@dataclass(frozen=True)
class Learnt:
    """What the training rows fixed, by the text of the expression that it belongs to."""

    levels: dict[str, list[Label]] = field(default_factory=dict)
    constants: dict[str, list[float]] = field(default_factory=dict)


def label_of(node: Node) -> str:
    """How a variable appears in results: without backticks, and `C(g)` as `g`."""
    if is_categorical_call(node) and isinstance(node, Call) and node.arguments:
        return label_of(node.arguments[0])
    return node.text if isinstance(node, Name) else str(node)


def is_categorical_call(node: Node) -> bool:
    """Whether `node` is `C(...)`, under any of its names."""
    return isinstance(node, Call) and node.function in _CATEGORICAL


class Evaluator:
    """Computes variables on some rows. Training rows fill `learnt`; other rows only read it."""

    def __init__(self, columns: Columns, learnt: Learnt, training: bool) -> None:
        self.columns, self.learnt, self.training = columns, learnt, training
        self.size = len(columns.rows)

    def predictor(self, node: Node) -> np.ndarray | Labels:
        """A vector of numbers, a matrix of them for `poly`, or labels with the training levels."""
        if isinstance(node, Call) and node.function == "poly":
            return self._call(self._poly, node)
        if isinstance(node, Name) and self.training and self.columns.is_categorical(node.text):
            self.columns.require_plainly_categorical(node.text)
        elif not (is_categorical_call(node) or str(node) in self.learnt.levels):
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
        if isinstance(node, Call) and is_categorical_call(node):
            return self._call(self._categorical, node)
        return Labels(*as_labels(self.numbers(node), str(node)))

    def recode(self, labels: Labels, key: str, name: str, *, extend: bool = False) -> Labels:
        """`labels` with the training levels. Unseen ones are an error, or follow if `extend`."""
        if self.training:
            self.learnt.levels[key] = list(labels.levels)
            return labels
        known = _recall(self.learnt.levels, key)
        codes = np.array(match_levels(labels.levels, known, tidy_label), dtype=np.int64)
        unseen = [level for level, code in zip(labels.levels, codes, strict=True) if code < 0]
        if unseen and not extend:
            raise DataError(
                f"{name} has levels that the model has not seen: {_list(unseen)}. "
                f"It was fitted to {_list(known)}."
            )
        if unseen:
            warn_of_respelling(name, unseen, "or the second is predicted as a new group", known)
        codes[codes < 0] = len(known) + np.arange(len(unseen))
        return Labels(codes[labels.codes], known + unseen)

    def _evaluate(self, node: Node) -> Any:
        match node:
            case Name():
                return self.columns.numbers(node.text)
            case Constant(value=float()):
                return np.float64(node.value)
            case Unary():
                return _apply(_PREFIXES[node.operator], self._evaluate(node.operand))
            case Chain(rest=((("==" | "!=" | "%in%") as operator, other),)):
                return self._match(node.first, operator, other)
            case Chain() if all(operator in _OPERATORS for operator, _ in node.rest):
                return self._chain(node)
            case Call():
                return self._function(node)
        raise ModelError(f"{node} is not arithmetic. Quote a column's name with backticks.")

    def _chain(self, chain: Chain) -> Any:
        if chain.operator[0] in "<>=!" and len(chain.rest) > 1:
            raise ModelError(f"{chain} chains comparisons. Join them with &: (a < x) & (x < b).")
        value = self._evaluate(chain.first)
        for operator, operand in chain.rest:
            value = _apply(_OPERATORS[operator], value, self._evaluate(operand))
        return value

    def _match(self, left: Node, operator: str, right: Node) -> Any:
        """Equality, which unlike the rest of arithmetic also serves labels."""
        if operator != "%in%" and not (isinstance(right, Constant) and isinstance(left, Name)):
            return _apply(_OPERATORS[operator], self._evaluate(left), self._evaluate(right))
        labels = self.labels(left)
        found = np.array(match_levels(labels.levels, _listed_levels(right))) >= 0
        if self.training and not found.any():
            raise DataError(f"{left} is never {right}. It holds {_list(labels.levels)}.")
        return (~found if operator == "!=" else found).astype(np.float64)[labels.codes]

    def _function(self, call: Call) -> Any:
        name = call.function.removeprefix("np.") or "I"
        if name in _ELEMENTWISE:
            function = _ELEMENTWISE[name]
            _require_arguments(call, function.nin)
            return _apply(function, *map(self._evaluate, call.arguments))
        if name in (*_STATISTICS, "center", "scale"):
            _require_arguments(call, 1)
            return self._summarise(name, call.arguments[0])
        if name in FUNCTIONS:
            raise ModelError(f"{call} must stand alone in a term, since it makes several columns.")
        if name in ("cbind", "p", "prop", "proportion", "trials"):
            raise ModelError(
                f"Instead of {call}, put the successes alone before the ~, and name a column of "
                "totals (successes plus failures) with trials=."
            )
        raise ModelError(
            f"A formula cannot call {call.function}(). Its functions are {', '.join(FUNCTIONS)}. "
            "Compute anything else as a column first."
        )

    def _summarise(self, name: str, node: Node) -> Any:
        x = self.numbers(node)

        def statistic(name: str) -> Any:
            return self._constants(f"{name}({node})", 1, lambda: [_STATISTICS[name](x)])[0]

        if name in _STATISTICS:
            return statistic(name)
        if name == "scale" and statistic("sd") == 0:
            raise DataError(f"{node} is constant, so it cannot be scaled. Take it out.")
        return (x - statistic("mean")) / (statistic("sd") if name == "scale" else 1.0)

    def _poly(self, x: Node, degree: Node, raw: Node | None = None) -> np.ndarray:
        values = self.numbers(x)
        count = as_whole(getattr(degree, "value", str(degree)), "The degree of poly()")
        check_limit("columns", count)
        check_limit("cells", count * self.size)
        if raw is not None and not (isinstance(raw, Constant) and raw.value in (0, 1)):
            raise ModelError(f"raw in poly() must be TRUE or FALSE, but is {raw}.")
        if raw is not None and raw.value:
            powers = [Constant(float(k), str(k)) for k in range(1, count + 1)]
            base = Call("", (x,))
            return np.column_stack([self.numbers(Chain(base, (("^", k),))) for k in powers])
        recurrence = self._constants(
            f"poly({x}, {count})", 2 * count + 2, lambda: learn_polynomials(values, count, str(x))
        )
        return orthogonal_polynomials(values, recurrence)

    def _categorical(self, x: Node, levels: Node | None = None, ref: Node | None = None) -> Labels:
        labels = self.labels(x)
        if not self.training or (levels is None and ref is None):
            return labels
        texts = [str(level) for level in labels.levels]
        order = texts if levels is None else _listed_levels(levels)
        if unlisted := [text for text in texts if text not in order]:
            raise DataError(f"{x} holds {_list(unlisted)}, which {levels} does not list.")
        first = [] if ref is None else _listed_levels(ref)[:1]
        if not set(first) <= set(texts):
            raise DataError(f"{x} is never {ref}. It holds {_list(labels.levels)}.")
        ranking = np.argsort([(first + order).index(text) for text in texts])
        return Labels(np.argsort(ranking)[labels.codes], [labels.levels[k] for k in ranking])

    def _call[Result](self, method: Callable[..., Result], call: Call) -> Result:
        signature = inspect.signature(method)
        try:
            bound = signature.bind(*call.arguments, **dict(call.keywords))
        except TypeError as error:
            usage = f"{call.function}({', '.join(signature.parameters)})"
            raise ModelError(f"{call} does not fit {usage}: {error}.") from None
        return method(*bound.args, **bound.kwargs)

    def _constants(self, key: str, count: int, learn: Callable[[], Any]) -> np.ndarray:
        if self.training and key not in self.learnt.constants:
            self.learnt.constants[key] = [float(value) for value in learn()]
        values = _recall(self.learnt.constants, key)
        if len(values) != count:
            raise DataError(f"The saved formula is damaged: {key} needs {count} constants.")
        return np.array(values)


def _apply(function: np.ufunc, *operands: Any) -> Any:
    """In float64, and undefined wherever an operand is: log(-1) > 0 is not false."""
    result = function(*operands)
    if result.dtype == bool:
        undefined = np.isnan(operands[0]) | np.isnan(operands[-1])
        return np.where(undefined, np.nan, result)
    return result


def _listed_levels(node: Node) -> list[str]:
    """The levels written as "a", 2 or c("a", "b"), as text."""
    match node:
        case Call(function="c", keywords=()):
            return [level for item in node.arguments for level in _listed_levels(item)]
        case Unary(operator="-", operand=Constant(value=float() as value)):
            return [str(as_labels(-value, "A level")[1][0])]
        case Constant():
            return [str(as_labels(node.value, "A level")[1][0])]
    raise ModelError(f'{node} must list levels, as "a" or c("a", "b") does.')


def _require_arguments(call: Call, count: int) -> None:
    if len(call.arguments) != count or call.keywords:
        wanted = "one argument" if count == 1 else f"{count} arguments"
        raise ModelError(f"{call} must have {wanted} and no keywords.")


def _recall[Value](store: dict[str, Value], key: str) -> Value:
    if key not in store:
        raise DataError(f"The saved formula is damaged: it has nothing on {key}.")
    return store[key]


def _list(levels: list[Any]) -> str:
    return ", ".join(map(repr, levels[:10])) + (", …" if len(levels) > 10 else "")
