"""Profile-likelihood intervals: the values at which the likelihood-ratio test begins to reject."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from srai_ppl.frequentist.estimate.mixed.marginal import Marginal
from srai_ppl.frequentist.estimate.mixed.search import Peak, hessian_root, off_zero, turned
from srai_ppl.numerics.quasi_newton import climb, held

MOST_STEPS = 25
MOST_ERRORS = 1e4  # an end beyond this many standard errors is infinite


def profile_reach(
    peak: Peak, axis: np.ndarray, prob: float, most: float = np.inf, *, adjusted: bool = False
) -> float:
    """How far axis @ point can rise above its estimate, up to `most`, before the test rejects it.

    The root r of the likelihood ratio is nearly linear in the distance, and the gradient gives its
    slope. So this is Newton's method, which bisects where that would leave the bracket.

    An `adjusted` profile gains log |Cov[β]|/2, as in REML (Cox and Reid 1987).
    """
    marginal, z = replace(peak.marginal), ndtri((1 + prob) / 2)
    spread = axis @ peak.root
    se, centre, point = float(np.hypot.reduce(np.abs(spread))), axis @ peak.point, peak.point
    direction, root = peak.root @ (spread / se) / se, held(peak.root, axis)
    near, far, reach = 0.0, np.inf, min(z * se, most)
    volume = _log_volume(marginal, point) if adjusted else 0.0
    for _ in range(MOST_STEPS):
        start = off_zero(peak, point)
        start += direction * (centre + reach - axis @ start)
        ascent = climb(marginal.value_and_gradient, start, root, marginal.reach, 0.01)
        is_adjusted = adjusted and np.isfinite(ascent.value)
        gain = _log_volume(marginal, ascent.point) - volume if is_adjusted else 0.0
        r = np.sqrt(2 * max(peak.value - ascent.value - gain, 0))
        slope = -ascent.gradient @ direction - gain / reach
        if r < z and (reach == most or reach > MOST_ERRORS * se):
            return most
        if r < 2 * z:
            point, root = ascent.point, ascent.root
        near, far = (reach, far) if r < z else (near, reach)
        ahead = reach + (z - r) * r / slope if slope > 0 else np.inf
        if abs(z - r) < 0.02 and near <= ahead <= min(far, most):
            return ahead
        if np.isinf(far):
            reach = min(ahead if ahead > reach else np.inf, 4 * reach, most)
        else:
            reach = ahead if near < ahead < far else (near + far) / 2
    return reach


def _log_volume(marginal: Marginal, point: np.ndarray) -> float:
    root = marginal.joint_precision(marginal.mode(point)).fixed_root
    return float(np.log(root.diagonal()).sum())


def sd_interval(peak: Peak, f: int, term: int, prob: float) -> tuple[float, float]:
    """That of one term of factor f. With the term's column first, it is a multiple of one θ.

    Maximum likelihood understates a variance where groups are few. It is the default for all but
    Gaussian responses, so there the upper end allows for the fitting of β.
    """
    covariances = peak.marginal.covariances
    scaling = covariances.scalings[f][term]
    if covariances.factors[f].is_correlated:
        peak = turned(peak, f, np.linalg.svd(scaling[None])[2].T)
        peak = replace(
            peak, root=hessian_root(peak, peak.marginal.value_and_gradient(peak.point)[1])[0]
        )
    place, axis = peak.marginal.likelihood.size + covariances.axes[f].start, 0 * peak.point
    axis[place] = np.copysign(1, peak.point[place])
    centre, unit = abs(peak.point[place]), np.hypot.reduce(np.abs(scaling))
    below = profile_reach(peak, -axis, prob, most=centre) if centre else 0.0
    above = profile_reach(peak, axis, prob, adjusted=not peak.marginal.method.profiled)
    return unit * (centre - below), unit * (centre + above)


def extra_interval(peak: Peak, k: int, prob: float) -> np.ndarray:
    """That of an extra parameter, on the scale of its link."""
    likelihood = peak.marginal.likelihood
    axis = np.eye(len(peak.point))[likelihood.width + k]
    centre = axis @ peak.point
    if peak.limits[k]:  # it has no standard error, so the first step is back to where it began
        distance = abs(centre - likelihood.start[likelihood.width + k])
        peak = replace(peak, root=np.column_stack([peak.root, axis * distance / 2]))
    reaches = [
        np.inf if side == peak.limits[k] else profile_reach(peak, side * axis, prob)
        for side in (-1, 1)
    ]
    return centre + np.multiply(reaches, [-1, 1])
