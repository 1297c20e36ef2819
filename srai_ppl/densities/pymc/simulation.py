"""Draws from a model's prior, and of its data given the parameters."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from pymc import SymbolicRandomVariable
from pymc.distributions.truncated import TruncatedRV
from pymc.pytensorf import collect_default_updates, find_rng_nodes
from pytensor.graph import graph_replace
from pytensor.scan.op import Scan
from pytensor.tensor.random import shared_rng
from pytensor.tensor.random.basic import CategoricalRV
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType

from srai_ppl.densities.base import Values
from srai_ppl.densities.pymc.functions import Data, build
from srai_ppl.densities.pymc.interpreter import AllDraws, Batch
from srai_ppl.densities.pymc.loops import has_loop, run_loop
from srai_ppl.densities.pymc.memo import LOCK
from srai_ppl.densities.pymc.natural import NaturalModel
from srai_ppl.densities.pymc.packing import tensor
from srai_ppl.errors import NotApplicable
from srai_ppl.execution.chunks import in_chunks

COMPILED_FROM, LOOPS_COMPILED_FROM = 20_000, 200  # draws; fewer are done before numba would be
_VECTORISED = ("pytensor.", "pymc.distributions.continuous", "pymc.distributions.discrete")
LOOP_CHUNKS = 20  # are drawn as one, since a loop pays for every step of each
MOST_TRIES = 1000  # for each draw that must respect a transform


class _Sampler:
    """Draws the outputs with generators of its own, so that the model's stay as they were."""

    def __init__(self, inputs: Sequence[Any], outputs: Sequence[Any], mode: str) -> None:
        generators = {old: shared_rng(seed=0) for old in find_rng_nodes(outputs)}
        outputs = graph_replace([tensor(output) for output in outputs], generators, strict=False)
        updates = collect_default_updates(inputs=inputs, outputs=outputs)
        self.generators = list(generators.values())
        self.draw = build(inputs, outputs, mode, updates=updates, allow_input_downcast=True)

    def seed(self, rng: np.random.Generator) -> None:
        for generator in self.generators:
            generator.set_value(np.random.default_rng(rng.integers(2**63)), borrow=True)


class _AtOnce(AllDraws):
    """Each distribution in a graph is drawn from once, for all the draws of its parameters."""

    rng: np.random.Generator

    def random(self, node: Any) -> list[Any]:
        op = node.op
        if isinstance(op, TruncatedRV):
            return [Batch(self._truncated(node)), *[None] * (len(node.outputs) - 1)]
        if isinstance(op, SymbolicRandomVariable | Scan):
            inputs = [None if isinstance(v.type, RandomType) else self(v) for v in node.inputs]
            return run_loop(self, op, inputs) if isinstance(op, Scan) else self.inside(op, inputs)
        size, parameters = self._settings(node)
        if isinstance(op, CategoricalRV):  # its own function loops over the rows
            drawn = (parameters[0].cumsum(axis=-1)[..., :-1] < self.rng.random((*size, 1))).sum(-1)
        else:
            drawn = op.rng_fn(self.rng, *parameters, size)
        return [None, Batch(np.asarray(drawn, node.outputs[1].dtype))]

    def apply(self, node: Any, inputs: list[Any]) -> list[Any]:
        if isinstance(node.op, Scan):
            return run_loop(self, node.op, inputs)
        return super().apply(node, inputs)

    def _settings(self, node: Any) -> tuple[tuple[int, ...], list[np.ndarray]]:
        """The size and the parameters of all the draws."""
        op = node.op
        if not (isinstance(op, RandomVariable) and type(op).__module__.startswith(_VECTORISED)):
            raise NotApplicable(f"{op} makes one draw at a time")
        shape = self.batch_shape(node)
        return (self.count, *shape), self.parameters_of(node, len(shape))

    def _truncated(self, node: Any) -> np.ndarray:
        """Whatever falls outside the bounds is drawn again."""
        *inputs, lower, upper = node.inputs
        base = node.op.base_rv_op.make_node(*inputs)
        size, parameters = self._settings(base)
        given = [*parameters, *(self.padded(bound, len(size) - 1) for bound in (lower, upper))]
        *parameters, lower, upper = (np.broadcast_to(each, size).ravel() for each in given)
        drawn, left = np.empty(len(lower), node.outputs[0].dtype), np.arange(len(lower))
        for _ in range(MOST_TRIES):
            new = base.op.rng_fn(self.rng, *(each[left] for each in parameters), left.shape)
            drawn[left] = new
            left = left[(new < lower[left]) | (new > upper[left])]
            if not len(left):
                return drawn.reshape(size)
        raise NotApplicable("its bounds leave little of the distribution")


def draw_at_once(
    rng: np.random.Generator, outputs: Sequence[Any], data: Data, free: Mapping[Any, np.ndarray]
) -> list[np.ndarray]:
    """The outputs for each draw of `free`. Raises `NotApplicable` if they must be drawn singly."""

    def some(part: slice) -> Values:
        graph = _AtOnce(data, {variable: draws[part] for variable, draws in free.items()})
        graph.rng = rng
        return {str(k): graph.draws_of(output) for k, output in enumerate(outputs)}

    with np.errstate(all="ignore"):
        width = sum(map(np.size, some(slice(1)).values()))
        width //= LOOP_CHUNKS if has_loop(outputs, list(free)) else 1
        return list(in_chunks(some, len(next(iter(free.values()))), width).values())


def _mode(count: int) -> str:
    return "NUMBA" if count >= COMPILED_FROM else "FAST_COMPILE"


def _stacked(variables: Sequence[Any], draws: Sequence[Sequence[np.ndarray]]) -> Values:
    return {v.name: np.stack([draw[i] for draw in draws]) for i, v in enumerate(variables)}


def draw_prior(natural: NaturalModel, rng: np.random.Generator, count: int) -> Values:
    """Ancestral draws of the free variables and deterministics, inside every transform's range."""
    model = natural.model
    if model.potentials:
        raise NotApplicable(
            f"its prior can't be drawn from, because of the potential {model.potentials[0].name!r}"
        )
    variables = model.free_RVs + model.deterministics

    def make() -> _Sampler:
        to_random = {symbol: rv for rv, symbol in natural.symbols.items()}
        outside = [natural.outside(name) for name in natural.restricted]
        flags = [graph_replace(flag, to_random, strict=False) for flag in outside]
        return _Sampler([], variables + flags, _mode(count))

    sampler, draws = natural.memo.get(("prior", _mode(count)), make), []
    with LOCK, np.errstate(all="ignore"):
        sampler.seed(rng)
        for tried in range(1, MOST_TRIES * count + 1):
            try:
                draw = sampler.draw()
            except (RuntimeError, ValueError) as error:  # as from a CustomDist with only a density
                cause = str(error).splitlines()[0]
                raise NotApplicable(f"its prior can't be drawn from ({cause})") from error
            draws += [] if any(draw[len(variables) :]) else [draw]
            if len(draws) == count:
                return _stacked(variables, draws)
            if tried > MOST_TRIES * (len(draws) + 10):
                break
    raise NotApplicable(
        f"draws from its prior hardly ever respect the transform of {', '.join(natural.restricted)}"
    )


def draw_data(natural: NaturalModel, rng: np.random.Generator, values: Values) -> Values:
    """A new copy of each observed variable for each of the values."""
    model = natural.model
    if not model.observed_RVs:
        return {}
    columns = [values[rv.name] for rv in model.free_RVs]
    mode = _mode(len(columns[0]))
    if has_loop(model.observed_RVs, model.free_RVs):  # interpreted singly, it would take minutes
        with suppress(NotApplicable):
            free = dict(zip(model.free_RVs, columns, strict=True))
            drawn = draw_at_once(rng, [*map(tensor, model.observed_RVs)], {}, free)
            return dict(zip(natural.observed, drawn, strict=True))
        mode = "NUMBA" if len(columns[0]) >= LOOPS_COMPILED_FROM else mode

    def make() -> _Sampler:
        given = {rv: natural.symbols[rv] for rv in model.free_RVs}
        outputs = graph_replace(model.observed_RVs, given, strict=False)
        return _Sampler(list(given.values()), outputs, mode)

    sampler = natural.memo.get(("data", mode), make)
    with LOCK, np.errstate(all="ignore"):
        sampler.seed(rng)
        draws = [sampler.draw(*row) for row in zip(*columns, strict=True)]
    return _stacked(model.observed_RVs, draws)
