"""Which Gibbs sampler a template's own full conditionals give."""

from srai_ppl.densities.base import Density
from srai_ppl.densities.conjugate import kernel as forms
from srai_ppl.densities.conjugate.base import UnitsDensity
from srai_ppl.densities.conjugate.two_groups import TwoGroupDensity
from srai_ppl.densities.conjugate.unpooled import UnpooledDensity
from srai_ppl.densities.hierarchy.whole import HierarchyDensity
from srai_ppl.densities.linear.density import LinearDensity
from srai_ppl.densities.linear.horseshoe import HorseshoeDensity
from srai_ppl.errors import NotApplicable
from srai_ppl.model.priors.tails import as_normal, precision_gamma
from srai_ppl.samplers.gibbs.collapsed import SliceSweep
from srai_ppl.samplers.gibbs.normal_sample import MeanAndVariance
from srai_ppl.samplers.gibbs.regression.gaussian import GaussianSweep
from srai_ppl.samplers.gibbs.regression.generalised import GeneralisedSweep
from srai_ppl.samplers.gibbs.regression.horseshoe import HorseshoeSweep
from srai_ppl.samplers.gibbs.units import OneBlock, UnitByUnit
from srai_ppl.samplers.jumps import frames_of
from srai_ppl.samplers.kernel import MarkovKernel


def own_sweep(density: Density) -> MarkovKernel:
    """Raises `NotApplicable` for a model whose conditionals must be read from its PyMC graph."""
    match density:
        case LinearDensity():
            is_gaussian = density.model.family.is_linear_gaussian
            return GaussianSweep(density) if is_gaussian else GeneralisedSweep(density)
        case HorseshoeDensity():
            return HorseshoeSweep(density)
        case HierarchyDensity():
            return SliceSweep(density, density.marginal, density.marginal.conditionals)
        case TwoGroupDensity():
            return SliceSweep(density, density.collapsed(), ["the grand mean: Normal, given sigma"])
        case UnpooledDensity(closed=None):
            if _is_semi_conjugate(density):
                return MeanAndVariance(density)
            return UnitByUnit(density, [frames_of(modes) for modes in density.unit_modes])
        case UnitsDensity():
            return OneBlock(density.exact())
    raise NotApplicable("its full conditionals are not known")


def _is_semi_conjugate(density: UnpooledDensity) -> bool:
    """Whether mu and sigma each have a closed conditional, and there is no mode to jump to."""
    first = density.parts[0]
    return (
        first.form == forms.MEAN_AND_SCALE
        and as_normal(first.priors["mu"]) is not None
        and precision_gamma(first.priors["sigma"]) is not None
        and all(len(modes) == 1 for modes in density.unit_modes)
    )
