"""Compiled convergence diagnostics: effective sample sizes and R-hat.

These are the estimators of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021), and equal
ArviZ's to rounding error. They differ in two places: draws that are constant, not finite or fewer
than four a chain have an effective size of 0 and an R-hat of infinity, and one chain has the R-hat
of its two halves.
"""

import math
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from scipy.special import ndtri

from srai_ppl.numerics.jit import compiled, njit

MINIMUM_DRAWS = 4
# Values in a batch of variables: it stays in the cache, and Ctrl-C is seen between batches.
BATCH_VALUES = 64_000
# Summing lag by lag is quadratic on a stuck chain, so longer half-chains go through an FFT.
LONGEST_DIRECT_SUM = 10_000


def effective_size(draws: np.ndarray) -> np.ndarray:
    """The split-chain effective sample size of each mean: draws[chain, draw, K] → ess[K]."""
    ess = np.zeros(draws.shape[2])
    for batch, chains in _batches(draws):
        ess[batch] = _sizes(_halves(chains))
    return ess


def screen(draws: np.ndarray, share: float = 0.05) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rank-normalised diagnostics: draws[chain, draw, K] → ess_bulk[K], ess_tail[K], r_hat[K].

    The tails are the `share` of the draws at each end.
    """
    count = draws.shape[2]
    bulk, tail, r_hat = np.zeros(count), np.zeros(count), np.full(count, np.inf)
    for batch, chains in _batches(draws):
        halves = _halves(chains)
        values = halves.reshape(len(halves), -1)
        order = np.argsort(values, axis=1)
        scores, folded = np.empty((2, *values.shape))
        table = _score_table(values.shape[1])
        _fill_scores(values, order, table, scores)
        distance, merged = np.empty_like(values), np.empty_like(order)
        _fold(values, order, distance, merged)
        _fill_scores(distance, merged, table, folded)
        scores, folded = scores.reshape(halves.shape), folded.reshape(halves.shape)
        usable = np.isfinite(values).all(axis=1) & (np.ptp(scores, axis=(1, 2)) > 0)
        r_hat[batch] = np.where(usable, np.fmax(_r_hats(scores), _r_hats(folded)), np.inf)
        bulk[batch] = usable * _sizes(scores)
        tail[batch] = usable * _tail_sizes(halves, _tail_cuts(chains, values, order, share))
    return bulk, tail, r_hat


def normal_scores(values: np.ndarray) -> np.ndarray:
    """Φ⁻¹((r − 3/8) / (n + 1/4)) for the mid-ranks r within each row of values[K, n]."""
    values = np.ascontiguousarray(values, dtype=np.float64)
    scores = np.empty(values.shape)
    _fill_scores(values, np.argsort(values, axis=1), _score_table(values.shape[1]), scores)
    return scores


def _batches(draws: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Fresh arrays shaped [variable, chain, draw], or none when the chains are too short."""
    chains, length, count = draws.shape
    if length >= MINIMUM_DRAWS:
        step = max(1, BATCH_VALUES // (chains * length))
        for start in range(0, count, step):
            batch = slice(start, start + step)
            yield batch, np.array(draws[:, :, batch].transpose(2, 0, 1), np.float64, order="C")


def _halves(chains: np.ndarray) -> np.ndarray:
    count, _, length = chains.shape
    if length % 2:
        chains = np.ascontiguousarray(np.delete(chains, length // 2, axis=2))
    return chains.reshape(count, -1, length // 2)


@lru_cache(maxsize=4)
def _score_table(size: int) -> np.ndarray:
    """The normal scores of the mid-ranks 1, 1.5, 2, …, size."""
    return ndtri((np.arange(2, 2 * size + 1) / 2 - 3 / 8) / (size + 1 / 4))


def _tail_cuts(
    chains: np.ndarray, values: np.ndarray, order: np.ndarray, share: float
) -> np.ndarray:
    """The order statistics of whole chains at which the tails begin, as cuts[2, variable]."""
    whole = chains.reshape(len(chains), -1)
    ranks = [int((whole.shape[1] - 1) * level) for level in (share, 1 - share)]
    if whole.shape == values.shape:
        return np.take_along_axis(values, order[:, ranks], axis=1).T
    return np.sort(whole, axis=1)[:, ranks].T


def _tail_sizes(halves: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    lower, upper = (_sizes((halves <= cut[:, None, None]).astype(np.float64)) for cut in cuts)
    # A discrete variable may have nothing beyond its upper cut, and then no tail to miss.
    return np.minimum(*(np.where(ess > 0, ess, halves[0].size) for ess in (lower, upper)))


def _sizes(halves: np.ndarray) -> np.ndarray:
    """Effective sizes of halves[variable, half, draw], which is overwritten."""
    between = _centre(halves)
    count, _, length = halves.shape
    products = np.empty((count, 0))
    if length > LONGEST_DIRECT_SUM:
        size = 1 << (2 * length).bit_length()
        products = np.fft.irfft((np.abs(np.fft.rfft(halves, size)) ** 2).sum(axis=1))
    return _geyer(halves, between, products)


def _r_hats(halves: np.ndarray) -> np.ndarray:
    """R̂² = (n − 1)/n + variance of the halves' means / mean of their variances."""
    centred = halves.copy()
    between = _centre(centred)
    _, count, length = halves.shape
    within = np.einsum("khd,khd->k", centred, centred) / (count * (length - 1))
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.sqrt((length - 1) / length + between / within)


@njit(cache=True, nogil=True)
def _fill_scores(
    values: np.ndarray, order: np.ndarray, table: np.ndarray, scores: np.ndarray
) -> None:
    count, size = values.shape
    for k in range(count):
        first = 0
        for last in range(size):
            if last + 1 == size or values[k, order[k, last + 1]] != values[k, order[k, last]]:
                for tied in range(first, last + 1):
                    scores[k, order[k, tied]] = table[first + last]
                first = last + 1


@njit(cache=True, nogil=True)
def _fold(values: np.ndarray, order: np.ndarray, distance: np.ndarray, merged: np.ndarray) -> None:
    """Fill in the distances from the median, and their order by merging inwards, not sorting."""
    count, size = values.shape
    for k in range(count):
        median = (values[k, order[k, size // 2 - 1]] + values[k, order[k, size // 2]]) / 2
        for i in range(size):
            distance[k, i] = abs(values[k, i] - median)
        low, high = 0, size - 1
        for place in range(size - 1, -1, -1):
            left, right = order[k, low], order[k, high]
            take_left = int(distance[k, left] > distance[k, right])
            merged[k, place] = right + take_left * (left - right)
            low += take_left
            high -= 1 - take_left


@compiled
def _centre(halves: np.ndarray) -> np.ndarray:
    """Centre each half in place, and return the variance of the halves' means."""
    count, parts, length = halves.shape
    between = np.empty(count)
    for k in range(count):
        origin = halves[k, 0, 0]
        average = squares = 0.0
        for part in range(parts):
            row = halves[k, part]
            # Measured from the first draw, a constant half is exactly zero.
            first = row[0]
            for i in range(length):
                row[i] -= first
            total = 0.0
            for i in range(length):
                total += row[i]
            for i in range(length):
                row[i] -= total / length
            step = first - origin + total / length - average
            average += step / (part + 1)
            squares += step * step * part / (part + 1)
        between[k] = squares / (parts - 1)
    return between


@compiled
def _lagged_product(halves: np.ndarray, products: np.ndarray, lag: int) -> float:
    if products.size:
        return products[lag]
    total = 0.0
    for part in range(halves.shape[0]):
        row, later = halves[part], halves[part, lag:]
        for i in range(later.size):
            total += row[i] * later[i]
    return total


@njit(cache=True, nogil=True)
def _geyer(centred: np.ndarray, between: np.ndarray, products: np.ndarray) -> np.ndarray:
    """N / (−1 + 2 Σ ρₜ), summed over pairs of lags while they are positive, and kept monotone."""
    count, parts, length = centred.shape
    size = parts * length
    ess = np.zeros(count)
    for k in range(count):
        halves, known = centred[k], products[k]
        lag = np.int64(0)
        spread = _lagged_product(halves, known, lag) / size
        within, variance = spread * length / (length - 1), spread + between[k]
        if not 0 < variance < np.inf:
            continue
        time, ceiling, even = -1.0, np.inf, 1.0
        odd = 1 - (within - _lagged_product(halves, known, lag + 1) / size) / variance
        while lag < length - 4 and even + odd > 0:
            ceiling = min(ceiling, even + odd)
            time += 2 * ceiling
            lag += 2
            even = 1 - (within - _lagged_product(halves, known, lag) / size) / variance
            odd = 1 - (within - _lagged_product(halves, known, lag + 1) / size) / variance
        if even > 0 or even + odd >= 0:
            time += even
        ess[k] = size / max(time, 1 / math.log10(size))
    return ess
