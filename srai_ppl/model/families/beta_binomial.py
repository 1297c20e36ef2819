"""Successes that vary more than a binomial's: each row's own probability is Beta(pκ, (1 − p)κ)."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from scipy.special import expit

from srai_ppl.model.extras import Parameter, each_extra
from srai_ppl.model.families.base import Family, Rule
from srai_ppl.model.families.beta import draw_shares, shares
from srai_ppl.model.families.binomial import Binomial
from srai_ppl.model.families.pymc_response import observe_as
from srai_ppl.model.priors.prior import Prior
from srai_ppl.model.row_loops import RowLoops
from srai_ppl.model.rows import Observation, Rows
from srai_ppl.numerics.elementary import log
from srai_ppl.numerics.jit import inlined, njit
from srai_ppl.numerics.log_gamma import log_rising
from srai_ppl.numerics.stirling import log_rising_ratio

BINOMIAL = Binomial("logit")
LEAST_SHARE = 1e-100  # so that a certain outcome keeps a likelihood of 1


@inlined
def _row(eta: float, observed: Observation, extra: np.ndarray) -> tuple[float, ...]:
    """ℓ = log Γ(a + y)/Γ(a) + log Γ(b + n − y)/Γ(b) − n log κ, where a = pκ and b = (1 − p)κ."""
    kappa, trials, (p, rest) = extra[0], observed.trials, shares(eta)
    a, b = max(p, LEAST_SHARE) * kappa, max(rest, LEAST_SHARE) * kappa
    of_a, of_b = log_rising(a, observed.y), log_rising(b, trials - observed.y)
    value = of_a[0] + of_b[0] - log(of_a[1] * of_b[1]) - trials * log(kappa)
    pace = p * rest * kappa  # ∂a/∂η
    slope = pace * (of_a[2] - of_b[2])
    curvature = -pace * pace * (of_a[3] + of_b[3]) - slope * (rest - p)
    return value, slope, curvature, p * of_a[2] + rest * of_b[2] - trials / kappa


@njit(cache=True, nogil=True)
def _tallied(extras: np.ndarray, tally: np.ndarray, slopes: bool) -> np.ndarray:
    """−Σ log Γ(κ + n)/(Γ(κ) κⁿ)."""
    return -log_rising_ratio(extras.reshape(len(extras)), tally, slopes)


class BetaBinomial(Family):
    name = "beta_binomial"
    links = {"logit": RowLoops(_row, _tallied)}
    parameters = (Parameter("kappa", "log", Prior("LogNormal", mu=2, sigma=2), levels_off=True),)
    predicted = "p"
    dtype = np.int64
    roles = required_roles = ("trials",)
    ratio_names = {"logit": "odds ratio"}
    limits = {"kappa": "binomial"}

    def law(self, columns: Mapping[str, str]) -> str:
        return f"BetaBinomial({columns['trials']}, p·kappa, (1 − p)·kappa)"

    def observe(self, eta: Any, extras: list[Any], data: Mapping[str, Any], y: Any) -> None:
        a, b = extras[0] / (1 + (-eta).exp()), extras[0] / (1 + eta.exp())
        observe_as("BetaBinomial", y, data, alpha=a, beta=b, n=data["trials"].astype("int64"))

    def draw(
        self, rng: np.random.Generator, eta: np.ndarray, rows: Rows, extra: np.ndarray
    ) -> np.ndarray:
        return rng.binomial(rows.trials.astype(np.int64), draw_shares(rng, eta, extra))

    def working_data(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        return BINOMIAL.working_data(rows)

    def support(self, rows: Rows) -> Iterator[Rule]:
        return BINOMIAL.support(rows)

    def constants(self, rows: Rows) -> np.ndarray:
        return BINOMIAL.constants(rows)

    def tallied_by(self, rows: Rows) -> np.ndarray:
        return rows.trials

    def unit(self, residual_sd: float) -> float:
        """The root of the ratio of the variance to a binomial's."""
        return max(residual_sd, 1.0)

    def first_extras(self, rows: Rows, unit: float) -> np.ndarray:
        """That ratio is 1 + (n − 1)/(1 + κ)."""
        trials = np.average(rows.trials, weights=rows.weights)
        return np.log([max(trials / max(unit**2 - 1, 0.5), 1)])

    def pooled_predictor(self, rows: Rows) -> float:
        return BINOMIAL.pooled_predictor(rows)

    def open_ends(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        return BINOMIAL.open_ends(rows)

    def information(self, eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
        """That of the mean and variance alone, (∂E[y]/∂η)²/Var[y], which is a little less."""
        (kappa,) = each_extra(extra)
        return rows.trials * expit(eta) * expit(-eta) / (1 + (rows.trials - 1) / (1 + kappa))
