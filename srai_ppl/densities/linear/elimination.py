"""Integrate every coefficient and effect out of a Gaussian model, and draw them back.

The model is response = columns' c + Σ Z effect[group] + σ noise/√weights. The largest factor is
block diagonal and goes a level at a time, together with any others that group the rows alike, as
those of `(x || g)` do. What remains (other factors, c, and the response as a last column) is one
small dense matrix S, whose Cholesky factor holds the marginal likelihood.
A smooth has one level, and so no blocks to exploit: it is always part of S.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from srai_ppl.data.factors import Factor
from srai_ppl.densities.linear.level_inverses import level_halves, level_inverses
from srai_ppl.model.cells import distinct_rows
from srai_ppl.numerics.constants import LOG_2PI
from srai_ppl.numerics.jit import njit
from srai_ppl.numerics.normals import standard_normals
from srai_ppl.numerics.stacks import back_substitute, cholesky_in_place, inverse_cholesky

CACHE_CELLS = 100_000
MOST_TABLE_CELLS = 4_000_000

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


@njit(cache=True, nogil=True, fastmath={"contract"})
def _draw_levels(
    roots: np.ndarray, classes: np.ndarray, scores: np.ndarray, z: np.ndarray, out: np.ndarray
) -> None:
    """Each level's effects, F (F' score + z), where F F' is their covariance given the rest."""
    count, terms, levels = scores.shape
    for m in range(count):
        for b in range(terms):
            inner = z[m, b]
            for a in range(terms):
                root, score = roots[m, b, a], scores[m, a]
                for j in range(levels):
                    inner[j] += root[np.uint64(classes[j])] * score[j]
            for a in range(terms):
                root, effect = roots[m, b, a], out[m, :, a]
                for j in range(levels):
                    effect[j] += root[np.uint64(classes[j])] * inner[j]


def _largest(factors: Sequence[Factor]) -> tuple[list[int], tuple[int, int]]:
    """Which factors go a level at a time, with their levels and terms. Failing any, a blank one."""
    groupings: list[list[int]] = []
    for index, factor in enumerate(factors):
        alike = [own for own in groupings if _group_alike(factors[own[0]], factor)]
        if alike:
            alike[0].append(index)
        elif not factor.shares_sd:
            groupings.append([index])
    shapes = [
        (len(factors[own[0]].levels), sum(len(factors[k].terms) for k in own)) for own in groupings
    ]
    pairs = zip(groupings, shapes, strict=True)
    return max(pairs, key=lambda pair: math.prod(pair[1]), default=([], (1, 1)))


def _group_alike(first: Factor, second: Factor) -> bool:
    return (
        not second.shares_sd
        and len(first.levels) == len(second.levels)
        and np.array_equal(first.codes, second.codes)
    )


def dense_size(factors: Sequence[Factor], width: int) -> int:
    largest, _ = _largest(factors)
    sizes = [len(f.levels) * len(f.terms) for k, f in enumerate(factors) if k not in largest]
    return sum(sizes) + width + 1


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


def elimination_cost(factors: Sequence[Factor], width: int, classes: int | None = None) -> float:
    """Rough seconds a point. At worst, each level of the largest factor is a class of its own."""
    (levels, terms), size = _largest(factors)[1], dense_size(factors, width)
    cells = (classes or levels) * terms**2
    by_level = 200 + 4 * cells * min(terms, 2)  # more terms are compiled
    roots = sum(len(factor.terms) ** 2 for factor in factors if factor.shares_sd)
    return 1e-9 * (by_level + 8 * roots + size**2 * (3 + cells / 20 + size / 30))


class Conditional(NamedTuple):
    """Values of all that S holds, and the Gaussian of the largest factor's effects given them.

    Its mean is F F' score and its covariance F F', where F = L H' and L L' is their prior's.
    """

    dense: np.ndarray  # (points, the other factors' effects and then c)
    log_jacobian: np.ndarray  # of `dense` in the whitened values that gave it
    scores: np.ndarray  # (points, terms, levels)
    halves: np.ndarray  # H, shaped (terms, terms, points, classes)
    log_marginal: np.ndarray


class Elimination:
    """`prior_rows` are pseudo-observations [P, t] of Pc ≈ t ± 1.

    In the methods, `roots[f]` is a batch of Cholesky factors of factor f's covariance.
    """

    def __init__(
        self, columns: np.ndarray, response: np.ndarray, weights: np.ndarray,
        factors: Sequence[Factor], prior_rows: np.ndarray,
    ) -> None:  # fmt: skip
        self.shapes = [(len(factor.levels), len(factor.terms)) for factor in factors]
        self.shares_sd = [factor.shares_sd for factor in factors]
        self.largest, self.largest_shape = _largest(factors)
        self.width, self.size = len(columns), dense_size(factors, len(columns))
        blocks: list[Block] = [
            (factor.codes, np.ascontiguousarray(factor.Z.T), len(factor.levels))
            for factor in factors
        ]
        dense = (np.zeros(len(response), np.int64), np.vstack([columns, response]), 1)
        largest = (dense[0], np.zeros((1, len(response))), 1)
        if self.largest:
            codes, _, levels = blocks[self.largest[0]]
            largest = (codes, np.vstack([blocks[k][1] for k in self.largest]), levels)
        rest = [block for k, block in enumerate(blocks) if k not in self.largest]
        self._reduce(largest, [*rest, dense], weights)
        self.prior = np.zeros((self.size, self.size))
        self.prior[-self.width - 1 :, -self.width - 1 :] = prior_rows.T @ prior_rows
        self.terms, first_term = {}, 0  # each factor's own, among those that go a level at a time
        self.others, start = {}, 0  # where each level of the other factors sits in S
        for index, (levels, terms) in enumerate(self.shapes):
            if index in self.largest:
                self.terms[index] = slice(first_term, first_term + terms)
                first_term += terms
            else:
                self.others[index] = start + np.arange(levels * terms).reshape(levels, terms)
                start += levels * terms
        self.cost = elimination_cost(factors, self.width, len(self.counts))
        self.is_tabulated = self.level_roots.size * self.size**2 <= MOST_TABLE_CELLS
        # S is a weighted sum of these.
        parts = [self._by_class()] if self.is_tabulated else []
        self.table = np.vstack([*parts, self.within.ravel(), self.prior.ravel()])

    def _reduce(self, largest: Block, rest: list[Block], weights: np.ndarray) -> None:
        """Split the cross-products into parts between and within the largest factor's levels."""
        codes, columns, levels = largest
        terms, (nowhere, dense, _) = len(columns), rest[-1]
        own = _cross(largest, (nowhere, columns, 1), weights)[:, :, 0]
        parts = [_cross(largest, block, weights).reshape(levels, terms, -1) for block in rest]
        cross = np.concatenate(parts, axis=2)
        self.scores = cross.transpose(2, 1, 0).reshape(self.size, -1)

        # Levels with the same Z'Z = R'R share all their algebra.
        self.classes = distinct_rows(list(own.reshape(levels, -1).T))
        assert self.classes is not None
        _, first, self.counts = np.unique(self.classes, return_index=True, return_counts=True)
        units = np.sqrt(np.einsum("jaa->a", own))
        units[units == 0] = 1
        values, axes = np.linalg.eigh(own[first] / units / units[:, None])
        lengths = np.sqrt(np.where(values > 1e-13 * values[:, -1:], values, 0))[:, :, None]
        self.level_roots = lengths * axes.mT * units
        inverses = (axes.mT / units / np.where(lengths > 0, lengths, np.inf))[self.classes]
        self.between = inverses @ cross

        # Taking each level's fit out of the dense columns first keeps their digits.
        fits = inverses.mT @ self.between[:, :, -len(dense) :]
        for term, column in enumerate(columns):
            dense -= column * fits[:, term].T.take(codes, axis=1)
        self.within = np.block(
            [[_cross(a, b, weights).reshape(a[2] * len(a[1]), -1) for b in rest] for a in rest]
        )
        sparse = self.between.reshape(-1, self.size)[:, : -len(dense)]
        self.within[: -len(dense), : -len(dense)] -= sparse.T @ sparse

    def _by_class(self) -> np.ndarray:
        """The cross-products between levels, with a row for each pair of terms and each class."""
        (levels, terms), classes = self.largest_shape, len(self.counts)
        flat, nowhere = self.between.reshape(levels, -1).T.copy(), np.zeros(levels, np.int64)
        outer = _cross((self.classes, flat, classes), (nowhere, flat, 1), np.ones(levels))
        outer = outer.reshape(classes, terms, self.size, terms, self.size)
        outer, (a, b) = outer.transpose(1, 3, 0, 2, 4), np.tri(terms).nonzero()
        pairs = outer[a, b]
        pairs[a > b] += outer[b, a][a > b]
        return pairs.reshape(-1, self.size**2)

    def batches(self, count: int, cells: int, least: int = 1) -> Iterator[slice]:
        """Of points, so that arrays of `cells` for each stay in the processor's cache."""
        step = max(least, CACHE_CELLS // max(cells, self.size**2))
        return (slice(start, start + step) for start in range(0, count, step))

    def largest_root(self, roots: list[np.ndarray]) -> np.ndarray:
        """The root of the covariance of a level's effects, for each point."""
        terms = self.largest_shape[1]
        root = np.zeros((len(roots[0]), terms, terms))
        for index, own in self.terms.items():
            root[:, own, own] = roots[index]
        return root

    def _halves(self, sigma: np.ndarray, roots: list[np.ndarray], transposed: bool) -> np.ndarray:
        root = self.largest_root(roots) / sigma[:, None, None]
        return level_halves(self.level_roots, root, transposed)

    def _factorise(
        self, sigma: np.ndarray, roots: list[np.ndarray], halves: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The Cholesky factor of S, the log marginal, and the log root of S's determinant."""
        log_determinant = np.log(np.einsum("aamc->amc", halves).prod(axis=0)) @ self.counts
        shares, per_variance = np.empty((len(sigma), len(self.table))), 1 / sigma**2
        shares[:, -2], shares[:, -1] = per_variance, 1
        if self.is_tabulated:
            np.multiply(level_inverses(halves), per_variance[:, None], out=shares[:, :-2])
        matrix = (shares @ self.table).reshape(-1, self.size, self.size)
        if not self.is_tabulated:
            for m, by_class in enumerate(halves.transpose(2, 3, 0, 1)):
                whitened = (by_class[self.classes] @ self.between).reshape(-1, self.size)
                matrix[m] += whitened.T @ whitened * per_variance[m]
        for index, places in self.others.items():
            if self.shares_sd[index]:
                sd, diagonal = roots[index][:, 0, 0], np.einsum("mii->mi", matrix)
                diagonal[:, places[0, 0] : places[0, -1] + 1] += 1 / sd[:, None] ** 2
                log_determinant -= places.size * np.log(sd)
                continue
            root = roots[index].transpose(1, 2, 0)
            half = inverse_cholesky(np.einsum("adm,bdm->abm", root, root))
            precision = np.einsum("dam,dbm->mab", half, half)
            matrix[:, places[:, :, None], places[:, None, :]] += precision[:, None]
            log_determinant += len(places) * np.log(np.einsum("aam->am", half)).sum(axis=0)
        log_root = cholesky_in_place(matrix)
        log_marginal = log_determinant - log_root - matrix[:, -1, -1] ** 2 / 2
        return matrix, log_marginal + self.width * LOG_2PI / 2, log_root

    def log_marginal(self, sigma: np.ndarray, roots: list[np.ndarray]) -> np.ndarray:
        """log ∫ exp(−‖weighted residuals‖²/2σ² − ‖Pc − t‖²/2) p(effects) dc d(effects)."""
        out = np.empty(len(sigma))
        for part in self.batches(len(sigma), 2 * self.level_roots[:, 0].size):
            some = [root[part] for root in roots]
            halves = self._halves(sigma[part], some, transposed=False)
            out[part] = self._factorise(sigma[part], some, halves)[1]
        return out

    def draw(
        self, rng: np.random.Generator, sigma: np.ndarray, roots: list[np.ndarray],
        noise: float = 1, shifts: np.ndarray | None = None, marginals: np.ndarray | None = None,
    ) -> tuple[np.ndarray, list[np.ndarray]]:  # fmt: skip
        """c and each factor's effects, given the scales. With `noise=0`, their means.

        `shifts` move c along its whitened axes, in standard deviations, and the effects follow.
        `marginals` is filled with `log_marginal`, which comes free here.
        """
        count, (levels, terms) = len(sigma), self.largest_shape
        dense, largest = np.empty((count, self.size - 1)), np.zeros((count, levels, terms))
        for part in self.batches(count, levels * terms):
            some = [root[part] for root in roots]
            z = noise * standard_normals(rng, dense[part].shape)
            if shifts is not None:
                z[:, z.shape[1] - self.width :] += shifts[part]
            dense[part], _, scores, halves, log_marginal = self.conditional(sigma[part], some, z)
            if marginals is not None:
                marginals[part] = log_marginal
            spreads = self.largest_root(some)[:, None] @ halves.transpose(2, 0, 1, 3)
            z = standard_normals(rng, scores.shape) if noise else np.zeros(scores.shape)
            _draw_levels(spreads, self.classes, scores, z, largest[part])
        return self.split(dense, largest)

    def conditional(self, sigma: np.ndarray, roots: list[np.ndarray], z: np.ndarray) -> Conditional:
        """At z standard deviations from the mean of c and the other factors' effects."""
        halves = self._halves(sigma, roots, transposed=False)
        factor, log_marginal, log_root = self._factorise(sigma, roots, halves)
        dense = back_substitute(factor, factor[:, -1, :-1] + z)
        residual = np.column_stack([-dense, np.ones(len(factor))])
        scores = (residual / sigma[:, None] ** 2) @ self.scores
        return Conditional(
            dense,
            -log_root,
            scores.reshape(len(z), self.largest_shape[1], -1),
            halves if len(halves) == 1 else self._halves(sigma, roots, transposed=True),
            log_marginal,
        )

    def split(self, dense: np.ndarray, largest: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """c, and each factor's effects."""
        effects = [
            dense[:, self.others[index]]
            if index in self.others
            else largest[..., self.terms[index]]
            for index in range(len(self.shapes))
        ]
        return dense[:, dense.shape[1] - self.width :], effects
