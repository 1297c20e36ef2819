"""What a model adds to its draws: their deterministics, and their log density."""

from contextlib import suppress

import numpy as np
import xarray as xr

from srai_ppl.densities.base import Density, Values
from srai_ppl.densities.run import by_chain
from srai_ppl.execution.chunks import in_chunks
from srai_ppl.results.draws import SAMPLE_DIMS
from srai_ppl.results.tree import dataset

MOST_TERMS = 20_000_000  # draws × rows; beyond, the log density is taken at thinned draws
LEAST_DRAWS = 1000


def stand_in(density: Density, chains: int = 1, draws: int = 1) -> xr.Dataset:
    """One point repeated, with the names, shapes and labels of the model's posterior."""
    layout, point = density.layout, density.constrain(density.starts()[:1])
    repeated = {
        name: np.broadcast_to(point[name], (chains, draws, *point[name].shape[1:]))
        for name in layout.variables
    }
    return dataset(repeated, layout.dims, layout.coords)


def sampled_variables(density: Density) -> list[str]:
    """The free variables, unless a template's PyMC form has free variables of its own."""
    variables, free = density.layout.variables, density.free_shapes()
    return list(free if set(free) <= set(variables) else variables)


def with_deterministics(density: Density, posterior: xr.Dataset) -> xr.Dataset:
    """The draws, and whichever of the model's variables they lack but determine."""
    if not set(sampled_variables(density)) <= set(posterior.data_vars):
        return posterior
    layout, values = density.layout, _pooled(density, posterior)
    # Compiled code checks no index, so each whole-number variable's extremes are tried in NumPy.
    for array in map(values.__getitem__, density.discrete):
        ends = np.array([array.argmin(), array.argmax()]) // array[0].size
        density.log_density(density.unconstrain({k: v[ends] for k, v in values.items()}))
    if not (missing := [name for name in layout.variables if name not in posterior]):
        return posterior
    values, shape = density.with_derived(values), [posterior.sizes[dim] for dim in SAMPLE_DIMS]
    added = by_chain({name: values[name] for name in missing}, *shape)
    return posterior.assign(dataset(added, layout.dims, layout.coords))


def log_densities(density: Density, posterior: xr.Dataset) -> np.ndarray | None:
    """log p(y, θ) by chain and draw, on the natural scale. None if a free variable is lacking."""
    if not set(sampled_variables(density)) <= set(posterior.data_vars):
        return None
    rows = sum(map(np.size, density.layout.observed.values()))
    count = posterior.sizes["chain"] * posterior.sizes["draw"]
    thin = max(1, min(count * rows // MOST_TERMS, count // LEAST_DRAWS))
    posterior = posterior.isel(draw=slice(None, None, thin))
    values = _pooled(density, posterior)

    def some(part: slice) -> Values:
        chunk = {name: value[part] for name, value in values.items()}
        with np.errstate(all="ignore"), suppress(np.linalg.LinAlgError):
            return {"total": density.log_joint(density.layout.to_free(chunk))}
        return {"total": np.full(part.stop - part.start, np.nan)}

    shape = posterior.sizes["chain"], posterior.sizes["draw"]
    return in_chunks(some, shape[0] * shape[1], rows + density.size)["total"].reshape(shape)


def _pooled(density: Density, posterior: xr.Dataset) -> Values:
    """The model's variables, shaped (chain × draw, ...)."""
    arrays = (posterior[name] for name in density.layout.variables if name in posterior)
    return {str(array.name): array.values.reshape(-1, *array.shape[2:]) for array in arrays}
