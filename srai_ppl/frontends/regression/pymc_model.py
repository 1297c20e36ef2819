"""A regression as an ordinary `pm.Model`. Importing this module imports PyMC.

This is the model's second statement, written from the mathematics. It shares no density with the
hand-written engines, which is what makes PyMC's answer a check on theirs.
"""

from typing import Any

import pytensor.tensor as pt

from srai_ppl.densities.base import Layout
from srai_ppl.frontends.pymc_data import data_variable, new_model, response_variable
from srai_ppl.frontends.regression import pymc_variables as variables
from srai_ppl.frontends.regression.pymc_geometry import RoughFit
from srai_ppl.model.specification import Specification


def regression_model(model: Specification, layout: Layout) -> Any:
    """The model, with the posterior's variables by name and `y` observed."""
    family, rough = model.family, RoughFit(model)
    with new_model(layout) as pymc_model:
        data = {
            name: data_variable(name, v, layout.dims[name]) for name, v in layout.constants.items()
        }
        y = response_variable(layout)
        if model.has_cutpoints:
            beta = variables.coefficients(model, rough) if model.terms else None
            extras = [variables.cutpoints(model.priors, rough, beta)]
        else:
            extras = [variables.positive(each.name, own) for each, own in model.extra_priors()]
            beta = variables.coefficients(model, rough, *extras[:1]) if model.terms else None

        parts = [] if beta is None else [pt.dot(data["X"], beta)]
        parts += [data["offset"]] if "offset" in data else []
        parts += [pt.log(data["exposure"])] if "exposure" in data else []
        priors = model.priors
        for factor, sds, lkj, centring in zip(
            model.factors, priors.sds, priors.lkj, priors.centrings, strict=True
        ):
            by_level = layout.dims[f"{factor.name}_effect"]
            effect = variables.group_effects(rough, factor, sds, lkj, centring, by_level)
            index, design = data[f"{factor.name}_index"], data[f"{factor.name}_design"]
            if factor.shares_sd:
                parts.append(pt.dot(design, effect[0]))
            else:
                parts += [effect[:, t][index] * design[:, t] for t in range(len(factor.terms))]
        eta = sum(parts[1:], parts[0]) if parts else pt.zeros(y.shape)
        family.observe(eta, extras, data | {"codes": model.codes}, y)
    return pymc_model
