"""The standardised effects of the JZS prior, as in Rouder, Morey, Speckman and Province (2012).

A term's effect is what its lower terms leave of it. Its size is the root of the sum of its squares
over the term's cells, which is the length of its coefficients under any orthonormal contrasts.
"""

import numpy as np
from scipy.linalg import solve_triangular

from srai_ppl.data.design import Design
from srai_ppl.data.terms import TermColumns
from srai_ppl.model.cells import distinct_rows
from srai_ppl.model.identification import require_full_rank
from srai_ppl.numerics.qr import triangular_factor


def effect_sizes(
    design: Design, constant: np.ndarray, shares: np.ndarray
) -> tuple[np.ndarray, tuple[slice, ...]]:
    """The triangle that turns β into standardised effects, and the columns that share a scale.

    Args:
        design: The columns, with lower terms first.
        constant: The coefficients that make η = 1 in every row, or zeros if there are none.
        shares: Each row's part of the weight.
    """
    X, identity = design.X, np.eye(len(design.terms))
    terms = [term for term in design.term_columns if term.variables and term.columns]
    discrete = {name for term in terms if _is_discrete(term, X) for name in term.variables}
    mixing, shared = identity.copy(), []
    for term in reversed(terms):
        own = slice(term.columns.start, term.columns.stop)
        lower = [other for other in terms if other.variables < term.variables]
        columns = [k for other in lower for k in other.columns if k < own.start]
        labels, basis = [design.terms[k] for k in columns], identity[:, columns]
        # A factor with all its levels stands in for the intercept of the terms that follow it.
        if constant.any() and not constant[own.start :].any() and not constant[columns].any():
            labels, basis = ["Intercept", *labels], np.column_stack([constant, basis])
        table = np.column_stack([X @ basis, X[:, own]])
        if term.variables <= discrete:
            weights = _one_for_each_cell(table)
        else:  # a slope is per standard deviation of its column
            weights = shares * _count_cells(term, lower, discrete)
        if labels and term.variables & discrete:
            weights = 2 * weights  # so that the effect of two levels is their difference
        root, count = triangular_factor([table], weights), len(labels)
        require_full_rank(root, labels + design.terms[own], "The JZS prior needs them apart.")
        mixing += basis @ solve_triangular(root[:count, :count], root[:count, count:]) @ mixing[own]
        size = root[count:, count:] * np.sign(root.diagonal()[count:, None])
        if len(term.columns) > 1 and term.variables & discrete:
            shared.append(own)
        else:
            size = np.diag(np.linalg.norm(size, axis=0))
        mixing[own] = size @ mixing[own]
    if design.terms[0] == "Intercept":
        mixing[0] = identity[0]  # its prior is flat, wherever it is centred
    mixing[np.abs(mixing) < 1e-12 * np.abs(mixing.diagonal())[:, None]] = 0
    return np.triu(mixing), tuple(reversed(shared))


def _is_discrete(term: TermColumns, X: np.ndarray) -> bool:
    """Whether it is made of factors, or is one variable with two values."""
    if term.categorical == term.variables:
        return True
    is_plain = len(term.variables) == len(term.columns) == 1
    return is_plain and len(np.unique(X[:, term.columns[0]])) == 2


def _one_for_each_cell(table: np.ndarray) -> np.ndarray:
    """Weights under which each distinct row counts once, however often it occurs."""
    cell = np.asarray(distinct_rows(list(table.T)))
    return 1 / np.bincount(cell)[cell]


def _count_cells(term: TermColumns, lower: list[TermColumns], discrete: set[str]) -> int:
    """How many slopes the term and its lower terms give its continuous variables."""
    if not term.variables & discrete:
        return 1
    continuous = term.variables - discrete
    return sum(len(other.columns) for other in [*lower, term] if continuous <= other.variables)
