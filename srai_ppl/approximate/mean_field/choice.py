"""Which closed updates a template has."""

from srai_ppl.approximate.coordinate_ascent import MeanField
from srai_ppl.approximate.mean_field.hierarchy import NormalField
from srai_ppl.approximate.mean_field.regression import gaussian_field
from srai_ppl.approximate.mean_field.units import MeanAndScale, OneFactor
from srai_ppl.densities.base import Density
from srai_ppl.densities.conjugate.multinomial import MultinomialDensity
from srai_ppl.densities.conjugate.unpooled import UnpooledDensity
from srai_ppl.densities.hierarchy.normal import NormalMarginal
from srai_ppl.densities.hierarchy.whole import HierarchyDensity
from srai_ppl.densities.linear.density import LinearDensity
from srai_ppl.errors import NotApplicable
from srai_ppl.model.priors.tails import as_normal


def closed_field(density: Density) -> MeanField:
    """Raises `NotApplicable`, with the reason, for a model that has none."""
    match density:
        case LinearDensity():
            return gaussian_field(density)
        case HierarchyDensity(marginal=NormalMarginal(integrates_mu=True) as marginal):
            return NormalField(marginal)
        case HierarchyDensity():
            raise NotApplicable("the priors of its hyperparameters are not conjugate")
        case MultinomialDensity() if density.closed:
            labels = [label for unit in density.units.category_labels("p") for label in unit]
            return OneFactor(density.closed, density.exact(), labels)
        case UnpooledDensity():
            return _of_units(density)
    raise NotApplicable("its coordinate updates have no closed form")


def _of_units(density: UnpooledDensity) -> MeanField:
    first, labels = density.parts[0], density.units.labels(density.layout.variables[0])
    if first.size == 1 and density.closed is not None:
        return OneFactor(density.closed, density.exact(), labels)
    if first.size == 1 or not as_normal(first.priors["mu"]):
        raise NotApplicable("its prior is not conjugate")
    labels += [f"log({label})" for label in density.units.labels("sigma")]
    sigma = density.constrain(density.starts()[:1])["sigma"].ravel()
    return MeanAndScale(density.parts, sigma, labels, density.shaped)
