"""Estimates at the edge of a parameter's range, as where counts have no excess of zeros.

Newton's method only creeps towards such an edge. So the parameter is held there, at a free value
so far out that the likelihood is the limit's to the last digit, and the rest are fitted given it.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import null_space
from scipy.special import ndtri

from srai_ppl.model.glm import Likelihood
from srai_ppl.numerics.newton import Maximum, maximise

EDGE = 80.0  # the free value that stands for infinity
NO_NORMALS = np.zeros((0, 0))
INSIDE = np.arange(-20.0, 26.0)  # free values at which to look for a higher likelihood


def held_axes(likelihood: Likelihood, point: np.ndarray) -> np.ndarray:
    """Which of a point's axes are at an edge."""
    return (np.arange(len(point)) >= likelihood.width) & (np.abs(point) == EDGE)


def maximum_on_plane(
    likelihood: Likelihood,
    start: np.ndarray,
    normals: np.ndarray,
    tolerance: float,
    iterations: int = 200,
) -> Maximum:
    """The peak among moves at right angles to `normals`, with any extra at an edge kept there."""
    axes = np.eye(len(start))[:, ~held_axes(likelihood, start)]
    if len(normals):
        axes = axes @ null_space(normals @ axes)

    def derivatives(move: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        value, gradient, hessian = likelihood.derivatives(start + axes @ move)
        return value, gradient @ axes, axes.T @ hessian @ axes

    peak = maximise(
        derivatives, np.zeros(axes.shape[1]), tolerance=tolerance, iterations=iterations
    )
    return replace(peak, point=start + axes @ peak.point, root=axes @ peak.root)


def peak_with_edges(
    likelihood: Likelihood, peak: Maximum, tolerance: float, normals: np.ndarray = NO_NORMALS
) -> Maximum:
    """Go on from a climb: each extra moves to an edge that is no lower, or back from one."""
    if likelihood.family.has_cutpoints:
        return peak
    axes = range(likelihood.width, likelihood.size)
    for axis in [*axes, *axes[:-1]]:  # a later move can change an earlier verdict
        better = _better_value(likelihood, peak.point, axis)
        if better != peak.point[axis]:
            start = peak.point.copy()
            start[axis] = better
            peak = maximum_on_plane(likelihood, start, normals, tolerance)
    return peak


def _better_value(likelihood: Likelihood, point: np.ndarray, axis: int) -> float:
    def along(values: np.ndarray) -> np.ndarray:
        line = np.tile(point, (len(values), 1))
        line[:, axis] = values
        return np.nan_to_num(likelihood.values(line), nan=-np.inf)

    rounding = 1e-8 + 1e-13 * abs(likelihood.cells.constant)
    here, top, bottom = along(np.array([point[axis], EDGE, -EDGE]))
    if max(top, bottom) < here - rounding:
        return point[axis]
    inside = along(INSIDE)
    if inside.max() > max(top, bottom) + rounding:
        return INSIDE[inside.argmax()]
    return EDGE if top >= bottom - rounding else -EDGE


def inner_end(likelihood: Likelihood, peak: Maximum, axis: int, prob: float) -> float:
    """The free value at which the profile-likelihood interval of an extra at its edge ends."""
    from scipy.optimize import brentq

    normal, least = np.eye(likelihood.size)[[axis]], peak.value - ndtri((1 + prob) / 2) ** 2 / 2

    def excess(value: float) -> float:
        start = peak.point.copy()
        start[axis] = value
        return np.fmax(maximum_on_plane(likelihood, start, normal, 1e-4).value - least, -1e3)

    outer = peak.point[axis]
    for value in INSIDE[:: -2 if outer > 0 else 2]:
        if excess(value) < 0:
            return brentq(excess, value, outer, xtol=1e-6)
        outer = value
    return -peak.point[axis]
