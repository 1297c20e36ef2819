"""An engine's draws, with the model's names and data, as a DataTree."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from srai_ppl.data.limits import check_limit
from srai_ppl.densities.base import Density, Values
from srai_ppl.densities.run import Draws, by_chain
from srai_ppl.execution.chunks import in_chunks
from srai_ppl.frontends.base import data_groups
from srai_ppl.results.draws import MARGINAL, RESTATES
from srai_ppl.results.tree import dataset, tree


def assemble(
    density: Density, draws: Draws, log_likelihood: bool | str, log_prior: bool
) -> xr.DataTree:
    """The fit's groups. Its posterior holds every free variable of `to_pymc()`."""
    layout = density.layout
    posterior = {name: draws.values[name] for name in layout.variables}
    shape = next(iter(posterior.values())).shape[:2]
    groups = {"posterior": posterior, "sample_stats": draws.stats or _independent_stats(shape)}
    if draws.warmup:
        groups["warmup_posterior"] = {name: draws.warmup[name] for name in layout.variables}
    flat = {name: v.reshape(shape[0] * shape[1], *v.shape[2:]) for name, v in posterior.items()}
    if layout.restated:  # PyMC would silently draw a free variable that is absent from its prior
        free = layout.to_free(flat)
        posterior |= by_chain({name: free[name] for name in layout.restated}, *shape)
    if log_likelihood:
        pointwise = _pointwise(density, flat, marginal=log_likelihood == "marginal")
        groups["log_likelihood"] = by_chain(pointwise, *shape)
    if log_prior:
        groups["log_prior"] = by_chain(stated_priors(density, flat), *shape)
    datasets = {
        name: dataset(group, _fitting(layout.dims, group), layout.coords)
        for name, group in groups.items()
    }
    for name, original in layout.restated.items():
        datasets["posterior"].variables[name].attrs[RESTATES] = original
    if log_likelihood:
        datasets["log_likelihood"].attrs[MARGINAL] = int(log_likelihood == "marginal")
    return tree(datasets | data_groups(layout) | draws.groups, draws.attrs)


def _fitting(dims: Mapping[str, tuple[str, ...]], group: Values) -> dict[str, tuple[str, ...]]:
    """A joint log density has fewer axes than its variable: it keeps the leading ones."""
    return {name: dims[name][: group[name].ndim - 2] for name in group if name in dims}


def _independent_stats(shape: tuple[int, ...]) -> Values:
    return {"accepted": np.ones(shape)}


def stated_priors(density: Density, values: Values) -> Values:
    """The terms to power-scale: no population and no Jacobian (Kallioinen and others 2023)."""
    layout = density.layout
    stated_on = {original: name for name, original in layout.restated.items()}
    terms = {stated_on.get(name, name): v for name, v in density.log_prior(values).items()}
    top_level = {*layout.variables, *layout.restated} - set(layout.effects)
    return {name: term for name, term in terms.items() if name in top_level}


def _pointwise(density: Density, values: Values, marginal: bool) -> Values:
    count = len(next(iter(values.values())))

    def terms(part: slice) -> Values:
        found = density.log_likelihood({name: v[part] for name, v in values.items()}, marginal)
        check_limit("stored_values", count * sum(each[0].size for each in found.values()))
        return found

    return in_chunks(terms, count, sum(map(np.size, density.layout.observed.values())))
