"""Measurements with outliers: y = μ + σ t/√precision, where t has ν degrees of freedom."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from srai_ppl.model.extras import Parameter, each_extra
from srai_ppl.model.families.location import Location
from srai_ppl.model.families.pymc_response import observe_as
from srai_ppl.model.priors.prior import Prior
from srai_ppl.model.robust_fits import robust_fits
from srai_ppl.model.row_loops import RowLoops
from srai_ppl.model.rows import Observation, Rows
from srai_ppl.model.starts import Start
from srai_ppl.model.tails import Tails
from srai_ppl.numerics.elementary import log, log1p
from srai_ppl.numerics.jit import inlined, njit
from srai_ppl.numerics.stirling import remainder, remainder_slope
from srai_ppl.numerics.tail_areas import beta_tail

# The first ν of a robust start, of the least-squares start, and of one that stands for both.
HEAVY, LIGHT, MILD = 2.0, 30.0, 5.0
MOST_SCALE_RATIO = 3.0  # of least squares to a robust fit, for the two to share a peak


@inlined
def _row(eta: float, observed: Observation, extra: np.ndarray) -> tuple[float, ...]:
    """ℓ = −(ν + 1)/2 log(1 + z²/ν) − log σ, where z² = precision (y − η)²/σ²."""
    sigma, nu, residual = extra[0], extra[1], observed.y - eta
    w = observed.precision * (1 / (nu * sigma * sigma))
    square = w * residual * residual  # z²/ν
    log_growth, near = log1p(square), 1 / (1 + square)
    weight, far = (nu + 1) * w * near, square * near
    by_sigma, by_nu = ((nu + 1) * far - 1) * (1 / sigma), ((1 + 1 / nu) * far - log_growth) / 2
    value = -(nu + 1) / 2 * log_growth - log(sigma)
    return value, weight * residual, weight * (near - far), by_sigma, by_nu


@njit(cache=True, nogil=True)
def _tallied(extras: np.ndarray, tally: np.ndarray, slopes: bool) -> np.ndarray:
    """n log Γ(h + ½)/(Γ(h) √h) for h = ν/2, by Stirling's remainder so that nothing cancels."""
    out, n = np.zeros((3, len(extras))), tally[1].sum()
    for m in range(len(extras)):
        half = extras[m, 1] / 2
        growth = math.log1p(0.5 / half)
        out[0, m] = n * (half * growth - 0.5 + remainder(half + 0.5) - remainder(half))
        if slopes:
            rest = remainder_slope(half + 0.5) - remainder_slope(half)
            out[2, m] = n * (growth - 0.5 / (half + 0.5) + rest) / 2
    return out


@inlined
def _tail(
    eta: float, x: float, above: bool, observed: Observation, extra: np.ndarray
) -> tuple[float, ...]:
    """P(|t| > |z|) is the area of Beta(ν/2, ½) below the odds ν/z²."""
    sigma, nu, outwards = extra[0], extra[1], 1.0 if above else -1.0
    per_scale = math.sqrt(observed.precision) / sigma
    z = (x - eta) * per_scale * outwards
    z = z if abs(z) > 1e-100 else 1e-100  # where the density is a limit
    value, by_odds, by_shape = beta_tail(nu / 2, 0.5, nu / (z * z), False)
    value, hazard, by_nu = value - math.log(2), 2 * by_odds / abs(z), by_shape / 2 + by_odds / nu
    if z < 0:
        far = math.exp(value)
        value, hazard, by_nu = math.log1p(-far), hazard * far / (1 - far), by_nu * far / (far - 1)
    curvature = hazard * (hazard - (nu + 1) * z / (nu + z * z))
    return value, hazard * outwards * per_scale, curvature * per_scale**2, hazard * z / sigma, by_nu


class StudentT(Location):
    name = "student_t"
    links = {"identity": RowLoops(_row, _tallied)}
    tails = {"identity": Tails(_tail)}
    parameters = (
        Parameter("sigma"),
        Parameter("nu", "log", Prior("Gamma", alpha=2, beta=0.1), levels_off=True),
    )
    roles = ("precision_weights",)
    limits = {"nu": "gaussian"}

    def law(self, columns: Mapping[str, str]) -> str:
        if "precision_weights" in columns:
            return f"StudentT(nu, mu, sigma/√{columns['precision_weights']})"
        return "StudentT(nu, mu, sigma)"

    def observe(self, eta: Any, extras: list[Any], data: Mapping[str, Any], y: Any) -> None:
        sigma, nu = extras
        if "precision_weights" in data:
            sigma = sigma / data["precision_weights"].sqrt()
        observe_as("StudentT", y, data, nu=nu, mu=eta, sigma=sigma)

    def draw(
        self, rng: np.random.Generator, eta: np.ndarray, rows: Rows, extra: np.ndarray
    ) -> np.ndarray:
        sigma, nu = each_extra(extra)
        return eta + sigma / np.sqrt(rows.precision) * rng.standard_t(nu, eta.shape)

    def constants(self, rows: Rows) -> np.ndarray:
        return np.log(rows.precision / (2 * np.pi)) / 2

    def starts(self, X: np.ndarray, rows: Rows) -> list[Start]:
        """A start for each set of rows that could be the outliers, and one for none.

        The likelihood is unbounded about a fit through many tied rows, so nothing starts there.
        """
        fits, plain_scale = robust_fits(X, rows.y - rows.offset, rows.precision, rows.weights)
        starts = [Start(fit.trust, np.log([fit.scale, HEAVY])) for fit in fits if not fit.is_exact]
        has_ties = len(starts) < len(fits)
        if len(starts) == len(fits) == 1:
            is_near = fits[0].distance ** 2 < 4 + 2 * X.shape[1]
            if is_near and plain_scale < MOST_SCALE_RATIO * fits[0].scale:
                return [Start(fits[0].trust, np.log([np.sqrt(plain_scale * fits[0].scale), MILD]))]
        return [*starts, Start(np.ones(len(X)), np.log([plain_scale, LIGHT]), has_ties)]

    def first_extras(self, rows: Rows, unit: float) -> np.ndarray:
        return np.log([unit, HEAVY])

    def information(self, eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
        sigma, nu = each_extra(extra)
        return np.broadcast_to((nu + 1) / (nu + 3) * rows.precision / sigma**2, eta.shape)
