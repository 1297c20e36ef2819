"""The parts of a PyMC model that templates of units share. Importing this imports PyMC."""

from typing import Any

import numpy as np
import pymc as pm

from srai_ppl.density.base import Layout
from srai_ppl.density.units import Units


def new_model(layout: Layout) -> Any:
    """An empty model, also inside another's context."""
    return pm.Model(
        coords={name: list(labels) for name, labels in layout.coords.items()}, model=None
    )


def observe(units: Units, layout: Layout, parameter: Any, sigma: Any = None) -> None:
    """Add the data and the observed variable y to the current model."""
    known = {
        name: _data(name, value, layout.dims[name]) for name, value in layout.constants.items()
    }
    if "unit_index" in known:
        parameter = parameter[known["unit_index"]] if parameter.ndim else parameter
        sigma = sigma[known["unit_index"]] if sigma is not None and sigma.ndim else sigma
    dims = layout.dims["y"]
    options = {"observed": _data("y_data", layout.observed["y"], dims), "dims": dims}
    if units.family == "normal":
        pm.Normal("y", parameter, known.get("sigma", sigma), **options)
    elif units.family == "binomial":
        pm.Binomial("y", known["trials"], parameter, **options)
    elif units.family == "multinomial":
        pm.Multinomial("y", known["trials"], parameter, **options)
    elif units.family == "poisson":
        pm.Poisson("y", known["exposure"] * parameter, **options)
    else:
        pm.Exponential("y", parameter, **options)


def _data(name: str, value: np.ndarray, dims: tuple[str, ...]) -> Any:
    # pm.Data would wrap larger whole numbers around, since it stores them in 32 bits.
    if value.dtype.kind == "i" and value.max() > np.iinfo(np.int32).max:
        return pm.Data(name, value.astype(float), dims=dims).astype("int64")
    return pm.Data(name, value.copy(), dims=dims)
