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
SMOOTHING_PASSES = 3
# In typical errors times √leverage: about twice the standard error of a fitted normal median.
FIRST_BANDWIDTH = 5.0
# Distances in bandwidths: of a row that is fitted exactly, and of one too far to matter.
EXACT_FIT_DISTANCE, FAR_DISTANCE = 2.0, 10.0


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

    The solver works on `columns`, which are orthonormal, with β = `basis` γ. The covariance is
    D⁻¹ J D⁻¹, where J is that of the scores and D = Σ w f xx' needs each row's density f at its
    quantile. That comes from `_smoothed_slope`, or if `nid` from `_nid_slope`.
    """

    def __init__(self, problem: Problem, quantile: Any, nid: bool = False) -> None:
        if problem.rows.bounds.size or problem.family.has_known_sigma:
            raise ModelError("A quantile regression takes no censored=, truncated= or sigma=.")
        if not problem.family.is_linear_gaussian:
            raise ModelError(
                "A quantile regression assumes no distribution. Declare it without "
                f"family={problem.family.name!r}."
            )
        self.problem, self.levels, self.nid = problem, quantile_levels(quantile), nid
        self.weights = problem.rows.sizes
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
    def leverage(self) -> np.ndarray:
        return self.weights * np.einsum("ij,ij->i", self.columns, self.columns)

    @cached_property
    def errors(self) -> np.ndarray:
        """y less its fitted quantile, with a row for each level. An exact fit gives exactly 0."""
        fitted = np.array([self.columns @ vertex.coefficients for vertex in self.vertices])
        errors = self.y - fitted
        errors[np.abs(errors) <= ROUNDING * np.abs(fitted).mean(axis=1, keepdims=True)] = 0
        for own, vertex in zip(errors, self.vertices, strict=True):
            own[vertex.basis] = 0
        return errors

    @cached_property
    def signs(self) -> np.ndarray:
        """τ − 1[error < 0]. A row that is fitted exactly counts as in the nearer tail."""
        tau = self.levels[:, None]
        return tau - np.where(self.errors == 0, tau < 0.5, self.errors < 0)

    @cached_property
    def residuals(self) -> np.ndarray:  # type: ignore[override]
        return self.signs.mean(axis=0) * np.sqrt(self.weights)

    @property
    def objective(self) -> np.ndarray:
        pairs = zip(self.errors * self.weights, self.levels, strict=True)
        return np.array([check_loss(errors, tau) for errors, tau in pairs])

    @cached_property
    def root(self) -> np.ndarray:  # type: ignore[override]
        return block_diag(*(self.basis @ root for root, _ in self._roots))

    @cached_property
    def known(self) -> np.ndarray:  # type: ignore[override]
        return np.repeat([known for _, known in self._roots], len(self.basis))

    @cached_property
    def scores(self) -> np.ndarray:  # type: ignore[override]
        parts = zip(self.signs, self._roots, strict=True)
        return np.hstack([sign[:, None] * (self._weighted[0] @ root) for sign, (root, _) in parts])

    def model_root(self) -> np.ndarray:
        """With J = (min(τ, τ') − ττ') Σ w²xx', which holds if the quantiles are linear in x."""
        spread = np.eye(len(self.basis))
        if self.problem.weights_kind in ("precision", "survey"):
            spread = triangular_factor([self.columns], self.weights**2).T
        bridge = np.minimum.outer(self.levels, self.levels) - np.outer(self.levels, self.levels)
        own = block_diag(*(self.basis @ root @ root.T @ spread for root, _ in self._roots))
        return own @ np.kron(np.linalg.cholesky(bridge), np.eye(len(spread)))

    def refit(self, resample: Problem) -> np.ndarray:
        weights = np.bincount(resample.positions, resample.rows.sizes)
        rows = np.flatnonzero(weights)
        X, y = self.columns[rows] * weights[rows, None], self.y[rows] * weights[rows]
        starts = zip(self.levels, self.vertices, strict=True)
        return self._natural(
            [solve_quantile(X, y, t, v.coefficients).coefficients for t, v in starts]
        )

    def solve_anew(self, resample: Problem) -> Solution:
        return CheckLoss(resample, self.levels, self.nid)

    def warn_if_unknown(self) -> None:
        if levels := self.levels[~self.known[:: len(self.basis)]].tolist():
            warn(
                f"The quantiles {levels} have no standard errors: the response is too tied or too "
                "sparse there to estimate its density. Use bootstrap(model, quantile=...).",
                ModelWarning,
            )

    @cached_property
    def _roots(self) -> list[tuple[np.ndarray, bool]]:
        """For each level a root of D⁻¹, and whether D is invertible."""
        slope_of = self._nid_slope if self.nid else self._smoothed_slope
        slopes = [slope_of(place) for place in range(len(self.levels))]
        return [(inverse_root(-D)[0], np.linalg.cond(D) < 1 / ROUNDING) for D in slopes]

    def _nid_slope(self, place: int) -> np.ndarray:
        """f is 2h over the gap between the fits at τ ± h (Hendricks and Koenker, 1992)."""
        tau, start = self.levels[place], self.vertices[place].coefficients
        h = bandwidth(tau, self.problem.count)
        low, high = (
            self.columns @ solve_quantile(*self._weighted, t, start).coefficients
            for t in (tau - h, tau + h)
        )
        apart = high - low > ROUNDING * np.maximum(np.abs(high), np.abs(low)).mean()
        density = np.divide(2 * h, high - low, out=np.zeros(len(low)), where=apart)
        return (self.columns.T * (self.weights * density)) @ self.columns

    def _smoothed_slope(self, place: int) -> np.ndarray:
        """f = φ(error/s)/s, where s is the standard error of the row's own fitted quantile.

        This is induced smoothing (Brown and Wang, 2005), which assumes nothing about how the
        spread varies with x. As s depends on D, the two are found in turn.
        """
        tau, errors, copies = self.levels[place], self.errors[place], self.problem.copies
        X, inexact, h = self.columns, errors != 0, bandwidth(tau, self.problem.count)
        below, above = (copies @ side / self.problem.count for side in (errors < 0, errors > 0))
        if below < tau - h and above < 1 - tau - h:  # ties fill the whole neighbourhood
            return np.zeros((X.shape[1], X.shape[1]))
        sizes = np.abs(errors[inexact])
        typical = np.exp(np.average(np.log(sizes), weights=copies[inexact]))
        # A bandwidth is at least the step of a rounded response, and at most its range.
        limits = sizes.min() / typical, sizes.max() / typical
        scores = X * (self.weights * self.signs[place] / np.sqrt(copies))[:, None]
        meat_root = np.linalg.cholesky(scores.T @ scores)
        # The fit passes through p rows by construction, so their zeros would overstate f.
        basis, exact = self.vertices[place].basis, np.zeros(len(X))
        exact[basis] = self.weights[basis] / copies[basis] * np.exp(-(EXACT_FIT_DISTANCE**2) / 2)
        size, weight = np.abs(errors) / typical, self.weights * inexact
        s = np.clip(FIRST_BANDWIDTH * np.sqrt(self.leverage / copies), *limits)
        for step in range(SMOOTHING_PASSES):
            near = np.flatnonzero(size < FAR_DISTANCE * s)
            kernel = weight[near] * np.exp(-((size[near] / s[near]) ** 2) / 2) + exact[near]
            rows = X[near]
            slope = (rows.T * (kernel / s[near])) @ rows / np.sqrt(2 * np.pi)
            if step > 0:  # the bandwidths have settled, so far rows stay far
                X, size, weight, exact = rows, size[near], weight[near], exact[near]
            spread = X @ np.linalg.lstsq(slope, meat_root)[0]
            s = np.clip(np.sqrt(np.einsum("ij,ij->i", spread, spread)), *limits)
        return slope / typical

    def _natural(self, coefficients: list[np.ndarray]) -> np.ndarray:
        return np.ravel(np.array(coefficients) @ self.basis.T + self.origin)
