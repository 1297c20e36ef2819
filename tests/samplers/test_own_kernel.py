"""`sp.Kernel` and `sp.Sampler`: a user's own step, or whole loop."""

import threading
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import arviz as az
import cloudpickle
import numpy as np
import pymc as pm
import pytest
from numba import njit

import srai_ppl as sp

MODEL = sp.Conjugate([3, 1, 4], "poisson", prior=sp.Prior("Gamma", alpha=2, beta=1))
SHORT = {"draws": 20, "chains": 2, "tune": 10, "thin": 1, "seed": 1}
pytestmark = pytest.mark.filterwarnings("ignore::srai_ppl.ConvergenceWarning")


class State(NamedTuple):
    position: np.ndarray
    width: float
    steps: int


def init(rng, x, target):
    return State(x, 0.01, 0)


def step(rng, state, target):
    x = state.position
    new = x + state.width * rng.standard_normal(target.size)
    accepted = np.log(rng.random()) < target.log_density(new) - target.log_density(x)
    if accepted:
        x[:] = new
    steps = state.steps + 1
    return State(x, state.width, steps), {
        "accepted": accepted,
        "width": state.width,
        "steps": steps,
        "diverging": steps == 1002,
    }


def adapt(state, statistics, iteration):
    factor = np.exp((statistics["accepted"] - 0.44) / np.sqrt(iteration + 1))
    return State(state.position, state.width * factor, state.steps)


def loop(rng, draws, target):
    x, rows = target.start(rng), np.empty((draws, target.size))
    for draw in range(draws):
        new = x + 0.7 * rng.standard_normal(target.size)
        if np.log(rng.random()) < target.log_density(new) - target.log_density(x):
            x = new
        rows[draw, 0] = x[0]
    return rows


FAST_STEP, FAST_ADAPT = njit(step), njit(adapt)


def rates(method, **options):
    return sp.fit(MODEL, method, **options)["posterior"]["rate"].values


def assert_gamma(fit):
    rate = fit["posterior"]["rate"]
    assert abs(rate.mean() - 2.5) < 4 * az.mcse(fit)["rate"]
    assert abs(rate.std() - 10**0.5 / 4) < 4 * az.mcse(fit, method="sd")["rate"]


def test_python_and_compiled_kernels_give_the_same_right_draws_and_statistics():
    pairs = [(step, adapt), (FAST_STEP, FAST_ADAPT), (FAST_STEP, adapt), (step, FAST_ADAPT)]
    fits = [sp.fit(MODEL, sp.Kernel(s, init, a), thin=4, seed=1) for s, a in pairs]
    assert_gamma(fits[0])
    for fit in fits:
        found = fit["sample_stats"]
        assert np.allclose(fit["posterior"]["rate"], fits[0]["posterior"]["rate"])
        assert (found["steps"] == 1000 + 4 * np.arange(1, 1001)).all()
        assert found["steps"].dtype == int and found["diverging"].dtype == bool
        assert found["diverging"][:, 0].all() and found["diverging"].sum() == 4
        assert set(np.unique(found["accepted"])) == {0, 0.25, 0.5, 0.75, 1}
        assert np.ptp(found["width"].values, axis=1).max() == 0
        assert len(np.unique(found["width"])) == 4


@pytest.mark.slow
def test_other_ways_to_return_statistics_under_njit():
    class Statistics(NamedTuple):
        accepted: bool
        energy: float

    def named(rng, x, target):
        return x + 1, Statistics(True, 2.0)

    def built(rng, x, target):
        statistics = {"accepted": 1.0}
        statistics["energy"] = 2.0
        return x + 1, statistics

    def branching(rng, x, target):
        if x[0] > 100:
            return x, {"energy": 0.0, "accepted": False}
        statistics = {"accepted": True, "energy": 2.0}
        return x + 1, statistics

    for function in (named, built, branching):
        found = sp.fit(MODEL, sp.Kernel(njit(function)), **SHORT)["sample_stats"]
        assert (found["accepted"] == 1).all() and (found["energy"] == 2).all()


@pytest.mark.parametrize("wrap", [lambda f: f, njit], ids=["python", "njit"])
def test_a_chain_that_never_moves_says_so(wrap):
    kernel = sp.Kernel(wrap(lambda rng, x, target: (x, {})))
    fit = sp.fit(MODEL, kernel, init={"rate": 7.0}, **SHORT)
    assert np.allclose(fit["posterior"]["rate"], 7) and not fit["sample_stats"]["accepted"].any()


def test_each_chain_has_its_own_copy_of_objects_and_closures():
    seen, lock = [], threading.Lock()

    def counting(rng, x, target):
        with lock:
            seen.append(1)
        return x + rng.normal() / len(seen), {"calls": len(seen)}

    found = sp.fit(MODEL, sp.Kernel(counting), **SHORT)["sample_stats"]["calls"]
    assert (found == np.arange(11, 31)).all() and not seen


@pytest.mark.parametrize(
    "method",
    [sp.Kernel(step, init, adapt), sp.Kernel(FAST_STEP, init, FAST_ADAPT), sp.Sampler(loop)],
    ids=["python", "njit", "loop"],
)
def test_draws_do_not_depend_on_where_chains_run(method):
    class Travelling(ThreadPoolExecutor):
        def submit(self, function, *arguments):
            return super().submit(cloudpickle.loads(cloudpickle.dumps(function)), *arguments)

    alone = rates(method, threads=1, seed=2)
    assert (alone == rates(method, threads=3, seed=2)).all()
    with Travelling(2) as pool:
        assert (alone == rates(method, executor=pool, seed=2)).all()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda rng, x, target: x, "must return the state and a dict"),
        (lambda rng, x, target: (x, True), "must return the state and a dict"),
        (lambda rng, x, target: (np.zeros(2), {}), "target.size"),
        (lambda rng, x, target: (x * np.nan, {}), r"moved log\(rate\) to nan"),
        (lambda rng, x, target: (x, {"note": "fine"}), "a number"),
    ],
)
@pytest.mark.parametrize("wrap", [lambda f: f, njit], ids=["python", "njit"])
def test_slips_are_named(function, message, wrap):
    with pytest.raises(sp.ModelError, match=message):
        sp.fit(MODEL, sp.Kernel(wrap(function)), **SHORT)


def test_slips_in_the_other_functions_are_named():
    with pytest.raises(sp.ModelError, match=r"step must be a function of \(rng, state, target\)"):
        sp.Kernel(lambda rng, x: x)
    with pytest.raises(sp.ModelError, match="adapt must give a state"):
        sp.fit(MODEL, sp.Kernel(step, init, lambda state, statistics, i: None), **SHORT)
    with pytest.raises(sp.ModelError, match="field `position`"):
        sp.fit(MODEL, sp.Kernel(step, lambda rng, x, target: (x, 1.0)), **SHORT)
    for result, message in [
        (np.zeros((1, 20)), r"here \(20, 1\).*the shape \(1, 20\)"),
        ({"rate": np.ones(5)}, "asked for 20 draws"),
        ({"lambda": np.ones(20)}, "lack rate"),
        (np.full((20, 1), np.nan), "are nan"),
        (None, "returned NoneType"),
    ]:
        with pytest.raises(sp.ModelError, match=message):
            sp.fit(MODEL, sp.Sampler(lambda rng, draws, target, r=result: r), **SHORT)


def test_a_whole_loop():
    fit = sp.fit(MODEL, sp.Sampler(loop), thin=3, seed=1)
    assert_gamma(fit)
    assert np.allclose(fit["posterior"]["rate"], rates(sp.Sampler(njit(loop)), thin=3, seed=1))
    assert "one call of loop" in fit.attrs["plan"]
    assert "One whole chain" in sp.explain(MODEL, sp.Sampler(loop))
    stays = sp.Sampler(lambda rng, draws, target: np.tile(target.start(rng), (draws, 1)))
    fit = sp.fit(MODEL, stays, init={"rate": 7.0}, **SHORT)
    assert np.allclose(fit["posterior"]["rate"], 7) and not fit["sample_stats"]["accepted"].any()


def test_a_loop_may_draw_whole_numbers_and_deterministics_are_added():
    with pm.Model() as model:
        pm.Deterministic("twice", 2 * pm.Poisson("k", 3))
    sampler = sp.Sampler(lambda rng, draws, target: {"k": rng.poisson(3, draws)})
    posterior = sp.fit(model, sampler, seed=1)["posterior"]
    assert (posterior["twice"] == 2 * posterior["k"]).all()


def test_chains_start_dispersed_about_the_modes():
    with pm.Model() as model:
        pm.NormalMixture("x", w=[0.25, 0.75], mu=[20, 40], sigma=0.5)
    starts = sp.fit(model, sp.Kernel(lambda rng, x, target: (x, {})), seed=1)["posterior"]["x"]
    assert np.sort(starts[:, 0]) == pytest.approx([20, 20, 40, 40], abs=1.01)
    assert len(np.unique(starts)) == 4


def test_a_kernel_can_be_calibrated():
    def build(y):
        return sp.Conjugate(y, "poisson", prior=sp.Prior("Gamma", alpha=2, beta=1))

    kernel = sp.Kernel(FAST_STEP, init, FAST_ADAPT)
    assert sp.calibrate(build, [1, 0, 3], kernel, runs=50, seed=1).passed
    stale = sp.Sampler(lambda rng, draws, target: {"rate": rng.gamma(10, 1 / 4, draws)})
    assert not sp.calibrate(build, [1, 0, 3], stale, runs=50, seed=1).passed


def test_both_can_be_compared():
    methods = {"step": sp.Kernel(FAST_STEP, init, FAST_ADAPT), "loop": sp.Sampler(loop)}
    table = sp.compare(MODEL, methods, seed=1).table
    assert (table.loc[list(methods), "verdict"] == "agrees").all()


def test_arguments_in_the_wrong_order_are_named():
    with pytest.raises(sp.ModelError, match=r"in that order, but <lambda> takes \(x, rng, t\)"):
        sp.Kernel(lambda x, rng, t: (x, {}))
    with pytest.raises(sp.ModelError, match=r"run is called with \(rng, draws, target\)"):
        sp.Sampler(lambda rng, target, draws: None)
    assert repr(sp.Kernel(lambda g, x, t, target=0.57: (x, {}))) == "Kernel(<lambda>)"


def test_a_dict_on_the_unconstrained_scale_is_refused():
    model = sp.Conjugate([0, 1, 0], "poisson", prior=sp.Prior("Gamma", alpha=2, beta=1))
    logs = sp.Sampler(lambda rng, draws, target: {"rate": np.log(rng.gamma(3, 1 / 4, draws))})
    with pytest.raises(sp.ModelError, match=r"natural scale.*outside the model's support.*rate"):
        sp.fit(model, logs, seed=1)


def test_check_says_how_to_pass_a_bare_array():
    model = sp.Conjugate([0, 1, 0], "poisson", prior=sp.Prior("Gamma", alpha=2, beta=1))
    with pytest.raises(sp.ModelError, match=r"bare array.*to_values"):
        sp.check(model, np.ones((4, 100, 1)))


def test_a_variable_that_never_moves_is_not_blamed_on_a_short_run():
    def only_the_first(rng, x, target):
        new = x + np.array([rng.normal(), 0])
        accepted = np.log(rng.random()) < target.log_density(new) - target.log_density(x)
        return (new if accepted else x), {"accepted": accepted}

    model = sp.Regression("y ~ 1", {"y": [1.0, 3.0, 2.0, 5.0, 4.0, 2.5]})
    with pytest.warns(sp.ConvergenceWarning, match="No chain moves in sigma"):
        sp.fit(model, sp.Kernel(only_the_first), draws=200, thin=2, seed=1)
