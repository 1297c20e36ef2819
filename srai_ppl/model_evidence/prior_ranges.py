"""The prior probability of a hypothesis's ranges, however small it is."""

import math
from contextlib import suppress

import numpy as np

from srai_ppl.approximate.lattice import integrate
from srai_ppl.approximate.quadrature import reduced
from srai_ppl.approximate.weights import Weighted
from srai_ppl.densities.base import Target, Values
from srai_ppl.errors import NotApplicable
from srai_ppl.model.transforms import Interval
from srai_ppl.model_evidence.hypotheses import Hypothesis, describe, points_of, ranges_of
from srai_ppl.model_evidence.parameters import Parameters
from srai_ppl.model_evidence.regions import Range, stretch
from srai_ppl.model_evidence.results import Evidence

MOST_DRAWS, MOST_VALUES = 200_000, 2e7
FEWEST_INSIDE = 30
# How far an axis can go before its parameter rounds to an end: one at 0 or ∞, or any other.
FAR, NEAR = 300.0, 18.0


def prior_probability(
    parameters: Parameters, box: Hypothesis, rng: np.random.Generator
) -> Evidence:
    """By integration where each parameter has a prior of its own, else from prior draws."""
    density, ranges = parameters.density, ranges_of(box)
    if len(ranges) < 2 or not parameters.is_correlated:
        with suppress(NotApplicable):
            masses = [_own_mass(parameters, label, ends) for label, ends in ranges.items()]
            return Evidence(sum(masses), 0.0, "quadrature")
    if density.improper or points_of(box):
        raise NotApplicable(
            f"the prior probability of {describe(ranges)} depends on a parameter that is fixed or "
            "has an improper prior. Under JZS, a range must start or end at 0"
        )
    count = int(np.clip(MOST_VALUES / density.size, 10_000, MOST_DRAWS))
    if density.prior_cost:  # PyMC draws them one at a time
        count //= 10
    inside = parameters.inside(density.draw_prior(rng, count), ranges)
    sample = Weighted(np.where(inside, 0.0, -np.inf), {})
    problem = f"only {inside.sum()} draws of the prior fell in its range"
    problems = (problem,) if sample.ess < FEWEST_INSIDE else ()
    return Evidence(sample.log_mean, sample.se, "prior", problems)


def _own_mass(parameters: Parameters, label: str, limits: Range) -> float:
    """log P(range), if it is the same whatever the other parameters are."""
    density = parameters.density
    if density.discrete:
        raise NotApplicable("some parameters take whole numbers")
    axis = parameters.axis(density, label) or parameters.axis(reduced(density), label)
    if axis is None and not (label == "mu" and density.is_hierarchy):  # there it is integrated out
        raise NotApplicable(f"{label} has no axis")
    support, ends = (axis.support, axis.ends(limits)) if axis else (Interval(), limits)
    if not ends[0] < ends[1]:
        return -math.inf
    givens = [{name: value[[row]] for name, value in parameters.centre.items()} for row in (0, 1)]
    first, second = (
        integrate(_OwnPrior(parameters, label, given, support, ends)).log_value for given in givens
    )
    if abs(first - second) > 1e-5:
        raise NotApplicable(f"the prior of {label} depends on other parameters")
    return first


class _OwnPrior(Target):
    """One parameter's prior over a range of its axis, with the others held still."""

    size = 1

    def __init__(
        self, parameters: Parameters, label: str, given: Values, support: Interval, ends: Range
    ) -> None:
        self.parameters, self.label, self.given = parameters, label, given
        self.support, self.ends = support, ends
        self.cost = 1e-5 + 1e-7 * parameters.density.size

    def log_density(self, points: np.ndarray) -> np.ndarray:
        u, log_slope = stretch(points[:, 0], self.ends, 1.0)
        lower, upper = self.support.lower, self.support.upper
        if lower == -math.inf:
            return self._on_axis(u) + log_slope
        # Beyond the last number that differs from an end, the tail goes on as a power.
        held = np.clip(u, -NEAR if lower else -FAR, NEAR if upper < math.inf else FAR)
        log_density = self._on_axis(held)
        fall = log_density - self._on_axis(held - np.sign(u - held))
        return log_density + fall * np.abs(u - held) + log_slope

    def _on_axis(self, u: np.ndarray) -> np.ndarray:
        values = self.parameters.replaced(self.given, self.label, self.support.constrain(u))
        return self.parameters.log_own_prior(values, [self.label]) + self.support.log_jacobian(u)

    def starts(self) -> np.ndarray:
        line = np.linspace(-40, 40, 321)[:, None]
        return line[[self.safe_log_density(line).argmax()]]
