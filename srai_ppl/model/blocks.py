"""A stacked likelihood's sums over the rows, without the zeros of its block-diagonal design."""

from collections.abc import Iterator
from itertools import combinations_with_replacement

import numpy as np

from srai_ppl.model.families.stacked import Stacked
from srai_ppl.model.rows import Rows

CACHE_ROWS, CACHE_CELLS = 500, 64_000  # of η, between its product and its sum


class Blocks:
    """Each block of η moves with few directions of γ, where β = origin + basis γ.

    In the methods, `columns` is the design for γ, transposed.
    """

    def __init__(self, family: Stacked, X: np.ndarray, basis: np.ndarray) -> None:
        self.family = family
        used = family.blocks(X.T).any(axis=2)
        self.spans = [np.linalg.qr(basis[own].T)[0] for own in used]

    def _own_columns(self, columns: np.ndarray) -> list[np.ndarray]:
        pairs = zip(self.spans, self.family.blocks(columns), strict=True)
        return [span.T @ block for span, block in pairs]

    def predictors(
        self, gammas: np.ndarray, columns: np.ndarray, rows: Rows
    ) -> Iterator[tuple[slice, np.ndarray, Rows]]:
        """Some of the points, their η in some of the rows, and those rows, until all are done."""
        blocks = self.family.predictors
        count, along = len(rows.y) // blocks, [gammas @ span for span in self.spans]
        for first in range(0, count, CACHE_ROWS):
            index = self.family.elements(np.arange(first, min(first + CACHE_ROWS, count)), count)
            own, some = self._own_columns(columns[:, index]), rows.take(index)
            step = max(1, CACHE_CELLS // len(index))
            buffer = np.empty((min(step, len(gammas)), len(index)))
            for part in (slice(start, start + step) for start in range(0, len(gammas), step)):
                etas = buffer[: len(gammas[part])]
                for k, block in enumerate(self.family.blocks(etas)):
                    np.matmul(along[k][part], own[k], out=block)
                yield part, etas, some

    def hessian(
        self, eta: np.ndarray, columns: np.ndarray, rows: Rows, extra: np.ndarray
    ) -> np.ndarray:
        """∂²ℓ/∂γ², with the terms across blocks."""
        curvatures, own = self.family.curvatures(eta, rows, extra), self._own_columns(columns)
        hessian = np.zeros((len(columns), len(columns)))
        for j, k in combinations_with_replacement(range(len(own)), 2):
            term = self.spans[j] @ ((own[j] * curvatures[j, k]) @ own[k].T) @ self.spans[k].T
            hessian -= term if j == k else term + term.T
        return hessian
