"""What every fit of a regression offers, and the fit by least squares."""

from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dtrtri, dtrtrs

from srai_ppl.errors import ModelError
from srai_ppl.frequentist.estimate.problem import Problem
from srai_ppl.frequentist.layout import Layout
from srai_ppl.model.identification import require_full_rank
from srai_ppl.model.transforms import Interval
from srai_ppl.numerics.qr import triangular_factor

REMEDY = "Remove a term, or use fit(model) with a proper prior."
# A row with a leverage above this is fitted exactly, whatever its response.
FULL_LEVERAGE = 1 - 1e-9


def row_lengths(root: np.ndarray) -> np.ndarray:
    """Standard errors from a root of their covariance, without squaring huge or tiny units."""
    reach = np.abs(root).max(axis=1, keepdims=True)
    return reach[:, 0] * np.linalg.norm(root / np.where(reach > 0, reach, 1), axis=1)


class Solution:
    """The root `point` of an estimating equation Σᵢ sᵢ = 0, whose slope is −(root root')⁻¹.

    `scores` has the rows sᵢ' root, so row i moves the estimate by `scores[i] @ root.T`. Working
    with such factors, never with X'X, keeps the digits of ill-conditioned designs.
    """

    problem: Problem
    point: np.ndarray
    root: np.ndarray
    layout: Layout
    weights: np.ndarray  # of the weighted least-squares problem that the fit amounts to
    residuals: np.ndarray  # of that problem, times the root of their weights
    scores: np.ndarray
    log_likelihood: float | None = None
    dispersion = 1.0
    # Which parameters have a standard error.
    known: np.ndarray | bool = True

    @property
    def parameters(self) -> np.ndarray:
        """The values of `layout`'s variables."""
        return self.point

    @property
    def X(self) -> np.ndarray:
        return self.problem.X

    @cached_property
    def eta(self) -> np.ndarray:
        """The fitted linear predictor with its offset, shaped (1, rows)."""
        return (self.problem.X @ self.point[: len(self.problem.terms)] + self.problem.rows.offset)[
            None
        ]

    @cached_property
    def triangle(self) -> np.ndarray:
        return triangular_factor([self.X], self.weights)

    @cached_property
    def Q(self) -> np.ndarray:
        """Orthonormal columns that span the weighted design."""
        solved = dtrtrs(self.triangle, self.X.T, trans=1)[0].T
        return solved * np.sqrt(self.weights)[:, None]

    @cached_property
    def leverage(self) -> np.ndarray:
        return np.einsum("ij,ij->i", self.Q, self.Q)

    def bounded(self) -> list[tuple[int, Interval]]:
        """The places in `point` of the parameters that have bounds, with their transforms."""
        return []

    def model_root(self) -> np.ndarray:
        """A root of the covariance that holds if the model's own variance is right."""
        if self.problem.weights_kind != "survey":
            return self.dispersion * self.root
        if self.problem.family.parameters and not self.problem.family.is_linear_gaussian:
            raise ModelError("With survey weights this family needs the default covariance.")
        # Survey weights are no precisions: (X'WX)⁻¹ X'W²X (X'WX)⁻¹.
        spread = triangular_factor([self.Q], self.problem.rows.weights)
        return self.dispersion * dtrtri(self.triangle)[0] @ spread.T

    def refit(self, resample: Problem) -> np.ndarray:
        """The `parameters` of a resample, whose `positions` are rows of this problem."""
        raise NotImplementedError

    def solve_anew(self, resample: Problem) -> "Solution":
        """The whole fit of a resample, which is slower than `refit` but has standard errors."""
        raise NotImplementedError


class LeastSquares(Solution):
    """With as many coefficients as rows the fit is exact, and σ is unknown: NaN."""

    def __init__(self, problem: Problem) -> None:
        y, _, precision, offset, weights, _ = problem.rows
        n, p = problem.count, len(problem.terms)
        self.problem, self.weights = problem, precision * weights
        factor = triangular_factor([problem.X, y - offset], self.weights)
        require_full_rank(factor[:p, :p], problem.terms, REMEDY)
        self.triangle = factor[:p, :p]
        self.root = dtrtri(self.triangle)[0]
        self.point = dtrtrs(self.triangle, factor[:p, p])[0]
        self.residual_length = abs(factor[p, p]) if n > p else 0.0
        self.sigma_ml = self.residual_length / np.sqrt(weights.sum())
        self.known = n > p
        self.dispersion = self.sigma_ml * np.sqrt(n / (n - p)) if n > p else np.nan
        self.extra = np.array([self.dispersion])
        self.layout = Layout({"beta": ["term"], "sigma": []}, {"term": problem.terms})

    @property
    def parameters(self) -> np.ndarray:
        return np.append(self.point, self.dispersion)

    @cached_property
    def log_likelihood(self) -> float:  # type: ignore[override]
        problem, rows = self.problem, self.problem.rows
        with np.errstate(divide="ignore"):
            variable = -rows.weights.sum() * (np.log(self.sigma_ml) + 0.5)
        if problem.constant is not None:
            return float(problem.constant + variable)
        return float(problem.family.constants(rows) @ rows.weights + variable)

    @cached_property
    def residuals(self) -> np.ndarray:  # type: ignore[override]
        rows = self.problem.rows
        return (rows.y - rows.offset - self.X @ self.point) * np.sqrt(self.weights)

    @cached_property
    def scores(self) -> np.ndarray:  # type: ignore[override]
        return self.Q * self.residuals[:, None]

    def solve_anew(self, resample: Problem) -> Solution:
        return LeastSquares(resample)
