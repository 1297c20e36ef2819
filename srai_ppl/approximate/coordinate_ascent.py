"""Coordinate ascent variational inference (Blei, Kucukelbir and McAuliffe 2017).

The posterior is approximated by independent factors, q(θ) = Π q_j(θ_j), chosen to maximise the
evidence lower bound, ELBO = E_q[log p(y, θ) − log q(θ)]. With the others held, the best factor is

    log q_j(θ_j) = E[log p(y, θ)] + constant,

where the expectation is over the other factors. Updating each in turn never lowers the ELBO.
`NormalSample` is the textbook case, and `mean_field/` holds the updates of larger models.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Protocol

import numpy as np

from srai_ppl.approximate.scale_factor import ScaleFactor, scale_factor
from srai_ppl.densities.base import Values
from srai_ppl.densities.conjugate import kernel as forms
from srai_ppl.densities.conjugate.unpooled import UnpooledDensity
from srai_ppl.errors import NotApplicable
from srai_ppl.execution.progress import Progress
from srai_ppl.model.priors.tails import as_normal
from srai_ppl.numerics.constants import LOG_2PI

MOST_ROUNDS = 20_000
SETTLED = 1e-11  # what the ELBO may still have to gain, in nats


class MeanField(Protocol):
    """Independent factors with closed updates."""

    plan: Sequence[str]

    def ascend(self) -> Iterator[float]:
        """Update every factor in turn, for ever, and yield the ELBO after each round."""

    def draw(self, rng: np.random.Generator, count: int) -> Values: ...

    def moments(self) -> tuple[list[str], np.ndarray, np.ndarray]:
        """Labels, means, and the variances or the covariance matrix."""


def coordinate_ascent(field: MeanField, progress: Progress) -> tuple[list[float], bool]:
    """The ELBO after each round, and whether it reached its maximum."""
    history: list[float] = []
    last_gain = math.inf
    for elbo in islice(field.ascend(), MOST_ROUNDS):
        progress.advance()
        if not math.isfinite(elbo):
            raise NotApplicable("its ELBO is not finite")
        gain = elbo - history[-1] if history else math.inf
        if gain <= 0:  # only rounding is left, unless the fall is a real one
            return history, -gain < 1e-6 + 1e-9 * abs(elbo)
        history.append(elbo)
        # Gains shrink geometrically, so a small one can still have many like it to follow.
        if gain < SETTLED * (1 - gain / last_gain):
            return history, True
        last_gain = gain
    return history, False


class NormalSample:
    """q(μ) q(σ) for each unit's n values y ~ Normal(μ, σ²), with μ ~ Normal(μ₀, 1/τ₀) or flat.

    A unit is a sample that shares no parameter with any other.
    With ȳ its mean, S = Σ (y − ȳ)² and τ = E[1/σ²], the updates are

        q(μ) = Normal(m, v), where 1/v = τ₀ + n τ and m = v (τ₀ μ₀ + n τ ȳ)
        q(σ) ∝ p(σ) σ⁻ⁿ exp(−(S + n (m − ȳ)² + n v) / 2σ²).

    `scale_factor` normalises q(σ), and gives its τ and its share of the ELBO.

    The conjugate prior μ ~ Normal(μ₀, σ²/τ₀) is the *scaled* case. There τ₀ τ takes the place of τ₀
    in q(μ), and the prior counts as one more value in q(σ).
    """

    plan: Sequence[str] = (
        "mu: Normal",
        "sigma: Gamma on its precision under a conjugate prior, else by quadrature",
    )

    def __init__(self, density: UnpooledDensity) -> None:
        self.density, count = density, len(density.parts)
        self.tau = density.constrain(density.starts()[:1])["sigma"].ravel() ** -2.0
        self.m, self.v = np.empty(count), np.empty(count)
        self.q_sigma: dict[int, ScaleFactor] = {}

    def ascend(self) -> Iterator[float]:
        while True:
            yield sum(map(self._update, range(len(self.m))))

    def _update(self, j: int) -> float:
        """Both factors of unit j. Returns its ELBO."""
        unit, tau = self.density.parts[j], self.tau[j]
        n, y_bar, S = unit.count, unit.first, unit.squares
        mu_0, tau_0 = as_normal(unit.priors["mu"]) or (0.0, 0.0)
        gap = unit.origin + mu_0 - y_bar  # measuring from ȳ keeps a far origin harmless
        is_scaled = unit.form == forms.SCALED  # then μ's prior precision is τ₀/σ²
        prior_precision = tau_0 * tau if is_scaled else tau_0

        v = 1 / (prior_precision + n * tau)
        shift = v * prior_precision * gap  # m − ȳ
        squares, misfit = S + n * (shift**2 + v), tau_0 * ((shift - gap) ** 2 + v)
        log_prior = math.log(tau_0) / 2 if tau_0 else 0.0
        if is_scaled:  # that prior is one more normal term for σ
            n, squares = n + 1, squares + misfit
        elif tau_0:
            log_prior -= (LOG_2PI + misfit) / 2
        q_sigma = scale_factor(unit.priors["sigma"], n, squares)

        self.m[j], self.v[j] = y_bar + shift, v
        self.q_sigma[j], self.tau[j] = q_sigma, q_sigma.precision
        return float(q_sigma.elbo + log_prior + (1 + LOG_2PI + math.log(v)) / 2)

    def draw(self, rng: np.random.Generator, count: int) -> Values:
        mu = rng.normal(self.m, np.sqrt(self.v), (count, len(self.m)))
        sigma = np.column_stack([factor.draw(rng, count) for factor in self.q_sigma.values()])
        return self.density.shaped({"mu": mu, "sigma": sigma})

    def moments(self) -> tuple[list[str], np.ndarray, np.ndarray]:
        units = self.density.units
        labels = units.labels("mu") + [f"log({label})" for label in units.labels("sigma")]
        means, variances = np.array([factor.log_moments() for factor in self.q_sigma.values()]).T
        return labels, np.append(self.m, means), np.append(self.v, variances)
