"""What a likelihood needs to know of each row, besides its linear predictor."""

from typing import NamedTuple

import numpy as np


class Rows(NamedTuple):
    y: np.ndarray
    trials: np.ndarray  # for a Gaussian row its precision weight; for a Poisson cell its row count
    offset: np.ndarray
    weights: np.ndarray  # how many times the row counts

    def take(self, index: np.ndarray | slice) -> "Rows":
        return Rows(*(column[index] for column in self))
