"""The marginal of a Gaussian regression's scales, with all its effects integrated out."""

from copy import copy
from dataclasses import replace

import numpy as np

from srai_ppl.densities.base import Collapsed, Mode, Target, Values
from srai_ppl.densities.linear.coordinates import Coordinates
from srai_ppl.densities.linear.correlation_axes import (
    Unfunnelled,
    best_order,
    reordered_points,
    with_order,
)
from srai_ppl.densities.linear.elimination import Elimination
from srai_ppl.densities.modes import TOLERANCE, climb
from srai_ppl.errors import NotApplicable
from srai_ppl.numerics.differences import DROP, finite_derivatives


class GroupMarginal(Collapsed):
    """A marginal over the axes of a regression from `first_axis` to the last factor's scales."""

    elimination: Elimination

    def __init__(self, coordinates: Coordinates, first_axis: int) -> None:
        if not coordinates.ordering.fits_in_memory(coordinates.width):
            raise NotApplicable("its other factors have too many levels to integrate out")
        self.coordinates, self.stand_in = coordinates, coordinates.stand_in
        self.axes = slice(first_axis, coordinates.scale_axes[-1].stop)
        self.size = self.axes.stop - first_axis

    def covariances(self, points: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
        """The Cholesky factor of each factor's covariance, and the scales' log prior."""
        found = self._read(points)
        return [sds[:, :, None] * roots for sds, roots, _ in found], sum(f[2] for f in found)  # type: ignore[return-value]

    def _read(self, points: np.ndarray) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        first = self.axes.start
        pairs = zip(self.coordinates.scales, self.coordinates.scale_axes, strict=True)
        return [s.read(points[:, axes.start - first : axes.stop - first]) for s, axes in pairs]

    def named(self, fixed: np.ndarray, points: np.ndarray, effects: list[np.ndarray]) -> Values:
        values = self.coordinates.fixed_values(fixed)
        by_factor = zip(self.coordinates.scales, self._read(points), effects, strict=True)
        for scales, found, effect in by_factor:
            values |= scales.values(*found[:2], effect)
        return values

    def starts(self) -> np.ndarray:
        return self.coordinates.scale_starts()[:, self.axes]

    def scans(self) -> dict[int, tuple[float, float]]:
        return {axis - self.axes.start: ends for axis, ends in self.coordinates.scans().items()}

    def labels(self) -> list[str]:
        labels = [label for scales in self.coordinates.scales for label in scales.labels()]
        return ["log(sigma)"] * (self.size - len(labels)) + labels


class ScaleMarginal(GroupMarginal):
    """p(σ, standard deviations, correlations | y)."""

    description = "beta and the effects: integrated out, then drawn from their Normal"

    def __init__(self, coordinates: Coordinates) -> None:
        super().__init__(coordinates, first_axis=coordinates.width)
        rows, columns = coordinates.likelihood.rows, coordinates.likelihood.columns
        prior_rows = np.column_stack([self.stand_in.matrix, self.stand_in.target])
        self.elimination = Elimination(
            columns, rows.y, rows.sizes, coordinates.cells.factors, coordinates.ordering, prior_rows
        )
        self.is_exact = self.stand_in.is_exact
        # Only the largest factor is taken out of the response before its squares cancel.
        self.cancelling = rows.y**2 @ rows.sizes * bool(self.elimination.others)
        self.cost = self.elimination.cost + (0 if self.is_exact else 1e-8 * coordinates.size)

    def log_density(self, points: np.ndarray) -> np.ndarray:
        roots, log_prior = self.covariances(points)
        cells, log_sigma = self.coordinates.cells, points[:, 0]
        log_prior += self.stand_in.constant + self.stand_in.log_extras_prior(points[:, :1])
        integral = self.elimination.log_marginal(np.exp(log_sigma), roots)
        return log_prior + cells.constant - cells.count * log_sigma + integral

    def on_easier_axes(self, modes: list[Mode]) -> tuple[Target, list[Mode]]:
        """Those of `correlation_axes`, chosen at a lone mode."""
        if len(modes) != 1 or not any(s.factor.is_correlated for s in self.coordinates.scales):
            return self, modes
        ordered, point = self._in_best_order(modes[0].point)
        coordinates, sizes = ordered.coordinates, self.coordinates.likelihood.rows.sizes
        factors = []
        for scales, axes in zip(coordinates.scales, coordinates.scale_axes, strict=True):
            if scales.factor.is_correlated:
                squares = sizes @ scales.factor.Z**2 / len(scales.factor.levels)
                factors.append(
                    (scales, axes.start - self.axes.start, squares / np.exp(2 * point[0]))
                )
        target = Unfunnelled(ordered, factors, point)
        mode = climb(target, target.start, TOLERANCE)
        return (target, [mode]) if mode.converged else (self, modes)

    def _in_best_order(self, point: np.ndarray) -> tuple["ScaleMarginal", np.ndarray]:
        before, roots = self.coordinates.scales, self.covariances(point[None])[0]
        orders = [best_order(scales, root[0]) for scales, root in zip(before, roots, strict=True)]
        if all((np.diff(order) > 0).all() for order in orders):
            return self, point
        coordinates = copy(self.coordinates)
        coordinates.scales = list(map(with_order, before, orders))
        factors = tuple(scales.factor for scales in coordinates.scales)
        coordinates.cells = replace(coordinates.cells, factors=factors)
        parts = map(reordered_points, coordinates.scales, roots, orders)
        return ScaleMarginal(coordinates), np.hstack([point[None, :1], *parts])[0]

    def derivatives(self, point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """Differences take longer steps where huge effects leave rounding in the log density."""
        rounding = np.finfo(float).eps * self.cancelling * np.exp(-2 * point[0])
        stretch = float(np.clip(1e4 * rounding / DROP, 1, 1e4) ** 0.5)
        value, gradient, hessian = finite_derivatives(
            lambda points: self.log_density(points * stretch) / stretch**2, point / stretch
        )
        return value * stretch**2, gradient * stretch, hessian

    def bounds(self) -> dict[int, tuple[float, float]]:
        return {axis - self.axes.start: ends for axis, ends in self.coordinates.bounds().items()}

    def complete(self, rng: np.random.Generator, points: np.ndarray) -> tuple[Values, np.ndarray]:
        roots, _ = self.covariances(points)
        gammas, effects = self.elimination.draw(rng, np.exp(points[:, 0]), roots)
        fixed = np.hstack([gammas, points[:, :1]])
        return self.named(fixed, points, effects), self.stand_in.correction(fixed)
