"""Regressions with several linear predictors: how to build ours, and a peer in PyMC."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import softmax

import srai_ppl as sp

COLUMNS, LEVELS, TRIALS = 5, 3, 10
TERMS = " + ".join(f"x{k}" for k in range(COLUMNS))
PRIOR = sp.Prior("Normal", mu=0, sigma=2.5)


def _columns(rows):
    """Centred, so that the peer's intercepts are ours."""
    rng = np.random.default_rng(rows)
    X = rng.normal(size=(rows, COLUMNS))
    X -= X.mean(axis=0)
    return rng, np.column_stack([np.ones(rows), X]), pd.DataFrame(X).add_prefix("x")


def categories(family, rows):
    rng, X, table = _columns(rows)
    shares = softmax(X @ rng.normal(0, 0.4, (COLUMNS + 1, LEVELS)), axis=1)
    counts = rng.multinomial(1 if family == "categorical" else TRIALS, shares)
    table = table.assign(y=counts.argmax(axis=1), **dict(zip("abc", counts.T, strict=True)))
    response = "y" if family == "categorical" else "cbind(a, b, c)"

    def peer(_):
        import pymc as pm
        import pytensor.tensor as pt

        with pm.Model() as model:
            beta = pm.Normal("beta", 0, 2.5, shape=(COLUMNS + 1, LEVELS - 1))
            logits = pt.concatenate([np.zeros((rows, 1)), pt.dot(X, beta)], axis=1)
            if family == "categorical":
                pm.Categorical("y", logit_p=logits, observed=table["y"])
            else:
                pm.Multinomial("y", TRIALS, pt.special.softmax(logits, axis=1), observed=counts)
        return model

    return partial(sp.Regression, f"{response} ~ {TERMS}", table, family, prior=PRIOR), peer


def modelled_sigma(rows):
    rng, X, table = _columns(rows)
    mean, log_sigma = (X @ rng.normal(0, 0.3, (COLUMNS + 1, 2))).T
    table["y"] = rng.normal(mean, np.exp(log_sigma))

    def peer(_):
        import pymc as pm
        import pytensor.tensor as pt

        with pm.Model() as model:
            beta, sigma_beta = (
                pm.Normal(k, 0, 2.5, shape=X.shape[1]) for k in ("beta", "sigma_beta")
            )
            pm.Normal("y", pt.dot(X, beta), pt.exp(pt.dot(X, sigma_beta)), observed=table["y"])
        return model

    formulas, prior = [f"y ~ {TERMS}", f"sigma ~ {TERMS}"], {"beta": PRIOR, "sigma_beta": PRIOR}
    return partial(sp.Regression, formulas, table, prior=prior), peer
