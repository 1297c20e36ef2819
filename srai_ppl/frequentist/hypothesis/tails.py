"""What the tests share: alternatives, tail areas and simulated null distributions."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import ndtr

from srai_ppl.data.values import as_numbers, as_probability, one_of
from srai_ppl.errors import DataError

ALTERNATIVES = ("two-sided", "less", "greater")
# Two statistics or probabilities this close, relatively, differ by rounding alone.
TIE = 1e-9
# Below this expected count in a cell, large-sample null distributions lose their level.
THIN = 5.0
BATCH_VALUES = 100_000


def error_rates(alternative: str, prob: float) -> tuple[float, float]:
    """The chances that an interval's lower and upper ends miss. Zero leaves that end open."""
    one_of(alternative, ALTERNATIVES, "alternative")
    alpha = 1 - as_probability(prob, "prob")
    rates = {"two-sided": (alpha / 2, alpha / 2), "greater": (alpha, 0.0), "less": (0.0, alpha)}
    return rates[alternative]


def tail_pvalue(below: Any, above: Any, alternative: str) -> Any:
    """The p-value from P(T ≤ t) and P(T ≥ t). Two-sided, it doubles the smaller."""
    if alternative == "two-sided":
        return np.minimum(1.0, 2 * np.minimum(below, above))
    return below if alternative == "less" else above


def normal_tails(z: Any) -> tuple[Any, Any]:
    return ndtr(z), ndtr(-z)


def single(value: Any, name: str, read: Callable[[Any, str], np.ndarray] = as_numbers) -> float:
    """One number that passes `read`."""
    numbers = read(value, name)
    if len(numbers) != 1:
        raise DataError(f"{name} must be one number, but has {len(numbers)}.")
    return float(numbers[0])


def frozen(name: str, *arguments: float) -> Any:
    """A SciPy distribution. Making one takes longer than most tests, so results defer this call."""
    from scipy import stats

    return getattr(stats, name)(*arguments)


def default_resamples(width: int) -> int:
    """As many simulations of `width` values each as take a fraction of a second."""
    return min(max(5_000_000 // width, 10_000), 100_000) - 1


def in_batches(draw: Callable[[int], np.ndarray], resamples: int, width: int) -> np.ndarray:
    """`resamples` statistics from `draw(size)`, in bounded memory."""
    size = max(1, BATCH_VALUES // width)
    return np.concatenate([draw(min(size, left)) for left in range(resamples, 0, -size)])


def simulated_pvalue(statistic: float, draws: np.ndarray) -> tuple[float, float]:
    """The upper tail's share and its standard error. Counting the data in keeps the level."""
    pvalue = float(1 + np.count_nonzero(draws >= statistic * (1 - TIE))) / (len(draws) + 1)
    return pvalue, math.sqrt(pvalue * (1 - pvalue) / len(draws))
