"""Exact tests of a binomial probability and of a Poisson rate."""

import math
from bisect import bisect_left
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from srai_ppl.data.values import as_counts, as_positive, as_probability, one_of, per_row, require
from srai_ppl.errors import DataError
from srai_ppl.frequentist.hypothesis.result import HypothesisTest, Interval
from srai_ppl.frequentist.hypothesis.tails import TIE, error_rates, frozen, single, tail_pvalue

NOT_DUAL = 'The interval is central, so it can disagree with a two_sided="minlike" p-value.'


def binomial_test(
    k: Any,
    n: Any = None,
    p: float = 0.5,
    *,
    alternative: str = "two-sided",
    two_sided: str = "central",
    prob: float = 0.95,
) -> HypothesisTest:
    """Test exactly that `k` successes in `n` trials have the probability `p`.

    Without `n`, `k` holds outcomes of 0 and 1. The interval is Clopper and Pearson's. A `central`
    two-sided p-value doubles the smaller tail, and rejects exactly when that interval excludes
    `p`. `minlike` sums the outcomes no more probable than `k`, as R and SciPy do.
    """
    below, above = error_rates(alternative, prob)
    pooled = () if n is None else _pooled(np.size(k), "proportion_test(successes, trials)")
    k, n = _totals(k, n)
    p = as_probability(p, "p")
    minlike = _is_minlike(alternative, two_sided)
    tails = partial(binomial_tails, n=n, p=p)
    if minlike:
        pvalue = _minlike(k, n * p, n, tails, lambda count: _binomial_log_mass(count, n, p))
    else:
        pvalue = tail_pvalue(*tails(k), alternative)
    lower, upper = binomial_ends(k, n, below, above)
    return HypothesisTest(
        method=f"Exact binomial test of {k:,} in {n:,}",
        statistic=k,
        pvalue=float(pvalue),
        null_distribution=partial(frozen, "binom", n, p),
        statistic_name="successes",
        alternative=alternative,
        parameter="p",
        null_value=p,
        estimate=k / n,
        interval=Interval(float(lower), float(upper)),
        prob=prob,
        notes=pooled + (NOT_DUAL,) * minlike,
    )


def poisson_test(
    k: Any,
    exposure: Any = 1,
    rate: float = 1,
    *,
    alternative: str = "two-sided",
    two_sided: str = "central",
    prob: float = 0.95,
) -> HypothesisTest:
    """Test exactly that `k` events in `exposure` units of time or space arise at `rate` a unit.

    Several counts, each with its exposure, share one rate and are summed. The interval is
    Garwood's, from gamma quantiles. `two_sided` is as in `binomial_test`.
    """
    below, above = error_rates(alternative, prob)
    counts = as_counts(k, "k")
    exposure = float(per_row(as_positive(exposure, "exposure"), len(counts), "exposure").sum())
    k, rate = int(counts.sum()), single(rate, "rate", as_positive)
    mean = rate * exposure
    minlike = _is_minlike(alternative, two_sided)
    tails = partial(poisson_tails, mean=mean)
    if minlike:
        last = int(10 * mean) + 100
        pvalue = _minlike(k, mean, last, tails, lambda j: j * math.log(mean) - math.lgamma(j + 1))
    else:
        pvalue = tail_pvalue(*tails(k), alternative)
    lower, upper = poisson_ends(k, below, above)
    return HypothesisTest(
        method=f"Exact Poisson test of {k:,} events in an exposure of {exposure:g}",
        statistic=k,
        pvalue=float(pvalue),
        null_distribution=partial(frozen, "poisson", mean),
        statistic_name="events",
        alternative=alternative,
        parameter="rate",
        null_value=rate,
        estimate=k / exposure,
        interval=Interval(float(lower / exposure), float(upper / exposure)),
        prob=prob,
        notes=_pooled(len(counts), "chi_squared_test(k, exposure / sum(exposure))")
        + (NOT_DUAL,) * minlike,
    )


def binomial_tails(k: Any, n: Any, p: float) -> tuple[np.ndarray, np.ndarray]:
    """P(X ≤ k) and P(X ≥ k)."""
    below = np.where(k < n, special.betaincc(k + 1, np.maximum(n - k, 1), p), 1.0)
    return below, np.where(k > 0, special.betainc(np.maximum(k, 1), n - k + 1, p), 1.0)


def poisson_tails(k: Any, mean: Any) -> tuple[np.ndarray, np.ndarray]:
    """P(X ≤ k) and P(X ≥ k)."""
    above = np.where(k > 0, special.gammainc(np.maximum(k, 1), mean), 1.0)
    return special.gammaincc(k + 1, mean), above


def binomial_ends(k: Any, n: Any, below: float, above: float) -> tuple[np.ndarray, np.ndarray]:
    """Clopper and Pearson's interval, whose ends miss with the chances `below` and `above`."""
    lower = np.where(k > 0, special.betaincinv(k, n - k + 1, below), 0)
    return lower, np.where(k < n, special.betainccinv(k + 1, n - k, above), 1)


def poisson_ends(k: Any, below: float, above: float) -> tuple[np.ndarray, np.ndarray]:
    """Garwood's interval for the mean, likewise."""
    return np.where(k > 0, special.gammaincinv(k, below), 0), special.gammainccinv(k + 1, above)


def _totals(k: Any, n: Any) -> tuple[int, int]:
    successes = as_counts(k, "k")
    if n is None:
        require(successes <= 1, successes, "k", "must hold outcomes of 0 and 1 unless n is given")
        return int(successes.sum()), len(successes)
    trials = as_counts(n, "n")
    if len(trials) != len(successes):
        raise DataError(
            f"k has {len(successes)} values and n has {len(trials)}. Give one n for each k, "
            "or outcomes of 0 and 1 without n."
        )
    require(trials > 0, trials, "n", "must be at least 1")
    require(successes <= trials, successes, "k", "must not exceed n")
    return int(successes.sum()), int(trials.sum())


def _pooled(count: int, comparison: str) -> tuple[str, ...]:
    return (f"The {count:,} counts were summed. To compare them, use {comparison}.",) * (count > 1)


def _is_minlike(alternative: str, two_sided: str) -> bool:
    rule = one_of(two_sided, ("central", "minlike"), "two_sided")
    return alternative == "two-sided" and rule == "minlike"


def _binomial_log_mass(k: int, n: int, p: float) -> float:
    return float(k * special.logit(p) - special.betaln(k + 1, n - k + 1))


def _minlike(
    k: int, mean: float, last: int, tails: Callable[[int], Any], log_mass: Callable[[int], float]
) -> float:
    """The tail beyond `k`, plus the far tail from its first outcome no more probable than `k`."""
    if k == mean:
        return 1.0
    near = int(k > mean)
    far_side = range(math.floor(mean), -1, -1) if near else range(math.ceil(mean), last + 1)
    limit = log_mass(k) + 100 * TIE
    first = bisect_left(far_side, True, key=lambda count: log_mass(count) <= limit)
    far_tail = tails(far_side[first])[1 - near] if first < len(far_side) else 0
    return min(1.0, float(tails(k)[near] + far_tail))
