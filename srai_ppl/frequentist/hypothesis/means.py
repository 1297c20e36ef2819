"""z and t tests of a mean, or of a difference of means."""

import math
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from scipy import special
from scipy.linalg.blas import dnrm2

from srai_ppl.data.values import as_numbers, as_positive
from srai_ppl.errors import DataError, ModelError
from srai_ppl.frequentist.hypothesis.result import HypothesisTest, Interval
from srai_ppl.frequentist.hypothesis.tails import error_rates, frozen, single, tail_pvalue


def z_test(
    x: ArrayLike,
    mu: float = 0,
    sigma: float | None = None,
    *,
    alternative: str = "two-sided",
    prob: float = 0.95,
) -> HypothesisTest:
    """Test that the mean of `x` is `mu`, when one observation's sd is known to be `sigma`.

    z = (x̄ − μ)/(σ/√n) is standard normal under the null.

    Args:
        x: The observations.
        mu: Their mean under the null.
        sigma: The known sd of one observation. It is required.
        alternative: `"two-sided"`, `"less"` or `"greater"`.
        prob: The interval's level, and one minus the test's.

    Returns:
        The test, whose interval holds the values of `mu` that are not rejected.

    Examples:
        >>> import srai_ppl as sp
        >>> round(sp.z_test([11, 14, 12, 15], mu=10, sigma=2).pvalue, 4)
        0.0027
    """
    if sigma is None:
        raise ModelError(
            "z_test needs sigma, the known sd of one observation. If it is unknown, use t_test."
        )
    x = as_numbers(x, "x")
    se = single(sigma, "sigma", as_positive) / math.sqrt(len(x))
    return location_test("z test", "mean", x.mean(), se, math.inf, mu, alternative, prob)


def t_test(
    x: ArrayLike,
    y: ArrayLike | None = None,
    mu: float = 0,
    paired: bool = False,
    equal_var: bool = False,
    *,
    alternative: str = "two-sided",
    prob: float = 0.95,
) -> HypothesisTest:
    """Test that the mean of `x`, or the mean of `x` minus that of `y`, is `mu`.

    t = (estimate − μ)/se. Two samples get Welch's test unless `paired` or `equal_var` is set.

    Args:
        x: The observations.
        y: A second sample, if any.
        mu: The mean, or the difference of means, under the null.
        paired: Whether `x` and `y` are matched by position.
        equal_var: Whether to pool the two variances.
        alternative: `"two-sided"`, `"less"` or `"greater"`.
        prob: The interval's level, and one minus the test's.

    Returns:
        The test, whose interval holds the values of `mu` that are not rejected.

    Examples:
        >>> import srai_ppl as sp
        >>> test = sp.t_test([6, 7, 8], [1, 2, 3])
        >>> test.estimate, round(test.pvalue, 4)
        (5.0, 0.0036)
    """
    x = as_numbers(x, "x")
    if y is None:
        if paired:
            raise ModelError("paired=True needs the second measurement of each pair, as y.")
        method, parameter = "One-sample t test", "mean"
        estimate, se, df = _one_sample(x)
    elif paired:
        method, parameter = "Paired t test", "mean difference"
        estimate, se, df = _paired(x, as_numbers(y, "y"))
    else:
        method, parameter = "Pooled t test" if equal_var else "Welch's t test", "difference"
        estimate, se, df = _two_samples(x, as_numbers(y, "y"), equal_var)
    return location_test(method, parameter, estimate, se, df, mu, alternative, prob)


def _require_two(sample: np.ndarray, name: str) -> None:
    if len(sample) < 2:
        raise DataError(
            f"{name} has one value, but a t test needs at least 2 to estimate a variance. "
            "A mean under the null goes in mu=."
        )


def _paired(x: np.ndarray, y: np.ndarray) -> tuple[float, float, float]:
    if len(x) != len(y):
        raise DataError(f"Paired samples must have one length, but x has {len(x)} and y {len(y)}.")
    _require_two(x, "x")
    rounding = math.ulp(max(x.max(), -x.min(), y.max(), -y.min()))
    x -= y
    if np.ptp(x) <= 2 * rounding:
        raise DataError("x - y is constant, so it has no variance and t is undefined.")
    return _one_sample(x)


def _mean_and_sd(sample: np.ndarray) -> tuple[float, float]:
    """Works in place. A constant sample becomes exact zeros, and BLAS's norm never overflows."""
    origin = float(sample[0])
    sample -= origin
    mean = float(sample.mean())
    sample -= mean
    return origin + mean, dnrm2(sample) / math.sqrt(max(len(sample) - 1, 1))


def _one_sample(x: np.ndarray) -> tuple[float, float, float]:
    _require_two(x, "x")
    mean, sd = _mean_and_sd(x)
    if sd == 0:
        raise DataError("x is constant, so it has no variance and t is undefined.")
    return mean, sd / math.sqrt(len(x)), len(x) - 1


def _two_samples(x: np.ndarray, y: np.ndarray, equal_var: bool) -> tuple[float, float, float]:
    n, m = len(x), len(y)
    if not equal_var or n + m < 3:  # a pooled variance can come from one sample alone
        _require_two(x, "x")
        _require_two(y, "y")
    (mean_x, sd_x), (mean_y, sd_y) = _mean_and_sd(x), _mean_and_sd(y)
    if sd_x == sd_y == 0:
        raise DataError("x and y are both constant, so they have no variance and t is undefined.")
    if equal_var:
        sd = math.hypot(sd_x * math.sqrt(n - 1), sd_y * math.sqrt(m - 1)) / math.sqrt(n + m - 2)
        return mean_x - mean_y, sd * math.sqrt(1 / n + 1 / m), n + m - 2
    se = math.hypot(sd_x / math.sqrt(n), sd_y / math.sqrt(m))
    share_x, share_y = (sd_x / se) ** 2 / n, (sd_y / se) ** 2 / m
    return mean_x - mean_y, se, 1 / (share_x**2 / (n - 1) + share_y**2 / (m - 1))


def location_test(
    method: str,
    parameter: str,
    estimate: float,
    se: float,
    df: float,
    mu: float,
    alternative: str,
    prob: float,
) -> HypothesisTest:
    """(estimate − μ)/se against Student's t, which is the normal when `df` is infinite."""
    rates = error_rates(alternative, prob)
    estimate, mu, normal = float(estimate), single(mu, "mu"), math.isinf(df)
    statistic = (estimate - mu) / se
    areas = special.stdtr(df, statistic), special.stdtr(df, -statistic)
    below, above = (-se * special.stdtrit(df, rate) if rate else math.inf for rate in rates)
    return HypothesisTest(
        method=method,
        statistic=statistic,
        pvalue=float(tail_pvalue(*areas, alternative)),
        null_distribution=partial(frozen, "norm") if normal else partial(frozen, "t", df),
        df=None if normal else df,
        statistic_name="z" if normal else "t",
        alternative=alternative,
        parameter=parameter,
        null_value=mu,
        estimate=estimate,
        se=se,
        interval=Interval(float(estimate - below), float(estimate + above)),
        prob=prob,
    )
