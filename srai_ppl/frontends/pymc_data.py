"""A layout's labels and data in a `pm.Model`. Importing this module imports PyMC."""

from typing import Any

import numpy as np
import pymc as pm

from srai_ppl.densities.base import Layout


def new_model(layout: Layout) -> Any:
    """An empty model, also inside another's context."""
    return pm.Model(
        coords={name: list(labels) for name, labels in layout.coords.items()}, model=None
    )


def data_variable(name: str, value: np.ndarray, dims: tuple[str, ...]) -> Any:
    """`pm.Data`, also for whole numbers that would wrap around in its 32 bits."""
    if value.dtype.kind == "i" and value.max() > np.iinfo(np.int32).max:
        return pm.Data(name, value.astype(float), dims=dims).astype("int64")
    return pm.Data(name, value.copy(), dims=dims)
