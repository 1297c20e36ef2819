"""Gibbs samplers for independent units."""

import math
from typing import Any

import numpy as np

from srai_ppl.densities.base import Density, Exact, Stats, Values
from srai_ppl.densities.conjugate.kernel import COUNT, FIRST, SECOND, SQUARES
from srai_ppl.densities.conjugate.unit import Unit
from srai_ppl.model.priors.conjugacy import normal_update, precision_update
from srai_ppl.model.priors.tails import as_normal, precision_gamma
from srai_ppl.numerics.jit import njit
from srai_ppl.samplers.gibbs.collapsed import slice_sweep
from srai_ppl.samplers.kernel import Kernel
from srai_ppl.samplers.starts import start_point


class OneBlock(Kernel):
    """All the variables as one block, whose full conditional is the posterior itself."""

    tune, thin, cost = 0, 1, 1e-7

    def __init__(self, exact: Exact) -> None:
        self.exact, self.plan = exact, exact.description.splitlines()

    def init(self, rng: np.random.Generator, start: Values | None) -> None:
        """No step looks at the one before."""

    def run(
        self, rng: np.random.Generator, state: None, draws: int, thin: int, tuning: bool
    ) -> tuple[np.ndarray, Stats]:
        return np.empty((draws, 0)), {}

    def finish(self, rng: np.random.Generator, rows: np.ndarray) -> Values:
        return self.exact.draw(rng, len(rows))


class UnitByUnit(Kernel):
    """A slice sampler for each unit, which also jumps between that unit's own modes."""

    tune = 100

    def __init__(self, density: Density, frames: list[tuple[np.ndarray, np.ndarray]]) -> None:
        self.density, self.compiled = density, density.compiled()
        self.centres, self.roots = map(np.concatenate, zip(*frames, strict=True))
        self.bounds = np.cumsum([0, *(len(centres) for centres, _ in frames)])
        self.cost = 1.5e-6 * density.size
        self.block = int(np.clip(0.05 / self.cost, 5, 1000))
        jumps = ", and a Metropolis jump between modes" * (len(self.centres) > len(frames))
        names, each = ", ".join(density.layout.variables), " of each unit" * (len(frames) > 1)
        self.plan = [f"{names}: slice steps on the posterior{each}{jumps}"]

    def init(self, rng: np.random.Generator, start: Values | None) -> np.ndarray:
        modes = rng.integers(self.bounds[:-1], self.bounds[1:])
        noise = rng.uniform(-2, 2, self.centres[modes].shape)
        points = self.centres[modes] + np.einsum("uij,uj->ui", self.roots[modes], noise)
        point = start_point(self.density, self.density, points.T.ravel(), start)
        return point.reshape(-1, len(modes)).T.copy()

    def run(
        self, rng: np.random.Generator, state: np.ndarray, draws: int, thin: int, tuning: bool
    ) -> tuple[np.ndarray, Stats]:
        frames = self.centres, self.roots, self.bounds
        return self.compiled.run(_each_unit, rng, state, frames, draws, thin), {}

    def finish(self, rng: np.random.Generator, rows: np.ndarray) -> Values:
        return self.density.constrain(rows)


@njit(cache=True, nogil=True)
def _each_unit(
    function: Any, data: Any, rng: Any, points: np.ndarray, frames: Any, draws: int, thin: int
) -> np.ndarray:
    (statistics, priors), (centres, roots, bounds) = data, frames
    units, size = points.shape
    rows = np.empty((draws, points.size))
    for j in range(units):
        own, first, last = (statistics[j : j + 1], priors[j : j + 1]), bounds[j], bounds[j + 1]
        found = slice_sweep(
            function, own, rng, points[j], centres[first:last], roots[first:last], draws, thin
        )
        for draw in range(draws):
            for axis in range(size):
                rows[draw, axis * units + j] = found[draw, axis]
    return rows


class MeanAndVariance(Kernel):
    """The two closed conditionals of a normal sample under independent conjugate priors."""

    tune = 100
    plan = ("mu: Normal, given sigma", "sigma²: InverseGamma, given mu")

    def __init__(self, density: Density, units: list[Unit]) -> None:
        self.density, self.cost = density, 5e-8 * len(units)
        self.statistics = np.array([unit.statistics for unit in units])
        self.priors = np.array(
            [
                (as_normal(unit.priors["mu"]), precision_gamma(unit.priors["sigma"]))
                for unit in units
            ]
        )
        self.centre = density.starts()[0]

    def init(self, rng: np.random.Generator, start: Values | None) -> np.ndarray:
        point, units = self.centre.copy(), len(self.statistics)
        point[units:] += rng.uniform(-2, 2, units)
        return start_point(self.density, self.density, point, start)

    def run(
        self, rng: np.random.Generator, state: np.ndarray, draws: int, thin: int, tuning: bool
    ) -> tuple[np.ndarray, Stats]:
        return _alternate(rng, state, self.statistics, self.priors, draws, thin), {}

    def finish(self, rng: np.random.Generator, rows: np.ndarray) -> Values:
        return self.density.constrain(rows)


@njit(cache=True, nogil=True)
def _alternate(
    rng: Any, point: np.ndarray, statistics: np.ndarray, priors: np.ndarray, draws: int, thin: int
) -> np.ndarray:
    rows, units = np.empty((draws, len(point))), len(statistics)
    for step in range(draws * thin):
        for j in range(units):
            mean, size = statistics[j, FIRST], statistics[j, SECOND]
            weight = size * math.exp(-2 * point[units + j])
            shift, precision = normal_update(priors[j, 0, 0] - mean, priors[j, 0, 1], 0.0, weight)
            gap = shift + rng.standard_normal() / math.sqrt(precision)
            count, squares = statistics[j, COUNT], statistics[j, SQUARES] + size * gap * gap
            shape, rate = precision_update(priors[j, 1, 0], priors[j, 1, 1], count, squares)
            point[j], point[units + j] = mean + gap, math.log(rate / rng.standard_gamma(shape)) / 2
        for k in range(len(point)):
            rows[step // thin, k] = point[k]
    return rows
