"""The statistics that have names. Each knows a shortcut to its resamples and its jackknife.

Results have a row for each resample, and the columns of a replicate: see `Plan`.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from srai_ppl.execution.progress import Progress
from srai_ppl.frequentist.bootstrap.counts import resampled_moments, resampled_sums
from srai_ppl.frequentist.bootstrap.samples import Sample

# A spread below this share of the second moment is rounding error in a constant resample.
ROUNDING = 1e-13


def _spread(second: np.ndarray, first: np.ndarray) -> np.ndarray:
    spread = second - first**2
    return np.where(spread > ROUNDING * second, spread, 0)


def _mean(n: np.ndarray, m: np.ndarray) -> list[np.ndarray]:
    return [m[0], np.sqrt(_spread(m[1], m[0]) / (n - 1))]


def _variance(n: np.ndarray, m: np.ndarray) -> list[np.ndarray]:
    second = _spread(m[1], m[0])
    fourth = m[3] - 4 * m[0] * m[2] + 6 * m[0] ** 2 * m[1] - 3 * m[0] ** 4
    error = np.sqrt(np.maximum(fourth - second**2 * (n - 3) / (n - 1), 0) / n) * (second > 0)
    return [second * n / (n - 1), error * n / (n - 1)]


def _sd(n: np.ndarray, m: np.ndarray) -> list[np.ndarray]:
    variance, error = _variance(n, m)
    return [np.sqrt(variance), error / (2 * np.sqrt(np.where(variance > 0, variance, 1)))]


def _correlation(n: np.ndarray, m: np.ndarray) -> list[np.ndarray]:
    scale = np.sqrt(_spread(m[2], m[0]) * _spread(m[3], m[1]))
    return [np.clip((m[4] - m[0] * m[1]) / np.where(scale > 0, scale, np.nan), -1, 1)]


def _slope(n: np.ndarray, m: np.ndarray) -> list[np.ndarray]:
    spread = _spread(m[2], m[0])
    return [(m[4] - m[0] * m[1]) / np.where(spread > 0, spread, np.nan)]


class Formula(NamedTuple):
    """A statistic as a function of n and of the means of products of the columns."""

    products: tuple[tuple[int, ...], ...]  # the columns that each product multiplies
    finish: Callable[[np.ndarray, np.ndarray], list[np.ndarray]]
    unit: tuple[int, ...]  # the power of each column's unit in the result's


_POWERS = ((0,), (0, 0), (0, 0, 0), (0, 0, 0, 0))
_PAIRS = ((0,), (1,), (0, 0), (1, 1), (0, 1))
FORMULAS = {
    "mean": Formula(_POWERS[:2], _mean, (1,)),
    "variance": Formula(_POWERS, _variance, (2,)),
    "sd": Formula(_POWERS, _sd, (1,)),
    "correlation": Formula(_PAIRS, _correlation, (0, 0)),
    "slope": Formula(_PAIRS, _slope, (-1, 1)),
}


class Moments:
    """A statistic made of sums, over values that are centred and scaled to keep their digits."""

    def __init__(self, name: str, sample: Sample) -> None:
        self.formula, self.sample = FORMULAS[name], sample
        self.studentized = len(self.formula.unit) == 1 and sample.starts is None
        self.has_shortcuts = True
        columns = sample.rows.reshape(len(sample.rows), -1)
        self.centre = np.median(columns, axis=0)
        self.scale = np.ldexp(1.0, np.frexp(np.abs(columns - self.centre).max(axis=0))[1])
        self.origin = self.centre[0] if name == "mean" else 0.0

    def of(self, resamples: np.ndarray) -> np.ndarray:
        sums = [product.sum(axis=1) for product in self._products(resamples)]
        return self._finish(np.array(resamples.shape[1]), np.array(sums))

    def resampled(self, rng: np.random.Generator, count: int, progress: Progress) -> np.ndarray:
        features = self._features
        if self.formula.finish is _mean and self.sample.starts is None:
            sums = resampled_moments(rng, count, features[:, 0].copy())
        else:
            sums = resampled_sums(rng, count, len(features), lambda a, b: features[a:b], progress)
        return self._from_sums(sums, len(features))

    def left_out(self) -> np.ndarray:
        return self._from_sums(self._features.sum(axis=0) - self._features, self.sample.units - 1)

    @cached_property
    def _features(self) -> np.ndarray:
        """Each unit's products. A cluster's are summed, and its size comes last."""
        products = [product[0] for product in self._products(self.sample.rows[None])]
        if self.sample.starts is None:
            return np.column_stack(products)
        with_size = np.column_stack([*products, np.ones(len(self.sample.rows))])
        return np.add.reduceat(with_size, self.sample.starts[:-1])

    def _products(self, resamples: np.ndarray) -> list[np.ndarray]:
        scaled = (resamples.reshape(*resamples.shape[:2], -1) - self.centre) / self.scale
        made: dict[tuple[int, ...], np.ndarray] = {(): np.ones(1)}
        for columns in self.formula.products:
            made[columns] = made[columns[:-1]] * scaled[..., columns[-1]]
        return [made[columns] for columns in self.formula.products]

    def _from_sums(self, sums: np.ndarray, units: int) -> np.ndarray:
        return self._finish(np.array(units) if self.sample.starts is None else sums[:, -1], sums.T)

    def _finish(self, n: np.ndarray, sums: np.ndarray) -> np.ndarray:
        results = np.column_stack(self.formula.finish(n, sums / n)[: 1 + self.studentized])
        results *= np.prod(self.scale ** np.array(self.formula.unit))
        results[:, 0] += self.origin
        return results


class Quantiles:
    """Sample quantiles, interpolated as NumPy and R do by default."""

    studentized = False

    def __init__(self, levels: np.ndarray, sample: Sample) -> None:
        self.levels, self.ordered = levels, np.sort(sample.rows)
        self.has_shortcuts = sample.starts is None

    def of(self, resamples: np.ndarray) -> np.ndarray:
        ranks, share = self._ranks(resamples.shape[1])
        return _between(np.sort(resamples, axis=1)[:, ranks], share)

    def resampled(self, rng: np.random.Generator, count: int, progress: Progress) -> np.ndarray:
        """The order statistics of n uniforms have Dirichlet gaps, and name the resample's own.

        So a resample costs the same for any n.
        """
        n = len(self.ordered)
        ranks, share = self._ranks(n)
        needed, place = np.unique(ranks, return_inverse=True)
        gaps = rng.dirichlet(np.diff(needed, prepend=-1, append=n), size=count)
        positions = np.minimum((n * np.cumsum(gaps, axis=1)).astype(int), n - 1)
        return _between(self.ordered[positions[:, place]], share)

    def left_out(self) -> np.ndarray:
        ranks, share = self._ranks(len(self.ordered) - 1)
        omitted = np.arange(len(self.ordered))[:, None, None]
        return _between(self.ordered[ranks + (ranks >= omitted)], share)

    def _ranks(self, n: int) -> tuple[np.ndarray, np.ndarray]:
        """The two ranks on either side of each quantile, and how far between them it lies."""
        below, share = np.divmod(self.levels * (n - 1), 1)
        return np.minimum(below.astype(int) + np.array([[0], [1]]), n - 1), share


def _between(ends: np.ndarray, share: np.ndarray) -> np.ndarray:
    return ends[:, 0] + share * (ends[:, 1] - ends[:, 0])
