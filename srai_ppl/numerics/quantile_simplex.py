"""The simplex method for the check loss: from a point near the minimum to an exact vertex.

A vertex is a basis of p rows that are fitted exactly. Each pivot frees one of them and follows
that edge to its lowest point, passing many vertices at once (Barrodale and Roberts, 1973).
"""

import numpy as np

from srai_ppl.errors import ModelError
from srai_ppl.numerics.jit import compiled, njit

WORK_PER_CALL = 20_000_000
ROUNDING = 2e-15


def nearest_basis(X: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """The p independent rows with the smallest residuals, or fewer if X lacks full rank."""
    return _independent_rows(X, np.argsort(np.abs(residuals)))


def best_basis(
    X: np.ndarray, y: np.ndarray, tau: float, basis: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The basis of least loss, and y as it was moved in its tenth digit to break ties.

    Without ties no vertex fits p + 1 rows, so pivots can't cycle. They still do if the move is
    lost in the rounding of a distant vertex; then it grows to match.
    """
    apart = np.abs(y[y != 0])
    typical = np.partition(apart, len(apart) // 2)[len(apart) // 2] if len(apart) else 1.0
    basis = basis.copy()
    for _ in range(20):
        untied = _jitter(y, typical)
        if _descend(X, untied, tau, basis, np.zeros(len(basis))):
            return basis, untied
        typical = max(typical, np.abs(X @ np.linalg.solve(X[basis], y[basis])).mean())
    raise ModelError("The quantile regression did not reach its minimum. Remove collinear terms.")


def neighbours(X: np.ndarray, y: np.ndarray, tau: float, basis: np.ndarray) -> list[np.ndarray]:
    """The best bases when the loss is tilted a little either way. A flat minimum moves."""
    noise = ROUNDING * np.abs(X).sum(axis=0) @ np.abs(np.linalg.inv(X[basis]))
    tilt = (100 * noise * np.random.default_rng(0).uniform(1, 2, len(basis))) @ X[basis]
    bases = [basis.copy(), basis.copy()]
    _descend(X, y, tau, bases[0], tilt)
    _descend(X, y, tau, bases[1], -tilt)
    return bases


def _descend(X: np.ndarray, y: np.ndarray, tau: float, basis: np.ndarray, tilt: np.ndarray) -> bool:
    """Pivot towards the minimum of Σ ρ_τ(y − Xb) − tilt·b. False if it takes suspiciously long."""
    n, p = X.shape
    allowed = 100 + 30 * p
    pivots = min(allowed, 1 + WORK_PER_CALL // (n * p + p**3))
    return any(_pivot(X, y, tau, basis, tilt, pivots) for _ in range(allowed // pivots))


@njit(cache=True, nogil=True)
def _jitter(values: np.ndarray, typical: float) -> np.ndarray:
    moved = np.empty(len(values))
    for i in range(len(values)):
        scrambled = (np.sin(i + 1.0) * 43758.5453) % 1.0 - 0.5
        moved[i] = values[i] + 1e-10 * scrambled * (abs(values[i]) + typical)
    return moved


@njit(cache=True, nogil=True)
def _independent_rows(X: np.ndarray, order: np.ndarray) -> np.ndarray:
    p = X.shape[1]
    chosen = np.empty(p, np.int64)
    axes = np.zeros((p + 1, p))
    found = 0
    for i in order:
        length = remainder = 0.0
        for k in range(p):
            axes[found, k] = X[i, k]
            length += X[i, k] ** 2
        for j in range(found):
            along = 0.0
            for k in range(p):
                along += axes[j, k] * axes[found, k]
            for k in range(p):
                axes[found, k] -= along * axes[j, k]
        for k in range(p):
            remainder += axes[found, k] ** 2
        if remainder > 1e-12 * length:
            for k in range(p):
                axes[found, k] /= np.sqrt(remainder)
            chosen[found] = i
            found += 1
            if found == p:
                break
    return chosen[:found]


@njit(cache=True, nogil=True)
def _invert(X: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Row j of the result is the edge that moves basic row j by one and holds the others."""
    p = len(basis)
    table = np.zeros((p, 2 * p))
    for k in range(p):
        table[k, p + k] = 1.0
        for j in range(p):
            table[k, j] = X[basis[j], k]
    for j in range(p):
        best = j
        for k in range(j, p):
            if abs(table[k, j]) > abs(table[best, j]):
                best = k
        pivot = table[best, j]
        for column in range(2 * p):
            value = table[best, column]
            table[best, column] = table[j, column]
            table[j, column] = value / pivot
        for k in range(p):
            factor = table[k, j]
            if k != j:
                for column in range(2 * p):
                    table[k, column] -= factor * table[j, column]
    return table[:, p:]


@njit(cache=True, nogil=True)
def _weighted_select(
    steps: np.ndarray, gains: np.ndarray, rows: np.ndarray, count: int, needed: float
) -> int:
    """The row at whose step the gains, summed in the order of the steps, first reach `needed`."""
    while count > 0:
        middle, row, gain = steps[count // 2], rows[count // 2], gains[count // 2]
        before = 0.0
        for i in range(count):
            before += gains[i] * (steps[i] < middle)
        if before < needed <= before + gain:
            return row
        earlier = before >= needed
        if not earlier:
            needed -= before + gain
        kept = 0
        for i in range(count):
            steps[kept], gains[kept], rows[kept] = steps[i], gains[i], rows[i]
            kept += (steps[i] < middle) == earlier and rows[i] != row
        if kept == 0:
            return row
        count = kept
    return -1


@compiled
def _pivot(
    X: np.ndarray, y: np.ndarray, tau: float, basis: np.ndarray, tilt: np.ndarray, pivots: int
) -> bool:
    """Improve `basis` in place, by at most `pivots` pivots. True at the minimum."""
    n, p = X.shape
    steps, gains, rows = np.empty(n), np.empty(n), np.empty(n, np.int64)
    signs, size, b, edge = np.empty(n), np.zeros(p), np.empty(p), np.empty(p)
    for i in range(n):
        for k in range(p):
            size[k] += abs(X[i, k])
    for _ in range(pivots):
        edges = _invert(X, basis)
        for k in range(p):
            b[k] = 0.0
            for j in range(p):
                b[k] += edges[j, k] * y[basis[j]]
        residuals = np.dot(X, b)
        for i in range(n):
            residuals[i] = y[i] - residuals[i]
            signs[i] = tau - (residuals[i] < 0)
        for j in range(p):
            residuals[basis[j]] = signs[basis[j]] = 0.0
        score = np.dot(signs, X)

        # The loss falls along edge j unless the score along it lies within [−τ, 1 − τ].
        leaving, steepest, fall, direction = -1, 0.0, 0.0, 0.0
        for j in range(p):
            along = noise = length = 0.0
            for k in range(p):
                along += edges[j, k] * (score[k] + tilt[k])
                noise += abs(edges[j, k]) * size[k] * ROUNDING
                length += edges[j, k] ** 2
            excess = max(along - (1 - tau), -tau - along)
            if excess > noise and excess / np.sqrt(length) > steepest:
                leaving, steepest = j, excess / np.sqrt(length)
                fall, direction = excess - noise / 2, np.sign(along)
        if leaving < 0:
            return True

        for k in range(p):
            edge[k] = direction * edges[leaving, k]
        slopes = np.dot(X, edge)
        count = 0
        for i in range(n):
            if residuals[i] * slopes[i] > 0:
                steps[count], gains[count] = residuals[i] / slopes[i], abs(slopes[i])
                rows[count] = i
                count += 1
        entering = _weighted_select(steps, gains, rows, count, fall)
        if entering < 0:
            return True
        basis[leaving] = entering
    return False
