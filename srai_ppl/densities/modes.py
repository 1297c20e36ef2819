"""The search for modes. A missed one is the failure that no diagnostic shows.

A search climbs from some starts, and then looks around each mode of any weight for more starts. A
maximum is a *new mode* if it lies over half a standard deviation from every mode already found.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Protocol

import numpy as np
from scipy.special import expit

from srai_ppl.densities.base import Density, Mode, Target
from srai_ppl.errors import NotApplicable
from srai_ppl.numerics.differences import finite_derivatives
from srai_ppl.numerics.newton import maximise

NEW_MODE, WORTH_A_CLIMB = 0.5, 2.0  # distances from a known mode, in its standard deviations
TOLERANCE = 0.02  # of a climb, in the same units
NEGLIGIBLE_LOG_MASS = 15.0
SCAN_STEP = 0.25
MOST_EXPLORED = 16  # modes
MOST_EXPLORED_SIZE = 12  # axes, for a thorough search
SEARCH_SECONDS, LEAST_CLIMBS, MOST_FAILURES = 0.3, 10, 3
RAY = np.sinh(np.linspace(-14, 14, 201))  # in standard deviations
MOST_BUMPS = 6
FAR_BOUND = 8.0  # from the start, in logs: stands in for the missing side of a one-sided bound
PROBES = 2.0 ** np.arange(-24, 25)
LOGITS = ("logit(", "logodds(", "interval(")  # as templates and PyMC label them
LOGIT_DEPTH = 8.0  # shallow enough to pass the tail of Jeffreys' prior
NO_MODE = "Newton's method found no mode of its density"
UNREPRESENTABLE = (
    "its posterior reaches beyond the range of floating-point numbers, so a prior is improper or "
    "too vague"
)


def find_modes(target: Target, thorough: bool = False) -> list[Mode]:
    """The modes of any weight, heaviest first.

    The starts are the target's own guesses, and the peaks along a scan of each log scale: where
    prior and data conflict, a scale has a mode for each. A `thorough` search, as an integral needs,
    also finds far-off and kinked modes of a small target, and measures their true widths.
    """
    search = NewtonSearch(target)
    # After a wider search, further starts would only slide down a hierarchy's funnel, and slowly.
    for start in [mode.point for mode in target.known_modes()] or target.starts():
        search.climb_from(start)
    search.explore()
    if thorough and target.size <= MOST_EXPLORED_SIZE:
        search.look_further()
    if not search.modes:
        raise NotApplicable(NO_MODE)
    return heavy(search.modes)


class Found(Protocol):
    """What a search needs to know of a mode."""

    @property
    def point(self) -> np.ndarray: ...

    @property
    def log_mass(self) -> float: ...

    def distance(self, point: np.ndarray) -> float: ...


def heavy[M: Found](modes: list[M]) -> list[M]:
    """Those of any weight beside the first, which is the heaviest."""
    return [mode for mode in modes if mode.log_mass > modes[0].log_mass - NEGLIGIBLE_LOG_MASS]


class ModeSearch[M: Found]:
    """The modes so far, heaviest first. A subclass says how to climb, and where to look."""

    def __init__(self) -> None:
        self.modes: list[M] = []

    def is_new(self, point: np.ndarray, distance: float = NEW_MODE) -> bool:
        return all(mode.distance(point) > distance for mode in self.modes)

    def keep(self, found: M) -> bool:
        """Whether it is a new mode, and so was added."""
        if is_new := self.is_new(found.point):
            self.modes = sorted([*self.modes, found], key=lambda mode: -mode.log_mass)
        return is_new

    def explore(self) -> None:
        """Look around new modes too, which reaches those that differ along several axes."""
        explored: set[int] = set()
        while waiting := [mode for mode in heavy(self.modes) if id(mode) not in explored]:
            self.look_around(waiting[0])
            explored.add(id(waiting[0]))
            if len(explored) == MOST_EXPLORED:
                break

    def look_around(self, mode: M) -> None:
        raise NotImplementedError


class NewtonSearch(ModeSearch[Mode]):
    """Newton's method on all of a target's axes at once."""

    def __init__(self, target: Target) -> None:
        super().__init__()
        affordable = SEARCH_SECONDS / (15 * target.size**2 * target.cost + 1e-3)
        self.target, self.climbs_left = target, max(LEAST_CLIMBS, int(affordable))

    def climb_from(self, start: np.ndarray) -> None:
        if not self.climbs_left:
            return
        self.climbs_left -= 1
        found = climb(self.target, start, TOLERANCE)
        if not found.converged and self.target.bounds():
            found = _climb_within_bounds(self.target, start)
        if found.converged:
            self.keep(found)

    def look_around(self, mode: Mode) -> None:
        scans = self.target.scans()
        lines = [_line(mode.point, axis, *ends) for axis, ends in scans.items()]
        if not lines:
            return
        with np.errstate(all="ignore"):
            found = self.target.log_density(np.concatenate(lines))
        for axis, line in zip(scans, lines, strict=True):
            log_p, found = found[: len(line)], found[len(line) :]
            for start in line[is_peak(np.concatenate([[-np.inf], log_p, [-np.inf]]))]:
                if abs(start[axis] - mode.point[axis]) > line[1, axis] - line[0, axis]:
                    self.climb_from(start)

    def look_further(self) -> None:
        target = self.target
        modes = heavy(self.modes) or [_without_derivatives(target)]
        _require_representable(target, modes[0])
        modes = [_calibrated(target, mode) for mode in modes]
        self.modes = sorted(modes, key=lambda mode: -mode.log_mass)
        if target.scans():  # then it knows where its other modes can be
            return
        peaks = distant_peaks(target.safe_log_density, modes[0].point, modes[0].root, target.cost)
        failures = 0  # in a funnel every climb fails, and slowly
        for start in [*peaks, *target.distant_starts()]:
            if failures < MOST_FAILURES and self.is_new(start, WORTH_A_CLIMB):
                found = climb(target, start, TOLERANCE)
                failures += not found.converged
                if found.converged:
                    self.keep(_calibrated(target, found))


def climb(target: Target, start: np.ndarray, tolerance: float) -> Mode:
    """The mode uphill of `start`, to `tolerance` standard deviations."""
    found = maximise(
        target.derivatives,
        start,
        value=lambda point: target.log_density(point[None])[0],
        tolerance=tolerance,
    )
    return Mode(found.point, found.value, found.root, found.converged)


def _line(point: np.ndarray, axis: int, lower: float, upper: float) -> np.ndarray:
    count = int(min(max((upper - lower) / SCAN_STEP, 8), 200))
    line = point[None].repeat(count, axis=0)
    line[:, axis] = np.linspace(lower, upper, count)
    return line


def is_peak(log_p: np.ndarray) -> np.ndarray:
    """For all but the two ends of a line, whether each value is above both its neighbours."""
    return (log_p[1:-1] > log_p[:-2]) & (log_p[1:-1] > log_p[2:])


def distant_peaks(
    log_density: Callable[[np.ndarray], np.ndarray], point: np.ndarray, root: np.ndarray,
    cost: float,
) -> np.ndarray:  # fmt: skip
    """The highest bumps along lines through a mode, and its mirror images."""
    size, sds = len(point), np.linalg.norm(root, axis=1)
    slanted = np.random.default_rng(0).standard_normal((8 * (size > 1), root.shape[1])) @ root.T
    directions = np.vstack([np.diag(sds), np.full(size, sds.min()), slanted])
    lines = point + RAY[:, None, None] * directions[: max(1, int(2e-4 / cost))]
    log_p = log_density(lines.reshape(-1, size)).reshape(len(RAY), -1)
    bumps = is_peak(log_p)
    bumps[np.abs(RAY[1:-1]) < 1] = False
    mirrors = point * np.vstack([1 - 2 * np.eye(size), -np.ones(size)])
    mirrors = mirrors[log_density(mirrors) > log_p[len(RAY) // 2, 0] - NEGLIGIBLE_LOG_MASS]
    best = np.argsort(-log_p[1:-1][bumps])[:MOST_BUMPS]
    return np.vstack([mirrors, lines[1:-1][bumps][best]])


def _climb_within_bounds(target: Target, start: np.ndarray) -> Mode:
    """Where the mass piles up against a bound: the mode on axes that have none, mapped back."""
    bounds = target.bounds()

    def place(free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        points, slopes = free.copy(), np.ones_like(free)
        for axis, (lower, upper) in bounds.items():
            lower, upper = max(lower, start[axis] - FAR_BOUND), min(upper, start[axis] + FAR_BOUND)
            points[:, axis] = lower + (upper - lower) * expit(free[:, axis])
            slopes[:, axis] = (upper - lower) * expit(free[:, axis]) * expit(-free[:, axis])
        return points, slopes

    def log_density(free: np.ndarray) -> np.ndarray:
        points, slopes = place(free)
        return target.log_density(points) + np.log(slopes).sum(axis=1)

    first = start.copy()
    first[list(bounds)] = 0
    found = maximise(partial(finite_derivatives, log_density), first, tolerance=TOLERANCE)
    (point,), (slopes,) = place(found.point[None])
    with np.errstate(all="ignore"):
        value = found.value - np.log(slopes).sum()
    return Mode(point, value, slopes[:, None] * found.root, found.converged)


def logit_axes(target: Target) -> np.ndarray:
    """Which axes stand for a parameter between two bounds, onto which it rounds past ±37."""
    if not isinstance(target, Density):
        return np.zeros(target.size, dtype=bool)
    return np.array([label.startswith(LOGITS) for label in target.labels()])


def _require_representable(target: Target, mode: Mode) -> None:
    """Under Gamma(0.001, 0.001) or Beta(0.01, 0.01), there can be mass where a parameter rounds."""
    is_logit, is_moved = logit_axes(target), np.eye(target.size, dtype=bool)
    edges = np.where(is_logit, np.c_[[-36, 36, -38, 38]], np.c_[[-700, 700, -760, 760]])
    points = np.where(is_moved, edges[:, None], mode.point).reshape(-1, target.size)
    near, beyond = target.safe_log_density(points).reshape(2, 2, -1)
    depths = np.where(is_logit, LOGIT_DEPTH, NEGLIGIBLE_LOG_MASS)
    if ((near > mode.value - depths) & (beyond == -np.inf)).any():
        raise NotApplicable(UNREPRESENTABLE)


def _calibrated(target: Target, mode: Mode) -> Mode:
    """Curvature misleads at a kink or on a plateau, so see where the density really falls by 2."""
    moves = np.multiply.outer(np.outer([1, -1], PROBES), mode.root.T)
    found = target.safe_log_density(mode.point + moves.reshape(-1, target.size))
    is_high = found.reshape(2, len(PROBES), -1) > mode.value - 2.5
    reach = PROBES[np.maximum(np.cumprod(is_high, axis=1).sum(axis=1).max(axis=0) - 1, 0)] / 2
    return replace(mode, root=mode.root * np.where((reach < 0.3) | (reach > 3), reach, 1))


def _without_derivatives(target: Target) -> Mode:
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
    return Mode(found.x, -found.fun, np.eye(target.size), True)
