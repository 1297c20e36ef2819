"""Sample a model through a larger one that is easier, and keep only its own variables."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from srai_ppl.densities.base import Auxiliaries, Density, Stats, Values
from srai_ppl.densities.run import Settings
from srai_ppl.samplers.kernel import Kernel

type Kernels = Callable[[Density, Settings], Iterable[Kernel]]


class Reduced(Kernel):
    """A kernel of the larger model, seen from the smaller."""

    def __init__(self, inner: Kernel, auxiliaries: Auxiliaries) -> None:
        self.inner, self.auxiliaries, self.plan = inner, auxiliaries, inner.plan
        self.tune, self.thin, self.adapts = inner.tune, inner.thin, inner.adapts
        self.cost, self.block = inner.cost, inner.block

    @property
    def compile_seconds(self) -> float:  # type: ignore[override]
        return self.inner.compile_seconds

    def init(self, rng: np.random.Generator, start: Values | None) -> Any:
        return self.inner.init(rng, self.auxiliaries.extend(start) if start else start)

    def run(
        self, rng: np.random.Generator, state: Any, draws: int, thin: int, tuning: bool
    ) -> tuple[np.ndarray, Stats]:
        return self.inner.run(rng, state, draws, thin, tuning)

    def step_cost(self, state: Any) -> float:
        return self.inner.step_cost(state)

    def adapt(self, state: Any, rows: np.ndarray, stats: Stats, last: bool) -> None:
        self.inner.adapt(state, rows, stats, last)

    def finish(self, rng: np.random.Generator, rows: np.ndarray) -> Values:
        return self.auxiliaries.reduce(self.inner.finish(rng, rows))


def through_augmented(kernels: Kernels) -> Kernels:
    """The same choice of kernels, made for a density's augmented form where it has one."""

    def choose(density: Density, settings: Settings) -> Iterator[Kernel]:
        larger, auxiliaries = density.augmented() or (density, None)
        for kernel in kernels(larger, settings):
            yield Reduced(kernel, auxiliaries) if auxiliaries else kernel

    return choose
