"""A study of n more observations of some units, reduced to its sufficient statistics."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from srai_ppl.densities.units import off_the_ends


@dataclass(frozen=True)
class Experiment:
    """`parameter` is shaped (draws, units, ...), and `sigma` broadcasts against it."""

    family: str
    n: float
    parameter: np.ndarray
    sigma: np.ndarray | None
    learns_sigma: bool

    def simulate(self, rng: np.random.Generator) -> np.ndarray:
        """An outcome for each draw: totals, or means and then any sums of squares about them."""
        n, theta = self.n, self.parameter
        if self.family == "binomial":
            outcomes = rng.binomial(int(n), theta)
        elif self.family == "multinomial":
            outcomes = rng.multinomial(int(n), theta)
        elif self.family == "poisson":
            outcomes = rng.poisson(n * theta)
        elif self.family == "exponential":
            outcomes = rng.standard_gamma(n, theta.shape) / theta
        else:
            assert self.sigma is not None
            outcomes = rng.normal(theta, self.sigma / np.sqrt(n or 1))
            if self.learns_sigma:
                squares = 2 * rng.standard_gamma(max(n - 1, 0) / 2, theta.shape) * self.sigma**2
                outcomes = np.hstack([outcomes, squares])
        return np.reshape(outcomes, (len(theta), -1)).astype(float)

    def log_likelihood(self, outcomes: np.ndarray) -> np.ndarray:
        """Of each outcome (rows) under each draw (columns), up to a constant for each outcome."""
        natural, cumulant = self._exponential_family
        if self.family == "normal":
            units = self.parameter.shape[1]
            means = outcomes[:, :units] - self.parameter.mean(0)
            squares = self.n * means**2 + (outcomes[:, units:] if self.learns_sigma else 0)
            outcomes = np.hstack([self.n * means, squares])
        return outcomes @ natural.T - self.n * cumulant

    @cached_property
    def _exponential_family(self) -> tuple[np.ndarray, np.ndarray]:
        """Each draw's natural parameters, and its cumulant for one observation."""
        theta = self.parameter
        if self.family == "normal":
            assert self.sigma is not None
            precision, gap = np.broadcast_to(self.sigma**-2, theta.shape), theta - theta.mean(0)
            cumulant = (precision * gap**2 - np.log(precision)).sum(1) / 2
            return np.hstack([precision * gap, -precision / 2]), cumulant
        theta = off_the_ends(theta.copy(), 1 if self.family == "binomial" else np.inf)
        if self.family == "binomial":
            return np.log(theta) - np.log1p(-theta), -np.log1p(-theta).sum(1)
        if self.family == "multinomial":
            return np.log(theta).reshape(len(theta), -1), np.zeros(len(theta))
        if self.family == "poisson":
            return np.log(theta), theta.sum(1)
        return -theta, -np.log(theta).sum(1)
