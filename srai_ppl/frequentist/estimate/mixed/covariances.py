"""The covariance of each factor's effects, as the parameters θ that a fit moves.

A level's effects are T L u, where u is standard Normal. The scaling T is fixed. It makes the
columns Z T orthogonal, so that no origin or unit matters, and L = I a fair start. θ holds the lower
triangle of L, or one number for a factor whose terms share their standard deviation.

θ has no bounds, and the likelihood is even in each column of L. So a variance of zero, or a
correlation of ±1, is an ordinary peak.
"""

from collections.abc import Sequence
from itertools import accumulate, combinations, pairwise

import numpy as np
import xarray as xr

from srai_ppl.data.factors import Factor
from srai_ppl.data.limits import check_limit
from srai_ppl.frequentist.estimate.mixed.precision import Design
from srai_ppl.numerics.qr import triangular_factor
from srai_ppl.numerics.sparse_cholesky import Pattern


class Covariances:
    """All the factors' columns Z T, and the map from θ to the design of the latent u.

    Attributes:
        axes: Each factor's place in θ.
        slots: Each factor's place among the `columns`, where those with groups come first.
        units: ∂L/∂θ, for the block-diagonal L of all the columns.
    """

    def __init__(
        self, factors: Sequence[Factor], scalings: Sequence[np.ndarray], rows: int
    ) -> None:
        self.factors, self.scalings = factors, scalings
        order = sorted(range(len(factors)), key=lambda f: factors[f].shares_sd)
        slots = _slices([len(factors[f].terms) for f in order])
        self.slots = [slots[order.index(f)] for f in range(len(factors))]
        units = [_units(factor) for factor in factors]
        self.axes = _slices([len(each) for each in units])
        self.size, width = sum(map(len, units)), sum(map(len, scalings))
        self.columns, self.units = np.empty((width, rows)), np.zeros((self.size, width, width))
        for f, own in enumerate(self.slots):
            self.columns[own] = scalings[f].T @ factors[f].Z.T
            self.units[self.axes[f], own, own] = units[f]
        grouped = [factor for factor in factors if not factor.shares_sd for _ in factor.terms]
        codes = np.array([factor.codes for factor in grouped], np.int64).reshape(-1, rows)
        self.pattern = Pattern(codes, [len(factor.levels) for factor in grouped])
        check_limit("crossed_effects", self.pattern.tail)

    @property
    def start(self) -> np.ndarray:
        """The θ at which L = I."""
        return np.einsum("dkk->dk", self.units).any(axis=1).astype(float)

    def design(self, theta: np.ndarray) -> Design:
        columns, slots = self._whole(theta).T @ self.columns, len(self.pattern.index)
        return Design(self.pattern, columns[:slots], columns[slots:], 0)

    def gradient(self, by_design: np.ndarray) -> np.ndarray:
        """The derivative in θ of a function, from that in each entry of the design."""
        return np.einsum("dab,ab->d", self.units, self.columns @ by_design.T)

    def lower(self, theta: np.ndarray, f: int) -> np.ndarray:
        """Factor f's L, for one θ or a batch."""
        own, axes = self.slots[f], self.axes[f]
        return np.einsum("...d,dab->...ab", theta[..., axes], self.units[axes, own, own])

    def with_lower(self, theta: np.ndarray, f: int, lower: np.ndarray) -> np.ndarray:
        """θ with another L for factor f."""
        own, axes, changed = self.slots[f], self.axes[f], theta.copy()
        units = self.units[axes, own, own]
        changed[axes] = (units * lower).sum(axis=(1, 2)) / units.sum(axis=(1, 2))
        return changed

    def turned(
        self, theta: np.ndarray, f: int, axes: np.ndarray
    ) -> tuple["Covariances", np.ndarray]:
        """The same model with factor f's columns turned to these orthonormal axes, and its θ."""
        scalings = [each @ axes if k == f else each for k, each in enumerate(self.scalings)]
        lower = np.linalg.qr(self.lower(theta, f).T @ axes, mode="r").T
        turned = Covariances(self.factors, scalings, self.columns.shape[1])
        return turned, self.with_lower(theta, f, lower)

    def natural(self, theta: np.ndarray) -> np.ndarray:
        """Each factor's standard deviations and correlations, for one θ or a batch.

        A correlation is 0 where a variance is.
        """
        parts = [theta[..., :0]]
        for f, factor in enumerate(self.factors):
            root = self.scalings[f] @ self.lower(theta, f)
            sds = np.hypot.reduce(np.abs(root), axis=-1)
            parts.append(sds[..., : len(factor.sd_labels)])
            if factor.is_correlated:
                root /= np.where(sds > 0, sds, 1)[..., None]
                first, second = np.triu_indices(len(factor.terms), 1)
                parts.append((root @ root.mT)[..., first, second].clip(-1, 1))
        return np.concatenate(parts, axis=-1)

    def effects(self, theta: np.ndarray, latent: np.ndarray) -> list[np.ndarray]:
        """Each factor's effects on the formula's own columns, shaped (..., levels, terms)."""
        pattern, effects = self.pattern, []
        smooths = np.arange(len(self.columns) - len(pattern.firsts))
        firsts = np.append(pattern.firsts, pattern.size + smooths)
        for f, factor in enumerate(self.factors):
            places = np.arange(len(factor.levels))[:, None] + firsts[self.slots[f]]
            effects.append(latent[..., places] @ (self.scalings[f] @ self.lower(theta, f)).T)
        return effects

    def _whole(self, theta: np.ndarray) -> np.ndarray:
        return np.einsum("d,dab->ab", theta, self.units)


def first_scalings(
    factors: Sequence[Factor], slopes: np.ndarray, curvature: np.ndarray
) -> list[np.ndarray]:
    """Each T, from the rows' derivatives in a fit without group effects.

    A column's variance starts at the noise in one level's fit to the residuals, plus an equal share
    with the other factors of those fits' mean square.
    """
    scalings, weights = [], np.abs(curvature)
    for factor in factors:
        if factor.shares_sd:
            scaling = np.eye(len(factor.terms)) / np.sqrt(weights @ factor.Z**2).max()
        else:
            scaling = np.linalg.inv(triangular_factor([factor.Z], weights))
        columns = scaling.T @ factor.Z.T
        scores = np.array([np.bincount(factor.codes, slopes * z) for z in columns])
        information = np.array([np.bincount(factor.codes, weights * z**2) for z in columns])
        explained = scores**2 / np.where(information > 0, information, np.inf)
        axis = None if factor.shares_sd else 1
        variances = (1 + explained / len(factors)).sum(axis) / information.sum(axis)
        scalings.append(scaling * np.sqrt(variances))
    return scalings


def pair_labels(factor: Factor) -> list[str]:
    """The pairs of terms that have a correlation, in the order of `natural`."""
    pairs = combinations(factor.terms if factor.is_correlated else [], 2)
    return [f"{first}, {second}" for first, second in pairs]


def correlation_matrices(pairs: np.ndarray) -> np.ndarray:
    """Whole matrices, from the correlations of those pairs on the last axis."""
    terms = int(np.sqrt(2 * pairs.shape[-1])) + 1
    matrices, (first, second) = (
        np.ones((*pairs.shape[:-1], terms, terms)),
        np.triu_indices(terms, 1),
    )
    matrices[..., first, second] = matrices[..., second, first] = pairs
    return matrices


def with_correlation_matrices(draws: xr.Dataset) -> xr.Dataset:
    """The draws with each `g_corr` as a matrix, as in a posterior, and not by pairs."""
    for pair in [str(dim) for dim in draws.dims if str(dim).endswith("_pair")]:
        name, term = (f"{pair.removesuffix('_pair')}_{part}" for part in ("corr", "term"))
        if name in draws:
            dims = (*draws[name].dims[:-1], term, f"{term}_2")
            draws = draws.assign({name: (dims, correlation_matrices(draws[name].to_numpy()))})
    return draws


def _units(factor: Factor) -> np.ndarray:
    identity = np.eye(len(factor.terms))
    if not factor.is_correlated:
        return identity[None]
    columns, rows = np.triu_indices(len(identity))
    return identity[rows, :, None] * identity[columns, None]


def _slices(sizes: list[int]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]
