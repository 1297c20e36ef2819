"""Positive measurements, more skewed than the gamma's: y has mean μ and variance μ³/λ."""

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
from srai_ppl.numerics.constants import LOG_ROOT_2PI
from srai_ppl.numerics.elementary import exp, log
from srai_ppl.numerics.jit import inlined


@inlined
def _log_row(eta: float, observed: Observation, extra: np.ndarray) -> tuple[float, ...]:
    """ℓ = (log λ − λ (r − 1)²/y)/2, where r = y/μ."""
    lam, y = extra[0], observed.y
    r = y * exp(-eta)
    deviance, weight = (r - 1) ** 2 / y, lam * r / y
    value, by_lam = (log(lam) - lam * deviance) / 2, (1 / lam - deviance) / 2
    return value, weight * (r - 1), weight * (2 * r - 1), by_lam


@inlined
def _inverse_squared_row(eta: float, observed: Observation, extra: np.ndarray) -> tuple[float, ...]:
    """The same with μ = 1/√η. Where η is not positive, the derivatives point to μ = y."""
    lam, y = extra[0], observed.y
    mu = 1 / math.sqrt(eta) if eta > 0 else y
    deviance, curvature = (y / mu - 1) ** 2 / y, lam * mu**3 / 4
    value = (log(lam) - lam * deviance) / 2 if eta > 0 else -np.inf
    slope = lam * (mu - y) / 2 if eta > 0 else curvature * (1 / y**2 - eta)
    return value, slope, curvature, (1 / lam - deviance) / 2


class InverseGaussian(Family):
    name = "inverse_gaussian"
    links = {"inverse_squared": RowLoops(_inverse_squared_row), "log": RowLoops(_log_row)}
    parameters = (Parameter("lam"),)
    ratio_names = {"log": "ratio of means"}

    @property
    def needs_positive_eta(self) -> bool:
        return self.link != "log"

    def law(self, columns: Mapping[str, str]) -> str:
        return "InverseGaussian(mu, lam)"

    def observe(self, eta: Any, extras: list[Any], data: Mapping[str, Any], y: Any) -> None:
        observe_as(
            "Wald", y, data, mu=eta.exp() if self.link == "log" else eta**-0.5, lam=extras[0]
        )

    def draw(
        self, rng: np.random.Generator, eta: np.ndarray, rows: Rows, extra: np.ndarray
    ) -> np.ndarray:
        return rng.wald(self.mean(eta, rows, extra), each_extra(extra)[0])

    def support(self, rows: Rows) -> Iterator[Rule]:
        yield rows.y > 0, "must be positive for the inverse_gaussian family"

    def constants(self, rows: Rows) -> np.ndarray:
        return -1.5 * np.log(rows.y) - LOG_ROOT_2PI

    def working_data(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """One step of reweighted least squares, from halfway between y and its mean."""
        if self.link == "log":
            return np.log(rows.y) - rows.offset, rows.weights
        mu = (rows.y + _mean(rows)) / 2
        return (3 - 2 * rows.y / mu) / mu**2 - rows.offset, rows.weights * (mu / _mean(rows)) ** 3

    def pooled_predictor(self, rows: Rows) -> float:
        pooled = self.apply_link(np.array(_mean(rows)))
        return float(pooled - np.average(rows.offset, weights=rows.weights))

    def large_effect(self, rows: Rows) -> float:
        return 1.0 if self.link == "log" else 2 / _mean(rows) ** 2

    def unit(self, residual_sd: float) -> float:
        return residual_sd or 1e-8

    def first_extras(self, rows: Rows, unit: float) -> np.ndarray:
        return np.log([_mean(rows) * (self.large_effect(rows) / unit) ** 2])

    def default_prior(self, k: int, rows: Rows) -> Prior:
        """λ/μ plays the part of a gamma's shape."""
        return Prior("LogNormal", mu=1 + math.log(_mean(rows)), sigma=4)

    def deviances(self, eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
        """Without the factor λ, as R reports them."""
        return (rows.y / self.inverse_link(eta) - 1) ** 2 / rows.y


def _mean(rows: Rows) -> float:
    return float(np.average(rows.y, weights=rows.weights))
