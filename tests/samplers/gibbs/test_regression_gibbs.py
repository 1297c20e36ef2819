"""The regression's Gibbs sampler against references, quadrature and the Metropolis engine."""

import numpy as np
import pandas as pd
import pytest
from posteriors import (
    assert_converged,
    assert_matches_reference,
    assert_moments,
    assert_same_posterior,
)
from reference import load_case
from regression_cases import REGRESSION_CASES, build, by_reference_name, normal
from scipy import stats
from scipy.special import expit, softmax

import srai_ppl as sp
from srai_ppl import Prior
from srai_ppl.errors import NotApplicable
from srai_ppl.samplers.gibbs.choice import own_sweep
from srai_ppl.samplers.gibbs.regression import generalised

pytestmark = [
    pytest.mark.filterwarnings("error::srai_ppl.errors.ConvergenceWarning"),
    pytest.mark.filterwarnings("ignore:The prior and the data conflict"),
]

FAMILIES = {
    "gaussian": ("real", {"precision_weights": "n"}),
    "logit": ("binary", {"family": "bernoulli"}),
    "probit": ("binary", {"family": "bernoulli", "link": "probit", "frequency_weights": "n"}),
    "binomial": ("successes", {"family": "binomial", "trials": "n"}),
    "many_trials": ("many", {"family": "binomial", "trials": "million"}),
    "poisson": ("count", {"family": "poisson", "exposure": "n"}),
    "negative_binomial": ("spread", {"family": "negative_binomial"}),
    "ordinal_logit": ("grade", {"family": "ordinal"}),
    "ordinal_probit": ("grade", {"family": "ordinal", "link": "probit"}),
}
HEAVY = {
    "StudentT": Prior("StudentT", nu=3, mu=0.5, sigma=0.3),
    "Laplace": Prior("Laplace", mu=0.5, b=0.3),
    "Logistic": Prior("Logistic", mu=0.5, s=0.2),
}


def table(rows=80):
    rng = np.random.default_rng(4)
    g, h, x = np.arange(rows) % 8, rng.integers(5, size=rows), rng.normal(0.5, 1, rows)
    n, eta = rng.integers(1, 5, rows), 0.6 * x + rng.normal(0, 0.7, 8)[g]
    columns = {"x": x, "g": g, "h": h, "block": g // 2, "n": n, "million": 10**6}
    return pd.DataFrame(columns).assign(
        real=eta + rng.normal(size=rows) / np.sqrt(n),
        binary=rng.random(rows) < expit(eta),
        successes=rng.binomial(n, expit(eta)),
        many=rng.binomial(10**6, expit(eta - 11)),
        count=rng.poisson(n * np.exp(eta)),
        spread=rng.poisson(np.exp(1 + eta) * rng.gamma(2, 0.5, rows)),
        grade=np.digitize(eta + rng.logistic(size=rows), [-1, 0.5, 2]),
    )


def regression(family, right="x", prior=None, rows=80):
    response, options = FAMILIES[family]
    return sp.Regression(f"{response} ~ {right}", table(rows), prior=prior, **options)


def gibbs(model, **options):
    return sp.fit(model, "gibbs", seed=1, **options)


def assert_agrees_with_metropolis(model):
    assert_same_posterior(gibbs(model), sp.fit(model, "metropolis", seed=2))


def assert_mixed(fit):
    for name, variable in fit["posterior"].data_vars.items():
        for draws in np.moveaxis(variable.values.reshape(*variable.shape[:2], -1), -1, 0)[:6]:
            assert_converged(draws, name=name)


@pytest.mark.parametrize("name", REGRESSION_CASES)
def test_reference_posteriors(name):
    case, model = build(name)
    assert_matches_reference(case, by_reference_name(name, gibbs(model)))


@pytest.mark.parametrize("right", ["x", "x + (1 | g)"])
@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_agrees_with_metropolis(family, right):
    assert_agrees_with_metropolis(regression(family, right))


@pytest.mark.parametrize(
    ("family", "right"),
    [
        ("gaussian", "x + (x | g)"),
        ("gaussian", "x + (1 | g) + (1 | h)"),
        ("gaussian", "x + (x | block) + (1 | g)"),
        ("gaussian", "0 + (x || g)"),
        ("poisson", "x + (x | g)"),
        ("binomial", "x + (1 | block) + (1 | g) + (1 | h)"),
    ],
)
def test_crossed_nested_and_correlated_effects_agree_with_metropolis(family, right):
    assert_agrees_with_metropolis(regression(family, right))


@pytest.mark.parametrize("name", HEAVY)
@pytest.mark.parametrize("family", ["gaussian", "ordinal_probit"])
@pytest.mark.slow
def test_priors_that_are_mixtures_of_normals_agree_with_metropolis(family, name):
    prior = {"beta": HEAVY[name]} | ({} if family == "gaussian" else {"cutpoints": HEAVY[name]})
    assert_agrees_with_metropolis(regression(family, prior=prior, rows=16))


@pytest.mark.parametrize(
    "prior",
    [Prior("NormalInverseGamma", mu=2, precision=4, alpha=3, beta=2), Prior("JZS"), "flat"],
    ids=str,
)
def test_priors_relative_to_sigma_agree_with_metropolis(prior):
    assert_agrees_with_metropolis(regression("gaussian", prior=prior, rows=12))


@pytest.mark.parametrize("assisted", [False, True])
def test_separated_data_match_a_grid_with_and_without_slice_steps(assisted, monkeypatch):
    monkeypatch.setattr(generalised, "MOST_AUTOCORRELATION_TIME", 0 if assisted else np.inf)
    data = {"x": [0, 0, 0, 0, 0, 1, 1, 1], "y": [0, 1, 0, 1, 0, 1, 1, 1]}
    beta = gibbs(sp.Regression("y ~ x", data, "bernoulli", prior=normal(2.5)))["posterior"]["beta"]
    assert_moments(beta[..., 0], mean=-0.0670)
    assert_moments(beta[..., 1], mean=2.6106, sd=1.6776)


def test_separation_under_a_cauchy_prior_mixes():
    data = {"x": [0, 0, 0, 0, 0, 1, 1, 1], "y": [0, 1, 0, 1, 0, 1, 1, 1]}
    prior = Prior("Cauchy", alpha=0, beta=2.5)
    assert_mixed(gibbs(sp.Regression("y ~ x", data, "bernoulli", prior=prior)))


@pytest.mark.parametrize("bug", ["count of sigma's terms", "nested levels", "precision weights"])
def test_a_planted_bug_is_caught(bug):
    model = regression("gaussian", "x + (1 | block) + (1 | g)")
    kernel = own_sweep(model.density)
    if bug == "nested levels":
        kernel.nests.parents[:] = kernel.nests.parents[::-1].copy()
    elif bug == "precision weights":
        kernel.working.weighted_z[:] *= 1.05
    else:
        kernel.noise[0] -= 4  # as if the coefficients had been integrated out

    class Broken:
        def bind(self, density):
            return kernel

    with pytest.raises((AssertionError, sp.ConvergenceWarning)):
        assert_same_posterior(sp.fit(model, Broken(), seed=1), sp.fit(model, "metropolis", seed=2))


def test_both_modes_get_their_share_when_prior_and_data_conflict():
    rng = np.random.default_rng(2)
    g = np.repeat(np.arange(10), 4)
    data = pd.DataFrame({"g": g, "y": 54 + rng.normal(size=10)[g] + rng.normal(size=40)})
    prior = {"beta": normal(6.5), "g_sd": Prior("HalfCauchy", beta=5)}
    model = sp.Regression("y ~ 1 + (1 | g)", data, prior=prior)
    grid = np.reshape(np.meshgrid(np.linspace(-1, 1, 60), np.linspace(-5, 6, 300)), (2, -1)).T
    share = softmax(model.density.collapsed().log_density(grid.copy())) @ (grid[:, 1] > 2.3)
    assert 0.03 < share < 0.97
    fit = gibbs(model, draws=500)
    assert "jump" in fit.attrs["plan"]
    assert_moments(np.log(fit["posterior"]["g_sd"].values[..., 0]) > 2.3, mean=share)


def test_a_group_variance_near_zero_mixes():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"g": np.arange(1000) % 200, "y": rng.normal(size=1000)})
    assert_mixed(gibbs(sp.Regression("y ~ 1 + (1 | g)", data)))


def test_many_groups_of_three_binary_rows_mix():
    rng, g = np.random.default_rng(1), np.arange(600) // 3
    data = pd.DataFrame({"g": g, "y": rng.random(600) < expit(rng.normal(0, 1.5, 200)[g])})
    assert_mixed(gibbs(sp.Regression("y ~ 1 + (1 | g)", data, "bernoulli")))


def test_rare_events_mix_and_match_their_beta_posterior():
    data = pd.DataFrame({"y": np.arange(2000) < 2})
    fit = gibbs(sp.Regression("y ~ 1", data, "bernoulli", prior=Prior("Flat")))
    assert_mixed(fit)
    exact = stats.beta(2, 1998)
    assert_moments(expit(fit["posterior"]["beta"].values[..., 0]), exact.mean(), exact.std())


def test_every_county_of_the_radon_survey_mixes():
    _, data = load_case("benchmark_radon_all")
    assert_mixed(gibbs(sp.Regression("log_radon ~ floor + (1 | county)", data)))


def test_effects_that_rounding_would_spoil_are_refused():
    model = sp.Regression("y ~ x + (1 | g)", table().assign(y=lambda t: t["real"] + 1e8 * t.g))
    with pytest.raises(NotApplicable, match="rounding"):
        gibbs(model)


def test_auto_takes_gibbs_for_large_crossed_factors():
    rng = np.random.default_rng(1)
    a, b = rng.integers(150, size=(2, 2000))
    y = rng.normal(size=150)[a] + rng.normal(size=150)[b] + rng.normal(size=2000)
    fit = sp.fit(sp.Regression("y ~ (1 | a) + (1 | b)", {"y": y, "a": a, "b": b}), seed=1)
    assert fit.attrs["method"] == "gibbs"
    assert_mixed(fit)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_chain_starts_at_the_given_values_and_finds_its_way_back(family):
    model = regression(family, "x + (1 | g)")
    start = {"beta": np.array([9.0, -3.0]), "g_effect": np.arange(8.0)[:, None]}
    kernel, rng = own_sweep(model.density), np.random.default_rng(1)
    values = kernel.finish(rng, kernel.init(rng, start).chain.point[None])
    for name, value in start.items():
        np.testing.assert_allclose(values[name][0], value)
    assert_same_posterior(gibbs(model, init=start), gibbs(model))


@pytest.mark.parametrize("family", ["gaussian", "logit"])
def test_draws_depend_on_neither_threads_nor_units(family):
    response, options = FAMILIES[family]
    fits = [
        gibbs(sp.Regression(f"{response} ~ x + (1 | g)", data, **options), threads=threads)
        for data, threads in [(table(), 1), (table(), 2), (table().assign(x=table().x * 1e8), 2)]
    ]
    first, second, scaled = (fit["posterior"]["beta"].values[..., 1] for fit in fits)
    np.testing.assert_array_equal(first, second)
    assert abs(scaled.mean() * 1e8 - first.mean()) < 4.5 * first.std() * np.sqrt(2 / 1000)


@pytest.mark.parametrize(
    ("family", "words"),
    [
        ("gaussian", "sigma: a slice step"),
        ("logit", "Pólya-Gamma"),
        ("ordinal_probit", "Albert and Chib"),
        ("many_trials", "No latent variables"),
        ("negative_binomial", "alpha: slice steps"),
    ],
)
def test_the_plan_names_each_conditional(family, words):
    plan = "\n".join(own_sweep(regression(family, "x + (1 | g)").density).plan)
    assert words in plan
    assert "g_sd: slice steps" in plan
