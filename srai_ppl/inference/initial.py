"""Check the user's starting values."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from srai_ppl.data.values import as_numbers, one_of
from srai_ppl.densities.base import Density, Values
from srai_ppl.errors import ModelError
from srai_ppl.samplers.starts import start_point


def read_init(init: Any, density: Density, chains: int) -> tuple[Values, ...]:
    """One dict of values for each chain, or none at all."""
    if init is None:
        return ()
    given = [init] * chains if isinstance(init, Mapping) else init
    if not (isinstance(given, Sequence) and all(isinstance(item, Mapping) for item in given)):
        raise ModelError("init must be a dict of values by variable, or a list of such dicts.")
    if len(given) != chains:
        raise ModelError(f"init has {len(given)} dicts for {chains} chains. Give one for each.")
    return tuple(_checked(start, density) for start in given)


def _checked(start: Mapping[str, Any], density: Density) -> Values:
    centre = density.starts()[0]
    usual, values = density.constrain(centre[None]), {}
    for name, value in start.items():
        shape = usual[one_of(name, density.layout.variables, "A name in init")].shape[1:]
        if np.shape(value) not in ((), shape):
            raise ModelError(f"init gives {name} the shape {np.shape(value)}, but it has {shape}.")
        numbers = as_numbers(np.ravel(value), f"init[{name!r}]").reshape(np.shape(value))
        values[name] = np.broadcast_to(numbers, shape).copy()
    with np.errstate(all="ignore"):
        point = start_point(density, density, centre, values)
        if not np.isfinite(point.sum() + density.log_density(point[None])[0]):
            raise ModelError(f"The posterior density is zero at init={dict(start)!r}.")
    return values
