"""`C(g, ...)` and its kin: the order of a factor's levels, and the contrasts among them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from srai_ppl.data.columns import Labels
from srai_ppl.data.levels import show_levels
from srai_ppl.data.limits import check_limit
from srai_ppl.data.polynomials import learn_polynomials, orthogonal_polynomials
from srai_ppl.data.syntax import Call, Constant, Name, Node, Unary, call_with
from srai_ppl.data.values import Label, as_labels
from srai_ppl.errors import DataError, ModelError

_CONTRASTS = {
    "treatment": "Treatment", "sas": "SAS", "sum": "Sum", "helmert": "Helmert", "diff": "Diff",
    "sdif": "Diff", "poly": "Poly",
}  # fmt: skip


@dataclass(frozen=True)
class FactorCall:
    """What a call such as `C(g, Sum)` or `relevel(g, "b")` asks for."""

    variable: Node
    contrast: str = "Treatment"
    levels: Node | None = None  # all of them, in order
    reference: Node | None = None  # the level that gets no column
    counts_from: int | None = None  # if `reference` may be a position: 0 in patsy, and 1 in R
    scores: Node | None = None  # the spacing of the levels, for polynomials

    def ordered(self, labels: Labels) -> Labels:
        """`labels` with the levels in the stated order, and a treatment's reference first."""
        texts = [str(level) for level in labels.levels]
        order = texts if self.levels is None else listed_levels(self.levels, texts)
        if unlisted := [text for text in texts if text not in order]:
            raise DataError(
                f"{self.variable} holds {show_levels(unlisted)}, which {self.levels} does not list."
            )
        ranking = np.argsort([order.index(text) for text in texts]).tolist()
        if self.contrast in ("Treatment", "SAS"):
            first = self._reference([labels.levels[k] for k in ranking])
            ranking.insert(0, ranking.pop(first))
        return Labels(np.argsort(ranking)[labels.codes], [labels.levels[k] for k in ranking])

    def contrasts(self, levels: list[Label]) -> tuple[list[str], np.ndarray] | None:
        """Each contrast's label, and a row for each level. Treatments are just indicators."""
        if self.contrast in ("Treatment", "SAS"):
            return None
        count = len(levels)
        check_limit("columns", count - 1)
        level, step = np.arange(count)[:, None], np.arange(1, count)
        if self.contrast == "Sum":
            omitted = self._reference(levels)
            matrix = np.delete(np.eye(count), omitted, axis=1)
            matrix[omitted] = -1
            return [f"S.{name}" for k, name in enumerate(levels) if k != omitted], matrix
        if self.contrast == "Helmert":
            return [f"H.{name}" for name in levels[1:]], step * (level == step) - 1.0 * (
                level < step
            )
        if self.contrast == "Diff":
            return [f"D.{name}" for name in levels[1:]], step / count - (level < step)
        scores = self._scores(count)
        recurrence = np.array(learn_polynomials(scores, count - 1, str(self.variable)))
        degrees = [".L", ".Q", ".C", *(f"^{degree}" for degree in range(4, count))]
        return degrees[: count - 1], orthogonal_polynomials(scores, recurrence)

    def _reference(self, levels: list[Label]) -> int:
        if self.reference is None:
            return 0 if self.contrast == "Treatment" else len(levels) - 1
        texts, number = [str(level) for level in levels], _number(self.reference)
        text = listed_levels(self.reference, texts)[0]
        is_position = self.counts_from is not None and number is not None and number.is_integer()
        if text in texts and not (is_position and self.counts_from == 1):
            return texts.index(text)
        if is_position:
            # patsy, like Python, counts negative positions from the end.
            first = 1 if self.counts_from else -len(levels)
            if first <= int(text) < len(levels) + (self.counts_from or 0):
                return (int(text) - (self.counts_from or 0)) % len(levels)
        raise DataError(
            f"{self.variable} is never {self.reference}. It holds {show_levels(levels)}."
        )

    def _scores(self, count: int) -> np.ndarray:
        if self.scores is None:
            return np.arange(count, dtype=float)
        scores = np.array(list(map(_number, getattr(self.scores, "arguments", ()))), dtype=float)
        if len(scores) != count or not np.isfinite(scores).all():
            raise ModelError(
                f"{self.scores} must list a number for each of the {count} levels of "
                f"{self.variable}."
            )
        return scores


def read_factor_call(node: Node) -> FactorCall | None:
    """What `node` asks for, if it is `C(...)` under any of its names."""
    if not (isinstance(node, Call) and node.function in FACTOR_FUNCTIONS):
        return None
    if node.function == "C" and node.arguments[1:] and _contrast_name(node.arguments[1]):
        return call_with(_with_contrast, node)
    return call_with(FACTOR_FUNCTIONS[node.function], node)


def column_of(node: Node) -> str | None:
    """The column that `node` is, as in `g` or `C(g, Sum)`."""
    while call := read_factor_call(node):
        node = call.variable
    return node.text if isinstance(node, Name) else None


def listed_levels(node: Node, texts: list[str]) -> list[str]:
    """The levels written as "a", 2 or c("a", "b"), as text. The data hold those in `texts`."""
    match node:
        case Call(function="c", arguments=(_, *_), keywords=()):
            return [level for item in node.arguments for level in listed_levels(item, texts)]
        case Constant(value=str()):
            return [str(as_labels(node.value, "A level")[1][0])]
    if (number := _number(node)) is None:
        raise ModelError(f'{node} must list levels, as "a" or c("a", "b") does.')
    text = str(as_labels(number, "A level")[1][0])
    if text != str(node) and str(node) in texts:
        raise ModelError(f'{node} reads as the number {text}. For the label, write "{node}".')
    return [text]


def _factor(
    x: Node,
    levels: Node | None = None,
    ref: Node | None = None,
    *,
    contrast: Node | None = None,
    base: Node | None = None,
    ordered: Node | None = None,  # accepted from R, where it changes the default contrasts
) -> FactorCall:
    return _with_contrast(x, contrast, levels, ref=ref, base=base)


def _treatment(x: Node, ref: Node | None = None) -> FactorCall:
    return FactorCall(x, reference=ref)


def _sum(x: Node, omit: Node | None = None) -> FactorCall:
    return FactorCall(x, "Sum", reference=omit)


def _with_contrast(
    x: Node,
    contrast: Node | None,
    levels: Node | None = None,
    *,
    ref: Node | None = None,
    base: Node | None = None,
) -> FactorCall:
    name = "Treatment" if contrast is None else _contrast_name(contrast)
    if name is None or name not in _CONTRASTS.values():
        raise ModelError(
            f"{contrast} is not a contrast. Choose Treatment, Sum, Helmert, Diff or Poly, or list "
            'levels, as c("a", "b") does.'
        )
    found = FactorCall(x, name, levels, base or ref, None if base is None else 1)
    if isinstance(contrast, Call):
        found = _with_options(found, contrast)
    if found.reference is not None and name not in ("Treatment", "Sum"):
        raise ModelError(f"{contrast} has no reference level. Order the levels with levels=.")
    return found


def _with_options(found: FactorCall, contrast: Call) -> FactorCall:
    """Read the arguments of `Treatment("b")`, `Poly([1, 2, 4])` or `contr.treatment(3, base=2)`."""
    is_r = not contrast.function[0].isupper()
    arguments, keywords = list(contrast.arguments), dict(contrast.keywords)
    if is_r and arguments and _number(arguments[0]) is not None:
        del arguments[0]  # R's first argument is the number of levels
    keywords.pop("n", None)
    options = [*arguments, *keywords.values()]
    allowed = {"scores"} if found.contrast == "Poly" else {"reference", "ref", "base", "omit"}
    if len(options) > 1 or not keywords.keys() <= allowed:
        raise ModelError(f"{contrast} takes one option at most: a reference level, or scores.")
    if not options:
        return found
    if found.contrast == "Poly":
        return replace(found, scores=options[0])
    return replace(found, reference=options[0], counts_from=int(is_r))


def _contrast_name(node: Node) -> str | None:
    """The usual name of a contrast, or None for what can only be levels."""
    if isinstance(node, Call) and node.function not in ("c", ""):
        written = node.function
    elif isinstance(node, Constant) and isinstance(node.value, str):
        written = node.value
    else:
        return None
    name = _CONTRASTS.get(written.removeprefix("contr.").lower())
    return name or (written if isinstance(node, Call) else None)


def _number(node: Node) -> float | None:
    match node:
        case Unary(operator="-", operand=Constant(value=float() as value)):
            return -value
        case Constant(value=float() as value):
            return value
    return None


FACTOR_FUNCTIONS: dict[str, Callable[..., FactorCall]] = {
    **dict.fromkeys(["C", "factor", "as.factor", "ordered", "as.ordered", "as.character"], _factor),
    "relevel": _treatment,
    "T": _treatment,
    "S": _sum,
}
