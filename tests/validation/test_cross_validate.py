import json
from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logsumexp

import srai_ppl as sp
from srai_ppl.densities.linear.effects import Effects
from srai_ppl.frontends.base import data_groups
from srai_ppl.frontends.restored import restored_model
from srai_ppl.results.tree import dataset, tree
from srai_ppl.validation.folds import Folds
from srai_ppl.validation.leave_out import LeaveOut
from srai_ppl.validation.reading import scorer_of

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")

CONJUGATE = sp.Prior("NormalInverseGamma", mu=0, precision=0.01, alpha=1, beta=1)
STATED = {
    "beta": sp.Prior("Normal", mu=0, sigma=2),
    "g_sd": sp.Prior("HalfNormal", sigma=1),
}


@cache
def table():
    rng = np.random.default_rng(3)
    x, g = rng.normal(size=48), np.repeat(np.arange(8), 6)
    eta = 0.5 + 0.6 * x + rng.normal(0, 0.8, 8)[g]
    y = np.exp(eta + rng.normal(0, 0.4, 48))
    columns = {"x": x, "g": np.array(list("abcdefgh"))[g], "y": y, "n": rng.integers(1, 4, 48)}
    columns |= {"count": rng.poisson(np.exp(eta)), "yes": rng.random(48) < expit(eta)}
    columns |= {"grade": np.digitize(y, [1, 2.5]), "late": y > 5, "plot": np.arange(48) // 3}
    return pd.DataFrame(columns).assign(spent=lambda t: t.y * t.yes, tries=lambda t: t["count"] + 2)


def elpds(result, name="model"):
    return result.pointwise.loc[name, "elpd"].to_numpy()


def student_predictive(X, y, row):
    """log p(y[row] | the other rows) under `CONJUGATE`."""
    rest, seen = np.delete(X, row, axis=0), np.delete(y, row)
    covariance = np.linalg.inv(0.01 * np.eye(X.shape[1]) + rest.T @ rest)
    mean, shape = covariance @ rest.T @ seen, 1 + len(seen) / 2
    rate = 1 + (seen @ seen - seen @ rest @ mean) / 2
    scale = np.sqrt(rate / shape * (1 + X[row] @ covariance @ X[row]))
    return stats.t.logpdf(y[row], 2 * shape, X[row] @ mean, scale)


@pytest.mark.parametrize("outlier", [12, 500])
def test_it_equals_exact_leave_one_out_where_reweighting_alone_fails(outlier, tmp_path):
    rng = np.random.default_rng(0)
    x = np.append(rng.normal(size=19), 3)
    y = x + rng.normal(size=20) + outlier * (np.arange(20) == 19)
    exact = np.array([student_predictive(np.c_[np.ones(20), x], y, row) for row in range(20)])
    fit = sp.fit(sp.Regression("y ~ x", {"x": x, "y": y}, prior=CONJUGATE), seed=1)
    with pytest.warns(sp.ConvergenceWarning, match="such as row 19"):
        assert elpds(sp.cross_validate(fit, max_refits=0))[19] > exact[19] + 2
    found = sp.cross_validate(sp.load(sp.save(fit, tmp_path / "fit.nc")), seed=1)
    np.testing.assert_allclose(elpds(found), exact, atol=0.15)
    total = found.table.loc["model"]
    assert total["refits"] >= 1 and total["elpd"] == pytest.approx(exact.sum(), abs=0.3)
    assert total["se"] == pytest.approx(np.sqrt(20) * exact.std(ddof=1), rel=0.02)


@pytest.mark.parametrize(("response", "family"), [("log(y)", "gaussian"), ("count", "poisson")])
def test_whole_groups_equal_brute_force(response, family):
    data, rng = table(), np.random.default_rng(0)
    prior = STATED | ({"sigma": STATED["g_sd"]} if family == "gaussian" else {})

    def model(rows):
        return sp.Regression(f"{response} ~ x + (1 | g)", rows, family, prior=prior)

    expected = []
    for _, own in data.groupby("g"):
        draws = sp.fit(model(data.drop(own.index)), seed=1)["posterior"].to_dataset()
        draws = {name: v.values.reshape(4000, -1, 1) for name, v in draws.items()}
        eta = draws["beta"][:, :1] + draws["beta"][:, 1:] * own.x.values
        eta = eta + draws["g_sd"] * rng.normal(size=(4000, 20, 1))
        if family == "gaussian":
            terms = stats.lognorm.logpdf(own.y, draws["sigma"], scale=np.exp(eta))
        else:
            terms = stats.poisson.logpmf(own["count"], np.exp(eta))
        expected.append(logsumexp(terms.sum(axis=2)) - np.log(80_000))
    found = sp.cross_validate(sp.fit(model(data), seed=1), by="g", seed=1)
    np.testing.assert_allclose(elpds(found), expected, atol=0.15)


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y ~ x + (1 + x | g)", "gamma"),
        ("log(y) ~ x + (1 | g) + (1 | plot)", "gaussian"),
        ("yes ~ x + (1 | g) + (1 | plot) + (1 | n)", "bernoulli"),
        (["log(y) ~ x + (1 | g)", "sigma ~ (1 | g)"], "gaussian"),
    ],
)
def test_a_new_group_is_averaged_over_its_effects(formula, family):
    model, rng = sp.Regression(formula, table(), family), np.random.default_rng(0)
    density, count = model.density, 40_000
    point = density.constrain(density.starts()[:1])
    point = {name: np.full_like(v, 0.5) if "_sd" in name else v for name, v in point.items()}
    fit = tree(
        {
            "posterior": dataset(
                {k: v[None] for k, v in point.items()}, model.layout.dims, model.layout.coords
            ),
            **data_groups(model.layout),
        }
    )
    folds = Folds.of_groups(np.repeat(np.arange(8), 6), np.ones(48))
    found = scorer_of(fit, model).left_out(folds)(point)[0]
    many = {name: v.repeat(count, axis=0) for name, v in point.items()}
    for name in (name for name in many if name.endswith("_effect") and name != "n_effect"):
        effects = Effects.read(point, name.removesuffix("_effect"))
        many[name] = rng.normal(size=many[name].shape) @ effects.covariance_roots.mT
    totals = density.log_likelihood(many)["y"].reshape(count, 8, 6).sum(axis=2)
    ratios = np.exp(totals - found)
    assert (np.abs(ratios.mean(axis=0) - 1) < 4 * ratios.std(axis=0) / count**0.5 + 0.01).all()


def test_a_transformed_response_is_scored_on_its_own_scale():
    rivals = {
        "lognormal": sp.Regression("y ~ x", table(), "lognormal"),
        "log": sp.Regression("log(y) ~ x", table()),
        "log10": sp.Regression("I(-log10(y)) ~ x", table()),
        "plain": sp.Regression("y ~ x", table()),
    }
    found = sp.cross_validate({k: sp.fit(v, seed=1) for k, v in rivals.items()}, seed=1)
    for name in ("log", "log10"):
        np.testing.assert_allclose(elpds(found, name), elpds(found, "lognormal"), atol=0.06)
    assert found.table.index[-1] == "plain" and "on the scale of y" in str(found)
    gaps = elpds(found, "plain") - elpds(found, found.table.index[0])
    expected = [gaps.sum(), np.sqrt(48) * gaps.std(ddof=1)]
    np.testing.assert_allclose(found.table.loc["plain", ["difference", "difference_se"]], expected)
    figure = found.plot()
    plt.close(figure)
    assert figure.axes[0].get_yticklabels()[-1].get_text() == "plain"


@pytest.mark.parametrize("by", [None, "g"])
def test_a_frequency_weight_stands_for_repeated_rows(by):
    data = table().assign(count=lambda t: t["count"].where(t.index > 0, 25))
    weighted = sp.Regression("count ~ x + (1 | g)", data, "poisson", frequency_weights="n")
    repeated = sp.Regression("count ~ x + (1 | g)", data.loc[data.index.repeat(data.n)], "poisson")
    one, two = (sp.cross_validate(m, by, seed=1).table.iloc[0] for m in (weighted, repeated))
    np.testing.assert_allclose(one[["elpd", "se"]], two[["elpd", "se"]], atol=1)


@pytest.mark.parametrize(
    ("other", "error", "words"),
    [
        (lambda t: sp.Regression("spent ~ x", t[1:]), sp.DataError, "48 and 47 rows"),
        (lambda t: sp.Regression("spent ~ x", t[::-1]), sp.DataError, "values of spent differ"),
        (lambda t: sp.Regression("x ~ 1", t), sp.DataError, "share no scale"),
        (
            lambda t: sp.Regression("spent ~ x", t, "hurdle_lognormal"),
            sp.ModelError,
            "'b' gives the response a probability and 'a' gives it a density",
        ),
        (lambda t: "spent ~ x", sp.ModelError, "'b' is of type str"),
    ],
)
def test_models_that_share_no_scale_are_refused_by_name(other, error, words):
    with pytest.raises(error, match=words) as caught:
        sp.cross_validate({"a": sp.Regression("spent ~ x", table()), "b": other(table())})
    assert "'b'" in str(caught.value)


def regression(formula, family="gaussian", **options):
    return lambda t: sp.Regression(formula, t, family, **options)


MODELS = {
    "bases": regression("log(y) ~ ns(x, df=2) + C(n) + (1 + x | g)", prior={"slopes": "flat"}),
    "mean": regression("y ~ 1", precision_weights="n"),
    "weights": regression("count ~ x", "poisson", frequency_weights="n", exposure="y"),
    "cbind": regression("cbind(count, n) ~ x", "binomial"),
    "conjugate": lambda t: sp.Conjugate(t.y, "normal", t.g),
    "hierarchy": lambda t: sp.Hierarchical(t.x, "normal", t.g, {"tau": STATED["g_sd"]}),
    "units": lambda t: sp.Hierarchical(t["count"], "binomial", trials=t.tries),
    "rates": lambda t: sp.Hierarchical(t["count"], "poisson", t.g, exposure=t.n),
}
SLOW_MODELS = {
    "smooth": regression("y ~ s(x, k=5)", "gamma"),
    "ordinal": regression("grade ~ x", "ordinal"),
    "categorical": regression("grade ~ x + (1 | g)", "categorical"),
    "multinomial": regression("cbind(count, n, tries) ~ x", "multinomial"),
    "sigma": regression(["y ~ x", "sigma ~ x"], "lognormal"),
    "censored": regression("y ~ x", "weibull", censored="late"),
    "meta": regression("x ~ 1 + (1 | g)", sigma="y"),
    "horseshoe": regression("log(y) ~ x + n + count", prior=sp.Prior("Horseshoe")),
    "shares": lambda t: sp.Conjugate(t[["count", "n"]], "multinomial", t.g),
}
EVERY_MODEL = [
    *(pytest.param(build, id=name) for name, build in MODELS.items()),
    *(pytest.param(build, id=name, marks=pytest.mark.slow) for name, build in SLOW_MODELS.items()),
]


@pytest.mark.filterwarnings("ignore::srai_ppl.ModelWarning")
@pytest.mark.parametrize("build", EVERY_MODEL)
def test_a_saved_fit_gives_its_log_likelihood_its_model_and_its_refits(build, tmp_path):
    model = build(table())
    direct = sp.fit(model, log_likelihood=True, seed=1)
    saved = sp.load(sp.save(direct.drop_nodes("log_likelihood"), tmp_path / "fit.nc"))
    added = sp.log_likelihood(saved)["log_likelihood"]["y"]
    assert added.dims == direct["log_likelihood"]["y"].dims and "log_likelihood" not in saved
    np.testing.assert_allclose(added, direct["log_likelihood"]["y"], rtol=1e-8, atol=1e-8)
    assert restored_model(saved).equations() == model.equations()

    scorer = scorer_of(saved)
    halves = Folds.of_groups(np.arange(48) // 6, scorer.response.weights)
    for folds in (Folds.singly(48), halves)[: 2 - isinstance(model, sp.Conjugate)]:
        found = LeaveOut(scorer, folds)
        code = found.table["pareto_k"].fillna(0).idxmin()
        exact = found._exactly(code, np.random.default_rng(0))
        assert exact == pytest.approx(found.table["elpd"][code], abs=0.15)


def test_a_refit_keeps_the_priors_and_bases_in_force():
    model = sp.Regression("y ~ ns(x, df=3) + (1 | g)", table())
    other = model._with_frequencies((table().g != "a").to_numpy(float))
    assert other.equations() == [line.replace("8 levels", "7 levels") for line in model.equations()]
    np.testing.assert_array_equal(other.design.X, model.design.X[6:])


def test_a_fit_without_its_priors_says_that_it_needs_its_model():
    model = sp.Regression("y ~ x", {"x": [1, 2, 3, 4, 5, 20], "y": [1, 3, 2, 5, 4, -20]})
    fit = sp.fit(model, seed=1)
    declaration = json.loads(fit.attrs["model"])
    del declaration["priors"]
    fit.attrs["model"] = json.dumps(declaration)
    with pytest.warns(sp.ConvergenceWarning, match="saved without its priors"):
        sp.cross_validate(fit)
    assert sp.cross_validate((model, fit), seed=1).table["refits"].item() >= 1


def test_units_are_scored_in_closed_form():
    y, prior = np.array([0, 3, 19]), sp.Prior("Beta", alpha=2, beta=3)
    found = sp.cross_validate(sp.Conjugate(y, "binomial", prior=prior, trials=20), seed=1)
    exact = stats.betabinom.logpmf(y, 20, 2 + y.sum() - y, 3 + 40 - y.sum() + y)
    np.testing.assert_allclose(elpds(found), exact, atol=0.15)
    apart = sp.Conjugate(y, "binomial", list("abc"), prior, trials=20)
    found = sp.cross_validate(apart, "unit", seed=1).pointwise.loc["model"].query("refitted")
    exact = pd.Series(stats.betabinom.logpmf(y, 20, 2, 3), list("abc"))
    assert len(found) and np.allclose(found["elpd"], exact[found.index])


def test_empirical_bayes_fits_its_prior_again_without_each_row():
    y = np.array([-3.0, 0.5, 2, 4, 9])
    found = sp.cross_validate(sp.fit(sp.EmpiricalBayes(y, "normal", sigma=1), seed=1))
    rests = [np.delete(y, row) for row in range(5)]
    exact = stats.norm.logpdf(y, np.mean(rests, axis=1), np.std(rests, axis=1))
    np.testing.assert_allclose(elpds(found), exact, atol=1e-2)


def test_a_hierarchy_and_its_regression_agree_on_new_groups():
    data, scale = table(), STATED["g_sd"]
    prior = {"mu": STATED["beta"], "tau": scale, "sigma": scale}
    rivals = {
        "units": sp.Hierarchical(data.x, "normal", data.g, prior),
        "formula": sp.Regression("x ~ (1 | g)", data, prior=STATED | {"sigma": scale}),
    }
    for by in (None, "g", data.n):
        found = sp.cross_validate(rivals, by, seed=1)
        np.testing.assert_allclose(elpds(found, "units"), elpds(found, "formula"), atol=0.15)


@pytest.mark.slow
@pytest.mark.parametrize("is_recognised", [True, False])
def test_a_pymc_model_is_scored_and_refitted(is_recognised):
    import pymc as pm

    y = np.array([0.1, -0.4, 0.6, 0.2, 9])
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 10)
        pm.Normal("y", mu if is_recognised else pm.math.clip(mu, -99, 99), 1, observed=y)
    fit = sp.fit(model, log_likelihood=True, seed=1)
    assert fit.attrs["recognised"] == is_recognised
    added = sp.log_likelihood(fit, model)["log_likelihood"]
    np.testing.assert_allclose(added["y"], fit["log_likelihood"]["y"])
    exact = stats.norm.logpdf(y, (y.sum() - y) / 4.01, np.sqrt(1 + 1 / 4.01))
    np.testing.assert_allclose(elpds(sp.cross_validate((model, fit), seed=1)), exact, atol=0.2)
    with pytest.raises(sp.ModelError, match=r"pair \(model, fit\)"):
        sp.cross_validate({"mine": fit})
