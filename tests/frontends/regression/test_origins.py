"""Under default priors, slopes that vary don't depend on their predictor's origin or units."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from calibration_models import TABLE
from numpy.testing import assert_allclose
from posteriors import assert_moments, assert_same_posterior
from scipy import stats
from scipy.special import expit, logit

import srai_ppl as sp
from srai_ppl import Prior
from srai_ppl.densities.general import general_density
from srai_ppl.densities.pymc.starts import dispersed
from srai_ppl.results.tree import dataset, tree

pytestmark = pytest.mark.filterwarnings("error")

SLOPES = "y ~ x + (1 + x | g)"
ORIGIN = 2005


def panel(levels=12):
    rng = np.random.default_rng(5)
    g, x = np.arange(levels).repeat(11), np.tile(np.arange(-5.0, 6), levels)
    effects = rng.multivariate_normal([0, 0], [[1, 0.12], [0.12, 0.09]], levels)
    y = 0.2 * x + effects[g, 0] + effects[g, 1] * x + rng.normal(size=len(x))
    z, f = rng.normal(size=len(x)), rng.choice(["a", "b", "c"], len(x))
    return pd.DataFrame({"g": g, "x": x, "y": y, "z": z, "f": f})


def far(data, unit=1):
    return data.assign(x=(data["x"] + ORIGIN) * unit)


def conclusions(fit, origin=0, unit=1):
    """In the terms of the centred x."""
    found = {name: np.asarray(value) for name, value in fit["posterior"].items()}
    back, sds = np.array([[1, origin * unit], [0, unit]]), found["g_sd"]
    covariance = back @ (sds[..., None] * found["g_corr"] * sds[..., None, :]) @ back.T
    sds = np.sqrt(np.einsum("...ii->...i", covariance))
    return {
        "slope": found["beta"][..., 1] * unit,
        "log sd of levels": np.log(sds[..., 0]),
        "log sd of slopes": np.log(sds[..., 1]),
        "correlation": covariance[..., 0, 1] / sds.prod(axis=-1),
        "first level": found["g_effect"][..., 0, :] @ back[0],
    }


def assert_alike(*draws):
    assert_same_posterior(*(tree({"posterior": dataset(each, {}, {})}, {}) for each in draws))


@pytest.mark.parametrize(
    ("family", "method"),
    [
        *[("gaussian", name) for name in ("auto", "gibbs", "laplace", "vi", "importance")],
        *[("bernoulli", name) for name in ("auto", "gibbs")],
    ],
)
@pytest.mark.filterwarnings("ignore::srai_ppl.errors.ConvergenceWarning")
def test_a_change_of_origin_and_units_changes_no_conclusion(family, method):
    data = panel() if family == "gaussian" else panel().assign(y=lambda t: t["y"] > 0)
    near = conclusions(sp.fit(sp.Regression(SLOPES, data, family), method, seed=1))
    moved = sp.fit(sp.Regression(SLOPES, far(data, 12), family), method, seed=1)
    assert_alike(conclusions(moved, ORIGIN, 12), near)


@pytest.mark.parametrize(
    "terms", ["x", "x + I(x^2)", "x * z", "z + x", "f * x", "0 + f + x"], ids=str
)
def test_the_marginal_of_the_scales_is_the_same_from_any_origin(terms):
    heights = []
    for data in (panel(), far(panel())):
        marginal = sp.Regression(f"y ~ 1 + ({terms} | g)", data).density.collapsed()
        points = np.random.default_rng(1).normal(-1, 0.5, (3, marginal.size))
        heights.append(marginal.log_density(points))
    assert_allclose(*heights, rtol=1e-7)


def test_the_order_of_unrelated_terms_does_not_change_their_priors():
    data = far(panel()).assign(z=lambda t: t["z"] + t["x"])
    first, second = (
        sp.Regression(f"y ~ ({t} | g)", data).specification.priors for t in ("x + z", "z + x")
    )
    swap = [0, 2, 1]
    assert_allclose(first.centrings[0], second.centrings[0][swap][:, swap])
    assert_allclose([p["sigma"] for p in first.sds[0]], [second.sds[0][k]["sigma"] for k in swap])


def test_frequency_weights_give_the_priors_of_repeated_rows():
    data = far(panel()).assign(w=lambda t: 1 + 3 * (t["x"] > ORIGIN))
    weighted = sp.Regression(SLOPES, data, frequency_weights="w")
    repeated = sp.Regression(SLOPES, data.loc[data.index.repeat(data["w"])])
    assert weighted.equations()[1:] == repeated.equations()[1:]


def test_many_groups_far_from_zero_agree_with_reml():
    data = panel(150)
    reml = smf.mixedlm("y ~ x", data, groups="g", re_formula="~x").fit()
    back = np.array([[1, -ORIGIN], [0, 1]])
    sds = np.sqrt((back @ reml.cov_re.to_numpy() @ back.T).diagonal())
    fit = sp.fit(sp.Regression(SLOPES, far(data)), seed=1)
    table, found = sp.summary(fit, "g_sd"), conclusions(fit, ORIGIN)
    assert (np.abs(table["mean"] - sds) < table["sd"] / 4).all()
    correlation = reml.cov_re.iloc[0, 1] / np.sqrt(np.diag(reml.cov_re).prod())
    assert abs(found["correlation"].mean() - correlation) < found["correlation"].std() / 3
    assert_moments(found["slope"], reml.params["x"])


def test_evidence_and_new_groups_are_the_same_from_any_origin():
    prior, new = {"beta": {"x": Prior("Normal")}}, pd.DataFrame({"x": [3.0], "g": [99]})
    models = [sp.Regression(SLOPES, data, prior=prior) for data in (panel(), far(panel()))]
    first, second = (sp.evidence(model, seed=1) for model in models)
    assert abs(first.log_value - second.log_value) < 4.5 * np.hypot(first.se, second.se) + 1e-6
    predicted = [
        sp.predict(sp.fit(model, seed=seed), rows, seed=seed)["predictions"]["y_mean"][..., 0]
        for seed, (model, rows) in enumerate(zip(models, (new, far(new)), strict=True))
    ]
    assert_alike(*({"y_mean": draws.values} for draws in predicted))


@pytest.mark.parametrize(("term", "edge"), [("Intercept", 600), ("x", 0.3)])
def test_a_hypothesis_about_a_spread_is_about_the_raw_columns(term, edge):
    model = sp.Regression(SLOPES, far(panel()), prior={"g_sd": {"x": Prior("HalfNormal")}})
    draws = sp.fit(model, seed=1)["posterior"], sp.simulate(model, draws=20_000, seed=1)["prior"]
    posterior, prior = (each["g_sd"].sel(g_term=term).values > edge for each in draws)
    factor = sp.bayes_test(model, {f"g_sd[{term}]": (None, edge)}, seed=1).bayes_factor
    assert_moments(posterior, expit(np.log(factor) + logit(prior.mean())))


def test_the_default_is_printed_and_drawn_on_the_centred_columns():
    model = sp.Regression(SLOPES, far(panel()))
    assert "g_centred_sd[Intercept] = sd(g_effect[g, Intercept] + 2005·g_effect[g, x])" in str(
        model
    )
    assert "g_centred_corr ~ LKJCorr(eta=1)" in str(model)
    drawn = model.density.draw_prior(np.random.default_rng(1), 2000)
    found = conclusions({"posterior": drawn}, ORIGIN)
    assert stats.kstest(found["correlation"], stats.uniform(-1, 2).cdf).pvalue > 1e-4
    levels = np.exp(found["log sd of levels"]) / panel()["y"].std(ddof=0)
    assert stats.kstest(2 * stats.t.cdf(levels, 4) - 1, "uniform").pvalue > 1e-4


@pytest.mark.parametrize(
    "prior", [{"g_sd": Prior("HalfNormal")}, {"g_corr": Prior("LKJCorr", eta=2)}]
)
def test_a_stated_prior_stays_on_the_raw_columns_with_a_caution(prior):
    model = sp.Regression(SLOPES, far(panel()), prior=prior)
    assert "g_centred" not in str(model)
    assert "center(x)" in model.density.cautions()[0]


def test_a_prior_on_the_slopes_spread_alone_holds_beside_the_centred_defaults():
    model = sp.Regression(SLOPES, far(panel()), prior={"g_sd": {"x": Prior("Exponential", lam=3)}})
    assert "g_centred_corr" in str(model)
    drawn = model.density.draw_prior(np.random.default_rng(1), 2000)["g_sd"][:, 1]
    assert stats.kstest(3 * drawn, "expon").pvalue > 1e-4


@pytest.mark.parametrize("effects", ["(1 + x || g)", "(0 + x | g)"])
def test_a_model_that_itself_depends_on_the_origin_says_so(effects):
    assert "fan out" in sp.Regression(f"y ~ x + {effects}", far(panel())).density.cautions()[0]
    assert not sp.Regression(f"y ~ x + {effects}", panel()).density.cautions()


def test_an_origin_beyond_the_reach_of_floats_still_fits_and_says_so():
    data = panel()
    with pytest.warns(Warning, match="within rounding"):
        fit = sp.fit(sp.Regression(SLOPES, data.assign(x=data["x"] + 1.7e9)), "gibbs", seed=1)
    near = sp.fit(sp.Regression(SLOPES, data), seed=1)
    assert_alike(*({"sd": f["posterior"]["g_sd"].values[..., 1]} for f in (fit, near)))


@pytest.mark.slow
def test_pymc_states_the_same_density_on_the_centred_variables():
    ours = sp.Regression("y ~ x + (x + z | g)", far(panel(4))).density
    theirs, rng = general_density(ours), np.random.default_rng(1)
    values = ours.constrain(ours.starts()[0] + rng.normal(0, 0.4, (1, ours.size)))
    free, natural = ours.layout.to_free(values), theirs.natural
    expected = sum(v.sum() for v in (ours.log_likelihood(values) | ours.log_prior(values)).values())
    log_jacobian = 3 * np.log(values["g_sd"] / free["g_centred_sd"]).sum()
    found = natural.totals.interpret(natural.data, natural.packing.join(free)[0])[0].sum()
    assert found + log_jacobian == pytest.approx(expected, rel=1e-7)

    start = {name: value[0] for name, value in values.items()}
    point = theirs.unconstrain(natural.packing.split(dispersed(theirs, rng, start)[None]))
    for name, value in theirs.constrain(point).items():
        assert_allclose(value, values[name], rtol=1e-6)


def test_true_values_rank_uniformly_under_the_centred_default():
    def build(y):
        data = TABLE.assign(x=TABLE["x"] + 4, y=y)
        model = sp.Regression(SLOPES, data, "bernoulli", prior=Prior("Normal", sigma=0.3))
        model._set(defaulted=())  # outside the Gaussian family these defaults don't depend on y
        return model

    result = sp.calibrate(build, np.arange(len(TABLE)) % 2, runs=40, seed=1)
    assert result.passed, result
