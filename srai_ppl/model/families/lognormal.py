"""Positive measurements whose logarithms are Normal: log y ~ Normal(μ, σ)."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from srai_ppl.model.extras import Parameter, each_extra
from srai_ppl.model.families.base import Family, Rule, other_families
from srai_ppl.model.families.pymc_response import observe_as
from srai_ppl.model.priors.prior import Prior
from srai_ppl.model.row_loops import RowLoops
from srai_ppl.model.rows import Observation, Rows
from srai_ppl.model.tails import Tails
from srai_ppl.numerics.constants import LOG_ROOT_2PI, TINY
from srai_ppl.numerics.elementary import log
from srai_ppl.numerics.jit import inlined
from srai_ppl.numerics.tail_areas import normal_tail


@inlined
def lognormal_row(eta: float, observed: Observation, extra: np.ndarray) -> tuple[float, ...]:
    """ℓ = −z²/2 − log σ, where z = (log y − η)/σ."""
    per_sigma = 1 / extra[0]
    z = (log(observed.y) - eta) * per_sigma
    return -z * z / 2 - log(extra[0]), z * per_sigma, per_sigma**2, (z * z - 1) * per_sigma


@inlined
def _tail(
    eta: float, x: float, above: bool, observed: Observation, extra: np.ndarray
) -> tuple[float, ...]:
    per_sigma = 1 / extra[0]
    z = (log(x) - eta) * per_sigma
    value, slope, curvature = normal_tail(z, above)
    return value, -slope * per_sigma, curvature * per_sigma**2, -slope * z * per_sigma


class Lognormal(Family):
    name = "lognormal"
    links = {"identity": RowLoops(lognormal_row)}
    tails = {"identity": Tails(_tail, (0, math.inf))}
    parameters = (Parameter("sigma", "log", Prior("LogNormal", mu=0, sigma=2)),)
    ratio_names = {"identity": "ratio of medians"}

    def law(self, columns: Mapping[str, str]) -> str:
        return "LogNormal(mu, sigma)"

    def observe(self, eta: Any, extras: list[Any], data: Mapping[str, Any], y: Any) -> None:
        observe_as("LogNormal", y, data, mu=eta, sigma=extras[0])

    def draw(
        self, rng: np.random.Generator, eta: np.ndarray, rows: Rows, extra: np.ndarray
    ) -> np.ndarray:
        (sigma,) = each_extra(extra)
        return np.maximum(np.exp(eta + sigma * rng.standard_normal(eta.shape)), TINY)

    def working_data(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        return np.log(rows.y) - rows.offset, rows.weights

    def gaussian_response(self, rows: Rows) -> np.ndarray | None:
        return None if rows.bounds.size else np.log(rows.y)

    def support(self, rows: Rows) -> Iterator[Rule]:
        rule = "must be positive for the lognormal family"
        yield rows.y >= 0, rule, other_families(gaussian="For numbers of either sign")
        yield rows.y > 0, rule, other_families(hurdle_lognormal="For amounts with exact zeros")

    def mean(self, eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
        (sigma,) = each_extra(extra)
        return np.exp(eta + sigma**2 / 2)

    def mean_slope(self, eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
        return self.mean(eta, rows, extra)

    def constants(self, rows: Rows) -> np.ndarray:
        return -np.log(rows.y) - LOG_ROOT_2PI

    def unit(self, residual_sd: float) -> float:
        return max(residual_sd, 1e-8)

    def first_extras(self, rows: Rows, unit: float) -> np.ndarray:
        return np.log([unit])

    def deviances(self, eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
        """The squared residuals of log y."""
        return (np.log(rows.y) - eta) ** 2
