"""Directions, in radians: p(y) ∝ exp(κ cos(y − μ))."""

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
from srai_ppl.numerics.jit import inlined, njit

NODES = 32


@inlined
def _row(eta: float, observed: Observation, extra: np.ndarray) -> tuple[float, ...]:
    """ℓ = −κ (1 − cos(y − η))."""
    kappa, half = extra[0], (observed.y - eta) / 2
    sine, cosine = math.sin(half), math.cos(half)
    gap = 2 * sine * sine
    return -kappa * gap, 2 * kappa * sine * cosine, kappa * (1 - gap), -gap


@njit(cache=True, nogil=True)
def _tallied(extras: np.ndarray, tally: np.ndarray, slopes: bool) -> np.ndarray:
    """−n log ∫ exp(ℓ) dy. The midpoint rule is exact for a periodic or a vanishing integrand."""
    out, n = np.zeros((2, len(extras))), tally[1].sum()
    for m in range(len(extras)):
        kappa, mass, moment = extras[m, 0], 0.0, 0.0
        step = min(math.pi, 14 / math.sqrt(kappa)) / NODES
        for node in range(NODES):
            gap = 2 * math.sin((node + 0.5) * step / 2) ** 2
            height = math.exp(-kappa * gap)
            mass, moment = mass + height, moment + gap * height
        out[0, m], out[1, m] = -n * math.log(2 * step * mass), n * moment / mass
    return out


class VonMises(Family):
    """Its mean is the mean direction μ, which is not wrapped."""

    name = "von_mises"
    links = {"identity": RowLoops(_row, _tallied)}
    parameters = (Parameter("kappa", "log", Prior("LogNormal", mu=1, sigma=2)),)

    def law(self, columns: Mapping[str, str]) -> str:
        return "VonMises(mu, kappa)"

    def observe(self, eta: Any, extras: list[Any], data: Mapping[str, Any], y: Any) -> None:
        observe_as("VonMises", y, data, mu=eta, kappa=extras[0])

    def draw(
        self, rng: np.random.Generator, eta: np.ndarray, rows: Rows, extra: np.ndarray
    ) -> np.ndarray:
        return _wrapped(rng.vonmises(eta, each_extra(extra)[0]))

    def support(self, rows: Rows) -> Iterator[Rule]:
        remedy = " Convert degrees to radians, and take 2π from angles above π."
        yield np.abs(rows.y) <= np.pi, "must be an angle in radians, from −π to π", remedy

    def working_data(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        centre = self.pooled_predictor(rows)
        return centre + _wrapped(rows.y - rows.offset - centre), rows.weights

    def pooled_predictor(self, rows: Rows) -> float:
        return float(np.angle(rows.weights @ np.exp(1j * (rows.y - rows.offset))))

    def unit(self, residual_sd: float) -> float:
        return max(residual_sd, 1e-8)

    def large_effect(self, rows: Rows) -> float:
        """So small that the default priors rule out the same direction a whole turn away."""
        return 0.5

    def first_extras(self, rows: Rows, unit: float) -> np.ndarray:
        return np.log([unit**-2])


def _wrapped(angle: np.ndarray) -> np.ndarray:
    return (angle + np.pi) % (2 * np.pi) - np.pi
