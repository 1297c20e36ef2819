"""The two-sample Kolmogorov-Smirnov test, conditional on the ties."""

from functools import partial
from typing import Any

import numpy as np
from scipy import stats

from srai_ppl.execution.seeds import Seed
from srai_ppl.frequentist.hypothesis import tails
from srai_ppl.frequentist.hypothesis.result import NULL_DRAWS, Curve, HypothesisTest

MOST_CELLS = 2000
_MOST_LATTICE_POINTS = 2e8


def larger(above: Any, below: Any, alternative: str) -> Any:
    """D from how far the first distribution function gets above and below the second."""
    sides = {"greater": (above, 0), "less": (below, 0), "two-sided": (above, below)}
    return np.maximum(*sides[alternative])


def outline(ordered: np.ndarray) -> Curve:
    """The empirical distribution function of a sorted sample, at about 2,000 points at most."""
    n = len(ordered)
    ranks = np.append(np.arange(0, n, n // 2000 + 1), n)
    return ordered[np.maximum(ranks - 1, 0)], ranks / n


def two_sample_test(
    x: np.ndarray,
    y: np.ndarray,
    alternative: str,
    resamples: int | None,
    prob: float,
    seed: Seed,
) -> HypothesisTest:
    """Under the null, every split of the pooled values into the two samples is equally likely."""
    x.sort()
    y.sort()
    n, m = len(x), len(y)
    pooled = np.sort(np.concatenate([x, y]), kind="stable")
    run_ends = np.append(pooled[1:] > pooled[:-1], True)
    ranks = np.flatnonzero(run_ends) + 1
    scaled = _scaled_distance(np.searchsorted(x, pooled[run_ends], "right"), ranks, n, alternative)
    statistic, se = float(scaled / (n * m)), None
    null: Any = partial(_null, ranks, n, alternative, NULL_DRAWS, seed)
    notes: tuple[str, ...] = ()
    if min(n, m) * (n + m) <= _MOST_LATTICE_POINTS:
        from srai_ppl.frequentist.hypothesis.lattice import crossing_probability

        upper = np.inf if alternative == "less" else float(scaled)
        lower = -np.inf if alternative == "greater" else -float(scaled)
        pvalue = min(1.0, crossing_probability(n, m, run_ends, lower, upper))
        notes = ("The p-value is exact, given the ties.",) if len(ranks) < n + m else ()
    elif len(ranks) <= MOST_CELLS:
        resamples = resamples or tails.default_resamples(10 * len(ranks))
        null = _null(ranks, n, alternative, resamples, seed)
        pvalue, se = tails.simulated_pvalue(statistic, null)
        notes = (f"The p-value comes from {resamples:,} random splits, given the ties.",)
    else:
        pvalue = float(_large_sample_tail(statistic, n, m, alternative))
        notes = ("The p-value is from the large-sample law. Ties can only make it cautious.",)
    return HypothesisTest(
        method="Two-sample Kolmogorov-Smirnov test",
        statistic=statistic,
        pvalue=pvalue,
        null_distribution=null,
        statistic_name="D",
        alternative=alternative,
        tail="greater",
        prob=prob,
        pvalue_se=se,
        notes=notes,
        curves={"x": outline(x), "other": outline(y)},
    )


def _scaled_distance(from_x: np.ndarray, ranks: np.ndarray, n: int, alternative: str) -> Any:
    """n m D, a whole number, from how many of the lowest `ranks` values are in the first sample."""
    gaps = from_x * ranks[-1] - ranks * n
    return larger(gaps.max(-1), -gaps.min(-1), alternative)


def _large_sample_tail(statistic: float, n: int, m: int, alternative: str) -> float:
    """The one-sample law at the effective size n m/(n + m)."""
    law = stats.kstwo if alternative == "two-sided" else stats.ksone
    return law.sf(statistic, max(1, round(n * m / (n + m))))


def large_sample_null(n: float, alternative: str) -> Any:
    """The limit law of D, shifted by 1/(6n). Drawing from the exact one takes minutes."""
    if alternative == "two-sided":
        return stats.kstwobign(-1 / (6 * n), n**-0.5)
    return stats.rayleigh(-1 / (6 * n), n**-0.5 / 2)


def _null(ranks: np.ndarray, n: int, alternative: str, resamples: int, seed: Seed) -> Any:
    rng, m, runs = np.random.default_rng(seed), ranks[-1] - n, np.diff(ranks, prepend=0)
    if len(ranks) > MOST_CELLS:
        return large_sample_null(n * m / (n + m), alternative)

    def draw(size: int) -> np.ndarray:
        from_x = rng.multivariate_hypergeometric(runs, n, size).cumsum(-1)
        return _scaled_distance(from_x, ranks, n, alternative) / (n * m)

    return tails.in_batches(draw, resamples, len(ranks))
