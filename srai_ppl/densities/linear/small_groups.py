"""The marginal of a generalised linear model whose groups are too small to be Gaussian.

`ApproximateMarginal` draws every effect from one Gaussian, so the misfits of the levels add up.
Here the largest factor is integrated out a level at a time, by `level_draws`. The axes are the
scales, and then z: how many standard deviations the coefficients, the extras and the other
factors' effects lie from their mean under that Gaussian, given the scales. In z there is no funnel.
"""

from copy import copy

import numpy as np

from srai_ppl.densities.base import Collapsed, Mode, Values
from srai_ppl.densities.linear.elimination import Conditional
from srai_ppl.densities.linear.fixed_prior import fixed_priors
from srai_ppl.densities.linear.level_draws import Levels, integrate_levels, lattice_rule
from srai_ppl.densities.linear.working import ApproximateMarginal
from srai_ppl.densities.modes import climb
from srai_ppl.errors import NotApplicable
from srai_ppl.numerics.constants import LOG_ROOT_2PI
from srai_ppl.numerics.differences import finite_derivatives
from srai_ppl.numerics.jit import as_plain_floats

MOST_TERMS, MOST_DENSE = 3, 60  # of the largest factor, and unknowns outside it
NODE_COUNTS = (2, 3, 4, 5, 8, 13, 21, 34, 55)
NEGLIGIBLE_COST = 6e-7  # seconds a point, within which more nodes are taken than the noise asks for
MOST_NOISE, MOST_FAR_NOISE = 0.35, 0.7  # the sd of a log estimate at the mode, and at the probes
PROBE_DISTANCE, REPEATS = 2.5, 24  # standard deviations from the mode, and estimates made there
BATCH_CELLS, LEAST_BATCH, MOST_BATCH = 400_000, 16, 128  # points in each call of the kernel
ALL_PAIRS_UP_TO = 12  # axes, in the Hessian

type Draws = tuple[np.ndarray, list[np.ndarray]]  # γ with the extras, and each factor's effects


class SmallGroupMarginal(Collapsed):
    """`scales` is the mode of the `guide`, which is copied and then matched at the true mode."""

    is_exact, has_quiet_corrections = False, True

    def __init__(self, guide: ApproximateMarginal, scales: np.ndarray) -> None:
        self.guide, self.coordinates = copy(guide), guide.coordinates
        factors, likelihood = self.coordinates.cells.factors, self.coordinates.likelihood
        if self.coordinates.model.predictors:
            raise NotApplicable("it has several linear predictors")
        if not guide.elimination.terms:
            raise NotApplicable("it has no groups")
        largest = [factors[index] for index in guide.elimination.terms]
        codes, (levels, terms) = largest[0].codes, guide.elimination.largest_shape
        if terms > MOST_TERMS:
            raise NotApplicable(f"each level has more than {MOST_TERMS} effects")
        if guide.elimination.size > MOST_DENSE:
            raise NotApplicable("too many unknowns lie outside its largest factor")
        self.size = guide.size + guide.elimination.size - 1
        order = np.argsort(codes, kind="stable")
        self.order, self.likelihood = order, likelihood.of_rows(order)
        self.starts_of_levels = np.searchsorted(codes[order], np.arange(levels + 1))
        self.Z = as_plain_floats(np.hstack([factor.Z for factor in largest])[order])

        # The stream only places the proposal: it is no part of the draws.
        rng = np.random.default_rng(0)
        self.shifts = rng.random((levels, terms + 1, 1))
        with np.errstate(all="ignore"):
            self._use_nodes(NODE_COUNTS[terms + 2])
            rough = self._climb(scales, tolerance=0.5)
            self.guide.match(*self._integrate(np.tile(rough.point, (REPEATS, 1)), rng)[1])
            self.mode = self._climb(rough.point[: guide.size], tolerance=0.2)
            self._choose_nodes(rng)
        self.description = (
            f"{', '.join(f'{factor.name}_effect' for factor in largest)}: integrated out at "
            f"{len(self.rule.lattice)} randomly shifted nodes for each level, one of which is kept"
        )

    def _cost_of_nodes(self, count: int) -> float:
        levels, terms = self.guide.elimination.largest_shape
        return 1e-9 * count * (2 * len(self.order) + 3 * levels * terms)

    def _use_nodes(self, count: int) -> None:
        self.rule = lattice_rule(count, self.Z.shape[1])
        self.cost = self.guide.elimination.cost + self._cost_of_nodes(count)

    def _climb(self, scales: np.ndarray, tolerance: float) -> Mode:
        mode = climb(self, np.pad(scales, (0, self.size - len(scales))), tolerance)
        if not mode.converged:
            raise NotApplicable("Newton's method found no mode of its marginal")
        return mode

    def _choose_nodes(self, rng: np.random.Generator) -> None:
        """The fewest with which the estimate is steady, also well into each scale's tails."""
        covariance = self.mode.covariance[self._hyperparameters]
        sds = np.sqrt(self.mode.covariance.diagonal()[self._hyperparameters])
        reach = PROBE_DISTANCE * covariance / sds[:, None]
        probes = self.mode.point + np.vstack([np.zeros(self.size), reach, -reach])
        terms = self.Z.shape[1]
        # A lattice of four nodes is poor in more than one dimension.
        counts = [k for k in NODE_COUNTS if k > terms and (terms == 1 or k != 4)]
        nearly_free = sum(self._cost_of_nodes(k) < NEGLIGIBLE_COST for k in counts)
        for count in counts[max(nearly_free - 1, 0) :]:
            self._use_nodes(count)
            estimates = self._integrate(np.repeat(probes, REPEATS, axis=0), rng)[0]
            estimates = estimates.reshape(-1, REPEATS)
            noise, is_possible = estimates.std(axis=1), np.isfinite(estimates).any(axis=1)
            if noise[0] < MOST_NOISE and (noise[is_possible] < MOST_FAR_NOISE).all():
                return
        raise NotApplicable(f"{count} nodes for each level are too few")

    @property
    def _hyperparameters(self) -> np.ndarray:
        """The axes of the scales and of the extras, which the Gaussian knows least about."""
        extras = self.coordinates.fixed_size - self.coordinates.width
        return np.r_[: self.guide.size, self.size - extras : self.size]

    def _integrate(
        self, points: np.ndarray, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, Draws]:
        """Estimates of the log density, with draws. Without `rng` the shifts are always alike."""
        elimination, coordinates = self.guide.elimination, self.coordinates
        roots, total = self.guide.covariances(points[:, : self.guide.size])
        dense = np.empty((len(points), elimination.size - 1))
        own = np.empty((len(points), *elimination.largest_shape))
        for part in elimination.batches(len(points), own[0].size, least=MOST_BATCH):
            z, some = points[part, self.guide.size :], [root[part] for root in roots]
            given = elimination.conditional(np.ones(len(z)), some, z)
            dense[part] = given.dense
            integrals = self._integrate_levels(
                given, elimination.largest_root(some), own[part], rng
            )
            total[part] += given.log_jacobian + integrals
        fixed, effects = elimination.split(dense, own)
        fixed = np.ascontiguousarray(fixed)
        total += fixed_priors(coordinates.prior, fixed)[0]
        for index in elimination.others:
            total += _log_normal(effects[index], roots[index])
        return total, (fixed, effects)

    def _integrate_levels(
        self, given: Conditional, root: np.ndarray, out: np.ndarray, rng: np.random.Generator | None
    ) -> np.ndarray:
        """The log-likelihood with the largest factor integrated out. Its draws go in `out`."""
        likelihood, elimination = self.likelihood, self.guide.elimination
        address = likelihood.loops.across_points_address
        levels = Levels(address, likelihood.rows, self.Z, self.starts_of_levels)
        fixed, effects = elimination.split(given.dense, out)
        extras, totals = likelihood.extras_and_constant(fixed[:, self.coordinates.width :])
        step = int(np.clip(BATCH_CELLS // len(self.order), LEAST_BATCH, MOST_BATCH)) // 8 * 8
        for first in range(0, len(out), step):
            part = slice(first, first + step)
            shape = (*self.shifts.shape[:2], len(out[part]))
            integrals, chosen = integrate_levels(
                levels,
                self.rule,
                self._other_terms(fixed[part], [effect[part] for effect in effects]),
                _points_last(extras[part]),
                _points_last(root[part]),
                given.halves[:, :, part].transpose(3, 0, 1, 2).take(elimination.classes, axis=0),
                np.ascontiguousarray(given.scores[part].T),
                rng.random(shape) if rng else np.broadcast_to(self.shifts, shape).copy(),
            )
            totals[part] += integrals
            out[part] = chosen.transpose(2, 0, 1)
        return totals

    def _other_terms(self, fixed: np.ndarray, effects: list[np.ndarray]) -> np.ndarray:
        """η without the largest factor, shaped (rows, points)."""
        etas = self.likelihood.columns.T @ fixed[:, : self.coordinates.width].T
        for index in self.guide.elimination.others:
            factor, effect = self.coordinates.cells.factors[index], _points_last(effects[index])
            codes, Z = factor.codes[self.order], factor.Z[self.order]
            if len(effect) == 1:
                etas += Z @ effect[0]
                continue
            for term, column in enumerate(Z.T):
                etas += column[:, None] * effect[codes, term]
        return etas

    def log_density(self, points: np.ndarray) -> np.ndarray:
        return self._integrate(points, None)[0]

    def estimate(self, rng: np.random.Generator, points: np.ndarray) -> tuple[Values, np.ndarray]:
        total, (fixed, effects) = self._integrate(points, rng)
        return self.guide.named(fixed, points[:, : self.guide.size], effects), total

    def derivatives(self, point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The guide has already made the other axes nearly uncorrelated."""
        coupled = None if self.size <= ALL_PAIRS_UP_TO else self._hyperparameters
        return finite_derivatives(self.log_density, point, coupled)

    def known_modes(self) -> list[Mode]:
        return [self.mode]

    def skewed_axes(self, root: np.ndarray) -> np.ndarray:
        points = self.mode.point + np.vstack([np.zeros(self.size), root.T / 100])
        roots, _ = self.guide.covariances(points[:, : self.guide.size])
        dense = self.guide.elimination.conditional(
            np.ones(len(points)), roots, points[:, self.guide.size :]
        ).dense
        gammas = dense[:, -self.coordinates.fixed_size :][:, : self.coordinates.width]
        return self.likelihood.uncertain_rows(100 * (gammas[1:] - gammas[0]).T)

    def labels(self) -> list[str]:
        return [*self.guide.labels(), *(f"z[{k}]" for k in range(self.size - self.guide.size))]


def _points_last(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array.transpose(*range(1, array.ndim), 0))


def _log_normal(effects: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """Σ log Normal(each level's effects; 0, root root'), for each point."""
    z = effects.mT.copy()
    for a in range(z.shape[1]):  # by substitution, since a far proposal's root can be singular
        z[:, a] -= np.einsum("mb,mbj->mj", roots[:, a, :a], z[:, :a])
        z[:, a] /= roots[:, a, a, None]
    log_determinant = np.log(np.einsum("maa->ma", roots)).sum(axis=1) * effects.shape[1]
    return -np.einsum("maj,maj->m", z, z) / 2 - log_determinant - z[0].size * LOG_ROOT_2PI
