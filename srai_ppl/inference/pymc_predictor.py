"""Prediction for a plain `pm.Model`. Importing this module imports PyMC."""

from typing import Any

import numpy as np
import pytensor
from pymc.pytensorf import collect_default_updates, find_rng_nodes
from pytensor.graph import ancestors, graph_replace
from pytensor.tensor.random import shared_rng

from srai_ppl.data.limits import check_limit
from srai_ppl.data.values import one_of
from srai_ppl.densities.base import Values
from srai_ppl.densities.pymc.adapter import PyMCDensity
from srai_ppl.densities.pymc.functions import build
from srai_ppl.densities.pymc.memo import LOCK
from srai_ppl.densities.pymc.packing import is_whole, tensor
from srai_ppl.errors import DataError, ModelError
from srai_ppl.frontends.base import Prediction
from srai_ppl.results.draws import flat_draws

MISFIT = (
    "The new data don't fit the model: {}. Give every pm.Data that has rows, keep indices in "
    "range, and let the observed variable take its length from the same dims, or from "
    "shape=x.shape."
)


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
        self._refuse_broadcasting(given)
        lengths = self._lengths(given)
        fitted = {dim for rv in self.model.free_RVs for dim in layout.dims.get(rv.name, ())}
        coords = {d: v for d, v in layout.coords.items() if d in fitted or d not in lengths}
        return self._draw(rng, given, self.count), dict(layout.dims), coords, given

    def _lengths(self, given: Values) -> dict[str, int]:
        dims = self.density.layout.dims
        return {
            dim: length
            for name, value in given.items()
            for dim, length in zip(dims.get(name, ()), value.shape, strict=False)
        }

    def _refuse_broadcasting(self, given: Values) -> None:
        """One new row would be stretched to any fixed length, so the model must take several."""
        old = {name: self.model[name].get_value(borrow=True).shape for name in given}
        several = min({2, 3, 4, 5} - {n for shape in old.values() for n in shape}, default=6)
        shapes = {
            name: tuple(
                several if new == 1 != was else new
                for new, was in zip(value.shape, old[name], strict=True)
            )
            for name, value in given.items()
        }
        if any(shapes[name] != value.shape for name, value in given.items()):
            trial = {name: np.broadcast_to(value, shapes[name]) for name, value in given.items()}
            try:
                self._draw(np.random.default_rng(0), trial, 1)
            except DataError:
                raise DataError(MISFIT.format("it can't take a single row")) from None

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

    def _draw(self, rng: np.random.Generator, given: Values, count: int) -> Values:
        """On a copy of the graph, and in NumPy, which checks every index."""
        model, lengths = self.model, self._lengths(given)
        new: dict[Any, Any] = {model[name]: value for name, value in given.items()}
        new |= {model.dim_lengths[dim]: n for dim, n in lengths.items() if dim in model.coords}
        inputs = {rv: rv.type() for rv in model.free_RVs}
        outputs = graph_replace([*map(tensor, model.observed_RVs)], inputs, strict=False)
        used = set(ancestors(outputs))
        swaps = {old: old.type.filter_variable(pytensor.shared(np.asarray(value, old.dtype)))
                 for old, value in new.items() if old in used}  # fmt: skip
        swaps |= {old: shared_rng(seed=int(rng.integers(2**63))) for old in find_rng_nodes(outputs)}
        outputs = graph_replace(outputs, swaps)
        updates = collect_default_updates(inputs=list(inputs.values()), outputs=outputs)
        rows = zip(*(self.draws[rv.name][:count] for rv in inputs), strict=True)
        with LOCK, np.errstate(all="ignore"):
            draw = build(
                [*inputs.values()],
                outputs,
                "FAST_COMPILE",
                updates=updates,
                allow_input_downcast=True,
            )
            first = _first_draw(draw, next(rows))
            check_limit("stored_values", count * sum(map(np.size, first)))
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
        raise DataError(MISFIT.format(str(error).splitlines()[0])) from None
