"""Many groups of a few binary rows, whose effects are far from Gaussian, against a grid."""

import numpy as np
import pytest
from posteriors import assert_moments
from scipy import stats
from scipy.special import expit, softmax

import srai_ppl as sp
from srai_ppl.samplers.metric import Metric, learn_metric

PRIOR = {"beta": sp.Prior("Normal", mu=0, sigma=2), "g_sd": sp.Prior("HalfNormal", sigma=2)}


def exact_sd(groups_by_successes):
    """A grid of the effects' sd and its posterior masses, with each effect by Gauss-Hermite."""
    rows = len(groups_by_successes) - 1
    nodes, weights = np.polynomial.hermite_e.hermegauss(150)
    mean, sd = np.linspace(-7, 7, 140)[:, None], (np.arange(250) + 0.5) / 25
    chances = expit(mean[..., None] + sd[:, None] * nodes)
    total = stats.norm.logpdf(mean, 0, 2) + stats.norm.logpdf(sd, 0, 2)
    for successes, groups in enumerate(groups_by_successes):
        total += groups * np.log(chances**successes * (1 - chances) ** (rows - successes) @ weights)
    return sd, softmax(total).sum(axis=0)


@pytest.mark.parametrize("groups_by_successes", [[5, 6, 6, 7, 9, 7], [10, 14, 14, 12]])
def test_the_upper_tail_of_the_scale_is_not_cut_off(groups_by_successes):
    rows = len(groups_by_successes) - 1
    y = np.repeat(np.arange(rows + 1), groups_by_successes)
    data = {"y": y, "n": np.full(len(y), rows), "g": np.arange(len(y))}
    model = sp.Regression("y ~ (1 | g)", data, "binomial", trials="n", prior=PRIOR)
    sd, masses = exact_sd(groups_by_successes)
    for seed in range(12):  # one by one, since a chain that does reach the tail sticks there
        fit = sp.fit(model, seed=seed)
        assert "shifted nodes" in fit.attrs["plan"]
        draws = fit["posterior"]["g_sd"].values[..., 0]
        assert_moments(draws, mean=sd @ masses, sd=np.sqrt(sd**2 @ masses - (sd @ masses) ** 2))


def test_the_metric_whitens_effects_that_follow_shared_axes():
    rng, size = np.random.default_rng(0), 300
    root = np.diag(rng.uniform(0.1, 3, size))
    root[2:, :2] = rng.normal(size=(size - 2, 2))
    noise = rng.normal(size=(200, size))
    points, gradients = noise @ root.T, -noise @ np.linalg.inv(root)
    learnt = learn_metric(Metric.diagonal(np.ones(size)), points, gradients, shared=2)
    spreads = np.linalg.svd(np.linalg.solve(learnt.root(), root), compute_uv=False)
    assert spreads.min() > 0.9 and spreads.max() < 1.1


def test_the_long_tail_of_a_rare_levels_coefficient_is_not_cut_off():
    """Beside tight group effects, one event in 40 rows gives a nearly exact law on a grid."""
    rng = np.random.default_rng(0)
    rare = np.arange(640) < 40
    y = np.where(rare, np.arange(640) == 0, rng.random(640) < 0.5)
    data = {"y": 1 * y, "rare": 1.0 * rare, "common": 1.0 - rare, "g": np.arange(640) % 20}
    prior = {"beta": sp.Prior("Normal", mu=0, sigma=20), "g_sd": sp.Prior("HalfNormal", sigma=0.01)}
    model = sp.Regression("y ~ 0 + rare + common + (1 | g)", data, "bernoulli", prior=prior)
    grid = np.linspace(-40, 5, 9000)
    masses = softmax(grid - 40 * np.logaddexp(0, grid) + stats.norm.logpdf(grid, 0, 20))
    mean = grid @ masses
    for seed in range(8):
        draws = sp.fit(model, seed=seed)["posterior"]["beta"].values[..., 0]
        assert_moments(draws, mean=mean, sd=np.sqrt(grid**2 @ masses - mean**2))


def test_long_tails_in_several_directions_are_not_cut_off():
    """Each of eight cells has one event in 40 rows, and so the same exact law."""
    data = {"y": np.ones(8), "n": np.full(8, 40), "cell": list("abcdefgh")}
    prior = sp.Prior("Normal", mu=0, sigma=20)
    model = sp.Regression("y ~ 0 + cell", data, "binomial", trials="n", prior=prior)
    grid = np.linspace(-40, 5, 9000)
    masses = softmax(grid - 40 * np.logaddexp(0, grid) + stats.norm.logpdf(grid, 0, 20))
    mean = grid @ masses
    fit = sp.fit(model, seed=1)
    assert "Hamiltonian" in fit.attrs["plan"]
    for draws in np.moveaxis(fit["posterior"]["beta"].values, -1, 0):
        assert_moments(draws, mean=mean, sd=np.sqrt(grid**2 @ masses - mean**2))
