"""The seam between models and engines.

Arrays of unconstrained numbers are *points*, shaped (m, size). Dicts of named variables on their
natural scale are *values*, each shaped (m, ...). Log densities include every constant.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from srai_ppl.densities.compiled import Compiled
from srai_ppl.errors import NotApplicable
from srai_ppl.numerics.differences import finite_derivatives
from srai_ppl.numerics.newton import Maximum

type Values = dict[str, np.ndarray]
type Stats = dict[str, np.ndarray]

BATCH_SECONDS = 0.1  # so that Ctrl-C works, and temporaries stay small
FEW_IN_A_HIERARCHY = 50  # parameters, up to which heavy thinning of a Gibbs sweep is still quick


def finite_or_impossible(log_values: np.ndarray) -> np.ndarray:
    """NaN and +inf come of overflow far out in a tail, so they count as no mass."""
    return np.where(log_values < np.inf, log_values, -np.inf)


def summed(terms: Iterable[np.ndarray]) -> Any:
    """The total of some pointwise log densities, for each draw."""
    return sum(np.reshape(term, (len(term), -1)).sum(axis=1) for term in terms)


def listed(labels: Sequence[str]) -> str:
    """Labels for a line of a plan."""
    shown = labels if len(labels) <= 8 else [*labels[:6], f"and {len(labels) - 6:,} more"]
    return ", ".join(shown)


class Mode(Maximum):
    """A maximum of a log density, with the Gaussian that its curvature gives."""

    def distance(self, point: np.ndarray) -> float:
        """In standard deviations."""
        return float(np.sqrt(self.squares(point)))


class Target:
    """A log density over unconstrained vectors: all that a general-purpose engine needs."""

    size: int
    cost: float = 1e-6  # rough seconds a point. It sizes batches, so it must not be measured
    discrete: tuple[str, ...] = ()  # variables that take whole numbers
    parts: Sequence["Target"] = ()  # independent pieces whose densities multiply, if it has such
    is_exact: bool = True  # see `Collapsed`
    has_quiet_corrections: bool = False  # if it is not exact
    description: str = ""  # what was integrated out and how, for `explain`

    @property
    def is_steady(self) -> bool:
        """Whether a heavy importance weight marks a place, and is not a correction's noise."""
        return self.is_exact or self.has_quiet_corrections

    @property
    def has_cheap_hessian(self) -> bool:
        """Whether `derivatives` is worth calling. Differences take size² evaluations."""
        return self.size <= 60

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """One number a point, Jacobians included; −inf or NaN outside the support."""
        return self.compiled().evaluate(points)[:, 0]

    def safe_log_density(self, points: np.ndarray) -> np.ndarray:
        """The log density of any number of points, however wild: −inf wherever it isn't finite."""
        batch = int(np.clip(BATCH_SECONDS / self.cost, 16, 2**14))
        found = np.empty(len(points))
        with np.errstate(all="ignore"):
            for first in range(0, len(points), batch):
                found[first : first + batch] = self.log_density(points[first : first + batch])
        return finite_or_impossible(found)

    def unbiased_log_density(self, rng: np.random.Generator, points: np.ndarray) -> np.ndarray:
        """The log of an unbiased estimate of an exact target's density, if that is cheaper."""
        return self.log_density(points)

    def gradients(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log density and its gradient at each point."""
        out = self.compiled(gradient=True).evaluate(points)
        return out[:, 0], out[:, 1:]

    def derivatives(self, point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """Log density, gradient and Hessian, good enough to find a mode."""
        return finite_derivatives(self.log_density, point)

    def hessian(self, point: np.ndarray) -> np.ndarray:
        """The Hessian as exactly as the model can give it."""
        return self.derivatives(point)[2]

    def starts(self) -> np.ndarray:
        """Points from which to look for modes: the best guess first, then other likely basins."""
        raise NotImplementedError

    def known_modes(self) -> list[Mode]:
        """Gaussians that cover the mass, heaviest first, if the target has its own way to them."""
        return []

    def distant_starts(self) -> np.ndarray:
        """Further points for a thorough search, which are too dear for every fit."""
        return np.empty((0, self.size))

    def skewed_axes(self, root: np.ndarray) -> np.ndarray:
        """Unit vectors z such that root @ z may point into a long tail that no one axis shows."""
        return np.zeros((0, self.size))

    def scans(self) -> dict[int, tuple[float, float]]:
        """For each axis that is a log scale, a range that covers both the data and the prior."""
        return {}

    def bounds(self) -> dict[int, tuple[float, float]]:
        """For each axis that a prior's bound cuts short, where the density is positive."""
        return {}

    def compiled(self, gradient: bool = False) -> Compiled:
        """The log density, and then its gradient, as a function for compiled loops."""
        raise NotApplicable("it has no compiled log density")

    def complete(self, rng: np.random.Generator, points: np.ndarray) -> tuple[Values, np.ndarray]:
        """All the model's values at each point, and log corrections: see `Collapsed`."""
        raise NotImplementedError

    def estimate(self, rng: np.random.Generator, points: np.ndarray) -> tuple[Values, np.ndarray]:
        """The same values, and the log density with its correction."""
        values, corrections = self.complete(rng, points)
        return values, self.log_density(points) + corrections

    def smallest(self) -> "Target":
        """The target with as much as possible integrated out."""
        return self

    def on_easier_axes(self, modes: list[Mode]) -> "tuple[Target, list[Mode]]":
        """The same target on axes that are easier to sample about these modes, and its modes."""
        return self, modes

    def labels(self) -> list[str]:
        """What each axis is, such as `log(sigma)`."""
        raise NotImplementedError

    def readable(self, points: np.ndarray) -> np.ndarray:
        """Points on the axes that `labels` names, for a target that works in a rotated basis."""
        return points

    def require_continuous(self) -> None:
        if self.discrete:
            raise NotApplicable(f"{', '.join(self.discrete)} takes whole numbers")


class Collapsed(Target):
    """The marginal of a few parameters, with the rest integrated out.

    Where `is_exact` is false, the marginal and the draw of the rest are both approximate, and
    `log_density` plus the correction from `complete` is an unbiased estimate on the natural scale.
    """

    def require_steady(self, rng: np.random.Generator, mode: Maximum) -> None:
        """Raise `NotApplicable` if corrections are so erratic that a chain would miss a tail."""


@dataclass(frozen=True)
class Exact:
    """A posterior in closed form."""

    description: str
    draw: Callable[[np.random.Generator, int], Values]
    log_evidence: float | None  # None under an improper prior


class Auxiliaries(Protocol):
    """The way between a model's values and those of another, on which samplers do better."""

    def reduce(self, rng: np.random.Generator, values: Values) -> Values: ...

    def extend(self, start: Values) -> Values: ...


@dataclass(frozen=True)
class Layout:
    """Names and labels: what a DataTree needs besides the draws."""

    dims: Mapping[str, tuple[str, ...]]  # of every posterior variable and data array
    variables: tuple[str, ...]  # the posterior's, in the order shown
    coords: Mapping[str, Any] = field(default_factory=dict)
    observed: Mapping[str, np.ndarray] = field(default_factory=dict)
    constants: Mapping[str, np.ndarray] = field(default_factory=dict)
    # Adds to the posterior's values any free variables of `to_pymc()` that aren't among them.
    to_free: Callable[[Values], Values] = dict
    # Each variable that `to_free` adds, and the posterior variable that it puts another way.
    restated: Mapping[str, str] = field(default_factory=dict)
    effects: tuple[str, ...] = ()  # variables drawn from a population, whose density is no prior


@dataclass(frozen=True)
class Geometry:
    """What is known of a posterior's shape before any chain has run. The planner reads it."""

    has_known_structure: bool = True  # its marginals and full conditionals are written out
    has_independent_units: bool = False
    hard_to_approximate: str = ""  # why a Gaussian at its mode would be dear or poor, if so
    left_to_nuts: str = ""  # why none of the faster samplers takes it, if so
    is_simple: bool = False  # few parameters, none of them in another's prior
    may_have_funnel: bool = False  # some parameters are in the prior of others
    has_funnel: bool = False  # with a neck that only a move of a scale with its effects passes
    has_separated_modes: bool = False  # even one of no weight can trap a chain
    suits_quadrature: bool = False  # it has groups that only quadrature can integrate out
    heavy_modes: int = 1  # that chains must visit


class Density(Target):
    """A whole model. A capability that it lacks raises `NotApplicable` with the reason."""

    layout: Layout
    differentiable: bool = True
    improper: tuple[str, ...] = ()  # labels, such as `beta[x]`, whose prior has no finite mass
    is_hierarchy: bool = False  # some parameters are the prior of others
    shared_axes: int = 0  # given this many first axes, the rest are nearly independent
    collapses_cheaply: bool = True  # false where scoring `collapsed()` costs more than it saves
    prior_cost: float = 0.0  # rough seconds for a draw from the prior, where it is slow
    compile_seconds: float = 0.0  # spent so far outside numba's compiler

    @property
    def may_be_constant(self) -> tuple[str, ...]:
        """Variables whose draws can rightly never change."""
        return self.discrete

    @property
    def restricted(self) -> Sequence[str]:
        """Variables that a transform confines to a part of their prior, such as ordered ones."""
        return ()

    def geometry(self) -> Geometry:
        return Geometry()

    def constrain(self, points: np.ndarray) -> Values:
        """Every posterior variable at these points."""
        raise NotImplementedError

    def complete(self, rng: np.random.Generator, points: np.ndarray) -> tuple[Values, np.ndarray]:
        return self.constrain(points), np.zeros(len(points))

    def unconstrain(self, values: Values) -> np.ndarray:
        raise NotImplementedError

    def log_likelihood(self, values: Values, marginal: bool = False) -> Values:
        """Pointwise, by observed variable. `marginal` integrates out each unit's own parameter."""
        raise NotImplementedError

    def log_prior(self, values: Values) -> Values:
        """By free variable, on the natural scale."""
        raise NotImplementedError

    def example_values(self) -> Values:
        """One set of values of every posterior variable, found without a search."""
        return self.constrain(self.starts()[:1])

    def free_shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each variable that has a prior, and so isn't derived from others."""
        start = self.example_values()
        return {name: start[name].shape[1:] for name in self.layout.variables}

    def log_joint(self, free: Values) -> np.ndarray:
        """log p(y, θ) on the natural scale, from the free variables alone."""
        return summed([*self.log_prior(free).values(), *self.log_likelihood(free).values()])

    def with_derived(self, free: Values) -> Values:
        return free

    def draw_prior(self, rng: np.random.Generator, count: int) -> Values:
        raise NotImplementedError

    def draw_data(self, rng: np.random.Generator, values: Values) -> Values:
        """A new copy of each observed variable for each of the values."""
        raise NotImplementedError

    def cautions(self) -> list[str]:
        """What the user should be told about any fit, such as a conflict of prior and data."""
        return []

    def doubts(self, values: Values, stats: Stats) -> list[str]:
        """What these (chain, draw, ...) arrays miss that no diagnostic of chains would show."""
        return []

    def augmented(self) -> "tuple[Density, Auxiliaries] | None":
        """Another model for samplers to run on: one that hides no mode, or has fewer axes."""
        return None

    def exact(self) -> Exact:
        raise NotApplicable("its posterior has no closed form")

    def collapsed(self) -> Collapsed:
        raise NotApplicable("nothing in it can be integrated out")

    def collapsed_by_quadrature(self, modes: Sequence[Mode]) -> Collapsed:
        """A dearer and closer marginal than an inexact `collapsed()`, given the modes of that."""
        raise NotApplicable("it has no group effects to integrate out")

    def smallest(self) -> Target:
        try:
            return self.collapsed()
        except NotApplicable:
            return self

    def to_pymc(self) -> Any:
        """The same model as a `pm.Model`."""
        raise NotImplementedError
