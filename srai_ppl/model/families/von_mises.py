"""Directions, in radians: p(y) ∝ exp(κ cos(y − μ))."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from srai_ppl.errors import ModelError
from srai_ppl.model.extras import Parameter, each_extra
from srai_ppl.model.families.base import Family, Rule
from srai_ppl.model.families.pymc_response import observe_as
from srai_ppl.model.priors.prior import Prior
from srai_ppl.model.row_loops import RowLoops
from srai_ppl.model.rows import Observation, Rows
from srai_ppl.model.starts import Start, orthonormal_columns
from srai_ppl.numerics.jit import inlined, njit

NODES = 32
TURNS = np.linspace(-6, 6, 97)  # over a column's range, that a search for another peak tries
MOST_SEARCHED, LEAST_GAIN = 1000, 8.0  # rows; and a rise in the log-likelihood that is no chance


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
            density = math.exp(-kappa * gap)
            mass, moment = mass + density, moment + gap * density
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

    def starts(self, X: np.ndarray, rows: Rows) -> list[Start]:
        """No others: a fit starts within half a turn of the pooled direction, or is refused."""
        some = slice(None, None, len(X) // MOST_SEARCHED + 1)
        _refuse_winding(X[some], self.working_data(rows)[0][some], rows.weights[some])
        return []

    def unit(self, residual_sd: float) -> float:
        return max(residual_sd, 1e-8)

    def large_effect(self, rows: Rows) -> float:
        """So small that the default priors rule out the same direction a whole turn away."""
        return 0.5

    def first_extras(self, rows: Rows, unit: float) -> np.ndarray:
        return np.log([unit**-2])


def _refuse_winding(X: np.ndarray, angles: np.ndarray, weights: np.ndarray) -> None:
    """Refuse where one column's slope, taken round the circle, fits far better than a climb."""
    columns, shares = orthonormal_columns(X, weights), weights / weights.sum()
    freedom = len(X) - len(columns) - 2
    if freedom <= 0:
        return
    residuals = angles - (columns @ (weights * angles)) @ columns
    for _ in range(20):
        residuals -= (columns @ (weights * np.sin(residuals))) @ columns
    misfit = 1 - abs(shares @ np.exp(1j * residuals)) ** 2
    for x in (x for x in X.T if np.ptp(x)):
        slopes = 2 * np.pi * TURNS / np.ptp(x)
        lengths = np.abs(np.exp(1j * (angles - slopes[:, None] * x)) @ shares)
        if 1 - lengths.max() ** 2 < misfit * np.exp(-2 * LEAST_GAIN / freedom) - 1e-9:
            slope = slopes[lengths.argmax()]
            raise ModelError(
                f"The direction winds round the circle, by about {slope:.3g} radians for each unit "
                f"of the column that runs from {x.min():.3g} to {x.max():.3g}, and a fit would "
                f"stop at a false peak. If that column is x, add offset({slope:.3g} * x) to the "
                "formula. Its coefficient is then the rest of the slope."
            )


def _wrapped(angle: np.ndarray) -> np.ndarray:
    return (angle + np.pi) % (2 * np.pi) - np.pi
