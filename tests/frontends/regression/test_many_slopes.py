"""Several correlated slopes, of which some don't vary."""

import numpy as np
import pandas as pd
import pytest
from posteriors import assert_same_posterior
from scipy import stats

import srai_ppl as sp
from srai_ppl.densities.modes import find_modes


def slopes(sds, rows, groups, others="", **options):
    rng, count = np.random.default_rng(1), len(sds)
    X, g = 1 + rng.normal(size=(rows, count - 1)), rng.integers(groups, size=rows)
    effects = rng.multivariate_normal(np.zeros(count), 0.3 + 0.7 * np.eye(count), groups) * sds
    y = effects[g, 0] + ((1 + effects[g, 1:]) * X).sum(axis=1) + rng.normal(size=rows)
    table = pd.DataFrame(X, columns=[*"abcd"][: count - 1])
    terms = " + ".join(table)
    return sp.Regression(f"y ~ {terms} + ({terms} | g){others}", table.assign(y=y, g=g), **options)


def test_the_marginal_of_many_terms_is_a_multivariate_normal():
    prior = {"beta": sp.Prior("Normal", sigma=2), "g_corr": sp.Prior("LKJCorr", eta=2)}
    model = slopes([1, 0, 0.5, 0.3], 60, 9, " + s(a, k=5, by=g)", prior=prior)
    marginal, design = model._density().collapsed(), model.design
    points = np.random.default_rng(2).normal(size=(3, marginal.size)) / 2
    (roots, smooth), log_prior = marginal.covariances(points)
    (Z, codes), curves = (design.factors[0].Z, design.factors[0].codes), design.factors[1].Z
    sigmas = np.exp(points[:, 0])
    expected = [
        stats.multivariate_normal.logpdf(
            design.y,
            cov=4 * design.X @ design.X.T
            + (codes[:, None] == codes) * (Z @ root @ root.T @ Z.T)
            + sd**2 * curves @ curves.T
            + sigma**2 * np.eye(60),
        )
        for root, sd, sigma in zip(roots, smooth[:, 0, 0], sigmas, strict=True)
    ]
    log_prior += marginal.stand_in.log_extras_prior(points[:, :1])
    np.testing.assert_allclose(marginal.log_density(points) - log_prior, expected)


def test_easier_axes_keep_the_density_and_the_values():
    stated = {"g_corr": sp.Prior("LKJCorr", eta=2), "g_sd": sp.Prior("HalfNormal", sigma=[1, 2, 3])}
    density = slopes([1, 0, 0.5], 400, 20, prior=stated)._density()
    marginal, rng = density.collapsed(), np.random.default_rng(2)
    easier, (mode,) = marginal.on_easier_axes(find_modes(marginal))
    assert easier.inner.coordinates.scales[0].factor.terms[-1] == "a"

    point = mode.point + mode.root @ rng.normal(size=easier.size)
    points = point + 1e-6 * np.eye(easier.size + 1, easier.size, -1)
    own = density.unconstrain(easier.complete(rng, points)[0])[:, marginal.axes]
    log_jacobian = np.linalg.slogdet((own[1:] - own[0]) / 1e-6)[1]
    expected = marginal.log_density(own[:1]) + log_jacobian
    np.testing.assert_allclose(easier.log_density(points[:1]), expected, atol=1e-4)


@pytest.mark.parametrize("sds", [[1, 0.5, 0, 0.6, 0.3], [0, 0, 0.4, 0.6, 0.3]])
def test_a_slope_that_does_not_vary_needs_no_other_sampler(sds):
    fit = sp.fit(slopes(sds, 1000, 30), seed=1)
    assert fit.attrs["converged"]
    assert "Not independent proposals" not in fit.attrs["plan"]


@pytest.mark.slow
def test_the_sweep_finds_the_same_posterior():
    model = slopes([1, 0.5, 0, 0.6, 0.3], 1000, 30)
    assert_same_posterior(sp.fit(model, seed=1), sp.fit(model, "gibbs", seed=2))
