"""What the three hierarchies share: the hyperparameters' density, with theta integrated out."""

import math
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from srai_ppl.densities.axes import (
    STEP,
    Plausible,
    conflict,
    hessian_from_gradients,
    inside,
    is_surprising,
)
from srai_ppl.densities.base import Collapsed, Values
from srai_ppl.densities.compiled import Compiled
from srai_ppl.densities.units import Units
from srai_ppl.model.priors import log_priors as kinds
from srai_ppl.model.priors.prior import Prior
from srai_ppl.model.priors.tails import prior_range
from srai_ppl.model.transforms import Interval

REAL, POSITIVE, SHARE = (-math.inf, math.inf), (0.0, math.inf), (0.0, 1.0)
CHUNK = 2**15  # values drawn at a time, so that temporaries stay in the cache
SCAN_MARGIN, FURTHEST_SCAN = 3.0, 25.0  # in logs, around the data's range

# Priors that are flat on the unconstrained axis, and so leave the likelihood alone.
_NO_PRIOR = {
    REAL: (kinds.FLAT, 0, 1, 0, 0, 1, *REAL),
    POSITIVE: (kinds.GAMMA, 0, 0, 0, 0, 1, *POSITIVE),
    SHARE: (kinds.BETA, 0, 0, 0, 0, 1, *SHARE),
}


class Marginal(Collapsed):
    """p(hyperparameters, y). Without priors it is the marginal likelihood, for empirical Bayes.

    The whole model adds one axis z for each variable that is integrated out here. It is that
    variable less its conditional centre, over its conditional spread, so no funnel is left.
    """

    table: Any  # the reduced data, as the compiled functions read them
    plausible: dict[str, Plausible]
    conditionals: list[str]  # of what `complete` draws, for `explain`
    # batch(points, table, rows, slopes), and the whole model's density for `Compiled`.
    # Given only the hyperparameters' axes, that one is the marginal too.
    functions: ClassVar[tuple[Any, Any]]

    def __init__(
        self, units: Units, priors: dict[str, Prior] | None, integrated: tuple[str, ...] = ()
    ) -> None:
        self.units, self.priors, self.domains = units, priors or {}, self.domains_of(units)
        rows = {
            name: priors[name].row() if priors else _NO_PRIOR[domain]
            for name, domain in self.domains.items()
        }
        self.rows = np.array(list(rows.values()), dtype=float)
        self.axes = {
            name: Interval(float(row[kinds.LOWER]), float(row[kinds.UPPER]))
            for name, row in rows.items()
            if name not in integrated
        }
        self.size = len(self.axes)
        self.steps = np.full(self.size, STEP)
        self.description = (
            f"the marginal with {' and '.join(['theta', *integrated])} integrated out"
        )

    def log_density(self, points: np.ndarray) -> np.ndarray:
        return self._evaluate(points, False)[:, 0]

    def gradients(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        out = self._evaluate(points, True)
        return out[:, 0], out[:, 1:]

    def _evaluate(self, points: np.ndarray, slopes: bool) -> np.ndarray:
        points = np.ascontiguousarray(points, dtype=float)
        return self.functions[0](points, self.table, self.rows, slopes)

    def derivatives(self, point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        return hessian_from_gradients(self.gradients, point, self.steps)

    def compiled(self, gradient: bool = False) -> Compiled:
        extra = self.size if self.units.family == "normal" else self.units.counts
        return Compiled(self.functions[1], ((self.table, extra), (self.rows, gradient)))

    def labels(self) -> list[str]:
        return [interval.label(name) for name, interval in self.axes.items()]

    def hyperparameters(self, points: np.ndarray) -> Values:
        """Those that have an axis, on their natural scale."""
        return {
            name: interval.constrain(points[:, axis])
            for axis, (name, interval) in enumerate(self.axes.items())
        }

    def point_at(self, guesses: dict[str, float]) -> np.ndarray:
        """The point nearest to these hyperparameters that the priors allow."""
        own = [inside(interval, guesses[name]) for name, interval in self.axes.items()]
        return self.from_own_axes(np.array([own]))[0]

    def from_own_axes(self, points: np.ndarray) -> np.ndarray:
        """Points, from each hyperparameter's own unconstrained value."""
        return points

    @cached_property
    def prior_ranges(self) -> dict[str, tuple[float, float, float]]:
        return {name: prior_range(prior, 0.01) for name, prior in self.priors.items()}

    def starts(self) -> np.ndarray:
        """The data's guess and, for each prior that doubts it, that prior's own."""
        guesses = {name: found.guess for name, found in self.plausible.items()}
        doubted = {
            name: median
            for name, (low, median, high) in self.prior_ranges.items()
            if not low <= guesses[name] <= high and 0 <= abs(median) < math.inf
        }
        others = [self.given(name, median) | {name: median} for name, median in doubted.items()]
        others += [doubted] if len(doubted) > 1 else []
        return np.array([self.point_at(guesses | other) for other in [{}, *others]])

    def scans(self) -> dict[int, tuple[float, float]]:
        ranges = {}
        for axis, (name, interval) in enumerate(self.axes.items()):
            if self.domains[name] != POSITIVE:
                continue
            if interval.upper < math.inf:
                ranges[axis] = (-FURTHEST_SCAN, FURTHEST_SCAN / 2)
                continue
            guess = self.plausible[name].guess
            ends = [end for end in self.prior_ranges.get(name, ()) if 0 < end < math.inf]
            logs = [math.log(end / guess) for end in (guess, *ends)]
            ranges[axis] = (
                math.log(guess) + max(min(logs), -FURTHEST_SCAN) - SCAN_MARGIN,
                math.log(guess) + min(max(logs), FURTHEST_SCAN) + SCAN_MARGIN,
            )
        return ranges

    def cautions(self) -> list[str]:
        return [
            conflict(name, prior.statement(name), self.plausible[name].guess)
            for name, prior in self.priors.items()
            if is_surprising(prior, self.plausible[name])
        ]

    def complete(self, rng: np.random.Generator, points: np.ndarray) -> tuple[Values, np.ndarray]:
        values = self.hyperparameters(points)
        theta = np.empty((len(points), self.units.count))
        rows = max(1, CHUNK // self.units.count)
        for first in range(0, len(points), rows):
            part = {name: value[first : first + rows] for name, value in values.items()}
            theta[first : first + rows] = self.draw_theta(rng, *self.conditional(part))
        return values | {"theta": theta}, np.zeros(len(points))

    def draw_population(self, rng: np.random.Generator, values: Values) -> np.ndarray:
        """Every unit's theta, drawn without regard to its data."""
        shape = (len(next(iter(values.values()))), self.units.count)
        return self.draw_theta(rng, *(np.broadcast_to(p, shape) for p in self.population(values)))

    @staticmethod
    def domains_of(units: Units) -> dict[str, tuple[float, float]]:
        """The range of every hyperparameter."""
        raise NotImplementedError

    def given(self, name: str, value: float) -> dict[str, float]:
        """Guesses for the other hyperparameters, if this one were held at a value."""
        raise NotImplementedError

    @staticmethod
    def population(values: Values) -> tuple[np.ndarray, np.ndarray]:
        """The two parameters of theta's distribution, each shaped (m, 1)."""
        raise NotImplementedError

    def conditional(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        """Those parameters after each unit's data, shaped (m, units)."""
        raise NotImplementedError

    @staticmethod
    def draw_theta(rng: np.random.Generator, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def log_population(self, values: Values) -> np.ndarray:
        """log p(theta | hyperparameters), by unit."""
        raise NotImplementedError

    def left_out(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        """By row, the two parameters of its unit's theta given the unit's other rows."""
        raise NotImplementedError

    def log_predictive(self, values: Values) -> np.ndarray:
        """log p(row | the other rows of its unit, hyperparameters), by row."""
        raise NotImplementedError

    def expand(self, points: np.ndarray, z: np.ndarray) -> Values:
        """Every variable, from the whole model's axes. It may overwrite z."""
        raise NotImplementedError

    def standardise(self, values: Values) -> np.ndarray:
        """The z from which `expand` gives these values."""
        raise NotImplementedError

    def pooled(self) -> tuple[dict[str, float], float, float]:
        """Under complete pooling: the best hyperparameters, theta, and the log-likelihood."""
        raise NotImplementedError
