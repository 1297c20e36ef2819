"""A latent series, such as a random walk, and its Gaussian approximation given all else.

Each element of a *series* meets only its near neighbours in the log density. So the Hessian is a
band, which a few gradients give however long the series is.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from srai_ppl.densities.base import Target
from srai_ppl.densities.compiled import vector_at
from srai_ppl.densities.pymc.graph_density import GraphDensity
from srai_ppl.densities.pymc.search import climb_marginal
from srai_ppl.errors import NotApplicable
from srai_ppl.numerics.jit import compiled, inner
from srai_ppl.numerics.newton import Maximum

MOST_LAG, MOST_SHARED = 13, 12
NUDGE = 1e-4  # a difference's step, in conditional standard deviations
MOST_STEPS, MOST_SHORTENINGS = 50, 12  # of Newton's method
ROUGH, FINE = 1.0, 1e-7  # the squared length of its last step, in standard deviations


class Graph(NamedTuple):
    """A model's log density and gradient, and which of its axes are the series and the rest."""

    address: int
    floats: np.ndarray
    integers: np.ndarray
    axes: np.ndarray
    shared: np.ndarray


class Gaussian(NamedTuple):
    """A point whose series is at its mode given the rest, and −H = L L' there."""

    centre: np.ndarray
    bands: np.ndarray  # [i, lag] is L[i + lag, i]
    log_mass: float  # up to a constant; −inf if the density is not finite


@inner
def value_and_gradient(graph: Graph, point: np.ndarray) -> np.ndarray:
    return vector_at(graph.address, (graph.floats, graph.integers), point).copy()


@inner
def whitened_gradient(graph: Graph, bands: np.ndarray, found: np.ndarray) -> np.ndarray:
    """The log density, and then L⁻¹ times the series' gradient."""
    out = np.empty(1 + len(bands))
    out[0] = found[0]
    for i in range(len(bands)):
        slope = found[1 + graph.axes[i]]
        for lag in range(1, min(bands.shape[1], i + 1)):
            slope -= bands[i - lag, lag] * out[1 + i - lag]
        out[1 + i] = slope / bands[i, 0]
    return out


@inner
def placed(graph: Graph, centre: np.ndarray, bands: np.ndarray, z: np.ndarray) -> np.ndarray:
    """The centre, with L'⁻¹ z added to its series."""
    point, offsets = centre.copy(), np.empty(len(z))
    for i in range(len(z) - 1, -1, -1):
        offset = z[i]
        for lag in range(1, min(bands.shape[1], len(z) - i)):
            offset -= bands[i, lag] * offsets[i + lag]
        offsets[i] = offset / bands[i, 0]
        point[graph.axes[i]] += offsets[i]
    return point


@inner
def log_determinant(bands: np.ndarray) -> float:
    total = 0.0
    for i in range(len(bands)):
        total += math.log(bands[i, 0])
    return total


@inner
def _factor(graph: Graph, point: np.ndarray, found: np.ndarray, like: np.ndarray) -> np.ndarray:
    """Cholesky's L of −H, by differences. Elements that share no neighbour move together."""
    (length, width), axes = like.shape, graph.axes
    bands, period = np.zeros((length, width)), 2 * width - 1
    for first in range(period):
        moved = point.copy()
        for i in range(first, length, period):
            moved[axes[i]] += NUDGE / like[i, 0]
        beside = value_and_gradient(graph, moved)
        for i in range(first, length, period):
            for lag in range(min(width, length - i)):
                axis = 1 + axes[i + lag]
                bands[i, lag] = (found[axis] - beside[axis]) * like[i, 0] / NUDGE
    for i in range(length):
        diagonal = abs(bands[i, 0])
        for back in range(1, min(width, i + 1)):
            for lag in range(width - back):
                bands[i, lag] -= bands[i - back, back] * bands[i - back, back + lag]
        # Where the density is not concave, any positive pivot gives a step that climbs.
        pivot = math.sqrt(bands[i, 0] if bands[i, 0] > 1e-12 * diagonal else diagonal + 1e-12)
        bands[i, 0] = pivot
        for lag in range(1, width):
            bands[i, lag] /= pivot
    return bands


@compiled
def gaussian_at(graph: Graph, shared: np.ndarray, near: Gaussian, tolerance: float) -> Gaussian:
    """At these values of the shared axes, by Newton's method from `near`."""
    point, bands = near.centre.copy(), near.bands
    for j in range(len(shared)):
        point[graph.shared[j]] = shared[j]
    found, square = value_and_gradient(graph, point), 0.0
    for _ in range(MOST_STEPS):
        bands = _factor(graph, point, found, bands)
        step = whitened_gradient(graph, bands, found)[1:]
        square, trial, ahead = 0.0, placed(graph, point, bands, step), found
        for i in range(len(step)):
            square += step[i] ** 2
        if not tolerance < square < np.inf:
            point = trial
            break
        for _ in range(MOST_SHORTENINGS):
            ahead = value_and_gradient(graph, trial)
            if ahead[0] >= found[0] - 1e-12 * abs(found[0]):
                break
            for axis in graph.axes:
                trial[axis] = 0.3 * trial[axis] + 0.7 * point[axis]
        else:
            square = 0.0
            break
        point, found, square = trial, ahead, 0.0
    log_mass = found[0] + square / 2 - log_determinant(bands)
    return Gaussian(point, bands, log_mass if abs(log_mass) < np.inf else -np.inf)


@dataclass(frozen=True)
class Series:
    """The `axes` of a variable whose Hessian reaches `lags` from its diagonal, and all others."""

    density: GraphDensity
    name: str
    axes: np.ndarray
    shared: np.ndarray
    lags: int

    @property
    def graph(self) -> Graph:
        """For this process only."""
        function = self.density.compiled(gradient=True)
        return Graph(function.address, *function.data, self.axes, self.shared)


class SeriesMarginal(Target):
    """The shared axes, with the series integrated out by Laplace's method."""

    def __init__(self, series: Series) -> None:
        self.series, self.size = series, len(series.shared)
        self.cost = 4 * (series.lags + 1) * series.density.cost
        start, graph = series.density.start, series.graph
        best = Gaussian(start, np.full((len(series.axes), series.lags + 1), 10.0), -np.inf)

        def marginal(shared: np.ndarray) -> float:
            nonlocal best
            found = gaussian_at(graph, shared, best, FINE)
            best = found if found.log_mass > best.log_mass else best
            return found.log_mass

        self.mode: Maximum = climb_marginal(marginal, start[series.shared])
        if not self.mode.converged:
            raise NotApplicable(f"no mode was found with {series.name} integrated out")
        self.usual = gaussian_at(graph, self.mode.point, best, FINE)

    def log_density(self, points: np.ndarray) -> np.ndarray:
        graph, points = self.series.graph, np.ascontiguousarray(points)
        return np.array([gaussian_at(graph, point, self.usual, ROUGH).log_mass for point in points])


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
