"""The evidence of a hypothesis within a model: p(y | H) = ∫_H p(y | θ) p(θ) dθ / P(H)."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from srai_ppl.approximate.basins import find_basins
from srai_ppl.approximate.lattice import integrate
from srai_ppl.approximate.quadrature import reduced
from srai_ppl.approximate.sources import Automatic, FromPrior, Source
from srai_ppl.approximate.weights import Weighted
from srai_ppl.density.base import Target, Values
from srai_ppl.errors import ModelError, NotApplicable
from srai_ppl.families.prior import Prior
from srai_ppl.families.transforms import Interval
from srai_ppl.inference.engines import density_of
from srai_ppl.inference.evidence.estimators import (
    WANTED_SE,
    Effort,
    affordable_draws,
    estimate,
)
from srai_ppl.inference.evidence.hypotheses import Hypothesis, describe, points_of, ranges_of
from srai_ppl.inference.evidence.parameters import Parameters
from srai_ppl.inference.evidence.regions import Axis, Range, Region, stretch
from srai_ppl.inference.evidence.results import Evidence
from srai_ppl.inference.evidence.widths import stated_priors
from srai_ppl.templates.base import Template

PIN = 1e-5  # the width that stands for a point, in the posterior's spread: its error is PIN²
PRIOR_DRAWS = 100_000


class Weigher:
    """Weighs hypotheses within one model. Shared improper priors keep one and the same constant."""

    def __init__(self, model: Any, method: str, effort: Effort) -> None:
        self.model, self.method, self.effort = model, method, effort
        self.density = density_of(model)
        self.parameters = Parameters(self.density)

    def weigh(self, boxes: Sequence[Hypothesis]) -> tuple[Evidence, Evidence]:
        """The evidence of the union of separate boxes, and its prior probability."""
        masses = [self._prior_mass(ranges_of(box), points_of(box)) for box in boxes]
        possible = [pair for pair in zip(boxes, masses, strict=True) if pair[1].log_value > -np.inf]
        if not possible:
            raise NotApplicable("the prior gives it no probability, or too little to measure")
        mass = Evidence.total([mass for _, mass in possible])
        joint = Evidence.total([self._integral(box) for box, _ in possible])
        found = joint.over(mass.log_value, mass.se)
        return replace(found, problems=joint.problems + mass.problems), mass

    def _integral(self, box: Hypothesis) -> Evidence:
        density = self.density
        if not box:
            return estimate(density, self.method, self.effort)
        if not density.discrete:
            for base in dict.fromkeys([reduced(density), *[density] * (not density.is_hierarchy)]):
                if axes := self._axes(base, box):
                    return self._over_region(base, axes, box)
        if points := points_of(box):
            if not (density.is_hierarchy and isinstance(self.model, Template)):
                raise NotApplicable(f"{', '.join(points)} is not a free, continuous parameter")
            pinned = Weigher(self._pinned(points), self.method, self.effort)
            return pinned._integral(ranges_of(box))
        return self._by_counting(box)

    def _axes(self, base: Target, box: Hypothesis) -> dict[str, Axis]:
        found = {label: axis for label in box if (axis := self.parameters.axis(base, label))}
        return found if len(found) == len(box) else {}

    def _over_region(self, base: Target, axes: dict[str, Axis], box: Hypothesis) -> Evidence:
        points = points_of(box)
        for label, value in points.items():
            support = axes[label].support
            if not support.lower < value < support.upper:
                raise NotApplicable(
                    f"{label} lies strictly between {support.lower:g} and {support.upper:g}. At an "
                    "end, test a short range, or compare with the simpler model by bayes_factor"
                )
        own_prior = partial(self._own_prior, base, points)
        region = Region(base, find_basins(base), axes, box, own_prior)
        if region.size:
            return estimate(region, self.method, self.effort)
        return Evidence(region.log_density(np.empty((1, 0)))[0], 0.0, "exact")

    def _own_prior(self, base: Target, fixed: dict[str, float], points: np.ndarray) -> np.ndarray:
        return self.parameters.log_own_prior(self.parameters.values(base, points), [*fixed])

    def _pinned(self, points: dict[str, float]) -> Any:
        """A hierarchy integrates its means out, so a very narrow prior fixes one instead."""
        priors = stated_priors(self.model)
        for label, value in points.items():
            name = self.parameters.places[label][0]
            spread = self.parameters.read(self.parameters.centre, label).std()
            narrow = Prior("Normal", mu=value, sigma=PIN * spread)
            if name == "beta":
                priors[name] |= {label[len("beta[") : -1]: narrow}
            elif name == "mu":
                priors[name] = narrow
            else:
                raise NotApplicable(f"{label} can't be held at one value. Test a range of it")
        return self.model.with_prior(priors)

    def _by_counting(self, box: Hypothesis) -> Evidence:
        """Importance sampling, in which proposals outside the box weigh nothing."""
        density, effort = self.density, self.effort
        if self.method not in ("auto", "importance"):
            raise NotApplicable(f"it takes importance sampling, not {self.method}")
        source = FromPrior(density) if density.discrete else Automatic(density, effort.rng)
        boxed = _Boxed(source, self.parameters, box)
        sample = boxed.sample(
            effort.rng, *affordable_draws(boxed, effort), lambda s: (s.se / WANTED_SE) ** 2
        )
        found = Evidence(sample.log_mean, sample.se, "importance", tuple(sample.problems()))
        if not found.reliable and not density.discrete and (axes := self._axes(density, box)):
            with suppress(NotApplicable):  # the box lies in a tail that no proposal reached
                return self._over_region(density, axes, box)
        return found

    def _prior_mass(self, ranges: Hypothesis, points: dict[str, float]) -> Evidence:
        """P(ranges): by integration where each has a prior of its own, else from prior draws."""
        with suppress(NotApplicable):
            masses = [self._own_mass(label, ends, len(ranges)) for label, ends in ranges.items()]
            return Evidence(sum(masses), 0.0, "quadrature")
        if self.density.improper or points:
            raise NotApplicable(
                f"the prior probability of {describe(ranges)} depends on a parameter that is fixed "
                "or has an improper prior. Under JZS, a range must start or end at 0"
            )
        source = _Boxed(FromPrior(self.density), self.parameters, ranges)
        count = int(np.clip(2 / source.cost, 4000, PRIOR_DRAWS))
        inside = source.inside(self.density.draw_prior(self.effort.rng, count))
        sample = Weighted(np.where(inside, 0.0, -np.inf), {})
        problems = [f"only {inside.sum()} draws of the prior fell in it"] * bool(sample.ess < 30)
        return Evidence(sample.log_mean, sample.se, "prior", tuple(problems))

    def _own_mass(self, label: str, ends: Range, tested: int) -> float:
        """log P(range), if it is the same whatever the other parameters are."""
        axis = None if self.density.discrete else self.parameters.axis(self.density, label)
        axis = axis or self.parameters.axis(reduced(self.density), label)
        name = self.parameters.places[label][0]
        if axis is None and not (name == "mu" and isinstance(self.model, Template)):
            raise NotApplicable(f"{label} has no axis")
        if tested > 1 and self.parameters.is_correlated:
            raise NotApplicable("their priors are not independent")
        axis = axis or Axis(np.empty(0), 0.0, Interval())
        if not (limits := axis.ends(ends))[0] < limits[1]:
            return -math.inf
        centre = self.parameters.centre
        givens = [{key: value[[row]] for key, value in centre.items()} for row in (0, 1)]
        first, second = (
            integrate(_OwnPrior(self.parameters, label, given, axis.support, limits)).log_value
            for given in givens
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
        self.cost = 1e-6 + 1e-7 * parameters.density.size

    def log_density(self, points: np.ndarray) -> np.ndarray:
        u, log_slope = stretch(points[:, 0], self.ends, 1.0)
        values = self.parameters.replaced(self.given, self.label, self.support.constrain(u))
        own = self.parameters.log_own_prior(values, [self.label])
        return own + self.support.log_jacobian(u) + log_slope

    def starts(self) -> np.ndarray:
        line = np.linspace(-40, 40, 321)[:, None]
        with np.errstate(all="ignore"):
            return line[[np.nan_to_num(self.log_density(line), nan=-np.inf).argmax()]]


class _Boxed(Source):
    """Another source's proposals, without weight outside a box."""

    def __init__(self, source: Source, parameters: Parameters, box: Hypothesis) -> None:
        self.source, self.parameters, self.box = source, parameters, box
        self.cost, self.width = source.cost + 3e-8 * source.width, source.width

    def inside(self, values: Values) -> np.ndarray:
        columns = {label: self.parameters.read(values, label) for label in self.box}
        tests = [(low < columns[k]) & (columns[k] <= high) for k, (low, high) in self.box.items()]
        return np.all(tests, axis=0)

    def propose(self, rng: np.random.Generator, count: int) -> Weighted:
        batch = self.source.propose(rng, count)
        live = np.flatnonzero(batch.log_weights > batch.log_weights.max() - 100)
        kept = (
            live[self.inside(self.source.finish(rng, batch.take(live).rows))] if live.size else []
        )
        log_weights = np.full(count, -np.inf)
        log_weights[kept] = batch.log_weights[kept]
        return Weighted(log_weights, {})


def require_normalised(model: Any) -> None:
    """A constraint by a potential cuts each hypothesis's prior differently."""
    if not isinstance(model, Template) and getattr(model, "potentials", None):
        from srai_ppl.inference.evidence.prior_mass import constraints

        if names := constraints(density_of(model), np.random.default_rng(0)):  # type: ignore[arg-type]
            raise ModelError(
                f"The potential {names[0]!r} restricts the prior, so a hypothesis has no plain "
                "prior probability. Write each hypothesis as a model, and use bayes_factor."
            )
