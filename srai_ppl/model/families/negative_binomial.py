"""Counts that vary more than Poisson's: y has mean μ and variance μ + μ²/α."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import gammaln

from srai_ppl.model.extras import Parameter, each_extra
from srai_ppl.model.families.counts import LARGEST_MEAN, Counts
from srai_ppl.model.families.pymc_response import observe_as
from srai_ppl.model.priors.prior import Prior
from srai_ppl.model.row_loops import RowLoops
from srai_ppl.model.rows import Observation, Rows
from srai_ppl.model.tails import Tails
from srai_ppl.numerics.elementary import exp, log1p
from srai_ppl.numerics.jit import inlined, njit
from srai_ppl.numerics.stirling import log_rising_ratio
from srai_ppl.numerics.tail_areas import beta_tail


@inlined
def negative_binomial_row(
    eta: float, observed: Observation, extra: np.ndarray
) -> tuple[float, ...]:
    """ℓ = yη − (y + α) log(1 + μ/α)."""
    y, alpha = observed.y, extra[0]
    ratio = exp(eta) * (1 / alpha)
    log_growth = log1p(ratio)
    shrunk = (y + alpha) * (ratio / (1 + ratio))  # the posterior mean of the row's Poisson rate
    value = y * eta - (y + alpha) * log_growth
    return value, y - shrunk, shrunk / (1 + ratio), shrunk / alpha - log_growth


@njit(cache=True, nogil=True)
def negative_binomial_tallied(extras: np.ndarray, tally: np.ndarray, slopes: bool) -> np.ndarray:
    """Σ log Γ(y + α)/(Γ(α) α^y)."""
    return log_rising_ratio(extras.reshape(len(extras)), tally, slopes)


@inlined
def _tail(
    eta: float, x: float, above: bool, observed: Observation, extra: np.ndarray
) -> tuple[float, ...]:
    """P(y ≤ x) is the area of Beta(α, x + 1) below α/(α + μ)."""
    alpha, mu = extra[0], exp(eta)
    value, slope, by_shape = beta_tail(alpha, x + 1, alpha / mu, above)
    growth = (mu - x - 1) / (1 + mu / alpha)
    return value, -slope, slope * (slope - growth), by_shape + slope / alpha


class NegativeBinomial(Counts):
    name = "negative_binomial"
    links = {"log": RowLoops(negative_binomial_row, negative_binomial_tallied)}
    tails = {
        "log": Tails(_tail, (0, math.inf), per_score=lambda eta, _, alpha: 1 + np.exp(eta) / alpha)
    }
    parameters = (Parameter("alpha", "log", Prior("LogNormal", mu=1, sigma=2), levels_off=True),)
    limits = {"alpha": "poisson"}

    def law(self, columns: Mapping[str, str]) -> str:
        return "NegativeBinomial(mu, alpha)"

    def observe(self, eta: Any, extras: list[Any], data: Mapping[str, Any], y: Any) -> None:
        observe_as("NegativeBinomial", y, data, mu=eta.exp(), alpha=extras[0])

    def draw(
        self, rng: np.random.Generator, eta: np.ndarray, rows: Rows, extra: np.ndarray
    ) -> np.ndarray:
        (alpha,) = each_extra(extra)
        rate = np.exp(eta) * rng.standard_gamma(alpha, eta.shape) / alpha
        return rng.poisson(np.minimum(rate, LARGEST_MEAN))

    def tallied_by(self, rows: Rows) -> np.ndarray:
        return rows.y

    def draw_study(
        self, rng: np.random.Generator, n: int, eta: np.ndarray, rows: Rows, extra: np.ndarray
    ) -> np.ndarray:
        """Each row's total, with mean nμ and shape nα. It is sufficient for all but α."""
        return self.draw(rng, eta + np.log(n), rows, n * extra)

    def study_log_likelihood(
        self, outcomes: np.ndarray, n: int, eta: np.ndarray, rows: Rows, extra: np.ndarray
    ) -> np.ndarray:
        shape, log_odds = n * extra[:, 0], eta - np.log(extra)
        total = -outcomes @ np.logaddexp(0, -log_odds).T - shape * np.logaddexp(0, log_odds).sum(1)
        for counts in outcomes.T:
            total += gammaln(counts[:, None] + shape) - gammaln(shape)
        return total
