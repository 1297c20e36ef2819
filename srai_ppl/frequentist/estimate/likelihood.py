"""Maximum likelihood for every family but the Gaussian."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dtrtri

from srai_ppl.errors import ModelError, NotApplicable
from srai_ppl.frequentist.estimate.edges import (
    EDGE,
    NO_NORMALS,
    held_axes,
    inner_end,
    peak_with_edges,
)
from srai_ppl.frequentist.estimate.kinks import (
    highest_on_plane,
    past_kinks,
)
from srai_ppl.frequentist.estimate.problem import Problem
from srai_ppl.frequentist.estimate.solution import REMEDY, LeastSquares, Solution
from srai_ppl.frequentist.layout import Layout
from srai_ppl.model.cells import Cells
from srai_ppl.model.families.distributional import Distributional
from srai_ppl.model.families.stacked import Stacked
from srai_ppl.model.glm import Likelihood
from srai_ppl.model.identification import SUSPECT_VARIANCE, highest_peak, maximum_likelihood
from srai_ppl.model.transforms import Interval
from srai_ppl.numerics.newton import Maximum, maximise

LEAST_LEVERAGE = 1e-12  # where a row's likelihood is convex, and so would have a negative one


def solve(problem: Problem, *, observed: bool = False) -> "LeastSquares | MaximumLikelihood":
    """The fit that suits the problem's family."""
    if problem.family.is_linear_gaussian:
        return LeastSquares(problem)
    return (
        StackedLikelihood(problem) if problem.predictors else MaximumLikelihood(problem, observed)
    )


class MaximumLikelihood(Solution):
    """The point is β, followed by the family's extras.

    A fit without extras takes the expected information, as R's glm does, unless `observed`. The two
    are equal under a canonical link. Families with extras take the observed. An extra at an edge
    of its range is 0 or ∞ in the point, and has no standard error.
    """

    def __init__(self, problem: Problem, observed: bool) -> None:
        family, self.problem, self.observed = problem.family, problem, observed
        self.ordinal = family.has_cutpoints
        self.expected = not (family.parameters or family.is_canonical or observed)
        problem.require_every_level()
        cells = Cells.of(family, problem.X, problem.rows)
        self.likelihood, peak = maximum_likelihood(cells, problem.column_labels, REMEDY)
        self.peak = peak_with_edges(self.likelihood, past_kinks(self.likelihood, peak), 1e-7)
        if not self.peak.converged:
            raise ModelError(f"The likelihood has no peak that Newton's method can find. {REMEDY}")
        self.point, self.log_likelihood = self._reported(self.peak.point), float(self.peak.value)
        self.beta, self.extra = np.split(self._natural(self.peak.point), [len(problem.terms)])
        self.known = ~held_axes(self.likelihood, self.peak.point)
        self.layout = self._layout()

    @cached_property
    def root(self) -> np.ndarray:  # type: ignore[override]
        return dtrtri(self.triangle)[0] if self.expected else self._jacobian() @ self.peak.root

    @cached_property
    def X(self) -> np.ndarray:
        X = self.problem.X
        return np.column_stack([np.ones(len(X)), X]) if self.ordinal else X

    @cached_property
    def weights(self) -> np.ndarray:  # type: ignore[override]
        """The observed curvatures, unless some are negative and so can't be weights."""
        observed = self._by_row[2]
        return self.expected_weights if self.expected or (observed < 0).any() else observed

    @cached_property
    def expected_weights(self) -> np.ndarray:
        family, rows = self.problem.family, self.problem.rows
        return rows.weights * family.information(self.eta, rows, self.extra[None])[0]

    @cached_property
    def scores(self) -> np.ndarray:  # type: ignore[override]
        slopes, by_extra = self._by_row[1], self._by_row[3:]
        family, rows, p = self.problem.family, self.problem.rows, len(self.beta)
        scores = slopes[:, None] * (self.problem.X @ self.root[:p])
        if self.ordinal:
            level, by_cutpoint = rows.y.astype(int), np.pad(self.root[p:], ((1, 1), (0, 0)))
            scores += by_extra.T * by_cutpoint[level + 1]
            scores -= (slopes + by_extra).T * by_cutpoint[level]
        elif len(self.extra):
            tallied = family.tallied_terms(rows, self.extra[None], slopes=True)[1:, 0]
            scores += (by_extra + rows.weights * tallied).T @ self.root[p:]
        return scores

    @property
    def slopes(self) -> np.ndarray:
        """∂ℓ/∂η in each row, whose sign is that of the row's residual."""
        return self._by_row[1]

    @cached_property
    def residuals(self) -> np.ndarray:  # type: ignore[override]
        return self.slopes / np.sqrt(np.maximum(self.weights, 1e-300))

    def model_root(self) -> np.ndarray:
        root, n, p = super().model_root().copy(), self.problem.count, len(self.beta)
        if self.problem.estimates_spread:  # maximum likelihood ignores that fitting β shrinks it
            root[:p] *= np.sqrt(n / (n - p))
        return root

    def bounded(self) -> list[tuple[int, Interval]]:
        scalars = () if self.ordinal else self.problem.family.parameters
        return [(k, each.transform) for k, each in enumerate(scalars, len(self.beta))]

    def solve_anew(self, resample: Problem) -> Solution:
        return solve(resample, observed=self.observed)

    def refit(self, resample: Problem) -> np.ndarray:
        rows = resample.rows
        resample.require_every_level()
        likelihood = self._unmerged.of_rows(resample.positions, y=rows.y, weights=rows.weights)
        # The last step, which is taken too, leaves an error of about the tolerance squared.
        peak = self._climb_again(likelihood)
        variances = peak.covariance.diagonal()[: likelihood.width]
        if not peak.converged or variances.max() > SUSPECT_VARIANCE:
            raise ModelError("The likelihood has no peak.")
        return self._reported(peak.point)

    def _climb_again(self, likelihood: Likelihood) -> Maximum:
        """A resample's peak. Another of the data's peaks may be its highest."""
        peak = highest_on_plane(likelihood, self.peak.point, NO_NORMALS, 1e-3, iterations=40)
        if len(self._other_peaks):
            other = highest_peak(likelihood, self._other_peaks, 1e-3)
            peak = other if other.value > peak.value + 1e-3 and other.converged else peak
        return peak_with_edges(likelihood, peak, 1e-3)

    @cached_property
    def _other_peaks(self) -> list[np.ndarray]:
        likelihood, width = self.likelihood, self.likelihood.width
        if not len(likelihood.other_starts):
            return []
        found = [self.peak.point]
        for start in [likelihood.start, *likelihood.other_starts]:
            peak = maximise(likelihood.derivatives, start, tolerance=1e-3)
            if peak.converged and all(np.abs(peak.point - p)[:width].max() > 0.1 for p in found):
                found.append(peak.point)
        return found[1:]

    def profile(self, j: int, shift: float) -> float:
        """The highest log-likelihood with coefficient j held at `shift` from its estimate."""
        start, along = self._profile_start(j, shift)
        peak = highest_on_plane(self.likelihood, start, along[None], 1e-4)
        return float(peak_with_edges(self.likelihood, peak, 1e-4, along[None]).value)

    def _profile_start(self, j: int, shift: float) -> tuple[np.ndarray, np.ndarray]:
        """A point with coefficient j moved by `shift`, and that coefficient's gradient."""
        # This is where the quadratic approximation peaks. A fresh fit with the term as an offset
        # can start where every probability is 0 or 1, and never leave.
        root, along = self.peak.root, self._jacobian()[j]
        spread = along @ root
        length = np.hypot.reduce(np.abs(spread))
        return self.peak.point + root @ (spread / length) * (shift / length), along

    def edge_interval(self, k: int, prob: float) -> np.ndarray:
        """The profile-likelihood interval of extra k, whose estimate is at an edge."""
        free = inner_end(self.likelihood, self.peak, self.likelihood.width + k, prob)
        free = np.copysign(np.inf, free) if abs(free) == EDGE else free
        end = self.problem.family.parameters[k].transform.constrain(np.array(free))
        return np.sort([self.point[len(self.beta) + k], end])

    def _reported(self, point: np.ndarray) -> np.ndarray:
        """The parameters, with 0 or ∞ itself for one that is held at an edge."""
        held = held_axes(self.likelihood, point)
        return self._natural(np.where(held, np.copysign(np.inf, point), point))

    @cached_property
    def _unmerged(self) -> Likelihood:
        """The likelihood in the same coordinates, with the problem's own rows."""
        return Likelihood(replace(self.likelihood.cells, X=self.X, rows=self.problem.rows))

    @cached_property
    def _by_row(self) -> np.ndarray:
        family, rows = self.problem.family, self.problem.rows
        return rows.weights * family.derivatives(self.eta, rows, self.extra[None])[:, 0]

    def _natural(self, point: np.ndarray) -> np.ndarray:
        likelihood = self.likelihood
        coefficients, logs = likelihood.coefficients(point[None]), point[None, likelihood.width :]
        return np.hstack(likelihood.natural(coefficients, logs))[0]

    def _jacobian(self) -> np.ndarray:
        """The derivative of the reported parameters in the likelihood's own coordinates."""
        basis, width, size = self.likelihood.basis, self.likelihood.width, self.likelihood.size
        jacobian = np.zeros((size, size))
        jacobian[: len(self.beta), :width] = basis[int(self.ordinal) :]
        free = self.peak.point[width:]
        if self.ordinal:
            jacobian[width:, width:] = np.tril(np.tile(np.exp(free), (len(free), 1)))
            jacobian[len(self.beta) :, :width] = -basis[0]
            return jacobian
        for k, parameter in enumerate(self.problem.family.parameters):
            jacobian[width + k, width + k] = np.exp(parameter.transform.log_jacobian(free[k]))
        return jacobian

    def _layout(self) -> Layout:
        problem = self.problem
        coords: dict[str, list] = {"term": problem.terms}
        dims = {"beta": ["term"]} if problem.terms and not problem.predictors else {}
        for each in (each for each in problem.predictors if each.terms):
            dims[f"{each.prefix}beta"] = [f"{each.prefix}term", "category"][: len(each.shape)]
            coords |= {f"{each.prefix}term": each.terms, "category": list(each.categories)}
        for name in self.problem.family.parameter_names:
            dims[name] = ["cutpoint"] if self.ordinal else []
        return Layout(dims, {**coords, "cutpoint": problem.cutpoints})


class StackedLikelihood(MaximumLikelihood):
    """With several linear predictors, a row's score sums over its blocks of η.

    Its information is a matrix, so its leverage is taken in the direction of its score.
    """

    def __init__(self, problem: Problem) -> None:
        assert isinstance(problem.family, Stacked)
        self.family = problem.family
        base = self.family.base if isinstance(self.family, Distributional) else self.family
        if base.quantile_level(np.ones(len(base.parameters))) is not None:
            raise NotApplicable(
                f"The {self.family.name} likelihood has a kink in every row, so its maximum is "
                "found only while its other parameters are constant. Use fit(model)."
            )
        super().__init__(problem, observed=True)

    @cached_property
    def scores(self) -> np.ndarray:  # type: ignore[override]
        return self.family.blocks(super().scores.T).sum(axis=0).T

    @cached_property
    def leverage(self) -> np.ndarray:
        rows, width = self.problem.rows, len(self.beta)
        curvatures = self.family.curvatures(self.X @ self.beta, rows, self.extra)
        by_block = self.family.blocks((self.X @ self.root[:width]).T)
        moves = np.einsum("kai,ia->ki", by_block, self._directions)
        found = np.einsum("ji,jki,ki->i", moves, curvatures, moves)
        return found.clip(LEAST_LEVERAGE, self.problem.copies)

    @cached_property
    def Q(self) -> np.ndarray:
        return self._directions * np.sqrt(self.leverage)[:, None]

    @cached_property
    def residuals(self) -> np.ndarray:  # type: ignore[override]
        return np.linalg.norm(self.scores, axis=1) / np.sqrt(self.leverage)

    @cached_property
    def _directions(self) -> np.ndarray:
        return self.scores / np.maximum(np.linalg.norm(self.scores, axis=1), 1e-300)[:, None]

    def model_root(self) -> np.ndarray:
        if self.problem.weights_kind == "survey":
            raise ModelError("With survey weights this model needs the default covariance.")
        return self.root
