"""The tail of importance weights as a generalised Pareto distribution.

This is Pareto-smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry 2024), for many
sets of weights at once. It equals ArviZ's to rounding error.
"""

import math

import numpy as np

FEWEST_IN_TAIL = 5
BATCH = 8  # tails whose grids of candidates stay in the cache


def tail_size(count: int) -> int:
    """How many of `count` weights make the tail."""
    return int(min(0.2 * count, 3 * math.sqrt(count)))


def pareto_k(log_weights: np.ndarray) -> float:
    """The shape of the largest weights' distribution.

    Above 0.5 the weights have no variance, and above 0.7 no practical number of draws is enough.
    Weights that are all alike give −∞; too few usable weights give ∞.
    """
    values = np.ravel(log_weights)
    size = tail_size(values.size)
    if size < FEWEST_IN_TAIL or not np.isfinite(values.max()):
        return math.inf
    largest = np.sort(np.partition(values, -size - 1)[-size - 1 :])
    if largest[0] == -np.inf:
        return math.inf
    weights = np.exp(largest - largest[-1])
    (shape,), _ = _fit(weights[None, 1:] - weights[0])
    if np.isnan(shape):
        # Ties at the cut: either the weights are bounded, or a few dwarf all the rest.
        return -math.inf if weights[0] > 0.5 else math.inf
    return float(shape)


@np.errstate(all="ignore")
def smoothed_tails(largest: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Replace each tail of log weights by the quantiles of its fitted distribution.

    Args:
        largest: A row for each set: the log weight below its tail, and then the tail, rising to 0.

    Returns:
        The tails, and each one's shape k. One with too many ties stays as it is, and has k = ∞.
    """
    cut, tails = np.exp(largest[:, :1]), largest[:, 1:]
    excess, size = np.exp(tails) - cut, tails.shape[1]
    fits = [_fit(excess[start : start + BATCH]) for start in range(0, len(excess), BATCH)]
    shape, scale = np.hstack(fits)[..., None]
    is_fitted = np.isfinite(shape) & (excess[:, [_quartile(size)]] > excess[:, :1])
    quantiles = cut + scale * np.expm1(-shape * np.log1p(-np.arange(0.5, size) / size)) / shape
    smoothed = np.where(is_fitted, np.minimum(np.log(quantiles), 0), tails)
    return smoothed, np.where(is_fitted, shape, np.inf)[:, 0]


def _quartile(size: int) -> int:
    return int(size / 4 + 0.5) - 1


@np.errstate(all="ignore")
def _fit(excess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The shape and scale of each rising row, or NaN if its first quartile is zero.

    Zhang and Stephens' (2009) estimate: the mean of b = −shape/scale over a grid, weighted by the
    profile likelihood. The shape is then shrunk towards 0.5, as if by ten more values.
    """
    size = excess.shape[1]
    points = 30 + int(math.sqrt(size))
    spacing = 1 - np.sqrt(points / np.arange(0.5, points))
    grid = 1 / excess[:, -1:] + spacing / (3 * excess[:, [_quartile(size)]])
    shapes = np.log1p(-grid[:, :, None] * excess[:, None]).mean(axis=2)
    profile = size * (np.log(-grid / shapes) - shapes)
    posterior = np.exp(profile - profile.max(axis=1, keepdims=True))
    b = np.vecdot(grid, posterior) / posterior.sum(axis=1)
    shape = np.log1p(-b[:, None] * excess).mean(axis=1)
    return (size * shape + 10 * 0.5) / (size + 10), -shape / b
