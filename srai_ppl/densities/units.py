"""Rows of data sorted into units, with each unit's sufficient statistics."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln, xlog1py, xlogy

from srai_ppl.densities.base import Layout, Values
from srai_ppl.numerics.constants import LOG_2PI

LARGEST_POISSON_MEAN = 1e18  # NumPy draws no more; the spread is then a billionth of the mean


class NormalSummary(NamedTuple):
    """By unit, with each row weighted by 1/σ² where σ is known, and by 1 where it is not."""

    weights: np.ndarray
    means: np.ndarray
    squares: np.ndarray  # about the unit's mean


@dataclass(frozen=True, eq=False)
class Units:
    """Validated rows. Without `levels`, they all belong to one unit that has no name."""

    family: str
    y: np.ndarray  # a count for each category, in the multinomial family
    codes: np.ndarray
    levels: list[Any] | None
    trials: np.ndarray | None = None
    exposure: np.ndarray | None = None
    sigma: np.ndarray | None = None
    categories: list[Any] | None = None
    row_dim: str = "obs"  # "unit" where each row is its own unit

    @property
    def count(self) -> int:
        return 1 if self.levels is None else len(self.levels)

    @property
    def dims(self) -> tuple[str, ...]:
        """Of a variable that each unit has for itself."""
        return () if self.levels is None else ("unit",)

    def total(self, rows: np.ndarray) -> np.ndarray:
        """Sums by unit."""
        if rows.ndim > 1:
            return np.column_stack([self.total(column) for column in rows.T])
        return np.bincount(self.codes, rows, self.count)

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=self.count).astype(float)

    @cached_property
    def counts(self) -> tuple[np.ndarray, np.ndarray]:
        """Successes and failures, or events and exposure."""
        if self.family == "exponential":
            return self.sizes, self.total(self.y)
        against = self.exposure if self.trials is None else self.trials - self.y
        assert against is not None
        return self.total(self.y), self.total(against)

    @cached_property
    def row_weights(self) -> np.ndarray:
        return np.ones(len(self.y)) if self.sigma is None else self.sigma**-2.0

    @cached_property
    def normal(self) -> NormalSummary:
        # Measuring from one of its own values gives a unit of equal values no spread at all.
        origins = np.empty(self.count)
        origins[self.codes] = self.y
        offsets, weights = self.y - origins[self.codes], self.total(self.row_weights)
        means = self.total(self.row_weights * offsets) / weights
        squares = self.total(self.row_weights * (offsets - means[self.codes]) ** 2)
        return NormalSummary(weights, origins + means, squares)

    @cached_property
    def row_constants(self) -> np.ndarray:
        """The part of each row's log-likelihood that holds no parameter."""
        y = self.y
        if self.family == "normal":
            return (np.log(self.row_weights) - LOG_2PI) / 2
        if self.family == "multinomial":
            return gammaln(y.sum(1) + 1) - gammaln(y + 1).sum(1)
        if self.trials is not None:
            return gammaln(self.trials + 1) - gammaln(y + 1) - gammaln(self.trials - y + 1)
        if self.exposure is not None:
            return xlogy(y, self.exposure) - gammaln(y + 1)
        return np.zeros(len(y))

    def by_row(self, value: np.ndarray) -> np.ndarray:
        """Draws of a variable, by unit or common to all, with an axis for the rows."""
        common = value.ndim == 1 or self.levels is None
        return value[:, None] if common else value[:, self.codes]

    def log_likelihood(self, parameter: np.ndarray, sigma: np.ndarray | None = None) -> np.ndarray:
        """Pointwise, for draws of each unit's probability, rate or mean."""
        y, theta = self.y, self.by_row(parameter)
        if self.family == "normal":
            scale = 1.0 if sigma is None else self.by_row(sigma)
            kernel = -self.row_weights * ((y - theta) / scale) ** 2 / 2 - np.log(scale)
        elif self.family == "multinomial":
            kernel = xlogy(y, theta).sum(-1)
        elif self.trials is not None:
            kernel = xlogy(y, theta) + xlog1py(self.trials - y, -theta)
        elif self.exposure is not None:
            kernel = xlogy(y, theta) - theta * self.exposure
        else:
            kernel = np.log(theta) - theta * y
        return kernel + self.row_constants

    def expectation(self, parameter: np.ndarray) -> np.ndarray:
        """The mean of each row, for draws of the parameter."""
        theta = self.by_row(parameter)
        if self.family == "exponential":
            theta = 1 / theta
        size = self.exposure if self.trials is None else self.trials
        size = np.ones(len(self.codes)) if size is None else size
        return theta * (size[:, None] if self.family == "multinomial" else size)

    def draw(
        self, rng: np.random.Generator, parameter: np.ndarray, sigma: np.ndarray | None = None
    ) -> np.ndarray:
        """A new copy of every row, for each draw of the parameter."""
        if self.trials is not None:
            sample = rng.binomial if self.family == "binomial" else rng.multinomial
            return np.asarray(sample(self.trials.astype(np.int64), self.by_row(parameter)))
        mean = self.expectation(parameter)
        if self.family == "normal":
            scale: Any = self.sigma if sigma is None else self.by_row(sigma)
            return mean + scale * rng.standard_normal(mean.shape)
        if self.family == "exponential":
            return mean * rng.standard_exponential(mean.shape)
        huge = mean > LARGEST_POISSON_MEAN
        counts = rng.poisson(np.where(huge, 0, mean))
        return np.where(huge, mean, counts) if huge.any() else counts

    def constants(self) -> Values:
        """What is known about each row besides y."""
        known = {
            "trials": None if self.trials is None else self.trials.astype(np.int64),
            "exposure": self.exposure,
            "sigma": self.sigma,
            "unit_index": self.codes if self.dims and self.row_dim != "unit" else None,
        }
        return {name: value for name, value in known.items() if value is not None}

    def layout(self, variables: dict[str, tuple[str, ...]]) -> Layout:
        """The names and labels of a fit whose posterior has these variables and dimensions."""
        constants, rows = self.constants(), (self.row_dim,)
        dims = dict.fromkeys(constants, rows) | {"y": (*rows, "category")[: self.y.ndim]}
        coords = {
            self.row_dim: range(len(self.y)),
            "unit": self.levels,
            "category": self.categories,
        }
        continuous = self.family in ("normal", "exponential")
        return Layout(
            dims=dims | variables,
            variables=tuple(variables),
            coords={name: labels for name, labels in coords.items() if labels is not None},
            observed={"y": self.y if continuous else self.y.astype(np.int64)},
            constants=constants,
        )

    def labels(self, name: str) -> list[str]:
        """Of a variable that each unit has for itself."""
        return [name] if self.levels is None else [f"{name}[{level}]" for level in self.levels]

    def category_labels(self, name: str) -> list[list[str]]:
        """Of a variable by category, in a list for each unit."""
        units = [""] if self.levels is None else [f"{level}, " for level in self.levels]
        return [[f"{name}[{unit}{kind}]" for kind in self.categories or ()] for unit in units]


def off_the_ends(draws: np.ndarray, upper: float = np.inf) -> np.ndarray:
    """Move draws that rounded onto 0 or `upper` to the nearest numbers inside, in place."""
    return np.clip(draws, np.finfo(float).tiny, np.nextafter(upper, 0), out=draws)


def log_normal(x: Any, mean: Any, sd: Any) -> np.ndarray:
    return -(((x - mean) / sd) ** 2) / 2 - np.log(sd) - LOG_2PI / 2
