"""Maximum likelihood for every family but the Gaussian."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.linalg import null_space
from scipy.linalg.lapack import dtrtri
from scipy.special import ndtri

from srai_ppl.errors import ModelError
from srai_ppl.frequentist.estimate.problem import Problem
from srai_ppl.frequentist.estimate.solution import REMEDY, LeastSquares, Solution
from srai_ppl.frequentist.layout import Layout
from srai_ppl.model.cells import Cells
from srai_ppl.model.families.poisson import Poisson
from srai_ppl.model.glm import Likelihood
from srai_ppl.model.identification import SUSPECT_VARIANCE, maximum_likelihood
from srai_ppl.model.transforms import Interval
from srai_ppl.numerics.newton import Maximum, maximise


def solve(problem: Problem, *, observed: bool = False) -> "LeastSquares | MaximumLikelihood":
    """The fit that suits the problem's family."""
    if problem.family.is_linear_gaussian:
        return LeastSquares(problem)
    fit = MaximumLikelihood(problem, observed)
    return PoissonLimit(fit) if fit.on_boundary else fit


class MaximumLikelihood(Solution):
    """The point is β, followed by the family's extras.

    A fit without extras takes the expected information, as R's glm does, unless `observed`. The two
    are equal under a canonical link. Families with extras take the observed.
    """

    def __init__(self, problem: Problem, observed: bool) -> None:
        family, self.problem, self.observed = problem.family, problem, observed
        self.ordinal = family.has_cutpoints
        self.expected = not (family.parameters or family.is_canonical or observed)
        if self.ordinal and not np.bincount(problem.rows.y.astype(int)).all():
            raise ModelError("A level of the response has no weight. Merge it with its neighbour.")
        cells = Cells.of(family, problem.X, problem.rows)
        terms = ["the cutpoints", *problem.terms] if self.ordinal else problem.terms
        self.likelihood, self.peak = maximum_likelihood(cells, terms, REMEDY)
        self.on_boundary = self._is_poisson(self.peak)
        if not (self.peak.converged or self.on_boundary):
            raise ModelError(f"The likelihood has no peak that Newton's method can find. {REMEDY}")
        self.point, self.log_likelihood = self._natural(self.peak.point), float(self.peak.value)
        self.beta, self.extra = np.split(self.point, [len(problem.terms)])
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
        return self.expected_weights if self.expected else self._by_row[2]

    @cached_property
    def expected_weights(self) -> np.ndarray:
        family, rows = self.problem.family, self.problem.rows
        return rows.weights * family.information(self._eta, rows, self.extra[None])[0]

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
        return [(len(self.beta) + k, each.transform) for k, each in enumerate(scalars)]

    def solve_anew(self, resample: Problem) -> Solution:
        return solve(resample, observed=self.observed)

    def refit(self, resample: Problem) -> np.ndarray:
        rows = resample.rows
        if self.ordinal and len(np.unique(rows.y)) <= len(self.extra):
            raise ModelError("A level of the response is absent.")
        likelihood = self._unmerged.of_rows(resample.positions, y=rows.y, weights=rows.weights)
        # The last step, which is taken too, leaves an error of about the tolerance squared.
        peak = maximise(likelihood.derivatives, self.peak.point, tolerance=1e-3, iterations=40)
        variances = peak.covariance.diagonal()[: likelihood.width]
        poisson = self._is_poisson(peak)
        if not (peak.converged or poisson) or variances.max() > SUSPECT_VARIANCE:
            raise ModelError("The likelihood has no peak.")
        parameters = self._natural(peak.point)
        return np.append(parameters[:-1], np.inf) if poisson else parameters

    def profile(self, j: int, shift: float) -> float:
        """The highest log-likelihood with coefficient j held at `shift` from its estimate."""
        return _constrained_maximum(self.likelihood, *self._profile_start(j, shift))

    def _profile_start(self, j: int, shift: float) -> tuple[np.ndarray, np.ndarray]:
        """A point with coefficient j moved by `shift`, and that coefficient's gradient."""
        # This is where the quadratic approximation peaks. A fresh fit with the term as an offset
        # can start where every probability is 0 or 1, and never leave.
        root, along = self.peak.root, self._jacobian()[j]
        spread = along @ root
        length = np.hypot.reduce(np.abs(spread))
        return self.peak.point + root @ (spread / length) * (shift / length), along

    def _is_poisson(self, peak: Maximum) -> bool:
        """Without overdispersion α grows for ever, until rounding stops it at the Poisson fit."""
        if self.problem.family.limit is not Poisson:
            return False
        # The excess variance μ/α is then far below its standard error, which is near 1/√n.
        mean, n = self.problem.rows.y.mean(), self.problem.count
        flat = peak.point[-1] > 0 and peak.covariance[-1, -1] > SUSPECT_VARIANCE
        return bool(flat or peak.point[-1] > np.log(100 * mean * np.sqrt(n)))

    @cached_property
    def _unmerged(self) -> Likelihood:
        """The likelihood in the same coordinates, with the problem's own rows."""
        return Likelihood(replace(self.likelihood.cells, X=self.X, rows=self.problem.rows))

    @cached_property
    def _eta(self) -> np.ndarray:
        return (self.problem.X @ self.beta + self.problem.rows.offset)[None]

    @cached_property
    def _by_row(self) -> np.ndarray:
        family, rows = self.problem.family, self.problem.rows
        return rows.weights * family.derivatives(self._eta, rows, self.extra[None])[:, 0]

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
        dims = {"beta": ["term"]} if self.problem.terms else {}
        for name in self.problem.family.parameter_names:
            dims[name] = ["cutpoint"] if self.ordinal else []
        return Layout(dims, {"term": self.problem.terms, "cutpoint": self.problem.cutpoints})


class PoissonLimit(MaximumLikelihood):
    """A negative binomial fit whose likelihood is highest at α = ∞.

    Its `problem` is the Poisson one. The point still ends in α, which has no standard error.
    """

    def __init__(self, boundary: MaximumLikelihood) -> None:
        super().__init__(replace(boundary.problem, family=Poisson("log")), False)
        self.boundary, self.layout = boundary, boundary.layout
        self.point = np.append(self.beta, np.inf)
        self.known = np.isfinite(self.point)
        self.root = np.vstack([self.root, np.zeros(len(self.beta))])

    def least_alpha(self, prob: float) -> float:
        """The lower end of α's interval. At the limit, 1/α has the information Σ μ²/2."""
        rows = self.problem.rows
        information = rows.weights @ self._means(self.problem, self.beta) ** 2 / 2
        return float(np.sqrt(information) / ndtri((1 + prob) / 2))

    def solve_anew(self, resample: Problem) -> Solution:
        return solve(replace(resample, family=self.boundary.problem.family))

    def refit(self, resample: Problem) -> np.ndarray:
        beta, y = super().refit(resample), resample.rows.y
        # Twice the score for 1/α at the limit. If it is positive, a finite α does better.
        if resample.rows.weights @ ((y - self._means(resample, beta)) ** 2 - y) > 0:
            return self.solve_anew(resample).parameters
        return np.append(beta, np.inf)

    def profile(self, j: int, shift: float) -> float:
        """Away from the estimate the counts look overdispersed, and α may be finite."""
        beta = self.likelihood.coefficients(self._profile_start(j, shift)[0])
        full = self.boundary.likelihood
        start = np.append(full.root @ (beta - full.origin), np.log(self.problem.rows.y.mean()))
        finite = _constrained_maximum(full, start, np.append(full.basis[j], 0))
        return float(np.fmax(finite, super().profile(j, shift)))

    @staticmethod
    def _means(problem: Problem, beta: np.ndarray) -> np.ndarray:
        return np.exp(problem.X @ beta + problem.rows.offset)


def _constrained_maximum(likelihood: Likelihood, start: np.ndarray, along: np.ndarray) -> float:
    """The highest log-likelihood on the plane through `start` that is normal to `along`."""
    free = null_space(along[None])

    def derivatives(move: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        value, gradient, hessian = likelihood.derivatives(start + free @ move)
        return value, gradient @ free, free.T @ hessian @ free

    return float(maximise(derivatives, np.zeros(free.shape[1]), tolerance=1e-4).value)
