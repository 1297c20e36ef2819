"""Regression posteriors that are known in closed form or by quadrature."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from posteriors import assert_converged, assert_moments, assert_same_posterior
from reference import load_case
from regression_tables import regression_table
from scipy import stats

import srai_ppl as sp
from srai_ppl import Prior

pytestmark = pytest.mark.filterwarnings("error::srai_ppl.errors.ConvergenceWarning")

SEPARATED = {"x": [0, 0, 0, 0, 0, 1, 1, 1], "y": [0, 1, 0, 1, 0, 1, 1, 1]}
WEIGHTED = pd.DataFrame(
    {"x": [1, 2, 3, 4, 5], "y": [1.2, 1.9, 3.4, 3.8, 5.3], "w": [1, 3, 2, 1, 3]}
)


def beta(fit, term):
    return fit["posterior"]["beta"].sel(term=term).values


@pytest.mark.parametrize("method", ["exact", "metropolis", "gibbs"])
def test_the_flat_prior_gives_least_squares_t_intervals(method):
    formula, data = regression_table("gaussian", 14, 2)
    ols = smf.ols(formula, data).fit()
    fit = sp.fit(sp.Regression(formula, data, prior="flat"), method, seed=1)
    for term in ols.params.index:
        exact = stats.t(ols.df_resid, ols.params[term], ols.bse[term])
        assert_moments(exact.cdf(beta(fit, term)), 0.5, np.sqrt(1 / 12))


def test_the_conjugate_prior_gives_the_known_posterior_and_evidence():
    case, data = load_case("marginal_radiata_pine")
    prior = Prior("NormalInverseGamma", mu=[3000, 185], precision=[0.06, 6], alpha=3, beta=180000)
    for formula, known in zip(case["model"]["formulas"], case["expected"]["models"], strict=True):
        model = sp.Regression(formula, data, prior=prior)
        assert model.density.exact().log_evidence == pytest.approx(
            known["log_marginal_likelihood"], rel=1e-9
        )
        fit = sp.fit(model, seed=1)
        assert fit.attrs["method"] == "exact"
        for k, term in enumerate(known["terms"]):
            assert_moments(beta(fit, term), known["posterior_mean"][k], known["posterior_sd"][k])


def test_zellners_prior_shrinks_slopes_by_g_over_one_plus_g():
    formula, data = regression_table("gaussian", 30, 2)
    fit = sp.fit(sp.Regression(formula, data, prior=Prior("Zellner", g=3)), "exact", seed=1)
    assert_moments(beta(fit, "x1"), 0.75 * smf.ols(formula, data).fit().params["x1"])


def test_an_ill_conditioned_design_keeps_its_digits():
    case, data = load_case("nist_filip")
    fit = sp.fit(sp.Regression(case["model"]["formula"], data, prior="flat"), seed=1)
    known = case["expected"]
    for term, coefficient, error in zip(known["terms"], known["coef"], known["se"], strict=True):
        assert_moments(beta(fit, term), coefficient, error * np.sqrt(71 / 69))


@pytest.mark.parametrize("method", ["auto", "gibbs"])
def test_separation_under_a_proper_prior(method):
    model = sp.Regression("y ~ x", SEPARATED, "bernoulli", prior=Prior("Normal", sigma=2.5))
    fit = sp.fit(model, method, seed=1)
    assert_moments(beta(fit, "Intercept"), -0.0670)
    assert_moments(beta(fit, "x"), 2.6106, 1.6776)


@pytest.mark.parametrize(
    ("family", "y"),
    [
        ("bernoulli", SEPARATED["y"]),
        ("poisson", [1, 3, 0, 2, 1, 0, 0, 0]),
        ("ordinal", [0, 1, 2, 1, 0, 2, 2, 2]),
    ],
)
@pytest.mark.parametrize("prior", ["flat", {"beta": {"x": "flat"}}])
def test_separation_under_a_flat_prior_is_named(family, y, prior):
    with pytest.raises(sp.ModelError, match="Separation: x predicts"):
        sp.fit(sp.Regression("y ~ x", SEPARATED | {"y": y}, family, prior=prior))


def test_collinear_columns_are_named_and_refused_under_a_flat_prior():
    u = np.repeat([1, 0], 3)
    data = {"u": u, "v": 1 - u, "y": [10.2, 9.8, 10.3, 10.1, 9.7, 10.2]}
    with pytest.raises(sp.ModelError, match="v is collinear with Intercept, u"):
        sp.fit(sp.Regression("y ~ u + v", data, prior="flat"))
    with pytest.warns(sp.ModelWarning, match="collinear"):
        fit = sp.fit(sp.Regression("y ~ u + v", data), seed=1)
    assert_converged(beta(fit, "u") - beta(fit, "v"))


@pytest.mark.parametrize(
    ("role", "error", "freedom"),
    [("precision_weights", 0.085323, 3), ("frequency_weights", 0.052249, 8)],
)
def test_each_kind_of_weight_has_its_own_variance(role, error, freedom):
    weightless = pd.DataFrame({"x": [6, 7], "y": [9, 9], "w": [0, 0]})
    fits = [
        sp.fit(sp.Regression("y ~ x", data, prior="flat", **{role: "w"}), seed=1)
        for data in (WEIGHTED, pd.concat([WEIGHTED, weightless]))
    ]
    assert_moments(stats.t(freedom, 1.062245, error).cdf(beta(fits[0], "x")), 0.5, np.sqrt(1 / 12))
    assert np.array_equal(beta(fits[0], "x"), beta(fits[1], "x"))


@pytest.mark.parametrize("family", ["gaussian", "poisson", "negative_binomial", "ordinal"])
def test_frequency_weights_are_repeated_rows(family):
    formula, data = regression_table(family, 40, 1, groups=[5])
    data["w"] = 1 + np.arange(40) % 3
    prior = {"g0_sd": Prior("HalfNormal")}
    weighted = sp.Regression(formula, data, family, prior=prior, frequency_weights="w").density
    repeated = sp.Regression(
        formula, data.loc[data.index.repeat(data["w"])], family, prior=prior
    ).density
    values = weighted.constrain(np.random.default_rng(0).normal(size=(3, weighted.size)) / 2)
    for part in ("log_likelihood", "log_prior"):
        for name, value in getattr(weighted, part)(values).items():
            np.testing.assert_allclose(value, getattr(repeated, part)(values)[name], rtol=1e-7)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (WEIGHTED.assign(w=WEIGHTED["w"] / 10), {"frequency_weights": "w"}, "whole numbers"),
        (WEIGHTED, {"survey_weights": "w"}, "estimate"),
        (WEIGHTED, {"family": "poisson"}, "1.2"),
        (WEIGHTED, {"family": "binomial"}, "trials="),
        (WEIGHTED.assign(y=2), {"family": "binomial", "trials": "w"}, "must not exceed w"),
        (WEIGHTED, {"exposure": "w"}, "poisson"),
        (WEIGHTED, {"link": "logit"}, "identity"),
        (WEIGHTED, {"prior": {"sigma": Prior("Normal")}}, "HalfNormal"),
        (WEIGHTED, {"prior": {"beta": {"z": Prior("Normal")}}}, "Intercept"),
        (WEIGHTED, {"prior": Prior("Normal", mu=[1, 2, 3])}, "2 element"),
        (WEIGHTED[:2], {"prior": "flat"}, "improper"),
    ],
)
def test_a_mistake_is_named(data, options, message):
    with pytest.raises(ValueError, match=message):
        sp.fit(sp.Regression("y ~ x", data, **options))


def test_a_grouping_with_one_level_is_pointed_out():
    with pytest.warns(sp.ModelWarning, match="g has one level"):
        sp.fit(sp.Regression("y ~ x + (1 | g)", WEIGHTED.assign(g="a")), seed=1)


def test_an_improper_group_prior_is_refused():
    formula, data = regression_table("gaussian", 40, 1, groups=[5])
    with pytest.raises(sp.ModelError, match="g0_sd"):
        sp.fit(sp.Regression(formula, data, prior={"g0_sd": Prior("LogFlat")}))


@pytest.mark.parametrize("family", ["gaussian", "bernoulli", "ordinal"])
@pytest.mark.parametrize("groups", [[], [8]])
def test_defaults_ignore_units_and_origins(family, groups):
    formula, data = regression_table(family, 200, 2, groups=groups)
    stretch = 1e6 if family == "gaussian" else 1
    moved = data.assign(
        x0=data["x0"] * 1e-8,
        x1=(data["x1"] + 1e6) * 1e8,
        y=(data["y"] + 1e3 * (stretch > 1)) * stretch,
    )
    first, second = (sp.fit(sp.Regression(formula, d, family), seed=1) for d in (data, moved))
    slopes = [
        {"posterior": fit["posterior"].to_dataset()[["beta"]].sel(term=["x0", "x1"]) * units}
        for fit, units in ((first, 1), (second, np.array([1e-8, 1e8]) / stretch))
    ]
    assert_same_posterior(*slopes)


def test_defaults_let_a_polynomial_far_from_zero_through():
    rng, year = np.random.default_rng(0), np.arange(1990.0, 2020)
    data = pd.DataFrame({"year": year, "y": (year - 2005) ** 2 + rng.normal(size=30)})
    fit = sp.fit(sp.Regression("y ~ year + I(year^2)", data), seed=1)
    assert_moments(beta(fit, "I(year^2)"), np.polyfit(year - 2005, data["y"], 2)[0])


@pytest.mark.parametrize("method", ["auto", "gibbs"])
def test_where_prior_and_data_conflict_the_heavier_mode_is_found(method):
    rng, groups = np.random.default_rng(0), np.arange(120) % 30
    y = 100 + rng.normal(size=30)[groups] + rng.normal(size=120)
    prior = {"beta": Prior("Normal", sigma=5), "g_sd": Prior("HalfCauchy", beta=5)}
    with pytest.warns(sp.ModelWarning, match="conflict"):
        fit = sp.fit(
            sp.Regression("y ~ 1 + (1 | g)", {"y": y, "g": groups}, prior=prior), method, seed=1
        )
    sds, means = np.geomspace(0.1, 1000, 2000), np.bincount(groups, y) / 4
    log_density = np.log(sds) + stats.halfcauchy.logpdf(sds, scale=5)
    log_density += [
        stats.multivariate_normal.logpdf(means, cov=25 + (sd**2 + 0.25) * np.eye(30)) for sd in sds
    ]
    expected = np.average(sds, weights=np.exp(log_density - log_density.max()))
    assert expected > 80
    assert_moments(fit["posterior"]["g_sd"].values[..., 0], expected)


def test_an_exact_fit_gives_its_limit_and_says_so():
    with pytest.warns(sp.ModelWarning, match="exactly"):
        fit = sp.fit(
            sp.Regression("y ~ I(x^2)", {"x": [1, 2, 3, 4, 5], "y": [2, 5, 10, 17, 26]}), seed=1
        )
    np.testing.assert_allclose(
        fit["posterior"]["beta"].median(("chain", "draw")), [1, 1], rtol=1e-9
    )


def test_a_template_prints_its_priors_and_cannot_change():
    model = sp.Regression(
        "y ~ x", WEIGHTED, prior={"sigma": Prior("Gamma", alpha=2, beta=1, on="precision")}
    )
    assert "beta[Intercept] + 3·beta[x] ~ Normal(mu=3.12," in str(model)
    assert "1/sigma² ~ Gamma(alpha=2, beta=1)" in str(model)
    assert r"\beta" in model._repr_latex_()
    with pytest.raises(AttributeError):
        model.formula = "y ~ 1"
