"""Any density in its PyMC form, and the reverse. PyMC is imported only when that is asked for."""

from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from srai_ppl.densities.base import Density
from srai_ppl.densities.reweighted import Reweighted

if TYPE_CHECKING:
    from srai_ppl.densities.pymc.adapter import PyMCDensity

# What is compiled stays with the pm.Model, so a template's is kept for its next fit.
_PYMC_FORMS: WeakKeyDictionary[Density, Any] = WeakKeyDictionary()


class Recognised(Density):
    """A `pm.Model` that is a template in other words. Engines run on `template_density`."""

    template_density: Density

    @property
    def may_fail(self) -> bool:
        """Whether a prior stands in for the model's, which leaves few engines that can run."""
        return isinstance(self.template_density, Reweighted)


def general_density(density: Density) -> "PyMCDensity":
    """The same model as PyMC states it."""
    from srai_ppl.densities.pymc.adapter import PyMCDensity

    if isinstance(density, PyMCDensity):
        return density
    if density not in _PYMC_FORMS:
        _PYMC_FORMS[density] = density.to_pymc()
    return PyMCDensity(_PYMC_FORMS[density], density.layout, density.improper)
