"""The text of a formula to a syntax tree, by R's grammar. Nothing here is ever executed."""

import re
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
    """A number, a quoted text, TRUE or FALSE."""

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
    r"|(?P<symbol>\*\*|\|\||[<>=!]=|%in%|%%|\S)"
)
_LOOSEST_FIRST = ["~", "| ||", "&", "!", "< <= > >= == !=", "+ -", "* /", "%in% %%", ":", "±", "^"]
_PRECEDENCE = {symbol: rank for rank, row in enumerate(_LOOSEST_FIRST) for symbol in row.split()}
_PREFIX = {"!": _PRECEDENCE.pop("!"), **dict.fromkeys("+-", _PRECEDENCE.pop("±"))}
_TRUTH = {"TRUE": 1.0, "True": 1.0, "FALSE": 0.0, "False": 0.0}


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
        if kind == "symbol" and self.peek() not in ("(", *_PREFIX):
            self.fail("a column, a number or a function")
        text = self.take()
        if text in _PREFIX:
            return Unary(text, self.expression(_PREFIX[text], depth + 1))
        if text == "(":
            inner = self.expression(depth=depth + 1)
            self.expect(")")
            return Call("", (inner,))
        if kind == "number" or text in _TRUTH:
            return Constant(_TRUTH[text] if text in _TRUTH else float(text), text)
        if kind != "name":
            return Name(text[1:-1]) if kind == "quoted" else Constant(text[1:-1], text)
        return self.call(text, depth + 1) if self.peek() == "(" else Name(text)

    def call(self, function: str, depth: int) -> Call:
        arguments: list[Node] = []
        keywords: list[tuple[str, Node]] = []
        while not (arguments or keywords) or self.peek() == ",":
            self.take()
            if self.peek(1) == "=":
                key, _ = self.take(), self.take()
                keywords.append((key, self.expression(depth=depth)))
            else:
                arguments.append(self.expression(depth=depth))
        self.expect(")")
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
