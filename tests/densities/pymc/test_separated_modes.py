"""Posteriors with separated modes or a funnel: right answers, or else a warning."""

import math
from functools import cache

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from posteriors import assert_converged, assert_moments
from pymc_examples import EFFECTS, ERRORS, pumps
from reference import load_case
from scipy import special, stats

import srai_ppl as sp
from srai_ppl.densities.pymc.adapter import PyMCDensity
from srai_ppl.densities.pymc.profile import Profile
from srai_ppl.inference.pymc_engines.shear import Shear

pytestmark = [
    pytest.mark.filterwarnings("error::srai_ppl.errors.ConvergenceWarning"),
    pytest.mark.usefixtures("general_route"),
]
TAU = np.geomspace(1e-4, 1e4, 4000)
NOISE = 1.4 * stats.norm.ppf(np.linspace(0.02, 0.98, 30))


@cache
def _centred():
    with pm.Model() as model:
        y = pm.Data("estimates", NOISE)
        theta = pm.Normal("theta", pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), shape=30)
        pm.Normal("y", theta, pm.Data("errors", np.ones(30)), observed=y)
    return model


def centred(y, errors=1.0):
    """The model with these data, and the log mass at each of TAU."""
    errors = errors * np.ones(30)
    pm.set_data({"estimates": y, "errors": errors}, model=_centred())
    weights = 1 / (errors**2 + TAU[:, None] ** 2)
    total = weights.sum(axis=1)
    mean = weights @ y / total
    logs = stats.norm.logpdf(y, mean[:, None], weights**-0.5).sum(axis=1)
    logs += stats.norm.logpdf(mean, 0, np.sqrt(25 + 1 / total)) + np.log(2 * np.pi / total) / 2
    return _centred(), logs + stats.halfcauchy.logpdf(TAU, scale=5) + np.log(
        TAU * np.log(1e8) / 3999
    )


def schools():
    """Rubin's eight, and others that say nothing."""
    return centred(np.pad(EFFECTS, (0, 22)), np.pad(ERRORS, (0, 22), constant_values=1e4))


@cache
def squared():
    """Modes at −20 and 20, whose masses are as the prior's heights there."""
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("x", 3, 10) ** 2, 5, observed=400.0)
    return model


def test_the_search_weighs_each_mode_of_a_scale():
    model, logs = centred(78 + NOISE)
    modes = sorted(PyMCDensity(model).landscape.modes, key=lambda mode: -mode.point[0])
    masses = [special.logsumexp(logs[side]) for side in (TAU < 10, TAU > 10)]
    np.testing.assert_allclose([mode.log_mass for mode in modes], masses, atol=0.3)


def test_a_posterior_with_one_mode_has_no_traps():
    landscape = PyMCDensity(pumps(load_case("posterior_pumps")[1])).landscape
    assert len(landscape.modes) == 1
    assert not landscape.has_traps
    assert not landscape.necks


@pytest.mark.parametrize("method", ["auto", "gibbs", "metropolis"])
@pytest.mark.parametrize("centre", [70, 78, 100])  # the data win, both count, the prior wins
def test_a_conflict_of_prior_and_data_is_fitted_and_reported(method, centre):
    model, logs = centred(centre + NOISE)
    with pytest.warns(sp.ModelWarning, match="conflict: the data put mu near"):
        fit = sp.fit(model, method, seed=1)
    assert_moments(np.log(fit["posterior"]["tau"]), special.softmax(logs) @ np.log(TAU))


@pytest.mark.parametrize("method", ["auto", "metropolis"])
def test_the_neck_of_a_centred_hierarchy_is_reached(method):
    model, logs = schools()
    fit = sp.fit(model, method, draws=4000, seed=1)
    assert_moments(fit["posterior"]["tau"] < 0.5, special.softmax(logs)[TAU < 0.5].sum())


def test_one_divergence_counts_in_a_funnel_and_only_there():
    stats = {"diverging": np.arange(4000).reshape(4, -1) == 0}
    assert "funnel that tau makes" in PyMCDensity(schools()[0]).doubts({}, stats)[0]
    assert PyMCDensity(centred(3 * NOISE)[0]).doubts({}, stats) == []


@cache
def _log_scaled():
    with pm.Model() as model:
        log_tau = pm.Normal("log_tau", pm.Data("centre", 1.0), pm.Data("width", 1.5))
        theta = pm.Normal("theta", pm.Normal("mu", 5, 1), pm.math.exp(log_tau), shape=8)
        pm.Normal("y", theta, 1e4, observed=EFFECTS)
    return model


def log_scaled(centre, width):
    """The data say nothing, so the posterior is the prior."""
    pm.set_data({"centre": centre, "width": width}, model=_log_scaled())
    return _log_scaled()


@pytest.mark.slow
def test_a_scale_given_by_its_log_makes_a_funnel_too():
    model = log_scaled(1.0, 1.5)
    landscape = PyMCDensity(model).landscape
    assert (landscape.necks, landscape.has_traps) == (["log_tau"], False)
    assert_moments(sp.fit(model, seed=1)["posterior"]["log_tau"], 1, 1.5)


def test_rounding_in_a_deep_neck_makes_no_mode():
    density, none = PyMCDensity(log_scaled(1.0, 1.5)), np.zeros(0, int)
    joint_mode = np.array([1 - 8 * 1.5**2, *[5.0] * 9])
    assert (
        Profile(density, none, np.arange(2, 10), True).given_scales(joint_mode, None, 1e-3) is None
    )


def test_a_neck_that_rounding_hides_is_reported():
    with pytest.warns(sp.ConvergenceWarning, match="scale of theta has mass so near zero"):
        sp.fit(log_scaled(-20.0, 8.0), "gibbs", seed=1)


def test_a_search_that_stops_among_many_modes_says_so():
    with pm.Model() as model:
        pm.Potential("ripples", 20 * pm.math.cos(pm.Normal("x", 0, 100)))
    assert "at least 12 separated modes" in PyMCDensity(model).cautions()[0]


@pytest.mark.filterwarnings("ignore:Numba will use object mode")
def test_the_search_bears_an_op_that_raises_far_from_the_mass():
    @pytensor.wrap_py(itypes=[pt.dscalar], otypes=[pt.dscalar])
    def black_box(x):
        return np.array(3 * x - math.exp(x))

    with pm.Model() as model:
        pm.Potential("log_gamma", black_box(pm.Flat("x")))
    x = sp.fit(model, seed=1)["posterior"]["x"]
    assert_moments(x, special.digamma(3), special.polygamma(1, 3) ** 0.5)


@pytest.mark.slow
def test_rescaling_keeps_a_prior_of_three_levels():
    with pm.Model() as model:
        scales = pm.HalfNormal("scales", shape=2)
        upper = pm.Normal("upper", pm.Normal("mu", 0, 3), scales, shape=(3, 2))
        pm.Normal("lower", upper[[0, 0, 1, 2]], tau=pm.Gamma("precision", 2, 2))
    fit = sp.fit(model, "gibbs", seed=1)
    assert "rescales upper, lower" in fit.attrs["plan"]
    assert_moments(fit["posterior"]["mu"], 0, 3)
    assert_moments(fit["posterior"]["precision"], 1, 0.5**0.5)
    assert_moments(fit["posterior"]["scales"][..., 1], stats.halfnorm.mean(), stats.halfnorm.std())


@pytest.mark.parametrize("method", ["auto", "gibbs"])
def test_mirrored_modes_get_their_shares(method):
    negative = sp.fit(squared(), method, seed=1)["posterior"]["x"] < 0
    assert_moments(negative, special.expit(-1.2))


def test_a_lone_chain_that_stays_in_one_mode_is_reported():
    with pytest.warns(sp.ConvergenceWarning, match="separated modes.* x is near -20 .* 23%"):
        sp.fit(squared(), "nuts", chains=1, seed=1)


def test_nuts_follows_the_ridge_of_an_intercept_and_its_effects():
    y = 5 + NOISE
    with pm.Model() as model:
        mean = pm.Normal("intercept", 0, 10) + pm.Normal("effects", 0, 2, shape=30)
        pm.Normal("y", mean, 0.05, observed=y)
    density = PyMCDensity(model)
    assert len(Shear.at(density, density.start).axes) == 1
    fit = sp.fit(model, "nuts", seed=1)
    precision = 1 / 100 + 30 / 4.0025
    assert_converged(fit["posterior"]["intercept"])
    assert_moments(fit["posterior"]["intercept"], y.sum() / 4.0025 / precision, precision**-0.5)
    assert fit["sample_stats"]["n_steps"].mean() < 16


def test_the_search_bears_an_angle_and_a_prior_without_draws():
    with pm.Model() as angle:
        pm.VonMises("direction", 3.1, 2)
    with pm.Model() as custom:
        pm.CustomDist("x", logp=lambda value: -(value**2) / 2)
    assert not PyMCDensity(angle).landscape.has_traps
    (mode,) = PyMCDensity(custom).landscape.modes
    np.testing.assert_allclose(mode.log_mass, np.log(2 * np.pi) / 2, rtol=1e-6)


def test_a_conflict_is_doubted_where_whole_numbers_prevent_a_search():
    with pm.Model() as model:
        mean = pm.Normal("mu", 0, 5) + pm.Bernoulli("shifted", 0.5)
        pm.Normal("y", mean, pm.HalfCauchy("tau", 5), observed=100 + NOISE)
    density, one = PyMCDensity(model), np.ones((1, 1))
    draws = {"shifted": one, "tau": one}
    assert "mu lies far out" in density.doubts(draws | {"mu": 100 * one}, {})[0]
    assert density.doubts(draws | {"mu": 8 * one}, {}) == []
