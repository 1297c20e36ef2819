"""PyMC's own functions, given a template's fit and its `to_pymc()`, give our answers."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import srai_ppl as sp
from srai_ppl import Prior

pytestmark = pytest.mark.filterwarnings("ignore::srai_ppl.errors.ConvergenceWarning")
QUICK = {"progressbar": False, "compile_kwargs": {"mode": "FAST_COMPILE"}}


def table(rows=30):
    rng = np.random.default_rng(3)
    g, x = np.arange(rows) % 5, rng.normal(4, 1, rows)
    signal = np.linspace(-1, 1, 5)[g] * x / 4
    return pd.DataFrame(
        {
            "x": x,
            "g": np.array(list("edcba"))[g],
            "h": np.arange(rows) % 3,
            "real": 10 * signal + rng.normal(size=rows),
            "count": rng.binomial(12, stats.logistic.cdf(2 * signal)),
            "grade": np.array([2, 5, 7])[np.digitize(signal + rng.normal(size=rows), [-0.5, 0.5])],
            "n": 12,
            "w": rng.integers(1, 4, rows),
            "t": rng.uniform(0.5, 2, rows),
        }
    )


D = table()
GUMBEL = Prior("Gumbel", mu=0, beta=5)  # which only PyMC knows


def regression(formula, family="gaussian", **options):
    return lambda: sp.Regression(formula, D, family, **options)


TEMPLATES = {
    "slopes": (regression("real ~ x + (x | g) + (1 | h)", precision_weights="t"), "auto"),
    "binomial": (regression("count ~ x + (x | g)", "binomial", trials="n"), "metropolis"),
    "counts": (regression("count ~ x + (1 | g)", "negative_binomial", exposure="t"), "laplace"),
    "ordinal": (regression("grade ~ x + (1 | g)", "ordinal", link="probit"), "auto"),
    "frequencies": (regression("count ~ x", "negative_binomial", frequency_weights="w"), "auto"),
    "normal units": (lambda: sp.Hierarchical(D["real"], "normal", D["g"]), "auto"),
    "binomial units": (lambda: sp.Hierarchical(D["count"], "binomial", trials=12), "auto"),
    "plug-in": (lambda: sp.EmpiricalBayes(D["real"], "normal", D["g"]), "auto"),
    "rates": (lambda: sp.Conjugate(D["count"], "poisson", D["h"], exposure=D["t"]), "exact"),
    "shares": (lambda: sp.Conjugate(D[["count", "w", "h"]], "multinomial", D["g"]), "exact"),
    "pymc's prior": (regression("real ~ x + (x | g)", prior={"beta": GUMBEL}), "nuts"),
}
SLOW = {"pymc's prior"}


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=pytest.mark.slow) if n in SLOW else n for n in TEMPLATES]
)
def test_pymc_computes_what_we_do(name):
    build, method = TEMPLATES[name]
    template = build()
    fit = sp.fit(template, method, draws=150, chains=2, log_likelihood=True, seed=1)
    model, posterior = template.to_pymc(), fit["posterior"].to_dataset()
    assert {rv.name for rv in model.free_RVs} <= set(posterior)

    theirs = pm.compute_log_likelihood(fit, model=model, extend_inferencedata=False, **QUICK)["y"]
    ours = fit["log_likelihood"]["y"]
    if name == "frequencies":  # PyMC has one term for a row of any weight
        theirs, ours = theirs.sum("obs"), ours.sum("obs")
    xr.testing.assert_allclose(theirs, ours)

    if model.deterministics:
        derived = pm.compute_deterministics(fit, model=model, **QUICK)
        xr.testing.assert_allclose(derived, posterior[list(derived)])

    ours = sp.predict(fit.drop_nodes("log_likelihood"), seed=1)["posterior_predictive"]["y"]
    for given in (fit, fit["posterior"]):
        drawn = pm.sample_posterior_predictive(given, model, random_seed=1, **QUICK)
        xr.testing.assert_equal(drawn["observed_data"]["y"], fit["observed_data"]["y"])
        theirs = drawn["posterior_predictive"]["y"]
        assert theirs.dtype == ours.dtype
        # Given a draw the two are exchangeable, so either may be the higher, or the further out.
        centre = (theirs + ours).mean(["chain", "draw"]) / 2
        for gap in (theirs - ours, abs(theirs - centre) - abs(ours - centre)):
            assert gap.shape == ours.shape
            assert stats.binomtest(int((gap > 0).sum()), int((gap != 0).sum())).pvalue > 1e-5


def test_variables_kept_for_pymc_are_shown_only_on_request(tmp_path):
    model = sp.Regression("real ~ x + (x | g)", D)
    sp.save(sp.fit(model, seed=1), tmp_path / "fit.nc")
    fit = sp.load(tmp_path / "fit.nc")
    for options in ({}, {"var_names": "~beta"}, {"transform": np.abs}):
        assert "centred" not in sp.summary(fit, **options).to_string()
    assert len(sp.summary(fit, "g_centred_sd")) == 2
    comparison = sp.compare(model, ["metropolis", "laplace"], reference="metropolis", seed=1)
    assert "centred" not in sp.summary(comparison).to_string()


BILLIONS = {"y": [3_000_000_000, 2_400_000_000], "n": [6_000_000_000] * 2, "bit": [0, 1]}
Y, N = BILLIONS["y"], BILLIONS["n"]


@pytest.mark.parametrize(
    "build",
    [
        lambda: sp.Regression("y ~ bit", BILLIONS, "binomial", trials="n"),
        lambda: sp.Regression("y ~ bit", BILLIONS, "poisson", exposure="n"),
        lambda: sp.Regression("y ~ 1", BILLIONS, "negative_binomial"),
        lambda: sp.Hierarchical(Y, "binomial", trials=N),
        lambda: sp.EmpiricalBayes(Y, "poisson", exposure=N),
        lambda: sp.Conjugate([Y], "multinomial"),
    ],
)
def test_counts_beyond_32_bits_reach_pymc_whole(build):
    template = build()
    fit = sp.fit(template, draws=20, chains=1, log_likelihood=True, seed=1)
    model = template.to_pymc()
    theirs = pm.compute_log_likelihood(fit, model=model, extend_inferencedata=False, **QUICK)
    np.testing.assert_allclose(theirs["y"], fit["log_likelihood"]["y"], atol=1e-3)
    drawn = pm.sample_posterior_predictive(fit, model, random_seed=1, **QUICK)
    assert drawn["posterior_predictive"]["y"].median() > 2**31


def test_frequencies_beyond_32_bits_reach_pymc_whole():
    model = sp.Regression("bit ~ 1", BILLIONS, "bernoulli", frequency_weights="y").to_pymc()
    at_even_odds = xr.DataTree.from_dict(
        {
            "posterior": xr.Dataset(
                {"beta": (("chain", "draw", "term"), [[[0.0]]])}, {"chain": [0], "draw": [0]}
            )
        }
    )
    found = pm.compute_log_likelihood(at_even_odds, model=model, **QUICK)["log_likelihood"]["y"]
    np.testing.assert_allclose(found[0, 0], np.log(0.5) * np.array(Y))
