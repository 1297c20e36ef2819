"""Regressions with more columns than rows: the rows' space, steps by row, and the default prior."""

import numpy as np
import pandas as pd
import pytest
from family_examples import example, roles, stated_priors
from posteriors import assert_moments, assert_same_posterior
from scipy import stats

import srai_ppl as sp
from srai_ppl import Prior
from srai_ppl.densities.linear.density import LinearDensity

ROWS = 20


def wide(name, prior, effects=""):
    family, table, _, _ = example("ordinal" if name == "categorical" else name, None, ROWS)
    columns = np.random.default_rng(1).normal(0.1, 0.3, (ROWS, 26))
    table = table.join(pd.DataFrame(columns).add_prefix("v"))
    formula = "y ~ x + " + " + ".join(f"v{k}" for k in range(26)) + effects
    prior = None if prior is None else stated_priors(family) | prior
    return sp.Regression(formula, table, name, prior=prior, **roles(family))


def test_rows_with_columns_of_their_own_match_quadrature_through_the_funnel():
    """Row i has η = 3uᵢ + 4vᵢ, which is Normal(0.7, 5), and nothing sees 4uᵢ − 3vᵢ."""
    y = np.random.default_rng(0).lognormal(0, 6, ROWS)
    table = pd.DataFrame(np.hstack([3 * np.eye(ROWS), 4 * np.eye(ROWS)])).add_prefix("x")
    prior = {"beta": Prior("Normal", mu=0.1), "alpha": Prior("LogNormal", mu=0, sigma=1.5)}
    fit = sp.fit(sp.Regression("y ~ 0 + .", table.assign(y=y), "gamma", prior=prior), seed=1)
    assert fit.attrs["converged"]
    assert fit.attrs["plan"].startswith("each row's linear predictor")

    log_alpha = np.linspace(-4, 7, 111)
    eta = np.log(y)[:, None] + 0.05 * np.sinh(np.linspace(-6, 7.2, 600))
    alpha = np.exp(log_alpha)[:, None, None]
    joint = stats.gamma.pdf(y[:, None], alpha, scale=np.exp(eta) / alpha)
    joint *= stats.norm.pdf(eta, 0.7, 5) * np.gradient(eta, axis=1)
    weights = stats.norm.pdf(log_alpha, 0, 1.5) * joint.sum(axis=2).prod(axis=1)
    weights /= weights.sum()
    mean = weights @ log_alpha
    drawn = np.log(fit["posterior"]["alpha"])
    assert_moments(drawn, mean, np.sqrt(weights @ (log_alpha - mean) ** 2))
    first = weights @ (joint[:, 0] / joint[:, 0].sum(axis=1, keepdims=True))
    u, v = (fit["posterior"]["beta"].values[..., k] for k in (0, ROWS))
    mean = first @ eta[0]
    assert_moments(3 * u + 4 * v, mean, np.sqrt(first @ (eta[0] - mean) ** 2))
    assert_moments(4 * u - 3 * v, 0.1, 5)


@pytest.mark.parametrize(
    ("name", "prior", "effects"),
    [
        ("bernoulli", {"Intercept": Prior("Flat")}, ""),
        ("ordinal", None, ""),
        ("poisson", {"Intercept": Prior("StudentT", nu=5, mu=1)}, ""),
        pytest.param("gaussian", {}, " + (1 | g)", marks=pytest.mark.slow),
        pytest.param("categorical", None, "", marks=pytest.mark.slow),
        pytest.param("student_t", {}, "", marks=pytest.mark.slow),
        pytest.param("zero_inflated_negative_binomial", {}, "", marks=pytest.mark.slow),
    ],
)
def test_the_rows_space_gives_the_posterior_of_all_the_columns(name, prior, effects, monkeypatch):
    model = wide(name, prior, effects)
    fit = sp.fit(model, seed=1)
    assert fit.attrs["converged"]
    assert effects or "directions that the rows see" in fit.attrs["plan"]
    monkeypatch.setattr(LinearDensity, "augmented", lambda self: None)
    monkeypatch.setattr("srai_ppl.inference.designs.has_free_rows", lambda density: False)
    assert_same_posterior(fit, sp.fit(model, seed=2))


def test_a_start_is_kept_as_far_as_the_rows_see_it():
    model, rng = wide("ordinal", None), np.random.default_rng(0)
    start = {"beta": rng.normal(size=27), "cutpoints": np.array([-1.0, 2.0])}
    space = model.density.augmented()[1]
    back = space.reduce(rng, {name: value[None] for name, value in space.extend(start).items()})
    before, after = (
        v["cutpoints"].reshape(2, 1) - v["beta"] @ model.design.X.T for v in (start, back)
    )
    np.testing.assert_allclose(after, before, atol=1e-9)


@pytest.mark.parametrize("terms", ["g * x", "0 + h + g"])
def test_the_default_prior_ignores_reference_levels_and_origins(terms):
    rng = np.random.default_rng(2)
    table = pd.DataFrame(rng.normal(size=(15, 14))).add_prefix("v")
    others = " + ".join(table.columns)
    table = table.assign(x=rng.normal(size=15), y=rng.normal(size=15), h=list("ppqqq") * 3)

    def prior_covariance(levels, origin):
        g = pd.Categorical(list("aabbbcccccabcab"), levels)
        model = sp.Regression(f"y ~ {terms} + {others}", table.assign(g=g, x=table["x"] + origin))
        priors = model.specification.priors
        root = model.design.X @ np.linalg.inv(priors.mixing)
        root *= [prior["sigma"] for prior in priors.coefficients]
        return root @ root.T

    np.testing.assert_allclose(prior_covariance(list("abc"), 0), prior_covariance(list("cab"), 50))
