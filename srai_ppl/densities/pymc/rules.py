"""The table of conjugate pairs: for each prior, what a child may be and what it contributes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pytensor.tensor as pt


@dataclass(frozen=True)
class Rule:
    """One parameter of the child may depend on the variable v, through the prior's kind of link.

    `statistics(value, *parameters)` are added up over all the children's entries.
    """

    parameter: int
    role: str
    statistics: Callable[..., tuple[Any, ...]]
    power: float = 1.0  # of a gamma variable, in the parameter


# The parameter is a v + b. It is given at v = 0. Statistics: residual, weight.
NORMAL_CHILDREN = {
    "normal": Rule(0, "mean", lambda y, mu, sigma: (y - mu, sigma**-2.0)),
    "lognormal": Rule(0, "mean", lambda y, mu, sigma: (pt.log(y) - mu, sigma**-2.0)),
}

# The parameter is c v^power. It is given at v = 1. Statistics: events, exposure.
GAMMA_CHILDREN = {
    "poisson": Rule(0, "mean", lambda y, mu: (y, mu)),
    "exponential": Rule(0, "rate", lambda y, scale: (1, y / scale), power=-1),
    "gamma": Rule(1, "rate", lambda y, shape, scale: (shape, y / scale), power=-1),
    "invgamma": Rule(1, "scale", lambda y, shape, scale: (shape, scale / y)),
    "normal": Rule(1, "precision", lambda y, mu, sd: (0.5, ((y - mu) / sd) ** 2 / 2), power=-0.5),
    "lognormal": Rule(
        1, "precision", lambda y, mu, sd: (0.5, ((pt.log(y) - mu) / sd) ** 2 / 2), power=-0.5
    ),
}

# The parameter is v itself. Statistics: successes, failures.
BETA_CHILDREN = {
    "bernoulli": Rule(0, "probability", lambda y, p: (y, 1 - y)),
    "binomial": Rule(1, "probability", lambda y, n, p: (y, n - y)),
    "geometric": Rule(0, "probability", lambda y, p: (1, y - 1)),
    "negative_binomial": Rule(1, "probability", lambda y, n, p: (n, y)),
}

# The parameter is v itself. Statistic: the count in each cell.
DIRICHLET_CHILDREN = {
    "categorical": Rule(0, "probabilities", lambda y, p: (1,)),
    "multinomial": Rule(1, "probabilities", lambda y, n, p: (y,)),
}

# A prior's family: the kind of its conditional, and its parameters in the terms of that kind.
PRIORS: dict[str, tuple[str, Callable[..., tuple[Any, ...]]]] = {
    "normal": ("Normal", lambda mu, sigma: (mu, sigma**-2.0)),
    "flat": ("Normal", lambda: (0.0, 0.0)),
    "multivariate_normal": ("MvNormal", lambda mu, covariance: (mu, pt.linalg.inv(covariance))),
    "gamma": ("Gamma", lambda shape, scale: (shape, 1 / scale)),
    "exponential": ("Gamma", lambda scale: (1.0, 1 / scale)),
    "invgamma": ("InverseGamma", lambda shape, scale: (shape, scale)),
    "beta": ("Beta", lambda alpha, beta: (alpha, beta)),
    "dirichlet": ("Dirichlet", lambda concentration: (concentration,)),
}

CHILDREN = {
    "Normal": NORMAL_CHILDREN,
    "MvNormal": NORMAL_CHILDREN,
    "Gamma": GAMMA_CHILDREN,
    "InverseGamma": GAMMA_CHILDREN,
    "Beta": BETA_CHILDREN,
    "Dirichlet": DIRICHLET_CHILDREN,
}
