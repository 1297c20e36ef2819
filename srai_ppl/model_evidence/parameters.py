"""A model's scalar parameters by label: their values, their axes and their own priors."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
from scipy.special import expit

from srai_ppl.approximate.sources import weighted_target
from srai_ppl.densities.base import Collapsed, Density, Target, Values
from srai_ppl.densities.conjugate.two_groups import TwoGroupDensity
from srai_ppl.densities.linear.density import LinearDensity
from srai_ppl.densities.modes import find_modes
from srai_ppl.errors import NotApplicable
from srai_ppl.model.priors.distributions import log_cauchy
from srai_ppl.model.specification import Priors
from srai_ppl.model.transforms import Interval
from srai_ppl.model_evidence.comparable import element_labels
from srai_ppl.model_evidence.regions import Axis, Range

DIFFERENCE = "difference"  # of two groups' means under the JZS prior: the first less the second
PROBES = np.array([0.0, 1.0, -0.7, 0.4, 1.9])


class Parameters:
    def __init__(self, density: Density) -> None:
        self.density, self.rng = density, np.random.default_rng(0)
        example = density.example_values()
        self.names: dict[str, list[str]] = {
            name: element_labels(density.layout, name, example[name].shape[1:])
            for name in density.layout.variables
        }
        self.places = {
            label: (name, index)
            for name, labels in self.names.items()
            for index, label in enumerate(labels)
        }
        if isinstance(density, TwoGroupDensity):
            self.names |= {"mu": [DIFFERENCE], DIFFERENCE: [DIFFERENCE]}
            self.places[DIFFERENCE] = "mu", 1  # which is where its prior is
        self.names |= {label: [label] for label in self.places if label not in self.names}

    def read(self, values: Values, label: str) -> np.ndarray:
        name, index = self.places[label]
        columns = values[name].reshape(len(values[name]), -1)
        return columns[:, 0] - columns[:, 1] if label == DIFFERENCE != name else columns[:, index]

    def inside(self, values: Values, box: Mapping[str, Range]) -> np.ndarray:
        columns = {label: self.read(values, label) for label in box}
        return np.all([(a <= columns[k]) & (columns[k] <= b) for k, (a, b) in box.items()], axis=0)

    def own_labels(self, label: str) -> list[str]:
        """The model's own labels behind a tested one."""
        is_difference = label == DIFFERENCE != self.places[label][0]
        return element_labels(self.density.layout, "mu") if is_difference else [label]

    def values(self, target: Target, points: np.ndarray) -> Values:
        if isinstance(target, Collapsed):
            return target.complete(self.rng, points)[0]
        return self.density.constrain(points)

    @cached_property
    def centre(self) -> Values:
        """A few sets of values near the posterior's mode, no two alike in any parameter."""
        try:
            target = weighted_target(self.density)
        except NotApplicable:
            noise = self.rng.standard_normal((len(PROBES), self.density.size))
            return self.density.constrain(self.density.starts()[0] + noise / 10)
        mode = find_modes(target, thorough=True)[0]
        noise = self.rng.standard_normal((len(PROBES), target.size))
        return self.values(target, mode.point + noise @ mode.root.T)

    def axis(self, target: Target, label: str) -> Axis | None:
        """The parameter as one of the target's axes, if it is one."""
        for index, shown in enumerate(target.labels()):
            if shown == label or shown.endswith(f"({label})"):
                axis = Axis.of(target, index, Interval())
                support = axis.support if shown == label else self._support(target, axis, label)
                return Axis(axis.row, axis.shift, support) if support else None
        return None

    def _support(self, target: Target, axis: Axis, label: str) -> Interval | None:
        """Find which transform gives the parameter from its axis, whatever the other axes hold."""
        points = target.starts()[0] + self.rng.standard_normal((len(PROBES), target.size)) / 10
        points += np.outer(PROBES - axis.at(points), axis.row / (axis.row @ axis.row))
        found = self.read(self.values(target, points), label)
        width = (found[1] - found[0]) / (expit(1) - 0.5)
        lower = _tidy(found[0] - width / 2, width)
        guesses = [Interval(_tidy(found[0] - 1, 1)), Interval(lower, _tidy(lower + width, width))]
        for guess in guesses:
            if np.abs(guess.constrain(PROBES) - found).max() < 1e-7 * np.ptp(found):
                return guess
        return None

    def log_own_prior(self, values: Values, labels: Sequence[str]) -> np.ndarray:
        """log p(these parameters | whatever their prior is stated in terms of)."""
        if (found := self._correlated(values, labels)) is not None:
            return found
        terms, total = self.density.log_prior(values), np.zeros(1)
        for label in labels:
            name, index = self.places[label]
            tied = name in self.density.restricted or name == "cutpoints"
            if tied or name not in terms or terms[name].shape != values[name].shape:
                raise NotApplicable(f"{label} has no prior of its own")
            total = total + terms[name].reshape(len(terms[name]), -1)[:, index]
        return total

    @property
    def is_correlated(self) -> bool:
        """Whether Zellner's prior or JZS ties the coefficients to one another."""
        if not isinstance(self.density, LinearDensity):
            return False
        priors = self.density.model.priors
        return bool(priors.relative.any() and (priors.shared or np.triu(priors.mixing, 1).any()))

    def _correlated(self, values: Values, labels: Sequence[str]) -> np.ndarray | None:
        """The marginal prior of some of those coefficients, given σ."""
        tested = [self.places[label][1] for label in labels if self.places[label][0] == "beta"]
        if not (tested and self.is_correlated and isinstance(self.density, LinearDensity)):
            return None
        sigma = values["sigma"]
        found = _log_marginal(
            self.density.model.priors, tested, values["beta"][:, tested] / sigma[:, None]
        )
        if "sigma" in labels:
            found = found + self.log_own_prior(values, ["sigma"])
        return found - len(tested) * np.log(sigma)

    def replaced(self, values: Values, label: str, column: np.ndarray) -> Values:
        """One set of values, repeated with each of these for the parameter."""
        name, index = self.places[label]
        found = {key: np.repeat(value, len(column), axis=0) for key, value in values.items()}
        columns = found[name].reshape(len(column), -1)
        is_difference = label == DIFFERENCE != name
        if is_difference:
            columns[:, 0] = 0
        columns[:, index] = -column if is_difference else column
        return found


def _log_marginal(priors: Priors, tested: list[int], x: np.ndarray) -> np.ndarray:
    """log p(x) of these coefficients over σ, which are combinations of the independent effects."""
    combinations, prior = np.linalg.inv(priors.mixing)[tested], priors.coefficients[-1]
    sizes = np.abs(combinations)
    used = (sizes > 1e-12 * sizes.max(axis=1, keepdims=True)).any(axis=0)
    combinations, blocks = combinations[:, used], priors.blocks[used, 0]
    terms = [blocks == block for block in np.unique(blocks)]
    if len(tested) == len(blocks):  # they fix the effects themselves
        root = combinations
    elif prior.name == "Normal" or len(terms) == 1:  # a spherical law has spherical marginals
        root, terms = np.linalg.qr(combinations.T, mode="r").T, [np.ones(len(tested), dtype=bool)]
    elif len(tested) == 1:  # the scales of independent Cauchy variables add
        total = sum(np.linalg.norm(combinations[0, term]) for term in terms)
        root, terms = np.array([[total]]), [np.ones(1, dtype=bool)]
    else:
        raise NotApplicable(
            "under JZS these coefficients mix the effects of several terms. Compare the models "
            "with and without a term by bayes_factor"
        )
    z, log_volume = np.linalg.solve(root, x.T).T, np.linalg.slogdet(root)[1]
    if prior.name == "Normal":
        return prior.log_density(z).sum(axis=1) - log_volume
    return sum(log_cauchy(z[:, term], prior["beta"]) for term in terms) - log_volume


def _tidy(end: float, scale: float) -> float:
    """An end of a support without its rounding error, so that 0 is 0."""
    return round(float(end), 11 - math.floor(math.log10(abs(scale) + 1e-300)))
