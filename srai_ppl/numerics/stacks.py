"""Cholesky factors of many small matrices. One that isn't positive definite gives NaN."""

import math

import numpy as np

from srai_ppl.numerics.algebra import solve_upper
from srai_ppl.numerics.jit import compiled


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
def cholesky_in_place(matrices: np.ndarray) -> np.ndarray:
    """Overwrite the lower triangle of each matrix on the last two axes, a column at a time.

    Returns the log determinant of each factor without its last row and column.
    Four rows go together, so that no sum waits for another. Past the end, the last row repeats.
    """
    last, log_determinants = matrices.shape[1] - 1, np.zeros(len(matrices))
    for m in range(len(matrices)):
        L, product = matrices[m], 1.0
        for j in range(last + 1):
            for first in range(j, last + 1, 4):
                a, b = np.uint64(first), np.uint64(min(first + 1, last))
                c, d = np.uint64(min(first + 2, last)), np.uint64(min(first + 3, last))
                A, B, C, D = L[a, j], L[b, j], L[c, j], L[d, j]
                for k in range(j):
                    A, B = A - L[a, k] * L[j, k], B - L[b, k] * L[j, k]
                    C, D = C - L[c, k] * L[j, k], D - L[d, k] * L[j, k]
                if first == j:
                    pivot = math.sqrt(A)
                    share = 1 / pivot
                L[a, j], L[b, j], L[c, j], L[d, j] = A * share, B * share, C * share, D * share
            if j == last or not 1e-100 < product < 1e100:
                log_determinants[m] += math.log(product)
                product = 1.0
            L[j, j], product = pivot, product * pivot
    return log_determinants


@compiled
def back_substitute(lowers: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Solve L'x = vector, with the leading part of each lower triangle L."""
    out = vectors.copy()
    for m in range(len(out)):
        solve_upper(lowers[m], out[m])
    return out
