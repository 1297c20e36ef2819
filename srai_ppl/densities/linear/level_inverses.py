"""Inverses of I + AA' and I + A'A, where A = RL for each class of levels and each point.

R'R is a class's Z'Z, and LL' a point's covariance over σ². H is shaped (terms, terms,
points, classes). With one term NumPy is as quick as compiled loops, and spares their compilation.
"""

import math

import numpy as np

from srai_ppl.numerics.jit import compiled


def level_halves(R: np.ndarray, L: np.ndarray, transposed: bool = False) -> np.ndarray:
    """H, lower triangular, for which H'H inverts I + AA', or I + A'A if `transposed`."""
    if L.shape[1] == 1:
        return 1 / np.sqrt(1 + np.outer(L**2, R**2))[None, None]
    by_class = np.ascontiguousarray(R.transpose(1, 2, 0))
    return _halves(by_class, np.ascontiguousarray(L), transposed).transpose(1, 2, 0, 3)


def level_inverses(H: np.ndarray) -> np.ndarray:
    """The lower triangle of H'H, shaped (points, pairs of terms × classes)."""
    return H[0, 0] ** 2 if len(H) == 1 else _squared(H.transpose(2, 0, 1, 3))


def inverse_cholesky(matrices: np.ndarray, ridge: float = 0) -> np.ndarray:
    """H = chol(M + ridge I)⁻¹, so that H'H inverts it. For tiny M, on the first two axes."""
    size = len(matrices)
    lower, inverse = np.empty_like(matrices), np.zeros_like(matrices)
    for i in range(size):
        for j in range(i):
            rest = matrices[i, j] - sum(lower[i, k] * lower[j, k] for k in range(j))
            lower[i, j] = rest * inverse[j, j]
        rest = matrices[i, i] + (ridge - sum(lower[i, k] ** 2 for k in range(i)))
        inverse[i, i] = 1 / np.sqrt(rest)
        for j in range(i):
            inverse[i, j] = -inverse[i, i] * sum(lower[i, k] * inverse[k, j] for k in range(j, i))
    return inverse


@compiled
def _halves(R: np.ndarray, L: np.ndarray, transposed: bool) -> np.ndarray:
    terms, _, classes = R.shape
    out = np.zeros((len(L), terms, terms, classes))
    A, root = np.empty(R.shape), np.empty(R.shape)
    for m in range(len(L)):
        H = out[m]
        for a in range(terms):
            for d in range(terms):
                row, column = (d, a) if transposed else (a, d)
                for c in range(classes):
                    A[row, column, c] = root[row, column, c] = 0.0
                for b in range(terms):
                    multiple = L[m, b, d]
                    for c in range(classes if multiple != 0 else 0):
                        A[row, column, c] += R[a, b, c] * multiple
        for a in range(terms):  # a row of the Cholesky factor, and then one of its inverse
            for b in range(a + 1):
                for d in range(terms):
                    for c in range(classes):
                        root[a, b, c] += A[a, d, c] * A[b, d, c]
                for d in range(b):
                    for c in range(classes):
                        root[a, b, c] -= root[a, d, c] * root[b, d, c]
                for c in range(classes if b < a else 0):
                    root[a, b, c] *= H[b, b, c]
            for c in range(classes):
                H[a, a, c] = 1 / math.sqrt(1 + root[a, a, c])
            for b in range(a):
                for d in range(b, a):
                    for c in range(classes):
                        H[a, b, c] -= H[a, a, c] * root[a, d, c] * H[d, b, c]
    return out


@compiled
def _squared(H: np.ndarray) -> np.ndarray:
    count, terms, _, classes = H.shape
    out = np.zeros((count, terms * (terms + 1) // 2 * classes))
    for m in range(count):
        for a in range(terms):
            for b in range(a + 1):
                pair = out[m, (a * (a + 1) // 2 + b) * classes :]
                for d in range(a, terms):
                    for c in range(classes):
                        pair[c] += H[m, d, a, c] * H[m, d, b, c]
    return out
