"""Times to an event whose hazard is constant: P(y > t) = exp(−t/μ)."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from srai_ppl.model.families.base import Family, Rule
from srai_ppl.model.families.pymc_response import observe_as
from srai_ppl.model.families.times import positive_time
from srai_ppl.model.row_loops import RowLoops
from srai_ppl.model.rows import Observation, Rows
from srai_ppl.model.tails import Tails
from srai_ppl.numerics.constants import TINY
from srai_ppl.numerics.elementary import exp, log
from srai_ppl.numerics.jit import inlined
from srai_ppl.numerics.tail_areas import extreme_value_tail


@inlined
def _row(eta: float, observed: Observation, extra: np.ndarray) -> tuple[float, ...]:
    """ℓ = −η − y/μ."""
    hazard = observed.y * exp(-eta)
    return -eta - hazard, hazard - 1, hazard


@inlined
def _tail(
    eta: float, x: float, above: bool, observed: Observation, extra: np.ndarray
) -> tuple[float, ...]:
    if above:
        hazard = x * exp(-eta)
        return -hazard, hazard, hazard
    value, slope, curvature = extreme_value_tail(log(x) - eta, False)
    return value, -slope, curvature


class Exponential(Family):
    name = "exponential"
    links = {"log": RowLoops(_row)}
    tails = {"log": Tails(_tail, (0, math.inf), per_score=lambda eta, _: np.exp(eta))}
    ratio_names = {"log": "time ratio"}

    def law(self, columns: Mapping[str, str]) -> str:
        return "Exponential(rate=1/mu)"

    def observe(self, eta: Any, extras: list[Any], data: Mapping[str, Any], y: Any) -> None:
        observe_as("Exponential", y, data, scale=eta.exp())

    def draw(
        self, rng: np.random.Generator, eta: np.ndarray, rows: Rows, extra: np.ndarray
    ) -> np.ndarray:
        return np.maximum(np.exp(eta) * rng.standard_exponential(eta.shape), TINY)

    def working_data(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """log y falls short of log μ by Euler's constant, on average."""
        return np.log(rows.y) + np.euler_gamma - rows.offset, rows.weights

    def support(self, rows: Rows) -> Iterator[Rule]:
        yield positive_time(rows, self.name)
