"""Estimates and profile intervals of the Laplace families, against searches by brute force."""

from itertools import combinations

import numpy as np
import pytest
from scipy import optimize, stats

import srai_ppl as sp

CRITICAL = stats.chi2.isf(0.05, 1)


def sample(seed, count):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, count))
    y = 1 + 0.5 * x - z + 1.5 * rng.exponential(size=count) - rng.exponential(size=count)
    return {"x": x, "z": z, "y": y}


def highest(family, y, *columns):
    """The peak passes through as many rows as there are coefficients, so try every such set."""
    X, count = np.column_stack([np.ones(len(y)), *columns]), len(y)
    sets = np.array(list(combinations(range(count), X.shape[1])))
    errors = y - np.linalg.solve(X[sets], y[sets][..., None])[..., 0] @ X.T
    above, below = errors.clip(0).mean(axis=1), (-errors).clip(0).mean(axis=1)
    if family == "laplace":
        return -count * (1 + np.log(2 * (above + below).min()))
    has_both_signs = np.minimum(above, below) > 1e-9
    return -count * (1 + 2 * np.log((np.sqrt(above) + np.sqrt(below))[has_both_signs].min()))


@pytest.mark.parametrize(
    "family", ["laplace", pytest.param("asymmetric_laplace", marks=pytest.mark.slow)]
)
def test_a_profile_interval_ends_where_the_exact_likelihood_ratio_rejects(family):
    data = sample(0, 20)  # under the asymmetric family, it has a second and lower peak
    x, z, y = data.values()
    larger, smaller = (sp.Regression(formula, data, family) for formula in ("y ~ x + z", "y ~ z"))
    top = highest(family, y, x, z)
    assert sp.estimate(larger).log_likelihood == pytest.approx(top)
    for end in sp.lr_test(larger, smaller).interval:
        assert 2 * (top - highest(family, y - end * x, z)) == pytest.approx(CRITICAL)


@pytest.mark.slow
def test_a_censored_laplace_likelihood_is_climbed_past_its_kinks():
    x, z, y = sample(0, 20).values()
    censored, y = y > 2.5, np.minimum(y, 2.5)
    data = {"x": x, "z": z, "y": y, "c": np.where(censored, "right", "none")}
    larger, smaller = (
        sp.Regression(formula, data, "laplace", censored="c") for formula in ("y ~ x + z", "y ~ z")
    )

    def profile(slope):
        def loss(p):
            r = (y - p[0] - p[1] * z - (p[3] if slope is None else slope) * x) / p[2]
            tail = np.where(r > 0, -r - np.log(2), np.log1p(-np.exp(-abs(r)) / 2))
            return -np.where(censored, tail, -abs(r) - np.log(2 * p[2])).sum()

        bounds = [(-3, 4), (-3, 2), (0.2, 5), (-2, 2)]
        return -optimize.differential_evolution(loss, bounds, tol=1e-10, rng=0, polish=False).fun

    top = profile(None)
    assert sp.estimate(larger).log_likelihood == pytest.approx(top, abs=1e-3)
    for end in sp.lr_test(larger, smaller).interval:
        assert 2 * (top - profile(end)) == pytest.approx(CRITICAL, abs=2e-3)
