"""What a likelihood needs to know of each row, besides its linear predictor."""

from typing import Any, NamedTuple

import numpy as np

# The columns of `Rows.bounds`. The response lies between the first two, which are equal unless it
# is censored, and would not have been recorded outside the last two.
LOWER, UPPER, FLOOR, CEILING = range(4)


class Rows(NamedTuple):
    """An array for each column. A column that the family has no use for holds ones."""

    y: np.ndarray
    trials: np.ndarray  # of which y counts the successes
    precision: np.ndarray  # the row's variance is σ² over it
    offset: np.ndarray
    weights: np.ndarray  # how many times the row counts
    bounds: np.ndarray  # shaped (rows, 4) if the response is censored or truncated, else (rows, 0)

    @classmethod
    def of(cls, y: np.ndarray, count: int | None = None, **columns: np.ndarray) -> "Rows":
        """Plain rows, but for the columns given. Rows to predict have a `count` and an empty y."""
        ones = np.ones(len(y) if count is None else count)
        offset, bounds = np.zeros(len(ones)), np.empty((len(ones), 0))
        return cls(y, ones, ones, offset, ones, bounds)._replace(**columns)

    @property
    def sizes(self) -> np.ndarray:
        """How many plain observations each row is worth."""
        return self.weights * self.trials * self.precision

    def take(self, index: np.ndarray | slice) -> "Rows":
        return Rows(*(column[index] for column in self))


class Observation(NamedTuple):
    """One row, as a family's log-likelihood sees it."""

    y: float
    trials: float
    precision: float
    bounds: Any  # a pointer to its four, which costs a family without any nothing
