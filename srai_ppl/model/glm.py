"""A regression's log-likelihood and its derivatives, in coordinates that rounding can't hurt."""

from copy import copy

import numpy as np
from scipy.linalg import solve_triangular

from srai_ppl.model.cells import Cells
from srai_ppl.model.extras import count_terms, expand, extra_gradient
from srai_ppl.model.row_likelihoods import add_totals, row_derivatives
from srai_ppl.numerics.jit import as_plain_floats
from srai_ppl.numerics.qr import triangular_factor
from srai_ppl.numerics.stirling import tally

# One block of linear predictors stays in the processor's cache between its product and its sum.
BLOCK_ROWS, BLOCK_CELLS = 1000, 96_000
LOG_STEP = 1e-5


class Likelihood:
    """ℓ(point), where a point is (γ, the logarithms of the family's extras).

    The coefficients are β = origin + basis γ, with the basis chosen so that γ has roughly unit
    covariance whatever the units and origins of the columns. `prior_rows` are pseudo-observations
    [P, t] of Pβ ≈ t ± 1. They shape the basis only, and are needed if X has collinear columns.
    """

    def __init__(self, cells: Cells, prior_rows: np.ndarray | None = None) -> None:
        self.cells, self.family, self.kind = cells, cells.family, cells.family.kind
        self.width = width = cells.X.shape[1]
        triangle = cells.triangle / cells.unit
        if prior_rows is not None and len(prior_rows):
            triangle = triangular_factor([np.concatenate([triangle, prior_rows])])
        self.root = triangle[:width, :width]  # the inverse of the basis
        self.basis = solve_triangular(self.root, np.eye(width), check_finite=False)
        self.origin = solve_triangular(self.root, triangle[:width, -1], check_finite=False)
        self.columns = self.basis.T @ cells.X.T  # the design for γ, transposed
        rows, fitted = cells.rows, cells.rows.offset + cells.X @ self.origin
        if self.family.name == "gaussian":
            self.rows = rows._replace(y=rows.y - fitted, offset=np.zeros(len(fitted)))
        else:
            self.rows = rows._replace(offset=fitted)
        self.tally = self._tally()
        self.start = np.concatenate([np.zeros(width), self._first_extras()])
        self.size = len(self.start)

    def of_rows(self, index: np.ndarray, **changed: np.ndarray) -> "Likelihood":
        """That of some rows, perhaps with another `y` or `weights`, in the same coordinates."""
        part = copy(self)
        part.columns = self.columns.take(index, axis=1)
        part.rows = self.rows.take(index)._replace(**changed)
        part.tally = part._tally()
        return part

    def _tally(self) -> np.ndarray:
        if self.family.name != "negative_binomial":
            return np.zeros((2, 0))
        return tally(self.rows.y, self.rows.weights)

    def _first_extras(self) -> np.ndarray:
        if self.family.name != "ordinal":
            return np.log([self.cells.unit]) if self.family.extra else np.zeros(0)
        counts = np.bincount(self.rows.y.astype(int), self.rows.weights) + 0.5
        return np.log(np.diff(self.family.quantile(np.cumsum(counts)[:-1] / counts.sum())))

    def coefficients(self, points: np.ndarray) -> np.ndarray:
        """β for each point, with an ordinal model's intercept."""
        return points[..., : self.width] @ self.basis.T + self.origin

    def natural(self, coefficients: np.ndarray, logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The reported β, and σ or α or the cutpoints, for batches of both."""
        extras = self._expanded(logs)
        if self.family.name == "ordinal":
            return coefficients[:, 1:], extras[:, 1:-1] - coefficients[:, :1]
        return coefficients, extras

    def totals(self, etas: np.ndarray, logs: np.ndarray) -> np.ndarray:
        """ℓ for each row of linear predictors, which leave out the offset."""
        extras, out = self._begin(logs)
        add_totals(self.kind, etas, self.rows, extras, out)
        return out

    def values(self, points: np.ndarray) -> np.ndarray:
        """ℓ at each of many points, by one matrix product for each block."""
        extras, out = self._begin(points[:, self.width :])
        gammas, count = np.ascontiguousarray(points[:, : self.width]), len(self.rows.y)
        step = BLOCK_CELLS // min(count, BLOCK_ROWS)
        for first in range(0, count, BLOCK_ROWS):
            rows = self.rows.take(slice(first, first + BLOCK_ROWS))
            columns = np.ascontiguousarray(self.columns[:, first : first + BLOCK_ROWS])
            buffer = np.empty((min(step, len(points)), columns.shape[1]))
            for start in range(0, len(points), step):
                part = slice(start, start + step)
                etas = np.matmul(gammas[part], columns, out=buffer[: len(out[part])])
                add_totals(self.kind, etas, rows, extras[part], out[part])
        return out

    def _expanded(self, logs: np.ndarray) -> np.ndarray:
        # Here and for the gradient, a family without extras is spared a second of compiling.
        return (
            expand(self.kind, as_plain_floats(logs)) if self.family.extra else np.zeros(logs.shape)
        )

    def _begin(self, logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        extras = self._expanded(logs)
        out = np.full(len(logs), self.cells.constant)
        if self.tally.size:
            out += count_terms(extras[:, 0].copy(), self.tally)
        return extras, out

    def by_row(self, eta: np.ndarray, logs: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """ℓ, what `row_derivatives` finds, and the gradient in the logarithms."""
        extras, constant = self._begin(logs[None])
        found = row_derivatives(self.kind, eta, self.rows, extras[0])
        gradient = np.zeros(0)
        if self.family.extra:
            gradient = extra_gradient(self.kind, extras[0], self.rows.y, found, self.tally)
        return constant[0] + found[0].sum(), found, gradient

    def extra_hessian(self, eta: np.ndarray, logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """∂²ℓ/∂log ∂ηᵢ and ∂²ℓ/∂log², by differencing the exact gradient (good to ten digits)."""
        cross, own = np.empty((len(logs), len(eta))), np.empty((len(logs), len(logs)))
        for j, step in enumerate(np.eye(len(logs)) * LOG_STEP):
            (_, up, up_gradient), (_, down, down_gradient) = (
                self.by_row(eta, logs + sign * step) for sign in (1, -1)
            )
            cross[j], own[j] = up[1] - down[1], up_gradient - down_gradient
        return cross / (2 * LOG_STEP), (own + own.T) / (4 * LOG_STEP)

    def derivatives(self, point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """ℓ, its gradient and its Hessian at one point."""
        width = self.width
        eta, logs = point[:width] @ self.columns, point[width:]
        value, found, log_gradient = self.by_row(eta, logs)
        hessian = np.zeros((self.size, self.size))
        for first in range(0, len(eta), 4 * BLOCK_ROWS):
            part = slice(first, first + 4 * BLOCK_ROWS)
            columns = self.columns[:, part]
            hessian[:width, :width] -= (columns * found[2, part]) @ columns.T
        if len(logs):
            cross, hessian[width:, width:] = self.extra_hessian(eta, logs)
            hessian[width:, :width] = cross @ self.columns.T
            hessian[:width, width:] = hessian[width:, :width].T
        return value, np.concatenate([self.columns @ found[1], log_gradient]), hessian
