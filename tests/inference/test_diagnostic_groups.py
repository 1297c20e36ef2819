"""What ArviZ's diagnostics read from a fit: predictions, log priors and energies."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from posteriors import assert_moments
from scipy import stats

import srai_ppl as sp
from srai_ppl import Prior
from srai_ppl.densities.pymc.effects import group_effects

RNG = np.random.default_rng(0)
Y, COUNTS = RNG.normal(0, 10**0.5, 100), RNG.poisson(RNG.gamma(2, 3, 60))


@pytest.mark.parametrize(
    "build",
    [
        lambda: sp.Hierarchical(Y, "normal", sigma=1),
        lambda: sp.Hierarchical(np.minimum(COUNTS, 20), "binomial", trials=20),
        lambda: sp.Hierarchical(COUNTS, "poisson"),
        lambda: sp.Regression("y ~ 1 + (1 | row)", {"y": COUNTS, "row": range(60)}, "poisson"),
    ],
)
def test_leave_one_out_explains_nothing_of_rows_that_share_nothing(build, tmp_path):
    sp.save(sp.fit(build(), log_likelihood="marginal", seed=1), tmp_path / "fit.nc")
    fit = sp.predict(sp.load(tmp_path / "fit.nc"), seed=1)
    spread = float(fit["observed_data"]["y"].std())
    assert az.loo_metrics(fit, kind="rmse", round_to="none").mean == pytest.approx(spread, rel=0.05)


@pytest.mark.parametrize("template", [sp.Hierarchical, sp.EmpiricalBayes])
def test_a_marginal_prediction_knows_the_other_rows_of_its_unit(template):
    y = np.array([0.0, 2, 4, 10, 13, 16, 20, 21, 28])
    model = template(y, "normal", np.arange(9) // 3)
    fit = sp.predict(sp.fit(model, log_likelihood="marginal", seed=1), seed=1)
    known = model.hyperparameters if template is sp.EmpiricalBayes else fit["posterior"]
    mu, tau, sigma = (np.asarray(known[name]) for name in ("mu", "tau", "sigma"))
    precision = tau**-2 + 2 * sigma**-2
    mean, sd = (mu / tau**2 + 41 / sigma**2) / precision, np.sqrt(1 / precision + sigma**2)
    assert_moments((fit["posterior_predictive"]["y"].values[..., 8] - mean) / sd, 0, 1)


def test_weighted_rows_are_predicted_once_for_each_term_of_the_likelihood():
    data = {"x": [0, 1, 2, 3], "y": [0.0, 2.5, 3.5, 6.0], "w": [3, 1, 2, 4]}
    model = sp.Regression("y ~ x", data, prior="flat", frequency_weights="w")
    fit = sp.fit(model, log_likelihood=True, seed=1)
    checked = sp.predict(sp.predict(fit), seed=1)
    assert checked["observed_data"]["y"].values.tolist() == [*np.repeat(data["y"], data["w"])]
    assert checked["posterior_predictive"]["y"].shape == fit["log_likelihood"]["y"].shape
    line = np.polyfit(data["x"], data["y"], 1, w=np.sqrt(data["w"]))
    assert_moments(checked["posterior_predictive"]["y"][..., 3], line.sum())
    assert fit["observed_data"].sizes["obs"] == 4


def test_power_scaling_finds_a_conflict_only_where_there_is_one():
    groups = np.arange(200) % 40
    y = np.random.default_rng(1).normal(Y[groups], 3)

    def sensitivity(prior):
        fit = sp.fit(
            sp.Hierarchical(y, "normal", groups, prior), log_likelihood=True, log_prior=True, seed=1
        )
        return az.psense_summary(fit, var_names=["mu", "tau"])["prior"].max()

    assert sensitivity(None) < 0.05 < sensitivity({"tau": Prior("HalfNormal", sigma=0.5)})


def test_the_log_prior_of_a_regression_is_the_priors_as_stated():
    data = {"y": Y, "x": np.linspace(50, 60, 100), "g": np.arange(100) % 10}
    model = sp.Regression("y ~ x + (x | g)", data)
    fit = sp.fit(model, log_prior=True, seed=1).isel(draw=slice(5))
    assert set(fit["log_prior"].data_vars) == {"beta", "sigma", "g_centred_sd", "g_centred_corr"}
    eta, correlation = (
        model.specification.priors.lkj[0],
        fit["posterior"]["g_centred_corr"][..., 0, 1],
    )
    expected = stats.beta.logpdf(correlation, eta, eta, loc=-1, scale=2)
    np.testing.assert_allclose(fit["log_prior"]["g_centred_corr"], expected, atol=1e-9)


def test_the_effects_of_a_pymc_model_are_told_from_its_priors():
    index, x = np.arange(100) % 4, np.linspace(0, 1, 100)
    with pm.Model() as model:
        mu, tau, sigma = pm.Normal("mu"), pm.HalfNormal("tau"), pm.HalfNormal("sigma")
        centred = pm.Normal("centred", mu, pm.HalfNormal("spread"), shape=4)
        scaled = pm.Deterministic("scaled", tau * pm.Normal("z", shape=4))
        root = pm.LKJCholeskyCov("root", n=2, eta=1, sd_dist=pm.HalfNormal.dist())[0]
        pairs = (root @ pm.Normal("pairs", shape=(2, 4))).T
        sums = tau * pm.ZeroSumNormal("sums", shape=4)[index]
        slopes = np.column_stack([x, x**2]) @ pm.Normal("slopes", 0, 2 * sigma, shape=2)
        decay = pm.Normal("starts", shape=4)[index] * pm.math.exp(-pm.HalfNormal("rate") * x)
        effects = (centred + scaled)[index] + pairs[index, 1] * x + sums
        pm.Normal("y", effects + slopes + decay, sigma, observed=Y)
    assert group_effects(model) == ("centred", "z", "pairs", "sums")


@pytest.mark.filterwarnings("ignore::srai_ppl.errors.ConvergenceWarning")
@pytest.mark.parametrize("method", ["nuts", "pymc"])
def test_thinning_leaves_the_energies_successive(method):
    with pm.Model() as model:
        pm.StudentT("x", nu=3)
    every, thinned = (
        sp.fit(model, method, draws, 1, tune=100, thin=thin, target_accept=0.8, seed=1)
        for draws, thin in [(200, 1), (40, 5)]
    )
    np.testing.assert_array_equal(thinned["posterior"]["x"], every["posterior"]["x"][:, 4::5])
    energies = every["sample_stats"]["energy"][:, :40]
    np.testing.assert_array_equal(thinned["sample_stats"]["energy"], energies)
