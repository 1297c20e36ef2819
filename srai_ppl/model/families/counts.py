"""What the families of unbounded counts share."""

from collections.abc import Iterator

import numpy as np
from scipy.special import gammaln

from srai_ppl.alerts import option
from srai_ppl.model.families.base import WHOLE, Family, Rule, other_families
from srai_ppl.model.rows import Rows

LARGEST_MEAN = 1e18  # beyond it a count overflows its integer


class Counts(Family):
    """Counts with log E[y] = η."""

    dtype = np.int64
    roles = ("exposure",)
    ratio_names = {"log": "rate ratio"}

    def support(self, rows: Rows) -> Iterator[Rule]:
        rates = f" For rates, give the counts, and what they are per as {option('exposure')}."
        yield rows.y >= 0, WHOLE, other_families(gaussian="For numbers of either sign")
        yield rows.y % 1 == 0, WHOLE, rates + other_families(gamma="For positive measurements")

    def constants(self, rows: Rows) -> np.ndarray:
        return -gammaln(rows.y + 1)

    def working_data(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        return np.log(rows.y + 0.5) - rows.offset, rows.weights * (rows.y + 0.5)

    def pooled_predictor(self, rows: Rows) -> float:
        top = rows.offset.max()
        exposure = rows.weights @ np.exp(rows.offset - top)
        return float(np.log((rows.weights @ rows.y + 0.5) / exposure) - top)

    def open_ends(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        return rows.y == 0, np.zeros(len(rows.y), dtype=bool)
