"""What PyMC's engines share: starting points, and the compiler's clock."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from srai_ppl.approximate.laplace import laplace_target
from srai_ppl.densities.base import Collapsed, Density, Values
from srai_ppl.densities.general import general_density
from srai_ppl.densities.modes import find_modes
from srai_ppl.densities.run import Settings
from srai_ppl.errors import ModelError, NotApplicable
from srai_ppl.execution.timing import compilation_timer

OVERDISPERSION = 1.5
LEAST_MODE_SHARE = 0.01


class Preparation:
    """Adds up the seconds of building and compiling that `fit` does not count by itself."""

    def __init__(self, density: Density) -> None:
        self.density, self.seconds = density, 0.0

    @contextmanager
    def timing(self) -> Iterator[None]:
        began = time.perf_counter() - self.density.compile_seconds
        with compilation_timer() as in_numba:
            yield
        self.seconds += max(
            time.perf_counter() - self.density.compile_seconds - began - in_numba(), 0
        )


def starting_points(density: Density, settings: Settings, spread: bool = True) -> np.ndarray:
    """An unconstrained point of the PyMC form for each chain, at `init` where that has a say."""
    from srai_ppl.densities.pymc.starts import chain_start

    form, rng = general_density(density), settings.rng()
    packing, points = form.natural.packing, []
    guesses = {} if form is density else _near_modes(density, rng, settings.chains, spread)
    guesses = form.layout.to_free(guesses)
    for chain in range(settings.chains):
        given = {name: guess[chain] for name, guess in guesses.items() if name in packing.shapes}
        own = settings.start(chain) or {}
        try:
            vector = chain_start(form, rng, given | own, chain)
        except ModelError:  # a Gaussian guess can land on the impossible side of a one-sided tail
            vector = chain_start(form, rng, own, chain)
        points.append(form.unconstrain(packing.split(vector[None]))[0])
    return np.array(points)


def _near_modes(density: Density, rng: np.random.Generator, count: int, spread: bool) -> Values:
    """Values around each mode that matters, so that R-hat sees chains that can't cross over.

    PyMC would start within 1 of the prior's centre, whatever the data's units and origin.
    """
    try:
        target = laplace_target(density)
        modes = find_modes(target)
    except NotApplicable:
        return {}
    modes = [m for m in modes if m.log_mass > modes[0].log_mass + np.log(LEAST_MODE_SHARE)]
    noise = spread * OVERDISPERSION * rng.uniform(-1, 1, (count, target.size))
    chosen = [modes[chain % len(modes)] for chain in range(count)]
    points = np.array([m.point + m.root @ z for m, z in zip(chosen, noise, strict=True)])
    if isinstance(target, Collapsed):
        return target.complete(rng, points)[0]
    return density.constrain(points)
