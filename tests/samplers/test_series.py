"""A latent series on standardised axes, against a state-space model's closed forms."""

import pickle

import numpy as np
import pymc as pm
import pytest
from arviz_stats import mcse
from scipy import stats

import srai_ppl as sp
from srai_ppl.densities.pymc.adapter import PyMCDensity
from srai_ppl.densities.pymc.series import SeriesMarginal

pytestmark = pytest.mark.slow

LENGTH = 200
_rng = np.random.default_rng(1)
Y = _rng.normal(_rng.normal(0, 0.1, LENGTH).cumsum(), 1)


def local_level():
    with pm.Model() as model:
        step, first = pm.HalfNormal("step", 0.5), pm.Normal.dist(0, 2)
        level = pm.GaussianRandomWalk("level", sigma=step, init_dist=first, shape=LENGTH)
        pm.Normal("y", level, 1, observed=Y)
    return model


def test_a_local_level_agrees_with_its_closed_form_without_much_thinning():
    fit = sp.fit(local_level(), seed=1)
    assert "carry level with them" in fit.attrs["plan"]
    assert fit.attrs["thin"] <= 2
    steps, times = np.arange(0.002, 0.6, 0.004), np.arange(LENGTH)
    priors = 4 + steps[:, None, None] ** 2 * np.minimum.outer(times, times)
    solved = np.linalg.solve(priors + np.eye(LENGTH), Y)
    log_p = -(np.linalg.slogdet(priors + np.eye(LENGTH))[1] + solved @ Y) / 2
    weights = np.exp(log_p - log_p.max()) * stats.norm.pdf(steps, 0, 0.5)
    for name, given_step in {"step": steps, "level": Y - solved}.items():
        errors = fit["posterior"][name].mean(["chain", "draw"]) - np.average(given_step, 0, weights)
        assert (abs(errors) < 4.5 * mcse(fit["posterior"][name])).all()


def test_the_marginal_of_a_gaussian_autoregression_is_exact_also_in_another_process():
    rho, y = np.array([0.5, 0.2]), Y[:40]
    with pm.Model() as model:
        step, first = pm.LogNormal("step", -1, 0.3), pm.Normal.dist(0, 1)
        pm.Normal("y", pm.AR("level", rho, step, init_dist=first, shape=40), 1, observed=y)
    series = PyMCDensity(model).series
    assert (series.name, series.lags) == ("level", 2)
    marginal = pickle.loads(pickle.dumps(SeriesMarginal(series)))
    differences = np.eye(40)
    differences[2:] -= (rho[0] * np.eye(40, k=-1) + rho[1] * np.eye(40, k=-2))[2:]

    def exact(log_step):
        root = np.linalg.inv(differences) * np.r_[1, 1, np.full(38, np.exp(log_step))]
        likelihood = stats.multivariate_normal.logpdf(y, cov=root @ root.T + np.eye(40))
        return likelihood + stats.norm.logpdf(log_step, -1, 0.3)

    found = marginal.log_density(np.array([[-3.0], [-1.0], [1.0]])) + 20 * np.log(2 * np.pi)
    assert found == pytest.approx([exact(-3), exact(-1), exact(1)], abs=1e-4)


def test_a_sum_of_innovations_is_no_series():
    with pm.Model() as model:
        level = pm.HalfNormal("step", 0.5) * pm.Normal("z", shape=40).cumsum()
        pm.Normal("y", level, 1, observed=Y[:40])
    assert PyMCDensity(model).series is None
