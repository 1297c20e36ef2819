"""Where a chain starts, when the user has a say."""

import numpy as np

from srai_ppl.densities.base import Density, Target, Values


def start_point(
    density: Density, target: Target, point: np.ndarray, start: Values | None
) -> np.ndarray:
    """A point of `target`, moved to the user's values for the variables that `start` names."""
    if not start:
        return point
    axes: list[int] | slice = slice(None)
    if target is not density:
        position = {label: axis for axis, label in enumerate(density.labels())}
        axes = [position[label] for label in target.labels()]
    whole = density.starts()[0].copy()
    whole[axes] = point
    given = {name: value[None] for name, value in start.items()}
    return density.unconstrain(density.constrain(whole[None]) | given)[0][axes]
