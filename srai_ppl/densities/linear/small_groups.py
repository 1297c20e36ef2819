"""The marginal of a generalised linear model whose groups are too small to be Gaussian.

`ApproximateMarginal` draws every effect from one Gaussian, so the misfits of the levels add up.
Here the largest factor is integrated out a level at a time, by `level_draws`. The axes are the
scales, and then z: how many standard deviations the coefficients, the extras and the other
factors' effects lie from their mean under that Gaussian, given the scales. In z there is no funnel.
"""

from collections.abc import Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from srai_ppl.densities.base import Collapsed, Mode, Values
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
ENOUGH_TO_CLIMB = 3  # which of the choices of nodes is used to find the mode
NEGLIGIBLE_COST = 6e-7  # seconds a point, within which more nodes are taken than the noise asks for
MOST_NOISE, MOST_FAR_NOISE = 0.35, 0.7  # the sd of a log estimate at the mode, and at the probes
PROBE_DISTANCE, REPEATS = 2.5, 24  # standard deviations from the mode, and estimates made there
BATCH_CELLS, LEAST_BATCH, MOST_BATCH = 400_000, 16, 256  # points in each call of the kernel
ALL_PAIRS_UP_TO = 12  # axes, in the Hessian

type Draws = tuple[np.ndarray, list[np.ndarray]]  # γ with the extras, and each factor's effects


class Nodes(NamedTuple):
    inner: int  # for each level of the largest factor
    outer: int = 1  # for each cluster that those are nested in


class SmallGroupMarginal(Collapsed):
    """`scales` is the mode of the `guide`, which is copied and then matched at the true mode."""

    is_exact, has_quiet_corrections = False, True
    summed = 0  # effects of the other factors that are integrated out too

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
        if guide.elimination.size - self.summed > MOST_DENSE:
            raise NotApplicable("too many unknowns lie outside its largest factor")
        self.size = guide.size + guide.elimination.size - 1 - self.summed
        order = np.argsort(codes, kind="stable")
        self.order, self.likelihood = order, likelihood.of_rows(order)
        self.starts_of_levels = np.searchsorted(codes[order], np.arange(levels + 1))
        self.clusters = self._clusters_of_levels()
        self.design = self._design()
        self.Z = as_plain_floats(np.hstack([factor.Z for factor in largest])[order])

        # The stream only places the proposal: it is no part of the draws.
        rng = np.random.default_rng(0)
        self.shifts = rng.random((levels, terms + 1, 1), np.float32)
        with np.errstate(all="ignore"):
            self._use_nodes(self._choices_of_nodes()[ENOUGH_TO_CLIMB])
            rough = self._climb(scales, tolerance=0.5)
            self.guide.match(*self._integrate(np.tile(rough.point, (REPEATS, 1)), rng)[1])
            self.mode = self._climb(rough.point[: guide.size], tolerance=0.2)
            self._choose_nodes(rng)
        self.description = (
            f"{', '.join(f'{factor.name}_effect' for factor in largest)}: integrated out at "
            f"{len(self.rule.lattice)} randomly shifted nodes for each level, one of which is kept"
        )

    def _clusters_of_levels(self) -> np.ndarray:
        """For each level of the largest factor, which total its estimate adds to."""
        return np.zeros(self.guide.elimination.largest_shape[0], int)

    def _design(self) -> Any:
        """The matrix that takes the other factors' effects, γ and the extras to η."""
        elimination, factors = self.guide.elimination, self.coordinates.cells.factors
        first = elimination.size - 1 - self.coordinates.fixed_size  # γ's place
        values = [self.likelihood.columns.T]
        values += [factors[k].Z[self.order] for k in elimination.others]
        columns = [np.tile(first + np.arange(self.coordinates.width), (len(self.order), 1))]
        columns += [own[factors[k].codes[self.order]] for k, own in elimination.others.items()]
        return self._matrix(np.hstack(values), np.hstack(columns))

    def _matrix(self, values: np.ndarray, columns: np.ndarray) -> Any:
        """With each row's values in these columns."""
        matrix = np.zeros((len(values), self.guide.elimination.size - 1))
        np.put_along_axis(matrix, columns, values, axis=1)
        return matrix

    def _choices_of_nodes(self) -> Sequence[Nodes]:
        """A lattice of four nodes is poor in more than one dimension."""
        terms = self.Z.shape[1]
        return [Nodes(k) for k in NODE_COUNTS if k > terms and (terms == 1 or k != 4)]

    def _cost_of_nodes(self, nodes: Nodes) -> float:
        levels, terms = self.guide.elimination.largest_shape
        return 1e-9 * nodes.inner * nodes.outer * (2 * len(self.order) + 3 * levels * terms)

    def _use_nodes(self, nodes: Nodes) -> None:
        self.nodes, self.rule = nodes, lattice_rule(nodes.inner, self.Z.shape[1])
        self.cost = self.guide.elimination.cost + self._cost_of_nodes(nodes)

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
        probes, choices = self.mode.point + np.vstack([reach, -reach]), self._choices_of_nodes()

        def noise(points: np.ndarray) -> np.ndarray:
            estimates = self._integrate(np.repeat(points, REPEATS, axis=0), rng)[0]
            estimates = estimates.reshape(-1, REPEATS)
            return np.where(np.isfinite(estimates).any(axis=1), estimates.std(axis=1), 0)

        nearly_free = sum(self._cost_of_nodes(nodes) < NEGLIGIBLE_COST for nodes in choices)
        for nodes in choices[max(nearly_free - 1, 0) :]:
            self._use_nodes(nodes)
            if noise(self.mode.point[None]) < MOST_NOISE and (noise(probes) < MOST_FAR_NOISE).all():
                return
        raise NotApplicable(f"{nodes.inner} nodes for each level are too few")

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
        outer = self.nodes.outer
        for part in elimination.batches(len(points), outer * own[0].size, MOST_BATCH // outer):
            z, some = points[part, self.guide.size :], [root[part] for root in roots]
            dense[part], found = self._integrate_effects(z, some, own[part], rng)
            total[part] += found
        fixed, effects = elimination.split(dense, own)
        fixed = np.ascontiguousarray(fixed)
        return total + fixed_priors(coordinates.prior, fixed)[0], (fixed, effects)

    def _integrate_effects(
        self, z: np.ndarray, roots: list[np.ndarray], out: np.ndarray,
        rng: np.random.Generator | None,
    ) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
        """The values that z stands for, and the log density less the priors of γ and the scales.

        The draws of the largest factor go in `out`.
        """
        dense, log_jacobian = self.guide.elimination.unwhitened(roots, z)
        extras, constant = self._extras_and_constant(dense)
        (estimates,) = self._integrate_levels(dense, roots, extras, out, rng)
        return dense, log_jacobian + constant + estimates + self._log_priors(dense, roots).sum(
            axis=1
        )

    def _extras_and_constant(self, dense: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        count = self.coordinates.fixed_size - self.coordinates.width
        return self.likelihood.extras_and_constant(dense[:, dense.shape[1] - count :])

    def _log_priors(self, dense: np.ndarray, roots: list[np.ndarray]) -> np.ndarray:
        """Of each of the other factors' effects, given those before it in its level."""
        others = self.guide.elimination.others
        found = np.empty((len(dense), sum(places.size for places in others.values())))
        for index, places in others.items():
            z, root = dense[:, places.T], roots[index]
            # By substitution, since a far proposal's root can be singular.
            for a in range(z.shape[1]):
                z[:, a] -= np.einsum("mb,mbj->mj", root[:, a, :a], z[:, :a])
                z[:, a] /= root[:, a, a, None]
            log_sds = np.log(np.einsum("maa->ma", root))[:, :, None]
            found[:, places.T] = -(z**2) / 2 - log_sds - LOG_ROOT_2PI
        return found

    def _integrate_levels(
        self, dense: np.ndarray, roots: list[np.ndarray], extras: np.ndarray, out: np.ndarray,
        rng: np.random.Generator | None,
    ) -> np.ndarray:  # fmt: skip
        """The log estimates, shaped (clusters, points). The largest factor's draws go in `out`."""
        likelihood, elimination = self.likelihood, self.guide.elimination
        levels = Levels(
            likelihood.loops.across_points_address, likelihood.rows, self.Z, self.starts_of_levels,
            elimination.sums.roots[elimination.sums.classes], self.clusters,
        )  # fmt: skip
        root, totals = elimination.largest_root(roots), []
        step = int(np.clip(BATCH_CELLS // len(self.order), LEAST_BATCH, MOST_BATCH)) // 8 * 8
        for first in range(0, len(out), step):
            part = slice(first, first + step)
            count = len(out[part])
            residual, shape = np.vstack([-dense[part].T, np.ones(count)]), self.shifts.shape[:2]
            scores = (elimination.scores.T @ residual).reshape(out.shape[2], -1, count)
            totals.append(np.zeros((self.clusters.max() + 1, count)))
            integrate_levels(
                levels, self.rule, self.design @ -residual[:-1], _points_last(extras[part]),
                _points_last(root[part]), np.ascontiguousarray(scores.swapaxes(0, 1)),
                rng.random((*shape, count), np.float32) if rng else self.shifts.repeat(count, 2),
                totals[-1], out[part],
            )  # fmt: skip
        return np.hstack(totals)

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
        z = np.pad(points[:, self.guide.size :], ((0, 0), (self.summed, 0)))
        dense = self.guide.elimination.unwhitened(roots, z)[0]
        gammas = dense[:, -self.coordinates.fixed_size :][:, : self.coordinates.width]
        return self.likelihood.uncertain_rows(100 * (gammas[1:] - gammas[0]).T)

    def labels(self) -> list[str]:
        return [*self.guide.labels(), *(f"z[{k}]" for k in range(self.size - self.guide.size))]


def _points_last(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array.transpose(*range(1, array.ndim), 0))
