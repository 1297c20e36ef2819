"""The parts of a PyMC model that templates of units share. Importing this imports PyMC."""

from typing import Any

import numpy as np
import pymc as pm

from srai_ppl.densities.base import Layout
from srai_ppl.densities.conjugate.unit import separate
from srai_ppl.densities.units import Units
from srai_ppl.frontends.pymc_data import data_variable, response_variable
from srai_ppl.frontends.pymc_priors import prior_variable
from srai_ppl.frontends.units.conjugate_priors import JOINT_NORMAL
from srai_ppl.model.priors.prior import Prior


def conjugate_variables(priors: dict[str, Prior], layout: Layout) -> list[Any]:
    """Add the free variables of a `Conjugate` model to the current model."""
    dims = {name: layout.dims[name] or None for name in priors}
    first = next(iter(priors.values()))
    if first.name == "Dirichlet":
        shape = [len(layout.coords[dim]) for dim in layout.dims["p"]]
        return [pm.Dirichlet("p", np.broadcast_to(first["a"], shape).copy(), dims=dims["p"])]
    if first.name not in JOINT_NORMAL:
        return [prior_variable(name, prior, dims[name]) for name, prior in priors.items()]
    origin, parts = separate(first)
    sigma = prior_variable("sigma", parts["sigma"], dims["sigma"])
    if first.name == "NormalInverseGamma":
        return [pm.Normal("mu", origin, sigma * parts["mu"]["sigma"], dims=dims["mu"]), sigma]
    if dims["mu"] == dims["sigma"]:
        return [pm.Cauchy("mu", 0, sigma * first["scale"], dims=dims["mu"]), sigma]
    mu = pm.Flat("mu", dims="unit")
    pm.Potential("effect", pm.logp(pm.Cauchy.dist(0, sigma * first["scale"]), mu[0] - mu[1]))
    return [mu, sigma]


def observe(units: Units, layout: Layout, parameter: Any, sigma: Any = None) -> None:
    """Add the data and the observed variable y to the current model."""
    known = {
        name: data_variable(name, value, layout.dims[name])
        for name, value in layout.constants.items()
    }
    if "unit_index" in known:
        parameter = parameter[known["unit_index"]] if parameter.ndim else parameter
        sigma = sigma[known["unit_index"]] if sigma is not None and sigma.ndim else sigma
    options = {"observed": response_variable(layout), "dims": layout.dims["y"]}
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
