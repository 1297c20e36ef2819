"""The ways in which `gibbs` and `metropolis` can sample a model, from the cheapest on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from srai_ppl.densities.base import Auxiliaries, Density, Geometry, Mode, Target, Values
from srai_ppl.densities.general import general_density
from srai_ppl.densities.linear.density import LinearDensity
from srai_ppl.densities.linear.several_peaks import SeveralPeaks
from srai_ppl.densities.modes import NO_MODE, find_modes
from srai_ppl.densities.run import Draws, Settings, by_chain
from srai_ppl.errors import NotApplicable
from srai_ppl.samplers.by_row import RowSweep, has_free_rows
from srai_ppl.samplers.driver import sample
from srai_ppl.samplers.hamiltonian import HamiltonianSampler
from srai_ppl.samplers.independence import IndependenceSampler
from srai_ppl.samplers.kernel import MarkovKernel
from srai_ppl.samplers.own import EachVariable, Metropolis
from srai_ppl.samplers.proposal import can_follow_bends

if TYPE_CHECKING:
    from srai_ppl.densities.pymc.series import Series

SLIGHT_LOG_MASS = 7.0  # of a mode below the heaviest, at which chains may miss it
CAREFUL_ACCEPT, CAREFUL_TUNE = 0.985, 2000
MOST_DIVERGING, LEAST_STEP = 0.06, 0.12  # in a pilot of whitened proposals


@dataclass(frozen=True)
class Design:
    """One way to run an engine. `prepare` may run a pilot, and refuse with `NotApplicable`."""

    name: str
    prepare: Callable[[], "Attempt"]


@dataclass(frozen=True)
class Attempt:
    """A design that is ready to run, and what to try next if its draws don't converge."""

    plan: Callable[[], Sequence[str]]
    run: Callable[[], Draws]
    retry: Design | None = None


class Chains:
    """The Markov chains of one fit. They run on the density's augmented form if it has one."""

    def __init__(self, density: Density, settings: Settings) -> None:
        self.auxiliaries: Auxiliaries | None
        self.density, self.auxiliaries = density.augmented() or (density, None)
        self.settings = settings

    @cached_property
    def target(self) -> Target:
        """What independent proposals move on."""
        return self.density.smallest() if self.density.collapses_cheaply else self.density

    @cached_property
    def modes(self) -> list[Mode]:
        """Of `target`, heaviest first. There are none if a search is too dear, or fails."""
        known = self.target.known_modes()
        if known or not self.target.has_cheap_hessian:
            return known
        try:
            return find_modes(self.target)
        except NotApplicable:
            return []

    @property
    def _weighty_modes(self) -> list[Mode]:
        return [m for m in self.modes if m.log_mass > self.modes[0].log_mass - SLIGHT_LOG_MASS]

    @property
    def _has_rival_modes(self) -> bool:
        """Whether a regression needs jumps between modes, as its sweeps make."""
        if not isinstance(self.density, LinearDensity):
            return False
        return len(self._weighty_modes) > 1 or isinstance(self.target, SeveralPeaks)

    @property
    def _whole_mode(self) -> Mode | None:
        """Of all the parameters. Newton's method would slide down a funnel, so it isn't asked."""
        if self.density.geometry().may_have_funnel:
            return next(iter(self.density.known_modes()), None)
        return self.modes[0] if self.target is self.density and self.modes else None

    def gibbs(self) -> list[Design]:
        return [Design("a sweep", self._sweep)]

    def metropolis(self) -> list[Design]:
        """Walks serve in a funnel, between modes, and where there is no gradient to follow."""
        density, geometry = self.density, self.density.geometry()
        is_plain = not (geometry.is_simple or geometry.has_funnel or geometry.has_separated_modes)
        if not geometry.has_known_structure and density.differentiable and is_plain:
            return self._for_a_large_graph(geometry)
        has_quadrature = geometry.suits_quadrature and not self.settings.init
        # Quadrature makes independent proposals too, so that name would not tell the two apart.
        name = "Gaussian proposals of the effects" if has_quadrature else "independent proposals"
        designs = [Design(name, partial(self._independent, has_quadrature))]
        if has_quadrature:
            designs.append(Design("quadrature over each group", self._by_quadrature))
        if isinstance(density, LinearDensity) and density.is_generalised_mixed:
            designs.append(Design("whitened proposals", partial(self._whitened, density)))
        if density.differentiable:
            designs.append(Design("Hamiltonian proposals", self._hamiltonian))
        else:
            designs.append(self._walk(Metropolis(), "its log density has no gradient"))
        if has_free_rows(density):
            designs.insert(0, Design("steps by row", lambda: self._attempt(RowSweep(density))))
        if geometry.has_funnel:
            designs.insert(0, self._walk(EachVariable(Metropolis()), "the effects lie in a funnel"))
        elif geometry.has_separated_modes:
            designs.append(self._walk(EachVariable(Metropolis()), "it has separated modes"))
        return designs

    def _for_a_large_graph(self, geometry: Geometry) -> list[Design]:
        """Gradients show a hierarchy's neck by diverging, where independent proposals miss it."""
        density, designs = self.density, []
        if (series := general_density(density).series) and not self.settings.init:
            designs.append(Design("a standardised series", partial(self._standardised, series)))
        if not geometry.may_have_funnel:
            designs.append(Design("independent proposals", self._independent))
        return [*designs, Design("Hamiltonian proposals", self._hamiltonian)]

    def _standardised(self, series: "Series") -> Attempt:
        from srai_ppl.samplers.series import SeriesSampler

        settings = self.settings
        return self._attempt(SeriesSampler(series, settings.target_accept, settings.rng()))

    def _sweep(self) -> Attempt:
        """The model's own, or else one from the conditionals found in its PyMC form."""
        from srai_ppl.samplers.gibbs.choice import own_sweep

        try:
            return self._attempt(own_sweep(self.density))
        except NotApplicable:
            return self._attempt(EachVariable("auto").bind(self.density))

    def _independent(self, has_quadrature: bool = False) -> Attempt:
        """Quadrature, where it can follow, costs less than a second try with more proposals."""
        density = self.density
        density.require_continuous()
        target, modes = self.target, self.modes
        if not target.has_cheap_hessian:
            raise NotApplicable("it has too many parameters to approximate at a mode")
        if not modes:
            raise NotApplicable(NO_MODE)
        may_retry = self.settings.thin is None and (not has_quadrature or self._has_rival_modes)
        is_graph = not density.geometry().has_known_structure
        spent = general_density(density).landscape.spent if is_graph else 0.0
        kernel = IndependenceSampler(density, target, modes, self.settings, spent)
        return self._proposing(kernel, 1 + can_follow_bends(target) if may_retry else 0)

    def _by_quadrature(self) -> Attempt:
        """Not tried twice: where its weights are uneven, the next design is the safer."""
        if self.target is self.density:
            raise NotApplicable("its other factors are too dear to integrate out")
        target = self.density.collapsed_by_quadrature(self._weighty_modes)
        kernel = IndependenceSampler(self.density, target, target.known_modes(), self.settings)
        return self._attempt(kernel)

    def _proposing(self, kernel: IndependenceSampler, retries: int) -> Attempt:
        def stronger() -> Attempt:
            return self._proposing(kernel.strengthened(self.settings.rng()), retries - 1)

        return self._attempt(kernel, Design("more proposals", stronger) if retries else None)

    def _whitened(self, density: LinearDensity) -> Attempt:
        from srai_ppl.samplers.whitened.sampler import WhitenedSampler

        accept = self.settings.target_accept
        kernel = WhitenedSampler(density, accept)
        pilot = replace(self.settings, chains=1, tune=150, draws=60, thin=1, init=(), executor=None)
        stats = sample(kernel, pilot).stats
        if stats["diverging"].mean() > MOST_DIVERGING or stats["step_size"].mean() < LEAST_STEP:
            raise NotApplicable("no Gaussian whitens it, as where groups separate the responses")
        retry = Design("short steps", lambda: self._attempt(kernel.careful()))
        return self._attempt(kernel, None if accept else retry)

    def _hamiltonian(self) -> Attempt:
        if self._has_rival_modes:
            raise NotApplicable("it has several modes, which gradients can't weigh")
        accept = self.settings.target_accept
        retry = None if accept else Design("short steps", self._careful_hamiltonian)
        return self._attempt(HamiltonianSampler(self.density, self._whole_mode, accept), retry)

    def _careful_hamiltonian(self) -> Attempt:
        """Where the curvature varies, steps must suit the stiffest region."""
        kernel = HamiltonianSampler(self.density, self._whole_mode, CAREFUL_ACCEPT)
        kernel.tune = CAREFUL_TUNE
        kernel.plan = [*kernel.plan, "Short steps, because longer ones did not converge."]
        return self._attempt(kernel)

    def _walk(self, sampler: Metropolis | EachVariable, reason: str) -> Design:
        def prepare() -> Attempt:
            kernel = sampler.bind(self.density)
            kernel.plan = [*kernel.plan, f"No better proposal, because {reason}."]
            return self._attempt(kernel)

        return Design("a random walk", prepare)

    def _attempt(self, kernel: MarkovKernel, retry: Design | None = None) -> Attempt:
        return Attempt(lambda: kernel.plan, partial(self._sample, kernel), retry)

    def _sample(self, kernel: MarkovKernel) -> Draws:
        if self.auxiliaries is None:
            return sample(kernel, self.settings)
        init = tuple(map(self.auxiliaries.extend, self.settings.init))
        draws = sample(kernel, replace(self.settings, init=init))
        rng = self.settings.rng()
        draws.values = _reduced(self.auxiliaries, rng, draws.values)
        draws.warmup = draws.warmup and _reduced(self.auxiliaries, rng, draws.warmup)
        return draws


def _reduced(auxiliaries: Auxiliaries, rng: np.random.Generator, values: Values) -> Values:
    """The model's own variables, from (chain, draw, ...) arrays of the augmented form's."""
    chains, draws = next(iter(values.values())).shape[:2]
    flat = {name: value.reshape(chains * draws, *value.shape[2:]) for name, value in values.items()}
    return by_chain(auxiliaries.reduce(rng, flat), chains, draws)
