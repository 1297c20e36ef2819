"""`check` names the faulty block, and only that one."""

from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context

import numba
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from planted_bugs import (
    BUGS,
    RIGHT,
    Y,
    counts,
    draw_theta,
    groups,
    groups_kernel,
    mean_update,
    normal,
    normal_kernel,
    precision_update,
    stretch,
    walk_on_log,
)
from scipy import special, stats

import srai_ppl as sp
from srai_ppl.comparison.checking.quantiles import Quantiles

# benchmarks/check_calibration.py runs the whole zoo.
SOME_RIGHT = [
    "conditionals",
    "proposal and built-in walk",
    "own Metropolis step",
    "many groups",
    "collapsed",
    "two draws in one block",
    "random walk",
    "tempering",
]
SOME_BUGS = [
    "reversed Hastings term",
    "missing Jacobian",
    "variance as sd",
    "dropped prior",
    "missing Hastings term of 100 groups",
    "collapsed out of order",
    "stale residuals",
    "shape of n − 1",
    "walk without Jacobian",
    "rejections dropped",
    "Gibbs loop, stale value",
]


def check_precision(update):
    return sp.check(normal(), normal_kernel(precision=update), seed=1)


@pytest.mark.parametrize("name", SOME_RIGHT)
def test_right_samplers_pass(name):
    model, kernel = RIGHT[name]
    result = sp.check(model(), kernel, seed=1)
    assert result.passed and result.failed == []
    assert "1 check in 1,000" in str(result)


@pytest.mark.parametrize("name", SOME_BUGS)
def test_a_planted_bug_is_named_and_described(name):
    model, kernel, block, hint = BUGS[name]
    result = sp.check(model(), kernel, seed=1)
    assert result.failed == [block] and not result.passed
    assert hint in result.table["hint"][block]
    assert ("never reads" in str(result)) == name.startswith("collapsed")


def test_each_test_sees_a_missing_hastings_term_by_itself():
    row = check_precision(stretch(hastings=0)).table.loc["precision"]
    assert row["density_error"] > 0.1
    assert (row[["p_posterior", "p_proposal", "p_joint"]] < 1e-3).all()


def redrawn(correction):
    def propose(rng, value):
        while (new := value + 0.5 * rng.normal()) <= 0:
            pass
        return new, correction * (special.log_ndtr(value / 0.5) - special.log_ndtr(new / 0.5))

    return sp.Metropolis(propose)


UNUSUAL = {
    "reflected": sp.Metropolis(lambda rng, value: (abs(value + 0.5 * rng.normal()), 0.0)),
    "drawn again until positive": redrawn(correction=1),
    "several steps": walk_on_log(steps=3),
    "its own copy of the data": lambda rng, state, data: rng.gamma(
        6, 1 / (3 + ((Y - state.mu) ** 2).sum() / 2)
    ),
}


@pytest.mark.parametrize("name", UNUSUAL)
@pytest.mark.slow
def test_right_updates_that_defeat_one_test_raise_no_alarm(name):
    result = check_precision(UNUSUAL[name])
    assert result.passed
    assert result.skipped["precision"]


@pytest.mark.parametrize("update", [redrawn(correction=0), walk_on_log(jacobian=0, steps=3)])
@pytest.mark.slow
def test_simulation_finds_bugs_that_the_exact_test_cannot_follow(update):
    result = check_precision(update)
    assert result.failed == ["precision"]
    assert "exact" in result.skipped["precision"]


def test_a_stand_in_target_finds_what_a_narrow_posterior_hides():
    def propose(rng, value):
        return value * np.exp((0.05, 0.2)[rng.integers(2)] * rng.normal()), 0.0

    result = sp.check(groups(), groups_kernel(beta=sp.Metropolis(propose)), seed=1)
    assert result.failed == ["beta"]
    assert "simple target" in result.table["hint"]["beta"]


@pytest.mark.parametrize(
    ("update", "hint"),
    [
        (lambda rng, state, data: state.precision, "never moves"),
        (lambda rng, state, data: np.nan, "returned nan"),
        (lambda rng, state, data: state.tau, "AttributeError"),
    ],
)
def test_a_block_that_cannot_run_fails(update, hint):
    result = check_precision(update)
    assert result.failed == ["precision"]
    assert hint in str(result)


def test_an_entry_that_is_never_updated_is_named():
    def all_but_last(rng, state, data):
        return np.append(draw_theta(rng, state, data)[:-1], state.theta[-1])

    result = sp.check(groups(), groups_kernel(theta=all_but_last), seed=1)
    assert result.failed == ["theta"]
    assert "theta[99]" in str(result)


def test_compiled_conditionals_are_checked():
    result = check_precision(numba.njit(precision_update(power=1)))
    assert result.failed == ["precision"]
    assert "a rate" in str(result)


@pytest.mark.parametrize(("power", "failed"), [(0.5, []), (1, ["mu, precision"])])
def test_a_tuple_block_is_checked_as_one(power, failed):
    def in_turn(rng, state, data):
        state.mu = mean_update(power=power)(rng, state, data)
        return state.mu, precision_update()(rng, state, data)

    assert sp.check(normal(), sp.Gibbs({("mu", "precision"): in_turn}), seed=1).failed == failed


@pytest.mark.parametrize(("hastings", "failed"), [(1, []), (0, ["rate"])])
def test_a_lone_proposal_on_a_template(hastings, failed):
    assert sp.check(counts(), stretch(hastings=hastings), seed=1).failed == failed


@cache
def shifted():
    """A whole number, a simplex, and a flat prior."""
    with pm.Model() as model:
        shares = pm.Dirichlet("shares", [2, 2, 4])
        k = pm.Categorical("k", shares)
        pm.Normal("y", pm.Flat("mu") + k, 2, observed=Y)
    return model


def shifted_kernel(concentration=(2, 2, 4), weighted=1):
    def draw_k(rng, state, data):
        misfit = ((data.y[:, None] - state.mu - np.arange(3)) ** 2).sum(axis=0) / 8
        return np.argmax(weighted * np.log(state.shares) - misfit + rng.gumbel(size=3))

    return sp.Gibbs(
        {
            "shares": lambda rng, state, data: rng.dirichlet(concentration + np.eye(3)[state.k]),
            "k": draw_k,
            "mu": lambda rng, state, data: rng.normal(data.y.mean() - state.k, 0.5**0.5),
        }
    )


@pytest.mark.parametrize(
    ("bug", "failed"),
    [({}, []), ({"concentration": (1, 1, 1)}, ["shares"]), ({"weighted": 0}, ["k"])],
)
@pytest.mark.slow
def test_whole_numbers_and_shares_under_an_improper_prior(bug, failed):
    result = sp.check(shifted(), shifted_kernel(**bug), seed=1)
    assert result.failed == failed and not result.untested
    assert "improper" in result.skipped["mu"]["joint"]


def test_a_block_that_no_test_can_reach_does_not_pass():
    with pm.Model() as model:
        k = pm.Bernoulli("k", 0.5)
        pm.Potential("almost_sure", 1000.0 * k)
    result = sp.check(model, sp.Gibbs({"k": lambda rng, state, data: 1}), seed=1)
    assert (result.passed, result.failed, result.untested) == (False, [], ["k"])


def test_a_series_that_predicts_itself_raises_no_alarm():
    with pm.Model() as model:
        series = pm.Data("series", Y)
        lagged = pm.math.concatenate([[0.0], series[:-1]])
        pm.Normal("y", pm.Normal("slope", 0, 0.5) * lagged, 1, observed=series)
    result = sp.check(model, sp.Metropolis(), seed=1)
    assert result.passed
    assert "don't follow its density" in result.skipped["slope"]["joint"]


@pytest.mark.slow
def test_an_executor_gives_the_serial_result():
    kernel = normal_kernel(mu=mean_update(power=1))
    serial = sp.check(normal(), kernel, seed=3)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        spread = sp.check(normal(), kernel, seed=3, executor=pool)
    pd.testing.assert_frame_equal(spread.table, serial.table)
    assert list(serial.idata["check"]["verdict"].values) == ["failed", "passed"]


def test_a_method_name_is_refused():
    with pytest.raises(sp.ModelError, match=r"sp\.compare"):
        sp.check(normal(), "gibbs")


@pytest.mark.parametrize(
    ("draw", "law"),
    [
        (lambda rng: rng.gamma(3, 2), stats.gamma(3, scale=2)),
        (lambda rng: rng.beta(2, 5), stats.beta(2, 5)),
        (lambda rng: rng.chisquare(4), stats.chi2(4)),
        (lambda rng: rng.exponential(3), stats.expon(scale=3)),
        (lambda rng: rng.standard_t(4), stats.t(4)),
        (lambda rng: rng.uniform(2, 5), stats.uniform(2, 3)),
        (lambda rng: rng.lognormal(1, 2), stats.lognorm(2, scale=np.e)),
        (lambda rng: rng.dirichlet([2, 5])[0], stats.beta(2, 5)),
        (lambda rng: stats.invgamma.rvs(3, random_state=rng), stats.invgamma(3)),
    ],
)
def test_the_rigged_generator_returns_the_chosen_quantile(draw, law):
    assert Quantiles().play(draw, special.ndtri([0.8])) == pytest.approx(law.ppf(0.8))
