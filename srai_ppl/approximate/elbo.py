"""The ELBO of independent Gaussians as a smooth, deterministic function, and its maximum.

ELBO(m, s) = E log p(m + s ⊙ z) + Σ log s + d (1 + log 2π)/2, with the expectation taken over one
fixed set of draws z (Giordano, Ingram and Broderick 2024).
"""

import math
from collections import deque

import numpy as np
from scipy.special import ndtri

from srai_ppl.densities.base import BATCH_SECONDS, Target
from srai_ppl.errors import NotApplicable
from srai_ppl.execution.progress import Progress
from srai_ppl.numerics.constants import LOG_2PI
from srai_ppl.numerics.newton import inverse_root

MOST_MATCHED_SIZE = 300  # up to here, the base draws match every covariance too
EVALUATION_SECONDS = 0.02
MOST_EVALUATIONS, MEMORY = 3000, 20  # a step near a cliff can take 25 evaluations
# What Newton's method expects to gain, in nats: at the optimum, and where a kink ends the climb.
SETTLED, STALLED = 1e-9, 1e-3


def base_draws(rng: np.random.Generator, pairs: int, size: int) -> np.ndarray:
    """Stratified draws ±z with unit covariance, which make a Gaussian's ELBO exact."""
    strata = np.tile(ndtri(0.5 + (np.arange(pairs) + 0.5) / (2 * pairs)), (size, 1))
    half = rng.permuted(strata, axis=1).T * rng.choice([-1.0, 1.0], (pairs, size))
    half /= np.sqrt((half**2).mean(axis=0))
    if size <= MOST_MATCHED_SIZE:
        left, _, right = np.linalg.svd(half, full_matrices=False)
        half = left @ right * math.sqrt(pairs)
    return np.vstack([half, -half])


class Elbo:
    """`stream` picks the base draws. They belong to the method, so no seed changes them."""

    def __init__(self, target: Target, progress: Progress, stream: int) -> None:
        self.target, self.progress, self.evaluations = target, progress, 0
        affordable = min(EVALUATION_SECONDS / (2 * target.cost), 1e6 / target.size)
        least = 2 * target.size if target.size <= MOST_MATCHED_SIZE else 0
        pairs = int(np.clip(affordable, max(least, 32), 2048))
        self.noise = base_draws(np.random.default_rng(stream), pairs, target.size)

    def evaluate(self, mean: np.ndarray, sds: np.ndarray) -> tuple[float, np.ndarray]:
        """The ELBO, and the gradient of the log density at each draw."""
        slopes, total = np.empty_like(self.noise), 0.0
        self.evaluations += 1
        batch = max(1, int(BATCH_SECONDS / self.target.cost))
        with np.errstate(all="ignore"):
            for first in range(0, len(slopes), batch):
                part = slice(first, first + batch)
                values, slopes[part] = self.target.gradients(mean + sds * self.noise[part])
                total += values.sum()
                self.progress.advance()
            entropy = np.log(sds).sum() + len(sds) * (1 + LOG_2PI) / 2
            value = total / len(slopes) + entropy
            return (float(value) if np.isfinite(value + slopes.sum()) else -math.inf), slopes

    def gradient(self, sds: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """In the means, and then in the logs of the standard deviations."""
        by_log_sd = np.einsum("mk,mk->k", slopes, self.noise) * sds / len(slopes) + 1
        return np.concatenate([slopes.mean(axis=0), by_log_sd])

    def metric(self, sds: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """The inverse curvature in the means, by Stein's identity, or else its diagonal."""
        if len(sds) > MOST_MATCHED_SIZE:
            return sds**2
        hessian = slopes.T @ self.noise / len(slopes) * sds[:, None]
        root, concave = inverse_root((hessian + hessian.T) / 2)
        return (root @ root.T) * sds * sds[:, None] if concave else sds**2


def maximise_elbo(
    elbo: Elbo, mean: np.ndarray, sds: np.ndarray
) -> tuple[np.ndarray, np.ndarray, list[float], bool]:
    """L-BFGS. Returns the means, the sds, the rising ELBO, and whether it reached its maximum."""
    sds, value, slopes = _finite_start(elbo, mean, sds)
    size, history, point = len(mean), [value], np.concatenate([mean, np.log(sds)])
    gradient, expected = elbo.gradient(sds, slopes), math.inf
    memory: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=MEMORY)
    while elbo.evaluations < MOST_EVALUATIONS:
        metric = elbo.metric(sds, slopes)
        direction = _direction(gradient, memory, metric)
        expected = max(gradient @ direction, gradient @ _scaled(gradient, metric)) / 2
        if expected < SETTLED * size:
            break
        found = _line_search(elbo, point, direction, history[-1], gradient @ direction)
        if found is None:
            if not memory:
                break
            memory.clear()
            continue
        step, value, slopes = found
        point = point + step
        sds, before = np.exp(point[size:]), gradient
        gradient = elbo.gradient(sds, slopes)
        if step @ (before - gradient) > 0:
            memory.append((step, before - gradient))
        history.append(value)
    return point[:size], sds, history, bool(expected < STALLED)


def _finite_start(
    elbo: Elbo, mean: np.ndarray, sds: np.ndarray
) -> tuple[np.ndarray, float, np.ndarray]:
    """Narrow the start for as long as that helps: a flat mode can suggest an absurd width."""
    value, slopes = elbo.evaluate(mean, sds)
    for _ in range(40):
        narrower = elbo.evaluate(mean, sds / 3)
        if value > max(narrower[0], -math.inf):
            return sds, value, slopes
        sds, (value, slopes) = sds / 3, narrower
    raise NotApplicable("its log density is not finite around the starting point")


def _scaled(vector: np.ndarray, metric: np.ndarray) -> np.ndarray:
    """The inverse curvature times a vector. In a log sd the curvature is about 2."""
    by_mean, by_log_sd = vector.reshape(2, -1)
    by_mean = metric @ by_mean if metric.ndim == 2 else metric * by_mean
    return np.concatenate([by_mean, by_log_sd / 2])


def _direction(
    gradient: np.ndarray, memory: deque[tuple[np.ndarray, np.ndarray]], metric: np.ndarray
) -> np.ndarray:
    """Nocedal's two loops over the remembered steps and their changes of gradient."""
    direction, shares = gradient.copy(), []
    for step, change in reversed(memory):
        shares.append(step @ direction / (step @ change))
        direction -= shares[-1] * change
    direction = _scaled(direction, metric)
    if memory:
        step, change = memory[-1]
        direction *= step @ change / (change @ _scaled(change, metric))
    for step, change in memory:
        direction += (shares.pop() - change @ direction / (step @ change)) * step
    return direction


def _line_search(
    elbo: Elbo, point: np.ndarray, direction: np.ndarray, current: float, slope: float
) -> tuple[np.ndarray, float, np.ndarray] | None:
    """A step that climbs enough, with the ELBO and the slopes there."""
    size = len(point) // 2
    length = 1 / max(1, np.abs(direction[size:]).max())  # no sd changes more than e-fold
    for _ in range(25):
        trial = point + length * direction
        value, slopes = elbo.evaluate(trial[:size], np.exp(trial[size:]))
        if value > current + 1e-4 * length * slope:
            return length * direction, value, slopes
        length *= 0.3
    return None
