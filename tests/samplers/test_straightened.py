import numpy as np
import pytest
from scipy import stats

from srai_ppl.densities.base import Target
from srai_ppl.densities.modes import climb
from srai_ppl.samplers.straightened import Straightened


class LogScaleAndNormal(Target):
    """The logarithm of a half-normal variable, whose left tail is exponential, and a normal."""

    size = 2

    def log_density(self, points):
        log_scale, normal = points.T
        skewed = stats.halfnorm.logpdf(np.exp(log_scale)) + log_scale
        return skewed + stats.norm.logpdf(normal, 5, 3)


@pytest.fixture(scope="module")
def straightened():
    return Straightened(LogScaleAndNormal(), climb(LogScaleAndNormal(), np.ones(2), 1e-6))


def test_a_standard_normal_becomes_a_close_proposal_with_the_same_total_mass(straightened):
    points = np.random.default_rng(0).standard_normal((20_000, 2))
    weights = np.exp(straightened.log_density(points) - stats.norm.logpdf(points).sum(axis=1))
    assert straightened.skewed.tolist() == [0]
    assert weights.std() < 0.2
    assert abs(weights.mean() - 1) < 4 * weights.std() / np.sqrt(len(weights))
