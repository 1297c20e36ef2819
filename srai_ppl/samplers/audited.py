"""Score most proposals by a polynomial, and audit a random few against the true density.

With many rows, a log posterior is a cubic polynomial f to within a small error δ = log p − f.
Compute δ only with probability q, and let

    p̂ = exp(f) (1 + (exp(δ) − 1)/q)   if the point was audited,   p̂ = exp(f)   if not.

Then E[p̂] = p, so a chain that accepts on p̂ has the true posterior (Andrieu and Roberts 2009), at a
share q of the cost. That needs p̂ ≥ 0, or q ≥ −δ. So q is several times the largest error that a
pilot found, grows away from the mode as the error does, and is 1 in the tails.
"""

import math
from itertools import combinations_with_replacement

import numpy as np

from srai_ppl.densities.base import Mode, Target, Values
from srai_ppl.errors import NotApplicable

MOST_CUBIC_TERMS = 400  # beyond them, Laplace's quadratic serves as it is
FIRST_LOOK, LEAST_PILOT = 24, 200  # points
PILOT_SPREAD = 1.2  # in the posterior's standard deviations
MOST_LAPLACE_ERROR = 0.5
SAFETY, LEAST_SHARE, MOST_SHARE = 4.0, 0.01, 0.5  # q over the error; and limits to q in the bulk


class Audited(Target):
    """Raises `NotApplicable` unless the polynomial would save most of the work."""

    def __init__(self, inner: Target, mode: Mode, rng: np.random.Generator) -> None:
        self.inner, self.mode, self.size = inner, mode, inner.size
        self.whitening = np.linalg.inv(mode.root)
        is_cubic = math.comb(self.size + 3, 3) <= MOST_CUBIC_TERMS
        # Each term is a product of three of 1, z₁, z₂, …
        terms = combinations_with_replacement(range(self.size + 1 if is_cubic else 1), 3)
        self.terms, self.error_power = np.array(list(terms)).T, 2 if is_cubic else 1.5
        count = max(LEAST_PILOT, 2 * self.terms.shape[1])
        z = PILOT_SPREAD * rng.standard_normal((count, self.size))
        first = self._beyond_laplace(z[:FIRST_LOOK])
        if not first.std() < MOST_LAPLACE_ERROR / (1 if is_cubic else 10):
            raise NotApplicable("it is far from Gaussian")
        excess = np.append(first, self._beyond_laplace(z[FIRST_LOOK:]))
        if not np.isfinite(excess).all():
            raise NotApplicable("it has an edge near its mode")

        growth = self._growth(z)
        Q, R = np.linalg.qr(self._monomials(z) / growth[:, None])
        projected = Q.T @ (excess / growth)
        self.coefficients = np.linalg.solve(R, projected)
        # Each point's error, had the fit not seen it.
        errors = (excess / growth - Q @ projected) / (1 - (Q**2).sum(axis=1))
        self.least_share = max(SAFETY * np.abs(errors).max(), LEAST_SHARE / growth.mean())
        share = float(self._shares(z).mean())
        if share > MOST_SHARE:
            raise NotApplicable("no polynomial is close enough")
        self.cost = share * inner.cost + 2e-9 * self.terms.shape[1]
        self.description = (
            f"most proposals are scored by a polynomial, and about {share:.0%} by the rows "
            "themselves, at random, which corrects for its error"
        )

    def _beyond_laplace(self, z: np.ndarray) -> np.ndarray:
        log_p = self.inner.safe_log_density(self.mode.point + z @ self.mode.root.T)
        return log_p - self.mode.value + (z**2).sum(axis=1) / 2

    def _monomials(self, z: np.ndarray) -> np.ndarray:
        factors = np.vstack([np.ones(len(z)), z.T])
        return (factors[self.terms[0]] * factors[self.terms[1]] * factors[self.terms[2]]).T

    def _growth(self, z: np.ndarray) -> np.ndarray:
        """How the first term that the polynomial lacks grows with the distance from the mode."""
        return (1 + (z**2).sum(axis=1) / self.size) ** self.error_power

    def _shares(self, z: np.ndarray) -> np.ndarray:
        """q."""
        is_far = (z**2).sum(axis=1) > self.size + 8 * math.sqrt(2 * self.size)
        return np.where(is_far, 1, np.minimum(self.least_share * self._growth(z), 1))

    def _polynomial(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """f and q."""
        z = (points - self.mode.point) @ self.whitening.T
        f = self.mode.value - (z**2).sum(axis=1) / 2 + self._monomials(z) @ self.coefficients
        return f, self._shares(z)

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
