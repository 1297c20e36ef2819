"""Where the likelihood is flat on one side, the posterior keeps its prior's heavy tail."""

import numpy as np
import pytest
from posteriors import assert_moments
from scipy import stats
from scipy.special import expit, ndtr

import srai_ppl as sp
from srai_ppl import Prior

pytestmark = pytest.mark.filterwarnings("error")

LIKELIHOODS = {
    ("binomial", "logit"): lambda y, eta: stats.binom.pmf(y, 50, expit(eta)),
    ("binomial", "probit"): lambda y, eta: stats.binom.pmf(y, 50, ndtr(eta.clip(-30))),
    ("poisson", "log"): lambda y, eta: stats.poisson.pmf(y, 50 * np.exp(eta.clip(max=50))),
}


@pytest.mark.parametrize(("family", "link"), LIKELIHOODS)
@pytest.mark.parametrize(("nu", "scale"), [(1, 2.5), (1, 0.3), (3, 10)])
def test_a_level_without_events_keeps_the_tail_of_its_effect(family, link, nu, scale):
    likelihood, intercepts = LIKELIHOODS[family, link], np.linspace(-5, 2, 141)[:, None]
    effects = stats.t(nu, scale=scale).ppf((np.arange(8000) + 0.5) / 8000)
    joint = likelihood(12, intercepts) * likelihood(0, intercepts + effects)
    below = np.cumsum((joint * stats.norm.pdf(intercepts, 0, 10)).sum(axis=0))

    prior = {"Intercept": Prior("Normal", sigma=10), "x": Prior("StudentT", nu=nu, sigma=scale)}
    role = {"trials" if family == "binomial" else "exposure": "n"}
    data = {"y": [12, 0], "n": [50, 50], "x": [0, 1]}
    model = sp.Regression("y ~ x", data, family, link, {"beta": prior}, **role)
    drawn = sp.fit(model, draws=5000, seed=1)["posterior"]["beta"].values[..., 1]
    for share in (0.025, 0.5):
        assert_moments(drawn < np.interp(share, below / below[-1], effects), mean=share)
