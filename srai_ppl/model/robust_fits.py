"""The distinct fits of a linear model whose errors have Cauchy tails.

Each takes a different set of rows for outliers, and lies near a peak of a Student t likelihood.
Least squares can be far from all of them, as when outliers cluster at high leverage. So many first
guesses are refined together, by the EM algorithm (Lange, Little and Taylor 1989).
"""

from typing import NamedTuple

import numpy as np

from srai_ppl.model.starts import orthonormal_columns, weighted_fits

MOST_SEARCHED = 400  # rows. Guesses come from a sample, and the best are then refined on all
MOST_FITS, MOST_DIRECTIONS, SUBSETS, MOST_ADOPTED = 24, 6, 24, 8
WORK = 4e7  # multiplications in one step of all the guesses
NEGLIGIBLE = 25.0  # a fall in the log-likelihood of some rows, beyond which no prior makes up
OUTLYING = 4.0  # a residual, in scales
SAME = 1.5  # a distance between two fits, in standard errors
ROUNDING = 1e-13  # of the response


class RobustFit(NamedTuple):
    trust: np.ndarray  # each row's weight, which is small for an outlier
    scale: float
    distance: float  # from least squares, in that fit's standard errors
    is_exact: bool  # whether a fit near it leaves a quarter of the rows no residual


def robust_fits(
    X: np.ndarray, y: np.ndarray, precision: np.ndarray, counts: np.ndarray
) -> tuple[list[RobustFit], float]:
    """The fits, likeliest first, and the residual sd of least squares."""
    root = np.sqrt(precision)
    columns = orthonormal_columns(X * root[:, None], counts)
    residuals = y * root - (columns @ (counts * y * root)) @ columns
    least = ROUNDING * np.abs(y * root).max() or 1.0
    plain_scale = max(float(np.sqrt(counts @ residuals**2 / counts.sum())), least)
    if len(y) < len(columns) + 2:
        return [], plain_scale
    whole = _Search(columns, residuals, counts, least)
    rng, sample = np.random.default_rng(0), whole
    if len(y) > (most := max(MOST_SEARCHED, 5 * len(columns))):
        rows = rng.choice(len(y), most, replace=False)
        sample = _Search(columns[:, rows], residuals[rows], counts[rows], least)
    fits = sample.best(sample.refined(sample.guesses(rng), steps=4))
    fits = whole.with_neighbours(whole.settled(fits))
    trusts, pairs = whole.trust(fits), zip(fits.gammas, fits.scales, strict=True)
    return [
        RobustFit(
            trust, float(scale), float(np.linalg.norm(gamma)) / plain_scale, whole.is_exact(gamma)
        )
        for trust, (gamma, scale) in zip(trusts, pairs, strict=True)
    ], plain_scale


class _Fits(NamedTuple):
    gammas: np.ndarray  # coefficients, a row for each fit
    scales: np.ndarray

    def take(self, index: np.ndarray | list[int]) -> "_Fits":
        return _Fits(self.gammas[index], self.scales[index])


class _Search:
    """For the residuals y of least squares, on columns that are orthonormal over all the rows."""

    def __init__(self, columns: np.ndarray, y: np.ndarray, counts: np.ndarray, least: float):
        self.columns, self.y, self.counts, self.least = columns, y, counts, least
        self.width = len(columns)
        # With few rows to spare, tails as heavy as Cauchy's would let a fit pass through some.
        self.nu = max(1.0, 1.5 * self.width / (len(y) - self.width))

    def guesses(self, rng: np.random.Generator) -> _Fits:
        """Fits to halves of the rows (Peña and Yohai 1999), and to a few rows drawn at random."""
        columns, y = self.columns, self.y
        directions = np.linalg.eigh((columns * (self.counts * y**2)) @ columns.T)[1]
        orders = np.vstack([y, directions.T[::-1][:MOST_DIRECTIONS] @ columns])
        leverage = np.einsum("ki,ki->i", columns, columns)
        orders = np.vstack([leverage, *np.stack([np.abs(orders), orders, -orders], axis=1)])
        halves = orders <= np.partition(orders, len(y) // 2)[:, [len(y) // 2]]
        drawn = rng.random((SUBSETS, len(y)))
        few = drawn <= np.partition(drawn, self.width)[:, [self.width]]
        kept = np.vstack([np.ones(len(y)), halves, few])
        kept = kept[: max(5, int(WORK / (len(y) * self.width**2 + 1)))]
        gammas = weighted_fits(columns, y, kept * self.counts)
        sizes = np.abs(y - gammas @ columns)
        middle = (len(y) + self.width) // 3  # so that a fit to a large minority can survive
        return _Fits(gammas, np.maximum(np.partition(sizes, middle)[:, middle], self.least))

    def _squares(self, fits: _Fits) -> np.ndarray:
        return ((self.y - fits.gammas @ self.columns) / fits.scales[:, None]) ** 2

    def _falls(self, fits: _Fits, squares: np.ndarray) -> np.ndarray:
        """Minus each fit's log-likelihood, but for a constant."""
        by_rows = (self.nu + 1) / 2 * np.log(self.nu + squares) @ self.counts
        return by_rows + self.counts.sum() * np.log(fits.scales)

    def trust(self, fits: _Fits) -> np.ndarray:
        return (self.nu + 1) / (self.nu + self._squares(fits))

    def refined(self, fits: _Fits, steps: int) -> _Fits:
        for _ in range(steps):
            weights = self.trust(fits) * self.counts
            residuals = self.y - fits.gammas @ self.columns
            moves = weighted_fits(self.columns, residuals, weights)
            squares = np.vecdot(weights, (residuals - moves @ self.columns) ** 2)
            scales = np.sqrt(squares / weights.sum(axis=1))  # as in Kent, Tyler and Vardi (1994)
            fits = _Fits(fits.gammas + moves, np.maximum(scales, self.least))
        return fits

    def best(self, fits: _Fits) -> _Fits:
        """Those that are distinct, likeliest first."""
        squares, total = self._squares(fits), self.counts.sum()
        falls, precision = self._falls(fits, squares), self.counts / (self.nu + squares)
        left = np.argsort(falls)
        kept: list[int] = []
        left = left[falls[left] < falls[left[0]] + NEGLIGIBLE + total / 10]
        while len(left) and len(kept) < MOST_FITS:
            kept.append(first := left[0])
            moves = (fits.gammas[left] - fits.gammas[first]) @ self.columns / fits.scales[first]
            left = left[moves**2 @ precision[first] > SAME**2]
        return fits.take(kept)

    def settled(self, fits: _Fits) -> _Fits:
        for _ in range(30):
            later = self.refined(fits, steps=3)
            moves = np.linalg.norm(later.gammas - fits.gammas, axis=1) / later.scales
            changes = np.abs(np.log(later.scales / fits.scales))
            fits = self.best(later)
            if moves.max() < 0.5 and changes.max() < 0.1:
                break
        return fits

    def with_neighbours(self, fits: _Fits) -> _Fits:
        """Add the fits that pass through an outlier which few other rows contradict."""
        explored = 0
        while explored < min(len(fits.scales), MOST_FITS // 2):
            moved = self._adoptions(fits.take([explored]))
            if len(moved.scales):
                both = _Fits(*map(np.concatenate, zip(fits, moved, strict=True)))
                fits = self.settled(both)
            explored += 1
        return fits

    def _adoptions(self, fit: _Fits) -> _Fits:
        """The least changes to one fit that put it through each of its likeliest outliers."""
        (squares,), columns = self._squares(fit), self.columns
        outliers = np.flatnonzero(squares > OUTLYING**2)
        information = (columns * (self.counts / (self.nu + squares))) @ columns.T
        ways = np.linalg.lstsq(information, columns[:, outliers])[0].T
        leverages = np.vecdot(ways, columns[:, outliers].T)
        residuals = self.y[outliers] - fit.gammas[0] @ columns[:, outliers]
        keys = np.log(leverages + 1e-300).round(6) + 1e-7 * (residuals > 0)
        chosen = np.unique(keys, return_index=True)[1][-MOST_ADOPTED:]
        chosen = chosen[leverages[chosen] > 0]
        gammas = fit.gammas + ways[chosen] * (residuals / leverages.clip(1e-300))[chosen, None]
        moved = _Fits(gammas, fit.scales.repeat(len(chosen)))
        falls = self._falls(moved, self._squares(moved))
        return moved.take(falls < self._falls(fit, squares[None]) + NEGLIGIBLE)

    def is_exact(self, gamma: np.ndarray) -> bool:
        """Whether a fit near this one passes through many rows, and more than any would."""
        sizes = np.abs(self.y - gamma @ self.columns)
        order = np.argsort(sizes)
        enough = max(self.counts.sum() / 4, self.width + 1)
        rows = order[: np.searchsorted(self.counts[order].cumsum(), enough, side="right") + 1]
        columns, y = self.columns[:, rows].T, self.y[rows]
        return bool(np.abs(y - columns @ np.linalg.lstsq(columns, y)[0]).max() < self.least)
