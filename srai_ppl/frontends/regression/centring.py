"""Centre a factor's columns, so that its default priors don't depend on origins or coding."""

import numpy as np
from scipy.linalg import solve_triangular

from srai_ppl.data.factors import Factor
from srai_ppl.densities.linear.information import has_full_rank
from srai_ppl.model.identification import OWN_SHARE
from srai_ppl.numerics.qr import triangular_factor


def centring_of(factor: Factor, shares: np.ndarray) -> np.ndarray:
    """The unit triangle A in Z = Z* A, for rows with these shares of the weight.

    Moving x's origin adds the intercept to x, x to I(x^2), and z to x:z. So each column of Z* is
    what those lower terms leave of Z's: for a plain x, x − mean(x).
    """
    count = len(factor.terms)
    triangle, inverse = triangular_factor([factor.Z], shares), np.eye(count)
    lengths = np.linalg.norm(triangle, axis=0)
    for j, lower in enumerate(_lower_terms(factor) & (lengths > 0)):
        columns, rounding = triangle[:, lower] / lengths[lower], OWN_SHARE * lengths[j]
        parts = np.linalg.lstsq(columns, triangle[:, j])[0]
        parts[np.abs(parts) < rounding] = 0
        if np.linalg.norm(triangle[:, j] - columns @ parts) > rounding:
            inverse[lower, j] = -parts / lengths[lower]
    return solve_triangular(inverse, np.eye(count))


def rotation_of(factor: Factor, shares: np.ndarray, response: np.ndarray) -> np.ndarray:
    """The A in Z = Z* A that gives each term contrasts which its levels' names can't change.

    Independent priors on standard deviations favour the axes that they are stated on. So those are
    orthogonal, equally long, and chosen by the data: the principal axes of the response among them.
    A has determinant ±1.
    """
    terms, rotation = _term_numbers(factor), np.eye(len(factor.terms))
    for term in set(terms) - {terms[0]}:  # a first term with levels has a column for each of them
        own = np.flatnonzero(terms == term)
        triangle = triangular_factor([factor.Z[:, own]], shares)
        if len(own) > 1 and has_full_rank(triangle):
            contrasts = factor.Z[:, own] @ np.linalg.inv(triangle)
            axes = np.linalg.eigh((contrasts.T * shares * response) @ contrasts)[1]
            length = np.exp(np.log(np.abs(triangle.diagonal())).mean())
            rotation[np.ix_(own, own)] = axes.T @ triangle / length
    return rotation


def _term_numbers(factor: Factor) -> np.ndarray:
    """The same number for the columns of one term."""
    return np.array([factor.sources.index(source) for source in factor.sources])


def _lower_terms(factor: Factor) -> np.ndarray:
    """[j, i]: whether column i is of an earlier term, in no variable that column j lacks."""
    terms, variables = _term_numbers(factor), [source.variables for source in factor.sources]
    is_first = terms == terms[0]
    # The intercept is lower than any term, and so are indicators that add up to it.
    is_constant = is_first & (factor.Z[:, is_first].sum(axis=1) == 1).all()
    within = np.array([[other <= own for other in variables] for own in variables])
    return np.tril(within | is_constant) & np.not_equal.outer(terms, terms)
