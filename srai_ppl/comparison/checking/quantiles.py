"""A generator that returns chosen quantiles, which turns a random function into a smooth map.

If x = f(z) is one to one and z is standard normal, x has the density φ(z) / |det ∂f/∂z|.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from srai_ppl.errors import NotApplicable

STEP = 1e-3  # of a score, for differences
MOST_COUPLED = 60  # scores whose whole Jacobian is worth its cost
UNFOLLOWED = "its random numbers don't map one to one to its values"


class Quantiles(np.random.Generator):
    """Each continuous draw is the quantile Φ(z) of its law, for the next of the normal scores z.

    With `rates`, a gamma's or an exponential's scale is read as a rate.
    """

    def __init__(self, rates: bool = False) -> None:
        super().__init__(np.random.PCG64(0))
        self._rates, self._untouched = rates, self.bit_generator.state

    def play[T](self, function: Callable[[Any], T], scores: np.ndarray) -> T:
        self._scores, self.used = scores, 0
        result = function(self)
        if self.bit_generator.state != self._untouched:  # a law that is not listed here
            raise NotApplicable(UNFOLLOWED)
        return result

    def _next(self, size: Any, *parameters: Any) -> Any:
        shape = np.broadcast(0, *parameters).shape if size is None else tuple(np.atleast_1d(size))
        start, self.used = self.used, self.used + math.prod(shape)
        if self.used > len(self._scores):
            raise NotApplicable(UNFOLLOWED)
        return self._scores[start : self.used].reshape(shape).copy()[()]

    def standard_normal(self, size: Any = None) -> Any:  # type: ignore[override]
        return self._next(size)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return np.add(loc, np.multiply(scale, self._next(size, loc, scale)))

    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
        return np.exp(self.normal(mean, sigma, size))

    def multivariate_normal(self, mean: Any, cov: Any, size: Any = None, **_: Any) -> Any:  # type: ignore[override]
        shape = (*(() if size is None else np.atleast_1d(size)), len(mean))
        return mean + self._next(shape) @ np.linalg.cholesky(cov).T

    def random(self, size: Any = None) -> Any:  # type: ignore[override]
        return special.ndtr(self._next(size))

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        return low + np.subtract(high, low) * special.ndtr(self._next(size, low, high))

    def standard_gamma(self, shape: Any, size: Any = None) -> Any:  # type: ignore[override]
        return special.gammaincinv(shape, special.ndtr(self._next(size, shape)))

    def gamma(self, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
        draw = special.gammaincinv(shape, special.ndtr(self._next(size, shape, scale)))
        return draw / scale if self._rates else draw * scale

    def standard_exponential(self, size: Any = None) -> Any:  # type: ignore[override]
        return self.standard_gamma(1.0, size)

    def exponential(self, scale: Any = 1.0, size: Any = None) -> Any:
        return self.gamma(1.0, scale, size)

    def chisquare(self, df: Any, size: Any = None) -> Any:
        return 2 * self.standard_gamma(np.divide(df, 2), size)

    def standard_t(self, df: Any, size: Any = None) -> Any:
        return special.stdtrit(df, special.ndtr(self._next(size, df)))

    def beta(self, a: Any, b: Any, size: Any = None) -> Any:
        return special.betaincinv(a, b, special.ndtr(self._next(size, a, b)))

    def dirichlet(self, alpha: Any, size: Any = None) -> Any:
        """By breaking a stick, which takes one score fewer than there are shares."""
        alpha = np.asarray(alpha, float)
        shape = (*(() if size is None else np.atleast_1d(size)), len(alpha) - 1)
        cuts = self.beta(alpha[:-1], np.cumsum(alpha[::-1])[-2::-1], shape)
        one = np.ones((*shape[:-1], 1))
        left = np.concatenate([one, np.cumprod(1 - cuts, axis=-1)], axis=-1)
        return left * np.concatenate([cuts, one], axis=-1)


@dataclass(frozen=True)
class Implied:
    """A map's value at some scores, and its log density there."""

    values: np.ndarray
    log_density: float
    noise: float  # the error of the differences
    signs: np.ndarray  # which way the map runs; they change where it folds back on itself


class ScoreMap:
    """`function` takes `size` normal scores to a block's values."""

    def __init__(self, function: Callable[[np.ndarray], np.ndarray], size: int) -> None:
        self.function, self.size = function, size
        self.diagonal = self._is_diagonal()
        if not self.diagonal and size > MOST_COUPLED:
            raise NotApplicable(f"more than {MOST_COUPLED} of its entries are drawn together")

    def _is_diagonal(self) -> bool:
        """Whether score j moves entry j alone. Any two indices differ in some binary digit."""
        centre = self.function(np.zeros(self.size))
        digits = [np.arange(self.size) >> bit & 1 for bit in range(self.size.bit_length())]
        return len(centre) == self.size and not any(
            (self.function(0.5 * mask) != centre)[mask == 0].any()
            for digit in digits
            for mask in (digit, 1 - digit)
        )

    def slopes(self, scores: np.ndarray, step: float = STEP) -> np.ndarray:
        """The Jacobian, or just its diagonal if that is all there is."""
        moves = step * (np.ones((1, self.size)) if self.diagonal else np.eye(self.size))
        rises = np.array([self.function(scores + m) - self.function(scores - m) for m in moves])
        if not np.isfinite(rises).all():
            raise NotApplicable(UNFOLLOWED)
        return (rises[0] if self.diagonal else rises.T) / (2 * step)

    def signs(self, slopes: np.ndarray) -> np.ndarray:
        return np.sign(slopes) if self.diagonal else np.linalg.slogdet(slopes[: self.size])[0][None]

    def at(self, scores: np.ndarray) -> Implied:
        values, slopes = self.function(scores), self.slopes(scores)
        near, far = self._log_volume(slopes), self._log_volume(self.slopes(scores, 2 * STEP))
        if not np.isfinite(near + far):
            raise NotApplicable(UNFOLLOWED)
        reach = np.abs(slopes) if self.diagonal else np.abs(slopes).max(axis=1)
        rounding = np.sum(np.spacing(np.abs(values))[reach > 0] / reach[reach > 0]) / STEP
        log_density = -scores @ scores / 2 - (4 * near - far) / 3  # Richardson's extrapolation
        return Implied(values, log_density, abs(near - far) + rounding, self.signs(slopes))

    def _log_volume(self, slopes: np.ndarray) -> float:
        if self.diagonal:
            return float(np.log(np.abs(slopes)).sum())
        if len(slopes) == self.size:
            return float(np.linalg.slogdet(slopes)[1])
        return float(np.log(np.abs(np.linalg.qr(slopes, mode="r").diagonal())).sum())

    def require_unfolded(self, signs: list[np.ndarray], reach: float) -> None:
        """A map that turns back within this reach, as `abs` does, has more than one branch."""
        ends = [self.signs(self.slopes(np.full(self.size, end))) for end in (-reach, reach)]
        found = np.array([*signs, *ends])
        if ((found > 0).any(axis=0) & (found < 0).any(axis=0)).any():
            raise NotApplicable(UNFOLLOWED)

    def solve(self, values: np.ndarray, scores: np.ndarray) -> np.ndarray | None:
        """The scores that give these values, by Newton's method from a guess."""
        for _ in range(25):
            slopes, gap = self.slopes(scores), values - self.function(scores)
            step = gap / slopes if self.diagonal else np.linalg.lstsq(slopes, gap)[0]
            length = np.abs(step).max()
            scores = scores + step / max(1.0, length)
            if not np.abs(scores).max() < 5:
                return None
            if length < 1e-7:
                return scores
        return None
