"""Where a target's mass lies: its modes, also far-off and kinked ones, each with its true width."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from srai_ppl.densities.base import Density, Target
from srai_ppl.densities.modes import NEGLIGIBLE_LOG_MASS, climb, distant_peaks, find_modes
from srai_ppl.errors import NotApplicable
from srai_ppl.numerics.newton import Maximum

BATCH_SECONDS = 0.1  # so that Ctrl-C works, and temporaries stay small
MOST_EXPLORED_SIZE = 12
MOST_CLIMBS, MOST_FAILURES = 6, 3
PROBES = 2.0 ** np.arange(-24, 25)
LOGITS = ("logit(", "logodds(", "interval(")  # as templates and PyMC label them
LOGIT_DEPTH = 8.0  # shallow enough to pass the tail of Jeffreys' prior
UNREPRESENTABLE = (
    "its posterior reaches beyond the range of floating-point numbers, so a prior is improper or "
    "too vague"
)


def heights(target: Target, points: np.ndarray) -> np.ndarray:
    """The log density, with −∞ wherever it isn't a number."""
    step = int(np.clip(BATCH_SECONDS / target.cost, 16, 2**14))
    found = np.empty(len(points))
    with np.errstate(all="ignore"):
        for first in range(0, len(points), step):
            found[first : first + step] = target.log_density(points[first : first + step])
    return np.where(found < np.inf, found, -np.inf)


def find_basins(target: Target) -> list[Maximum]:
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
        peaks = distant_peaks(partial(heights, target), modes[0].point, modes[0].root, target.cost)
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
    near, beyond = heights(target, points).reshape(2, 2, -1)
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
    found = heights(target, mode.point + moves.reshape(-1, target.size))
    is_high = found.reshape(2, len(PROBES), -1) > mode.value - 2.5
    reach = PROBES[np.maximum(np.cumprod(is_high, axis=1).sum(axis=1).max(axis=0) - 1, 0)] / 2
    return replace(mode, root=mode.root * np.where((reach < 0.3) | (reach > 3), reach, 1))


def _without_derivatives(target: Target) -> Maximum:
    """A mode on a cliff, as under a likelihood whose support depends on a parameter."""
    from scipy.optimize import minimize

    starts = target.starts()
    start = starts[heights(target, starts).argmax()]
    with np.errstate(invalid="ignore"):
        found = minimize(
            lambda point: -heights(target, point[None])[0],
            start,
            method="Nelder-Mead",
            options={"initial_simplex": start + np.eye(len(start) + 1, len(start)), "xatol": 1e-9},
        )
    if not np.isfinite(found.fun):
        raise NotApplicable("its density is zero wherever it was tried")
    return Maximum(found.x, -found.fun, np.eye(target.size), True)
