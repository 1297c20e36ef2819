"""Which closed updates a template has."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from srai_ppl.approximate.coordinate_ascent import MeanField, NormalSample
from srai_ppl.approximate.mean_field.hierarchy import NormalField
from srai_ppl.approximate.mean_field.regression import gaussian_field
from srai_ppl.densities.base import Density, Exact, Values
from srai_ppl.densities.conjugate.closed import Closed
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
    return NormalSample(density)


class OneFactor:
    """With one block, the best factor is the posterior, and the ELBO is the log evidence."""

    def __init__(self, closed: Closed, exact: Exact, labels: list[str]) -> None:
        self.closed, self.exact, self.labels = closed, exact, labels
        self.plan: Sequence[str] = [closed.description]

    def ascend(self) -> Iterator[float]:
        return itertools.repeat(float(self.closed.log_marginal))

    def draw(self, rng: np.random.Generator, count: int) -> Values:
        return self.exact.draw(rng, count)

    def moments(self) -> tuple[list[str], np.ndarray, np.ndarray]:
        means, variances = self.closed.moments()
        return self.labels, means.ravel(), variances.ravel()
