"""Terms to the labelled columns of a design matrix."""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import islice, product

import numpy as np

from srai_ppl.data.bases import term_variable
from srai_ppl.data.columns import Labels
from srai_ppl.data.contrasts import read_factor_call
from srai_ppl.data.crossing import Cell, CodedFactor, independent_columns, occurring_cells
from srai_ppl.data.expressions import Evaluator, label_of
from srai_ppl.data.formula import Term
from srai_ppl.data.limits import check_limit
from srai_ppl.data.syntax import Node
from srai_ppl.data.terms import TermColumns
from srai_ppl.errors import DataError, ModelError

type Variables = dict[Node, np.ndarray | Labels]


def design_matrix(
    terms: list[Term], evaluator: Evaluator, *, implicit_intercept: bool = False, scope: str = ""
) -> tuple[np.ndarray, list[str], tuple[TermColumns, ...]]:
    """The matrix, in Fortran order, its columns' labels, and the columns of each term.

    An implicit intercept, such as an ordinal model's cutpoints, sets the coding but gets no column.
    `scope` keeps what is learnt here apart from what the formula's other matrices learn.
    """
    nodes = dict.fromkeys(node for term in terms for node in term)
    variables = {node: term_variable(node, evaluator) for node in nodes}
    terms = [term for term in terms if term] if implicit_intercept else terms
    labels: list[str] = []
    columns, term_columns = [], []
    for term in _code(terms, variables, implicit_intercept):
        chosen = term.choose_columns(evaluator, scope)
        check_limit("columns", len(labels) + len(chosen))
        term_columns.append(term.described(range(len(labels), len(labels) + len(chosen))))
        labels += map(term.label, chosen)
        columns += [(term, column) for column in chosen]
    if repeated := [label for label, count in Counter(labels).items() if count > 1]:
        raise ModelError(f"Two terms are both called {repeated[0]}. Remove or rename one.")
    check_limit("cells", len(labels) * evaluator.size)
    matrix = np.empty((evaluator.size, len(labels)), order="F")
    for place, (term, column) in enumerate(columns):
        matrix[:, place] = term.values(column)
    return matrix, labels, tuple(term_columns)


def _code(terms: list[Term], variables: Variables, implicit_intercept: bool) -> Iterator["_Term"]:
    # Only terms with the same numeric variables can span one another.
    spans: dict[frozenset[Node], list[set[Node]]] = {}
    if implicit_intercept:
        spans[frozenset()] = [set()]
    for term in terms:
        categorical = {node for node in term if isinstance(variables[node], Labels)}
        earlier = spans.setdefault(frozenset(term) - categorical, [])
        yield _Term(term, variables, list(earlier))
        earlier.append(categorical)


class _Numeric:
    """A vector, or the columns of a polynomial or a spline."""

    def __init__(self, node: Node, values: np.ndarray) -> None:
        self.name, self.is_vector = label_of(node), values.ndim == 1
        self.matrix = values.reshape(len(values), -1)
        self.indices = range(self.matrix.shape[1])

    def label(self, index: int) -> str:
        return self.name if self.is_vector else f"{self.name}[{index + 1}]"

    def values(self, index: int) -> np.ndarray:
        return self.matrix[:, index]


class _Term:
    """A term, given the factors of the `earlier` terms that have the same numeric variables.

    One of its columns is a tuple with an index for each variable, and is the product of those
    variables' columns.
    """

    def __init__(self, nodes: Term, variables: Variables, earlier: list[set[Node]]) -> None:
        self.nodes, self.earlier = nodes, earlier
        categorical = {node for node in nodes if isinstance(variables[node], Labels)}
        self.factors: dict[Node, CodedFactor] = {}
        self.parts: list[CodedFactor | _Numeric] = []
        for node in nodes:
            value = variables[node]
            if isinstance(value, Labels):
                # A factor loses a column if earlier terms already span the term without it.
                reduced = any(categorical - {node} <= span for span in earlier)
                self.factors[node] = CodedFactor(
                    label_of(node), value, reduced, read_factor_call(node)
                )
                self.parts.append(self.factors[node])
            else:
                self.parts.append(_Numeric(node, value))

    def label(self, column: Cell) -> str:
        labels = (part.label(index) for part, index in zip(self.parts, column, strict=True))
        return ":".join(labels) or "Intercept"

    def values(self, column: Cell) -> np.ndarray | int:
        return math.prod(part.values(k) for part, k in zip(self.parts, column, strict=True))

    def described(self, columns: range) -> TermColumns:
        names, factors = [part.name for part in self.parts], map(label_of, self.factors)
        return TermColumns(
            ":".join(names) or "Intercept", frozenset(names), frozenset(factors), columns
        )

    def choose_columns(self, evaluator: Evaluator, scope: str) -> list[Cell]:
        """Every column, unless the training rows showed that some can't be estimated."""
        key, learnt = scope + ":".join(map(str, self.nodes)), evaluator.learnt
        if len(self.factors) > 1 and evaluator.training:
            cells = occurring_cells([factor.labels for factor in self.factors.values()])
            possible = math.prod(len(factor.labels.levels) for factor in self.factors.values())
            if len(cells) < possible:
                learnt.cells[key] = cells
            # With three factors, as in a + a:b:c, even a full table can have too many columns.
            if len(cells) < possible or len(self.factors) > 2:
                learnt.columns[key] = self._independent_columns(cells)
        elif key in learnt.cells:
            self._require_seen(learnt.cells[key])
        if key not in learnt.columns:
            return self._every_column()
        ranges = [part.indices for part in self.parts]
        for column in learnt.columns[key]:
            if len(column) != len(ranges) or not all(map(range.__contains__, ranges, column)):
                raise DataError(f"The saved formula is damaged: {key} has no column {column}.")
        return learnt.columns[key]

    def _every_column(self) -> list[Cell]:
        ranges = [part.indices for part in self.parts]
        # All the cells of a:b add up to the intercept, so the first becomes the reference.
        skipped = bool(self.earlier) and all(
            not part.reduced if isinstance(part, CodedFactor) else len(part.indices) == 1
            for part in self.parts
        )
        check_limit("columns", math.prod(map(len, ranges)) - skipped)
        # As in R, the first variable of an interaction varies fastest.
        return [column[::-1] for column in islice(product(*ranges[::-1]), int(skipped), None)]

    def _independent_columns(self, cells: list[Cell]) -> list[Cell]:
        margins = [
            [axis for axis, node in enumerate(self.factors) if node in span]
            for span in self.earlier
        ]
        columns: list[Cell] = []
        for chosen in independent_columns(list(self.factors.values()), cells, margins):
            indices = dict(zip(self.factors, chosen, strict=True))
            pairs = zip(self.nodes, self.parts, strict=True)
            columns += product(*([indices[n]] if n in indices else p.indices for n, p in pairs))
            check_limit("columns", len(columns))
        return sorted(columns, key=lambda column: column[::-1])

    def _require_seen(self, seen: list[Cell]) -> None:
        factors = list(self.factors.values())
        if unseen := set(occurring_cells([factor.labels for factor in factors])) - set(seen):
            pairs = zip(factors, min(unseen), strict=True)
            cell = " and ".join(f"{f.name} is {f.labels.levels[code]!r}" for f, code in pairs)
            raise DataError(
                f"There is a new row where {cell}, but no fitted row was in that cell, so the term "
                f"{':'.join(part.name for part in self.parts)} has no estimate for it. Leave out "
                "such rows, or fit a model without that term."
            )
