"""Score most proposals by a polynomial, and audit a random few against the true density.

From a few hundred rows on, a log posterior is a polynomial f to within a small error δ = log p − f.
Compute δ only with probability q, and let

    p̂ = exp(f) (1 + (exp(δ) − 1)/q)   if the point was audited,   p̂ = exp(f)   if not.

Then E[p̂] = p, so a chain that accepts on p̂ has the true posterior (Andrieu and Roberts 2009), at a
share q of the cost. That needs p̂ ≥ 0, or q ≥ −δ. So q is several times the largest error that a
pilot found, grows away from the mode as the error does, and is 1 in the tails.
"""

import math
from itertools import combinations_with_replacement

import numpy as np
from scipy.linalg import solve_triangular

from srai_ppl.densities.base import Mode, Target, Values
from srai_ppl.errors import NotApplicable

MOST_QUARTIC_SIZE, MOST_CUBIC_SIZE = 5, 11  # beyond them, Laplace's quadratic serves as it is
FITTING_COST = 1e-13  # of a fit, for each cubed term, in seconds for each proposal that it serves
FIRST_LOOK, LEAST_PILOT = 24, 200  # points
PILOT_SPREAD = 1.2  # in the posterior's standard deviations
MOST_LAPLACE_ERROR, MOST_UNCORRECTED = 1.2, 0.05  # at the first look, to be worth a pilot
SAFETY, LEAST_SHARE, MOST_SHARE = 4.0, 0.01, 0.8  # q over the error; and limits to q in the bulk


class Audited(Target):
    """Raises `NotApplicable` unless the polynomial would save most of the work."""

    def __init__(self, inner: Target, mode: Mode, rng: np.random.Generator) -> None:
        self.inner, self.mode, self.size = inner, mode, inner.size
        self.whitening = np.linalg.inv(mode.root)
        self.degree = _degree(inner)
        # Each term is a product of four of 1, z₁, z₂, …, and so of two pairs of those.
        factors = range(self.size + 1 if self.degree > 2 else 1)
        self.pairs = np.triu_indices(len(factors))
        place = np.zeros((len(factors),) * 2, dtype=int)
        place[self.pairs] = range(len(self.pairs[0]))
        terms = np.array(list(combinations_with_replacement(factors, 4)))
        terms = terms[terms[:, 0] == 0] if self.degree == 3 else terms
        left, right = place[terms[:, 0], terms[:, 1]], place[terms[:, 2], terms[:, 3]]
        count = max(LEAST_PILOT, 2 * len(terms))
        z = PILOT_SPREAD * rng.standard_normal((count, self.size))
        first = self._beyond_laplace(z[:FIRST_LOOK])
        if not first.std() < (MOST_LAPLACE_ERROR if self.degree > 2 else MOST_UNCORRECTED):
            raise NotApplicable("it is far from Gaussian")
        excess = np.append(first, self._beyond_laplace(z[FIRST_LOOK:]))
        if not np.isfinite(excess).all():
            raise NotApplicable("it has an edge near its mode")

        squares, pairs = (z**2).sum(axis=1), self._pairs(z.T)
        growth = self._growth(squares)
        monomials = pairs[left] * pairs[right] / growth
        inverse_root = solve_triangular(
            np.linalg.cholesky(monomials @ monomials.T), np.eye(len(terms)), lower=True
        )
        orthonormal = inverse_root @ monomials
        projected = orthonormal @ (excess / growth)
        self.coefficients = np.zeros((left.max() + 1, len(pairs)))
        self.coefficients[left, right] = projected @ inverse_root
        # Each point's error, had the fit not seen it.
        errors = (excess / growth - projected @ orthonormal) / (1 - (orthonormal**2).sum(axis=0))
        self.least_share = max(SAFETY * np.abs(errors).max(), LEAST_SHARE / growth.mean())
        share = float(self._shares(squares).mean())
        if share > MOST_SHARE:
            raise NotApplicable("no polynomial is close enough")
        self.cost = share * inner.cost + 5e-10 * len(terms)
        self.description = (
            f"most proposals are scored by a polynomial, and about {share:.0%} by the rows "
            "themselves, at random, which corrects for its error"
        )

    def _beyond_laplace(self, z: np.ndarray) -> np.ndarray:
        log_p = self.inner.safe_log_density(self.mode.point + z @ self.mode.root.T)
        return log_p - self.mode.value + (z**2).sum(axis=1) / 2

    def _pairs(self, z: np.ndarray) -> np.ndarray:
        factors = np.vstack([np.ones(z.shape[1]), z])
        return factors[self.pairs[0]] * factors[self.pairs[1]]

    def _growth(self, squares: np.ndarray) -> np.ndarray:
        """How the first term that the polynomial lacks grows with the squared distance."""
        return (1 + squares / self.size) ** ((self.degree + 1) / 2)

    def _shares(self, squares: np.ndarray) -> np.ndarray:
        """q."""
        is_far = squares > self.size + 8 * math.sqrt(2 * self.size)
        return np.where(is_far, 1, np.minimum(self.least_share * self._growth(squares), 1))

    def _polynomial(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """f and q."""
        z = self.whitening @ (points - self.mode.point).T
        squares, pairs = np.einsum("km,km->m", z, z), self._pairs(z)
        excess = np.einsum("km,km->m", self.coefficients @ pairs, pairs[: len(self.coefficients)])
        return self.mode.value - squares / 2 + excess, self._shares(squares)

    def unbiased_log_density(self, rng: np.random.Generator, points: np.ndarray) -> np.ndarray:
        """log p̂."""
        f, q = self._polynomial(points)
        audited = np.flatnonzero(rng.random(len(points)) < q)
        log_p, q = self.inner.safe_log_density(points[audited]), q[audited]
        with np.errstate(all="ignore"):  # far out, where q is 1, the polynomial is wild
            correction = np.log1p(np.maximum(np.expm1(log_p - f[audited]) / q, -1))
        f[audited] = np.where(q < 1, f[audited] + correction, log_p)
        return f

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """The polynomial near the mode and the truth far from it, which is enough for a pilot."""
        f, q = self._polynomial(points)
        f[q == 1] = self.inner.safe_log_density(points[q == 1])
        return f

    def complete(self, rng: np.random.Generator, points: np.ndarray) -> tuple[Values, np.ndarray]:
        return self.inner.complete(rng, points)

    def skewed_axes(self, root: np.ndarray) -> np.ndarray:
        return self.inner.skewed_axes(root)

    def labels(self) -> list[str]:
        return self.inner.labels()


def _degree(target: Target) -> int:
    """The highest whose fit costs much less than the scores that it spares."""
    if target.size <= MOST_QUARTIC_SIZE:
        return 4
    is_repaid = FITTING_COST * math.comb(target.size + 3, 3) ** 3 < target.cost
    return 3 if is_repaid and target.size <= MOST_CUBIC_SIZE else 2
