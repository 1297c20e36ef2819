"""A layout's labels and data in a `pm.Model`. Importing this module imports PyMC."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor

from srai_ppl.densities.base import Layout


def new_model(layout: Layout) -> Any:
    """An empty model, also inside another's context."""
    return pm.Model(
        coords={name: list(labels) for name, labels in layout.coords.items()}, model=None
    )


def data_variable(name: str, value: np.ndarray, dims: tuple[str, ...]) -> Any:
    """A `pm.Data` of the type that a fit stores. PyMC's own wraps whole numbers to 32 bits."""
    model, variable = pm.modelcontext(None), pytensor.shared(value.copy(), name)
    for axis, dim in enumerate(dims):
        if dim not in model.coords:
            model.add_coord(dim, length=variable.shape[axis])
    model.register_data_var(variable, dims=dims)
    return variable


def response_variable(layout: Layout) -> Any:
    """`y_data`, in floats, because `observed=` takes whole numbers through 32 bits too."""
    return data_variable("y_data", layout.observed["y"].astype(float), layout.dims["y"])
