"""Cholesky factors of many matrices whose rows start with the same runs of zeros.

Row i is stored from its first column that isn't zero, up to the diagonal. That *envelope* also
holds every entry of the factor (George and Liu 1981), so a block diagonal matrix with a dense
border costs only its blocks and its border. The matrices are on the last axis, which vectorises.
"""

import math
from typing import NamedTuple

import numpy as np

from srai_ppl.numerics.jit import compiled


class Envelope(NamedTuple):
    """Entry (i, j) is stored at `offsets[i] + j`, for j from `first[i]` to i."""

    first: np.ndarray
    offsets: np.ndarray

    @classmethod
    def of(cls, first: np.ndarray) -> "Envelope":
        rows = np.arange(len(first))
        return cls(first, np.cumsum(rows + 1 - first) - 1 - rows)

    @property
    def diagonal(self) -> np.ndarray:
        return self.offsets + np.arange(len(self.first))

    def entries(self) -> tuple[np.ndarray, np.ndarray]:
        """The row and the column of each stored entry."""
        rows = np.arange(len(self.first))
        rows = rows.repeat(rows + 1 - self.first)
        return rows, np.arange(len(rows)) - self.offsets[rows]


@compiled
def factorise(envelope: Envelope, S: np.ndarray) -> None:
    """Overwrite each S with L, where L L' = S. One that isn't positive definite gives NaN."""
    (first, offsets), count = envelope, S.shape[1]
    rest = np.empty(count)
    for i in range(len(first)):
        for j in range(first[i], i + 1):
            entry, pivot = S[offsets[i] + j], S[offsets[j] + j]
            for m in range(count):
                rest[m] = entry[m]
            for k in range(max(first[i], first[j]), j):
                ik, jk = np.uint64(offsets[i] + k), np.uint64(offsets[j] + k)
                for m in range(count):
                    rest[m] -= S[ik, m] * S[jk, m]
            if j < i:
                for m in range(count):
                    entry[m] = rest[m] / pivot[m]
            else:
                for m in range(count):
                    entry[m] = math.sqrt(rest[m])


@compiled
def back_substitute(envelope: Envelope, L: np.ndarray, x: np.ndarray) -> None:
    """Overwrite each x with L'⁻¹ x, taking as many rows of L as x has."""
    first, offsets = envelope
    for i in range(len(x) - 1, -1, -1):
        solved, pivot = x[i], L[offsets[i] + i]
        for m in range(len(solved)):
            solved[m] /= pivot[m]
        for j in range(first[i], i):
            earlier, entry = x[j], L[offsets[i] + j]
            for m in range(len(solved)):
                earlier[m] -= entry[m] * solved[m]
