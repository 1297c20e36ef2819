"""The likelihood of groups that a fit has not seen, averaged over their effects.

For each draw and fold, p(y | θ) = ∫ Π p(yᵢ | ηᵢ + zᵢ·b) Normal(b; 0, Σ) db, where b holds the
effects of the levels that lie wholly in that fold. The rule is adaptive Gauss-Hermite quadrature
(Liu and Pierce 1994), which is exact with one node for a Gaussian response.
"""

from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtri

from srai_ppl.data.factors import Factor
from srai_ppl.densities.base import Values, finite_or_impossible
from srai_ppl.densities.linear.effects import Effects
from srai_ppl.model.families.base import Family
from srai_ppl.model.rows import Rows
from srai_ppl.validation.folds import Folds

NODES_BY_AXES = {1: 15, 2: 7, 3: 5}  # on each axis. More axes take quasi-random nodes
QUASI_RANDOM_NODES = 128
MOST_STEPS, NEAR_MODE = 60, 0.05  # of Newton's method, and its squared distance in sds


class OwnLevels(NamedTuple):
    """The levels of one factor that no row outside their fold informs."""

    levels: np.ndarray
    folds: np.ndarray  # of each level
    places: np.ndarray  # of each among its fold's

    @classmethod
    def of(cls, codes: np.ndarray, totals: np.ndarray, folds: Folds) -> "OwnLevels":
        """`codes` is the level of each of the folds' rows, and `totals` each level's weight."""
        pairs, which = np.unique(folds.codes * len(totals) + codes, return_inverse=True)
        fold, level = np.divmod(pairs, len(totals))
        is_own = np.bincount(which, folds.removed) == totals[level]
        fold, level = fold[is_own], level[is_own]
        return cls(level, fold, np.arange(len(fold)) - np.searchsorted(fold, fold))

    @property
    def most(self) -> int:
        """In any one fold."""
        return int(self.places.max(initial=-1)) + 1


class NewGroups:
    """Every fold gets as many effects as the one with most. Those that it lacks integrate to 1."""

    def __init__(
        self, family: Family, rows: Rows, own: Sequence[tuple[Factor, OwnLevels]], folds: Folds
    ) -> None:
        self.family, self.rows, self.own, self.folds = family, rows, own, folds
        fold = np.tile(folds.codes, family.predictors)[:, None]
        weights = np.tile(folds.removed, family.predictors)[:, None]
        axes, loadings, self.size = [], [], 0
        for factor, levels in own:
            place, terms = np.full(len(factor.levels), -1), factor.Z.shape[1]
            place[levels.levels] = levels.places
            place = place[factor.codes, None]
            axes.append(self.size + terms * np.maximum(place, 0) + np.arange(terms))
            loadings.append(factor.Z * (place >= 0))
            self.size += terms * levels.most
        axis, Z, size = np.hstack(axes), np.hstack(loadings), self.size
        axis += size * fold
        pairs = size * axis[:, :, None] + axis[:, None, :] % size
        squares = weights[:, :, None] * Z[:, :, None] * Z[:, None, :]
        self.design = _sparse(Z, axis, len(folds) * size).T
        self.to_value = _sparse(weights, fold, len(folds))
        self.to_gradient = _sparse(weights * Z, axis, len(folds) * size)
        self.to_hessian = _sparse(squares, pairs, len(folds) * size**2)

    def log_likelihood(self, values: Values, eta: np.ndarray) -> np.ndarray:
        """Shaped (m, folds). `eta` includes the effects in `values`, where the search starts."""
        family, extra = self.family, self.family.stacked_extras(values)
        drawn, precision = self._effects(values)

        def integrand(b: np.ndarray, results: int) -> list[np.ndarray]:
            """Its log less a constant, and then perhaps its gradient and minus its Hessian."""
            at_b = eta if b is drawn else eta + self._shift(b - drawn)
            found = family.derivatives(at_b, self.rows, extra, slice(results))
            by_prior = b @ precision
            value = finite_or_impossible(found[0] @ self.to_value - np.vecdot(b, by_prior) / 2)
            if results == 1:
                return [value]
            found[~np.isfinite(found)] = 0
            hessian = (np.maximum(found[2], 0) @ self.to_hessian).reshape(*b.shape, -1)
            gradient = (found[1] @ self.to_gradient).reshape(b.shape) - by_prior
            return [value, gradient, hessian + precision[:, None]]

        start, gradient, hessian = integrand(drawn, 3)
        if family.is_linear_gaussian or family.has_known_sigma:  # its log is a parabola
            root = np.linalg.cholesky(hessian)
            rise = np.vecdot(_solve(hessian, gradient), gradient) / 2
            anchor, at_anchor = drawn, eta
        else:
            anchor, peak, hessian = _mode(integrand, drawn.copy(), start, gradient, hessian)
            root, at_anchor = np.linalg.cholesky(hessian), eta + self._shift(anchor - drawn)
            spread, rise = np.linalg.inv(root), np.full(peak.shape, -np.inf)
            for z, weight in zip(*_nodes(self.size), strict=True):
                (value,) = integrand(anchor + z @ spread, 1)
                rise = np.logaddexp(rise, value - peak + z @ z / 2 + np.log(weight))
        total = rise + self.folds.total(family.log_likelihood(at_anchor, self.rows, extra))
        total += (
            np.linalg.slogdet(precision)[1][:, None] - np.vecdot(anchor, anchor @ precision)
        ) / 2
        return total - np.log(np.einsum("...ii->...i", root)).sum(axis=-1)

    def _shift(self, effects: np.ndarray) -> np.ndarray:
        return effects.reshape(len(effects), -1) @ self.design

    def _effects(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        """The drawn effects, shaped (m, folds, size), and their prior precision."""
        count, first = len(next(iter(values.values()))), 0
        effects = np.zeros((count, len(self.folds), self.size))
        precision = np.zeros((count, self.size, self.size))
        for factor, levels in self.own:
            drawn, terms = Effects.read(values, factor.name), factor.Z.shape[1]
            axes = first + terms * levels.places[:, None] + np.arange(terms)
            effects[:, levels.folds[:, None], axes] = drawn.effects[:, levels.levels]
            whitening = np.linalg.inv(drawn.covariance_roots)
            for _ in range(levels.most):
                block = slice(first, first := first + terms)
                precision[:, block, block] = whitening.mT @ whitening
        return effects, precision


def _sparse(values: np.ndarray, columns: np.ndarray, width: int) -> csr_array:
    """A row for each of the first axis, with `values` in those `columns`."""
    rows = np.repeat(np.arange(len(values)), values[0].size)
    return csr_array((values.ravel(), (rows, columns.ravel())), shape=(len(values), width))


def _mode(
    integrand: Callable[[np.ndarray, int], list[np.ndarray]], *start: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The effects at the peak, and the value and Hessian there, by damped Newton steps.

    `start` is some effects and what `integrand` gives for them, and is overwritten.
    """
    effects, peak, gradient, hessian = start
    step, length = _solve(hessian, gradient), np.ones(peak.shape)
    for _ in range(MOST_STEPS):
        trial = effects + length[..., None] * step
        found = integrand(trial, 3)
        rose = found[0] >= peak
        for held, new in zip(start, (trial, *found), strict=True):
            held[rose] = new[rose]
        step, length = _solve(hessian, gradient), np.where(rose, 1.0, length / 4)
        if (length * np.vecdot(step, gradient)).max() < NEAR_MODE:
            break
    return effects, peak, hessian


def _solve(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    if vectors.shape[-1] == 1:  # LAPACK would take far longer
        return vectors / matrices[..., 0]
    return np.linalg.solve(matrices, vectors[..., None])[..., 0]


def _nodes(size: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights for an expectation under the standard Normal."""
    if size in NODES_BY_AXES:
        nodes, weights = np.polynomial.hermite_e.hermegauss(NODES_BY_AXES[size])
        grid = np.array(list(product(range(len(nodes)), repeat=size)))
        return nodes[grid], (weights / weights.sum())[grid].prod(axis=1)
    from scipy.stats import qmc

    half = ndtri(qmc.Sobol(size, rng=0).random(QUASI_RANDOM_NODES // 2))
    return np.vstack([half, -half]), np.full(QUASI_RANDOM_NODES, 1 / QUASI_RANDOM_NODES)
