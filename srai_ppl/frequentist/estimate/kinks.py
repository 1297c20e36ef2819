"""The peak of a likelihood with a kink in every row, near which Newton's method stalls."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space

from srai_ppl.frequentist.estimate.edges import NO_NORMALS, maximum_on_plane
from srai_ppl.model.glm import Likelihood
from srai_ppl.numerics.newton import Maximum, inverse_root
from srai_ppl.numerics.quantile import solve_quantile

MOST_ROUNDS = 50
NUDGE = 1e-6  # in the spread of the residuals
SAME_LEVEL = 1e-4
STALLED = 1e-3  # a step, in standard errors, that Newton's method should not have left


def highest_on_plane(
    likelihood: Likelihood,
    start: np.ndarray,
    normals: np.ndarray,
    tolerance: float,
    iterations: int = 200,
) -> Maximum:
    """`maximum_on_plane`, for a likelihood with or without kinks."""
    if _level(likelihood, start) is not None:
        return _by_quantiles(likelihood, start, normals)
    peak = maximum_on_plane(likelihood, start, normals, tolerance, iterations)
    return past_kinks(likelihood, peak)


def past_kinks(likelihood: Likelihood, peak: Maximum) -> Maximum:
    """Go on from where Newton's method ended, if a kink may have stopped it."""
    if _level(likelihood, peak.point) is not None:
        return _by_quantiles(likelihood, peak.point, NO_NORMALS)
    if likelihood.loops.cached:  # only a density or a tail from PyMC can have other kinks
        return peak

    def fall(z: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient, _ = likelihood.derivatives(peak.point + peak.root @ z)
        return peak.value - value, -gradient @ peak.root

    origin = np.zeros(peak.root.shape[1])
    if not np.linalg.norm(fall(origin)[1]) > STALLED:
        return peak
    from scipy.optimize import minimize

    with np.errstate(all="ignore"):  # of SciPy's methods, this one follows a ridge of kinks best
        found = minimize(
            fall, origin, jac=True, method="SLSQP", tol=1e-12, options={"maxiter": 2000}
        )
    higher = replace(peak, point=peak.point + peak.root @ found.x, value=peak.value - found.fun)
    return higher if higher.value > peak.value else peak


def _level(likelihood: Likelihood, point: np.ndarray) -> float | None:
    """That of the quantile regression which the likelihood is, given this point's extras."""
    gamma, free = np.split(point[None], [likelihood.width], axis=1)
    return likelihood.family.quantile_level(likelihood.natural(gamma, free)[1][0])


def _by_quantiles(likelihood: Likelihood, start: np.ndarray, normals: np.ndarray) -> Maximum:
    """Take turns: the coefficients by a quantile regression, and the extras by Newton's method.

    The coefficients move only at right angles to `normals`.
    """
    rows, width = likelihood.rows, likelihood.width
    axes = null_space(normals[:, :width]) if len(normals) else np.eye(width)
    X = (axes.T @ likelihood.columns * rows.weights).T
    y = (rows.y - rows.offset - start[:width] @ likelihood.columns) * rows.weights
    level = _likeliest_level(X, y) if likelihood.size > width + 1 else None  # beyond a scale
    best, held = Maximum(start, -np.inf, axes, False), np.eye(likelihood.size)[:width]
    for _ in range(MOST_ROUNDS):
        level = level or _level(likelihood, best.point) or 0.5
        gamma = start[:width] + axes @ solve_quantile(X, y, level).coefficients
        point, previous, level = np.append(gamma, best.point[width:]), best, None
        best = maximum_on_plane(likelihood, point, held, 1e-7)
        if not best.value > previous.value + 1e-9:
            break
    # Some rows now lie on their kinks, where rounding would pick the side. Each side counts half.
    every, nudge = np.arange(len(rows.y)), NUDGE * likelihood.cells.unit
    sides = (likelihood.of_rows(every, y=rows.y + sign * nudge) for sign in (1, -1))
    hessian = sum(side.derivatives(best.point)[2] for side in sides) / 2
    return replace(best, root=inverse_root(np.asarray(hessian))[0])


class _Fit(NamedTuple):
    """A quantile regression, with the sums S₊ and S₋ of its errors above and below.

    The likeliest asymmetric Laplace law for those errors has the level √S₋/(√S₊ + √S₋), and a
    likelihood that falls as √S₊ + √S₋ grows (Kotz, Kozubowski and Podgórski 2001, section 3.5).
    """

    level: float
    own_level: float
    loss: float
    coefficients: np.ndarray | None


def _likeliest_level(X: np.ndarray, y: np.ndarray) -> float | None:
    """The level of the highest peak, each of which is a fit at its own level.

    The limit in which all errors have one sign is no peak, and is passed over.
    """

    def peaks(low: _Fit, high: _Fit) -> Iterator[_Fit]:
        # A fit's own level rises with its level, so a peak's lies between those of the ends.
        least, most = max(low.level, low.own_level), min(high.level, high.own_level)
        if most - least > SAME_LEVEL:
            level = (least + most) / 2
            coefficients = solve_quantile(X, y, level, low.coefficients).coefficients
            errors = y - X @ coefficients
            above, below = np.sqrt([errors.clip(0).sum(), (-errors).clip(0).sum()])
            middle = _Fit(level, below / (above + below or 1), above + below, coefficients)
            yield from peaks(low, middle)
            yield from peaks(middle, high)
        elif 0 < low.level <= low.own_level and high.own_level <= high.level < 1:
            yield low

    found = peaks(_Fit(0, 0, np.inf, None), _Fit(1, 1, np.inf, None))
    return min(found, key=lambda fit: fit.loss, default=_Fit(0, 0, 0, None)).own_level or None
