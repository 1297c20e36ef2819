"""Terms to the labelled columns of a design matrix, with treatment coding."""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import islice, product

import numpy as np

from srai_ppl.data.columns import Labels
from srai_ppl.data.expressions import Evaluator, label_of
from srai_ppl.data.formula import Term
from srai_ppl.data.limits import check_limit
from srai_ppl.data.syntax import Node
from srai_ppl.data.terms import TermColumns
from srai_ppl.errors import DataError, ModelError

type Variables = dict[Node, np.ndarray | Labels]
# For each variable of a term, the levels or columns that it brings; and the cells to skip.
type Coding = tuple[list[range], int]


def design_matrix(
    terms: list[Term], evaluator: Evaluator, *, implicit_intercept: bool = False
) -> tuple[np.ndarray, list[str], tuple[TermColumns, ...]]:
    """The matrix, in Fortran order, its columns' labels, and the columns of each term.

    An implicit intercept, such as an ordinal model's cutpoints, sets the coding but gets no column.
    """
    nodes = dict.fromkeys(node for term in terms for node in term)
    variables = {node: evaluator.predictor(node) for node in nodes}
    terms = [term for term in terms if term] if implicit_intercept else terms
    codings = list(_code(terms, variables, implicit_intercept))
    width = sum(math.prod(map(len, ranges)) - skipped for ranges, skipped in codings)
    check_limit("columns", width)
    check_limit("cells", width * evaluator.size)
    matrix = np.empty((evaluator.size, width), order="F")
    labels: list[str] = []
    by_term = []
    for term, (ranges, skipped) in zip(terms, codings, strict=True):
        start = len(labels)
        # As in R, the first variable of an interaction varies fastest.
        for cell in islice(product(*ranges[::-1]), skipped, None):
            parts = [
                _part(node, variables[node], k) for node, k in zip(term, cell[::-1], strict=True)
            ]
            matrix[:, len(labels)] = math.prod(values for _, values in parts)
            labels.append(":".join(label for label, _ in parts) or "Intercept")
        names = [label_of(node) for node in term]
        levelled = frozenset(label_of(n) for n in term if isinstance(variables[n], Labels))
        span = range(start, len(labels))
        by_term.append(
            TermColumns(":".join(names) or "Intercept", frozenset(names), levelled, span)
        )
    if repeated := [label for label, count in Counter(labels).items() if count > 1]:
        raise ModelError(f"Two terms are both called {repeated[0]}. Remove or rename one.")
    return matrix, labels, tuple(by_term)


def _code(terms: list[Term], variables: Variables, implicit_intercept: bool) -> Iterator[Coding]:
    """A variable drops its first level if earlier terms already span the term without it."""
    # Only terms with the same numeric variables can span one another.
    spans: dict[frozenset[Node], list[set[Node]]] = {}
    if implicit_intercept:
        spans[frozenset()] = [set()]
    for term in terms:
        categorical = {node for node in term if isinstance(variables[node], Labels)}
        earlier = spans.setdefault(frozenset(term) - categorical, [])
        reduced = {
            node for node in categorical if any(categorical - {node} <= span for span in earlier)
        }
        ranges = [_indices(node, variables[node], node in reduced) for node in term]
        # All the cells of a:b add up to the intercept, so the first becomes the reference.
        plain = all(len(ranges[k]) == 1 for k, node in enumerate(term) if node not in categorical)
        yield ranges, int(bool(earlier) and not reduced and plain)
        earlier.append(categorical)


def _indices(node: Node, value: np.ndarray | Labels, reduced: bool) -> range:
    if not isinstance(value, Labels):
        return range(1 if value.ndim == 1 else value.shape[1])
    if reduced and len(value.levels) == 1:
        raise DataError(
            f"{label_of(node)} is {value.levels[0]!r} in every row, so it has no effect to "
            "estimate. Take it out of the formula."
        )
    return range(reduced, len(value.levels))


def _part(node: Node, value: np.ndarray | Labels, index: int) -> tuple[str, np.ndarray]:
    if isinstance(value, Labels):
        return f"{label_of(node)}[{value.levels[index]}]", value.codes == index
    if value.ndim == 2:
        return f"{label_of(node)}[{index + 1}]", value[:, index]
    return label_of(node), value
