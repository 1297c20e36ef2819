"""Link functions, which put a mean on the scale of the linear predictor η."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logit, ndtri

from srai_ppl.numerics.elementwise import exp, expit, ndtr

type Map = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Link:
    """η = apply(μ) and μ = inverse(η), whose derivative is slope(η).

    For a probability, `complement` gives 1 − μ with all its digits, and `pymc_log_odds` gives
    log μ/(1 − μ) from a PyTensor η.
    """

    apply: Map
    inverse: Map
    slope: Map
    complement: Any = None
    pymc_log_odds: Any = None

    def trial_precision(self, p: np.ndarray) -> np.ndarray:
        """The Fisher information about η in one trial whose probability is p."""
        return self.slope(self.apply(p)) ** 2 / (p * (1 - p))


def _probit_log_odds(eta: Any) -> Any:
    """log Φ(η) − log Φ(−η), exact in both tails."""
    import pytensor.tensor as pt

    side = pt.switch(eta < 0, -1.0, 1.0)
    log_tail = pt.log(pt.erfcx(side * eta / np.sqrt(2)) / 2) - eta**2 / 2
    return side * (pt.log1p(-pt.exp(log_tail)) - log_tail)


def _hazard(eta: np.ndarray) -> np.ndarray:
    return np.exp(np.minimum(eta, 700))


def _cloglog_log_odds(eta: Any) -> Any:
    """log(eʰ − 1) for the hazard h = exp(η)."""
    import pytensor.tensor as pt

    return pt.exp(eta) + pt.log1mexp(-pt.exp(eta))


LINKS = {
    "identity": Link(np.asarray, np.asarray, np.ones_like),
    "log": Link(np.log, exp, exp),
    "inverse": Link(lambda mu: 1 / mu, lambda eta: 1 / eta, lambda eta: -1 / eta**2),
    "inverse_squared": Link(
        lambda mu: mu**-2.0, lambda eta: eta**-0.5, lambda eta: -(eta**-1.5) / 2
    ),
    "logit": Link(
        logit,
        expit,
        slope=lambda eta: expit(eta) * expit(-eta),
        complement=lambda eta: expit(-eta),
        pymc_log_odds=lambda eta: eta,
    ),
    "probit": Link(
        ndtri,
        ndtr,
        slope=lambda eta: np.exp(-(eta**2) / 2) / np.sqrt(2 * np.pi),
        complement=lambda eta: ndtr(-eta),
        pymc_log_odds=_probit_log_odds,
    ),
    "cloglog": Link(
        lambda p: np.log(-np.log1p(-p)),
        lambda eta: -np.expm1(-_hazard(eta)),
        slope=lambda eta: np.exp(eta - _hazard(eta)),
        complement=lambda eta: np.exp(-_hazard(eta)),
        pymc_log_odds=_cloglog_log_odds,
    ),
}
