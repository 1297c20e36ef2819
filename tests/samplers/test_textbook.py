"""Each textbook kernel against a closed form."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import srai_ppl as sp
from srai_ppl.samplers.textbook import (
    adaptive_metropolis,
    coordinate_slice,
    elliptical_slice,
    hmc,
    mala,
    parallel_tempering,
    random_walk,
)

COUNTS = np.array([2, 5, 9])
# Its log ratios are skewed, correlated and of unequal widths.
MODEL = sp.Conjugate([COUNTS], "multinomial", prior=sp.Prior("Dirichlet", a=[1, 1, 1]))
KERNELS = {
    "random walk": random_walk.kernel(),
    "fixed walk": random_walk.kernel(scale=0.7),
    "adaptive Metropolis": adaptive_metropolis.kernel(),
    "MALA": mala.kernel(),
    "HMC": hmc.kernel(),
    "slice": coordinate_slice.kernel(),
    "elliptical slice": elliptical_slice.kernel(mean=-0.5, covariance=[[1, 0.4], [0.4, 0.5]]),
    "tempering": parallel_tempering.kernel(),
}


def assert_means(draws, truths):
    errors = az.mcse(xr.Dataset({"each": (("chain", "draw", "which"), draws)}))["each"].values
    assert (np.abs(draws.mean(axis=(0, 1)) - truths) < 4 * errors).all()


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.slow
def test_the_means_variances_and_covariances_of_a_dirichlet(name):
    fit = sp.fit(MODEL, KERNELS[name], draws=10_000, seed=1)
    law = stats.dirichlet(COUNTS + 1)
    p = fit["posterior"]["p"].values.reshape(4, -1, 3) - law.mean()
    products = (p[..., None] * p[..., None, :]).reshape(4, -1, 9)
    assert fit.attrs["converged"]
    assert_means(np.dstack([p, products]), np.r_[np.zeros(3), law.cov().ravel()])


def test_arviz_finds_the_energy():
    assert (az.bfmi(sp.fit(MODEL, hmc.kernel(), seed=1))["energy"] > 0.5).all()


def test_adaptive_metropolis_learns_a_narrow_ridge():
    rng = np.random.default_rng(0)
    x = rng.normal(50, 2, 200)
    model = sp.Regression("y ~ x", {"x": x, "y": x + rng.normal(size=200)})
    fit = sp.fit(model, adaptive_metropolis.kernel(), tune=3000, seed=1)
    assert fit.attrs["converged"] and fit.attrs["thin"] < 15


def test_tempering_weighs_separated_modes():
    with pm.Model() as model:
        pm.NormalMixture("x", w=[0.25, 0.75], mu=[-10, 10], sigma=1)
    fit = sp.fit(model, parallel_tempering.kernel(), init={"x": -10}, seed=1)
    assert_means(1.0 * (fit["posterior"]["x"].values[..., None] > 0), 0.75)


def test_bad_settings_are_named():
    with pytest.raises(sp.ModelError, match="positive definite 2 by 2"):
        sp.fit(MODEL, elliptical_slice.kernel(covariance=np.eye(3)))
    with pytest.raises(sp.ModelError, match="rungs"):
        parallel_tempering.kernel(rungs=1)
