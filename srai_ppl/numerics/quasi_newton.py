"""Maximise a function whose gradient is known and whose Hessian is not."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

type ValueAndGradient = Callable[[np.ndarray], tuple[float, np.ndarray]]

MOST_STEPS = 300
STEP = 3e-3  # of a difference, in standard errors


class Ascent(NamedTuple):
    """Where a climb ended. root @ root.T roughly inverts minus the Hessian there."""

    point: np.ndarray
    value: float
    gradient: np.ndarray
    root: np.ndarray
    converged: bool


def climb(
    function: ValueAndGradient,
    start: np.ndarray,
    root: np.ndarray,
    reach: np.ndarray,
    tolerance: float,
) -> Ascent:
    """BFGS, updating a root of the inverse Hessian (Brodlie, Gourlay and Greenstadt 1973).

    Args:
        function: Gives −∞ where it is undefined.
        start: The first point.
        root: A first guess. The climb never leaves the span of its columns.
        reach: The longest step along each axis.
        tolerance: The climb ends when the next step is under this many standard errors.
    """
    point, (value, gradient) = start, function(start)
    for _ in range(MOST_STEPS if np.isfinite(value) else 0):
        slope = gradient @ root
        if slope @ slope < tolerance**2:
            return Ascent(point, value, gradient, root, True)
        step = slope / max(1, np.abs(root @ slope / reach).max())
        while True:
            ahead, expected = function(point + root @ step), slope @ step
            if ahead[0] >= value + 1e-4 * expected - 1e-14 * abs(value):
                break
            if expected < 1e-13 * (1 + abs(value)):  # rounding hides what is left of the climb
                return Ascent(point, value, gradient, root, bool(slope @ slope < 1e-4))
            step = step * np.clip(expected / (2 * (value + expected - ahead[0])), 0.1, 0.5)
        move, change = root @ step, slope - ahead[1] @ root
        point, (value, gradient) = point + move, ahead
        # Where the function is convex or nearly straight, the next step is some times as long.
        change += slope * max(0, 0.2 - change @ step / expected)
        curvature = change @ step
        root = root + np.outer(move, step / np.sqrt(curvature * (step @ step)) - change / curvature)
    return Ascent(point, value, gradient, root, False)


def curvatures(
    function: ValueAndGradient,
    point: np.ndarray,
    root: np.ndarray,
    reach: np.ndarray,
    gradient: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Conjugate directions in the span of `root`, and minus the second derivative along each.

    They come from differences of the gradient, and the least curvature is first. Given the
    `gradient` at the point, the differences are one-sided, which needs all its digits.
    """
    root = root / np.maximum(1, np.abs(root / reach[:, None]).max(axis=0))
    if gradient is None:
        steps, width = STEP * root.T, 2 * STEP
        changes = [function(point - step)[1] - function(point + step)[1] for step in steps]
    else:
        width = STEP / 100
        changes = [gradient - function(point + step)[1] for step in width * root.T]
    matrix = np.reshape(changes, root.T.shape) @ root / width
    values, axes = np.linalg.eigh((matrix + matrix.T) / 2)
    return root @ axes, values


def held(root: np.ndarray, axis: np.ndarray) -> np.ndarray:
    """A root of the covariance given axis @ point."""
    return root @ np.linalg.svd((axis @ root)[None])[2][1:].T
