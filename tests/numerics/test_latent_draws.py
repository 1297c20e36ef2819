"""Pólya-Gamma and truncated normal draws against their exact laws."""

import numpy as np
import pytest
from numba import njit
from scipy import stats

from srai_ppl.numerics.polya_gamma import PEAK, _trial, polya_gamma
from srai_ppl.numerics.truncated_normal import truncated_normal

DRAWS = 100_000


@njit
def repeat(draw, rng, first, second):
    out = np.empty(DRAWS)
    for i in range(DRAWS):
        out[i] = draw(rng, first, second)
    return out


@pytest.mark.parametrize(
    ("count", "tilt"), [(1, 0.0), (1, -1.5), (1, 1.9), (1, 3.2), (1, 12.0), (7, 2.0), (2, 900.0)]
)
def test_polya_gamma_has_its_moments_and_laplace_transform(count, tilt):
    draws = polya_gamma(np.random.default_rng(1), np.full(DRAWS, 1.0 * count), np.full(DRAWS, tilt))
    c = abs(tilt) or 1e-3
    mean = count * np.tanh(c / 2) / (2 * c)
    variance = count * (2 * np.tanh(c / 2) - c / np.cosh(min(c / 2, 300)) ** 2) / (4 * c**3)
    checks = [(draws, mean), ((draws - mean) ** 2, variance)]
    for t in (1 / mean, 4 / mean):
        ratio = np.cosh(c / 2) / np.cosh(np.sqrt(c * c / 4 + t / 2))
        checks.append((np.exp(-t * draws), ratio**count))
    for values, expected in checks:
        assert abs(values.mean() - expected) < 4.5 * stats.sem(values)


def test_each_polya_gamma_draw_keeps_its_own_count_and_tilt():
    counts, tilts = np.array([3.0, 0, 1, 40, 1]), np.array([0.3, 1, 1e9, -5, 2])
    draws = polya_gamma(np.random.default_rng(1), np.tile(counts, 9999), np.tile(tilts, 9999))
    draws, means = draws.reshape(-1, 5), counts * np.tanh(tilts / 2) / (2 * tilts)
    assert (np.abs(draws.mean(axis=0) - means) <= 4.5 * stats.sem(draws)).all()


@pytest.mark.parametrize("z", [0.0, 0.7, 1.0])
@pytest.mark.parametrize("x", [1.01, 1.7, 4.0])
def test_a_trial_accepts_with_the_ratio_of_the_densities(x, z):
    def ratio(x):
        product = np.prod((1 - np.exp(-4 * np.arange(1, 400) / x)) ** 3)
        return product * np.exp((1 - z * z) / 2 * (x - PEAK))

    assert max(map(ratio, np.linspace(0.01, 6, 600))) <= 1
    normal = (x - 1) / np.sqrt(x)  # its two roots are x and 1/x
    for root, edge in [(x, ratio(x) / (1 + x)), (1 / x, (1 + x * ratio(1 / x)) / (1 + x))]:
        assert _trial(z, normal, edge * (1 - 1e-12)) == pytest.approx(root)
        assert _trial(z, normal, edge * (1 + 1e-12)) == 0


@pytest.mark.parametrize(
    ("lower", "upper"),
    [(-3, np.inf), (0.2, np.inf), (0.5, 2.5), (-np.inf, -40), (-1, 0.5), (-2, 2), (8, 8.1)],
)
def test_truncated_normal_follows_its_distribution(lower, upper):
    draws = repeat(truncated_normal, np.random.default_rng(1), float(lower), float(upper))
    assert stats.kstest(draws[:20_000], stats.truncnorm(lower, upper).cdf).pvalue > 1e-4


def test_a_broken_argument_gives_nan_and_no_endless_loop():
    rng = np.random.default_rng(1)
    assert np.isnan(polya_gamma(rng, np.ones(2), np.array([np.nan, np.inf]))).all()
    assert np.isnan(truncated_normal(rng, np.nan, 1.0))
