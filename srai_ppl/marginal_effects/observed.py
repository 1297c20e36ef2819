"""The data that a plot of means shows."""

from typing import NamedTuple

import numpy as np
import pandas as pd


class Observed(NamedTuple):
    """The fitted rows, to draw behind the means."""

    columns: pd.DataFrame
    response: np.ndarray  # (rows, categories or 1), on the scale of the means
    weights: np.ndarray
    is_binary: bool  # single zeros and ones say little, so they are drawn as shares
