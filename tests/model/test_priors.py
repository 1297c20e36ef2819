import inspect
import itertools
import pickle
from contextlib import suppress

import numpy as np
import preliz as pz
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from posteriors import assert_moments
from preliz.distributions import all_continuous
from scipy.integrate import quad

import srai_ppl as sp
from srai_ppl import Prior
from srai_ppl.frontends.pymc_priors import support_of
from srai_ppl.model.priors.log_priors import log_prior

PRELIZ = [
    pz.Normal(1, 2),
    pz.Normal(mu=1, tau=4),
    pz.StudentT(3, 1, 2),
    pz.Cauchy(-1, 2),
    pz.Laplace(1, 2),
    pz.Logistic(1, 2),
    pz.HalfNormal(2),
    pz.HalfStudentT(3, 2),
    pz.HalfCauchy(2),
    pz.Exponential(2),
    pz.Gamma(3, 2),
    pz.Gamma(mu=3, sigma=2),
    pz.InverseGamma(3, 2),
    pz.InverseGamma(mu=3, sigma=2),
    pz.LogNormal(1, 0.5),
    pz.Beta(2, 3),
    pz.Beta(mu=0.3, sigma=0.1),
    pz.Uniform(1, 4),
]
SHARES = np.array([0.05, 0.4, 0.9])


@pytest.mark.parametrize("outside", PRELIZ, ids=lambda outside: type(outside).__name__)
@pytest.mark.slow
def test_a_prior_matches_preliz_and_its_own_derivatives(outside):
    prior = Prior.of(outside, "x")
    x = prior.quantile(SHARES)
    assert_allclose(outside.cdf(x), SHARES, rtol=1e-6)
    assert_allclose(prior.log_density(x), outside.logpdf(x), rtol=1e-9)
    below, at, above = (log_prior(prior.row(), x[2] + step) for step in (-1e-6, 0, 1e-6))
    assert_allclose(np.subtract(above, below)[:2] / 2e-6, at[1:], atol=1e-6)
    assert pickle.loads(pickle.dumps(prior)) == prior


VALUES = {
    "a": 1.9, "alpha": 3.2, "b": 2.5, "beta": 1.6, "c": 0.5, "kappa": 1.7, "lam": 2.2,
    "lower": -1.0, "m": 1.4, "mu": 0.4, "nu": 4.5, "phi": 1.3, "q": 0.3, "s": 0.7, "scale": 1.8,
    "sigma": 0.3, "tau": 3.0, "upper": 3.0,
}  # fmt: skip


def parameterisations(law):
    keys, found = [key for key in inspect.signature(law).parameters if key in VALUES], {}
    for count in range(1, len(keys) + 1):
        for chosen in itertools.combinations(keys, count):
            with suppress(ValueError, TypeError):
                if (outside := law(**{key: VALUES[key] for key in chosen})).is_frozen:
                    found[outside.param_names] = outside
    return list(found.values())


@pytest.mark.parametrize("law", all_continuous, ids=lambda law: law.__name__)
@pytest.mark.slow
def test_every_preliz_prior_has_its_own_density_or_is_refused(law):
    assert parameterisations(law)
    for outside in parameterisations(law):
        if not hasattr(pm, law.__name__):
            with pytest.raises(sp.ModelError, match=law.__name__):
                Prior.of(outside, "x")
            continue
        prior, x = Prior.of(outside, "x"), outside.rvs(5, random_state=1)
        found = pm.logp(prior.pymc_distribution(), x).eval(mode="FAST_COMPILE")
        assert_allclose(found, outside.logpdf(x), rtol=1e-6, atol=1e-7)
        assert_allclose(support_of(prior), outside.support)
        if prior.native:
            assert_allclose(prior.log_density(x), found, rtol=1e-6, atol=1e-7)


def test_a_logit_normal_prior_gives_the_right_posterior():
    outside = pz.LogitNormal(-1, 0.5)
    fit = sp.fit(sp.Conjugate(7, "binomial", trials=10, prior=outside), seed=1)
    p = np.linspace(0, 1, 2001)[1:-1]
    mean = np.average(p, weights=outside.pdf(p) * p**7 * (1 - p) ** 3)
    assert_moments(fit["posterior"]["p"], mean=mean)


@pytest.mark.parametrize("on", ["variance", "precision"])
def test_a_prior_on_a_power_of_the_scale_carries_its_jacobian(on):
    prior = Prior("Gamma", alpha=3, beta=2, on=on)
    mass = quad(lambda x: np.exp(prior.log_density(x)), 1e-9, prior.quantile(0.3))[0]
    assert mass == pytest.approx(0.3, rel=1e-6)


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("Normal", {"sd": 1}, "mu, sigma"),
        ("Normal", {"sigma": -1}, "positive"),
        ("Normal", {"sigma": 1, "tau": 1}, "takes"),
        ("Normal", {"mu": "a"}, "finite numbers"),
        ("Normal", {"on": "variance"}, "positive numbers"),
        ("Gamma", {"alpha": 1}, "alpha, beta"),
        ("normal", {}, "Did you mean 'Normal'"),
    ],
)
def test_a_bad_prior_is_named(name, parameters, message):
    with pytest.raises(sp.ModelError, match=message):
        Prior(name, **parameters)
