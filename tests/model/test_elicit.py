"""Elicited priors meet their statement, by SciPy's account."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from srai_ppl import ModelError, Prior, elicit
from srai_ppl.model.priors.distributions import DISTRIBUTIONS

TWO_PARAMETERS = ["Normal", "Beta", "Gamma", "InverseGamma", "LogNormal", "Laplace", "Logistic"]


def law_of(prior):
    name, shapes, location, scale = DISTRIBUTIONS[prior.name].scipy(**prior.parameters)
    return getattr(stats, name)(*shapes, location, scale)


@pytest.mark.parametrize("scale", [1, 1e-8])
@pytest.mark.parametrize("name", TWO_PARAMETERS)
def test_each_kind_of_statement_is_met(name, scale):
    mean, sd, lower, upper = scale * np.array([0.3, 0.1, 0.1, 0.6])
    law = law_of(elicit(name, mean=mean, sd=sd))
    assert_allclose([law.mean(), law.std()], [mean, sd])
    law = law_of(elicit(name, mean=mean, lower=lower, upper=upper, mass=0.9))
    assert_allclose([law.mean(), law.cdf(upper) - law.cdf(lower)], [mean, 0.9])
    law = law_of(elicit(name, lower=lower, upper=upper))
    assert_allclose(law.cdf([lower, upper]), [0.025, 0.975], rtol=1e-5)


@pytest.mark.parametrize("name", ["Exponential", "HalfNormal", "HalfCauchy"])
def test_a_scale_is_set_by_an_upper_limit(name):
    assert_allclose(law_of(elicit(name, upper=7, mass=0.8)).cdf(7), 0.8)


@pytest.mark.parametrize(
    ("name", "statement", "message"),
    [
        ("Beta", {"mean": 0.5, "sd": 0.6}, "sd below 0.5"),
        ("Beta", {"mean": 20, "sd": 5}, "between 0 and 1"),
        ("Beta", {"mean": 0.5, "lower": 0, "upper": 1}, "Narrow the range"),
        ("Gamma", {"mean": 5, "lower": 1, "upper": 4}, "must increase"),
        ("Normal", {"mean": 5}, "needs mean and sd"),
        ("HalfCauchy", {"mean": 5}, "give one of upper"),
        ("Poisson", {"mean": 5}, "name must be one of"),
    ],
)
def test_a_statement_that_no_prior_meets_is_refused(name, statement, message):
    with pytest.raises(ModelError, match=message):
        elicit(name, **statement)


@pytest.mark.parametrize("name", [name for name, entry in DISTRIBUTIONS.items() if entry.scipy])
def test_quantiles_invert_the_density(name):
    parameters = {key: 1.5 + k for k, key in enumerate(DISTRIBUTIONS[name].defaults)}
    prior, shares = Prior(name, **parameters), np.array([0.01, 0.3, 0.6, 0.99])
    slope = (prior.quantile(shares + 1e-6) - prior.quantile(shares - 1e-6)) / 2e-6
    assert_allclose(-np.log(slope), prior.log_density(prior.quantile(shares)), atol=1e-5)
