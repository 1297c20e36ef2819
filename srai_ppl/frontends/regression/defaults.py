"""Default priors: proper, weakly informative, and unchanged by the data's units and origins.

A coefficient can't exceed sd(η)/sd(x | the other columns), so its prior is 2.5 times that wide.
The plain sd(x) would strangle the large, opposed coefficients of x and x² far from zero.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from srai_ppl.data.factors import Factor
from srai_ppl.model.cells import Cells
from srai_ppl.model.identification import OWN_SHARE
from srai_ppl.model.priors.prior import Prior
from srai_ppl.numerics.qr import triangular_factor

WIDTH = 2.5


@dataclass(frozen=True, eq=False)
class Spread:
    """Where a design's columns lie and how much they vary. Any intercept comes first."""

    triangle: np.ndarray  # the QR factor of the columns, for weights that sum to 1
    has_intercept: bool

    @property
    def means(self) -> np.ndarray:
        return self.triangle[0] / self.triangle[0, 0]

    @property
    def sds(self) -> np.ndarray:
        """About the mean if there is an intercept, and about zero if not."""
        lengths = np.linalg.norm(self.triangle, axis=0)
        sds = np.linalg.norm(self.triangle[int(self.has_intercept) :], axis=0)
        return np.where(sds > OWN_SHARE * lengths, sds, np.where(lengths > 0, lengths, 1))

    @property
    def own_sds(self) -> np.ndarray:
        """What is left of each column after regressing it on the others, if not collinear."""
        lengths = np.linalg.norm(self.triangle, axis=0)
        if (np.abs(self.triangle.diagonal()) <= OWN_SHARE * lengths).any():
            return self.sds
        inverse = solve_triangular(self.triangle, np.eye(len(lengths)), check_finite=False)
        return 1 / np.linalg.norm(inverse, axis=1)


class Defaults:
    """`weight` is the rows' total weight, of whichever kind."""

    def __init__(self, cells: Cells, has_intercept: bool, weight: float) -> None:
        self.family, rows = cells.family, cells.rows
        if self.family.name == "gaussian":
            both = Spread(cells.triangle / np.sqrt(weight), has_intercept)
            self.columns = Spread(both.triangle[:-1, :-1], has_intercept)
            self.centre, self.unit = both.means[-1] if has_intercept else 0, both.sds[-1]
            self.noise = self.unit * np.sqrt(weight / cells.count)
        else:
            shares = rows.weights * rows.trials
            self.columns = Spread(
                triangular_factor([cells.X], shares / shares.sum()), has_intercept
            )
            self.centre = _pooled_predictor(cells)
            self.unit = 1 if has_intercept else max(1, abs(self.centre))

    def coefficients(self) -> list[Prior]:
        """The first, if there is an intercept, is for η at the columns' means."""
        priors = [
            Prior("Normal", mu=0, sigma=WIDTH * self.unit / sd) for sd in self.columns.own_sds
        ]
        if self.columns.has_intercept:
            priors[0] = Prior("Normal", mu=float(self.centre), sigma=WIDTH * self.unit)
        return priors

    def extra(self) -> Prior:
        if self.family.name == "gaussian":
            return Prior("HalfStudentT", nu=4, sigma=self.noise)
        if self.family.name == "ordinal":
            return Prior("Normal", mu=self.centre, sigma=2 * WIDTH)
        return Prior("LogNormal", mu=1, sigma=2)

    def sds(self, factor: Factor, shares: np.ndarray) -> list[Prior]:
        triangle = triangular_factor([factor.Z], shares)
        own = Spread(triangle, factor.terms[0] == "Intercept").own_sds
        unit = self.unit if self.family.name == "gaussian" else 2.0
        return [Prior("HalfStudentT", nu=4, sigma=unit / sd) for sd in own]


def _pooled_predictor(cells: Cells) -> float:
    """The intercept that fits the rows when no column matters, or the centre of the cutpoints."""
    y, trials, offset, weights = cells.rows
    if cells.family.is_count:
        top = offset.max()
        return float(
            np.log((weights @ y + 0.5) / (weights @ (trials * np.exp(offset - top)))) - top
        )
    if cells.family.is_binary:
        pooled = cells.family.quantile((weights @ y + 0.5) / (weights @ trials + 1))
        return float(pooled - np.average(offset, weights=weights * trials))
    return float(np.average(offset, weights=weights))  # where ordinal cutpoints lie
