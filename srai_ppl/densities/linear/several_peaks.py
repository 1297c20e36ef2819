"""The approximate marginal of a model with group effects whose likelihood has several peaks.

Each peak has its own Gaussian approximation of the coefficients and effects. Their mixture is a
proposal that reaches them all, and Metropolis-Hastings gives each its true weight.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from srai_ppl.densities.base import Values, finite_or_impossible
from srai_ppl.densities.linear.coordinates import Coordinates
from srai_ppl.densities.linear.mixed import GroupMarginal
from srai_ppl.densities.linear.working import ApproximateMarginal
from srai_ppl.errors import NotApplicable
from srai_ppl.model.starts import Start
from srai_ppl.numerics.newton import Maximum

MOST_STARTS, MOST_SPLIT_LEVELS, PILOT_DRAWS = 8, 4, 24
NEGLIGIBLE = 9.0  # a peak's log mass below the heaviest's
COVERED = 4.0  # how far one Gaussian may fall short of the density, at another's draws
LEAST_SHARE = 0.25  # of a peak in the mixture, beside the heaviest: so that chains start apart
OUTLYING = 3.0  # a working residual, in units of its row's rough standard error


class Peak(NamedTuple):
    """An approximation, and some draws from it with their log corrections."""

    guide: ApproximateMarginal
    draws: tuple[np.ndarray, list[np.ndarray]]
    correction: float  # a typical one
    noise: float  # their standard deviation
    log_mass: float  # roughly, and leaving out the spread of the scales

    @classmethod
    def of(cls, guide: ApproximateMarginal) -> "Peak":
        fixed, effects = guide.draw_at_best(np.random.default_rng(0), PILOT_DRAWS)
        draws = np.ascontiguousarray(fixed), effects
        found = finite_or_impossible(guide.correction(*draws))
        low, middle, high = np.sort(found)[[PILOT_DRAWS // 6, PILOT_DRAWS // 2, -PILOT_DRAWS // 6]]
        if not np.isfinite(low):
            raise NotApplicable("its Gaussian approximation does not settle")
        return cls(
            guide, draws, middle, (high - low) / 2, guide.log_density(guide.best[None])[0] + high
        )

    def covers(self, other: "Peak") -> bool:
        excess = np.median(self.guide.correction(*other.draws)) - self.correction
        return bool(excess < COVERED + self.noise)


def approximate_marginal(coordinates: Coordinates) -> GroupMarginal:
    """One approximation, or a mixture of those at the distinct peaks of any weight."""
    starts = coordinates.cells.starts
    if not starts:
        return ApproximateMarginal(coordinates)
    with np.errstate(all="ignore"):
        peaks = _distinct(_climbed(coordinates, [*starts[:-1][:MOST_STARTS], starts[-1]]))
        if not peaks:
            raise NotApplicable("its Gaussian approximation does not settle")
        peaks = _distinct(peaks + _climbed(coordinates, _split_levels(coordinates, peaks[0])))
    return peaks[0].guide if len(peaks) == 1 else SeveralPeaks(peaks)


def _climbed(coordinates: Coordinates, starts: Sequence[Start]) -> list[Peak]:
    peaks = []
    for start in starts:
        with suppress(NotApplicable, np.linalg.LinAlgError):
            peaks.append(Peak.of(ApproximateMarginal(coordinates, start)))
    return peaks


def _distinct(peaks: list[Peak]) -> list[Peak]:
    kept: list[Peak] = []
    for peak in sorted(peaks, key=lambda peak: -peak.log_mass):
        is_heavy = not kept or peak.log_mass + peak.noise > kept[0].log_mass - NEGLIGIBLE
        if is_heavy and not any(other.covers(peak) for other in kept):
            kept.append(peak)
    return kept


def _split_levels(coordinates: Coordinates, peak: Peak) -> list[Start]:
    """Starts that trust a level's outliers and not its other rows, where they are about as many."""
    cells, (fixed, effects) = coordinates.cells, peak.draws
    response, precision = cells.family.working_data(coordinates.likelihood.rows)
    free = fixed[:, coordinates.width :].mean(axis=0)
    eta = peak.guide.predictors(fixed, effects, slice(None)).mean(axis=0)
    typical = np.average(peak.guide.weights / (precision + 1e-300), weights=precision)
    residuals = (response - eta) * np.sqrt(typical * precision / cells.rows.weights)
    trust = np.minimum(1, (OUTLYING / residuals) ** 4)
    found = []
    for factor in cells.factors:
        inside = np.bincount(factor.codes, cells.rows.weights * (trust == 1))
        for beyond in (residuals > 2 * OUTLYING, residuals < -2 * OUTLYING):
            outside = np.bincount(factor.codes, cells.rows.weights * beyond)
            for level in np.flatnonzero(outside > np.maximum(inside - 2, 0.8 * inside)):
                own = np.where(factor.codes == level, np.where(beyond, 1, 1e-6), trust)
                found.append((inside[level] - outside[level], own))
    found.sort(key=lambda pair: pair[0])
    return [Start(own * typical * cells.unit**2, free) for _, own in found[:MOST_SPLIT_LEVELS]]


class SeveralPeaks(GroupMarginal):
    is_exact = False

    def __init__(self, peaks: Sequence[Peak]) -> None:
        self.guides = [peak.guide for peak in peaks]
        first, self.examples = self.guides[0], peaks[0].draws[1]
        super().__init__(first.coordinates, first.axes.start)
        masses = np.array([peak.log_mass for peak in peaks])
        raised = np.maximum(masses[0] + np.log(LEAST_SHARE) - masses, 0)
        self.log_weights = np.c_[raised + [peak.correction for peak in peaks]]
        self.elimination, self.cost = first.elimination, len(peaks) * first.cost
        self.description = f"{first.description}, at each of {len(peaks)} peaks of the likelihood"

    def _log_parts(self, points: np.ndarray) -> np.ndarray:
        found = np.array([guide.log_density(points) for guide in self.guides])
        return self.log_weights + finite_or_impossible(found)

    def log_density(self, points: np.ndarray) -> np.ndarray:
        return np.asarray(logsumexp(self._log_parts(points), axis=0))

    def starts(self) -> np.ndarray:
        return np.vstack([guide.best for guide in self.guides] + [self.guides[0].starts()[1:]])

    def complete(self, rng: np.random.Generator, points: np.ndarray) -> tuple[Values, np.ndarray]:
        parts, roots = self._log_parts(points), self.covariances(points)[0]
        chosen = (parts + rng.gumbel(size=parts.shape)).argmax(axis=0)
        fixed = np.empty((len(points), self.coordinates.fixed_size))
        effects = [np.empty((len(points), *each.shape[1:])) for each in self.examples]
        for k in np.unique(chosen):
            own = chosen == k
            drawn = self.guides[k].elimination.draw(
                rng, np.ones(own.sum()), [r[own] for r in roots]
            )
            for whole, part in zip([fixed, *effects], [drawn[0], *drawn[1]], strict=True):
                whole[own] = part
        return self.named(fixed, points, effects), self.correction(fixed, effects)

    def correction(self, fixed: np.ndarray, effects: list[np.ndarray]) -> np.ndarray:
        """The log of the true joint density over the mixture."""
        each = np.array([guide.correction(fixed, effects) for guide in self.guides])
        return -np.asarray(logsumexp(self.log_weights - each, axis=0))

    def require_steady(self, rng: np.random.Generator, mode: Maximum) -> None:
        self.guides[0].require_steady(rng, mode)
