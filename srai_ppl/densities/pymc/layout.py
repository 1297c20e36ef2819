"""A model's names, dimensions and labels."""

from typing import Any

import numpy as np
import pandas as pd

from srai_ppl.densities.base import Layout, Values
from srai_ppl.densities.pymc.effects import group_effects
from srai_ppl.densities.pymc.natural import holders
from srai_ppl.densities.pymc.packing import Packing
from srai_ppl.results.labels import cell_labels


def layout_of(model: Any, observed: Values, constants: Values) -> Layout:
    dims = {
        name: tuple(dim or f"{name}_dim_{axis}" for axis, dim in enumerate(own))
        for name, own in model.named_vars_to_dims.items()
    }
    copied = {
        holder.name for name, y in observed.items() for holder in holders(model, name, y, constants)
    }
    return Layout(
        dims=dims,
        variables=tuple(variable.name for variable in model.free_RVs + model.deterministics),
        coords={dim: _labels(own) for dim, own in model.coords.items() if own is not None},
        observed=observed,
        constants={name: v for name, v in constants.items() if name not in copied},
        effects=group_effects(model),
    )


def _labels(levels: tuple[Any, ...]) -> np.ndarray:
    return pd.Index(levels, tupleize_cols=False).to_numpy()


def axis_labels(model: Any, packing: Packing, layout: Layout) -> list[str]:
    """Such as `log(sigma[a])`, for each unconstrained number."""
    labels = []
    for rv, shape in zip(model.free_RVs, packing.shapes.values(), strict=True):
        dims = layout.dims.get(rv.name, ())
        levels = [layout.coords.get(dim, ()) for dim in dims] if len(dims) == len(shape) else []
        if tuple(map(len, levels)) != shape:
            levels = [range(length) for length in shape]
        transform = model.rvs_to_transforms[rv]
        for label in cell_labels(rv.name, levels):
            labels.append(f"{transform.name}({label})" if transform else label)
    return labels
