"""The evidence by every method, against closed forms and outside values."""

import math

import numpy as np
import pytest
import xarray as xr
from reference import load_case
from scipy import stats

import srai_ppl as sp

STANDARD = sp.Prior("Normal", mu=0, sigma=1)
COIN = sp.Conjugate(2, "binomial", trials=11, prior=sp.Prior("Beta", alpha=1, beta=1))
CONFLICT = sp.Conjugate([5.8, 6.1, 6.4], "normal", sigma=0.3, prior=STANDARD)
SEPARATED = {"x": [0, 0, 0, 0, 0, 1, 1, 1], "y": [0, 1, 0, 1, 0, 1, 1, 1]}


def line():
    """A skewed posterior in three dimensions, with a closed form."""
    prior = sp.Prior("NormalInverseGamma", mu=0, precision=0.1, alpha=2, beta=1)
    return sp.Regression("y ~ x", {"x": range(6), "y": [0.2, 1.4, 1.7, 3.9, 3.6, 5.5]}, prior=prior)


def test_all_methods_side_by_side():
    found = sp.evidence(COIN, "all", seed=1)
    assert found.best.method == "exact"
    assert found["laplace"].log_value == pytest.approx(-2.514506, abs=1e-6)
    assert math.isnan(found["laplace"].se)
    table = found.table.drop("laplace")
    assert len(table) == 5
    assert ((table["log_value"] + math.log(12)).abs() <= 4 * table["se"] + 1e-12).all()
    assert table["se"].max() < 0.01


@pytest.mark.parametrize("index", [0, 1])
def test_radiata_pine(index):
    case, data = load_case("marginal_radiata_pine")
    stated, expected = case["model"]["prior"], case["expected"]["models"][index]
    prior = sp.Prior(
        "NormalInverseGamma", mu=stated["mean"], precision=stated["precision"],
        alpha=stated["shape"], beta=stated["rate"],
    )  # fmt: skip
    model = sp.Regression(case["model"]["formulas"][index], data, prior=prior)
    for method, tolerance in {"auto": 1e-7, "quadrature": 1e-5, "bridge": 0.01}.items():
        found = sp.evidence(model, method, seed=1).log_value
        assert found == pytest.approx(expected["log_marginal_likelihood"], abs=tolerance)


@pytest.mark.parametrize("index", [0, 1])
def test_nodal_involvement(index):
    case, data = load_case("marginal_nodal")
    expected, prior = case["expected"]["models"][index], sp.Prior("Normal", mu=0, sigma=5)
    model = sp.Regression(case["model"]["formulas"][index], data, "bernoulli", prior=prior)
    for method in ("auto", "importance", "bridge"):
        found = sp.evidence(model, method, seed=1).log_value
        assert found == pytest.approx(expected["log_marginal_likelihood"], abs=0.01)
    laplace = sp.evidence(model, "laplace").log_value
    assert laplace == pytest.approx(expected["log_marginal_laplace"], abs=1e-5)


def test_quasi_separation_under_a_proper_prior():
    prior = sp.Prior("Normal", mu=0, sigma=2.5)
    model = sp.Regression("y ~ x", SEPARATED, "bernoulli", prior=prior)
    assert sp.evidence(model).log_value == pytest.approx(-5.74294, abs=1e-5)


@pytest.mark.parametrize("method", ["importance", "bridge"])
def test_the_stated_error_covers_the_truth_as_often_as_it_should(method):
    model = line()
    exact = sp.evidence(model, "exact").log_value
    found = [sp.evidence(model, method, draws=2000, seed=seed) for seed in range(100)]
    scores = np.array([(each.log_value - exact) / each.se for each in found])
    assert np.sum(np.abs(scores) < 1.96) >= stats.binom.ppf(0.001, 100, 0.95)
    assert 0.75 < scores.std() < 1.25
    assert abs(scores.mean()) < 0.35


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (CONFLICT, "prior"),
        (CONFLICT, sp.Importance(stats.norm(5.92, 0.05))),
        (COIN, sp.Importance(stats.uniform(0, 0.3))),
    ],
    ids=["prior far from the data", "narrow proposal", "part of the support"],
)
def test_an_unreliable_estimate_says_so(model, method):
    for seed in range(5):
        with pytest.warns(sp.ConvergenceWarning, match="not reliable"):
            found = sp.evidence(model, method, draws=20_000, seed=seed)
        assert found.se == math.inf
        assert "Not reliable" in repr(found)


@pytest.mark.parametrize(("mu", "sigma"), [(0.6, 1), (0, 0.3)], ids=["shifted", "narrower"])
def test_the_bridge_notices_a_fit_under_another_prior(mu, sigma):
    model = sp.Conjugate([-0.5, 0.5], "normal", sigma=1, prior=STANDARD)
    other = sp.fit(model.with_prior(sp.Prior("Normal", mu=mu, sigma=sigma)), seed=1)
    with pytest.warns(sp.ConvergenceWarning, match="does not follow"):
        assert not sp.evidence(model, "bridge", fit=other, seed=1).reliable
    for own in (model, line()):
        assert sp.evidence(own, "bridge", fit=sp.fit(own, seed=1), seed=1).reliable


def test_the_bridge_refuses_draws_that_round_to_a_bound():
    prior = sp.Prior("Beta", alpha=0.05, beta=0.05)
    model = sp.Conjugate(10, "binomial", trials=10, prior=prior)
    found = sp.evidence(model, ["exact", "quadrature", "bridge"], seed=1)
    assert found["quadrature"].log_value == pytest.approx(found["exact"].log_value, abs=1e-6)
    assert "too vague" in found.refusals["bridge"]


def test_independent_groups_multiply():
    prior = sp.Prior("Gamma", alpha=2, beta=1)
    model = sp.Conjugate([3, 0, 9, 4, 1], "poisson", groups=list("abcde"), prior=prior)
    expected = stats.nbinom.logpmf([3, 0, 9, 4, 1], 2, 0.5).sum()
    assert sp.evidence(model, "quadrature").log_value == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_integrating_group_effects_out_agrees_with_bridging_over_them(family):
    rng, g = np.random.default_rng(1), np.arange(60) % 6
    data = {"g": g, "y": rng.poisson(np.exp(1 + rng.normal(0, 0.5, 6)[g]))}
    model = sp.Regression("y ~ 1 + (1 | g)", data, family)
    first, second = (sp.evidence(model, method, seed=1) for method in ("auto", "bridge"))
    assert abs(first.log_value - second.log_value) < 4 * math.hypot(first.se, second.se) < 0.1


@pytest.mark.slow
def test_many_small_groups_agree_with_a_grid():
    """No Gaussian fits the effects of 300 pairs of binary rows."""
    rng, g = np.random.default_rng(0), np.arange(600) // 2
    y = rng.logistic(size=600) < rng.normal(0, 2.5, 300)[g]
    prior = {"beta": STANDARD, "g_sd": sp.Prior("HalfNormal", sigma=2)}
    model = sp.Regression("y ~ 1 + (1 | g)", {"y": y, "g": g}, "bernoulli", prior=prior)

    step, z = 0.05, np.linspace(-8, 8, 161)
    beta, sd = np.meshgrid(np.arange(-2, 2, step), np.arange(step / 2, 7, step))
    p = stats.logistic.cdf(beta[..., None] + sd[..., None] * z)
    log_joint = stats.norm.logpdf(beta) + stats.halfnorm.logpdf(sd, scale=2)
    for ones, pairs in enumerate(np.bincount(y.reshape(-1, 2).sum(axis=1))):
        by_effect = p**ones * (1 - p) ** (2 - ones) * stats.norm.pdf(z)
        log_joint += pairs * np.log(np.trapezoid(by_effect, z))
    expected = np.logaddexp.reduce(log_joint, axis=None) + 2 * math.log(step)

    found = sp.evidence(model, seed=1)
    assert found.se < 0.01
    assert found.log_value == pytest.approx(expected, abs=4 * found.se)


def test_models_without_an_evidence_are_refused():
    with pytest.raises(sp.ModelError, match="mu is improper"):
        sp.evidence(CONFLICT.with_prior("flat"))
    with pytest.raises(sp.ModelError, match="count twice"):
        sp.evidence(sp.EmpiricalBayes([1, 9, 4, 20], "poisson"))
    vague = sp.Conjugate([0, 0], "poisson", prior=sp.Prior("Gamma", alpha=0.001, beta=0.001))
    with pytest.raises(sp.ModelError, match="too vague"):
        sp.evidence(vague, "quadrature")
    with pytest.raises(sp.ModelError, match="only approximates"):
        sp.evidence(COIN, "bridge", fit=sp.fit(COIN, "laplace"))
    with pytest.raises(sp.ModelError, match="not conjugate"):
        sp.evidence(sp.Regression("y ~ x", SEPARATED), "exact")


@pytest.mark.filterwarnings("ignore:The prior and the data conflict")
def test_every_result_is_saved_and_loaded_unchanged(tmp_path):
    assert sp.evidence(CONFLICT).log_value == pytest.approx(-19.976062, abs=1e-6)
    other = CONFLICT.with_prior(sp.Prior("Normal", mu=0, sigma=9))
    results = [
        sp.evidence(CONFLICT, "importance"),
        sp.evidence(CONFLICT, "bridge", fit=sp.fit(CONFLICT, chains=4)),
        sp.evidence(CONFLICT, "all"),
        sp.bayes_factor(other, CONFLICT),
        sp.model_probabilities([other, CONFLICT]),
        sp.bayes_test(CONFLICT, {"mu": 0}),
    ]
    for result in results:
        loaded = sp.load(sp.save(result, tmp_path / "result.nc"))
        for name, group in result.idata.children.items():
            xr.testing.assert_equal(loaded[name].dataset, group.dataset)
        assert "<table" in result._repr_html_()
