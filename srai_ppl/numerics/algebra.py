"""Small dense algebra as plain loops, which compile far faster than NumPy's."""

import math

import numpy as np

from srai_ppl.numerics.jit import ANY_ORDER, compiled, inlined, inner


@inner
def zeros(size: int) -> np.ndarray:
    return np.zeros(size)


@compiled  # kernels that run as plain Python call it too
def dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@inner
def add(out: np.ndarray, scale: float, vector: np.ndarray) -> None:
    for i in range(len(vector)):
        out[i] += scale * vector[i]


@inner
def assign(out: np.ndarray, vector: np.ndarray) -> None:
    for i in range(len(vector)):
        out[i] = vector[i]


@inner
def copy(vector: np.ndarray) -> np.ndarray:
    out = zeros(len(vector))
    assign(out, vector)
    return out


@inner
def add_rows(out: np.ndarray, scale: float, shares: np.ndarray, matrix: np.ndarray) -> None:
    """out += scale × matrix' shares."""
    for k in range(len(matrix)):
        add(out, scale * shares[k], matrix[k])


@inner
def add_noise(rng: np.random.Generator, out: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] += rng.standard_normal()


@inlined(fastmath=ANY_ORDER)  # a call would cost more than a tiny matrix does
def cholesky(matrix: np.ndarray) -> None:
    """Overwrite the lower triangle with L."""
    for i in range(len(matrix)):
        for j in range(i + 1):
            rest = matrix[i, j]
            for k in range(j):
                rest -= matrix[i, k] * matrix[j, k]
            matrix[i, j] = rest / matrix[j, j] if j < i else math.sqrt(rest)


@inner
def solve_lower(lower: np.ndarray, vector: np.ndarray) -> None:
    """Overwrite the vector with L⁻¹ vector."""
    for i in range(len(vector)):
        rest = vector[i]
        for k in range(i):
            rest -= lower[i, k] * vector[k]
        vector[i] = rest / lower[i, i]


@inlined(fastmath=ANY_ORDER)
def solve_upper(lower: np.ndarray, vector: np.ndarray) -> None:
    """Overwrite the vector with L'⁻¹ vector."""
    for i in range(len(vector) - 1, -1, -1):
        solved = vector[i] = vector[i] / lower[i, i]
        for k in range(i):
            vector[k] -= lower[i, k] * solved
