"""Tests of proportions: the score test, and Fisher's exact test where counts are small."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, special, stats

from srai_ppl.data.values import (
    as_counts,
    as_probability,
    one_of,
    per_row,
    require,
    require_one_order,
)
from srai_ppl.errors import ModelError
from srai_ppl.execution.seeds import Seed
from srai_ppl.frequentist.hypothesis.chi_squared import chi_squared_test
from srai_ppl.frequentist.hypothesis.counts import binomial_test
from srai_ppl.frequentist.hypothesis.result import HypothesisTest, Interval
from srai_ppl.frequentist.hypothesis.tails import (
    THIN,
    error_rates,
    frozen,
    normal_tails,
    tail_pvalue,
)

# Roots are found to a relative accuracy, since rare events have tiny differences.
_root = partial(optimize.brentq, xtol=1e-300, rtol=1e-11, maxiter=2000)


def proportion_test(
    successes: ArrayLike,
    trials: ArrayLike,
    p: float | None = None,
    *,
    alternative: str = "two-sided",
    method: str = "auto",
    prob: float = 0.95,
    seed: Seed = 0,
) -> HypothesisTest:
    """Test that two groups have one probability of success. The estimate is first minus second.

    One group is tested against `p` by `binomial_test`, or with `score` by Wilson's test. Three or
    more get the chi-squared test of homogeneity.

    Args:
        successes: A count for each group.
        trials: One for all groups, or one for each.
        p: A single group's probability under the null, by default 0.5.
        alternative: `"two-sided"`, `"less"` or `"greater"`.
        method: `"score"` is the pooled z = (p̂₁ − p̂₂)/√(p̂(1 − p̂)(1/n₁ + 1/n₂)), and `"exact"`
            Fisher's central test. `"auto"` is exact when an expected count is under 5.
        prob: The interval's level, and one minus the test's.
        seed: For a chi-squared test that simulates.

    Returns:
        The test, with the interval that inverts it: Mee's if `score`, and the melded if `exact`.

    Examples:
        >>> import srai_ppl as sp
        >>> round(sp.proportion_test([56, 48], [70, 80]).pvalue, 3)
        0.008
    """
    error_rates(alternative, prob)
    one_of(method, ("auto", "score", "exact"), "method")
    require_one_order({"successes": successes, "trials": trials})
    k = as_counts(successes, "successes")
    n = per_row(as_counts(trials, "trials"), len(k), "trials")
    require(n > 0, n, "trials", "must be at least 1")
    require(k <= n, k, "successes", "must not exceed trials")
    if len(k) == 1:
        p = 0.5 if p is None else as_probability(p, "p")
        test = _wilson_test if method == "score" else binomial_test
        return test(k[0], n[0], p, alternative=alternative, prob=prob)
    if p is not None:
        raise ModelError(f"p is the null value for one group, but there are {len(k)}. Omit it.")
    if len(k) > 2:
        if alternative != "two-sided":
            raise ModelError(f"{len(k)} groups have no direction. Omit alternative=.")
        simulate = {"auto": None, "score": False, "exact": True}[method]
        result = chi_squared_test(np.c_[k, n - k], simulate=simulate, prob=prob, seed=seed)
        return replace(result, method=f"Chi-squared test that {len(k)} proportions are equal")
    return _of_two(int(k[0]), int(n[0]), int(k[1]), int(n[1]), method, alternative, prob)


def _of_two(
    k1: int, n1: int, k2: int, n2: int, method: str, alternative: str, prob: float
) -> HypothesisTest:
    counts = k1, n1, k2, n2
    if exact := method == "exact" or (method == "auto" and is_thin(*counts)):
        statistic: float = k1
        areas, null = fisher_tails(*counts), partial(frozen, "hypergeom", n1 + n2, k1 + k2, n1)
    else:
        statistic = float(pooled_z(*counts))
        areas, null = normal_tails(statistic), partial(frozen, "norm")
    end = _melded_lower_end if exact else _score_lower_end
    return HypothesisTest(
        method=f"{'Fisher’s exact' if exact else 'Score'} test of two proportions",
        statistic=statistic,
        pvalue=float(tail_pvalue(*areas, alternative)),
        null_distribution=null,
        statistic_name="successes in the first group" if exact else "z",
        alternative=alternative,
        parameter="difference",
        null_value=0.0,
        estimate=k1 / n1 - k2 / n2,
        interval=partial(_interval, end, counts, *error_rates(alternative, prob)),
        prob=prob,
    )


def is_thin(k1: Any, n1: Any, k2: Any, n2: Any) -> Any:
    """Whether a cell of the two-by-two table expects too few for the score test."""
    least = THIN * (n1 + n2) / np.minimum(n1, n2)
    return (k1 + k2 < least) | (n1 + n2 - k1 - k2 < least)


def pooled_z(k1: Any, n1: Any, k2: Any, n2: Any) -> Any:
    """The score statistic, which is 0 when every trial has the same outcome."""
    pooled = (k1 + k2) / (n1 + n2)
    variance = pooled * (1 - pooled) * (1 / n1 + 1 / n2)
    return (k1 / n1 - k2 / n2) / (variance + (variance == 0)) ** 0.5


def fisher_tails(k1: Any, n1: Any, k2: Any, n2: Any) -> tuple[Any, Any]:
    margins = n1 + n2, k1 + k2, n1
    return stats.hypergeom.cdf(k1, *margins), stats.hypergeom.sf(k1 - 1, *margins)


def _interval(
    lower_end: Callable[..., float], counts: tuple[int, ...], below: float, above: float
) -> Interval:
    """The upper end is minus the lower end for the groups in the other order."""
    lower = lower_end(*counts, below) if below else -1.0
    return Interval(lower, -lower_end(*counts[2:], *counts[:2], above) if above else 1.0)


def _score_lower_end(k1: int, n1: int, k2: int, n2: int, rate: float) -> float:
    """The difference δ at which z(δ), with the variance of the fit under δ, is critical."""
    estimate, critical = k1 / n1 - k2 / n2, -special.ndtri(rate)

    def excess(difference: float) -> float:
        p2 = _restricted_second(k1, n1, k2, n2, difference)
        p1 = p2 + difference
        se = math.sqrt(max(p1 * (1 - p1) / n1 + p2 * (1 - p2) / n2, 0))
        # The angle of z stays finite where the variance vanishes.
        return math.atan2(estimate - difference, se) - math.atan(critical)

    return -1.0 if excess(-1) <= 0 else 1.0 if excess(1) >= 0 else float(_root(excess, -1, 1))


def _restricted_second(k1: int, n1: int, k2: int, n2: int, difference: float) -> float:
    """The maximum-likelihood p₂ given p₁ − p₂."""

    def score(p2: float) -> float:
        p1 = p2 + difference
        terms = (k1, p1), (k1 - n1, 1 - p1), (k2, p2), (k2 - n2, 1 - p2)
        return math.atan(sum(count / max(p, 1e-200) for count, p in terms) / (n1 + n2))

    low, high = max(0.0, -difference), min(1.0, 1 - difference)
    return low if score(low) <= 0 else high if score(high) >= 0 else _root(score, low, high)


def _melded_lower_end(k1: int, n1: int, k2: int, n2: int, rate: float) -> float:
    """The `rate` quantile of L − U, for L ~ Beta(k₁, n₁ − k₁ + 1) and U ~ Beta(k₂ + 1, n₂ − k₂).

    P(L − U ≤ 0) is Fisher's one-sided p-value (Fay, Proschan and Brittain, 2015).
    """
    low, high = (k1, n1 - k1 + 1), (k2 + 1, n2 - k2)
    if k1 == 0:
        return -1.0 if k2 == n2 else -float(special.betainccinv(*high, rate))
    if k2 == n2:
        return float(special.betaincinv(*low, rate)) - 1
    # L − U = (1 − U) − (1 − L), so the narrower of the two can be the one integrated over.
    if _beta_variance(*low) < _beta_variance(*high):
        low, high = high[::-1], low[::-1]
    first, last = special.betaincinv(*high, 1e-15), special.betainccinv(*high, 1e-15)
    nodes, weights = special.roots_legendre(64)

    def excess(difference: float) -> float:
        # Outside this range P(L ≤ U + δ) is 0 or 1, and inside it is smooth.
        start, stop = np.clip([-difference, 1 - difference], first, last)
        u = start + (stop - start) * (nodes + 1) / 2
        log_density = special.xlogy(high[0] - 1, u) + special.xlog1py(high[1] - 1, -u)
        density = np.exp(log_density - special.betaln(*high))
        inside = weights @ (density * special.betainc(*low, np.clip(u + difference, 0, 1)))
        return float(inside * (stop - start) / 2 + special.betaincc(*high, stop) - rate)

    return float(_root(excess, -1, 1))


def _beta_variance(a: float, b: float) -> float:
    return a * b / ((a + b) ** 2 * (a + b + 1))


def _wilson_test(k: float, n: float, p: float, *, alternative: str, prob: float) -> HypothesisTest:
    def end(z: float) -> float:
        return float((k + z * z / 2 + z * math.sqrt(k * (n - k) / n + z * z / 4)) / (n + z * z))

    below, above = error_rates(alternative, prob)
    statistic = float(k - n * p) / math.sqrt(n * p * (1 - p))
    return HypothesisTest(
        method="Score test of a proportion",
        statistic=statistic,
        pvalue=float(tail_pvalue(*normal_tails(statistic), alternative)),
        null_distribution=partial(frozen, "norm"),
        statistic_name="z",
        alternative=alternative,
        parameter="p",
        null_value=p,
        estimate=float(k / n),
        interval=Interval(
            end(special.ndtri(below)) if below else 0.0,
            end(-special.ndtri(above)) if above else 1.0,
        ),
        prob=prob,
    )
