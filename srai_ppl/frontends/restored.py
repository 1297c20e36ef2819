"""From a fit back to the whole template that was fitted: its rows, its bases and its priors."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from srai_ppl.data.design import Recipe
from srai_ppl.data.expressions import label_of
from srai_ppl.densities.units import Units
from srai_ppl.errors import NotApplicable
from srai_ppl.frontends.base import Template
from srai_ppl.frontends.conjugate import Conjugate
from srai_ppl.frontends.empirical_bayes import EmpiricalBayes
from srai_ppl.frontends.hierarchical import Hierarchical
from srai_ppl.frontends.predictors import predictor_for, read_declaration
from srai_ppl.frontends.regression import Regression
from srai_ppl.frontends.regression.columns import kept_columns
from srai_ppl.frontends.regression.predictor import RegressionPredictor
from srai_ppl.frontends.saved_priors import priors_from_json
from srai_ppl.frontends.units.data import SIZED_BY


def restored_model(fit: xr.DataTree) -> Template:
    """The same data give the same defaults, so a fit holds only the priors that were stated."""
    predictor, declaration = predictor_for(fit), read_declaration(fit.attrs["model"])
    if declaration["template"] == "EmpiricalBayes":
        assert not isinstance(predictor, RegressionPredictor)
        return _empirical_bayes(predictor.units, "sigma" in declaration["hyperparameters"])
    if "priors" not in declaration:
        raise NotApplicable("the fit was saved without its priors, so its model is needed too")
    stated = priors_from_json(declaration["priors"])
    if isinstance(predictor, RegressionPredictor):
        return _regression(fit, predictor, declaration["columns"], stated)
    model: Any = object.__new__(Hierarchical if predictor.is_hierarchy else Conjugate)
    model._adopt(predictor.units, sized=declaration["usual_size"] != 1)
    return model._state(stated or None)


def role_columns(fit: xr.DataTree) -> dict[str, np.ndarray]:
    """A regression's trials, weights and so on, by role."""
    roles = read_declaration(fit.attrs["model"])["columns"]
    return {role: fit["constant_data"][role].values for role in roles}


def fitted_response(fit: xr.DataTree, recipe: Recipe) -> np.ndarray:
    """A regression's response as its family takes it, with levels counted from 0."""
    y, codes = fit["observed_data"]["y"].values, recipe.response_codes
    return (y if codes is None else pd.Index(codes).get_indexer(y)).astype(float)


def _empirical_bayes(units: Units, estimates_sigma: bool) -> EmpiricalBayes:
    size = SIZED_BY[units.family]
    sizes = {} if estimates_sigma else {size: getattr(units, size)}
    groups = pd.Categorical.from_codes(units.codes, units.levels)
    return EmpiricalBayes(
        units.y, units.family, None if units.row_dim == "unit" else groups, **sizes
    )


def _regression(
    fit: xr.DataTree, predictor: RegressionPredictor, roles: dict[str, str], stated: dict[str, Any]
) -> Regression:
    y, given = fitted_response(fit, predictor.recipe), role_columns(fit)
    response = label_of(predictor.formulas[0].response)
    # With the response, no row is wholly empty, even in a model without predictors.
    columns = {response: y.reshape(len(y), -1)[:, 0]}
    table = pd.DataFrame(columns | kept_columns(fit, predictor.predictor_columns))
    designs = {
        name: replace(recipe.apply(table), y=y, columns=given)
        for name, recipe in predictor.recipes.items()
    }
    first, *others = (recipe.formula for recipe in predictor.recipes.values())
    pairs = zip(predictor.parameters, others, strict=True)
    formulas = (first, *(f"{name} ~{text.partition('~')[2]}" for name, text in pairs))
    model = object.__new__(Regression)
    model._set(formula=first, formulas=formulas, data=table)
    model._adopt(predictor.plain_family, designs, roles)
    model._hold(stated)
    return model
