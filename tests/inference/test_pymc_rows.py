"""New rows for a `pm.Model` that reduces over its data: no row depends on the rows beside it."""

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor
import pytensor.tensor as pt
import pytest

import srai_ppl as sp
from srai_ppl.results.tree import dataset, tree

X, NEW = np.arange(10.0), np.array([20.0, 22.0, 31.0])
GROUPS, WEIGHTS = np.arange(10) % 2, np.array([1.0, 2.0, 3.0])


def predicted(model, data, **constants):
    """The mean of y at b = 2, whose noise is negligible."""
    groups = {"posterior": dataset({"b": np.full((1, 2), 2.0)})}
    fit = tree(groups | {"constant_data": dataset(constants, sampled=False)})
    group = "posterior_predictive" if data is None else "predictions"
    return sp.predict(fit, data, model=model, seed=1)[group]["y"].values[0, 0]


def model_of(mean, x=X):
    with pm.Model() as model:
        data = pm.Data("x", x, dims=("row", "column")[: x.ndim])
        pm.Normal("y", mean(data, pm.Normal("b")), 1e-9, observed=X, dims="row")
    return model


def columns(x):
    return np.column_stack([x, x**2, -x])


HELD = {
    "mean": (lambda x, b: 12 + b * (x - x.mean()), [43, 47, 65]),
    "std": (lambda x, b: b * x / x.std(ddof=1), 2 * NEW / X.std(ddof=1)),
    "range": (lambda x, b: b * (x - x.min()) / pt.ptp(x), 2 * NEW / 9),
    "sum": (lambda x, b: b * x / x.sum(), 2 * NEW / 45),
    "count": (lambda x, b: b * x / x.shape[0] + pt.ones(x.shape[0]), NEW / 5 + 1),
    "median": (lambda x, b: b * (x - pt.median(x)), 2 * (NEW - 4.5)),
    "last": (lambda x, b: b * (x - x[-1]), 2 * (NEW - 9)),
    "norm": (lambda x, b: b * x / (x @ x), 2 * NEW / 285),
    "of parameters": (lambda x, b: x**b - (x**b).mean(), NEW**2 - 28.5),
    "logsumexp": (lambda x, b: b * x - pt.logsumexp(x), 2 * NEW - np.log(np.exp(X).sum())),
    "mean of some": (lambda x, b: b * (x - x[x < 5].mean()), 2 * (NEW - 2)),
    "rows filled in": (lambda x, b: x[x > 6].set(b * x[x > 6]), 2 * NEW),
    "own column": (
        lambda x, b: pt.stack([x, b * x], axis=1)[pt.arange(x.shape[0]), 1],
        2 * NEW,
    ),
}


@pytest.mark.parametrize("name", HELD)
def test_summaries_of_the_rows_keep_their_fitted_values(name):
    mean, expected = HELD[name]
    model = model_of(mean)
    np.testing.assert_allclose(predicted(model, {"x": NEW}), expected, atol=1e-6)
    np.testing.assert_allclose(predicted(model, {"x": NEW[1:2]}), expected[1:2], atol=1e-6)


def test_columns_are_standardised_as_fitted_and_summed_anew():
    model = model_of(lambda x, b: ((x - x.mean(0)) / x.std(0) * b).sum(1) + x @ WEIGHTS, columns(X))
    old, new = columns(X), columns(NEW)
    expected = (2 * (new - old.mean(0)) / old.std(0)).sum(1) + new @ WEIGHTS
    np.testing.assert_allclose(predicted(model, {"x": new}), expected, atol=1e-6)


def test_group_means_and_centred_group_covariates_are_held():
    with pm.Model() as model:
        x, g, u = pm.Data("x", X), pm.Data("g", GROUPS), pm.Data("u", [1.0, 3.0])
        means = pt.zeros(2)[g].inc(x) / pt.zeros(2)[g].inc(1)
        mean = pm.Normal("b") * (x - means[g]) + (u - u.mean())[g]
        pm.Normal("y", mean, 1e-9, observed=X, shape=x.shape)
    found = predicted(model, {"x": NEW, "g": [1, 1, 0], "u": [10, 30]})
    np.testing.assert_allclose(found, 2 * (NEW - [5, 5, 4]) + [28, 28, 8], atol=1e-6)


def test_data_that_are_not_rows_are_used_as_given():
    with pm.Model() as model:
        mean = columns(X) @ pm.Data("w", WEIGHTS) * pm.Normal("b") + pm.Data("shift", 0.0)
        pm.Normal("y", mean, 1e-9, observed=X)
    found = predicted(model, {"w": [1, 0, 0], "shift": 5}, shift=0.0)
    np.testing.assert_allclose(found, 2 * X + 5, atol=1e-6)


def test_the_fitted_values_are_the_fits_even_after_set_data():
    model = model_of(HELD["mean"][0])
    with model:
        pm.set_data({"x": X + 20})
    np.testing.assert_allclose(predicted(model, None, x=X), 43 + 2 * X, atol=1e-6)
    np.testing.assert_allclose(predicted(model, {"x": NEW}, x=X), [43, 47, 65], atol=1e-6)


def test_a_model_of_named_dimensions_is_held_too():
    with pm.Model(coords={"row": range(10)}) as model:
        x = pmd.Data("x", X, dims="row")
        mean = 12 + pmd.Normal("b") * (x - x.mean("row"))
        pmd.Normal("y", mean, 1e-9, observed=pmd.as_xtensor(X, dims=("row",)))
    np.testing.assert_allclose(predicted(model, {"x": X + 20}), 43 + 2 * X, atol=1e-6)


def carried_over(x, b):
    return pytensor.scan(lambda now, past: now + past / 2, x, pt.zeros(()), return_updates=False)


REFUSED = {
    "cumsum": lambda x, b: b * x.cumsum(),
    "argsort": lambda x, b: b * x.argsort().argsort(),
    "softmax": lambda x, b: pt.special.softmax(b * x, axis=0),
    "difference": lambda x, b: b * pt.concatenate([[0], pt.diff(x)]),
    "arange": lambda x, b: x + b * pt.arange(x.shape[0]),
    "a sum": lambda x, b: b * (x[:, None] > x).sum(axis=1),
    "scan": lambda x, b: b * carried_over(x, b),
    "only through a max": lambda x, b: b * x.max(),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_has_no_fitted_value_is_refused_by_name(name):
    model = model_of(REFUSED[name])
    with pytest.raises(sp.ModelError, match=name):
        predicted(model, {"x": NEW})
    assert predicted(model, {"x": X}).shape == (10,)
