"""How often each unit occurs in a resample. A statistic made of sums needs nothing more.

A resample's n draws are first shared among blocks of units, so that all of them land in the cache.
Within a block they come from many random generators, which step side by side in vector registers.
"""

from collections.abc import Callable
from itertools import combinations_with_replacement, pairwise
from math import comb

import numpy as np
from scipy.special import gammaln

from srai_ppl.execution.progress import Progress
from srai_ppl.numerics.jit import compiled, njit

BLOCK_UNITS, BLOCK_VALUES = 1024, 2**22
LONG_BLOCK_UNITS = 4096  # for a single column, more of which fits in the cache
GENERATORS, STEPS = 32, 8
WORDS, DRAWS = GENERATORS * STEPS, 4 * GENERATORS * STEPS  # that are made at a time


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
    edges = _block_edges(units, min(BLOCK_UNITS, BLOCK_VALUES // width + 1))
    sizes = np.diff(edges) if frequencies is None else np.add.reduceat(frequencies, edges[:-1])
    shares, state = _share_out(rng, count, sizes)
    sums, buffer = np.zeros((count, width)), np.empty(count * np.diff(edges).max())
    for block, (start, stop) in enumerate(pairwise(edges)):
        progress.advance()
        counts = buffer[: count * (stop - start)].reshape(count, -1)
        if frequencies is None:
            _scatter(state, shares[block], counts)
        else:
            counts[:] = rng.multinomial(shares[block], frequencies[start:stop] / sizes[block])
        sums += counts @ features(start, stop)
    return sums


def resampled_moments(rng: np.random.Generator, count: int, x: np.ndarray) -> np.ndarray:
    """Σx and Σx² of `count` resamples. For a mean, this is much faster than counting first."""
    edges, sums = _block_edges(len(x), LONG_BLOCK_UNITS), np.zeros((count, 2))
    shares, state = _share_out(rng, count, np.diff(edges))
    for block, (start, stop) in enumerate(pairwise(edges)):
        _add_moments(state, shares[block], x[start:stop], sums)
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
    """For each block, its number of draws in each resample; and the generators' state."""
    shares = rng.multinomial(int(sizes.sum()), sizes / sizes.sum(), size=count)
    return shares.T.copy(), rng.bit_generator.random_raw(3 * GENERATORS + 1)


def _block_edges(units: int, most: int) -> list[int]:
    """Of blocks whose sizes are powers of two, which are the quickest, and then of the rest."""
    edges = [0]
    while (rest := units - edges[-1]) > min(most, BLOCK_UNITS):
        edges.append(edges[-1] + 2 ** (min(rest - 1, most).bit_length() - 1))
    return [*edges, units]


@njit(cache=True, nogil=True)
def _fill(state: np.ndarray, words: np.ndarray) -> None:
    """`STEPS` words from each generator. They are Doty-Humphrey's SFC64, and share one counter."""
    counter = state[-1]
    state[-1] += np.uint64(STEPS)
    for k in range(GENERATORS):
        a, b, c = state[k], state[GENERATORS + k], state[2 * GENERATORS + k]
        for step in range(STEPS):
            words[step * GENERATORS + k] = word = a + b + counter + np.uint64(step)
            turned = (c << np.uint64(24)) | (c >> np.uint64(40))
            a, b, c = b ^ (b >> np.uint64(11)), c + (c << np.uint64(3)), turned + word
        state[k], state[GENERATORS + k], state[2 * GENERATORS + k] = a, b, c


@njit(cache=True, nogil=True)
def _draw_units(state: np.ndarray, size: int, units: np.ndarray) -> None:
    """Fill `units` with uniform draws from 0 to size − 1.

    Any k random bits name one of 2^k units. For other sizes, ⌊size × u / 2³²⌋ of 32 bits u is
    exactly uniform if no remainder is below 2³² mod size (Lemire 2019). If one is, all are drawn
    again.
    """
    words = units.view(np.uint64)
    if size & (size - 1) == 0:
        _fill(state, words)
        mask = np.uint64((size - 1) * (2**32 + 1))
        for k in range(WORDS):
            words[k], words[WORDS + k] = words[k] & mask, (words[k] >> np.uint64(16)) & mask
        return
    while True:
        _fill(state, words)
        _fill(state, words[WORDS:])
        least = np.uint32(2**32 - 1)
        for i in range(DRAWS):
            least = min(least, np.uint32(units[i] * np.uint32(size)))
            units[i] = (np.uint64(units[i]) * np.uint32(size)) >> np.uint64(32)
        if least >= 2**32 % size:
            return


@njit(cache=True, nogil=True)
def _scatter(state: np.ndarray, shares: np.ndarray, counts: np.ndarray) -> None:
    """Drop `shares[r]` draws uniformly on row r of `counts`."""
    units, used = np.empty(DRAWS, np.uint32), DRAWS
    tally = np.zeros(counts.shape[1], np.int32)
    for row, left in enumerate(shares):
        while left:
            if used == DRAWS:
                _draw_units(state, len(tally), units)
                used = 0
            taken = min(left, DRAWS - used)
            for i in range(taken):
                tally[units[np.uint64(used + i)]] += 1
            used, left = used + taken, left - taken
        for unit in range(len(tally)):
            counts[row, unit] = tally[unit]
            tally[unit] = 0


@compiled
def _add_moments(state: np.ndarray, shares: np.ndarray, x: np.ndarray, sums: np.ndarray) -> None:
    """Add `shares[r]` random values of x, and their squares, to `sums[r]`."""
    units, used = np.empty(DRAWS, np.uint32), DRAWS
    for row, left in enumerate(shares):
        while left:
            if used == DRAWS:
                _draw_units(state, len(x), units)
                used = 0
            taken, total, squares = min(left, DRAWS - used), 0.0, 0.0
            for i in range(taken):
                value = x[units[np.uint64(used + i)]]
                total, squares = total + value, squares + value * value
            sums[row, 0] += total
            sums[row, 1] += squares
            used, left = used + taken, left - taken
