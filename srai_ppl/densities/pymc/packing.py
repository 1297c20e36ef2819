"""Named variables side by side in one flat vector."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt

from srai_ppl.densities.base import Values


def tensor(variable: Any) -> Any:
    """An ordinary tensor, also for a variable of `pymc.dims`."""
    return pt.as_tensor(variable, allow_xtensor_conversion=True)


def is_whole(variable: Any) -> bool:
    return np.dtype(variable.dtype).kind in "biu"


class Packing:
    """Where each symbolic variable lies in a vector of floats."""

    def __init__(self, variables: Mapping[str, Any], shapes: Sequence[tuple[int, ...]]) -> None:
        self.variables = dict(variables)
        self.shapes = dict(zip(variables, shapes, strict=True))
        self.slices: dict[str, slice] = {}
        self.size = 0
        for name, shape in self.shapes.items():
            self.slices[name] = slice(self.size, self.size + math.prod(shape))
            self.size += math.prod(shape)

    def positions(self, names: Iterable[str]) -> np.ndarray:
        return np.r_[(slice(0), *(self.slices[name] for name in names))].astype(np.int64)

    def views(self, vector: Any) -> dict[Any, Any]:
        """Each variable as an expression in the symbolic vector."""
        views = {}
        for name, variable in self.variables.items():
            where, shape = self.slices[name], self.shapes[name]
            view = vector[where] if shape else vector[where.start]
            view = view.reshape(shape) if len(shape) > 1 else pt.specify_shape(view, shape)
            views[variable] = variable.type.filter_variable(view.astype(variable.dtype))
        return views

    def join(self, values: Mapping[str, Any]) -> np.ndarray:
        """Values with any leading axes to vectors with the same leading axes."""
        parts = []
        for name, shape in self.shapes.items():
            value = np.asarray(values[name], dtype=float)
            parts.append(value.reshape(*value.shape[: value.ndim - len(shape)], math.prod(shape)))
        return np.concatenate(parts, axis=-1)

    def split(self, vectors: np.ndarray) -> Values:
        """The inverse of `join`. Whole-number variables come back as integers."""
        values = {}
        for name, shape in self.shapes.items():
            value = vectors[..., self.slices[name]].reshape(vectors.shape[:-1] + shape)
            values[name] = value.astype(np.int64) if is_whole(self.variables[name]) else value
        return values
