"""A kernel that updates each block in turn."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from threading import Lock
from typing import Any

import cloudpickle
import numpy as np

from srai_ppl.densities.base import Stats, Values
from srai_ppl.densities.pymc.adapter import PyMCDensity
from srai_ppl.densities.pymc.memo import LOCK
from srai_ppl.densities.pymc.starts import chain_start, start_at
from srai_ppl.errors import ModelError
from srai_ppl.samplers.dispersal import Dispersal, chain_number
from srai_ppl.samplers.functions import copied
from srai_ppl.samplers.gibbs.blocks.calls import run_sweeps
from srai_ppl.samplers.gibbs.blocks.state import StateLayout
from srai_ppl.samplers.gibbs.blocks.steps import Chain, Jump, Step
from srai_ppl.samplers.kernel import MarkovKernel

ROWS_INSPECTED = 8  # of each chain, for values that the model rules out
JUMPING_SECONDS = 1e-3  # for each kept draw of a sweep that jumps between modes


@dataclass(frozen=True)
class Block:
    variables: tuple[str, ...]
    steps: tuple[Step, ...]
    description: str
    conditional: Callable[..., Any] | None = None  # the user's, if there is one
    proposal: Callable[..., Any] | None = None

    @property
    def name(self) -> str:
        return ", ".join(self.variables)


class Sweep(MarkovKernel):
    """`method` is what was bound, from which another process can bind it again."""

    translated = False  # whether `density` was made for this kernel, from a template's
    dispersal: Dispersal | None = None  # for a sampler that may not find the modes by itself

    def __init__(
        self, density: PyMCDensity, blocks: Sequence[Block], method: Any, layout: StateLayout
    ) -> None:
        self.layout = layout
        self.density, self.blocks, self.method = density, tuple(blocks), method
        self.steps = [step for block in blocks for step in block.steps]
        ends = np.cumsum([0, *(len(block.steps) for block in blocks)])
        self._spans = [range(*ends[i : i + 2]) for i in range(len(blocks))]
        names = [block.name for block in blocks]
        repeats = [names[:i].count(name) for i, name in enumerate(names)]
        self.names = [f"{n} ({k + 1})" if k else n for n, k in zip(names, repeats, strict=True)]
        self._statistics = [
            "_".join(["accepted", *b.variables]) + (f"_{k + 1}" if k else "")
            for b, k in zip(blocks, repeats, strict=True)
        ]
        self.plan = [f"{block.name}: {block.description}" for block in blocks]
        self.tune = max(MarkovKernel.tune, *(step.tune for step in self.steps))
        self.cost = sum(step.cost for step in self.steps)
        if any(isinstance(step, Jump) for step in self.steps):  # too rare for a pilot run to time
            self.thin = int(np.clip(JUMPING_SECONDS / self.cost, 10, 100))
        # Threads that fight over the interpreter at every step are slower than those that wait.
        self._turn = Lock() if any(step.in_python for step in self.steps) else nullcontext()

    @property
    def compile_seconds(self) -> float:  # type: ignore[override]
        return self.density.compile_seconds if self.translated else 0.0

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebind, (cloudpickle.dumps(self.method), self.density)

    def init(self, rng: np.random.Generator, start: Values | None) -> Chain:
        if self.dispersal is None:
            return self.chain_at(rng, chain_start(self.density, rng, start or {}))
        point = self.dispersal.point(rng, chain_number(rng))
        return self.chain_at(rng, start_at(self.density, rng, point, start or {}))

    def chain_at(self, rng: np.random.Generator, vector: np.ndarray) -> Chain:
        """A new chain at these packed natural values."""
        chain = Chain.empty(self.layout, len(self.steps), rng)
        chain.x[: len(vector)] = vector
        for index, function in enumerate(copied([step.function for step in self.steps])):
            chain.held[index, "function"] = function
        with LOCK:
            for index, step in enumerate(self.steps):
                step.prepare(chain, index)
                step.load(chain, index, self.density.natural.data)
        return chain

    def run(
        self, rng: np.random.Generator, state: Chain, draws: int, thin: int, tuning: bool
    ) -> tuple[np.ndarray, Stats]:
        before = state.x[: self.layout.trial].copy()
        rows, accepted = self._sweep(rng, state, range(len(self.steps)), draws, thin, tuning)
        shares, all_drawn = {}, np.ones(draws)
        for name, block, span in zip(self._statistics, self.blocks, self._spans, strict=True):
            moved = self._moved(block, before, rows)
            if block.steps[0].rejects:
                shares[name] = accepted[:, span].mean(axis=1) / thin * moved
            else:
                all_drawn *= moved
        overall = all_drawn * (np.mean(list(shares.values()), axis=0) if shares else 1)
        return rows, {"accepted": overall, **(shares if len(self.blocks) > 1 else {})}

    def _moved(self, block: Block, before: np.ndarray, rows: np.ndarray) -> np.ndarray | bool:
        """False where a user's function left its block as it was, which whole numbers may do."""
        continuous = self.density.natural.packing.shapes.keys() - set(self.density.discrete)
        if not (block.conditional or block.proposal) or not continuous >= set(block.variables):
            return True
        positions = self.layout.positions(block.variables)
        return np.diff(rows[:, positions], axis=0, prepend=before[None, positions]).any(axis=1)

    def _sweep(
        self, rng: Any, chain: Chain, span: range, draws: int, thin: int, tuning: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        rows = np.empty((draws, self.density.natural.packing.size))
        accepted = np.zeros((draws, len(span)))
        chain.rng, tasks = rng, chain.tasks[span.start : span.stop]
        with self._turn:
            failed = run_sweeps(rng, chain.x, tasks, rows, accepted, thin, tuning)
        if failed >= 0:
            raise self.steps[span[failed]].fault(chain, span[failed])
        return rows, accepted

    def update(
        self,
        rng: np.random.Generator,
        chain: Chain,
        block: int,
        vector: np.ndarray,
        times: int,
        observed: Mapping[str, Any] | None = None,
    ) -> np.ndarray:
        """The packed natural values after each of `times` updates of one block, without adapting.

        The block's steps then see `observed` in place of the model's own observations.
        """
        data = self.density.natural.data_with(observed or {})
        for index in self._spans[block]:
            self.steps[index].load(chain, index, data)
        return self.advance(rng, chain, block, vector, times)

    def advance(
        self, rng: Any, chain: Chain, block: int, start: Any, times: int, tuning: bool = False
    ) -> np.ndarray:
        """As `update`, with the data that the block saw last, which spares loading them."""
        chain.move_to(start)
        return self._sweep(rng, chain, self._spans[block], times, 1, tuning)[0]

    def adapt(self, state: Chain, rows: np.ndarray, stats: Stats, last: bool) -> None:
        state.windows += 1
        for index, step in enumerate(self.steps):
            step.adapt(state, index, rows, last)

    def finish(self, rng: np.random.Generator, rows: np.ndarray) -> Values:
        if any(block.conditional for block in self.blocks):
            for row in rows[:: -(-len(rows) // ROWS_INSPECTED)]:
                self._require_possible(row)
        return self.density.natural.complete(rows, self.density.layout.variables)

    def _require_possible(self, row: np.ndarray) -> None:
        """Each draw is held to fixed bounds, but a sum or an order shows only in the density."""
        impossible = self.density.natural.impossible(row)
        if impossible:
            drawn = "; ".join(block.name for block in self.blocks if block.conditional)
            raise ModelError(
                f"The chain reached values at which {', '.join(impossible)} has no density. One "
                f"of the conditionals ({drawn}) draws outside the model's support."
            )


def _rebind(method: bytes, density: PyMCDensity) -> MarkovKernel:
    return cloudpickle.loads(method).bind(density)
