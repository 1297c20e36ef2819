"""Integrate every coefficient and effect out of a Gaussian model, and draw them back.

The model is response = columns' c + Σ Z effect[group] + σ noise/√weights. The largest factor is
block diagonal and goes a level at a time. What remains (other factors, c, and the response as a
last column) is one small matrix S, whose Cholesky factor holds the marginal likelihood.
`ordering` says where each effect goes.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from srai_ppl.data.factors import Factor
from srai_ppl.densities.linear.cross_products import CrossProducts
from srai_ppl.densities.linear.level_inverses import inverse_cholesky, level_halves, level_inverses
from srai_ppl.densities.linear.ordering import Ordering
from srai_ppl.numerics.constants import LOG_2PI
from srai_ppl.numerics.envelope import Envelope, back_substitute, factorise
from srai_ppl.numerics.jit import njit
from srai_ppl.numerics.normals import standard_normals

CACHE_CELLS = 100_000
FEWEST_MATRICES = 32  # factorised at once, which fills the vector registers
MOST_TABLE_CELLS = 4_000_000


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


@njit(cache=True, nogil=True, fastmath={"contract"})
def _add_levels(
    offsets: np.ndarray, between: np.ndarray, classes: np.ndarray, starts: np.ndarray,
    columns: np.ndarray, shares: np.ndarray, S: np.ndarray,
) -> None:  # fmt: skip
    """S += Σ B' shares B over the levels, where a level's B is zero outside its own `columns`."""
    terms = between.shape[1]
    for level in range(len(between)):
        B, own = between[level], columns[starts[level] : starts[level + 1]]
        for a in range(terms):
            for b in range(a + 1):
                share = shares[a * (a + 1) // 2 + b, classes[level]]
                for count, i in enumerate(own):
                    for j in own[: count + 1]:
                        product = B[a, i] * B[b, j] + (B[b, i] * B[a, j] if b < a else 0.0)
                        entry = np.uint64(offsets[i] + j)
                        for m in range(len(share)):
                            S[entry, m] += product * share[m]


class Factorised(NamedTuple):
    """For a batch of points."""

    L: np.ndarray  # the Cholesky factor of S, shaped (entries, points)
    log_root: np.ndarray  # log det L, without the response's row
    log_prior_root: np.ndarray  # the same for the other factors' prior precision
    halves: np.ndarray  # of `level_halves`


class Elimination:
    """`prior_rows` are pseudo-observations [P, t] of Pc ≈ t ± 1.

    In the methods, `roots[f]` is a batch of Cholesky factors of factor f's covariance.
    """

    def __init__(
        self, columns: np.ndarray, response: np.ndarray, weights: np.ndarray,
        factors: Sequence[Factor], ordering: Ordering, prior_rows: np.ndarray,
    ) -> None:  # fmt: skip
        self.terms, self.others = ordering.terms, ordering.others
        self.shares_sd = [factor.shares_sd for factor in factors]
        self.largest_shape, self.width = ordering.largest_shape, len(columns)
        self.size = ordering.size(self.width)
        self.envelope = Envelope.of(np.pad(ordering.first, (0, self.size - len(ordering.first))))
        self.sums = sums = CrossProducts(columns, response, weights, factors, ordering)
        # Takes a residual's multiples of S's columns to each level's Z'W residual.
        self.scores = sums.cross.transpose(2, 1, 0).reshape(self.size, -1)
        if ordering.first.any():
            from scipy.sparse import csc_array

            self.scores = csc_array(self.scores)
        self.cost = ordering.cost(self.width, len(sums.counts))
        by_class, by_level = ordering.forming_costs(self.width, len(sums.counts))
        fits_in_memory = sums.roots.size * self.size**2 <= MOST_TABLE_CELLS
        self.is_tabulated = fits_in_memory and by_class < by_level
        prior = np.zeros((self.size, self.size))
        prior[-self.width - 1 :, -self.width - 1 :] = prior_rows.T @ prior_rows
        # S is a weighted sum of these.
        parts = [*([sums.by_class()] if self.is_tabulated else []), sums.within[None], prior[None]]
        rows, columns = self.envelope.entries()
        self.table = np.vstack([part[:, rows, columns] for part in parts])

    def batches(self, count: int, cells: int, least: int = 1) -> Iterator[slice]:
        """Of points, so that arrays of `cells` for each stay in the processor's cache."""
        matrices = max(FEWEST_MATRICES, CACHE_CELLS // self.table.shape[1])
        step = max(least, min(CACHE_CELLS // cells, matrices))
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
        return level_halves(self.sums.roots, root, transposed)

    @cached_property
    def _columns_by_level(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each level starts in a list of the columns of S that they meet, and that list."""
        levels, columns = self.sums.between.any(axis=1).nonzero()
        return levels.searchsorted(np.arange(len(self.sums.between) + 1)), columns.copy()

    def _formed(self, sigma: np.ndarray, halves: np.ndarray) -> np.ndarray:
        """S without the other factors' priors, shaped (entries, points)."""
        per_variance = 1 / sigma[:, None] ** 2
        by_class, shares = level_inverses(halves), np.ones((len(sigma), len(self.table)))
        shares[:, -2:-1] = per_variance
        if self.is_tabulated:
            np.multiply(by_class, per_variance, out=shares[:, :-2])
            return self.table.T @ shares.T
        S, by_class = self.table.T @ shares.T, np.ascontiguousarray((by_class * per_variance).T)
        _add_levels(
            self.envelope.offsets, self.sums.between, self.sums.classes, *self._columns_by_level,
            by_class.reshape(-1, len(self.sums.counts), len(sigma)), S,
        )  # fmt: skip
        return S

    def _factorise(self, sigma: np.ndarray, roots: list[np.ndarray]) -> Factorised:
        halves, log_determinant = self._halves(sigma, roots, transposed=False), np.zeros(len(sigma))
        S, offsets = self._formed(sigma, halves), self.envelope.offsets
        for index, places in self.others.items():
            if self.shares_sd[index]:
                sd = roots[index][:, 0, 0]
                S[offsets[places] + places] += 1 / sd**2
                log_determinant -= places.size * np.log(sd)
                continue
            root = roots[index].transpose(1, 2, 0)
            half = inverse_cholesky(np.einsum("adm,bdm->abm", root, root))
            precision, (a, b) = np.einsum("dam,dbm->abm", half, half), np.tri(len(half)).nonzero()
            S[offsets[places[:, a]] + places[:, b]] += precision[a, b]
            log_determinant += len(places) * np.log(np.einsum("aam->am", half)).sum(axis=0)
        factorise(self.envelope, S)
        log_root = np.log(S[self.envelope.diagonal[:-1]]).sum(axis=0)
        return Factorised(S, log_root, log_determinant, halves)

    def _log_marginal(self, found: Factorised) -> np.ndarray:
        by_level = np.log(np.einsum("aamc->amc", found.halves).prod(axis=0)) @ self.sums.counts
        log_determinant = by_level + found.log_prior_root - found.log_root
        return log_determinant - found.L[-1] ** 2 / 2 + self.width * LOG_2PI / 2

    def log_marginal(self, sigma: np.ndarray, roots: list[np.ndarray]) -> np.ndarray:
        """log ∫ exp(−‖weighted residuals‖²/2σ² − ‖Pc − t‖²/2) p(effects) dc d(effects)."""
        out = np.empty(len(sigma))
        for part in self.batches(len(sigma), 2 * self.sums.roots[:, 0].size):
            out[part] = self._log_marginal(self._factorise(sigma[part], [r[part] for r in roots]))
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
            found = self._factorise(sigma[part], some)
            dense[part] = self._solved(found.L, z)
            if marginals is not None:
                marginals[part] = self._log_marginal(found)
            residual = np.column_stack([-dense[part], np.ones(len(z))]) / sigma[part, None] ** 2
            scores = np.ascontiguousarray(residual @ self.scores).reshape(len(z), terms, levels)
            halves = (
                found.halves if terms == 1 else self._halves(sigma[part], some, transposed=True)
            )
            spreads = self.largest_root(some)[:, None] @ halves.transpose(2, 0, 1, 3)
            z = standard_normals(rng, scores.shape) if noise else np.zeros(scores.shape)
            _draw_levels(spreads, self.sums.classes, scores, z, largest[part])
        return self.split(dense, largest)

    def unwhitened(self, roots: list[np.ndarray], z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The other factors' effects and c at z standard deviations from their mean, for σ = 1.

        Each point may have several rows of z, one after another. Also returns the log Jacobian.
        """
        found = self._factorise(np.ones(len(roots[0])), roots)
        copies = len(z) // len(roots[0])
        return self._solved(
            found.L.repeat(copies, 1) if copies > 1 else found.L, z
        ), -found.log_root

    def _solved(self, L: np.ndarray, z: np.ndarray) -> np.ndarray:
        dense = np.add(L[-self.size : -1], z.T, order="C")  # its last row holds the whitened mean
        back_substitute(self.envelope, L, dense)
        return dense.T

    def split(self, dense: np.ndarray, largest: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """c, and each factor's effects."""
        effects = [
            dense[:, self.others[index]]
            if index in self.others
            else largest[..., self.terms[index]]
            for index in range(len(self.shares_sd))
        ]
        return dense[:, dense.shape[1] - self.width :], effects
