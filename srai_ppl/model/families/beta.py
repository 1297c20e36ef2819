"""Shares strictly between 0 and 1: y ~ Beta(μκ, (1 − μ)κ), with variance μ(1 − μ)/(1 + κ)."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from scipy.special import expit, logit, polygamma

from srai_ppl.model.extras import Parameter, each_extra
from srai_ppl.model.families.base import Family, Rule, other_families
from srai_ppl.model.families.pymc_response import observe_as
from srai_ppl.model.priors.prior import Prior
from srai_ppl.model.row_loops import RowLoops
from srai_ppl.model.rows import Observation, Rows
from srai_ppl.numerics.constants import LOG_2PI, LOG_ROOT_2PI, TINY
from srai_ppl.numerics.elementary import exp, log
from srai_ppl.numerics.jit import inlined, njit
from srai_ppl.numerics.log_gamma import log_gamma

FARTHEST = 6.0  # from the mean's log odds, for a row's working response


@inlined
def shares(eta: float) -> tuple[float, float]:
    """μ and 1 − μ under the logit link, each with all its digits."""
    odds = exp(-abs(eta))
    common = 1 / (1 + odds)
    return (common, odds * common) if eta > 0 else (odds * common, common)


@inlined
def _row(eta: float, observed: Observation, extra: np.ndarray) -> tuple[float, ...]:
    """ℓ = a log y + b log(1 − y) − log Γ(a) − log Γ(b), where a = μκ and b = (1 − μ)κ."""
    kappa, (mu, rest) = extra[0], shares(eta)
    a, b, log_y, log_rest = mu * kappa, rest * kappa, log(observed.y), log(1 - observed.y)
    of_a, of_b = log_gamma(a), log_gamma(b)
    value = a * log_y + b * log_rest - of_a[0] - of_b[0] + log(of_a[1] * of_b[1]) - LOG_2PI
    by_a, by_b, pace = log_y - of_a[2], log_rest - of_b[2], a * rest  # pace is ∂a/∂η
    slope = pace * (by_a - by_b)
    curvature = pace * pace * (of_a[3] + of_b[3]) - slope * (rest - mu)
    return value, slope, curvature, mu * by_a + rest * by_b


@njit(cache=True, nogil=True)
def _tallied(extras: np.ndarray, tally: np.ndarray, slopes: bool) -> np.ndarray:
    """n log Γ(κ)."""
    out, n = np.zeros((2, len(extras))), tally[1].sum()
    for m in range(len(extras)):
        value, divisor, digamma, _ = log_gamma(extras[m, 0])
        out[0, m], out[1, m] = n * (value - log(divisor) + LOG_ROOT_2PI), n * digamma
    return out


class Beta(Family):
    name = "beta"
    links = {"logit": RowLoops(_row, _tallied)}
    parameters = (Parameter("kappa", "log", Prior("LogNormal", mu=2, sigma=4)),)
    ratio_names = {"logit": "ratio of the mean's odds"}

    def law(self, columns: Mapping[str, str]) -> str:
        return "Beta(mu·kappa, (1 − mu)·kappa)"

    def observe(self, eta: Any, extras: list[Any], data: Mapping[str, Any], y: Any) -> None:
        (kappa,) = extras
        observe_as("Beta", y, data, alpha=kappa / (1 + (-eta).exp()), beta=kappa / (1 + eta.exp()))

    def draw(
        self, rng: np.random.Generator, eta: np.ndarray, rows: Rows, extra: np.ndarray
    ) -> np.ndarray:
        # Tiny shapes can round a draw to 0 or 1, which are outside the support.
        return draw_shares(rng, eta, extra).clip(TINY, math.nextafter(1, 0))

    def working_data(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        mean = np.average(rows.y, weights=rows.weights)
        response = logit(rows.y).clip(logit(mean) - FARTHEST, logit(mean) + FARTHEST)
        return response - rows.offset, rows.weights

    def support(self, rows: Rows) -> Iterator[Rule]:
        rule = "must lie strictly between 0 and 1 for the beta family"
        yield (rows.y >= 0) & (rows.y <= 1), rule, " Divide a percentage by 100."
        squeezed = " If they are rounded, shrink all n shares to (y·(n − 1) + 0.5)/n."
        counted = other_families(beta_binomial="If the shares are counts out of known totals")
        yield (rows.y > 0) & (rows.y < 1), rule, counted + squeezed

    def constants(self, rows: Rows) -> np.ndarray:
        return -np.log(rows.y) - np.log1p(-rows.y)

    def unit(self, residual_sd: float) -> float:
        """A share near 0 or 1 has a wide logit, but still tells about as much as one trial."""
        return min(max(residual_sd, 1e-6), 2.0)

    def first_extras(self, rows: Rows, unit: float) -> np.ndarray:
        """Var[logit y] is about 1/(κ μ (1 − μ))."""
        mean = np.average(rows.y, weights=rows.weights)
        return -np.log([unit**2 * mean * (1 - mean)])

    def pooled_predictor(self, rows: Rows) -> float:
        mean, offset = np.average([rows.y, rows.offset], axis=1, weights=rows.weights)
        return float(logit(mean) - offset)

    def information(self, eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
        (kappa,) = each_extra(extra)
        a, b = kappa * expit(eta), kappa * expit(-eta)
        return (a * b / kappa) ** 2 * (polygamma(1, a) + polygamma(1, b))


def draw_shares(rng: np.random.Generator, eta: np.ndarray, extra: np.ndarray) -> np.ndarray:
    (kappa,) = each_extra(extra)
    return rng.beta(np.maximum(kappa * expit(eta), TINY), np.maximum(kappa * expit(-eta), TINY))
