"""The rows of a `pm.Model`'s fit: the terms of every observed variable, one after another."""

from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from srai_ppl.densities.base import Density, Values
from srai_ppl.errors import DataError, ModelError
from srai_ppl.inference.engines import density_of
from srai_ppl.validation.folds import Folds
from srai_ppl.validation.scorer import Response, Scorer


class PyMCScorer(Scorer):
    def __init__(self, fit: xr.DataTree, model: Any, density: Density) -> None:
        super().__init__(fit, model)
        self.density, observed = density, density.layout.observed
        if not observed:
            raise ModelError("This model has no observed variable, so it has no rows to score.")
        for name, shape in density.free_shapes().items():
            if name not in self.draws or self.draws[name].shape[1:] != shape:
                raise DataError(f"The fit is not of this model: it lacks {name}, shaped {shape}.")
        terms = density.log_likelihood({name: v[:1] for name, v in self.draws.items()})
        self.sizes = {name: terms[name].size for name in observed}
        # A multivariate row has one term, and its first element stands for it.
        y = self._by_row({name: np.asarray(v, float)[None] for name, v in observed.items()})[0]
        is_whole = [model[name].dtype.startswith(("int", "uint", "bool")) for name in observed]
        is_probability = np.repeat(is_whole, list(self.sizes.values()))
        self.response = Response(", ".join(observed), y, np.ones(len(y)), is_probability)

    def _by_row(self, values: Values) -> np.ndarray:
        sizes = self.sizes.items()
        return np.hstack([values[k].reshape(len(values[k]), size, -1)[..., 0] for k, size in sizes])

    def log_likelihood(self, values: Values, rows: np.ndarray) -> np.ndarray:
        return self._by_row(self.density.log_likelihood(values))[:, rows]

    def width(self, folds: Folds) -> int:
        return len(self.response.y)

    def replicate(self, rng: np.random.Generator, values: Values, rows: np.ndarray) -> np.ndarray:
        return self._by_row(self._on_its_graph.draw_data(rng, values))[:, rows]

    @cached_property
    def _on_its_graph(self) -> Density:
        return density_of(self.model)

    def without(self, fold: Folds) -> Any:
        """The model with a potential that takes the fold's terms away again."""
        import pymc as pm
        import pytensor.tensor as pt
        from pymc.model.fgraph import clone_model

        with clone_model(self.model) as other:
            observed = [other[name] for name in self.sizes]
            terms = pt.concatenate([pm.logp(v, other.rvs_to_values[v]).ravel() for v in observed])
            pm.Potential("left_out", -terms[pm.Data("left_out_rows", fold.rows)].sum())
        return other

    def column(self, name: str) -> Any:
        values = self.density.layout.constants.get(name)
        return values if values is not None and values.shape == self.response.y.shape else None
