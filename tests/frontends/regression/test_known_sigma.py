"""Meta-regression of the BCG trials on latitude, against metafor and against a grid."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from posteriors import assert_moments, assert_same_posterior
from scipy import stats

import srai_ppl as sp

TRIALS = pd.DataFrame(runpy.run_path(Path(__file__).parents[3] / "models/bcg_vaccine.py")["trials"])
X = np.column_stack([np.ones(13), TRIALS["latitude"]])
PRIOR = {"beta": sp.Prior("Normal", sigma=2), "trial_sd": sp.Prior("HalfNormal", sigma=0.5)}


def bcg(effects=" + (1 | trial)", table=TRIALS, **options):
    return sp.Regression(f"log_ratio ~ latitude{effects}", table, sigma="se", **options)


def marginal(tau):
    covariance = np.diag(TRIALS["se"] ** 2 + tau**2) + 4 * X @ X.T
    return stats.multivariate_normal(cov=covariance).pdf(TRIALS["log_ratio"])


def test_a_common_effect_is_metafors():
    """rma(yi, vi, mods = ~ ablat, method = "FE"), for escalc("RR", ..., data = dat.bcg)"""
    estimates, errors = [0.3435645774, -0.02923693426], [0.08104877949, 0.002652429434]
    found = sp.estimate(bcg(""))
    assert_allclose(found.table[["estimate", "se"]].T, [estimates, errors], rtol=1e-7)
    assert found.log_likelihood == pytest.approx(-9.473610869)
    assert found.table["upper"].iloc[0] == pytest.approx(estimates[0] + 1.959964 * errors[0])
    fit = sp.fit(bcg("", prior="flat"), seed=1)
    assert fit.attrs["method"] == "exact" and "sigma" not in fit["posterior"]
    assert_moments(fit["posterior"]["beta"].sel(term="latitude"), estimates[1], errors[1])


@pytest.mark.parametrize(
    ("reml", "estimates", "errors", "tau"),
    [
        (None, [0.25146821, -0.02910172501], [0.2490953966, 0.007195327221], 0.2763113533),
        (False, [0.2821071739, -0.02950933539], [0.1871845563, 0.005487736308], 0.1853414214),
    ],
)
def test_random_effects_are_metafors(reml, estimates, errors, tau):
    """The same with method = "REML" and "ML"."""
    found = sp.estimate(bcg(), reml=reml)
    assert_allclose(found.table[["estimate", "se"]][:2].T, [estimates, errors], rtol=1e-4)
    assert_allclose(np.ravel(found.group_sd)[0], tau, rtol=1e-4)


def test_the_posterior_and_the_evidence_are_those_of_a_grid():
    taus = np.arange(0.002, 3, 0.004)
    joint = np.array([marginal(tau) for tau in taus]) * stats.halfnorm(0, 0.5).pdf(taus) * 0.004
    mean = taus @ joint / joint.sum()
    model = bcg(prior=PRIOR)
    assert "integrated out" in sp.explain(model)
    draws = sp.fit(model, seed=1)["posterior"]["trial_sd"].squeeze()
    assert_moments(draws, mean, np.sqrt((taus - mean) ** 2 @ joint / joint.sum()))
    found = sp.evidence(model, seed=1)
    assert abs(found.log_value - np.log(joint.sum())) < 4.5 * found.se + 1e-3
    common = sp.evidence(bcg("", prior=PRIOR["beta"]))
    assert common.log_value == pytest.approx(np.log(marginal(0)))


def test_the_default_priors_follow_the_units():
    scaled = TRIALS.assign(log_ratio=1e6 * TRIALS["log_ratio"] + 1e8, se=1e6 * TRIALS["se"])
    plain, moved = (bcg(table=table).specification.priors for table in (TRIALS, scaled))
    for own, other in zip(*(p.coefficients + p.sds[0] for p in (plain, moved)), strict=True):
        assert other["sigma"] == pytest.approx(1e6 * own["sigma"], rel=1e-6)


def test_a_new_trial_without_a_standard_error_is_measured_exactly(tmp_path):
    sp.save(sp.fit(bcg(), seed=1), tmp_path / "fit.nc")
    fit, new = sp.load(tmp_path / "fit.nc"), {"latitude": [30], "trial": [99]}
    exact, noisy = (
        sp.predict(fit, new | more, seed=1)["predictions"] for more in ({}, {"se": [3]})
    )
    assert exact["y"].equals(exact["y_mean"].rename("y"))
    assert_moments((noisy["y"] - noisy["y_mean"]).squeeze(), 0, 3)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["gibbs", "nuts"])
def test_other_samplers_agree(method):
    assert_same_posterior(sp.fit(bcg(), seed=1), sp.fit(bcg(), method, seed=1))


def test_bad_input_names_its_cause():
    with pytest.raises(sp.DataError, match="se must be positive, but row 3 is 0"):
        bcg(table=TRIALS.assign(se=TRIALS["se"].mask(TRIALS.index == 2, 0)))
    with pytest.raises(sp.ModelError, match="for the gaussian family"):
        bcg(family="student_t")
    with pytest.raises(sp.ModelError, match="can't have a formula"):
        sp.Regression(["log_ratio ~ 1", "sigma ~ latitude"], TRIALS, sigma="se")
