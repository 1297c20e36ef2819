"""A model with discrete variables, as a continuous density for each of their states.

*Labels*, such as a mixture's, are an array whose elements bear only on the data and are independent
given all else. They are summed out one by one. A *state* is a value of all other discrete elements.
"""

import itertools
import math
from functools import cached_property

import numpy as np
from scipy.special import logsumexp

from srai_ppl.densities.base import Target, finite_or_impossible
from srai_ppl.densities.pymc.adapter import PyMCDensity
from srai_ppl.densities.pymc.conditionals import conditional
from srai_ppl.densities.pymc.neighbours import Neighbourhood, bounds
from srai_ppl.errors import NotApplicable

MOST_STATES = 5000
MOST_LABEL_VALUES = 300
FEW_LABELS = 4  # are left among the states, each of which has fewer modes than their sum


class DiscreteParts:
    """The axes of a density's points, divided into `continuous`, `stated` and `labelled` ones."""

    def __init__(self, density: PyMCDensity) -> None:
        self.density, natural = density, density.natural
        whole = density.packing.positions(density.discrete)
        self.lower, self.upper = np.zeros((2, density.size))
        for limits, found in zip((self.lower, self.upper), bounds(natural), strict=True):
            limits[whole] = found[natural.packing.positions(density.discrete)]
        by_size = sorted(density.discrete, key=lambda name: -len(density.packing.positions([name])))
        self.labels = next(filter(self._are_labels, by_size), None)
        self.labelled = density.packing.positions([self.labels] if self.labels else [])
        self.stated = np.setdiff1d(whole, self.labelled)
        self.continuous = np.setdiff1d(np.arange(density.size), whole)
        self.cost = density.cost * (1 + self._value_count(self.labelled))
        if self.labels:
            self._to_natural = density.to_natural.compiled(natural.data)
            given = conditional(density, (self.labels,), unconstrained=False, split=True)
            self._each_label = given.function.compiled(natural.data)

    def _value_count(self, axes: np.ndarray) -> float:
        return float((self.upper - self.lower + 1)[axes].max(initial=0))

    def _are_labels(self, name: str) -> bool:
        density, natural = self.density, self.density.natural
        axes, around = density.packing.positions([name]), Neighbourhood(natural, name)
        if len(axes) <= FEW_LABELS or self._value_count(axes) > MOST_LABEL_VALUES:
            return False
        # Summing out what sets a prior, as a spike and slab does, would leave very many modes.
        if any(child.name in natural.packing.shapes for child in around.children):
            return False
        if not around.separable:
            return False
        # A value that makes one parameter invalid, such as a scale of 0, voids a whole array.
        each = conditional(density, (name,), unconstrained=False, split=True).function
        trials = (np.append(natural.start, ends[axes]) for ends in (self.lower, self.upper))
        return all((each.interpret(natural.data, trial)[0] > -np.inf).any() for trial in trials)

    @cached_property
    def distant_starts(self) -> np.ndarray:
        return self.density.distant_starts()[:, self.continuous]

    def all_states(self) -> np.ndarray:
        ranges = np.c_[self.lower, self.upper + 1][self.stated]
        if math.prod(np.diff(ranges).ravel().tolist()) > MOST_STATES:
            raise NotApplicable(f"its discrete variables have over {MOST_STATES:,} joint values")
        return np.array([*itertools.product(*(np.arange(*ends) for ends in ranges))])

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """At whole points, whatever labels they hold: the sum over all labels."""
        joint = self.density.unchecked_value
        if not self.labels:
            return joint.evaluate(points)[:, 0]
        values, axes = self._to_natural.evaluate(points), self.labelled
        offsets = np.arange(self._value_count(axes))
        scores = np.empty((len(offsets), len(points), len(axes)))
        for row, labels in zip(scores, self.lower[axes] + offsets[:, None], strict=True):
            trials = np.broadcast_to(np.minimum(labels, self.upper[axes]), row.shape)
            found = self._each_label.evaluate(np.hstack([values, trials]))[:, : len(axes)]
            row[:] = np.where(labels > self.upper[axes], -np.inf, finite_or_impossible(found))
        # Σ p(θ, z) = p(θ, ẑ) / Π p(ẑⱼ | θ), for any possible labels ẑ.
        likeliest = points.copy()
        likeliest[:, axes] = self.lower[axes] + scores.argmax(axis=0)
        log_shares = scores.max(axis=0) - logsumexp(scores, axis=0)
        return joint.evaluate(likeliest)[:, 0] - log_shares.sum(axis=1)


class GivenState(Target):
    """p(y, state, θ) as a function of the continuous θ."""

    def __init__(self, parts: DiscreteParts, state: np.ndarray) -> None:
        self.divided, self.size, self.cost = parts, len(parts.continuous), parts.cost
        self.whole = parts.density.start.copy()
        self.whole[parts.stated] = state
        self.guess = self.whole[parts.continuous]  # at a mode

    def log_density(self, points: np.ndarray) -> np.ndarray:
        whole = np.tile(self.whole, (len(points), 1))
        whole[:, self.divided.continuous] = points
        return self.divided.log_density(whole)

    def starts(self) -> np.ndarray:
        """The guess, and points around it, since it may lie between mirrored modes."""
        spreads = np.array([0, 1, 1, 2, 2, 5, 5])[:, None]
        moves = spreads * np.random.default_rng(0).uniform(-1, 1, (len(spreads), self.size))
        return self.guess + moves

    def distant_starts(self) -> np.ndarray:
        return self.divided.distant_starts

    def labels(self) -> list[str]:
        labels = self.divided.density.labels()
        return [labels[axis] for axis in self.divided.continuous]
