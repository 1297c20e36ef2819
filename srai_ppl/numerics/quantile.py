"""The exact minimum of the check loss Σ ρ_τ(y − Xb), where ρ_τ(r) = r (τ − 1[r < 0]).

An interior-point method comes close and the simplex method finishes. With many rows, the first
sees only a sample, Newton steps refine its answer, and the rows that are then surely above or
below the plane are merged into two (Portnoy and Koenker, 1997).
X should have nearly orthogonal columns, such as the Q of a QR decomposition. To weight a row,
multiply it and its y by the weight.
"""

from dataclasses import dataclass

import numpy as np

from srai_ppl.errors import ModelError
from srai_ppl.numerics.jit import njit
from srai_ppl.numerics.quantile_simplex import best_basis, nearest_basis, neighbours

# With this many columns or fewer, pivots from a nearby start cost less than interior-point steps.
FEW_COLUMNS = 25


@dataclass(frozen=True)
class Vertex:
    """A solution, the rows that it fits exactly, and whether it is the only solution."""

    coefficients: np.ndarray
    basis: np.ndarray
    unique: bool | None


@dataclass(frozen=True)
class _Rows:
    """A row's distance from a plane is its residual over the `length` of its x."""

    X: np.ndarray
    y: np.ndarray
    length: np.ndarray

    def reach(self, b: np.ndarray, band: int) -> float:
        """The distance within which about `band` rows lie, judged by a sample of them."""
        sample = slice(None, None, max(1, band // 150) | 1)
        residuals = np.abs(self.y[sample] - self.X[sample] @ b)
        distance = residuals / np.maximum(self.length[sample], 1e-100)
        place = len(distance) * band // len(self.y)
        return float(np.partition(distance, place)[place])

    def merged(
        self, b: np.ndarray, reach: float, free: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Each row's side, the rows that are near or `free`, and their X and y with two sums."""
        free = np.zeros(len(self.y), bool) if free is None else free
        side = _sides(self.y - self.X @ b, self.length, reach, free)
        kept, sums = np.flatnonzero(side == 0), _sums_by_side(self.X, self.y, side)[::2]
        return side, kept, np.vstack([self.X[kept], sums[:, :-1]]), np.r_[self.y[kept], sums[:, -1]]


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
    band = int(20 * p + np.sqrt(n * p))
    if n < max(5 * band, 1000):
        return _solve_whole(X, y, tau, start, test_unique)
    rows = _Rows(X, y, np.sqrt(np.einsum("ij,ij->i", X, X)))
    start = _pilot(rows, tau, 2 * band) if start is None else start
    return _solve_merged(rows, tau, _approach(rows, tau, start, 2 * band), band, test_unique)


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


def _pilot(rows: _Rows, tau: float, size: int) -> np.ndarray:
    """A rough solution from a sample of the rows, with those that carry a rare column."""
    (n, p), leverage = rows.X.shape, rows.length**2
    chance = np.minimum(1, leverage * (size / 2 / leverage.sum()) + size / 2 / n)
    chosen = np.flatnonzero(np.random.default_rng(0).random(n) < chance)
    X, y = rows.X[chosen] / chance[chosen, None], rows.y[chosen] / chance[chosen]
    return interior_point(X, y, tau, accuracy=p / size / 5)


def _approach(rows: _Rows, tau: float, b: np.ndarray, band: int) -> np.ndarray:
    """Newton steps on the loss, whose curvature is the density of the rows near the plane."""
    best, least = b, np.inf
    for _ in range(6):
        reach = rows.reach(b, band)
        _, kept, X, y = rows.merged(b, reach)
        residuals = y - X @ b
        if (loss := check_loss(residuals, tau)) >= least or reach == 0:
            return b if loss < least else best
        directions = X[:-2] / np.maximum(rows.length[kept], 1e-300)[:, None]
        curvature = directions.T @ X[:-2] / (2 * reach)
        step = np.linalg.lstsq(curvature, (tau - (residuals < 0)) @ X)[0]
        best, least, b = b, loss, b + step
        if np.abs(directions @ step).mean() < 2 * reach:
            break
    return b


def _solve_merged(
    rows: _Rows, tau: float, start: np.ndarray, band: int, test_unique: bool
) -> Vertex:
    """Solve on a band of rows about `start`. It is the solution if no other row changes sides."""
    free = np.zeros(len(rows.y), bool)
    while 2 * band < len(rows.y):
        reach = rows.reach(start, band)
        for _ in range(3):
            side, kept, X, y = rows.merged(start, reach, free)
            if len(nearest_basis(X[:-2], y[:-2])) < len(start):
                break
            vertex = _solve_whole(X, y, tau, start, test_unique)
            crossed = (rows.y - rows.X @ vertex.coefficients) * side < 0
            if vertex.basis.max() >= len(kept) or np.count_nonzero(crossed) > band:
                break
            if not crossed.any():
                return Vertex(vertex.coefficients, kept[vertex.basis], vertex.unique)
            free |= crossed
        band *= 3
    return _solve_whole(rows.X, rows.y, tau, None, test_unique)


@njit(cache=True, nogil=True)
def _sides(residuals: np.ndarray, length: np.ndarray, reach: float, free: np.ndarray) -> np.ndarray:
    side = np.empty(len(residuals), np.int8)
    for i in range(len(residuals)):
        margin = reach * length[i]
        side[i] = (np.int8(residuals[i] > margin) - np.int8(residuals[i] < -margin)) * (not free[i])
    return side


@njit(cache=True, nogil=True)
def _sums_by_side(X: np.ndarray, y: np.ndarray, side: np.ndarray) -> np.ndarray:
    """Σ [x, y] over the rows below the band, within it, and above it."""
    sums = np.zeros((3, X.shape[1] + 1))
    for i in range(len(y)):
        own = np.uint64(side[i] + 1)
        for k in range(X.shape[1]):
            sums[own, k] += X[i, k]
        sums[own, X.shape[1]] += y[i]
    return sums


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
        centring_below = centring_above = np.zeros(n)
        for corrector in (False, True):
            target = residuals + centring_below - centring_above
            step_b = inverse @ ((weights * target) @ X)
            step_a = weights * (target - X @ step_b)
            step_below = centring_below - below * (1 + step_a / a)
            step_above = centring_above - above * (1 - step_a / slack)
            dual = _longest_step(step_a / a, -step_a / slack)
            primal = _longest_step(step_below / below, step_above / above)
            if not corrector:
                reached = (a + dual * step_a) @ (below + primal * step_below)
                reached += (slack - dual * step_a) @ (above + primal * step_above)
                centre = (reached / gap) ** 3 * gap / (2 * n)
                centring_below = (centre - step_a * step_below) / a
                centring_above = (centre + step_a * step_above) / slack
        a, slack = a + dual * step_a, slack - dual * step_a
        b = b + primal * step_b
        above, below = above + primal * step_above, below + primal * step_below
    return b


def _longest_step(*relative_changes: np.ndarray) -> float:
    """The longest step, up to 1, that keeps every variable positive."""
    return 0.9995 / max(0.9995, *(-change.min() for change in relative_changes))
