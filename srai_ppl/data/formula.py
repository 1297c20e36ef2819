"""The algebra of terms: what `+`, `-`, `:`, `*`, `/`, `^`, `.` and `|` mean in a formula."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_

from srai_ppl.data.expressions import label_of
from srai_ppl.data.limits import check_limit
from srai_ppl.data.smooths import Smooth, is_smooth, read_smooth
from srai_ppl.data.syntax import Call, Chain, Constant, Name, Node, Unary, children, names_in, parse
from srai_ppl.errors import ModelError

# A term is the product of its variables. The empty product is the intercept.
type Term = tuple[Node, ...]

_DOT = Name(".")


@dataclass(frozen=True)
class GroupTerms:
    """`(terms | grouping)`, or with `||`, which makes the effects independent."""

    terms: list[Term]
    grouping: Term
    independent: bool


@dataclass(frozen=True)
class Formula:
    """A formula multiplied out, its terms in R's order."""

    response: Node
    trials: Node | None  # if the left side states them, as `cbind(s, f)` does
    terms: list[Term]
    groups: list[GroupTerms]
    smooths: list[Smooth]  # their lines are among the terms
    offsets: list[Node]
    dot: list[str]  # the columns that `.` stands for
    mentioned: list[str]  # every column written, even if only to take it out
    left: Node  # the whole left side

    @property
    def all_terms(self) -> list[Term]:
        """The fixed terms, and then those that vary by group."""
        return self.terms + [term for group in self.groups for term in group.terms]

    def columns(self, with_response: bool = True) -> list[str]:
        """The columns that the model uses."""
        grouped = [term for group in self.groups for term in (*group.terms, group.grouping)]
        nodes = [self.response, self.trials or self.response] if with_response else []
        nodes += [node for term in self.terms + grouped for node in term] + self.offsets
        return list(dict.fromkeys(name for node in nodes for name in names_in(node)))


def read_formula(
    text: str, columns: Sequence[str] | None = None, reserved: Collection[str] = ()
) -> Formula:
    """Multiply out a formula. `.` stands for those of `columns` that have no other role."""
    left, right = parse(text)
    response, trials = _read_trials(left)
    mentioned = names_in(left) + names_in(right)
    dot = None
    if _DOT.text in mentioned:
        if columns is None:
            raise ModelError("`.` in a formula needs the table's columns. Write them out instead.")
        taken = {*reserved, *names_in(left), *_grouping_and_offset_columns(right)}
        dot = [name for name in columns if name not in taken]
    terms, groups = [], []
    offsets: list[Node] = []
    for term in _Algebra(dot).terms(right):
        if not any(_is_bar(node) or _is_offset(node) for node in term):
            terms.append(term)
        elif len(term) > 1:
            raise ModelError(f"Add group effects and offsets with +, not as in {_show(term)}.")
        elif isinstance(term[0], Chain):
            groups += _read_groups(term[0], dot)
        else:
            offsets.append(term[0])
    terms, smooths = _read_smooths(terms, groups, dot or [])
    if any(response in term for term in terms) or any(response == s.x for s in smooths):
        raise ModelError(f"The response {response} is also among the predictors. Take it out.")
    mentioned = [name for name in mentioned if name != _DOT.text]
    return Formula(response, trials, terms, groups, smooths, offsets, dot or [], mentioned, left)


def _read_trials(left: Node) -> tuple[Node, Node | None]:
    """The successes and the trials, as R, Bambi and brms write them."""
    match left:
        case Call(function="cbind", arguments=(s, Chain(first=n, rest=(("-", t),)))) if s == t:
            return s, n
        case Call(function="cbind", arguments=(s, f), keywords=()):
            return s, Chain(s, (("+", f),))
        case Call(function="cbind" | "c", arguments=(first, *rest), keywords=()) if rest:
            return left, Chain(first, tuple(("+", count) for count in rest))  # of categories
        case Call(function="p" | "prop" | "proportion", arguments=(s, n), keywords=()):
            return s, n
        case Chain(first=s, rest=(("|", Call(function="trials", arguments=(n,))),)):
            return s, n
        case Call(function="cbind" | "p" | "prop" | "proportion"):
            raise ModelError(
                f"{left} is no binomial response. Write cbind(successes, failures) or "
                "p(successes, trials)."
            )
    return left, None


def _read_smooths(
    terms: list[Term], groups: list[GroupTerms], dot: list[str]
) -> tuple[list[Term], list[Smooth]]:
    """The terms with each smooth's line in its place, and the smooths.

    A smooth averages zero, so its `by` becomes a term too, unless it has group effects.
    A column that `.` brought in gives way to its smooth.
    """
    for term in (term for group in groups for term in (*group.terms, group.grouping)):
        if any(map(is_smooth, term)):
            raise ModelError(
                f"A group effect cannot hold the smooth {_show(term)}. For a curve for each group, "
                "write s(x, by=g), or (ns(x, df=3) | g) to pool them."
            )
    smooths: dict[Term, Smooth] = {}
    fixed: list[Term] = []
    for term in terms:
        if len(term) > 1 and any(map(is_smooth, term)):
            raise ModelError(
                f"A smooth cannot be part of the interaction {_show(term)}. For a curve for each "
                "level of g, or a coefficient of g that varies with x, write s(x, by=g)."
            )
        if not (smooth := read_smooth(term[0]) if term else None):
            fixed.append(term)
            continue
        if smooth.term in smooths:
            raise ModelError(f"{_show(smooth.term)} is in the formula twice. Keep one.")
        smooths[smooth.term] = smooth
        fixed.append(smooth.term)
    dotted = [Name(name) for name in dot]
    smoothed = {(s.x,) for s in smooths.values() if s.by is None and s.x in dotted}
    fixed = [term for term in fixed if term not in smoothed]
    alone = [term[0] for term in (*fixed, *(group.grouping for group in groups)) if len(term) == 1]
    for by in (smooth.by for smooth in smooths.values() if smooth.by):
        # A number that is smoothed elsewhere joins as that line, so that it is coded only once.
        own = next((other.line for other in smooths.values() if other.x == by), by)
        if {label_of(by), label_of(own)}.isdisjoint(map(label_of, alone)):
            fixed.append((own,))
            alone.append(own)
    return sorted(fixed, key=len), list(smooths.values())


def _read_groups(bar: Chain, dot: list[str] | None) -> list[GroupTerms]:
    terms = _Algebra(dot).terms(bar.first)
    groupings = [term for term in _Algebra(dot).terms(bar.rest[0][1]) if term]
    nested = any(_is_bar(node) or _is_offset(node) for term in terms + groupings for node in term)
    if nested or len(bar.rest) > 1 or not terms or not groupings:
        raise ModelError(f"({bar}) is no group effect. Write (1 | g), (1 + x | g) or (0 + x | g).")
    return [GroupTerms(terms, grouping, bar.operator == "||") for grouping in groupings]


class _Algebra:
    """Expands one sum. A term is a bit mask over the variables, numbered as they first appear."""

    def __init__(self, dot: list[str] | None) -> None:
        self.dot = dot
        self.bits: dict[Node, int] = {}
        self.intercept = True

    def terms(self, node: Node) -> list[Term]:
        masks = sorted(self.expand(node, 1), key=int.bit_count)
        variables = list(self.bits)
        terms = [tuple(variables[index] for index in _set_bits(mask)) for mask in masks]
        return [(), *terms] if self.intercept else terms

    def expand(self, node: Node, sign: int) -> list[int]:
        """`sign` is 1 where `node` is added, -1 where it is removed and 0 in a product."""
        match node:
            case Constant(value=0 | 1) if sign:
                self.intercept = (node.value == 1) == (sign > 0)
                return []
            case Name() if node == _DOT:
                return [self.bit(Name(name)) for name in self.dot or []]
            case Call(function="", arguments=(inner,)):
                return [self.bit(inner)] if _is_bar(inner) else self.expand(inner, sign)
            case Name() | Call():
                return [self.bit(node)]
            case Unary(operator="+" | "-"):
                return self.add([(node.operator, node.operand)], sign)
            case Chain(operator="+" | "-"):
                return self.add([("+", node.first), *node.rest], sign)
            case Chain(operator="^"):
                return self.power(node)
            case Chain() if all(operator in (":", "*", "/", "%in%") for operator, _ in node.rest):
                return self.multiply(node)
        if _is_bar(node):
            raise ModelError("A group effect needs its own parentheses, as in y ~ x + (1 | g).")
        raise ModelError(f"{node} is not a term. Wrap arithmetic in I(), as in I(x / 100).")

    def bit(self, node: Node) -> int:
        check_limit("formula_terms", len(self.bits))
        return self.bits.setdefault(node, 1 << len(self.bits))

    def add(self, parts: list[tuple[str, Node]], sign: int) -> list[int]:
        total: dict[int, None] = {}
        for operator, node in parts:
            if operator == "+":
                total.update(dict.fromkeys(self.expand(node, sign)))
                check_limit("formula_terms", len(total))
                continue
            removed = self.expand(node, -sign)
            if removed and self.dot is None and total.keys().isdisjoint(removed):
                raise ModelError(
                    f"'- {node}' takes out a term that is not in the formula. "
                    "For a difference, write I(a - b)."
                )
            for mask in removed:
                total.pop(mask, None)
        return list(total)

    def multiply(self, chain: Chain) -> list[int]:
        left = self.expand(chain.first, 0)
        for operator, node in chain.rest:
            right = self.expand(node, 0)
            if operator == "*":
                left = left + right + _interact(left, right)
            elif operator == "/":
                left = left + _interact([reduce(or_, left, 0)], right)
            else:
                left = _interact(left, right if operator == ":" else [reduce(or_, right, 0)])
            left = list(dict.fromkeys(left))
            check_limit("formula_terms", len(left))
        return left

    def power(self, chain: Chain) -> list[int]:
        base, exponent = self.expand(chain.first, 0), chain.rest[0][1]
        # R reads x^2 as x crossed with itself, which is x: never what was meant.
        if len(base) < 2 or not str(exponent).isdecimal() or float(str(exponent)) < 1:
            raise ModelError(
                f"Write I({chain}) for a power. Outside I(), ^ crosses terms, as in (a + b + c)^2."
            )
        terms = base
        for _ in range(1, int(min(float(str(exponent)), len(self.bits)))):
            terms, previous = _interact(base, terms), terms
            if len(terms) == len(previous):
                break
        return terms


def _interact(left: list[int], right: list[int]) -> list[int]:
    products: dict[int, None] = {}
    for mask in left:
        products.update(dict.fromkeys(mask | other for other in right))
        check_limit("formula_terms", len(products))
    return list(products)


def _set_bits(mask: int) -> Iterator[int]:
    while mask:
        yield (mask & -mask).bit_length() - 1
        mask &= mask - 1


def _grouping_and_offset_columns(node: Node) -> list[str]:
    if _is_offset(node):
        return names_in(node)
    if _is_bar(node):
        return names_in(children(node)[-1])
    if isinstance(node, Call) and node.function:
        return []
    return [name for child in children(node) for name in _grouping_and_offset_columns(child)]


def _is_bar(node: Node) -> bool:
    return isinstance(node, Chain) and node.operator in ("|", "||")


def _is_offset(node: Node) -> bool:
    return isinstance(node, Call) and node.function == "offset"


def _show(term: Term) -> str:
    return ":".join(f"({node})" if _is_bar(node) else str(node) for node in term)
