"""Likelihoods with several linear predictors, against SciPy, PyMC and their own differences."""

import numpy as np
import pytest
from family_examples import LINKS, example, roles
from numpy.testing import assert_allclose
from scipy import special, stats
from stacked_examples import MODELS, build, table

import srai_ppl as sp
from srai_ppl.densities.pymc.adapter import PyMCDensity
from srai_ppl.model.families.registry import family_named


def some_values(density):
    noise = np.random.default_rng(1).normal(0, 0.4, (2, density.size))
    return density.constrain(density.starts()[0] + noise)


def assert_derivatives(likelihood):
    point = likelihood.start + 0.3 * np.random.default_rng(1).normal(size=likelihood.size)
    value, gradient, hessian = likelihood.derivatives(point)
    assert_allclose(likelihood.values(point[None]), value, rtol=1e-11)
    moves = 1e-5 * np.eye(len(point))
    up, down = ([likelihood.derivatives(point + m) for m in side] for side in (moves, -moves))
    for order, expected in enumerate([gradient, hessian]):
        found = [(a[order] - b[order]) / 2e-5 for a, b in zip(up, down, strict=True)]
        assert_allclose(found, expected, rtol=1e-5, atol=1e-6)
    eta, free = point[: likelihood.width] @ likelihood.columns, point[likelihood.width :]
    whole = likelihood.family.curvatures(
        eta, likelihood.rows, likelihood.natural(eta, free[None])[1][0]
    )
    own = likelihood.by_row(eta, free)[1][2]
    assert_allclose(own, np.einsum("kki->ki", whole).ravel(), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", ["sigma", "alpha", "categorical", "dirichlet"])
def test_derivatives_are_those_of_the_density(name):
    assert_derivatives(build(name, 700).density.likelihood)


@pytest.mark.parametrize("name", MODELS)
def test_the_density_is_pymcs(name):
    template = build(name, 30)
    ours, theirs = template.density, PyMCDensity(template.to_pymc()).natural
    values = ours.layout.to_free(some_values(ours))
    expected = ours.log_joint(values)
    for row, vector in enumerate(theirs.packing.join(values)):
        jacobians = sum(v[row] for k, v in ours.log_prior(values).items() if "jacobian" in k)
        total = theirs.totals.interpret(theirs.data, vector)[0].sum()
        assert total == pytest.approx(expected[row] - jacobians, rel=1e-8)


def test_pointwise_densities_are_scipys():
    data, line = table(), np.column_stack([np.ones(60), table()["x"]])
    counts = data[["a", "b", "c"]].to_numpy()

    def found(*arguments):
        density = sp.Regression(arguments[0], data, *arguments[1:]).density
        values = some_values(density)
        return {k: v[0] for k, v in values.items()}, density.log_likelihood(values)["y"][0]

    values, terms = found(["y ~ x", "sigma ~ x"])
    law = stats.norm(line @ values["beta"], np.exp(line @ values["sigma_beta"]))
    assert_allclose(terms, law.logpdf(data["y"]))
    values, terms = found("cbind(a, b, c) ~ x", "multinomial")
    shares = special.softmax(np.column_stack([np.zeros(60), line @ values["beta"]]), axis=1)
    assert_allclose(terms, stats.multinomial.logpmf(counts, 9, shares))
    values, terms = found("cbind(a, b, c) ~ x", "dirichlet_multinomial")
    assert_allclose(
        terms, stats.dirichlet_multinomial.logpmf(counts, np.exp(line @ values["beta"]), 9)
    )


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        (["count ~ C(g)", "alpha ~ 1"], "zero_inflated_negative_binomial"),
        ("choice ~ C(g)", "categorical"),
    ],
)
def test_merged_rows_keep_the_likelihood(formula, family):
    model = sp.Regression(formula, table(400), family, frequency_weights="w")
    assert len(model.cells.X) < 400
    point = model.density.starts()[:1] + 0.2
    pointwise = model.density.log_likelihood(model.density.constrain(point))["y"]
    assert_allclose(model.density.likelihood.values(point), pointwise.sum(), rtol=1e-10)


@pytest.mark.parametrize("name", ["sigma", "categorical", "dirichlet"])
def test_draws_follow_the_density(name):
    """Under the model that drew them, each predictor's score has mean zero."""
    model = build(name, 8000).specification
    beta = np.linspace(-0.3, 0.6, len(model.terms))[None]
    eta, family, none = model.eta(model.named_coefficients(beta)), model.family, np.zeros((1, 0))
    y = family.draw(np.random.default_rng(2), eta, model.rows, none)[0]
    slopes = family.derivatives(eta, family.with_response(model.rows, y), none)[1, 0]
    for scores in family.blocks(slopes):
        assert abs(scores.mean()) < 4.5 * scores.std() / np.sqrt(len(scores))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "link"),
    [pair for pair in LINKS if family_named(*pair).parameters and pair[0] != "ordinal"],
)
def test_every_parameter_of_every_family_takes_a_formula(name, link):
    family, data, _, _ = example(name, link, 300)
    formulas = [f"{each} ~ 1" for each in family.parameter_names]
    plain, modelled = (
        sp.Regression(["y ~ x", *more], data, name, link, **roles(family))
        for more in ([], formulas)
    )
    values = plain.density.constrain(plain.density.starts()[:1])
    expected = plain.density.log_likelihood(values)["y"]
    for each in family.parameters:
        values[f"{each.name}_beta"] = each.transform.unconstrain(values.pop(each.name))[:, None]
    assert_allclose(modelled.density.log_likelihood(values)["y"], expected, rtol=1e-9)
    # A likelihood with kinks states its expected curvature, which no difference would find.
    if family.quantile_level(np.ones(len(family.parameters))) is None:
        assert_derivatives(modelled.density.likelihood)
    assert sp.predict(sp.fit(modelled, draws=100, seed=1), data[:2], seed=1)["predictions"][
        "y"
    ].size
