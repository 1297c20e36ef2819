"""Hierarchies against published draws, quadrature and their own joint distribution."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from posteriors import (
    assert_converged,
    assert_matches_reference,
    assert_moments,
    assert_same_posterior,
)
from reference import load_case
from scipy import stats

from srai_ppl import DataError, Hierarchical, ModelError, ModelWarning, Prior, fit
from srai_ppl.densities.hierarchy.poisson import PoissonMarginal
from srai_ppl.samplers.gibbs.choice import own_sweep

SCHOOLS = {"mu": Prior("Normal", mu=0, sigma=5), "tau": Prior("HalfCauchy", beta=5)}
NOISE = np.random.default_rng(0).normal(size=30)
GROUPS = np.arange(30) // 5


def reference_model(name):
    case, data = load_case(f"posterior_{name}")
    if name == "eight_schools":
        return case, Hierarchical(data.y, "normal", data.school, SCHOOLS, sigma=data.se)
    if name == "pumps":
        prior = {"alpha": Prior("Exponential", lam=1), "beta": Prior("Gamma", alpha=0.1, beta=1)}
        return case, Hierarchical(data.failures, "poisson", data.pump, prior, exposure=data.time)
    prior = {"mu": Prior("Beta", alpha=1, beta=1), "kappa": Prior("Exponential", lam=0.01)}
    return case, Hierarchical(data.deaths, "binomial", data.hospital, prior, data.operations)


def by_reference_name(result):
    posterior = result["posterior"]
    draws = {name: posterior[name].values for name in posterior.data_vars}
    for unit in posterior["unit"].values:
        draws[f"theta[{unit}]"] = draws[f"p[{unit}]"] = posterior["theta"].sel(unit=unit).values
    return draws


@pytest.mark.parametrize("method", ["auto", "gibbs", "metropolis"])
@pytest.mark.parametrize("name", ["eight_schools", "pumps", "surgical_beta_binomial"])
def test_posterior_matches_the_reference(name, method):
    case, model = reference_model(name)
    assert_matches_reference(case, by_reference_name(fit(model, method, seed=1)))


@pytest.mark.parametrize("name", ["pumps", "surgical_beta_binomial"])
@pytest.mark.slow
def test_nuts_on_the_pymc_model_matches_the_reference(name):
    case, model = reference_model(name)
    assert_matches_reference(case, by_reference_name(fit(model, "nuts", seed=1)))


def test_the_reference_catches_a_rate_used_as_a_scale(monkeypatch):
    case, model = reference_model("pumps")
    monkeypatch.setattr(
        PoissonMarginal, "draw_theta", staticmethod(lambda rng, a, b: rng.gamma(a, b))
    )
    with pytest.raises(AssertionError, match="theta"):
        assert_matches_reference(case, by_reference_name(fit(model, "gibbs", seed=1)))


def tau_by_quadrature(y):
    """log tau on a grid, with its posterior shares, from the dense normal marginal of y."""
    logs = np.linspace(-9, 7, 1600)
    heights = logs + stats.halfcauchy(scale=5).logpdf(np.exp(logs))
    heights += [
        stats.multivariate_normal.logpdf(y, cov=25 + (1 + np.exp(2 * u)) * np.eye(len(y)))
        for u in logs
    ]
    shares = np.exp(heights - heights.max())
    return logs, shares / shares.sum()


@pytest.fixture(scope="module", params=[100, 81.8])
def conflict(request):
    """At 100 the wide mode holds all the mass, and at 81.8 the two modes share it."""
    y = request.param + NOISE
    return Hierarchical(y, "normal", prior=SCHOOLS, sigma=1), *tau_by_quadrature(y)


@pytest.mark.parametrize("method", ["auto", "gibbs", "metropolis"])
def test_every_mode_is_found_when_prior_and_data_conflict(conflict, method):
    model, logs, shares = conflict
    with pytest.warns(ModelWarning, match="prior and the data conflict"):
        tau = fit(model, method, seed=1)["posterior"]["tau"].values
    wide = shares[logs > 2].sum()
    assert wide > 0.999 if model.y.mean() > 90 else 0.05 < wide < 0.95
    assert_converged(tau)
    assert_moments(np.log(tau), mean=shares @ logs)


def test_quadrature_catches_a_sampler_that_stays_at_the_datas_mode(conflict, monkeypatch):
    model, logs, shares = conflict
    marginal = type(model.density.collapsed())
    monkeypatch.setattr(marginal, "starts", lambda self: np.zeros((1, 1)))
    monkeypatch.setattr(marginal, "scans", lambda self: {})
    with pytest.warns(ModelWarning):
        tau = fit(model, "gibbs", seed=1)["posterior"]["tau"].values
    with pytest.raises(AssertionError):
        assert_moments(np.log(tau), mean=shares @ logs)


@pytest.mark.parametrize(
    ("family", "size", "prior"),
    [
        (
            "normal",
            {},
            {
                "mu": Prior("StudentT", nu=4),
                "tau": Prior("HalfNormal"),
                "sigma": Prior("LogNormal"),
            },
        ),
        (
            "binomial",
            {"trials": 7},
            {"mu": Prior("Beta", alpha=2, beta=3), "kappa": Prior("LogNormal", mu=2)},
        ),
        (
            "poisson",
            {"exposure": 2.5},
            {"alpha": Prior("LogNormal", mu=1), "beta": Prior("LogNormal")},
        ),
    ],
)
def test_the_sweep_is_calibrated_on_data_from_the_prior(family, size, prior):
    rng, groups = np.random.default_rng(1), [0, 0, 0, 1, 1, 2, 3, 3]
    density = Hierarchical([0, 1] * 4, family, groups, prior, **size).density
    truth = density.draw_prior(rng, 150)
    ranks = []
    for index, y in enumerate(density.draw_data(rng, truth)["y"]):
        kernel = own_sweep(Hierarchical(y, family, groups, prior, **size).density)
        draws = kernel.finish(rng, kernel.run(rng, kernel.init(rng, None), 109, 3, False)[0][10:])
        ranks.append(np.hstack([(draws[name] < truth[name][index]).sum(0) for name in draws]))
    shares = (np.array(ranks) + rng.random(np.shape(ranks))) / 100
    assert stats.kstest(shares, "uniform").pvalue.min() > 1e-4


@pytest.mark.filterwarnings("ignore:Each unit has one", "error")
@pytest.mark.parametrize(
    "arguments",
    [
        {"y": 5.0, "family": "normal", "sigma": 1},
        {"y": [3.0] * 30, "family": "normal", "groups": GROUPS},
        {"y": GROUPS, "family": "normal", "groups": GROUPS},
        {"y": [0] * 12, "family": "binomial", "trials": 10},
        {"y": [0, 10] * 6, "family": "binomial", "trials": 10},
        {"y": [12, 30, 19, 8], "family": "binomial", "trials": 10**7},
        {"y": [0] * 12, "family": "poisson"},
        {"y": np.round(1e10 + 1e5 * NOISE), "family": "poisson"},
    ],
)
def test_defaults_converge_without_warning_on_extreme_data(arguments):
    model = Hierarchical(**arguments)
    assert set(model.defaulted) == set(model.priors)
    assert_same_posterior(fit(model, seed=1), fit(model, "gibbs", seed=2))


def test_one_row_in_each_unit_leaves_only_the_total_variance_known():
    y = np.random.default_rng(2).normal(0, 3, 400)
    with pytest.warns(ModelWarning, match="cannot tell tau from sigma"):
        posterior = fit(Hierarchical(y, "normal"), seed=1)["posterior"]
    assert_converged(posterior["tau"])
    assert_moments(np.log(posterior["tau"] / posterior["sigma"]), mean=0)


@pytest.mark.parametrize(("scale", "origin"), [(1e-8, 0), (1e8, 0), (1, 1e9)])
def test_a_change_of_units_changes_no_draw(scale, origin):
    y = NOISE + GROUPS
    plain, changed = (
        fit(Hierarchical(values, "normal", GROUPS), "gibbs", seed=1, thin=1)["posterior"]
        for values in (y, origin + scale * y)
    )
    assert_allclose((changed["theta"] - origin) / scale, plain["theta"], atol=1e-3)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"family": "normal", "sigma": 1, "prior": {"tau": Prior("LogFlat")}}, "tau goes to 0"),
        ({"family": "normal", "sigma": 1, "prior": "flat", "groups": [0, 0, 1, 1]}, "too few"),
        (
            {"family": "normal", "groups": [0, 0, 1, 2], "prior": {"sigma": Prior("HalfNormal")}},
            "not vary",
        ),
        ({"family": "normal", "sigma": 1, "prior": "jeffreys"}, "complete pooling"),
        ({"family": "binomial", "trials": 9, "prior": "flat"}, "kappa grows"),
        ({"family": "poisson", "prior": "flat"}, "grow together"),
    ],
)
def test_an_improper_posterior_is_refused_with_its_cause(arguments, cause):
    with pytest.raises(ModelError, match=f"improper.*{cause}"):
        Hierarchical([1, 1, 4, 7], **arguments)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"family": "exponential"}, ModelError, "family must be one of"),
        ({"family": "poisson", "trials": 9}, ModelError, "trials= is for binomial"),
        ({"family": "poisson", "groups": [1, 2]}, DataError, "2 labels for 3 rows"),
        ({"family": "poisson", "prior": Prior("Exponential")}, ModelError, "Say which variable"),
        ({"family": "normal", "prior": {"theta": Prior("Normal")}}, ModelError, "mu, tau, sigma"),
        ({"family": "normal", "prior": {"tau": Prior("Normal")}}, ModelError, "tau is positive"),
        ({"family": "normal", "sigma": [1, 0, 1]}, DataError, "row 2 is 0"),
    ],
)
def test_bad_arguments_are_named(arguments, error, message):
    with pytest.raises(error, match=message):
        Hierarchical([1, 4, 7], **arguments)


def test_the_printed_form_marks_defaults_and_another_prior_keeps_the_data():
    model = Hierarchical(NOISE, "normal", prior=SCHOOLS["tau"], sigma=1)
    assert "tau ~ HalfCauchy(beta=5)" in repr(model)
    assert [line.split()[0] for line in model.equations() if "default" in line] == ["mu"]
    other = model.with_prior(SCHOOLS)
    assert (other.priors, other.defaulted, model.defaulted) == (SCHOOLS, (), ("mu",))
    assert_allclose(other.y, NOISE)


def test_a_fit_imports_neither_pymc_nor_scipy_stats():
    script = (
        "import sys, srai_ppl as sp;"
        "sp.fit(sp.Hierarchical([1, 4, 9], 'normal', sigma=2));"
        "sp.fit(sp.Conjugate([1, 4, 9], 'normal'));"
        "sys.exit(' '.join({'pymc', 'scipy.stats', 'matplotlib'} & set(sys.modules)) or 0)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
