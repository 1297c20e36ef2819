"""A zoo of right samplers, and of the same samplers with one bug planted in each."""

from functools import cache

import numpy as np
import pandas as pd
import pymc as pm
from scipy import special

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


EFFECTS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])


@cache
def schools():
    """Rubin's (1981) eight schools, with a conjugate prior on the variance between them."""
    with pm.Model() as model:
        mu, tau2 = pm.Normal("mu", 0, 10), pm.InverseGamma("tau2", 3, 60)
        theta = pm.Normal("theta", mu, tau2**0.5, shape=8)
        pm.Normal("y", theta, ERRORS, observed=EFFECTS)
    return model


def schools_kernel(order=("mu", "theta", "tau2"), spread=1, shrinkage=1):
    """Collapsed: mu is drawn with theta integrated out."""

    def draw_mu(rng, state, data):
        weights = 1 / (ERRORS**2 + spread * state.tau2)
        total = weights.sum() + 0.01
        return rng.normal(weights @ data.y / total, total**-0.5)

    def draw_effects(rng, state, data):
        total = 1 / ERRORS**2 + 1 / state.tau2
        mean = (data.y / ERRORS**2 + shrinkage * state.mu / state.tau2) / total
        return rng.normal(mean, total**-0.5)

    def draw_tau2(rng, state, data):
        return 1 / rng.gamma(7, 1 / (60 + ((state.theta - state.mu) ** 2).sum() / 2))

    updates = {"mu": draw_mu, "theta": draw_effects, "tau2": draw_tau2}
    return sp.Gibbs([(name, updates[name]) for name in order])


X = np.c_[np.ones(100), np.random.default_rng(2).normal(0.5, 1, (100, 2))]


@cache
def regression():
    with pm.Model() as model:
        beta, s2 = pm.Normal("beta", 0, 10, shape=3), pm.InverseGamma("s2", 2, 2)
        y = np.random.default_rng(3).normal(X @ [1, 2, -1])
        pm.Normal("y", X @ beta, s2**0.5, observed=y)
    return model


def regression_kernel(stale=False, lost=0, transposed=False, singly=False):
    """One function draws both variables in turn; if `singly`, a coefficient at a time."""

    def draw(rng, state, data):
        precision, shift = X.T @ X / state.s2 + np.eye(3) / 100, X.T @ data.y / state.s2
        beta = state.beta.copy()
        if singly:
            for j, row in enumerate(precision):
                seen = state.beta if stale else beta
                beta[j] = rng.normal(seen[j] + (shift[j] - row @ seen) / row[j], row[j] ** -0.5)
        else:
            root = np.linalg.cholesky(np.linalg.inv(precision))
            noise = (root.T if transposed else root) @ rng.standard_normal(3)
            beta = np.linalg.solve(precision, shift) + noise
        residuals = data.y - X @ (state.beta if stale and not singly else beta)
        return beta, 1 / rng.gamma(2 + (len(X) - lost) / 2, 1 / (2 + residuals @ residuals / 2))

    return sp.Gibbs({("beta", "s2"): draw})


DOSE = np.c_[np.ones(30), np.linspace(-1, 2, 30)]
CURED = (np.random.default_rng(4).normal(DOSE @ [-0.3, 0.8]) > 0).astype(int)


@cache
def probit():
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, 1, shape=2)
        pm.Bernoulli("y", pm.math.invprobit(DOSE @ beta), observed=CURED)
    return model


def probit_kernel(prior=1, power=1):
    """Albert and Chib's (1993) latent normals, which the model lacks."""
    covariance = np.linalg.inv(DOSE.T @ DOSE + prior * np.eye(2))
    gain, root = covariance @ DOSE.T, np.linalg.cholesky(np.linalg.matrix_power(covariance, power))

    def draw_z(rng, state, data):
        mean, sign = DOSE @ state.beta, 2 * data.y - 1
        return mean - sign * special.ndtri(rng.random(30) * special.ndtr(sign * mean))

    def draw_beta(rng, state, data):
        return gain @ state.z + root @ rng.standard_normal(2)

    return sp.Gibbs([("z", draw_z), ("beta", draw_beta)], auxiliary={"z": np.zeros(30)})


@cache
def counts():
    """Its posterior is Gamma(10, 4)."""
    return sp.Conjugate([3, 1, 4], "poisson", prior=sp.Prior("Gamma", alpha=2, beta=1))


@cache
def logistic():
    return sp.Regression("y ~ x", pd.DataFrame({"y": CURED, "x": DOSE[:, 1]}), family="bernoulli")


def accept(rng, x, new, log_ratio):
    accepted = log_ratio > -rng.standard_exponential()
    return (new if accepted else x), {"accepted": accepted}


def random_walk(power=1, jacobian=0):
    """`jacobian` adds the Jacobian of a log scale, which the target already holds."""

    def step(rng, x, target):
        new = x + 0.6 * rng.standard_normal(target.size)
        gain = target.log_density(new) - target.log_density(x)
        return accept(rng, x, new, power * gain + jacobian * (new - x).sum())

    return sp.Kernel(step)


def langevin(hastings=1, corrected=True, width=0.4):
    def step(rng, x, target):
        log_p, gradient = target.value_and_gradient(x)
        noise = rng.standard_normal(target.size)
        new = x + width**2 / 2 * gradient + width * noise
        new_log_p, new_gradient = target.value_and_gradient(new)
        back = noise + width / 2 * (gradient + new_gradient)
        log_ratio = new_log_p - log_p + hastings * (noise @ noise - back @ back) / 2
        return accept(rng, x, new, log_ratio if corrected else 0.0)

    return sp.Kernel(step)


def hamiltonian(last_kick=0.5, kinetic=1):
    def step(rng, x, target):
        size, momentum, new = rng.uniform(0.1, 0.4), rng.standard_normal(target.size), x
        log_p, gradient = target.value_and_gradient(x)
        start = log_p - kinetic * momentum @ momentum / 2
        for kick in (0.5, 1, 1):
            momentum = momentum + kick * size * gradient
            new = new + size * momentum
            log_p, gradient = target.value_and_gradient(new)
        momentum = momentum + last_kick * size * gradient
        return accept(rng, x, new, log_p - kinetic * momentum @ momentum / 2 - start)

    return sp.Kernel(step)


def slice_sampler(depth=1):
    """Along a random direction, shrinking an interval that is placed at random."""

    def step(rng, x, target):
        level = target.log_density(x) - depth * rng.standard_exponential()
        direction = rng.standard_normal(target.size)
        low = -2 * rng.random()
        high = low + 2
        while target.log_density(x + (t := rng.uniform(low, high)) * direction) < level:
            low, high = (t, high) if t < 0 else (low, t)
        return x + t * direction, {}

    return sp.Kernel(step)


def independence(hastings=1):
    def step(rng, x, target):
        new = 0.9 + 0.5 * rng.standard_normal(1)
        log_q_ratio = 2 * ((new - 0.9) ** 2 - (x - 0.9) ** 2).sum()
        gain = target.log_density(new) - target.log_density(x)
        return accept(rng, x, new, gain + hastings * log_q_ratio)

    return sp.Kernel(step)


def tempering(swap_sign=1):
    def run(rng, draws, target):
        powers, rows = (1, 0.3), []
        points = [target.start(rng), target.start(rng)]
        log_p = [target.log_density(x) for x in points]
        for _ in range(200 + draws):
            for k, power in enumerate(powers):
                new = points[k] + 0.6 / power**0.5 * rng.standard_normal(target.size)
                found = target.log_density(new)
                if power * (found - log_p[k]) > -rng.standard_exponential():
                    points[k], log_p[k] = new, found
            if swap_sign * 0.7 * (log_p[1] - log_p[0]) > -rng.standard_exponential():
                points, log_p = points[::-1], log_p[::-1]
            rows.append(points[0])
        return np.array(rows[200:])

    return sp.Sampler(run)


def ensemble(exponent=1):
    """Goodman and Weare's (2010) stretch move. The first walker is kept."""

    def run(rng, draws, target):
        walkers, rows = np.array([target.start(rng) for _ in range(6)]), []
        log_p = [target.log_density(x) for x in walkers]
        for _ in range(200 + draws):
            for k, z in enumerate((1 + rng.random(6)) ** 2 / 2):
                other = walkers[(k + rng.integers(1, 6)) % 6]
                found = target.log_density(new := other + z * (walkers[k] - other))
                gain = exponent * (target.size - 1) * np.log(z) + found - log_p[k]
                if gain > -rng.standard_exponential():
                    walkers[k], log_p[k] = new, found
            rows.append(walkers[0].copy())
        return np.array(rows[200:])

    return sp.Sampler(run)


def keeps_only_accepted(rng, draws, target):
    x, rows = target.start(rng), []
    while len(rows) < 200 + draws:
        new = x + rng.standard_normal(target.size)
        if target.log_density(new) - target.log_density(x) > -rng.standard_exponential():
            rows.append(x := new)
    return np.array(rows[200:])


def direct(shape=10, scale=1 / 4):
    return sp.Sampler(lambda rng, draws, target: {"rate": rng.gamma(shape, scale, draws)})


@cache
def pair():
    with pm.Model() as model:
        pm.Normal("b", 0.9 * pm.Normal("a"), 0.19**0.5)
    return model


def pair_loop(stale=False):
    def run(rng, draws, target):
        a, b, rows = 0.0, 0.0, []
        for first, second in rng.normal(0, 0.19**0.5, (100 + draws, 2)):
            new = 0.9 * b + first
            a, b = new, 0.9 * (a if stale else new) + second
            rows.append((a, b))
        return dict(zip("ab", np.transpose(rows[100:]), strict=True))

    return sp.Sampler(run)


RIGHT = {
    "conditionals": (normal, normal_kernel()),
    "proposal and built-in walk": (normal, normal_kernel(mu=sp.Metropolis(), precision=stretch())),
    "own Metropolis step": (normal, normal_kernel(precision=walk_on_log())),
    "many groups": (groups, groups_kernel(beta=stretch(0.1))),
    "collapsed": (schools, schools_kernel()),
    "a block twice": (schools, schools_kernel(("theta", "mu", "theta", "tau2"))),
    "two draws in one block": (regression, regression_kernel()),
    "a scan in one block": (regression, regression_kernel(singly=True)),
    "auxiliary variables": (probit, probit_kernel()),
    "random walk": (counts, random_walk()),
    "independence": (counts, independence()),
    "Langevin": (logistic, langevin()),
    "Hamiltonian": (logistic, hamiltonian()),
    "slice": (logistic, slice_sampler()),
    "tempering": (counts, tempering()),
    "ensemble": (logistic, ensemble()),
    "direct draws": (counts, direct()),
    "Gibbs loop": (pair, pair_loop()),
}


def _normal_bug(block, update, hint):
    return normal, normal_kernel(**{block: update}), block, hint


def _groups_bug(block, update, hint):
    return groups, groups_kernel(**{block: update}), block, hint


def _regression_bug(hint, **bug):
    return regression, regression_kernel(**bug), "beta, s2", hint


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
    "collapsed out of order": (schools, schools_kernel(("theta", "mu", "tau2")), "mu", "order"),
    "collapsed and read too soon": (
        schools,
        schools_kernel(("mu", "tau2", "theta")),
        "mu",
        "order",
    ),
    "collapsed without a variance": (schools, schools_kernel(spread=0), "mu", "tau2"),
    "effects shrunk to zero": (schools, schools_kernel(shrinkage=0), "theta", "never reads mu"),
    "stale residuals": _regression_bug("stale", stale=True),
    "stale coefficients": _regression_bug("stale", stale=True, singly=True),
    "shape of n − 1": _regression_bug("shape", lost=1),
    "transposed Cholesky factor": _regression_bug("beta[0]", transposed=True),
    "auxiliary, dropped prior": (probit, probit_kernel(prior=0), "sampler", "beta"),
    "auxiliary, covariance as root": (probit, probit_kernel(power=2), "sampler", "variance"),
    "walk without Jacobian": (counts, random_walk(jacobian=-1), "sampler", "from a missing Jac"),
    "walk with Jacobian twice": (counts, random_walk(jacobian=1), "sampler", "counted twice"),
    "walk on the squared density": (logistic, random_walk(power=2), "sampler", "beta"),
    "rejections dropped": (counts, sp.Sampler(keeps_only_accepted), "sampler", "rate"),
    "independence without Hastings": (counts, independence(hastings=0), "sampler", "Hastings"),
    "Langevin without Hastings": (logistic, langevin(hastings=0), "sampler", "Hastings"),
    "Langevin never rejecting": (logistic, langevin(corrected=False), "sampler", "beta"),
    "Hamiltonian, whole last kick": (logistic, hamiltonian(last_kick=1), "sampler", "beta"),
    "Hamiltonian, no kinetic energy": (logistic, hamiltonian(kinetic=0), "sampler", "beta"),
    "slice too shallow": (logistic, slice_sampler(depth=0.5), "sampler", "beta"),
    "tempering, reversed swap": (counts, tempering(swap_sign=-1), "sampler", "rate"),
    "ensemble without its factor": (logistic, ensemble(exponent=0), "sampler", "beta"),
    "direct, rate as scale": (counts, direct(scale=4), "sampler", "a rate given for a scale"),
    "direct, shape off by a half": (counts, direct(shape=9.5), "sampler", "rate"),
    "Gibbs loop, stale value": (pair, pair_loop(stale=True), "sampler", "correlation of a and b"),
}
