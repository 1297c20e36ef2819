"""From a fit, and perhaps its model, to the scorer of its rows."""

from typing import Any

import numpy as np
import xarray as xr

from srai_ppl.errors import DataError, ModelError
from srai_ppl.frontends.base import Template
from srai_ppl.frontends.predictors import predictor_for
from srai_ppl.frontends.regression.predictor import RegressionPredictor
from srai_ppl.inference.engines import density_of
from srai_ppl.inference.recognition import recognise, without_bambi
from srai_ppl.results.draws import SAMPLE_DIMS
from srai_ppl.validation.of_pymc import PyMCScorer
from srai_ppl.validation.of_regression import RegressionScorer
from srai_ppl.validation.of_units import ConjugateScorer, HierarchyScorer, PlugInScorer
from srai_ppl.validation.scorer import Scorer

UNIT_SCORERS = {
    "Conjugate": ConjugateScorer,
    "Hierarchical": HierarchyScorer,
    "EmpiricalBayes": PlugInScorer,
}


def require_posterior(fit: object, verb: str) -> None:
    if not isinstance(fit, xr.DataTree):
        raise ModelError(f"{verb} needs a fit, from sp.fit or sp.load, not {type(fit).__name__}.")
    if "posterior" not in fit.children:
        raise ModelError(f"{verb} needs a fit with a posterior, and this has {list(fit.children)}.")
    if not all(fit["posterior"].sizes.get(dim) for dim in SAMPLE_DIMS):
        raise ModelError(f"{verb} needs chains and draws. To select one, use a list: chain=[0].")


def scorer_of(fit: xr.DataTree, model: Any = None) -> Scorer:
    """A template's fit needs no model."""
    # A marginal log-likelihood would change how the fitted rows are read.
    fit = fit.drop_nodes("log_likelihood", errors="ignore")
    if model is not None and not isinstance(model, Template):
        model = without_bambi(model)
        density = recognise(model)[0] or density_of(model)
        _require_same_data(fit, density.layout.observed)
        return PyMCScorer(fit, model, density)
    if model is not None:
        _require_same_data(fit, model.layout.observed)
        fit.attrs = {"model": model.declaration(), **fit.attrs}
    if "model" in fit.attrs and "observed_data" not in fit.children:
        raise DataError(
            "This fit doesn't hold its rows, as one to a Dask DataFrame doesn't. Fit "
            "data.compute(), or a sample."
        )
    predictor = predictor_for(fit)
    if isinstance(predictor, RegressionPredictor):
        return RegressionScorer(fit, predictor, model)
    return UNIT_SCORERS[predictor.declaration["template"]](fit, predictor, model)


def _require_same_data(fit: xr.DataTree, observed: Any) -> None:
    seen = fit["observed_data"] if "observed_data" in fit.children else {}
    for name, values in observed.items():
        if name in seen and not np.array_equal(seen[name], values):
            raise DataError(f"The fit is not of this model: its {name} holds other data.")
