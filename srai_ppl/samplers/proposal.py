"""An independent proposal: Laplace's approximation, with heavy tails, refitted to the target."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from srai_ppl.densities.base import Target, finite_or_impossible
from srai_ppl.numerics.constants import LOG_ROOT_2PI
from srai_ppl.numerics.newton import Maximum
from srai_ppl.numerics.normals import standard_normals

HEAVY_DEGREES, HEAVY_STRETCH = 3.0, 1.5
LEAST_HEAVY_SHARE = 0.04
ENOUGH_EFFICIENCY = (0.8, 0.6, 0.5, 0.4)  # to stop at, before each refit
WIDENING = 0.35  # for each unit of misfit along an axis
TAIL_DISTANCES = np.array([3.0, 4, 5, 6, 8, 10])  # in standard deviations from the mode
TAIL_SPACINGS = np.gradient(TAIL_DISTANCES)
LONG_TAIL, MOST_TAIL_CENTRES = 0.012, 8  # a normal's mass at those distances is 0.005
MOST_BENT_SIZE, MOST_ADDED, MOST_WEIGHT = 6, 12, 5.0  # for more centres along a curved ridge
MOST_AT_ONCE = 4  # centres added after one pilot
CONE_DISTANCE, LEAST_FALL = 4.0, 5.0  # there a normal's log density has fallen by 8
SAME_DIRECTION = 0.9  # a cosine

type Score = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class Mixture:
    """Components in pairs: about each centre a normal one, and a wider Student t."""

    shares: np.ndarray  # (centres, 2): light, heavy
    centres: np.ndarray
    roots: np.ndarray  # root @ root.T is a centre's scale matrix
    tail_centres: int = 0  # how many of the last centres guard a tail, and so never move

    @classmethod
    def at_modes(cls, modes: Sequence[Maximum]) -> "Mixture":
        masses = np.array([mode.log_mass for mode in modes])
        shares = np.exp(masses - masses.max()) + 0.05  # a mode's Laplace mass may be far off
        return cls(
            np.outer(shares / shares.sum(), [0.92, 0.08]),
            np.array([mode.point for mode in modes]),
            np.array([mode.root for mode in modes]),
        )

    def with_tail_centres(self, target: Target) -> "Mixture":
        """Add a centre in each long tail of the first mode, which a pilot run could miss."""
        centre, root = self.centres[0], self.roots[0]
        axes = root / np.linalg.norm(root, axis=1)[:, None]  # each parameter's own, whitened
        axes = np.vstack([axes, target.skewed_axes(root)])
        axes = np.concatenate([axes, -axes])
        points = centre + (axes @ root.T)[:, None] * TAIL_DISTANCES[:, None]
        with np.errstate(all="ignore"):
            relative = target.log_density(np.vstack([centre, *points]))
            relative = np.exp(np.minimum(relative[1:] - relative[0], 0)).reshape(len(axes), -1)
        masses = np.fmax(relative, 0) * TAIL_SPACINGS / math.sqrt(2 * math.pi)
        long = [
            k
            for k in np.argsort(-masses.sum(axis=1))[:MOST_TAIL_CENTRES]
            if masses[k].sum() > LONG_TAIL
        ]
        if not long:
            return self
        centres, roots = [], []
        for axis, mass in zip(axes[long], masses[long], strict=True):
            distance = np.average(TAIL_DISTANCES, weights=mass) - 1
            centres.append(centre + distance * root @ axis)
            roots.append(root + (distance / 2 - 0.7) * np.outer(root @ axis, axis))
        added = np.minimum(2 * masses[long].sum(axis=1), 0.3)
        shares = np.vstack([self.shares, np.outer(added, self.shares[0])])
        centres, roots = [*self.centres, *centres], [*self.roots, *roots]
        return Mixture(shares / shares.sum(), np.array(centres), np.array(roots), len(long))

    def with_centre(self, point: np.ndarray) -> "Mixture":
        """One more centre, first shaped like the one that lies nearest."""
        nearest = self._log_components(point[None])[:, 1, 0].argmax()
        place = len(self.centres) - self.tail_centres
        return Mixture(
            np.insert(0.85 * self.shares, place, 0.15 * self.shares.sum(axis=0), axis=0),
            np.insert(self.centres, place, point, axis=0),
            np.insert(self.roots, place, self.roots[nearest], axis=0),
            self.tail_centres,
        )

    def widened(self, factor: float) -> "Mixture":
        """All but the centres that guard a tail."""
        roots = self.roots.copy()
        roots[: len(roots) - self.tail_centres] *= factor
        return replace(self, roots=roots)

    @property
    def size(self) -> int:
        return self.centres.shape[1]

    @cached_property
    def _inverse_roots(self) -> np.ndarray:
        return np.linalg.inv(self.roots)

    @cached_property
    def _log_peaks(self) -> np.ndarray:
        size, nu = self.size, HEAVY_DEGREES
        heavy_peak = math.lgamma((nu + size) / 2) - math.lgamma(nu / 2)
        heavy_peak -= size / 2 * math.log(nu * math.pi * HEAVY_STRETCH**2)
        peaks = [-size * LOG_ROOT_2PI, heavy_peak]
        return np.log(self.shares) + peaks - np.linalg.slogdet(self.roots)[1][:, None]

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        components = self.shares.cumsum()[:-1].searchsorted(rng.random(count))
        noise, (heavy,) = standard_normals(rng, (self.size, count)), (components & 1).nonzero()
        radii = np.sqrt(HEAVY_DEGREES / rng.chisquare(HEAVY_DEGREES, len(heavy)))
        noise[:, heavy] *= HEAVY_STRETCH * radii
        points = self.roots[0] @ noise + self.centres[0, :, None]
        for k in range(1, len(self.centres)):
            (own,) = (components // 2 == k).nonzero()
            points[:, own] = self.roots[k] @ noise[:, own] + self.centres[k, :, None]
        return np.ascontiguousarray(points.T)

    def _log_components(self, points: np.ndarray) -> np.ndarray:
        """log(share × density), shaped (centres, 2, points)."""
        whitened = self._inverse_roots @ (np.ascontiguousarray(points.T) - self.centres[:, :, None])
        squares = np.einsum("kdm,kdm->km", whitened, whitened)
        decay = np.log(1 + squares * (1 / (HEAVY_DEGREES * HEAVY_STRETCH**2)))
        falls = np.stack([0.5 * squares, (HEAVY_DEGREES + self.size) / 2 * decay], axis=1)
        return self._log_peaks[:, :, None] - falls

    def log_density(self, points: np.ndarray) -> np.ndarray:
        components = self._log_components(points).reshape(-1, len(points))
        top = components.max(axis=0)
        return top + np.log(np.exp(components - top).sum(axis=0))

    def refitted(self, points: np.ndarray, weights: np.ndarray) -> "Mixture":
        """One step of importance-weighted EM, held back where few points speak for a centre."""
        components = self._log_components(points)
        responsibility = np.exp(components - components.max(axis=(0, 1)))
        responsibility *= weights / responsibility.sum(axis=(0, 1))
        shares, responsibility = responsibility.sum(axis=2), responsibility.sum(axis=1)
        shares = np.maximum(shares / shares.sum(), 0.7 * self.shares)  # a pilot may miss a tail
        shares[:, 1] = np.maximum(shares[:, 1], LEAST_HEAVY_SHARE * shares[:, 0])
        centres, roots, size = self.centres.copy(), self.roots.copy(), self.size
        for k, own in enumerate(responsibility[: len(responsibility) - self.tail_centres]):
            own = own / max(own.sum(), 1e-300)
            support = 1 / max(own @ own, 1 / len(own)) if own.any() else 0.0
            whitened = self._inverse_roots[k] @ (points - centres[k]).T
            mean = whitened @ own
            whitened -= mean[:, None]
            spread = (whitened * own) @ whitened.T
            trust = support / (support + size * size / 2 + 5)
            overall = (support * np.trace(spread) + 5 * size) / (support + 5) / size
            centres[k] += roots[k] @ mean * support / (support + size)
            roots[k] = roots[k] @ np.linalg.cholesky(
                trust * spread + (1 - trust) * overall * np.eye(size)
            )
        return Mixture(shares / shares.sum(), centres, roots, self.tail_centres)


@dataclass(frozen=True, eq=False)
class Pilot:
    """A proposal, with a weighted sample that shows how well it fits."""

    mixture: Mixture
    points: np.ndarray
    log_weights: np.ndarray

    @classmethod
    def run(cls, mixture: Mixture, score: Score, rng: np.random.Generator, count: int) -> "Pilot":
        points = mixture.draw(rng, count)
        with np.errstate(all="ignore"):
            log_weights = score(points) - mixture.log_density(points)
        return cls(mixture, points, finite_or_impossible(log_weights))

    @cached_property
    def weights(self) -> np.ndarray:
        """Normalised to mean 1."""
        weights = np.exp(self.log_weights - max(self.log_weights.max(), -1e300)) + 1e-300
        return weights / weights.mean()

    @cached_property
    def efficiency(self) -> float:
        """The weights' effective size, as a share of their number."""
        return float(1 / np.mean(self.weights**2)) if np.isfinite(self.log_weights).any() else 0.0

    def efficiency_of(self, other: Mixture) -> float:
        """That which another proposal would have, as far as these points tell."""
        with np.errstate(all="ignore"):
            ratios = np.exp(self.mixture.log_density(self.points) - other.log_density(self.points))
            return float(1 / np.mean(self.weights**2 * ratios))


def fit_proposal(
    target: Target, modes: Sequence[Maximum], score: Score, rng: np.random.Generator
) -> Pilot:
    """Start from the modes, and refit while that pays.

    `score` is the target's log density, with any correction that makes it exact.
    """
    size, cost = target.size, target.cost
    count = int(np.clip(5e-4 / cost, 300, 1000)) + 5 * size
    larger = int(np.clip(0.05 / cost, 2 * count, 2000 + 10 * size))
    mixture = Mixture.at_modes(modes)
    if size <= 30:
        mixture = mixture.with_tail_centres(target)
    best = latest = Pilot.run(mixture, score, rng, count)
    for attempt in range(4):
        if best.efficiency > ENOUGH_EFFICIENCY[attempt] or (attempt > 1 and best.efficiency < 0.02):
            break
        if latest.efficiency * len(latest.weights) < size / 5:  # too few to learn a shape from
            break
        weights = np.minimum(latest.weights, math.sqrt(len(latest.weights)))
        mixture = latest.mixture.refitted(latest.points, weights)
        if attempt:  # what a refit has left is a shape that no normal has, whose tails need room
            misfit = math.sqrt(-math.log(max(best.efficiency, 0.1)) / size)
            mixture = mixture.widened(1 + WIDENING * misfit)
        latest = Pilot.run(mixture, score, rng, larger)
        rival = best.efficiency
        if can_follow_bends(target):  # so that a lucky pilot can't hide a tail that needs a centre
            rival = min(rival, latest.efficiency_of(best.mixture))
        # A later pilot has seen more of the tails, so it wins unless it is clearly worse.
        best = latest if latest.efficiency > 0.85 * rival else best
    is_good = best.efficiency > 0.6 and best.weights.max() < 3 * MOST_WEIGHT
    if is_good or not can_follow_bends(target):
        return best
    return follow_bends(best, target, score, rng, larger)


def can_follow_bends(target: Target) -> bool:
    return target.size <= MOST_BENT_SIZE and target.cost < 5e-5 and target.is_steady


def has_cone_of_tails(target: Target, mode: Maximum) -> bool:
    """Whether long tails lie in several directions. Centres along each miss what is between."""
    axes = target.skewed_axes(mode.root)
    if len(axes) < 2:
        return False
    axes = np.vstack([axes, -axes])
    falls = mode.value - target.safe_log_density(mode.point + CONE_DISTANCE * axes @ mode.root.T)
    long = axes[falls < LEAST_FALL]
    return bool((np.abs(long @ long.T) < SAME_DIRECTION).any())


def follow_bends(
    pilot: Pilot, target: Target, score: Score, rng: np.random.Generator, count: int
) -> Pilot:
    """Add centres where the proposal is thinnest, so that it covers a curved ridge."""
    # The noise of a correction alone can treble the largest of so many weights.
    most_weight = MOST_WEIGHT * (1 if target.is_exact else 3)
    most_centres = len(pilot.mixture.centres) + MOST_ADDED
    while pilot.weights.max() >= most_weight and pilot.efficiency:
        if not (room := min(most_centres - len(pilot.mixture.centres), MOST_AT_ONCE)):
            break
        mixture = _with_centres_at_heaviest(pilot, most_weight, room)
        weights = np.minimum(pilot.weights, math.sqrt(len(pilot.weights)))
        for _ in range(3):
            mixture = mixture.refitted(pilot.points, weights)
        pilot = Pilot.run(mixture, score, rng, count)
    return pilot


def _with_centres_at_heaviest(pilot: Pilot, most_weight: float, count: int) -> Mixture:
    """Up to `count` more centres, each at the point that those before it leave heaviest."""
    mixture, is_heavy = pilot.mixture, pilot.weights >= most_weight
    points, log_weights = pilot.points[is_heavy], np.log(pilot.weights[is_heavy])
    log_p = log_weights + mixture.log_density(points)
    for _ in range(count):
        mixture = mixture.with_centre(points[log_weights.argmax()])
        log_weights = log_p - mixture.log_density(points)
        if log_weights.max() < math.log(most_weight):
            break
    return mixture
