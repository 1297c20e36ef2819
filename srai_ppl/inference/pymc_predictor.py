"""Prediction for a plain `pm.Model`. Importing this module imports PyMC."""

from typing import Any

import numpy as np
import pytensor
from pymc.pytensorf import collect_default_updates, find_rng_nodes
from pytensor.graph import ancestors, graph_replace
from pytensor.tensor.random import shared_rng

from srai_ppl.data.limits import check_limit
from srai_ppl.data.values import one_of
from srai_ppl.density.base import Values
from srai_ppl.density.pymc.adapter import PyMCDensity
from srai_ppl.density.pymc.functions import build
from srai_ppl.density.pymc.memo import LOCK
from srai_ppl.density.pymc.packing import is_whole, tensor
from srai_ppl.errors import DataError, ModelError
from srai_ppl.results.draws import flat_draws
from srai_ppl.templates.base import Prediction


class PyMCPredictor:
    """PyMC would silently redraw a variable that the fit lacks, and match labels by position."""

    def __init__(self, model: Any, fit: Any) -> None:
        if not model.observed_RVs:
            raise ModelError("The model has no observed variable, so there is nothing to predict.")
        self.model, self.density, self.draws = model, PyMCDensity(model), flat_draws(fit)
        layout = self.density.layout
        for name, shape in self.density.natural.packing.shapes.items():
            if name not in self.draws or self.draws[name].shape[1:] != shape:
                raise ModelError(
                    f"The model needs {name} with the shape {shape}; the fit lacks it."
                )
            for dim in set(layout.dims.get(name, ())) & set(layout.coords):
                labels = fit["posterior"].coords.get(dim, layout.coords[dim])
                if not np.array_equal(labels, layout.coords[dim]):
                    raise ModelError(
                        f"The fit and the model label the dimension {dim} differently."
                    )
        self.count = len(self.draws[model.free_RVs[0].name])

    def predict(self, rng: np.random.Generator, data: Any) -> Prediction:
        """Draws of each observed variable."""
        layout = self.density.layout
        if data is None:
            check_limit("stored_values", self.count * sum(map(np.size, layout.observed.values())))
            values = self.density.draw_data(rng, self.draws)
            return values, dict(layout.dims), dict(layout.coords), {}
        given = {name: self._checked(name, data[name]) for name in _names(data)}
        lengths = {
            dim: length
            for name, value in given.items()
            for dim, length in zip(layout.dims.get(name, ()), value.shape, strict=False)
        }
        new = {self.model[name]: value for name, value in given.items()}
        new |= {self.model.dim_lengths[d]: n for d, n in lengths.items() if d in self.model.coords}
        fitted = {dim for rv in self.model.free_RVs for dim in layout.dims.get(rv.name, ())}
        coords = {d: v for d, v in layout.coords.items() if d in fitted or d not in lengths}
        return self._draw(rng, new), dict(layout.dims), coords, given

    def _checked(self, name: str, given: Any) -> np.ndarray:
        variable = self.model[one_of(name, [v.name for v in self.model.data_vars], "A key of data")]
        value = np.array(given)
        if value.dtype.kind not in "biuf" or not np.isfinite(value).all():
            raise DataError(f"{name} must be finite numbers.")
        if value.ndim != variable.ndim:
            raise DataError(f"{name} must have {variable.ndim} dimension(s), not {value.ndim}.")
        if is_whole(variable) and (value.astype(variable.dtype) != value).any():
            raise DataError(
                f"{name} holds whole numbers in the model, and its new values must too."
            )
        return value.astype(variable.dtype)

    def _draw(self, rng: np.random.Generator, new: dict[Any, Any]) -> Values:
        """On a copy of the graph, and in NumPy, which checks every index."""
        model = self.model
        inputs = {rv: rv.type() for rv in model.free_RVs}
        outputs = graph_replace([*map(tensor, model.observed_RVs)], inputs, strict=False)
        used = set(ancestors(outputs))
        swaps = {old: old.type.filter_variable(pytensor.shared(np.asarray(value, old.dtype)))
                 for old, value in new.items() if old in used}  # fmt: skip
        swaps |= {old: shared_rng(seed=int(rng.integers(2**63))) for old in find_rng_nodes(outputs)}
        outputs = graph_replace(outputs, swaps)
        updates = collect_default_updates(inputs=list(inputs.values()), outputs=outputs)
        rows = zip(*(self.draws[rv.name] for rv in inputs), strict=True)
        with LOCK, np.errstate(all="ignore"):
            draw = build(
                [*inputs.values()],
                outputs,
                "FAST_COMPILE",
                updates=updates,
                allow_input_downcast=True,
            )
            first = _first_draw(draw, next(rows))
            check_limit("stored_values", self.count * sum(map(np.size, first)))
            columns = zip(first, *(draw(*row) for row in rows), strict=True)
        return {rv.name: np.stack(c) for rv, c in zip(model.observed_RVs, columns, strict=True)}


def _names(data: Any) -> list[str]:
    if not hasattr(data, "keys"):
        raise DataError(f"data must be a dict of pm.Data by name, not {type(data).__name__}.")
    return list(data.keys())


def _first_draw(draw: Any, values: tuple[np.ndarray, ...]) -> list[np.ndarray]:
    try:
        return draw(*values)
    except (ValueError, IndexError, AssertionError) as error:
        raise DataError(
            f"The new data don't fit the model: {str(error).splitlines()[0]}. Give every pm.Data "
            "that has rows, keep indices in range, and let the observed variable take its length "
            "from the same dims, or from shape=x.shape."
        ) from None
