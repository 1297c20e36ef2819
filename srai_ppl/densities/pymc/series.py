"""A latent series, such as a random walk, and its Gaussian approximation given all else.

Each element of a *series* meets only its near neighbours in the log density. So the Hessian is a
band, which a few gradients give however long the series is.
"""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_solve_banded, cholesky_banded

from srai_ppl.densities.pymc.graph_density import GraphDensity
from srai_ppl.densities.pymc.search import climb_marginal
from srai_ppl.errors import NotApplicable
from srai_ppl.numerics.newton import Maximum

MOST_LAG, MOST_SHARED = 13, 12
NUDGE = 1e-4  # a difference's step, in conditional standard deviations
MOST_STEPS, LEAST_GAIN = 60, 1e-7  # of Newton's method


@dataclass(frozen=True)
class SeriesGaussian:
    """The series' mode at some values of the shared axes, and −H = L L' there."""

    mean: np.ndarray
    bands: np.ndarray  # [lag, i] is L[i + lag, i]
    log_mass: float  # up to a constant


@dataclass(frozen=True)
class Series:
    """The `axes` of a variable whose Hessian reaches `lags` from its diagonal, and all others."""

    density: GraphDensity
    name: str
    axes: np.ndarray
    shared: np.ndarray
    lags: int

    def marginal_mode(self) -> tuple[Maximum, SeriesGaussian]:
        """The mode of the shared axes once Laplace's method has integrated out the series."""
        start = self.density.start
        best = self.given(start[self.shared], None)

        def marginal(shared: np.ndarray) -> float:
            nonlocal best
            found = best and self.given(shared, best)
            if found and best and found.log_mass > best.log_mass:
                best = found
            return found.log_mass if found else -np.inf

        top = climb_marginal(marginal, start[self.shared])
        if not (top.converged and (found := self.given(top.point, best))):
            raise NotApplicable(f"no mode was found with {self.name} integrated out")
        return top, found

    def given(self, shared: np.ndarray, near: SeriesGaussian | None) -> SeriesGaussian | None:
        """By Newton's method from `near`. None if no maximum is found."""
        point = self.density.start.copy()
        point[self.shared], widths = shared, np.full(len(self.axes), 0.1)
        if near:
            point[self.axes], widths = near.mean, 1 / near.bands[0]
        with np.errstate(all="ignore"), suppress(np.linalg.LinAlgError, ValueError):
            for _ in range(MOST_STEPS):
                log_p, slope, precision = self._derivatives(point, NUDGE * widths)
                bands = _damped_factor(precision)
                step, widths = cho_solve_banded((bands, True), slope), 1 / bands[0]
                if step @ slope < LEAST_GAIN:
                    return SeriesGaussian(point[self.axes], bands, log_p + np.log(widths).sum())
                point = self._climbed(point, step, log_p)
        return None

    def _climbed(self, point: np.ndarray, step: np.ndarray, log_p: float) -> np.ndarray:
        trial = point.copy()
        for length in 0.3 ** np.arange(12):
            trial[self.axes] = point[self.axes] + length * step
            if self.density.gradients(trial[None])[0][0] >= log_p - 1e-12 * abs(log_p):
                break
        return trial

    def _derivatives(
        self, point: np.ndarray, steps: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """Value, gradient and the bands of −H. Elements that share no neighbour move together."""
        period, index = 2 * self.lags + 1, np.arange(len(self.axes))
        points = np.tile(point, (period + 1, 1))
        points[index % period, self.axes] += steps
        values, gradients = self.density.gradients(points)
        slopes = gradients[:, self.axes]
        falls = np.pad(slopes[-1] - slopes[:-1], [(0, 0), (0, self.lags)])
        bands = falls[index % period, index + np.arange(self.lags + 1)[:, None]] / steps
        return values[-1], slopes[-1], bands


def _damped_factor(precision: np.ndarray) -> np.ndarray:
    """Cholesky's factor, of a matrix whose diagonal is raised if that is needed."""
    diagonal = np.abs(precision[0])
    for damping in (1e-3, 0.1, 10):
        with suppress(np.linalg.LinAlgError):
            return cholesky_banded(precision, lower=True)
        precision = np.vstack([(1 + damping) * diagonal, precision[1:]])
    return cholesky_banded(precision, lower=True)


def series_of(density: GraphDensity) -> Series | None:
    """The model's largest variable, if that is a series and the others are few."""
    packing = density.packing
    name = max(packing.shapes, key=lambda name: len(packing.positions([name])))
    axes = packing.positions([name])
    shared = np.setdiff1d(np.arange(density.size), axes)
    if len(axes) <= 2 * MOST_LAG or not 0 < len(shared) <= MOST_SHARED:
        return None
    if not density.differentiable:
        return None
    probes = np.array([0, len(axes) // 2, len(axes) - 1])
    points = np.tile(
        density.start + np.random.default_rng(0).uniform(-0.1, 0.1, density.size), (4, 1)
    )
    points[[0, 1, 2], axes[probes]] += 0.01
    slopes = density.gradients(points)[1][:, axes]
    changes = np.abs(slopes[:-1] - slopes[-1])
    distances = np.abs(np.arange(len(axes)) - probes[:, None])
    lags = distances[changes > 1e-9 * changes.max(axis=1, keepdims=True)].max(initial=0)
    return Series(density, name, axes, shared, int(lags)) if 0 < lags <= MOST_LAG else None
