"""A default that two regressions share is the same prior in both."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import srai_ppl as sp

TESTED = {"x": sp.Prior("Normal", sigma=1)}


def table(family):
    """x is nearly z, which makes the default of z ten times as wide beside it."""
    rng = np.random.default_rng(3)
    z, w, own, noise = rng.normal(size=(4, 200))
    eta = z + noise
    y = {"gaussian": eta, "bernoulli": eta > 0, "ordinal": np.digitize(eta, [-1, 0, 1])}[family]
    return pd.DataFrame({"x": z + 0.1 * own, "z": z, "w": w + z, "y": y, "g": np.arange(200) % 8})


@pytest.mark.parametrize(
    ("family", "groups"),
    [("gaussian", ""), ("bernoulli", ""), ("ordinal", ""), ("gaussian", " + (w | g)")],
)
def test_a_nested_bayes_factor_is_the_savage_dickey_ratio(family, groups):
    full = sp.Regression(f"y ~ x + z + w{groups}", table(family), family, prior=TESTED)
    null = sp.Regression(f"y ~ w + z{groups}", table(family), family)
    draws = sp.fit(full, draws=4000, seed=1)["posterior"]["beta"].sel(term="x").values
    expected = norm.logpdf(0) - norm.logpdf(0, draws.mean(), draws.std())
    # Each model's own defaults would take about log(10) off.
    assert sp.bayes_factor(full, null, seed=1).log_value == pytest.approx(expected, abs=0.1)
    assert sp.bayes_factor(null, full, seed=1).log_value == pytest.approx(-expected, abs=0.1)
