"""Measurements about their quantile κ²/(1 + κ²): the rate is bκ above μ, and b/κ below it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from srai_ppl.model.extras import Parameter, each_extra
from srai_ppl.model.families.location import Location
from srai_ppl.model.families.pymc_response import observe_as
from srai_ppl.model.priors.prior import Prior
from srai_ppl.model.row_loops import RowLoops
from srai_ppl.model.rows import Observation, Rows
from srai_ppl.numerics.elementary import log
from srai_ppl.numerics.jit import inlined


@inlined
def _row(eta: float, observed: Observation, extra: np.ndarray) -> tuple[float, ...]:
    """ℓ = log b/(κ + 1/κ) − rate |y − η|. As for `laplace`, the curvature is the expected."""
    b, kappa, residual = extra[0], extra[1], observed.y - eta
    slope = b * kappa if residual > 0 else -b / kappa
    loss, signed_loss = slope * residual, abs(slope) * residual
    by_kappa = ((1 - kappa**2) / (1 + kappa**2) - signed_loss) / kappa
    return log(b / (kappa + 1 / kappa)) - loss, slope, b * b, (1 - loss) / b, by_kappa


class AsymmetricLaplace(Location):
    name = "asymmetric_laplace"
    links = {"identity": RowLoops(_row)}
    parameters = (Parameter("b"), Parameter("kappa", "log", Prior("LogNormal", mu=0, sigma=1)))

    def law(self, columns: Mapping[str, str]) -> str:
        return "AsymmetricLaplace(mu, b, kappa)"

    def observe(self, eta: Any, extras: list[Any], data: Mapping[str, Any], y: Any) -> None:
        observe_as("AsymmetricLaplace", y, data, mu=eta, b=extras[0], kappa=extras[1])

    def draw(
        self, rng: np.random.Generator, eta: np.ndarray, rows: Rows, extra: np.ndarray
    ) -> np.ndarray:
        (b, kappa), (up, down) = each_extra(extra), rng.standard_exponential((2, *eta.shape))
        return eta + (up / kappa - down * kappa) / b

    def mean(self, eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
        b, kappa = each_extra(extra)
        return eta + (1 / kappa - kappa) / b

    def first_extras(self, rows: Rows, unit: float) -> np.ndarray:
        return np.log([np.sqrt(2) / unit, 1])

    def default_prior(self, k: int, rows: Rows) -> Prior | None:
        if self.parameters[k].name == "b":  # a rate, so its unit is 1 over the response's
            return Prior("LogNormal", mu=1 - np.log(self.large_effect(rows)), sigma=2)
        return super().default_prior(k, rows)

    def quantile_level(self, extra: np.ndarray) -> float:
        return float(extra[1] ** 2 / (1 + extra[1] ** 2))
