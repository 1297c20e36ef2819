"""The search for the peak of a mixed model's likelihood, which may lie on a boundary."""

from dataclasses import dataclass, replace

import numpy as np

from srai_ppl.errors import ModelError
from srai_ppl.frequentist.estimate.mixed.marginal import Marginal
from srai_ppl.numerics.quasi_newton import Ascent, climb, curvatures, held

ROUNDS = 8
NEGLIGIBLE = 1e-7  # a loss of log-likelihood
SMALL = 0.2  # a θ above this, which starts at 1, has not been closing in on zero
FAR = 8.0  # on the scale of an extra's link
NO_PEAK = (
    "The likelihood has no peak that can be found, as when the groups are so small that their "
    "effects fit the responses exactly. Remove a term, or use fit(model)."
)


@dataclass(frozen=True, eq=False)
class Peak:
    """root @ root.T is the covariance of the axes that the search moves.

    Attributes:
        limits: For each extra, +1 or −1 if the likelihood is highest as its free value goes to +∞
            or −∞, and else 0. Such a value is held far out.
        ranks: Of each factor's covariance.
    """

    marginal: Marginal
    point: np.ndarray
    root: np.ndarray
    limits: np.ndarray
    value: float = -np.inf
    ranks: tuple[int, ...] = ()

    @property
    def theta(self) -> np.ndarray:
        return self.marginal.split(self.point)[2]

    def with_theta(self, theta: np.ndarray) -> np.ndarray:
        return np.append(self.point[: self.marginal.likelihood.size], theta)


def first_guess(marginal: Marginal, point: np.ndarray, limits: np.ndarray) -> Peak:
    """A point with rough standard errors, from the counts of rows and levels."""
    likelihood, covariances = marginal.likelihood, marginal.covariances
    root, width = np.zeros((len(point), len(point))), likelihood.width
    _, extras, scales = marginal.split(np.einsum("ii->i", root))
    extras[:] = (limits == 0) * min(0.5, 2 / np.sqrt(likelihood.cells.count))
    for factor, axes in zip(covariances.factors, covariances.axes, strict=True):
        scales[axes] = (2 * len(factor.terms if factor.shares_sd else factor.levels)) ** -0.5
    if not marginal.method.profiled:
        root[:width, :width] = marginal.joint_precision(marginal.mode(point)).fixed_root
    return Peak(marginal, point, root[:, root.any(axis=0)], limits)


def find_peak(start: Peak) -> Peak:
    """Climb, until the Hessian shows that the climb is over. Its last step is Newton's."""
    peak = start
    for _ in range(ROUNDS):
        peak, ascent = approach(peak, tolerance=2e-4)
        marginal, point, value, gradient = peak.marginal, *ascent[:3]
        if peak.point is not point:
            point, (value, gradient) = peak.point, marginal.value_and_gradient(peak.point)
        root, is_concave = hessian_root(peak, gradient)
        slope = gradient @ root
        if is_concave and slope @ slope < 1e-6:
            point = point + np.where(point == 0, 0, root @ slope)
            return replace(peak, point=point, root=root, value=value + slope @ slope / 2)
        if not is_concave:  # a saddle, such as a variance of zero that ought to grow
            point = point + root[:, 0] / max(3, np.abs(root[:, 0]).max())
        peak = replace(peak, point=point, root=root)
    raise ModelError(NO_PEAK)


def approach(start: Peak, tolerance: float) -> tuple[Peak, Ascent]:
    """Climb, and go to any boundary that is as high as where the climb ended."""
    marginal = start.marginal
    ascent = climb(marginal.value_and_gradient, start.point, start.root, marginal.reach, tolerance)
    if not np.isfinite(ascent.value):
        raise ModelError(NO_PEAK)
    peak = replace(start, point=ascent.point, root=ascent.root, value=ascent.value, ranks=())
    peak = _at_limits(peak)
    for f in range(len(marginal.covariances.factors)):
        peak = _least_rank(peak, f)
    return peak, ascent


def hessian_root(peak: Peak, gradient: np.ndarray) -> tuple[np.ndarray, bool]:
    """A root of (−H)⁻¹, and whether H is negative definite. If not, |eigenvalues| stand in."""
    marginal = peak.marginal
    reach = marginal.reach.copy()
    marginal.split(reach)[2][:] = np.maximum(1, np.abs(peak.theta))
    # Other gradients hold differences already, and effects far larger than σ cost digits.
    shrunk = marginal.likelihood.start[marginal.likelihood.width :] - marginal.split(peak.point)[1]
    exact = gradient if marginal.is_normal and (shrunk < 4).all() else None
    directions, values = curvatures(
        marginal.value_and_gradient, peak.point, peak.root, reach, exact
    )
    return directions / np.sqrt(np.maximum(np.abs(values), 1e-14)), bool((values > 0).all())


def turned(peak: Peak, f: int, axes: np.ndarray) -> Peak:
    """The same peak with factor f's columns turned to these axes, and a rough `root`."""
    covariances, theta = peak.marginal.covariances.turned(peak.theta, f, axes)
    marginal = replace(peak.marginal, covariances=covariances, latest=None)
    guess = first_guess(marginal, peak.with_theta(theta), peak.limits)
    return replace(guess, value=peak.value, ranks=peak.ranks)


def off_zero(peak: Peak, point: np.ndarray) -> np.ndarray:
    """The point with no standard deviation at zero, from where no gradient would move it."""
    marginal, moved = peak.marginal, point.copy()
    theta, errors = marginal.split(moved)[2], marginal.split(np.linalg.norm(peak.root, axis=1))[2]
    least = np.minimum(errors / 2, SMALL) * marginal.covariances.start
    theta[:] = np.where(np.abs(theta) < least, least, theta)
    return moved


def _is_as_high(value: float, peak: Peak) -> bool:
    return value >= peak.value - NEGLIGIBLE - 1e-13 * abs(peak.value)


def _at_limits(peak: Peak) -> Peak:
    """Hold each extra that the likelihood pushes without end, as a negative binomial's α can be."""
    marginal, likelihood = peak.marginal, peak.marginal.likelihood
    for k, axis in enumerate(np.eye(len(peak.point))[likelihood.width : likelihood.size]):
        moved = axis @ peak.point - likelihood.start[likelihood.width + k]
        if peak.limits[k] or abs(moved) < 3:
            continue
        point = peak.point + np.sign(moved) * FAR * axis
        value = marginal.value(point)
        if value > peak.value + 1:
            raise ModelError(NO_PEAK)
        if _is_as_high(value, peak):
            limits = np.where(np.arange(len(peak.limits)) == k, np.sign(moved), peak.limits)
            root = held(peak.root, axis) * (1 - axis)[:, None]
            peak = replace(peak, point=point, value=value, root=root, limits=limits)
    return peak


def _least_rank(peak: Peak, f: int) -> Peak:
    """Set to zero those principal standard deviations of a factor that add nothing."""
    factor = peak.marginal.covariances.factors[f]
    axes, sds, _ = np.linalg.svd(peak.marginal.covariances.lower(peak.theta, f))
    rank = len(sds)
    if sds[-1] < SMALL and factor.is_correlated:
        peak = turned(peak, f, axes)
    for fewer in range(rank - 1 if factor.is_correlated else 0, -1, -1):
        if sds[fewer] >= SMALL:
            break
        lower = np.diag(np.where(np.arange(len(sds)) < fewer, sds, 0))
        point = peak.with_theta(peak.marginal.covariances.with_lower(peak.theta, f, lower))
        if not _is_as_high(peak.marginal.value(point), peak):
            break
        peak, rank = replace(peak, point=point), fewer
    return replace(peak, ranks=(*peak.ranks, rank))
