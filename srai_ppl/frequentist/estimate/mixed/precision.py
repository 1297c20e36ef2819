"""The design of a mixed model's latent values, and their precision given the data.

The design M = [A, D] has sparse columns for the group effects, and a few dense ones for smooths and
fixed coefficients. Arrays hold a column in each row, and the data's rows along their last axis.
With several linear predictors these rows are stacked, and the curvature W has a small matrix for
each row of the data: it is shaped (predictors, predictors, rows).
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dtrtri

from srai_ppl.numerics.sparse_cholesky import Pattern, SparseCholesky


def weighted(curvature: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """W times each column."""
    if len(curvature) == 1:
        return columns * curvature[0, 0]
    stacked = columns.reshape(*columns.shape[:-1], *curvature.shape[1:])
    return np.einsum("pqi,...qi->...pi", curvature, stacked).reshape(columns.shape)


class Design(NamedTuple):
    """M. The latent values have standard Normal priors, but for the last `flat` of them."""

    pattern: Pattern
    sparse: np.ndarray  # by slot and row
    dense: np.ndarray
    flat: int

    @property
    def prior(self) -> np.ndarray:
        """Each latent value's prior precision."""
        prior = np.ones(self.pattern.size + len(self.dense))
        prior[len(prior) - self.flat :] = 0
        return prior

    def with_fixed(self, columns: np.ndarray) -> "Design":
        """With further dense columns, whose coefficients have flat priors."""
        dense = np.concatenate([self.dense, columns]) if len(self.dense) else columns
        return self._replace(dense=dense, flat=self.flat + len(columns))

    def times(self, latent: np.ndarray) -> np.ndarray:
        """M @ latent."""
        return self.pattern.times(self.sparse, latent) + latent[self.pattern.size :] @ self.dense

    def transposed_times(self, vector: np.ndarray) -> np.ndarray:
        """M' @ vector."""
        by_effect = self.pattern.transposed_times(self.sparse, vector)
        return np.concatenate([by_effect, self.dense @ vector])

    def outer(self, vector: np.ndarray, latent: np.ndarray) -> np.ndarray:
        """The entries of vector latent' where the effects' columns of M have their own."""
        smooth = latent[self.pattern.size : len(latent) - self.flat]
        return np.concatenate([latent.take(self.pattern.index) * vector, smooth[:, None] * vector])


class Precision:
    """H = M'WM + the priors' precision, factorised.

    With F the fit of the dense columns by the sparse ones, and R = D − AF, what remains after the
    sparse columns is S = R'WR + F'F + the prior's. That sum of squares keeps its digits however
    large the effects are.

    Raises:
        LinAlgError: If H is not positive definite.
    """

    def __init__(self, design: Design, curvature: np.ndarray) -> None:
        pattern, sparse, dense, flat = self.design = design
        self.predictors, scaled = len(curvature), weighted(curvature, sparse)
        self.factor = SparseCholesky(pattern, sparse, scaled)
        self.fits, self.residuals, self.whitening = np.empty((0, pattern.size)), dense, np.eye(0)
        if not len(dense):
            return
        crossed = [pattern.transposed_times(sparse, each) for each in weighted(curvature, dense)]
        self.fits = self.factor.solve(np.array(crossed))
        self.residuals = dense - [pattern.times(sparse, fit) for fit in self.fits]
        remaining = self.residuals @ weighted(curvature, self.residuals).T + self.fits @ self.fits.T
        remaining.flat[: (len(dense) - flat) * (len(dense) + 1) : len(dense) + 1] += 1
        self.whitening = dtrtri(np.linalg.cholesky(remaining), 1)[0]

    @property
    def fixed_root(self) -> np.ndarray:
        """A root of the covariance of the coefficients that have flat priors."""
        first = len(self.whitening) - self.design.flat
        return self.whitening[first:, first:].T

    def solve(self, vector: np.ndarray) -> np.ndarray:
        """H⁻¹ vector."""
        size = self.design.pattern.size
        dense = self.whitening @ (vector[size:] - self.fits @ vector[:size]) @ self.whitening
        return np.concatenate(
            [self.factor.solve(vector[None, :size])[0] - dense @ self.fits, dense]
        )

    def spread(self, noise: np.ndarray) -> np.ndarray:
        """Rows of standard Normal noise, given the covariance H⁻¹.

        The coefficients with flat priors move with their own noise alone, by `fixed_root`.
        """
        size = self.design.pattern.size
        dense = noise[:, size:] @ self.whitening
        return np.hstack([self.factor.spread(noise[:, :size]) - dense @ self.fits, dense])

    def log_determinant(self, dense: int) -> float:
        """Of the part of H for the sparse columns and this many dense ones."""
        return self.factor.log_determinant - 2 * np.log(self.whitening.diagonal()[:dense]).sum()

    def row_covariances(self, dense: int) -> tuple[np.ndarray, np.ndarray]:
        """For that same part: M H⁻¹ where M has entries, and Var[η] in each row, shaped as W."""
        pattern, sparse, columns, _ = self.design
        whitening, by_slot = self.whitening[:dense, :dense], self.factor.times_inverse(sparse)
        by_dense = whitening.T @ whitening @ self.residuals[:dense]
        for fit, column in zip(self.fits, by_dense, strict=False):
            by_slot -= fit.take(pattern.index) * column
        shape = (-1, self.predictors, sparse.shape[1] // self.predictors)
        own, products = np.concatenate([sparse, columns[:dense]]), np.vstack([by_slot, by_dense])
        return products, np.einsum("kpi,kqi->pqi", own.reshape(shape), products.reshape(shape))


def concave_precision(design: Design, curvature: np.ndarray) -> tuple[Precision, bool]:
    """H, and whether it is positive definite. If not, the size of W's diagonal stands in for W."""
    try:
        return Precision(design, curvature), True
    except np.linalg.LinAlgError:
        return Precision(design, np.abs(curvature) * np.eye(len(curvature))[..., None]), False
