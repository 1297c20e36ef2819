"""PyMC's engines, against closed forms. Tests share their models, since each must be compiled."""

import warnings
from concurrent.futures import CancelledError, ThreadPoolExecutor

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytest
from gallery import gallery_model
from posteriors import assert_matches_reference, assert_moments, assert_same_posterior
from regression_cases import REGRESSION_CASES, build, by_reference_name
from scipy import stats

import srai_ppl as sp
from srai_ppl import Prior
from srai_ppl.densities.run import Settings
from srai_ppl.execution.progress import Progress
from srai_ppl.inference.engines import METHODS, applicable
from srai_ppl.inference.pymc_engines.nuts import nuts

pytestmark = pytest.mark.filterwarnings(
    "error::srai_ppl.errors.ConvergenceWarning", "ignore::srai_ppl.errors.ModelWarning"
)


@pytest.fixture
def short_run():
    with warnings.catch_warnings(action="ignore", category=sp.ConvergenceWarning):
        yield


@pytest.fixture(scope="module")
def line():
    """Far from the origin and in tiny units, with a closed form."""
    x = np.arange(30.0)
    data = {"x": 1e-8 * (x + 1e4), "y": 1e6 + 3 * x + 5 * np.sin(x)}
    return sp.Regression("y ~ x", data, prior="flat")


@pytest.fixture(scope="module")
def far_mean():
    with pm.Model() as model:
        y = pm.Data("data", [248.0, 251, 255, 246, 250])
        pm.Normal("y", pm.Normal("mean", 0, 1000), 4, observed=y)
    return model


def test_nuts_reaches_the_closed_form_in_silence(line, capfd):
    fit = sp.fit(line, "nuts", seed=1)
    assert_same_posterior(fit, sp.fit(line, "exact", seed=1))
    assert list(fit["posterior"].data_vars) == ["beta", "sigma"]
    assert {"diverging", "energy", "lp", "tree_depth"} <= set(fit["sample_stats"].data_vars)
    assert capfd.readouterr() == ("", "")


@pytest.mark.usefixtures("short_run")
@pytest.mark.parametrize("method", ["nuts", "pymc", "advi"])
def test_a_seed_fixes_the_draws_and_a_second_fit_compiles_nothing(far_mean, method, monkeypatch):
    options = {"draws": 50, "chains": 2, "tune": 100}
    first = sp.fit(far_mean, method, threads=1, seed=7, **options)["posterior"]["mean"]
    monkeypatch.setattr("pytensor.link.numba.linker.NumbaLinker.jit_compile", None)
    other = sp.fit(far_mean, method, seed=8, **options)["posterior"]["mean"]
    again = sp.fit(far_mean, method, threads=2, seed=7, **options)["posterior"]["mean"]
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert not np.array_equal(first[0], first[1])


@pytest.mark.usefixtures("short_run")
@pytest.mark.parametrize("method", ["nuts", "pymc"])
def test_samplers_honour_their_options(far_mean, method):
    options = {"chains": 2, "tune": 150, "init": [{"mean": -1e4}, {"mean": 1e4}], "seed": 1}
    every = sp.fit(far_mean, method, 90, thin=1, save_warmup=True, target_accept=0.8, **options)
    third = sp.fit(far_mean, method, 30, thin=3, target_accept=0.8, **options)
    warmup = every["warmup_posterior"]["mean"].values
    assert warmup.shape == (2, 150)
    assert np.abs(warmup[:, 0]).min() > 300
    assert np.array_equal(every["posterior"]["mean"][:, 2::3], third["posterior"]["mean"])
    careful = sp.fit(far_mean, method, 90, thin=1, target_accept=0.99, **options)
    steps = [fit["sample_stats"]["step_size"].mean() for fit in (careful, every)]
    assert steps[0] < steps[1] / 1.5


def test_nuts_runs_on_an_executor_and_sees_new_data(far_mean):
    with ThreadPoolExecutor(2) as pool:
        fit = sp.fit(far_mean, "nuts", executor=pool, seed=1)
    assert fit["posterior"].equals(sp.fit(far_mean, "nuts", seed=1)["posterior"])
    assert_moments(fit["posterior"]["mean"], 249.9992, 1.788852)
    old = far_mean["data"].get_value()
    pm.set_data({"data": old - 100}, model=far_mean)
    moved = sp.fit(far_mean, "nuts", seed=1)
    pm.set_data({"data": old}, model=far_mean)
    assert_moments(moved["posterior"]["mean"], 149.9995, 1.788852)


def test_nuts_stops_when_it_is_cancelled(line):
    progress = Progress()
    progress.cancelled = True
    with pytest.raises(CancelledError):
        nuts(line.density, Settings(np.random.SeedSequence(1), tune=10**7, progress=progress))


def test_advi_travels_to_a_distant_optimum(far_mean):
    found = sp.fit(far_mean, "advi", seed=1)["approximation"]
    assert found["mean"].item() == pytest.approx(249.9992, abs=0.1 * 1.788852)
    assert np.sqrt(found["covariance"].item()) == pytest.approx(1.788852, rel=0.11)
    assert found["elbo"].item() == pytest.approx(-19.321096, abs=0.03)


def test_advi_says_when_it_has_not_arrived(far_mean):
    with pytest.warns(sp.ConvergenceWarning, match="mean is still far from the optimum"):
        sp.fit(far_mean, "advi", tune=500, seed=1)


@pytest.mark.parametrize(
    ("method", "option"),
    [
        ("advi", {"thin": 2}),
        ("advi", {"save_warmup": True}),
        ("advi", {"target_accept": 0.9}),
        ("pymc", {"executor": object()}),
        ("nuts", {"tune": 0}),
    ],
)
def test_an_option_that_cannot_be_honoured_is_refused(far_mean, method, option):
    with pytest.raises(sp.ModelError, match=next(iter(option))):
        sp.fit(far_mean, method, **option)


def test_pymc_samples_a_discrete_variable():
    with pm.Model() as model:
        pm.Normal("y", pm.Bernoulli("k", 0.3), 1, observed=1.2)
    odds = 3 / 7 * stats.norm.pdf(0.2) / stats.norm.pdf(1.2)
    drawn = sp.fit(model, "pymc", seed=1)["posterior"]["k"]
    assert drawn.dtype.kind == "i"
    assert_moments(drawn, odds / (1 + odds))
    assert not {"nuts", "advi"} & set(applicable(model))


def test_a_bounded_coefficient_is_fitted_through_pymc():
    data = {"x": [1.0, 2, 3, 4], "y": [0.5, -0.4, 0.9, -0.3]}
    noise = Prior("LogNormal", mu=0, sigma=0.001)
    prior = {"beta": Prior("TruncatedNormal", mu=0, sigma=1, lower=0), "sigma": noise}
    fit = sp.fit(sp.Regression("y ~ 0 + x", data, prior=prior), seed=1)
    mean, sd = 1.2 / 31, 31**-0.5
    exact = stats.truncnorm(-mean / sd, np.inf, mean, sd)
    assert_moments(fit["posterior"]["beta"][..., 0], exact.mean(), exact.std())
    assert sp.predict(fit, {"x": [2.0]})["predictions"]["y_mean"].min() > 0


@pytest.mark.usefixtures("short_run")
@pytest.mark.parametrize("method", [method for method in METHODS if method != "auto"])
def test_arviz_takes_every_engines_result(line, method):
    if method not in applicable(line):
        pytest.skip(f"{method} does not apply to a Gaussian regression")
    fit = sp.fit(line, method, draws=200, chains=2, tune=300, log_likelihood=True, seed=1)
    assert len(az.summary(fit)) == 3
    assert az.loo(fit).elpd == pytest.approx(-84, abs=3)
    for plot in (az.plot_trace, az.plot_rank, az.plot_forest):
        assert plot(fit, var_names=["sigma"], backend="matplotlib").viz["figure"].item().axes
    plt.close("all")


def test_arviz_checks_and_compares_predictions():
    full = gallery_model("stack_loss")
    models = {"full": full, "acid": sp.Regression("loss ~ acid", full.data)}
    fits = {name: sp.fit(model, log_likelihood=True, seed=1) for name, model in models.items()}
    assert az.compare(fits).index[0] == "full"
    checked = az.plot_ppc_dist(sp.predict(fits["full"], seed=1), backend="matplotlib")
    assert checked.viz["figure"].item().axes
    plt.close("all")


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[] if name == "posterior_seeds" else pytest.mark.slow)
        for name in REGRESSION_CASES
    ],
)
@pytest.mark.slow
def test_nuts_reaches_the_published_posterior(name):
    case, model = build(name)
    fit = sp.fit(model, "nuts", draws=2000, seed=1)  # 1,000 give radon's intercept about 1,100
    assert_matches_reference(case, by_reference_name(name, fit))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["beetles", "warp_breaks", "marriage_ratings", "seeds"])
def test_pymcs_own_verbs_work_on_a_regression(name):
    template = gallery_model(name)
    model = template.to_pymc()
    trace = pm.sample(model=model, chains=4, cores=1, random_seed=1, quiet=True)
    assert_same_posterior(sp.fit(template, seed=1), trace)
    for drawn in (
        pm.sample_prior_predictive(50, model=model, random_seed=1)["prior_predictive"],
        pm.sample_posterior_predictive(trace, model, progressbar=False)["posterior_predictive"],
    ):
        assert drawn["y"].shape[2:] == template.layout.observed["y"].shape
