"""The evidence of plain PyMC models, with the constants that PyMC leaves out."""

import math

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import srai_ppl as sp

pytestmark = pytest.mark.usefixtures("general_route")

EFFECTS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])


@pytest.mark.parametrize("centred", [False, True])
def test_bridging_eight_schools_agrees_with_a_grid_over_mu_and_tau(centred):
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
        theta = pm.Normal("theta", *((mu, tau) if centred else (0, 1)), shape=8)
        pm.Normal("y", theta if centred else mu + tau * theta, ERRORS, observed=EFFECTS)
    means, logs = np.meshgrid(np.arange(-30, 30, 0.25), np.arange(-20, 8, 0.1))
    spreads = np.hypot(np.exp(logs)[..., None], ERRORS)
    joint = stats.norm.pdf(EFFECTS, means[..., None], spreads).prod(axis=-1)
    joint *= stats.norm.pdf(means, 0, 5) * stats.halfcauchy.pdf(np.exp(logs), 0, 5) * np.exp(logs)
    expected = math.log(joint.sum() * 0.25 * 0.1)
    found = sp.evidence(model, "bridge", draws=100_000 if centred else None, seed=1)
    assert abs(found.log_value - expected) < 4 * found.se < 0.03
    prior = {"mu": sp.Prior("Normal", mu=0, sigma=5), "tau": sp.Prior("HalfCauchy", beta=5)}
    template = sp.Hierarchical(EFFECTS, "normal", sigma=ERRORS, prior=prior)
    assert sp.evidence(template).log_value == pytest.approx(expected, abs=1e-6)


def test_an_ordered_prior_is_normalised_by_the_number_of_orders():
    with pm.Model() as model:
        ordered = pm.distributions.transforms.ordered
        cuts = pm.Normal("cuts", shape=3, transform=ordered, initval=[-1, 0, 1])
        pm.Normal("y", cuts.sum(), 1, observed=0.7)  # the sum doesn't care for the order
    found = sp.evidence(model)
    assert found.log_value == pytest.approx(stats.norm.logpdf(0.7, 0, 2), abs=1e-4)
    assert "renormalised" in repr(found)


@pytest.mark.slow
def test_draws_of_a_discrete_and_ordered_prior_are_normalised_once():
    with pm.Model() as model:
        pm.Normal("cuts", shape=2, transform=pm.distributions.transforms.ordered, initval=[-1, 1])
        pm.Normal("y", pm.Bernoulli("k", 0.3), 1, observed=0.7)
    null = sp.bayes_test(model, {"k": (0.5, 1.5)}, draws=2000, seed=1).evidences["the null"]
    assert abs(null.log_value - stats.norm.logpdf(0.7, 1)) < 4 * null.se < 0.2


def test_a_potential_that_truncates_the_prior_is_normalised():
    with pm.Model() as model:
        mu = pm.Normal("mu", 1, 1)
        pm.Potential("positive", pm.math.switch(mu > 0, 0, -np.inf))
        pm.Normal("y", mu, 1, observed=0.5)
    expected = stats.norm.logpdf(0.5, 1, 2**0.5) + stats.norm.logsf(0, 0.75, 0.5**0.5)
    found = sp.evidence(model, seed=1)
    assert abs(found.log_value - expected + stats.norm.logsf(0, 1)) < 4 * found.se < 0.01


def test_tests_and_proposals_work_on_the_natural_scale_of_a_truncated_prior():
    with pm.Model() as model:
        mu = pm.TruncatedNormal("mu", 1, 1, lower=0, upper=3)
        pm.Normal("y", mu, 1, observed=0.5)
    before, after = stats.norm(1, 1), stats.norm(0.75, 0.5**0.5)

    def log_evidence(*ends):
        masses = [np.diff(law.cdf(ends))[0] for law in (after, before)]
        return stats.norm.logpdf(0.5, 1, 2**0.5) + math.log(masses[0] / masses[1])

    assert sp.evidence(model).log_value == pytest.approx(log_evidence(0, 3), abs=1e-7)
    point = log_evidence(0, 3) - stats.norm.logpdf(0.5, 2)
    assert sp.bayes_test(model, {"mu": 2}).log_value == pytest.approx(point, abs=1e-6)
    sides = log_evidence(1, 3) - log_evidence(0, 1)
    assert sp.bayes_test(model, {"mu": (None, 1)}).log_value == pytest.approx(sides, abs=1e-6)
    own = sp.evidence(model, sp.Importance(stats.t(4, 1, 1)), seed=1)
    assert abs(own.log_value - log_evidence(0, 3)) < 4 * own.se


def test_both_mirror_modes_count_and_a_bridge_from_one_says_so():
    with pm.Model() as model:
        pm.Normal("y", abs(pm.Normal("mu", 0, 30)), 1, observed=40)
    expected = math.log(2) + stats.norm.logpdf(40, 0, math.hypot(30, 1))
    assert sp.evidence(model).log_value == pytest.approx(expected, abs=1e-6)
    fit = sp.fit(model, "quadrature", seed=1)
    fit["posterior"] = abs(fit["posterior"].dataset)
    with pytest.warns(sp.ConvergenceWarning, match="never visited"):
        sp.evidence(model, "bridge", fit=fit, seed=1)
