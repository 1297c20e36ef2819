"""Quantile regression at one or several levels, with a sandwich covariance across them."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import block_diag
from scipy.linalg.lapack import dtrtri
from scipy.special import ndtri

from srai_ppl.alerts import warn
from srai_ppl.errors import ModelError, ModelWarning
from srai_ppl.frequentist.estimate.problem import Problem
from srai_ppl.frequentist.estimate.solution import Solution
from srai_ppl.frequentist.layout import Layout, quantile_levels
from srai_ppl.model.identification import require_full_rank
from srai_ppl.numerics.newton import inverse_root
from srai_ppl.numerics.qr import rough_factor, triangular_factor
from srai_ppl.numerics.quantile import check_loss, solve_quantile

# Fitted values that differ by less than this share of their size are equal.
ROUNDING = 1e-11


def bandwidth(tau: float, n: float) -> float:
    """Hall and Sheather's, halved until τ ± h are both probabilities."""
    z = ndtri(tau)
    density = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    h = (ndtri(0.975) ** 2 * 1.5 * density**2 / (2 * z**2 + 1) / n) ** (1 / 3)
    while h >= min(tau, 1 - tau):
        h /= 2
    return h


class CheckLoss(Solution):
    """Minimises Σ wᵢ ρ_τ(yᵢ − xᵢβ). The point holds each level's β in turn.

    The solver works on `columns`, which are orthonormal, with β = `basis` γ.
    """

    def __init__(self, problem: Problem, quantile: Any) -> None:
        if problem.family.name != "gaussian":
            raise ModelError(
                "A quantile regression assumes no distribution. Declare it without "
                f"family={problem.family.name!r}."
            )
        self.problem, self.levels = problem, quantile_levels(quantile)
        self.weights = problem.rows.weights * problem.rows.trials
        self.triangle = rough_factor(problem.X, problem.rows.y, self.weights)[:-1, :-1]
        require_full_rank(self.triangle, problem.terms, "Remove a term.")
        self.basis = dtrtri(self.triangle)[0]
        self.columns = problem.X @ self.basis
        # Taking the response's origin out first keeps the digits of its differences.
        ones = [j for j, term in enumerate(problem.terms) if term == "Intercept"]
        y = problem.rows.y - problem.rows.offset
        self.origin = np.zeros(len(problem.terms))
        self.origin[ones] = np.median(y)
        self.y = y - self.origin.sum()
        self._weighted = self.columns, self.y
        if problem.weights_kind is not None:
            self._weighted = self.columns * self.weights[:, None], self.y * self.weights
        self.vertices = [
            solve_quantile(*self._weighted, tau, test_unique=True) for tau in self.levels
        ]
        self.point = self._natural([vertex.coefficients for vertex in self.vertices])
        dims = ["quantile", "term"] if np.ndim(quantile) else ["term"]
        coords = {"quantile": self.levels.tolist(), "term": problem.terms}
        self.layout = Layout({"beta": dims}, coords)

    @cached_property
    def residuals(self) -> np.ndarray:
        """A row for each level."""
        residuals = np.array([self.y - self.columns @ v.coefficients for v in self.vertices])
        for own, vertex in zip(residuals, self.vertices, strict=True):
            own[vertex.basis] = 0
        return residuals

    @property
    def objective(self) -> np.ndarray:
        pairs = zip(self.residuals * self.weights, self.levels, strict=True)
        return np.array([check_loss(residuals, tau) for residuals, tau in pairs])

    @cached_property
    def root(self) -> np.ndarray:  # type: ignore[override]
        return block_diag(*(self.basis @ root for root, _ in self._roots))

    @cached_property
    def known(self) -> np.ndarray:  # type: ignore[override]
        return np.repeat([known for _, known in self._roots], len(self.basis))

    @cached_property
    def scores(self) -> np.ndarray:  # type: ignore[override]
        signs = self.levels[:, None] - (self.residuals < 0)
        parts = zip(signs, self._roots, strict=True)
        return np.hstack([sign[:, None] * (self._weighted[0] @ root) for sign, (root, _) in parts])

    def model_root(self) -> np.ndarray:
        """D⁻¹ J D⁻¹ times min(τ, τ') − ττ', where J = Σ w²xx' and D = Σ w f xx'."""
        spread = np.eye(len(self.basis))
        if self.problem.weights_kind in ("precision", "survey"):
            spread = triangular_factor([self.columns], self.weights**2).T
        bridge = np.minimum.outer(self.levels, self.levels) - np.outer(self.levels, self.levels)
        own = block_diag(*(self.basis @ root @ root.T @ spread for root, _ in self._roots))
        return own @ np.kron(np.linalg.cholesky(bridge), np.eye(len(spread)))

    def refit(self, resample: Problem) -> np.ndarray:
        weights = np.bincount(resample.positions, resample.rows.weights * resample.rows.trials)
        rows = np.flatnonzero(weights)
        X, y = self.columns[rows] * weights[rows, None], self.y[rows] * weights[rows]
        starts = zip(self.levels, self.vertices, strict=True)
        return self._natural(
            [solve_quantile(X, y, t, v.coefficients).coefficients for t, v in starts]
        )

    def warn_if_unknown(self) -> None:
        if levels := self.levels[~self.known[:: len(self.basis)]].tolist():
            warn(
                f"The quantiles {levels} have no standard errors: the response is too tied or too "
                "sparse there to estimate its density. Use bootstrap(model, quantile=...).",
                ModelWarning,
            )

    @cached_property
    def _roots(self) -> list[tuple[np.ndarray, bool]]:
        """For each level a root of D⁻¹, and whether D is invertible.

        Each row's density f is 2h over the gap between its fitted quantiles at τ ± h (Hendricks
        and Koenker, 1992), so the errors need not be alike from row to row.
        """
        roots = []
        for tau, vertex in zip(self.levels, self.vertices, strict=True):
            h = bandwidth(tau, self.problem.count)
            low, high = (
                self.columns @ solve_quantile(*self._weighted, t, vertex.coefficients).coefficients
                for t in (tau - h, tau + h)
            )
            apart = high - low > ROUNDING * np.maximum(np.abs(high), np.abs(low)).mean()
            density = np.divide(2 * h, high - low, out=np.zeros(len(low)), where=apart)
            factor = rough_factor(self.columns, self.y, self.weights * density)[:-1, :-1]
            slope = factor.T @ factor
            roots.append((inverse_root(-slope)[0], np.linalg.cond(slope) < 1 / ROUNDING))
        return roots

    def _natural(self, coefficients: list[np.ndarray]) -> np.ndarray:
        return np.ravel(np.array(coefficients) @ self.basis.T + self.origin)
