"""A density held to a hypothesis: some parameters fixed, others kept within a range."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import qr

from srai_ppl.densities.base import Target
from srai_ppl.model.transforms import Interval
from srai_ppl.numerics.newton import Maximum

type Range = tuple[float, float]  # a point has equal ends

LONG_STEP = 2.0**40  # reads a linear map without losing digits to its origin


@dataclass(frozen=True, eq=False)
class Axis:
    """A parameter as support.constrain(u), where u = row @ point + shift."""

    row: np.ndarray
    shift: float
    support: Interval

    @classmethod
    def of(cls, target: Target, index: int, support: Interval) -> "Axis":
        """The axis that `target.labels()[index]` names."""
        found = target.readable(LONG_STEP * np.eye(target.size + 1, target.size))[:, index]
        return cls((found[:-1] - found[-1]) / LONG_STEP, float(found[-1]), support)

    def at(self, points: np.ndarray) -> np.ndarray:
        return points @ self.row + self.shift

    def ends(self, limits: Range) -> Range:
        """A range of the parameter, as a range of u."""
        inside = np.clip(limits, self.support.lower, self.support.upper)
        with np.errstate(divide="ignore"):
            lower, upper = self.support.unconstrain(inside)
        return float(lower), float(upper)


def stretch(z: np.ndarray, ends: Range, unit: float) -> tuple[np.ndarray, np.ndarray]:
    """Map the real line onto a range. Returns u, and log du/dz."""
    lower, upper = ends
    if math.isfinite(lower) == math.isfinite(upper):
        return Interval(lower, upper).constrain(z), Interval(lower, upper).log_jacobian(z)
    distance = unit * np.exp(z)
    return lower + distance if math.isfinite(lower) else upper - distance, z + math.log(unit)


def _unstretch(u: np.ndarray, ends: Range, unit: float) -> np.ndarray:
    """The inverse. A u outside the range gives a z near the closer end."""
    lower, upper = ends
    margin = min(unit, (upper - lower) / 4)
    inside = np.clip(u, lower + margin, upper - margin)
    if math.isfinite(lower) == math.isfinite(upper):
        return Interval(lower, upper).unconstrain(inside)
    return np.log((inside - lower if math.isfinite(lower) else upper - inside) / unit)


class Region(Target):
    """The joint density within a hypothesis. Its integral is not yet divided by P(hypothesis).

    Each tested parameter replaces one of the base's axes. The untested axes come first, then one
    for each range. `log_own_prior` gives, at points of the base, the fixed parameters' own prior
    density on the natural scale; dividing by it leaves every other prior as it was.
    """

    def __init__(
        self,
        base: Target,
        modes: Sequence[Maximum],
        axes: Mapping[str, Axis],
        hypothesis: Mapping[str, Range],
        log_own_prior: Callable[[np.ndarray], np.ndarray],
    ) -> None:
        self.base, self.modes, self.log_own_prior = base, modes, log_own_prior
        self.axes = [axes[label] for label in hypothesis]
        self.ends = [axes[label].ends(limits) for label, limits in hypothesis.items()]
        self.ranges = [k for k, (lower, upper) in enumerate(self.ends) if lower < upper]
        self.rows = np.array([axis.row for axis in self.axes])
        self.units = np.linalg.norm(self.rows @ modes[0].root, axis=1)
        order = qr(self.rows / self.units[:, None], mode="r", pivoting=True)[1]
        self.replaced, self.kept = order[: len(self.axes)], np.sort(order[len(self.axes) :])
        self.size, self.cost = len(self.kept) + len(self.ranges), base.cost + 3e-7

    @property
    def has_cheap_hessian(self) -> bool:
        return self.base.has_cheap_hessian and super().has_cheap_hessian

    @cached_property
    def _inverse(self) -> np.ndarray:
        return np.linalg.inv(self.rows[:, self.replaced])

    def log_density(self, points: np.ndarray) -> np.ndarray:
        whole = np.zeros((len(points), self.base.size))
        whole[:, self.kept] = points[:, : len(self.kept)]
        total = np.full(len(points), np.linalg.slogdet(self._inverse)[1])
        u = np.tile([lower for lower, _ in self.ends], (len(points), 1))
        for z, k in zip(points.T[len(self.kept) :], self.ranges, strict=True):
            u[:, k], log_slope = stretch(z, self.ends[k], self.units[k])
            total += log_slope
        so_far = np.column_stack([axis.at(whole) for axis in self.axes])
        whole[:, self.replaced] = (u - so_far) @ self._inverse.T
        if fixed := [k for k in range(len(self.axes)) if k not in self.ranges]:
            total -= sum(self.axes[k].support.log_jacobian(u[:, k]) for k in fixed)
            total -= self.log_own_prior(whole)
        return total + self.base.log_density(whole)

    def starts(self) -> np.ndarray:
        points = np.vstack([[mode.point for mode in self.modes], self.base.starts()])
        stretched = [
            _unstretch(self.axes[k].at(points), self.ends[k], self.units[k]) for k in self.ranges
        ]
        return np.column_stack([points[:, self.kept], *stretched])

    def scans(self) -> dict[int, Range]:
        scans = self.base.scans()
        return {place: scans[axis] for place, axis in enumerate(self.kept) if axis in scans}
