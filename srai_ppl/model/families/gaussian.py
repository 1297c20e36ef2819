"""Measurements: y ~ Normal(μ, σ/√precision)."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from srai_ppl.model.extras import Parameter, each_extra
from srai_ppl.model.families.base import Family
from srai_ppl.model.families.pymc_response import observe_as
from srai_ppl.model.row_loops import RowLoops
from srai_ppl.model.rows import Observation, Rows
from srai_ppl.numerics.elementary import log
from srai_ppl.numerics.jit import inlined


@inlined
def _row(eta: float, observed: Observation, extra: np.ndarray) -> tuple[float, ...]:
    """ℓ = −w (y − η)²/2 − log σ, where w = precision/σ²."""
    sigma, residual = extra[0], observed.y - eta
    w = observed.precision * (1 / sigma**2)
    square = w * residual**2
    return -square / 2 - log(sigma), w * residual, w, (square - 1) / sigma


class Gaussian(Family):
    name = "gaussian"
    links = {"identity": RowLoops(_row)}
    parameters = (Parameter("sigma"),)
    roles = ("precision_weights",)
    is_linear_gaussian = True

    def law(self, columns: Mapping[str, str]) -> str:
        if "precision_weights" in columns:
            return f"Normal(mu, sigma/√{columns['precision_weights']})"
        return "Normal(mu, sigma)"

    def observe(self, eta: Any, extras: list[Any], data: Mapping[str, Any], y: Any) -> None:
        (sigma,) = extras
        if "precision_weights" in data:
            sigma = sigma / data["precision_weights"].sqrt()
        observe_as("Normal", y, data, mu=eta, sigma=sigma)

    def draw(
        self, rng: np.random.Generator, eta: np.ndarray, rows: Rows, extra: np.ndarray
    ) -> np.ndarray:
        (sigma,) = each_extra(extra)
        return eta + sigma / np.sqrt(rows.precision) * rng.standard_normal(eta.shape)

    def working_data(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        return rows.y - rows.offset, rows.weights * rows.precision

    def constants(self, rows: Rows) -> np.ndarray:
        return np.log(rows.precision / (2 * np.pi)) / 2

    def first_extras(self, rows: Rows, unit: float) -> np.ndarray:
        return np.log([unit])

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
        origin, weights = eta.mean(axis=0), np.sqrt(n * rows.precision)
        seen, expected = (outcomes[:, :count] - origin) * weights, (eta - origin) * weights
        own = (seen**2).sum(axis=1) + outcomes[:, count:].sum(axis=1)
        squares = own[:, None] - 2 * seen @ expected.T + (expected**2).sum(axis=1)
        return -squares / (2 * sigma**2) - n * count * np.log(sigma)
