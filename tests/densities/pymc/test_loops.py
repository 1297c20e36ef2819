"""Series drawn for all posterior draws at once, against their closed forms."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import stats

from srai_ppl.densities.pymc.loops import has_loop
from srai_ppl.densities.pymc.simulation import draw_at_once

COUNT = 4000


def drawn(variable, free):
    assert has_loop([variable], list(free))
    return draw_at_once(np.random.default_rng(1), [variable], {}, free)[0]


def assert_standard_normal(noise):
    """At each time, and independently of the time before."""
    assert min(stats.kstest(column, "norm").pvalue for column in noise.T) > 1e-4
    assert abs(np.mean(noise[:, 1:] * noise[:, :-1])) < 4 / np.sqrt(noise[:, 1:].size)


def test_an_autoregression_follows_each_draws_own_coefficients():
    rho, sigma = pt.vector(shape=(3,)), pt.scalar()
    series = pm.AR.dist(rho, sigma, constant=True, init_dist=pm.Normal.dist(5, 2), shape=12)
    rng = np.random.default_rng(2)
    rhos, sigmas = rng.uniform(-1, 1, (COUNT, 3)), rng.uniform(0.5, 2, COUNT)
    y = drawn(series, {rho: rhos, sigma: sigmas})
    means = rhos[:, [0]] + rhos[:, [1]] * y[:, 1:-1] + rhos[:, [2]] * y[:, :-2]
    assert_standard_normal(np.c_[(y[:, :2] - 5) / 2, (y[:, 2:] - means) / sigmas[:, None]])


def test_a_garch_series_has_the_variance_of_its_recursion():
    alpha, alphas = pt.scalar(), np.linspace(0.1, 0.5, COUNT)
    y = drawn(pm.GARCH11.dist(0.3, alpha, 0.4, initial_vol=2.0, shape=10), {alpha: alphas})
    variances = [np.full(COUNT, 4.0)]
    for before in y.T[:-1]:
        variances.append(0.3 + alphas * before**2 + 0.4 * variances[-1])
    assert_standard_normal(y / np.sqrt(variances).T)


def test_a_loop_without_randomness_reads_its_sequence_and_gives_further_outputs():
    rate, rates, doses = pt.scalar(), np.array([0.5, 0.9]), np.array([1.0, 0.0, 2.0])
    _, doubled = pytensor.scan(
        lambda dose, level, rate: (rate * level + dose, 2 * level),
        sequences=[doses],
        outputs_info=[pt.ones(()), None],
        non_sequences=[rate],
        return_updates=False,
    )
    expected = 2 * np.c_[np.ones(2), rates + 1, rates * (rates + 1)]
    assert drawn(doubled, {rate: rates}) == pytest.approx(expected)
