"""The randomised quadrature over small groups, against integrals on fine grids."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import log_expit, logsumexp, softmax

import srai_ppl as sp
from srai_ppl.densities.linear.level_draws import lattice_rule
from srai_ppl.densities.modes import find_modes
from srai_ppl.model.families.binomial import Binomial
from srai_ppl.model.rows import Rows

LEVELS, ROWS_EACH, REPEATS = 6, 4, 4000


def marginal_of(terms):
    rng = np.random.default_rng(0)
    group, x = np.repeat(np.arange(LEVELS), ROWS_EACH), rng.normal(size=LEVELS * ROWS_EACH)
    y = rng.poisson(np.exp(rng.normal(size=LEVELS)[group] + x / 2))
    prior = {"g_sd": sp.Prior("HalfNormal", sigma=1), "g_corr": sp.Prior("LKJCorr", eta=2)}
    if terms == "1":
        del prior["g_corr"]
    model = sp.Regression(
        f"y ~ x + ({terms} | g)", {"y": y, "x": x, "g": group}, "poisson", prior=prior
    )
    marginal = model.density.collapsed_by_quadrature(find_modes(model.density.collapsed()))
    return marginal, model


def on_a_grid(model, values):
    """Each level's nodes, and the logarithms of their likelihood times their prior mass."""
    (factor,), terms = model.design.factors, values["g_sd"].shape[1]
    line = np.linspace(-7, 7, 141)
    z = np.stack(np.meshgrid(*[line] * terms), axis=-1).reshape(-1, terms)
    correlation = values["g_corr"][0] if terms > 1 else np.ones((1, 1))
    effects = z @ np.linalg.cholesky(correlation).T * values["g_sd"][0]
    eta = model.design.X @ values["beta"][0] + effects @ factor.Z.T
    by_level = stats.poisson.logpmf(model.rows.y, np.exp(eta)).reshape(len(z), LEVELS, -1).sum(2)
    return effects, by_level + (stats.norm.logpdf(z) + np.log(0.1)).sum(axis=1, keepdims=True)


@pytest.mark.parametrize(("terms", "nodes"), [("1", 2), ("1", 3), ("1 + x", 5)])
def test_few_nodes_are_unbiased_and_draw_the_effects_exactly(terms, nodes):
    marginal, model = marginal_of(terms)
    points = np.tile(marginal.mode.point + 0.3, (REPEATS, 1))
    marginal.rule = lattice_rule(200, marginal.rule.lattice.shape[1])
    exact = marginal.log_density(points[:1])[0]
    marginal.rule = lattice_rule(nodes, marginal.rule.lattice.shape[1])
    values, estimates = marginal.estimate(np.random.default_rng(1), points)
    weights = np.exp(estimates - exact)
    assert abs(weights.mean() - 1) < 4 * weights.std() / np.sqrt(REPEATS)

    effects, log_masses = on_a_grid(model, values)
    for power in (1, 2):
        misses = values["g_effect"] ** power - softmax(log_masses, axis=0).T @ effects**power
        misses *= weights[:, None, None]
        assert (np.abs(misses.mean(axis=0)) < 4 * misses.std(axis=0) / np.sqrt(REPEATS)).all()


def test_the_integral_has_every_constant():
    marginal, model = marginal_of("1")
    marginal.rule, point = lattice_rule(200, 1), marginal.mode.point
    moved = point + np.vstack([np.zeros(3), 1e-6 * np.eye(3)])
    values, estimates = marginal.estimate(np.random.default_rng(1), moved)
    natural = np.hstack([values["g_sd"], values["beta"]])
    log_jacobian = np.linalg.slogdet((natural[1:] - natural[0]) / 1e-6)[1]
    priors = model.density.log_prior(values)
    log_prior = priors["beta"][0].sum() + priors["g_sd"][0].sum()
    expected = logsumexp(on_a_grid(model, values)[1], axis=0).sum() + log_prior + log_jacobian
    assert estimates[0] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("count", "most_trials"), [(7, 1), (40, 20), (1500, 2)])
def test_the_logit_product_equals_the_sum_of_its_rows(count, most_trials):
    rng, loops = np.random.default_rng(0), Binomial("logit").loops
    trials, weights = rng.integers(1, most_trials + 1, count), rng.choice([1, 1, 2, 0.3], count)
    y, offset = rng.binomial(trials, 0.4) * 1.0, rng.normal(size=count)
    rows = Rows.of(y, trials=trials * 1.0, weights=weights, offset=offset)
    etas, found = rng.normal(size=(count, 3)) * [0.01, 1, 500], np.zeros(3)
    loops.add_across_points(etas, rows, 0, np.zeros((0, 3)), found)
    etas += offset[:, None]
    expected = (weights * y) @ log_expit(etas) + (weights * (trials - y)) @ log_expit(-etas)
    np.testing.assert_allclose(found, expected, rtol=1e-12)
