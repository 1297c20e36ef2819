"""The data that a plot of means shows."""

from typing import NamedTuple

import numpy as np
import pandas as pd


class Observed(NamedTuple):
    """The fitted rows, to draw behind the means."""

    columns: pd.DataFrame  # those of `at` and `by`
    response: np.ndarray  # (rows, categories or 1), on the scale of the means
    weights: np.ndarray
    censored: np.ndarray  # where the response is only a bound
    precisions: np.ndarray  # of each response, relative to the others
    is_binary: bool  # single zeros and ones say little, so they are drawn as shares

    def take(self, rows: np.ndarray) -> "Observed":
        arrays = self.response[rows], self.weights[rows], self.censored[rows], self.precisions[rows]
        return Observed(self.columns.iloc[rows], *arrays, self.is_binary)

    @property
    def varies_in_precision(self) -> bool:
        return len(np.unique(self.precisions)) > 1

    def shares(self, x: np.ndarray, category: int, most: int) -> tuple[np.ndarray, np.ndarray]:
        """The mean x and response at each value of x, or in bins of equal weight if it has many."""
        edges, weights = np.unique(x), self.weights
        if len(edges) > most:
            count = int(np.clip(np.sqrt(len(x)) / 1.5, 3, most))
            edges = np.quantile(x, np.arange(count) / count, weights=weights, method="inverted_cdf")
        bins = np.unique(np.searchsorted(edges, x, side="right"), return_inverse=True)[1]
        totals, y = np.bincount(bins, weights), self.response[:, category]
        return np.bincount(bins, weights * x) / totals, np.bincount(bins, weights * y) / totals
