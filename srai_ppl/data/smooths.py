"""What `s(x, k=, by=)` means in a formula: a line among the fixed terms, and penalised curves."""

from dataclasses import dataclass

from srai_ppl.data.syntax import Call, Constant, Node, call_with, children
from srai_ppl.data.values import as_whole
from srai_ppl.errors import ModelError


@dataclass(frozen=True)
class Smooth:
    """A smooth function of `x` with `k` degrees of freedom at most, for each level of `by`."""

    x: Node
    k: int | None
    by: Node | None

    @property
    def line(self) -> Call:
        """The variable that stands for x − mean(x), whose coefficient is not penalised."""
        return Call("s", (self.x,))

    @property
    def term(self) -> tuple[Node, ...]:
        """The fixed term that holds its line, or its line for each level."""
        return (self.line,) if self.by is None else (self.line, self.by)


def is_smooth(node: Node) -> bool:
    return isinstance(node, Call) and node.function == "s"


def read_smooth(node: Node) -> Smooth | None:
    """What `node` asks for, if it is `s(...)`."""
    if not (isinstance(node, Call) and is_smooth(node)):
        return None
    if len(node.arguments) > 1:
        raise ModelError(
            f"{node} has several variables, and a smooth is of one. Name its options, as in "
            "s(x, k=10, by=g), or add a smooth for each variable."
        )
    if any(is_smooth(child) for child in children(node)):
        raise ModelError(f"{node} has one smooth inside another. Add them with +.")
    return call_with(_smooth, node)


def _smooth(
    x: Node, k: Node | None = None, by: Node | None = None, bs: Node | None = None
) -> Smooth:
    if bs is not None and not (isinstance(bs, Constant) and bs.value == "tp"):
        raise ModelError(
            f"s() has no basis {bs}: it is always a thin plate spline, so leave bs= out. "
            f"For a random effect, write (1 | {x})."
        )
    size = None if k is None else as_whole(getattr(k, "value", str(k)), f"k in s({x})", minimum=3)
    return Smooth(x, size, by)
