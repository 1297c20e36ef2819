"""Measurements about a median, with exponential tails: p(y) ∝ exp(−|y − μ|/b)."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from srai_ppl.model.extras import Parameter, each_extra
from srai_ppl.model.families.location import Location
from srai_ppl.model.families.pymc_response import observe_as
from srai_ppl.model.row_loops import RowLoops
from srai_ppl.model.rows import Observation, Rows
from srai_ppl.numerics.elementary import log
from srai_ppl.numerics.jit import inlined


@inlined
def _row(eta: float, observed: Observation, extra: np.ndarray) -> tuple[float, ...]:
    """ℓ = −|y − η|/b − log 2b. All its curvature is in the kink, so the expected is given."""
    rate, residual = 1 / extra[0], observed.y - eta
    distance = abs(residual) * rate
    return log(rate / 2) - distance, rate if residual > 0 else -rate, rate**2, (distance - 1) * rate


class Laplace(Location):
    name = "laplace"
    links = {"identity": RowLoops(_row)}
    parameters = (Parameter("b"),)

    def law(self, columns: Mapping[str, str]) -> str:
        return "Laplace(mu, b)"

    def observe(self, eta: Any, extras: list[Any], data: Mapping[str, Any], y: Any) -> None:
        observe_as("Laplace", y, data, mu=eta, b=extras[0])

    def draw(
        self, rng: np.random.Generator, eta: np.ndarray, rows: Rows, extra: np.ndarray
    ) -> np.ndarray:
        return eta + each_extra(extra)[0] * rng.laplace(size=eta.shape)

    def first_extras(self, rows: Rows, unit: float) -> np.ndarray:
        return np.log([unit / np.sqrt(2)])

    def quantile_level(self, extra: np.ndarray) -> float:
        return 0.5
