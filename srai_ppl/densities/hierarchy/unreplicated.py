"""A normal hierarchy with one row in each unit and an unknown sigma.

The data fix only tau² + sigma², which on the two log axes is a narrow ridge with a right-angled
bend. The logs of the total and of the ratio straighten it, with a Jacobian of 1.
"""

import numpy as np

from srai_ppl.densities.base import Values
from srai_ppl.densities.hierarchy.marginal import POSITIVE
from srai_ppl.densities.hierarchy.normal import NormalMarginal
from srai_ppl.densities.units import Units
from srai_ppl.model.priors.prior import Prior

WIDEST_RATIO = 15.0


class UnreplicatedMarginal(NormalMarginal):
    by_total_and_ratio = True

    @staticmethod
    def suits(units: Units, priors: dict[str, Prior]) -> bool:
        return (
            "sigma" in priors
            and len(units.y) == units.count
            and priors["tau"].support == priors["sigma"].support == POSITIVE
        )

    def labels(self) -> list[str]:
        return [*super().labels()[:-2], "log(hypot(tau, sigma))", "log(tau/sigma)"]

    def hyperparameters(self, points: np.ndarray) -> Values:
        total, ratio = points[:, -2:].T
        log_tau = total - np.logaddexp(0, -2 * ratio) / 2
        return super().hyperparameters(np.column_stack([points[:, :-2], log_tau, log_tau - ratio]))

    def from_own_axes(self, points: np.ndarray) -> np.ndarray:
        log_tau, log_sigma = points[:, -2:].T
        total = np.logaddexp(2 * log_tau, 2 * log_sigma) / 2
        return np.column_stack([points[:, :-2], total, log_tau - log_sigma])

    def scans(self) -> dict[int, tuple[float, float]]:
        return super().scans() | {self.size - 1: (-WIDEST_RATIO, WIDEST_RATIO)}
