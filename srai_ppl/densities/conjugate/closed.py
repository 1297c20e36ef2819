"""Posteriors in closed form. Each parameter is an array with an entry for each unit."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import scipy  # which loads scipy.stats only on first use
from scipy.special import betaln, gammaln

from srai_ppl.densities.base import Values
from srai_ppl.densities.conjugate import kernel
from srai_ppl.densities.conjugate.unit import Unit
from srai_ppl.densities.units import off_the_ends
from srai_ppl.model.priors import conjugacy
from srai_ppl.model.priors.log_priors import CONSTANT
from srai_ppl.model.priors.tails import as_beta, as_gamma, as_normal, precision_gamma
from srai_ppl.numerics.constants import LOG_2PI


@dataclass(frozen=True)
class Closed:
    """`log_marginal` integrates the likelihood against the prior as written, proper or not."""

    parameters: tuple[np.ndarray, ...]
    log_marginal: float
    prior_weight: np.ndarray  # the prior mean's share in the posterior mean
    description: ClassVar[str]

    def draw(self, rng: np.random.Generator, count: int) -> Values:
        """Shaped (count, units, ...)."""
        raise NotImplementedError

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Mean and variance of the probability, rate or mean."""
        raise NotImplementedError

    @staticmethod
    def frozen(*parameters: Any) -> dict[str, Any]:
        """SciPy's distribution of each variable."""
        raise NotImplementedError

    @staticmethod
    def predictive(size: Any, *parameters: Any) -> Any:
        """SciPy's distribution of a new row with these trials, exposure or sigma."""
        raise NotImplementedError

    def _shape(self, count: int) -> tuple[int, int]:
        return count, len(self.parameters[0])


class Beta(Closed):
    description = "p: Beta(alpha + successes, beta + failures)"

    def draw(self, rng: np.random.Generator, count: int) -> Values:
        a, b = self.parameters
        return {"p": off_the_ends(rng.beta(a, b, self._shape(count)), 1)}

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        a, b = self.parameters
        return a / (a + b), a * b / (a + b) ** 2 / (a + b + 1)

    @staticmethod
    def frozen(*parameters: Any) -> dict[str, Any]:
        return {"p": scipy.stats.beta(*parameters)}

    @staticmethod
    def predictive(size: Any, *parameters: Any) -> Any:
        return scipy.stats.betabinom(size, *parameters)


class Gamma(Closed):
    description = "rate: Gamma(alpha + events, beta + exposure)"

    def draw(self, rng: np.random.Generator, count: int) -> Values:
        shape, rate = self.parameters
        return {"rate": off_the_ends(rng.standard_gamma(shape, self._shape(count)) / rate)}

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        shape, rate = self.parameters
        return shape / rate, shape / rate**2

    @staticmethod
    def frozen(*parameters: Any) -> dict[str, Any]:
        return {"rate": scipy.stats.gamma(parameters[0], scale=1 / parameters[1])}

    @staticmethod
    def predictive(size: Any, *parameters: Any) -> Any:
        """Without an exposure, that of a waiting time."""
        shape, rate = parameters
        if size is None:
            return scipy.stats.lomax(shape, scale=rate)
        return scipy.stats.nbinom(shape, rate / (rate + size))


class Normal(Closed):
    description = "mu: Normal, with the precisions of the prior and the data added"

    def draw(self, rng: np.random.Generator, count: int) -> Values:
        mean, precision = self.parameters
        return {"mu": rng.normal(mean, precision**-0.5, self._shape(count))}

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        return self.parameters[0], 1 / self.parameters[1]

    @staticmethod
    def frozen(*parameters: Any) -> dict[str, Any]:
        return {"mu": scipy.stats.norm(parameters[0], parameters[1] ** -0.5)}

    @staticmethod
    def predictive(size: Any, *parameters: Any) -> Any:
        return scipy.stats.norm(parameters[0], np.hypot(size, parameters[1] ** -0.5))


class NormalInverseGamma(Closed):
    description = "sigma²: InverseGamma, with mu integrated out\nmu: Normal, given sigma"

    def draw(self, rng: np.random.Generator, count: int) -> Values:
        mean, precision, shape, rate = self.parameters
        sigma = np.sqrt(rate / rng.standard_gamma(shape, self._shape(count)))
        return {"mu": rng.normal(mean, sigma / np.sqrt(precision)), "sigma": sigma}

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        mean, precision, shape, rate = self.parameters
        with np.errstate(divide="ignore"):
            return mean, rate / precision / np.maximum(shape - 1, 0)

    @staticmethod
    def frozen(*parameters: Any) -> dict[str, Any]:
        mean, precision, shape, rate = parameters
        return {
            "mu": scipy.stats.t(2 * shape, mean, np.sqrt(rate / shape / precision)),
            "sigma": scipy.stats.gengamma(shape, -2, scale=np.sqrt(rate)),
        }

    @staticmethod
    def predictive(size: Any, *parameters: Any) -> Any:
        mean, precision, shape, rate = parameters
        return scipy.stats.t(2 * shape, mean, np.sqrt(rate / shape * (1 + 1 / precision)))


def closed_form(units: list[Unit]) -> Closed | None:
    """The posterior of these units, if their priors are conjugate."""
    form = units[0].form
    readers: list[Any] = [{kernel.SHARE: as_beta, kernel.RATE: as_gamma}.get(form, as_normal)]
    if units[0].size == 2:
        readers.append(precision_gamma)
    found = [
        [read(prior) for read, prior in zip(readers, unit.priors.values(), strict=True)]
        for unit in units
    ]
    if any(None in own for own in found) or (form == kernel.MEAN_AND_SCALE and found[0][0][1]):
        return None
    (a, b), *scale = np.array(found, dtype=float).transpose(1, 2, 0)
    _, first, second, squares, count, origin, constant = np.array([u.statistics for u in units]).T
    constant = constant + np.array([unit.rows[:, CONSTANT].sum() for unit in units])
    if form == kernel.SHARE:
        alpha, beta = conjugacy.beta_update(a, b, first, second)
        return Beta((alpha, beta), (constant + betaln(alpha, beta)).sum(), (a + b) / (alpha + beta))
    if form == kernel.RATE:
        shape, rate = conjugacy.gamma_update(a, b, first, second)
        return Gamma((shape, rate), (constant + _log_gamma_integral(shape, rate)).sum(), b / rate)
    gap = origin + a - first  # measuring from the data's mean keeps a far origin harmless
    shift, precision = conjugacy.normal_update(gap, b, 0.0, second)
    misfit = second * b / precision * gap**2
    constant += (LOG_2PI - np.log(precision)) / 2
    if form == kernel.MEAN:
        return Normal((first + shift, precision), (constant - misfit / 2).sum(), b / precision)
    count = count - (form == kernel.MEAN_AND_SCALE)  # a flat mean uses up one value
    shape, rate = conjugacy.precision_update(*scale[0], count, squares + misfit)
    constant += math.log(abs(units[0].priors["sigma"].power) / 2)
    log_marginal = (constant + _log_gamma_integral(shape, rate)).sum()
    return NormalInverseGamma((first + shift, precision, shape, rate), log_marginal, b / precision)


def _log_gamma_integral(shape: np.ndarray, rate: np.ndarray) -> np.ndarray:
    return gammaln(shape) - shape * np.log(rate)
