"""Empirical Bayes: the population that maximises the marginal likelihood, taken as known."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from srai_ppl.densities.base import Exact, Layout, Values
from srai_ppl.densities.conjugate.base import UnitsDensity
from srai_ppl.densities.conjugate.unit import Unit
from srai_ppl.densities.conjugate.unpooled import UnpooledDensity
from srai_ppl.densities.hierarchy.marginal import Marginal
from srai_ppl.densities.hierarchy.whole import MARGINALS
from srai_ppl.densities.modes import climb
from srai_ppl.densities.units import Units
from srai_ppl.errors import ModelError, NotApplicable

SPREADS = {"normal": "tau", "binomial": "kappa", "poisson": "alpha"}
POOLING = (
    "Complete pooling: the units differ no more than chance explains, so the marginal likelihood "
    "is highest with no spread between them, and every theta is {:.4g}. The plug-in intervals "
    "collapse to that point and understate the uncertainty; Hierarchical keeps it."
)


@dataclass(frozen=True)
class Population:
    hyperparameters: dict[str, float]
    log_likelihood: float  # the marginal's maximum, or its supremum under complete pooling
    pooled_at: float | None  # the one theta of all units, under complete pooling


def best_population(units: Units) -> Population:
    """Climb from a ladder of spreads, and hold the best peak against complete pooling."""
    _require_estimable(units)
    marginal: Marginal = MARGINALS[units.family](units, None)
    hyperparameters, theta, log_likelihood = marginal.pooled()
    best = Population(hyperparameters, log_likelihood, theta)
    if units.count == 1 or (units.family != "normal" and not units.y.any()):
        return best
    name = SPREADS[units.family]
    guesses = {key: found.guess for key, found in marginal.plausible.items()}
    rounding = 1e-8 + 1e-13 * np.abs(units.row_constants).sum()
    for spread in guesses[name] * np.exp([0, -2, 2, -4, 4]):
        start = marginal.point_at(guesses | marginal.given(name, spread) | {name: spread})
        peak = climb(marginal, start, tolerance=1e-6)
        if peak.value > best.log_likelihood + rounding:
            found = marginal.hyperparameters(peak.point[None])
            best = Population({key: float(x[0]) for key, x in found.items()}, peak.value, None)
    return best


def _require_estimable(units: Units) -> None:
    cause = None
    if units.family == "normal" and units.sigma is None and not units.normal.squares.any():
        cause = "y does not vary within any unit, so sigma has no estimate. Give sigma=, or groups="
    elif units.family == "binomial":
        successes, failures = units.counts
        split = successes.any() and failures.any() and not (successes * failures).any()
        if split and (successes + failures).max() > 1:
            cause = (
                "every unit has only successes or only failures, so the marginal likelihood is "
                "highest at kappa = 0, where theta has no distribution. Use Hierarchical"
            )
        elif not (successes + failures).any():
            cause = "there are no trials. Give at least one"
    if cause:
        raise ModelError(f"Empirical Bayes has no answer: {cause}.")


class PlugInDensity(UnpooledDensity):
    """Independent units whose prior is the fitted population."""

    def __init__(
        self,
        units: Units,
        parts: list[Unit],
        layout: Layout,
        build: Callable[[], Any],
        predictive: Callable[[], np.ndarray],
    ) -> None:
        super().__init__(units, parts, layout, build)
        self.predictive = predictive

    def log_likelihood(self, values: Values, marginal: bool = False) -> Values:
        if marginal:
            return {"y": np.repeat(self.predictive(), len(values["theta"]), axis=0)}
        return super().log_likelihood(values)

    def exact(self) -> Exact:
        """Its prior was fitted to the data, so the marginal likelihood is no evidence."""
        exact = super().exact()
        return Exact("theta:" + exact.description.partition(":")[2], exact.draw, None)

    def cautions(self) -> list[str]:
        return []


class PooledDensity(UnitsDensity):
    """Complete pooling, which leaves nothing uncertain."""

    size = 0
    may_be_constant = ("theta",)

    def __init__(
        self, units: Units, theta: float, layout: Layout, build: Callable[[], Any]
    ) -> None:
        super().__init__(units, layout, build)
        self.theta = theta

    def draw_prior(self, rng: np.random.Generator, count: int) -> Values:
        return {"theta": np.full((count, self.units.count), self.theta)}

    def exact(self) -> Exact:
        return Exact(f"theta: {self.theta:.4g} in every unit", self.draw_prior, None)

    def log_likelihood(self, values: Values, marginal: bool = False) -> Values:
        return super().log_likelihood(values)

    def log_prior(self, values: Values) -> Values:
        return {}

    def cautions(self) -> list[str]:
        return [POOLING.format(self.theta)]

    def _refuse(self, *_: Any, **__: Any) -> Any:
        raise NotApplicable("complete pooling fixes every theta, so it has no density")

    starts = compiled = constrain = unconstrain = labels = to_pymc = _refuse
