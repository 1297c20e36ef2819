"""The fit of a regression with group effects, and what follows from it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import xarray as xr

from srai_ppl.data.factors import Factor
from srai_ppl.densities.base import Layout as ModelLayout
from srai_ppl.errors import ModelError
from srai_ppl.frequentist.estimate.likelihood import MaximumLikelihood
from srai_ppl.frequentist.estimate.mixed.covariances import Covariances, first_scalings, pair_labels
from srai_ppl.frequentist.estimate.mixed.integrals import Mode, row_terms
from srai_ppl.frequentist.estimate.mixed.marginal import Marginal, Method
from srai_ppl.frequentist.estimate.mixed.methods import (
    NODES,
    choose_method,
    require_curvature,
    require_identified,
)
from srai_ppl.frequentist.estimate.mixed.precision import Precision, concave_precision
from srai_ppl.frequentist.estimate.mixed.profile import extra_interval, profile_reach
from srai_ppl.frequentist.estimate.mixed.search import (
    NO_PEAK,
    Peak,
    approach,
    find_peak,
    first_guess,
    off_zero,
)
from srai_ppl.frequentist.estimate.problem import Problem
from srai_ppl.frequentist.estimate.solution import REMEDY
from srai_ppl.frequentist.layout import Layout
from srai_ppl.model.cells import Cells
from srai_ppl.model.glm import Likelihood
from srai_ppl.model.identification import maximum_likelihood, require_full_rank
from srai_ppl.model.transforms import Interval
from srai_ppl.numerics.newton import Maximum
from srai_ppl.results.tree import dataset

QUADRATURE_ERROR = 1e-4  # in the log-likelihood
SEPARATED = 20  # so many times the standard error, in a resample, shows that β has no peak
STEP = 1e-3  # of a difference, in standard errors


class MixedSolution(MaximumLikelihood):
    """The `parameters` are β, the family's extras, and each factor's sds and correlations.

    The `point` is what a table without group effects would show of them. `joint_peak` is in all
    the parameters, and `peak` is its part for γ and the extras.
    """

    log_likelihood: float
    known: np.ndarray

    @np.errstate(all="ignore")
    def __init__(self, problem: Problem, reml: bool | None, nodes: int | None) -> None:
        self.problem, self.ordinal = problem, problem.family.has_cutpoints
        self.observed, self.expected = True, False
        method = choose_method(problem, reml, nodes)
        require_identified(problem)
        try:
            peak = find_peak(self._start(method))
            if nodes is None and method.nodes > 1:
                peak = _with_enough_nodes(peak)
            self.mode: Mode = peak.marginal.mode(peak.point)
        except np.linalg.LinAlgError:
            raise ModelError(NO_PEAK) from None
        self.joint_peak, self.marginal = peak, peak.marginal
        self.likelihood, self.method = peak.marginal.likelihood, peak.marginal.method
        self.log_likelihood, size = float(peak.value), self.likelihood.size
        self.centre = _with_gamma(peak, self.mode)
        self.peak = Maximum(self.centre[:size], peak.value, self.joint_root[:size], True)
        self.beta, self.extra = np.split(self._natural(self.peak.point), [len(problem.terms)])
        self.layout = _with_factors(self._layout(), problem.factors)
        shown = len(self.beta) if problem.family.is_linear_gaussian else size
        self.point = self.parameters[:shown]
        self.known = np.append(np.ones(self.likelihood.width, bool), peak.limits == 0)[:shown]
        root = self._jacobian() @ self.peak.root
        self.root, self.extra_root = root[:shown], root[len(self.beta) :]

    @cached_property
    def parameters(self) -> np.ndarray:  # type: ignore[override]
        return _reported(self.joint_peak, self.centre)

    @cached_property
    def joint_root(self) -> np.ndarray:
        """Of the covariance of a whole point. A profiled γ has that given the variances."""
        if not self.method.profiled:
            return self.joint_peak.root
        own = np.eye(len(self.centre), self.likelihood.width) @ self.mode.precision.fixed_root
        return np.hstack([own, self.joint_peak.root])

    @cached_property
    def effects(self) -> list[np.ndarray]:
        """Each factor's likeliest effects, shaped (levels, terms)."""
        return self.marginal.covariances.effects(self.joint_peak.theta, self.mode.latent)

    @cached_property
    def leverage(self) -> np.ndarray:
        """∂η̂/∂(working response) in each row, with the variances held."""
        return self.weights * self.predictor_errors(self.problem.X, self.problem.factors)[1] ** 2

    @property
    def is_on_boundary(self) -> bool:
        pairs = zip(self.problem.factors, self.joint_peak.ranks, strict=True)
        return any(rank < len(factor.terms) for factor, rank in pairs) or not self.known.all()

    def effects_group(self, layout: ModelLayout) -> xr.Dataset:
        """The `effects`, named as a posterior's are."""
        pairs = zip(self.problem.factors, self.effects, strict=True)
        effects = {f"{factor.name}_effect": own for factor, own in pairs}
        return dataset(effects, layout.dims, layout.coords, sampled=False)

    def model_root(self) -> np.ndarray:
        return self.root

    def bounded(self) -> list[tuple[int, Interval]]:
        return [(k, transform) for k, transform in super().bounded() if k < len(self.point)]

    @np.errstate(all="ignore")
    def edge_interval(self, k: int, prob: float) -> np.ndarray:
        ends = extra_interval(self.joint_peak, k, prob)
        return self.problem.family.parameters[k].transform.constrain(ends)

    @np.errstate(all="ignore")
    def profile_interval(self, j: int, prob: float) -> np.ndarray:
        """That of coefficient j, in a fit by maximum likelihood."""
        method = self.method._replace(profiled=False)
        marginal = replace(self.marginal, method=method, latest=None)
        peak = replace(self.joint_peak, marginal=marginal, point=self.centre, root=self.joint_root)
        axis = np.append(self._jacobian()[j], 0 * peak.theta)
        return self.beta[j] + [side * profile_reach(peak, side * axis, prob) for side in (-1, 1)]

    def draws(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """The `parameters` at Normal draws about the peak."""
        noise = rng.standard_normal((count, self.joint_root.shape[1]))
        return natural(self.marginal, self.centre + noise @ self.joint_root.T)

    @property
    def sources_of_error(self) -> int:
        """The columns of `joint_root`, and then one for each effect."""
        return self.joint_root.shape[1] + sum(each.size for each in self.effects)

    def displaced(self, noise: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """The `parameters` and the effects, moved by rows of noise in the `sources_of_error`.

        The effects are Normal given β, with the variances held at their estimates.
        """
        width, joint = self.likelihood.width, self.marginal.joint_precision(self.mode)
        by_parameters, by_effects = np.split(noise, [self.joint_root.shape[1]], axis=1)
        moves = by_parameters @ self.joint_root.T
        by_gamma = np.linalg.solve(joint.fixed_root, moves[:, :width].T).T
        errors = joint.spread(np.hstack([by_effects, by_gamma]))[:, :-width]
        latent = self.mode.latent[: errors.shape[1]] + errors
        effects = self.marginal.covariances.effects(self.joint_peak.theta, latent)
        return natural(self.marginal, self.centre + moves), effects

    def standard_errors(self) -> np.ndarray:
        """Of the `parameters` that follow β, by the delta method."""
        up, down = (
            natural(self.marginal, self.centre + s * self.joint_root.T) for s in (STEP, -STEP)
        )
        return np.hypot.reduce(np.abs(up - down)[:, len(self.beta) :], axis=0) / (2 * STEP)

    def degrees_of_freedom(self, contrasts: np.ndarray) -> np.ndarray:
        """Satterthwaite's 2v²/Var[v] for each row, where v is its variance given the variances."""
        width = self.likelihood.width
        along = contrasts @ self._jacobian()[: contrasts.shape[1], :width]
        along = along / np.abs(along).max(axis=1, keepdims=True, initial=1e-300)
        covariance, changes = self._covariance_changes
        squares = (np.vecdot(along @ changes, along) ** 2).sum(axis=0)
        with np.errstate(divide="ignore", invalid="ignore"):
            df = 2 * np.vecdot(along @ covariance, along) ** 2 / squares
        return np.where(df < 1e10, df, np.inf)

    def predictor(
        self,
        X: np.ndarray,
        factors: Sequence[Factor],
        beta: np.ndarray | None = None,
        effects: list[np.ndarray] | None = None,
    ) -> np.ndarray:
        """η less the offset, at the estimates or a batch of values. A new group's effect is 0."""
        eta = (self.beta if beta is None else beta) @ X.T
        for factor, own in zip(factors, effects or self.effects, strict=True):
            columns = factor.Z.T * (factor.codes < own.shape[-2])
            for term, column in enumerate(columns):
                eta += own[..., term].take(factor.codes, axis=-1, mode="clip") * column
        return eta

    def predictor_errors(
        self, X: np.ndarray, factors: Sequence[Factor]
    ) -> tuple[np.ndarray, np.ndarray]:
        """How η moves with each column of `joint_root`, and its whole standard error."""
        columns = self.joint_root.shape[1]
        values, effects = self.displaced(np.eye(columns, self.sources_of_error))
        shifts = [own - fitted for own, fitted in zip(effects, self.effects, strict=True)]
        moves = self.predictor(X, factors, values[:, : len(self.beta)] - self.beta, shifts)
        return moves, np.sqrt((moves**2).sum(axis=0) + self._effect_variances(factors, len(X)))

    def _effect_variances(self, factors: Sequence[Factor], count: int) -> np.ndarray:
        """Var[η] in any rows, given all the parameters.

        The rows join the fitted ones with no weight, which adds their pairs of levels to H.
        """
        covariances = self.marginal.covariances
        blocks, _, fitted = self.mode.rows.curvature.shape

        def joined(old: np.ndarray, new: np.ndarray) -> np.ndarray:
            parts = zip(np.split(old, blocks), np.split(new, blocks), strict=True)
            return np.concatenate([part for pair in parts for part in pair])

        every = [
            replace(new, codes=joined(old.codes, new.codes), Z=joined(old.Z, new.Z))
            for old, new in zip(covariances.factors, factors, strict=True)
        ]
        curvature = np.pad(self.mode.rows.curvature, ((0, 0), (0, 0), (0, count // blocks)))
        together = Covariances(every, covariances.scalings, blocks * curvature.shape[2])
        precision = Precision(together.design(self.joint_peak.theta), curvature)
        variances = precision.row_covariances(len(precision.design.dense))[1]
        return np.einsum("ppi->pi", variances)[:, fitted:].ravel().clip(0)

    def refit_with_effects(self, resample: Problem) -> tuple[np.ndarray, list[np.ndarray]]:
        """The `parameters` and `effects` of other data, from this fit's peak and Hessian."""
        old, peak, width = self.likelihood, self.joint_peak, self.likelihood.width
        cells = _cells(resample)
        require_full_rank(cells.triangle[:, :-1], resample.column_labels, REMEDY)
        likelihood = Likelihood(cells)
        covariances = Covariances(cells.factors, self.marginal.covariances.scalings, len(cells.X))
        marginal = Marginal(likelihood, covariances, self.method)
        point = off_zero(peak, self.centre)
        point[:width] = likelihood.root @ (old.coefficients(point) - likelihood.origin)
        if peak.limits.any():
            point[width : old.size] = np.where(peak.limits, old.start[width:], self.mode.free)
            start = first_guess(marginal, point, 0 * peak.limits)
        else:
            root = peak.root.copy()
            root[:width] = likelihood.root @ old.basis @ root[:width]
            start = Peak(marginal, point, root, peak.limits)
        peak, ascent = approach(start, tolerance=0.01)
        before, after = (np.linalg.norm(each.root[:width]) for each in (start, peak))
        if not ascent.converged or after > SEPARATED * before:
            raise ModelError(NO_PEAK)
        mode = peak.marginal.mode(peak.point)
        effects = peak.marginal.covariances.effects(peak.theta, mode.latent)
        return _reported(peak, _with_gamma(peak, mode)), effects

    @cached_property
    def eta(self) -> np.ndarray:
        problem = self.problem
        return (self.predictor(problem.X, problem.factors) + problem.rows.offset)[None]

    @cached_property
    @np.errstate(all="ignore")
    def _covariance_changes(self) -> tuple[np.ndarray, np.ndarray]:
        """Cov[γ] given the other parameters, and its derivative along their whitened axes."""
        marginal, mode, width = self.marginal, self.mode, self.likelihood.width
        root = marginal.joint_precision(mode).fixed_root
        covariance, changes = root @ root.T, []
        for axis in np.linalg.qr(self.joint_peak.root[width:].T, mode="r"):
            step = STEP / 100 / max(1, np.abs(axis).max())
            _, free, theta = marginal.split(self.centre + np.append(np.zeros(width), step * axis))
            design = marginal.covariances.design(theta).with_fixed(self.likelihood.columns)
            curvature = row_terms(self.likelihood, mode.eta, free).curvature
            root = concave_precision(design, curvature)[0].fixed_root
            changes.append((root @ root.T - covariance) / step)
        return covariance, np.reshape(changes, (-1, width, width))

    def _start(self, method: Method) -> Peak:
        """From the fit without group effects, which refuses collinear columns and separation."""
        cells = _cells(self.problem)
        likelihood, pooled = maximum_likelihood(cells, self.problem.column_labels, REMEDY)
        if cells.fits_exactly:
            raise ModelError("The fixed terms fit the responses exactly, so no variance is left.")
        gamma, rough = pooled.point[: likelihood.width], likelihood.start[likelihood.width :]
        free = pooled.point[likelihood.width :].clip(rough - 2, rough + 2)
        require_curvature(likelihood, gamma @ likelihood.columns, free)
        by_row = likelihood.by_row(gamma @ likelihood.columns, free)[1]
        scalings = first_scalings(cells.factors, by_row[1], by_row[2])
        covariances = Covariances(cells.factors, scalings, len(cells.X))
        point = np.concatenate([gamma, free, covariances.start])
        return first_guess(Marginal(likelihood, covariances, method), point, np.zeros(len(free)))


def _cells(problem: Problem) -> Cells:
    problem.require_every_level()
    return Cells.of(problem.family, problem.X, problem.rows, problem.factors)


def natural(marginal: Marginal, points: np.ndarray) -> np.ndarray:
    """β, the extras, and the standard deviations and correlations, for a batch of points."""
    likelihood, (_, free, theta) = marginal.likelihood, marginal.split(points)
    fixed = likelihood.natural(likelihood.coefficients(points), free)
    return np.hstack([*fixed, marginal.covariances.natural(theta)])


def _reported(peak: Peak, point: np.ndarray) -> np.ndarray:
    """The natural values, with each extra that is held far out at its limit."""
    point = point.copy()
    peak.marginal.split(point)[1][:] += np.where(peak.limits, np.copysign(np.inf, peak.limits), 0)
    return natural(peak.marginal, point[None])[0]


def _with_gamma(peak: Peak, mode: Mode) -> np.ndarray:
    """The peak's point, with any move in γ that was found along with the effects."""
    point, moved = peak.point.copy(), mode.precision.design.flat
    point[:moved] += mode.latent[len(mode.latent) - moved :]
    return point


def _with_enough_nodes(peak: Peak) -> Peak:
    """The peak under the first rule whose log-likelihood the next one confirms."""
    for nodes in NODES[1:]:
        finer = replace(peak.marginal, method=peak.marginal.method._replace(nodes=nodes))
        if abs(finer.value(peak.point) - peak.value) < QUADRATURE_ERROR:
            break
        peak = find_peak(replace(peak, marginal=finer))
    return peak


def _with_factors(layout: Layout, factors: Sequence[Factor]) -> Layout:
    dims, coords = dict(layout.dims), dict(layout.coords)
    for factor in factors:
        name = factor.name
        dims[f"{name}_sd"] = [] if factor.shares_sd else [f"{name}_term"]
        coords[f"{name}_term"] = factor.terms
        if factor.is_correlated:
            dims[f"{name}_corr"], coords[f"{name}_pair"] = [f"{name}_pair"], pair_labels(factor)
    return Layout(dims, coords)
