"""What every registered family must satisfy. A new family is tested without a line added here.

There are dozens, so whatever takes more than one fit is marked `slow`.
"""

import json
import pickle

import numpy as np
import pymc as pm
import pytensor
import pytest
from family_examples import LINKS, example, roles, stated_priors, true_extras
from numpy.testing import assert_allclose
from posteriors import assert_same_posterior
from scipy import special, stats

import srai_ppl as sp
from srai_ppl.cli import main
from srai_ppl.model.families.registry import FAMILIES

RARER = ("laplace", "asymmetric_laplace", "inverse_gaussian", "ex_gaussian", "von_mises")
pytestmark = pytest.mark.parametrize(
    ("name", "link"),
    [pytest.param(*pair, marks=pytest.mark.slow) if pair[0] in RARER else pair for pair in LINKS],
)


def ordinal_law(cdf, eta, cutpoints):
    edges = np.concatenate([[-np.inf], cutpoints, [np.inf]])
    return lambda y: np.log(cdf(edges[y.astype(int) + 1] - eta) - cdf(edges[y.astype(int)] - eta))


def inflated(law, p_zero):
    return lambda y: np.log(p_zero * (y == 0) + (1 - p_zero) * law.pmf(y))


def hurdle(log_density, chance_positive, p_zero):
    return lambda y: np.where(
        y == 0, np.log(p_zero), log_density(y) + np.log((1 - p_zero) / chance_positive)
    )


def hurdle_count(law, p_zero):
    return hurdle(law.logpmf, law.sf(0), p_zero)


def negative_binomial(mu, alpha):
    return stats.nbinom(alpha, alpha / (alpha + mu))


INVERSES = {
    "identity": np.asarray,
    "log": np.exp,
    "logit": special.expit,
    "probit": special.ndtr,
    "cloglog": lambda eta: -np.expm1(-np.exp(eta)),
    "inverse": np.reciprocal,
}
# (inverse link, η, trials, extras) -> log density. Any family that SciPy knows may add its line.
SCIPY = {
    "gaussian": lambda f, eta, n, extra: stats.norm(f(eta), *extra).logpdf,
    "bernoulli": lambda f, eta, n, extra: stats.bernoulli(f(eta)).logpmf,
    "binomial": lambda f, eta, n, extra: stats.binom(n, f(eta)).logpmf,
    "poisson": lambda f, eta, n, extra: stats.poisson(f(eta)).logpmf,
    "negative_binomial": lambda f, eta, n, a: negative_binomial(f(eta), a).logpmf,
    "ordinal": lambda f, eta, n, extra: ordinal_law(f, eta, extra),
    "student_t": lambda f, eta, n, extra: stats.t(extra[1], eta, extra[0]).logpdf,
    "beta": lambda f, eta, n, k: stats.beta(k * f(eta), k * f(-eta)).logpdf,
    "beta_binomial": lambda f, eta, n, k: stats.betabinom(n, k * f(eta), k * f(-eta)).logpmf,
    "zero_inflated_poisson": lambda f, eta, n, p: inflated(stats.poisson(f(eta)), p),
    "zero_inflated_binomial": lambda f, eta, n, p: inflated(stats.binom(n, f(eta)), p),
    "zero_inflated_negative_binomial": lambda f, eta, n, e: inflated(
        negative_binomial(f(eta), e[0]), e[1]
    ),
    "hurdle_poisson": lambda f, eta, n, p: hurdle_count(stats.poisson(f(eta)), p),
    "hurdle_negative_binomial": lambda f, eta, n, e: hurdle_count(
        negative_binomial(f(eta), e[0]), e[1]
    ),
    "hurdle_gamma": lambda f, eta, n, e: hurdle(
        stats.gamma(e[0], 0, f(eta) / e[0]).logpdf, 1, e[1]
    ),
    "hurdle_lognormal": lambda f, eta, n, e: hurdle(
        stats.lognorm(e[0], 0, np.exp(eta)).logpdf, 1, e[1]
    ),
    "weibull": lambda f, eta, n, a: stats.weibull_min(a, scale=f(eta)).logpdf,
    "exponential": lambda f, eta, n, _: stats.expon(scale=f(eta)).logpdf,
    "von_mises": lambda f, eta, n, kappa: stats.vonmises(kappa, eta).logpdf,
    "ex_gaussian": lambda f, eta, n, e: stats.exponnorm(e[1] / e[0], eta, e[0]).logpdf,
    "gamma": lambda f, eta, n, a: stats.gamma(a, scale=f(eta) / a).logpdf,
}


def regression(name, link, count=150, effects="", **options):
    family, table, _, _ = example(name, link, count)
    return sp.Regression(f"y ~ x{effects}", table, name, link, **roles(family), **options), table


def test_the_density_is_scipys(name, link):
    if name not in SCIPY:
        pytest.skip("SciPy has no such distribution")
    family, _, rows, eta = example(name, link, 50)
    extra = true_extras(family)
    expected = SCIPY[name](INVERSES[link], eta[0], rows.trials, extra[0])(rows.y)
    assert_allclose(family.log_likelihood(eta, rows, extra)[0], expected, rtol=1e-10)


def test_the_density_is_pymcs(name, link):
    family, _, rows, eta = example(name, link, 50)
    extra, constant = true_extras(family), pytensor.tensor.as_tensor
    extras = [constant(extra[0])] if family.has_cutpoints else list(map(constant, extra[0]))
    with pm.Model(coords={"obs": range(50)}) as model:
        data = {role: constant(rows.trials) for role in family.required_roles}
        data["codes"] = np.arange(3)
        family.observe(constant(eta[0]), extras, data, rows.y.astype(family.dtype))
    expected = model.logp(sum=False)[0].eval(mode="FAST_COMPILE")
    assert_allclose(family.log_likelihood(eta, rows, extra)[0], expected, rtol=1e-9)


def test_derivatives_are_those_of_the_density(name, link):
    likelihood = regression(name, link)[0].density.likelihood
    point = likelihood.start + 0.3 * np.random.default_rng(1).normal(size=likelihood.size)
    value, gradient, hessian = likelihood.derivatives(point)
    moves = 1e-5 * np.eye(len(point))
    up, down = ([likelihood.derivatives(point + m) for m in side] for side in (moves, -moves))
    assert_allclose(likelihood.values(point[None]), value, rtol=1e-12)
    has_kink = likelihood.family.quantile_level(true_extras(likelihood.family)[0]) is not None
    for order, expected in enumerate([gradient] if has_kink else [gradient, hessian]):
        found = [(a[order] - b[order]) / 2e-5 for a, b in zip(up, down, strict=True)]
        assert_allclose(found, expected, rtol=1e-5, atol=1e-6)


def test_draws_follow_the_density(name, link):
    """Their mean is `mean`, the score has mean 0, and its variance is the mean curvature."""
    family, _, rows, eta = example(name, link, 40_000)
    extra = true_extras(family)
    assert all(kept.all() for kept, *_ in family.support(rows))
    _, score, curvature, *by_extra = family.derivatives(eta, rows, extra)
    residuals = rows.y - family.mean(eta, rows, extra)
    zero_means = [np.sin(residuals) if name == "von_mises" else residuals, score]
    zero_means.append(score**2 - curvature)
    if not family.has_cutpoints:
        zero_means += [*(np.reshape(by_extra, (-1, *eta.shape)))]
        for k, slopes in enumerate(family.tallied_terms(rows, extra, slopes=True)[1:]):
            zero_means[3 + k] = zero_means[3 + k] + slopes
    for values in zero_means:
        assert abs(values.mean()) <= 4.5 * values.std() / np.sqrt(values.size)


def test_merged_rows_keep_the_likelihood(name, link):
    family, table, _, _ = example(name, link, 300)
    model = sp.Regression("y ~ C(g)", table, name, link, **roles(family))
    point = model.density.starts()[:1] + 0.2
    pointwise = model.density.log_likelihood(model.density.constrain(point))["y"]
    assert_allclose(model.density.likelihood.values(point), pointwise.sum(), rtol=1e-10)


@pytest.mark.slow
@pytest.mark.parametrize("effects", ["", " + (1 | g)"])
def test_the_samplers_agree(name, link, effects):
    model, _ = regression(name, link, effects=effects)
    assert_same_posterior(sp.fit(model, "metropolis", seed=1), sp.fit(model, "gibbs", seed=1))


def test_a_fit_and_an_estimate_agree_and_recover_the_truth(name, link):
    model, table = regression(name, link, 600)
    fit, estimate = sp.fit(model, seed=1, draws=500), sp.estimate(model)
    slopes, found = fit["posterior"]["beta"].sel(term="x").values, estimate.table.loc["x"]
    assert abs(slopes.mean() - 0.5) < 4 * slopes.std()
    assert abs(found["estimate"] - slopes.mean()) < 0.25 * slopes.std()
    assert found["se"] == pytest.approx(slopes.std(), rel=0.25)
    if not model.family.has_cutpoints:
        means = sp.predict(fit, table[:3], seed=1)["predictions"]["y_mean"].values.reshape(-1, 3)
        expected = estimate.predict(table[:3])
        assert (abs(expected["estimate"] - means.mean(axis=0)) < 0.5 * means.std(axis=0)).all()
        assert_allclose(expected["se"], means.std(axis=0), rtol=0.25)


@pytest.mark.slow
def test_frequency_weights_stand_for_repeated_rows(name, link):
    family, table, _, _ = example(name, link, 80)
    table["w"] = 1 + table["g"] % 3
    weighted = sp.Regression("y ~ x", table, name, link, frequency_weights="w", **roles(family))
    repeated = sp.Regression(
        "y ~ x", table.loc[table.index.repeat(table["w"])], name, link, **roles(family)
    )
    assert_allclose(sp.estimate(weighted).table, sp.estimate(repeated).table, rtol=1e-4, atol=1e-7)
    assert_same_posterior(sp.fit(weighted, seed=1), sp.fit(repeated, seed=2))
    pymc_model = weighted.to_pymc()
    point = pymc_model.initial_point()
    assert np.isfinite(pymc_model.compile_logp(mode="FAST_COMPILE")(point))


@pytest.mark.slow
def test_approximations_and_estimates_lie_at_the_posterior(name, link):
    model, _ = regression(name, link, 600)
    slope = sp.summary(sp.fit(model, seed=1)).loc["beta[x]"]
    assert abs(slope["mean"] - 0.5) < 4 * slope["sd"]
    for method in ("laplace", "vi", "importance"):
        found = sp.summary(sp.fit(model, method, seed=1)).loc["beta[x]"]
        assert abs(found["mean"] - slope["mean"]) < 0.25 * slope["sd"], method
    # Resampled rows would estimate the sandwich's error, which heavy tails make noisy.
    resampled = sp.summary(sp.bootstrap(model, resamples=400, scheme="parametric", seed=1))
    for found in (sp.estimate(model).table.loc["x"], resampled.loc["beta[x]"]):
        assert abs(found["estimate"] - slope["mean"]) < 0.25 * slope["sd"]
        assert found["se"] == pytest.approx(slope["sd"], rel=0.25)


@pytest.mark.slow
def test_estimates_of_the_evidence_agree(name, link):
    family = example(name, link, 1)[0]
    model, _ = regression(name, link, 60, prior=stated_priors(family))
    first, second = (sp.evidence(model, method, seed=1) for method in ("importance", "bridge"))
    assert abs(first.log_value - second.log_value) < 4.5 * np.hypot(first.se, second.se)
    assert sp.simulate(model, draws=5, seed=1)["prior_predictive"]["y"].dtype == family.dtype


@pytest.mark.slow
def test_a_saved_fit_predicts_as_before(name, link, tmp_path):
    model, table = regression(name, link, 40)
    fit = sp.fit(pickle.loads(pickle.dumps(model)), seed=1)
    assert_allclose(fit["observed_data"]["y"], table["y"])
    sp.save(fit, tmp_path / "fit.nc")
    ours, saved = (sp.predict(f, table[:3], seed=1) for f in (fit, sp.load(tmp_path / "fit.nc")))
    assert ours["predictions"].equals(saved["predictions"])


def test_the_command_line_takes_it(name, link, tmp_path, capsys):
    model, table = regression(name, link)
    table.to_csv(tmp_path / "table.csv", index=False)
    options = [part for role in model.family.required_roles for part in (f"--{role}", "n")]
    options += ["--family", name, "--link", link, "--formula", "y ~ x", "--json"]
    assert name in FAMILIES and not main(["estimate", str(tmp_path / "table.csv"), *options])
    printed = json.dumps(json.loads(capsys.readouterr().out))
    assert f"{sp.estimate(model).table['estimate']['x']:.12f}"[:8] in printed
