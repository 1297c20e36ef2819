"""One block under test, and what a test says of it."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from srai_ppl.densities.pymc.adapter import PyMCDensity
from srai_ppl.densities.pymc.neighbours import bounds, factor_of
from srai_ppl.errors import NotApplicable
from srai_ppl.execution.progress import Progress
from srai_ppl.samplers.gibbs.blocks.functions import data_by_name
from srai_ppl.samplers.gibbs.blocks.state import Named
from srai_ppl.samplers.gibbs.blocks.sweep import Sweep
from srai_ppl.samplers.own import Metropolis

TUNING_STEPS = 200
TRIALS = 300  # to see what a function reads, since that may only tip a rare acceptance
SURVEY_WORK = 2.0  # in the units of `Density.cost`


def survey(density: PyMCDensity, rng: np.random.Generator) -> np.ndarray:
    """Packed states from about where the posterior lies.

    The built-in random walk finds them, so that a faulty block can't lead the others astray.
    """
    walk = Metropolis().bind(density)
    sweeps = int(np.clip(SURVEY_WORK / (density.cost * density.size), 40, 2000))
    rows, _ = walk.run(rng, walk.init(rng, None), sweeps, 1, tuning=True)
    return rows[sweeps // 2 :]


class Subject:
    """A block of a sweep. `states` are packed natural values, and `level` is each test's size."""

    def __init__(
        self,
        sweep: Sweep,
        index: int,
        states: np.ndarray,
        level: float,
        rng: np.random.Generator,
        progress: Progress,
    ) -> None:
        self.sweep, self.index, self.block = sweep, index, sweep.blocks[index]
        self.states, self.level, self.rng, self.progress = states, level, rng, progress
        self.density, self.natural = sweep.density, sweep.density.natural
        packing = self.natural.packing
        self.positions = packing.positions(self.block.variables)
        self.size = len(self.positions)
        self.lower, self.upper = (end[self.positions] for end in bounds(self.natural))
        self.whole = np.isin(self.positions, packing.positions(self.density.discrete))
        self.chain = sweep.chain_at(rng, states[-1])
        self._totals = self.natural.totals.compiled(self.natural.data)

    def tune(self) -> None:
        """Let a built-in step learn its widths, which then stay as they are."""
        if not (self.block.conditional or self.block.proposal):
            self.sweep.advance(
                self.rng, self.chain, self.index, self.states[-1], TUNING_STEPS, tuning=True
            )

    def update(self, state: np.ndarray, times: int, rng: Any = None) -> np.ndarray:
        return self.sweep.advance(rng or self.rng, self.chain, self.index, state, times)[-1]

    def terms(self, states: np.ndarray) -> np.ndarray:
        """Each term of the joint log density at each state, given the observed data."""
        return self._totals.evaluate(states)

    def spaced(self, count: int) -> np.ndarray:
        return self.states[np.linspace(0, len(self.states) - 1, count).astype(int)]

    def placed(self, state: np.ndarray, values: np.ndarray) -> np.ndarray:
        """A copy of the state for each row of the block's values."""
        states = np.tile(state, (len(values), 1))
        states[:, self.positions] = values
        return states

    def allows(self, values: np.ndarray) -> np.ndarray:
        return ((values >= self.lower) & (values <= self.upper)).all(axis=-1)

    @cached_property
    def labels(self) -> list[str]:
        shapes = self.natural.packing.shapes
        return [
            f"{name}{list(index) or ''}"
            for name in self.block.variables
            for index in np.ndindex(shapes[name])
        ]

    @cached_property
    def freedom(self) -> dict[str, int]:
        """Each variable's dimensions, which are fewer than its entries if their sum is fixed."""
        model, shapes = self.density.model, self.density.packing.shapes
        return {
            name: int(np.prod(shapes[model.rvs_to_values[model[name]].name]))
            for name in self.block.variables
        }

    @cached_property
    def tied(self) -> np.ndarray:
        """Which entries can't change on their own."""
        packing = self.natural.packing
        names = [
            name
            for name, freedom in self.freedom.items()
            if freedom < np.prod(packing.shapes[name])
            or factor_of(self.natural, name).family.endswith("multinomial")
        ]
        return np.isin(self.positions, packing.positions(names))

    @cached_property
    def ignores_own_value(self) -> bool:
        """Whether the update ignores the block's own value, as a draw from a conditional does."""
        return self.ignores(self.positions)

    def ignores(self, positions: np.ndarray) -> bool:
        """Whether the user's function draws the same values, whatever these entries hold."""
        starts, donors = self.states[self.rng.integers(len(self.states), size=(2, TRIALS))]
        others = starts.copy()
        others[:, positions] = donors[:, positions]
        if not self.block.conditional or np.array_equal(starts, others):
            return False

        def outcome(start: np.ndarray, seed: int) -> np.ndarray:
            return self.update(start, 1, np.random.default_rng(seed))[self.positions]

        return all(
            np.array_equal(outcome(start, seed), outcome(other, seed))
            for seed, (start, other) in enumerate(zip(starts, others, strict=True))
        )

    def caller(self, state: np.ndarray) -> Callable[[Any], tuple[np.ndarray, float]]:
        """The user's function at this state, as plain Python: rng -> (values, log ratio)."""
        function: Any = self.block.conditional or self.block.proposal
        function, names = getattr(function, "py_func", function), self.block.variables
        data = self._data

        def call(rng: Any) -> tuple[np.ndarray, float]:
            named, log_ratio = self.sweep.layout.named(state), 0.0
            try:
                if self.block.conditional:
                    new = function(rng, named, data)
                else:
                    old = tuple(named[name] for name in names)
                    new, log_ratio = function(rng, old if len(old) > 1 else old[0])
                if isinstance(new, dict):
                    new = [new[name] for name in names]
                parts = new if len(names) > 1 else [new]
                values = np.concatenate(parts, axis=None, dtype=float).reshape(self.size)
                return values, float(log_ratio)
            except NotApplicable:
                raise
            except Exception as error:  # these are not the conditions that it was written for
                raise NotApplicable(f"it raised {type(error).__name__} under this test") from error

        return call

    @cached_property
    def _data(self) -> Any:
        arrays = data_by_name(self.density, self.natural.data)
        return Named(**{name: value[()] for name, value in arrays.items()})
