"""A small model with stated priors for every family: name -> (build, an example response)."""

from functools import partial

import numpy as np
import pandas as pd

import srai_ppl as sp
from srai_ppl import Prior

ROWS = 36
_rng = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {"x": _rng.normal(size=ROWS), "g": np.arange(ROWS) % 6, "n": _rng.integers(1, 9, ROWS)}
)
SIZES = TABLE["n"].to_numpy()[:8] * 3
NORMAL, HALF_NORMAL = Prior("Normal"), Prior("HalfNormal")
GAMMA = Prior("Gamma", alpha=4, beta=2)
EXTRAS = {
    "gaussian": {"sigma": GAMMA},
    "negative_binomial": {"alpha": GAMMA},
    "ordinal": {"cutpoints": NORMAL},
}


def regression(family, link, effects, y):
    if family == "ordinal" and len(np.unique(y)) < 3:
        raise sp.DataError("a level is absent, which would change the number of cutpoints")
    prior = {"beta": NORMAL} | EXTRAS.get(family, {})
    prior |= {"g_sd": HALF_NORMAL} if effects else {}
    prior |= {"g_corr": Prior("LKJCorr", eta=2)} if "x" in effects else {}
    trials = "n" if family == "binomial" else None
    return sp.Regression(f"y ~ x{effects}", TABLE.assign(y=y), family, link, prior, trials=trials)


def _regression_case(family, link, effects):
    y = np.arange(ROWS) % {"ordinal": 3, "gaussian": 7}.get(family, 2)
    return partial(regression, family, link, effects), y


def _unit_case(template, family, prior, **options):
    return partial(template, family=family, prior=prior, **options), 1 + np.arange(8) % 2


LINKS = [
    ("gaussian", "identity"),
    ("bernoulli", "logit"),
    ("bernoulli", "probit"),
    ("binomial", "logit"),
    ("poisson", "log"),
    ("negative_binomial", "log"),
    ("ordinal", "logit"),
    ("ordinal", "probit"),
]
BETA = Prior("Beta", alpha=2, beta=3)
MODELS = {
    **{
        f"{family} {link}{effects}": _regression_case(family, link, effects)
        for effects in ("", " + (1 | g)", " + (1 + x | g)")
        for family, link in LINKS
    },
    "conjugate binomial": _unit_case(sp.Conjugate, "binomial", BETA, trials=SIZES),
    "conjugate poisson": _unit_case(sp.Conjugate, "poisson", GAMMA, exposure=SIZES),
    "conjugate exponential": _unit_case(sp.Conjugate, "exponential", GAMMA),
    "conjugate normal": _unit_case(sp.Conjugate, "normal", {"mu": NORMAL, "sigma": GAMMA}),
    "hierarchical normal": _unit_case(
        sp.Hierarchical, "normal", {"mu": NORMAL, "tau": HALF_NORMAL}, sigma=6 / SIZES
    ),
    "hierarchical binomial": _unit_case(
        sp.Hierarchical,
        "binomial",
        {"mu": BETA, "kappa": Prior("Gamma", alpha=6, beta=0.3)},
        trials=SIZES,
    ),
    "hierarchical poisson": _unit_case(
        sp.Hierarchical, "poisson", {"alpha": GAMMA, "beta": GAMMA}, exposure=SIZES
    ),
}
