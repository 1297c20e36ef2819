"""The bootstrap of least squares, without refitting.

In the orthonormal basis Q of the design, with residuals e, a resample moves the estimate by
(Q'WQ)⁻¹ Q'We if it reweights the rows, and by Q'e* if it draws new errors.
"""

from functools import cached_property

import numpy as np

from srai_ppl.execution.progress import Progress
from srai_ppl.frequentist.bootstrap.counts import resampled_sums
from srai_ppl.frequentist.bootstrap.plan import BATCH_VALUES, Jackknife, Plan
from srai_ppl.frequentist.clusters import cluster_starts
from srai_ppl.frequentist.estimate.covariance import inflation
from srai_ppl.frequentist.estimate.solution import FULL_LEVERAGE, LeastSquares
from srai_ppl.frequentist.layout import Layout
from srai_ppl.numerics.jit import compiled, njit

# Q'WQ is near the identity, so a smaller pivot than this is the rounding of a zero.
SINGULAR = 1e-11
# With fewer units, two signs give too few distinct resamples, and Webb's six points are used.
FEW_UNITS = 13
WEBB = np.outer([-1, 1], np.sqrt([0.5, 1, 1.5])).ravel()


class LinearPlan(Plan):
    def __init__(self, fit: LeastSquares) -> None:
        self.fit, self.problem = fit, fit.problem
        self.units: int = fit.problem.units
        self.layout, self.estimate = fit.layout, fit.parameters
        self.df = self.problem.count - len(fit.point)


class Pairs(LinearPlan):
    """Resamples rows, or clusters of them."""

    interval = "widened-bca"
    failure = "their columns were collinear, as when a rare level is not drawn"

    def __init__(self, fit: LeastSquares) -> None:
        super().__init__(fit)
        problem, size = fit.problem, len(fit.point) + 1
        self.scale = fit.residual_length or 1.0
        # The last two columns are summed as they are, and the others in products.
        rows = np.c_[fit.Q, fit.residuals / self.scale, problem.copies, problem.rows.weights]
        self.frequencies, self.starts = None, np.arange(len(rows) + 1)
        if problem.clusters is not None:
            order, self.starts = cluster_starts(problem.clusters)
            rows = rows[order]
        elif problem.weights_kind == "frequency":
            self.frequencies = problem.copies
            rows /= problem.copies[:, None] ** np.r_[np.full(size, 0.5), 1, 1]
        self.rows = np.ascontiguousarray(rows)
        self.batch = int(np.clip(2**23 // size**2, 1, 128))

    def replicate(self, rng: np.random.Generator, count: int, progress: Progress) -> np.ndarray:
        units = len(self.starts) - 1
        sums = resampled_sums(rng, count, units, self._features, progress, self.frequencies)
        return self._solved(sums)

    def jackknife(self, part: int, progress: Progress) -> Jackknife:
        if self.problem.clusters is not None:
            blocks = [
                (g, min(g + self.batch, self.units)) for g in range(0, self.units, self.batch)
            ]
            total = sum(self._features(*block).sum(axis=0) for block in blocks)
            return Jackknife(np.vstack([self._solved(total - self._features(*b)) for b in blocks]))
        Q, (e, _, mass) = self.rows[:, :-3], self.rows[:, -3:].T
        remaining = 1 - np.einsum("ij,ij->i", Q, Q)
        # A row that alone determines a coefficient has no residual, and no influence on the others.
        deleted = np.where(remaining > 1 - FULL_LEVERAGE, e / remaining, 0)
        squares = np.maximum((self.fit.residual_length > 0) - e * deleted, 0)
        n, mass = self.problem.count - 1, self.problem.rows.weights.sum() - mass
        values = self._parameters(-Q * deleted[:, None], squares, n, mass)
        return Jackknife(values, count=self.problem.copies)

    def _features(self, start: int, stop: int) -> np.ndarray:
        return _products(self.rows, self.starts[start : stop + 1])

    def _solved(self, sums: np.ndarray) -> np.ndarray:
        solved = _eliminate(sums, len(self.fit.point))
        return self._parameters(solved[:, :-1], solved[:, -1], sums[:, -2], sums[:, -1])

    def _parameters(
        self, shifts: np.ndarray, squares: np.ndarray, n: np.ndarray | float, mass: np.ndarray
    ) -> np.ndarray:
        sigma = self.scale * np.sqrt(squares / mass * n / (n - len(self.fit.point)))
        return np.column_stack([self.fit.point + self.scale * shifts @ self.fit.root.T, sigma])


class NewErrors(LinearPlan):
    """Keeps the design. The estimate is then linear in the errors, and needs no acceleration."""

    jackknife_parts = 0

    def errors(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Each row's error, times the root of its weight, for `count` resamples."""
        raise NotImplementedError

    @cached_property
    def adjusted(self) -> np.ndarray:
        """e/√(1 − h), which have the errors' own variance."""
        remaining = np.maximum(1 - self.fit.leverage, 1 - FULL_LEVERAGE)
        return self.fit.residuals / np.sqrt(remaining)


class Residual(NewErrors):
    """Draws errors from the centred, adjusted residuals."""

    @cached_property
    def pool(self) -> np.ndarray:
        informative = self.adjusted[self.fit.leverage < FULL_LEVERAGE]
        return informative - informative.mean()

    def errors(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return self.pool.take(rng.integers(len(self.pool), size=(count, self.units)))

    def replicate(self, rng: np.random.Generator, count: int, progress: Progress) -> np.ndarray:
        step, scale, parts = max(1, BATCH_VALUES // self.units), self.fit.dispersion or 1.0, []
        for start in range(0, count, step):
            progress.advance()
            errors = self.errors(rng, min(step, count - start)) / scale
            shifts = errors @ self.fit.Q
            squares = np.maximum(np.vecdot(errors, errors) - np.vecdot(shifts, shifts), 0)
            parts.append(np.c_[shifts @ self.fit.root.T, np.sqrt(squares / self.df)])
        return np.append(self.fit.point, 0) + scale * np.concatenate(parts)


class Parametric(NewErrors):
    """Draws normal errors, so β* is normal and σ*² is a scaled χ²."""

    batch = 4096

    def errors(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return rng.normal(0, self.fit.dispersion, (count, self.units))

    def replicate(self, rng: np.random.Generator, count: int, progress: Progress) -> np.ndarray:
        fit = self.fit
        beta = fit.point + rng.normal(0, fit.dispersion, (count, len(fit.point))) @ fit.root.T
        return np.c_[beta, fit.dispersion * np.sqrt(rng.chisquare(self.df, count) / self.df)]


class Wild(NewErrors):
    """Gives each row's (or cluster's) own residual a random sign. No single σ is assumed."""

    interval, jackknife_parts = "widened-bca", 1

    def __init__(self, fit: LeastSquares) -> None:
        super().__init__(fit)
        self.layout, self.estimate = Layout({"beta": ["term"]}, fit.layout.coords), fit.point
        if self.problem.clusters is not None:
            self.adjusted = fit.residuals * np.sqrt(inflation(fit, "cluster")[0])
        self.influence = self.problem.by_unit(fit.Q * self.adjusted[:, None]) @ fit.root.T

    def errors(self, rng: np.random.Generator, count: int) -> np.ndarray:
        signs, clusters = self.multipliers(rng, count, self.units), self.problem.clusters
        return self.adjusted * (signs if clusters is None else signs[:, clusters])

    def replicate(self, rng: np.random.Generator, count: int, progress: Progress) -> np.ndarray:
        beta, step = np.tile(self.fit.point, (count, 1)), BATCH_VALUES // self.batch
        for start in range(0, self.units, step):
            progress.advance()
            influence = self.influence[start : start + step]
            beta += self.multipliers(rng, count, len(influence)) @ influence
        return beta

    def jackknife(self, part: int, progress: Progress) -> Jackknife:
        return Pairs(self.fit).jackknife(part, progress)

    def multipliers(self, rng: np.random.Generator, count: int, units: int) -> np.ndarray:
        if self.units < FEW_UNITS:
            return rng.choice(WEBB, (count, units))
        words = rng.bit_generator.random_raw(count * units // 64 + 1).astype("<u8", copy=False)
        bits = np.unpackbits(words.view(np.uint8), count=count * units).view(np.int8)
        return (2 * bits - 1).astype(float).reshape(count, units)


class RestrictedWild(Plan):
    """The wild bootstrap-t of one coefficient, from the fit in which it equals the null.

    With β̂ = a'y and d = β̂ − null, that fit's residuals are e + d a/a'a. So each resample's t is
    (N₀ + d N₁)/√(S₀ + 2d S₁ + d² S₂), and these five numbers serve every null.
    """

    def __init__(self, wild: Wild, place: int, covariance: str) -> None:
        fit, by_unit = wild.fit, wild.problem.by_unit
        self.wild, self.estimate = wild, np.zeros(5)
        self.batch = int(np.clip(BATCH_VALUES // wild.units, 4, 256))
        self.centre, self.inflation = fit.point[place], inflation(fit, covariance)
        length = np.hypot.reduce(fit.root[place])
        a = fit.Q @ (fit.root[place] / length)
        e = fit.residuals / (fit.dispersion or 1.0)
        self.unit = length * fit.dispersion
        self.scores = by_unit(np.column_stack([a * e, a * a])).T
        self.projections = [by_unit(fit.Q * part[:, None]) for part in (e, a)]
        self.se = self.unit * np.sqrt(self.scores[0] ** 2 @ self.inflation)

    def replicate(self, rng: np.random.Generator, count: int, progress: Progress) -> np.ndarray:
        signs = self.wild.multipliers(rng, count, self.wild.units)
        first, second = (
            signs * own - (signs @ projection) @ self.projections[1].T
            for own, projection in zip(self.scores, self.projections, strict=True)
        )
        squares = [part @ self.inflation for part in (first**2, first * second, second**2)]
        return np.column_stack([signs @ self.scores.T, *squares])

    def pivots(self, replicates: np.ndarray, null: float) -> np.ndarray:
        d = (self.centre - null) / self.unit
        return replicates[:, :2] @ [1, d] / np.sqrt(replicates[:, 2:] @ [1, 2 * d, d * d])


@njit(cache=True, nogil=True)
def _products(rows: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """For each unit, the lower triangle of Σ zz' over its rows, then the last two columns' sums."""
    size = rows.shape[1] - 2
    sums = np.zeros((len(starts) - 1, size * (size + 1) // 2 + 2))
    for unit in range(len(sums)):
        own = sums[unit]
        for i in range(starts[unit], starts[unit + 1]):
            z, place = rows[i], np.uint64(0)
            for j in range(size):
                for k in range(j + 1):
                    own[place] += z[j] * z[k]
                    place += np.uint64(1)
            own[-2] += z[size]
            own[-1] += z[size + 1]
    return sums


@compiled
def _eliminate(sums: np.ndarray, p: int) -> np.ndarray:
    """From each triangle of [Q, e]'W[Q, e], by Cholesky: the shift and the residual squares."""
    solved = np.full((len(sums), p + 1), np.nan)
    lower = np.zeros((p + 1, p + 1))
    for row in range(len(sums)):
        for j in range(p + 1):
            for k in range(j + 1):
                rest = sums[row, j * (j + 1) // 2 + k]
                for m in range(k):
                    rest -= lower[j, m] * lower[k, m]
                lower[j, k] = rest / lower[k, k] if k < j else np.sqrt(max(rest, 0.0))
            if j < p and lower[j, j] ** 2 < SINGULAR:
                break
        else:
            solved[row, p] = lower[p, p] ** 2
            for j in range(p - 1, -1, -1):
                rest = lower[p, j]
                for m in range(j + 1, p):
                    rest -= lower[m, j] * solved[row, m]
                solved[row, j] = rest / lower[j, j]
    return solved
