"""Kolmogorov-Smirnov tests that stay valid with ties, discrete laws and fitted parameters."""

import math
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

from srai_ppl.data.values import as_numbers, as_whole, require
from srai_ppl.errors import DataError
from srai_ppl.execution.seeds import Seed
from srai_ppl.frequentist.hypothesis import tails
from srai_ppl.frequentist.hypothesis.cells import cell_probabilities
from srai_ppl.frequentist.hypothesis.laws import (
    FAMILIES,
    Distribution,
    Law,
    Parameters,
    as_law,
    is_law,
    lattice_step,
)
from srai_ppl.frequentist.hypothesis.result import NULL_DRAWS, HypothesisTest
from srai_ppl.frequentist.hypothesis.two_samples import (
    MOST_CELLS,
    large_sample_null,
    larger,
    outline,
    two_sample_test,
)

# Larger samples are simulated at this size and rescaled, which the limit law allows.
_LARGEST_SIMULATED = 500
# Rounding that can add less than this to √n D is ignored, as it is in published values.
_SLIGHT_ROUNDING = 0.1


def ks_test(
    x: ArrayLike,
    other: ArrayLike | str | Distribution,
    *,
    alternative: str = "two-sided",
    trials: int | None = None,
    resolution: float | None = None,
    resamples: int | None = None,
    prob: float = 0.95,
    seed: Seed = 0,
) -> HypothesisTest:
    """Test that `x` has the distribution of `other`, by D = sup |Fₓ − F|.

    Args:
        x: The observations.
        other: A second sample, a frozen SciPy distribution, or the name of a family to fit.
            `"normal"` gives Lilliefors's test.
        alternative: `greater` takes sup (Fₓ − F), which is large when `x` tends to be smaller,
            and `less` the reverse, as in SciPy and R.
        trials: The number of trials in each observation, for the family `"binomial"`.
        resolution: The step to which `x` was rounded, so that the null can be rounded too. By
            default it is read from the ties, where it matters. 0 treats `x` as exact.
        resamples: How often to simulate the null from `seed`, for a law that is fitted, discrete
            or rounded. Otherwise the p-value is exact, given the ties of two samples.
        prob: One minus the test's level.
        seed: For the simulation.

    Returns:
        The test, whose `.curves` holds the two distribution functions.

    Examples:
        >>> import srai_ppl as sp
        >>> test = sp.ks_test([1, 2, 3, 4], [5, 6, 7, 8])
        >>> test.statistic, round(test.pvalue, 4)
        (1.0, 0.0286)
    """
    tails.error_rates(alternative, prob)
    x = as_numbers(x, "x")
    resamples = None if resamples is None else as_whole(resamples, "resamples")
    if not is_law(other):
        return two_sample_test(x, as_numbers(other, "other"), alternative, resamples, prob, seed)
    law = as_law(other, "other", trials)
    parameters, n = law.fit(x, "x"), len(x)
    if n <= len(parameters):
        raise DataError(f"x has {n} values, too few to fit the {law.name} family and test it.")
    x.sort()
    statistic = float(_distance(law, parameters, x, None, alternative))
    step, notes = (0.0, ()) if law.discrete else _rounding(x, law, parameters, resolution)
    null: Any = partial(_continuous_null, n, alternative, seed)
    if law.free or law.discrete or step:
        null = _simulate(law, parameters, x, step, alternative, resamples, seed)
        pvalue, se = tails.simulated_pvalue(statistic, null)
        notes += (f"The p-value comes from {len(null):,} simulated samples.",)
    elif alternative == "two-sided":
        pvalue, se = float(stats.kstwo.sf(statistic, n)), None
    else:
        pvalue, se = float(special.smirnov(n, statistic)), None
    grid = np.linspace(x[0], x[-1], 400)
    curves = {"x": outline(x), "null": (grid, law.call("cdf", grid, parameters))}
    return HypothesisTest(
        method=f"Kolmogorov-Smirnov test of fit to {law.describe(parameters)}",
        statistic=statistic,
        pvalue=pvalue,
        null_distribution=null,
        statistic_name="D",
        alternative=alternative,
        tail="greater",
        prob=prob,
        pvalue_se=se,
        notes=notes,
        curves=curves,
    )


def _distance(
    law: Law, parameters: Parameters, x: np.ndarray, counts: np.ndarray | None, alternative: str
) -> np.ndarray:
    """D for sorted samples along the last axis, or for counts of the sorted values `x`."""
    if counts is None:
        shares: Any = 1 / x.shape[-1]
        reached = np.arange(1, x.shape[-1] + 1) / x.shape[-1]
    else:
        shares = counts / counts.sum(-1, keepdims=True)
        reached = shares.cumsum(-1)
    gap = reached - law.call("cdf", x, parameters)
    jumps = shares - (law.call("pmf", x, parameters) if law.discrete else 0)
    # Just before each value the gap is smaller by the jump there.
    below = jumps - gap.min(-1) if np.ndim(jumps) == 0 else (jumps - gap).max(-1)
    # A simulated sample can be constant, and is then as far from a fitted continuous law as any.
    return np.fmin(larger(gap.max(-1), below, alternative), 1.0)


def _rounding(
    x: np.ndarray, law: Law, parameters: Parameters, resolution: float | None
) -> tuple[float, tuple[str, ...]]:
    """The step to round the null to. A continuous law has no ties, so ties mean rounding."""
    if resolution is not None:
        step = tails.single(resolution, "resolution")
        require(np.array(step >= 0), step, "resolution", "must not be negative")
    else:
        if (x[1:] > x[:-1]).all():
            return 0.0, ()
        distinct = x[np.r_[True, x[1:] > x[:-1]]]
        step = lattice_step(distinct)
        below, above = law.call("cdf", distinct + np.c_[[-step / 2, step / 2]], parameters)
        mass = (above - below).max()
        # Where one value would hold most of the law, the data are categories, not measurements.
        if math.sqrt(len(x)) * mass / 2 < _SLIGHT_ROUNDING or mass > 0.5:
            return 0.0, ("x has ties. If it was rounded, resolution= gives a larger p-value.",)
    return step, (f"The null is rounded to steps of {step:.6g}, like x.",) if step > 0 else ()


def _simulate(
    law: Law,
    parameters: Parameters,
    x: np.ndarray,
    step: float,
    alternative: str,
    resamples: int | None,
    seed: Seed,
) -> np.ndarray:
    n, size = len(x), min(len(x), _LARGEST_SIMULATED)
    if law.discrete or step:
        first, last = law.call("ppf", [0.01 / n, 1 - 0.01 / n], parameters)
        width = (last - first) / (step or 1) + 1
        if width <= (n if n == size else MOST_CELLS):
            ends = np.round((np.array([first, last]) - x[0]) / (step or 1))
            points = (
                x[0] + step * np.arange(ends[0], ends[1] + 1) if step else law.atoms(first, last)
            )
            return _null_of_counts(law, parameters, points, step, n, alternative, resamples, seed)
    resamples = resamples or tails.default_resamples(size if law.pivotal else 10 * size)
    if law.pivotal and not step and isinstance(seed, int):
        draws = _pivotal_null(law.name, size, alternative, resamples, seed)
    else:
        grid = x[0], step * math.sqrt(n / size)
        draws = _null_of_samples(law, parameters, grid, size, alternative, resamples, seed)
    if size == n:
        return draws
    # √n D + 1/(6√n) has nearly the same law for every large n.
    return draws * math.sqrt(size / n) + (1 / math.sqrt(size * n) - 1 / n) / 6


def _continuous_null(n: int, alternative: str, seed: Seed) -> Any:
    if n > _LARGEST_SIMULATED:
        return large_sample_null(n, alternative)
    uniform = as_law(stats.uniform(), "other")
    return _null_of_samples(uniform, (), (0, 0), n, alternative, NULL_DRAWS, seed)


@lru_cache(maxsize=16)
def _pivotal_null(family: str, n: int, alternative: str, resamples: int, seed: int) -> np.ndarray:
    """This null depends on no data, so testing many samples of one size simulates it once."""
    law = FAMILIES[family]
    draws = _null_of_samples(law, (1.0,) * len(law.free), (0, 0), n, alternative, resamples, seed)
    draws.flags.writeable = False
    return draws


def _null_of_samples(
    law: Law,
    parameters: Parameters,
    grid: tuple[float, float],
    n: int,
    alternative: str,
    resamples: int,
    seed: Seed,
) -> np.ndarray:
    rng, (origin, step) = np.random.default_rng(seed), grid

    def draw(size: int) -> np.ndarray:
        x = law.draw(parameters, (size, n), rng).astype(float, copy=False)
        x.sort()
        if step:
            x = _fittable(law, origin + step * np.round((x - origin) / step), step)
        with np.errstate(divide="ignore", invalid="ignore"):
            return _distance(law, law.estimate(x), x, None, alternative)

    return tails.in_batches(draw, resamples, n)


def _null_of_counts(
    law: Law,
    parameters: Parameters,
    points: np.ndarray,
    step: float,
    n: int,
    alternative: str,
    resamples: int | None,
    seed: Seed,
) -> np.ndarray:
    """With few possible values, a sample of any size is one multinomial draw."""
    rng, cuts = np.random.default_rng(seed), (points[1:] + points[:-1]) / 2
    if len(cuts) == 0:
        return np.zeros(resamples or tails.default_resamples(1))
    p = cell_probabilities(law, cuts, parameters)
    if step:
        # Rounding biases the estimates, as in Sheppard's correction. Simulate from unbiased ones.
        points = _fittable(law, points, step)
        biased = law.estimate(points, n * p)
        parameters = tuple(2 * a - b.item() for a, b in zip(parameters, biased, strict=True))
        p = cell_probabilities(law, cuts, parameters)

    def draw(size: int) -> np.ndarray:
        counts = rng.multinomial(n, p, size)
        return _distance(law, law.estimate(points, counts), points, counts, alternative)

    resamples = resamples or tails.default_resamples(len(points) * (30 if law.free else 10))
    return tails.in_batches(draw, resamples, len(points))


def _fittable(law: Law, rounded: np.ndarray, step: float) -> np.ndarray:
    """A family that is fitted to logarithms cannot take a value rounded down to zero."""
    return np.maximum(rounded, step / 4) if law.takes_logs else rounded
