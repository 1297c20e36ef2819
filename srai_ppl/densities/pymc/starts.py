"""Where a chain starts, on the natural scale."""

import numpy as np

from srai_ppl.densities.base import Values
from srai_ppl.densities.pymc.adapter import PyMCDensity
from srai_ppl.densities.pymc.neighbours import bounds
from srai_ppl.errors import ModelError

TRIES = 30


def chain_start(
    density: PyMCDensity, rng: np.random.Generator, given: Values, turn: int | None = None
) -> np.ndarray:
    """As `dispersed`, but where a chain could be trapped, at a mode that matters.

    The modes are taken in `turn`, or else at random.
    """
    if given or not density.landscape.has_traps:
        return dispersed(density, rng, given)
    turn = int(rng.integers(2**30)) if turn is None else turn
    return density.natural_start(density.landscape.near_mode(rng, turn))


def start_at(
    density: PyMCDensity, rng: np.random.Generator, point: np.ndarray, given: Values
) -> np.ndarray:
    """The packed natural values at a point, but as `given` where it has them."""
    vector = density.natural_start(point)
    _overlay(density, vector, _as_free(density, given))
    return dispersed(density, rng, given) if density.natural.impossible(vector) else vector


def dispersed(density: PyMCDensity, rng: np.random.Generator, given: Values) -> np.ndarray:
    """Packed natural values around the model's initial point, but as `given` where it has them."""
    natural, given = density.natural, _as_free(density, given)
    whole = natural.packing.positions(density.discrete)
    lower, upper = (end[whole] for end in bounds(natural))
    finite = np.isfinite(upper - lower)
    continuous = np.ones(density.size)
    continuous[density.packing.positions(density.discrete)] = 0
    for attempt in range(TRIES):
        # Should the first tries be impossible, later ones look both nearer and further.
        reach = 1.0 if attempt < 5 else 0.0 if attempt == 5 else 10 ** rng.uniform(-3, 1)
        jitter = reach * continuous * rng.uniform(-1, 1, density.size)
        vector = density.natural_start(density.start + jitter)
        if attempt < 3 or attempt > TRIES // 2:
            vector[whole[finite]] = rng.integers(lower[finite], upper[finite], endpoint=True)
        _overlay(density, vector, given)
        if not natural.impossible(vector):
            return vector
    raise density.no_start(vector)


def _as_free(density: PyMCDensity, given: Values) -> Values:
    """Values of a template's own variables, as those of the free ones that they follow from."""
    free, shown = density.natural.packing.shapes.keys(), set(density.layout.variables)
    if given.keys() <= free or free <= shown:
        return given
    usual = density.constrain(density.start[None])
    values = density.layout.to_free(usual | {name: value[None] for name, value in given.items()})
    return {name: values[name][0] for name in free if name in given or name not in shown}


def _overlay(density: PyMCDensity, vector: np.ndarray, given: Values) -> None:
    packing = density.natural.packing
    for name, value in given.items():
        if name not in packing.shapes:
            raise ModelError(
                f"init names {name!r}, but the free variables are {', '.join(packing.shapes)}."
            )
        if name in density.discrete and np.any(np.mod(value, 1)):
            raise ModelError(f"init gives {name} the value {value}, but it takes whole numbers.")
        vector[packing.slices[name]] = np.ravel(value)
