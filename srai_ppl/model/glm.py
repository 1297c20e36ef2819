"""A regression's log-likelihood and its derivatives, in coordinates that rounding can't hurt."""

from copy import copy
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from srai_ppl.model.blocks import Blocks
from srai_ppl.model.cells import Cells
from srai_ppl.model.extras import expand, extra_gradient
from srai_ppl.model.families.stacked import Stacked
from srai_ppl.model.row_loops import RowLoops
from srai_ppl.model.rows import Rows
from srai_ppl.model.starts import positive_start, weighted_fits
from srai_ppl.numerics.jit import as_plain_floats
from srai_ppl.numerics.qr import triangular_factor
from srai_ppl.numerics.stirling import tally

# One block of linear predictors stays in the processor's cache between its product and its sum.
BLOCK_ROWS, BLOCK_CELLS = 1000, 96_000
STEP = 1e-5
LEAST_SKEWED_SD, MOST_SKEWED_ROWS = 0.25, 8  # over a narrower range of η, ℓ is nearly quadratic


class Likelihood:
    """ℓ(point), where a point is (γ, the free values of the family's extras).

    The coefficients are β = origin + basis γ, with the basis chosen so that γ has roughly unit
    covariance whatever the units and origins of the columns. `prior_rows` are pseudo-observations
    [P, t] of Pβ ≈ t ± 1. They shape the basis only, and are needed if X has collinear columns.
    """

    def __init__(self, cells: Cells, prior_rows: np.ndarray | None = None) -> None:
        self.cells, self.family, self.links = cells, cells.family, cells.family.link_codes
        self.width = width = cells.X.shape[1]
        triangle = cells.triangle / cells.unit
        if prior_rows is not None and len(prior_rows):
            triangle = triangular_factor([np.concatenate([triangle, prior_rows])])
        self.root = triangle[:width, :width]  # the inverse of the basis
        self.basis = solve_triangular(self.root, np.eye(width), check_finite=False)
        self.origin = solve_triangular(self.root, triangle[:width, -1], check_finite=False)
        self.columns = self.basis.T @ cells.X.T  # the design for γ, transposed
        self.blocks = None
        if isinstance(self.family, Stacked):
            self.blocks = Blocks(self.family, cells.X, self.basis)
        rows, fitted = cells.rows, cells.rows.offset + cells.X @ self.origin
        if self.family.is_linear_gaussian:
            self._set_rows(rows._replace(y=rows.y - fitted, offset=np.zeros(len(fitted))))
        else:
            self._set_rows(rows._replace(offset=fitted))
        self.start = np.concatenate([np.zeros(width), self.family.first_extras(rows, cells.unit)])
        self.size = len(self.start)
        if cells.starts:
            self.start[width:] = cells.starts[0].free
        if self.family.needs_positive_eta:
            typical, first = self.family.large_effect(rows), len(fitted) // self.family.predictors
            span = self.blocks.spans[0] if self.blocks else np.eye(width)  # of the first predictor
            columns = span.T @ self.columns[:, :first]
            self.start[:width] = span @ positive_start(columns, fitted[:first], typical)

    @property
    def loops(self) -> RowLoops:
        """Never kept here: they hold addresses, which a copy must not take to another process."""
        return self.family.loops

    @cached_property
    def other_starts(self) -> np.ndarray:
        """Points near the other peaks that the likelihood may have."""
        others = self.cells.starts[1:]
        if not others:
            return np.zeros((0, self.size))
        response, precision = self.family.working_data(self.rows)
        trust = np.array([start.trust for start in others])
        responses = np.array([response + start.shift for start in others])
        gammas = weighted_fits(self.columns, responses, trust * precision)
        return np.hstack([gammas, [start.free for start in others]])

    def of_rows(self, index: np.ndarray, **changed: np.ndarray) -> "Likelihood":
        """That of some rows, perhaps with another `y` or `weights`, in the same coordinates."""
        part = copy(self)
        index = self.family.elements(index, len(self.rows.y) // self.family.predictors)
        part.columns = self.columns.take(index, axis=1)
        part._set_rows(self.rows.take(index)._replace(**changed))
        return part

    def _set_rows(self, rows: Rows) -> None:
        self.rows, self.tally = Rows(*map(as_plain_floats, rows)), np.zeros((2, 0))
        if self.loops.tallied is not None:
            self.tally = tally(self.family.tallied_by(rows), rows.weights)

    def working_data(self) -> tuple[np.ndarray, np.ndarray]:
        """A rough η (less the offset) for each row, and its precision."""
        response, precision = self.family.working_data(self.rows)
        trust = self.cells.starts[0].trust if self.cells.starts else 1
        return response, precision * trust / self.cells.unit**2

    def uncertain_rows(self, root: np.ndarray) -> np.ndarray:
        """For γ = root @ z, the unit vectors in z that most move the least certain rows' η.

        A posterior is skewed along these, if anywhere.
        """
        by_axis = root.T @ self.columns
        sds = np.sqrt(np.einsum("ki,ki->i", by_axis, by_axis))
        wide = np.flatnonzero(sds > LEAST_SKEWED_SD * self.cells.unit)
        rows = wide[np.unique(sds[wide], return_index=True)[1][-MOST_SKEWED_ROWS:]]
        return (by_axis[:, rows] / sds[rows]).T

    def coefficients(self, points: np.ndarray) -> np.ndarray:
        """β for each point, with an ordinal model's intercept."""
        return points[..., : self.width] @ self.basis.T + self.origin

    def natural(self, coefficients: np.ndarray, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The reported β, and the extras, for batches of both."""
        extras = self._expanded(free)
        if self.family.has_cutpoints:
            return coefficients[:, 1:], extras[:, 1:-1] - coefficients[:, :1]
        return coefficients, extras

    def totals(self, etas: np.ndarray, free: np.ndarray) -> np.ndarray:
        """ℓ for each row of linear predictors, which leave out the offset."""
        extras, out = self.extras_and_constant(free)
        self.loops.add_totals(etas, self.rows, extras, out)
        return out

    def values(self, points: np.ndarray) -> np.ndarray:
        """ℓ at each of many points, by one matrix product for each block."""
        extras, out = self.extras_and_constant(points[:, self.width :])
        gammas, count = np.ascontiguousarray(points[:, : self.width]), len(self.rows.y)
        if self.blocks:
            for part, etas, rows in self.blocks.predictors(gammas, self.columns, self.rows):
                self.loops.add_totals(etas, rows, extras[part], out[part])
            return out
        step = BLOCK_CELLS // min(count, BLOCK_ROWS)
        for first in range(0, count, BLOCK_ROWS):
            rows = self.rows.take(slice(first, first + BLOCK_ROWS))
            columns = np.ascontiguousarray(self.columns[:, first : first + BLOCK_ROWS])
            buffer = np.empty((min(step, len(points)), columns.shape[1]))
            for start in range(0, len(points), step):
                part = slice(start, start + step)
                etas = np.matmul(gammas[part], columns, out=buffer[: len(out[part])])
                self.loops.add_totals(etas, rows, extras[part], out[part])
        return out

    def _expanded(self, free: np.ndarray) -> np.ndarray:
        # Here and for the gradient, a family without extras is spared a second of compiling.
        if not self.family.parameters:
            return np.zeros(free.shape)
        return expand(self.links, as_plain_floats(free))

    def _tallied(self, extras: np.ndarray, slopes: bool) -> np.ndarray:
        if self.loops.tallied is None:
            return np.zeros((1 + len(self.links), len(extras)))
        return self.loops.tallied(extras, self.tally, slopes)

    def extras_and_constant(self, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The extras, and the terms of ℓ that don't hold η."""
        extras = self._expanded(free)
        return extras, self.cells.constant + self._tallied(extras, slopes=False)[0]

    def by_row(self, eta: np.ndarray, free: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """ℓ, each row's weighted derivatives, and the gradient in the free values."""
        extras = self._expanded(free[None])
        found = self.loops.derivatives(as_plain_floats(eta), self.rows, extras[0])
        tallied, gradient = self._tallied(extras, slopes=True), np.zeros(0)
        if self.family.parameters:
            gradient = extra_gradient(self.links, extras[0], self.rows.y, found, tallied)
        return self.cells.constant + tallied[0, 0] + found[0].sum(), found, gradient

    def extra_hessian(self, eta: np.ndarray, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """∂²ℓ/∂free ∂ηᵢ and ∂²ℓ/∂free², by differencing the exact gradient (good to ten digits)."""
        cross, own = np.empty((len(free), len(eta))), np.empty((len(free), len(free)))
        for j, step in enumerate(np.eye(len(free)) * STEP):
            (_, up, up_gradient), (_, down, down_gradient) = (
                self.by_row(eta, free + sign * step) for sign in (1, -1)
            )
            cross[j], own[j] = up[1] - down[1], up_gradient - down_gradient
        return cross / (2 * STEP), (own + own.T) / (4 * STEP)

    def derivatives(self, point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """ℓ, its gradient and its Hessian at one point."""
        width = self.width
        eta, free = point[:width] @ self.columns, point[width:]
        value, found, free_gradient = self.by_row(eta, free)
        hessian = np.zeros((self.size, self.size))
        if self.blocks:
            extra = self._expanded(free[None])[0]
            hessian[:width, :width] = self.blocks.hessian(eta, self.columns, self.rows, extra)
        else:
            for first in range(0, len(eta), 4 * BLOCK_ROWS):
                part = slice(first, first + 4 * BLOCK_ROWS)
                columns = self.columns[:, part]
                hessian[:width, :width] -= (columns * found[2, part]) @ columns.T
        if len(free):
            cross, hessian[width:, width:] = self.extra_hessian(eta, free)
            hessian[width:, :width] = cross @ self.columns.T
            hessian[:width, width:] = hessian[width:, :width].T
        return value, np.concatenate([self.columns @ found[1], free_gradient]), hessian
