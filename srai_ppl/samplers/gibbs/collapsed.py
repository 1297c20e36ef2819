"""Collapsed Gibbs sampling (Liu 1994): p(φ, θ | y) = p(φ | y) p(θ | φ, y).

The chain moves only the hyperparameters φ, by slice steps on their marginal. Each kept draw then
gets its θ from the closed conditional, so no funnel between the two can slow the chain.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from srai_ppl.densities.base import Collapsed, Density, Stats, Values
from srai_ppl.densities.compiled import vector_at
from srai_ppl.densities.modes import find_modes
from srai_ppl.numerics.jit import njit
from srai_ppl.samplers.jumps import carry, frames_of
from srai_ppl.samplers.kernel import MarkovKernel
from srai_ppl.samplers.metropolis import accepts
from srai_ppl.samplers.slice import slice_step
from srai_ppl.samplers.starts import start_point

WIDTH = 3.0  # of a slice's first interval, in standard deviations at the mode


class SliceSweep(MarkovKernel):
    """Slice steps along uncorrelated directions, and a Metropolis jump between any modes.

    `target` is the collapsed form of `density`; `rest` describes what `target.complete` draws.
    """

    tune = 200

    def __init__(self, density: Density, target: Collapsed, rest: Sequence[str] = ()) -> None:
        self.density, self.target, self.compiled = density, target, target.compiled()
        self.centres, self.roots = frames_of(find_modes(target))
        modes = len(self.centres)
        self.cost = 7 * target.size * target.cost
        jumps = f", and a Metropolis jump between its {modes} modes" if modes > 1 else ""
        self.plan = [
            f"{', '.join(target.labels())}: slice steps on {target.description}{jumps}",
            *rest,
        ]

    def init(self, rng: np.random.Generator, start: Values | None) -> np.ndarray:
        mode = rng.integers(len(self.centres))
        point = self.centres[mode] + self.roots[mode] @ rng.uniform(-2, 2, self.target.size)
        return start_point(self.density, self.target, point, start)

    def run(
        self, rng: np.random.Generator, state: np.ndarray, draws: int, thin: int, tuning: bool
    ) -> tuple[np.ndarray, Stats]:
        return self.compiled.run(slice_sweep, rng, state, self.centres, self.roots, draws, thin), {}


@njit(inline="always")
def _along(distance: float, arguments: Any) -> float:
    point, direction, trial, data, address = arguments
    for i in range(len(point)):
        trial[i] = point[i] + distance * direction[i]
    return vector_at(address, data, trial)[0]


@njit(cache=True, nogil=True)
def slice_sweep(
    address: int,
    data: Any,
    rng: np.random.Generator,
    point: np.ndarray,
    centres: np.ndarray,
    roots: np.ndarray,
    draws: int,
    thin: int,
) -> np.ndarray:
    """Move `point` in place, and return every `thin`-th position."""
    modes, size = centres.shape
    rows, trial = np.empty((draws, size)), np.empty(size)
    for step in range(draws * thin):
        # A jump and its reverse are equally likely, since neither pick looks at the point.
        old, new = int(modes * rng.random()), int(modes * rng.random())
        for axis in range(size):
            direction = roots[old, :, axis]
            arguments = (point, direction, trial, data, address)
            distance = slice_step(_along, arguments, 0.0, WIDTH, rng)
            for i in range(size):
                point[i] += distance * direction[i]
        if old != new:
            moved, log_jacobian = carry(point, centres, roots, old, new)
            log_p_new = vector_at(address, data, moved)[0]
            if accepts(rng, log_p_new, vector_at(address, data, point)[0], log_jacobian):
                for i in range(size):
                    point[i] = moved[i]
        for i in range(size):
            rows[step // thin, i] = point[i]
    return rows
