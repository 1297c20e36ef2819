"""Centre a factor's columns, so that its default priors don't depend on a predictor's origin."""

import re

import numpy as np
from scipy.linalg import solve_triangular

from srai_ppl.data.factors import Factor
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


def _lower_terms(factor: Factor) -> np.ndarray:
    """[j, i]: whether column i is of an earlier term, in no variable that column j lacks."""
    terms = [re.sub(r"\[.*?\]", "", label) for label in factor.terms]  # without their levels
    variables = [set(re.findall(r"\b[^\W\d]\w*\b(?!\()", term)) for term in terms]
    is_first = np.array(terms) == terms[0]
    # The intercept is lower than any term, and so are indicators that add up to it.
    is_constant = is_first & (factor.Z[:, is_first].sum(axis=1) == 1).all()
    within = np.array([[other <= own for other in variables] for own in variables])
    return np.tril(within | is_constant) & np.not_equal.outer(terms, terms)
