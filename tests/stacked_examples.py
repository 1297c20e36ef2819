"""A table for regressions with several linear predictors, and a model of each kind."""

import numpy as np
import pandas as pd
from scipy.special import softmax

import srai_ppl as sp
from srai_ppl import Prior


def table(rows=60, seed=0):
    rng = np.random.default_rng(seed)
    x, z, g = rng.normal(size=rows), rng.uniform(1, 3, rows), np.arange(rows) % 5
    shares = softmax(np.column_stack([0 * x, 0.3 + x, -0.5 * x]) + rng.normal(0, 0.4, (5, 3))[g], 1)
    counts = rng.multinomial(9, shares)
    data = pd.DataFrame(
        {
            "x": x, "z": z, "g": g, "w": rng.integers(1, 4, rows),
            "y": 1 + x + np.exp(0.5 * x) * rng.normal(size=rows),
            "count": rng.negative_binomial(3, 0.4, rows) * (rng.random(rows) < 0.7),
            "choice": np.array(["bus", "car", "foot"])[rng.multinomial(1, shares).argmax(axis=1)],
            "a": counts[:, 0], "b": counts[:, 1], "c": counts[:, 2],
        }
    )  # fmt: skip
    overdispersed = rng.multinomial(9, [rng.dirichlet(4 * each) for each in shares])
    return data.assign(**dict(zip("def", overdispersed.T, strict=True)))


WEIGHTED = {"frequency_weights": "w"}
MODELS = {
    "sigma": (["y ~ x", "sigma ~ x + offset(log(z))"], WEIGHTED),
    "sigma in groups": (["y ~ x + (1 | g)", "sigma ~ 0 + z + (1 + x | g)"], {}),
    "sigma smooth": (
        ["y ~ x", "sigma ~ s(z, k=5)"], {"prior": {"sigma_beta": Prior("StudentT", nu=4)}}
    ),
    "alpha": (
        ["count ~ x", "alpha ~ z"], {"family": "zero_inflated_negative_binomial", "exposure": "z"}
    ),
    "categorical": ("choice ~ x + z", {"family": "categorical", **WEIGHTED}),
    "categorical in groups": ("choice ~ s(z, k=4) + (1 + x | g)", {"family": "categorical"}),
    "multinomial": (
        "cbind(a, b, c) ~ x + (1 | g)",
        {"family": "multinomial", "prior": {"x, c": Prior("Laplace", mu=0, b=1)}, **WEIGHTED},
    ),
    "dirichlet": ("cbind(d, e, f) ~ x + offset(z / 9)", {"family": "dirichlet_multinomial"}),
}  # fmt: skip


def build(name, rows=60):
    formula, options = MODELS[name]
    return sp.Regression(formula, table(rows), **options)
