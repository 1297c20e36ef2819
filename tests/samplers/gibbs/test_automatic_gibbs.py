"""Automatic samplers against enumeration and closed forms."""

import itertools

import numpy as np
import pymc as pm
import pytest
from posteriors import assert_converged, assert_moments
from scipy import special, stats

import srai_ppl as sp

pytestmark = [
    pytest.mark.filterwarnings("error::srai_ppl.errors.ConvergenceWarning"),
    pytest.mark.usefixtures("general_route"),
]


def test_a_change_point_matches_enumeration():
    y = np.random.default_rng(3).poisson(np.repeat([3.0, 1.5], [12, 18]))
    with pm.Model() as model:
        day = pm.DiscreteUniform("day", 1, 29)
        rate = pm.Gamma("rate", 2, 1, shape=2)
        pm.Poisson("y", pm.math.switch(np.arange(30) < day, rate[0], rate[1]), observed=y)
    fit = sp.fit(model, seed=1)

    days = np.arange(1, 30)
    shapes = 2 + np.array([y.cumsum()[:-1], y.sum() - y.cumsum()[:-1]])
    rates = 1 + np.array([days, 30 - days])
    chances = special.softmax((special.gammaln(shapes) - shapes * np.log(rates)).sum(axis=0))
    drawn = fit["posterior"]["day"].values
    assert fit.attrs["method"] == "gibbs"
    assert "not " not in fit.attrs["plan"]
    assert drawn.dtype == np.int64
    for edge in days[(chances.cumsum() > 0.05) & (chances.cumsum() < 0.95)]:
        assert_moments(drawn <= edge, mean=chances[:edge].sum())
    for side in (0, 1):
        assert_moments(
            fit["posterior"]["rate"][..., side], mean=shapes[side] / rates[side] @ chances
        )


def test_mixture_labels_and_weights_match_enumeration():
    y, means = np.array([-1.2, 0.3, 0.8, 2.5, 1.0]), np.array([-1.0, 1.0, 2.0])
    with pm.Model() as model:
        weights = pm.Dirichlet("weights", np.full(3, 0.7))
        z = pm.Categorical("z", weights, shape=5)
        pm.Normal("y", pm.Data("means", means)[z], observed=y)
    posterior = sp.fit(model, "gibbs", seed=1)["posterior"]

    labels = np.array(list(itertools.product(range(3), repeat=5)))
    sizes = 0.7 + (labels[..., None] == np.arange(3)).sum(axis=1)
    logs = stats.norm.logpdf(y, means[labels]).sum(axis=1) + special.gammaln(sizes).sum(axis=1)
    chances = special.softmax(logs)
    for i in range(5):
        assert_moments(posterior["z"][..., i], mean=chances @ labels[:, i])
    for k in range(3):
        assert_moments(posterior["weights"][..., k], mean=chances @ sizes[:, k] / 7.1)


def test_closed_draws_have_their_exact_moments():
    x = np.column_stack([np.ones(6), np.arange(6.0), np.arange(6.0) ** 2])
    y = np.array([0.3, 1.1, 2.4, 2.9, 4.2, 5.5])
    with pm.Model() as model:
        pm.Normal("y", x @ pm.Normal("beta", 1, 2, shape=3), 0.5, observed=y)
        pm.Binomial("k", 11, pm.Beta("p", 0.5, 0.5), observed=0)
        pm.Normal("e", 0, pm.InverseGamma("variance", 9, 2) ** 0.5, observed=y)
        ordered = pm.distributions.transforms.ordered
        pm.Normal("cuts", shape=3, transform=ordered, initval=[-1, 0, 1])
    posterior = sp.fit(model, "gibbs", seed=1)["posterior"]

    covariance = np.linalg.inv(np.eye(3) / 4 + x.T @ x * 4)
    mean = covariance @ (1 / 4 + x.T @ y * 4)
    for row in [*np.eye(3), x[3]]:
        assert_moments(posterior["beta"].values @ row, row @ mean, (row @ covariance @ row) ** 0.5)
    for name, law in {
        "p": stats.beta(0.5, 11.5),
        "variance": stats.invgamma(12, scale=2 + y @ y / 2),
    }.items():
        assert_moments(posterior[name], law.mean(), law.std())
    assert_moments(posterior["cuts"][..., 2], mean=1.5 / np.sqrt(np.pi))  # the largest of three


def test_metropolis_moves_counts_that_have_a_fixed_total():
    with pm.Model() as model:
        pm.Multinomial("cells", 24, np.full(12, 1 / 12))
    cells = sp.fit(model, "metropolis", seed=1)["posterior"]["cells"].values
    assert (cells.sum(axis=-1) == 24).all()
    for cell in np.moveaxis(cells, -1, 0):
        assert_converged(cell)
        assert_moments(cell, 2, 1.354006)


def test_missing_counts_are_imputed():
    with pm.Model() as model, pytest.warns(pm.exceptions.ImputationWarning):
        pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=np.array([3, np.nan, 1, 4, np.nan]))
    posterior = sp.fit(model, "gibbs", seed=1)["posterior"]
    assert_moments(posterior["rate"], 2.5, np.sqrt(10) / 4)
    assert_moments(posterior["y"][..., 4], 2.5, np.sqrt(2.5 + 10 / 16))
    assert (posterior["y"][..., 0] == 3).all()


def test_a_walk_never_reads_past_an_array():
    heights = np.log([0.2, 0.5, 0.3])
    with pm.Model() as model:
        k = pm.Binomial("k", pm.DiscreteUniform("n", 2, 2), 0.5)  # its upper bound is not fixed
        pm.Potential("height", pm.Data("heights", heights)[k])
    assert_moments(sp.fit(model, "metropolis", seed=1)["posterior"]["k"], 0.4 / 0.375)
