"""From a fit, and perhaps its model, to the scorer of its rows."""

from typing import Any

import xarray as xr

from srai_ppl.errors import DataError
from srai_ppl.frontends.base import Template
from srai_ppl.frontends.predictors import predictor_for
from srai_ppl.frontends.regression.predictor import RegressionPredictor
from srai_ppl.inference.engines import density_of
from srai_ppl.inference.recognition import recognise, without_bambi
from srai_ppl.results.checks import require_same_data
from srai_ppl.validation.of_pymc import PyMCScorer
from srai_ppl.validation.of_regression import RegressionScorer
from srai_ppl.validation.of_units import ConjugateScorer, HierarchyScorer, PlugInScorer
from srai_ppl.validation.scorer import Scorer

UNIT_SCORERS = {
    "Conjugate": ConjugateScorer,
    "Hierarchical": HierarchyScorer,
    "EmpiricalBayes": PlugInScorer,
}


def scorer_of(fit: xr.DataTree, model: Any = None) -> Scorer:
    """A template's fit needs no model."""
    # A marginal log-likelihood would change how the fitted rows are read.
    fit = fit.drop_nodes("log_likelihood", errors="ignore")
    if model is not None and not isinstance(model, Template):
        model = without_bambi(model)
        density = recognise(model)[0] or density_of(model)
        require_same_data(fit, density.layout.observed)
        return PyMCScorer(fit, model, density)
    if model is not None:
        require_same_data(fit, model.layout.observed)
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
