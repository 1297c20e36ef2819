"""Do two sets of draws have the same dependence between each pair of variables?

Dependence is measured by correlations of normal scores: of two variables, and of one with the
other's absolute value, which shows a funnel or a banana. Matrix products screen every pair, a tile
at a time. The most suspect are then tested, with Bonferroni's correction for every pair.

A correlation r of standardised u and v has the influence function uv − r(u² + v²)/2 (Devlin,
Gnanadesikan and Kettenring 1975). Its mean is tested like any other feature's, so the error allows
for autocorrelation and for any shape of the joint distribution.
"""

from collections import Counter
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from srai_ppl.comparison.verdict import (
    FALSE_ALARM_RATE,
    MOST_BIAS,
    ROUGH_R_HAT,
    Sample,
    blocks,
    compare_means,
)
from srai_ppl.numerics.diagnostics import normal_scores

# The least that matters, in atanh r = log(sd of u + v / sd of u − v): 10% of that ratio of spreads.
# A correlation with an absolute value gets twice that, since a harmless shift moves it too.
MATTERS = 0.1
BORDERLINE = 0.05  # a p-value that is worth a longer reference
MOST_CORRELATION = 0.9999  # beyond this, single precision can't tell correlations apart
MOST_SPREADS = 200  # variables whose absolute values are paired too, smallest arrays first
MOST_TESTED = 200  # pairs
TILE = 1024  # rows


@dataclass(frozen=True)
class Pair:
    """Two variables, and their correlation in a method's draws and in the reference's."""

    labels: tuple[str, str]
    is_spread: tuple[bool, bool]  # whether each entered as its distance from its median
    correlation: float
    reference: float
    p_value: float  # corrected for the number of pairs, and 1 for a difference that doesn't matter

    @property
    def differs(self) -> bool:
        return self.p_value < FALSE_ALARM_RATE

    def __str__(self) -> str:
        return " & ".join(self.labels)

    def describe(self) -> str:
        first, second = (
            f"the spread of {label}" if is_spread else label
            for label, is_spread in zip(self.labels, self.is_spread, strict=True)
        )
        digits = 4 if min(abs(self.correlation), abs(self.reference)) > 0.97 else 2
        return (
            f"The correlation of {first} and {second} is {self.correlation:z.{digits}f}, "
            f"and the reference's {self.reference:z.{digits}f}."
        )


def worst_pair(
    ours: np.ndarray,
    theirs: np.ndarray,
    sample: Sample,
    reference: Sample,
    faulty: np.ndarray,
    converged: bool,
) -> Pair | None:
    """The pair that is furthest from the reference, if there are two variables that move.

    Args:
        ours, theirs: The pooled scores, which are overwritten.
        sample, reference: The draws that they came from.
        faulty: Which columns' marginals differ. Each side ranks these by itself, so that a wrong
            marginal isn't also called a wrong dependence.
        converged: Whether both sides have. If not, only a gross difference matters.
    """
    labels, variables = sample.columns.labels, sample.columns.variables
    tables = [side.diagnostics.loc[labels] for side in (sample, reference)]
    with np.errstate(divide="ignore"):
        noise = np.sqrt(sum(1 / table["ess_bulk"].to_numpy() for table in tables))
    moving = np.flatnonzero(np.isfinite(noise))
    if len(moving) < 2:
        return None
    for scores, side in ((ours, sample), (theirs, reference)):
        for column in np.flatnonzero(faulty):
            scores[column] = normal_scores(side.columns[labels[column]].reshape(1, -1))
    sizes = Counter(variables)
    spreads = sorted(moving, key=lambda column: sizes[variables[column]])[:MOST_SPREADS]
    columns = np.r_[moving, spreads]  # the column behind each row
    is_spread = np.arange(len(columns)) >= len(moving)
    ours, theirs = (_standardised(scores[columns], is_spread) for scores in (ours, theirs))

    pairs = _suspects(ours, theirs, columns, noise[columns])
    found, expected, p_value, t = np.hstack(
        [
            _test(ours[pairs[:, block]], theirs[pairs[:, block]], sample, reference)
            for block in blocks(pairs.shape[1], ours.shape[1] + theirs.shape[1])
        ]
    )
    has_spread = is_spread[pairs].any(axis=0)
    # Plain correlations get the whole false alarm rate, and the others a quarter as much again.
    plain, every = (count * (count - 1) / 2 for count in (len(moving), len(columns)))
    p_value *= np.where(has_spread, 4 * (every - plain), plain)
    least = MATTERS * (1 + has_spread)
    if not converged:
        is_mixed = np.maximum(*(table["r_hat"].to_numpy() for table in tables)) < ROUGH_R_HAT
        least = np.where(is_mixed[columns[pairs]].all(axis=0), MOST_BIAS, np.inf)
    p_value[np.abs(_fisher_z(found) - _fisher_z(expected)) < least] = 1
    # A plain correlation is the easier to read, so it is named unless only a spread's differs.
    evidence = np.digitize(p_value, [FALSE_ALARM_RATE, BORDERLINE])
    worst = np.lexsort((-t, has_spread, evidence))[0]
    first, second = pairs[:, worst]
    return Pair(
        (labels[columns[first]], labels[columns[second]]),
        (bool(is_spread[first]), bool(is_spread[second])),
        float(found[worst]),
        float(expected[worst]),
        min(float(p_value[worst]), 1.0),
    )


def _standardised(rows: np.ndarray, is_spread: np.ndarray) -> np.ndarray:
    """In place, to a mean of 0 and a length of 1, so that a dot product is a correlation."""
    rows[is_spread] = np.abs(rows[is_spread])
    rows -= rows[:, :1].copy()  # so that a constant row is exactly zero
    rows -= rows.mean(axis=1, keepdims=True)
    rows /= np.sqrt(np.vecdot(rows, rows)).clip(1e-12)[:, None]
    return rows


def _fisher_z(correlation: np.ndarray) -> np.ndarray:
    return np.arctanh(np.clip(correlation, -MOST_CORRELATION, MOST_CORRELATION))


def _suspects(
    ours: np.ndarray, theirs: np.ndarray, columns: np.ndarray, noise: np.ndarray
) -> np.ndarray:
    """rows[2, pair] whose correlations are furthest apart, in rough standard errors."""
    tiles = [slice(start, start + TILE) for start in range(0, len(ours), TILE)]
    rows, gaps, pairs = np.arange(len(ours)), [], []
    for down, across in combinations_with_replacement(tiles, 2):
        found, expected = (_fisher_z(side[down] @ side[across].T) for side in (ours, theirs))
        # A product mixes about as fast as the faster of its factors.
        gap = np.abs(found - expected) / np.minimum.outer(noise[down], noise[across])
        is_pair = (rows[down, None] < rows[across]) & (columns[down, None] != columns[across])
        places = np.flatnonzero(is_pair)
        places = places[_largest(gap.flat[places])]
        gaps.append(gap.flat[places])
        pairs.append(np.unravel_index(places, gap.shape) + np.c_[[down.start, across.start]])
    return np.hstack(pairs)[:, _largest(np.concatenate(gaps))]


def _largest(values: np.ndarray) -> np.ndarray:
    if len(values) <= MOST_TESTED:
        return np.arange(len(values))
    return np.argpartition(values, -MOST_TESTED)[-MOST_TESTED:]


def _test(ours: np.ndarray, theirs: np.ndarray, sample: Sample, reference: Sample) -> np.ndarray:
    """[our correlation, theirs, p-value, t][pair], from standardised rows[2, pair, draw]."""
    sides = ours.astype(float), theirs.astype(float)
    found, expected = (np.vecdot(u, v) for u, v in sides)
    r = (found + expected)[:, None] / 2
    first, second = (u.shape[1] * (u * v - r * (u**2 + v**2) / 2) for u, v in sides)
    test = compare_means(first[None], second[None], sample, reference)
    return np.vstack([found, expected, test.p_value, test.t])
