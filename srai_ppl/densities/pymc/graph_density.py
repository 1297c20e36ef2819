"""The density of any `pm.Model`. Each graph is compiled when it is first needed, and only once."""

import math
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.continuous import FlatRV, HalfFlatRV
from pymc.initial_point import make_initial_point_fn
from pymc.pytensorf import rewrite_pregrad
from pytensor.gradient import NullTypeGradError
from pytensor.graph import ancestors
from pytensor.graph.utils import MethodNotDefined

from srai_ppl.densities.axes import hessian_from_gradients
from srai_ppl.densities.base import Density, Layout, Values
from srai_ppl.densities.pymc import simulation
from srai_ppl.densities.pymc.calling import PortableGraph
from srai_ppl.densities.pymc.functions import GraphFunction, without_c
from srai_ppl.densities.pymc.indices import explaining_shapes, warn_of_negative_codes
from srai_ppl.densities.pymc.layout import axis_labels, layout_of
from srai_ppl.densities.pymc.memo import LOCK, memo_of
from srai_ppl.densities.pymc.natural import NaturalModel, shared_values
from srai_ppl.densities.pymc.packing import Packing, is_whole
from srai_ppl.errors import ModelError, NotApplicable

FEW_PARAMETERS = 12  # up to here, independent proposals usually beat NUTS
DIFFERENCES_UP_TO = 30  # parameters; beyond, a gradient repays its compilation
INTERPRETED_UP_TO = 16  # points
PRIOR_STARTS = 12
_NO_DERIVATIVE = (NotImplementedError, NullTypeGradError, MethodNotDefined)


class GraphDensity(Density):
    """A `pm.Model` with the data that it holds now.

    A template passes its own `layout`, and its `improper`, which PyMC's graph doesn't always show.
    """

    prior_cost = 5e-5  # PyMC draws from a prior one call at a time

    def __init__(
        self, model: Any, layout: Layout | None = None, improper: tuple[str, ...] = ()
    ) -> None:
        if not model.free_RVs:
            raise ModelError("The model has no unobserved variable, so there is nothing to fit.")
        self.model, self._memo = model, memo_of(model)
        self._seconds_before = self._memo.seconds
        self._shared = shared_values(model)
        with LOCK, without_c("FAST_COMPILE"), explaining_shapes(model):
            find_start = self._memo.get("start", lambda: make_initial_point_fn(model=model))
            start = dict(zip(model.value_vars, find_start(0).values(), strict=True))
        variables = {variable.name: variable for variable in start}
        self.packing = Packing(variables, [value.shape for value in start.values()])
        self.size = self.packing.size
        self.start = self.packing.join({v.name: value for v, value in start.items()})
        found = self.check_indices()
        self.natural = NaturalModel(model, self._memo, self._shared, found[: len(model.free_RVs)])
        terms = model.basic_RVs + model.potentials
        sizes = [value.size for value in found[-len(terms) :]]
        self.term_sizes = {term.name: size for term, size in zip(terms, sizes, strict=True)}
        warn_of_negative_codes(self.natural)
        self.layout = layout or layout_of(model, self.natural.observed, self.natural.constants)
        self.discrete = tuple(rv.name for rv in model.free_RVs if is_whole(rv))
        self.improper = improper or tuple(
            rv.name for rv in model.free_RVs if isinstance(rv.owner.op, FlatRV | HalfFlatRV)
        )
        self.cost = 2e-7 + 1.5e-8 * sum(sizes)

    @property
    def compile_seconds(self) -> float:  # type: ignore[override]
        """The time that PyTensor has spent on this density. numba's own is not included."""
        return self._memo.seconds - self._seconds_before

    def check_indices(self) -> list[np.ndarray]:
        """Run the whole model once in NumPy, which raises where compiled code would read on.

        Returns the free variables, the deterministics and the log density's terms at the start.
        """
        model = self.model
        survey = self._function(
            "survey",
            lambda: [
                *model.replace_rvs_by_values(model.free_RVs + model.deterministics),
                *model.logp(sum=False),
            ],
        )
        with explaining_shapes(model):
            return survey.interpret(self._shared, self.start)

    def _function(
        self, key: Hashable, outputs: Callable[[], Sequence[Any]], derive: Any = None
    ) -> GraphFunction:
        return self._memo.get(
            (key, *self.packing.shapes.values()),
            lambda: GraphFunction(self._memo, self.packing, outputs(), derive),
        )

    def _log_density(self, derive: Any = None) -> GraphFunction:
        return self._function(("logp", derive), lambda: [self.model.logp()], derive)

    @cached_property
    def differentiable(self) -> bool:  # type: ignore[override]
        def attempt() -> bool:
            try:
                self._log_density(_with_gradient)
            except _NO_DERIVATIVE:
                return False
            return True

        return not self.discrete and self._memo.get("differentiable", attempt)

    @cached_property
    def is_simple(self) -> bool:
        """Whether independent proposals are likely to serve, so that no gradient is needed."""
        return self.size <= FEW_PARAMETERS and not self.may_have_funnel

    @cached_property
    def may_have_funnel(self) -> bool:
        """Whether a prior depends on another variable. NUTS shows such a neck by diverging."""
        free = set(self.model.free_RVs)
        return any(free.intersection(ancestors(v.owner.inputs)) for v in free)

    @property
    def may_be_constant(self) -> tuple[str, ...]:
        """Deterministics too, and matrices, which may have a fixed diagonal."""
        shapes = self.natural.packing.shapes
        sizes = dict(zip(shapes, map(math.prod, self.packing.shapes.values()), strict=True))
        tied = [name for name, shape in shapes.items() if math.prod(shape) > sizes[name] + 1]
        return (*self.discrete, *tied, *(v.name for v in self.model.deterministics))

    def log_density(self, points: np.ndarray) -> np.ndarray:
        if not self.discrete or np.any(points[:, self.packing.positions(self.discrete)] % 1):
            return super().log_density(points)
        # A whole number may serve as an index, which only NumPy checks.
        with explaining_shapes(self.model):
            found = [self._log_density().interpret(self._shared, point) for point in points]
        return np.ravel(found)

    def compiled(self, gradient: bool = False) -> PortableGraph:
        self.require_continuous()
        if gradient and not self.differentiable:
            raise NotApplicable("its log density has no gradient")
        return self._compiled_gradient if gradient else self.unchecked_value

    @cached_property
    def unchecked_value(self) -> PortableGraph:
        """The log density, in which a discrete variable had better be a valid index."""
        found = self._log_density().compiled(self._shared)
        return PortableGraph(found.function, found.data, self, gradient=False)

    @cached_property
    def _compiled_gradient(self) -> PortableGraph:
        found = self._log_density(_with_gradient).compiled(self._shared)
        return PortableGraph(found.function, found.data, self, gradient=True)

    def derivatives(self, point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        if self.size <= DIFFERENCES_UP_TO or not self.differentiable:
            return super().derivatives(point)
        steps = np.full(self.size, 1e-5)
        for _ in range(2):  # the first curvatures set the second steps to a thousandth of a width
            value, gradient, hessian = hessian_from_gradients(self.gradients, point, steps)
            curvature = np.abs(hessian.diagonal())
            steps = 1e-3 / np.sqrt(np.where(curvature > 0, curvature, 1.0))
        return value, gradient, hessian

    def hessian(self, point: np.ndarray) -> np.ndarray:
        if not self.differentiable:
            return super().hessian(point)
        try:
            product = self._log_density(_HessianProduct(self.size))
        except _NO_DERIVATIVE:
            return super().hessian(point)
        inputs = np.hstack([np.tile(point, (self.size, 1)), np.eye(self.size)])
        if self.size <= DIFFERENCES_UP_TO:
            rows = np.array([product.interpret(self._shared, row)[0] for row in inputs])
        else:
            rows = product.compiled(self._shared).evaluate(inputs)
        return (rows + rows.T) / 2

    def starts(self) -> np.ndarray:
        """The model's initial point, the best of many around it, and a few far from it.

        The last have every scale tiny or huge. Where prior and data conflict, tiny scales
        lead to the mode that follows the data, and huge ones to the mode that follows the prior.
        """
        if self.discrete:
            return self.start[None]
        rng = np.random.default_rng(0)
        spreads = np.repeat([1.0, 2.0, 5.0], 16)[:, None]
        points = self.start + spreads * rng.uniform(-1, 1, (len(spreads), self.size))
        points = np.vstack([self.start, points])
        log_p = self.log_density(points)
        usable = np.flatnonzero(np.isfinite(log_p))
        if not usable.size:
            raise self.no_start(self.natural.start)
        best = usable[np.argmax(log_p[usable])]
        chosen = [usable[0], best, *usable[1 :: 8 if self.size <= DIFFERENCES_UP_TO else 24]]
        scales = np.char.startswith(self.labels(), "log(")
        extremes = self.start + np.outer([-8, -4, 4] if scales.any() else [], scales)
        return np.vstack([points[list(dict.fromkeys(chosen))], extremes])

    def distant_starts(self) -> np.ndarray:
        """A prior may be a mixture, whose parts only its draws reveal."""
        with suppress(NotApplicable), np.errstate(all="ignore"):
            return self.unconstrain(self.draw_prior(np.random.default_rng(0), PRIOR_STARTS))
        return super().distant_starts()

    def no_start(self, vector: np.ndarray) -> ModelError:
        names = ", ".join(self.natural.impossible(vector)) or "the model"
        return ModelError(
            f"The log density of {names} is not finite at the initial values or near them. Check "
            "that the observations lie in their distribution's support, or give other initial "
            "values."
        )

    def labels(self) -> list[str]:
        return axis_labels(self.model, self.packing, self.layout)

    @property
    def to_natural(self) -> GraphFunction:
        """From a point to the packed natural values."""
        model = self.model
        return self._function("natural", lambda: model.replace_rvs_by_values(model.free_RVs))

    @property
    def from_natural(self) -> GraphFunction:
        natural = self.natural
        return natural.function("forward", lambda: [*map(natural.forward, natural.packing.shapes)])

    def natural_start(self, point: np.ndarray) -> np.ndarray:
        """One point's packed natural values, without waiting for numba."""
        return np.concatenate(
            self.to_natural.interpret(self._shared, point), axis=None, dtype=float
        )

    def constrain(self, points: np.ndarray) -> Values:
        model, names = self.model, self.layout.variables
        function = self._function(
            ("constrain", *names), lambda: model.replace_rvs_by_values([model[n] for n in names])
        )
        return dict(zip(names, function.evaluate(self._shared, points), strict=True))

    def unconstrain(self, values: Values) -> np.ndarray:
        vectors, data = self.natural.packing.join(self.layout.to_free(values)), self.natural.data
        if len(vectors) > INTERPRETED_UP_TO:
            return self.from_natural.compiled(data).evaluate(vectors)
        found = [self.from_natural.interpret(data, vector) for vector in vectors]
        return np.array([np.concatenate(parts, axis=None) for parts in found], dtype=float)

    def log_likelihood(self, values: Values, marginal: bool = False) -> Values:
        if marginal:
            raise NotApplicable("a PyMC model doesn't say which variable to integrate out")
        return self.natural.pointwise(list(self.natural.observed), self.layout.to_free(values))

    def log_prior(self, values: Values) -> Values:
        return self.natural.pointwise(
            list(self.natural.packing.shapes), self.layout.to_free(values)
        )

    @property
    def restricted(self) -> Sequence[str]:
        return self.natural.restricted

    def example_values(self) -> Values:
        return self.natural.complete(self.natural.start[None], self.layout.variables)

    def free_shapes(self) -> dict[str, tuple[int, ...]]:
        return dict(self.natural.packing.shapes)

    def log_joint(self, free: Values) -> np.ndarray:
        totals = self.natural.totals.compiled(self.natural.data)
        return totals.evaluate(self.natural.packing.join(free)).sum(axis=1)

    def with_derived(self, free: Values) -> Values:
        return self.natural.complete(self.natural.packing.join(free), self.layout.variables)

    def draw_prior(self, rng: np.random.Generator, count: int) -> Values:
        if self.improper:
            raise NotApplicable(f"the prior of {', '.join(self.improper)} is improper")
        values = simulation.draw_prior(self.natural, rng, count)
        return {name: values[name] for name in self.layout.variables}

    def draw_data(self, rng: np.random.Generator, values: Values) -> Values:
        return simulation.draw_data(self.natural, rng, self.layout.to_free(values))

    def to_pymc(self) -> Any:
        return self.model


def _with_gradient(outputs: list[Any], vector: Any) -> list[Any]:
    stable = rewrite_pregrad(outputs[0])
    return [stable, pt.grad(stable, vector, disconnected_inputs="ignore")]


@dataclass(frozen=True)
class _HessianProduct:
    """H v, for a vector that holds the point and then v."""

    size: int

    def __call__(self, outputs: list[Any], vector: Any) -> list[Any]:
        gradient = _with_gradient(outputs, vector)[1][: self.size]
        slope = (gradient * vector[self.size :]).sum()
        return [pt.grad(slope, vector, disconnected_inputs="ignore")[: self.size]]
