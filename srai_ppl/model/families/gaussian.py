"""Measurements: y ~ Normal(μ, σ/√precision)."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from srai_ppl.model.extras import Parameter, each_extra
from srai_ppl.model.families.base import Family, spread_about
from srai_ppl.model.families.pymc_response import observe_as
from srai_ppl.model.row_loops import RowLoops
from srai_ppl.model.rows import Observation, Rows
from srai_ppl.model.tails import Tails
from srai_ppl.numerics.elementary import exp, log
from srai_ppl.numerics.jit import inlined
from srai_ppl.numerics.tail_areas import normal_tail


@inlined
def _row(eta: float, observed: Observation, extra: np.ndarray) -> tuple[float, ...]:
    """ℓ = −w (y − η)²/2 − log σ, where w = precision/σ²."""
    sigma, residual = extra[0], observed.y - eta
    w = observed.precision * (1 / sigma**2)
    square = w * residual**2
    return -square / 2 - log(sigma), w * residual, w, (square - 1) / sigma


@inlined
def _log_row(eta: float, observed: Observation, extra: np.ndarray) -> tuple[float, ...]:
    """The same about μ = exp(η)."""
    mu = exp(eta)
    value, by_mu, w, by_sigma = _row(mu, observed, extra)
    return value, by_mu * mu, (w * mu - by_mu) * mu, by_sigma


@inlined
def _tail(
    eta: float, x: float, above: bool, observed: Observation, extra: np.ndarray
) -> tuple[float, ...]:
    per_sd = math.sqrt(observed.precision) * (1 / extra[0])
    z = (x - eta) * per_sd
    value, slope, curvature = normal_tail(z, above)
    return value, -slope * per_sd, curvature * per_sd**2, -slope * z * (1 / extra[0])


class Gaussian(Family):
    name = "gaussian"
    links = {"identity": RowLoops(_row), "log": RowLoops(_log_row)}
    tails = {"identity": Tails(_tail, per_score=lambda eta, precision, sigma: sigma**2 / precision)}
    parameters = (Parameter("sigma"),)
    roles = ("precision_weights",)
    ratio_names = {"log": "ratio of means"}

    @property
    def is_linear_gaussian(self) -> bool:
        return self.link == "identity"

    def law(self, columns: Mapping[str, str]) -> str:
        if "precision_weights" in columns:
            return f"Normal(mu, sigma/√{columns['precision_weights']})"
        return "Normal(mu, sigma)"

    def observe(self, eta: Any, extras: list[Any], data: Mapping[str, Any], y: Any) -> None:
        (sigma,) = extras
        if "precision_weights" in data:
            sigma = sigma / data["precision_weights"].sqrt()
        observe_as("Normal", y, data, mu=eta.exp() if self.link == "log" else eta, sigma=sigma)

    def draw(
        self, rng: np.random.Generator, eta: np.ndarray, rows: Rows, extra: np.ndarray
    ) -> np.ndarray:
        (sigma,) = each_extra(extra)
        noise = sigma / np.sqrt(rows.precision) * rng.standard_normal(eta.shape)
        return self.inverse_link(eta) + noise

    def working_data(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        if self.link == "identity":
            return rows.y - rows.offset, rows.weights * rows.precision
        size = self._size(rows)
        # A negative y shows the noise. A floor that is smooth leaves the rows' order and spread.
        mean = rows.y / 2 + np.hypot(rows.y / 2, max(-rows.y.min(), size / 1000))
        return np.log(mean) - rows.offset, rows.weights * rows.precision * (mean / size) ** 2

    def unit(self, residual_sd: float) -> float:
        return max(residual_sd, 1e-8)

    def large_effect(self, rows: Rows) -> float:
        if self.link == "log":
            return 1.0
        return spread_about(rows.y - rows.offset, self.pooled_predictor(rows), rows.sizes)

    def pooled_predictor(self, rows: Rows) -> float:
        if self.link == "identity":
            return super().pooled_predictor(rows)
        mean = max(np.average(rows.y, weights=rows.sizes), self._size(rows) / 10)
        return float(np.log(mean) - np.average(rows.offset, weights=rows.sizes))

    def open_ends(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        return (rows.y <= 0) & (self.link == "log"), np.zeros(len(rows.y), dtype=bool)

    def deviances(self, eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
        """The weighted squared residuals, as R reports them."""
        return rows.precision * (rows.y - self.inverse_link(eta)) ** 2

    def _size(self, rows: Rows) -> float:
        """The typical change in μ for each unit of η."""
        return spread_about(rows.y, 0.0, rows.sizes) if self.link == "log" else 1.0

    def constants(self, rows: Rows) -> np.ndarray:
        return np.log(rows.precision / (2 * np.pi)) / 2

    def first_extras(self, rows: Rows, unit: float) -> np.ndarray:
        return np.log([unit * self._size(rows)])

    def draw_study(
        self, rng: np.random.Generator, n: int, eta: np.ndarray, rows: Rows, extra: np.ndarray
    ) -> np.ndarray:
        """Each row's mean, and then the sum of squares about those means."""
        means = self.draw(rng, eta, rows._replace(precision=n * rows.precision), extra)
        if n == 1:
            return means
        squares = extra[:, 0] ** 2 * rng.chisquare((n - 1) * eta.shape[1], len(eta))
        return np.column_stack([means, squares])

    def study_log_likelihood(
        self, outcomes: np.ndarray, n: int, eta: np.ndarray, rows: Rows, extra: np.ndarray
    ) -> np.ndarray:
        count, sigma = eta.shape[1], extra[:, 0]
        mu = self.inverse_link(eta)
        origin, weights = mu.mean(axis=0), np.sqrt(n * rows.precision)
        seen, expected = (outcomes[:, :count] - origin) * weights, (mu - origin) * weights
        own = (seen**2).sum(axis=1) + outcomes[:, count:].sum(axis=1)
        squares = own[:, None] - 2 * seen @ expected.T + (expected**2).sum(axis=1)
        return -squares / (2 * sigma**2) - n * count * np.log(sigma)
