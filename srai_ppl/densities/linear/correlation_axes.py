"""Axes on which a factor's correlations are easy to sample, though some term hardly varies.

Each partial correlation is conditional on the terms before it. If an early term hardly varies, its
correlations are free, and those of every later term must bend to follow them. With that term last,
they need not. LKJ's law is the same in any order, so the posterior is too.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.linalg import qr

from srai_ppl.densities.base import Collapsed, Values
from srai_ppl.densities.linear.effects import Effects
from srai_ppl.densities.linear.scales import Scales


def best_order(scales: Scales, root: np.ndarray) -> np.ndarray:
    """The terms by how much each varies given those before it, under the covariance root root'."""
    if len(root) < 3 or not scales.factor.is_correlated:  # one correlation is the same either way
        return np.arange(len(root))
    return qr(root.T * scales.column_sizes, mode="r", pivoting=True)[1]


def with_order(scales: Scales, order: np.ndarray) -> Scales:
    """The scales of the same effects. The centring takes them back to the formula's order."""
    factor = scales.factor
    factor = replace(factor, terms=[factor.terms[k] for k in order], Z=factor.Z[:, order])
    return Scales(factor, scales.rows[order], scales.lkj, scales.centring[order])


def reordered_points(scales: Scales, roots: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Points of these reordered scales, from the covariances' roots in the old order."""
    sds = np.linalg.norm(roots, axis=2)
    old = Effects(sds, roots / sds[:, :, None], np.zeros((len(sds), 1, len(order))))
    new = old.centred(np.eye(len(order))[order])
    return scales.unconstrain(new.sds, new.roots)


class Unfunnelled(Collapsed):
    """`inner`, with each partial correlation measured from its rough mean given the sds.

    The less a term varies, the less the data say of its correlations, which makes a funnel. If a
    share r of the variance of a level's estimate is real, then among G levels the correlation of
    terms i and j has about the precision p = prior's + G rᵢ rⱼ. An observed correlation m gives it
    the mean G √(rᵢ rⱼ) m / p. The axes here are (correlation − mean) √p, with m read from `point`.
    """

    def __init__(
        self, inner: Collapsed, factors: list[tuple[Scales, int, np.ndarray]], point: np.ndarray
    ) -> None:
        """Each factor comes with its first axis, and a level's information about each term."""
        self.inner, self.size, self.cost = inner, inner.size, inner.cost
        self.is_exact, self.description = inner.is_exact, inner.description
        self.factors, self.observed = factors, np.zeros(inner.size)
        self.start = point.copy()
        for axes, gain, _ in self._gains(point[None]):
            self.observed[axes], self.start[axes] = point[axes] / gain[0], 0

    def _gains(self, points: np.ndarray) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """For each factor: its correlations' axes, their means over m, and their precisions."""
        for scales, first, information in self.factors:
            terms, levels = len(information), len(scales.factor.levels)
            sds = [own.constrain(points[:, first + k]) for k, own in enumerate(scales.transforms)]
            real = 1 / (1 + 1 / (np.square(sds) * information[:, None]))
            i, j = np.tri(terms, k=-1).nonzero()
            both = (real[i] * real[j]).T
            precision = 2 * scales.lkj + terms - 2 - j + levels * both
            gain = levels * np.sqrt(both) / precision
            yield slice(first + terms, first + scales.size), gain, precision

    def to_inner(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The points on the inner axes, and the log Jacobian."""
        moved, log_jacobian = points.copy(), np.zeros(len(points))
        for axes, gain, precision in self._gains(points):
            moved[:, axes] = gain * self.observed[axes] + points[:, axes] / np.sqrt(precision)
            log_jacobian -= np.log(precision).sum(axis=1) / 2
        return moved, log_jacobian

    def log_density(self, points: np.ndarray) -> np.ndarray:
        points, log_jacobian = self.to_inner(points)
        return self.inner.log_density(points) + log_jacobian

    def complete(self, rng: np.random.Generator, points: np.ndarray) -> tuple[Values, np.ndarray]:
        return self.inner.complete(rng, self.to_inner(points)[0])

    def labels(self) -> list[str]:
        return self.inner.labels()
