"""Priors that the data contest, and other awkward regressions, against sums over a grid."""

import numpy as np
import pytest
from posteriors import assert_moments, assert_same_posterior
from scipy import stats
from scipy.special import logsumexp, softmax

import srai_ppl as sp

pytestmark = pytest.mark.filterwarnings("error::srai_ppl.errors.ConvergenceWarning")

X, NOISE = np.tile([-1.0, 1.0], 20), np.repeat(np.tile([-1.0, 1.0], 10), 2)
GROUPS = np.arange(40) // 10


def student(nu, width):
    return sp.Prior("StudentT", nu=nu, mu=0, sigma=width), stats.t(nu, 0, width)


def grid(law, top):
    """Midpoints that resolve both a spike at zero and a hump, with their log prior masses."""
    edges = np.sinh(np.linspace(-1, 1, 1001) * np.arcsinh(top / law.ppf(0.75))) * law.ppf(0.75)
    edges = np.unique([*edges, *np.linspace(-top, top, 1000)])
    points = (edges[1:] + edges[:-1]) / 2
    return points, law.logpdf(points) + np.log(np.diff(edges))


def assert_marginal(fit, points, log_masses, split):
    masses, draws = softmax(log_masses), fit["posterior"]["beta"].values[..., -1]
    assert_moments(draws, mean=masses @ points)
    assert_moments(draws > split, mean=masses[points > split].sum())


@pytest.mark.parametrize("method", ["auto", "gibbs"])
@pytest.mark.parametrize(("nu", "width", "slope"), [(1, 0.002, 0.7), (4, 0.01, 1.2)])
def test_a_tight_heavy_tailed_prior_keeps_its_spike_and_its_hump(method, nu, width, slope):
    prior, law = student(nu, width)
    priors = {"beta": {"Intercept": "flat", "x": prior}, "sigma": "flat"}
    model = sp.Regression("y ~ x", {"x": X, "y": slope * X + NOISE}, prior=priors)
    points, log_prior = grid(law, 4)
    log_masses = log_prior - 39 / 2 * np.log1p((points - slope) ** 2)
    assert_marginal(sp.fit(model, method, draws=500, seed=1), points, log_masses, slope / 3)


def test_a_spike_and_a_hump_in_a_binomial_regression():
    prior, law = student(4, 0.01)
    model = sp.Regression("y ~ 1", {"y": [78], "n": [100]}, "binomial", prior=prior, trials="n")
    points, log_prior = grid(law, 4)
    log_masses = log_prior + 78 * points - 100 * np.logaddexp(0, points)
    assert_marginal(sp.fit(model, seed=1), points, log_masses, 0.4)


@pytest.mark.parametrize(("nu", "width", "mean"), [(4, 1, 30), (1, 0.01, 3)])
def test_group_effects_can_take_the_place_of_a_doubted_intercept(nu, width, mean):
    prior, law = student(nu, width)
    y = mean + np.array([-1, 0, 0.5, 0.5])[GROUPS] + NOISE
    priors = {"beta": prior, "sigma": "flat", "g_sd": sp.Prior("HalfCauchy", beta=1)}
    model = sp.Regression("y ~ (1 | g)", {"y": y, "g": GROUPS}, prior=priors)
    means = y.reshape(4, 10).mean(axis=1)
    within = ((y - means[GROUPS]) ** 2).sum()
    points, log_prior = grid(law, mean + 10)
    sd = np.exp(np.linspace(-6, 8, 60))[:, None]
    sigma = np.exp(np.linspace(-0.6, 0.7, 14))[:, None, None]
    variance, squares = sd**2 + sigma**2 / 10, ((means[:, None] - points) ** 2).sum(axis=0)
    joint = -36 * np.log(sigma) - within / 2 / sigma**2 + np.log(sd / (1 + sd**2))
    joint = joint - 2 * np.log(variance) - squares / 2 / variance
    log_masses = log_prior + logsumexp(joint, axis=(0, 1))
    assert_marginal(sp.fit(model, seed=1), points, log_masses, mean / 2)


def test_contested_priors_in_an_ordinal_model_agree_with_quadrature():
    x, y = np.repeat([5.0, 6.0], 30), np.repeat([0, 1, 0, 1], [22, 8, 8, 22])
    model = sp.Regression("y ~ x", {"x": x, "y": y}, "ordinal", prior=student(1, 0.05)[0])
    fit = sp.fit(model, init={"beta": 2.0, "cutpoints": 11.0}, seed=1)
    assert set(fit["posterior"].data_vars) == {"beta", "cutpoints"}
    assert_same_posterior(fit, sp.fit(model, "quadrature", seed=2))


def test_a_response_that_is_constant_within_groups_is_refused():
    model = sp.Regression("y ~ x + (1 | g)", {"y": GROUPS**2, "x": X, "g": GROUPS})
    with pytest.raises(sp.ModelError, match="no variation left within each level of g"):
        sp.fit(model, seed=1)


def test_default_cutpoints_follow_the_origin_of_an_offset():
    def cutpoints(origin):
        data = {"y": GROUPS, "x": X + origin}
        model = sp.Regression("y ~ offset(x)", data, "ordinal")
        return sp.fit(model, "laplace", seed=1)["posterior"]["cutpoints"].values - origin

    np.testing.assert_allclose(cutpoints(100), cutpoints(0), atol=1e-3)


def test_sigma_piles_up_against_a_binding_bound():
    priors = {"beta": "flat", "sigma": sp.Prior("Uniform", lower=0, upper=0.5)}
    model = sp.Regression("y ~ 1", {"y": NOISE}, prior=priors)
    fit, sigma = sp.fit(model, seed=1), np.linspace(0.4, 0.5, 20_000)
    assert "independent proposals from" in fit.attrs["plan"]
    masses = softmax(-39 * np.log(sigma) - 20 / sigma**2)
    assert_moments(fit["posterior"]["sigma"].values, mean=masses @ sigma)
    with pytest.raises(sp.ModelError, match="presses against a bound"):
        sp.fit(model, "laplace", seed=1)


def test_one_row_a_group_splits_the_variance_evenly_under_like_priors():
    half = sp.Prior("HalfNormal", sigma=2)
    data = {"y": NOISE + X + GROUPS, "g": np.arange(40)}
    fit = sp.fit(sp.Regression("y ~ (1 | g)", data, prior={"sigma": half, "g_sd": half}), seed=1)
    assert "independent proposals from" in fit.attrs["plan"]
    angle = np.arctan2(fit["posterior"]["sigma"].values, fit["posterior"]["g_sd"].values[..., 0])
    assert_moments(angle, mean=np.pi / 4, sd=np.pi / 2 / np.sqrt(12))


def test_huge_effects_of_an_outer_factor_leave_sigma_alone():
    def sigma(size):
        data = {"y": X + size * GROUPS, "g": GROUPS, "h": np.arange(40) // 2}
        fit = sp.fit(sp.Regression("y ~ (1 | g/h)", data), seed=1)
        assert "independent proposals from" in fit.attrs["plan"]
        return fit["posterior"]["sigma"].values

    assert_moments(sigma(1e6), mean=sigma(1e2).mean(), z=6)


def test_a_vague_gamma_on_a_doubtful_standard_deviation_is_refused():
    prior = {"g_sd": sp.Prior("Gamma", alpha=0.001, beta=0.001)}
    with pytest.raises(sp.ModelError, match="on='precision'"):
        sp.fit(sp.Regression("y ~ (1 | g)", {"y": X, "g": GROUPS}, prior=prior), seed=1)


@pytest.mark.parametrize(("intercept", "sd"), [(-3.0, 0.3), (0.0, 2.0), (-5.0, 6.0)])
def test_marginal_log_likelihood_holds_for_zeros_and_outliers(intercept, sd):
    y = np.array([0, 1, 7, 300])
    model = sp.Regression("y ~ (1 | g)", {"y": y, "g": range(4)}, "poisson")
    values = {"beta": np.array([[intercept]]), "g_sd": np.array([[sd]])}
    eta, step = np.linspace(-50, 10, 20_000, retstep=True)
    terms = stats.poisson.logpmf(y[:, None], np.exp(eta)) + stats.norm.logpdf(eta, intercept, sd)
    found = model.density.log_likelihood(values, marginal=True)["y"][0]
    np.testing.assert_allclose(found, logsumexp(terms, axis=1) + np.log(step), atol=2e-3)


def test_a_single_draw_comes_from_the_first_engine():
    with pytest.warns(sp.ConvergenceWarning, match="too short to judge"):
        fit = sp.fit(sp.Regression("y ~ x", {"y": NOISE, "x": X}), draws=1, seed=1)
    assert fit.attrs["method"] == "metropolis"


def test_a_response_that_the_columns_and_the_groups_fix_together_is_refused():
    before, change = np.random.default_rng(0).normal(size=30), np.arange(30) % 5
    data = {"after": before + change**2, "before": before, "change": change}
    with pytest.raises(sp.ModelError, match="no variation left within each level of change"):
        sp.fit(sp.Regression("after ~ before + (before | change)", data))
