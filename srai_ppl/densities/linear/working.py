"""An approximate marginal for the scales of a generalised linear model with group effects.

Each row's log-likelihood gives way to a quadratic, −weight (response − η)²/2, which makes the model
Gaussian. The quadratic is matched to the true slope and curvature, averaged over the approximate
posterior. Metropolis-Hastings then corrects for what is left of the true likelihood.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np

from srai_ppl.densities.base import Values
from srai_ppl.densities.linear.coordinates import Coordinates
from srai_ppl.densities.linear.elimination import CACHE_CELLS, Elimination
from srai_ppl.densities.linear.mixed import GroupMarginal
from srai_ppl.densities.modes import climb
from srai_ppl.errors import NotApplicable
from srai_ppl.model.starts import Start
from srai_ppl.numerics.group_effects import add_effects
from srai_ppl.numerics.jit import compiled
from srai_ppl.numerics.newton import Maximum

MOST_NEWTON_STEPS = 16
MATCHED_DRAWS = (16, 48)  # to average over, in the two rounds that follow those steps
MOST_CAUTIOUS_ROUNDS, CAUTIOUS_DRAWS = 40, 2
PROBE_DISTANCE, PROBE_DRAWS = 3, 100  # standard deviations from the mode, and draws made there
FEWEST_AT_ONCE = 8  # draws for each pass over the columns
MOST_NOISE = 0.8  # of a log correction, measured above its median
# The Gaussian's log density falls by 8 at this distance, and the true one must fall by over 5.
TAIL_DISTANCE, MOST_TAIL_EXCESS = 4.0, 3.0
EXTRA_DRAWS = 15  # made at that distance along each extra


@compiled
def _weighted_squares(etas: np.ndarray, response: np.ndarray, weights: np.ndarray) -> np.ndarray:
    out = np.empty(len(etas))
    for m in range(len(etas)):
        total = 0.0
        for i in range(len(response)):
            total += weights[i] * (response[i] - etas[m, i]) ** 2
        out[m] = total
    return out


class ApproximateMarginal(GroupMarginal):
    """The family's extras join the Gaussian block, as more columns of the working design.

    Where the likelihood is not concave, `start` says which of its peaks to approximate.
    """

    is_exact = False
    description = (
        "beta and the effects: proposed from their Gaussian approximation given the scales, and "
        "accepted or rejected together with them"
    )

    def __init__(self, coordinates: Coordinates, start: Start | None = None) -> None:
        super().__init__(coordinates, first_axis=coordinates.fixed_size)
        logs = coordinates.start[coordinates.width : coordinates.fixed_size]
        self.response, self.weights = coordinates.likelihood.working_data()
        if start is not None:
            response, precision = coordinates.cells.family.working_data(coordinates.likelihood.rows)
            self.response = response + start.shift
            self.weights, logs = precision * start.trust / coordinates.cells.unit**2, start.free
        self.anchors: np.ndarray | None = None  # each row's own η, if steps must be cautious
        self.extra_columns = np.zeros((len(logs), len(self.response)))
        self._rebuild(np.eye(len(logs)), logs)
        # The stream only places the quadratics: it is part of the proposal, not of the draws.
        rng, self.best = np.random.default_rng(0), super().starts()[0]
        with np.errstate(all="ignore"):
            if start is not None or self._has_negative_curvature(logs):
                self._approach()
            else:
                self._take_newton_steps(rng)
            self.match(*self.draw_at_best(rng, MATCHED_DRAWS[0]))
            self.best = climb(self, self.best, tolerance=0.3).point
            self.match(*self.draw_at_best(rng, MATCHED_DRAWS[1]))
        terms = sum(len(factor.terms) for factor in coordinates.cells.factors)
        self.cost = 2 * self.elimination.cost + 1e-9 * len(self.weights) * (1.5 + terms)

    def _has_negative_curvature(self, logs: np.ndarray) -> bool:
        """At the rough fit, in a family whose extras would then be thrown far."""
        coordinates, likelihood = self.coordinates, self.coordinates.likelihood
        eta = coordinates.start[: coordinates.width] @ likelihood.columns
        return len(logs) > 0 and likelihood.by_row(eta, logs)[1][2].min() < 0

    def _take_newton_steps(self, rng: np.random.Generator) -> None:
        """Match at the mean, and climb to the scales' mode at every other step, until η rests."""
        last_eta, last_extras = self.response, self.extra_centre
        for index in range(MOST_NEWTON_STEPS):
            if index % 2:
                self.best = climb(self, self.best, tolerance=0.3).point
            fixed, effects = self.draw_at_best(rng, 0)
            eta = self.predictors(fixed, effects, slice(1))[0]
            extras = fixed[0, self.coordinates.width :]
            if index > 1 and self._is_at_rest(eta - last_eta, extras - last_extras):
                return
            self.match(fixed, effects)
            last_eta, last_extras = eta, extras

    def _is_at_rest(self, eta_moves: np.ndarray, extra_moves: np.ndarray) -> bool:
        """Whether they have moved by under one standard deviation in all."""
        whitened = self.extra_root @ extra_moves
        return bool(eta_moves**2 @ self.weights + whitened @ whitened < 1)

    def _approach(self) -> None:
        """Steps of the Monte Carlo EM algorithm, in which no row pulls past its own response.

        Newton's would overshoot where curvatures are negative. Each step takes the same random
        numbers, so that they come to rest.
        """
        self.anchors, last = self.response, np.full(len(self.response), np.inf)
        for index in range(MOST_CAUTIOUS_ROUNDS):
            if index % 3 == 0:
                self.best = climb(self, self.best, tolerance=0.3).point
            fixed, effects = self.draw_at_best(np.random.default_rng(0), CAUTIOUS_DRAWS)
            fixed[:, self.coordinates.width :] = before = self.extra_centre
            self.match(fixed, effects, in_turn=True)
            eta = self.predictors(fixed, effects, slice(1))[0]
            if self._is_at_rest(eta - last, self.extra_centre - before):
                return
            last = eta

    def _rebuild(self, extra_root: np.ndarray, extra_centre: np.ndarray) -> None:
        coordinates, stand_in = self.coordinates, self.stand_in
        self.extra_root, self.extra_centre = extra_root, extra_centre
        prior_rows = np.zeros((coordinates.fixed_size, coordinates.fixed_size + 1))
        prior_rows[: coordinates.width, : coordinates.width] = stand_in.matrix
        prior_rows[coordinates.width :, coordinates.width : -1] = extra_root
        prior_rows[:, -1] = np.append(stand_in.target, extra_root @ extra_centre)
        if not np.isfinite(self.response @ self.weights + prior_rows.sum()):
            raise NotApplicable("its Gaussian approximation does not settle")
        columns = np.vstack([coordinates.likelihood.columns, self.extra_columns])
        self.elimination = Elimination(
            columns,
            self.response,
            self.weights,
            coordinates.cells.factors,
            coordinates.ordering,
            prior_rows,
        )

    def draw_at_best(
        self, rng: np.random.Generator, count: int
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        roots, _ = self.covariances(np.tile(self.best, (max(count, 1), 1)))
        return self.elimination.draw(rng, np.ones(len(roots[0])), roots, noise=count > 0)

    def match(self, fixed: np.ndarray, effects: list[np.ndarray], in_turn: bool = False) -> None:
        """Move each quadratic to the likelihood's mean slope and curvature over these draws.

        If `in_turn`, the extras and η are each moved as if the other stayed.
        """
        likelihood, draws = self.coordinates.likelihood, len(fixed)
        extras = slice(self.coordinates.width, None)
        logs = fixed[:, extras]
        eta, sums = np.zeros(len(self.weights)), np.zeros((2, len(self.weights)))
        extra_slope = np.zeros(logs.shape[1])
        for part in self._batches(draws):
            etas = self.predictors(fixed, effects, part)
            eta += etas.sum(axis=0)
            for one, free in zip(etas, logs[part], strict=True):
                _, found, by_log = likelihood.by_row(one, free)
                sums += found[1:3]
                extra_slope += by_log
        eta, (slope, curvature), extra_slope = eta / draws, sums / draws, extra_slope / draws
        centre = logs.mean(axis=0)
        # No row's weight may vanish, or its working response would run away.
        farthest = 100 * likelihood.cells.unit
        if self.anchors is not None:
            farthest = (np.abs(self.anchors - eta) + farthest / 1000) * (1 if in_turn else 5)
        self.weights = np.maximum(curvature, np.abs(slope) / farthest + 1e-200)
        if curvature.min() < 0:  # what some rows gained, the others give back
            self.weights *= np.clip(curvature.sum() / self.weights.sum(), 0.5, 1)
        cross, own = likelihood.extra_hessian(eta, centre)
        if in_turn:
            cross[:] = 0
        # On the way to the mode, the curvature that projection removes damps Newton's steps.
        self.extra_columns = -(self._projected(cross) if draws > 1 else cross / self.weights)
        self.response = eta + centre @ self.extra_columns + slope / self.weights

        # The extras' curvature that those columns leave out acts as a Gaussian prior on them.
        _, prior_slope, prior_hessian = self.coordinates.prior.derivatives(fixed.mean(axis=0))
        implied = (self.extra_columns * self.weights) @ self.extra_columns.T
        hessian = own + prior_hessian[extras, extras] + implied
        values, axes = np.linalg.eigh(-np.nan_to_num(hessian))
        gradient = (extra_slope + prior_slope[extras] - self.extra_columns @ slope) @ axes
        values = np.maximum(np.abs(values), np.abs(gradient) + 1e-2)
        self._rebuild((axes * np.sqrt(values)).T, centre + axes @ (gradient / values))

    def _projected(self, cross: np.ndarray) -> np.ndarray:
        """The fit of cross/weights by the coefficients and the effects, by backfitting.

        Only that part couples the extras to them. The rest would add a curvature that the extras
        don't have: for a scale, twice as much as their own.
        """
        weights, factors = self.weights, self.coordinates.cells.factors
        columns = np.vstack(
            [self.coordinates.likelihood.columns, *(f.Z.T for f in factors if f.shares_sd)]
        )
        fitted = np.zeros(cross.shape)
        if not len(cross) or not np.isfinite(cross.sum() + weights.sum()):
            return fitted + cross
        for factor in (f for f in factors if not f.shares_sd):
            for z, (own, fit) in product(factor.Z.T, zip(cross, fitted, strict=True)):
                sizes = np.bincount(factor.codes, weights * z * z)
                sums = np.bincount(factor.codes, z * (own - weights * fit))
                fit += z * (sums / (sizes + sizes.mean() / 100))[factor.codes]
        left = columns @ (cross - weights * fitted).T
        return fitted + np.linalg.lstsq((columns * weights) @ columns.T, left)[0].T @ columns

    def predictors(self, fixed: np.ndarray, effects: list[np.ndarray], part: slice) -> np.ndarray:
        etas = fixed[part, : self.coordinates.width] @ self.coordinates.likelihood.columns
        for factor, effect in zip(self.coordinates.cells.factors, effects, strict=True):
            if factor.shares_sd:
                etas += effect[part, 0] @ factor.Z.T
            else:
                add_effects(etas, effect[part], factor.codes, factor.Z)
        return etas

    def _batches(self, draws: int) -> Iterator[slice]:
        step = max(FEWEST_AT_ONCE, CACHE_CELLS // 2 // len(self.weights))
        return (slice(start, start + step) for start in range(0, draws, step))

    def starts(self) -> np.ndarray:
        return np.vstack([self.best, super().starts()[1:]])

    def log_density(self, points: np.ndarray) -> np.ndarray:
        roots, log_prior = self.covariances(points)
        integral = self.elimination.log_marginal(np.ones(len(points)), roots)
        return log_prior + self.stand_in.constant + integral

    def complete(self, rng: np.random.Generator, points: np.ndarray) -> tuple[Values, np.ndarray]:
        roots, _ = self.covariances(points)
        fixed, effects = self.elimination.draw(rng, np.ones(len(points)), roots)
        fixed = np.ascontiguousarray(fixed)
        return self.named(fixed, points, effects), self.correction(fixed, effects)

    def estimate(self, rng: np.random.Generator, points: np.ndarray) -> tuple[Values, np.ndarray]:
        """The two above, from one factorisation."""
        (roots, log_prior), integrals = self.covariances(points), np.empty(len(points))
        fixed, effects = self.elimination.draw(
            rng, np.ones(len(points)), roots, marginals=integrals
        )
        fixed = np.ascontiguousarray(fixed)
        log_p = log_prior + self.stand_in.constant + integrals + self.correction(fixed, effects)
        return self.named(fixed, points, effects), log_p

    def require_steady(self, rng: np.random.Generator, mode: Maximum) -> None:
        """Far from the scales at which the quadratics were matched, a level with little data
        outgrows its Gaussian. The weight then lies in draws too rare for a pilot or a chain."""
        reach = PROBE_DISTANCE * mode.covariance / np.sqrt(mode.covariance.diagonal())[:, None]
        probes = np.repeat(mode.point + np.vstack([reach, -reach]), PROBE_DRAWS, axis=0)
        with np.errstate(all="ignore"):
            corrections = self.complete(rng, probes)[1].reshape(-1, PROBE_DRAWS)
            excess = np.maximum(corrections - np.median(corrections, axis=1, keepdims=True), 0)
        if np.any(2 * np.mean(excess**2, axis=1) > MOST_NOISE**2):
            raise NotApplicable("the effects are far from Gaussian in the scales' tails")
        if self._tail_excess(rng, mode.point) > MOST_TAIL_EXCESS:
            raise NotApplicable("a parameter has a longer tail than its Gaussian")

    def _tail_excess(self, rng: np.random.Generator, scales: np.ndarray) -> float:
        """How far the log correction rises along each extra, and along the least certain rows.

        Where a few rows alone bound a coefficient, as for a rare level, the likelihood is far
        flatter on one side than any quadratic, and proposals would never go there.
        """

        def draws(shifts: np.ndarray, noise: float) -> tuple[np.ndarray, list[np.ndarray]]:
            roots, _ = self.covariances(np.tile(scales, (len(shifts), 1)))
            fixed, effects = self.elimination.draw(rng, np.ones(len(shifts)), roots, noise, shifts)
            return np.ascontiguousarray(fixed), effects

        def excess(axes: np.ndarray, noise: float, count: int) -> float:
            if not len(axes):
                return 0.0
            shifts = TAIL_DISTANCE * np.vstack([0 * axes[0], axes, -axes]).repeat(count, axis=0)
            with np.errstate(all="ignore"):
                found = np.median(self.correction(*draws(shifts, noise)).reshape(-1, count), axis=1)
            return float(np.nanmax(found) - found[0])

        size, width = self.coordinates.fixed_size, self.coordinates.width
        means = draws(np.eye(size + 1, size, -1), noise=0)[0]
        root = (means[1:] - means[0]).T
        by_extra = root[width:] / np.linalg.norm(root[width:], axis=1, keepdims=True)
        # At their means the effects fit too closely, which would make any small σ look likely.
        return max(
            excess(self.coordinates.likelihood.uncertain_rows(root[:width]), noise=0, count=1),
            excess(by_extra, noise=1, count=EXTRA_DRAWS),
        )

    def correction(self, fixed: np.ndarray, effects: list[np.ndarray]) -> np.ndarray:
        """The log of the true joint density over its Gaussian approximation."""
        logs = fixed[:, self.coordinates.width :]
        misses = (logs - self.extra_centre) @ self.extra_root.T
        correction = self.stand_in.log_ratio(fixed) + (misses**2).sum(axis=1) / 2
        for part in self._batches(len(fixed)):
            etas = self.predictors(fixed, effects, part)
            correction[part] += self.coordinates.likelihood.totals(etas, logs[part])
            if logs.size:
                etas += logs[part] @ self.extra_columns
            correction[part] += _weighted_squares(etas, self.response, self.weights) / 2
        return correction
