"""Samplers on a plain PyMC model, against PyMC's Metropolis and a loop written wholly by hand.

    python benchmarks/own_samplers.py

All figures are CPU time on one thread, after everything has been compiled.
"""

import time
import warnings
from typing import NamedTuple

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
from numba import njit

import srai_ppl as sp

EFFECTS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])  # Rubin (1981)
ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
DRAWS, THIN = 20_000, 100


def timed(work, repeats=3):
    """The shortest time, and the result. The first run only compiles."""
    seconds = []
    for _ in range(1 + repeats):
        began = time.process_time()
        result = work()
        seconds.append(time.process_time() - began)
    return min(seconds[1:]), result


def effective_per_second(work, repeats):
    seconds, fit = timed(work, repeats)
    sizes = az.ess(fit, var_names=["mu", "tau", "theta"])
    return min(float(size.min()) for size in sizes.data_vars.values()) / seconds


def non_centred_schools():
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
        theta = pm.Deterministic("theta", mu + tau * pm.Normal("z", shape=8))
        pm.Normal("y", theta, ERRORS, observed=EFFECTS)
    return model


def against_pymc():
    model = non_centred_schools()
    step = pm.Metropolis(model=model)

    def theirs():
        options = {"cores": 1, "quiet": True, "compute_convergence_checks": False}
        return pm.sample(step=step, model=model, chains=4, random_seed=1, **options)

    ours = effective_per_second(lambda: sp.fit(model, "metropolis", threads=1, seed=1), 3)
    peer = effective_per_second(theirs, 1)
    return {
        "workload": "Eight schools as a pm.Model, metropolis",
        "ours": ours,
        "peer": "pm.Metropolis",
        "peer_value": peer,
        "unit": "effective draws/s",
        "ratio": ours / peer,
        "target": 200,
    }


@njit
def draw_theta(rng, state, data):
    theta = np.empty(len(data.y))
    for j in range(len(theta)):
        precision = 1 / data.errors[j] ** 2 + 1 / state.variance
        mean = (data.y[j] / data.errors[j] ** 2 + state.mu / state.variance) / precision
        theta[j] = rng.normal(mean, 1 / np.sqrt(precision))
    return theta


@njit
def draw_mu(rng, state, data):
    precision = len(state.theta) / state.variance + 1 / 25
    return rng.normal(state.theta.sum() / state.variance / precision, 1 / np.sqrt(precision))


@njit
def draw_variance(rng, state, data):
    squares = 0.0
    for theta in state.theta:
        squares += (theta - state.mu) ** 2
    return 1 / rng.gamma(2 + len(state.theta) / 2, 1 / (25 + squares / 2))


@njit
def by_hand(rng, y, errors, draws, thin):
    """The same three conditionals in one loop that allocates nothing."""
    count, mu, variance = len(y), 0.0, 25.0
    theta, rows = np.zeros(count), np.empty((draws, count + 2))
    for row in range(draws):
        for _ in range(thin):
            for j in range(count):
                precision = 1 / errors[j] ** 2 + 1 / variance
                mean = (y[j] / errors[j] ** 2 + mu / variance) / precision
                theta[j] = rng.normal(mean, 1 / np.sqrt(precision))
            precision = count / variance + 1 / 25
            mu = rng.normal(theta.sum() / variance / precision, 1 / np.sqrt(precision))
            squares = 0.0
            for j in range(count):
                squares += (theta[j] - mu) ** 2
            variance = 1 / rng.gamma(2 + count / 2, 1 / (25 + squares / 2))
        rows[row, 0], rows[row, 1] = mu, variance
        for j in range(count):
            rows[row, 2 + j] = theta[j]
    return rows


def against_a_loop():
    with pm.Model() as model:
        mu, variance = pm.Normal("mu", 0, 5), pm.InverseGamma("variance", 2, 25)
        theta = pm.Normal("theta", mu, variance**0.5, shape=8)
        pm.Normal("y", theta, pm.Data("errors", ERRORS), observed=EFFECTS)
    kernel = sp.Gibbs({"theta": draw_theta, "mu": draw_mu, "variance": draw_variance})

    ours, fit = timed(lambda: sp.fit(model, kernel, DRAWS, chains=1, thin=THIN, seed=1))
    peer, rows = timed(lambda: by_hand(np.random.default_rng(1), EFFECTS, ERRORS, DRAWS, THIN))
    gap = float(fit["posterior"]["mu"].mean()) - rows[:, 0].mean()
    assert abs(gap) < 5 * rows[:, 0].std() * np.sqrt(2 / DRAWS), "the two samplers disagree"
    return {
        "workload": "Eight schools, Gibbs with numba.njit conditionals",
        "ours": DRAWS * THIN / ours,
        "peer": "one numba loop written by hand",
        "peer_value": DRAWS * THIN / peer,
        "unit": "sweeps/s",
        "ratio": peer / ours,
        "target": 0.5,
    }


class Walker(NamedTuple):
    position: np.ndarray
    log_p: float


def begin(rng, x, target):
    return Walker(x, target.log_density(x))


def walk(rng, state, target):
    new = state.position + 0.5 * rng.standard_normal(target.size)
    log_p = target.log_density(new)
    accepted = np.log(rng.random()) < log_p - state.log_p
    if accepted:
        state = Walker(new, log_p)
    return state, {"accepted": accepted, "lp": state.log_p}


def walk_by_hand(rng, x, target, draws, thin):
    """The same steps, and the same records, in one loop."""
    rows, shares, lp = np.empty((draws, len(x))), np.zeros(draws), np.empty(draws)
    log_p = target.log_density(x)
    for row in range(draws):
        for _ in range(thin):
            new = x + 0.5 * rng.standard_normal(target.size)
            log_p_new = target.log_density(new)
            if np.log(rng.random()) < log_p_new - log_p:
                x, log_p = new, log_p_new
                shares[row] += 1 / thin
        for j in range(len(x)):
            rows[row, j] = x[j]
        lp[row] = log_p
    return rows, shares, lp


def in_turn(first, second, repeats=7):
    """The shortest time of each, so that a busy machine slows both alike."""
    return np.min([[timed(first, 1)[0], timed(second, 1)[0]] for _ in range(repeats)], axis=0)


def compiled_kernel(name, model, draws, thin):
    """A whole fit, diagnostics included, against the bare loop."""
    kernel, loop, target = sp.Kernel(njit(walk), begin), njit(walk_by_hand), sp.target(model)
    x = target.start(np.random.default_rng(1))
    ours, peer = in_turn(
        lambda: sp.fit(model, kernel, draws, chains=1, tune=0, thin=thin, seed=1),
        lambda: loop(np.random.default_rng(1), x, target, draws, thin),
        repeats=3,
    )
    return {
        "workload": f"{name}, a Kernel under numba.njit",
        "ours": draws * thin / ours,
        "peer": "one numba loop written by hand",
        "peer_value": draws * thin / peer,
        "unit": "steps/s",
        "ratio": peer / ours,
        "target": 1 / 1.3,
    }


def python_kernel(model, draws=40_000):
    """What a whole fit adds to the time of its calls to the step. Every draw is kept."""
    target = sp.target(model)

    def calls():
        rng = np.random.default_rng(1)
        state = begin(rng, target.start(rng), target)
        for _ in range(draws):
            state = walk(rng, state, target)[0]

    kernel = sp.Kernel(walk, begin)
    ours, bare = in_turn(lambda: sp.fit(model, kernel, draws, 1, tune=0, thin=1, seed=1), calls)
    added = 1e6 * (ours - bare) / draws
    return {
        "workload": "One rate, a Kernel in plain Python",
        "ours": added,
        "peer": "the most allowed",
        "peer_value": 3,
        "unit": "µs added to a step",
        "ratio": 3 / added,
        "target": 1,
    }


def run() -> list[dict]:
    with warnings.catch_warnings():
        warnings.simplefilter("error", sp.ConvergenceWarning)
        rate = sp.Conjugate([3, 1, 4], "poisson")
        return [
            against_pymc(),
            against_a_loop(),
            compiled_kernel("Eight schools", non_centred_schools(), DRAWS, THIN),
            compiled_kernel("One rate", rate, DRAWS, THIN),
            python_kernel(rate),
        ]


if __name__ == "__main__":
    print(pd.DataFrame(run()).to_string(index=False, float_format="{:.3g}".format))
