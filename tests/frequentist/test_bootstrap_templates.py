"""The bootstrap of templates, and bootstrap tests: against refits, theory and simulation."""

import numpy as np
import pandas as pd
import pytest
from reference import load_case
from scipy import stats

import srai_ppl as sp
from srai_ppl.results.bootstrap_summary import INTERVALS, acceleration


def simulated(n, rng):
    """The errors grow with the distance of x from its mean, and the slope is 0.5."""
    data = pd.DataFrame({"x": rng.uniform(-1, 1, n), "site": np.arange(n) % 30})
    data["w"], eta = rng.integers(1, 4, n), 0.5 * data["x"]
    data["gaussian"] = eta + rng.normal(size=n) * data["x"] ** 2
    data["bernoulli"] = rng.logistic(eta) > 0
    data["poisson"] = rng.poisson(np.exp(1 + eta))
    data["negative_binomial"] = rng.poisson(np.exp(2 + eta) * rng.gamma(2, 0.5, n))
    data["ordinal"] = np.digitize(rng.logistic(eta), [-1, 0, 1])
    return data


DATA = simulated(300, np.random.default_rng(0))


def model_of(family, data=DATA, **options):
    return sp.Regression(f"{family} ~ x", data, family, **options)


def slopes(result):
    return result["bootstrap"]["beta"].sel(term="x").values[0]


def is_plausible(count, runs, rate):
    return stats.binomtest(int(count), runs, rate).pvalue > 1e-3


def test_the_slope_agrees_with_r():
    case, data = load_case("bootstrap_cars_slope")
    model, expected = sp.Regression("dist ~ speed", data), case["expected"]
    direct, refitted = sp.bootstrap(model, seed=1), sp.bootstrap(model, se="HC0", seed=1)
    assert acceleration(direct, "beta[speed]")[0] == pytest.approx(expected["acceleration"])
    for kind in set(INTERVALS) - {"widened-bca"}:
        result = refitted if kind == "studentized" else direct
        ends = sp.summary(result, interval=kind).loc["beta[speed]", ["lower", "upper"]]
        allowed = 5 * np.array(case["tolerance"]["mcse"][kind]) * np.sqrt(1 + 200_000 / 9999)
        assert np.all(np.abs(ends - expected[kind]) <= allowed), kind


@pytest.mark.parametrize("weights", ["precision_weights", "frequency_weights", "survey_weights"])
@pytest.mark.parametrize("cluster", [None, "site"])
@pytest.mark.filterwarnings("ignore:.*resamples failed")
def test_the_shortcut_gives_the_fit_of_a_real_resample(weights, cluster):
    data = DATA[:5].assign(site=[0, 1, 2, 0, 1], w=[1, 2, 1, 1, 2])
    if cluster:
        data = DATA[:12].assign(site=np.arange(12) % 3)
    model = model_of("gaussian", data, **{weights: "w"})
    quick = sp.bootstrap(model, cluster=cluster, resamples=3000, seed=1)["bootstrap"]
    quick = np.column_stack([quick["beta"][0], quick["sigma"][0]])
    rng = np.random.default_rng(2)
    for _ in range(5):
        if cluster:
            rows = pd.concat([data[data["site"] == site] for site in rng.integers(3, size=3)])
        elif weights == "frequency_weights":
            rows = data.assign(w=rng.multinomial(2, data["w"] / 7) + 1)
        else:
            rows = data.iloc[[0, 1, 2, *rng.integers(5, size=2)]]
        fit = sp.estimate(model_of("gaussian", rows, **{weights: "w"}))
        assert np.abs(quick - [*fit.table["estimate"], fit.sigma]).max(axis=1).min() < 1e-9


@pytest.mark.parametrize("cluster", [None, "site"])
def test_the_jackknife_leaves_units_out(cluster):
    model = model_of("gaussian", precision_weights="w")
    jackknife = sp.bootstrap(model, resamples=9, cluster=cluster)["jackknife"].sel(chain=0, draw=4)
    kept = DATA[DATA["site"] != 4] if cluster else DATA.drop(4)
    fit = sp.estimate(model_of("gaussian", kept, precision_weights="w"))
    np.testing.assert_allclose(jackknife["beta"], fit.table["estimate"])
    assert float(jackknife["sigma"]) == pytest.approx(fit.sigma)


@pytest.mark.parametrize(
    ("options", "analytic"),
    [
        ({"scheme": "parametric"}, {}),
        ({"scheme": "residual"}, {}),
        ({"scheme": "wild"}, {"cov": "HC2"}),
        ({"scheme": "wild", "cluster": "site"}, {"cluster": "site"}),
    ],
)
@pytest.mark.parametrize("weights", [{}, {"frequency_weights": "w"}, {"precision_weights": "w"}])
def test_new_errors_give_their_analytic_spread(options, analytic, weights):
    model = model_of("gaussian", **weights)
    se = sp.estimate(model, **analytic).table.loc["x", "se"]
    drawn = slopes(sp.bootstrap(model, seed=1, **options))
    assert drawn.std() == pytest.approx(se, rel=4 / np.sqrt(2 * 9999))


@pytest.mark.parametrize("family", ["bernoulli", "poisson", "negative_binomial", "ordinal"])
@pytest.mark.parametrize(
    "options", [{}, {"scheme": "parametric"}, {"cluster": "site", "se": "cluster"}]
)
def test_a_quick_refit_equals_a_full_one(family, options):
    model = model_of(family, frequency_weights="w")
    options = {"resamples": 20, "seed": 1, "se": "HC0"} | options
    full, quick = sp.bootstrap(model, **options), sp.bootstrap(model, **options | {"se": None})
    assert tuple(quick["bootstrap"].data_vars) == model.layout.variables
    for name in model.layout.variables:
        np.testing.assert_allclose(quick["bootstrap"][name], full["bootstrap"][name], atol=1e-5)


@pytest.mark.parametrize(("scheme", "cov"), [("pairs", "HC0"), ("parametric", "model")])
def test_a_poisson_bootstrap_has_its_large_sample_spread(scheme, cov):
    model = sp.Regression("negative_binomial ~ x", DATA, "poisson")
    se = sp.estimate(model, cov=cov).table.loc["x", "se"]
    drawn = slopes(sp.bootstrap(model, resamples=1000, scheme=scheme, seed=1))
    assert drawn.std() == pytest.approx(se, rel=4 / np.sqrt(2 * 1000))


def test_separated_resamples_are_counted():
    data = {"x": [0] * 50 + [1] * 50, "y": [0, 1] * 25 + [1] * 48 + [0] * 2}
    with pytest.warns(sp.ModelWarning, match="separation"):
        result = sp.bootstrap(sp.Regression("y ~ x", data, "bernoulli"), resamples=600, seed=1)
    assert is_plausible(result.attrs["failed"], 600, 0.98**100)
    assert np.abs(slopes(result)).max() < 6


def test_resamples_without_a_rare_level_are_counted():
    model = sp.Regression("gaussian ~ x + rare", DATA.assign(rare=np.arange(300) < 3))
    with pytest.warns(sp.ModelWarning, match="collinear"):
        result = sp.bootstrap(model, seed=1)
    assert is_plausible(result.attrs["failed"], 9999, 0.99**300)


def test_a_quantile_regression_on_a_constant_resamples_the_quantile():
    y = DATA["gaussian"][:41]
    ours = sp.bootstrap(sp.Regression("y ~ 1", {"y": y}), quantile=[0.5], resamples=1500, seed=1)
    assert sp.summary(ours).attrs["interval"] == "percentile"
    medians = sp.bootstrap(y, "median", seed=2)["bootstrap"]["median"]
    drawn = [np.round(values.values.ravel(), 9) for values in (ours["bootstrap"]["beta"], medians)]
    assert stats.ks_2samp(*drawn).pvalue > 1e-4
    assert list(sp.summary(ours).index) == ["beta[0.5, Intercept]"]


@pytest.mark.parametrize(
    ("model", "scheme", "se"),
    [
        (([6, 30], "binomial", {"trials": [20, 50], "groups": [1, 2]}), None, (0.21 / 20) ** 0.5),
        (([6, 10, 4], "multinomial", {}), None, (0.21 / 20) ** 0.5),
        ((36, "poisson", {"exposure": 4}), None, 1.5),
        (([1, 5, 9, 9], "poisson", {}), None, np.std([1, 5, 9, 9]) / 2),
        (([1, 5, 9, 9], "normal", {}), "pairs", np.std([1, 5, 9, 9]) / 2),
        (([1, 5, 9, 9], "normal", {}), "parametric", np.std([1, 5, 9, 9], ddof=1) / 2),
        (([1, 5, 9, 9], "normal", {"sigma": 3}), "parametric", 1.5),
        (([0.5] * 102, "exponential", {}), "parametric", stats.invgamma(102, scale=204).std()),
    ],
)
def test_a_conjugate_bootstrap_has_its_known_spread(model, scheme, se):
    template = sp.Conjugate(*model[:2], **model[2])
    result = sp.bootstrap(template, scheme=scheme, seed=1)
    assert set(result["bootstrap"].data_vars) == set(template.layout.variables)
    assert sp.summary(result)["se"].iloc[0] == pytest.approx(se, rel=4 / np.sqrt(2 * 9999))


def test_threads_change_nothing():
    for family, scheme in (("gaussian", "pairs"), ("gaussian", "wild"), ("poisson", "pairs")):
        options = {"resamples": 300, "scheme": scheme, "seed": 1}
        one, three = (sp.bootstrap(model_of(family), threads=n, **options) for n in (1, 3))
        assert one.equals(three)


@pytest.mark.slow
def test_under_unequal_variances_wild_and_pairs_cover_and_residual_does_not():
    rng, runs = np.random.default_rng(1), 200
    covered = dict.fromkeys(["wild", "pairs", "residual"], 0)
    for _ in range(runs):
        model = model_of("gaussian", simulated(150, rng))
        for scheme in covered:
            result = sp.bootstrap(model, resamples=499, scheme=scheme, seed=rng, threads=1)
            row = sp.summary(result, "beta[x]").iloc[0]
            covered[scheme] += row["lower"] < 0.5 < row["upper"]
    assert is_plausible(covered["wild"], runs, 0.95)
    assert is_plausible(covered["pairs"], runs, 0.95)
    assert not is_plausible(covered["residual"], runs, 0.95)


def clustered(rng):
    x, y = rng.normal(size=(2, 8)).repeat(10, axis=1) + rng.normal(size=(2, 80))
    return sp.Regression("y ~ x", {"x": x, "y": y})


TESTS = {
    "mean": lambda rng: (rng.exponential(size=50), {"null": 1}),
    "median": lambda rng: (rng.exponential(size=25), {"statistic": "median", "null": np.log(2)}),
    "function": lambda rng: (rng.normal(size=12), {"statistic": np.mean}),
    "sd": lambda rng: (rng.normal(size=60), {"statistic": "sd", "null": 1}),
    "two samples": lambda rng: ((rng.normal(0, 3, 12), rng.normal(size=30)), {}),
    "correlation": lambda rng: (rng.normal(size=(40, 2)), {"statistic": "correlation"}),
    "coefficient": lambda rng: (
        model_of("gaussian", simulated(30, rng)),
        {"statistic": "x", "null": 0.5},
    ),
    "few clusters": lambda rng: (
        clustered(rng),
        {"statistic": "x", "cluster": np.arange(80) // 10},
    ),
}


@pytest.mark.parametrize("name", TESTS)
@pytest.mark.slow
def test_a_bootstrap_test_holds_its_level_and_is_dual_to_its_interval(name):
    rng, runs, rejected = np.random.default_rng(1), 400, 0
    for _ in range(runs):
        data, options = TESTS[name](rng)
        test = sp.bootstrap_test(data, resamples=399, seed=rng, threads=1, **options)
        assert test.reject != (test.interval.lower <= test.null_value <= test.interval.upper)
        rejected += test.reject
    assert is_plausible(rejected, runs, 0.05)


@pytest.mark.parametrize("alternative", ["two-sided", "less", "greater"])
def test_on_normal_data_a_bootstrap_test_is_the_t_test(alternative):
    x = DATA["gaussian"][:10]
    theirs = stats.ttest_1samp(x, 0.1, alternative=alternative)
    ours = sp.bootstrap_test(x, "mean", 0.1, alternative, scheme="parametric", seed=1)
    assert ours.statistic == pytest.approx(theirs.statistic)
    assert abs(ours.pvalue - theirs.pvalue) < 4 * ours.pvalue_se


def test_the_restricted_wild_statistic_equals_that_of_a_refit():
    data = DATA[:40].assign(site=np.arange(40) % 2)
    model = model_of("gaussian", data)
    test = sp.bootstrap_test(model, "x", 0.2, cluster="site", seed=1)
    analytic = sp.estimate(model, cluster="site").wald_test({"x": 0.2})
    assert test.statistic == pytest.approx(analytic.statistic)
    null = 0.2 * data["x"] + (data["gaussian"] - 0.2 * data["x"]).mean()
    flipped = null + (data["gaussian"] - null) * np.where(data["site"], -1, 0.5**0.5)
    refit = sp.estimate(model_of("gaussian", data.assign(gaussian=flipped)), cluster="site")
    assert np.abs(test.null_distribution - refit.wald_test({"x": 0.2}).statistic).min() < 1e-8


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sp.bootstrap(model_of("poisson"), scheme="wild"), "not a mean plus an error"),
        (lambda: sp.bootstrap(model_of("gaussian"), "mean"), "transform="),
        (lambda: sp.bootstrap(model_of("gaussian"), se=np.std), "'HC0'"),
        (lambda: sp.bootstrap(model_of("gaussian"), scheme="residual", cluster="site"), "ignore"),
        (lambda: sp.bootstrap(sp.Conjugate(3, "poisson"), scheme="pairs"), "parametric"),
        (lambda: sp.summary(sp.bootstrap(model_of("gaussian")), interval="studentized"), "se="),
        (lambda: sp.bootstrap_test(model_of("gaussian")), "Choose by statistic="),
        (lambda: sp.bootstrap_test([2, 2, 2]), "don't vary"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((sp.DataError, sp.ModelError), match=message):
        call()


def test_the_default_interval_of_a_ratio_is_that_of_its_logarithm():
    result = sp.bootstrap(model_of("poisson"), resamples=200, seed=1)
    plain, ratios = (sp.summary(result, transform=f)[["lower", "upper"]] for f in (None, np.exp))
    np.testing.assert_allclose(ratios, np.exp(plain), rtol=1e-3)
