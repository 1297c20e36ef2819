"""Derivatives by central differences, with steps that suit the function's own curvature."""

from collections.abc import Callable
from functools import cache

import numpy as np

# Each step changes a log density by about this much: far above rounding, far below its width.
DROP = 1e-4
FEW_CORNERS = 30  # which cost less than a call of their own, and so go with each trial of the steps


@cache
def _corners(size: int) -> tuple[np.ndarray, np.ndarray]:
    first, second = np.triu_indices(size, 1)
    return first, second


def _diagonal_moves(moves: np.ndarray, i: np.ndarray, j: np.ndarray) -> np.ndarray:
    forwards = moves[i] + moves[j]
    return np.concatenate([forwards, -forwards])


def finite_derivatives(
    function: Callable[[np.ndarray], np.ndarray],
    point: np.ndarray,
    coupled: np.ndarray | None = None,
) -> tuple[float, np.ndarray, np.ndarray]:
    """Value, gradient and Hessian of a function that takes a batch of points.

    If `coupled` names some axes, only the cross derivatives that involve one of those are found.
    """
    size = len(point)
    steps, (i, j) = np.full(size, 2e-3), _corners(size)
    if coupled is not None:
        is_wanted = np.isin(i, coupled) | np.isin(j, coupled)
        i, j = i[is_wanted], j[is_wanted]
    with np.errstate(all="ignore"):
        for _ in range(12):
            moves = np.diag(steps)
            corners = _diagonal_moves(moves, i, j) if len(i) <= FEW_CORNERS else moves[:0]
            found = function(point + np.concatenate([np.zeros((1, size)), moves, -moves, corners]))
            value, up, down = found[0], found[1 : size + 1], found[size + 1 : 2 * size + 1]
            bend = up + down - 2 * value
            # A nearly straight function must not get a long step: its slope counts too.
            change = np.maximum(np.abs(bend), np.abs(up - down) ** 2 * DROP)
            stretch = np.where(np.isfinite(change), np.sqrt(DROP / change), 0.0)
            unsuited = (stretch < 0.1) | (stretch > 30)
            if not unsuited.any() or not np.isfinite(value):
                break
            previous, steps = steps, np.where(unsuited, steps * stretch.clip(1e-2, 1e2), steps)
        else:
            steps = previous
        found = found[2 * size + 1 :]
        if len(i) > FEW_CORNERS:
            found = function(point + _diagonal_moves(moves, i, j))
        hessian, both = np.diag(bend), found[: len(i)] + found[len(i) :]
        hessian[i, j] = hessian[j, i] = (both - 2 * value - bend[i] - bend[j]) / 2
        return float(value), (up - down) / (2 * steps), hessian / np.outer(steps, steps)
