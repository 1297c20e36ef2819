"""Group effects as index vectors, never as indicator matrices, and the curves of smooths."""

from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from srai_ppl.data.bases import penalised_curves
from srai_ppl.data.columns import Labels
from srai_ppl.data.expressions import Evaluator, label_of
from srai_ppl.data.formula import Formula, GroupTerms, Term
from srai_ppl.data.limits import check_limit
from srai_ppl.data.matrix import design_matrix
from srai_ppl.data.smooths import Smooth
from srai_ppl.data.syntax import names_in
from srai_ppl.data.values import Label
from srai_ppl.errors import DataError, ModelError


class Source(NamedTuple):
    """Where a column comes from, which its label can't tell: a level's name may hold anything."""

    term: Term
    variables: frozenset[str]  # the columns of the data that the term reads


@dataclass(frozen=True, eq=False)
class Factor:
    """Effects that vary together by group: row i adds `Z[i] @ effect[codes[i]]`.

    `name` is the grouping (`g`, `a:b`). Further independent effects of one grouping, from
    `(x || g)` or `(1 | g) + (0 + x | g)`, are called `g_2`, `g_3` and so on.

    With `shares_sd` there is one level, whose effects are independent and have one standard
    deviation, as a smooth's coefficients do. `{name}_sd` is then a scalar, with a single prior.
    """

    name: str
    codes: np.ndarray
    levels: list[Label]
    terms: list[str]
    Z: np.ndarray
    shares_sd: bool = False
    sources: tuple[Source, ...] = ()  # of each column, for effects from a formula

    @classmethod
    def penalised(cls, name: str, Z: np.ndarray) -> "Factor":
        """The columns of Z, with coefficients that are independent Normal(0, `{name}_sd`)."""
        terms = [str(k + 1) for k in range(Z.shape[1])]
        codes, columns = np.zeros(len(Z), np.int64), np.ascontiguousarray(Z, dtype=float)
        return cls(name, codes, ["all"], terms, columns, shares_sd=True)

    @property
    def is_correlated(self) -> bool:
        """Whether there is a `{name}_corr`."""
        return self.Z.shape[1] > 1 and not self.shares_sd

    @property
    def sd_labels(self) -> list[str]:
        """What results call each standard deviation."""
        if self.shares_sd:
            return [f"{self.name}_sd"]
        return [f"{self.name}_sd[{term}]" for term in self.terms]


def build_factors(formula: Formula, evaluator: Evaluator) -> tuple[Factor, ...]:
    """The group effects, and then the smooths."""
    factors = _group_effects(formula.groups, evaluator)
    for smooth in formula.smooths:
        for name, curves in _curves_by_name(smooth, formula.terms, evaluator):
            name = _free_name(name, factors, [])
            factors[name] = Factor.penalised(name, curves)
    return tuple(factors.values())


def _curves_by_name(
    smooth: Smooth, terms: list[Term], evaluator: Evaluator
) -> list[tuple[str, np.ndarray]]:
    """A smooth's penalised columns. Each level of its `by` has its own, as in `s(x):g_a`."""
    name, curves = ":".join(map(label_of, smooth.term)), penalised_curves(smooth, evaluator)
    by = np.ones(1) if smooth.by is None else evaluator.predictor(smooth.by)
    lines = [{smooth.x, *smooth.term[1:]}] + ([{smooth.x}] if isinstance(by, Labels) else [])
    if repeated := [":".join(map(str, term)) for term in terms if set(term) in lines]:
        raise ModelError(
            f"The smooth {name} already holds the straight line {repeated[0]}, so the data could "
            f"not tell the two apart. Take {repeated[0]} out of the formula."
        )
    if not isinstance(by, Labels) and by.ndim > 1:
        raise ModelError(f"by= in {smooth.line} must be one column or factor, not {smooth.by}.")
    if not curves.size:
        return []
    if not isinstance(by, Labels):
        return [(name, curves * by[:, None])]
    check_limit("columns", len(by.levels) * curves.shape[1])
    check_limit("cells", len(by.levels) * curves.size)
    return [
        (f"{name}_{level}", curves * (by.codes == code)[:, None])
        for code, level in enumerate(by.levels)
    ]


def _group_effects(groups: list[GroupTerms], evaluator: Evaluator) -> dict[str, Factor]:
    """A Factor for each set of correlated effects. Unseen groups follow the training ones."""
    groupings = [":".join(map(label_of, group.grouping)) for group in groups]
    factors: dict[str, Factor] = {}
    varying: set[tuple[frozenset[str], str]] = set()
    for number, (group, grouping) in enumerate(zip(groups, groupings, strict=True)):
        labels = _groups(group.grouping, grouping, evaluator)
        matrix, terms, coded = design_matrix(group.terms, evaluator, scope=f"{number} | ")
        sources = tuple(
            Source(term, frozenset(name for node in term for name in names_in(node)))
            for term, own in zip(group.terms, coded, strict=True)
            for _ in own.columns
        )
        by = frozenset(map(label_of, group.grouping))
        twice = [term for term in terms if (by, term) in varying]
        if twice and evaluator.training:
            raise ModelError(
                f"{twice[0]} varies by {grouping} twice. For an independent slope, write "
                f"(1 | {grouping}) + (0 + x | {grouping})."
            )
        varying.update((by, term) for term in terms)
        width = 1 if group.independent else len(terms)
        for start in range(0, len(terms), width):
            name = _free_name(grouping, factors, groupings)
            part = slice(start, start + width)
            block = np.ascontiguousarray(matrix[:, part])
            factors[name] = Factor(
                name, labels.codes, labels.levels, terms[part], block, sources=sources[part]
            )
    return factors


def _groups(grouping: Term, name: str, evaluator: Evaluator) -> Labels:
    parts = []
    for node in grouping:
        labels, key = evaluator.labels(node), f"|: {node}"
        # Match each part before joining them, while 7 can still be seen to be the label 007.
        if len(grouping) > 1 and (evaluator.training or key in evaluator.learnt.levels):
            labels = evaluator.recode(labels, key, label_of(node), extend=True)
        parts.append(labels)
    key = "| " + ":".join(map(str, grouping))
    return evaluator.recode(reduce(_cross, parts), key, name, extend=True)


def _cross(outer: Labels, inner: Labels) -> Labels:
    """The pairs of levels that occur."""
    count = len(inner.levels)
    pairs, codes = np.unique(outer.codes * count + inner.codes, return_inverse=True)
    levels: list[Label] = [
        f"{outer.levels[pair // count]}:{inner.levels[pair % count]}" for pair in pairs.tolist()
    ]
    if len(set(levels)) < len(levels):
        raise DataError("Two groups get one label when joined by ':'. Take ':' out of the labels.")
    return Labels(codes, levels)


def _free_name(grouping: str, factors: dict[str, Factor], groupings: list[str]) -> str:
    # A variable's name in a DataTree cannot hold a slash.
    stem = name = grouping.replace("/", "_")

    def is_taken(name: str) -> bool:
        # The variables of `g` include g_centred_sd, which a grouping `g_centred` would have too.
        root = name.removesuffix("_centred")
        return (
            name in factors
            or f"{name}_centred" in factors
            or (name != grouping and name in groupings)
            or (root != name and root in (*groupings, *factors))
        )

    number = 1
    while is_taken(name):
        number += 1
        name = f"{stem}_{number}"
    return name
