"""The mathematics of spline bases: B-splines, natural splines and the thin plate spline.

SciPy's interpolation is slow to import, so it is imported only when a formula has a spline.
"""

from collections.abc import Callable

import numpy as np

type Curves = Callable[..., np.ndarray]  # of x and `nu`, the order of the derivative

MOST_KNOTS = 100  # behind a thin plate spline, unless its k asks for more
ROUNDING = 1e-13  # of the largest penalty: a direction with less is lost in rounding


def b_splines(x: np.ndarray, knots: np.ndarray, degree: int) -> np.ndarray:
    """Every B-spline on these knots. Beyond the outer knots, the end polynomials continue."""
    return _b_splines(knots, degree)(x)


def natural_splines(x: np.ndarray, knots: np.ndarray, intercept: bool) -> np.ndarray:
    """R's `ns`: the cubic B-splines' combinations that are straight beyond the outer knots."""
    splines, kept = _b_splines(knots, 3), slice(0 if intercept else 1, None)
    curvatures = splines(knots[[0, -1]], nu=2)[:, kept] + 0.0  # -0.0 would flip a column's sign
    straight = np.linalg.qr(curvatures.T, mode="complete")[0][:, 2:]
    return _continued_straight(splines, x, knots)[:, kept] @ straight


def interpolated(x: np.ndarray, knots: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The natural cubic splines that take each column of `values` at the knots."""
    from scipy.interpolate import CubicSpline

    return _continued_straight(CubicSpline(knots, values, bc_type="natural"), x, knots)


def thin_plate(x: np.ndarray, weights: np.ndarray, k: int) -> np.ndarray:
    """A smooth's curves, as a table of knots and then each curve's values there.

    They span the thin plate regression spline of rank k (Wood 2003), less the straight lines.
    Under independent coefficients b of one variance, the log prior is proportional to ∫f″², for
    f = Σ b curve. Over the weighted rows the curves are orthogonal to the lines and to one another,
    smoothest first, and their mean squares add up to 1.
    """
    knots, most = np.unique(x), max(MOST_KNOTS, 2 * k)
    if len(knots) > most:
        knots = np.unique(np.quantile(knots, np.linspace(0, 1, most)))
    values = _least_rough((knots - knots[0]) / np.ptp(knots), k)

    shares = weights / weights.sum()
    centre = shares @ x
    spread = np.sqrt(shares @ (x - centre) ** 2)
    lines, curves = _lines((x - centre) / spread), interpolated(x, knots, values)
    straight = (lines.T * shares) @ curves
    curves -= lines @ straight
    squares, axes = np.linalg.eigh((curves.T * shares) @ curves)
    values = (values - _lines((knots - centre) / spread) @ straight) @ axes[:, ::-1]
    values *= np.where(values[-1] < 0, -1, 1) / np.sqrt(squares.sum())
    return np.column_stack([knots, values])


def _least_rough(knots: np.ndarray, k: int) -> np.ndarray:
    """The values at the knots of k − 2 curves, orthonormal under ∫f″² up to a constant."""
    sizes, axes = np.linalg.eigh(np.abs(knots[:, None] - knots) ** 3)
    largest = np.argsort(-np.abs(sizes))[:k]
    sizes, axes = sizes[largest], axes[:, largest]
    natural = np.linalg.qr(axes.T @ _lines(knots), mode="complete")[0][:, 2:]
    penalties, directions = np.linalg.eigh((natural.T * sizes) @ natural)
    kept = penalties > ROUNDING * penalties.max()
    return (axes * sizes) @ natural @ directions[:, kept] / np.sqrt(penalties[kept])


def _lines(x: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(x)), x])


def _b_splines(knots: np.ndarray, degree: int) -> Curves:
    from scipy.interpolate import BSpline

    return BSpline(np.pad(knots, degree, mode="edge"), np.eye(len(knots) + degree - 1), degree)


def _continued_straight(curves: Curves, x: np.ndarray, knots: np.ndarray) -> np.ndarray:
    nearest = x.clip(knots[0], knots[-1])
    values, outside = curves(nearest), nearest != x
    values[outside] += (x - nearest)[outside, None] * curves(nearest[outside], nu=1)
    return values
