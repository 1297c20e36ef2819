"""Stretch a target's skewed axes until each is about standard normal.

The logarithm of a scale has an exponential tail, which no Student t matches: a proposal that is
wide enough for it wastes most of its draws on the other axes. So follow the log density along each
axis through the mode, normalise that profile to a distribution function F, and move on

    y = Φ⁻¹(F(x)),   with density p(x) dx/dy.

A proposal that is Gaussian in y is then a Gaussian copula with the profiles for its marginals.
"""

import numpy as np
from scipy.special import ndtr

from srai_ppl.densities.base import Mode, Target, Values

# In standard deviations from the mode: where the profile is measured, and where it is integrated.
MEASURED = 1.3 * np.sinh(0.6 * np.arange(-6, 7))
GRID = 1.3 * np.sinh(np.linspace(-3.6, 3.6, 193))
KNOT_STEP, KNOTS = 0.25, np.linspace(-4, 4, 33)  # of y. Beyond them the map goes straight on
# Once a scale is near zero nothing depends on it, so the ridge bends away from a straight line.
FOLLOWED = (1.0, 2.5)
LEAST_SKEW = 0.5  # by which a profile must miss a normal's within 4 sd, in its standard deviations
# A profile may fall faster than the marginal does, so it is mixed with a little of a normal.
NORMAL_SHARE = 0.02
DEEPEST_FALL = 800.0  # stands for an impossible point


class Straightened(Target):
    """`inner` on axes y. Those that are not skewed are only centred and scaled."""

    def __init__(self, inner: Target, mode: Mode) -> None:
        self.inner, self.size, self.cost = inner, inner.size, inner.cost
        self.is_exact, self.has_quiet_corrections = inner.is_exact, inner.has_quiet_corrections
        self.description = inner.description
        self.centre, self.sds = mode.point, np.sqrt(mode.covariance.diagonal())
        self.correlation = mode.covariance / np.outer(self.sds, self.sds)
        roots = self._signed_roots(np.arange(self.size), np.full(self.size, np.inf))
        misses = np.abs(roots - MEASURED)[:, np.abs(MEASURED) < 4]
        self.skewed = np.flatnonzero(misses.max(axis=1) > LEAST_SKEW)
        roots = roots[self.skewed]
        if len(self.skewed) and self.size > 1:
            axes, reaches = np.tile(self.skewed, len(FOLLOWED)), np.repeat(FOLLOWED, len(roots))
            for bent in self._signed_roots(axes, reaches).reshape(-1, *roots.shape):
                roots = np.where(np.abs(bent) < np.abs(roots), bent, roots)
        self.quantiles = np.array([_quantiles(each) for each in roots])
        root = mode.root / self.sds[:, None]
        self.mode = Mode(np.zeros(self.size), mode.value + np.log(self.sds).sum(), root, True)

    def _signed_roots(self, axes: np.ndarray, reaches: np.ndarray) -> np.ndarray:
        """±√(2 × the fall in log density) along each axis, which for a normal is the distance.

        The other axes follow as their correlations say, but only as far as each one's reach.
        """
        followed = MEASURED.clip(-reaches[:, None], reaches[:, None])
        lines = self.correlation[axes, None] * followed[:, :, None]
        lines[np.arange(len(axes)), :, axes] = MEASURED
        points = (self.centre + self.sds * lines).reshape(-1, self.size)
        profiles = self.inner.safe_log_density(points).reshape(len(axes), -1)
        falls = profiles[:, [len(MEASURED) // 2]] - profiles
        return np.sign(MEASURED) * np.sqrt(2 * falls.clip(0, DEEPEST_FALL))

    def to_inner(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """x, and log dx/dy."""
        standard, log_jacobian = points.copy(), np.full(len(points), np.log(self.sds).sum())
        for axis, quantiles in zip(self.skewed, self.quantiles, strict=True):
            place = (points[:, axis] - KNOTS[0]) / KNOT_STEP
            knot, rises = place.clip(0, len(KNOTS) - 2).astype(np.intp), np.diff(quantiles)
            standard[:, axis] = quantiles[knot] + (place - knot) * rises[knot]
            log_jacobian += np.log(rises / KNOT_STEP)[knot]
        return self.centre + self.sds * standard, log_jacobian

    def log_density(self, points: np.ndarray) -> np.ndarray:
        points, log_jacobian = self.to_inner(points)
        return self.inner.log_density(points) + log_jacobian

    def complete(self, rng: np.random.Generator, points: np.ndarray) -> tuple[Values, np.ndarray]:
        return self.inner.complete(rng, self.to_inner(points)[0])

    def estimate(self, rng: np.random.Generator, points: np.ndarray) -> tuple[Values, np.ndarray]:
        points, log_jacobian = self.to_inner(points)
        values, log_density = self.inner.estimate(rng, points)
        return values, log_density + log_jacobian

    def skewed_axes(self, root: np.ndarray) -> np.ndarray:
        return self.inner.skewed_axes(self.sds[:, None] * root)

    def labels(self) -> list[str]:
        return self.inner.labels()


def _quantiles(signed_roots: np.ndarray) -> np.ndarray:
    """The profile's quantiles at Φ(KNOTS)."""
    density = np.exp(-(np.interp(GRID, MEASURED, signed_roots) ** 2) / 2)
    below = np.append(0, np.cumsum(np.diff(GRID) * (density[1:] + density[:-1])))
    below = (1 - NORMAL_SHARE) * below / below[-1] + NORMAL_SHARE * ndtr(GRID)
    return np.interp(ndtr(KNOTS), below, GRID)
