"""What the verbs make of a recognised model, against closed forms and PyMC."""

import pickle

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from posteriors import assert_moments
from pymc_examples import EFFECTS, ERRORS, new_schools
from scipy import stats

import srai_ppl as sp
from srai_ppl.densities.pymc.simulation import draw_at_once
from srai_ppl.frontends.graph.reading import read

RNG = np.random.default_rng(0)
X = RNG.normal(size=20) + 3
Y = 1 + 0.1 * X + RNG.normal(size=20)


def normal_posterior(design, y, mean, covariance):
    """Of coefficients with a Normal prior, under noise of sd 1: means, sds and the evidence."""
    marginal = design @ covariance @ design.T + np.eye(len(y))
    gain = covariance @ design.T @ np.linalg.inv(marginal)
    sds = np.sqrt(np.diag(covariance - gain @ design @ covariance))
    evidence = stats.multivariate_normal(design @ mean, marginal).logpdf(y)
    return mean + gain @ (y - design @ mean), sds, evidence


def assert_elements(draws, means, sds):
    for k, (mean, sd) in enumerate(zip(means, sds, strict=True)):
        assert_moments(draws[..., k], mean, sd)


def test_a_correlated_prior_has_its_closed_form():
    mean, covariance = np.array([1.0, -1]), np.array([[2, 0.9], [0.9, 0.5]])
    design = np.column_stack([np.ones(20), X])
    with pm.Model() as model:
        pm.Normal("y", design @ pm.MvNormal("b", mean, covariance), 1, observed=Y)
    means, sds, evidence = normal_posterior(design, Y, mean, covariance)
    fit = sp.fit(model, seed=1, log_likelihood=True, log_prior=True)
    b = fit["posterior"]["b"].values
    assert fit.attrs["recognised"] == 1
    assert_elements(b, means, sds)
    assert sp.evidence(model, seed=1).log_value == pytest.approx(evidence, abs=1e-6)
    assert np.allclose(fit["log_likelihood"]["y"], stats.norm.logpdf(Y, b @ design.T))
    assert np.allclose(fit["log_prior"]["b"], stats.multivariate_normal(mean, covariance).logpdf(b))


def test_many_effects_of_known_spread_and_one_without_rows():
    group, y = np.arange(100) % 50, RNG.normal(size=100)
    with pm.Model() as model:
        a = pm.Normal("a", pm.Normal("mu", 1, 2), 0.5, shape=51)
        pm.Normal("y", a[group], 1, observed=y)
    assert len(read(model).match.template.specification.factors) == 1
    means, sds, _ = normal_posterior(np.eye(51)[group], y, np.ones(51), 4 + np.eye(51) / 4)
    assert_elements(sp.fit(model, seed=1)["posterior"]["a"].values[..., -3:], means[-3:], sds[-3:])


def test_a_bounded_prior_is_corrected_for_exactly():
    with pm.Model() as model:
        pm.Normal("y", 1 + pm.HalfNormal("b", 0.1) * X, 1, observed=Y - 0.3)
    (mean,), (sd,), _ = normal_posterior(X[:, None], Y - 1.3, np.zeros(1), np.eye(1) / 100)
    exact = stats.truncnorm(-mean / sd, np.inf, mean, sd)
    fit = sp.fit(model, seed=1)
    assert fit.attrs["recognised"] == 1
    assert mean < 2 * sd  # the bound matters
    assert_moments(fit["posterior"]["b"], exact.mean(), exact.std())
    pickle.dumps(read(model).template_density)


def test_a_beta_population_given_by_its_shapes_matches_a_grid():
    y = np.array([1, 5, 9, 2, 14, 7, 3])
    with pm.Model() as model:
        theta = pm.Beta("theta", pm.Gamma("a", 2, 1), pm.HalfNormal("b", 5), shape=7)
        pm.Binomial("y", 20, theta, observed=y)
    a, b = np.meshgrid(np.linspace(0.02, 15, 200), np.linspace(0.02, 25, 200))
    weights = stats.betabinom.pmf(y[:, None, None], 20, a, b).prod(axis=0)
    weights *= stats.gamma.pdf(a, 2) * stats.norm.pdf(b, 0, 5)
    fit = sp.fit(model, seed=1)
    assert fit.attrs["recognised"] == 1
    for name, grid in {"a": a, "b": b}.items():
        assert_moments(fit["posterior"][name], np.average(grid, weights=weights))


def test_a_normal_inverse_gamma_prior_is_exact():
    with pm.Model() as model:
        variance = pm.InverseGamma("variance", 3, 2)
        pm.Normal("y", pm.Normal("mu", 1, (variance / 4) ** 0.5), variance**0.5, observed=Y)
    marginal = stats.multivariate_t(np.ones(20), 2 / 3 * (np.eye(20) + 1 / 4), df=6)
    fit = sp.fit(model, "exact", seed=1)
    assert_moments(fit["posterior"]["mu"], (4 + Y.sum()) / 24)
    assert sp.evidence(model, "exact").log_value == pytest.approx(marginal.logpdf(Y))


def test_new_data_are_read_afresh():
    with pm.Model() as model:
        counts = pm.Data("counts", [3, 1, 4])
        pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=counts, shape=counts.shape)
    assert_moments(sp.fit(model, seed=1)["posterior"]["rate"], 10 / 4, np.sqrt(10) / 4)
    pm.set_data({"counts": [30, 10]}, model=model)
    fit = sp.fit(model, seed=1)
    assert (fit.attrs["method"], fit.attrs["recognised"]) == ("exact", 1)
    assert_moments(fit["posterior"]["rate"], 42 / 3, np.sqrt(42) / 3)


def test_eight_schools_is_its_template():
    model = new_schools()
    prior = {"mu": sp.Prior("Normal", mu=0, sigma=5), "tau": sp.Prior("HalfCauchy", beta=5)}
    template = sp.Hierarchical(EFFECTS, "normal", sigma=ERRORS, prior=prior)
    found = sp.evidence(model, seed=1)
    assert found.log_value == pytest.approx(
        sp.evidence(template).log_value, abs=4 * found.se + 1e-6
    )
    fit = sp.fit(model, seed=1, save_warmup=True)
    assert_moments(fit["posterior"]["tau"], 3.598)  # by quadrature
    for group in ("posterior", "warmup_posterior"):
        own = fit[group]
        assert np.allclose(own["theta"], own["mu"] + own["tau"] * own["z"])
    assert fit["posterior"].equals(sp.fit(model, seed=1, save_warmup=True)["posterior"])


def test_explain_uses_the_models_own_names():
    text = sp.explain(new_schools())
    assert text.startswith("The model is recognised as")
    assert "log(tau)" in text


def test_missing_responses_are_drawn_from_the_model():
    with pm.Model() as model, pytest.warns(pm.exceptions.ImputationWarning):
        pm.Normal("y", pm.Normal("mu", 0, 1), 1, observed=[1.0, np.nan, 2.0])
    fit = sp.fit(model, seed=1)
    assert fit.attrs["recognised"] == 1
    assert_moments(fit["posterior"]["y"][..., 1], 1, np.sqrt(4 / 3))
    assert (fit["posterior"]["y"][..., 2] == 2).all()


def test_a_bambi_model_has_the_intercept_that_bambi_reports():
    import bambi as bmb

    priors = {name: bmb.Prior("Normal", mu=0, sigma=2) for name in ("Intercept", "x")}
    model = bmb.Model("y ~ x", pd.DataFrame({"x": X, "y": Y}), priors=priors | {"sigma": 1})
    fit = sp.fit(model, seed=1)
    uncentre = np.array([[1, -X.mean()], [0, 1]])
    design = np.column_stack([np.ones(20), X])
    means, sds, evidence = normal_posterior(design, Y, np.zeros(2), 4 * uncentre @ uncentre.T)
    assert set(fit["posterior"].data_vars) == {"Intercept", "Intercept_centered", "x"}
    assert_elements(np.dstack([fit["posterior"][k] for k in ("Intercept", "x")]), means, sds)
    assert sp.evidence(model, seed=1).log_value == pytest.approx(evidence, abs=1e-6)
    assert not model.built


def test_a_prediction_adds_the_noise_to_each_draw():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 1), 1, observed=[1.0, 2.0])
    predicted = sp.predict(sp.fit(model, seed=1), model=model, seed=1)["posterior_predictive"]["y"]
    assert_elements(predicted.values, [1, 1], [np.sqrt(4 / 3)] * 2)


@pytest.mark.parametrize("law", ["HurdlePoisson", "ZeroInflatedPoisson"])
def test_extra_zeros_are_drawn_at_once_with_their_own_law(law):
    with pm.Model():
        rate = pm.HalfNormal("rate")
        y = getattr(pm, law)("y", 0.6, rate * np.array([1, 2]))
    (drawn,) = draw_at_once(np.random.default_rng(1), [y], {}, {rate: np.full(4000, 0.5)})
    rates = np.array([0.5, 1])
    means = 0.6 * rates / (-np.expm1(-rates) if law == "HurdlePoisson" else 1)
    for k, mean in enumerate(means):
        assert_moments(drawn[:, k].reshape(4, -1), mean)


@pytest.mark.parametrize(
    "prior",
    [("TruncatedNormal", {"mu": 1, "sigma": 2, "lower": 0}), ("Pareto", {"alpha": 1, "m": 0.1})],
)
def test_a_scale_with_a_prior_that_only_pymc_has_matches_a_grid(prior):
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mu"), getattr(pm, prior[0])("sigma", **prior[1]), observed=Y[:6])
    grid = np.linspace(0.1, 30, 20_000)
    density = stats.norm(1, 2).pdf(grid) if prior[0] == "TruncatedNormal" else grid**-2
    weights = density * grid**-5 * np.exp(-6 * Y[:6].var() / (2 * grid**2))
    fit = sp.fit(model, seed=1)
    assert fit.attrs["recognised"] == 1
    assert_moments(fit["posterior"]["sigma"], np.average(grid, weights=weights))


@pytest.mark.slow
def test_compare_holds_the_template_against_the_models_own_graph():
    result = sp.compare(new_schools(), ["nuts", "gibbs", "metropolis"], "nuts", seed=1)
    assert [result.fits[name].attrs["recognised"] for name in ("nuts", "gibbs")] == [0, 1]
    assert list(result.table.loc[["gibbs", "metropolis"], "verdict"]) == ["agrees"] * 2


@pytest.mark.slow
def test_a_bambi_model_runs_under_nuts_and_predicts():
    import bambi as bmb

    model = bmb.Model("y ~ x", pd.DataFrame({"x": X, "y": Y}))
    result = sp.compare(model, ["nuts", "metropolis"], "nuts", seed=1)
    assert result.table.loc["metropolis", "verdict"] == "agrees"
    predicted = sp.predict(result.fits["nuts"], model=model, seed=1)["posterior_predictive"]["y"]
    assert_moments(predicted.mean("__obs__"), Y.mean())


@pytest.mark.slow
def test_starting_values_and_a_poor_stand_in_keep_the_models_own_graph():
    with pm.Model() as model:
        pm.Normal("y", pm.HalfNormal("b") * X, 1, observed=-Y)
    (mean,), (sd,), _ = normal_posterior(X[:, None], -Y, np.zeros(1), np.eye(1))
    fit = sp.fit(model, seed=1)
    assert fit.attrs["recognised"] == 0
    assert_moments(fit["posterior"]["b"], stats.truncnorm(-mean / sd, np.inf, mean, sd).mean())
    assert sp.fit(new_schools(), "gibbs", init={"z": 0.5}, seed=1).attrs["recognised"] == 0
