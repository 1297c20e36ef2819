"""What the families share whose response is η plus noise in the response's own units."""

import numpy as np

from srai_ppl.model.families.base import Family, spread_about
from srai_ppl.model.rows import Rows


class Location(Family):
    def working_data(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        return rows.y - rows.offset, rows.sizes

    def unit(self, residual_sd: float) -> float:
        return residual_sd or 1e-8

    def large_effect(self, rows: Rows) -> float:
        return spread_about(rows.y - rows.offset, self.pooled_predictor(rows), rows.sizes)
