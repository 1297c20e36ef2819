"""The marginal likelihood against dense algebra and plain integration, for every family."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from family_examples import LINKS, example, roles, true_extras
from numpy.testing import assert_allclose
from scipy.special import logsumexp
from scipy.stats import multivariate_normal, norm

import srai_ppl as sp
from srai_ppl.numerics.sparse_cholesky import Pattern, SparseCholesky

# Each further family takes a second to compile.
QUICK = {
    ("gaussian", "identity"),
    ("gamma", "log"),
    ("ordinal", "logit"),
    ("student_t", "identity"),
}
SMOOTH = [(name, link) for name, link in LINKS if "laplace" not in name]
FAMILIES = [pytest.param(*p, marks=() if p in QUICK else pytest.mark.slow) for p in SMOOTH]


def grouped(name, link):
    family, table, rows, eta = example(name, link, 240)
    rng = np.random.default_rng(1)
    table["g"], table["h"] = np.arange(240) % 12, np.arange(240) // 48
    eta = eta + 0.6 * rng.normal(size=12)[table["g"]]
    return family, table.assign(y=family.draw(rng, eta, rows, true_extras(family))[0])


def fit_of(name, link, groups, **options):
    family, table = grouped(name, link)
    return sp.estimate(
        sp.Regression(f"y ~ x + {groups}", table, name, link, **roles(family)), **options
    )


def assert_exact_gradient(fit, **changes):
    marginal = replace(fit.solution.marginal, method=fit.solution.method._replace(**changes))
    point = fit.solution.centre + 0.1 * np.sin(np.arange(len(fit.solution.centre)) + 1)
    steps = 1e-4 * np.eye(len(point))
    slopes = [
        (marginal.value(point + step) - marginal.value(point - step)) / 2e-4 for step in steps
    ]
    assert_allclose(marginal.value_and_gradient(point)[1], slopes, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("name", "link"), FAMILIES)
def test_quadrature_equals_a_fine_grid(name, link):
    fit = fit_of(name, link, "(1 | g)", reml=False)
    solution, rows = fit.solution, fit.model.rows
    z = np.linspace(-6, 6, 601)
    eta = fit.model.design.X @ solution.beta + fit.group_sd.item() * z[:, None]
    with np.errstate(all="ignore"):
        terms = fit.model.family.log_likelihood(eta, rows, np.tile(solution.extra, (len(z), 1)))
    by_group = np.nan_to_num(terms, nan=-np.inf).reshape(len(z), 20, 12).sum(axis=1)
    expected = logsumexp(by_group + norm.logpdf(z)[:, None] + np.log(z[1] - z[0]), axis=0).sum()
    assert fit.log_likelihood == pytest.approx(expected, abs=3e-4)
    assert_exact_gradient(fit, nodes=min(fit.nodes, 3))  # with so few nodes, their places matter
    assert "g_sd[Intercept]" in str(fit)


@pytest.mark.parametrize("reml", [False, True])
@pytest.mark.parametrize(("name", "link"), FAMILIES)
def test_laplaces_gradient_is_exact(name, link, reml):
    assert_exact_gradient(fit_of(name, link, "(x | g) + (1 | h)", reml=reml))


def test_a_gaussian_fit_equals_dense_algebra():
    rng = np.random.default_rng(2)
    table = pd.DataFrame({"x": rng.normal(size=150), "t": rng.uniform(size=150)})
    table = table.assign(a=rng.integers(20, size=150), b=rng.integers(7, size=150))
    table = table.assign(c=table["a"] // 4, w=rng.uniform(0.5, 2, 150))
    table["y"] = np.sin(6 * table["t"]) + rng.normal(size=150) / np.sqrt(table["w"])
    for name in "abc":
        table["y"] += rng.normal(size=20)[table[name]]
    table["y"] += rng.normal(size=20)[table["a"]] * table["x"]
    formula = "y ~ x + s(t) + (1 | b) + (x | a) + (1 | c)"
    model = sp.Regression(formula, table, precision_weights="w")
    fit = sp.estimate(model, reml=False)

    X, V, by_factor = model.design.X, np.diag(fit.sigma**2 / table["w"]), {}
    for f in model.design.factors:
        sds = np.resize(fit.group_sd[f.name], len(f.terms))
        covariance = np.outer(sds, sds) * np.asarray(fit.group_corr.get(f.name, np.eye(len(sds))))
        by_factor[f.name] = f.Z @ covariance @ f.Z.T * np.equal.outer(f.codes, f.codes)
    V, mean = V + sum(by_factor.values()), X @ fit.table["estimate"]
    assert fit.log_likelihood == pytest.approx(multivariate_normal(mean, V).logpdf(table["y"]))
    precision = np.linalg.inv(V)
    assert_allclose(fit.cov, np.linalg.inv(X.T @ precision @ X), rtol=1e-7)
    residual = precision - precision @ X @ fit.cov.to_numpy() @ X.T @ precision
    hat = np.eye(150) - (fit.sigma**2 / table["w"].to_numpy())[:, None] * residual
    assert_allclose(fit.fitted, hat @ table["y"], atol=1e-8)
    assert_allclose(fit.leverage, hat.diagonal(), rtol=1e-7)
    assert_allclose(fit.predict(table)["se"] ** 2, hat.diagonal() * fit.sigma**2 / table["w"], 1e-7)


def test_the_sparse_factor_equals_a_dense_one():
    rng = np.random.default_rng(0)
    inner = rng.integers(30, size=200)
    codes, levels = np.array([inner // 5, inner, rng.integers(8, size=200), inner]), [6, 30, 8, 30]
    pattern, values, weights = Pattern(codes, levels), rng.normal(size=(4, 200)), rng.random(200)
    assert pattern.tail == 8
    A = np.zeros((200, pattern.size))
    A[np.arange(200), pattern.index] = values
    inverse = np.linalg.inv(np.eye(pattern.size) + A.T * weights @ A)
    factor, identity = SparseCholesky(pattern, values, values * weights), np.eye(pattern.size)
    assert factor.log_determinant == pytest.approx(-np.linalg.slogdet(inverse)[1])
    assert_allclose(factor.solve(identity), inverse, atol=1e-12)
    assert_allclose(factor.spread(identity).T @ factor.spread(identity), inverse, atol=1e-12)
    expected = (A @ inverse)[np.arange(200), pattern.index]
    assert_allclose(factor.times_inverse(values), expected, atol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["laplace", "asymmetric_laplace"])
def test_a_likelihood_with_kinks_is_refused(name):
    with pytest.raises(sp.ModelError, match="kink"):
        fit_of(name, "identity", "(1 | g)")
