"""The text of a formula to a syntax tree, by R's grammar. Nothing here is ever executed."""

import inspect
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn

from srai_ppl.data.limits import check_limit
from srai_ppl.errors import ModelError


@dataclass(frozen=True)
class Name:
    """A column."""

    text: str

    def __str__(self) -> str:
        return self.text if re.fullmatch(_NAME, self.text) else f"`{self.text}`"


@dataclass(frozen=True)
class Constant:
    """A number, a quoted text, TRUE, FALSE or np.pi."""

    value: float | str
    source: str

    def __str__(self) -> str:
        return self.source


@dataclass(frozen=True)
class Call:
    """A function and its arguments. Plain parentheses are a call without a name."""

    function: str
    arguments: tuple["Node", ...]
    keywords: tuple[tuple[str, "Node"], ...] = ()

    def __str__(self) -> str:
        named = [f"{key} = {value}" for key, value in self.keywords]
        return f"{self.function}({', '.join([*map(str, self.arguments), *named])})"


@dataclass(frozen=True)
class Unary:
    """A sign or a negation."""

    operator: str
    operand: "Node"

    def __str__(self) -> str:
        return f"{self.operator}{self.operand}"


@dataclass(frozen=True)
class Chain:
    """Operators of one precedence, applied from the left. Flat, so that long sums stay shallow."""

    first: "Node"
    rest: tuple[tuple[str, "Node"], ...]

    @property
    def operator(self) -> str:
        """The first operator, which tells the precedence of all."""
        return self.rest[0][0]

    def __str__(self) -> str:
        return str(self.first) + "".join(
            f"{operator}{operand}" if operator in ("^", ":", "/") else f" {operator} {operand}"
            for operator, operand in self.rest
        )


type Node = Name | Constant | Call | Unary | Chain

_NAME = r"(?:[^\W\d]|\.(?!\d))[\w.\u0300-\u036f]*"
_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    rf"|(?P<name>{_NAME})|(?P<quoted>`[^`]+`)|(?P<text>\"[^\"]*\"|'[^']*')"
    r"|(?P<symbol>\*\*|\|\||[<>=!]=|%in%|%%|%/%|//|\S)"
)
_LOOSEST_FIRST = [
    "~", "| ||", "&", "!", "< <= > >= == !=", "+ -", "* / // %", "%in% %% %/%", ":", "±", "^",
]  # fmt: skip
_PRECEDENCE = {symbol: rank for rank, row in enumerate(_LOOSEST_FIRST) for symbol in row.split()}
_PREFIX = {"!": _PRECEDENCE.pop("!"), **dict.fromkeys("+-", _PRECEDENCE.pop("±"))}
_CONSTANTS = {"TRUE": 1.0, "True": 1.0, "FALSE": 0.0, "False": 0.0, "np.pi": math.pi}


def parse(formula: str) -> tuple[Node, Node]:
    """The two sides of `response ~ terms`."""
    if not isinstance(formula, str):
        raise ModelError(f"formula must be text such as 'y ~ x', not {type(formula).__name__}.")
    check_limit("formula_length", len(formula))
    parser = _Parser(formula)
    if "~" not in formula or parser.peek() == "~":
        raise ModelError(f"The formula {formula!r} needs a response and a ~, as in 'y ~ x'.")
    left = parser.expression()
    parser.expect("~")
    right = parser.expression()
    parser.expect("")
    return left, right


def children(node: Node) -> list[Node]:
    """The nodes directly under `node`."""
    match node:
        case Call():
            return [*node.arguments, *(value for _, value in node.keywords)]
        case Unary():
            return [node.operand]
        case Chain():
            return [node.first, *(operand for _, operand in node.rest)]
    return []


def names_in(node: Node) -> list[str]:
    """The columns that `node` mentions."""
    if isinstance(node, Name):
        return [node.text]
    return [name for child in children(node) for name in names_in(child)]


def call_with[Result](
    function: Callable[..., Result], call: Call, evaluate: Callable[[Node], object] = lambda x: x
) -> Result:
    """Pass a call's arguments to `function`, or say how they fail to fit its signature."""
    signature = inspect.signature(function)
    try:
        bound = signature.bind(*call.arguments, **dict(call.keywords))
    except TypeError as error:
        usage = f"{call.function}({', '.join(signature.parameters)})"
        raise ModelError(f"{call} does not fit {usage}: {error}.") from None
    return function(**{name: evaluate(node) for name, node in bound.arguments.items()})


class _Parser:
    """Precedence climbing over the tokens. The empty text stands for the end."""

    def __init__(self, formula: str) -> None:
        self.formula = formula
        self.tokens = list(_TOKEN.finditer(formula))
        self.texts = ["^" if token[0] == "**" else token[0] for token in self.tokens] + ["", ""]
        self.position = 0

    def peek(self, ahead: int = 0) -> str:
        return self.texts[self.position + ahead]

    def take(self) -> str:
        self.position += 1
        return self.texts[self.position - 1]

    def expect(self, text: str) -> None:
        if self.peek() != text:
            self.fail(f"an operator or {text!r}" if text else "an operator")
        self.take()

    def expression(self, loosest: int = 1, depth: int = 0) -> Node:
        node = self.operand(depth)
        while (rank := _PRECEDENCE.get(self.peek(), -1)) >= loosest:
            rest = []
            while _PRECEDENCE.get(self.peek()) == rank:
                operator = self.take()
                tighter = rank if operator == "^" else rank + 1  # powers group from the right
                rest.append((operator, self.expression(tighter, depth + 1)))
            node, depth = Chain(node, tuple(rest)), depth + 1
        return node

    def operand(self, depth: int) -> Node:
        check_limit("formula_depth", depth)
        kind = self.tokens[self.position].lastgroup if self.peek() else "symbol"
        if kind == "symbol" and self.peek() not in ("(", "{", "[", *_PREFIX):
            self.fail("a column, a number or a function")
        text = self.take()
        if text in _PREFIX:
            return Unary(text, self.expression(_PREFIX[text], depth + 1))
        if text in ("(", "{"):  # braces are Bambi's I()
            inner = self.expression(depth=depth + 1)
            self.expect(")" if text == "(" else "}")
            return Call("" if text == "(" else "I", (inner,))
        if text == "[":
            return self.call("c", depth + 1, closing="]")
        if kind == "number" or text in _CONSTANTS:
            return Constant(_CONSTANTS[text] if text in _CONSTANTS else float(text), text)
        if kind != "name":
            return Name(text[1:-1]) if kind == "quoted" else Constant(text[1:-1], text)
        if self.peek() != "(":
            return Name(text)
        self.take()
        match call := self.call(text, depth + 1):
            case Call(function="Q", arguments=(Constant(value=str(name)),), keywords=()):
                return Name(name)  # patsy's backticks
        return call

    def call(self, function: str, depth: int, closing: str = ")") -> Call:
        arguments: list[Node] = []
        keywords: list[tuple[str, Node]] = []
        while self.peek() != closing:
            key = None
            if self.peek(1) == "=":
                key, _ = self.take(), self.take()
            value = self.expression(depth=depth)
            is_contrast = key == "contrast" or (key is None and len(arguments) == 1)
            if function == "C" and is_contrast and isinstance(value, Name):
                value = Call(value.text, ())  # in C(g, Sum), Sum is no column
            if key is None:
                arguments.append(value)
            else:
                keywords.append((key, value))
            if self.peek() != ",":
                break
            self.take()
        self.expect(closing)
        return Call(function, tuple(arguments), tuple(keywords))

    def fail(self, wanted: str) -> NoReturn:
        if not self.peek():
            raise ModelError(f"The formula {self.formula[-80:]!r} ends where {wanted} should come.")
        token = self.tokens[self.position]
        before = self.formula[: token.start()].rstrip()[-60:]
        raise ModelError(
            f"The formula has {token[0]!r} after {before!r}, where {wanted} should come. "
            "Put a column's name in backticks if it has spaces or signs: `body mass`."
        )
