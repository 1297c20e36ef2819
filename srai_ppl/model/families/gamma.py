"""Positive, skewed measurements: y ~ Gamma with mean μ and shape α, so that sd(y) = μ/√α."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from srai_ppl.alerts import warn
from srai_ppl.errors import ModelWarning
from srai_ppl.model.extras import Parameter, each_extra
from srai_ppl.model.families.base import Family, Rule, other_families
from srai_ppl.model.families.pymc_response import observe_as
from srai_ppl.model.priors.prior import Prior
from srai_ppl.model.row_loops import RowLoops
from srai_ppl.model.rows import Observation, Rows
from srai_ppl.model.tails import Tails
from srai_ppl.numerics.constants import LOG_ROOT_2PI, TINY
from srai_ppl.numerics.elementary import exp, log
from srai_ppl.numerics.jit import inlined, njit
from srai_ppl.numerics.stirling import remainder, remainder_slope
from srai_ppl.numerics.tail_areas import gamma_tail


@inlined
def gamma_row(eta: float, observed: Observation, extra: np.ndarray) -> tuple[float, ...]:
    """ℓ = α (log r − r + 1), where r = y/μ."""
    alpha, r = extra[0], observed.y * exp(-eta)
    closeness = log(r) - r + 1
    return alpha * closeness, alpha * (r - 1), alpha * r, closeness


@inlined
def _inverse_row(eta: float, observed: Observation, extra: np.ndarray) -> tuple[float, ...]:
    """The same with μ = 1/η. Where η is not positive, the derivatives point to μ = y."""
    alpha, y, r = extra[0], observed.y, observed.y * eta
    closeness, mu = log(r) - r + 1, 1 / eta if eta > 0 else y
    return alpha * closeness, alpha * mu * (1 - r), alpha * mu * mu, closeness if eta > 0 else 0.0


@inlined
def _identity_row(eta: float, observed: Observation, extra: np.ndarray) -> tuple[float, ...]:
    """The same with μ = η."""
    alpha, y = extra[0], observed.y
    rate = 1 / (eta if eta > 0 else y)
    r, weight = y * rate, alpha * rate * rate
    closeness = log(r) - r + 1
    value = alpha * closeness if eta > 0 else -np.inf
    return value, weight * (y - eta), weight * (2 * r - 1), closeness


@njit(cache=True, nogil=True)
def gamma_tallied(extras: np.ndarray, tally: np.ndarray, slopes: bool) -> np.ndarray:
    """n (α log α − α − log Γ(α)), by way of Stirling's remainder so that nothing cancels."""
    out, n = np.zeros((2, len(extras))), tally[1].sum()
    for m in range(len(extras)):
        alpha = extras[m, 0]
        out[0, m] = n * (math.log(alpha) / 2 - LOG_ROOT_2PI - remainder(alpha))
        if slopes:
            out[1, m] = n * (0.5 / alpha - remainder_slope(alpha))
    return out


@inlined
def _tail(
    eta: float, x: float, above: bool, observed: Observation, extra: np.ndarray
) -> tuple[float, ...]:
    alpha = extra[0]
    standard = alpha * x * exp(-eta)
    value, slope, by_shape = gamma_tail(alpha, standard, above)
    return value, -slope, slope * (slope - alpha + standard), by_shape + slope / alpha


class Gamma(Family):
    name = "gamma"
    links = {
        "log": RowLoops(gamma_row, gamma_tallied),
        "identity": RowLoops(_identity_row, gamma_tallied),
        "inverse": RowLoops(_inverse_row, gamma_tallied),
    }
    tails = {
        "log": Tails(_tail, (0, math.inf), per_score=lambda eta, _, alpha: np.exp(eta) / alpha)
    }
    parameters = (Parameter("alpha", "log", Prior("LogNormal", mu=1, sigma=4)),)
    ratio_names = {"log": "ratio of means"}

    @property
    def needs_positive_eta(self) -> bool:
        return self.link != "log"

    def law(self, columns: Mapping[str, str]) -> str:
        return "Gamma(shape=alpha, rate=alpha/mu)"

    def observe(self, eta: Any, extras: list[Any], data: Mapping[str, Any], y: Any) -> None:
        per_mean = {"log": (-eta).exp(), "identity": 1 / eta, "inverse": eta}[self.link]
        observe_as("Gamma", y, data, alpha=extras[0], beta=extras[0] * per_mean)

    def draw(
        self, rng: np.random.Generator, eta: np.ndarray, rows: Rows, extra: np.ndarray
    ) -> np.ndarray:
        (alpha,) = each_extra(extra)
        # A tiny shape can round a draw to 0, which is outside the support.
        multiples = rng.standard_gamma(alpha, eta.shape) / alpha
        return np.maximum(self.mean(eta, rows, extra) * multiples, TINY)

    def mean(self, eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
        if self.needs_positive_eta and (eta <= 0).any():
            warn(
                f"Under the {self.link} link a gamma response needs a positive linear predictor. "
                "Some are not, so their responses are NaN. The log link has no such limit.",
                ModelWarning,
            )
            eta = np.where(eta > 0, eta, np.nan)
        return self.inverse_link(eta)

    def working_data(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        y, weights = rows.y, rows.weights
        if self.link == "identity":  # weights of 1/y² would leave the fit to the smallest rows
            blend = (y + np.exp(np.average(np.log(y), weights=weights))) / 2
            weights = weights * (self.large_effect(rows) / blend) ** 2
        elif self.link == "inverse":
            weights = weights * (self.large_effect(rows) * y) ** 2
        return self.apply_link(y) - rows.offset, weights

    def large_effect(self, rows: Rows) -> float:
        """As under the log link, one that changes the mean by about its own size."""
        if self.link == "log":
            return 1.0
        return float(self.apply_link(np.average(rows.y, weights=rows.weights)))

    def pooled_predictor(self, rows: Rows) -> float:
        if self.link == "log":
            return super().pooled_predictor(rows)
        return self.large_effect(rows) - float(np.average(rows.offset, weights=rows.weights))

    def support(self, rows: Rows) -> Iterator[Rule]:
        rule = "must be positive for the gamma family"
        yield rows.y >= 0, rule, other_families(gaussian="For numbers of either sign")
        yield rows.y > 0, rule, other_families(hurdle_gamma="For amounts with exact zeros")

    def constants(self, rows: Rows) -> np.ndarray:
        return -np.log(rows.y)

    def unit(self, residual_sd: float) -> float:
        """1/√α, where Var[log y] is about 1/α + 1/α². Other links have the units of η."""
        if self.link != "log":
            return residual_sd or 1e-8
        variance = max(residual_sd**2, 1e-16)
        return math.sqrt(2 * variance / (1 + math.sqrt(1 + 4 * variance)))

    def first_extras(self, rows: Rows, unit: float) -> np.ndarray:
        return np.log([(self.large_effect(rows) / unit) ** 2])

    def deviances(self, eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
        """Without the factor α, as R reports them."""
        return super().deviances(eta, rows, extra) / each_extra(extra)[0]
