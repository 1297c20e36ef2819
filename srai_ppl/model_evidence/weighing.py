"""The evidence of a hypothesis within a model: p(y | H) = ∫_H p(y | θ) p(θ) dθ / P(H)."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from srai_ppl.approximate.quadrature import reduced
from srai_ppl.approximate.sources import Automatic, FromPrior, Source
from srai_ppl.approximate.weights import Weighted
from srai_ppl.densities.base import Density, Target
from srai_ppl.densities.modes import find_modes
from srai_ppl.errors import ModelError, NotApplicable
from srai_ppl.frontends.base import Template
from srai_ppl.frontends.units.base import UnitTemplate
from srai_ppl.inference.engines import density_of
from srai_ppl.model.priors.prior import Prior
from srai_ppl.model_evidence.estimators import (
    FEWEST_DRAWS,
    GOOD_ENOUGH_SE,
    WANTED_SE,
    Effort,
    affordable_draws,
    estimate,
)
from srai_ppl.model_evidence.hypotheses import Hypothesis, points_of
from srai_ppl.model_evidence.parameters import Parameters
from srai_ppl.model_evidence.prior_ranges import prior_probability
from srai_ppl.model_evidence.regions import Axis, Region, stretch
from srai_ppl.model_evidence.results import Evidence
from srai_ppl.model_evidence.widths import stated_priors

PIN = 1e-5  # the width that stands for a point, in the posterior's spread: its error is PIN²
SCAN_STEP, SCAN_DEPTH = 0.5, 12.0  # in the log distance from a range's end


class Weigher:
    """Weighs hypotheses within one model. Shared improper priors keep one and the same constant."""

    def __init__(self, model: Any, method: str, effort: Effort) -> None:
        self.model, self.method, self.effort = model, method, effort
        self.density = density_of(model)
        self.parameters = Parameters(self.density)

    def weigh(self, boxes: Sequence[Hypothesis]) -> tuple[Evidence, Evidence]:
        """The evidence of the union of separate boxes, and its prior probability."""
        masses = [prior_probability(self.parameters, box, self.effort.rng) for box in boxes]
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
        points = points_of(box)
        if (log_value := self._likelihood_at(points)) is not None:
            return Evidence(log_value, 0.0, "exact")
        if means := {label: value for label, value in points.items() if self._is_mean(label)}:
            rest = {label: ends for label, ends in box.items() if label not in means}
            return Weigher(self._pinned(means), self.method, self.effort)._integral(rest)
        # Counting weighted draws of a hierarchy's marginal beats a region with all its effects.
        bases = [base for base in [reduced(density)] if base is not density]
        if points or not density.is_hierarchy:
            bases.append(density)
        for base in [] if density.discrete else bases:
            if axes := self._axes(base, box):
                return self._over_region(base, axes, box)
        if points:
            raise NotApplicable(f"{', '.join(points)} can't be held at one value. Test a range")
        return self._by_counting(box)

    def _is_mean(self, label: str) -> bool:
        """Whether a template's hierarchy may have integrated this parameter out."""
        if not (self.density.is_hierarchy and isinstance(self.model, Template)):
            return False
        if label == "mu":
            return isinstance(self.model, UnitTemplate) and self.model.family == "normal"
        # A default prior ties the coefficients together, so one of them can't be replaced alone.
        tied = [name for name in self.model.defaulted if name.startswith("beta[")]
        is_tied = label in tied and set(tied) - {"beta[Intercept]"} != {label}
        return label.startswith("beta[") and not is_tied

    def _likelihood_at(self, points: dict[str, float]) -> float | None:
        """The log-likelihood, if these are possible values for all of a template's parameters."""
        parameters, model = self.parameters, self.model
        if not isinstance(model, Template) or set(points) != set(parameters.places):
            return None
        values = {name: value[:1] for name, value in parameters.centre.items()}
        for label, value in points.items():
            values = parameters.replaced(values, label, np.array([value]))
        is_simplex = isinstance(model, UnitTemplate) and "category" in model.layout.coords
        if is_simplex and not np.allclose(values["p"].sum(-1), 1, 1e-9, 0):
            raise NotApplicable("the categories' probabilities must add up to 1")
        with np.errstate(all="ignore"):
            if not all((term > -np.inf).all() for term in self.density.log_prior(values).values()):
                return None
            return float(self.density.log_likelihood(values)["y"].sum())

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
        region = Region(base, find_modes(base, thorough=True), axes, box, own_prior)
        if region.size:
            return estimate(region, self.method, self.effort)
        return Evidence(region.log_density(np.empty((1, 0)))[0], 0.0, "exact")

    def _own_prior(self, base: Target, fixed: dict[str, float], points: np.ndarray) -> np.ndarray:
        return self.parameters.log_own_prior(self.parameters.values(base, points), [*fixed])

    def _pinned(self, points: dict[str, float]) -> Any:
        """A hierarchy integrates its means out, so a very narrow prior fixes one instead."""
        priors = stated_priors(self.model)
        for label, value in points.items():
            spread = self.parameters.read(self.parameters.centre, label).std()
            narrow = Prior("Normal", mu=value, sigma=PIN * spread)
            if label == "mu":
                priors["mu"] = narrow
            else:
                priors["beta"] |= {label[len("beta[") : -1]: narrow}
        return self.model.with_prior(priors)

    def _by_counting(self, box: Hypothesis) -> Evidence:
        """Importance sampling, in which proposals outside the box weigh nothing."""
        density, effort = self.density, self.effort
        method = "prior" if density.discrete else "importance"
        if self.method not in ("auto", "importance", method):
            raise NotApplicable(f"it takes importance sampling, not {self.method}")
        source = FromPrior(density) if density.discrete else Automatic(density, effort.rng)
        boxed = _Boxed(source, self.parameters, box)
        can_scan = len(box) == 1 and self._is_mean(*box)
        sample = boxed.sample(
            effort.rng,
            *affordable_draws(boxed, effort),
            lambda s: 0 if can_scan and s.ess < len(s) / 100 else (s.se / WANTED_SE) ** 2,
        )
        found = Evidence(sample.log_mean, sample.se, method, tuple(sample.problems()))
        if can_scan and found.se > GOOD_ENOUGH_SE:  # the box lies in a tail
            return min(self._by_scanning(box), found, key=lambda result: result.se)
        return found

    def _by_scanning(self, box: Hypothesis) -> Evidence:
        """∫ p(y | v) p(v) dv by the trapezoid rule, crowded towards the ends of v's range."""
        (label, ends), parameters = next(iter(box.items())), self.parameters
        unit, width = parameters.read(parameters.centre, label).std(), ends[1] - ends[0]
        reach = SCAN_DEPTH + (max(math.log(width / unit), 0) if width < math.inf else 0)
        z = np.arange(-reach, reach if width < math.inf else 4, SCAN_STEP)
        places, log_steps = stretch(z, ends, unit)
        given = {name: value[:1] for name, value in parameters.centre.items()}
        log_steps += parameters.log_own_prior(parameters.replaced(given, label, places), [label])
        effort = replace(self.effort, draws=self.effort.draws or FEWEST_DRAWS)
        nodes = [
            estimate(self._pinned({label: place}).density, self.method, effort).over(-log_step)
            for place, log_step in zip(places, log_steps + math.log(SCAN_STEP), strict=True)
        ]
        found, coarse = Evidence.total(nodes), Evidence.total(nodes[::2])
        return found.over(0, abs(coarse.log_value + math.log(2) - found.log_value))


class _Boxed(Source):
    """Another source's proposals, without weight outside a box."""

    def __init__(self, source: Source, parameters: Parameters, box: Hypothesis) -> None:
        self.source, self.parameters, self.box = source, parameters, box
        self.cost, self.width = source.cost + 3e-8 * source.width, source.width

    def propose(self, rng: np.random.Generator, count: int) -> Weighted:
        batch = self.source.propose(rng, count)
        live = np.flatnonzero(batch.log_weights >= batch.log_weights.max() - 100)
        values = self.source.finish(rng, batch.take(live).rows)
        kept = live[self.parameters.inside(values, self.box)]
        log_weights = np.full(count, -np.inf)
        log_weights[kept] = batch.log_weights[kept]
        return Weighted(log_weights, {})


def require_normalised(model: Any) -> None:
    """A constraint by a potential cuts each hypothesis's prior differently."""
    if not isinstance(model, Template | Density) and model.potentials:
        from srai_ppl.model_evidence.prior_mass import constraints

        if names := constraints(density_of(model), np.random.default_rng(0)):  # type: ignore[arg-type]
            raise ModelError(
                f"The potential {names[0]!r} restricts the prior, so a hypothesis has no plain "
                "prior probability. Write each hypothesis as a model, and use bayes_factor."
            )
