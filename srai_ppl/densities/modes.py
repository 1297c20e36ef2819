"""Find every mode that matters. A missed one is the failure that no diagnostic shows."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np
from scipy.special import expit

from srai_ppl.densities.base import Density, Target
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


def find_modes(target: Target, thorough: bool = False) -> list[Maximum]:
    """The modes, heaviest first, each found to `tolerance` standard deviations.

    The search starts from the target's own guesses, and then from each peak along a scan of each
    log scale: where prior and data conflict, a scale has a mode for each of them.
    """
    if thorough:
        return _thorough(target)
    tolerance = 0.02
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


def _climb_within_bounds(target: Target, start: np.ndarray, tolerance: float) -> Maximum:
    """Where the mass piles up against a wall: the mode on axes that have none, mapped back."""
    walls = target.bounds()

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
    if not found.converged and target.bounds():
        found = _climb_within_bounds(target, start, tolerance)
    if found.converged and all(
        np.linalg.norm(np.linalg.solve(mode.root, found.point - mode.point)) > 0.5 for mode in modes
    ):
        modes.append(found)


MOST_EXPLORED_SIZE = 12
MOST_CLIMBS, MOST_FAILURES = 6, 3
PROBES = 2.0 ** np.arange(-24, 25)
LOGITS = ("logit(", "logodds(", "interval(")  # as templates and PyMC label them
LOGIT_DEPTH = 8.0  # shallow enough to pass the tail of Jeffreys' prior
UNREPRESENTABLE = (
    "its posterior reaches beyond the range of floating-point numbers, so a prior is improper or "
    "too vague"
)


def _thorough(target: Target) -> list[Maximum]:
    """The modes, heaviest first."""
    try:
        modes = find_modes(target)
    except NotApplicable:
        if target.size > MOST_EXPLORED_SIZE:
            raise
        modes = [_without_derivatives(target)]
    if target.size > MOST_EXPLORED_SIZE:
        return modes
    _require_representable(target, modes[0])
    modes = [_calibrated(target, mode) for mode in modes]
    if not target.scans():  # a target with scans knows where its other modes can be
        failures = 0  # in a funnel every climb fails, and slowly
        peaks = distant_peaks(target.safe_log_density, modes[0].point, modes[0].root, target.cost)
        for start in [*peaks, *_prior_points(target)]:
            if failures < MOST_FAILURES and _is_new(start, modes, 2.0):
                found = climb(target, start, 0.02)
                failures += not found.converged
                if found.converged and _is_new(found.point, modes, 0.5):
                    modes.append(_calibrated(target, found))
    modes.sort(key=lambda mode: -mode.log_mass)
    return [mode for mode in modes if mode.log_mass > modes[0].log_mass - NEGLIGIBLE_LOG_MASS]


def logit_axes(target: Target) -> np.ndarray:
    """Which axes stand for a parameter between two bounds, onto which it rounds past ±37."""
    if not isinstance(target, Density):
        return np.zeros(target.size, dtype=bool)
    return np.array([label.startswith(LOGITS) for label in target.labels()])


def _require_representable(target: Target, mode: Maximum) -> None:
    """Under Gamma(0.001, 0.001) or Beta(0.01, 0.01), there can be mass where a parameter rounds."""
    is_logit, is_moved = logit_axes(target), np.eye(target.size, dtype=bool)
    edges = np.where(is_logit, np.c_[[-36, 36, -38, 38]], np.c_[[-700, 700, -760, 760]])
    points = np.where(is_moved, edges[:, None], mode.point).reshape(-1, target.size)
    near, beyond = target.safe_log_density(points).reshape(2, 2, -1)
    depths = np.where(is_logit, LOGIT_DEPTH, NEGLIGIBLE_LOG_MASS)
    if ((near > mode.value - depths) & (beyond == -np.inf)).any():
        raise NotApplicable(UNREPRESENTABLE)


def _is_new(point: np.ndarray, modes: list[Maximum], distance: float) -> bool:
    return all(mode.squares(point) > distance**2 for mode in modes)


def _prior_points(target: Target) -> np.ndarray:
    """A PyMC model's prior may be a mixture, whose parts only its draws reveal."""
    if isinstance(target, Density) and hasattr(target, "natural"):
        with suppress(NotApplicable), np.errstate(all="ignore"):
            return target.unconstrain(target.draw_prior(np.random.default_rng(0), 2 * MOST_CLIMBS))
    return np.empty((0, target.size))


def _calibrated(target: Target, mode: Maximum) -> Maximum:
    """Curvature misleads at a kink or on a plateau, so see where the density really falls by 2."""
    moves = np.multiply.outer(np.outer([1, -1], PROBES), mode.root.T)
    found = target.safe_log_density(mode.point + moves.reshape(-1, target.size))
    is_high = found.reshape(2, len(PROBES), -1) > mode.value - 2.5
    reach = PROBES[np.maximum(np.cumprod(is_high, axis=1).sum(axis=1).max(axis=0) - 1, 0)] / 2
    return replace(mode, root=mode.root * np.where((reach < 0.3) | (reach > 3), reach, 1))


def _without_derivatives(target: Target) -> Maximum:
    """A mode on a cliff, as under a likelihood whose support depends on a parameter."""
    from scipy.optimize import minimize

    starts = target.starts()
    start = starts[target.safe_log_density(starts).argmax()]
    with np.errstate(invalid="ignore"):
        found = minimize(
            lambda point: -target.safe_log_density(point[None])[0],
            start,
            method="Nelder-Mead",
            options={"initial_simplex": start + np.eye(len(start) + 1, len(start)), "xatol": 1e-9},
        )
    if not np.isfinite(found.fun):
        raise NotApplicable("its density is zero wherever it was tried")
    return Maximum(found.x, -found.fun, np.eye(target.size), True)
