"""More data for a regression: each of some rows observed n times."""

from dataclasses import dataclass

import numpy as np

from srai_ppl.model.families.base import Family
from srai_ppl.model.rows import Rows


@dataclass(frozen=True, eq=False)
class RowExperiment:
    """What an outcome holds is the family's choice, such as each row's total."""

    family: Family
    n: int
    eta: np.ndarray  # (draws, rows)
    rows: Rows
    extra: np.ndarray

    def simulate(self, rng: np.random.Generator) -> np.ndarray:
        """An outcome for each draw."""
        return self.family.draw_study(rng, self.n, self.eta, self.rows, self.extra)

    def log_likelihood(self, outcomes: np.ndarray) -> np.ndarray:
        """Of each outcome under each draw, up to a constant for each outcome."""
        return self.family.study_log_likelihood(outcomes, self.n, self.eta, self.rows, self.extra)
