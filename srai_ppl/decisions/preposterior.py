"""What acting on future data gains, estimated from posterior draws.

Each draw simulates the data. The action for those data is chosen by reweighting the draws of the
*other* folds, and is paid by reweighting the draws of its own. No draw both chooses and pays, so
noise cannot pass for information: the result is the value of a rule that could be followed.
Reweighting starves as the data grow, so a regression on the data then proposes a second rule.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Protocol

import numpy as np

from srai_ppl.errors import ModelError

FOLDS = 20
_BATCH_VALUES = 500_000
_MOST_WEIGHTS = 100_000_000
_FEWEST_OUTCOMES = 2000
_REPEATS = 10
# In effective draws: below the first, neighbours replace weights; below the second, try regression.
_STARVED, _LEAN = 20, 400


class Experiment(Protocol):
    """Data yet to be seen, reduced to k sufficient statistics, under each of S posterior draws."""

    def simulate(self, rng: np.random.Generator) -> np.ndarray:
        """An outcome for each draw, shaped (S, k), with the draws flattened chain by chain."""

    def log_likelihood(self, outcomes: np.ndarray) -> np.ndarray:
        """Of each of m outcomes under each draw, shaped (m, S), up to a constant in each row."""


def folds(draws: int) -> list[slice]:
    """Runs of consecutive draws, so that a chain's autocorrelation stays within a fold."""
    ends = np.linspace(0, draws, min(FOLDS, draws) + 1).astype(int)
    return [slice(start, stop) for start, stop in pairwise(ends)]


def gains_by_fold(
    experiment: Experiment, gains: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Each fold's mean gain at each price, from `gains[draw, price, action]`."""
    draws = len(gains)
    outcomes = simulated(experiment, draws, rng)[None]
    kinds = len(np.unique(outcomes[0], axis=0))
    stride = 1
    if 2 * FOLDS * kinds < draws:
        # Repeated outcomes share their weights, so more simulations come almost free.
        outcomes = np.stack([simulated(experiment, draws, rng) for _ in range(_REPEATS)])
    else:
        stride = max(1, draws // max(_FEWEST_OUTCOMES, _MOST_WEIGHTS // draws))
    paid, weighted, sizes = [], [], []
    for fold in folds(draws):
        seen = outcomes[:, fold][:, ::stride].reshape(-1, outcomes.shape[-1])
        distinct, rows = np.unique(seen, axis=0, return_inverse=True)
        parts = [
            _reweigh(logs, gains, fold) for logs in log_likelihoods(experiment, distinct, draws)
        ]
        own, others, size = (
            np.concatenate(part)[rows.ravel()] for part in zip(*parts, strict=True)
        )
        paid.append(own)
        weighted.append(_mean_gain(own, others))
        sizes.append(size)
    rules = [np.array(weighted)]
    if np.median(np.concatenate(sizes)) < _LEAN and len(outcomes) == 1:
        predictions = (part[::stride] for part in _regressed(outcomes[0], gains))
        rules.append(np.array([_mean_gain(*pair) for pair in zip(paid, predictions, strict=True)]))
    return max(rules, key=lambda rule: rule[:, 0].mean())


def simulated(experiment: Experiment, draws: int, rng: np.random.Generator) -> np.ndarray:
    outcomes = np.asarray(experiment.simulate(rng), dtype=float)
    if outcomes.shape[:1] != (draws,) or not np.isfinite(outcomes).all():
        raise ModelError(
            f"The experiment's simulate must return finite outcomes shaped ({draws}, k), a row "
            f"for each posterior draw. It returned the shape {outcomes.shape}."
        )
    return outcomes.reshape(draws, -1)


def log_likelihoods(
    experiment: Experiment, outcomes: np.ndarray, draws: int
) -> Iterator[np.ndarray]:
    """Log weights of the draws, a few outcomes at a time. The largest in each row is 0."""
    size = max(1, _BATCH_VALUES // draws)
    for start in range(0, len(outcomes), size):
        batch = outcomes[start : start + size]
        logs = np.asarray(experiment.log_likelihood(batch), dtype=float)
        if logs.shape != (len(batch), draws) or not np.isfinite(top := logs.max(1)).all():
            raise ModelError(
                f"The experiment's log_likelihood must return the shape ({len(batch)}, {draws}), "
                f"outcomes by draws, without NaN. It returned the shape {logs.shape}."
            )
        yield logs - top[:, None]


def _reweigh(logs: np.ndarray, gains: np.ndarray, fold: slice) -> tuple[np.ndarray, ...]:
    """Posterior mean gains in the fold and outside it, and the effective draws outside it."""
    own = np.tensordot(_weights(logs[:, fold]), gains[fold], 1)
    logs[:, fold] = -np.inf
    weights = _weights(logs)
    others = np.tensordot(weights, gains, 1)
    size = 1 / np.einsum("ij,ij->i", weights, weights)
    if (starved := size < _STARVED).any():
        count = min(2 * _STARVED, len(gains) // 4)
        others[starved] = gains[np.argpartition(-logs[starved], count)[:, :count]].mean(1)
    return own, others, size


def _weights(logs: np.ndarray) -> np.ndarray:
    weights = logs - np.maximum(logs.max(1, keepdims=True), -1e300)
    # The floor keeps the arithmetic out of subnormal numbers, which are many times slower.
    np.exp(np.maximum(weights, -300, out=weights), out=weights)
    weights /= weights.sum(1, keepdims=True)
    return weights


def _mean_gain(paid: np.ndarray, believed: np.ndarray) -> np.ndarray:
    return np.take_along_axis(paid, believed.argmax(-1)[..., None], -1).mean(0)[:, 0]


def _regressed(outcomes: np.ndarray, gains: np.ndarray) -> Iterator[np.ndarray]:
    """Each fold's gains as predicted by a polynomial in the outcomes, fitted to the other folds."""
    varying = outcomes[:, np.ptp(outcomes, axis=0) > 0]
    z = (varying - varying.mean(0)) / varying.std(0)
    room, k = len(z) // 100, z.shape[1]
    first, second = np.triu_indices(k if k * (k + 3) // 2 <= room else 0)
    cubes = z[:, : k if len(first) + 2 * k <= room else 0] ** 3
    terms = np.column_stack([np.ones(len(z)), z, z[:, first] * z[:, second], cubes])
    flat = gains.reshape(len(gains), -1)
    gram, moments = terms.T @ terms, terms.T @ flat
    for fold in folds(len(z)):
        own = terms[fold]
        slopes = np.linalg.lstsq(gram - own.T @ own, moments - own.T @ flat[fold], rcond=1e-10)[0]
        yield (own @ slopes).reshape(gains[fold].shape)
