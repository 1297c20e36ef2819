"""Prediction from a fit's tree, against exact predictive distributions."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from posteriors import assert_moments
from scipy import stats

from srai_ppl import Conjugate, DataError, EmpiricalBayes, Hierarchical, fit, load, save
from srai_ppl.frontends.units.predictor import UnitPredictor

Y, TWO = [3, 9, 4, 4, 7, 2, 6, 5, 8, 1], ["a"] * 4 + ["b"] * 6
SPREAD = [5, 1, 5, 14, 3, 19, 1, 1, 4, 22]
FAMILIES = [
    ("binomial", {"trials": 12}),
    ("poisson", {"exposure": 2.5}),
    ("exponential", {}),
    ("normal", {"sigma": 2}),
    ("normal", {}),
]


def predictor_of(result):
    return UnitPredictor(json.loads(result.attrs["model"]), result)


def predicted(model, data):
    return predictor_of(fit(model, seed=1)).predict(np.random.default_rng(2), data)


@pytest.mark.parametrize(("family", "sizes"), FAMILIES)
def test_new_rows_follow_the_exact_predictive(family, sizes):
    model = Conjugate(Y, family, TWO, **sizes)
    new = {name: 3 * size for name, size in sizes.items()}
    values, dims, _, _ = predicted(model, {"groups": ["b", "a", "b"], **new})
    assert (set(values), dims["y"]) == ({"y", "y_mean"}, ("obs",))
    for row, unit in enumerate("ba"):
        law = model.predictive(groups=unit, **new)
        assert_moments(values["y_mean"][:, row].reshape(4, -1), mean=law.mean())
        point = law.ppf(0.8)
        assert_moments((values["y"][:, row] <= point).reshape(4, -1), mean=law.cdf(point))


def test_counts_of_categories_keep_their_total():
    values, dims, _, _ = predicted(Conjugate([6, 1, 0], "multinomial"), {"trials": [5, 20]})
    assert dims["y"] == ("obs", "category")
    assert (values["y"].sum(-1) == [5, 20]).all()
    assert_moments(values["y"][:, 1, 0].reshape(4, -1), mean=14)


def test_a_known_unit_keeps_its_theta_and_a_new_one_comes_from_the_population():
    result = fit(Hierarchical(SPREAD, "normal", sigma=2), seed=1)
    data = {"groups": [11, 3, 11]}
    values, _, coords, constants = predictor_of(result).predict(np.random.default_rng(2), data)
    posterior, theta = result["posterior"], values["theta"].reshape(4, 1000, 2)
    assert coords["unit"] == [11, 3]
    assert_allclose(constants["sigma"], 2)
    assert_allclose(theta[..., 1], posterior["theta"].sel(unit=3))
    assert_allclose(values["y_mean"], values["theta"][:, [0, 1, 0]])
    assert_moments((theta[..., 0] - posterior["mu"]) / posterior["tau"], mean=0, sd=1)


def test_a_loaded_empirical_bayes_fit_predicts_new_units(tmp_path):
    model = EmpiricalBayes(SPREAD, "poisson")
    save(fit(model, seed=1), tmp_path / "fit.nc")
    predictor, rng = predictor_of(load(tmp_path / "fit.nc")), np.random.default_rng(2)
    alpha, beta = model.hyperparameters.values()
    law = stats.nbinom(alpha, beta / (beta + 3))
    y = predictor.predict(rng, {"exposure": 3})[0]["y"]
    assert_moments(y.reshape(4, -1), law.mean(), law.std())
    values, dims, _, _ = predictor.predict(rng, None)
    assert (list(values), values["y"].shape, dims["y"]) == (["y"], (4000, 10), ("unit",))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"groups": "a"}, "need exposure"),
        ({"exposure": 1}, "need groups"),
        ({"groups": "c", "exposure": 1}, "no unit 'c'"),
        ({"group": "a"}, "take groups and exposure"),
        ({"groups": ["a", "b"], "exposure": [1, 2, 3]}, "2 labels for 3 rows"),
    ],
)
def test_new_rows_that_say_too_little_are_refused(data, message):
    with pytest.raises(DataError, match=message):
        predicted(Conjugate(Y, "poisson", TWO, exposure=2), data)


@pytest.mark.parametrize(("family", "sizes"), FAMILIES)
def test_weighting_by_an_experiment_equals_updating_with_its_rows(family, sizes):
    model = Conjugate(Y, family, TWO, **sizes)
    result, rows = fit(model, seed=1), np.array([1.0, 0, 1, 1]) + 4 * (family != "binomial")
    experiment = predictor_of(result).experiment(result, 4, "b")
    outcome = (
        [rows.mean(), 4 * rows.var()][: 2 - len(sizes)] if family == "normal" else [rows.sum()]
    )
    weights = np.exp(experiment.log_likelihood(np.array([outcome]))[0])
    unit_sizes = {name: 2 if name == "sigma" else 1 for name in sizes}
    name, law = next(iter(model.update(rows, ["b"] * 4, **unit_sizes).posterior().items()))
    draws = result["posterior"][name].sel(unit="b").values.ravel()
    assert_moments((weights / weights.mean() * (draws - law.mean()[1])).reshape(4, -1), mean=0)
    # Each outcome was drawn under its own draw, so that draw is one from the updated posterior.
    heights = experiment.log_likelihood(experiment.simulate(np.random.default_rng(3))[:400])
    weights = np.exp(heights - heights.max(1, keepdims=True))
    ranks = (weights * (draws < draws[:400, None])).sum(1) / weights.sum(1)
    assert stats.kstest(ranks, "uniform").pvalue > 1e-4


@pytest.mark.parametrize("spelt", [[7, 3], [" 007", "003\xa0"]])
def test_a_unit_is_known_however_a_file_spells_it(spelt):
    model = Hierarchical([-9, -8, 8, 9], "normal", groups=["003", "003", "007", "007"], sigma=1)
    theta = predicted(model, {"groups": spelt})[0]["y_mean"]
    assert (theta[:, 0] > 0).all() and (theta[:, 1] < 0).all()
