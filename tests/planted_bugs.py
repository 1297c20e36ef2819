"""Right samplers for two small models, and the same with one bug planted in each."""

from functools import cache

import numpy as np
import pymc as pm

import srai_ppl as sp

Y = np.array([4.1, 5.6, 3.2, 6.3, 4.9, 5.2, 2.8, 4.4])
GROUPS = 100


@cache
def normal():
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 10)
        precision = pm.Gamma("precision", 2, 3)
        pm.Normal("y", mu, tau=precision, observed=Y)
    return model


def mean_update(prior_precision=0.01, power=0.5):
    def draw_mu(rng, state, data):
        total = prior_precision + len(data.y) * state.precision
        return rng.normal(state.precision * data.y.sum() / total, total**-power)

    return draw_mu


def precision_update(shape=2.0, rate=3.0, power=-1):
    def draw_precision(rng, state, data):
        squares = ((data.y - state.mu) ** 2).sum()
        return rng.gamma(shape + len(data.y) / 2, (rate + squares / 2) ** power)

    return draw_precision


def stretch(width=0.6, hastings=1):
    def propose(rng, value):
        new = value * np.exp(width * rng.standard_normal(np.shape(value)))
        return new, hastings * np.log(new / value).sum()

    return sp.Metropolis(propose)


def walk_on_log(jacobian=1, steps=1):
    """Metropolis steps on log(precision), written out in full."""

    def step_precision(rng, state, data):
        rate = 3 + ((data.y - state.mu) ** 2).sum() / 2
        power, old = 1 + len(data.y) / 2 + jacobian, state.precision
        for _ in range(steps):
            new = old * np.exp(0.8 * rng.normal())
            if np.log(rng.random()) < power * np.log(new / old) - rate * (new - old):
                old = new
        return old

    return step_precision


def normal_kernel(**changes):
    return sp.Gibbs({"mu": mean_update(), "precision": precision_update()} | changes)


@cache
def groups():
    """Counts in many groups, under a prior too vague to simulate from."""
    rng = np.random.default_rng(1)
    with pm.Model() as model:
        beta = pm.Gamma("beta", 0.001, 0.001)
        theta = pm.Gamma("theta", 3, beta, shape=GROUPS)
        pm.Poisson("y", theta, observed=rng.poisson(rng.gamma(3, 2, GROUPS)))
    return model


def draw_beta(rng, state, data):
    return rng.gamma(0.001 + 3 * GROUPS, 1 / (0.001 + state.theta.sum()))


def draw_theta(rng, state, data):
    return rng.gamma(3 + data.y, 1 / (state.beta + 1))


def groups_kernel(**changes):
    return sp.Gibbs({"beta": draw_beta, "theta": draw_theta} | changes)


RIGHT = {
    "conditionals": (normal, normal_kernel()),
    "proposal and built-in walk": (normal, normal_kernel(mu=sp.Metropolis(), precision=stretch())),
    "own Metropolis step": (normal, normal_kernel(precision=walk_on_log())),
    "many groups": (groups, groups_kernel(beta=stretch(0.1))),
}


def _normal_bug(block, update, hint):
    return normal, normal_kernel(**{block: update}), block, hint


def _groups_bug(block, update, hint):
    return groups, groups_kernel(**{block: update}), block, hint


# The model, the kernel, the faulty block, and words of the hint.
BUGS = {
    "missing Hastings term": _normal_bug("precision", stretch(hastings=0), "is missing"),
    "reversed Hastings term": _normal_bug("precision", stretch(hastings=-1), "wrong sign"),
    "missing Jacobian": _normal_bug("precision", walk_on_log(jacobian=0), "Jacobian"),
    "rate as scale": _normal_bug("precision", precision_update(power=1), "a rate"),
    "variance as sd": _normal_bug("mu", mean_update(power=1), "variance"),
    "dropped prior": _normal_bug("mu", mean_update(prior_precision=0), "the prior of mu"),
    "missing Hastings term above 100 groups": _groups_bug("beta", stretch(0.1, 0), "is missing"),
    "missing Hastings term of 100 groups": _groups_bug("theta", stretch(0.05, 0), "is missing"),
}
