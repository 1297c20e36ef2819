"""A weighted regression's cross-products, between and within the levels of its largest factor."""

from collections.abc import Sequence

import numpy as np

from srai_ppl.data.factors import Factor
from srai_ppl.densities.linear.ordering import Ordering
from srai_ppl.model.cells import distinct_rows
from srai_ppl.numerics.jit import njit

type Block = tuple[np.ndarray, np.ndarray, int]  # codes, columns (terms, rows), levels


def _cross(first: Block, second: Block, weights: np.ndarray) -> np.ndarray:
    """A'WB for two blocks, shaped (levels, terms, levels, terms), with no indicator matrix."""
    if first[2] == second[2] == 1:
        return ((first[1] * weights) @ second[1].T)[None, :, None]
    out = np.zeros((first[2], len(first[1]), second[2], len(second[1])))
    _add_cross(first, second, weights, out)
    return out


@njit(cache=True, nogil=True)
def _add_cross(first: Block, second: Block, weights: np.ndarray, out: np.ndarray) -> None:
    (codes, columns, _), (other_codes, other_columns, _) = first, second
    for i in range(len(weights)):
        for a in range(len(columns)):
            scaled, cell = weights[i] * columns[a, i], out[codes[i], a, other_codes[i]]
            for b in range(len(other_columns)):
                cell[b] += scaled * other_columns[b, i]


class CrossProducts:
    """Those of A = [the other factors, the columns, the response], in the order of `ordering`.

    With Z a level's rows of the largest factor, and R'R = Z'WZ, the whole A'WA is `within` plus
    each level's B'B, where B = R'⁻¹ Z'WA is its part of `between`. Levels with the same R form a
    *class*, and share all their algebra.
    """

    def __init__(
        self, columns: np.ndarray, response: np.ndarray, weights: np.ndarray,
        factors: Sequence[Factor], ordering: Ordering,
    ) -> None:  # fmt: skip
        (levels, terms), size = ordering.largest_shape, ordering.size(len(columns))
        blocks = [(f.codes, np.ascontiguousarray(f.Z.T), len(f.levels)) for f in factors]
        nowhere, dense = np.zeros(len(response), np.int64), np.vstack([columns, response])
        codes, Z = nowhere, np.zeros((1, len(response)))
        if ordering.terms:
            codes = factors[min(ordering.terms)].codes
            Z = np.vstack([blocks[k][1] for k in ordering.terms])
        rest = [*(blocks[k] for k in ordering.others), (nowhere, dense, 1)]
        places = [*map(np.ravel, ordering.others.values()), np.arange(size - len(dense), size)]
        order = np.concatenate(places).argsort()

        own = _cross((codes, Z, levels), (nowhere, Z, 1), weights)[:, :, 0]
        parts = [
            _cross((codes, Z, levels), each, weights).reshape(levels, terms, -1) for each in rest
        ]
        self.cross = np.concatenate(parts, axis=2).take(order, axis=2)  # each level's Z'WA

        self.classes = np.asarray(distinct_rows(list(own.reshape(levels, -1).T)))
        _, first, self.counts = np.unique(self.classes, return_index=True, return_counts=True)
        units = np.sqrt(np.einsum("jaa->a", own))
        units[units == 0] = 1
        values, axes = np.linalg.eigh(own[first] / units / units[:, None])
        lengths = np.sqrt(np.where(values > 1e-13 * values[:, -1:], values, 0))[:, :, None]
        self.roots = lengths * axes.mT * units  # each class's R
        inverses = (axes.mT / units / np.where(lengths > 0, lengths, np.inf))[self.classes]
        self.between = inverses @ self.cross

        # Taking each level's fit out of the dense columns first keeps their digits.
        fits = inverses.mT @ self.between[:, :, -len(dense) :]
        for term, column in enumerate(Z):
            dense -= column * fits[:, term].T.take(codes, axis=1)
        self.within = np.block(
            [[_cross(a, b, weights).reshape(a[2] * len(a[1]), -1) for b in rest] for a in rest]
        )[order[:, None], order]
        sparse = self.between.reshape(-1, size)[:, : -len(dense)]
        self.within[: -len(dense), : -len(dense)] -= sparse.T @ sparse

    def by_class(self) -> np.ndarray:
        """The products of B's rows, summed for each pair of terms and each class."""
        (levels, terms, size), classes = self.between.shape, len(self.counts)
        flat, nowhere = self.between.reshape(levels, -1).T.copy(), np.zeros(levels, np.int64)
        outer = _cross((self.classes, flat, classes), (nowhere, flat, 1), np.ones(levels))
        outer = outer.reshape(classes, terms, size, terms, size)
        outer, (a, b) = outer.transpose(1, 3, 0, 2, 4), np.tri(terms).nonzero()
        pairs = outer[a, b]
        pairs[a > b] += outer[b, a][a > b]
        return pairs.reshape(-1, size, size)
