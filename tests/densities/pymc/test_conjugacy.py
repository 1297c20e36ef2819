"""Which conditionals are detected. Detection includes the numerical check, and compiles nothing."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import srai_ppl as sp
from srai_ppl.densities.pymc import rules
from srai_ppl.densities.pymc.adapter import PyMCDensity

pytestmark = pytest.mark.usefixtures("general_route")

RNG = np.random.default_rng(0)
GROUP, X, Y = RNG.integers(3, size=12), RNG.normal(size=(12, 2)), RNG.normal(size=12)
COUNTS, WAITS = RNG.poisson(3, 12), RNG.exponential(size=12)


def plan(model):
    return {block.name: block.description for block in sp.Gibbs().bind(PyMCDensity(model)).blocks}


def kinds(model):
    return {name: description.split()[0] for name, description in plan(model).items()}


def test_random_intercepts_are_closed_throughout():
    with pm.Model() as model:
        mu = pm.Flat("mu")
        variance = pm.InverseGamma("variance", 2, 1)
        precision = pm.Gamma("precision", 2, 1)
        beta = pm.Normal("beta", 0, 10, shape=2)
        u = pm.Normal("u", mu, pm.math.sqrt(variance), shape=3)
        mean = pm.Deterministic("mean", u[pm.Data("g", GROUP)] + pm.Data("X", X) @ beta)
        pm.Normal("y", mean, tau=precision, observed=Y)
    assert kinds(model) == {
        "mu": "Normal",
        "variance": "InverseGamma",
        "precision": "Gamma",
        "beta": "MvNormal",
        "u": "Normal",
    }


def test_a_mixture_is_closed_throughout():
    with pm.Model() as model:
        weights = pm.Dirichlet("weights", np.ones(2))
        ordered = pm.distributions.transforms.ordered
        mu = pm.Normal("mu", 0, 5, shape=2, transform=ordered, initval=[-1, 1])
        precision = pm.Gamma("precision", 2, 1, shape=2)
        z = pm.Categorical("z", weights, shape=12)
        pm.Normal("y", mu[z], tau=precision[z], observed=Y)
    assert kinds(model) == {
        "weights": "Dirichlet",
        "mu": "Normal",
        "precision": "Gamma",
        "z": "full",
    }
    assert "each independent element" in plan(model)["z"]


def test_a_mixture_of_scalars_is_closed_throughout():
    with pm.Model() as model:
        z = pm.Bernoulli("z", pm.Uniform("p"), shape=12)
        low, high = pm.Normal("low"), pm.Normal("high")
        variances = pt.stack([pm.InverseGamma(name, 2, 1) for name in ("v0", "v1")])
        pm.Normal("y", pm.math.switch(z, high, low), variances[z] ** 0.5, observed=Y)
    assert list(kinds(model).values()) == ["Beta", "full", *["Normal"] * 2, *["InverseGamma"] * 2]


def test_every_child_in_the_table_is_detected():
    with pm.Model() as model:
        rate = pm.Gamma("rate", 2, 1, shape=3)
        pm.Exponential("waits", 2 * rate[GROUP], observed=WAITS)
        pm.Gamma("sums", 3, rate[GROUP] / WAITS, observed=WAITS)
        pm.InverseGamma("spreads", 3, rate[0], observed=WAITS)
        pm.Poisson("events", rate[:, None] * WAITS, observed=np.tile(COUNTS, (3, 1)))
        p = pm.Beta("p", 2, 3, shape=3)
        pm.Binomial("hits", 20, p[GROUP], observed=COUNTS)
        pm.Geometric("tries", p[1], observed=COUNTS + 1)
        pm.NegativeBinomial("misses", n=4, p=p[GROUP], observed=COUNTS)
        shares = pm.Dirichlet("shares", np.ones((3, 4)))
        pm.Multinomial("table", 5, shares, observed=[[1, 2, 0, 2]] * 3)
        pm.Categorical("choices", shares[GROUP], observed=COUNTS % 4)
        beta = pm.MvNormal("beta", np.ones(2), [[1, 0.5], [0.5, 2]])
        precision = pm.Exponential("precision", 1)
        pm.LogNormal("sizes", 3 - beta[0] - beta[1] * Y, tau=precision * WAITS, observed=WAITS)
    assert list(kinds(model).values()) == ["Gamma", "Beta", "Dirichlet", "MvNormal", "Gamma"]


@pytest.mark.parametrize(
    ("child", "reason"),
    [
        (lambda v: pm.Normal("y", pt.exp(v), observed=Y), "mean of y is not linear"),
        # A numerical check alone would never reach this kink.
        (lambda v: pm.Normal("y", pt.minimum(v, 500), observed=Y), "mean of y is not linear"),
        (lambda v: pm.Normal("y", v, 1 + v**2, observed=Y), "other than through its mean"),
        (lambda v: pm.StudentT("y", 4, mu=v, observed=Y), "y is not conjugate"),
        (lambda v: pm.Potential("y", -(v**4)), "potential y"),
        (lambda v: pm.Censored("y", pm.Normal.dist(v), -9, 9, observed=Y), "y is not conjugate"),
    ],
)
def test_the_plan_says_why_a_block_is_not_conjugate(child, reason):
    with pm.Model() as model:
        child(pm.Normal("v"))
    assert plan(model)["v"].startswith("slice sampling; not conjugate")
    assert reason in plan(model)["v"]


def test_a_gamma_prior_needs_a_proportional_rate():
    with pm.Model() as model:
        pm.Poisson("a", pm.Gamma("shifted", 2, 1) + 1, observed=COUNTS)
        pm.Normal("b", 0, pm.Gamma("sd", 2, 1), observed=Y)
        pair = pm.Gamma("pair", 2, 1, shape=2)
        pm.Poisson("c", pair[0] + pair[1], observed=COUNTS)
    assert all("not conjugate" in description for description in plan(model).values())


def test_a_transform_that_cuts_the_prior_is_respected():
    with pm.Model() as model:
        v = pm.Normal("v", transform=pm.distributions.transforms.log, initval=1)
        pm.Normal("y", v, observed=Y)
    assert "transform (log)" in plan(model)["v"]


def test_a_wrong_rule_fails_the_numerical_check(monkeypatch):
    scale_as_rate = rules.Rule(0, "rate", lambda y, scale: (1, y * scale), power=-1)
    monkeypatch.setitem(rules.GAMMA_CHILDREN, "exponential", scale_as_rate)
    with pm.Model() as model:
        pm.Exponential("y", 3 * pm.Gamma("rate", 2, 1), observed=WAITS)
    assert "fails the numerical check" in plan(model)["rate"]


def test_labels_in_a_chain_are_enumerated_in_turn():
    with pm.Model() as model:
        z = pm.Bernoulli("z", 0.5, shape=12)
        pm.Potential("smooth", -(abs(z[1:] - z[:-1])))
    assert "each element in turn" in plan(model)["z"]
