"""Responses in unordered categories, through the Bayesian verbs."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from posteriors import assert_same_posterior
from stacked_examples import build, table

import srai_ppl as sp
from srai_ppl import Prior

LEVELS = ["bus", "car", "foot"]


def ordered(data, levels):
    return data.assign(choice=pd.Categorical(data["choice"], levels))


def separated():
    """A rare level that never goes by bus, and a skewed predictor."""
    data = table(150)
    is_rare = (data["choice"] != "bus") & (data.index % 12 == 0)
    return data.assign(rare=is_rare, skewed=np.exp(3 * data["x"]))


@pytest.mark.parametrize(
    "formula", ["choice ~ x", "choice ~ rare + skewed", "choice ~ s(z, k=4) + (1 + x | g)"]
)
def test_the_default_prior_is_the_same_whichever_level_is_first(formula):
    """Both models' priors are evaluated at one set of probabilities."""
    first, second = (
        sp.Regression(formula, ordered(separated(), levels), "categorical")
        for levels in (LEVELS, ["foot", "bus", "car"])
    )
    to_second = np.array([[0, -1], [1, -1]])  # the log odds of bus and car against foot
    ours, theirs = first.specification, second.specification
    change = np.kron(np.eye(len(first.design.terms)), to_second)

    def normal(priors):
        means, sds = np.transpose([[each["mu"], each["sigma"]] for each in priors.coefficients])
        inverse = np.linalg.inv(priors.mixing)
        return inverse @ means, (inverse * sds**2) @ inverse.T

    (mean, covariance), (other_mean, other_covariance) = normal(ours.priors), normal(theirs.priors)
    assert_allclose(change @ mean, other_mean, atol=1e-6)
    assert_allclose(change @ covariance @ change.T, other_covariance, rtol=1e-3, atol=1e-6)
    for k, factor in enumerate(first.design.factors):
        sds = [[each["sigma"] for each in model.priors.sds[k]] for model in (ours, theirs)]
        assert_allclose(*sds)
        if factor.shares_sd:
            spreads = to_second @ ours.predictors[0].spread, theirs.predictors[0].spread
            assert_allclose(*(spread @ spread.T for spread in spreads))
        else:  # the axes on which the priors are stated are the same, but for their signs
            axes = theirs.priors.centrings[k] @ np.kron(np.eye(2), to_second)
            assert_allclose(np.abs(axes), np.abs(ours.priors.centrings[k]), atol=1e-9)


def test_two_levels_are_a_logistic_regression():
    data, prior = table().assign(choice=table()["choice"] == "car"), Prior("Normal")
    logs = [
        sp.evidence(sp.Regression("choice ~ x", data, family, prior=prior), "laplace").log_value
        for family in ("categorical", "bernoulli")
    ]
    assert logs[0] == pytest.approx(logs[1], abs=1e-6)


def test_counts_weights_and_single_choices_are_one_posterior():
    wide = table(12)
    long = wide.melt(["x"], ["a", "b", "c"], "choice", "n")
    models = [
        sp.Regression("cbind(a, b, c) ~ x", wide, "multinomial"),
        sp.Regression("choice ~ x", long, "categorical", frequency_weights="n"),
        sp.Regression("choice ~ x", long.loc[long.index.repeat(long["n"])], "categorical"),
    ]
    first, *others = (sp.summary(sp.fit(model, "laplace", seed=1)) for model in models)
    assert list(first.index) == [
        "beta[Intercept, b]",
        "beta[Intercept, c]",
        "beta[x, b]",
        "beta[x, c]",
    ]
    for other in others:
        assert (abs(other["mean"] - first["mean"]) < 4.5 * 2**0.5 * first["mcse_mean"]).all()


@pytest.mark.parametrize("name", ["categorical", "dirichlet"])
@pytest.mark.slow
def test_the_samplers_agree(name):
    model = build(name)
    assert_same_posterior(sp.fit(model, "metropolis", seed=1), sp.fit(model, "gibbs", seed=1))


@pytest.mark.slow
def test_nuts_agrees_with_group_effects():
    model = build("multinomial")
    assert_same_posterior(sp.fit(model, seed=1), sp.fit(model, "nuts", seed=1))


def test_a_saved_fit_predicts_each_levels_probability(tmp_path):
    data = table().assign(choice=table()["choice"].map({"bus": 10, "car": 20, "foot": 35}))
    fit = sp.fit(sp.Regression("choice ~ x", data, "categorical"), seed=1)
    sp.save(fit, tmp_path / "fit.nc")
    found = sp.predict(sp.load(tmp_path / "fit.nc"), {"x": [2.0]}, seed=1)["predictions"]
    chances = found["y_probability"].isel(obs=0)
    log_odds = np.log(chances.sel(category=35) / chances.sel(category=10))
    assert_allclose(log_odds, fit["posterior"]["beta"].sel(category=35).values @ [1, 2])
    for level, chance in zip((10, 20, 35), chances.mean(("chain", "draw")), strict=True):
        assert abs((found["y"] == level).mean() - chance) < 4.5 * np.sqrt(0.25 / 4000)
    assert_allclose(fit["observed_data"]["y"], data["choice"])


def test_counts_are_predicted_for_each_rows_total():
    fit = sp.predict(sp.fit(sp.Regression("cbind(a, b, c) ~ x", table(), "multinomial"), seed=1))
    replicated = fit["posterior_predictive"]["y"]
    assert replicated.dims[2:] == fit["observed_data"]["y"].dims
    assert (replicated.sum("y_category") == 9).all()
    one_each = sp.predict(fit, {"x": [0, 1]})["predictions"]
    assert (one_each["y"].sum("category") == 1).all()
    assert_allclose(one_each["y_mean"], one_each["y_probability"])


def test_a_prior_covers_a_term_or_one_of_its_categories():
    prior = {"slopes": Prior("Normal", sigma=2), "z, foot": Prior("Normal", sigma=3)}
    model = sp.Regression("choice ~ x + z", table(), "categorical", prior=prior)
    assert model.defaulted == ("beta[Intercept, car]", "beta[Intercept, foot]")
    assert [each["sigma"] for each in model.specification.priors.coefficients[2:]] == [2, 2, 2, 3]
    assert (
        "log(p[k]/p[bus]) = beta[Intercept, k] + beta[x, k]·x + beta[z, k]·z" in model.equations()
    )


def test_separation_is_refused_under_a_flat_prior_whichever_level_is_absent():
    for levels in (LEVELS, LEVELS[::-1]):
        model = sp.Regression(
            "choice ~ rare", ordered(separated(), levels), "categorical", prior="flat"
        )
        with pytest.raises(sp.ModelError, match=r"Separation: .*rare"):
            sp.fit(model)


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("choice ~ x", "gaussian", "family='categorical'"),
        ("choice ~ x", "multinomial", r"cbind\(a, b, c\)"),
        ("cbind(a, b, c) ~ x", "binomial", "family='multinomial'"),
        ("cbind(a, b, c) ~ x", "categorical", "family='multinomial'"),
        ("cbind(a, b, a) ~ x", "multinomial", "names a category twice"),
        ("cbind(a, b, z) ~ x", "multinomial", "z must be whole numbers"),
        ("y ~ x", "categorical", "labels or whole numbers"),
        ("I(0 * a) ~ x", "categorical", "needs two levels or more"),
        ("choice ~ x + offset(z)", "categorical", "takes no offset"),
    ],
)
def test_a_mistake_is_named(formula, family, message):
    with pytest.raises((sp.ModelError, sp.DataError), match=message):
        sp.Regression(formula, table(), family)
