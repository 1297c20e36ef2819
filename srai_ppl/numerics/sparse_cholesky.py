"""The Cholesky factor of H = I + A'WA, where each row of A has an entry in each of a few slots.

A slot is one term of one factor, and a row's entry in it lies in the column of the row's level.
The slot with most levels is eliminated first, and then each one in which the last is nested. None
of these adds an entry to H. The slots that are crossed with them form a dense tail, left to LAPACK.
"""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri, dpotrs, dtrtrs

from srai_ppl.numerics.jit import inlined, njit


def is_nested(inner: np.ndarray, outer: np.ndarray) -> bool:
    """Whether rows that share a code of `inner` always share one of `outer`."""
    parents = np.empty(inner.max() + 1, np.int64)
    parents[inner] = outer
    return np.array_equal(parents[inner], outer)


class Pattern:
    """Where the lower triangle of H is stored: sparse columns, and then the tail as a square.

    Attributes:
        index: Each row's column of A in each slot, shaped (slots, rows).
        firsts: Each slot's first column.
        starts: Where each sparse column begins among the entries, which is at its diagonal.
        below: The row of each sparse entry.
        places: For each of the `pairs` of slots, the entry to which each row adds.
    """

    def __init__(self, codes: np.ndarray, levels: Sequence[int]) -> None:
        chain: list[int] = []
        crossed: list[int] = []
        for slot in sorted(range(len(levels)), key=lambda slot: -levels[slot]):
            nested = not chain or is_nested(codes[chain[-1]], codes[slot])
            (chain if nested else crossed).append(slot)
        self.firsts, self.size = np.zeros(len(levels), np.int64), 0
        for slot in chain + crossed:
            self.firsts[slot] = self.size
            self.size += levels[slot]
        self.index, self.tail = codes + self.firsts[:, None], sum(levels[k] for k in crossed)
        self.sparse = sparse = self.size - self.tail

        pairs = list(combinations_with_replacement(chain + crossed, 2))
        self.pairs = left, right = np.array(pairs, np.int64).reshape(-1, 2).T
        self.pair_of = np.empty((len(levels), len(levels)), np.int64)
        self.pair_of[left, right] = self.pair_of[right, left] = np.arange(len(pairs))
        chained = sum(first in chain for first, _ in pairs)
        column, row = self.index[left], self.index[right]
        keys = column[:chained] * self.size + row[:chained]
        diagonal = np.arange(sparse) * (self.size + 1)
        known, found = np.unique(np.append(diagonal, keys), return_inverse=True)
        self.below = known % max(self.size, 1)
        self.starts = np.append(found[:sparse], len(known))
        in_tail = len(known) + (column[chained:] - sparse) * self.tail + row[chained:] - sparse
        self.places = np.vstack([found[sparse:].reshape(keys.shape), in_tail])
        tail_diagonal = len(known) + np.arange(self.tail) * (self.tail + 1)
        self.diagonal = np.append(self.starts[:-1], tail_diagonal)
        self.entries = len(known) + self.tail**2

    def times(self, values: np.ndarray, vector: np.ndarray) -> np.ndarray:
        """A @ vector, where `values` holds A's entries by slot and row."""
        return np.einsum("ki,ki->i", values, vector.take(self.index))

    def transposed_times(self, values: np.ndarray, vector: np.ndarray) -> np.ndarray:
        """A' @ vector."""
        return np.bincount(self.index.ravel(), (values * vector).ravel(), self.size)

    def tail_of(self, entries: np.ndarray) -> np.ndarray:
        """A view of the tail, in Fortran's order."""
        return entries[len(self.below) :].reshape(self.tail, self.tail).T


class SparseCholesky:
    """H = L D L' in the sparse columns, with D on their diagonal, and L L' in the tail.

    Args:
        pattern: That of A.
        values: The entries of A, shaped (slots, rows).
        weighted: Those of WA.

    Raises:
        LinAlgError: If H is not positive definite.
    """

    def __init__(self, pattern: Pattern, values: np.ndarray, weighted: np.ndarray) -> None:
        products = values[pattern.pairs[0]] * weighted[pattern.pairs[1]]
        sums = np.bincount(pattern.places.ravel(), products.ravel(), pattern.entries)
        self.pattern, self.entries = pattern, sums.astype(float, copy=False)
        self.entries[pattern.diagonal] += 1
        _eliminate(pattern.starts, pattern.below, pattern.tail, self.entries)
        failed = pattern.tail and dpotrf(pattern.tail_of(self.entries), 1, 0, 1)[1]
        self.pivots = self.entries[pattern.diagonal]
        if failed or not (self.pivots > 0).all():
            raise np.linalg.LinAlgError("The precision is not positive definite.")
        self.pivots[pattern.sparse :] **= 2
        self.log_determinant = float(np.log(self.pivots).sum())

    def solve(self, vectors: np.ndarray) -> np.ndarray:
        """H⁻¹v for each row v."""
        pattern, out = self.pattern, np.array(vectors, float, order="C")
        _forward(pattern.starts, pattern.below, self.entries, out)
        if pattern.tail and len(out):
            tail = out[:, pattern.sparse :].T
            tail[:] = dpotrs(pattern.tail_of(self.entries), tail, 1)[0]
        _backward(pattern.starts, pattern.below, self.entries, out)
        return out

    def spread(self, noise: np.ndarray) -> np.ndarray:
        """Rows of standard Normal noise, given the covariance H⁻¹."""
        pattern, out = self.pattern, np.array(noise, float, order="C")
        out[:, : pattern.sparse] /= np.sqrt(self.pivots[: pattern.sparse])
        if pattern.tail:
            tail = out[:, pattern.sparse :].T
            tail[:] = dtrtrs(pattern.tail_of(self.entries), tail, 1, 1)[0]
        _backward(pattern.starts, pattern.below, self.entries, out)
        return out

    def times_inverse(self, values: np.ndarray) -> np.ndarray:
        """The entries of A H⁻¹ where A has its own."""
        pattern, inverse = self.pattern, self.entries.copy()
        if pattern.tail:
            dpotri(pattern.tail_of(inverse), 1, 1)
        _invert(pattern.starts, pattern.below, pattern.tail, self.entries, inverse)
        by_pair, out = inverse.take(pattern.places), np.empty_like(values)
        for slot, pairs in enumerate(pattern.pair_of):
            out[slot] = np.einsum("ki,ki->i", by_pair[pairs], values)
        return out


@inlined
def _place(starts: np.ndarray, below: np.ndarray, tail: int, column: int, row: int) -> int:
    """Where an entry is stored."""
    sparse = len(starts) - 1
    if column >= sparse:
        return len(below) + (column - sparse) * tail + row - sparse
    low, high = starts[column], starts[column + 1] - 1
    while low < high:
        middle = (low + high) // 2
        if below[middle] < row:
            low = middle + 1
        else:
            high = middle
    return low


@njit(cache=True, nogil=True)
def _eliminate(starts: np.ndarray, below: np.ndarray, tail: int, entries: np.ndarray) -> None:
    """For each sparse column j: Hₐᵦ −= Hₐⱼ Hᵦⱼ/Hⱼⱼ, and Lₐⱼ = Hₐⱼ/Hⱼⱼ."""
    for j in range(len(starts) - 1):
        for a in range(starts[j] + 1, starts[j + 1]):
            multiplier = entries[a] / entries[starts[j]]
            for b in range(a, starts[j + 1]):
                entries[_place(starts, below, tail, below[a], below[b])] -= multiplier * entries[b]
            entries[a] = multiplier


@njit(cache=True, nogil=True)
def _forward(starts: np.ndarray, below: np.ndarray, entries: np.ndarray, out: np.ndarray) -> None:
    """Apply (L D)⁻¹ of the sparse columns to each row."""
    for m in range(len(out)):
        for j in range(len(starts) - 1):
            for a in range(starts[j] + 1, starts[j + 1]):
                out[m, below[a]] -= entries[a] * out[m, j]
            out[m, j] /= entries[starts[j]]


@njit(cache=True, nogil=True)
def _backward(starts: np.ndarray, below: np.ndarray, entries: np.ndarray, out: np.ndarray) -> None:
    """Apply L'⁻¹ of the sparse columns to each row."""
    for m in range(len(out)):
        for j in range(len(starts) - 2, -1, -1):
            for a in range(starts[j] + 1, starts[j + 1]):
                out[m, j] -= entries[a] * out[m, below[a]]


@njit(cache=True, nogil=True)
def _invert(
    starts: np.ndarray, below: np.ndarray, tail: int, factor: np.ndarray, inverse: np.ndarray
) -> None:
    """C = H⁻¹ within the pattern, given its tail: Cₐⱼ = δₐⱼ/Dⱼ − Σᵦ Cₐᵦ Lᵦⱼ (Takahashi 1973)."""
    for j in range(len(starts) - 2, -1, -1):
        variance = 1 / factor[starts[j]]
        for a in range(starts[j] + 1, starts[j + 1]):
            inverse[a] = 0.0
        for a in range(starts[j] + 1, starts[j + 1]):
            total = inverse[_place(starts, below, tail, below[a], below[a])] * factor[a]
            for b in range(a + 1, starts[j + 1]):
                covariance = inverse[_place(starts, below, tail, below[a], below[b])]
                total += covariance * factor[b]
                inverse[b] -= covariance * factor[a]
            inverse[a] -= total
            variance -= inverse[a] * factor[a]
        inverse[starts[j]] = variance
