"""Find every mode that matters. A missed one is the failure that no diagnostic shows."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

import numpy as np
from scipy.special import expit

from srai_ppl.densities.base import Target
from srai_ppl.errors import NotApplicable
from srai_ppl.numerics.differences import finite_derivatives
from srai_ppl.numerics.newton import Maximum, maximise

NEGLIGIBLE_LOG_MASS = 15.0
SCAN_STEP = 0.25
MOST_SCANNED = 16
SEARCH_SECONDS, LEAST_CLIMBS = 0.3, 10
RAY = np.sinh(np.linspace(-14, 14, 201))  # in standard deviations
MOST_BUMPS = 6
FAR_WALL = 8.0  # from the start, in logs: stands in for the missing side of a one-sided bound


def find_modes(target: Target, tolerance: float = 0.02) -> list[Maximum]:
    """The modes, heaviest first, each found to `tolerance` standard deviations.

    The search starts from the target's own guesses, and then from each peak along a scan of each
    log scale: where prior and data conflict, a scale has a mode for each of them.
    """
    modes: list[Maximum] = []
    affordable = SEARCH_SECONDS / (15 * target.size**2 * target.cost + 1e-3)
    for start in islice(_starts(target, modes), max(LEAST_CLIMBS, int(affordable))):
        _climb(target, start, modes, tolerance)
    if not modes:
        raise NotApplicable("Newton's method found no mode of its density")
    modes.sort(key=lambda mode: -mode.log_mass)
    return [mode for mode in modes if mode.log_mass > modes[0].log_mass - NEGLIGIBLE_LOG_MASS]


def _starts(target: Target, modes: list[Maximum]) -> Iterator[np.ndarray]:
    """`modes` grows meanwhile, so the scans reach modes that differ along several axes."""
    # After a wider search, further starts would only slide down a hierarchy's funnel, and slowly.
    yield from [mode.point for mode in target.known_modes()] or target.starts()
    scans = target.scans()
    for mode in islice(modes, MOST_SCANNED):
        if mode.log_mass > max(other.log_mass for other in modes) - NEGLIGIBLE_LOG_MASS:
            for axis, ends in scans.items():
                yield from _other_peaks(target, mode.point, axis, *ends)


def _other_peaks(
    target: Target, point: np.ndarray, axis: int, lower: float, upper: float
) -> np.ndarray:
    count = int(np.clip((upper - lower) / SCAN_STEP, 8, 200))
    line = np.tile(point, (count, 1))
    line[:, axis] = np.linspace(lower, upper, count)
    with np.errstate(all="ignore"):
        heights = np.concatenate([[-np.inf], target.log_density(line), [-np.inf]])
    peaks = line[(heights[1:-1] > heights[:-2]) & (heights[1:-1] > heights[2:])]
    return peaks[np.abs(peaks[:, axis] - point[axis]) > (upper - lower) / (count - 1)]


def distant_peaks(
    heights: Callable[[np.ndarray], np.ndarray], point: np.ndarray, root: np.ndarray, cost: float
) -> np.ndarray:
    """The highest bumps along lines through a mode, and its mirror images."""
    size, sds = len(point), np.linalg.norm(root, axis=1)
    slanted = np.random.default_rng(0).standard_normal((8 * (size > 1), root.shape[1])) @ root.T
    directions = np.vstack([np.diag(sds), np.full(size, sds.min()), slanted])
    lines = point + RAY[:, None, None] * directions[: max(1, int(2e-4 / cost))]
    found = heights(lines.reshape(-1, size)).reshape(len(RAY), -1)
    is_peak = (found[1:-1] > found[:-2]) & (found[1:-1] > found[2:])
    is_peak[np.abs(RAY[1:-1]) < 1] = False
    mirrors = point * np.vstack([1 - 2 * np.eye(size), -np.ones(size)])
    mirrors = mirrors[heights(mirrors) > found[len(RAY) // 2, 0] - NEGLIGIBLE_LOG_MASS]
    best = np.argsort(-found[1:-1][is_peak])[:MOST_BUMPS]
    return np.vstack([mirrors, lines[1:-1][is_peak][best]])


def climb(target: Target, start: np.ndarray, tolerance: float) -> Maximum:
    """The mode uphill of `start`."""
    return maximise(
        target.derivatives,
        start,
        value=lambda point: target.log_density(point[None])[0],
        tolerance=tolerance,
    )


def _climb_within_walls(target: Target, start: np.ndarray, tolerance: float) -> Maximum:
    """Where the mass piles up against a wall: the mode on axes that have none, mapped back."""
    walls = target.walls()

    def place(free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        points, slopes = free.copy(), np.ones_like(free)
        for axis, (lower, upper) in walls.items():
            lower, upper = max(lower, start[axis] - FAR_WALL), min(upper, start[axis] + FAR_WALL)
            points[:, axis] = lower + (upper - lower) * expit(free[:, axis])
            slopes[:, axis] = (upper - lower) * expit(free[:, axis]) * expit(-free[:, axis])
        return points, slopes

    def log_density(free: np.ndarray) -> np.ndarray:
        points, slopes = place(free)
        return target.log_density(points) + np.log(slopes).sum(axis=1)

    first = start.copy()
    first[list(walls)] = 0
    found = maximise(partial(finite_derivatives, log_density), first, tolerance=tolerance)
    (point,), (slopes,) = place(found.point[None])
    with np.errstate(all="ignore"):
        value = found.value - np.log(slopes).sum()
    return Maximum(point, value, slopes[:, None] * found.root, found.converged)


def _climb(target: Target, start: np.ndarray, modes: list[Maximum], tolerance: float) -> None:
    found = climb(target, start, tolerance)
    if not found.converged and target.walls():
        found = _climb_within_walls(target, start, tolerance)
    if found.converged and all(
        np.linalg.norm(np.linalg.solve(mode.root, found.point - mode.point)) > 0.5 for mode in modes
    ):
        modes.append(found)
