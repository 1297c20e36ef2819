"""Times to an event: P(y > t) = exp(−(t/scale)^α), so that the hazard grows as t^(α − 1)."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from scipy.special import gammaln

from srai_ppl.model.extras import Parameter, each_extra
from srai_ppl.model.families.base import Family, Rule
from srai_ppl.model.families.pymc_response import observe_as
from srai_ppl.model.families.times import positive_time
from srai_ppl.model.priors.prior import Prior
from srai_ppl.model.row_loops import RowLoops
from srai_ppl.model.rows import Observation, Rows
from srai_ppl.model.tails import Tails
from srai_ppl.numerics.constants import TINY
from srai_ppl.numerics.elementary import exp, log
from srai_ppl.numerics.jit import inlined
from srai_ppl.numerics.tail_areas import extreme_value_tail


@inlined
def _row(eta: float, observed: Observation, extra: np.ndarray) -> tuple[float, ...]:
    """ℓ = log α + z − eᶻ, where z = α (log y − η)."""
    alpha, residual = extra[0], log(observed.y) - eta
    hazard = exp(alpha * residual)
    value = log(alpha) + alpha * residual - hazard
    return value, alpha * (hazard - 1), alpha**2 * hazard, 1 / alpha + residual * (1 - hazard)


@inlined
def _tail(
    eta: float, x: float, above: bool, observed: Observation, extra: np.ndarray
) -> tuple[float, ...]:
    alpha, residual = extra[0], log(x) - eta
    value, slope, curvature = extreme_value_tail(alpha * residual, above)
    return value, -alpha * slope, alpha**2 * curvature, residual * slope


class Weibull(Family):
    name = "weibull"
    links = {"log": RowLoops(_row)}
    tails = {"log": Tails(_tail, (0, math.inf))}
    parameters = (Parameter("alpha", "log", Prior("LogNormal", mu=0, sigma=2)),)
    predicted = "scale"
    ratio_names = {"log": "time ratio"}

    def law(self, columns: Mapping[str, str]) -> str:
        return "Weibull(shape=alpha, scale)"

    def observe(self, eta: Any, extras: list[Any], data: Mapping[str, Any], y: Any) -> None:
        observe_as("Weibull", y, data, alpha=extras[0], beta=eta.exp())

    def draw(
        self, rng: np.random.Generator, eta: np.ndarray, rows: Rows, extra: np.ndarray
    ) -> np.ndarray:
        (alpha,) = each_extra(extra)
        return np.maximum(np.exp(eta) * rng.standard_exponential(eta.shape) ** (1 / alpha), TINY)

    def working_data(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        return np.log(rows.y) - rows.offset, rows.weights

    def support(self, rows: Rows) -> Iterator[Rule]:
        yield positive_time(rows, self.name)

    def mean(self, eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
        (alpha,) = each_extra(extra)
        return np.exp(eta + gammaln(1 + 1 / alpha))

    def mean_slope(self, eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
        return self.mean(eta, rows, extra)

    def constants(self, rows: Rows) -> np.ndarray:
        return -np.log(rows.y)

    def unit(self, residual_sd: float) -> float:
        """1/α, where log y has the standard deviation π/(α√6)."""
        return max(residual_sd, 1e-8) * math.sqrt(6) / math.pi

    def first_extras(self, rows: Rows, unit: float) -> np.ndarray:
        return -np.log([unit])

    def information(self, eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
        return np.broadcast_to(each_extra(extra)[0] ** 2, eta.shape)
