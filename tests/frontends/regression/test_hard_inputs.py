"""Inputs on which a nearly Gaussian proposal fails. The long NUTS runs are marked slow."""

import numpy as np
import pytest
from posteriors import assert_converged, assert_moments, assert_same_posterior
from regression_tables import regression_table
from scipy.special import softmax

import srai_ppl as sp

pytestmark = pytest.mark.filterwarnings("error::srai_ppl.errors.ConvergenceWarning")


def quasi_separation():
    formula, data = regression_table("bernoulli", 60, 2)
    data["x1"] = 1 * (data["x1"] > 0.5)
    return sp.Regression(formula, data.assign(y=data["y"] | data["x1"]), "bernoulli")


def rare_events():
    formula, data = regression_table("bernoulli", 2000, 3)
    return sp.Regression(formula, data.assign(y=1 * (data.index < 3)), "bernoulli")


def extreme_units():
    formula, data = regression_table("bernoulli", 300, 2)
    return sp.Regression(formula, data * [1e-8, 1e8, 1], "bernoulli")


def simulated(family, *size, **shape):
    return lambda: sp.Regression(*regression_table(family, *size, **shape), family)


HARD = {
    "quasi-separation": quasi_separation,
    "rare events": rare_events,
    "100 coefficients on 300 rows": simulated("bernoulli", 300, 99),
    "500 groups of 3 binary rows": simulated("bernoulli", 1500, 2, groups=[500], sd=1),
    "group variance near zero": simulated("gaussian", 300, 2, groups=[20], sd=0),
    "binary group variance near zero": simulated("bernoulli", 300, 2, groups=[20], sd=0),
    "predictors of scale 1e-8 and 1e8": extreme_units,
}


@pytest.mark.parametrize("name", HARD)
def test_auto_converges_without_nuts(name):
    fit = sp.fit(HARD[name](), seed=1)
    assert fit.attrs["method"] != "nuts"
    for variable in fit["posterior"].data_vars.values():
        for draws in np.moveaxis(variable.values.reshape(4, 1000, -1), -1, 0)[:100]:
            assert_converged(draws, name=variable.name)


@pytest.mark.slow
@pytest.mark.parametrize("name", HARD)
def test_auto_agrees_with_a_long_nuts_run(name):
    model = HARD[name]()
    nuts = sp.fit(model, "nuts", draws=5000, target_accept=0.9, seed=2)
    assert_same_posterior(sp.fit(model, seed=1), nuts, z=5)


@pytest.mark.parametrize("groups", ["", " + (1 | g)"])
def test_a_log_link_copes_with_noise_that_reaches_farther_below_zero_than_above(groups):
    y = np.random.default_rng(0).normal(0.5, 2, 40)
    y[0] = -y.max() - 1
    prior = {"beta": sp.Prior("Normal"), "sigma": sp.Prior("HalfNormal", sigma=3)}
    prior |= {"g_sd": sp.Prior("HalfNormal", sigma=0.01)} if groups else {}
    model = sp.Regression(
        f"y ~ 1{groups}", {"y": y, "g": np.arange(40) % 5}, link="log", prior=prior
    )
    beta, sigma = np.linspace(-6, 3, 300)[:, None], np.linspace(1, 5, 300)
    squares = ((y - np.exp(beta)) ** 2).sum(axis=1, keepdims=True)
    log_p = -40 * np.log(sigma) - squares / (2 * sigma**2) - beta**2 / 2 - sigma**2 / 18
    masses = softmax(log_p)
    draws = sp.fit(model, seed=1)["posterior"]
    assert_moments(draws["sigma"].values, mean=(masses * sigma).sum())
    assert_moments(draws["beta"].values[..., 0], mean=(masses * beta).sum())
