"""The textbook Gibbs sampler (Geman and Geman 1984; Gelfand and Smith 1990): a normal sample.

A sweep draws each unknown in turn from its full conditional, its distribution given all the
others. For n values y ~ Normal(μ, 1/τ) with mean ȳ and S = Σ (y − ȳ)², under the independent priors
μ ~ Normal(μ₀, 1/τ₀) and τ ~ Gamma(shape a, rate b), those are

    μ | τ, y ~ Normal with precision τ₀ + n τ, and mean (τ₀ μ₀ + n τ ȳ)/(τ₀ + n τ)
    τ | μ, y ~ Gamma(a + n/2, b + (S + n (ȳ − μ)²)/2).
"""

import math

import numpy as np

from srai_ppl.densities.base import Stats, Values
from srai_ppl.densities.conjugate.unpooled import UnpooledDensity
from srai_ppl.model.priors.tails import as_normal, precision_gamma
from srai_ppl.numerics.jit import inlined, njit
from srai_ppl.samplers.kernel import MarkovKernel
from srai_ppl.samplers.starts import start_point


@inlined
def sweep(
    rng: np.random.Generator, tau: float, data: np.ndarray, prior: np.ndarray
) -> tuple[float, float]:
    """The next μ and τ."""
    n, y_bar, S = data[0], data[1], data[2]
    mu_0, tau_0, a, b = prior[0, 0], prior[0, 1], prior[1, 0], prior[1, 1]

    precision = tau_0 + n * tau
    # μ − ȳ, which keeps its digits where the data lie far from zero
    gap = tau_0 * (mu_0 - y_bar) / precision + rng.standard_normal() / math.sqrt(precision)
    tau = rng.standard_gamma(a + n / 2) / (b + (S + n * gap**2) / 2)
    return y_bar + gap, tau


@njit(cache=True, nogil=True)
def _sweeps(
    rng: np.random.Generator, point: np.ndarray, data: np.ndarray, priors: np.ndarray,
    draws: int, thin: int,
) -> np.ndarray:  # fmt: skip
    """`point` holds each unit's μ, and then each unit's log σ = −log(τ)/2."""
    rows, units = np.empty((draws, len(point))), len(data)
    for step in range(draws * thin):
        for j in range(units):
            point[j], tau = sweep(rng, math.exp(-2 * point[units + j]), data[j], priors[j])
            point[units + j] = -math.log(tau) / 2
        for k in range(len(point)):
            rows[step // thin, k] = point[k]
    return rows


class MeanAndVariance(MarkovKernel):
    """That sweep, for each of some independent samples."""

    target: UnpooledDensity
    tune = 100
    plan = ("mu: Normal, given sigma", "sigma²: InverseGamma, given mu")

    def __init__(self, density: UnpooledDensity) -> None:
        units = density.parts
        self.target, self.cost, self.centre = density, 5e-8 * len(units), density.starts()[0]
        self.data = np.array([(unit.count, unit.first, unit.squares) for unit in units])
        self.priors = np.array(
            [(as_normal(u.priors["mu"]), precision_gamma(u.priors["sigma"])) for u in units]
        )

    def init(self, rng: np.random.Generator, start: Values | None) -> np.ndarray:
        point, units = self.centre.copy(), len(self.data)
        point[units:] += rng.uniform(-2, 2, units)
        return start_point(self.target, self.target, point, start)

    def run(
        self, rng: np.random.Generator, state: np.ndarray, draws: int, thin: int, tuning: bool
    ) -> tuple[np.ndarray, Stats]:
        return _sweeps(rng, state, self.data, self.priors, draws, thin), {}
