"""A model that differs from another only by a prior that the fast engines don't know.

The other has a wider prior in its place, the *stand-in*. Its posterior makes the proposals, and the
ratio of the two priors enters each Metropolis-Hastings decision, so the chain is exact.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from srai_ppl.densities.base import Collapsed, Density, Geometry, Mode, Stats, Target, Values
from srai_ppl.errors import NotApplicable

type LogRatio = Callable[[Values], np.ndarray]  # of the true prior to the stand-in


class Reweighted(Density):
    """Only independent proposals can sample it."""

    differentiable = False

    def __init__(self, inner: Density, log_ratio: LogRatio) -> None:
        self.inner, self.log_ratio = inner, log_ratio
        self.size, self.cost, self.layout = inner.size, inner.cost, inner.layout

    @property
    def may_be_constant(self) -> tuple[str, ...]:
        return self.inner.may_be_constant

    def geometry(self) -> Geometry:
        return Geometry(suits_quadrature=self.inner.geometry().suits_quadrature)

    def doubts(self, values: Values, stats: Stats) -> list[str]:
        return self.inner.doubts(values, stats)

    def log_density(self, points: np.ndarray) -> np.ndarray:
        return self.inner.log_density(points) + self.log_ratio(self.constrain(points))

    def constrain(self, points: np.ndarray) -> Values:
        return self.inner.constrain(points)

    def unconstrain(self, values: Values) -> np.ndarray:
        return self.inner.unconstrain(values)

    def starts(self) -> np.ndarray:
        return self.inner.starts()

    def collapsed(self) -> Collapsed:
        """Where it can, the proposal covers every parameter, so that it adapts to the ratio."""
        inner = self.inner
        is_whole = inner.has_cheap_hessian and not inner.is_hierarchy
        return _Corrected(inner if is_whole else inner.smallest(), self.log_ratio)

    def collapsed_by_quadrature(self, modes: Sequence[Mode]) -> Collapsed:
        return _Corrected(self.inner.collapsed_by_quadrature(modes), self.log_ratio)

    def to_pymc(self) -> Any:
        raise NotApplicable("a prior stands in for its own")


class _Corrected(Collapsed):
    """The stand-in's log density, which has no bounds, with the ratio among its corrections."""

    is_exact = False

    def __init__(self, target: Target, log_ratio: LogRatio) -> None:
        self.target, self.log_ratio = target, log_ratio
        self.size, self.cost = target.size, target.cost
        self.has_quiet_corrections = target.is_steady
        self.description = target.description

    @property
    def has_cheap_hessian(self) -> bool:
        return self.target.has_cheap_hessian

    def log_density(self, points: np.ndarray) -> np.ndarray:
        return self.target.log_density(points)

    def complete(self, rng: np.random.Generator, points: np.ndarray) -> tuple[Values, np.ndarray]:
        values, corrections = self.target.complete(rng, points)
        return values, corrections + self.log_ratio(values)

    def estimate(self, rng: np.random.Generator, points: np.ndarray) -> tuple[Values, np.ndarray]:
        values, log_density = self.target.estimate(rng, points)
        return values, log_density + self.log_ratio(values)

    def require_steady(self, rng: np.random.Generator, mode: Any) -> None:
        if isinstance(self.target, Collapsed):
            self.target.require_steady(rng, mode)

    def derivatives(self, point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        return self.target.derivatives(point)

    def starts(self) -> np.ndarray:
        return self.target.starts()

    def known_modes(self) -> list[Mode]:
        return self.target.known_modes()

    def skewed_axes(self, root: np.ndarray) -> np.ndarray:
        return self.target.skewed_axes(root)

    def scans(self) -> dict[int, tuple[float, float]]:
        return self.target.scans()

    def bounds(self) -> dict[int, tuple[float, float]]:
        return self.target.bounds()

    def labels(self) -> list[str]:
        return self.target.labels()
