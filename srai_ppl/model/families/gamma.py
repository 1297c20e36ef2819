"""Positive, skewed measurements: y ~ Gamma with mean μ and shape α, so that sd(y) = μ/√α."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from srai_ppl.model.extras import Parameter, each_extra
from srai_ppl.model.families.base import Family, Rule
from srai_ppl.model.families.pymc_response import observe_as
from srai_ppl.model.priors.prior import Prior
from srai_ppl.model.row_loops import RowLoops
from srai_ppl.model.rows import Observation, Rows
from srai_ppl.numerics.constants import LOG_ROOT_2PI, TINY
from srai_ppl.numerics.elementary import exp, log
from srai_ppl.numerics.jit import inlined, njit
from srai_ppl.numerics.stirling import remainder, remainder_slope


@inlined
def _row(eta: float, observed: Observation, extra: np.ndarray) -> tuple[float, ...]:
    """ℓ = α (log r − r + 1), where r = y/μ."""
    alpha, r = extra[0], observed.y * exp(-eta)
    closeness = log(r) - r + 1
    return alpha * closeness, alpha * (r - 1), alpha * r, closeness


@njit(cache=True, nogil=True)
def _tallied(extras: np.ndarray, tally: np.ndarray, slopes: bool) -> np.ndarray:
    """n (α log α − α − log Γ(α)), by way of Stirling's remainder so that nothing cancels."""
    out, n = np.zeros((2, len(extras))), tally[1].sum()
    for m in range(len(extras)):
        alpha = extras[m, 0]
        out[0, m] = n * (math.log(alpha) / 2 - LOG_ROOT_2PI - remainder(alpha))
        if slopes:
            out[1, m] = n * (0.5 / alpha - remainder_slope(alpha))
    return out


class Gamma(Family):
    name = "gamma"
    links = {"log": RowLoops(_row, _tallied)}
    parameters = (Parameter("alpha", "log", Prior("LogNormal", mu=1, sigma=4)),)
    ratio_names = {"log": "ratio of means"}

    def law(self, columns: Mapping[str, str]) -> str:
        return "Gamma(shape=alpha, rate=alpha/mu)"

    def observe(self, eta: Any, extras: list[Any], data: Mapping[str, Any], y: Any) -> None:
        observe_as("Gamma", y, data, alpha=extras[0], beta=extras[0] * (-eta).exp())

    def draw(
        self, rng: np.random.Generator, eta: np.ndarray, rows: Rows, extra: np.ndarray
    ) -> np.ndarray:
        (alpha,) = each_extra(extra)
        # A tiny shape can round a draw to 0, which is outside the support.
        return np.maximum(np.exp(eta) * rng.standard_gamma(alpha, eta.shape) / alpha, TINY)

    def working_data(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        return np.log(rows.y) - rows.offset, rows.weights

    def support(self, rows: Rows) -> Iterator[Rule]:
        yield rows.y > 0, "must be positive for the gamma family"

    def constants(self, rows: Rows) -> np.ndarray:
        return -np.log(rows.y)

    def unit(self, residual_sd: float) -> float:
        """1/√α, where Var[log y] is about 1/α + 1/α²."""
        variance = max(residual_sd**2, 1e-16)
        return math.sqrt(2 * variance / (1 + math.sqrt(1 + 4 * variance)))

    def first_extras(self, rows: Rows, unit: float) -> np.ndarray:
        return np.log([unit**-2])

    def deviances(self, eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
        """Without the factor α, as R reports them."""
        return super().deviances(eta, rows, extra) / each_extra(extra)[0]
