"""Cholesky factors of many small matrices. One that isn't positive definite gives NaN.

The loops are written out, since calling `algebra` for each tiny matrix takes over twice as long.
"""

import numpy as np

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
def cholesky_in_place(matrices: np.ndarray) -> None:
    """Overwrite the lower triangle of each matrix on the last two axes."""
    for matrix in matrices:
        for i in range(len(matrix)):
            for j in range(i + 1):
                rest = matrix[i, j]
                for k in range(j):
                    rest -= matrix[i, k] * matrix[j, k]
                matrix[i, j] = rest / matrix[j, j] if j < i else np.sqrt(rest)


@compiled
def back_substitute(lowers: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Solve L'x = vector, with the leading part of each lower triangle L."""
    out = vectors.copy()
    for m in range(len(out)):
        for i in range(out.shape[1] - 1, -1, -1):
            solved = out[m, i] = out[m, i] / lowers[m, i, i]
            for k in range(i):
                out[m, k] -= lowers[m, i, k] * solved
    return out
