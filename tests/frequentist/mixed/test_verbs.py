"""What users do with a mixed model: boundaries, tests, the bootstrap, and refusals."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import srai_ppl as sp
from srai_ppl.cli import main
from srai_ppl.errors import ModelError, ModelWarning


def schools(sd=1.0, slope_sd=0.0, seed=0, groups=12, size=6):
    rng, g = np.random.default_rng(seed), np.arange(groups * size) // size
    table = pd.DataFrame({"g": g, "h": np.arange(len(g)) % size, "x": rng.normal(size=len(g))})
    effects = rng.normal(size=(2, groups))[:, g]
    eta = 1 + sd * effects[0] + (0.5 + slope_sd * effects[1]) * table["x"]
    return table.assign(y=eta + rng.normal(size=len(g)), count=rng.poisson(np.exp(eta.clip(0, 9))))


def model_of(formula, table=None, *arguments, **options):
    return sp.Regression(formula, schools() if table is None else table, *arguments, **options)


@pytest.mark.parametrize("sd", [0.5, 30, 1e5])
def test_a_balanced_fit_is_the_analysis_of_variance(sd):
    table = schools(sd)
    fit, means = sp.estimate(model_of("y ~ 1 + (1 | g)", table)), table.groupby("g")["y"].mean()
    within = table.groupby("g")["y"].var().mean()
    assert_allclose(fit.sigma**2, within, rtol=1e-5)
    assert fit.null_deviance == pytest.approx(table["y"].var() * (len(table) - 1))
    assert_allclose(fit.group_sd["g"] ** 2, means.var() - within / 6, rtol=1e-5)
    ends = stats.ttest_1samp(means, 0).confidence_interval()
    assert_allclose(fit.table[["lower", "upper"]].iloc[0], ends, rtol=1e-3)


@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("count", "poisson")])
def test_units_origins_and_order_change_nothing(response, family):
    table, formula = schools(1, 0.5), f"{response} ~ x + (x | g)"
    moved = table.assign(x=1e6 + 1e3 * table["x"], g=-table["g"], y=1e9 + 1e5 * table["y"])[::-1]
    fit, other = (sp.estimate(model_of(formula, each, family)) for each in (table, moved))
    unit = 100 if family == "gaussian" else 1e-3
    assert_allclose(
        other.table.loc["x", ["pvalue", "df"]], fit.table.loc["x", ["pvalue", "df"]], 5e-3
    )
    assert_allclose(other.group_table.loc["g_sd[x]"], unit * fit.group_table.loc["g_sd[x]"], 2e-3)


@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("count", "poisson")])
def test_frequency_weights_equal_repeated_rows(response, family):
    table, formula = schools().assign(w=lambda rows: 1 + rows["h"] % 3), f"{response} ~ x + (1 | g)"
    weighted = sp.estimate(model_of(formula, table, family, frequency_weights="w"))
    repeated = sp.estimate(model_of(formula, table.loc[table.index.repeat(table["w"])], family))
    assert_allclose(weighted.table[["estimate", "se"]], repeated.table[["estimate", "se"]], 1e-4)
    assert weighted.log_likelihood == pytest.approx(repeated.log_likelihood)


def test_a_variance_of_zero_is_stated_and_gives_the_plain_fit():
    table = schools().assign(y=lambda rows: rows["y"] - rows.groupby("g")["y"].transform("mean"))
    mixed, plain = model_of("y ~ 1 + (1 | g)", table), model_of("y ~ 1", table)
    fit = sp.estimate(mixed)
    assert fit.group_sd["g", "Intercept"] == 0
    assert "g_sd is 0" in str(fit)
    assert fit.group_table.loc["g_sd[Intercept]", "upper"] > 0
    assert_allclose(fit.table["upper"], sp.estimate(plain).table["upper"], rtol=1e-5)
    assert sp.lr_test(mixed, plain).pvalue == 1


def test_a_correlation_of_one_is_stated():
    table = schools(0).assign(x=lambda rows: rows["h"] - 2.5)
    residual = table["y"] - sp.estimate(model_of("y ~ C(g) * x", table)).fitted
    table["y"] = residual + np.sin(table["g"]) * (2 + table["x"])
    fit = sp.estimate(model_of("y ~ x + (x | g)", table))
    assert fit.group_corr["g"].loc["x", "Intercept"] == 1
    assert fit.group_sd["g", "Intercept"] == pytest.approx(2 * fit.group_sd["g", "x"], rel=1e-3)
    assert "correlation of ±1" in str(fit)


def test_a_shape_without_bound_is_stated():
    table = schools().assign(count=lambda rows: np.round(np.exp(1 + rows["g"] / 6)))
    limit, poisson = (
        sp.estimate(model_of("count ~ 1 + (1 | g)", table, family))
        for family in ("negative_binomial", "poisson")
    )
    assert limit.table.loc["alpha", ["estimate", "upper"]].tolist() == [np.inf, np.inf]
    assert 1 < limit.table.loc["alpha", "lower"] < 1e4
    assert_allclose(limit.group_sd, poisson.group_sd, rtol=1e-4)
    assert "so this is the poisson fit" in str(limit)


def test_the_notes_count_a_grouping_once_and_call_no_exact_integral_approximate():
    table = schools(0.4, 0.4).assign(y=lambda table: np.exp(table["y"]))
    printed = str(sp.estimate(model_of("y ~ x + (x || g)", table, "lognormal")))
    assert "Levels: 12 of g." in printed
    assert "Laplace" not in printed


def test_likelihood_ratios_take_the_right_fits_and_laws():
    table = schools(0.4, 0.4)
    formulas = ["x + (x | g)", "x + (x || g)", "x + (1 | g)", "1 + (1 | g)", "x"]
    correlated, separate, intercepts, flat, plain = (model_of(f"y ~ {f}", table) for f in formulas)

    fixed = sp.lr_test(sp.estimate(intercepts), sp.estimate(flat))
    by_ml = [sp.estimate(each, reml=False).log_likelihood for each in (intercepts, flat)]
    assert fixed.statistic == pytest.approx(2 * (by_ml[0] - by_ml[1]))
    for larger, smaller, weights in [
        (intercepts, plain, {1: 0.5}),
        (correlated, intercepts, {1: 0.5, 2: 0.5}),
        (correlated, separate, {1: 1}),
        (separate, plain, {1: 0.5, 2: 0.25}),
    ]:
        test = sp.lr_test(larger, smaller)
        tails = [weight * stats.chi2.sf(test.statistic, df) for df, weight in weights.items()]
        assert test.pvalue == pytest.approx(sum(tails))
    rescaled = sp.lr_test(intercepts, model_of("y ~ I(100 * x)", table))
    assert rescaled.statistic == pytest.approx(sp.lr_test(intercepts, plain).statistic)
    with pytest.raises(ModelError, match="effects of h are not in model1"):
        sp.lr_test(correlated, model_of("y ~ x + (1 | h)", table))


def test_the_parametric_bootstrap_has_the_estimates_spread():
    model = model_of("y ~ x + (1 | g)")
    result, fit = sp.bootstrap(model, resamples=200, seed=1), sp.estimate(model)
    assert (result.attrs["scheme"], result.attrs["failed"]) == ("parametric", 0)
    errors = [*fit.table["se"], *fit.group_table["se"]]
    assert_allclose(sp.summary(result)["se"][:4], errors, rtol=4 / np.sqrt(2 * 200))
    for group_effects in ("fitted", "zero"):
        found = [sp.means(each, group_effects=group_effects).table["se"] for each in (result, fit)]
        assert_allclose(*found, rtol=4 / np.sqrt(2 * 200))


def test_a_group_that_is_drawn_twice_counts_twice():
    """With two groups, each resample is the data, or two copies of one group, with no variance."""
    table = schools(5, groups=2)
    model = model_of("y ~ 1 + (1 | g)", table)
    result = sp.bootstrap(model, resamples=30, cluster="g", seed=0)
    sds = result["bootstrap"]["g_sd"].values.ravel()
    assert result.attrs["failed"] == 0
    assert 0 < (sds == 0).sum() < 30
    assert_allclose(sds[sds > 0], sp.estimate(model).group_sd.item(), rtol=0.02)
    copies = result["bootstrap"]["sigma"].values.ravel()[sds == 0]
    alone = table.groupby("g")["y"].std().to_numpy() * np.sqrt(10 / 11)
    assert np.abs(copies[:, None] / alone - 1).min(axis=1).max() < 0.01


def test_a_crossed_factor_that_is_not_resampled_is_named():
    with pytest.warns(ModelWarning, match="groups of h run across"):
        sp.bootstrap(model_of("y ~ x + (1 | g) + (1 | h)"), resamples=5, cluster="g", seed=0)


def test_effects_and_predictions_agree_with_the_table():
    fit = sp.estimate(model_of("y ~ x + (x | g)", schools(1, 0.5)))
    columns = ["estimate", "se", "lower", "upper"]
    slope = sp.effects(fit, "x", group_effects="zero").table
    assert_allclose(slope.iloc[0], fit.table.loc["x", columns], rtol=1e-5)
    typical = fit.predict({"x": [0]}, group_effects="zero")
    assert_allclose(typical.iloc[0], fit.table.loc["Intercept", columns])
    unseen = fit.predict({"x": [0], "g": [99]})
    assert_allclose(unseen["se"], np.hypot(typical["se"], fit.group_sd["g", "Intercept"]))
    own = sp.means(fit, at={"x": [1], "g": [3]}).table[["estimate", "se"]]
    assert_allclose(own, fit.predict({"x": [1], "g": [3]})[["estimate", "se"]], rtol=1e-5)


def test_compare_shows_the_profile_interval_under_the_posteriors_name():
    model = model_of("y ~ x + (x | g)", schools(1, 0.5))
    intervals = sp.compare(model, ["mle"], seed=0).intervals.xs("mle", level="method")
    own = sp.estimate(model).group_table[["lower", "upper"]]
    assert_allclose(intervals.loc[own.index, ["lower", "upper"]].astype(float), own)


def test_the_command_line(tmp_path, capsys):
    schools().to_csv(path := tmp_path / "schools.csv", index=False)
    arguments = [str(path), "--formula", "y ~ x + (1 | g)", "--json"]
    main(["estimate", *arguments, "--no-reml", "--out", str(tmp_path)])
    expected = sp.estimate(model_of("y ~ x + (1 | g)"), reml=False).group_sd.item()
    found = json.loads(capsys.readouterr().out)["table"]["g_sd[Intercept]"]["estimate"]
    assert found == pytest.approx(expected)
    assert sp.load(tmp_path / "estimate.nc")["group_effects"]["g_effect"].shape == (12, 1)
    main(["bootstrap", *arguments, "--cluster", "g", "--resamples", "40", "--seed", "1"])
    assert "g_sd[Intercept]" in json.loads(capsys.readouterr().out)["table"]


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x + (1 | one)", {}, "single level"),
        ("y ~ x + (1 | row)", {}, "an effect for each row"),
        ("y ~ C(g) + (1 | g)", {}, "already give each level of g its own Intercept"),
        ("y ~ x + (1 | g) + (1 | same)", {}, "same groups"),
        ("y ~ arm + (arm | g)", {}, "vary too little within"),
        ("arm ~ x + (1 | g)", {}, "fit the responses exactly"),
        ("y ~ x + (1 | g)", {"cov": "HC3"}, "without group effects"),
        ("y ~ x + (1 | g)", {"reml": "yes"}, "reml must be"),
        ("y ~ x + (1 | g)", {"nodes": 0}, "nodes"),
        ("y ~ x", {"reml": True}, "needs group effects"),
    ],
)
def test_refusals_name_the_cause(formula, options, message):
    table = schools().assign(one=1, row=range(72))
    table = table.assign(same=table["g"] + 5, arm=table["g"] % 2)
    with pytest.raises(ModelError, match=message):
        sp.estimate(model_of(formula, table), **options)


def test_methods_that_would_ignore_the_groups_are_refused():
    with pytest.raises(ModelError, match="needs a single group effect"):
        sp.estimate(model_of("count ~ x + (x | g)", None, "poisson"), nodes=9)
    with pytest.raises(ModelError, match="would ignore the model's group effects"):
        sp.bootstrap(model_of("y ~ x + (1 | g)"), scheme="pairs")
    with pytest.raises(ModelError, match="Survey weights"):
        sp.estimate(model_of("y ~ x + (1 | g)", schools().assign(w=2), survey_weights="w"))


def test_overdispersion_is_noted_only_beyond_the_group_effects():
    table = schools()
    assert "vary" not in str(sp.estimate(model_of("count ~ x + (1 | g)", table, "poisson")))
    wider = model_of("count ~ x + (1 | g)", table.assign(count=5 * table["count"]), "poisson")
    assert str(sp.estimate(wider)).endswith("Use family='negative_binomial'.")


def test_rows_without_trials_change_nothing():
    table = schools().assign(n=lambda rows: 30 * (rows["g"] != 3), k=lambda rows: rows["count"])
    table["k"] = table["k"].clip(upper=table["n"])
    whole, used = (
        sp.estimate(model_of("k ~ x + (1 | g)", rows, "binomial", trials="n"))
        for rows in (table, table[table["n"] > 0])
    )
    assert_allclose(whole.group_sd, used.group_sd, rtol=1e-5)
    assert whole.group_effects["g"].loc[3].item() == 0
