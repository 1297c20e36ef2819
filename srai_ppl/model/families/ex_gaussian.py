"""Reaction times and other skewed measurements: Normal(μ, σ) + Exponential(mean ν)."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from srai_ppl.model.extras import Parameter, each_extra
from srai_ppl.model.families.location import Location
from srai_ppl.model.families.pymc_response import observe_as
from srai_ppl.model.row_loops import RowLoops
from srai_ppl.model.rows import Observation, Rows
from srai_ppl.numerics.constants import NORMAL_PEAK
from srai_ppl.numerics.elementary import exp, log, scaled_normal_tail
from srai_ppl.numerics.jit import inlined


@inlined
def _row(eta: float, observed: Observation, extra: np.ndarray) -> tuple[float, ...]:
    """ℓ = q²/2 − qz + log Φ(z − q) − log ν, where z = (y − η)/σ and q = σ/ν.

    As ν → 0 those terms cancel, so it is written with the Normal's hazard at w = q − z, less w.
    """
    sigma, nu = extra[0], extra[1]
    z, q = (observed.y - eta) / sigma, sigma / nu
    w = q - z
    scaled, bell = scaled_normal_tail(abs(w)), exp(-w * w / 2)
    area = scaled if w > 0 else 1 - scaled * bell
    hazard = NORMAL_PEAK * (1.0 if w > 0 else bell) / area
    excess = (1 - (2 - 10 / w**2) / w**2) / w if w > 200 else hazard - w
    value = log(area / nu) + (-z * z / 2 if w > 0 else q * (q / 2 - z))
    by_sigma, by_nu = (z * z - excess * (z + q)) / sigma, (q * excess - 1) / nu
    return value, (z - excess) / sigma, hazard * excess / sigma**2, by_sigma, by_nu


class ExGaussian(Location):
    name = "ex_gaussian"
    links = {"identity": RowLoops(_row)}
    parameters = (Parameter("sigma"), Parameter("nu"))

    def law(self, columns: Mapping[str, str]) -> str:
        return "ExGaussian(mu, sigma, nu)"

    def observe(self, eta: Any, extras: list[Any], data: Mapping[str, Any], y: Any) -> None:
        observe_as("ExGaussian", y, data, mu=eta, sigma=extras[0], nu=extras[1])

    def draw(
        self, rng: np.random.Generator, eta: np.ndarray, rows: Rows, extra: np.ndarray
    ) -> np.ndarray:
        sigma, nu = each_extra(extra)
        noise = sigma * rng.standard_normal(eta.shape)
        return eta + noise + nu * rng.standard_exponential(eta.shape)

    def mean(self, eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
        return eta + each_extra(extra)[1]

    def first_extras(self, rows: Rows, unit: float) -> np.ndarray:
        return np.log([0.7 * unit, 0.7 * unit])
