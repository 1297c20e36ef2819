"""`sp.target`: any model as a function of a flat vector."""

import pickle

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numba import njit
from scipy import optimize, stats

import srai_ppl as sp

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"x": RNG.normal(50, 4, 40), "g": np.repeat(list("abcde"), 8)})
TABLE["y"] = 3 + 0.5 * TABLE.x + RNG.normal(size=40) + np.repeat(RNG.normal(size=5), 8)
TABLE["count"] = RNG.poisson(3, 40)
TEMPLATES = {
    "conjugate": lambda: sp.Conjugate([3, 1, 4], "poisson"),
    "regression": lambda: sp.Regression("y ~ x", TABLE),
    "groups": lambda: sp.Regression("y ~ x + (1 | g)", TABLE),
    "hierarchy": lambda: sp.Hierarchical([3, 1, 4, 9], "binomial", trials=12),
}


@pytest.fixture(scope="module")
def counts():
    with pm.Model() as model:
        rate = pm.Gamma("rate", 2, 1)
        pm.Deterministic("wait", 1 / rate)
        pm.Poisson("y", rate, observed=[3, 1, 4])
    return sp.target(model)


@njit
def compiled(target, x):
    return target.size, target.log_density(x), target.value_and_gradient(x)


def test_the_log_density_is_the_joint_with_its_jacobian(counts):
    rate = 1.7
    joint = stats.gamma(2).logpdf(rate) + stats.poisson(rate).logpmf([3, 1, 4]).sum()
    x = counts.from_values({"rate": rate})
    assert counts.labels == ["log(rate)"] and x == pytest.approx([np.log(rate)])
    assert counts.log_density(x) == pytest.approx(joint + np.log(rate))
    assert counts.value_and_gradient(x)[1] == pytest.approx([10 - 4 * rate])
    assert compiled(counts, x)[2][1] == pytest.approx([10 - 4 * rate])
    assert counts.to_values(x) == pytest.approx({"rate": rate, "wait": 1 / rate})
    assert pickle.loads(pickle.dumps(counts.log_density))(x) == counts.log_density(x)


@pytest.mark.parametrize("x", [np.nan, np.inf, -np.inf, 1e4])
def test_there_is_no_mass_where_numbers_fail(counts, x):
    assert counts.log_density([x]) == counts.value_and_gradient([x])[0] == -np.inf


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_template(name):
    target, rng = sp.target(TEMPLATES[name]()), np.random.default_rng(1)
    x = target.start(rng)
    value, gradient = target.value_and_gradient(x)
    moves = 1e-6 * np.eye(target.size)
    slopes = (target.log_density(x + moves) - target.log_density(x - moves)) / 2e-6
    assert gradient == pytest.approx(slopes, rel=1e-4, abs=1e-4)
    assert compiled(target, x)[:2] == (len(target.labels), pytest.approx(value))
    assert target.from_values(target.to_values(x)) == pytest.approx(x)
    assert pickle.loads(pickle.dumps(target)).log_density(x) == pytest.approx(value)
    batch = np.tile(x, (2, 3, 1))
    assert target.from_values(target.to_values(batch)) == pytest.approx(batch)


def test_a_regressions_axes_are_what_their_labels_say():
    model = TEMPLATES["regression"]()
    target = sp.target(model)
    assert target.labels == ["beta[Intercept]", "beta[x]", "log(sigma)"]
    x = np.array([3.0, 0.5, 0.2])
    values = target.to_values(x[None])
    assert values["beta"][0] == pytest.approx(x[:2])
    assert target.log_density(x) == pytest.approx(model.density.log_joint(values)[0] + 0.2)
    mode = optimize.minimize(lambda x: -target.log_density(x), x).x
    assert mode[1] == pytest.approx(np.polyfit(TABLE.x, TABLE.y, 1)[0], abs=0.01)


def test_mistakes_are_named(counts):
    for method in (counts.log_density, counts.value_and_gradient, counts.to_values):
        with pytest.raises(sp.ModelError, match=r"which is 1, but it has the shape \(2,\)"):
            method([0.0, 1.0])
    with pytest.raises(ValueError, match=r"target\.size"):
        compiled(counts, np.zeros(2))
    with pytest.raises(sp.ModelError, match="lack rate"):
        counts.from_values({"wait": 1.0})
    with pytest.raises(sp.ModelError, match="outside the model's support"):
        counts.from_values({"rate": -1.0})
    with pm.Model() as model:
        pm.Poisson("k", 3)
    with pytest.raises(sp.ModelError, match="k takes whole numbers"):
        sp.target(model)
