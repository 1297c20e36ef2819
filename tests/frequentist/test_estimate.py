"""`estimate`, Wald and likelihood-ratio tests, against closed forms and statsmodels."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import optimize, stats
from statsmodels.genmod import families
from statsmodels.miscmodels.ordinal_model import OrderedModel

import srai_ppl as sp


def simulated(n=240, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=n), "z": rng.exponential(size=n)})
    data["g"], data["site"] = rng.choice(list("abc"), n), rng.integers(20, size=n)
    data["w"] = rng.integers(1, 4, n)
    eta = 0.3 + 0.5 * data["x"] - 0.2 * data["z"]
    data["gaussian"] = eta + rng.normal(size=n) * (0.5 + data["z"])
    data["bernoulli"] = (rng.logistic(eta) > 0).astype(int)
    data["poisson"] = rng.poisson(np.exp(eta))
    data["negative_binomial"] = rng.poisson(np.exp(1 + eta) * rng.gamma(2, 0.5, n))
    data["ordinal"] = np.digitize(rng.logistic(eta), [-1, 0, 1.5])
    return data


DATA = simulated()
FAMILIES = ["gaussian", "bernoulli", "poisson", "negative_binomial", "ordinal"]


def model_of(family, terms="x + z", data=DATA, **options):
    return sp.Regression(f"{family} ~ {terms}", data, family, **options)


def fit(formula, data, *family, **options):
    return sp.estimate(sp.Regression(formula, data, *family, **options))


@pytest.mark.parametrize("cov", ["HC0", "HC1", "HC2", "HC3", "cluster"])
def test_linear_sandwiches(cov):
    groups = {"groups": DATA["site"]} if cov == "cluster" else None
    theirs = smf.ols("gaussian ~ x + z", DATA).fit(cov_type=cov, cov_kwds=groups, use_t=True)
    ours = sp.estimate(model_of("gaussian"), cov=cov, cluster=groups and "site")
    np.testing.assert_allclose(ours.cov, theirs.cov_params())
    np.testing.assert_allclose(ours.table[["lower", "upper"]], theirs.conf_int())
    assert ours.wald_test(["x", "z"]).pvalue == pytest.approx(theirs.f_test("x = z = 0").pvalue)


@pytest.mark.parametrize("cov", ["model", "HC0"])
def test_negative_binomial(cov):
    theirs = smf.negativebinomial("negative_binomial ~ x + z", DATA).fit(
        method="newton", disp=0, cov_type=cov.replace("model", "nonrobust")
    )
    ours = sp.estimate(model_of("negative_binomial"), cov=cov)
    alpha = 1 / theirs.params.iloc[-1]
    np.testing.assert_allclose(ours.table["estimate"], [*theirs.params[:-1], alpha], 1e-6)
    np.testing.assert_allclose(ours.table["se"], theirs.bse * [1, 1, 1, alpha**2], 1e-5)
    assert ours.log_likelihood == pytest.approx(theirs.llf)


def test_ordinal_sandwich():
    peer = OrderedModel(DATA["ordinal"], DATA[["x", "z"]], distr="logit")
    theirs = peer.fit(method="bfgs", gtol=1e-9, disp=0, cov_type="HC0")
    ours = sp.estimate(model_of("ordinal"), cov="HC0").table
    np.testing.assert_allclose(ours["se"][:3], theirs.bse[:3], 1e-4)


def test_poisson_clusters_leverage_and_prediction():
    peer = smf.glm("poisson ~ x + z", DATA, family=families.Poisson())
    plain = peer.fit(tol=1e-13)
    ours = sp.estimate(model_of("poisson"))
    np.testing.assert_allclose(ours.leverage, plain.get_hat_matrix_diag(), 1e-6)
    np.testing.assert_allclose(ours.predict(DATA), plain.get_prediction(DATA).summary_frame(), 1e-6)
    np.testing.assert_allclose(ours.ratios[["lower", "upper"]], np.exp(plain.conf_int()), 1e-6)
    options = {"groups": DATA["site"], "use_correction": False}
    theirs = peer.fit(tol=1e-13, cov_type="cluster", cov_kwds=options).cov_params() * 20 / 19
    np.testing.assert_allclose(sp.estimate(model_of("poisson"), cluster="site").cov, theirs, 1e-6)


def test_a_count_prediction_interval_is_the_poisson_one_when_the_rate_is_known():
    result = fit("y ~ 1", {"y": [7] * 5000}, "poisson").predict({"x": [0]}, "prediction", 0.9)
    assert list(result.iloc[0][["lower", "upper"]]) == list(stats.poisson(7).interval(0.9))


def test_many_rows_give_the_same_fit_as_statsmodels():
    data = simulated(120_000)
    data["rare"] = np.isin(np.arange(len(data)), [1, 2, 3, 4, 5, 6, 7, 8])
    theirs = smf.logit("bernoulli ~ x + z + rare", data).fit(disp=0)
    ours = sp.estimate(model_of("bernoulli", "rare + x + z", data)).table
    np.testing.assert_allclose(ours["estimate"], theirs.params, 1e-6)
    np.testing.assert_allclose(ours["se"], theirs.bse, 1e-4)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("options", [{}, {"cov": "HC3"}, {"cluster": "site"}])
def test_frequency_weights_equal_repeated_rows(family, options):
    weighted = sp.estimate(model_of(family, frequency_weights="w"), **options)
    repeated = sp.estimate(model_of(family, data=DATA.loc[DATA.index.repeat(DATA["w"])]), **options)
    pd.testing.assert_frame_equal(weighted.table, repeated.table, rtol=1e-6)
    assert weighted.log_likelihood == pytest.approx(repeated.log_likelihood)


def test_frequency_weights_equal_repeated_rows_at_a_quantile():
    weighted = sp.estimate(model_of("gaussian", frequency_weights="w"), quantile=0.3)
    rows = DATA.loc[DATA.index.repeat(DATA["w"])]
    repeated = sp.estimate(model_of("gaussian", data=rows), quantile=0.3)
    pd.testing.assert_frame_equal(weighted.table, repeated.table)


@pytest.mark.parametrize("family", FAMILIES)
def test_units_origin_and_the_scale_of_survey_weights_change_nothing(family):
    moved = DATA.assign(x=DATA["x"] * 1e-9, z=DATA["z"] + 1e6, w=DATA["w"] * 1e-8)
    plain, other = (
        sp.estimate(model_of(family, data=data, survey_weights="w")).table for data in (DATA, moved)
    )
    np.testing.assert_allclose(other["statistic"][["x", "z"]], plain["statistic"][["x", "z"]], 1e-6)


@pytest.mark.parametrize(
    ("kind", "se"), [("precision", 0.085323), ("frequency", 0.052249), ("survey", 0.048337)]
)
def test_each_kind_of_weight_has_its_own_variance(kind, se):
    data = {"x": range(1, 8), "y": [1.2, 1.9, 3.4, 3.8, 5.3, 9, 9], "w": [1, 3, 2, 1, 3, 0, 0]}
    table = fit("y ~ x", data, **{f"{kind}_weights": "w"}).table
    assert list(table["estimate"]) == pytest.approx([-0.059184, 1.062245], abs=1e-6)
    assert table.loc["x", "se"] == pytest.approx(se, abs=1e-6)


@pytest.mark.parametrize("weights", [{}, {"precision_weights": "w"}, {"frequency_weights": "w"}])
def test_a_dask_frame_is_estimated_from_its_reduced_form(weights):
    import dask.dataframe as dd

    model = model_of("gaussian", "x + g", dd.from_pandas(DATA, npartitions=3), **weights)
    reduced, whole = sp.estimate(model), sp.estimate(model_of("gaussian", "x + g", **weights))
    assert repr(reduced) == repr(whole)
    pd.testing.assert_frame_equal(reduced.predict(DATA), whole.predict(DATA))
    for needs_rows in (lambda: sp.estimate(model, "HC0"), reduced.predict, reduced.hat_matrix):
        with pytest.raises(sp.ModelError, match="needs the rows"):
            needs_rows()


def test_ordinal_levels_need_an_order():
    y = np.repeat(["low", "mid", "high"] * 2, [4, 3, 1, 1, 3, 4])
    x = np.repeat([0, 1], 8)
    with pytest.raises((sp.DataError, sp.ModelError), match="order"):
        fit("y ~ x", {"x": x, "y": y}, "ordinal")
    ordered = pd.Categorical(y, ["low", "mid", "high"], ordered=True)
    for response in (ordered, 2 * ordered.codes - 2):
        table = fit("y ~ x", {"x": x, "y": response}, "ordinal").table
        assert list(table["estimate"]) == pytest.approx([np.log(7), 0, np.log(7)], abs=1e-9)


def test_separation_and_collinear_columns_are_named():
    with pytest.raises(sp.ModelError, match="Separation: x predicts"):
        fit("y ~ x", {"x": [0] * 5 + [1] * 3, "y": [0, 1, 0, 1, 0, 1, 1, 1]}, "bernoulli")
    data = {"u": [1, 1, 1, 0, 0, 0], "v": [0, 0, 0, 1, 1, 1]}
    data["y"] = [10.2, 9.8, 10.3, 10.1, 9.7, 10.2]
    for quantile in (None, 0.5):
        with pytest.raises(sp.ModelError, match="v is collinear with Intercept, u"):
            sp.estimate(sp.Regression("y ~ u + v", data), quantile=quantile)
    row = fit("y ~ u", data).table.loc["u", ["estimate", "se", "pvalue"]]
    assert list(row) == pytest.approx([0.1, 0.216025, 0.667492], abs=1e-6)


def test_a_probit_likelihood_keeps_its_tail():
    data = {"x": [-1, 0, 1, 12, 0, 0], "y": [0, 1, 1, 0, 0, 1], "k": [0, 0, 0, 0, 1, 1]}
    result = fit("y ~ 0 + k + offset(x)", data, "bernoulli", "probit")
    assert result.log_likelihood == pytest.approx(-76.449328 + 2 * np.log(0.5), abs=1e-6)


def test_prediction_keeps_the_exposure():
    data = {"y": [2, 6, 9, 15], "t": [10, 30, 20, 40], "g": [0, 0, 1, 1]}
    result = fit("y ~ g", data, "poisson", exposure="t")
    counts = result.predict({"g": [0, 1, 1], "t": [50, 50, 5]})["estimate"]
    assert list(counts) == pytest.approx([10, 20, 2])
    with pytest.raises((sp.DataError, sp.ModelError), match="'t'"):
        result.predict({"g": [0]})


def test_prediction_refuses_an_unseen_level():
    result = fit("y ~ g", {"g": ["oak", "oak", "elm", "elm"], "y": [5, 7, 1, 3]})
    assert list(result.predict({"g": ["oak", "elm"]})["estimate"]) == pytest.approx([6, 2])
    with pytest.raises(sp.DataError, match="ash"):
        result.predict({"g": ["oak", "ash", "elm"]})


@pytest.mark.parametrize(
    "terms", ["I(x^2)", "center(x) + I(center(x)^2)", "scale(x) + I(scale(x)**2)", "poly(x, 2)"]
)
def test_prediction_keeps_what_a_transform_learnt(terms):
    result = fit(f"y ~ {terms}", {"x": [1, 2, 3, 4, 5], "y": [2, 5, 10, 17, 26]})
    assert list(result.predict({"x": [6, 8]})["estimate"]) == pytest.approx([37, 65])
    assert list(result.predict({"x": [8]})["estimate"]) == pytest.approx([65])


@pytest.mark.parametrize("term", ["x", "center(x)"])
def test_dropped_rows_leave_weights_and_clusters_aligned(term):
    data = pd.DataFrame({"x": [1, None, 3, 4, 5, 6], "y": [3, 5, 7, None, 11, 13.5]})
    data = data.assign(w=[1, 9, 2, 9, 1, 2], c=[1, None, 1, 2, 2, 2])
    models = [
        sp.Regression(f"y ~ {term}", rows, precision_weights="w", missing="drop")
        for rows in (data, data.dropna())
    ]
    dropped, clean = (sp.estimate(model, cluster="c") for model in models)
    assert dropped.table.loc[term, "estimate"] == pytest.approx(2.1)
    pd.testing.assert_frame_equal(dropped.table, clean.table)
    assert "2 more dropped" in repr(dropped)


def test_a_gaussian_likelihood_ratio_is_the_f_test():
    larger, smaller = (smf.ols(f"gaussian ~ {terms}", DATA).fit() for terms in ("x + g", "x"))
    test = sp.lr_test(model_of("gaussian", "x + g"), model_of("gaussian", "x"))
    assert (test.statistic, test.df) == pytest.approx(larger.compare_lr_test(smaller)[::2])
    assert test.pvalue == pytest.approx(larger.compare_f_test(smaller)[1])
    assert test.pvalue == pytest.approx(sp.wald_test(model_of("gaussian", "x + g"), "g").pvalue)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_likelihood_ratio_rejects_exactly_outside_its_interval(family):
    larger = model_of(family)
    for end in sp.lr_test(larger, model_of(family, "z")).interval:
        held = model_of(family, "z + offset(held)", DATA.assign(held=end * DATA["x"]))
        assert sp.lr_test(larger, held).pvalue == pytest.approx(0.05, rel=1e-5)


def test_overdispersion_is_tested_on_its_boundary():
    data = {"y": [0, 0, 1, 2, 3, 5, 8, 1]}
    test = sp.lr_test(*(sp.Regression("y ~ 1", data, f) for f in ("negative_binomial", "poisson")))
    assert test.pvalue == pytest.approx(stats.chi2.sf(test.statistic, 1) / 2)
    models = [sp.Regression("y ~ 1", {"y": [4, 5, 6]}, f) for f in ("negative_binomial", "poisson")]
    assert sp.lr_test(*models).pvalue == 1


def test_huge_poisson_counts_still_have_a_negative_binomial_likelihood():
    rng = np.random.default_rng(1)
    for _ in range(10):
        data = {"x": DATA["x"], "y": rng.poisson(np.exp(12 + 0.3 * DATA["x"]))}
        models = (sp.Regression("y ~ x", data, f) for f in ("negative_binomial", "poisson"))
        assert sp.lr_test(*models).pvalue > 1e-4


@pytest.mark.slow
def test_wald_and_likelihood_ratio_tests_hold_their_level():
    rng, runs, rejected = np.random.default_rng(1), 400, []
    for _ in range(runs):
        data = DATA[["x", "g"]].assign(poisson=rng.poisson(np.exp(0.5 * DATA["x"])))
        larger = model_of("poisson", "x + g", data)
        tests = sp.wald_test(larger, "g"), sp.lr_test(larger, model_of("poisson", "x", data))
        rejected.append([test.reject for test in tests])
    assert all(stats.binomtest(k, runs, 0.05).pvalue > 1e-3 for k in np.sum(rejected, axis=0))


def test_every_way_to_write_a_restriction_agrees():
    result = sp.estimate(model_of("gaussian"))
    theirs = smf.ols("gaussian ~ x + z", DATA).fit()
    for hypothesis in ([0, 1, -2], pd.Series({"z": -2, "beta[x]": 1})):
        test = result.wald_test(hypothesis, 0.5)
        assert test.pvalue == pytest.approx(theirs.t_test("x - 2 * z = 0.5").pvalue)
        assert test.interval == pytest.approx(theirs.t_test("x - 2 * z").conf_int()[0])
    joint = theirs.f_test("x = 0.5, z = -0.2")
    assert result.wald_test({"x": 0.5, "z": -0.2}).statistic == pytest.approx(joint.fvalue)


def test_quantiles_have_their_large_sample_covariance():
    levels, n = np.array([0.25, 0.75]), 100_001
    y = stats.norm.ppf((np.arange(n) + 0.5) / n)
    result = sp.estimate(sp.Regression("y ~ 1", {"y": y}), quantile=levels)
    density = stats.norm.pdf(stats.norm.ppf(0.25))
    expected = (np.minimum.outer(levels, levels) - np.outer(levels, levels)) / density**2 / n
    np.testing.assert_allclose(result.cov, expected, rtol=0.01)
    assert result.unique.all()
    spread = result.wald_test(pd.Series({(0.75, "Intercept"): 1, (0.25, "Intercept"): -1}))
    assert spread.se == pytest.approx(0.5 / density / np.sqrt(n), rel=0.01)
    assert result.predict({"x": [0]})["estimate"].tolist() == result.table["estimate"].tolist()


def test_a_flat_minimum_and_a_tied_response_are_reported():
    result = sp.estimate(sp.Regression("y ~ 1", {"y": [1, 2, 3, 4]}), quantile=0.5)
    assert "not unique" in repr(result)
    with pytest.warns(sp.ModelWarning, match="no standard errors"):
        tied = sp.estimate(sp.Regression("y ~ 1", {"y": [1] * 99 + [2]}), quantile=0.5)
    assert tied.table.loc["Intercept", "estimate"] == 1
    assert tied.table["se"].isna().all()


def test_conjugate_intervals_are_exact():
    def ends(*arguments, **options):
        return sp.estimate(sp.Conjugate(*arguments, **options)).table[["lower", "upper"]].to_numpy()

    shares = ends([0, 7], "binomial", trials=[9, 20], groups=["a", "b"])
    expected = [stats.binomtest(k, n).proportion_ci() for k, n in ((0, 9), (7, 20))]
    np.testing.assert_allclose(shares, expected, atol=1e-9)
    np.testing.assert_allclose(ends([7, 13], "multinomial")[0], expected[1])
    garwood = stats.chi2.ppf([0.025, 0.975], [16, 18]) / 10
    np.testing.assert_allclose(ends([3, 5], "poisson", exposure=[1, 4])[0], garwood)
    y = DATA["z"][:9]
    np.testing.assert_allclose(ends(y, "exponential")[0], stats.gamma(9).interval(0.95) / y.sum())
    np.testing.assert_allclose(ends(y, "normal", sigma=3)[0], stats.norm(y.mean()).interval(0.95))
    mu, sigma = ends(y, "normal")
    np.testing.assert_allclose(mu, stats.ttest_1samp(y, 0).confidence_interval())
    np.testing.assert_allclose(8 * y.var() / sigma**2, stats.chi2(8).interval(0.95)[::-1])


@pytest.mark.parametrize(
    ("family", "column", "law"),
    [
        ("binomial", "bernoulli", lambda y: stats.bernoulli(y.mean()).logpmf),
        ("poisson", "poisson", lambda y: stats.poisson(y.mean()).logpmf),
        ("exponential", "z", lambda y: stats.expon(0, y.mean()).logpdf),
        ("normal", "x", lambda y: stats.norm(y.mean(), y.std(ddof=0)).logpdf),
    ],
)
def test_conjugate_likelihoods_and_their_ratio(family, column, law):
    y = DATA[column]
    apart, pooled = sp.Conjugate(y, family, groups=DATA["g"]), sp.Conjugate(y, family)
    by_unit = sum(law(own)(own).sum() for _, own in y.groupby(DATA["g"]))
    assert sp.estimate(apart).log_likelihood == pytest.approx(by_unit)
    assert sp.lr_test(apart, pooled).statistic == pytest.approx(2 * (by_unit - law(y)(y).sum()))


@pytest.mark.parametrize("family", FAMILIES)
def test_the_sampling_draws_match_the_table_and_the_posterior_names(family):
    model = model_of(family)
    result = pickle.loads(pickle.dumps(sp.estimate(model)))
    sampling = result.idata["sampling"]
    assert tuple(sampling.data_vars) == model.layout.variables
    assert all(sampling[name].dims[2:] == model.layout.dims[name] for name in sampling.data_vars)
    below = (sampling["beta"].sel(term="x") < result.table.loc["x", "lower"]).values
    assert stats.binomtest(below.sum(), below.size, 0.025).pvalue > 1e-4


def test_estimates_draw_their_pictures():
    import matplotlib.pyplot as plt

    results = {
        3: sp.estimate(model_of("gaussian", "x + g + z"), quantile=[0.2, 0.5]),
        2: sp.estimate(model_of("ordinal")),
        1: sp.estimate(sp.Conjugate([3, 4], "poisson", groups=["$a", "b$"])),
    }
    for panels, result in results.items():
        figure = result.plot()
        figure.canvas.draw()
        assert len(figure.axes) >= panels
        plt.close(figure)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sp.estimate(model_of("gaussian", "x + (1 | g)"), cov="HC3"), "without group"),
        (lambda: sp.estimate(sp.Hierarchical([1, 2], "poisson")), "EmpiricalBayes"),
        (lambda: sp.estimate(model_of("gaussian"), cov="HC9"), "'HC3'"),
        (lambda: sp.estimate(model_of("gaussian"), cov="HC1", cluster="g"), "would ignore"),
        (lambda: sp.estimate(model_of("gaussian"), cov="cluster"), "needs cluster="),
        (lambda: sp.estimate(model_of("gaussian"), cluster=[1] * 240), "single level"),
        (lambda: sp.estimate(model_of("gaussian"), quantile=50), "between 0 and 1"),
        (lambda: sp.estimate(model_of("poisson"), quantile=0.5), "without family"),
        (lambda: sp.estimate(model_of("gaussian"), cov="nid"), "quantile regression"),
        (lambda: fit("y ~ 1", {"y": [0.9, 1.9]}, "poisson"), "0.9"),
        (lambda: sp.bootstrap(sp.Conjugate([2], "normal")), "two different values"),
        (lambda: sp.lr_test(model_of("poisson", "x"), model_of("poisson")), "its z is not in"),
        (lambda: sp.lr_test(model_of("poisson"), model_of("poisson")), "as many"),
        (lambda: sp.lr_test(model_of("poisson"), model_of("poisson", "x", DATA[1:])), "same"),
        (lambda: sp.wald_test(model_of("poisson"), "y"), "the terms are"),
        (lambda: sp.wald_test(model_of("poisson"), ["x", "x"]), "singular"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((sp.DataError, sp.ModelError), match=message):
        call()


def test_an_estimate_names_the_level_that_is_a_success():
    data = {"x": [1, 2, 3, 4, 5], "fate": ["dead", "alive", "dead", "alive", "alive"]}
    assert "A success is 'dead'" in str(sp.estimate(sp.Regression("fate ~ x", data, "bernoulli")))
    with pytest.raises(sp.DataError, match="family='bernoulli'"):
        sp.Regression("fate ~ x", data)


@pytest.mark.parametrize("unit", [1e-30, 1, 1e30])
def test_an_exact_fit_says_that_its_tests_are_rounding_error(unit):
    x, noise = np.random.default_rng(0).normal(size=(2, 60))
    for size in (0, 1e-10):
        model = sp.Regression("y ~ x", {"x": x, "y": unit * (1 + 2 * x + size * noise)})
        assert ("The fit is exact" in str(sp.estimate(model))) == (size == 0)


@pytest.mark.parametrize("family", ["poisson", "exponential", "normal"])
def test_a_conjugate_estimate_is_summarised_at_any_level(family):
    model = sp.Conjugate([1, 2, 4, 3, 8, 9], family, groups=list("aaabbb"))
    table = sp.summary(sp.estimate(model), prob=0.9)
    pd.testing.assert_frame_equal(table, sp.estimate(model, prob=0.9).table)
    assert table.attrs["prob"] == 0.9


def test_profile_interval_with_a_far_row_ends_where_the_test_rejects():
    x, y = np.array([-0.8, 41.7, 0.6, 0.7, -1.0]), np.array([0, 1, 1, 1, 1])
    models = (sp.Regression(f, {"x": x, "y": y}, "bernoulli") for f in ("y ~ x", "y ~ 1"))
    test = sp.lr_test(*models)

    def deviance(slope):
        def at(intercept):
            return 2 * np.logaddexp(0, (1 - 2 * y) * (intercept + slope * x)).sum()

        return optimize.minimize_scalar(at).fun

    rises = [deviance(end) - deviance(test.estimate) for end in test.interval]
    assert rises == pytest.approx([stats.chi2.ppf(0.95, 1)] * 2)
    assert test.interval.lower < test.estimate < test.interval.upper


def test_a_lone_intercept_has_no_f_statistic():
    assert np.isnan(sp.estimate(sp.Regression("y ~ 1", {"y": [1, 2, 4]})).f_statistic)


def test_a_start_where_every_probability_is_zero_or_one_still_climbs():
    data = {"o": [-12, 625, 9, 10, -15], "y": [0, 1, 1, 1, 1]}
    found = sp.estimate(sp.Regression("y ~ 1 + offset(o)", data, "bernoulli"))
    assert found.table["estimate"].item() == pytest.approx(13.5)  # midway between −12 and −15
