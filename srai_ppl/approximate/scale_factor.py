"""The mean-field factor of a scale s: q(s) ∝ p(s) s^−count exp(−squares / 2s²)."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import digamma, polygamma

from srai_ppl.densities.base import finite_or_impossible
from srai_ppl.model.priors.conjugacy import precision_update
from srai_ppl.model.priors.prior import Prior
from srai_ppl.model.priors.tails import precision_gamma
from srai_ppl.model.transforms import Interval
from srai_ppl.numerics.constants import LOG_2PI

NODES = 257
NEGLIGIBLE = 36.0  # a drop in log density beyond which double precision sees nothing


class ScaleFactor(Protocol):
    """The best q(s), given the expected sum of squares of `count` normal terms."""

    @property
    def precision(self) -> float:
        """E[1/s²], which is all that the other factors need."""

    @property
    def elbo(self) -> float:
        """E[log p(s) + log of the `count` normal densities − log q(s)], with every constant."""

    def log_moments(self) -> tuple[float, float]:
        """The mean and variance of log s."""

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray: ...


def scale_factor(prior: Prior, count: float, squares: float) -> ScaleFactor:
    """In closed form where the prior is conjugate, else by the trapezoid rule."""
    constant = -count * LOG_2PI / 2
    conjugate = precision_gamma(prior)
    if conjugate is None:
        return _on_grid(prior, count, squares, constant)
    shape, rate = precision_update(*conjugate, count, squares)
    # p(s) ds = c s^(−2a−1) exp(−b/s²) ds, where a prior stated on a square has a factor 2 in c.
    constant += prior.row()[4] + math.log(abs(prior.power) / 2)
    return _Gamma(shape, rate, constant + math.lgamma(shape) - shape * math.log(rate))


def described(name: str, prior: Prior) -> str:
    """The factor's line in a plan."""
    return f"{name}: {'Gamma on its precision' if precision_gamma(prior) else 'by quadrature'}"


@dataclass(frozen=True)
class _Gamma:
    shape: float
    rate: float
    elbo: float

    @property
    def precision(self) -> float:
        return self.shape / self.rate

    def log_moments(self) -> tuple[float, float]:
        return (math.log(self.rate) - digamma(self.shape)) / 2, float(polygamma(1, self.shape)) / 4

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return np.sqrt(self.rate / rng.standard_gamma(self.shape, count))


@dataclass(frozen=True)
class _Grid:
    interval: Interval
    nodes: np.ndarray
    shares: np.ndarray
    elbo: float

    @property
    def precision(self) -> float:
        return float(self.shares @ self.interval.constrain(self.nodes) ** -2.0)

    def log_moments(self) -> tuple[float, float]:
        logs = np.log(self.interval.constrain(self.nodes))
        mean = float(self.shares @ logs)
        return mean, float(self.shares @ (logs - mean) ** 2)

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        middles = np.cumsum(self.shares) - self.shares / 2
        return self.interval.constrain(np.interp(rng.random(count), middles, self.nodes))


def _on_grid(prior: Prior, count: float, squares: float, constant: float) -> _Grid:
    """Narrow a wide grid until the mass fills it."""
    interval = Interval(*prior.support)
    centre = math.log(squares / count) / 2 if interval.upper == math.inf else 0.0
    lower, upper = centre - 60, centre + 60
    for _ in range(20):
        nodes, step = np.linspace(lower, upper, NODES, retstep=True)
        s = interval.constrain(nodes)
        with np.errstate(all="ignore"):
            log_q = prior.log_density(s) - count * np.log(s) - squares / (2 * s * s)
        log_q = finite_or_impossible(log_q) + interval.log_jacobian(nodes)
        top = log_q.max()
        first, last = np.flatnonzero(log_q >= top - NEGLIGIBLE)[[0, -1]]
        if last - first > NODES / 2:
            break
        lower, upper = nodes[first] - step, nodes[last] + step
    weights = np.exp(log_q - top)
    elbo = constant + top + math.log(weights.sum() * step)
    return _Grid(interval, nodes, weights / weights.sum(), elbo)
