"""The order in which a regression's effects are integrated out, and what that costs.

The largest factor goes first, a level at a time, with any others that group the rows alike, as
those of `(x || g)` do. The rest are the unknowns of one matrix S. Two of their levels are linked in
S only if some level of the largest factor meets both, so factors that it nests in leave S sparse.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from srai_ppl.data.factors import Factor

FEWEST_SORTED = 24  # effects in S, under which it is treated as dense
MOST_SIZE, MOST_CROSSINGS = 1200, 20_000_000  # of S, and of its effects with the largest factor's


@dataclass(frozen=True, eq=False)
class Ordering:
    """The effects of groups come first in S, and then those of smooths, which are dense."""

    terms: dict[int, slice]  # for each factor that goes a level at a time, its own terms
    largest_shape: tuple[int, int]  # their levels and their terms. Failing any, one blank level
    others: dict[int, np.ndarray]  # for each other factor, its places in S, shaped (levels, terms)
    first: np.ndarray  # for each of the groups' effects in S, the first that it is linked to
    met: np.ndarray  # for each level of the largest factor, at most how many of those it meets
    smooths: tuple[int, ...]  # their sizes

    @classmethod
    def of(cls, factors: Sequence[Factor]) -> "Ordering":
        largest = _largest(factors)
        terms, count = {}, 0
        for index in largest:
            terms[index] = slice(count, count + len(factors[index].terms))
            count = terms[index].stop
        levels = len(factors[largest[0]].levels) if largest else 1
        rest = {k: f for k, f in enumerate(factors) if k not in largest and not f.shares_sd}
        widths = np.repeat([len(f.terms) for f in rest.values()], _levels(rest)).astype(int)
        starts, first = np.cumsum(widths) - widths, np.zeros(widths.sum(), int)
        met = np.full(levels, widths.sum())
        if widths.sum() >= FEWEST_SORTED:
            starts, first, met = _sorted(factors[largest[0]], list(rest.values()), widths)
        by_factor = np.split(starts, np.cumsum(_levels(rest), dtype=int))
        others = {
            index: own[:, None] + np.arange(len(factor.terms))
            for (index, factor), own in zip(rest.items(), by_factor, strict=False)
        }
        smooths = {k: len(f.terms) for k, f in enumerate(factors) if f.shares_sd}
        end = len(first)
        for index, size in smooths.items():
            others[index], end = np.arange(end, end + size)[None], end + size
        return cls(terms, (levels, count or 1), others, first, met, tuple(smooths.values()))

    def size(self, width: int) -> int:
        """Of S, with so many coefficients, and the response as its last column."""
        return len(self.first) + sum(self.smooths) + width + 1

    def fits_in_memory(self, width: int) -> bool:
        """The cross-products are first formed in full, zeros and all."""
        levels, terms = self.largest_shape
        return self.size(width) <= MOST_SIZE and levels * terms * len(self.first) <= MOST_CROSSINGS

    @property
    def cluster_size(self) -> int:
        """How many effects each block has, if the groups' part of S is of like blocks. Else 0."""
        size = int(np.count_nonzero(self.first == 0))
        blocks = np.arange(0, len(self.first), max(size, 1)).repeat(size)
        return size if size < len(self.first) and np.array_equal(self.first, blocks) else 0

    def _lengths(self) -> np.ndarray:
        return np.arange(1, len(self.first) + 1) - self.first

    @property
    def fill(self) -> float:
        """The multiplications that factorise the groups' part of S."""
        return float(self._lengths() @ self._lengths() / 2)

    def forming_costs(self, width: int, classes: int) -> tuple[float, float]:
        """Rough nanoseconds to form S: from a table by class of level, and level by level."""
        dense, terms = self.size(width) - len(self.first), self.largest_shape[1]
        entries = self._lengths().sum() + dense * (len(self.first) + dense / 2)
        products = ((self.met + dense) ** 2).sum() / 2
        return terms**2 * classes * entries / 10, terms**2 * products / 3

    def cost(self, width: int, classes: int | None = None) -> float:
        """Rough seconds a point. At worst, each level of the largest factor is its own class."""
        (levels, terms), sparse = self.largest_shape, len(self.first)
        classes, dense = classes or levels, self.size(width) - sparse
        by_level = 200 + 4 * classes * terms**2 * min(terms, 2)
        border = dense * (self._lengths().sum() + dense * (sparse / 2 + dense / 6))
        forming = min(self.forming_costs(width, classes)) + 8 * sum(k**2 for k in self.smooths)
        by_entry = 4 * (self._lengths().sum() + dense * (sparse + dense / 2))
        return 1e-9 * float(by_level + forming + by_entry + (self.fill + border) / 5)


def _levels(factors: dict[int, Factor]) -> list[int]:
    return [len(factor.levels) for factor in factors.values()]


def _largest(factors: Sequence[Factor]) -> list[int]:
    """The factors of the grouping that has the most effects."""
    groupings: list[list[int]] = []
    for index, factor in enumerate(factors):
        if factor.shares_sd:
            continue
        alike = [own for own in groupings if _group_alike(factors[own[0]], factor)]
        if alike:
            alike[0].append(index)
        else:
            groupings.append([index])
    sizes = [len(factor.levels) * len(factor.terms) for factor in factors]
    return max(groupings, key=lambda own: sum(sizes[k] for k in own), default=[])


def _group_alike(first: Factor, second: Factor) -> bool:
    return len(first.levels) == len(second.levels) and np.array_equal(first.codes, second.codes)


def _sorted(
    largest: Factor, rest: list[Factor], widths: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where each level of the rest starts, with `first` and `met`, when linked levels lie close."""
    from scipy import sparse
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    rows, count = np.ones(len(largest.codes), bool), len(largest.levels)
    parts = [
        sparse.csr_array((rows, (largest.codes, f.codes)), (count, len(f.levels))) for f in rest
    ]
    meets = sparse.hstack(parts, format="csr")
    links = (meets.T @ meets + sparse.eye_array(len(widths), dtype=bool)).tocsr()
    order = reverse_cuthill_mckee(links, symmetric_mode=True)
    starts = np.empty(len(widths), int)
    starts[order] = np.cumsum(widths[order]) - widths[order]
    first = np.minimum.reduceat(starts[links.indices], links.indptr[:-1])
    return starts, first[order].repeat(widths[order]), meets @ widths


def crossed_size(factors: Sequence[Factor]) -> int:
    """The effects of the factors that the largest is not nested in, which fill a sparse S in."""
    # A factor with a level for each row nests in all the others, crossed or not.
    factors, size = [factor for factor in factors if len(factor.levels) < len(factor.codes)], 0
    for factor in factors:
        largest = max(factors, key=lambda factor: len(factor.levels))
        parent = np.zeros(len(largest.levels), np.int64)
        parent[largest.codes] = factor.codes
        if (parent[largest.codes] != factor.codes).any():
            size += len(factor.levels) * len(factor.terms)
    return size
