"""Which columns make up a term, and when two names are of one term: `z:x` is `x:z`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from srai_ppl.data.expressions import label_of
from srai_ppl.data.smooths import read_smooth
from srai_ppl.data.syntax import parse
from srai_ppl.errors import ModelError

_GROUP_VARIABLE = re.compile(r"(.+)_(sd|corr|effect)(?:\[(.+)\])?")


@dataclass(frozen=True)
class TermColumns:
    """A term of the formula, and the columns of the design that it became."""

    name: str  # as written, such as `x:g` or `Intercept`
    variables: frozenset[str]  # the term's identity; empty for the intercept
    categorical: frozenset[str]  # those of its variables that have levels
    columns: range


def find_columns(name: str, labels: Sequence[str]) -> list[int]:
    """The places among a design's column `labels` that `name` stands for. There may be none.

    `name` is one column (`g[b]:x`) or a whole term (`g`, `g:x`), its variables in any order.
    A basis may go without its options, as `bs(x)`, unless some term is spelt just so.
    """
    if name in labels:
        return [labels.index(name)]
    wanted = sorted(_split(spelt_as_in_results(name), ":"))
    parts = [_split(label, ":") for label in labels]
    for shorten in (str, _without_level, _without_options):
        if found := [k for k, own in enumerate(parts) if sorted(map(shorten, own)) == wanted]:
            return found
    # Where the response has categories, a label such as `x, b` is of the term x.
    terms = [_split(label, ",")[0] for label in labels]
    if distinct := list(dict.fromkeys(t for t in terms if t not in labels)):
        named = {distinct[k] for k in find_columns(name, distinct)}
        return [k for k, term in enumerate(terms) if term in named]
    return []


def find_parameters(name: str, variable: str, labels: Sequence[str]) -> list[int]:
    """The places among a variable's element `labels` that a name such as `beta[z:x]` stands for."""
    if variable == "beta" and name.startswith("beta[") and name.endswith("]"):
        return find_columns(name[5:-1], [label[5:-1] for label in labels])
    key = parameter_key(name)
    if key == parameter_key(variable):
        return list(range(len(labels)))
    return [place for place, label in enumerate(labels) if parameter_key(label) == key]


def parameter_key(label: str) -> str:
    """One spelling for all the names of a parameter, such as `beta[z:x]` or `b:a_sd[Intercept]`."""
    if label.startswith("beta[") and label.endswith("]"):
        return f"beta[{_in_order(label[5:-1])}]"
    if not (found := _GROUP_VARIABLE.fullmatch(label)):
        return label
    grouping, kind, inside = found.groups()
    grouping = spelt_as_in_results(grouping)
    if inside is None:
        return f"{_in_order(grouping)}_{kind}"
    axes = _split(inside, ",")
    if kind == "effect":  # its first axis holds groups, whose labels follow the grouping's order
        return f"{grouping}_effect[{', '.join([axes[0], *map(_in_order, axes[1:])])}]"
    return f"{_in_order(grouping)}_{kind}[{', '.join(map(_in_order, axes))}]"


def _in_order(term: str) -> str:
    return ":".join(sorted(_split(term, ":")))


def _split(text: str, separator: str) -> list[str]:
    """Split outside brackets of any kind, so that the level in `age[(20, 30]]` stays whole."""
    parts, depth = [""], 0
    for character in text:
        depth += (character in "([{") - (character in ")]}")
        if character == separator and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts]


def _without_level(part: str) -> str:
    return _split(part.replace("[", "\0["), "\0")[0]


def _without_options(part: str) -> str:
    variable = _without_level(part)
    if basis := re.fullmatch(r"(bs|ns|poly)\((.*)\)", variable):
        return f"{basis[1]}({_split(basis[2], ',')[0]})"
    return variable


def spelt_as_in_results(term: str) -> str:
    """`C(g)` is `g`, `I(x**2)` is `I(x^2)`, and `s(x, k=5, by=g)` is `s(x):g`."""
    return ":".join(map(_as_labelled, _split(term, ":")))


def _as_labelled(part: str) -> str:
    variable = _without_level(part)
    if variable != part and variable.endswith(")"):
        return _as_labelled(variable) + part.removeprefix(variable)
    if not part.endswith((")", "`", "}")):
        return part
    try:
        node = parse(f"y ~ {part}")[1]
        return ":".join(map(label_of, smooth.term if (smooth := read_smooth(node)) else [node]))
    except ModelError:  # a column's own name, such as `mass (kg)`
        return part
