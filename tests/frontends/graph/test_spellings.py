"""Random regressions, each written in a random way, are read back to the same log density."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

from srai_ppl.densities.pymc.interpreter import AllDraws
from srai_ppl.densities.run import Draws, by_chain
from srai_ppl.frontends.graph.reading import read

ROWS, LEVELS = 30, 4


class Author:
    """Writes a random model in the current context, choosing among spellings as it goes."""

    def __init__(self, seed):
        self.rng, self.names = np.random.default_rng(seed), (f"v{k}" for k in range(99))
        self.coefficients = self.scales = 0

    def one_of(self, *ways):
        return ways[self.rng.integers(len(ways))]()

    def name(self):
        return next(self.names)

    def data(self, array):
        return self.one_of(lambda: array, lambda: pm.Data(self.name(), array))

    def column(self):
        x = self.data(self.rng.normal(size=ROWS) / 2)
        return self.one_of(lambda: x, lambda: x - x.mean(), lambda: (x - x.mean()) / x.std() / 2)

    def coefficient(self, **shape):
        self.coefficients += shape.get("shape", 1)
        mu, width = self.rng.normal() / 3, self.rng.uniform(0.5, 2)
        return self.one_of(
            lambda: pm.Normal(self.name(), mu, width, **shape),
            lambda: pm.Normal(self.name(), mu, tau=width**-2, **shape),
            lambda: mu + width * pm.Normal(self.name(), **shape),
            lambda: pm.StudentT(self.name(), nu=5, mu=mu, sigma=width, **shape),
            lambda: -pm.Laplace(self.name(), mu, width, **shape),
            lambda: pm.Logistic(self.name(), mu, width, **shape),
            lambda: pm.Uniform(self.name(), -30, 40, **shape),
            lambda: pm.Gumbel(self.name(), mu, width, **shape),
            lambda: pt.log(pm.Gamma(self.name(), 3, 3, **shape)),
        )

    def positive(self):
        return self.one_of(
            lambda: pm.HalfNormal(self.name(), 2),
            lambda: pm.HalfCauchy(self.name(), 1, default_transform=None),
            lambda: pm.Exponential(self.name(), 0.7),
            lambda: pm.Uniform(self.name(), 0, 500),
            lambda: pm.Gamma(self.name(), 2, 1) ** -0.5,
            lambda: pt.sqrt(pm.InverseGamma(self.name(), 3, 2)),
            lambda: 1 / pm.Gamma(self.name(), 2, 2),
            lambda: pt.exp(pm.Normal(self.name(), 0.1, 0.8)),
            lambda: 2 * pm.LogNormal(self.name()),
            lambda: pm.Weibull(self.name(), 2, 1.5),
        )

    def fixed(self):
        X = self.rng.normal(size=(ROWS, 2)) / 2
        return self.one_of(
            lambda: self.coefficient() * self.column(),
            lambda: self.column() * self.coefficient() / 3,
            lambda: self.data(X) @ self.coefficient(shape=2),
            lambda: pt.dot(self.coefficient(shape=2), self.data(X.T)),
            lambda: (self.coefficient(shape=2) * self.data(X)).sum(axis=-1),
            lambda: pt.einsum("ij,j->i", X, pt.stack([self.coefficient(), self.coefficient()])),
            lambda: self.coefficient(shape=2)[self.codes(2)],
            lambda: pt.switch(X[:, 0] > 0, self.coefficient(), self.coefficient()),
            lambda: pt.concatenate([[0], self.coefficient(shape=2)]).cumsum()[self.codes(3)],
        )

    def codes(self, levels=LEVELS):
        return self.data(self.rng.permutation(ROWS) % levels)

    def effects(self, depth=0):
        self.scales += 1
        means = [
            lambda: 0,
            lambda: self.coefficient(),
            lambda: self.coefficient() * self.rng.normal(size=LEVELS),
        ]
        mu = self.one_of(*means, *([] if depth else [lambda: self.effects(1)[::-1]]))
        sd, name = self.positive(), self.name()
        found = self.one_of(
            lambda: pm.Normal(name, mu, sd, shape=LEVELS),
            lambda: pm.Normal(name, mu, tau=sd**-2, shape=LEVELS),
            lambda: mu + sd * pm.Normal(name, shape=LEVELS),
            lambda: mu - pm.Normal(name, 0, 2, shape=(2, 2)).reshape((-1,)) * sd,
            lambda: mu + pm.ZeroSumNormal(name, sd, shape=LEVELS),
        )
        return self.one_of(lambda: found, lambda: pm.Deterministic(self.name(), found))

    def correlated(self):
        self.scales += 1
        size, name = int(self.rng.integers(2, 4)), self.name()
        sds = pm.Exponential.dist(self.rng.uniform(0.5, 2, size))
        root = pm.LKJCholeskyCov(self.name(), self.rng.uniform(1, 4), size, sds)[0]
        own = self.one_of(
            lambda: pm.MvNormal(name, np.zeros(size), chol=root, shape=(LEVELS, size)),
            lambda: pm.MvNormal(name, cov=root @ root.T, shape=(LEVELS, size)),
            lambda: (root @ pm.Normal(name, shape=(size, LEVELS))).T,
            lambda: pm.Normal(name, shape=(LEVELS, size)) @ root.T,
        )
        Z = np.column_stack([np.ones(ROWS), self.rng.normal(size=(ROWS, size - 1))])
        return (own[self.codes()] * self.rng.permutation(Z, axis=1)).sum(axis=1)

    def grouped(self):
        return self.one_of(
            lambda: self.effects()[self.codes()],
            lambda: self.effects()[self.codes()] * self.column(),
            lambda: np.eye(LEVELS)[np.arange(ROWS) % LEVELS] @ self.effects(),
            lambda: self.rng.random((ROWS, LEVELS)) @ self.effects(),
            self.correlated,
        )

    def predictor(self):
        eta = self.coefficient() + np.zeros(ROWS)
        for term in [self.fixed] * self.rng.integers(3) + [self.grouped] * self.rng.integers(3):
            eta = eta + term() if self.rng.random() < 0.7 else eta - term()
        return eta + self.one_of(lambda: 0, self.column)

    def probability(self, eta):
        return self.one_of(
            lambda: pm.math.invlogit(eta),
            lambda: 1 / (1 + pt.exp(-eta)),
            lambda: pt.exp(eta) / (1 + pt.exp(eta)),
            lambda: (1 + pt.tanh(eta / 2)) / 2,
            lambda: 1 - pt.sigmoid(eta),
        )

    def mean(self, eta):
        exposure = self.rng.uniform(1, 2, ROWS)
        return self.one_of(
            lambda: pt.exp(eta),
            lambda: exposure * pt.exp(eta),
            lambda: pt.exp(eta / 2) * pt.exp(self.fixed()),
            lambda: 2**eta,
        )

    def write(self):
        eta, rng = self.predictor(), self.rng
        y, counts = rng.normal(size=ROWS), rng.binomial(6, 0.3, ROWS)
        self.one_of(
            lambda: pm.Normal("y", eta, self.positive(), observed=self.data(y)),
            lambda: pm.Normal("y", eta, tau=self.positive() * (1 + counts), observed=y),
            lambda: pm.Normal("y", eta, 1.0 + counts, observed=y),
            lambda: pm.StudentT(
                "y", 1 + pm.Exponential("nu", 0.1), mu=eta, sigma=self.positive(), observed=y
            ),
            lambda: pm.Bernoulli("y", self.probability(eta), observed=y > 0),
            lambda: pm.Bernoulli("y", pm.math.invprobit(eta), observed=y > 0),
            lambda: pm.Binomial("y", 6, self.probability(eta), observed=self.data(counts)),
            lambda: pm.Poisson("y", self.mean(eta), observed=counts),
            lambda: pm.NegativeBinomial("y", self.mean(eta), self.positive(), observed=counts),
            lambda: pm.Gamma("y", a := self.positive(), a / self.mean(eta), observed=np.exp(y)),
        )


def written(seed):
    author = Author(seed)
    with pm.Model() as model:
        author.write()
    return author, model


@pytest.mark.parametrize(
    "seed", [*range(40), *(pytest.param(k, marks=pytest.mark.slow) for k in range(40, 200))]
)
def test_any_spelling_is_read_as_the_same_terms(seed):
    """`read` has held the two log densities equal."""
    author, model = written(seed)
    found = read(model).match.template.specification
    assert (len(found.terms), len(found.factors)) == (author.coefficients, author.scales)


@pytest.mark.parametrize(
    "seed", [*range(2), *(pytest.param(k, marks=pytest.mark.slow) for k in range(2, 30))]
)
def test_the_log_density_is_pymcs_after_a_change_of_variables(seed):
    """With `model.logp` itself, and a Jacobian by differences that owes nothing to the reader."""
    _, model = written(seed)
    reading, rng, step = read(model), np.random.default_rng(seed), 1e-5
    density = reading.template_density
    point = density.starts()[0] + rng.uniform(-0.5, 0.5, density.size)
    moves = step * np.eye(density.size)
    points = np.vstack([point, point + moves, point - moves])
    values = by_chain(density.constrain(points), 1, len(points))
    own = reading.translated(Draws(values), rng).values
    draws, unconstrained = AllDraws({}, {rv: own[rv.name][0] for rv in model.free_RVs}), {}
    for rv, transform in ((rv, model.rvs_to_transforms[rv]) for rv in model.free_RVs):
        forward = transform.forward(rv, *rv.owner.inputs) if transform else rv
        unconstrained[model.rvs_to_values[rv].name] = draws.draws_of(forward)
    vectors = np.hstack([each.reshape(len(points), -1) for each in unconstrained.values()])
    up, down = np.split(vectors[1:], 2)
    log_p = model.compile_logp(mode="FAST_COMPILE")({k: v[0] for k, v in unconstrained.items()})
    expected = log_p + np.linalg.slogdet((up - down) / (2 * step))[1]
    assert density.log_density(point[None])[0] == pytest.approx(expected, abs=1e-4)
