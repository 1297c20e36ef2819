"""Decisions from draws, against exact preposterior analyses."""

from dataclasses import dataclass

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import srai_ppl as sp
from srai_ppl.results.tree import dataset, tree


@dataclass
class Trials:
    p: np.ndarray
    n: int

    def simulate(self, rng):
        return rng.binomial(self.n, self.p)[:, None]

    def log_likelihood(self, k):
        return k * np.log(self.p) + (self.n - k) * np.log1p(-self.p)


@dataclass
class Means:
    """The mean of n observations with sd 1, of each column of `mu`."""

    mu: np.ndarray
    n: int

    def simulate(self, rng):
        return rng.normal(self.mu, self.n**-0.5)

    def log_likelihood(self, means):
        return self.n * (means @ self.mu.T - (self.mu**2).sum(1) / 2)


def as_fit(**draws):
    return tree({"posterior": dataset({name: x.reshape(4, -1) for name, x in draws.items()})})


def launch(p, **options):
    payoffs = {"launch": lambda post: 100 * (post["p"] - 0.4), "stop": 0}
    return sp.decide(as_fit(p=p), payoffs, experiment=lambda n: Trials(p, n), **options)


def beta_binomial_value(n, a=3, b=6):
    k = np.arange(n + 1)
    return stats.betabinom.pmf(k, n, a, b) @ np.maximum(100 * ((a + k) / (a + b + n) - 0.4), 0)


def normal_value(mean, sd):
    return sd * stats.norm.pdf(mean / sd) - abs(mean) * stats.norm.sf(abs(mean) / sd)


@pytest.mark.parametrize("n", [1, 10, 300, 100_000])
def test_evsi_matches_the_beta_binomial(n):
    decision = launch(np.random.default_rng(0).beta(3, 6, 4000))
    value = decision.evsi(n)
    assert value == pytest.approx(beta_binomial_value(n), abs=4 * value.se + 1e-9)
    assert 0 <= value <= decision.evpi()
    assert value.se < 0.2


@pytest.mark.parametrize(("observed", "n"), [(1, 1), (1, 50), (1, 10**9), (8, 2), (8, 10**4)])
def test_evsi_is_unbiased_when_much_stays_unknown(observed, n):
    # The hidden part has half the variance, so a draw that informs itself would reach EVPI.
    rng = np.random.default_rng(0)
    mu, hidden = rng.normal(size=(4000, observed)), rng.normal(size=4000)
    fit = as_fit(total=mu.sum(1) / observed**0.5 + hidden - 0.3)
    payoffs = {"go": lambda post: post["total"], "stop": 0}
    decision = sp.decide(fit, payoffs, experiment=lambda n: Means(mu, n))
    value, perfect = decision.evsi(n), decision.evpi()
    assert value == pytest.approx(normal_value(-0.3, np.sqrt(n / (n + 1))), abs=4 * value.se)
    assert perfect == pytest.approx(normal_value(-0.3, np.sqrt(2)), abs=4 * perfect.se)
    assert value.se < 0.02


@pytest.mark.parametrize("repeats", [1, 8])
def test_stated_error_is_the_real_one_even_for_a_sticky_chain(repeats):
    rng = np.random.default_rng(5)
    values = [
        launch(rng.beta(3, 6, 1600 // repeats).repeat(repeats), seed=rng).evsi(10)
        for _ in range(60)
    ]
    errors = np.array(values) - beta_binomial_value(10)
    ratio = np.sqrt(np.mean(errors**2) / np.mean([value.se**2 for value in values]))
    assert ratio == pytest.approx(1, abs=4 / np.sqrt(2 * 60))


def test_values_under_a_utility_match_a_fine_table():
    def utility(x):
        return np.log(80 + x)

    grid = (np.arange(2000) + 0.5) / 2000
    prior = stats.beta.pdf(grid, 3, 6)
    exact = sp.Decision(
        [100 * (grid - 0.4), 0 * grid], dict(zip(grid, prior / prior.sum(), strict=True)), utility
    )
    decision = launch(np.random.default_rng(6).beta(3, 6, 4000), utility=utility)
    perfect, value = decision.evpi(), decision.evsi(20)
    assert perfect == pytest.approx(exact.evpi(), abs=4 * perfect.se)
    assert value == pytest.approx(exact.evsi("binomial", 20), abs=4 * value.se)
    assert max(perfect.se, value.se) < 0.2


def test_table_plan_and_best_action_by_outcome():
    decision = launch(np.random.default_rng(7).beta(3, 6, 4000))
    row = decision.table.loc["launch"]
    assert decision.best == "stop"
    assert row.expected_payoff == pytest.approx(100 * (1 / 3 - 0.4), abs=4 * row.se)
    perfect = integrate.quad(lambda p: 100 * (p - 0.4) * stats.beta.pdf(p, 3, 6), 0.4, 1)[0]
    assert decision.evpi() == pytest.approx(perfect, abs=4 * decision.evpi().se)
    assert decision.preposterior(3).best.tolist() == ["stop", "stop", "launch", "launch"]
    plan = decision.sample_size([0, 2, 20, 400], 0.03)
    assert plan.best == max(plan.table.index, key=lambda n: beta_binomial_value(n) - 0.03 * n)
    assert decision.evsi(5, seed=1) == decision.evsi(5, seed=1) != decision.evsi(5, seed=2)
    assert decision.idata["posterior"]["payoff"].shape == (4, 1000, 2)
    assert decision.plot().axes[0].get_title() == "Best action: stop"
    plt.close()


@pytest.mark.parametrize(
    ("payoff", "words"),
    [
        (lambda post: post["p"].where(post["p"] > 0.5), "not finite"),
        (lambda post: post["p"].mean("chain"), "shape"),
        (lambda post: post["p"].expand_dims(unit=2), "unit"),
        (lambda post: None, "must be a number"),
    ],
)
def test_bad_payoffs_are_named(payoff, words):
    with pytest.raises(sp.ModelError, match=words):
        sp.decide(as_fit(p=np.linspace(0, 1, 400)), {"go": payoff})


def test_a_template_knows_its_own_experiment():
    model = sp.Conjugate(
        [2, 40],
        "binomial",
        groups=["new", "old"],
        trials=[7, 90],
        prior=sp.Prior("Beta", alpha=1, beta=1),
    )
    payoffs = {"launch": lambda post: 100 * (post["p"].sel(unit="new") - 0.4), "stop": 0}
    decision = sp.decide(sp.fit(model, seed=1), payoffs)
    value = decision.evsi(25, of="new")
    assert value == pytest.approx(beta_binomial_value(25), abs=4 * value.se)
    assert decision.evsi(25, of="old") < 0.05 * value


def test_a_regression_values_the_rows_to_be_observed():
    rng = np.random.default_rng(9)
    x = rng.normal(size=400)
    model = sp.Regression("y ~ 0 + x", {"x": x, "y": rng.normal(size=400)}, prior="flat")
    fit = sp.fit(model, seed=1)
    slope = fit["posterior"]["beta"]
    payoffs = {"go": lambda post: post["beta"] - slope.mean().item() - 0.01, "stop": 0}
    value = sp.decide(fit, payoffs).evsi(100, of=pd.DataFrame({"x": [2.0]}))
    # With 399 degrees of freedom sigma is all but known, and the normal form holds.
    spread = slope.std().item() * np.sqrt(400 / (400 + x @ x))
    assert value == pytest.approx(normal_value(-0.01, spread), abs=4 * value.se)


def test_other_fits_are_told_to_bring_an_experiment():
    decision = sp.decide(
        as_fit(p=np.linspace(0, 1, 400)), {"go": lambda post: post["p"], "stop": 0.4}
    )
    with pytest.raises(sp.ModelError, match="experiment="):
        decision.evsi(10)


def test_an_update_gives_the_decision_under_the_later_posterior():
    fit = sp.fit(sp.Conjugate(5, "binomial", trials=10, prior="flat"), seed=1)
    choice = sp.decide(fit, {"go": lambda posterior: posterior["p"] - 0.45, "stop": 0})
    after = choice.update(10, 2)
    assert (choice.best, after.best) == ("go", "stop")
    assert after.expected["go"] == pytest.approx(8 / 22 - 0.45, abs=4 * 0.1 / np.sqrt(2000))
    for n, outcome, message in [(10, 11, "extreme"), (10, [1, 2], "2 numbers")]:
        with pytest.raises(sp.ModelError, match=message):
            choice.update(n, outcome)
    with pytest.raises(sp.ModelError, match="effective draws"):
        choice.update(10**6, 500_000)
