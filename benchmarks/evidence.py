"""The evidence of a logistic regression to a standard error of 0.01, against PyMC's SMC.

    python benchmarks/evidence.py

Both run on one core. Our time includes building the template, and SMC's is a call at its
defaults. Each has first run once on a small scale, so that compiled code is cached.
"""

import time

import numpy as np
import pandas as pd
import pymc as pm
from timing import one_core, seconds

import srai_ppl as sp

ROWS, PREDICTORS, PRIOR_SD = 500, 5, 2.5
WANTED_SE, TARGET = 0.01, 50


def simulated():
    rng = np.random.default_rng(1)
    X = rng.standard_normal((ROWS, PREDICTORS))
    chance = 1 / (1 + np.exp(0.3 - X @ np.linspace(-1, 1, PREDICTORS)))
    return pd.DataFrame(X).add_prefix("x").assign(y=rng.binomial(1, chance))


def ours(data):
    formula = "y ~ " + " + ".join(data.columns[:-1])
    model = sp.Regression(
        formula, data, "bernoulli", prior=sp.Prior("Normal", mu=0, sigma=PRIOR_SD)
    )
    return sp.evidence(model, seed=1)


def smc_seconds(data):
    X = np.column_stack([np.ones(ROWS), data.iloc[:, :-1]])
    with pm.Model():
        beta = pm.Normal("beta", 0, PRIOR_SD, shape=X.shape[1])
        pm.Bernoulli("y", logit_p=X @ beta, observed=data["y"].to_numpy())
        quiet = {"progressbar": False, "random_seed": 1}
        pm.sample_smc(50, chains=1, compute_convergence_checks=False, **quiet)
        began = time.perf_counter()
        pm.sample_smc(**quiet)
        return time.perf_counter() - began


def run() -> list[dict]:
    data = simulated()
    with one_core():
        if not (found := ours(data)).se <= WANTED_SE:
            raise RuntimeError(f"The evidence's standard error is {found.se}.")
        own, peer = seconds(lambda: ours(data)), smc_seconds(data)
    return [
        {
            "workload": f"evidence to ±{WANTED_SE}, logistic {ROWS} × {PREDICTORS + 1}",
            "ours_seconds": own,
            "peer": "pm.sample_smc",
            "peer_seconds": peer,
            "ratio": peer / own,
            "target": TARGET,
        }
    ]


if __name__ == "__main__":
    print(pd.DataFrame(run()).to_string(index=False))
