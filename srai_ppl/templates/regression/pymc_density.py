"""The density of a regression with a prior that only PyMC knows. Importing this imports PyMC."""

from typing import Any

from srai_ppl.density.base import Layout, Values
from srai_ppl.density.linear import natural
from srai_ppl.density.linear.model import LinearModel
from srai_ppl.density.linear.propriety import improper_labels
from srai_ppl.density.pymc.adapter import PyMCDensity
from srai_ppl.templates.regression.pymc_model import regression_model


class PyMCRegressionDensity(PyMCDensity):
    """Its pointwise likelihood is the template's: PyMC's has one term for a row of any weight."""

    def __init__(self, linear: LinearModel, layout: Layout) -> None:
        super().__init__(regression_model(linear, layout), layout, improper_labels(linear))
        self.linear = linear

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.linear, self.layout)

    def log_likelihood(self, values: Values, marginal: bool = False) -> Values:
        pointwise = natural.marginal_log_likelihood if marginal else natural.log_likelihood
        return {"y": pointwise(self.linear, values)}
