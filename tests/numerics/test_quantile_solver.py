"""The check loss's minimum, against a general linear programming solver."""

import numpy as np
import pytest
from scipy.optimize import linprog

from srai_ppl.numerics.quantile import check_loss, solve_quantile


def least_loss(X, y, tau):
    dual = linprog(-y, A_eq=X.T, b_eq=(1 - tau) * X.sum(axis=0), bounds=(0, 1))
    return -dual.fun - (1 - tau) * y.sum()


def problem(kind, n, p, rng):
    X = np.column_stack([np.ones(n), rng.normal(size=(n, p - 1))])
    y = X.sum(axis=1) + rng.standard_t(2, n) * (1 + np.abs(X[:, -1]))
    if kind in ("tied", "mostly zero"):
        X[:, 1:] = rng.integers(0, 3, (n, p - 1))
        y = rng.poisson(1 + X[:, -1]) * (rng.random(n) < (1 if kind == "tied" else 0.3)) * 1.0
    if kind == "rare level":
        X[:, -1] = np.arange(n) < 2
    if kind == "exact":
        y = X.sum(axis=1)
    return np.linalg.qr(X)[0], y


@pytest.mark.parametrize("kind", ["smooth", "tied", "mostly zero", "rare level", "exact"])
@pytest.mark.parametrize(("n", "p"), [(12, 2), (60, 4), (200, 30), (4000, 3)])
def test_the_loss_is_the_least_possible(kind, n, p):
    X, y = problem(kind, n, p, np.random.default_rng(n))
    start = None
    for tau in (0.02, 0.5, 0.8):
        least = least_loss(X, y, tau)
        for vertex in (solve_quantile(X, y, tau), solve_quantile(X, y, tau, start)):
            residuals = y - X @ vertex.coefficients
            assert check_loss(residuals, tau) == pytest.approx(least, rel=1e-9, abs=1e-8)
            assert np.abs(residuals[vertex.basis]).max() < 1e-9
        start = vertex.coefficients


@pytest.mark.parametrize(
    ("y", "unique"),
    [
        ([1, 2, 3], True),
        ([1, 2, 3, 4], False),
        ([1, 2, 2, 4], True),
        ([1, 1, 2, 2], False),
        (range(5000), False),
        (range(5001), True),
        (np.arange(6000) // 2000, True),
    ],
)
def test_a_median_between_two_values_is_not_unique(y, unique):
    y = np.array(y, float)
    assert solve_quantile(np.ones((len(y), 1)), y, 0.5, test_unique=True).unique is unique


@pytest.mark.parametrize("n", [80, 5000])
def test_units_and_a_wild_outlier_leave_the_solution_alone(n):
    X, y = problem("smooth", n, 3, np.random.default_rng(1))
    plain = solve_quantile(X, y, 0.3).coefficients
    for unit in (1e-30, 1e30):
        np.testing.assert_allclose(solve_quantile(X, y * unit, 0.3).coefficients, plain * unit)
    y[np.argmax(y - X @ plain)] = 1e15
    np.testing.assert_allclose(solve_quantile(X, y, 0.3).coefficients, plain)
