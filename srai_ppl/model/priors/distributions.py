"""The table of scalar priors that the hand-written engines know, under PyMC's names."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy import special

from srai_ppl.model.priors import log_priors as kinds
from srai_ppl.numerics.constants import LOG_ROOT_2PI

INF = math.inf
LOG_2 = math.log(2)


@dataclass(frozen=True)
class Distribution:
    """One prior. Each function takes the canonical parameters by keyword."""

    defaults: dict[str, float | None]  # None: the user must give it
    encode: Callable[..., tuple[float, ...]]  # kind, three parameters, log constant
    support: Callable[..., tuple[float, float]]
    scipy: Callable[..., tuple] | None = None  # name, shapes, loc, scale; None if improper
    alternatives: dict[tuple[str, ...], Callable[..., dict]] = field(default_factory=dict)


def _real(**_: float) -> tuple[float, float]:
    return -INF, INF


def _positive(**_: float) -> tuple[float, float]:
    return 0.0, INF


def _normal(mu: float, sigma: float, fold: float = 0) -> tuple[float, ...]:
    return kinds.NORMAL, mu, sigma, 0, fold - math.log(sigma) - LOG_ROOT_2PI


def _student(nu: float, mu: float, sigma: float, fold: float = 0) -> tuple[float, ...]:
    constant = math.lgamma((nu + 1) / 2) - math.lgamma(nu / 2) - math.log(nu * math.pi) / 2
    return kinds.STUDENT, mu, sigma, nu, fold + constant - math.log(sigma)


def log_cauchy(x: np.ndarray, scale: float) -> np.ndarray:
    """The log density of each row under the spherical multivariate Cauchy."""
    half, squares = (x.shape[1] + 1) / 2, ((x / scale) ** 2).sum(axis=1)
    return math.lgamma(half) - half * np.log(np.pi * (1 + squares)) - x.shape[1] * math.log(scale)


def _gamma(alpha: float, beta: float, kind: int = kinds.GAMMA) -> tuple[float, ...]:
    return kind, alpha, beta, 0, alpha * math.log(beta) - math.lgamma(alpha)


def _beta(alpha: float, beta: float) -> tuple[float, ...]:
    constant = math.lgamma(alpha + beta) - math.lgamma(alpha) - math.lgamma(beta)
    return kinds.BETA, alpha, beta, 0, constant


def _beta_of_size(mu: float, nu: float) -> dict:
    return {"alpha": mu * nu, "beta": (1 - mu) * nu}


_FROM_TAU: dict = {("tau",): lambda tau: {"sigma": tau**-0.5}}
_FROM_LAM: dict = {("lam",): lambda lam: {"sigma": lam**-0.5}}

DISTRIBUTIONS = {
    "Normal": Distribution(
        {"mu": 0, "sigma": 1}, _normal, _real, lambda mu, sigma: ("norm", (), mu, sigma), _FROM_TAU
    ),
    "StudentT": Distribution(
        {"nu": None, "mu": 0, "sigma": 1},
        _student,
        _real,
        lambda nu, mu, sigma: ("t", (nu,), mu, sigma),
        _FROM_LAM,
    ),
    "Cauchy": Distribution(
        {"alpha": None, "beta": None},
        lambda alpha, beta: _student(1, alpha, beta),
        _real,
        lambda alpha, beta: ("cauchy", (), alpha, beta),
    ),
    "Laplace": Distribution(
        {"mu": None, "b": None},
        lambda mu, b: (kinds.LAPLACE, mu, b, 0, -math.log(2 * b)),
        _real,
        lambda mu, b: ("laplace", (), mu, b),
    ),
    "Logistic": Distribution(
        {"mu": 0, "s": 1},
        lambda mu, s: (kinds.LOGISTIC, mu, s, 0, -math.log(s)),
        _real,
        lambda mu, s: ("logistic", (), mu, s),
    ),
    "HalfNormal": Distribution(
        {"sigma": 1},
        lambda sigma: _normal(0, sigma, LOG_2),
        _positive,
        lambda sigma: ("halfnorm", (), 0, sigma),
        _FROM_TAU,
    ),
    "HalfStudentT": Distribution(
        {"nu": None, "sigma": 1},
        lambda nu, sigma: _student(nu, 0, sigma, LOG_2),
        _positive,
        lambda nu, sigma: ("half_t", (nu,), 0, sigma),
        _FROM_LAM,
    ),
    "HalfCauchy": Distribution(
        {"beta": None},
        lambda beta: _student(1, 0, beta, LOG_2),
        _positive,
        lambda beta: ("halfcauchy", (), 0, beta),
    ),
    "Exponential": Distribution(
        {"lam": 1},
        lambda lam: _gamma(1, lam),
        _positive,
        lambda lam: ("expon", (), 0, 1 / lam),
        {("scale",): lambda scale: {"lam": 1 / scale}},
    ),
    "Gamma": Distribution(
        {"alpha": None, "beta": None},
        _gamma,
        _positive,
        lambda alpha, beta: ("gamma", (alpha,), 0, 1 / beta),
        {("mu", "sigma"): lambda mu, sigma: {"alpha": (mu / sigma) ** 2, "beta": mu / sigma**2}},
    ),
    "InverseGamma": Distribution(
        {"alpha": None, "beta": None},
        lambda alpha, beta: _gamma(alpha, beta, kinds.INVERSE_GAMMA),
        _positive,
        lambda alpha, beta: ("invgamma", (alpha,), 0, beta),
        {
            ("mu", "sigma"): lambda mu, sigma: {
                "alpha": 2 + (mu / sigma) ** 2,
                "beta": mu * (1 + (mu / sigma) ** 2),
            }
        },
    ),
    "LogNormal": Distribution(
        {"mu": 0, "sigma": 1},
        lambda mu, sigma: (kinds.LOG_NORMAL, *_normal(mu, sigma)[1:]),
        _positive,
        lambda mu, sigma: ("lognorm", (sigma,), 0, math.e**mu),
        _FROM_TAU,
    ),
    "Beta": Distribution(
        {"alpha": None, "beta": None},
        _beta,
        lambda **_: (0.0, 1.0),
        lambda alpha, beta: ("beta", (alpha, beta), 0, 1),
        {
            ("mu", "sigma"): lambda mu, sigma: _beta_of_size(mu, mu * (1 - mu) / sigma**2 - 1),
            ("mu", "nu"): _beta_of_size,
        },
    ),
    "Uniform": Distribution(
        {"lower": 0, "upper": 1},
        lambda lower, upper: (kinds.FLAT, 0, 1, 0, -math.log(upper - lower)),
        lambda lower, upper: (lower, upper),
        lambda lower, upper: ("uniform", (), lower, upper - lower),
    ),
    "Flat": Distribution({}, lambda: (kinds.FLAT, 0, 1, 0, 0), _real),
    "HalfFlat": Distribution({}, lambda: (kinds.FLAT, 0, 1, 0, 0), _positive),
    # Density 1/x: flat in log x, which is Jeffreys' prior for a scale.
    "LogFlat": Distribution({}, lambda: (kinds.GAMMA, 0, 0, 0, 0), _positive),
    # Density 1/√x, which is Jeffreys' prior for a Poisson rate.
    "RootFlat": Distribution({}, lambda: (kinds.GAMMA, 0.5, 0, 0, 0), _positive),
}

# Standard quantile functions by SciPy's names. Importing scipy.stats takes longer than most fits.
QUANTILES: dict[str, Callable[..., np.ndarray]] = {
    "norm": special.ndtri,
    "t": lambda q, nu: special.stdtrit(nu, q),
    "cauchy": lambda q: np.tan(np.pi * (q - 0.5)),
    "laplace": lambda q: np.sign(0.5 - q) * np.log(2 * np.minimum(q, 1 - q)),
    "logistic": special.logit,
    "halfnorm": lambda q: math.sqrt(2) * special.erfinv(q),
    "half_t": lambda q, nu: special.stdtrit(nu, (1 + q) / 2),
    "halfcauchy": lambda q: np.tan(np.pi * q / 2),
    "expon": lambda q: -np.log1p(-q),
    "gamma": lambda q, a: special.gammaincinv(a, q),
    "invgamma": lambda q, a: 1 / special.gammainccinv(a, q),
    "lognorm": lambda q, s: np.exp(s * special.ndtri(q)),
    "beta": lambda q, a, b: special.betaincinv(a, b, q),
    "uniform": lambda q: q,
}

# Priors on several numbers at once. The template that takes one gives it its meaning.
JOINT: dict[str, dict[str, float | None]] = {
    "Dirichlet": {"a": None},
    "LKJCorr": {"eta": 1},
    "NormalInverseGamma": {"mu": 0, "precision": None, "alpha": None, "beta": None},
    "Zellner": {"g": None},
    "JZS": {"scale": math.sqrt(0.5)},
    "Horseshoe": {"scale": None, "slab": None},
}
SCALED_TO_DATA = {"Horseshoe"}  # a template fills in the parameters that these leave out

# Parameters that may take any sign. All others must be positive.
SIGNED = {"mu", "lower", "upper"}
