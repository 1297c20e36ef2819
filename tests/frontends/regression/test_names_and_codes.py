"""Groupings of any name, an ordinal response's codes, and trials stated in the formula."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest

import srai_ppl as sp
from srai_ppl.errors import ModelError

OPINIONS = ["never", "seldom", "sometimes", "often", "always"]
AWKWARD = ["chain", "draw", "obs", "term", "sample", "sigma", "beta", "y", "X", "y_mean", "summary"]


def shops(*groupings):
    rng, row = np.random.default_rng(0), np.arange(90)
    table = pd.DataFrame({"x": rng.normal(3, 1, 90), "sales": rng.normal(row % 6, 1)})
    return table.assign(**{name: row % (6 + k) for k, name in enumerate(groupings)})


@pytest.fixture(scope="module")
def plain():
    fit = sp.fit(sp.Regression("sales ~ x + (1 | g)", shops("g")), seed=1)
    return sp.predict(fit, shops("g")[:3], seed=1)


@pytest.mark.parametrize("name", AWKWARD)
def test_a_groupings_name_changes_no_number(name, plain, tmp_path):
    fit = sp.fit(sp.Regression(f"sales ~ x + (1 | {name})", shops(name)), seed=1)
    fit = sp.load(sp.save(sp.predict(fit, seed=1), tmp_path / "fit.nc"))
    fit = sp.predict(fit, shops(name)[:3], seed=1)
    np.testing.assert_array_equal(fit["predictions"]["y"], plain["predictions"]["y"])
    np.testing.assert_array_equal(sp.summary(fit), sp.summary(plain))
    assert az.extract(fit)[f"{name}_effect"].dims == (f"{name}_level", f"{name}_term", "sample")


@pytest.mark.parametrize("other", ["g_sd", "g_term", "g_2", "g_centred", "g_index", "g/h"])
def test_two_groupings_never_share_a_name(other, tmp_path):
    table = shops("g", other)
    model = sp.Regression(f"sales ~ (x | g) + (1 | `{other}`)", table)
    fit = sp.fit(model, "laplace", seed=1)
    fit = sp.predict(sp.load(sp.save(fit, tmp_path / "fit.nc")), table[:3])
    effects = [array for name, array in az.extract(fit).items() if name.endswith("_effect")]
    assert [array.shape[:2] for array in effects] == [(6, 2), (7, 1), (6, 2)]  # then g, centred
    assert set(fit["posterior"].data_vars) <= set(model.to_pymc().named_vars)


def test_pymc_takes_groupings_named_as_its_own_axes():
    model = sp.Regression("sales ~ (1 | chain) + (1 | y)", shops("chain", "y")).to_pymc()
    assert model.named_vars_to_dims["chain_effect"] == ("chain_level", "chain_term")
    assert model.named_vars_to_dims["y_effect"] == ("y_level", "y_term")


@pytest.mark.parametrize(
    ("response", "y", "codes"),
    [
        ("y", pd.Categorical(["seldom", "often", "always"], OPINIONS, ordered=True), [1, 3, 4]),
        (f"C(y, levels={OPINIONS})", ["seldom", "often", "always"], [1, 3, 4]),
        ("y", [1, 2, 5], [1, 2, 5]),
        ("y", pd.Categorical(["1", "2", "5"], list("12345"), ordered=True), [1, 2, 5]),
        ("y", pd.Categorical([2.5, 1, 0.5], [2.5, 1, 0.5], ordered=True), [2.5, 1, 0.5]),
    ],
)
def test_an_ordinal_response_keeps_its_codes_in_every_group(response, y, codes):
    counts = [60, 90, 150]
    table = pd.DataFrame({"y": y}).iloc[np.repeat([0, 1, 2], counts)]
    model = sp.Regression(f"{response} ~ 1", table, "ordinal")
    fit = sp.predict(sp.predict(sp.fit(model, seed=1), seed=1), table[:1], seed=1)
    assert fit["observed_data"]["y"].values.tolist() == np.repeat(codes, counts).tolist()
    prior = sp.simulate(model, 50, seed=1)["prior_predictive"]
    for group in (fit["posterior_predictive"], fit["predictions"], prior):
        assert set(np.unique(group["y"])) == set(codes)
    mean = fit["predictions"]["y_mean"]
    assert abs(mean.mean() - np.average(codes, weights=counts)) < mean.std() / 4


def test_levels_that_nobody_chose_may_be_rows_of_zero_weight():
    table = {"y": pd.Categorical(OPINIONS, OPINIONS, ordered=True), "n": [0, 60, 0, 90, 150]}
    fit = sp.fit(sp.Regression("y ~ 1", table, "ordinal", frequency_weights="n"), seed=1)
    assert np.unique(sp.predict(fit, seed=1)["posterior_predictive"]["y"]).tolist() == [1, 3, 4]
    assert fit["posterior"]["cutpoint"].values.tolist() == ["seldom|often", "often|always"]


@pytest.mark.slow
def test_pymc_scores_and_draws_an_ordinal_response_by_its_codes():
    table = {"y": [0.5, 2, 7, 7, 2, 7], "x": range(6)}
    model = sp.Regression("y ~ x", table, "ordinal")
    fit = sp.fit(model, seed=1, log_likelihood=True).isel(chain=[0], draw=range(50))
    with model.to_pymc():
        scored = pm.compute_log_likelihood(fit.drop_nodes("log_likelihood"), progressbar=False)
        drawn = pm.sample_posterior_predictive(fit, random_seed=1, progressbar=False)
    np.testing.assert_allclose(scored["log_likelihood"]["y"], fit["log_likelihood"]["y"])
    assert np.unique(drawn["posterior_predictive"]["y"]).tolist() == [0.5, 2, 7]


SEEDS = {"s": [2, 5, 9, 0], "f": [8, 7, 1, 4], "n": [10, 12, 10, 4], "x": [1, 2, 3, 0]}


@pytest.mark.parametrize(
    "left", ["cbind(s, f)", "cbind(s, n - s)", "p(s, n)", "prop(s, s + f)", "s | trials(n)"]
)
def test_the_formula_may_state_the_trials(left):
    models = (
        sp.Regression(f"{left} ~ x", SEEDS, "binomial"),
        sp.Regression("s ~ x", SEEDS, "binomial", trials="n"),
    )
    pd.testing.assert_frame_equal(*(sp.estimate(model).table for model in models))
    ours, theirs = (sp.fit(model, seed=1) for model in models)
    for rows, same in [(SEEDS, SEEDS), ({"x": [4]}, {"x": [4], "n": [1]})]:
        np.testing.assert_array_equal(
            sp.predict(ours, rows, seed=1)["predictions"]["y"],
            sp.predict(theirs, same, seed=1)["predictions"]["y"],
        )
    pd.testing.assert_frame_equal(*(sp.estimate(model).predict(SEEDS) for model in models))


@pytest.mark.parametrize("options", [{}, {"family": "bernoulli"}, {"trials": "n"}])
def test_trials_in_the_formula_need_the_binomial_family(options):
    with pytest.raises(ModelError, match="family='binomial'"):
        sp.Regression("cbind(s, f) ~ x", SEEDS, **options)
