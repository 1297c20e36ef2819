"""The JZS prior on factors: orthonormal contrasts, and one scale for each term."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from posteriors import assert_same_posterior
from scipy import linalg, special, stats

import srai_ppl as sp

pytestmark = pytest.mark.filterwarnings("error")

JZS = sp.Prior("JZS")


def table(rows=45):
    rng = np.random.default_rng(1)
    a, b, x = rng.integers(3, size=rows), rng.integers(2, size=rows), rng.normal(size=rows)
    y = 0.9 * a + 0.4 * a * b + 0.3 * x + rng.normal(size=rows)
    return pd.DataFrame({"a": np.array([*"pqr"])[a], "b": np.array([*"uv"])[b], "x": x, "y": y})


def rouder(data, terms):
    """The log Bayes factor against the mean alone: y's covariance, on a grid of each term's g."""
    y, blocks = data["y"].to_numpy(), []
    for term in terms:
        block = np.ones((len(y), 1))
        for name in term.split(":"):
            codes, levels = pd.factorize(data[name])
            block = linalg.khatri_rao(block.T, linalg.helmert(len(levels))[:, codes]).T
        blocks.append(block)
    centring = linalg.helmert(len(y))
    y, kernels = centring @ y, [centring @ block @ block.T @ centring.T for block in blocks]
    step = 0.25 if len(terms) == 1 else 0.8
    logs = np.arange(-6, 10, step)
    weights = stats.invgamma(0.5, scale=0.5**2 / 2).logpdf(np.exp(logs)) + logs + np.log(step)
    nodes = np.array([*itertools.product(range(len(logs)), repeat=len(terms))])
    covariances = np.eye(len(y)) + np.tensordot(np.exp(logs)[nodes], kernels, 1)
    ratios = np.linalg.solve(covariances, y) @ y / (y @ y)
    heights = -np.linalg.slogdet(covariances)[1] / 2 - len(y) / 2 * np.log(ratios)
    return special.logsumexp(heights + weights[nodes].sum(axis=1))


def factor(formula, data, **options):
    null = sp.Regression("y ~ 1", data, prior="flat")
    return sp.bayes_factor(sp.Regression(formula, data, prior=JZS), null, seed=1, **options)


@pytest.mark.parametrize("terms", [["a"], ["a", "b"], ["a", "b", "a:b"]], ids=" + ".join)
def test_a_bayes_factor_is_rouders_under_any_names_and_order(terms):
    data = table(24)
    expected = rouder(data, terms)
    renamed = data.replace({"a": {"p": "z"}, "b": {"u": "w"}})
    for rows, order in [(data, terms), (renamed, [term[::-1] for term in terms[::-1]])]:
        found = factor(f"y ~ {' + '.join(order)}", rows)
        assert abs(found.log_value - expected) < 4 * found.se + 1e-3


def test_slopes_by_level_depend_on_no_name_origin_or_unit():
    data = table()
    other = data.replace({"a": {"p": "z"}}).assign(x=100 + 7 * data["x"])
    first, second = factor("y ~ x * a", data), factor("y ~ a * x", other)
    assert abs(first.log_value - second.log_value) < 4 * np.hypot(first.se, second.se) + 1e-4


def test_a_whole_term_at_zero_is_the_model_without_it():
    full, smaller = (sp.Regression(f, table(), prior=JZS) for f in ("y ~ a + x", "y ~ x"))
    expected = sp.bayes_factor(full, smaller, seed=1)
    found = sp.bayes_test(full, {"beta[a]": 0}, seed=1)
    assert abs(found.log_value - expected.log_value) < 4 * np.hypot(found.se, expected.se) + 1e-4


def test_either_side_of_a_contrast_has_half_the_prior():
    model = sp.Regression("y ~ a * b", table(), prior=JZS)
    test = sp.bayes_test(model, {"beta[a[q]]": (None, 0)}, prior_probability=None, seed=1)
    assert test.prior_probability == pytest.approx(0.5, abs=1e-4)


def test_the_engines_and_the_densities_agree():
    model = sp.Regression("y ~ a * b", table(20), prior=JZS)
    assert_same_posterior(sp.fit(model, seed=1), sp.fit(model, "gibbs", seed=1))
    density = model.density
    points = density.starts()[0] + np.random.default_rng(1).normal(size=(3, density.size))
    values, gradients = density.gradients(points)
    moved = points[:, None] + 1e-6 * np.eye(density.size)
    slopes = [
        (density.log_density(near) - at) / 1e-6 for near, at in zip(moved, values, strict=True)
    ]
    assert_allclose(slopes, gradients, atol=1e-3)
