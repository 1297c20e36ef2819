"""What PyMC's engines share: starting points, and the compiler's clock."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from srai_ppl.densities.base import Density
from srai_ppl.densities.general import general_density
from srai_ppl.densities.run import Settings
from srai_ppl.errors import ModelError
from srai_ppl.execution.timing import compilation_timer
from srai_ppl.samplers.dispersal import Dispersal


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
    """An unconstrained point of the PyMC form for each chain, at `init` where that has a say.

    A template's lie near its modes. PyMC would start within 1 of the prior's centre, whatever the
    data's units and origin.
    """
    from srai_ppl.densities.pymc.starts import chain_start

    form, rng = general_density(density), settings.rng()
    dispersal = Dispersal(density, collapse=density.is_hierarchy)
    packing, points, guesses = form.natural.packing, [], {}
    if form is not density and dispersal.modes:
        near = [dispersal.point(rng, chain, spread) for chain in range(settings.chains)]
        guesses = form.layout.to_free(density.constrain(np.array(near)))
    for chain in range(settings.chains):
        given = {name: guess[chain] for name, guess in guesses.items() if name in packing.shapes}
        own = settings.start(chain) or {}
        try:
            vector = chain_start(form, rng, given | own, chain)
        except ModelError:  # the user's values may be impossible beside the guesses
            vector = chain_start(form, rng, own, chain)
        points.append(form.unconstrain(packing.split(vector[None]))[0])
    return np.array(points)
