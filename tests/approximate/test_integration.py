"""Quadrature, importance, rejection and inverse-CDF sampling, against known distributions."""

import math

import numpy as np
import pytest
from scipy import stats

import srai_ppl as sp
from srai_ppl.approximate.lattice import integrate
from srai_ppl.densities.base import Target

COIN = sp.Conjugate(2, "binomial", trials=11, prior=sp.Prior("Beta", alpha=1, beta=1))
HIGHEST = stats.binom.pmf(2, 11, 2 / 11)
normal = stats.norm.logpdf


class Written(Target):
    def __init__(self, size, function):
        self.size, self.log_density = size, function

    def starts(self):
        return np.full((1, self.size), 0.3)


def two_modes(x):
    near, far = normal(x).sum(1), normal(x, 1000, 0.1).sum(1)
    return np.logaddexp(near + math.log(0.3), far + math.log(0.7))


# Each integrates to 1: its size, its log density, and the error that is good enough.
SHAPES = {
    "heavy tails": (1, lambda x: stats.cauchy.logpdf(x[:, 0]), 1e-8),
    "narrow and far": (3, lambda x: normal(x, 1e6, 0.01).sum(1), 1e-4),
    "distant modes": (2, two_modes, 1e-7),
    "kink": (2, lambda x: stats.laplace.logpdf(x).sum(1), 1e-3),
    "cliff": (1, lambda x: stats.expon.logpdf(x[:, 0]), 1e-4),
    "funnel": (2, lambda x: normal(x[:, 0], 0, 1.5) + normal(x[:, 1], 0, np.exp(x[:, 0])), 0.01),
    "banana": (2, lambda x: normal(x[:, 0]) + normal(x[:, 1], x[:, 0] ** 2, 0.2), 1e-3),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_quadrature_finds_all_the_mass_and_bounds_its_error(shape):
    size, log_density, enough = SHAPES[shape]
    found = integrate(Written(size, lambda x: log_density(x) - 5000))
    assert abs(found.log_value + 5000) <= 1.1 * found.error < enough


def test_quadrature_draws_each_mode_in_proportion():
    points = integrate(Written(2, two_modes)).draw(np.random.default_rng(1), 20_000)[:, 0]
    assert stats.binomtest(int((points > 500).sum()), 20_000, 0.7).pvalue > 0.001
    assert stats.kstest(points[points < 500], "norm").pvalue > 0.001


def test_a_density_that_never_falls_off_is_refused():
    with pytest.raises(sp.ModelError, match="improper"):
        integrate(Written(1, lambda x: -np.log1p(x[:, 0] ** 2) / 4))


@pytest.mark.parametrize(
    "method",
    [
        "quadrature",
        "importance",
        "rejection",
        sp.Importance(stats.beta(2, 5)),
        sp.Importance({"p": stats.norm(0.3, 0.3)}),
        sp.Importance("prior"),
        sp.Rejection(stats.uniform(), HIGHEST),
        sp.Rejection(stats.beta(2, 5)),
    ],
)
def test_draws_follow_the_closed_form(method):
    draws = sp.fit(COIN, method, draws=5000, seed=1).posterior["p"].values.ravel()
    assert stats.kstest(draws, stats.beta(3, 10).cdf).pvalue > 0.001


def test_the_acceptance_rate_is_the_evidence_over_the_bound():
    attrs = sp.fit(COIN, sp.Rejection(stats.uniform(), 0.5), seed=1).attrs
    error = math.sqrt(1 / 6 * 5 / 6 / attrs["proposals"])
    assert attrs["acceptance_rate"] == pytest.approx(1 / 12 / 0.5, abs=4 * error)


@pytest.mark.parametrize(
    "envelope", [sp.Rejection(stats.uniform(), 0.99 * HIGHEST), sp.Rejection(stats.uniform(0, 0.5))]
)
def test_an_envelope_that_is_too_low_is_an_error(envelope):
    with pytest.raises(sp.ModelError, match="envelope is too low"):
        sp.fit(COIN, envelope, seed=1)


def test_weights_are_kept_and_bad_ones_are_reported():
    fit = sp.fit(COIN, "importance", seed=1)
    weights = np.exp(fit["importance"]["log_weight"].values)
    assert fit.attrs["weights_ess"] == pytest.approx(weights.sum() ** 2 / (weights**2).sum())
    assert weights.mean() == pytest.approx(1 / 12, abs=4 * weights.std() / weights.size**0.5)
    with pytest.warns(sp.ConvergenceWarning):
        sp.fit(COIN, sp.Importance(stats.norm(0.2, 0.03)), seed=1)


def test_quadrature_sees_a_conflict_of_prior_and_data_in_a_hierarchy():
    prior = {"mu": sp.Prior("Normal", mu=0, sigma=5), "tau": sp.Prior("HalfCauchy", beta=5)}
    y = np.random.default_rng(1).normal(100, 1.4, 30)
    with pytest.warns(sp.ModelWarning):
        fit = sp.fit(sp.Hierarchical(y, "normal", sigma=1, prior=prior), "quadrature", seed=1)
    assert 80 < float(fit.posterior["tau"].median()) < 105


def test_quadrature_is_the_reference_where_there_is_no_closed_form():
    prior = {"mu": sp.Prior("Cauchy", alpha=0, beta=1)}
    model = sp.Conjugate([1.0, 2.2, 0.4, 9, 7, 8.5], "normal", groups=list("aaabbb"), prior=prior)
    methods = ["quadrature", "importance", "rejection", "gibbs"]
    result = sp.compare(model, methods, seed=1)
    assert result.reference == "quadrature"
    assert (result.table["verdict"] == "agrees").all()


def test_methods_say_when_they_do_not_apply():
    rng = np.random.default_rng(1)
    data = dict(zip("abc", rng.normal(size=(3, 30)), strict=True), y=rng.integers(2, size=30))
    with pytest.raises(sp.ModelError, match="4 parameters to integrate over"):
        sp.fit(sp.Regression("y ~ a + b + c", data, "bernoulli"), "quadrature")
    with pytest.raises(sp.ModelError, match="each of p"):
        sp.fit(COIN, sp.Importance({"q": stats.uniform()}))
    with pytest.raises(sp.ModelError, match="frozen SciPy"):
        sp.Rejection(lambda x: x)


@pytest.mark.parametrize(
    ("density", "options", "law", "integral"),
    [
        (lambda x: x**2, {"bounds": (0, 1)}, stats.beta(3, 1), 1 / 3),
        (lambda x: (x * (1 - x)) ** -0.5, {"bounds": (0, 1)}, stats.beta(0.5, 0.5), math.pi),
        (lambda x: math.exp(-x) if x > 0 else 0, {}, stats.expon(), 1),
        (lambda x: 1 / (1 + x**2), {}, stats.cauchy(), math.pi),
        (lambda x: -((x - 1e6) ** 2) / 2, {"log": True}, stats.norm(1e6), math.sqrt(2 * math.pi)),
        (stats.norm(), {"bounds": (9, np.inf)}, stats.truncnorm(9, np.inf), stats.norm.sf(9)),
    ],
)
def test_inverse_cdf_draws_from_the_density(density, options, law, integral):
    found = sp.inverse_cdf(density, draws=20_000, seed=1, **options)
    assert stats.kstest(found.posterior["x"].values.ravel(), law.cdf).pvalue > 0.001
    assert found.attrs["log_integral"] == pytest.approx(math.log(integral), abs=1e-4)


@pytest.mark.parametrize(
    ("density", "bounds", "message"),
    [
        (np.sin, (0, 6), "must not be negative"),
        (lambda x: 1 / x, (0, 1), "no finite integral"),
        (lambda x: 1 / abs(x - 1), (0, 3), "no finite integral"),
        (stats.beta(1, 0.1), (0, 1), "rounding of a pole"),
        (lambda x: 1.0, (0, np.inf), "no finite integral"),
        (lambda x: 0 * x, (0, 1), "zero wherever"),
        (np.exp, (1, 0), "lower one first"),
    ],
)
def test_inverse_cdf_refuses_what_is_no_density(density, bounds, message):
    with pytest.raises(sp.ModelError, match=message):
        sp.inverse_cdf(density, bounds)
