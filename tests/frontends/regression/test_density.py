"""The regression's several statements of one density agree with each other, and with SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from regression_tables import regression_table
from scipy import special, stats

import srai_ppl as sp
from srai_ppl import Prior
from srai_ppl.numerics import elementary

# One of each shape of extras. Every family's own derivatives are tested with the families.
FAMILIES = [
    ("gaussian", "identity"),
    ("bernoulli", "probit"),
    ("negative_binomial", "log"),
    ("ordinal", "logit"),
]
SHAPES = [{}, {"groups": [4, 3], "slopes": True}]


def density_of(family, link, shape, prior=None):
    formula, data = regression_table(family, 60, 2, link=link, **shape)
    return sp.Regression(formula, data, family, link, prior).density


def jacobian(function, point, step=1e-5):
    moves = np.eye(len(point)) * step
    return (function(point + moves) - function(point - moves)).T / (2 * step)


def somewhere(density, seed=0):
    return density.starts()[0] + 0.5 * np.random.default_rng(seed).normal(size=density.size)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("family", "link"), FAMILIES)
def test_gradient_is_that_of_the_log_density(family, link, shape):
    density = density_of(family, link, shape, Prior("StudentT", nu=4))
    point = somewhere(density)
    value, gradient = density.gradients(point[None])
    assert_allclose(value, density.log_density(point[None]), rtol=1e-12)
    assert_allclose(gradient[0], jacobian(density.log_density, point), atol=1e-6)


@pytest.mark.parametrize(("family", "link"), FAMILIES)
def test_hessian_is_that_of_the_gradient(family, link):
    density = density_of(family, link, {})
    point = somewhere(density)
    expected = jacobian(lambda points: density.gradients(points)[1], point)
    assert_allclose(density.hessian(point), expected, atol=1e-6)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("family", "link"), FAMILIES)
def test_unconstrained_density_is_the_natural_one_times_the_jacobian(family, link, shape):
    density = density_of(family, link, shape)
    point = somewhere(density)

    def free(points):
        values = density.constrain(points)
        parts = [v[:, 1, 0] if name.endswith("_corr") else v for name, v in values.items()]
        return np.hstack([part.reshape(len(points), -1) for part in parts])

    values = density.constrain(point[None])
    parts = [*density.log_likelihood(values).values(), *density.log_prior(values).values()]
    expected = sum(part.sum() for part in parts) + np.linalg.slogdet(jacobian(free, point))[1]
    assert_allclose(density.log_density(point[None])[0], expected, atol=1e-6)
    assert_allclose(density.unconstrain(values)[0], point, atol=1e-9)


@pytest.mark.parametrize("shape", [{}, {"groups": [7]}, {"groups": [4, 9], "slopes": True}])
def test_the_scales_marginal_is_a_multivariate_normal(shape):
    formula, data = regression_table("gaussian", 40, 2, **shape)
    model = sp.Regression(formula, data, prior=Prior("Normal", mu=0.3, sigma=2))
    marginal, design = model.density.collapsed(), model.design
    point = somewhere(marginal)[None]
    values = marginal.complete(np.random.default_rng(0), point)[0]
    covariance = 4 * design.X @ design.X.T + values["sigma"] ** 2 * np.eye(40)
    log_jacobian = np.log(values["sigma"][0])
    for factor in design.factors:
        sd, correlation = values[f"{factor.name}_sd"][0], values.get(f"{factor.name}_corr", [[[1]]])
        same = factor.codes == factor.codes[:, None]
        covariance += same * (factor.Z @ (np.outer(sd, sd) * correlation[0]) @ factor.Z.T)
        axes = model.density.layout.to_free(values).get(f"{factor.name}_centred_sd", sd)
        log_jacobian += np.log(axes).sum() + np.linalg.slogdet(correlation[0])[1]
    priors = model.density.log_prior(values)
    scales = sum(v.sum() for name, v in priors.items() if name != "beta" and "effect" not in name)
    expected = stats.multivariate_normal.logpdf(design.y, 0.3 * design.X.sum(axis=1), covariance)
    assert_allclose(marginal.log_density(point)[0], expected + scales + log_jacobian, rtol=1e-10)


def test_with_more_coefficients_than_rows_the_marginal_is_right_at_a_tiny_sigma():
    model = sp.Regression(*regression_table("gaussian", 10, 16))
    heights = model.density.collapsed().log_density(np.array([[-10.0], [-25.0]]))
    assert heights[0] - heights[1] == pytest.approx(15, abs=1e-3)  # only the Jacobian is left


def test_probit_is_right_far_in_the_tail():
    model = sp.Regression("y ~ x", {"x": [-1, 0, 1, 12], "y": [0, 1, 1, 0]}, "bernoulli", "probit")
    pointwise = model.density.log_likelihood({"beta": np.array([[0.0, 1.0]])})["y"]
    assert pointwise.sum() == pytest.approx(-76.449328, abs=1e-6)


def test_elementary_functions_match_the_library():
    x = np.random.default_rng(0).uniform(-700, 700, 300)
    assert_allclose([elementary.exp(v) for v in x], np.exp(x), rtol=1e-15)
    assert_allclose([elementary.log(v) for v in np.exp(x / 99)], x / 99, rtol=3e-15, atol=2e-16)
    assert_allclose([elementary.log1p(v) for v in np.exp(x)], np.log1p(np.exp(x)), rtol=3e-15)
    z = np.exp(x / 70)
    tails = [elementary.scaled_normal_tail(v) for v in z]
    assert_allclose(tails, special.erfcx(z / np.sqrt(2)) / 2, rtol=1e-12)
    assert (elementary.exp(-1e9), elementary.exp(1e9), elementary.log(0.0)) == (0, np.inf, -np.inf)
    assert np.isnan([elementary.exp(np.nan), elementary.log(np.nan)]).all()
