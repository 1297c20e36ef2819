"""How often each unit occurs in a resample. A statistic made of sums needs nothing more.

A resample's n draws are first shared among blocks of 2^k units. Within a block any k random bits
name a unit exactly, so one random word gives several draws, and all of them land in the cache.
"""

from collections.abc import Callable
from itertools import combinations_with_replacement, pairwise
from math import comb

import numpy as np
from numba import njit
from scipy.special import gammaln

from srai_ppl.execution.progress import Progress

BLOCK_BITS = 10
DRAWS_PER_WORD = 6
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
    shares = rng.multinomial(int(sizes.sum()), sizes / sizes.sum(), size=count).T.copy()
    seeds = rng.bit_generator.random_raw(len(sizes))
    sums, buffer = np.zeros((count, width)), np.empty(count * edges[1])
    for block, (start, stop) in enumerate(pairwise(edges)):
        progress.advance()
        if width == 2 and frequencies is None:
            pairs = features(start, stop).ravel().view(complex)
            _add_pairs(seeds[block], shares[block], pairs, sums.ravel().view(complex))
            continue
        counts = buffer[: count * (stop - start)].reshape(count, -1)
        if frequencies is None:
            _scatter(seeds[block], shares[block], counts)
        else:
            counts[:] = rng.multinomial(shares[block], frequencies[start:stop] / sizes[block])
        sums += counts @ features(start, stop)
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


def _block_edges(units: int, bits: int) -> list[int]:
    edges = list(range(0, units + 1, 2**bits))
    while edges[-1] < units:
        edges.append(edges[-1] + 2 ** ((units - edges[-1]).bit_length() - 1))
    return edges


@njit(cache=True, nogil=True)
def _next_word(state: np.uint64) -> tuple[np.uint64, np.uint64]:
    """One step of the generator SplitMix64: the new state, and 64 random bits."""
    state += np.uint64(0x9E3779B97F4A7C15)
    word = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state, word ^ (word >> np.uint64(31))


@njit(cache=True, nogil=True)
def _scatter(state: np.uint64, shares: np.ndarray, counts: np.ndarray) -> None:
    """Drop `shares[r]` draws uniformly on row r of `counts`."""
    width = counts.shape[1]
    mask = np.uint64(width - 1)
    tally = np.zeros(width, np.int32)
    for row in range(len(shares)):
        for _ in range(shares[row] // DRAWS_PER_WORD):
            state, word = _next_word(state)
            for draw in range(DRAWS_PER_WORD):
                tally[(word >> np.uint64(BLOCK_BITS * draw)) & mask] += 1
        state, word = _next_word(state)
        for draw in range(shares[row] % DRAWS_PER_WORD):
            tally[(word >> np.uint64(BLOCK_BITS * draw)) & mask] += 1
        for unit in range(width):
            counts[row, unit] = tally[unit]
            tally[unit] = 0


@njit(cache=True, nogil=True)
def _add_pairs(state: np.uint64, shares: np.ndarray, pairs: np.ndarray, sums: np.ndarray) -> None:
    """Add `shares[r]` random pairs to `sums[r]`. For a mean, this is faster than counting first.

    Pairs are held as complex numbers, and added in groups that don't wait for one another.
    """
    mask = np.uint64(len(pairs) - 1)

    def drawn(word: np.uint64, draw: int) -> complex:
        return pairs[(word >> np.uint64(BLOCK_BITS * draw)) & mask]

    for row in range(len(shares)):
        total = 0j
        for _ in range(shares[row] // DRAWS_PER_WORD):
            state, word = _next_word(state)
            first = drawn(word, 0) + drawn(word, 1) + drawn(word, 2)
            total += first + (drawn(word, 3) + drawn(word, 4) + drawn(word, 5))
        state, word = _next_word(state)
        for draw in range(shares[row] % DRAWS_PER_WORD):
            total += drawn(word, draw)
        sums[row] += total
