"""A regression's two statements, the hand-written one and PyMC's, are the same model."""

import pickle

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import srai_ppl as sp
from srai_ppl import Prior
from srai_ppl.densities.pymc.adapter import PyMCDensity


def table(rows=24):
    rng = np.random.default_rng(3)
    return pd.DataFrame(
        {
            "x": rng.normal(2, 1, rows),
            "z": rng.normal(-1, 0.5, rows),
            "g": np.arange(rows) % 4,
            "h": np.arange(rows) % 3,
            "real": rng.normal(3, 2, rows),
            "bit": rng.integers(0, 2, rows),
            "count": rng.poisson(3, rows),
            "grade": rng.permutation(rows) % 4,
            "n": rng.integers(9, 15, rows),
            "w": rng.integers(1, 4, rows),
            "t": rng.uniform(0.5, 2, rows),
        }
    )


MIXED = {
    "Intercept": Prior("StudentT", nu=3, mu=1, sigma=2),
    "x": Prior("Laplace", mu=0, b=1),
    "z": Prior("Flat"),
}
SDS = {"Intercept": Prior("Gamma", alpha=2, beta=1, on="precision"), "x": Prior("Uniform", upper=9)}
UNLIKE = {"cutpoints": Prior("Normal", mu=[-1, 0, 1], sigma=1.5)}
MODELS = {
    "gaussian": ("real ~ x + z + offset(t)", {"precision_weights": "t"}),
    "flat": ("real ~ x", {"prior": "flat", "frequency_weights": "w"}),
    "mixed priors": (
        "real ~ x + z",
        {"prior": {"beta": MIXED, "sigma": Prior("InverseGamma", alpha=2, beta=3, on="variance")}},
    ),
    "normal-inverse-gamma": (
        "real ~ x",
        {"prior": Prior("NormalInverseGamma", mu=[1, 2], precision=[0.5, 2], alpha=2, beta=3)},
    ),
    "zellner": ("real ~ x + z", {"prior": Prior("Zellner", g=10)}),
    "jzs": ("real ~ x + bit", {"prior": Prior("JZS")}),
    "jzs on a factor": ("real ~ x * C(g)", {"prior": Prior("JZS")}),
    "horseshoe": ("real ~ x + z + t", {"prior": {"slopes": Prior("Horseshoe"), "t": MIXED["x"]}}),
    "ordinal horseshoe": ("grade ~ x + z", {"family": "ordinal", "prior": Prior("Horseshoe")}),
    "logit": ("bit ~ x", {"family": "bernoulli", "prior": Prior("Cauchy", alpha=0, beta=2)}),
    "probit": ("bit ~ x", {"family": "bernoulli", "link": "probit", "frequency_weights": "w"}),
    "binomial": ("count ~ 0 + (1 | g)", {"family": "binomial", "trials": "n"}),
    "binomial probit": ("count ~ z", {"family": "binomial", "trials": "n", "link": "probit"}),
    "poisson": ("count ~ x + (1 | g) + (1 | h)", {"family": "poisson", "exposure": "t"}),
    "negative binomial": ("count ~ x", {"family": "negative_binomial"}),
    "ordinal": ("grade ~ x + z", {"family": "ordinal", "frequency_weights": "w"}),
    "ordinal probit": ("grade ~ 1", {"family": "ordinal", "link": "probit", "prior": UNLIKE}),
    "smooths": ("real ~ s(x, k=5) + s(z, k=4, by=C(bit)) + ns(t, df=2) + (1 | g)", {}),
    "correlated": (
        "real ~ x + (x + z | g)",
        {"prior": {"g_sd": SDS, "g_corr": Prior("LKJCorr", eta=1.5)}},
    ),
}


def build(name):
    formula, options = MODELS[name]
    return sp.Regression(formula, table(), **options)


def at_point(model, outputs):
    """The outputs as a function of the unconstrained vector, without waiting for a compiler."""
    function = model.compile_fn(
        outputs, inputs=model.value_vars, mode="FAST_COMPILE", on_unused_input="ignore"
    )
    packing = PyMCDensity(model).packing
    return lambda point: function(packing.split(point))


@pytest.mark.parametrize("name", MODELS)
def test_log_densities_are_equal_with_their_constants(name):
    template = build(name)
    ours, model = template.density, template.to_pymc()
    assert {rv.name for rv in model.free_RVs} == set(template.layout.variables)
    natural = PyMCDensity(model).natural
    points = ours.starts()[0] + np.random.default_rng(1).normal(0, 0.4, (3, ours.size))
    values = ours.constrain(points)
    parts = ours.log_likelihood(values) | ours.log_prior(values)
    for row, vector in enumerate(natural.packing.join(values)):
        totals = natural.totals.interpret(natural.data, vector)[0]
        expected = [parts[term][row].sum() for term in natural.terms]
        np.testing.assert_allclose(totals, expected, rtol=1e-8, atol=1e-8)


def test_a_weighted_row_is_many_observations_under_a_prior_that_only_pymc_knows():
    data, prior = table(), {"beta": Prior("Gumbel", mu=0, beta=2), "sigma": Prior("LogFlat")}
    density = sp.Regression("real ~ x", data, prior=prior, frequency_weights="w").density
    values = {"beta": np.array([[1.0, 0.5]]), "sigma": np.array([2.0])}
    expected = np.repeat(stats.norm.logpdf(data["real"], 1 + data["x"] / 2, 2), data["w"])
    for copy in (density, pickle.loads(pickle.dumps(density))):
        np.testing.assert_allclose(copy.log_likelihood(values)["y"][0], expected)
        assert copy.improper == ("sigma",)


BOUNDED = {"x": Prior("Uniform", lower=-1, upper=2), "z": Prior("TruncatedNormal", upper=0.5)}


@pytest.mark.parametrize(
    "template",
    [
        lambda: build("correlated"),
        lambda: build("ordinal"),
        lambda: build("horseshoe"),
        lambda: sp.Regression("real ~ x + z + t + (1 | g)", table(), prior={"beta": BOUNDED}),
    ],
)
def test_transforms_invert_and_carry_their_jacobians(template):
    model = template().to_pymc()
    density = PyMCDensity(model)
    point = np.random.default_rng(2).normal(0, 0.5, density.size)
    back = density.unconstrain(density.natural.packing.split(density.natural_start(point)[None]))
    np.testing.assert_allclose(back[0], point, atol=1e-9)

    def free_numbers(point):
        values = density.natural.packing.split(density.natural_start(point))
        if "g_corr" in values:
            values["g_corr"] = values["g_corr"][np.tril_indices(3, -1)]
        return np.concatenate(list(values.values()), axis=None)

    steps = 1e-5 * np.eye(density.size)
    slopes = [(free_numbers(point + step) - free_numbers(point - step)) / 2e-5 for step in steps]
    stated = at_point(model, model.logp() - model.logp(jacobian=False))(point)
    assert stated == pytest.approx(np.linalg.slogdet(slopes)[1], abs=1e-6)


def test_probit_likelihood_is_exact_in_the_tail():
    data = {"x": [-1, 0, 1, 12], "y": [0, 1, 1, 0]}
    model = sp.Regression("y ~ x", data, "bernoulli", "probit").to_pymc()
    density = PyMCDensity(model)
    found = density.log_likelihood({"beta": np.array([[0.0, 1.0]])})["y"]
    assert found.sum() == pytest.approx(-76.449328, abs=1e-6)


def prior_draws(model, draws):
    options = {"random_seed": 1, "compile_kwargs": {"mode": "FAST_COMPILE"}}
    return pm.sample_prior_predictive(draws, model=model, **options)


def test_prior_draws_of_cutpoints_are_order_statistics():
    prior = {"cutpoints": Prior("Normal", mu=0, sigma=1)}
    model = sp.Regression("grade ~ x", table(), "ordinal", prior=prior).to_pymc()
    drawn = prior_draws(model, 2000)["prior"]["cutpoints"].values[0]
    assert (np.diff(drawn) > 0).all()
    errors = drawn.std(axis=0) / np.sqrt(len(drawn))
    assert (np.abs(drawn.mean(axis=0) - [-0.8463, 0, 0.8463]) < 4.5 * errors).all()


@pytest.mark.parametrize("name", ["normal-inverse-gamma", "probit", "ordinal probit", "correlated"])
@pytest.mark.slow
def test_both_statements_simulate_alike(name):
    template, rng = build(name), np.random.default_rng(4)
    theirs = prior_draws(template.to_pymc(), 500)
    ours = template.density.draw_prior(rng, 5000)
    ours |= template.density.draw_data(rng, ours)
    for variable, values in ours.items():
        drawn = theirs["prior_predictive" if variable == "y" else "prior"][variable].values[0]
        element = min(1, drawn[0].size - 1)
        pair = (v.reshape(len(v), -1)[:, element] for v in (drawn, values))
        assert stats.ks_2samp(*pair).pvalue > 1e-4, variable


def test_a_scale_refuses_a_prior_on_negative_numbers():
    model = sp.Regression("real ~ x", table(), prior={"sigma": Prior("SkewNormal", alpha=2)})
    with pytest.raises(sp.ModelError, match="sigma is positive"):
        model.to_pymc()
