"""Axes on which NUTS sees group effects follow the coefficients that they vary.

With many rows a group, an intercept and its effects lie on a ridge that a diagonal metric can't
follow. A linear change of axes straightens it, and leaves the posterior as it is.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from srai_ppl.densities.pymc.adapter import PyMCDensity

LEAST_INFLATION = 2.5  # of a coefficient's width by the ridge, for the change to pay


@dataclass(frozen=True)
class Shear:
    """x = y off the `axes`, plus columns @ y[axes] everywhere."""

    axes: np.ndarray
    columns: np.ndarray

    @classmethod
    def at(cls, form: "PyMCDensity", point: np.ndarray) -> "Shear":
        """From the curvature at the scales of this point. It is the identity without a ridge."""
        from srai_ppl.densities.pymc.landscape import profile_of

        profile = profile_of(form)
        if profile and len(profile.apart):
            top = profile.given_scales(point, None, tolerance=0.5)
            if top and (top.sds > LEAST_INFLATION * top.widths)[profile.joint].any():
                return cls(profile.joint, top.columns)
        return cls(np.zeros(0, np.int64), np.zeros((form.size, 0)))

    def to_model(self, sheared: np.ndarray) -> np.ndarray:
        points = sheared.copy()
        points[:, self.axes] = 0
        return points + sheared[:, self.axes] @ self.columns.T

    def from_model(self, point: np.ndarray) -> np.ndarray:
        leading = np.linalg.solve(self.columns[self.axes], point[self.axes])
        sheared = point - self.columns @ leading
        sheared[self.axes] = leading
        return sheared
