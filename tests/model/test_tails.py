"""Censored and truncated rows against SciPy and PyMC, for every family that states its tails."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import srai_ppl as sp
from srai_ppl.numerics.tail_areas import beta_tail, gamma_tail

LAWS = {  # from η and the extras
    "gaussian": lambda eta, sigma: stats.norm(eta, sigma),
    "lognormal": lambda eta, sigma: stats.lognorm(sigma, scale=np.exp(eta)),
    "weibull": lambda eta, alpha: stats.weibull_min(alpha, scale=np.exp(eta)),
    "exponential": lambda eta: stats.expon(scale=np.exp(eta)),
    "gamma": lambda eta, alpha: stats.gamma(alpha, scale=np.exp(eta) / alpha),
    "student_t": lambda eta, sigma, nu: stats.t(nu, eta, sigma),
    "poisson": lambda eta: stats.poisson(np.exp(eta)),
    "negative_binomial": lambda eta, alpha: stats.nbinom(alpha, alpha / (alpha + np.exp(eta))),
    "laplace": lambda eta, b: stats.laplace(eta, b),  # these two take PyMC's tails
    "inverse_gaussian": lambda eta, lam: stats.invgauss(np.exp(eta) / lam, scale=lam),
}
EXTRAS = [2.0, 3.5]
each_family = pytest.mark.parametrize(
    "name", [n if n == "weibull" else pytest.param(n, marks=pytest.mark.slow) for n in LAWS]
)
TABLE = pd.DataFrame(
    [
        (3, "none", np.nan, 0, np.inf),
        (3, "none", np.nan, 2, 9),
        (4, "right", np.nan, 0, np.inf),
        (4, "right", np.nan, 1, 7),
        (2, "left", np.nan, -np.inf, 8),
        (5, "left", np.nan, 2, np.inf),
        (0, "interval", 2, -np.inf, np.inf),
        (1, "interval", 2, 0, 30),
        (6, "interval", 8, 5, 7),
        (3, "interval", 3, 0, 4),
        (0, "right", np.nan, -np.inf, np.inf),
    ],
    columns=["y", "kind", "end", "floor", "ceiling"],
).assign(x=np.linspace(-1, 1, 11))


def model_of(name, table=TABLE):
    link = "log" if name == "inverse_gaussian" else None
    options = {"censored": "kind", "upper": "end", "truncated": ("floor", "ceiling")}
    return sp.Regression("y ~ x", table, name, link, **options)


def values_of(model, intercept=1.0):
    extra = np.array([EXTRAS[: len(model.family.parameters)]])
    return intercept + 0.3 * model.design.X[:, 1][None], extra


def between(law, lower, upper, is_discrete):
    return law.cdf(upper) - law.cdf(lower - is_discrete)


@each_family
def test_a_rows_likelihood_is_a_ratio_of_probabilities(name):
    model = model_of(name)
    (eta, extra), is_discrete = values_of(model), model.family.is_discrete
    law, (y, kind, end, floor, ceiling, _) = LAWS[name](eta[0], *extra[0]), TABLE.T.to_numpy()
    y, end, floor, ceiling = np.array([y, end, floor, ceiling], dtype=float)
    lower = np.where(kind == "left", floor, y)
    upper = np.minimum(np.select([kind == "right", kind == "interval"], [np.inf, end], y), ceiling)
    density = law.pmf(y) if is_discrete else law.pdf(y)
    seen = np.where(lower == upper, density, between(law, lower, upper, is_discrete))
    expected = np.log(seen / between(law, floor, ceiling, is_discrete))
    assert_allclose(model.family.log_likelihood(eta, model.rows, extra)[0], expected, atol=1e-10)

    pymc_model = model.to_pymc()
    values = {"beta": [1.0, 0.3], **dict(zip(model.family.parameter_names, extra[0], strict=True))}
    terms = pm_logp(pymc_model).eval(
        {pymc_model[k]: v for k, v in values.items()}, mode="FAST_COMPILE"
    )
    assert_allclose(terms, expected, atol=1e-9)


def pm_logp(pymc_model):
    import pymc as pm

    return pm.logp(pymc_model["y"], pymc_model["y_data"].astype(pymc_model["y"].dtype), False)


@each_family
def test_derivatives_are_those_of_the_likelihood(name):
    if name == "laplace":
        pytest.skip("its density gives the expected curvature")
    likelihood = model_of(name).density.likelihood
    point = likelihood.start + 0.3 * np.random.default_rng(1).normal(size=likelihood.size)
    value, gradient, hessian = likelihood.derivatives(point)
    moves = 1e-5 * np.eye(len(point))
    up, down = ([likelihood.derivatives(point + m) for m in side] for side in (moves, -moves))
    assert_allclose(likelihood.values(point[None]), value, rtol=1e-11)
    for order, expected in enumerate([gradient, hessian]):
        found = [(a[order] - b[order]) / 2e-5 for a, b in zip(up, down, strict=True)]
        assert_allclose(found, expected, rtol=1e-5, atol=1e-6)


@each_family
def test_draws_and_means_are_truncated_but_not_censored(name):
    model, rng = model_of(name), np.random.default_rng(0)
    (eta, extra), family, rows = values_of(model), model.family, model.rows
    drawn = family.draw(rng, eta.repeat(2000, axis=0), rows, extra.repeat(2000, axis=0))
    means, slopes = family.mean(eta, rows, extra)[0], family.mean_slope(eta, rows, extra)[0]
    for i in (0, 1, 4, 5, 8):
        floor, ceiling = TABLE.loc[i, ["floor", "ceiling"]]
        exact = []
        for shift in (0, 1e-3, -1e-3):
            law = LAWS[name](eta[0, i] + shift, *extra[0])
            low, high = np.clip([floor, ceiling], *law.support())
            exact.append(law.expect(lambda y: y, lb=low, ub=high, conditional=True))
        assert floor <= drawn[:, i].min() and drawn[:, i].max() <= ceiling
        assert abs(drawn[:, i].mean() - exact[0]) < 4.5 * drawn[:, i].std() / np.sqrt(2000)
        assert means[i] == pytest.approx(exact[0], rel=1e-4)
        assert slopes[i] == pytest.approx((exact[1] - exact[2]) / 2e-3, rel=5e-3, abs=1e-4)


def far_rows(*rows):
    return pd.DataFrame(rows, columns=["y", "kind", "end", "floor", "ceiling"]).assign(x=0.0)


def test_weibull_rows_are_exact_far_in_both_tails():
    table = far_rows(
        (1e4, "right", 0, 0, np.inf),
        (1e-200, "left", 0, 0, np.inf),
        (1e-200, "interval", 2e-200, 0, np.inf),
        (1000.001, "interval", 1000.002, 1000, np.inf),
    )
    model = model_of("weibull", table)
    eta, extra = values_of(model, 0.0)
    last = np.log(np.exp(1e6 - 1000.001**2) - np.exp(1e6 - 1000.002**2))
    expected = [-1e8, -400 * np.log(10), np.log(3) - 400 * np.log(10), last]
    assert_allclose(model.family.log_likelihood(eta, model.rows, extra)[0], expected, rtol=1e-8)


@pytest.mark.slow
def test_normal_rows_and_draws_are_exact_far_in_both_tails():
    table = far_rows(
        (2000, "right", 0, -np.inf, np.inf),
        (-2000, "left", 0, -np.inf, np.inf),
        (-201, "interval", -200, -np.inf, np.inf),
        (400.01, "none", 0, 400, np.inf),
    )
    model = model_of("gaussian", table)
    (eta, extra), family, beyond = values_of(model, 0.0), model.family, stats.truncnorm(200, np.inf)
    expected = [*special.log_ndtr([-1000, -1000, -100]), beyond.logpdf(200.005) - np.log(2)]
    assert_allclose(family.log_likelihood(eta, model.rows, extra)[0], expected, rtol=1e-9)
    drawn = family.draw(np.random.default_rng(0), eta.repeat(4000, axis=0), model.rows, extra)
    assert stats.ks_1samp(drawn[:, 3] / 2, beyond.cdf).pvalue > 1e-3
    assert family.mean(eta, model.rows, extra)[0, 3] - 400 == pytest.approx(0.01, rel=1e-3)


@pytest.mark.parametrize("above", [False, True])
def test_incomplete_gamma_and_beta_functions_are_scipys(above):
    def gamma(a, x):
        return np.log((special.gammaincc if above else special.gammainc)(a, x))

    def beta(a, b, odds):
        ends = (b, a, 1 / (1 + odds)) if above else (a, b, odds / (1 + odds))
        return np.log(special.betainc(*ends))

    gammas = [(0.01, 1e-30), (0.5, 600), (3, 2.9), (3, 9), (1e5, 1.01e5), (1e5, 0.99e5), (80, 1)]
    betas = [(0.5, 0.5, 1e-4), (2, 1, 3), (2, 40, 0.01), (3e4, 6, 2e3), (1.5, 200, 5), (15, 0.5, 9)]
    for ours, theirs, cases in ((gamma_tail, gamma, gammas), (beta_tail, beta, betas)):
        for case in np.array(cases, dtype=float):
            value, by_log_x, by_a = ours(*case, above)
            assert value == pytest.approx(theirs(*case), rel=1e-9, abs=1e-13)
            for slope, axis in ((by_log_x, -1), (by_a * case[0], 0)):
                step = 1e-6 * case * np.eye(len(case))[axis]
                rise = theirs(*case + step) - theirs(*case - step)
                assert slope == pytest.approx(rise / 2e-6, rel=1e-5, abs=1e-7)
    as_poisson = special.pdtrc(4, 7.0) if above else special.pdtr(4, 7.0)
    assert beta_tail(1e30, 5.0, 1e30 / 7, above)[0] == pytest.approx(np.log(as_poisson))
    assert gamma_tail(1.0, 1e9, True)[0] == pytest.approx(-1e9, rel=1e-14)
    assert beta_tail(500.0, 1.0, 1e-5, False)[0] == pytest.approx(-500 * np.log(1 + 1e5))
