"""Where proposals come from: a fitted mixture, the prior, or the user's own distributions."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal

import numpy as np

from srai_ppl.approximate.quadrature import reduced
from srai_ppl.approximate.weights import Weighted
from srai_ppl.densities.base import (
    BATCH_SECONDS,
    Density,
    Target,
    Values,
    finite_or_impossible,
    summed,
)
from srai_ppl.densities.modes import find_modes
from srai_ppl.errors import ModelError, NotApplicable
from srai_ppl.samplers.distributions import Distribution, Univariate, log_density_of
from srai_ppl.samplers.proposal import fit_proposal

MOST_PARAMETERS = 150
BATCH_VALUES = 2**20
MOST_UNSEEN_SHARE = 0.01

type Proposal = Distribution | Mapping[str, Distribution] | Literal["prior"] | None


class Source:
    """A proposal q, bound to a model."""

    description: str
    cost: float  # rough seconds a proposal
    width: int  # numbers held for each proposal while it is scored

    def propose(self, rng: np.random.Generator, count: int) -> Weighted:
        raise NotImplementedError

    def finish(self, rng: np.random.Generator, rows: Values) -> Values:
        """The posterior variables of these proposals."""
        return rows

    def survey(self, rng: np.random.Generator) -> np.ndarray:
        """The log weights that draws from the posterior would get, if that can be told."""
        return np.empty(0)

    def batches(self, rng: np.random.Generator, count: int) -> Iterator[Weighted]:
        step = max(16, min(int(BATCH_SECONDS / self.cost), BATCH_VALUES // self.width))
        for first in range(0, count, step):
            yield self.propose(rng, min(step, count - first))

    def sample(
        self,
        rng: np.random.Generator,
        fewest: int,
        most: int,
        shortfall: Callable[[Weighted], float],
        keep: Callable[[Values], Values] = dict,
    ) -> Weighted:
        """Propose until `shortfall`, the factor by which the draws are too few, is at most 1."""
        parts: list[Weighted] = []
        more = fewest
        while more > 0:
            parts += [Weighted(b.log_weights, keep(b.rows)) for b in self.batches(rng, more)]
            parts = [sample := Weighted.join(parts)]
            factor = max(shortfall(sample), 2 if sample.problems() else 0)
            wanted = min(int(len(sample) * min(1.2 * factor, 10)), most) if factor > 1 else 0
            more = wanted - len(sample)
        return parts[0]

    def problems(self, rng: np.random.Generator, sample: Weighted) -> list[str]:
        """Weights can't show mass that no proposal came near, so a survey looks for it."""
        if problems := sample.problems():
            return problems
        survey = self.survey(rng)
        unseen = np.mean(survey > sample.log_weights.max() + 1) if survey.size else 0
        missed = f"the proposal misses about {unseen:.0%} of the posterior"
        return [missed] if unseen > MOST_UNSEEN_SHARE else []


class Automatic(Source):
    """Student t components at the modes, refitted to weighted draws and then frozen."""

    def __init__(self, whole: Target, rng: np.random.Generator) -> None:
        self.target = weighted_target(whole)
        self.is_exact = self.target.is_exact
        self.cost, self.width = self.target.cost * (1 if self.is_exact else 2) + 2e-7, whole.size
        modes, score = find_modes(self.target, thorough=True), self.target.safe_log_density
        self.mixture = fit_proposal(self.target, modes, score, rng).mixture
        self.description = f"a mixture of Student t over {self.target.size} parameter(s)"
        if self.target.description:
            self.description += f"\n{self.target.description}"

    def propose(self, rng: np.random.Generator, count: int) -> Weighted:
        points = self.mixture.draw(rng, count)
        log_weights = self.target.safe_log_density(points) - self.mixture.log_density(points)
        if self.is_exact:
            return Weighted(log_weights, {"points": points})
        # The rest can't be drawn given scales so absurd that they carry no weight.
        points[log_weights < log_weights.max() - 100] = self.mixture.centres[0]
        with np.errstate(all="ignore"):
            values, corrections = self.target.complete(rng, points)
        return Weighted(finite_or_impossible(log_weights + corrections), values)

    def finish(self, rng: np.random.Generator, rows: Values) -> Values:
        return self.target.complete(rng, rows["points"])[0] if self.is_exact else rows


class OverSmallGroups(Source):
    """For groups whose effects are far from Gaussian, which quadrature then integrates out."""

    def __init__(self, density: Density, rng: np.random.Generator) -> None:
        geometry = density.geometry()
        if geometry.hard_to_approximate or not geometry.suits_quadrature:
            raise NotApplicable("it has no groups that suit quadrature")
        modes = find_modes(density.collapsed(), thorough=True)
        self.target = target = density.collapsed_by_quadrature(modes)
        self.cost, self.width, self.description = target.cost, density.size, target.description
        pilot = fit_proposal(target, target.known_modes(), target.safe_log_density, rng)
        self.mixture = pilot.mixture

    def propose(self, rng: np.random.Generator, count: int) -> Weighted:
        points = self.mixture.draw(rng, count)
        with np.errstate(all="ignore"):
            values, log_p = self.target.estimate(rng, points)
        return Weighted(finite_or_impossible(log_p - self.mixture.log_density(points)), values)


def weighted_target(whole: Target) -> Target:
    """What the automatic proposal covers. For a hierarchy, an approximate marginal will do."""
    whole.require_continuous()
    target = (
        whole.collapsed() if isinstance(whole, Density) and whole.is_hierarchy else reduced(whole)
    )
    if not 0 < target.size <= MOST_PARAMETERS:
        raise NotApplicable(
            f"it has {target.size} parameters, and one proposal can cover 1 to {MOST_PARAMETERS}"
        )
    return target


class Natural(Source):
    """A proposal for the variables themselves, on their natural scale."""

    def __init__(self, density: Density) -> None:
        self.density = density
        self.width = density.size + sum(map(np.size, density.layout.observed.values()))
        self.cost = 3e-8 * self.width + 2e-7

    def draw(self, rng: np.random.Generator, count: int) -> Values:
        raise NotImplementedError

    def log_weights(self, values: Values) -> np.ndarray:
        raise NotImplementedError

    def propose(self, rng: np.random.Generator, count: int) -> Weighted:
        with np.errstate(all="ignore"):
            values = self.draw(rng, count)
            return Weighted(finite_or_impossible(self.log_weights(values)), values)

    def survey(self, rng: np.random.Generator) -> np.ndarray:
        try:
            scout = Automatic(self.density, rng)
        except NotApplicable:
            return np.empty(0)
        count = int(np.clip(BATCH_VALUES // self.width, 100, 2000))
        rows = Weighted.join([*scout.batches(rng, 2 * count)]).resample(rng, count).rows
        with np.errstate(all="ignore"):
            return self.log_weights(scout.finish(rng, rows))


class FromPrior(Natural):
    """The weights are then the likelihood."""

    description = "the prior"

    def __init__(self, density: Density) -> None:
        super().__init__(density)
        self.cost += density.prior_cost

    def draw(self, rng: np.random.Generator, count: int) -> Values:
        return self.density.draw_prior(rng, count)

    def log_weights(self, values: Values) -> np.ndarray:
        nothing = np.zeros(len(next(iter(values.values()))))  # for a model without data
        return nothing + summed(self.density.log_likelihood(values).values())


class Stated(Natural):
    """Independent frozen SciPy distributions, one for each free variable."""

    def __init__(self, density: Density, proposal: Any) -> None:
        super().__init__(density)
        self.shapes = density.free_shapes()
        self.laws = dict(
            proposal if isinstance(proposal, Mapping) else {next(iter(self.shapes)): proposal}
        )
        if set(self.laws) != set(self.shapes):
            raise ModelError(
                f"proposal must be a dict with a distribution for each of {', '.join(self.shapes)}."
            )
        self.description = f"the stated distribution of {', '.join(self.shapes)}"

    def draw(self, rng: np.random.Generator, count: int) -> Values:
        return {name: self._draw(name, rng, count) for name in self.shapes}

    def _draw(self, name: str, rng: np.random.Generator, count: int) -> np.ndarray:
        law, shape = self.laws[name], (count, *self.shapes[name])
        try:
            size = shape if isinstance(law, Univariate) else count
            return np.reshape(law.rvs(size=size, random_state=rng), shape)
        except ValueError as error:
            raise ModelError(
                f"The proposal of {name} does not give its shape, {shape[1:]}: {error}"
            ) from error

    def log_weights(self, values: Values) -> np.ndarray:
        proposed = summed(log_density_of(law, values[name]) for name, law in self.laws.items())
        return self.density.log_joint(values) - proposed

    def finish(self, rng: np.random.Generator, rows: Values) -> Values:
        return self.density.with_derived(rows)


def check_proposal(proposal: Any) -> None:
    if proposal is None or (isinstance(proposal, str) and proposal == "prior"):
        return
    for law in proposal.values() if isinstance(proposal, Mapping) else [proposal]:
        if not isinstance(law, Distribution):
            raise ModelError(
                "proposal must be a frozen SciPy distribution, such as scipy.stats.t(4, 0, 2), "
                f"a dict of them by variable, or 'prior'; got {law!r}."
            )


def source_of(density: Density, proposal: Proposal, rng: np.random.Generator) -> Source:
    if proposal is None:
        return Automatic(density, rng)
    return FromPrior(density) if isinstance(proposal, str) else Stated(density, proposal)
