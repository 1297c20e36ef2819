"""The horseshoe: how it is stated, and its posterior against quadrature."""

import pickle

import numpy as np
import pandas as pd
import pytest
from posteriors import assert_moments, assert_same_posterior
from scipy import special, stats

import srai_ppl as sp
from srai_ppl import Prior

SCALE, SLAB = 0.05, 1.5
STATED = Prior("Horseshoe", scale=SCALE, slab=SLAB)


def table(rows=30):
    """`a` and `b` are nearly one column, and either could explain the responses."""
    rng = np.random.default_rng(4)
    a, g = rng.normal(size=rows), np.arange(rows) % 5
    data = pd.DataFrame({"a": a, "b": a + 0.15 * rng.normal(size=rows), "g": g})
    return data.assign(
        c=rng.normal(50, 10, rows),
        real=0.9 * a + rng.normal(size=rows),
        bit=1 * (2 * a + rng.logistic(size=rows) > 0),
        count=rng.poisson(np.exp(a / 2)),
    )


def prior_masses(edges):
    """P(β₁ and β₂ lie in each pair of cells), summed over grids of log λ, log τ and log c."""
    t, log_c = np.linspace(-14, 14, 113), np.linspace(-1.2, 3, 15)
    cauchy = 1 / np.cosh(t) / np.sum(1 / np.cosh(t))
    slabs = stats.invgamma.pdf(np.exp(2 * log_c), 2, scale=2) * np.exp(2 * log_c)
    total = 0.0
    for c, weight in zip(np.exp(log_c), slabs / slabs.sum(), strict=True):
        spikes = SCALE * np.exp(t[:, None] + t)  # by τ and λ
        sds = spikes * SLAB * c / np.hypot(spikes, SLAB * c)
        given = cauchy @ np.diff(special.ndtr(edges / sds[:, :, None]))
        total = total + weight * (given.T * cauchy) @ given
    return total


@pytest.fixture(scope="module")
def grid():
    edges = 0.05 * np.sinh(np.linspace(-6, 6, 302))
    middles = (edges[1:] + edges[:-1]) / 2
    return np.stack(np.meshgrid(middles, middles, indexing="ij"), axis=-1), prior_masses(edges)


def two_columns(family, link, grid):
    """The model, and the joint density of the data and each cell of the grid."""
    data, (beta, masses) = table(), grid
    eta = beta @ data[["a", "b"]].to_numpy().T
    if family == "gaussian":  # 1/σ² ~ Gamma(2, 2) makes the rows one multivariate t
        prior = {"beta": STATED, "sigma": Prior("Gamma", alpha=2, beta=2, on="precision")}
        likelihood = stats.multivariate_t(np.zeros(30), df=4).pdf(data["real"].to_numpy() - eta)
        return sp.Regression("real ~ 0 + a + b", data, prior=prior), masses * likelihood
    if family == "poisson":
        likelihood = stats.poisson.pmf(data["count"], np.exp(eta)).prod(axis=-1)
        return sp.Regression("count ~ 0 + a + b", data, family, prior=STATED), masses * likelihood
    chance = special.ndtr if link == "probit" else special.expit
    likelihood = chance((2 * data["bit"].to_numpy() - 1) * eta).prod(axis=-1)
    return sp.Regression("bit ~ 0 + a + b", data, family, link, STATED), masses * likelihood


@pytest.mark.parametrize(
    ("family", "link"),
    [
        ("gaussian", None),
        ("bernoulli", "logit"),
        ("bernoulli", "probit"),
        ("poisson", None),
    ],
)
def test_rival_columns_share_the_posterior_as_quadrature_says(family, link, grid):
    model, joint = two_columns(family, link, grid)
    fit, weights, beta = sp.fit(model, draws=4000, seed=1), joint / joint.sum(), grid[0]
    assert (fit.attrs["method"], fit.attrs["converged"]) == ("gibbs", 1)
    drawn = fit["posterior"]["beta"].values
    for k in range(2):
        mean = np.sum(weights * beta[..., k])
        assert_moments(drawn[..., k], mean, np.sqrt(np.sum(weights * (beta[..., k] - mean) ** 2)))
    edge = 0.05 * np.sinh(np.linspace(-6, 6, 302))[175]
    assert_moments(abs(drawn[..., 0]) < edge, weights[abs(beta[..., 0]) < edge].sum())


@pytest.mark.slow
def test_evidence_agrees_with_quadrature(grid):
    model, joint = two_columns("gaussian", None, grid)
    found = sp.evidence(model, seed=1)
    assert abs(found.log_value - np.log(joint.sum())) < 4 * found.se + 0.01
    assert found.se < 0.05


@pytest.mark.slow
@pytest.mark.parametrize(("response", "family"), [("real", "gaussian"), ("bit", "bernoulli")])
def test_with_groups_and_other_priors_gibbs_agrees_with_nuts(response, family):
    prior = {"slopes": Prior("Horseshoe"), "Intercept": Prior("StudentT", nu=4, mu=1, sigma=2)}
    model = sp.Regression(f"{response} ~ a + b + c + (1 | g)", table(), family, prior=prior)
    fits = [sp.fit(model, "gibbs", 4000, seed=1)]
    fits.append(sp.fit(model, "nuts", 4000, target_accept=0.99, seed=1))
    for fit in fits:  # these have no mean
        for name in ("horseshoe_local", "horseshoe_global"):
            fit["posterior"][name] = np.log(fit["posterior"][name])
    assert_same_posterior(*fits)


@pytest.mark.slow
def test_the_compiled_density_has_the_right_gradient_and_inverse():
    model = sp.Regression("count ~ a + c + (1 | g)", table(), "negative_binomial", prior=STATED)
    density = model.density
    point = density.starts()[0] + np.random.default_rng(0).normal(0, 0.5, density.size)
    np.testing.assert_allclose(density.unconstrain(density.constrain(point[None]))[0], point)
    steps = 1e-5 * np.eye(density.size)
    slopes = (density.log_density(point + steps) - density.log_density(point - steps)) / 2e-5
    np.testing.assert_allclose(density.gradients(point[None])[1][0], slopes, rtol=1e-5, atol=1e-6)


def test_as_the_whole_prior_it_leaves_the_intercept_alone():
    model = sp.Regression("real ~ a + C(g)", table(), prior=STATED)
    assert model.specification.priors.coefficients[1:] == (STATED,) * 5
    assert model.defaulted == ("beta[Intercept]", "sigma")
    assert "beta[a] ~ Horseshoe(scale=0.05, slab=1.5)" in model.equations()
    one_term = model.with_prior({"g": Prior("Horseshoe", slab=1)})
    assert one_term.layout.coords["horseshoe_term"] == model.design.terms[2:]
    assert "horseshoe_global" in one_term.defaulted
    assert "horseshoe_local" not in model.with_prior(None).layout.variables


def test_default_widths_follow_each_columns_units():
    data = table()
    model = sp.Regression("real ~ a + b + c + g", data, prior=Prior("Horseshoe"))
    widths, sds = model.specification.priors.horseshoe, data.std(ddof=0)
    ratios = (sds["real"] / sds[["a", "b", "c", "g"]]).to_numpy()
    np.testing.assert_allclose(widths.slab, 2 * ratios)
    np.testing.assert_allclose(widths.scale, 2 / (4 - 2) * ratios / np.sqrt(30))


def test_prior_draws_follow_the_stated_prior(grid):
    model = sp.Regression("real ~ 0 + a + b", table(), prior=STATED)
    beta = sp.simulate(model, 20_000, seed=1)["prior"]["beta"].values.reshape(4, -1, 2)
    edge = 0.05 * np.sinh(np.linspace(-6, 6, 302))[200]
    assert_moments((abs(beta) > edge).all(axis=2), grid[1][(abs(grid[0]) > edge).all(axis=2)].sum())


def test_a_wide_fit_finds_its_few_effects_and_survives_a_file(tmp_path):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(40, 60))).add_prefix("x")
    data["y"] = 100 + 3 * data["x7"] - 2 * data["x20"] + rng.normal(size=40)
    model = pickle.loads(pickle.dumps(sp.Regression("y ~ .", data, prior=Prior("Horseshoe"))))
    fit = sp.fit(model, log_likelihood=True, log_prior=True, seed=1)
    means = fit["posterior"]["beta"].mean(("chain", "draw")).to_series()
    assert fit.attrs["converged"]
    assert list(means.index[means.abs() > 0.5]) == ["Intercept", "x7", "x20"]
    sp.save(fit, tmp_path / "fit.nc")
    predicted = sp.predict(sp.load(tmp_path / "fit.nc"), data[:3], seed=1)["predictions"]["y_mean"]
    np.testing.assert_allclose(predicted.mean(("chain", "draw")), model.design.X[:3] @ means)


def test_counts_with_group_effects_say_why_they_run_under_nuts():
    plan = sp.explain(sp.Regression("count ~ a + b + (1 | g)", table(), "poisson", prior=STATED))
    assert plan.startswith("auto chooses nuts")
    assert "with group effects or smooths, the horseshoe's Gibbs" in plan


@pytest.mark.parametrize(
    ("state", "message"),
    [
        (lambda: Prior("Horseshoe", tau=1), "takes scale, slab; got tau"),
        (lambda: Prior("Horseshoe", slab=0), "slab must be positive"),
        (lambda: {"sigma": STATED}, "can't be the prior of sigma"),
        (lambda: Prior("Horseshoe", scale=[1, 2, 3]), "2 element"),
    ],
)
def test_bad_statements_name_their_cause(state, message):
    with pytest.raises(sp.ModelError, match=message):
        sp.Regression("real ~ a + b", table(), prior=state())
