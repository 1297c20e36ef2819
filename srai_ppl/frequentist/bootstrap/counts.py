"""How often each unit occurs in a resample. A statistic made of sums needs nothing more.

A resample's n draws are first shared among blocks of 2^k units. Within a block any k random bits
name a unit exactly, so one random word gives several draws, and all of them land in the cache.
"""

from collections.abc import Callable
from itertools import combinations_with_replacement, pairwise
from math import comb

import numpy as np
from scipy.special import gammaln

from srai_ppl.execution.progress import Progress
from srai_ppl.numerics.jit import njit

BLOCK_BITS, DRAWS_PER_WORD = 10, 6
WIDE_BITS, WIDE_DRAWS = 12, 5  # for a single column, more of which fits in the cache
BLOCK_VALUES = 2**21


def resampled_sums(
    rng: np.random.Generator,
    count: int,
    units: int,
    features: Callable[[int, int], np.ndarray],
    progress: Progress,
    frequencies: np.ndarray | None = None,
) -> np.ndarray:
    """For each of `count` resamples, the sum of its units' rows of `features(start, stop)`.

    With `frequencies`, a row stands for that many units.
    """
    width = features(0, 1).shape[1]
    edges = _block_edges(units, min(BLOCK_BITS, (BLOCK_VALUES // width).bit_length()))
    sizes = np.diff(edges) if frequencies is None else np.add.reduceat(frequencies, edges[:-1])
    shares, seeds = _share_out(rng, count, sizes)
    sums, buffer = np.zeros((count, width)), np.empty(count * edges[1])
    for block, (start, stop) in enumerate(pairwise(edges)):
        progress.advance()
        counts = buffer[: count * (stop - start)].reshape(count, -1)
        if frequencies is None:
            _scatter(seeds[block], shares[block], counts)
        else:
            counts[:] = rng.multinomial(shares[block], frequencies[start:stop] / sizes[block])
        sums += counts @ features(start, stop)
    return sums


def resampled_moments(rng: np.random.Generator, count: int, x: np.ndarray) -> np.ndarray:
    """Σx and Σx² of `count` resamples. For a mean, this is much faster than counting first."""
    edges, sums = _block_edges(len(x), WIDE_BITS), np.zeros((count, 2))
    shares, seeds = _share_out(rng, count, np.diff(edges))
    for block, (start, stop) in enumerate(pairwise(edges)):
        _add_moments(seeds[block], shares[block], x[start:stop], sums)
    return sums


def distinct_resamples(units: int) -> int:
    """C(2n − 1, n), capped where it is far too many to list."""
    return comb(2 * min(units, 30) - 1, min(units, 30))


def all_resamples(units: int) -> tuple[np.ndarray, np.ndarray]:
    """The units of every distinct resample, and its multinomial probability."""
    chosen = np.fromiter(combinations_with_replacement(range(units), units), (np.int8, (units,)))
    log_orders = gammaln(units + 1) - sum(
        gammaln((chosen == unit).sum(axis=1) + 1) for unit in range(units)
    )
    return chosen, np.exp(log_orders - units * np.log(units))


def _share_out(
    rng: np.random.Generator, count: int, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each block, its number of draws in each resample, and a seed."""
    shares = rng.multinomial(int(sizes.sum()), sizes / sizes.sum(), size=count)
    return shares.T.copy(), rng.bit_generator.random_raw(len(sizes))


def _block_edges(units: int, bits: int) -> list[int]:
    edges = list(range(0, units + 1, 2**bits))
    while edges[-1] < units:
        edges.append(edges[-1] + 2 ** ((units - edges[-1]).bit_length() - 1))
    return edges


@njit(cache=True, nogil=True)
def _fill(state: np.uint64, words: np.ndarray) -> np.uint64:
    """Random words from the generator SplitMix64, whose steps vectorise. Returns its new state."""
    for k in range(len(words)):
        state += np.uint64(0x9E3779B97F4A7C15)
        word = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        words[k] = word ^ (word >> np.uint64(31))
    return state


@njit(cache=True, nogil=True)
def _scatter(state: np.uint64, shares: np.ndarray, counts: np.ndarray) -> None:
    """Drop `shares[r]` draws uniformly on row r of `counts`."""
    width = counts.shape[1]
    mask, tally = np.uint64(width - 1), np.zeros(width, np.int32)
    words = np.empty(shares.max() // DRAWS_PER_WORD + 1, np.uint64)
    for row in range(len(shares)):
        whole, rest = divmod(shares[row], DRAWS_PER_WORD)
        state = _fill(state, words[: whole + 1])
        for k in range(whole):
            word = words[k]
            for draw in range(DRAWS_PER_WORD):
                tally[(word >> np.uint64(BLOCK_BITS * draw)) & mask] += 1
        for draw in range(rest):
            tally[(words[whole] >> np.uint64(BLOCK_BITS * draw)) & mask] += 1
        for unit in range(width):
            counts[row, unit] = tally[unit]
            tally[unit] = 0


@njit(cache=True, nogil=True, fastmath={"contract"})
def _add_moments(state: np.uint64, shares: np.ndarray, x: np.ndarray, sums: np.ndarray) -> None:
    """Add `shares[r]` random values of x, and their squares, to `sums[r]`."""
    mask = np.uint64(len(x) - 1)
    words = np.empty(shares.max() // WIDE_DRAWS + 1, np.uint64)
    for row in range(len(shares)):
        whole, rest = divmod(shares[row], WIDE_DRAWS)
        state = _fill(state, words[: whole + 1])
        total = squares = 0.0
        for k in range(whole):
            # Each word has its own sums, so that its additions don't wait for the last word's.
            word = words[k]
            first = x[word & mask]
            second = first * first
            for draw in range(1, WIDE_DRAWS):
                value = x[(word >> np.uint64(WIDE_BITS * draw)) & mask]
                first, second = first + value, second + value * value
            total, squares = total + first, squares + second
        for draw in range(rest):
            value = x[(words[whole] >> np.uint64(WIDE_BITS * draw)) & mask]
            total, squares = total + value, squares + value * value
        sums[row, 0] += total
        sums[row, 1] += squares
