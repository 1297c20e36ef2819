"""A regression, as the engines see it."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from srai_ppl.densities.base import (
    Auxiliaries,
    Collapsed,
    Density,
    Exact,
    Geometry,
    Layout,
    Mode,
    Stats,
    Values,
)
from srai_ppl.densities.compiled import Compiled
from srai_ppl.densities.linear import natural
from srai_ppl.densities.linear.coordinates import Coordinates
from srai_ppl.densities.linear.fixed_prior import fixed_priors
from srai_ppl.densities.linear.gaussian import ResidualMarginal, conjugate_posterior
from srai_ppl.densities.linear.heavy_tails import ScaleMixture
from srai_ppl.densities.linear.joint import Fixed, Groups, joint_density
from srai_ppl.densities.linear.mixed import ScaleMarginal
from srai_ppl.densities.linear.nested_groups import NestedGroupMarginal
from srai_ppl.densities.linear.ordering import crossed_size
from srai_ppl.densities.linear.propriety import (
    cautions,
    improper_labels,
    require_no_spike,
    require_proper_posterior,
    require_representable,
)
from srai_ppl.densities.linear.row_space import RowSpace, has_unseen_directions
from srai_ppl.densities.linear.several_peaks import approximate_marginal
from srai_ppl.densities.linear.shared_scales import SharedScaleMarginal
from srai_ppl.densities.linear.small_groups import SmallGroupMarginal
from srai_ppl.densities.linear.split_levels import Levels, Sample, is_split, levels_of, missed_modes
from srai_ppl.densities.linear.stretched_tails import StretchedTails, free_tails
from srai_ppl.densities.linear.transformed import SameValues, gaussian_form
from srai_ppl.densities.linear.working import ApproximateMarginal
from srai_ppl.densities.modes import climb
from srai_ppl.errors import NotApplicable
from srai_ppl.model.cells import Cells
from srai_ppl.model.compiled_likelihood import CompiledLikelihood
from srai_ppl.model.specification import Specification
from srai_ppl.numerics.jit import as_plain_floats

MOST_MIXED = 8  # priors' scales, beyond which no mixture of proposals covers their modes
MOST_IN_A_CLUSTER = 2  # effects of an outer group, for a lattice to cover them
WEAK_INFORMATION = 30.0  # the precision that a level's rows give its η
MOST_SMOOTHS, PILOT_DRAWS = 16, 24
MOST_FILL, MOST_CROSSED = 80**3 / 6, 200  # as for 80 crossed effects; and their number


class LinearDensity(Density):
    """`cells` may stand for more rows than `model` holds, when the data don't fit in memory."""

    def __init__(
        self, model: Specification, cells: Cells, layout: Layout, to_pymc: Callable[[], Any]
    ) -> None:
        require_proper_posterior(model, cells)
        self.model, self.layout, self._to_pymc = model, layout, to_pymc
        self.coordinates = Coordinates(model, cells)
        self.likelihood, self.size = self.coordinates.likelihood, self.coordinates.size
        require_no_spike(self.coordinates)
        self.improper, self.is_hierarchy = improper_labels(model), bool(model.factors)
        width, count = self.likelihood.columns.shape
        terms = sum(len(factor.terms) for factor in model.factors)
        row = 1 if model.family.is_canonical or model.family.is_linear_gaussian else 3
        self.cost = 1e-9 * (count * (row + 0.04 * width + 1.5 * terms) + 10 * self.size)
        if model.factors:
            self.shared_axes = self.coordinates.effect_axes[0].start
            eliminating = self.coordinates.ordering.cost(width)
            self.collapses_cheaply = eliminating < 30 * self.cost + 2e-4
            require_representable(self.coordinates, self.collapsed)

    @property
    def is_generalised_mixed(self) -> bool:
        """Whether it has effects that no closed form integrates out."""
        return bool(self.model.factors) and not self.model.family.is_linear_gaussian

    @cached_property
    def _gaussian(self) -> "LinearDensity | None":
        form = gaussian_form(self.model, self.coordinates.cells.constant)
        return form and LinearDensity(*form, self.layout, self._to_pymc)

    def geometry(self) -> Geometry:
        if self._gaussian:
            return self._gaussian.geometry()
        has_groups = any(not factor.shares_sd for factor in self.model.factors)
        has_row_function = self.likelihood.loops.row is not None
        return Geometry(
            hard_to_approximate=self._why_hard_to_approximate,
            suits_quadrature=self.is_generalised_mixed and has_groups and has_row_function,
        )

    @cached_property
    def _why_hard_to_approximate(self) -> str:
        factors, coordinates = self.model.factors, self.coordinates
        is_gaussian = self.model.family.is_linear_gaussian
        groups = [factor for factor in factors if not factor.shares_sd]
        if len(groups) > 1 and self._is_too_crossed:
            return "its factors have too many crossed levels to integrate out together"
        if is_gaussian and len(factors) - len(groups) > MOST_SMOOTHS:
            return "integrating out its many smooths costs the cube of their number"
        if not is_gaussian and factors and self.bounds():
            return "a Gaussian proposal would ignore the bounds of a prior"
        if factors and len(self._free_tails[0]):
            return "a Gaussian proposal would lose the tail of a prior that the data leave free"
        if (
            is_gaussian
            and coordinates.is_heavy.any()
            and coordinates.cells.count <= coordinates.width
        ):
            return "with heavy-tailed priors and no rows to spare, sigma makes a funnel"
        if self._has_split_levels:
            return "the rows of some levels disagree, which gives each of those several modes"
        return ""

    @property
    def _is_too_crossed(self) -> bool:
        """Whether sweeps, which take one factor at a time, beat every proposal."""
        coordinates, ordering = self.coordinates, self.coordinates.ordering
        if self.model.family.is_linear_gaussian:
            return ordering.fill > MOST_FILL or not ordering.fits_in_memory(coordinates.width)
        if crossed_size(self.model.factors) <= MOST_CROSSED:
            return False
        # Intercepts that the data say little of are nearly independent, which suits gradients.
        are_weak = all(
            len(own) == 1 and np.median(own) < WEAK_INFORMATION for own in coordinates.information
        )
        return coordinates.in_conflict or bool(self.levels) or not are_weak

    @cached_property
    def levels(self) -> list[Levels]:
        """Those that could have modes of their own."""
        return levels_of(self.coordinates)

    @cached_property
    def _has_split_levels(self) -> bool:
        if not self.levels:
            return False
        try:
            target = self.collapsed() if self.model.factors else self
        except NotApplicable:
            return False
        points = np.tile(climb(target, target.starts()[0], tolerance=0.3).point, (PILOT_DRAWS, 1))
        pilot = Sample(self.coordinates, target.complete(np.random.default_rng(0), points)[0])
        return any(is_split(levels, pilot) for levels in self.levels)

    def doubts(self, values: Values, stats: Stats) -> list[str]:
        return missed_modes(self.levels, values) if self.levels else []

    @cached_property
    def _free_tails(self) -> tuple[np.ndarray, np.ndarray]:
        return free_tails(self.coordinates)

    @property
    def may_be_constant(self) -> tuple[str, ...]:
        return tuple(f"{factor.name}_corr" for factor in self.model.factors)

    @property
    def has_cheap_hessian(self) -> bool:
        return not self.model.factors and self.size <= 1000

    def log_density(self, points: np.ndarray) -> np.ndarray:
        if self.model.factors:
            return super().log_density(points)
        points = as_plain_floats(points)
        return self.likelihood.values(points) + self._fixed_prior(points)

    def _fixed_prior(self, points: np.ndarray) -> np.ndarray:
        coordinates, stand_in = self.coordinates, self.coordinates.stand_in
        if not stand_in.is_exact or coordinates.model.priors.relative.any():
            return fixed_priors(coordinates.prior, points)[0]
        # Normal priors are one matrix product, many times quicker than a point at a time.
        total = stand_in.log_density(points[:, : coordinates.width])
        return (
            total + stand_in.log_extras_prior(points[:, coordinates.width :])
            if coordinates.size > coordinates.width
            else total
        )

    def derivatives(self, point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        if self.model.factors:
            return super().derivatives(point)
        data, prior = self.likelihood.derivatives(point), self.coordinates.prior.derivatives(point)
        return data[0] + prior[0], data[1] + prior[1], data[2] + prior[2]

    def starts(self) -> np.ndarray:
        coordinates = self.coordinates
        others = np.tile(coordinates.start, (len(self.likelihood.other_starts), 1))
        others[:, : coordinates.fixed_size] = self.likelihood.other_starts
        if not coordinates.in_conflict:
            return np.vstack([coordinates.start, others])
        by_prior, by_data = coordinates.start.copy(), coordinates.start.copy()
        by_prior[: coordinates.width] = coordinates.prior_centre
        by_data[: coordinates.width] = self.likelihood.root @ (
            coordinates.released[0] - self.likelihood.origin
        )
        if self.model.family.is_linear_gaussian:
            by_prior[coordinates.width] = np.log(coordinates.reach)
        return np.vstack([coordinates.start, by_prior, by_data, others])

    def skewed_axes(self, root: np.ndarray) -> np.ndarray:
        if self.model.family.is_linear_gaussian:
            return super().skewed_axes(root)
        return self.likelihood.uncertain_rows(root[: self.likelihood.width])

    def scans(self) -> dict[int, tuple[float, float]]:
        return self.coordinates.scans()

    def bounds(self) -> dict[int, tuple[float, float]]:
        return self.coordinates.bounds()

    def compiled(self, gradient: bool = False) -> Compiled:
        return self._compiled

    @cached_property
    def _compiled(self) -> Compiled:
        coordinates, likelihood = self.coordinates, self.likelihood
        factors, count = coordinates.cells.factors, len(likelihood.rows.y)
        columns = np.ascontiguousarray(likelihood.columns)
        fixed = Fixed(
            CompiledLikelihood.of(likelihood), columns, coordinates.prior, coordinates.fixed_size
        )
        table, information, first_term = [], np.zeros(self.size), 0
        for index, factor in enumerate(factors):
            axes = coordinates.scale_axes[index].start, coordinates.effect_axes[index].start
            table.append([len(factor.levels), len(factor.terms), first_term, *axes])
            information[coordinates.effect_axes[index]] = coordinates.information[index].ravel()
            first_term += len(factor.terms)
        groups = Groups(
            np.array(table, dtype=np.int64).reshape(-1, 5),
            np.array([factor.codes for factor in factors], dtype=np.uint32).reshape(-1, count),
            np.array([column for factor in factors for column in factor.Z.T]).reshape(-1, count),
            np.array([row for scales in coordinates.scales for row in scales.rows]).reshape(-1, 8),
            np.array([scales.lkj for scales in coordinates.scales], dtype=float),
            information,
        )
        return Compiled(joint_density, (fixed, groups))

    def labels(self) -> list[str]:
        return self.coordinates.labels()

    def readable(self, points: np.ndarray) -> np.ndarray:
        shown = points.copy()
        shown[:, : self.likelihood.width] = self.likelihood.coefficients(points)
        shown[:, 0] *= -1 if self.model.has_cutpoints else 1
        return shown

    def constrain(self, points: np.ndarray) -> Values:
        return self.coordinates.constrain(points)

    def unconstrain(self, values: Values) -> np.ndarray:
        return self.coordinates.unconstrain(values)

    def log_likelihood(self, values: Values, marginal: bool = False) -> Values:
        pointwise = natural.marginal_log_likelihood if marginal else natural.log_likelihood
        return {"y": pointwise(self.model, values)}

    def log_prior(self, values: Values) -> Values:
        return natural.log_prior(self.coordinates, values)

    def draw_prior(self, rng: np.random.Generator, count: int) -> Values:
        return natural.draw_prior(self.model, rng, count)

    def draw_data(self, rng: np.random.Generator, values: Values) -> Values:
        return {"y": natural.draw_data(self.model, rng, values)}

    def cautions(self) -> list[str]:
        return cautions(self.coordinates)

    def augmented(self) -> tuple[Density, Auxiliaries] | None:
        if self._gaussian:
            return self._gaussian.augmented() or (self._gaussian, SameValues())
        if self.model.priors.relative.any():
            return None
        if not self.coordinates.contested.any():
            return self._in_row_space() if has_unseen_directions(self.coordinates) else None
        if len(self._free_tails[0]) and not self.model.factors:
            return None
        mixture = ScaleMixture(self.coordinates)
        larger = LinearDensity(mixture.model, mixture.cells, self.layout, self._to_pymc)
        larger.collapses_cheaply &= len(mixture.names) <= MOST_MIXED
        return larger, mixture

    def _in_row_space(self) -> tuple[Density, RowSpace]:
        space = RowSpace(self.coordinates)
        smaller = LinearDensity(space.model, space.cells, self.layout, self._to_pymc)
        smaller.description = space.description
        return smaller, space

    def exact(self) -> Exact:
        if self.model.predictors:
            raise NotApplicable("it has several linear predictors")
        return conjugate_posterior(self.coordinates, self.log_density)

    def collapsed(self) -> Collapsed:
        return self._collapsed

    @cached_property
    def _collapsed(self) -> Collapsed:
        gaussian = self.model.family.is_linear_gaussian
        if self.model.factors:
            return (ScaleMarginal if gaussian else approximate_marginal)(self.coordinates)
        if self.model.priors.shared:
            return SharedScaleMarginal(self.model, self.coordinates.cells)
        if len(self._free_tails[0]):
            return StretchedTails(self.coordinates, self._free_tails, self.log_density, self.cost)
        if not gaussian:
            raise NotApplicable("its coefficients can't be integrated out")
        return ResidualMarginal(self.coordinates)

    def collapsed_by_quadrature(self, modes: Sequence[Mode]) -> Collapsed:
        guide = self.collapsed()
        if not isinstance(guide, ApproximateMarginal) or len(modes) != 1:
            raise NotApplicable("its Gaussian approximation has no single mode to start from")
        if 0 < self.coordinates.ordering.cluster_size <= MOST_IN_A_CLUSTER:
            return NestedGroupMarginal(guide, modes[0].point)
        return SmallGroupMarginal(guide, modes[0].point)

    def to_pymc(self) -> Any:
        return self._to_pymc()
