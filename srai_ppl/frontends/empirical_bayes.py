"""Units whose population is estimated from the data, and then taken as known."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from srai_ppl.alerts import warn
from srai_ppl.densities.base import Density
from srai_ppl.densities.conjugate.closed import closed_form
from srai_ppl.densities.conjugate.unit import Unit, split_units
from srai_ppl.densities.hierarchy.plug_in import (
    POOLING,
    PlugInDensity,
    PooledDensity,
    Population,
    best_population,
)
from srai_ppl.densities.hierarchy.whole import MARGINALS
from srai_ppl.densities.units import Units
from srai_ppl.errors import ModelWarning
from srai_ppl.execution.seeds import Seed
from srai_ppl.frontends.hierarchical import POPULATIONS, Hierarchical
from srai_ppl.frontends.units.base import UnitTemplate
from srai_ppl.model.priors.prior import Prior, PriorLike


class EmpiricalBayes(UnitTemplate):
    """The model of `Hierarchical`, with the hyperparameters that maximise the marginal likelihood.

    The posterior holds `theta` alone.

    Args:
        y: One value for each row.
        family: "normal", "binomial" or "poisson".
        groups: The unit of each row. Without it, each row is a unit.
        trials: For binomial rows; one each if left out.
        exposure: For Poisson rows; 1 each if left out.
        sigma: The known standard deviation of normal rows. If left out, it is estimated.

    Attributes:
        hyperparameters: The estimates, by name. Under complete pooling, `tau` is 0, and `kappa`,
            or `alpha` and `beta`, are infinite.
        log_marginal_likelihood: The maximum, or under complete pooling the supremum.
        complete_pooling: Whether the best population has no spread.

    Examples:
        >>> import srai_ppl as sp
        >>> sp.EmpiricalBayes([-2, 2, -2, 2], "normal", sigma=1).shrinkage.round(2)
        array([0.25, 0.25, 0.25, 0.25])
    """

    log_marginal_likelihood: float
    complete_pooling: bool
    _population: Population
    _known: Units  # with an estimated sigma filled in

    def __init__(
        self,
        y: ArrayLike,
        family: str,
        groups: ArrayLike | None = None,
        trials: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
        sigma: ArrayLike | None = None,
    ) -> None:
        units = self._read(y, family, groups, trials=trials, exposure=exposure, sigma=sigma)
        population = best_population(units)
        found, pooled = population.hyperparameters, population.pooled_at is not None
        if "sigma" in found:
            units = replace(units, sigma=np.full(len(units.y), found["sigma"]))
        self._set(
            _population=population,
            _known=units,
            log_marginal_likelihood=population.log_likelihood,
            complete_pooling=pooled,
            priors={} if pooled else {"theta": _population_prior(self.family, found)},
            defaulted=("theta", *units.labels("theta")),
            layout=units.layout({"theta": ("unit",)}),
        )

    @property
    def hyperparameters(self) -> dict[str, float]:
        return dict(self._population.hyperparameters)

    @property
    def shrinkage(self) -> np.ndarray:
        """The weight that each unit's posterior mean gives to the population's mean."""
        return np.ones(self.units.count) if self.complete_pooling else self._closed().prior_weight

    def posterior(self) -> dict[str, Any]:
        """A frozen SciPy distribution for `theta`, with a set of parameters for each unit."""
        if self.complete_pooling:
            from scipy import stats

            warn(POOLING.format(self._population.pooled_at), ModelWarning)
            return {
                "theta": stats.bernoulli(np.zeros(self.units.count), self._population.pooled_at)
            }
        closed = self._closed()
        (law,) = closed.frozen(*closed.parameters).values()
        return {"theta": law}

    def with_prior(self, prior: PriorLike) -> Hierarchical:
        """The `Hierarchical` model of the same data, with priors in place of the estimates."""
        return self._same_data(Hierarchical)._state(prior)

    def equations(self) -> list[str]:
        lines = [self._likelihood("theta[unit]"), POPULATIONS[self.family]]
        lines += [
            f"{name} = {value:.4g}  (estimated)" for name, value in self.hyperparameters.items()
        ]
        if self.complete_pooling:
            lines.append(f"theta[unit] = {self._population.pooled_at:.4g}  (complete pooling)")
        return lines

    def plot(self, fit: xr.DataTree | None = None, prob: float = 0.95, seed: Seed = None) -> Any:
        """Draw the shrinkage: each unit's own estimate beside its posterior. Returns the Figure."""
        from srai_ppl.frontends.units.plots import plot_hierarchy

        return plot_hierarchy(self, fit, prob, seed)

    def _parts(self) -> list[Unit]:
        return split_units(self._known, self.priors)

    def _closed(self) -> Any:
        return closed_form(self._parts())

    def _log_predictive(self) -> np.ndarray:
        values = {name: np.array([value]) for name, value in self.hyperparameters.items()}
        return MARGINALS[self.family](self.units, None).log_predictive(values)

    def _density(self) -> Density:
        if (theta := self._population.pooled_at) is not None:
            return PooledDensity(self._known, theta, self.layout, self.to_pymc)
        parts = self._parts()
        return PlugInDensity(self._known, parts, self.layout, self.to_pymc, self._log_predictive)

    def _declaration(self) -> dict[str, Any]:
        found = {name: x for name, x in self.hyperparameters.items() if math.isfinite(x)}
        return super()._declaration() | {
            "usual_size": found.get("sigma", self._usual_size()),
            "hyperparameters": found,
            "pooled_at": self._population.pooled_at,
        }

    def to_pymc(self) -> Any:
        """Under complete pooling, `theta` is a constant, and the model has no free variable."""
        import pymc as pm
        import pytensor.tensor as pt

        from srai_ppl.frontends.pymc_data import new_model
        from srai_ppl.frontends.pymc_priors import prior_variable
        from srai_ppl.frontends.units.pymc_model import observe

        with new_model(self.layout) as model:
            if self.complete_pooling:
                constant = pt.as_tensor(np.full(self.units.count, self._population.pooled_at))
                theta = pm.Deterministic("theta", constant, dims="unit")
            else:
                theta = prior_variable("theta", self.priors["theta"], "unit")
            observe(self._known, self.layout, theta)
        return model


def _population_prior(family: str, found: dict[str, float]) -> Prior:
    if family == "normal":
        return Prior("Normal", mu=found["mu"], sigma=found["tau"])
    if family == "binomial":
        return Prior("Beta", mu=found["mu"], nu=found["kappa"])
    return Prior("Gamma", alpha=found["alpha"], beta=found["beta"])
