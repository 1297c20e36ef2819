import numpy as np
import pytest
from posteriors import assert_moments
from scipy.special import digamma, polygamma

import srai_ppl as sp
from srai_ppl.densities.base import Target
from srai_ppl.densities.modes import climb
from srai_ppl.errors import NotApplicable
from srai_ppl.samplers.audited import Audited


class LogGammas(Target):
    size = 3

    def __init__(self, shape):
        self.shape = shape

    def log_density(self, points):
        return self.shape * (points - np.exp(points)).sum(axis=1)


def audited(shape):
    target = LogGammas(shape)
    return Audited(target, climb(target, np.zeros(3), 1e-6), np.random.default_rng(0))


def test_the_audits_remove_an_error_of_the_polynomial():
    target, repeats = audited(3000), 100_000
    target.coefficients[0, 0] -= 0.004  # which the estimate must then make up for
    point = np.array([[0.03, -0.02, 0.01]])
    estimates = target.unbiased_log_density(np.random.default_rng(1), point.repeat(repeats, axis=0))
    ratios = np.exp(estimates - target.inner.log_density(point))
    error = ratios.std() / np.sqrt(repeats)
    assert abs(np.median(ratios) - 1) > 10 * error
    assert abs(ratios.mean() - 1) < 4 * error


def test_far_points_are_scored_exactly_and_a_skewed_density_is_refused():
    target, far = audited(3000), np.array([[0.3, 0, 0], [0, -50, 0]])
    estimates = target.unbiased_log_density(np.random.default_rng(1), far)
    np.testing.assert_array_equal(estimates, target.inner.log_density(far))
    with pytest.raises(NotApplicable):
        audited(1)


@pytest.mark.parametrize("rows", [800, 8000])
def test_a_regression_keeps_its_exact_posterior(rows):
    """Under a flat prior, each arm's rate is Gamma(its count, its exposure)."""
    rng = np.random.default_rng(0)
    arm, time = np.arange(rows) % 2, rng.uniform(0.1, 0.5, rows)
    data = {"y": rng.poisson(time), "arm": arm, "time": time}
    model = sp.Regression("y ~ 0 + C(arm)", data, "poisson", prior="flat", exposure="time")
    fit = sp.fit(model, draws=5000, seed=1)
    assert "polynomial" in fit.attrs["plan"]
    for k, (count, exposure) in enumerate(
        zip(*(np.bincount(arm, x) for x in (data["y"], time)), strict=True)
    ):
        mean, sd = digamma(count) - np.log(exposure), np.sqrt(polygamma(1, count))
        assert_moments(fit["posterior"]["beta"].values[..., k], mean=mean, sd=sd)
