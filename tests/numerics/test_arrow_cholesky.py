import numpy as np
import pytest
from scipy import sparse

from srai_ppl.numerics import arrow_cholesky as arrow
from srai_ppl.numerics.jit import njit


@njit
def every_operation(pattern, matrix, least_pivots, x):
    log_determinant = arrow.factorise(pattern, matrix, least_pivots)
    solved, carried, back = x.copy(), x.copy(), x.copy()
    arrow.solve(pattern, matrix, solved)
    arrow.solve_transposed(pattern, matrix, carried)
    arrow.times_transposed(pattern, matrix, back)
    return log_determinant, solved, carried, back


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("size", "border"), [(30, 3), (0, 4), (12, 0)])
def test_it_equals_the_dense_factor_of_the_reordered_matrix(seed, size, border):
    rng = np.random.default_rng(seed)
    links = rng.normal(size=(size, size)) * (rng.random((size, size)) < 0.06) + np.eye(size)
    order, lower = arrow.sparse_order(sparse.csr_array(links @ links.T))
    design = np.vstack([links[order.argsort()], rng.normal(size=(border, size))])
    Q, pattern = design @ design.T + np.eye(size + border), arrow.Pattern.of(lower)
    values = [Q.diagonal()[:size], Q[pattern.rows, pattern.columns], Q[size:, size:].ravel()]
    matrix, x = arrow.Arrow(np.concatenate(values), Q[size:, :size].copy()), rng.normal(size=len(Q))
    R = np.linalg.cholesky(Q)
    expected = np.log(R.diagonal()).sum(), np.linalg.solve(R, x), np.linalg.solve(R.T, x), R.T @ x
    found = every_operation(pattern, matrix, np.zeros(border), x)
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-10)
