"""Coordinate ascent for independent units."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from srai_ppl.approximate.mean_field.scale_factor import ScaleFactor, scale_factor
from srai_ppl.densities.base import Exact, Values
from srai_ppl.densities.conjugate import kernel
from srai_ppl.densities.conjugate.closed import Closed
from srai_ppl.densities.conjugate.unit import Unit
from srai_ppl.model.priors.conjugacy import normal_update
from srai_ppl.model.priors.tails import as_normal
from srai_ppl.numerics.constants import LOG_2PI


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


class MeanAndScale:
    """q(mu) q(sigma) for each unit, where mu has a normal or flat prior."""

    plan: Sequence[str] = (
        "mu: Normal",
        "sigma: Gamma on its precision under a conjugate prior, else by quadrature",
    )

    def __init__(
        self,
        units: list[Unit],
        sigma: np.ndarray,
        labels: list[str],
        shaped: Callable[[Values], Values],
    ) -> None:
        self.units, self.labels, self.shaped = units, labels, shaped
        self.precisions = sigma**-2.0
        self.means, self.variances = np.empty(len(units)), np.empty(len(units))
        self.scales: dict[int, ScaleFactor] = {}

    def ascend(self) -> Iterator[float]:
        while True:
            yield sum(map(self._update, range(len(self.units))))

    def _update(self, j: int) -> float:
        """Returns the unit's ELBO."""
        unit, noise = self.units[j], self.precisions[j]
        prior_mean, weight = as_normal(unit.priors["mu"]) or (0.0, 0.0)
        gap, scaled = unit.origin + prior_mean - unit.first, unit.form == kernel.SCALED
        shift, precision = normal_update(gap, weight * noise**scaled, 0.0, unit.second * noise)
        self.means[j], self.variances[j] = unit.first + shift, 1 / precision
        squares = unit.squares + unit.second * (shift**2 + 1 / precision)
        misfit = weight * ((shift - gap) ** 2 + 1 / precision)
        # A prior in units of sigma is one more normal term for sigma's factor.
        factor = scale_factor(unit.priors["sigma"], unit.count + scaled, squares + misfit * scaled)
        self.scales[j], self.precisions[j] = factor, factor.precision
        prior = math.log(weight) / 2 if weight else 0.0
        if weight and not scaled:
            prior -= (LOG_2PI + misfit) / 2
        return float(factor.elbo + prior + (1 + LOG_2PI - math.log(precision)) / 2)

    def draw(self, rng: np.random.Generator, count: int) -> Values:
        mu = rng.normal(self.means, np.sqrt(self.variances), (count, len(self.units)))
        sigma = np.column_stack([factor.draw(rng, count) for factor in self.scales.values()])
        return self.shaped({"mu": mu, "sigma": sigma})

    def moments(self) -> tuple[list[str], np.ndarray, np.ndarray]:
        means, variances = np.array([factor.log_moments() for factor in self.scales.values()]).T
        return self.labels, np.append(self.means, means), np.append(self.variances, variances)
