"""What every engine is asked, and what it answers: `engine(density, settings) -> Draws`."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from srai_ppl.densities.base import Stats, Values
from srai_ppl.execution.progress import Progress


@dataclass(frozen=True)
class Settings:
    seed: np.random.SeedSequence
    draws: int = 1000
    chains: int = 4
    tune: int | None = None
    thin: int | None = None
    init: tuple[Values, ...] = ()  # one dict for each chain, on the natural scale
    threads: int | None = None
    executor: Any = None
    save_warmup: bool = False
    target_accept: float | None = None
    progress: Progress | None = None

    def rng(self) -> np.random.Generator:
        """A new stream, independent of the chains' and of earlier ones."""
        return np.random.default_rng(self.seed.spawn(1)[0])

    def start(self, chain: int) -> Values | None:
        return self.init[chain] if self.init else None

    def by_chain(self, values: Values) -> Values:
        """Reshape chains × draws independent draws to (chain, draw, ...)."""
        return by_chain(values, self.chains, self.draws)


def by_chain(values: Values, chains: int, draws: int) -> Values:
    """From (chain × draw, ...) to (chain, draw, ...)."""
    return {name: value.reshape(chains, draws, *value.shape[1:]) for name, value in values.items()}


@dataclass
class Draws:
    """An engine's answer. Arrays are shaped (chain, draw, ...)."""

    values: Values
    stats: Stats = field(default_factory=dict)
    warmup: Values = field(default_factory=dict)
    groups: dict[str, Any] = field(default_factory=dict)  # further Datasets, by name
    attrs: dict[str, Any] = field(default_factory=dict)
    independent: bool = False  # true if the draws need no convergence screen
    problems: list[str] = field(default_factory=list)  # causes of doubt that the engine itself saw
    compile_seconds: float = 0.0  # beyond numba's own, which `fit` measures
