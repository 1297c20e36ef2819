"""Bayes' rule and decisions on tables."""

import math
import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import srai_ppl as sp

PAYOFFS = pd.DataFrame({"good": [120, 0], "bad": [-60, 0]}, ["act", "wait"])
BELIEFS = {"good": 0.3, "bad": 0.7}
SIGNAL = pd.DataFrame({"bad": [0.2, 0.8], "good": [0.9, 0.1]}, ["positive", "negative"])
quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)


def random_problem(seed):
    rng = np.random.default_rng(seed)
    actions, states, outcomes = rng.integers(2, 5, 3)
    likelihood = rng.dirichlet(np.ones(outcomes), states).T
    return rng.uniform(-50, 50, (actions, states)), rng.dirichlet(np.ones(states)), likelihood


def test_bayes_rule_matches_states_by_label():
    table = sp.bayes_table(BELIEFS, SIGNAL)
    assert table.joint.loc["positive"].to_dict() == pytest.approx({"good": 0.27, "bad": 0.14})
    assert table.predictive.tolist() == pytest.approx([0.41, 0.59])
    assert table.posterior.loc["positive", "good"] == pytest.approx(27 / 41)
    for seen in (table.given("positive"), sp.bayes_table(BELIEFS, [0.9, 0.2])):
        assert [seen.posterior["good"], seen.predictive] == pytest.approx([27 / 41, 0.41])


@pytest.mark.parametrize("states", [[1, 0], [0, 1], ["b", "a"]])
def test_input_without_labels_is_matched_by_position(states):
    beliefs, signal = dict(zip(states, [0.3, 0.7], strict=True)), [[0.9, 0.2], [0.1, 0.8]]
    for table in (sp.bayes_table(beliefs, signal[0]), sp.bayes_table(beliefs, signal, 0)):
        assert table.posterior[states[0]] == pytest.approx(27 / 41)
    for payoffs, chances in [
        (PAYOFFS.set_axis(states, axis=1), [0.3, 0.7]),
        (PAYOFFS.values, beliefs),
    ]:
        decision = sp.Decision(payoffs, chances)
        assert decision.evsi(signal) == pytest.approx(24)
        assert decision.update(signal, 0).probabilities[states[0]] == pytest.approx(27 / 41)


def test_labels_count_even_if_they_look_like_positions():
    payoffs = PAYOFFS.set_axis([1, 0], axis=1)
    assert sp.Decision(payoffs, {0: 0.7, 1: 0.3}).expected["act"] == pytest.approx(-6)
    shuffled = pl.DataFrame({"bad": [-60, 0], "good": [120, 0]})
    assert sp.Decision(shuffled, BELIEFS).expected[0] == pytest.approx(-6)


def test_actions_and_outcomes_may_be_called_as_the_states_are():
    demand = {10: 0.4, 20: 0.6}
    with pytest.raises(sp.DataError, match="an action's row or a state's column"):
        sp.Decision({10: [50, 50], 20: [0, 100]}, demand)
    stocking = sp.Decision(pd.DataFrame([[50, 50], [0, 100]], [10, 20], [10, 20]), demand)
    assert stocking.expected.to_dict() == pytest.approx({10: 50, 20: 60})
    by_outcome, by_state = {10: [0.9, 0.2], 20: [0.1, 0.8]}, {10: [0.9, 0.1], 20: [0.2, 0.8]}
    assert [stocking.evsi(by_outcome), stocking.evsi(by_state)] == pytest.approx([12, 12])


def test_a_posterior_survives_a_likelihood_too_small_for_a_float():
    rates = [0.1, 0.1001]
    table = sp.bayes_table(dict.fromkeys(rates, 0.5), "binomial", 5000, n=10_000)
    log_odds = np.diff(stats.binom.logpmf(5000, 10_000, rates))[0]
    assert table.posterior[0.1001] == pytest.approx(stats.logistic.cdf(log_odds))


def test_binomial_sampling_updates_in_steps():
    prior = {0.1: 0.5, 0.3: 0.3, 1.0: 0.2}
    stepwise = sp.bayes_table(prior, "binomial", 1, n=4).update("binomial", 2, n=6)
    joint = stats.binom.pmf(3, 10, list(prior)) * list(prior.values())
    np.testing.assert_allclose(stepwise.posterior, joint / joint.sum())


@pytest.mark.parametrize(
    "decision",
    [
        sp.Decision(PAYOFFS, BELIEFS),
        sp.Decision(PAYOFFS - 1e12, [0.3, 0.7]),
        sp.Decision(-PAYOFFS, BELIEFS, losses=True),
        sp.Decision(PAYOFFS, BELIEFS, utility=lambda x: 3 * x + 7),
        sp.Decision({"act": {"bad": -60, "good": 120}, "wait": {"good": 0, "bad": 0}}, BELIEFS),
        sp.Decision(PAYOFFS.T, BELIEFS),
        sp.Decision(xr.DataArray(PAYOFFS[["bad", "good"]]), BELIEFS),
        sp.Decision(PAYOFFS, pd.Series({"bad": 0.7, "good": 0.3}).to_xarray()),
    ],
)
def test_value_of_information_ignores_how_payoffs_are_stated(decision):
    assert decision.best == "wait"
    assert [decision.evpi(), decision.evsi(SIGNAL)] == pytest.approx([36, 24])
    assert decision.preposterior(SIGNAL).best.to_dict() == {"positive": "act", "negative": "wait"}
    assert decision.update(SIGNAL, "positive").best == "act"


def test_losses_are_reported_as_losses():
    decision = sp.Decision(-PAYOFFS, BELIEFS, losses=True)
    assert decision.expected.tolist() == pytest.approx([6, 0])
    assert decision.preposterior(SIGNAL).expected["positive"] == pytest.approx(-24 / 0.41)


def test_constant_risk_aversion_has_a_closed_form():
    decision = sp.Decision(PAYOFFS, BELIEFS, lambda x: -np.exp(-x / 100))
    assert decision.evpi() == pytest.approx(-100 * np.log(0.3 * np.exp(-1.2) + 0.7))
    informed = 0.27 * np.exp(-1.2) + 0.14 * np.exp(0.6) + 0.59
    assert decision.evsi(SIGNAL) == pytest.approx(-100 * np.log(informed))
    equivalent = -100 * np.log(0.3 * np.exp(-1.2) + 0.7 * np.exp(0.6))
    assert decision.table.certainty_equivalent.tolist() == pytest.approx([equivalent, 0])


def test_paying_the_value_of_information_leaves_the_utility_unchanged():
    price = sp.Decision(PAYOFFS, BELIEFS, lambda x: math.log(70 + x)).evpi()
    assert 0.3 * np.log(190 - price) + 0.7 * np.log(70 - price) == pytest.approx(np.log(70))


@quick
@given(st.integers(0, 10**6), st.sampled_from([None, lambda x: np.log(200 + x), lambda x: x**3]))
def test_more_information_is_worth_more_up_to_perfect_information(seed, utility):
    payoffs, prior, likelihood = random_problem(seed)
    decision = sp.Decision(payoffs, prior, utility)
    values = [decision.evsi(likelihood, n) for n in (0, 1, 3)]
    assert values[0] == pytest.approx(0, abs=1e-9)
    assert np.all(np.diff([0, *values, decision.evpi()]) >= -1e-9)
    assert decision.evsi(np.eye(len(prior))) == pytest.approx(decision.evpi())


@quick
@given(st.integers(0, 10**6))
def test_updating_twice_equals_updating_once(seed):
    payoffs, prior, likelihood = random_problem(seed)
    decision = sp.Decision(payoffs, prior)
    twice = decision.update(likelihood, 0).update(likelihood, 1).probabilities
    both = (1, 1, 0, 0)[: len(likelihood)]
    np.testing.assert_allclose(twice, decision.update(likelihood, both, n=2).probabilities)
    np.testing.assert_allclose(
        twice, sp.bayes_table(prior, likelihood[0] * likelihood[1]).posterior
    )


def test_best_sample_size_matches_enumeration():
    decision = sp.Decision(PAYOFFS.set_axis([0.6, 0.3], axis=1), [0.3, 0.7])

    def net(n):
        k = np.arange(n + 1)
        gains = 36 * stats.binom.pmf(k, n, 0.6) - 42 * stats.binom.pmf(k, n, 0.3)
        return np.maximum(gains, 0).sum() - 0.5 * n

    plan = decision.sample_size(range(40), 0.5)
    np.testing.assert_allclose(plan.table.net, [net(n) for n in range(40)])
    assert plan.best == max(range(40), key=net)
    assert decision.sample_size([5, 10], lambda n: 40 + n).best == 0


@pytest.mark.parametrize(
    "make",
    [
        lambda: sp.bayes_table(BELIEFS, SIGNAL, n=2),
        lambda: sp.bayes_table({"$a^^$": 0.5, "b": 0.5}, [1, 3]),
        lambda: sp.Decision(PAYOFFS.set_axis(["$a^^$", "b"]), BELIEFS),
        lambda: sp.Decision(PAYOFFS, BELIEFS).sample_size([1, 2, 3], 2, SIGNAL),
    ],
)
def test_results_are_drawn_saved_and_pickled(make, tmp_path):
    result = make()
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)
    result.plot().savefig(tmp_path / "result.png", dpi=30)
    plt.close()
    sp.save(result.idata, tmp_path / "result.nc")
    assert sp.load(tmp_path / "result.nc").equals(result.idata)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: sp.Decision(PAYOFFS, [0.3, 0.6]), "sum to 1"),
        (lambda: sp.Decision(PAYOFFS, {"good": 0.3, "poor": 0.7}), "poor"),
        (lambda: sp.Decision(PAYOFFS.replace(120, np.nan), BELIEFS), "missing"),
        (lambda: sp.Decision(PAYOFFS, BELIEFS, np.log), "no finite value at -60"),
        (lambda: sp.Decision(PAYOFFS, BELIEFS, lambda x: -x), "rise"),
        (
            lambda: sp.Decision([[9, 1, 0], [1, 9, 0]], [0.4, 0.4, 0.2], np.sqrt).evpi(),
            "wealth",
        ),
        (lambda: sp.Decision(PAYOFFS, BELIEFS).evsi(SIGNAL.to_numpy().T), "sums to"),
        (lambda: sp.Decision(PAYOFFS, BELIEFS).update(SIGNAL, "unsure"), "positive"),
        (lambda: sp.Decision(PAYOFFS + 5e3, BELIEFS, lambda x: 1 - np.exp(-x / 100)), "rounding"),
        (lambda: sp.bayes_table(BELIEFS, SIGNAL, 2, n=2), "a count for each"),
        (lambda: sp.bayes_table(BELIEFS, SIGNAL, n=2).given(2), "must be one of"),
        (lambda: sp.bayes_table({0.1: 0.5, 0.2: 0.5}, "binomial", 5, n=4), "from 0 to 4"),
        (lambda: sp.bayes_table([1, 0], [0, 1]), "probability 0"),
        (lambda: sp.bayes_table([0.5, 0.5], "binomial"), "labelled"),
    ],
)
def test_bad_input_is_named(call, words):
    with pytest.raises((sp.DataError, sp.ModelError), match=words):
        call()
