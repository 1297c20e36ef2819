"""The evidence of PyMC models with discrete variables, against sums of closed forms."""

import itertools

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from scipy.special import gammaln, logsumexp

import srai_ppl as sp
from srai_ppl.errors import NotApplicable

pytestmark = pytest.mark.usefixtures("general_route")

# Coal-mining disasters in each year from 1851 (Jarrett 1979).
DISASTERS = np.array([
    4, 5, 4, 0, 1, 4, 3, 4, 0, 6, 3, 3, 4, 0, 2, 6, 3, 3, 5, 4, 5, 3, 1, 4, 4, 1, 5, 5, 3, 4, 2, 5,
    2, 2, 3, 4, 2, 1, 3, 2, 2, 1, 1, 1, 1, 3, 0, 0, 1, 0, 1, 1, 0, 0, 3, 1, 0, 3, 2, 2, 0, 1, 1, 1,
    0, 1, 0, 1, 0, 0, 0, 2, 1, 0, 0, 0, 1, 1, 0, 2, 3, 3, 1, 1, 2, 1, 1, 1, 1, 2, 4, 2, 0, 0, 1, 4,
    0, 0, 0, 1, 0, 0, 0, 0, 0, 1, 0, 0, 1, 0, 1,
])  # fmt: skip


def assert_agrees(found, exact, method, most_se):
    assert found.method == method
    assert abs(found.log_value - exact) < 4 * found.se < 4 * most_se


def poisson_evidence(y):
    """Under an Exponential(1) rate."""
    y = y[~np.isnan(y)]
    return gammaln(y.sum() + 1) - (y.sum() + 1) * np.log(len(y) + 1) - gammaln(y + 1).sum()


def change_point(missing=()):
    years = np.arange(111)
    y = np.where(np.isin(years, missing), np.nan, DISASTERS)
    with pm.Model() as model:
        year, rate = pm.DiscreteUniform("year", 0, 110), pm.Exponential("rate", 1, shape=2)
        pm.Poisson("y", pm.math.switch(years < year, *rate), observed=y)
    terms = [sum(map(poisson_evidence, np.split(y, [year]))) for year in years]
    return model, logsumexp(terms) - np.log(111)


def spike_and_slab(columns, spike):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(30, columns)) + 0.5 * rng.normal(size=(30, 1))
    y = x[:, :3] @ [1.5, -1, 0.4] + rng.normal(size=30)
    with pm.Model() as model:
        included = pm.Bernoulli("included", 0.3, shape=columns)
        if spike:
            beta = pm.Normal("beta", 0, pm.math.switch(included, 2, spike), shape=columns)
        else:
            beta = included * pm.Normal("beta", 0, 2, shape=columns)
        pm.Normal("y", x @ beta, 1, observed=y)
    states = np.array([*itertools.product([0, 1], repeat=columns)])
    covariances = np.eye(30) + (x * np.where(states, 2, spike)[:, None] ** 2) @ x.T
    terms = np.linalg.slogdet(2 * np.pi * covariances)[1] + np.linalg.solve(covariances, y) @ y
    return model, logsumexp(stats.bernoulli.logpmf(states, 0.3).sum(axis=1) - terms / 2)


def test_a_change_point_is_summed_out():
    model, exact = change_point()
    assert_agrees(sp.evidence(model, seed=1), exact, "sum", 0.005)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Data in y contains missing", "ignore:invalid value")
def test_a_change_point_with_imputed_years_goes_to_chibs_method():
    model, exact = change_point(missing=[39, 83])
    assert exact == pytest.approx(-174.246, abs=1e-3)
    assert_agrees(sp.evidence(model, seed=1), exact, "chib", 0.005)


@pytest.mark.slow
@pytest.mark.parametrize(("columns", "spike", "method"), [(8, 0.01, "sum"), (13, 0, "chib")])
def test_a_spike_and_slab_agrees_with_the_sum_over_all_regressions(columns, spike, method):
    model, exact = spike_and_slab(columns, spike)
    assert_agrees(sp.evidence(model, seed=1), exact, method, 0.02)


@pytest.mark.slow
def test_a_mixtures_labels_are_summed_out_and_both_orders_count():
    y = np.random.default_rng(1).normal(np.repeat([-2, 2], [15, 25]))
    with pm.Model() as model:
        mu, label = pm.Normal("mu", 0, 3, shape=2), pm.Categorical("label", [0.5, 0.5], shape=40)
        pm.Normal("y", mu[label], 1, observed=y)
    grid = np.arange(-6, 6, 0.05)
    each, prior = stats.norm.pdf(y, grid[:, None]) / 2, 0.05 * stats.norm.pdf(grid, 0, 3)
    exact = np.log(prior @ (each[:, None] + each).prod(axis=2) @ prior)
    assert_agrees(sp.evidence(model, seed=1), exact, "sum", 0.01)


@pytest.mark.slow
def test_a_count_without_an_upper_end_goes_to_chibs_method():
    seen = np.array([5, 7, 4, 6])
    with pm.Model() as model:
        animals = pm.Poisson("animals", 12)
        pm.Binomial("seen", animals, pm.Beta("p", 2, 2), observed=seen)
    n, p = np.arange(80)[:, None], np.arange(0.0005, 1, 0.001)
    likelihood = stats.binom.pmf(seen[:, None, None], n, p).prod(axis=0)
    exact = np.log((likelihood * stats.poisson.pmf(n, 12) * stats.beta.pdf(p, 2, 2)).sum() / 1000)
    assert_agrees(sp.evidence(model, seed=1), exact, "chib", 0.01)
    with pytest.raises(NotApplicable, match="over 5,000 joint values"):
        sp.evidence(model, "sum")


@pytest.mark.slow
def test_a_model_with_only_discrete_variables_is_summed_exactly():
    with pm.Model() as model:
        pm.Normal("y", pm.Binomial("k", 3, 0.3), 1, observed=0.7)
    exact = np.log(stats.binom.pmf(range(4), 3, 0.3) @ stats.norm.pdf(0.7, range(4)))
    assert sp.evidence(model).log_value == pytest.approx(exact, abs=1e-6)
