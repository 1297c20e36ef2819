"""Prediction for a plain `pm.Model`. Importing this module imports PyMC."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pytensor
from pymc.pytensorf import collect_default_updates, find_rng_nodes
from pytensor.graph import ancestors, clone_replace, graph_replace, rewrite_graph
from pytensor.graph.type import HasShape
from pytensor.tensor.random import shared_rng

from srai_ppl.data.limits import check_limit
from srai_ppl.data.values import one_of
from srai_ppl.densities.base import Values
from srai_ppl.densities.pymc.adapter import PyMCDensity
from srai_ppl.densities.pymc.functions import build, is_dense
from srai_ppl.densities.pymc.loops import has_loop
from srai_ppl.densities.pymc.memo import LOCK
from srai_ppl.densities.pymc.natural import holders
from srai_ppl.densities.pymc.packing import is_whole, tensor
from srai_ppl.densities.pymc.simulation import draw_at_once
from srai_ppl.errors import DataError, ModelError, NotApplicable
from srai_ppl.frontends.base import Prediction
from srai_ppl.inference.pymc_rows import Changed, NewRows
from srai_ppl.inference.recognition import recognise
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
        self.model, self.draws, self.reading = model, flat_draws(fit), recognise(model)[0]
        self.density = self.reading or PyMCDensity(model)
        layout = self.density.layout
        for name, shape in self.density.free_shapes().items():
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
        self.current = {v.name: np.asarray(v.get_value()) for v in model.data_vars if is_dense(v)}
        self.fitted = _fitted_data(model, layout.observed, self.current, fit)
        self.count = len(self.draws[model.free_RVs[0].name])

    def predict(self, rng: np.random.Generator, data: Any) -> Prediction:
        """Draws of each observed variable."""
        layout = self.density.layout
        if data is None:
            check_limit("stored_values", self.count * sum(map(np.size, layout.observed.values())))
            if all(np.array_equal(self.fitted[name], now) for name, now in self.current.items()):
                values = self.density.draw_data(rng, self.draws)
            else:
                values = self._draw(rng, {}, self.count)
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
        model = self.model
        inputs = {rv: rv.type() for rv in model.free_RVs}
        outputs = graph_replace([*map(tensor, model.observed_RVs)], inputs, strict=False)
        generators = {v: shared_rng(seed=int(rng.integers(2**63))) for v in find_rng_nodes(outputs)}
        outputs = self._at_new_rows([*inputs.values()], graph_replace(outputs, generators), given)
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
            if self.reading or has_loop(outputs):
                with suppress(NotApplicable):
                    free = {symbol: self.draws[rv.name][:count] for rv, symbol in inputs.items()}
                    drawn = draw_at_once(rng, outputs, {}, free)
                    return dict(zip(self.density.layout.observed, drawn, strict=True))
            columns = zip(first, *(draw(*row) for row in rows), strict=True)
        return {rv.name: np.stack(c) for rv, c in zip(model.observed_RVs, columns, strict=True)}

    def _at_new_rows(self, inputs: list[Any], outputs: list[Any], given: Values) -> list[Any]:
        """The graph at the new data, with summaries of the rows at their fitted values."""
        model = self.model
        fitted, new = self._by_variable(self.fitted), self._by_variable(self.current | given)
        used = set(ancestors(outputs))
        moved = [v for v in fitted if v in used and not np.array_equal(fitted[v], new[v])]
        before = {v: _shared_like(v, fitted[v]) for v in moved}
        swaps = {v: v.type.filter_variable(shared) for v, shared in before.items()}
        outputs = rewrite_graph(clone_replace(outputs, swaps), include=("lower_xtensor",))
        arrays = [v for v in ancestors(outputs) if isinstance(v.type, HasShape)]
        with LOCK, np.errstate(all="ignore"):
            evaluate = build(inputs, arrays, "FAST_COMPILE", allow_input_downcast=True)
            found = _first_draw(evaluate, tuple(self.draws[rv.name][0] for rv in model.free_RVs))
        shapes = {v: np.shape(value) for v, value in zip(arrays, found, strict=True)}
        observed = [shapes[output] for output in outputs]
        resized = {
            was for v in moved for was, now in zip(fitted[v].shape, new[v].shape, strict=True)
            if was != now
        }  # fmt: skip
        lengths = resized & {n for shape in observed for n in shape}
        lengths = lengths or {shape[0] for shape in observed if shape}
        data = {
            before[v]: Changed(
                _shared_like(v, new[v]),
                _row_axis(fitted[v].shape, lengths),
                is_length=v not in model.data_vars,
            )
            for v in moved
        }
        return NewRows(shapes, lengths).rebuild(outputs, data)

    def _by_variable(self, data: Values) -> dict[Any, np.ndarray]:
        """The data, and the lengths that they give to dimensions."""
        model = self.model
        # Data that are as the model holds them must not undo a length that others have changed.
        changed = {k: v for k, v in data.items() if v.shape != self.current[k].shape}
        lengths = self._lengths(self.current) | self._lengths(changed)
        by_dim = {
            model.dim_lengths[d]: np.array(n) for d, n in lengths.items() if d in model.coords
        }
        return by_dim | {model[name]: value for name, value in data.items()}


def _fitted_data(
    model: Any, observed: Mapping[str, np.ndarray], current: Values, fit: Any
) -> Values:
    """Each `pm.Data` as the fit recorded it, since `pm.set_data` may have changed the model's."""
    groups = [fit[name] for name in ("constant_data", "observed_data") if name in fit.children]
    recorded = {str(name): v.values for group in groups for name, v in group.data_vars.items()}
    for name in observed.keys() & recorded.keys():
        recorded |= {
            holder.name: recorded[name] for holder in holders(model, name, observed[name], current)
        }
    return {
        name: recorded[name].reshape(())
        if name in recorded and not now.ndim
        else recorded.get(name, now)
        for name, now in current.items()
    }


def _shared_like(variable: Any, value: np.ndarray) -> Any:
    return pytensor.shared(np.asarray(value, variable.dtype))


def _row_axis(shape: tuple[int, ...], lengths: set[int]) -> frozenset[int]:
    """The first axis that is as long as an observed variable, or else the first of all."""
    return frozenset(sorted(range(len(shape)), key=lambda axis: shape[axis] not in lengths)[:1])


def _names(data: Any) -> list[str]:
    if not hasattr(data, "keys"):
        raise DataError(f"data must be a dict of pm.Data by name, not {type(data).__name__}.")
    return list(data.keys())


def _first_draw(draw: Any, values: tuple[np.ndarray, ...]) -> list[np.ndarray]:
    try:
        return draw(*values)
    except (ValueError, IndexError, AssertionError) as error:
        raise DataError(MISFIT.format(str(error).splitlines()[0])) from None
