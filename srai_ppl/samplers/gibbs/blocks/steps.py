"""Each kind of step: what it needs of the model, and how it fills its task for a chain."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from srai_ppl.densities.pymc.adapter import PyMCDensity
from srai_ppl.densities.pymc.conditionals import Conditional
from srai_ppl.densities.pymc.conjugate import Conjugate
from srai_ppl.densities.pymc.functions import Data, GraphFunction
from srai_ppl.errors import ModelError
from srai_ppl.samplers.gibbs.blocks import draws, moves
from srai_ppl.samplers.gibbs.blocks.calls import TASK, array_handle, function_handle, step_address
from srai_ppl.samplers.gibbs.blocks.state import StateLayout
from srai_ppl.samplers.jumps import frames_of
from srai_ppl.samplers.random_walk import BEST_SCALE, adapted_root

DENSE_UP_TO = 100  # coordinates whose correlations a random walk learns


@dataclass
class Chain:
    """One chain's state. Tasks hold bare addresses, and `held` keeps what they point to alive."""

    x: np.ndarray
    tasks: np.ndarray
    rng: np.random.Generator
    held: dict[tuple[int, str], Any] = field(default_factory=dict)
    windows: int = 0

    @classmethod
    def empty(cls, layout: StateLayout, steps: int, rng: np.random.Generator) -> "Chain":
        tasks = np.zeros(steps, TASK)
        tasks["trial"], tasks["alone"], tasks["stretch"] = layout.trial, steps == 1, 1.0
        return cls(layout.initial.copy(), tasks, rng)

    def move_to(self, vector: np.ndarray) -> None:
        self.x[: len(vector)] = vector
        self.tasks["fresh"] = False

    def give(self, index: int, **arrays: np.ndarray) -> None:
        for name, array in arrays.items():
            self.held[index, name] = array
            self.tasks[name][index] = array_handle(array)


class Step:
    """Updates some variables. It is shared by the chains, and never changes."""

    kernel: Any  # the compiled step
    function: Any = None  # the user's, if the step calls one
    functions: dict[str, GraphFunction | None]  # by the task's field
    rejects = False  # whether its acceptance rate says anything
    in_python = False
    tune = 0
    cost = 1e-7

    def __init__(
        self, density: PyMCDensity, names: tuple[str, ...], layout: StateLayout | None = None
    ) -> None:
        self.density, self.names, self.functions = density, names, {}
        self.layout = layout = layout or StateLayout(density)
        self.positions = layout.positions(names)
        self.lower, self.upper = layout.lower[self.positions], layout.upper[self.positions]
        self.shapes = tuple(layout.shapes[name] for name in names)
        self.cells = (1, *self.shapes[0])[-1]

    def prepare(self, chain: Chain, index: int) -> None:
        chain.tasks["step"][index] = step_address(self.kernel)
        chain.tasks["cells"][index] = self.cells
        chain.give(index, positions=self.positions, lower=self.lower, upper=self.upper)

    def load(self, chain: Chain, index: int, data: Data) -> None:
        for name, function in self.functions.items():
            if function is not None:
                chain.held[index, name] = compiled = function.compiled(data)
                chain.tasks[name][index] = function_handle(compiled)

    def adapt(self, chain: Chain, index: int, rows: np.ndarray, last: bool) -> None:
        """Learn from the natural values of a window of warm-up."""

    def fault(self, chain: Chain, index: int) -> Exception:
        """Why the compiled step gave up."""
        return ModelError(
            f"The full conditional of {', '.join(self.names)} is not a proper distribution. "
            "Give it a proper prior, or data that inform it."
        )


class Closed(Step):
    def __init__(self, density: PyMCDensity, name: str, found: Conjugate) -> None:
        super().__init__(density, (name,))
        self.kernel, self.kind = draws.draw_closed, draws.KINDS.index(found.kind)
        self.functions = {"density": found.parameters, "helper": found.outside}
        size = len(self.positions)
        entries = size + sum(density.term_sizes[child] for child in found.children)
        self.cost = 3e-7 + 5e-9 * entries * (size if self.kind == draws.MV_NORMAL else 1)

    def prepare(self, chain: Chain, index: int) -> None:
        super().prepare(chain, index)
        size = len(self.positions)
        chain.tasks["kind"][index] = self.kind
        root = np.zeros(size**2 if self.kind == draws.MV_NORMAL else 0)
        chain.give(index, point=np.zeros(size), root=root)


class Searching(Step):
    """A step that looks at the block's log density, about `looks` times."""

    def __init__(
        self,
        density: PyMCDensity,
        names: tuple[str, ...],
        given: Conditional,
        kernel: Any,
        looks: int,
    ) -> None:
        super().__init__(density, names)
        self.given, self.kernel = given, kernel
        self.functions = {"density": given.function, "helper": given.forward}
        self.cost = looks * (2e-7 + 1.5e-8 * given.entries)

    def prepare(self, chain: Chain, index: int) -> None:
        super().prepare(chain, index)
        size, groups = self.given.size, self.given.groups
        chain.give(index, point=np.zeros(size), log_p=np.zeros(groups), widths=np.ones(size))
        chain.give(index, proposed=np.zeros(len(self.positions)))


class Enumeration(Searching):
    def __init__(self, density: PyMCDensity, name: str, given: Conditional, values: int) -> None:
        looks = values * given.size // given.groups
        super().__init__(density, (name,), given, moves.enumerate_values, looks)
        self.cells = values


class Walk(Searching):
    """A random walk of fixed `scale`, or one that learns its widths and then its correlations."""

    rejects = True

    def __init__(
        self,
        density: PyMCDensity,
        names: tuple[str, ...],
        given: Conditional,
        scale: np.ndarray | None,
        pairs: bool,
    ) -> None:
        self.whole, self.scale, self.pairs = names[0] in density.discrete, scale, pairs
        kernel = moves.walk_apart if given.groups > 1 and not pairs else moves.walk
        looks = 1 + (given.size // given.groups if self.whole else 1)
        super().__init__(density, names, given, kernel, looks)
        self.correlated = scale is None and not self.whole and given.size > given.groups
        self.tune = int(np.clip(300 * given.size, 2000, 30_000)) if self.correlated else 1000

    def prepare(self, chain: Chain, index: int) -> None:
        super().prepare(chain, index)
        task = chain.tasks[index]
        task["kind"], task["pairs"], task["adapts"] = self.whole, self.pairs, self.scale is None
        task["singly"] = self.whole or self.scale is None
        if self.scale is not None:
            chain.give(index, widths=np.full(self.given.size, self.scale))

    def adapt(self, chain: Chain, index: int, rows: np.ndarray, last: bool) -> None:
        # The first windows find the posterior and the width of each coordinate.
        if last or not self.correlated or chain.windows < 2 or len(rows) < 2:
            return
        forward, task = self.given.forward, chain.tasks[index]
        points = chain.held[index, "helper"].evaluate(rows) if forward else rows[:, self.positions]
        size = self.given.size
        if not (np.isfinite(points).all() and np.ptp(points, axis=0).all()):
            return
        if size > DENSE_UP_TO:
            chain.give(index, widths=points.std(axis=0))
        else:
            root = chain.held.get((index, "root"), np.diag(chain.held[index, "widths"] / 2.4))
            chain.give(index, root=adapted_root(root, points))
        task["singly"], task["stretch"], task["count"] = False, BEST_SCALE / np.sqrt(size), 0


class Carrying(Walk):
    """A walk on each hyperparameter in turn, which takes the effects along."""

    rejects = False

    def __init__(self, density: PyMCDensity, names: tuple[str, ...], given: Conditional) -> None:
        super().__init__(density, names, given, scale=None, pairs=False)
        self.kernel, self.correlated, self.tune = moves.walk_near_and_far, False, Step.tune
        self.cost *= 1 + given.size


class Jump(Searching):
    def __init__(self, density: PyMCDensity, names: tuple[str, ...], given: Conditional) -> None:
        super().__init__(density, names, given, moves.jump, looks=2)
        self.centres, self.roots = frames_of(density.known_modes())
        self.cells = len(self.centres)
        self.cost += 1e-9 * given.size**2

    def prepare(self, chain: Chain, index: int) -> None:
        super().prepare(chain, index)
        chain.give(index, centres=self.centres, root=self.roots)
