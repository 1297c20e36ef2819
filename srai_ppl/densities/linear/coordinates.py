"""The unconstrained axes of a regression, and the way between points and named values.

A point is (γ, the extras' logarithms, each factor's scales, each factor's w by term).
"""

from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.linalg import solve_triangular

from srai_ppl.densities.base import Values
from srai_ppl.densities.linear.fixed_prior import FixedPrior
from srai_ppl.densities.linear.information import discount_outliers
from srai_ppl.densities.linear.ordering import Ordering
from srai_ppl.densities.linear.scales import Scales
from srai_ppl.densities.linear.stand_in import StandIn
from srai_ppl.model.cells import Cells
from srai_ppl.model.extras import Parameter
from srai_ppl.model.glm import Likelihood
from srai_ppl.model.priors.log_priors import FLAT, KIND, LAPLACE, LOCATION, NORMAL, SCALE, STUDENT
from srai_ppl.model.priors.prior import Prior
from srai_ppl.model.priors.tails import prior_range
from srai_ppl.model.specification import Specification
from srai_ppl.numerics.qr import triangular_factor

FAR_FROM_PRIOR = 3.0  # in the prior's widths: beyond it there may be a second mode
CUTPOINT_WIDTH = 10.0  # stands in for the cutpoints' prior on an ordinal model's intercept


class Coordinates:
    """The reduced data and the priors, in the basis that all the regression's engines share.

    The factors in `cells` have the centred columns, and those in `model` the formula's own.
    """

    def __init__(self, model: Specification, cells: Cells) -> None:
        self.model, priors = model, model.priors
        encoded = {prior: prior.row() for prior in set(priors.coefficients)}
        rows = np.array([encoded[prior] for prior in priors.coefficients]).reshape(-1, 8)
        self.is_normal, self.is_flat = rows[:, KIND] == NORMAL, rows[:, KIND] == FLAT
        # Each prior's centre and width on the scale of v. A flat prior has infinite width.
        units = np.where(priors.relative, cells.unit, 1)
        self.locations = rows[:, LOCATION] * units
        self.widths = np.where(self.is_flat, np.inf, rows[:, SCALE] * units)
        if model.has_cutpoints:
            self.is_flat[0], self.widths[0] = False, CUTPOINT_WIDTH
        pseudo_rows = np.column_stack([priors.mixing, priors.shift + self.locations])
        self.pseudo_rows = pseudo_rows / self.widths[:, None]
        self.is_heavy = (rows[:, KIND] == STUDENT) | (rows[:, KIND] == LAPLACE)
        self.cells = discount_outliers(cells, priors.mixing, self.widths)
        self.likelihood = Likelihood(self.cells, self.pseudo_rows[~self.is_flat])
        self.prior = FixedPrior.of(priors, rows, self.likelihood)
        self.scales = [
            Scales.of(factor, sds, lkj, centring)
            for factor, sds, lkj, centring in zip(
                cells.factors, priors.sds, priors.lkj, priors.centrings, strict=True
            )
        ]
        self.width, self.fixed_size = self.likelihood.width, self.likelihood.size
        sizes = [scales.size for scales in self.scales]
        sizes += [len(factor.levels) * len(factor.terms) for factor in cells.factors]
        ends = np.cumsum([self.fixed_size, *sizes]).tolist()
        parts = [slice(*pair) for pair in pairwise(ends)]
        self.scale_axes, self.effect_axes = parts[: len(self.scales)], parts[len(self.scales) :]
        self.size = ends[-1]

    @cached_property
    def stand_in(self) -> StandIn:
        return StandIn(
            self.prior, self.locations, self.widths, self.prior_z_scores,
            is_normal=self.is_normal, is_flat=self.is_flat,
        )  # fmt: skip

    @cached_property
    def ordering(self) -> Ordering:
        return Ordering.of(self.cells.factors)

    @cached_property
    def information(self) -> list[np.ndarray]:
        """For each factor, the data's rough precision for each effect, shaped (terms, levels)."""
        precision = self.likelihood.working_data()[1]
        return [
            np.array([np.bincount(f.codes, precision * z * z, len(f.levels)) for z in f.Z.T])
            for f in self.cells.factors
        ]

    def fixed_values(self, points: np.ndarray) -> Values:
        """β and the family's extra, from the leading axes of the points."""
        likelihood, free = self.likelihood, points[:, self.width : self.fixed_size]
        beta, extra = likelihood.natural(likelihood.coefficients(points), free)
        return self.model.named_coefficients(beta) | self.model.family.named_extras(extra)

    def constrain(self, points: np.ndarray) -> Values:
        values = self.fixed_values(points)
        for index, scales in enumerate(self.scales):
            sds, roots, _ = scales.read(points[:, self.scale_axes[index]])
            w = points[:, self.effect_axes[index]].reshape(len(points), sds.shape[1], -1)
            z = w / self._stretch(index, sds)
            effects = np.einsum("mab,mbj->mja", sds[:, :, None] * roots, z)
            values |= scales.values(sds, roots, effects)
        return values

    def coefficients(self, values: Values) -> np.ndarray:
        """β, after the intercept that an ordinal model's first cutpoint stands for."""
        extra = self.model.family.stacked_extras(values)
        beta = self.model.coefficients(values)
        return np.column_stack([-extra[:, 0], beta]) if self.model.has_cutpoints else beta

    def unconstrain(self, values: Values) -> np.ndarray:
        extra = self.model.family.stacked_extras(values)
        points = np.empty((len(extra), self.size))
        offsets = self.coefficients(values) - self.likelihood.origin
        points[:, : self.width] = offsets @ self.likelihood.root.T
        points[:, self.width : self.fixed_size] = self.model.family.free_extras(extra)
        for index, scales in enumerate(self.scales):
            sds, roots, effects = scales.natural(values)
            z = np.linalg.solve(sds[:, :, None] * roots, effects.mT)
            points[:, self.scale_axes[index]] = scales.unconstrain(sds, roots)
            points[:, self.effect_axes[index]] = (z * self._stretch(index, sds)).reshape(len(z), -1)
        return points

    def _stretch(self, index: int, sds: np.ndarray) -> np.ndarray:
        return np.sqrt(1 + sds[:, :, None] ** 2 * self.information[index])

    def extra_labels(self) -> list[str]:
        if self.model.has_cutpoints:
            return [f"log(cutpoint gap {k + 1})" for k in range(self.fixed_size - self.width)]
        return [each.transform.label(each.name) for each in self.model.family.parameters]

    def labels(self) -> list[str]:
        labels = ["first cutpoint"] if self.model.has_cutpoints else []
        labels += self.model.labels + self.extra_labels()
        labels += [label for scales in self.scales for label in scales.labels()]
        for scales in self.scales:
            for k, term in enumerate(scales.factor.terms):
                name = scales.label("effect", k)
                labels += [f"scaled({name}[{level}, {term}])" for level in scales.factor.levels]
        return labels

    @cached_property
    def prior_z_scores(self) -> np.ndarray:
        """How many of its prior's widths each coefficient's rough estimate lies from the centre."""
        return np.abs(self.prior.centre - self.locations) / self.widths

    @cached_property
    def misfit_chi2(self) -> float:
        """The χ² between the rough estimate, which uses the priors, and the data's own."""
        misses = self.cells.triangle[:-1] @ np.append(self.likelihood.origin, -1) / self.cells.unit
        return float(misses @ misses)

    @property
    def in_conflict(self) -> bool:
        """Whether the priors and the data are far enough apart for a second mode."""
        far = (self.prior_z_scores > FAR_FROM_PRIOR) | self.contested
        return bool(far.any()) or self.misfit_chi2 > FAR_FROM_PRIOR**2 + self.width

    @cached_property
    def released(self) -> tuple[np.ndarray, np.ndarray]:
        """The rough estimate of β without the heavy-tailed priors, and a root of its covariance."""
        rows = self.pseudo_rows * np.where(self.is_heavy, 1e-9, 1)[:, None]
        triangle = triangular_factor([np.vstack([self.cells.triangle / self.cells.unit, rows])])
        root = solve_triangular(triangle[:-1, :-1], np.eye(self.width), check_finite=False)
        return root @ triangle[:-1, -1], root

    @cached_property
    def contested(self) -> np.ndarray:
        """The heavy-tailed priors whose centre the data doubt, and may yet not rule out."""
        if not self.is_heavy.any():
            return self.is_heavy
        (estimate, root), rows = self.released, self.pseudo_rows
        far = np.abs(rows[:, :-1] @ estimate - rows[:, -1]) > FAR_FROM_PRIOR
        # Group effects can take a coefficient's place, however sure of it the rows seem.
        unsure = np.linalg.norm(rows[:, :-1] @ root, axis=1) * FAR_FROM_PRIOR > 1
        return self.is_heavy & far & (unsure | bool(self.scales))

    @cached_property
    def prior_centre(self) -> np.ndarray:
        """The γ nearest the rough estimate at which every proper prior is at its peak."""
        moves = np.where(self.is_flat, 0, self.locations - self.prior.centre)
        return solve_triangular(self.prior.matrix, moves, check_finite=False)

    @cached_property
    def reach(self) -> float:
        """The largest spread of η that a scale could have to explain, in the units of η."""
        moved, rows = self.prior_centre @ self.likelihood.columns, self.cells.rows
        weights = self.model.family.working_data(rows)[1]
        squares = moved**2 @ weights + self.misfit_chi2 * self.cells.unit**2
        total = self.cells.count if self.model.family.is_linear_gaussian else weights.sum()
        return float(np.sqrt(self.cells.unit**2 + squares / total))

    @cached_property
    def start(self) -> np.ndarray:
        """The rough estimate, with each factor explaining a moderate share of the spread."""
        point = np.zeros(self.size)
        point[: self.fixed_size] = self.likelihood.start
        for axis, parameter, prior in self._scalar_extras():
            guess = _inside(float(parameter.transform.constrain(point[axis])), *prior.support)
            point[axis] = parameter.transform.unconstrain(np.array(guess))
        for scales, axes in zip(self.scales, self.scale_axes, strict=True):
            guesses = self.cells.unit / 2 / scales.column_sizes
            for term, transform in enumerate(scales.transforms):
                sd = _inside(guesses[term], transform.lower, transform.upper)
                point[axes.start + term] = transform.unconstrain(np.array(sd))
        return point

    def scale_starts(self) -> np.ndarray:
        """The start and, in a conflict, for each scale a point where it alone takes the blame."""
        if not self.in_conflict:
            return self.start[None]
        calm, blamed = self.start.copy(), {}
        if self.model.family.is_linear_gaussian:
            blamed[self.width] = np.log(_inside(self.reach, *self.model.priors.extras[0].support))
        for scales, axes, sds in zip(
            self.scales, self.scale_axes, self.model.priors.sds, strict=True
        ):
            for term, size in enumerate(scales.column_sizes):
                if sds[term].support == (0, np.inf):
                    axis, median = axes.start + term, prior_range(sds[term], 0.25)[1]
                    blamed[axis] = np.log(self.reach / size)
                    calm[axis] = np.fmin(calm[axis], np.log(max(median, 1e-6 * np.exp(calm[axis]))))
        points = np.tile(calm, (len(blamed), 1))
        points[range(len(blamed)), list(blamed)] = list(blamed.values())
        return np.vstack([self.start, points])

    def bounds(self) -> dict[int, tuple[float, float]]:
        """The bounds that priors put on the extras' axes."""
        found = {}
        for axis, parameter, prior in self._scalar_extras():
            with np.errstate(divide="ignore"):
                lower, upper = parameter.transform.unconstrain(np.array(prior.support, dtype=float))
            if (lower, upper) != (-np.inf, np.inf):
                found[axis] = lower, upper
        return found

    def _scalar_extras(self) -> list[tuple[int, Parameter, Prior]]:
        """The axis, the parameter and the prior of each extra that is not a cutpoint."""
        if self.model.has_cutpoints:
            return []
        axes = range(self.width, self.fixed_size)
        return list(zip(axes, self.model.family.parameters, self.model.priors.extras, strict=True))

    def scans(self) -> dict[int, tuple[float, float]]:
        """For σ and each standard deviation, a range over both the data and the prior."""
        found, priors = {}, self.model.priors
        growth = np.log(self.reach / self.cells.unit)
        scanned = [(self.width, priors.extras[0])] if self.model.family.is_linear_gaussian else []
        for sds, axes in zip(priors.sds, self.scale_axes, strict=True):
            scanned += [(axes.start + term, prior) for term, prior in enumerate(sds)]
        for axis, prior in scanned:
            ends = [self.start[axis] - 5, self.start[axis] + growth + 3]
            if prior.proper and prior.support == (0, np.inf):
                ends += np.log(np.clip(prior_range(prior, 1e-3), 1e-300, 1e300)).tolist()
            found[axis] = max(min(ends), ends[0] - 25), min(max(ends), ends[1] + 25)
        return found


def _inside(guess: float, lower: float, upper: float) -> float:
    if lower < guess < upper:
        return guess
    return (lower + upper) / 2 if upper < np.inf else 2 * lower
