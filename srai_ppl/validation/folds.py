"""Folds: the sets of observations that cross-validation leaves out, one set at a time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False)
class Folds:
    """Some rows, sorted by the fold that each is in.

    Attributes:
        rows: Their positions among the fitted rows.
        codes: Each one's fold, counted from 0.
        removed: How many of each row's observations leave with its fold. A row with a frequency
            weight loses only one when observations are left out singly.
    """

    rows: np.ndarray
    codes: np.ndarray
    removed: np.ndarray

    @classmethod
    def singly(cls, count: int) -> "Folds":
        return cls(np.arange(count), np.arange(count), np.ones(count))

    @classmethod
    def of_groups(cls, codes: np.ndarray, weights: np.ndarray) -> "Folds":
        rows = np.argsort(codes, kind="stable")
        return cls(rows, codes[rows], weights[rows])

    def __len__(self) -> int:
        return int(self.codes[-1]) + 1

    def take(self, chosen: np.ndarray) -> "Folds":
        """The folds with these codes, which rise."""
        kept = np.isin(self.codes, chosen)
        return Folds(self.rows[kept], np.searchsorted(chosen, self.codes[kept]), self.removed[kept])

    def total(self, by_row: np.ndarray) -> np.ndarray:
        """Each fold's sum over its observations, from an array whose last axis is `rows`."""
        if len(self) == len(self.rows):
            return by_row * self.removed
        return by_row @ self._membership

    def remaining(self, weights: np.ndarray) -> np.ndarray:
        """The frequency of every fitted row, once these folds have left."""
        return weights - np.bincount(self.rows, self.removed, len(weights))

    @cached_property
    def _membership(self) -> csr_array:
        return csr_array((self.removed, (np.arange(len(self.rows)), self.codes)))
