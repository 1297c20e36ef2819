"""Draws from a model's prior, and of its data given the parameters."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pymc.pytensorf import collect_default_updates, find_rng_nodes
from pytensor.graph import graph_replace
from pytensor.tensor.random import shared_rng

from srai_ppl.densities.base import Values
from srai_ppl.densities.pymc.functions import build
from srai_ppl.densities.pymc.memo import LOCK
from srai_ppl.densities.pymc.natural import NaturalModel
from srai_ppl.densities.pymc.packing import tensor
from srai_ppl.errors import NotApplicable

COMPILED_FROM = 20_000  # draws; fewer are done before numba would be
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

    def make() -> _Sampler:
        given = {rv: natural.symbols[rv] for rv in model.free_RVs}
        outputs = graph_replace(model.observed_RVs, given, strict=False)
        return _Sampler(list(given.values()), outputs, mode)

    sampler = natural.memo.get(("data", mode), make)
    with LOCK, np.errstate(all="ignore"):
        sampler.seed(rng)
        draws = [sampler.draw(*row) for row in zip(*columns, strict=True)]
    return _stacked(model.observed_RVs, draws)
