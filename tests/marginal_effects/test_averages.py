"""`means` and `effects` against averages of `predict`, closed forms and invariances."""

import tracemalloc
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import srai_ppl as sp


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(3), 240
    table = pd.DataFrame({"x": rng.normal(size=n), "z": rng.lognormal(size=n)})
    table["f"], table["on"] = rng.choice(list("abc"), n), rng.random(n) < 0.4
    table["g"], table["n"] = rng.integers(8, size=n), rng.integers(1, 5, n)
    eta = 0.5 * table["x"] + 0.4 * table["on"] + 0.5 * rng.normal(size=8)[table["g"]]
    table["y"], table["count"] = rng.normal(eta), rng.poisson(table["n"] * np.exp(eta))
    table["hit"] = rng.binomial(table["n"], 1 / (1 + np.exp(-eta)))
    return table.assign(unused="private")


@pytest.fixture(scope="module")
def counts(data):
    formula = "count ~ x * f + log(z) + on + (1 | g)"
    return sp.fit(sp.Regression(formula, data, "poisson", exposure="n"), draws=250, seed=1)


def draws(found):
    (variable,) = found.idata["posterior"].data_vars.values()
    return variable.values


def predicted(fit, rows, **options):
    return sp.predict(fit, rows, **options)["predictions"]["y_mean"].values


def test_means_and_contrasts_are_averages_of_predictions(counts, data):
    off, on = (predicted(counts, data.assign(on=value)) for value in (False, True))
    np.testing.assert_allclose(draws(sp.means(counts, {"on": True}))[..., 0], on.mean(2))
    found = sp.effects(counts, "on", by="f", ratio=True)
    assert found.table.index[0] == ("a", "True / False")
    for k, level in enumerate("abc"):
        own = (data["f"] == level).to_numpy()
        np.testing.assert_allclose(draws(found)[..., k], on[..., own].sum(2) / off[..., own].sum(2))


def test_slopes_follow_the_chain_rule(counts, data):
    beta = counts["posterior"]["beta"].sel(term="log(z)").values
    slopes = beta * (predicted(counts, data) / data["z"].to_numpy()).mean(2)
    np.testing.assert_allclose(draws(sp.effects(counts, "z"))[..., 0], slopes, rtol=1e-5)
    found = sp.effects(counts, "x", at={"f": "a"}, ratio=True)
    np.testing.assert_allclose(draws(found)[..., 0], np.exp(counts["posterior"]["beta"][..., 1]))


def test_a_linear_model_with_a_smooth_keeps_it_in_a_typical_group(data):
    fit = sp.fit(sp.Regression("y ~ s(x, k=5) + (1 | g)", data), draws=250, seed=1)
    for groups in ("fitted", "zero"):
        expected = predicted(fit, data.assign(x=1.5), group_effects=groups).mean(2)
        found = sp.means(fit, {"x": 1.5}, group_effects=groups)
        np.testing.assert_allclose(draws(found)[..., 0], expected, atol=1e-10)
    average = fit["posterior"]["g_effect"].values[..., data["g"], 0].mean(2)
    np.testing.assert_allclose(draws(sp.means(fit, {"x": 1.5}))[..., 0], expected + average)


def test_a_new_group_is_one_draw_from_the_population(counts):
    typical, new = (draws(sp.means(counts, "on", group_effects=kind)) for kind in ("zero", "new"))
    z = np.log(new / typical) / counts["posterior"]["g_sd"].values
    np.testing.assert_allclose(z[..., 0], z[..., 1])
    assert z.std() == pytest.approx(1, abs=4 / np.sqrt(2 * z[..., 0].size))


def test_post_stratification_weighs_the_cells(counts):
    cells = pd.DataFrame({"f": list("aab"), "g": [0, 1, 1], "people": [10, 30, 60]})
    fixed = {"x": 0, "z": 1, "on": False, "n": 1}
    expected = predicted(counts, cells.assign(**fixed)) @ [0.1, 0.3, 0.6]
    for weights in ("people", [1, 3, 6]):
        found = sp.means(counts, fixed, data=cells, weights=weights)
        np.testing.assert_allclose(draws(found)[..., 0], expected)


def test_a_saved_fit_holds_the_columns_that_it_uses_and_no_others(counts, tmp_path):
    loaded = sp.load(sp.save(counts, tmp_path / "fit.nc"))
    assert set(loaded["model_data"].data_vars) == {"f", "z", "on", "g"}
    found = sp.effects(loaded, "z", by="on")
    pd.testing.assert_frame_equal(found.table, sp.effects(counts, "z", by="on").table)
    saved = sp.summary(sp.load(sp.save(found, tmp_path / "effects.nc")))
    np.testing.assert_allclose(saved["mean"], found.table["estimate"])


def test_a_file_from_an_earlier_release_asks_for_its_rows():
    fit = sp.load(Path(__file__).parents[1] / "fixtures" / "format_1" / "seeds.nc")
    with pytest.raises(sp.DataError, match="Pass the rows as data="):
        sp.effects(fit, "variety")
    rows = {"extract": ["bean"], "plate": [3]}
    expected = predicted(fit, rows | {"variety": ["O75"], "sown": [1]})
    np.testing.assert_allclose(draws(sp.means(fit, {"variety": "O75"}, data=rows)), expected)


def test_trials_and_frequencies_count_as_the_rows_that_they_stand_for(data):
    hits, misses = (
        data.assign(b=b, w=data["hit"] if b else data["n"] - data["hit"]) for b in (1, 0)
    )
    weighted = pd.concat([hits, misses], ignore_index=True)
    single = weighted.loc[weighted.index.repeat(weighted["w"])]
    models = [
        sp.Regression("b ~ x + f", single, "bernoulli"),
        sp.Regression("b ~ x + f", weighted, "bernoulli", frequency_weights="w"),
        sp.Regression("hit ~ x + f", data, "binomial", trials="n"),
        sp.Regression("cbind(hit, miss) ~ x + f", data.assign(miss=misses["w"]), "binomial"),
    ]
    first, *others = (sp.effects(sp.estimate(model), "x", by="f").table for model in models)
    for table in others:
        pd.testing.assert_frame_equal(table, first, rtol=1e-5)


@pytest.mark.parametrize("options", [{}, {"cluster": "g"}, {"cov": "HC3"}, {"quantile": 0.3}])
def test_a_straight_line_has_its_coefficient_as_effect(data, options):
    estimate = sp.estimate(sp.Regression("y ~ x + f", data, survey_weights="z"), **options)
    columns = ["estimate", "se", "lower", "upper"]
    np.testing.assert_allclose(
        sp.effects(estimate, "x").table, estimate.table.loc[["x"], columns], 1e-6
    )


def test_survey_weights_weigh_the_average(data):
    estimate = sp.estimate(sp.Regression("y ~ x + f", data, survey_weights="z"))
    found = sp.means(estimate).table["estimate"].item()
    assert found == pytest.approx(np.average(data["y"], weights=data["z"]))


def test_a_bootstrap_keeps_its_own_interval(data, tmp_path):
    result = sp.bootstrap(sp.Regression("y ~ x + f", data), resamples=500, seed=1)
    result = sp.load(sp.save(result, tmp_path / "bootstrap.nc"))
    own = sp.summary(result).loc[["beta[f[b]]", "beta[f[c]]"], ["estimate", "se", "lower", "upper"]]
    np.testing.assert_allclose(sp.effects(result, "f").table, own, rtol=1e-6)


def test_a_slope_does_not_depend_on_units_or_origin(data):
    def slope(table):
        model = sp.Regression("hit ~ x + f", table, "binomial", trials="n")
        return sp.effects(sp.estimate(model), "x").table

    moved = slope(data.assign(x=1e-6 * (data["x"] + 2000)))
    pd.testing.assert_frame_equal(1e-6 * moved, slope(data), rtol=1e-4)


def test_memory_does_not_grow_with_rows_times_draws(counts, data):
    rows = data.sample(10_000, replace=True, random_state=1).assign(x=np.linspace(-2, 2, 10_000))
    tracemalloc.start()
    sp.effects(counts, "x", data=rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000 * 1000 * 8 / 4


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: sp.effects(fit, "log(z)"), "Did you mean 'z'"),
        (lambda fit: sp.means(fit, {"unused": 1}), "at must name a column"),
        (lambda fit: sp.means(fit, {"f": "d"}), "f has no level 'd'"),
        (lambda fit: sp.means(fit, {"g": 99}), "g has no level 99"),
        (lambda fit: sp.means(fit, by="unused"), "Pass the rows as data="),
        (lambda fit: sp.means(fit, weights=[1, 2]), "2 values for 240 rows"),
        (lambda fit: sp.effects(fit, "x", values=[1]), "compares two values"),
        (lambda fit: sp.effects(fit, "g", group_effects="zero"), "ignores g"),
        (lambda fit: sp.means(fit, data={"x": [1]}), "no column 'f'"),
        (lambda _: sp.means(sp.fit(sp.Conjugate(3, "poisson"))), "not that of a Conjugate"),
    ],
)
def test_mistakes_are_named(counts, call, message):
    with pytest.raises((sp.ModelError, sp.DataError), match=message):
        call(counts)


def test_a_jump_has_no_slope(data):
    estimate = sp.estimate(sp.Regression("y ~ I(x > 0)", data))
    with pytest.raises(sp.ModelError, match="can jump"):
        sp.effects(estimate, "x")
    found = sp.effects(estimate, "x", values=(-1, 1)).table["estimate"].item()
    assert found == pytest.approx(estimate.table["estimate"].iloc[1])


def test_a_column_may_be_called_category(data):
    estimate = sp.estimate(sp.Regression("y ~ x + category", data.assign(category=data["f"])))
    assert len(sp.means(estimate, "x", by="category").plot().axes[0].lines) == 3
    plt.close("all")


def test_plots_draw_the_table_over_the_data(counts, data):
    found = sp.means(counts, {"x": [-3, 0, 3], "f": None})
    (panel,) = found.plot().axes
    curves = [line.get_ydata() for line in panel.lines]
    np.testing.assert_allclose(curves, found.table["estimate"].unstack().T)
    dots = [each.get_offsets() for each in panel.collections[1::2]]
    assert sum(map(len, dots)) == (data["x"].abs() <= 3.3).sum()
    found = sp.effects(counts, "f")
    (panel,) = found.plot().axes
    np.testing.assert_allclose(panel.lines[0].get_xdata(), found.table["estimate"])
    plt.close("all")


@pytest.mark.parametrize("role", ["sigma", "precision_weights"])
def test_a_plot_shows_which_rows_are_precise(role):
    studies = {"x": [1, 2, 3, 4], "y": [0.1, 0.5, 0.2, 0.9], "sigma": [1, 0.5, 1, 2]}
    studies["precision_weights"] = [1, 4, 1, 0.25]
    model = sp.Regression("y ~ x", studies, **{role: role})
    for result in (sp.estimate(model), sp.fit(model, seed=1)):
        dots = sp.means(result, "x").plot().axes[0].collections[-1]
        areas = dots.get_sizes()[dots.get_offsets()[:, 0].argsort()]
        np.testing.assert_allclose(areas / areas[0], studies["precision_weights"])
    plt.close("all")


def test_a_plot_says_whose_curve_it_is(data):
    estimate = sp.estimate(sp.Regression("z ~ x + (1 | f)", data))
    for groups, words in [("fitted", "own group"), ("zero", "typical group")]:
        assert words in sp.means(estimate, "x", group_effects=groups).plot().get_supxlabel()
    plt.close("all")
