"""Seeded tables for regressions of any family and size."""

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr


def regression_table(family, rows, columns, *, link=None, groups=(), slopes=False, sd=0.7, seed=0):
    """A formula and its data. The first grouping is balanced, and any others cross it."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    eta = X @ rng.normal(size=columns) / np.sqrt(columns)
    data = pd.DataFrame(X, columns=[f"x{k}" for k in range(columns)])
    formula = f"y ~ {' + '.join(data.columns)}"
    for index, levels in enumerate(groups):
        codes = rng.integers(levels, size=rows) if index else np.arange(rows) % levels
        shared, own = rng.normal(size=(2, levels))
        eta += sd * (shared[codes] + slopes * (0.3 * shared + 0.5 * own)[codes] * X[:, 0])
        data[f"g{index}"] = codes
        formula += f" + (1{' + x0' * slopes} | g{index})"
    responses = {
        "gaussian": lambda: eta + rng.normal(size=rows),
        "bernoulli": lambda: 1 * (rng.random(rows) < (ndtr if link == "probit" else expit)(eta)),
        "poisson": lambda: rng.poisson(np.exp(eta)),
        "negative_binomial": lambda: rng.poisson(np.exp(eta + 1) * rng.gamma(2, 0.5, rows)),
        "gamma": lambda: np.exp(eta) * rng.gamma(2, 0.5, rows),
        "ordinal": lambda: np.digitize(eta + rng.logistic(size=rows), [-1.5, -0.3, 0.6, 2]),
    }
    return formula, data.assign(y=responses[family]())


def sparse_table(family, rows, columns, seed=0):
    """Independent columns, of which eight have slopes between 0.3 and 2."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    eta = X[:, :8] @ (np.linspace(0.3, 2, 8) * rng.choice([-1, 1], 8))
    y = eta + rng.normal(size=rows) if family == "gaussian" else eta > rng.logistic(size=rows)
    return pd.DataFrame(X).add_prefix("x").assign(y=1 * y)


def unit_table(family, units, seed=0):
    """Counts for a beta-binomial or gamma-Poisson hierarchy, and each one's trials or exposure."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(10, 100, units)
    if family == "binomial":
        return rng.binomial(sizes, rng.beta(4, 12, units)), sizes
    return rng.poisson(sizes * rng.gamma(3, 0.1, units)), sizes
