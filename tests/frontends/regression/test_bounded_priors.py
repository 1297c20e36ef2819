"""Coefficients with bounded priors, which go through the model's PyMC form."""

import numpy as np
import pytest
from posteriors import assert_moments
from scipy import stats
from scipy.special import softmax

import srai_ppl as sp
from srai_ppl import Prior

pytestmark = pytest.mark.filterwarnings("error::srai_ppl.errors.ConvergenceWarning")


@pytest.mark.parametrize(
    ("prior", "law", "unit"),
    [
        (Prior("HalfNormal", sigma=1), stats.halfnorm(), 1),  # the data press against zero
        (Prior("Uniform", lower=5, upper=9), stats.uniform(5, 4), 1),  # and lie far outside
        (Prior("Uniform", lower=-1e3, upper=1e3), stats.uniform(-1e3, 2e3), 1e4),  # or deep inside
    ],
)
def test_a_bounded_slope_has_the_truncated_t_posterior(prior, law, unit):
    rng = np.random.default_rng(1)
    x = rng.normal(size=60)
    x, y = (x + 2000) * unit, 1 - 0.3 * x + rng.normal(size=60)
    priors = {"beta": {"Intercept": "flat", "x": prior}, "sigma": "flat"}
    fit = sp.fit(sp.Regression("y ~ x", {"x": x, "y": y}, prior=priors), seed=1)
    line, slopes = stats.linregress(x, y), np.linspace(-9, 9, 200_000) / unit
    masses = softmax(stats.t.logpdf(slopes, 58, line.slope, line.stderr) + law.logpdf(slopes))
    mean = masses @ slopes
    sd = np.sqrt(masses @ (slopes - mean) ** 2)
    assert_moments(fit["posterior"]["beta"].values[..., 1], mean, sd)
