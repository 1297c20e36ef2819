"""What the likelihood alone determines: its peak, and its curvature there.

Under separation the peak is at infinity. Newton's method then keeps moving the separated rows, and
the rows that come to rest determine some combinations of the coefficients (Geyer 2009).
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import solve_triangular

from srai_ppl.model.cells import Cells
from srai_ppl.model.families.stacked import Stacked
from srai_ppl.model.glm import Likelihood
from srai_ppl.model.identification import (
    OWN_SHARE,
    SUSPECT_VARIANCE,
    climb_past_outliers,
    highest_peak,
    rebased,
)
from srai_ppl.model.links import LINKS
from srai_ppl.numerics.newton import inverse_root
from srai_ppl.numerics.qr import triangular_factor

TOLERANCE = 1e-4  # in standard errors
AT_REST = 1e-2  # a Newton step in η. A separated row's stays near 1, or 0.2 under a probit link.
UNDETERMINED_GAP = 10.0  # the standard error of the distance between two cutpoints
NEGLIGIBLE = 1e-3  # the probability of a row's falling beyond a cutpoint
VERY_WIDE = 1e4  # a prior, in the rough fit's standard errors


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
    beta: np.ndarray  # where the climb ended

    @classmethod
    def of(
        cls, cells: Cells, columns: np.ndarray, root: np.ndarray, mean: np.ndarray
    ) -> "Information | None":
        """None if no peak is found. `columns` is a QR factor of the design."""
        inverse = solve_triangular(root, np.eye(len(root)), check_finite=False)
        spanned = _orthonormal(row_space(columns) @ inverse)
        likelihood = _likelihood_along(cells, inverse @ spanned.T)
        width = likelihood.width
        starts = [likelihood.start, *likelihood.other_starts]
        point = highest_peak(likelihood, starts, TOLERANCE).point
        step, spread, is_peak = _next_step(likelihood, point)
        axes, separated = spanned, np.abs(step[:width] @ likelihood.columns) > AT_REST * cells.unit
        separated &= np.any(cells.family.open_ends(cells.rows))  # else a kink may keep them moving
        resting = cells.X[~separated]
        if isinstance(cells.family, Stacked):
            eta, moves = np.stack([point, step])[:, :width] @ likelihood.columns
            eta += likelihood.rows.offset
            separated, resting = cells.family.at_rest(cells.X, eta, moves, AT_REST)
        if parted := _cutpoints_part(likelihood, point, spread):
            separated, resting = _near_cutpoints(likelihood, cells.X, point)
        if parted or separated.any():
            axes = _orthonormal(row_space(triangular_factor([resting])) @ inverse)
            if len(axes) == len(spanned):  # nothing is separated, though some rows still move
                likelihood, peak = climb_past_outliers(likelihood, point)
                point, axes, separated = peak.point, spanned, np.zeros_like(separated)
                step, spread, is_peak = _next_step(likelihood, point)
        # Far out on a plateau, as where α is infinite, the step is only rounding.
        is_flat = (spread[width:] ** 2).sum(axis=1) > SUSPECT_VARIANCE
        extras_diverge = parted or bool((is_flat | (np.abs(step[width:]) > AT_REST)).any())
        if not (is_peak or extras_diverge or len(axes) < len(spanned)):
            return None

        logs = point[:0] if extras_diverge else point[width:]
        u = likelihood.coefficients(point) @ spanned
        estimate, of_logs = axes @ (u - root @ mean), spread[width:]
        spread = axes @ spanned.T @ likelihood.basis @ spread[:width]
        if cells.family.has_cutpoints:
            gaps = np.exp(point[width:])
            parts = gaps * np.arange(len(gaps), 0, -1) / (len(gaps) + 1)  # of the mean cutpoint
            estimate -= axes @ root[:, 0] * parts.sum()
            spread -= np.outer(axes @ root[:, 0], parts @ of_logs)
        spread = np.vstack([spread, of_logs[: len(logs)]])
        covariance = spread @ spread.T
        errors = triangular_factor([spread[: len(axes)].T])
        curvatures = likelihood.by_row(point[:width] @ likelihood.columns, point[width:])[1][2]
        beta = inverse @ u
        return cls(
            axes, estimate, logs, extras_diverge, covariance, errors, separated, curvatures, beta
        )


def discount_outliers(cells: Cells, mixing: np.ndarray, widths: np.ndarray) -> Cells:
    """The cells, with the maximum-likelihood fit as their rough one if that is far too narrow.

    The rough fit counts the information of outliers that turn out to have none. That matters only
    if the priors of `mixing @ β`, which have these widths, are too wide to make up for it.
    """
    if cells.family.is_linear_gaussian or not len(widths) or not np.isfinite(widths).all():
        return cells
    columns, root = cells.triangle[:-1, :-1], mixing / widths[:, None]
    if np.abs(np.linalg.solve(root.T, columns.T)).max() < VERY_WIDE * cells.unit:
        return cells
    found = Information.of(cells, columns, root, np.zeros(len(root)))
    if found is None or len(found.axes) < len(root):
        return cells
    better = rebased(cells, found.beta, found.curvatures)
    errors = np.linalg.solve(better.triangle[:-1, :-1].T, columns.T)
    return better if (errors**2).max() > SUSPECT_VARIANCE else cells


def has_full_rank(triangle: np.ndarray) -> bool:
    """Whether the columns behind a QR factor are independent."""
    return bool((np.abs(triangle.diagonal()) > OWN_SHARE * np.linalg.norm(triangle, axis=0)).all())


def row_space(triangle: np.ndarray) -> np.ndarray:
    """Independent rows that span those of a QR factor, whatever its columns' units."""
    lengths = np.linalg.norm(triangle, axis=0)
    left, sizes, _ = np.linalg.svd(triangle / np.where(lengths > 0, lengths, 1))
    return left[:, sizes > OWN_SHARE / 10].T @ triangle


def _next_step(likelihood: Likelihood, point: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
    """Newton's step, a root of the covariance, and whether the likelihood is concave here."""
    with np.errstate(all="ignore"):
        _, gradient, hessian = likelihood.derivatives(point)
    if not np.isfinite(hessian).all():
        return np.zeros(len(point)), np.eye(len(point)), False
    spread, is_peak = inverse_root(hessian)
    return spread @ (gradient @ spread), spread, is_peak


def _cutpoints_part(likelihood: Likelihood, point: np.ndarray, spread: np.ndarray) -> bool:
    """Whether separation drives two cutpoints apart. Newton's steps stall on that curved ridge."""
    width = likelihood.width
    if not likelihood.family.has_cutpoints:
        return False
    errors = np.exp(point[width:]) * np.linalg.norm(spread[width:], axis=1)
    return bool((errors > UNDETERMINED_GAP).any())


def _near_cutpoints(
    likelihood: Likelihood, X: np.ndarray, point: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The cells that are near no cutpoint, and the contrasts among those near each one."""
    rows, width = likelihood.rows, likelihood.width
    eta, near = point[:width] @ likelihood.columns + rows.offset, []
    for k, cutpoint in enumerate(np.append(0, np.cumsum(np.exp(point[width:])))):
        link, distance = LINKS[likelihood.family.link], cutpoint - eta
        beyond = np.where(rows.y > k, link.inverse(distance), link.complement(distance))
        near.append(np.isin(rows.y, (k, k + 1)) & (beyond > NEGLIGIBLE))
    return ~np.any(near, axis=0), np.vstack([X[cells] - X[cells][:1] for cells in near])


def _orthonormal(rows: np.ndarray) -> np.ndarray:
    return np.linalg.qr(rows.T)[0].T


def _likelihood_along(cells: Cells, directions: np.ndarray) -> Likelihood:
    """The likelihood of t, where β = directions @ t."""
    triangle = triangular_factor([cells.triangle[:, :-1] @ directions, cells.triangle[:, -1]])
    return Likelihood(replace(cells, X=cells.X @ directions, triangle=triangle))
