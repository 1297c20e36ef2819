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
from srai_ppl.model.predictors import Predictor
from srai_ppl.model.specification import Specification


def regression_model(model: Specification, layout: Layout) -> Any:
    """The model, with the posterior's variables by name and `y` observed."""
    family, rough = model.family, RoughFit(model)
    only = Predictor("", model.X, model.terms, model.factors, model.rows.offset)
    predictors = model.predictors or (only,)
    with new_model(layout) as pymc_model:
        data = {
            name: data_variable(name, v, layout.dims[name]) for name, v in layout.constants.items()
        }
        y = response_variable(layout)
        if model.has_cutpoints:
            betas = [variables.coefficients(model, rough) if model.terms else None]
            extras = [variables.cutpoints(model.priors, rough, betas[0])]
        else:
            extras = [variables.extra(each, own) for each, own in model.extra_priors()]
            scale = extras[0] if extras else None
            betas = [
                variables.coefficients(model, rough, scale, k) if each.X.shape[1] else None
                for k, each in enumerate(predictors)
            ]
        priors = model.priors
        effects = {}
        for own in zip(model.factors, priors.sds, priors.lkj, priors.centrings, strict=True):
            name = own[0].name
            effects[name] = variables.group_effects(rough, *own, layout.dims[f"{name}_effect"])
        pairs = zip(predictors, betas, strict=True)
        etas = [_linear_predictor(each, beta, effects, data, y.shape[0]) for each, beta in pairs]
        family.observe(etas if len(etas) > 1 else etas[0], extras, data | {"codes": model.codes}, y)
    return pymc_model


def _linear_predictor(
    predictor: Predictor, beta: Any, effects: dict[str, Any], data: dict[str, Any], rows: Any
) -> Any:
    """Shaped (rows,), or (rows, categories)."""
    prefix, count = predictor.prefix, len(predictor.categories)

    def by_row(column: Any) -> Any:
        return column[:, None] if count else column

    parts = [] if beta is None else [pt.dot(data[f"{prefix}X"], beta)]
    parts += [by_row(data[f"{prefix}offset"])] if f"{prefix}offset" in data else []
    parts += [pt.log(data["exposure"])] if "exposure" in data and not prefix else []
    for factor in predictor.factors:
        index, design = data[f"{factor.name}_index"], data[f"{factor.name}_design"]
        effect = effects[factor.name]
        if count:
            effect = effect.reshape((len(factor.levels), len(factor.terms), count))
        if factor.shares_sd:
            own = effect[0] if predictor.spread is None else pt.dot(effect[0], predictor.spread.T)
            parts.append(pt.dot(design, own))
        else:
            parts += [effect[:, t][index] * by_row(design[:, t]) for t in range(len(factor.terms))]
    return sum(parts[1:], parts[0]) if parts else pt.zeros((rows,))
