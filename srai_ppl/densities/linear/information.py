"""What the likelihood alone determines: its peak, and its curvature there.

Under separation the peak is at infinity. Newton's method then keeps moving the separated rows, and
the rows that come to rest determine some combinations of the coefficients (Geyer 2009).
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import solve_triangular

from srai_ppl.model.cells import Cells
from srai_ppl.model.glm import Likelihood
from srai_ppl.model.identification import OWN_SHARE, climb_past_outliers
from srai_ppl.numerics.newton import inverse_root, maximise
from srai_ppl.numerics.qr import triangular_factor

TOLERANCE = 1e-4  # in standard errors
AT_REST = 1e-2  # a Newton step in η. A separated row's stays near 1, or 0.2 under a probit link.


@dataclass(frozen=True, eq=False)
class Information:
    """The maximum-likelihood fit without group effects, in coordinates u = root @ (β − mean).

    An ordinal model's intercept is minus the mean cutpoint, which favours neither end of the scale.
    """

    axes: np.ndarray  # orthonormal rows that span the determined combinations of u
    estimate: np.ndarray  # of axes @ u
    logs: np.ndarray  # the estimated logarithms of the family's extras, unless they diverge
    extras_diverge: bool
    covariance: np.ndarray  # of the estimate and the logarithms
    errors: np.ndarray  # a triangle R for which R'R is the covariance of the estimate alone
    separated: np.ndarray  # for each cell
    curvatures: np.ndarray  # each cell's information about its η

    @classmethod
    def of(
        cls, cells: Cells, columns: np.ndarray, root: np.ndarray, mean: np.ndarray
    ) -> "Information | None":
        """None if no peak is found. `columns` is a QR factor of the design."""
        inverse = solve_triangular(root, np.eye(len(root)), check_finite=False)
        spanned = _orthonormal(row_space(columns) @ inverse)
        likelihood = _likelihood_along(cells, inverse @ spanned.T)
        width = likelihood.width
        point = maximise(
            likelihood.derivatives, likelihood.start, tolerance=TOLERANCE, iterations=60
        ).point
        hessian, step = _next_step(likelihood, point)
        separated = np.abs(step[:width] @ likelihood.columns) > AT_REST
        axes = spanned
        if separated.any():
            axes = _orthonormal(row_space(triangular_factor([cells.X[~separated]])) @ inverse)
            if len(axes) == len(spanned):  # the other rows determine everything
                likelihood, peak = climb_past_outliers(likelihood, point)
                point, axes, separated = peak.point, spanned, np.zeros_like(separated)
                hessian, step = _next_step(likelihood, point)
        if not np.isfinite(hessian).all():
            return None
        extras_diverge = bool((np.abs(step[width:]) > AT_REST).any())
        logs = point[:0] if extras_diverge else point[width:]

        # The Hessian along the determined axes and the extras that have an estimate.
        moves = np.zeros((len(point), len(axes) + len(logs)))
        moves[:width, : len(axes)] = likelihood.root @ spanned @ axes.T
        moves[width : width + len(logs), len(axes) :] = np.eye(len(logs))
        moves, lengths = np.linalg.qr(moves)  # on u's own scale, rounding could hide the peak
        spread, is_peak = inverse_root(moves.T @ hessian @ moves)
        if not is_peak:
            return None
        spread = np.linalg.solve(lengths, spread)
        estimate = axes @ (likelihood.coefficients(point) @ spanned - root @ mean)
        if cells.family.has_cutpoints:
            gaps = np.exp(point[width:])
            parts = gaps * np.arange(len(gaps), 0, -1) / (len(gaps) + 1)  # of the mean cutpoint
            estimate -= axes @ root[:, 0] * parts.sum()
            spread[: len(axes)] -= np.outer(
                axes @ root[:, 0], parts[: len(logs)] @ spread[len(axes) :]
            )
        covariance = spread @ spread.T
        errors = triangular_factor([spread[: len(axes)].T])
        curvatures = likelihood.by_row(point[:width] @ likelihood.columns, point[width:])[1][2]
        return cls(axes, estimate, logs, extras_diverge, covariance, errors, separated, curvatures)


def has_full_rank(triangle: np.ndarray) -> bool:
    """Whether the columns behind a QR factor are independent."""
    return bool((np.abs(triangle.diagonal()) > OWN_SHARE * np.linalg.norm(triangle, axis=0)).all())


def row_space(triangle: np.ndarray) -> np.ndarray:
    """Independent rows that span those of a QR factor, whatever its columns' units."""
    lengths = np.linalg.norm(triangle, axis=0)
    left, sizes, _ = np.linalg.svd(triangle / np.where(lengths > 0, lengths, 1))
    return left[:, sizes > OWN_SHARE / 10].T @ triangle


def _next_step(likelihood: Likelihood, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The Hessian, and Newton's step, which is zero if the Hessian is not finite."""
    with np.errstate(all="ignore"):
        _, gradient, hessian = likelihood.derivatives(point)
    if not np.isfinite(hessian).all():
        return hessian, np.zeros(len(point))
    spread = inverse_root(hessian)[0]
    return hessian, spread @ (gradient @ spread)


def _orthonormal(rows: np.ndarray) -> np.ndarray:
    return np.linalg.qr(rows.T)[0].T


def _likelihood_along(cells: Cells, directions: np.ndarray) -> Likelihood:
    """The likelihood of t, where β = directions @ t."""
    triangle = triangular_factor([cells.triangle[:, :-1] @ directions, cells.triangle[:, -1]])
    return Likelihood(replace(cells, X=cells.X @ directions, triangle=triangle))
