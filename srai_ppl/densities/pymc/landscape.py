"""What a search of a PyMC model's posterior means for samplers: where to start, and what to doubt.

A chain that never leaves one mode passes every diagnostic, and so may one that misses a neck.
"""

from contextlib import suppress
from functools import cached_property
from itertools import compress, permutations
from typing import Any

import numpy as np
from pymc.logprob.transforms import CircularTransform
from scipy.special import softmax

from srai_ppl.alerts import option
from srai_ppl.densities.axes import conflict
from srai_ppl.densities.base import FEW_IN_A_HIERARCHY, Mode, Stats, Values
from srai_ppl.densities.modes import heavy
from srai_ppl.densities.pymc import hierarchy
from srai_ppl.densities.pymc.graph_density import GraphDensity
from srai_ppl.densities.pymc.profile import ConditionalMode, Profile, are_independent
from srai_ppl.densities.pymc.search import ProfileSearch, gaps, is_separated

MOST_SCALES, MOST_JOINT = 8, 150  # axes; a model with more is not searched
MOST_JOINT_WITHOUT_GRADIENT = 30
MOST_DENSE = 500  # axes, for a mode's covariance as a matrix
PRIOR_DRAWS = 6
LEAST_SHARE = 0.01  # of the mass, for a mode that chains must visit
LOST_SHARE = 0.0025  # of the draws, within a factor of ten of the least scale
CONFLICT = 12.5  # a fall in a log prior, as at five standard deviations


class Landscape:
    """`modes` are the separated ones of any weight, heaviest first: none if the search failed."""

    def __init__(self, density: GraphDensity) -> None:
        self.density, profile = density, profile_of(density)
        self._search = ProfileSearch(profile, density.start, _guesses(density)) if profile else None
        self.spent = profile.spent if profile else 0.0  # rough seconds
        self.separated: list[ConditionalMode] = []
        for mode in self._search.modes if self._search else []:
            if is_separated(mode, self.separated):
                self.separated.append(mode)
        self.modes = heavy(self.separated)
        self.has_traps = len(self.separated) > 1  # a mode of no weight traps a chain like any other
        self.shares = softmax([mode.log_mass for mode in self.modes] or [0.0])
        self.contenders = int(np.count_nonzero(self.shares > LEAST_SHARE))

    @cached_property
    def necks(self) -> list[str]:
        """Scales in the prior of other variables, which they squeeze into a funnel."""
        natural, axes = self.density.natural, self._search.narrowing if self._search else set()
        if self._search and not self.modes and self.density.size <= FEW_IN_A_HIERARCHY:
            axes = set(self._search.scales)  # kinks defeat the search, so assume the worst
        return [
            name
            for name in hierarchy.scale_names(natural)
            if axes.intersection(_axes(self.density, [name])) and hierarchy.governs(natural, name)
        ]

    @property
    def needs_rescaling(self) -> bool:
        """Whether there is a neck that a move of a scale with its effects passes through."""
        return bool(self.necks and hierarchy.centred_effects(self.density.natural, self.necks))

    def maxima(self) -> list[Mode]:
        """The modes as Gaussians, each with its true mass."""
        if self.density.size > MOST_DENSE:
            return []
        unit = [Mode(mode.point, 0.0, mode.root, True) for mode in self.modes]
        return [
            Mode(mode.point, mode.log_mass - shape.log_mass, shape.root, True)
            for mode, shape in zip(self.modes, unit, strict=True)
        ]

    def near_mode(self, rng: np.random.Generator, turn: int) -> np.ndarray:
        """A point to start a chain at. The modes that matter take turns."""
        mode = self.modes[turn % self.contenders]
        return mode.point + mode.widths * rng.uniform(-1, 1, self.density.size)

    def doubts(self, values: Values, stats: Stats) -> list[str]:
        diverged = np.count_nonzero(stats.get("diverging", 0))
        if diverged and self.necks:
            return [
                f"{diverged} of the draws diverged in the funnel that {self.necks[0]} makes, so "
                f"its neck is probably missed ({option('method', 'gibbs')} needs no gradient "
                "there)"
            ]
        if lost := self._lost_necks(values):
            return lost
        if self.has_traps:
            return self._missed_modes(values)
        return [] if self.modes else self._unsearched_conflict(values)

    def _natural_draw(self, values: Values, index: int) -> np.ndarray:
        """One draw's packed natural values, counting through the chains."""
        draw = {name: value[divmod(index, value.shape[1])][None] for name, value in values.items()}
        return self.density.natural.packing.join(self.density.layout.to_free(draw))[0]

    def _lost_necks(self, values: Values) -> list[str]:
        """Whether the draws pile up at the least scale that a centred effect can have."""
        natural = self.density.natural
        effects = hierarchy.centred_effects(natural)
        lost: list[str] = []

        def is_near() -> list[Any]:
            pairs = (effect.parameters[-2:] for effect in effects)
            return [(scale < 10 * hierarchy.least_scale(centre)).any() for centre, scale in pairs]

        for name in filter(values.__contains__, hierarchy.scale_names(natural) if effects else []):
            draws, test = values[name], natural.function("near least scale", is_near)
            rank = int(LOST_SHARE * draws.size)
            for place in draws.argsort(axis=None)[[rank, -1 - rank]]:
                vector = self._natural_draw(values, place // draws[0, 0].size)
                lost += compress((e.name for e in effects), test.interpret(natural.data, vector))
        return [
            f"the scale of {name} has mass so near zero that rounding hides it (write "
            f"{name} as location + scale * z, or give the scale a less extreme prior)"
            for name in lost[:1]
        ]

    def _unsearched_conflict(self, values: Values) -> list[str]:
        natural = self.density.natural
        if not hierarchy.scale_names(natural):
            return []
        return [
            f"{name} lies far out in its prior's tail, so a scale may have another mode, for which "
            "this model can't be searched (check the prior, or spread the chains with init=)"
            for name in self._less_likely(self._natural_draw(values, -1), natural.start)
        ]

    def _less_likely(self, vector: np.ndarray, other: np.ndarray) -> list[str]:
        """The top locations whose prior is far lower at these natural values than at the others."""
        natural = self.density.natural
        first, second = (natural.totals.interpret(natural.data, v)[0] for v in (vector, other))
        falls = dict(zip(natural.terms, second - first, strict=True))
        return [name for name in hierarchy.top_locations(natural) if falls[name] > CONFLICT]

    def _missed_modes(self, values: Values) -> list[str]:
        flat = {name: value.reshape(-1, *value.shape[2:]) for name, value in values.items()}
        points = self.density.unconstrain(flat)
        for mode, share in zip(self.modes, self.shares, strict=True):
            inside = np.ones(len(points), bool)
            for other in (other for other in self.separated if other is not mode):
                axis = int(gaps(mode, other).argmax())
                near, far = (abs(points - m.point)[:, axis] / m.sds[axis] for m in (mode, other))
                inside &= near < far
                if share > LEAST_SHARE and inside.mean() < share / 5:
                    return [
                        f"the posterior has separated modes, and the one where "
                        f"{self.density.labels()[axis]} is near {mode.point[axis]:.3g} has about "
                        f"{share:.0%} of the mass but {inside.mean():.0%} of the draws"
                    ]
        return []

    def cautions(self) -> list[str]:
        found = len(self.separated) if self._search and self._search.is_cut_short else 0
        if found <= 2:  # as many as a conflict makes
            return self._conflicts()
        return [
            *self._conflicts(),
            f"The posterior has at least {found} separated modes, and the search for them stopped "
            "there, so the draws may miss a heavier one. Narrow the priors, order a mixture's "
            "means, or compare fits from other starts with init=.",
        ]

    def _conflicts(self) -> list[str]:
        """Where one mode of a scale follows the data, far from a prior that another one follows."""
        for pair in self._search.rivals if self._search else []:
            for vector, other in permutations(self.density.natural_start(m.point) for m in pair):
                for name in self._less_likely(vector, other):
                    far = vector[self.density.natural.packing.slices[name]]
                    return [conflict(name, "its prior", far[np.abs(far).argmax()])]
        return []


def _axes(density: GraphDensity, names: list[str]) -> np.ndarray:
    model = density.model
    return density.packing.positions(model.rvs_to_values[model[name]].name for name in names)


def profile_of(density: GraphDensity) -> Profile | None:
    """None where a search would cost more than a fit, or can't be made."""
    transforms = density.model.rvs_to_transforms.values()
    # An angle's axis repeats every mode without end.
    if density.discrete or any(isinstance(each, CircularTransform) for each in transforms):
        return None
    natural = density.natural
    names = hierarchy.scale_names(natural)
    if len(_axes(density, names)) > MOST_SCALES:
        names = [name for name in names if hierarchy.governs(natural, name)]
    scales, apart = _axes(density, names), _axes(density, [])
    # Whichever function the model's usual engine needs, so that no other is compiled.
    gradient = density.differentiable and not density.is_simple
    if gradient:
        largest = max((_axes(density, [name]) for name in natural.packing.shapes), key=len)
        point = density.start + np.random.default_rng(0).uniform(-0.1, 0.1, density.size)
        if len(largest) > hierarchy.FEW_ELEMENTS and are_independent(density, point, largest):
            apart = largest
    profile = Profile(density, scales, apart, gradient)
    most = MOST_JOINT if gradient else MOST_JOINT_WITHOUT_GRADIENT
    return profile if len(scales) <= MOST_SCALES and len(profile.joint) <= most else None


def _guesses(density: GraphDensity) -> np.ndarray:
    """Points around the initial one, and draws from the prior."""
    rng, drawn = np.random.default_rng(0), []
    spreads = np.array([1, 1, 2, 2, 5, 5])[:, None]
    # A prior may have no draws, or ones at which the user's own code raises.
    with suppress(Exception), np.errstate(all="ignore"):
        drawn = [*density.unconstrain(density.draw_prior(rng, PRIOR_DRAWS))]
    return np.array([*density.start + spreads * rng.uniform(-1, 1, (6, density.size)), *drawn])
