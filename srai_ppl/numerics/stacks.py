"""Cholesky factors of many small matrices. One that isn't positive definite gives NaN."""

import numpy as np

from srai_ppl.numerics.algebra import cholesky, solve_upper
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
    for m in range(len(matrices)):
        cholesky(matrices[m])


@compiled
def back_substitute(lowers: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Solve L'x = vector, with the leading part of each lower triangle L."""
    out = vectors.copy()
    for m in range(len(out)):
        solve_upper(lowers[m], out[m])
    return out
