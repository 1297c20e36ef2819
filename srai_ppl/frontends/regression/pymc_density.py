"""The density of a regression with a prior that only PyMC knows. Importing this imports PyMC."""

from typing import Any

import numpy as np

from srai_ppl.densities.base import Layout, Values
from srai_ppl.densities.linear import natural
from srai_ppl.densities.linear.propriety import improper_labels
from srai_ppl.densities.pymc.adapter import PyMCDensity
from srai_ppl.frontends.regression.pymc_model import regression_model
from srai_ppl.model.cells import Cells
from srai_ppl.model.dispersion import has_fixed_variance, overdispersion_at_peak
from srai_ppl.model.glm import Likelihood
from srai_ppl.model.specification import Specification


class PyMCRegressionDensity(PyMCDensity):
    """Its pointwise likelihood is the template's: PyMC's has one term for a row of any weight."""

    def __init__(self, linear: Specification, layout: Layout) -> None:
        super().__init__(regression_model(linear, layout), layout, improper_labels(linear))
        self.linear = linear

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.linear, self.layout)

    def cautions(self) -> list[str]:
        model = self.linear
        if model.factors or not has_fixed_variance(model.family, model.rows):
            return super().cautions()
        cells = Cells.of(model.family, model.X, model.rows)
        # A faint ridge gives collinear columns a basis too.
        sizes = np.linalg.norm(cells.triangle, axis=0)
        ridge = np.diag(1e-6 * np.where(sizes > 0, sizes, 1))[:-1]
        found = overdispersion_at_peak(Likelihood(cells, ridge), model.X, model.rows)
        return super().cautions() + found

    def log_likelihood(self, values: Values, marginal: bool = False) -> Values:
        pointwise = natural.marginal_log_likelihood if marginal else natural.log_likelihood
        return {"y": pointwise(self.linear, values)}
