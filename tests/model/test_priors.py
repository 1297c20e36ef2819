import pickle

import numpy as np
import preliz as pz
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import quad

import srai_ppl as sp
from srai_ppl import Prior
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
def test_a_prior_matches_preliz_and_its_own_derivatives(outside):
    prior = Prior.of(outside, "x")
    x = prior.quantile(SHARES)
    assert_allclose(outside.cdf(x), SHARES, rtol=1e-6)
    assert_allclose(prior.log_density(x), outside.logpdf(x), rtol=1e-9)
    below, at, above = (log_prior(prior.row(), x[2] + step) for step in (-1e-6, 0, 1e-6))
    assert_allclose(np.subtract(above, below)[:2] / 2e-6, at[1:], atol=1e-6)
    assert pickle.loads(pickle.dumps(prior)) == prior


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
