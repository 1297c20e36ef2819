"""Exact tests of a binomial probability and of a Poisson rate."""

import math
from bisect import bisect_left
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from srai_ppl.data.values import as_counts, as_positive, as_probability, one_of, per_row, require
from srai_ppl.errors import DataError
from srai_ppl.frequentist.hypothesis.result import HypothesisTest, Interval
from srai_ppl.frequentist.hypothesis.tails import TIE, error_rates, frozen, single, tail_pvalue

NOT_DUAL = 'The interval is central, so it can disagree with a two_sided="minlike" p-value.'


def binomial_test(
    k: ArrayLike,
    n: ArrayLike | None = None,
    p: float = 0.5,
    *,
    alternative: str = "two-sided",
    two_sided: str = "central",
    prob: float = 0.95,
) -> HypothesisTest:
    """Test exactly that `k` successes in `n` trials have the probability `p`.

    Args:
        k: The number of successes, or without `n` outcomes of 0 and 1. Several are summed.
        n: The number of trials for each `k`.
        p: The probability under the null, from 0 to 1.
        alternative: `"two-sided"`, `"less"` or `"greater"`.
        two_sided: `"central"` doubles the smaller tail, and rejects exactly when the interval
            excludes the null. `"minlike"` sums the outcomes no more probable than `k`, as R does.
        prob: The interval's level, and one minus the test's.

    Returns:
        The test, with Clopper and Pearson's interval.

    Examples:
        >>> import srai_ppl as sp
        >>> round(sp.binomial_test(9, 10).pvalue, 4)
        0.0215
    """
    below, above = error_rates(alternative, prob)
    summed = 1 if n is None else np.size(k)
    k, n = _totals(k, n)
    p = float(p) if np.isscalar(p) and p in (0, 1) else as_probability(p, "p")  # type: ignore[arg-type]
    minlike = _is_minlike(alternative, two_sided)
    tails = partial(binomial_tails, n=n, p=p)
    if minlike and 0 < p < 1:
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
        notes=_notes(summed, "proportion_test(successes, trials)", minlike),
    )


def poisson_test(
    k: ArrayLike,
    exposure: ArrayLike = 1,
    rate: float = 1,
    *,
    alternative: str = "two-sided",
    two_sided: str = "central",
    prob: float = 0.95,
) -> HypothesisTest:
    """Test exactly that `k` events in `exposure` units of time or space arise at `rate` a unit.

    Args:
        k: The number of events. Several counts share one rate, and are summed.
        exposure: One for all counts, or one for each.
        rate: The rate under the null, from 0 up.
        alternative: `"two-sided"`, `"less"` or `"greater"`.
        two_sided: `"central"` doubles the smaller tail, and rejects exactly when the interval
            excludes the null. `"minlike"` sums the outcomes no more probable than `k`, as R does.
        prob: The interval's level, and one minus the test's.

    Returns:
        The test, with Garwood's interval from gamma quantiles.

    Examples:
        >>> import srai_ppl as sp
        >>> round(sp.poisson_test(10, exposure=2, rate=2).pvalue, 4)
        0.0163
    """
    below, above = error_rates(alternative, prob)
    counts = as_counts(k, "k")
    exposure = float(per_row(as_positive(exposure, "exposure"), len(counts), "exposure").sum())
    k, rate = int(counts.sum()), single(rate, "rate")
    require(np.array(rate >= 0), rate, "rate", "must not be negative")
    mean = rate * exposure
    minlike = _is_minlike(alternative, two_sided)
    tails = partial(poisson_tails, mean=mean)
    if minlike and mean > 0:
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
        notes=_notes(len(counts), "chi_squared_test(k, exposure / sum(exposure))", minlike),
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


def _notes(summed: int, comparison: str, minlike: bool) -> tuple[str, ...]:
    notes = [NOT_DUAL] if minlike else []
    if summed > 1:
        notes.insert(0, f"The {summed:,} counts were summed. To compare them, use {comparison}.")
    return tuple(notes)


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
