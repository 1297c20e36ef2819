import pickle

import numpy as np
import pymc as pm
import pytest
from numba import njit
from posteriors import assert_converged, assert_moments
from pymc_examples import counts, schools
from scipy import stats

import srai_ppl as sp
from srai_ppl.densities.pymc.adapter import PyMCDensity
from srai_ppl.frontends.pymc_priors import Standardised

MEAN, SD = 2.5, np.sqrt(10) / 4


def stretch(rng, value):
    new = value * np.exp(0.6 * rng.normal())
    return new, np.log(new / value)


def draw_rate(rng, state, data):
    return rng.gamma(2 + data.y.sum(), 1 / (1 + len(data.y)))


def rates(kernel, **options):
    return sp.fit(counts(), kernel, seed=7, **options)["posterior"]["rate"].values


@pytest.mark.parametrize(
    "kernel",
    [
        sp.Metropolis(),
        sp.Metropolis(scale=0.6),
        sp.Metropolis(proposal=stretch),
        sp.Metropolis(proposal=lambda rng, value: (value + 2 * rng.normal(), 0.0)),
        sp.Metropolis(proposal=stats.expon(scale=3)),
        sp.Gibbs({"rate": draw_rate}),
    ],
    ids=lambda kernel: repr(kernel).split("(distribution")[0],
)
def test_each_kernel_has_the_exact_posterior(kernel):
    draws = rates(kernel)
    assert_converged(draws)
    assert_moments(draws, MEAN, SD)


def test_a_missing_hastings_term_changes_the_target():
    assert_moments(rates(sp.Metropolis(lambda rng, value: (stretch(rng, value)[0], 0))), 2.25, 0.75)


def test_numba_and_python_give_the_same_draws():
    for make, function in [(sp.Metropolis, stretch), (lambda f: sp.Gibbs({"rate": f}), draw_rate)]:
        np.testing.assert_allclose(rates(make(njit(function))), rates(make(function)))


def test_draws_do_not_depend_on_threads_and_chains_differ():
    first, *others = (rates(sp.Metropolis(), chains=2, thin=50, threads=n) for n in (1, 1, 2))
    assert all(np.array_equal(first, other) for other in others)
    assert not np.array_equal(*first)


def test_a_fixed_width_stays_fixed():
    narrow, wide = (
        sp.fit(counts(), sp.Metropolis(scale=scale), seed=1)["sample_stats"]["accepted"].mean()
        for scale in (0.1, 3)
    )
    assert narrow > 0.85
    assert wide < 0.2


def test_a_stuck_chain_is_reported():
    with pytest.warns(sp.ConvergenceWarning, match="rate is constant"):
        rates(sp.Gibbs({"rate": lambda rng, state, data: 3.0}), draws=500)


@pytest.mark.slow
def test_the_walk_learns_correlations_and_very_different_widths():
    widths = np.array([1e-3, 1.0, 1e3])
    covariance = (0.95 + 0.05 * np.eye(3)) * np.outer(widths, widths)
    with pm.Model() as model:
        x = pm.Flat("x", shape=3)
        pm.Potential("height", -(x - 50) @ np.linalg.inv(covariance) @ (x - 50) / 2)
    fit = sp.fit(model, sp.Metropolis(), seed=1)
    assert fit.attrs["thin"] < 20
    for axis, width in enumerate(widths):
        assert_moments(fit["posterior"]["x"][..., axis], 50, width)


def draw_z(rng, state, data):
    precision = 1 + (state.tau / data.errors) ** 2
    mean = state.tau * (data.y - state.mu) / data.errors**2 / precision
    return mean + rng.standard_normal(len(mean)) / np.sqrt(precision)


@pytest.mark.parametrize(
    "blocks",
    [
        {"z": njit(draw_z), ("mu", "tau"): sp.Metropolis()},
        {"z": sp.Metropolis(), "mu": "auto", "tau": sp.Metropolis(stretch)},
    ],
)
@pytest.mark.slow
def test_blocks_of_every_kind_work_together(blocks):
    fit = sp.fit(schools(), sp.Gibbs(blocks), seed=1)
    assert_moments(fit["posterior"]["mu"], 4.397)  # by quadrature
    assert_moments(fit["posterior"]["tau"], 3.598)
    assert fit["posterior"]["theta"].dims == ("chain", "draw", "school")


def draw_pair(rng, state, data):
    """k ~ Bernoulli(0.3), and v ~ Normal(centres[k], 1)."""
    k = 1 if rng.random() < 0.3 else 0
    return k, data.centres[k] + rng.standard_normal(2)


def draw_w(rng, state, data):
    return data.centres[state.k] + rng.normal()


@pytest.mark.parametrize("wrap", [njit, lambda function: function])
def test_a_block_may_be_a_tuple_with_an_integer(wrap):
    with pm.Model() as model:
        centre = pm.Data("centres", [0.0, 10.0])[pm.Bernoulli("k", 0.3)]
        pm.Normal("v", centre, shape=2)
        pm.Normal("w", centre)
    posterior = sp.fit(model, sp.Gibbs({("k", "v"): wrap(draw_pair), "w": wrap(draw_w)}), seed=1)[
        "posterior"
    ]
    assert_moments(posterior["k"], 0.3)
    assert_moments(posterior["v"][..., 1] - posterior["w"], 0, np.sqrt(2))


def test_a_block_leaves_the_natural_values_of_others_alone():
    with pm.Model() as model:
        tau = pm.HalfNormal("tau")
        pm.Normal("theta", 0, tau, default_transform=Standardised())
    sweep = sp.Gibbs({"tau": sp.Metropolis(), "theta": "auto"}).bind(PyMCDensity(model))
    rng = np.random.default_rng(1)
    rows = sweep.update(rng, sweep.init(rng, None), 0, np.array([1.0, 0.7]), times=20_000)
    assert (rows[:, 1] == 0.7).all()
    assert_moments(rows[None, :, 0] ** 2, stats.geninvgauss(0, 0.7, scale=0.7).mean())


def test_one_block_can_be_updated_under_other_data():
    sweep, rng = sp.Gibbs().bind(PyMCDensity(counts())), np.random.default_rng(1)
    rows = sweep.update(rng, sweep.init(rng, None), 0, np.ones(1), 2000, {"y": [10, 12, 14]})
    assert_moments(rows.T, 38 / 4, np.sqrt(38) / 4)


def test_a_template_takes_a_kernel():
    model = sp.Conjugate([3, 1, 4], "poisson", prior=sp.Prior("Gamma", alpha=2, beta=1))
    assert_moments(
        sp.fit(model, sp.Gibbs({"rate": draw_rate}), seed=1)["posterior"]["rate"], MEAN, SD
    )


def test_a_bound_kernel_survives_pickling():
    kernel = sp.Gibbs({"rate": lambda rng, state, data: 1.5}).bind(PyMCDensity(counts()))
    copy, rng = pickle.loads(pickle.dumps(kernel)), np.random.default_rng(1)
    assert copy.run(rng, copy.init(rng, None), 1, 1, False)[0] == 1.5


def test_a_kernel_runs_inside_pymc():
    step = sp.Metropolis(stretch).to_pymc(counts())
    fit = pm.sample(step=step, model=counts(), chains=2, cores=1, random_seed=1, quiet=True)
    assert_moments(fit["posterior"]["rate"], MEAN, SD)
    assert 0.4 < fit["sample_stats"]["accepted"].mean() < 0.6


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda rng, state, data: np.ones(2), r"shape \(2,\), but it must return a number"),
        (lambda rng, state, data: np.nan, "returned nan"),
        (lambda rng, state, data: -1.0, "returned -1, .* between 0 and inf"),
        (lambda rng, state, data: None, "returned None"),
    ],
)
@pytest.mark.parametrize("wrap", [njit, lambda function: function])
def test_a_bad_draw_is_explained(function, message, wrap):
    with pytest.raises(sp.ModelError, match=f"conditional of rate.*{message}"):
        rates(sp.Gibbs({"rate": wrap(function)}))


@pytest.mark.parametrize(
    ("proposal", "message"),
    [
        (lambda rng, value: value, "must return a pair"),
        (lambda rng, value: (value, np.nan), "nan as its log Hastings ratio"),
        (lambda rng, value: (value, np.zeros(2)), "return the sum"),
    ],
)
def test_a_bad_proposal_is_explained(proposal, message):
    with pytest.raises(sp.ModelError, match=message):
        rates(sp.Metropolis(proposal))


def test_a_draw_off_the_simplex_is_refused():
    with pm.Model() as model:
        pm.Dirichlet("p", np.ones(3))
    with pytest.raises(sp.ModelError, match="p has no density"):
        sp.fit(model, sp.Gibbs({"p": lambda rng, state, data: rng.random(3)}), draws=10)


def test_an_error_in_a_conditional_reaches_the_user():
    with pytest.raises(AttributeError, match="no 'counts' here, only y"):
        rates(sp.Gibbs({"rate": lambda rng, state, data: data.counts}))


@pytest.mark.parametrize(
    ("blocks", "message"),
    [
        (["mu", "z"], "'tau' is in no block"),
        (["mu", ("mu", "tau"), "z"], "'mu' is in more than one block"),
        (["mu", "tau", "theta"], "'theta' is not a free variable"),
    ],
)
def test_blocks_must_partition_the_free_variables(blocks, message):
    with pytest.raises(sp.ModelError, match=message):
        sp.fit(schools(), sp.Gibbs(dict.fromkeys(blocks, "auto")))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sp.Gibbs({"rate": stretch}), r"function of \(rng, state, data\)"),
        (lambda: sp.Gibbs({"rate": sp.Metropolis}), "Metropolis()"),
        (lambda: sp.Metropolis(draw_rate), r"function of \(rng, value\)"),
        (lambda: sp.Metropolis(scale=0), "scale must be positive"),
        (lambda: sp.Metropolis(stretch, scale=1), "not both"),
        (lambda: rates(sp.Metropolis(scale=[1, 2])), "scale has 2 widths"),
    ],
)
def test_bad_arguments_are_explained(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.filterwarnings("ignore::srai_ppl.ConvergenceWarning")
def test_chains_start_about_the_mode_and_one_that_never_moves_accepts_nothing():
    with pm.Model() as model:  # the posterior is Normal(20, 0.5)
        pm.Normal("y", pm.Normal("mu", 0, 1000), 1, observed=[19, 20, 20, 21])
    staying = sp.Gibbs({"mu": lambda rng, state, data: state.mu})
    for kernel in (staying, sp.Metropolis(lambda rng, value: (value, 0.0))):
        fit = sp.fit(model, kernel, 20, tune=0, seed=1)
        starts = fit["posterior"]["mu"].values[:, 0]
        assert np.abs(starts - 20).max() < 1.01 and len(set(starts)) == 4
        assert not fit["sample_stats"]["accepted"].any()


@pytest.mark.filterwarnings("ignore::srai_ppl.ConvergenceWarning")
def test_each_chain_has_its_own_copy_of_a_conditional():
    calls = []

    def count(rng, state, data):
        calls.append(1)
        return float(len(calls))

    assert (rates(sp.Gibbs({"rate": count}), draws=20, tune=0) == np.arange(1, 21)).all()
