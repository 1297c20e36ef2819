"""What `Conjugate`, `Hierarchical` and `EmpiricalBayes` share."""

from typing import Any

import numpy as np

from srai_ppl.data.values import one_of
from srai_ppl.densities.base import Density
from srai_ppl.densities.units import Units
from srai_ppl.frontends.base import Template
from srai_ppl.frontends.saved_priors import priors_to_json
from srai_ppl.frontends.units.data import SIZED_BY, read_units
from srai_ppl.model.priors.prior import Prior

_ALIASES = {"gaussian": "normal", "bernoulli": "binomial"}  # as `Regression` calls them


class UnitTemplate(Template):
    """Rows of one family, in units that each have a probability, a rate or a mean."""

    families: tuple[str, ...] = ("normal", "binomial", "poisson")
    _pools = False  # whether rows without groups share one unit, or are a unit each
    units: Units
    family: str
    y: np.ndarray
    codes: np.ndarray
    levels: list[Any] | None
    trials: np.ndarray | None
    exposure: np.ndarray | None
    sigma: np.ndarray | None
    priors: dict[str, Prior]  # in force, by variable
    complete_pooling = False  # whether all units have one and the same parameter
    _sized: bool  # whether the user gave trials, exposure or sigma

    def _read(self, y: Any, family: str, groups: Any, **sizes: Any) -> Units:
        family = _ALIASES.get(family, family) if isinstance(family, str) else family
        units = read_units(y, one_of(family, self.families, "family"), groups, sizes, self._pools)
        self._adopt(units, any(size is not None for size in sizes.values()))
        return units

    def _adopt(self, units: Units, sized: bool) -> None:
        shown = ("family", "y", "codes", "levels", "trials", "exposure", "sigma")
        self._set(units=units, _sized=sized, **{name: getattr(units, name) for name in shown})

    def _same_data[Other: UnitTemplate](self, kind: type[Other]) -> Other:
        """A template of these data that has no priors yet."""
        other = object.__new__(kind)
        other._adopt(self.units, self._sized)
        return other

    def _title(self) -> str:
        rows, count = len(self.y), self.units.count
        title = f"{type(self).__name__} {self.family} model: {_counted(rows, 'row')}"
        return title if self.levels is None else f"{title} in {_counted(count, 'unit')}"

    def _likelihood(self, parameter: str, sigma: str = "sigma") -> str:
        known = "" if self.sigma is None else ", with sigma known"
        law = {
            "binomial": "Binomial(trials, {})",
            "multinomial": "Multinomial(trials, {})",
            "poisson": "Poisson(exposure · {})" if self._sized else "Poisson({})",
            "exponential": "Exponential({})",
            "normal": f"Normal({{}}, {sigma}){known}",
        }
        return "y ~ " + law[self.family].format(parameter)

    def _prior_lines(self) -> list[str]:
        return [
            prior.statement(name) + ("  (default)" if name in self.defaulted else "")
            for name, prior in self.priors.items()
        ]

    def _usual_size(self) -> float | None:
        """The trials, exposure or sigma of a new row, where that goes without saying."""
        if self.sigma is not None:
            return float(self.sigma[0]) if np.ptp(self.sigma) == 0 else None
        return (
            1.0 if self.family in SIZED_BY and self.family != "normal" and not self._sized else None
        )

    def _declaration(self) -> dict[str, Any]:
        stated = {name: prior for name, prior in self.priors.items() if name not in self.defaulted}
        priors = priors_to_json(stated)
        return {"family": self.family, "usual_size": self._usual_size(), "priors": priors}

    def _general_density(self) -> Density:
        """The way for a prior that only PyMC knows."""
        from srai_ppl.densities.pymc.adapter import PyMCDensity

        improper = tuple(
            label
            for name, prior in self.priors.items()
            if not prior.proper
            for label in (self.units.labels(name) if self.layout.dims[name] else [name])
        )
        return PyMCDensity(self.to_pymc(), self.layout, improper)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}s" if count > 1 else f"{count} {noun}"
