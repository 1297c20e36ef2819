"""Gibbs samplers for independent units."""

from typing import Any

import numpy as np

from srai_ppl.densities.base import Density, Exact, Stats, Values
from srai_ppl.numerics.jit import njit
from srai_ppl.samplers.gibbs.collapsed import slice_sweep
from srai_ppl.samplers.kernel import MarkovKernel
from srai_ppl.samplers.starts import start_point


class OneBlock(MarkovKernel):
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


class UnitByUnit(MarkovKernel):
    """A slice sampler for each unit, which also jumps between that unit's own modes."""

    target: Density
    tune = 100

    def __init__(self, density: Density, frames: list[tuple[np.ndarray, np.ndarray]]) -> None:
        self.target, self.compiled = density, density.compiled()
        self.centres, self.roots = map(np.concatenate, zip(*frames, strict=True))
        self.bounds = np.cumsum([0, *(len(centres) for centres, _ in frames)])
        self.cost = 1.5e-6 * density.size
        self.block = int(np.clip(0.05 / self.cost, 5, 1000))
        line = f"{', '.join(density.layout.variables)}: slice steps on the posterior"
        if len(frames) > 1:
            line += " of each unit"
        if len(self.centres) > len(frames):
            line += ", and a Metropolis jump between modes"
        self.plan = [line]

    def init(self, rng: np.random.Generator, start: Values | None) -> np.ndarray:
        modes = rng.integers(self.bounds[:-1], self.bounds[1:])
        noise = rng.uniform(-2, 2, self.centres[modes].shape)
        points = self.centres[modes] + np.einsum("uij,uj->ui", self.roots[modes], noise)
        point = start_point(self.target, self.target, points.T.ravel(), start)
        return point.reshape(-1, len(modes)).T.copy()

    def run(
        self, rng: np.random.Generator, state: np.ndarray, draws: int, thin: int, tuning: bool
    ) -> tuple[np.ndarray, Stats]:
        frames = self.centres, self.roots, self.bounds
        return self.compiled.run(_each_unit, rng, state, frames, draws, thin), {}


@njit(cache=True, nogil=True)
def _each_unit(
    address: int, data: Any, rng: Any, points: np.ndarray, frames: Any, draws: int, thin: int
) -> np.ndarray:
    (statistics, priors), (centres, roots, bounds) = data, frames
    units, size = points.shape
    rows = np.empty((draws, points.size))
    for j in range(units):
        own, first, last = (statistics[j : j + 1], priors[j : j + 1]), bounds[j], bounds[j + 1]
        found = slice_sweep(
            address, own, rng, points[j], centres[first:last], roots[first:last], draws, thin
        )
        for draw in range(draws):
            for axis in range(size):
                rows[draw, axis * units + j] = found[draw, axis]
    return rows
