"""Rising factorials against their products, and gamma and beta draws against their laws."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from srai_ppl.numerics.gammas import betas, standard_gammas
from srai_ppl.numerics.stirling import log_rising_ratio, tally

SIZES = np.array([1e-12, 0.01, 0.3, 9.99, 10.0, 400.0, 1001.0, 1e9, 1e100])


@pytest.mark.parametrize("counts", [[0, 1], [3, 9], [10], [11], [0, 1, 7, 7, 25, 300]])
def test_rising_factorials_keep_their_digits_at_any_size(counts):
    steps, a = np.concatenate([np.arange(n) for n in counts]), SIZES[:, None]
    value, slope = log_rising_ratio(SIZES, tally(np.array(counts, dtype=float)), True)
    assert_allclose(value, np.log1p(steps / a).sum(axis=1), rtol=1e-12, atol=1e-12)
    by_log_size = -(steps / (a + steps)).sum(axis=1)
    assert_allclose(slope * SIZES, by_log_size, rtol=1e-12, atol=1e-12)


def test_rising_factorial_of_a_huge_count():
    n, a = 1e9, SIZES[:-2]
    value, slope = log_rising_ratio(a, tally(np.array([n]), np.array([2.5])), True) / 2.5
    assert_allclose(value, special.gammaln(a + n) - special.gammaln(a) - n * np.log(a), rtol=1e-12)
    assert_allclose(slope, special.digamma(a + n) - special.digamma(a) - n / a, rtol=1e-12)


@pytest.mark.parametrize("shape", [0.05, 0.9, 1.0, 1.3, 7.0, 1e4, 1e15])
def test_gamma_draws_follow_their_law(shape):
    draws = standard_gammas(np.random.default_rng(1), np.full((100, 2001), shape))
    law = stats.gamma(shape) if shape < 1e9 else stats.norm(shape, shape**0.5)
    assert stats.kstest(draws.ravel(), law.cdf).pvalue > 1e-4


def test_neighbouring_gamma_draws_are_independent():
    shapes = np.tile([1.0, 1.0, 0.4, 1.0, 30.0], 100_000)
    ranks = stats.gamma(shapes).cdf(standard_gammas(np.random.default_rng(4), shapes))
    assert stats.kstest(ranks, "uniform").pvalue > 1e-4
    for feature in (ranks, np.abs(ranks - 0.5)):
        assert abs(np.corrcoef(feature[1:], feature[:-1])[0, 1]) < 4.5 / np.sqrt(len(ranks))


@pytest.mark.parametrize(("a", "b"), [(0.3, 0.5), (0.2, 4.0), (1.0, 1.0), (30.0, 2.5)])
def test_beta_draws_follow_their_law(a, b):
    draws = betas(np.random.default_rng(2), np.full(200_000, a), np.full(200_000, b))
    assert stats.kstest(draws, stats.beta(a, b).cdf).pvalue > 1e-4


def test_extreme_shapes_give_draws_and_unknown_ones_stay_unknown():
    rng, tiny = np.random.default_rng(3), np.full(4000, 1e-8)
    assert abs(betas(rng, tiny, 3 * tiny).mean() - 0.25) < 4 * np.sqrt(0.25 * 0.75 / 4000)
    assert_allclose(standard_gammas(rng, np.array([np.nan, 0, np.inf])), [np.nan, 0, np.inf])
