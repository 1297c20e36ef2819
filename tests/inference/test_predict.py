"""Predictions of a regression and of a PyMC model, against closed forms."""

import json

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from gallery import gallery_model
from posteriors import assert_moments
from scipy import stats

import srai_ppl as sp
from srai_ppl import Prior
from srai_ppl.execution import chunks
from srai_ppl.frontends.predictors import predictor_for
from srai_ppl.results.tree import dataset, tree

SQUARES = {"x": [1, 2, 3, 4, 5], "y": [2, 5, 10, 17, 26]}
TREES = {"g": ["oak", "oak", "elm", "elm"], "y": [5, 7, 1, 3]}
KNOWN_NOISE = {"beta": "flat", "sigma": Prior("LogNormal", mu=np.log(0.1), sigma=0.01)}


def predicted(fit, data, name="y_mean", seed=1):
    return sp.predict(fit, data, seed=seed)["predictions"][name].values


@pytest.fixture(scope="module")
def slopes():
    rng = np.random.default_rng(5)
    g, x = np.repeat(np.arange(12), 6), rng.normal(size=72)
    y = rng.normal(size=12)[g] * (1 + x) + rng.normal(0, 0.5, 72)
    return sp.fit(sp.Regression("y ~ x + (x | g)", {"g": g, "x": x, "y": y}), seed=1)


def test_flat_prior_prediction_is_the_least_squares_t_distribution():
    x, y, w = np.arange(12.0), np.sin(np.arange(12)) + np.arange(12), np.arange(12) % 3 + 1.0
    model = sp.Regression("y ~ x", {"x": x, "y": y, "w": w}, prior="flat", precision_weights="w")
    X = np.column_stack([np.ones(12), x])
    inverse = np.linalg.inv(X.T * w @ X)
    beta = inverse @ (X.T * w @ y)
    variance = w @ (y - X @ beta) ** 2 / 8  # of t with 10 degrees of freedom
    fit, new = sp.fit(model, seed=1), np.array([1, 15])
    drawn = predicted(fit, {"x": [15], "w": [0.25]}, "y")[..., 0]
    assert_moments(drawn, new @ beta, np.sqrt(variance * (4 + new @ inverse @ new)))
    again = sp.predict(fit, seed=1)["posterior_predictive"]
    assert list(again.data_vars) == ["y"]
    sd = np.sqrt(variance * (1 / w[2] + X[2] @ inverse @ X[2]))
    assert_moments(again["y"][..., 2], X[2] @ beta, sd)


def test_exposure_scales_the_prediction_and_is_required():
    data = {"y": [2, 6, 9, 15], "t": [10, 30, 20, 40], "g": [0, 0, 1, 1]}
    fit = sp.fit(sp.Regression("y ~ g", data, "poisson", prior="flat", exposure="t"), seed=1)
    new = {"g": [0, 1, 1], "t": [50, 50, 5]}
    for row, count in enumerate([10, 20, 2]):  # the rates are Gamma(8, 40) and Gamma(24, 60)
        assert_moments(predicted(fit, new)[..., row], count)
        assert_moments(predicted(fit, new, "y")[..., row], count)
    assert_moments(sp.predict(fit, seed=1)["posterior_predictive"]["y"][..., 3], 16)
    with pytest.raises(ValueError, match=r"\bt\b"):
        sp.predict(fit, {"g": [0]})


def test_an_unseen_level_of_a_fixed_term_is_named():
    fit = sp.fit(sp.Regression("y ~ g", TREES, prior=KNOWN_NOISE), seed=1)
    means = predicted(fit, {"g": ["oak", "elm"]})
    assert_moments(means[..., 0], 6)
    assert_moments(means[..., 1], 2)
    with pytest.raises(sp.DataError, match="ash"):
        sp.predict(fit, {"g": ["oak", "ash", "elm"]})


def test_new_groups_come_from_the_population_and_keep_their_draw(slopes):
    means = predicted(slopes, {"g": [40, 3, 40, 41], "x": [2.0] * 4})
    posterior, z = slopes["posterior"], np.array([1, 2.0])
    effects = means - (posterior["beta"].values @ z)[..., None]
    np.testing.assert_allclose(effects[..., 1], posterior["g_effect"].sel(g=3).values @ z)
    assert np.array_equal(effects[..., 0], effects[..., 2])
    scaled = posterior["g_sd"].values * z
    sd = np.sqrt(np.einsum("cda,cdab,cdb->cd", scaled, posterior["g_corr"].values, scaled))
    assert_moments(effects[..., 0] / sd, 0, 1)
    assert_moments(effects[..., 0] * effects[..., 3] / sd**2, 0)


@pytest.mark.parametrize(
    "terms", ["center(x) + I(center(x)^2)", "scale(x) + I(scale(x)^2)", "poly(x, 2)", "I(x^2)"]
)
def test_transforms_are_those_of_the_training_rows(terms):
    fit = sp.fit(sp.Regression(f"y ~ {terms}", SQUARES, prior=KNOWN_NOISE), seed=1)
    together = predicted(fit, {"x": [6, 8]})
    assert_moments(together[..., 0], 37)
    assert_moments(together[..., 1], 65)
    np.testing.assert_allclose(predicted(fit, {"x": [8]})[..., 0], together[..., 1])


def test_dropped_rows_stay_aligned_and_new_gaps_are_refused():
    data = {
        "x": [1, np.nan, 3, 4, 5, 6],
        "y": [3, 5, 7, np.nan, 11, 13.5],
        "w": [1, 9, 2, 9, 1, 2],
        "unused": [None, 1, 1, 1, 1, 1],
    }
    options = {"prior": KNOWN_NOISE, "precision_weights": "w"}
    with pytest.raises(sp.DataError, match="y is missing in row 4; x is missing in row 2"):
        sp.Regression("y ~ x", data, **options)
    fit = sp.fit(sp.Regression("y ~ x", data, missing="drop", **options), seed=1)
    drawn = sp.predict(fit, seed=1)["posterior_predictive"]["y"]
    for row, x in enumerate([1, 3, 5, 6]):
        assert_moments(drawn[..., row], 0.766667 + 2.1 * x)
    with pytest.raises(sp.DataError, match="x"):
        sp.predict(fit, {"x": [1, np.nan], "w": [1, 1]})


def test_ordinal_predictions_use_the_levels_own_numbers():
    fit = sp.fit(gallery_model("marriage_ratings"), seed=1)
    found = sp.predict(fit, {"religious": ["strongly"]}, seed=1)["predictions"]
    assert found["category"].values.tolist() == [1, 2, 3, 4, 5]
    np.testing.assert_allclose(found["y_probability"].sum("category"), 1)
    eta = fit["posterior"]["beta"].sel(term="religious[strongly]")
    top = stats.logistic.sf(fit["posterior"]["cutpoints"][..., -1] - eta)
    np.testing.assert_allclose(found["y_probability"].sel(category=5)[..., 0], top)
    assert_moments((found["y"] == 5)[..., 0], top.mean())
    assert_moments(found["y"][..., 0], float(found["y_mean"].mean()))


def test_chunks_change_no_expectation(slopes, monkeypatch):
    rows = {"g": np.arange(30), "x": np.linspace(-1, 1, 30)}
    whole = predicted(slopes, rows)
    monkeypatch.setattr(chunks, "CHUNK_VALUES", 7 * 4000)
    np.testing.assert_allclose(predicted(slopes, rows), whole)


def test_the_fit_is_left_alone_and_may_be_sliced(slopes):
    before, rows = slopes.copy(deep=True), {"g": [3], "x": [1.0]}
    whole = sp.predict(sp.predict(slopes), rows)["predictions"]["y_mean"]
    assert slopes.identical(before)
    for part in ({"draw": slice(5, None, 10)}, {"chain": [2]}, {"chain": 1, "draw": 7}):
        found = sp.predict(slopes.sel(part), rows)["predictions"]["y_mean"]
        np.testing.assert_allclose(found.squeeze(), whole.sel(part).squeeze())
        assert np.array_equal(found["draw"].squeeze(), whole.sel(part)["draw"])
    for part in ({"g": [1, 0]}, {"term": ["x"]}):
        with pytest.raises(sp.DataError, match="Select only chains and draws"):
            sp.predict(slopes.sel(part), rows)


def test_too_many_predictions_are_refused_before_any_is_made(slopes):
    with pytest.raises(sp.ModelError, match="limit"):
        sp.predict(slopes, {"g": np.zeros(200_000, int), "x": np.zeros(200_000)})


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:-5],
        lambda text: "[]",
        lambda text: json.dumps(json.loads(text) | {"template": "Other"}),
        lambda text: json.dumps(json.loads(text) | {"columns": 3}),
        lambda text: json.dumps(json.loads(text) | {"recipe": "{}"}),
        lambda text: '{"template": "Regression"}',
    ],
)
def test_a_damaged_declaration_is_called_so(slopes, damage):
    fit = slopes.copy()
    fit.attrs = {"model": damage(slopes.attrs["model"])}
    with pytest.raises(sp.DataError, match="damaged"):
        sp.predict(fit)


@pytest.mark.parametrize(
    "name", ["stack_loss", "o_rings", "seeds", "british_doctors", "warp_breaks", "marriage_ratings"]
)
def test_an_experiments_likelihood_is_the_law_of_its_outcomes(name):
    """For y drawn under θ, E[p(y | θ')/p(y | θ)] = 1."""
    model = gallery_model(name)
    fit = sp.fit(model, "laplace", draws=50, chains=1, seed=1)
    posterior = fit["posterior"].to_dataset().isel(draw=[0, 1])
    first = posterior.isel(draw=[0] * 4000).assign_coords(draw=range(4000))
    rows = pd.DataFrame(model.data).iloc[[0, -1]]

    def experiment(draws):
        copy = tree({"posterior": draws}, fit.attrs)
        return predictor_for(copy).experiment(copy, 3, rows)

    near = 0.85 * posterior.isel(draw=0, drop=True) + 0.15 * posterior
    outcomes = experiment(first).simulate(np.random.default_rng(1))
    logs = experiment(near.transpose("chain", "draw", ...)).log_likelihood(outcomes)
    assert_moments(np.exp(logs[:, 1] - logs[:, 0])[None], 1)


@pytest.fixture(scope="module")
def by_hand():
    with pm.Model(coords={"site": ["a", "b"], "row": ["p", "q", "r"]}) as model:
        index = pm.Data("index", [0, 1, 1], dims="row")
        mean = pm.Normal("mean", dims="site")
        pm.Normal("z", mean[index], 2, observed=[0.0, 1.0, 2.0], dims="row")
    draws = np.broadcast_to([10.0, 20.0], (2, 500, 2))
    posterior = dataset({"mean": draws}, {"mean": ["site"]}, {"site": ["a", "b"]})
    return model, tree({"posterior": posterior})


def test_a_pymc_model_predicts_without_being_changed(by_hand):
    model, fit = by_hand
    fitted = sp.predict(fit, model=model, seed=1)["posterior_predictive"]["z"]
    assert_moments(fitted.sel(row="q"), 20, 2)
    new = sp.predict(fit, {"index": [1, 0]}, model=model, seed=1)["predictions"]["z"]
    assert new.shape == (2, 500, 2)
    assert_moments(new[..., 1], 10, 2)
    assert model["index"].get_value().tolist() == [0, 1, 1]


def test_a_pymc_model_must_match_its_fit_and_its_data(by_hand):
    model, fit = by_hand
    with pytest.raises(sp.ModelError, match="model="):
        sp.predict(fit)
    with pytest.raises(sp.ModelError, match="site"):
        sp.predict(fit.sel(site=["b", "a"]), model=model)
    with pytest.raises(sp.DataError, match="don't fit"):
        sp.predict(fit, {"index": [0, 2]}, model=model)
    with pytest.raises(sp.DataError, match="whole numbers"):
        sp.predict(fit, {"index": [0.5]}, model=model)


@pytest.mark.parametrize("free", [False, True])
def test_one_new_row_is_never_stretched_to_the_fitted_length(free):
    with pm.Model() as model:
        x, spread = pm.Data("x", [1.0, 2.0]), pm.Data("spread", [1.0, 1.0])
        shape = spread.shape if free else None
        pm.Normal("y", pm.Normal("b") * x, spread, observed=[1.0, 2.0], shape=shape)
    fit, row = tree({"posterior": dataset({"b": np.ones((1, 5))})}), {"x": [3], "spread": [1]}
    with pytest.raises(sp.DataError, match=r"single row.*shape=x\.shape"):
        sp.predict(fit, {"x": [3]} if free else row, model=model)
    if free:
        assert sp.predict(fit, row, model=model)["predictions"]["y"].shape == (1, 5, 1)


def test_an_estimate_is_pointed_to_its_own_predict():
    estimate = sp.estimate(sp.Regression("y ~ 1", {"y": [1.0, 2.0, 4.0]}))
    for result in (estimate, estimate.idata):
        with pytest.raises(sp.ModelError, match=r"not (?!DataTree).*estimate\(model\)\.predict"):
            sp.predict(result)
