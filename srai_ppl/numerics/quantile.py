"""The exact minimum of the check loss Σ ρ_τ(y − Xb), where ρ_τ(r) = r (τ − 1[r < 0]).

An interior-point method comes close and the simplex method finishes. With many rows, those that
are surely above or below the plane are first merged into two (Portnoy and Koenker, 1997).
X should have nearly orthogonal columns, such as the Q of a QR decomposition. To weight a row,
multiply it and its y by the weight.
"""

from dataclasses import dataclass

import numpy as np

from srai_ppl.errors import ModelError
from srai_ppl.numerics.quantile_simplex import best_basis, nearest_basis, neighbours

# With this many columns or fewer, pivots from a nearby start cost less than interior-point steps.
FEW_COLUMNS = 25


@dataclass(frozen=True)
class Vertex:
    """A solution, the rows that it fits exactly, and whether it is the only solution."""

    coefficients: np.ndarray
    basis: np.ndarray
    unique: bool | None


def check_loss(residuals: np.ndarray, tau: float) -> float:
    return float(residuals @ (tau - (residuals < 0)))


def solve_quantile(
    X: np.ndarray,
    y: np.ndarray,
    tau: float,
    start: np.ndarray | None = None,
    *,
    test_unique: bool = False,
) -> Vertex:
    """Minimise the check loss. `start` is a solution for similar data, if one is known."""
    n, p = X.shape
    X = np.ascontiguousarray(X)
    band = int(1.5 * np.sqrt(p) * n ** (2 / 3) / (1 if start is None else 2))
    if n > max(3 * band, 1000):
        start = _pilot(X, y, tau, band) if start is None else start
        return _solve_merged(X, y, tau, start, band, test_unique)
    return _solve_whole(X, y, tau, start, test_unique)


def _solve_whole(
    X: np.ndarray, y: np.ndarray, tau: float, start: np.ndarray | None, test_unique: bool
) -> Vertex:
    if start is None or X.shape[1] > FEW_COLUMNS:
        start = interior_point(X, y, tau)
    residuals = y - X @ start
    basis = nearest_basis(X, residuals)
    if len(basis) < X.shape[1]:
        raise ModelError("The quantile regression has collinear terms. Remove one of them.")
    basis, untied = best_basis(X, residuals, tau, basis)
    coefficients = np.linalg.solve(X[basis], y[basis])
    if not test_unique:
        return Vertex(coefficients, basis, None)
    # Another basis is the same solution if this one fits its rows too.
    others = np.concatenate(neighbours(X, untied, tau, basis))
    misfit = np.abs(y[others] - X[others] @ coefficients)
    rounding = 1e-12 * np.abs(X[others]).sum(axis=1) * np.abs(coefficients).max()
    return Vertex(coefficients, basis, bool(np.all(misfit <= rounding)))


def _pilot(X: np.ndarray, y: np.ndarray, tau: float, size: int) -> np.ndarray:
    """A rough solution from a sample of the rows, with those that carry a rare column."""
    n, p = X.shape
    leverage = np.einsum("ij,ij->i", X, X)
    chance = np.minimum(1, size * (1 / n + leverage / leverage.sum()) / 2)
    rows = np.flatnonzero(np.random.default_rng(0).random(n) < chance)
    weights = 1 / chance[rows]
    return interior_point(
        X[rows] * weights[:, None], y[rows] * weights, tau, accuracy=p / size / 20
    )


def _solve_merged(
    X: np.ndarray, y: np.ndarray, tau: float, start: np.ndarray, band: int, test_unique: bool
) -> Vertex:
    """Solve on a band of rows about `start`. It is the solution if no other row changes sides."""
    n = len(y)
    residuals = y - X @ start
    length = np.sqrt(np.einsum("ij,ij->i", X, X))
    distance = np.divide(np.abs(residuals), length, out=np.full(n, np.inf), where=length > 0)
    free = np.zeros(n, bool)
    while 2 * band < n:
        free |= distance <= np.partition(distance, band)[band]
        for _ in range(3):
            rows = np.flatnonzero(free)
            sides = np.array([~free & (residuals < 0), ~free & (residuals > 0)], float)
            merged = np.vstack([X[rows], sides @ X])
            if len(nearest_basis(merged[:-2], residuals[rows])) < X.shape[1]:
                break
            vertex = _solve_whole(merged, np.append(y[rows], sides @ y), tau, start, test_unique)
            crossed = ~free & ((y - X @ vertex.coefficients) * np.sign(residuals) < 0)
            if vertex.basis.max() >= len(rows) or crossed.sum() > band / 4:
                break
            if not crossed.any():
                return Vertex(vertex.coefficients, rows[vertex.basis], vertex.unique)
            free |= crossed
        band *= 2
    return _solve_whole(X, y, tau, None, test_unique)


def interior_point(X: np.ndarray, y: np.ndarray, tau: float, accuracy: float = 1e-6) -> np.ndarray:
    """Mehrotra's predictor and corrector on the dual: max y'a, with X'a = (1 − τ) X'1, 0 ≤ a ≤ 1.

    `above` and `below` are the two parts of the residuals. At the solution
    a·below = (1 − a)·above = 0, and the search stops when their sum is `accuracy` of the loss.
    """
    n = len(y)
    b = np.linalg.lstsq(X.T @ X, X.T @ y)[0]
    residuals = y - X @ b
    margin = np.abs(residuals).mean() / 4
    above, below = np.maximum(residuals, 0) + margin, np.maximum(-residuals, 0) + margin
    a, slack = np.full(n, 1 - tau), np.full(n, tau)
    for _ in range(60):
        gap = a @ below + slack @ above
        residuals = above - below
        if gap <= accuracy * check_loss(residuals, tau):
            break
        weights = 1 / (below / a + above / slack)
        inverse = np.linalg.pinv((X.T * weights) @ X, hermitian=True)
        pull_below = pull_above = np.zeros(n)
        for corrector in (False, True):
            target = residuals + pull_below - pull_above
            step_b = inverse @ ((weights * target) @ X)
            step_a = weights * (target - X @ step_b)
            step_below = pull_below - below * (1 + step_a / a)
            step_above = pull_above - above * (1 - step_a / slack)
            dual = _longest_step(step_a / a, -step_a / slack)
            primal = _longest_step(step_below / below, step_above / above)
            if not corrector:
                reached = (a + dual * step_a) @ (below + primal * step_below)
                reached += (slack - dual * step_a) @ (above + primal * step_above)
                centre = (reached / gap) ** 3 * gap / (2 * n)
                pull_below = (centre - step_a * step_below) / a
                pull_above = (centre + step_a * step_above) / slack
        a, slack = a + dual * step_a, slack - dual * step_a
        b = b + primal * step_b
        above, below = above + primal * step_above, below + primal * step_below
    return b


def _longest_step(*relative_changes: np.ndarray) -> float:
    """The longest step, up to 1, that keeps every variable positive."""
    return 0.9995 / max(0.9995, *(-change.min() for change in relative_changes))
