"""The marginal of the JZS prior's scales, where the coefficients of a term share one.

A multivariate Cauchy is Normal(0, g σ² I), mixed over g ~ InverseGamma(½, scale²/2). Given each
term's g the model is conjugate, so β and σ integrate out (Rouder and others 2012, equation 9).
"""

import math

import numpy as np
from scipy.linalg import solve_triangular

from srai_ppl.densities.base import Collapsed, Values
from srai_ppl.model.cells import Cells
from srai_ppl.model.specification import Specification
from srai_ppl.numerics.constants import LOG_2PI

MOST_CELLS = 1_000_000  # of the precision matrices in one batch
FARTHEST_LOG = 200.0  # of a g: beyond it there is no mass, and a float would soon overflow


class SharedScaleMarginal(Collapsed):
    """p(log g of each term | y)."""

    description = "beta and sigma: integrated out, then drawn from their Normal and Gamma"

    def __init__(self, model: Specification, cells: Cells) -> None:
        priors = model.priors
        self.first = first = int(not priors.relative[0])  # a flat intercept
        starts, self.terms = np.unique(priors.blocks[first:, 0], return_inverse=True)
        self.names = [model.terms[k] for k in starts]
        self.size, self.scale = len(starts), priors.coefficients[-1]["beta"]
        self.unmixing = solve_triangular(priors.mixing, np.eye(len(priors.mixing)))
        self.triangle = cells.triangle
        self.X = (cells.triangle[:, :-1] @ self.unmixing)[first:, first:]
        self.y, self.shape = cells.triangle[first:, -1], (cells.count - first) / 2
        self.constant = cells.constant + math.lgamma(self.shape) - math.log(2)
        self.constant += first * (LOG_2PI / 2 - math.log(abs(cells.triangle[0, 0])))
        self.constant += self.size * (math.log(self.scale) - LOG_2PI / 2)
        self.cost = 1e-6 + 3e-8 * len(self.terms) ** 2

    def _conditional(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Given the g's: the effects' mean, their precision times σ², and the rate of 1/σ²."""
        penalties = np.exp(-points.clip(-FARTHEST_LOG, FARTHEST_LOG))[:, self.terms]
        precision = self.X.T @ self.X + penalties[:, None] * np.eye(len(self.terms))
        mean = np.linalg.solve(precision, self.y @ self.X)
        squares = ((self.y - mean @ self.X.T) ** 2).sum(axis=1) + (penalties * mean**2).sum(axis=1)
        return mean, precision, squares / 2

    def _batches(self, points: np.ndarray) -> list[np.ndarray]:
        return np.array_split(points, 1 + len(points) * len(self.terms) ** 2 // MOST_CELLS)

    def log_density(self, points: np.ndarray) -> np.ndarray:
        integrals = [
            -np.linalg.slogdet(precision)[1] / 2 - self.shape * np.log(rate)
            for _, precision, rate in map(self._conditional, self._batches(points))
        ]
        log_prior = -(points + self.scale**2 * np.exp(-points)).sum(axis=1) / 2
        log_volume = points[:, self.terms].sum(axis=1) / 2
        return self.constant + log_prior - log_volume + np.concatenate(integrals)

    def complete(self, rng: np.random.Generator, points: np.ndarray) -> tuple[Values, np.ndarray]:
        sigmas, effects = [], []
        for mean, precision, rate in map(self._conditional, self._batches(points)):
            sigmas.append(np.sqrt(rate / rng.standard_gamma(self.shape, len(rate))))
            root = np.linalg.cholesky(precision, upper=True)
            noise = np.linalg.solve(root, rng.standard_normal((*mean.shape, 1)))[..., 0]
            effects.append(mean + sigmas[-1][:, None] * noise)
        sigma, beta = np.concatenate(sigmas), np.vstack(effects) @ self.unmixing[:, self.first :].T
        if self.first:
            row, noise = self.triangle[0], sigma * rng.standard_normal(len(sigma))
            beta[:, 0] += (row[-1] + noise - beta @ row[:-1]) / row[0]
        return {"beta": beta, "sigma": sigma}, np.zeros(len(points))

    def starts(self) -> np.ndarray:
        """Each g at the prior's centre, and then at the size of its term's estimate."""
        centre = np.full((1, self.size), 2 * math.log(self.scale))
        mean, _, rate = self._conditional(centre + 20)
        squares = np.bincount(self.terms, mean[0] ** 2) * self.shape / rate
        return np.vstack(
            [centre, np.log((self.scale**2 + squares) / (1 + np.bincount(self.terms)))]
        )

    def labels(self) -> list[str]:
        return [f"log(g of {name}'s term)" for name in self.names]
