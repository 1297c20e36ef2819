"""A unit's prior, likelihood and posterior as curves, by numerical integration under any prior."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.special import logsumexp, xlog1py, xlogy

from srai_ppl.densities.axes import inside
from srai_ppl.densities.conjugate import kernel
from srai_ppl.densities.conjugate.unit import Unit
from srai_ppl.densities.units import Units
from srai_ppl.frontends.units.priors import support
from srai_ppl.model.priors.prior import Prior
from srai_ppl.model.priors.tails import prior_range
from srai_ppl.model.transforms import Interval

# Nodes crowd around a centre, and thin out in proportion to their distance from it.
FINE, COARSE = np.sinh(np.linspace(-12, 12, 2001)), np.sinh(np.linspace(-10, 10, 301))
WIDEST_LOG = 300.0


@dataclass(frozen=True)
class Curves:
    """Densities of one variable at the points x. The likelihood's peak is 1."""

    x: np.ndarray
    prior: np.ndarray
    likelihood: np.ndarray
    posterior: np.ndarray
    shares: np.ndarray  # of the posterior's mass, at each point
    cdf: np.ndarray

    def quantile(self, share: Any) -> np.ndarray:
        rising = np.diff(self.cdf, prepend=0) > 1e-12
        return PchipInterpolator(self.cdf[rising], self.x[rising])(share)


def curves_of(unit: Unit) -> dict[str, Curves]:
    """By variable. With two, each posterior is marginal and each likelihood a profile."""
    intervals = [Interval(*support(prior)) for prior in unit.priors.values()]
    centres = [_anchors(unit, axis, interval) for axis, interval in enumerate(intervals)]
    for _ in range(3):  # where prior and data conflict, the mass lies between their anchors
        nodes = [_nodes(*pair, unit.size) for pair in zip(intervals, centres, strict=True)]
        x = list(np.ix_(*map(Interval.constrain, intervals, nodes)))
        with np.errstate(all="ignore"):
            likelihood, priors = _log_likelihood(unit, x), _log_priors(unit, x)
            joint = np.nan_to_num(likelihood + sum(priors), nan=-np.inf, posinf=-np.inf)
        jacobians = np.ix_(*map(Interval.log_jacobian, intervals, nodes))
        peak = np.unravel_index(np.argmax(joint + sum(jacobians)), joint.shape)
        for own, u, index in zip(centres, nodes, peak, strict=True):
            own[2:] = [(u[index], min(width for _, width in own))]
    widths = [
        j + np.log(np.gradient(u)).reshape(j.shape) for j, u in zip(jacobians, nodes, strict=True)
    ]
    mass = joint + sum(widths)
    mass -= logsumexp(mass)
    if unit.form == kernel.SCALED:
        priors[0] = _marginal_prior(unit, priors, widths[1], peak[1])
    found = {}
    for axis, name in enumerate(unit.priors):
        others = tuple(k for k in range(unit.size) if k != axis)
        log_shares = logsumexp(mass, others) if others else mass
        shares, profile = np.exp(log_shares), np.nanmax(likelihood, others)
        cdf = _cumulative(nodes[axis], shares)
        found[name] = Curves(
            x[axis].ravel(),
            np.exp(priors[axis].ravel()),
            np.exp(profile - np.nanmax(profile)),
            np.exp(log_shares - widths[axis].ravel()),
            shares,
            cdf,
        )
    return found


def _cumulative(nodes: np.ndarray, shares: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):  # the slopes underflow in the far tails
        total = PchipInterpolator(nodes, shares / np.gradient(nodes)).antiderivative()(nodes)
    return total / total[-1]


def _anchors(unit: Unit, axis: int, interval: Interval) -> list[tuple[float, float]]:
    """The centre and width of the likelihood and of the prior, on the unconstrained axis."""
    prior, data = list(unit.priors.values())[axis], unit.plausible[axis]
    ranges: list[Any] = [(data.guess, data.guess + (data.high - data.guess) / 3)] * 2
    if prior.native and prior.proper:
        ends = np.array(prior_range(prior, 0.2)[1:])
        scaled = axis == 0 and unit.form == kernel.SCALED
        ranges[1] = unit.origin + ends * unit.plausible[1].guess if scaled else ends
    anchors = []
    for centre, above in ranges:
        u = inside(interval, centre)
        width = abs(inside(interval, above) - u) if above < interval.upper else 1.0
        anchors.append((u, width if 0 < width < math.inf else 1.0))
    return anchors


def _nodes(interval: Interval, anchors: list[tuple[float, float]], size: int) -> np.ndarray:
    pattern = FINE if size == 1 else COARSE
    u = np.unique([centre + width * pattern for centre, width in anchors])
    if interval.lower > -math.inf:
        u = u[np.abs(u) < WIDEST_LOG]
    x = interval.constrain(u)
    return u[(interval.lower < x) & (x < interval.upper)]


def _log_likelihood(unit: Unit, x: list[np.ndarray]) -> np.ndarray:
    if unit.form == kernel.SHARE:
        return xlogy(unit.first, x[0]) + xlog1py(unit.second, -x[0])
    if unit.form == kernel.RATE:
        return xlogy(unit.first, x[0]) - unit.second * x[0]
    squares = unit.second * (x[0] - unit.first) ** 2
    if unit.form == kernel.MEAN:
        return -squares / 2
    return -unit.count * np.log(x[1]) - (unit.squares + squares) / (2 * x[1] ** 2)


def _log_priors(unit: Unit, x: list[np.ndarray]) -> list[np.ndarray]:
    if unit.form != kernel.SCALED:
        return list(map(_log_prior, unit.priors.values(), x))
    effect, scale = unit.priors.values()
    given_sigma = effect.log_density((x[0] - unit.origin) / x[1]) - np.log(x[1])
    return [given_sigma, scale.log_density(x[1])]


def _marginal_prior(unit: Unit, priors: list[np.ndarray], widths: np.ndarray, best: Any) -> Any:
    """Of a mean whose prior depends on sigma. If sigma's is improper, it is at the best sigma."""
    if not unit.priors["sigma"].proper:
        return priors[0][:, best]
    return logsumexp(priors[0] + priors[1] + widths, axis=1)


def _log_prior(prior: Prior, x: np.ndarray) -> np.ndarray:
    if prior.native:
        return prior.log_density(x)
    from srai_ppl.frontends.pymc_priors import log_density

    return log_density(prior, x).eval(mode="FAST_COMPILE")


def labelled_parts(
    units: Units, priors: dict[str, Prior], parts: list[Unit]
) -> list[tuple[list[str], Unit]]:
    """Each piece of the posterior with its variables' labels. A category's is its Beta margin."""
    if units.family == "multinomial":
        counts = units.total(units.y)
        prior = np.broadcast_to(priors["p"]["a"], counts.shape)
        return [
            (
                [label],
                Unit(
                    kernel.SHARE, k, seen.sum() - k, 0, 0, 0, 0,
                    {"p": Prior("Beta", alpha=a, beta=own.sum() - a)},
                ),
            )
            for labels, seen, own in zip(units.category_labels("p"), counts, prior, strict=True)
            for label, k, a in zip(labels, seen, own, strict=True)
        ]  # fmt: skip
    if len(parts) < units.count:
        return [([" − ".join(units.labels("mu")), "sigma"], parts[0])]
    labels = zip(*map(units.labels, priors), strict=True)
    return [(list(own), part) for own, part in zip(labels, parts, strict=True)]
