"""What `fit` promises, whichever engine runs."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xarray as xr
from regression_tables import regression_table

import srai_ppl as sp
from srai_ppl.densities.run import Draws
from srai_ppl.inference import designs
from srai_ppl.inference.convergence import convergence_problems

LOGISTIC = sp.Regression(*regression_table("bernoulli", 3000, 3), "bernoulli")
MIXED = sp.Regression(*regression_table("gaussian", 200, 1, groups=[10]))
SPARSE = sp.Regression(*regression_table("bernoulli", 600, 1, groups=[300], sd=2), "bernoulli")


@pytest.mark.parametrize(
    ("model", "method"), [(LOGISTIC, "metropolis"), (MIXED, "gibbs"), (SPARSE, "metropolis")]
)
def test_draws_depend_on_the_seed_alone(model, method):
    first = sp.fit(model, method, chains=2, seed=7, threads=1)["posterior"]
    with ThreadPoolExecutor(3) as pool:
        for options in ({"threads": 2}, {"executor": pool}):
            xr.testing.assert_equal(
                first, sp.fit(model, method, chains=2, seed=7, **options)["posterior"]
            )
    assert not np.array_equal(*first["beta"].values)
    assert not first.equals(sp.fit(model, method, chains=2, seed=8)["posterior"])


def test_optional_groups_and_shapes():
    fit = sp.fit(
        MIXED, draws=300, chains=3, tune=70, thin=2, save_warmup=True, log_likelihood=True,
        log_prior=True, seed=1,
    )  # fmt: skip
    assert fit["posterior"]["g0_effect"].dims == ("chain", "draw", "g0", "g0_term")
    assert fit["warmup_posterior"]["sigma"].shape == (3, 70)
    assert fit["log_likelihood"]["y"].shape == (3, 300, 200)
    assert set(fit["log_prior"].data_vars) == {"beta", "sigma", "g0_sd"}
    assert (fit.attrs["method"], fit.attrs["thin"]) == ("metropolis", 2)


@pytest.mark.filterwarnings("ignore::srai_ppl.errors.ConvergenceWarning")
def test_a_chain_starts_where_it_is_told():
    wide = sp.Regression(*regression_table("bernoulli", 200, 80), "bernoulli")
    starts = [{"beta": [value] + [0] * 80} for value in (-300, 300)]
    fit = sp.fit(wide, "metropolis", draws=4, chains=2, tune=0, init=starts, seed=1)
    low, high = fit["posterior"]["beta"].values[:, 0, 0]
    assert low < -100 < 100 < high


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "gibs"}, "gibbs"),
        ({"method": "exact"}, "These do: .*metropolis"),
        ({"method": 3}, "kernel"),
        ({"draws": 0}, "draws"),
        ({"draws": 10**9}, "limit"),
        ({"seed": -1}, "seed"),
        ({"init": {"sigma": -1}}, "density is zero"),
        ({"init": {"tau": 1}}, "sigma"),
        ({"init": [{"sigma": 1}]}, "4 chains"),
        ({"log_likelihood": "marginal"}, "one row each"),
    ],
)
def test_a_bad_argument_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        sp.fit(MIXED, **options)


def test_the_screen_flags_constant_slow_and_disagreeing_chains():
    noise = np.random.default_rng(0).normal(size=(4, 1000))
    cases = {
        "constant": np.full((4, 500), 3.0),
        "effective draws": noise.cumsum(axis=1),
        "R-hat": noise + np.arange(4)[:, None] / 3,
    }
    assert convergence_problems(Draws({"x": noise}), ()) == []
    for cause, draws in cases.items():
        assert cause in " ".join(convergence_problems(Draws({"x": draws}), ()))


def test_thinning_does_not_excuse_divergences():
    rng = np.random.default_rng(0)
    stats = {"diverging": rng.random((4, 1000)) < 0.06}
    draws = Draws({"x": rng.normal(size=(4, 1000))}, stats, attrs={"thin": 50})
    assert "diverged" in convergence_problems(draws, ())[0]


def test_auto_moves_on_from_an_engine_that_fails(monkeypatch):
    real = designs.sample

    def stuck_unless_gibbs(kernel, settings):
        draws = real(kernel, settings)
        if "proposals" in kernel.plan[0]:
            draws.values["sigma"][:] = 1
        return draws

    monkeypatch.setattr(designs, "sample", stuck_unless_gibbs)
    assert sp.fit(MIXED, seed=1).attrs["method"] == "gibbs"
    with pytest.warns(sp.ConvergenceWarning, match="sigma is constant"):
        sp.fit(MIXED, "metropolis", seed=1)


@pytest.mark.parametrize("threads", [1, 2])
def test_an_interrupt_ends_a_long_run_and_its_threads(threads):
    sp.fit(LOGISTIC, seed=1)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    before = threading.active_count()
    timer = threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        sp.fit(LOGISTIC, draws=10**4, thin=1000, threads=threads, progress=True)
    timer.join()
    assert threading.active_count() <= before + 1  # the bar's own thread may still be closing


def test_a_template_fit_imports_neither_pymc_nor_plotting():
    script = (
        "import sys, srai_ppl as sp;"
        "data = {'x': [1, 2, 4, 5], 'y': [0, 1, 0, 1]};"
        "sp.summary(sp.fit(sp.Regression('y ~ x', data, 'bernoulli')));"
        "print([m for m in ('pymc', 'pytensor', 'matplotlib') if m in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_draws_finished_in_chunks_are_independent_and_the_same_on_any_threads(monkeypatch):
    monkeypatch.setattr("srai_ppl.execution.chunks.CHUNK_VALUES", 4 * 10 * 50)
    model = sp.Hierarchical(np.arange(8.0), "normal", sigma=0.01)
    one, two = (sp.fit(model, seed=1, threads=threads)["posterior"] for threads in (1, 2))
    assert one.equals(two)
    noise = (one["theta"].values - np.arange(8)) / 0.01
    repeated = np.mean(noise[:, 50:] * noise[:, :-50])  # 1 if each chunk drew from one stream
    assert abs(repeated) < 4.5 / np.sqrt(noise[:, 50:].size)


def test_a_missing_marginal_likelihood_is_reported_before_sampling(monkeypatch):
    monkeypatch.setattr(
        "srai_ppl.inference.fit._first_converged", lambda _: pytest.fail("It sampled.")
    )
    model = sp.Regression("y ~ x", {"x": [1, 2, 3, 4], "y": [1.0, 3.0, 2.0, 5.0]})
    with pytest.raises(sp.ModelError, match="this model has none"):
        sp.fit(model, log_likelihood="marginal")
