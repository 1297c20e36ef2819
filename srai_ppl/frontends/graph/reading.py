"""Find the template that a `pm.Model` is, check it, and put its draws in the model's own terms."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from pytensor.tensor import TensorVariable

from srai_ppl.alerts import collected_warnings
from srai_ppl.densities.base import Layout, Values, summed
from srai_ppl.densities.general import Recognised
from srai_ppl.densities.linear.density import LinearDensity
from srai_ppl.densities.linear.propriety import conflicts
from srai_ppl.densities.pymc.adapter import PyMCDensity
from srai_ppl.densities.pymc.indices import array_lookups
from srai_ppl.densities.pymc.interpreter import AllDraws, Interpreter, Varying
from srai_ppl.densities.pymc.layout import layout_of
from srai_ppl.densities.pymc.memo import LOCK, memo_of
from srai_ppl.densities.pymc.simulation import draw_at_once
from srai_ppl.densities.reweighted import Reweighted
from srai_ppl.densities.run import Draws, by_chain
from srai_ppl.errors import NotApplicable
from srai_ppl.execution.chunks import in_chunks
from srai_ppl.frontends.graph.algebra import Expression, Tensor, evaluated
from srai_ppl.frontends.graph.laws import ScalarLaw, law_of, pointwise_graph
from srai_ppl.frontends.graph.parts import ABSENT, Match, PriorRatio
from srai_ppl.frontends.graph.regression import as_regression
from srai_ppl.frontends.graph.responses import FAMILIES, response_of
from srai_ppl.frontends.graph.symbolic import Symbolic
from srai_ppl.frontends.graph.units import as_units
from srai_ppl.frontends.graph.variables import OTHER_PRIORS, PRIORS, unfold
from srai_ppl.model.priors.prior import Prior

DISTANCES = (0.3, 1.0, 2.0, 3.0)  # of the points that are checked, along every axis at once
MOST_STAND_INS = 40
ELEMENTWISE = {*PRIORS, *OTHER_PRIORS, *FAMILIES}
TOLERANCE = 1e-5
FAR_TAIL = -20.0  # below it, PyMC's log(1 − p) has lost its digits unless it is compiled


def read(model: Any) -> "Reading":
    """Raises `NotApplicable`, with what stands in the way, unless the model is a template.

    Nothing that depends on the data is kept, since `pm.set_data` may change them.
    """
    if not (model.free_RVs and model.observed_RVs):
        raise NotApplicable("it needs both free and observed variables")
    if model.potentials:
        raise NotApplicable(f"{model.potentials[0].name} is a Potential")
    if dimensioned := [rv for rv in model.basic_RVs if not isinstance(rv, TensorVariable)]:
        raise NotApplicable(f"{dimensioned[0].name} comes from pymc.dims")
    try:
        with LOCK, np.errstate(all="ignore"), collected_warnings():
            return Reading(model)
    except NotApplicable:
        raise
    except Exception as error:  # Any operation may raise anything. The general route explains it.
        cause = str(error).partition("\n")[0].rstrip(".")
        raise NotApplicable(f"reading it failed ({type(error).__name__}: {cause})") from error


class Reading(Recognised):
    """A `pm.Model` with its own names and log densities. Engines run on its `template_density`."""

    def __init__(self, model: Any) -> None:
        self.model, data = model, Interpreter({})
        self.observed = {rv: np.asarray(data(model.rvs_to_values[rv])) for rv in model.observed_RVs}
        graph = Symbolic(self.observed)
        self.unknowns, self.free = graph.unknowns, {}
        for rv in model.free_RVs:
            self.free[rv] = unfold(graph, rv, model.rvs_to_transforms[rv])
            graph.give(rv, self.free[rv].value)
        if any((graph(index) < 0).any() for _, index in array_lookups(model)):
            raise NotApplicable("an index is negative, which may stand for a missing label")
        self.match = _match(graph, model)
        self.idle = self._unclaimed()
        self.template_density = self.match.template.density
        self.ratio = PriorRatio(self.unknowns, self.match.parts)
        if len(self.ratio.parts) > MOST_STAND_INS:
            raise NotApplicable(f"the fast engines lack the priors of {self.ratio.labels}")
        if self.ratio.parts:
            self.template_density = Reweighted(self.template_density, self.ratio)
        self.tensors = {rv: own.value for rv, own in self.free.items()} | {
            variable: graph.values[variable]
            for variable in model.deterministics
            if _is_quick(graph.values.get(variable))
        }
        shared = {v: value for v, value in graph.values.items() if v.owner is None}
        self.constants = data.values | shared | self.observed
        self.size = sum(np.prod(each.value.shape, dtype=int) for each in self.free.values())
        self.improper = tuple(rv.name for rv in self.free if law_of(rv.owner.op).endswith("Flat"))
        observed = {rv.name: value for rv, value in self.observed.items()}
        self.layout = layout_of(model, observed, {v.name: graph(v) for v in model.data_vars})
        self._check()
        self.layout = _with_fitting_dims(self.layout, self._example)

    def _unclaimed(self) -> dict[Prior, list[int]]:
        """By prior, the unknowns on which the data have no bearing. No other may have two roles."""
        unknowns, idle = self.unknowns, defaultdict(list)
        claimed = np.concatenate([part.numbers for part in self.match.parts])
        roles = np.bincount(claimed[claimed != ABSENT], minlength=len(unknowns))
        if roles.max() > 1:
            raise NotApplicable(f"{unknowns.label(int(roles.argmax()))} has two roles")
        for unknown in set(np.flatnonzero(roles == 0).tolist()) - set(unknowns.origins):
            prior = unknowns.priors[unknown]
            if not (prior and prior.proper) or unknowns.sources[unknown].is_ordered:
                raise NotApplicable(f"{unknowns.label(unknown)} has no place in a template")
            idle[prior].append(unknown)
        return {prior: sorted(numbers) for prior, numbers in idle.items()}

    def _unknowns_at(self, values: Values, rng: np.random.Generator) -> np.ndarray:
        """A row of draws for each unknown, from draws of the template's variables."""
        count = len(next(iter(values.values())))
        found = np.empty((len(self.unknowns) + 1, count))  # the last row takes what is `ABSENT`
        for part in self.match.parts:
            found[part.numbers] = part.unknowns_at(values).T
        for prior, numbers in self.idle.items():
            found[numbers] = prior.draw(rng, (len(numbers), count))
        self.unknowns.fill_derived(found)
        return found

    def _values_at(self, unknowns: np.ndarray) -> Values:
        """Every variable of the model. Those that were read are quickest from their polynomials."""
        values = {v.name: _draws(tensor, unknowns) for v, tensor in self.tensors.items()}
        return self.with_derived(values)

    def _at(self, values: Values) -> AllDraws:
        known = (*self.free, *self.model.deterministics)
        return AllDraws(self.constants, {v: values[v.name] for v in known if v.name in values})

    def with_derived(self, free: Values) -> Values:
        draws = self._at(free)
        with np.errstate(all="ignore"):
            return free | {each.name: draws.draws_of(each) for each in self.model.deterministics}

    def _log_densities(self, variables: Iterable[Any], values: Values) -> Values:
        draws, found = self._at(values), {}
        with np.errstate(all="ignore"):
            for rv in variables:
                if law_of(rv.owner.op) in ELEMENTWISE:
                    parameters = draws.parameters_of(rv.owner, rv.ndim)
                    found[rv.name] = ScalarLaw.of(rv, parameters).log_density(
                        parameters, draws.draws_of(rv)
                    )
                else:
                    graph = memo_of(self.model).get(
                        (pointwise_graph, rv), partial(pointwise_graph, rv)
                    )
                    found[rv.name] = draws.draws_of(graph)
        return found

    def draw_data(self, rng: np.random.Generator, values: Values) -> Values:
        data = {v: value for v, value in self.constants.items() if v not in self.observed}
        free = {rv: values[rv.name] for rv in self.free}
        try:
            drawn = draw_at_once(rng, list(self.observed), data, free)
        except NotApplicable:
            return PyMCDensity(self.model).draw_data(rng, values)
        return dict(zip(self.layout.observed, drawn, strict=True))

    def example_values(self) -> Values:
        return self._example

    def free_shapes(self) -> dict[str, tuple[int, ...]]:
        return {rv.name: own.value.shape for rv, own in self.free.items()}

    def log_prior(self, values: Values) -> Values:
        return self._log_densities(self.free, values)

    def log_likelihood(self, values: Values, marginal: bool = False) -> Values:
        if marginal:
            raise NotApplicable("a PyMC model doesn't say which variable to integrate out")
        return self._log_densities(self.observed, values)

    def _far_apart(self, rng: np.random.Generator) -> Values:
        """The template's values at a few points, all within the bounds of the model's priors."""
        template = self.match.template.density
        distances = np.repeat(DISTANCES, 20 if self.ratio.parts else 1)[:, None]
        steps = distances * rng.uniform(-1, 1, (len(distances), template.size))
        values = template.constrain(template.starts()[0] + steps)
        if not self.ratio.parts:
            return values
        (inside,) = np.nonzero(self.ratio(values) > -np.inf)
        if len(inside) < len(DISTANCES):
            raise NotApplicable(f"the data press {self.ratio.labels} against a bound")
        chosen = inside[np.linspace(0, len(inside) - 1, len(DISTANCES)).astype(int)]
        return {name: value[chosen] for name, value in values.items()}

    def _check(self) -> None:
        """Hold PyMC's log density against the template's: each row's, and then the prior's."""
        template, rng = self.match.template.density, np.random.default_rng(0)
        values = self._far_apart(rng)
        unknowns = self._unknowns_at(values, rng)
        own = self._values_at(unknowns)
        by_graph = self.with_derived({rv.name: own[rv.name] for rv in self.free})
        for name in (each.name for each in self.model.deterministics):
            if not np.allclose(own[name], by_graph[name], equal_nan=True):
                raise NotApplicable(f"{name} is not what it was read as")
        self._example = {name: value[:1] for name, value in own.items()}
        self._width = len(unknowns) + sum(value[0].size for value in own.values())

        theirs = np.hstack([v.reshape(len(v), -1) for v in self.log_likelihood(by_graph).values()])
        ours = template.log_likelihood(values)["y"].reshape(theirs.shape)
        agrees = np.isclose(ours, theirs, TOLERANCE, TOLERANCE)
        if not (agrees | (np.maximum(ours, theirs) < FAR_TAIL)).all() or agrees.mean() < 0.5:
            names = ", ".join(self.layout.observed)
            raise NotApplicable(
                f"the log density of {names} is not that of the {self.match.lines[0]}"
            )

        # Both sides as densities of the unknowns.
        stretches = (stretch for each in self.free.values() for stretch in each.stretches)
        theirs = summed(self.log_prior(by_graph).values())
        theirs += summed(np.log(_draws(stretch, unknowns)) for stretch in stretches)
        ours = summed(template.log_prior(values).values()) + self.match.log_mass
        ours += self.ratio(values)
        ours -= sum(part.log_volume(values) for part in self.match.parts)
        ours += summed(prior.log_density(unknowns[own].T) for prior, own in self.idle.items())
        if not np.allclose(ours, theirs, TOLERANCE / 1000, TOLERANCE):
            raise NotApplicable(f"its prior is not that of the {self.match.lines[0]}")

    def translated(self, draws: Draws, rng: np.random.Generator) -> Draws:
        """An engine's draws of the template's variables, as draws of the model's."""

        def own(values: Values) -> Values:
            chains, count = next(iter(values.values())).shape[:2]
            flat = {name: v.reshape(chains * count, *v.shape[2:]) for name, v in values.items()}

            def some(part: slice) -> Values:
                unknowns = self._unknowns_at({name: v[part] for name, v in flat.items()}, rng)
                return self._values_at(unknowns)

            with np.errstate(all="ignore"):
                return by_chain(in_chunks(some, chains * count, 2 * self._width), chains, count)

        attrs = {
            k: self.renamed(v) if k in ("plan", "notes") else v for k, v in draws.attrs.items()
        }
        warmup = draws.warmup and own(draws.warmup)
        return replace(draws, values=own(draws.values), warmup=warmup, attrs=attrs)

    def cautions(self) -> list[str]:
        """Of a regression's, only those that don't advise on how to write a formula."""
        template = self.match.template.density
        is_linear = isinstance(template, LinearDensity)
        found = conflicts(template.coordinates) if is_linear else template.cautions()  # type: ignore[attr-defined]
        return list(map(self.renamed, found))

    def explained(self) -> list[str]:
        title, *lines = self.match.lines
        if self.ratio.parts:
            lines.append(f"{self.ratio.labels}: proposed under a wider prior, and corrected")
        if self.idle:
            numbers = sorted(number for each in self.idle.values() for number in each)
            names = dict.fromkeys(self.unknowns.sources[number].name for number in numbers)
            lines.append(f"{', '.join(names)}: drawn from the prior where no row bears on them")
        article = "an" if title[0] in "aeiou" else "a"
        return [f"The model is recognised as {article} {title}:", *(f"  {line}" for line in lines)]

    def renamed(self, text: str) -> str:
        """An engine's words, with the model's names in place of the template's."""
        names = self.match.names
        known = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
        pattern = rf"(?<![\w'])({known})(?:\[(?:Intercept|x\d+)\])?(?!\w)"
        return re.sub(pattern, lambda found: names[found[1]], text)

    def to_pymc(self) -> Any:
        return self.model


def _match(graph: Symbolic, model: Any) -> Match:
    first, *others = responses = [response_of(graph, rv) for rv in model.observed_RVs]
    for other in others:
        if (other.family, set(other.columns)) != (first.family, set(first.columns)):
            raise NotApplicable(f"{first.name} and {other.name} are of different families")
    return as_units(graph, responses) or as_regression(graph, responses)


def _with_fitting_dims(layout: Layout, example: Values) -> Layout:
    """Bambi gives a deterministic of an ordinal model a dimension that is one too long for it."""
    misfits = {
        name
        for name, value in example.items()
        for dim, length in zip(layout.dims.get(name, ()), value.shape[1:], strict=False)
        if dim in layout.coords and len(layout.coords[dim]) != length
    }
    return replace(layout, dims={k: dims for k, dims in layout.dims.items() if k not in misfits})


def _is_quick(tensor: Tensor | None) -> bool:
    """A long expression repeats its parts, so the graph itself is quicker to evaluate."""
    if isinstance(tensor, Expression):
        return tensor.operations <= 3
    return isinstance(tensor, Varying)


def _draws(tensor: Tensor, unknowns: np.ndarray) -> np.ndarray:
    found = evaluated(tensor, lambda polynomial: polynomial.at(unknowns))
    if not isinstance(tensor, Varying):  # a fixed scale
        found = np.repeat(found, unknowns.shape[1], axis=1)
    return np.ascontiguousarray(found.T).reshape(-1, *tensor.shape)
