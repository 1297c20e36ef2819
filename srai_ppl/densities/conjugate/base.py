"""What every model of independent units shares."""

from collections.abc import Callable
from typing import Any

import numpy as np

from srai_ppl.densities.base import Density, Exact, Geometry, Layout, Values
from srai_ppl.densities.conjugate.closed import Closed
from srai_ppl.densities.units import Units
from srai_ppl.errors import NotApplicable

LARGEST_HESSIAN = 600


class UnitsDensity(Density):
    """What follows from the rows alone, whatever the priors."""

    closed: Closed | None = None

    def __init__(self, units: Units, layout: Layout, build: Callable[[], Any]) -> None:
        self.units, self.layout, self.build = units, layout, build

    @property
    def has_cheap_hessian(self) -> bool:
        return self.size <= LARGEST_HESSIAN

    def geometry(self) -> Geometry:
        return Geometry(has_independent_units=True)

    def shaped(self, values: Values) -> Values:
        """Arrays with an axis for the units, in the model's own order of names and shapes."""
        pairs = zip(self.layout.variables, values.values(), strict=True)
        return {name: value if self.units.dims else value[:, 0] for name, value in pairs}

    def log_likelihood(self, values: Values, marginal: bool = False) -> Values:
        if marginal:
            raise NotApplicable(
                "log_likelihood='marginal' is for a hierarchy. Use log_likelihood=True."
            )
        return {"y": self.units.log_likelihood(*(values[name] for name in self.layout.variables))}

    def draw_data(self, rng: np.random.Generator, values: Values) -> Values:
        return {"y": self.units.draw(rng, *(values[name] for name in self.layout.variables))}

    def exact(self) -> Exact:
        if self.closed is None:
            raise NotApplicable("its prior is not conjugate, so its posterior has no closed form")
        evidence = None if self.improper else float(self.closed.log_marginal)
        return Exact(self.closed.description, self._draw_closed, evidence)

    def _draw_closed(self, rng: np.random.Generator, count: int) -> Values:
        assert self.closed is not None
        return self.shaped(self.closed.draw(rng, count))

    def to_pymc(self) -> Any:
        return self.build()
