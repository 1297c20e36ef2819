"""Axes on which a latent series is about standard normal, whatever its parameters are.

The steps of a long random walk fix its scale far more closely than the data do, so a sampler that
moves the two separately crawls. Given the shared parameters s, the series x is about normal with
mean m(s) and precision L(s) L(s)', for a banded L. So move on s and z, where

    x = m(s) + L(s)'⁻¹ z,   with density p(s, x) / |L(s)|

(Kleppe 2019; Osmundsen, Kleppe and Liesenfeld 2021). Any m and L leave the posterior exact. Here
they are interpolated between Laplace's approximations at the mode of s and either side of it.
"""

import math
from typing import Any

import numpy as np

from srai_ppl.densities.base import Density, Values
from srai_ppl.densities.compiled import Compiled
from srai_ppl.densities.pymc.calling import PortableGraph, call_graph
from srai_ppl.densities.pymc.series import Series, SeriesGaussian
from srai_ppl.errors import NotApplicable
from srai_ppl.numerics.jit import compiled, inner

SPACING = 1.5  # of the approximations, in standard deviations of s. It is the unit of its axes
# The rows of a table: m, log L[i, i], and then L[i + lag, i] / L[i, i] for each lag.
MEAN, LOG_DIAGONAL, FIRST_LAG = range(3)
HEADER = 4  # integers: the graph's address, the counts of shared axes and of elements, and the rows


@inner
def _basis(s: float, row: int) -> tuple[float, float, float, float]:
    """An odd and an even function that are 1 at s = 1, and their slopes.

    Far out, m and the diagonal go straight on. The ratios level off, or the series would explode.
    """
    if row < FIRST_LAG:
        length, unit = math.hypot(1, s), math.sqrt(2) - 1
        return s, (length - 1) / unit, 1.0, s / length / unit
    level, unit = math.tanh(s / 2), math.tanh(0.5)
    odd, slope = level / unit, (1 - level**2) / (2 * unit)
    return odd, odd**2, slope, 2 * odd * slope


@compiled
def _to_model(
    point: np.ndarray, floats: np.ndarray, integers: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The model's point, the table at s, and x − m."""
    shared, length, rows = integers[1], integers[2], integers[3]
    order, size = integers[HEADER:], shared + length
    terms = floats[2 * shared :][: (1 + 2 * shared) * rows * length].reshape((-1, rows, length))
    whole, table, offsets = np.empty(size), terms[0].copy(), np.empty(length)
    for j in range(shared):
        whole[order[j]] = floats[j] + floats[shared + j] * point[j]
        for row in range(rows):
            odd, even = _basis(point[j], row)[:2]
            for i in range(length):
                table[row, i] += odd * terms[1 + 2 * j, row, i] + even * terms[2 + 2 * j, row, i]
    for i in range(length - 1, -1, -1):
        offset = point[shared + i] * math.exp(-table[LOG_DIAGONAL, i])
        for lag in range(1, min(rows - 1, length - i)):
            offset -= table[LOG_DIAGONAL + lag, i] * offsets[i + lag]
        offsets[i], whole[order[shared + i]] = offset, table[MEAN, i] + offset
    return whole, table, offsets


@compiled
def _value_and_gradient(*arguments: Any) -> tuple[np.ndarray]:
    """The model's gradient, carried back through `_to_model`."""
    point, floats, integers = arguments
    shared, length, rows = integers[1], integers[2], integers[3]
    order, size = integers[HEADER:], shared + length
    end = 2 * shared + (1 + 2 * shared) * rows * length
    terms = floats[2 * shared : end].reshape((-1, rows, length))
    whole, table, offsets = _to_model(point, floats, integers)
    found = call_graph(integers[0], ((whole, floats[end:], integers[HEADER + size :]),))[0]
    out, by_table, by_offset = np.empty(1 + size), np.zeros((rows, length)), np.empty(length)
    out[0] = found[0]
    for i in range(length):
        by_table[MEAN, i] = slope = found[1 + order[shared + i]]
        for lag in range(1, min(rows - 1, i + 1)):
            slope -= table[LOG_DIAGONAL + lag, i - lag] * by_offset[i - lag]
        by_offset[i] = slope
        out[0] -= table[LOG_DIAGONAL, i]
        out[1 + shared + i] = slope * math.exp(-table[LOG_DIAGONAL, i])
        by_table[LOG_DIAGONAL, i] = -out[1 + shared + i] * point[shared + i] - 1
        for lag in range(1, min(rows - 1, length - i)):
            by_table[LOG_DIAGONAL + lag, i] = -slope * offsets[i + lag]
    for j in range(shared):
        total = floats[shared + j] * found[1 + order[j]]
        for row in range(rows):
            odd, even = _basis(point[j], row)[2:]
            for i in range(length):
                change = odd * terms[1 + 2 * j, row, i] + even * terms[2 + 2 * j, row, i]
                total += by_table[row, i] * change
        out[1 + j] = total
    return (out,)


class Standardised(Density):
    """A model with a latent series, on the axes s and then z. Its log density omits a constant."""

    def __init__(self, series: Series) -> None:
        self.inner = density = series.density
        self.size, self.shared_axes, self.layout = density.size, len(series.shared), density.layout
        top, middle = series.marginal_mode()
        units = SPACING * np.sqrt(top.covariance.diagonal())
        terms = [_table(middle)]
        for move in np.diag(units):
            above, below = (series.given(top.point + sign * move, middle) for sign in (1, -1))
            if not (above and below):
                raise NotApplicable(f"{series.name} has no mode at some likely parameters")
            up, down = _table(above), _table(below)
            terms += [(up - down) / 2, (up + down) / 2 - terms[0]]
        self.cost = density.cost + 1e-9 * np.size(terms) + 2e-8 * self.size
        self.floats = np.concatenate([top.point, units, np.ravel(terms)])
        counts = [len(series.shared), len(series.axes), len(terms[0])]
        self.integers = np.concatenate([counts, series.shared, series.axes])
        self.description = (
            f"{series.name} is standardised by a Gaussian approximation that follows the other "
            "parameters."
        )

    def compiled(self, gradient: bool = False) -> Compiled:
        graph = self.inner.compiled(gradient=True)
        floats = np.concatenate([self.floats, graph.data[0]])
        integers = np.concatenate([[graph.address], self.integers, graph.data[1]])
        return PortableGraph(_value_and_gradient, (floats, integers), self, gradient)

    def starts(self) -> np.ndarray:
        return np.zeros((1, self.size))

    def constrain(self, points: np.ndarray) -> Values:
        data = self.compiled().data
        return self.inner.constrain(np.array([_to_model(point, *data)[0] for point in points]))


def _table(gaussian: SeriesGaussian) -> np.ndarray:
    diagonal = gaussian.bands[0]
    return np.vstack([gaussian.mean, np.log(diagonal), gaussian.bands[1:] / diagonal])
