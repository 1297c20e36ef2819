"""A Bambi model as a `pm.Model` whose variables mean what they do in Bambi's own results."""

from copy import copy
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt


def from_bambi(given: Any) -> Any:
    """A new `pm.Model`, so that the user's stays as it is.

    Bambi centres the predictors, and corrects the intercept's draws afterwards. Here the free
    variable is `Intercept_centered`, and `Intercept` is a deterministic. Like Bambi's own results,
    it leaves out the response's parameters in every row, such as `mu`.
    """
    built = copy(given)
    built.build()
    model = built.backend.model
    for name, component in built.backend.distributional_components.items():
        parameter = component.component
        model.deterministics.remove(model[parameter.alias or name])
        if component.design_matrix_without_intercept is not None:
            slopes = [model[term.alias or term.name] for term in parameter.common_terms.values()]
            intercept = parameter.intercept_term.alias or parameter.intercept_term.name
            means = np.asarray(component.design_matrix_without_intercept).mean(axis=0)
            _uncentre(model, intercept, slopes, means)
    return model


def _uncentre(model: Any, name: str, slopes: list[Any], means: np.ndarray) -> None:
    centred, dims = model.named_vars.pop(name), model.named_vars_to_dims.pop(name, None)
    value = model.rvs_to_values[centred]
    centred.name = f"{name}_centered"
    value.name = centred.name + value.name.removeprefix(name)
    model.add_named_variable(centred, dims)
    slopes = [slope if slope.ndim > centred.ndim else slope[None] for slope in slopes]
    pm.Deterministic(name, centred - pt.dot(means, pt.concatenate(slopes)), model, dims)
