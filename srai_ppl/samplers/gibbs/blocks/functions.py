"""Steps that run a user's function: plain Python through a call-back, numba's inside the loop."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numba.core.dispatcher import Dispatcher
from numba.core.errors import TypingError

from srai_ppl.densities.pymc.adapter import PyMCDensity
from srai_ppl.densities.pymc.conditionals import conditional
from srai_ppl.densities.pymc.functions import Data
from srai_ppl.errors import ModelError
from srai_ppl.numerics.jit import njit
from srai_ppl.numerics.pointers import call_python
from srai_ppl.samplers.gibbs.blocks import moves
from srai_ppl.samplers.gibbs.blocks.calls import step_address
from srai_ppl.samplers.gibbs.blocks.state import Named, StateLayout
from srai_ppl.samplers.gibbs.blocks.steps import Chain, Searching, Step
from srai_ppl.samplers.gibbs.blocks.wrappers import compiled_step

PYTHON_COST = 2e-5  # seconds for a call


def data_by_name(density: PyMCDensity, data: Data) -> dict[str, np.ndarray]:
    """Read-only observed and constant arrays, as float64 and int64."""
    natural, layout = density.natural, density.layout
    arrays = {name: np.asarray(value) for name, value in layout.constants.items()}
    arrays |= {name: data[density.model[name]] for name in natural.constants}
    arrays |= {name: data[natural.symbol(name)] for name in natural.observed}
    kinds = {"f": np.float64, "i": np.int64, "u": np.int64, "b": np.bool_}
    arrays = {
        n: np.array(v, kinds[v.dtype.kind]) for n, v in arrays.items() if v.dtype.kind in kinds
    }
    for array in arrays.values():
        array.flags.writeable = False
    return arrays


class _Own(Step):
    """Calls `function`, checks what it returns, and writes that to x."""

    role: str
    function: Callable[..., Any]
    proposes = False

    def ask(self, function: Any, rng: Any, state: Any, data: Any) -> tuple[Any, float]:
        """The new values, and the log Hastings ratio."""
        raise NotImplementedError

    @property
    def in_python(self) -> bool:  # type: ignore[override]
        return not isinstance(self.function, Dispatcher)

    @cached_property
    def whole_numbers(self) -> np.ndarray:
        return np.isin(self.positions, self.layout.positions(self.layout.discrete))

    def targets(self) -> np.ndarray:
        return (
            self.layout.trial + np.arange(len(self.positions)) if self.proposes else self.positions
        )

    def caller(self, chain: Chain, index: int) -> int:
        """The address of a step that runs the function."""
        targets = self.targets()
        if self.in_python:
            function = chain.held[index, "function"]
            real = self.shapes == ((),) and not self.whole_numbers[0]
            lower, upper = (self.lower[0], self.upper[0]) if real else (np.inf, -np.inf)

            def callback() -> float:
                state = self.layout.named(chain.x)
                values, log_ratio = self.ask(function, chain.rng, state, chain.held[index, "data"])
                if isinstance(values, float) and lower < values < upper and log_ratio < np.inf:
                    chain.x[targets[0]] = values  # the usual case, spared the cost of arrays
                    return log_ratio
                chain.x[targets] = self.checked(values, log_ratio)
                return -np.inf if np.isnan(log_ratio) else log_ratio

            chain.held[index, "callback"], chain.tasks["callback"][index] = callback, id(callback)
            return step_address(_python_step)
        chain.give(index, whole=self.layout.positions(self.layout.discrete))
        chain.give(index, counts=np.flatnonzero(self.whole_numbers))
        firsts = np.cumsum([0, *(np.prod(shape, dtype=int) for shape in self.shapes[:-1])])
        chain.held[index, "caller"] = step = compiled_step(
            self.function,
            self.names,
            tuple(zip(targets[firsts].tolist(), self.shapes, strict=True)),
            self.layout.record(),
            self._record(self.density.natural.data).dtype,
            self.proposes,
        )
        try:
            return step_address(step)
        except TypingError as error:
            raise ModelError(
                f"numba can't compile the {self.label}; the cause is shown above. Without "
                "numba.njit it runs as plain Python, with clearer errors. It must return "
                f"{self.expected}."
            ) from error

    def load(self, chain: Chain, index: int, data: Data) -> None:
        super().load(chain, index, data)
        if isinstance(self.function, Dispatcher):
            chain.held[index, "data"] = record = self._record(data)
            chain.tasks["data"][index] = record.ctypes.data
        else:
            arrays = data_by_name(self.density, data)
            chain.held[index, "data"] = Named(**{name: v[()] for name, v in arrays.items()})

    def _record(self, data: Data) -> np.ndarray:
        arrays = {name: v for name, v in data_by_name(self.density, data).items() if v.size}
        fields = [(name, value.dtype, value.shape) for name, value in arrays.items()]
        return np.array([tuple(arrays.values())], np.dtype(fields, align=True))

    @property
    def label(self) -> str:
        return f"{self.role} of {', '.join(self.names)} ({self.function_name})"

    @property
    def function_name(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)

    @property
    def title(self) -> str:
        return f"{self.function_name} ({'plain Python' if self.in_python else 'compiled'})"

    @property
    def expected(self) -> str:
        parts = [f"an array of shape {shape}" if shape else "a number" for shape in self.shapes]
        values = parts[0] if len(parts) == 1 else f"a tuple of {' and '.join(parts)}"
        return f"a pair: {values}, and the log Hastings ratio" if self.proposes else values

    def refusal(self, found: Any) -> ModelError:
        shape = getattr(found, "shape", ())
        shown = f"an array of shape {shape}" if shape else repr(found)[:80]
        return ModelError(f"The {self.label} returned {shown}, but it must return {self.expected}.")

    def checked(self, values: Any, log_ratio: float) -> np.ndarray:
        """The returned values as a vector."""
        if isinstance(values, Mapping) and set(values) == set(self.names):
            parts = [values[name] for name in self.names]
        else:
            parts = [values] if len(self.names) == 1 else values
        if not isinstance(parts, tuple | list | np.ndarray) or len(parts) != len(self.names):
            raise self.refusal(values)
        parts = [np.asarray(part) for part in parts]
        for shape, part in zip(self.shapes, parts, strict=True):
            if part.shape != shape or part.dtype.kind not in "biuf":
                raise self.refusal(part if part.shape else part.item())
        vector = np.concatenate(parts, axis=None, dtype=float)
        if np.isnan(log_ratio) and self._allowed(vector, bounded=True).all():
            raise ModelError(f"The {self.label} returned nan as its log Hastings ratio.")
        self._require_allowed(vector)
        return vector

    def _allowed(self, vector: np.ndarray, bounded: bool) -> np.ndarray:
        allowed = np.isfinite(vector) & ((vector == np.floor(vector)) | ~self.whole_numbers)
        return allowed & (vector >= self.lower) & (vector <= self.upper) if bounded else allowed

    def _require_allowed(self, vector: np.ndarray) -> None:
        allowed = self._allowed(vector, bounded=not self.proposes)
        if not allowed.all():
            j = int(np.argmin(allowed))
            kind = "a whole number" if self.whole_numbers[j] else "a finite number"
            remedy = ""
            if self.whole_numbers[j] and self.positions[j] >= self.layout.trial:
                remedy = " If an auxiliary variable is continuous, start it at 0.0, not at 0."
            raise ModelError(
                f"The {self.label} returned {vector[j]:g}, but the value must be {kind} between "
                f"{self.lower[j]:g} and {self.upper[j]:g}. Values are on the natural scale."
                f"{remedy}"
            )

    def fault(self, chain: Chain, index: int) -> Exception:
        self._require_allowed(chain.x[self.targets()])
        state = chain.x.view(np.uint8)[: self.layout.record().itemsize].view(self.layout.record())
        self.checked(*self.ask(self.function, chain.rng, state[0], chain.held[index, "data"][0]))
        return ModelError(f"The {self.label} must return {self.expected}, and never nan.")


class OwnConditional(_Own):
    """`function(rng, state, data)` draws the block from its full conditional."""

    role = "conditional"

    def __init__(
        self, density: PyMCDensity, names: tuple[str, ...], function: Any, layout: StateLayout
    ) -> None:
        super().__init__(density, names, layout)
        self.function, self.kernel = function, _python_step
        self.cost = density.cost / 4 + PYTHON_COST * self.in_python

    def ask(self, function: Any, rng: Any, state: Any, data: Any) -> tuple[Any, float]:
        return function(rng, state, data), 1.0

    def prepare(self, chain: Chain, index: int) -> None:
        super().prepare(chain, index)
        chain.tasks["step"][index] = self.caller(chain, index)


class OwnProposal(_Own, Searching):
    """`function(rng, value)` returns a new value, and log q(old | new) − log q(new | old)."""

    role, proposes, rejects = "proposal", True, True

    def __init__(
        self, density: PyMCDensity, names: tuple[str, ...], function: Any, layout: StateLayout
    ) -> None:
        given = conditional(density, names, unconstrained=False, split=False)
        super().__init__(density, names, given, moves.hastings, looks=2)
        self.function, self.layout = function, layout
        self.cost += PYTHON_COST * self.in_python

    def ask(self, function: Any, rng: Any, state: Any, data: Any) -> tuple[Any, float]:
        values = tuple(state[name] for name in self.names)
        found = function(rng, values if len(values) > 1 else values[0])
        if not isinstance(found, tuple) or len(found) != 2:
            raise self.refusal(found)
        log_ratio = found[1]
        if not isinstance(log_ratio, float) and not _is_number(np.asarray(log_ratio)):
            raise ModelError(
                f"The {self.label} returned {found[1]!r} as its log Hastings ratio, which must be "
                "one number. For a block of several values, return the sum."
            )
        return found[0], float(log_ratio)

    def prepare(self, chain: Chain, index: int) -> None:
        super().prepare(chain, index)
        chain.tasks["move"][index] = self.caller(chain, index)


def _is_number(value: np.ndarray) -> bool:
    return value.dtype.kind in "iuf" and not value.ndim


@njit(cache=True, nogil=True)
def _python_step(rng: Any, x: np.ndarray, task: Any, tuning: bool) -> float:
    return call_python(task.callback)
