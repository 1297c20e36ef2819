"""A paired test of whether an update shifts or spreads what it should leave alone in law."""

import numpy as np
from scipy import special, stats

MOST_WATCHED = 200  # entries of a block that are also tested one by one


def changes(path: np.ndarray, log_densities: np.ndarray) -> np.ndarray:
    """How ranks change along a path of values[time, chain, entry], with log densities to match.

    The last axis of the result holds each entry's rank, its distance from the middle, the means of
    both over the block, and the log densities' ranks. Ranks are pooled over times and chains.
    """
    centred = ranks(path)
    spreads, every = np.abs(centred), -(-path.shape[2] // MOST_WATCHED)
    means = np.stack([centred.mean(axis=2), spreads.mean(axis=2)], axis=2)
    watched = [centred[..., ::every], spreads[..., ::every], means, ranks(log_densities)]
    return np.diff(np.concatenate(watched, axis=2), axis=0)


def quantities(labels: list[str], log_densities: list[str]) -> list[str]:
    """What each column of `changes` measures."""
    watched = labels[:: -(-len(labels) // MOST_WATCHED)]
    spreads = [f"the spread of {label}" for label in watched]
    return [*watched, *spreads, "the block's values", "the block's spread", *log_densities]


def scores(differences: np.ndarray) -> np.ndarray:
    """Σd / √Σd² over independent chains: a paired t statistic that is safe if most d are 0."""
    norms = np.sqrt((differences**2).sum(axis=0))
    return differences.sum(axis=0) / np.where(norms > 0, norms, 1.0)


def worst(found: np.ndarray, names: list[str]) -> tuple[float, str]:
    """The p-value of the largest score, allowing for their number, and what that score says."""
    at = np.unravel_index(np.argmax(np.abs(found)), found.shape)
    pvalue = min(1.0, 2 * found.size * float(special.ndtr(-abs(found[at]))))
    return pvalue, f"{'raises' if found[at] > 0 else 'lowers'} {names[at[-1]]}"


def ranks(values: np.ndarray) -> np.ndarray:
    """Centred and whole, so that their sums and differences are exact."""
    flat = values.reshape(values.shape[0] * values.shape[1], -1)
    return (2 * stats.rankdata(flat, axis=0) - len(flat) - 1).reshape(values.shape)
