"""Estimates with known standard errors, as in a meta-analysis: y ~ Normal(μ, 1/√precision)."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from srai_ppl.model.families.base import Family, spread_about
from srai_ppl.model.families.pymc_response import observe_as
from srai_ppl.model.row_loops import RowLoops
from srai_ppl.model.rows import Observation, Rows
from srai_ppl.model.tails import Tails
from srai_ppl.numerics.jit import inlined
from srai_ppl.numerics.tail_areas import normal_tail


@inlined
def _row(eta: float, observed: Observation, extra: np.ndarray) -> tuple[float, ...]:
    """ℓ = −precision (y − η)²/2."""
    precision, residual = observed.precision, observed.y - eta
    return -precision * residual**2 / 2, precision * residual, precision


@inlined
def _tail(
    eta: float, x: float, above: bool, observed: Observation, extra: np.ndarray
) -> tuple[float, ...]:
    root = np.sqrt(observed.precision)
    value, slope, curvature = normal_tail((x - eta) * root, above)
    return value, -root * slope, observed.precision * curvature


class KnownSigma(Family):
    """What the gaussian family becomes under `sigma=`."""

    name = "gaussian"
    links = {"identity": RowLoops(_row)}
    tails = {"identity": Tails(_tail, per_score=lambda eta, precision: 1 / precision)}
    roles = ("sigma",)
    has_known_sigma = True
    canonical_link = "identity"

    def law(self, columns: Mapping[str, str]) -> str:
        return f"Normal(mu, {columns['sigma']})"

    def observe(self, eta: Any, extras: list[Any], data: Mapping[str, Any], y: Any) -> None:
        observe_as("Normal", y, data, mu=eta, sigma=data["sigma"])

    def draw(
        self, rng: np.random.Generator, eta: np.ndarray, rows: Rows, extra: np.ndarray
    ) -> np.ndarray:
        return eta + rng.standard_normal(eta.shape) / np.sqrt(rows.precision)

    def working_data(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        return rows.y - rows.offset, rows.weights * rows.precision

    def large_effect(self, rows: Rows) -> float:
        """The estimates' spread, or if they agree too well by chance, their typical error."""
        spread = spread_about(rows.y - rows.offset, self.pooled_predictor(rows), rows.weights)
        return float(np.hypot(spread, np.average(rows.precision, weights=rows.weights) ** -0.5))

    def constants(self, rows: Rows) -> np.ndarray:
        return np.log(rows.precision / (2 * np.pi)) / 2
