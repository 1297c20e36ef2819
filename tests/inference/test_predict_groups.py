"""Predictions for a typical or a new group, and what ArviZ's regression tools need."""

import numpy as np
import pandas as pd
import pytest

import srai_ppl as sp


@pytest.fixture(scope="module")
def fit():
    rng = np.random.default_rng(1)
    g, x = np.repeat(np.arange(12), 10), rng.normal(size=120)
    y = 1 + 2 * x + 3 * rng.normal(size=12)[g] + rng.normal(size=120)
    data = pd.DataFrame({"y": y, "x": x, "g": [f"g{k}" for k in g]})
    return sp.fit(sp.Regression("y ~ x + (1 | g)", data), seed=1)


def expectations(fit, rows, group_effects):
    found = sp.predict(fit, rows, group_effects=group_effects, seed=2)
    return found["predictions"]["y_mean"].values


def test_a_typical_group_has_no_effect_and_needs_no_label(fit):
    line = fit["posterior"]["beta"].values @ [[1, 1], [0, 2]]
    for labels in ({}, {"g": ["g1", None]}):
        np.testing.assert_allclose(expectations(fit, {"x": [0, 2], **labels}, "zero"), line)
    fitted = sp.predict(fit, group_effects="zero")["fitted"]["y_mean"]
    X = fit["constant_data"]["X"].values
    np.testing.assert_allclose(fitted, fit["posterior"]["beta"].values @ X.T)


def test_each_label_is_one_new_group(fit):
    rows = {"x": [0, 0, 0], "g": ["g1", "g1", "g2"]}
    effects = expectations(fit, rows, "new") - expectations(fit, rows, "zero")
    z = (effects / fit["posterior"]["g_sd"].values).reshape(-1, 3)
    np.testing.assert_allclose(z[:, 0], z[:, 1])
    np.testing.assert_allclose(z[:, 1:].T @ z[:, 1:] / len(z), np.eye(2), atol=6 / len(z) ** 0.5)
    unlabelled = expectations(fit, {"x": [0, 0]}, "new")
    np.testing.assert_allclose(unlabelled[..., 0], unlabelled[..., 1])


def test_group_effects_are_checked(fit):
    with pytest.raises(sp.ModelError, match="group_effects must be one of"):
        sp.predict(fit, group_effects="none")
    with pytest.raises(sp.ModelError, match="is for a Regression"):
        sp.predict(sp.fit(sp.Conjugate(7, "binomial", trials=20), seed=1), group_effects="zero")


def test_arviz_regression_tools_work_on_predictions(fit):
    import arviz as az

    checked = sp.predict(fit, seed=1)
    mean, y = checked["fitted"]["y_mean"].values, fit["observed_data"]["y"].values
    explained, sigma = mean.var(axis=2, ddof=1), fit["posterior"]["sigma"].values
    found = az.bayesian_r2(checked, "y_mean", "sigma", group="fitted", summary=False)
    assert found.mean() == pytest.approx((explained / (explained + sigma**2)).mean(), rel=1e-3)
    found = az.residual_r2(checked, "y_mean", group="fitted", summary=False)
    residual = (y - mean).var(axis=2, ddof=1)
    assert found.mean() == pytest.approx((explained / (explained + residual)).mean(), rel=1e-3)
    assert "x" in az.plot_lm(checked, backend="none").viz["plot"]
    curve = sp.predict(fit, {"x": np.linspace(-2, 2, 9)}, group_effects="zero", seed=1)
    drawn = az.plot_lm(curve, x="x", y="y_mean", group="predictions", backend="none")
    assert "x" in drawn.viz["plot"]
    again = sp.predict(checked, seed=1)
    assert again["posterior_predictive"].identical(checked["posterior_predictive"])
