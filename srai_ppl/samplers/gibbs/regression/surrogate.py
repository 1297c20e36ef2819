"""Gaussian moves for a likelihood that is not Gaussian, and has no latent variables to make it so.

Each row's log-likelihood gets a quadratic stand-in, learnt in warm-up. A move that is reversible
under the stand-in is then kept with probability min(1, exp(ΔE)), where E is the excess of the true
log-likelihood over it (Liu 2001, section 9.4).
"""

from typing import NamedTuple

import numpy as np

from srai_ppl.model.compiled_likelihood import CompiledLikelihood, log_likelihood, row_derivatives
from srai_ppl.numerics.jit import inner
from srai_ppl.numerics.on_demand import on_demand
from srai_ppl.samplers.gibbs.regression.state import Working

LEARNING_RATE = 0.03
LEAST_SHARE, MOST_GROWTH = 0.01, 1000  # of a row's first weight
FLATTENED_SHARE = 0.25  # of the sweeps


class Truth(NamedTuple):
    """The true likelihood, which covers the first of the working rows."""

    likelihood: CompiledLikelihood
    free: np.ndarray  # a view of the chain's extras
    excess: np.ndarray  # one number: E where the chain is
    is_gaussian: bool  # whether the working rows are exact, so that every move is kept


class Quadratics(NamedTuple):
    """A chain's stand-ins."""

    working: Working
    first_weights: np.ndarray


@inner
def excess_at(truth: Truth, rows: Working, eta: np.ndarray) -> float:
    (weights, weighted_z), count = rows, len(truth.likelihood.rows.y)
    total = log_likelihood(truth.likelihood, eta[:count], truth.free)
    for i in range(count):
        total -= eta[i] * (weighted_z[i] - weights[i] * eta[i] / 2)
    return total


@inner
def keeps(rng: np.random.Generator, truth: Truth, rows: Working, eta: np.ndarray) -> bool:
    """Whether to keep a move that has led to this η."""
    excess = excess_at(truth, rows, eta)
    is_kept = -rng.standard_exponential() < excess - truth.excess[0] and excess < np.inf
    if is_kept:
        truth.excess[0] = excess
    return is_kept


@on_demand
def set_stand_ins(
    rng: np.random.Generator, truth: Truth, quadratics: Quadratics, eta: np.ndarray, out: Working,
    tuning: bool,
) -> None:  # fmt: skip
    """Fill in the working rows. Now and then they are flattened, so as to cover a longer tail."""
    (weights, weighted_z), first = quadratics
    if tuning:
        found = row_derivatives(truth.likelihood, eta[: len(first)], truth.free)
        for i in range(len(first)):
            weight = max(found[2, i], LEAST_SHARE * first[i])
            target, kept = found[1, i] + weight * eta[i], min(1.0, MOST_GROWTH * first[i] / weight)
            if np.isfinite(target):
                weights[i] += LEARNING_RATE * (kept * weight - weights[i])
                weighted_z[i] += LEARNING_RATE * (kept * target - weighted_z[i])
    power = rng.random() ** 3 + 1e-6 if rng.random() < FLATTENED_SHARE else 1.0
    for i in range(len(first)):
        out.weights[i], out.weighted_z[i] = power * weights[i], power * weighted_z[i]
    truth.excess[0] = excess_at(truth, out, eta)
