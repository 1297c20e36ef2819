"""More data for a regression: each of some rows observed n times."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import gammaln

from srai_ppl.model.likelihoods import Family

TINY = np.finfo(float).tiny


def category_probabilities(family: Family, eta: np.ndarray, cutpoints: np.ndarray) -> np.ndarray:
    """P(y = k) of an ordinal response, shaped (draws, rows, levels), each from its nearer tail."""
    below = np.diff(family.cumulative(eta, cutpoints), prepend=0, append=1)
    above = -np.diff(family.cumulative(-eta, -cutpoints), prepend=1, append=0)
    lower_edges = np.pad(cutpoints, ((0, 0), (1, 0)), constant_values=-np.inf)
    return np.where(lower_edges[:, None] > eta[..., None], above, below)


@dataclass(frozen=True, eq=False)
class RowExperiment:
    """An outcome holds each row's total, or for an ordinal row its count of each level.

    A Gaussian outcome holds each row's mean instead, and then the squares about those means.
    Totals are sufficient for everything but a negative binomial's α.
    """

    family: Family
    n: int
    eta: np.ndarray  # (draws, rows)
    trials: np.ndarray
    extra: np.ndarray

    @cached_property
    def _probabilities(self) -> np.ndarray:
        return category_probabilities(self.family, self.eta, self.extra)

    def simulate(self, rng: np.random.Generator) -> np.ndarray:
        """An outcome for each draw."""
        family, n, eta = self.family, self.n, self.eta
        if family.name == "ordinal":
            return rng.multinomial(n, self._probabilities).reshape(len(eta), -1)
        if family.is_count:
            return family.draw(rng, eta + np.log(n), self.trials, n * self.extra)
        if family.is_binary:
            return Family("binomial", family.link).draw(rng, eta, n * self.trials, self.extra)
        means = family.draw(rng, eta, n * self.trials, self.extra)
        if n == 1:
            return means
        squares = self.extra[:, 0] ** 2 * rng.chisquare((n - 1) * eta.shape[1], len(eta))
        return np.column_stack([means, squares])

    def log_likelihood(self, outcomes: np.ndarray) -> np.ndarray:
        """Of each outcome under each draw, up to a constant for each outcome."""
        family, n, eta = self.family, self.n, self.eta
        if family.name == "ordinal":
            return outcomes @ _log(self._probabilities).reshape(len(eta), -1).T
        if family.is_binary:
            failures = n * self.trials - outcomes
            success, failure = (_log(family.inverse_link(side)).T for side in (eta, -eta))
            return outcomes @ success + failures @ failure
        if family.name == "poisson":
            return outcomes @ eta.T - n * np.exp(eta).sum(axis=1)
        return (self._gaussian if family.name == "gaussian" else self._negative_binomial)(outcomes)

    def _gaussian(self, outcomes: np.ndarray) -> np.ndarray:
        rows, sigma = self.eta.shape[1], self.extra[:, 0]
        origin, weights = self.eta.mean(axis=0), np.sqrt(self.n * self.trials)
        seen, expected = (outcomes[:, :rows] - origin) * weights, (self.eta - origin) * weights
        own = (seen**2).sum(axis=1) + outcomes[:, rows:].sum(axis=1)
        squares = own[:, None] - 2 * seen @ expected.T + (expected**2).sum(axis=1)
        return -squares / (2 * sigma**2) - self.n * rows * np.log(sigma)

    def _negative_binomial(self, outcomes: np.ndarray) -> np.ndarray:
        """A total of n is negative binomial with mean nμ and shape nα."""
        shape, log_odds = self.n * self.extra[:, 0], self.eta - np.log(self.extra)
        total = -outcomes @ np.logaddexp(0, -log_odds).T - shape * np.logaddexp(0, log_odds).sum(1)
        for counts in outcomes.T:
            total += gammaln(counts[:, None] + shape) - gammaln(shape)
        return total


def _log(probabilities: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(probabilities, TINY))
