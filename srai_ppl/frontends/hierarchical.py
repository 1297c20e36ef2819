"""Units whose parameters come from one population, with priors on that population."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from srai_ppl.densities.base import Density
from srai_ppl.densities.hierarchy.normal import spread_of
from srai_ppl.densities.hierarchy.propriety import require_proper
from srai_ppl.densities.hierarchy.unreplicated import UnreplicatedMarginal
from srai_ppl.densities.hierarchy.whole import MARGINALS, HierarchyDensity
from srai_ppl.densities.units import Units
from srai_ppl.errors import ModelError
from srai_ppl.execution.seeds import Seed
from srai_ppl.frontends.units.base import UnitTemplate
from srai_ppl.frontends.units.priors import stated_priors
from srai_ppl.model.priors.prior import Prior, PriorLike

POPULATIONS = {
    "normal": "theta[unit] ~ Normal(mu, tau)",
    "binomial": "theta[unit] ~ Beta(mu · kappa, (1 − mu) · kappa)",
    "poisson": "theta[unit] ~ Gamma(alpha, beta)",
}
_FLAT = dict.fromkeys(("mu", "tau", "kappa", "alpha", "beta"), Prior("Flat"))
_NAMED = {"flat": _FLAT | {"sigma": Prior("LogFlat")}}
DEFAULT_WIDTH = 2.5


class Hierarchical(UnitTemplate):
    """Partial pooling: each unit has its own `theta`, drawn from a population that is learnt too.

    - `normal`: y ~ Normal(theta, sigma) and theta ~ Normal(mu, tau).
    - `binomial`: y ~ Binomial(trials, theta) and theta ~ Beta(mu kappa, (1 − mu) kappa).
    - `poisson`: y ~ Poisson(exposure theta) and theta ~ Gamma(shape alpha, rate beta).

    Args:
        y: One value for each row.
        family: "normal", "binomial" or "poisson".
        groups: The unit of each row. Without it, each row is a unit.
        prior: A dict of `Prior`s by hyperparameter, or "flat". Any left out get a weakly
            informative default that is scaled to the data.
        trials: For binomial rows; one each if left out.
        exposure: For Poisson rows; 1 each if left out.
        sigma: The known standard deviation of normal rows. If left out, they share an unknown one.

    Examples:
        >>> import srai_ppl as sp
        >>> model = sp.Hierarchical([3, 9, 5, 12], "binomial", trials=20)
        >>> list(sp.fit(model, seed=1)["posterior"].data_vars)
        ['mu', 'kappa', 'theta']
    """

    def __init__(
        self,
        y: ArrayLike,
        family: str,
        groups: ArrayLike | None = None,
        prior: PriorLike = None,
        trials: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
        sigma: ArrayLike | None = None,
    ) -> None:
        self._read(y, family, groups, trials=trials, exposure=exposure, sigma=sigma)
        self._state(prior)

    def _state(self, prior: PriorLike) -> "Hierarchical":
        if isinstance(prior, str) and prior == "jeffreys":
            raise ModelError(
                "Jeffreys' prior 1/x on a population's spread makes the posterior improper, since "
                "the likelihood stays positive at complete pooling. State proper priors by name, "
                "or keep the defaults."
            )
        domains = MARGINALS[self.family].domains_of(self.units)
        stated = stated_priors(prior, domains, _NAMED)
        defaults = _default_priors(self.units) if len(stated) < len(domains) else {}
        priors = {name: (defaults | stated)[name].elements(1, name)[0] for name in domains}
        require_proper(self.units, priors)
        layout = self.units.layout(dict.fromkeys(domains, ()) | {"theta": ("unit",)})
        self._set(
            priors=priors,
            defaulted=tuple(name for name in domains if name not in stated),
            layout=replace(layout, effects=("theta",)),
        )
        return self

    def with_prior(self, prior: PriorLike) -> "Hierarchical":
        """The same data under another `prior`."""
        return self._same_data(Hierarchical)._state(prior)

    def equations(self) -> list[str]:
        return [self._likelihood("theta[unit]"), POPULATIONS[self.family], *self._prior_lines()]

    def plot(self, fit: xr.DataTree | None = None, prob: float = 0.95, seed: Seed = None) -> Any:
        """Draw the shrinkage: each unit's own estimate beside its posterior. Returns the Figure.

        A diamond shows the population's mean, as in a meta-analysis: its posterior median and
        interval. Without a `fit`, the plot takes draws of its own.
        """
        from srai_ppl.frontends.units.plots import plot_hierarchy

        return plot_hierarchy(self, fit, prob, seed)

    def _density(self) -> Density:
        if not all(prior.native for prior in self.priors.values()):
            return self._general_density()
        unreplicated = UnreplicatedMarginal.suits(self.units, self.priors)
        kind = UnreplicatedMarginal if unreplicated else MARGINALS[self.family]
        return HierarchyDensity(kind(self.units, self.priors), self.layout, self.to_pymc)

    def to_pymc(self) -> Any:
        """The same model as a `pm.Model`, whose free variables are the posterior's."""
        import pymc as pm

        from srai_ppl.frontends.pymc_data import new_model
        from srai_ppl.frontends.pymc_priors import Standardised, prior_variable
        from srai_ppl.frontends.units.pymc_model import observe

        with new_model(self.layout) as model:
            top = {name: prior_variable(name, prior) for name, prior in self.priors.items()}
            if self.family == "normal":
                transform = Standardised(self.units.normal.means, self._unit_information())
                theta = pm.Normal(
                    "theta", top["mu"], top["tau"], dims="unit", default_transform=transform
                )
            elif self.family == "binomial":
                mu, kappa = top["mu"], top["kappa"]
                theta = pm.Beta("theta", mu * kappa, (1 - mu) * kappa, dims="unit")
            else:
                theta = pm.Gamma("theta", top["alpha"], top["beta"], dims="unit")
            observe(self.units, self.layout, theta, top.get("sigma"))
        return model

    def _unit_information(self) -> np.ndarray:
        """The rough precision of each normal unit's own mean."""
        plausible = MARGINALS["normal"](self.units, None).plausible
        sigma = plausible["sigma"].guess if "sigma" in plausible else 1.0
        return self.units.normal.weights / sigma**2


def _default_priors(units: Units) -> dict[str, Prior]:
    if units.family == "normal":
        return _normal_defaults(units)
    first, second = (float(total.sum()) for total in units.counts)

    def around(median: float) -> Prior:
        return Prior("LogNormal", mu=math.log(median), sigma=DEFAULT_WIDTH)

    # At the medians, the units differ by about 0.5 on the logit or log scale.
    if units.family == "poisson":
        return {"alpha": around(4), "beta": around(4 * second / (first + 0.5))}
    share = (first + 0.5) / (first + second + 1)
    return {"mu": Prior("Beta", alpha=1, beta=1), "kappa": around(4 / (share * (1 - share)))}


def _normal_defaults(units: Units) -> dict[str, Prior]:
    spread = spread_of(units.y)
    if units.sigma is not None:
        spread = math.hypot((units.y - units.y[0]).std(), np.median(units.sigma))
    scale = Prior("HalfStudentT", nu=3, sigma=spread)
    # Only a prior that vanishes at 0 holds sigma up where y doesn't vary within any unit.
    holds = units.normal.squares.any() or (len(units.y) == units.count and np.ptp(units.y) > 0)
    vanishing = Prior("InverseGamma", alpha=0.5, beta=spread**2 / 2, on="variance")
    return {
        "mu": Prior("Normal", mu=float(units.y.mean()), sigma=DEFAULT_WIDTH * spread),
        "tau": scale,
        "sigma": scale if holds else vanishing,
    }
