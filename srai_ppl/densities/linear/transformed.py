"""A regression that is Gaussian in a function of its response, as a lognormal one is in log y.

The two have one posterior, and the Gaussian's coefficients and effects integrate out.
"""

from dataclasses import replace

import numpy as np

from srai_ppl.densities.base import Values
from srai_ppl.model.cells import Cells
from srai_ppl.model.families.gaussian import Gaussian
from srai_ppl.model.specification import Specification, centred


def gaussian_form(model: Specification, constant: float) -> tuple[Specification, Cells] | None:
    """That Gaussian regression, if there is one. It keeps the likelihood's `constant`."""
    response = model.family.gaussian_response(model.rows)
    if response is None:
        return None
    model = replace(model, family=Gaussian("identity"), rows=model.rows._replace(y=response))
    factors = tuple(map(centred, model.factors, model.priors.centrings))
    cells = Cells.of(model.family, model.X, model.rows, factors)
    return None if cells.fits_exactly else (model, replace(cells, constant=constant))


class SameValues:
    """The way between two models that have the same variables."""

    def reduce(self, rng: np.random.Generator, values: Values) -> Values:
        return values

    def extend(self, start: Values) -> Values:
        return start
