"""A latent series on standardised axes, against a state-space model's closed forms."""

import pickle

import numpy as np
import pymc as pm
import pytest
from arviz_stats import mcse
from scipy import stats

import srai_ppl as sp
from srai_ppl.densities.pymc.adapter import PyMCDensity
from srai_ppl.samplers.standardised import Standardised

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
    assert "level is standardised" in fit.attrs["plan"]
    assert fit.attrs["thin"] <= 2
    steps, times = np.arange(0.002, 0.6, 0.004), np.arange(LENGTH)
    priors = 4 + steps[:, None, None] ** 2 * np.minimum.outer(times, times)
    solved = np.linalg.solve(priors + np.eye(LENGTH), Y)
    log_p = -(np.linalg.slogdet(priors + np.eye(LENGTH))[1] + solved @ Y) / 2
    weights = np.exp(log_p - log_p.max()) * stats.norm.pdf(steps, 0, 0.5)
    for name, given_step in {"step": steps, "level": Y - solved}.items():
        errors = fit["posterior"][name].mean(["chain", "draw"]) - np.average(given_step, 0, weights)
        assert (abs(errors) < 4.5 * mcse(fit["posterior"][name])).all()


def test_the_gradient_is_that_of_the_density_with_two_lags_and_in_another_process():
    with pm.Model() as model:
        rho, first = pm.Normal("rho", [0.5, 0.2], 0.1), pm.Normal.dist(0, 1)
        level = pm.AR("level", rho, pm.LogNormal("step", -1, 0.3), init_dist=first, shape=40)
        pm.Poisson("y", pm.math.exp(level), observed=np.arange(40) % 4)
    series = PyMCDensity(model).series
    assert (series.name, series.lags) == ("level", 2)
    target = Standardised(series)
    point, moves = np.random.default_rng(1).normal(size=target.size), 1e-5 * np.eye(target.size)
    differences = (target.log_density(point + moves) - target.log_density(point - moves)) / 2e-5
    copy = pickle.loads(pickle.dumps(target.compiled(gradient=True)))
    assert copy.evaluate(point[None])[0, 1:] == pytest.approx(differences, abs=1e-5)


def test_a_sum_of_innovations_is_no_series():
    with pm.Model() as model:
        level = pm.HalfNormal("step", 0.5) * pm.Normal("z", shape=40).cumsum()
        pm.Normal("y", level, 1, observed=Y[:40])
    assert PyMCDensity(model).series is None
