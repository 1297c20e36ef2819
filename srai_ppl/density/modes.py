"""Find every mode that matters. A missed one is the failure that no diagnostic shows."""

import numpy as np

from srai_ppl.density.base import Target
from srai_ppl.errors import NotApplicable
from srai_ppl.numerics.newton import Maximum, maximise

NEGLIGIBLE_LOG_MASS = 15.0
SCAN_STEP = 0.25


def find_modes(target: Target, tolerance: float = 0.02) -> list[Maximum]:
    """The modes, heaviest first, each found to `tolerance` standard deviations.

    The search starts from the target's own guesses, and then from each peak along a scan of each
    log scale: where prior and data conflict, a scale has a mode for each of them.
    """
    modes: list[Maximum] = []
    for start in target.starts():
        _climb(target, start, modes, tolerance)
    if not modes:
        raise NotApplicable("Newton's method found no mode of its density")
    for axis, (lower, upper) in target.scans().items():
        best = max(modes, key=lambda mode: mode.value).point
        count = int(np.clip((upper - lower) / SCAN_STEP, 8, 200))
        line = np.tile(best, (count, 1))
        line[:, axis] = np.linspace(lower, upper, count)
        with np.errstate(all="ignore"):
            heights = np.concatenate([[-np.inf], target.log_density(line), [-np.inf]])
        peaks = line[(heights[1:-1] > heights[:-2]) & (heights[1:-1] > heights[2:])]
        for peak in peaks[np.abs(peaks[:, axis] - best[axis]) > (upper - lower) / (count - 1)]:
            _climb(target, peak, modes, tolerance)
    modes.sort(key=lambda mode: -mode.log_mass)
    return [mode for mode in modes if mode.log_mass > modes[0].log_mass - NEGLIGIBLE_LOG_MASS]


def climb(target: Target, start: np.ndarray, tolerance: float) -> Maximum:
    """The mode uphill of `start`."""
    return maximise(
        target.derivatives,
        start,
        value=lambda point: target.log_density(point[None])[0],
        tolerance=tolerance,
    )


def _climb(target: Target, start: np.ndarray, modes: list[Maximum], tolerance: float) -> None:
    found = climb(target, start, tolerance)
    if found.converged and all(
        np.linalg.norm(np.linalg.solve(mode.root, found.point - mode.point)) > 0.5 for mode in modes
    ):
        modes.append(found)
