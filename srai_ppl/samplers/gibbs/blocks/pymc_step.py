"""A sweep as one of PyMC's step methods."""

from typing import Any, ClassVar

import numpy as np
from pymc.step_methods.compound import BlockedStep

from srai_ppl.densities.pymc.adapter import PyMCDensity
from srai_ppl.samplers.driver import warm_up_windows
from srai_ppl.samplers.gibbs.blocks.steps import Chain
from srai_ppl.samplers.gibbs.blocks.sweep import Sweep


class SweepStep(BlockedStep):
    """PyMC gives its own steps to any variables that the method leaves out."""

    name = "srai_ppl"
    stats_dtypes_shapes: ClassVar[dict[str, Any]] = {"accepted": (float, [])}

    def __init__(self, vars: list[Any], method: Any, density: PyMCDensity, **_: Any) -> None:
        self.vars, self.method, self.density = vars, method, density
        self.tune, self.rng = True, np.random.default_rng()
        self._sweep: Sweep | None = None
        self._chain: Chain | None = None
        self._windows: list[int] = []
        self._rows: list[np.ndarray] = []

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_sweep": None, "_chain": None}  # they hold addresses

    def setup_chain(self, rng: Any, tune: int, draws: int) -> None:
        super().setup_chain(rng, tune, draws)
        self._chain, self._windows, self._rows = None, warm_up_windows(tune), []

    def step(self, point: dict[str, np.ndarray]) -> tuple[dict[str, np.ndarray], list[Any]]:
        if self._sweep is None:
            self._sweep, data = self.method.sweep(self.density), self.density.natural.data
            self._to_natural = self.density.to_natural.compiled(data)
            self._from_natural = self.density.from_natural.compiled(data)
        packing = self.density.packing
        vector = self._to_natural.function(packing.join(point), *self._to_natural.data)[0]
        self._chain = self._chain or self._sweep.chain_at(self.rng, vector)
        self._chain.move_to(vector)
        rows, stats = self._sweep.run(self.rng, self._chain, 1, 1, tuning=bool(self._windows))
        if self._windows:
            self._rows.append(rows[0])
            if len(self._rows) == self._windows[0]:
                del self._windows[0]
                self._sweep.adapt(self._chain, np.array(self._rows), {}, last=not self._windows)
                self._rows = []
        # All variables are written back, since a transform may depend on those that moved.
        moved = packing.split(self._from_natural.function(rows[0], *self._from_natural.data)[0])
        moved = {name: value.astype(point[name].dtype) for name, value in moved.items()}
        return {**point, **moved}, [{"accepted": stats["accepted"][0]}]
