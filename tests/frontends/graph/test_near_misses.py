"""Models that are one step from a template must be left on their own graph."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.distributions import transforms

from srai_ppl.errors import NotApplicable
from srai_ppl.frontends.graph import responses, variables
from srai_ppl.frontends.graph.reading import read
from srai_ppl.model.priors.prior import Prior

RNG = np.random.default_rng(0)
X, Y, GROUP = RNG.normal(size=12), RNG.normal(size=12), np.arange(12) % 4
BITS, COUNTS = (Y > 0).astype(int), np.arange(12) % 5


def normal(mu, sigma=None):
    pm.Normal("y", mu, pm.HalfNormal("sigma") if sigma is None else sigma, observed=Y)


def slope(**options):
    return pm.Normal("b", **options) * X


def effects(sd=None, **options):
    return pm.Normal("u", 0, pm.HalfNormal("tau") if sd is None else sd, shape=4, **options)


def triangle():
    return pm.LKJCholeskyCov("L", n=2, eta=2, sd_dist=pm.HalfNormal.dist())[0]


def scores():
    return pm.Normal("z", shape=(2, 4))


def lines(pairs, second=GROUP):
    normal(pairs[0, GROUP] + pairs[1, second] * X)


def cutpoints(**options):
    return pm.Normal("c", [-1, 1], 1, **options)


NEAR_MISSES = {
    "potential": (lambda: (normal(slope()), pm.Potential("extra", pt.zeros(()))), "extra is a Pot"),
    "two unknowns": (lambda: normal(pm.Normal("a") * slope()), "a·b is not linear"),
    "a lone scale": (lambda: normal(pm.HalfNormal("a") * slope()), "a·b is not linear"),
    "a square": (lambda: normal(pm.Normal("b") ** 2 * X), "not linear"),
    "a root of a square": (lambda: normal(pt.sqrt(slope() ** 2)), "not linear"),
    "a far kink": (lambda: normal(pt.maximum(slope(), -1e6)), "maximum.*neither linear"),
    "a far switch": (lambda: normal(pt.switch((m := slope()) > 1e6, 0, m)), "neither linear"),
    "a clipped link": (
        lambda: pm.Bernoulli("y", pt.clip(pt.sigmoid(slope()), 1e-9, 1 - 1e-9), observed=BITS),
        "clip",
    ),
    "a guessing floor": (
        lambda: pm.Bernoulli("y", 1e-4 + 0.9999 * pt.sigmoid(slope()), observed=BITS),
        "not linear under the logit",
    ),
    "a background rate": (
        lambda: pm.Poisson("y", pt.exp(slope()) + 1e-4, observed=COUNTS),
        "not linear",
    ),
    "softplus": (lambda: pm.Poisson("y", pt.softplus(slope()), observed=COUNTS), "not linear"),
    "single precision": (lambda: normal(slope().astype("float32")), "cast"),
    "sigma as a scale": (
        lambda: normal(effects(s := pm.HalfNormal("s"))[GROUP], s),
        "s has two roles",
    ),
    "sigma as a coefficient": (lambda: normal((s := pm.HalfNormal("s")) * X, s), "s has two roles"),
    "a scale as a coefficient": (
        lambda: normal(effects(s := pm.HalfNormal("s"))[GROUP] + s * X),
        "s has two roles",
    ),
    "a coefficient in two predictors": (
        lambda: normal(m := slope(), pt.exp(m)),
        "b has two roles",
    ),
    "scores under two scales": (
        lambda: normal((z := effects(1)[GROUP]) * pm.HalfNormal("s") + z * pm.HalfNormal("t") * X),
        "two roles",
    ),
    "scores with a mean": (
        lambda: normal(pm.Normal("z", 0.1, 1, shape=4)[GROUP] * pm.HalfNormal("s")),
        "not linear",
    ),
    "a signed scale": (lambda: normal(effects(pm.Normal("s"))[GROUP]), "may be negative"),
    "a sum of scales": (
        lambda: normal(effects(pm.HalfNormal("s") + pm.HalfNormal("t"))[GROUP]),
        "two roles",
    ),
    "heavy effects": (
        lambda: normal(pm.StudentT("u", 4, sigma=pm.HalfNormal("s"), shape=4)[GROUP]),
        "u is StudentT given other",
    ),
    "a prior on a prior": (
        lambda: normal(slope(), pm.HalfNormal("s", pm.HalfNormal("t"))),
        "s is HalfNormal given other",
    ),
    "a log transform": (
        lambda: normal(slope(transform=transforms.log, initval=1)),
        "transform of b",
    ),
    "a narrow interval": (
        lambda: normal(slope(), pm.HalfNormal("s", default_transform=transforms.Interval(0, 1e6))),
        "transform of s",
    ),
    "ordered effects": (
        lambda: normal(effects(transform=transforms.ordered)[GROUP]),
        "transform of u",
    ),
    "ordered coefficients": (
        lambda: normal(effects(1, transform=transforms.ordered)[GROUP]),
        "held in order",
    ),
    "an unused order": (
        lambda: (normal(slope()), cutpoints(transform=transforms.ordered)),
        "no place",
    ),
    "an unused flat prior": (lambda: (normal(slope()), pm.Flat("f")), "f has no place"),
    "unordered cutpoints": (
        lambda: pm.OrderedLogistic("y", slope(), cutpoints(), observed=COUNTS % 3),
        "ordered cutpoints",
    ),
    "an unknown probit scale": (
        lambda: pm.OrderedProbit(
            "y", slope(), cutpoints(transform=transforms.ordered), pm.HalfNormal("s"),
            observed=COUNTS % 3,
        ),
        "log density of y",
    ),
    "a transposed triangle": (lambda: lines(triangle().T @ scores()), "not the covariance"),
    "a triangle across groupings": (
        lambda: lines(triangle() @ scores(), GROUP[::-1]),
        "not the covariance|roles|log density",
    ),
    "a triangle as a covariance": (
        lambda: lines(pm.MvNormal("u", cov=(root := triangle()).T @ root, shape=(4, 2)).T),
        "Cholesky",
    ),
    "a discrete variable": (lambda: normal(pm.Bernoulli("k", 0.5) * slope()), "k is Bernoulli"),
    "an unknown bound": (
        lambda: pm.Censored(
            "y", pm.Normal.dist(slope()), pm.Uniform("low", -9, -8), None, observed=Y
        ),
        "unknown as its censored lower",
    ),
    "two families": (
        lambda: (normal(m := slope()), pm.Bernoulli("k", logit_p=m, observed=BITS)),
        "different families",
    ),
    "inflation at one": (
        lambda: pm.Mixture(
            "y", [0.2, 0.8], [pm.DiracDelta.dist(1), pm.Poisson.dist(pt.exp(slope()))],
            observed=COUNTS,
        ),
        "log density of y",
    ),
    "a custom density": (
        lambda: pm.CustomDist("y", slope(), logp=lambda y, m: -((y - m) ** 2) / 2, observed=Y),
        "not the family",
    ),
    "a negative index": (lambda: normal(effects()[GROUP - 1]), "index is negative"),
    "an index out of range": (lambda: normal(effects()[GROUP + 1]), "IndexError"),
    "data of one row": (lambda: normal(slope() + pm.Data("z", [1.0])), "one row"),
    "a random deterministic": (
        lambda: (normal(slope()), pm.Deterministic("noise", pm.Normal.dist())),
        "is random",
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_a_near_miss_is_refused(name):
    write, reason = NEAR_MISSES[name]
    with pm.Model() as model:
        write()
    with pytest.raises(NotApplicable, match=reason):
        read(model)


def test_a_misread_prior_fails_the_check(monkeypatch):
    monkeypatch.setitem(variables.PRIORS, "HalfNormal", lambda *_: Prior("HalfNormal", sigma=1.001))
    with pm.Model() as model:
        normal(slope())
    with pytest.raises(NotApplicable, match="its prior is not"):
        read(model)


def test_a_misread_response_fails_the_check(monkeypatch):
    monkeypatch.setitem(responses.FAMILIES, "Gumbel", responses.FAMILIES["Normal"])
    with pm.Model() as model:
        pm.Gumbel("y", slope(), pm.HalfNormal("s"), observed=Y)
    with pytest.raises(NotApplicable, match="log density of y"):
        read(model)
