"""What a Markov chain sampler must provide for the driver to run it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from srai_ppl.densities.base import Stats, Target, Values


class MarkovKernel:
    """A Markov transition. The driver owns chains, seeds, warm-up, thinning and progress.

    A kernel is shared between threads and never changes: all that varies lives in its state.
    """

    target: Target  # what the chain moves on
    plan: Sequence[str]  # a line for each block, for `explain`
    tune: int = 500  # warm-up steps, unless the user chooses
    adapts: bool = True  # if not, warm-up is just the first `tune` draws of the run
    thin: int | None = None  # None: the driver chooses it from a pilot run
    wanted_time: float = 2.5  # the kept draws for each effective one, at which that choice aims
    cost: float = 1e-5  # rough seconds a step
    compile_seconds: float = 0.0  # that neither numba nor the density accounts for
    finished_size: int = 0  # values that `finish` makes of a row, if more than the row holds
    # Steps in each call of `run`. None promises the same draws however a run is cut into calls.
    block: int | None = None

    def init(self, rng: np.random.Generator, start: Values | None) -> Any:
        """The state of a new chain: dispersed, but at the user's values where `start` has them."""
        raise NotImplementedError

    def run(
        self, rng: np.random.Generator, state: Any, draws: int, thin: int, tuning: bool
    ) -> tuple[np.ndarray, Stats]:
        """Take draws × thin steps, changing `state` in place. Returns each kept row, and stats.

        Only while `tuning` may the transition itself change.
        """
        raise NotImplementedError

    def step_cost(self, state: Any) -> float:
        """Rough seconds a step, for a kernel whose steps grow or shrink in warm-up."""
        return self.cost

    def adapt(self, state: Any, rows: np.ndarray, stats: Stats, last: bool) -> None:
        """Learn from one window of warm-up. Stats whose names start with `_` come only here."""

    def finish(self, rng: np.random.Generator, rows: np.ndarray) -> Values:
        """The posterior variables for rows that `run` returned: by default, points of `target`."""
        return self.target.complete(rng, rows)[0]
