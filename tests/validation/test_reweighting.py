import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.special import logsumexp

from srai_ppl.validation.leave_out import reweighted


@pytest.mark.parametrize("draws", [100, 4000])
def test_reweighting_equals_arviz(draws):
    rng = np.random.default_rng(draws)
    shapes = np.array([1.0, 1.2, 1.5, 2, 3, 5, 10, 20, 50])
    scores = -800 - shapes[:, None] * rng.exponential(size=(len(shapes), draws))
    scores = np.vstack([scores, rng.normal(size=(3, draws))])
    log_weights, expected = array_stats.psislw(scores)
    fitted, elpd, k = reweighted(scores.copy())
    assert k == pytest.approx(expected, rel=1e-9)
    assert elpd == pytest.approx(logsumexp(log_weights + scores, axis=1), rel=1e-11)
    assert fitted == pytest.approx(logsumexp(scores, axis=1) - np.log(draws), rel=1e-11)


def test_weights_that_no_tail_describes_call_for_a_refit():
    scores = np.tile(np.random.default_rng(1).normal(size=1000), (3, 1))
    scores[0, 0] = -np.inf
    scores[1, 0] = -5000  # one weight dwarfs the rest
    scores[2] = np.r_[-9.0, -8, np.zeros(998)]  # the tail is mostly ties
    _, elpd, k = reweighted(scores.copy())
    assert list(k) == [np.inf] * 3
    assert elpd == pytest.approx(np.log(1000) - logsumexp(-scores, axis=1))
