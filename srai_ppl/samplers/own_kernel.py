"""`Kernel`: one step of a modeller's own Markov chain, with the library's driver around it."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import dataclass
from operator import itemgetter
from threading import Lock
from typing import Any

import cloudpickle
import numpy as np
from numba import TypingError
from numba.extending import is_jitted

from srai_ppl.densities.base import Density, Stats, Values, listed
from srai_ppl.errors import ModelError
from srai_ppl.samplers.compiled_steps import RETURN_RULE, Loop, compiled_loop
from srai_ppl.samplers.dispersal import chain_number
from srai_ppl.samplers.functions import copied, name_of, require_function
from srai_ppl.samplers.kernel import MarkovKernel
from srai_ppl.samplers.target import Target

type Step[State] = Callable[[np.random.Generator, State, Target], tuple[State, Any]]
type Init[State] = Callable[[np.random.Generator, np.ndarray, Target], State]
type Adapt[State] = Callable[[State, Any, int], State]


class Kernel[State]:
    """A Markov chain, given as one step of it. The library supplies all that surrounds the step.

    A chain's *state* is the vector x of `sp.target`, or any NamedTuple that has x in a field
    `position`. Each chain works with its own copy of the functions and of any objects they hold.
    If `step` and `adapt` are under `numba.njit`, the whole loop is compiled.

    Args:
        step: A function `(rng, state, target) -> (state, statistics)`. The statistics, a dict or
            NamedTuple, go to `sample_stats`. Under thinning, `accepted` is the share of the steps
            since the last kept draw, `diverging` tells of any of them, and the rest are the last's.
        init: A function `(rng, x, target) -> state` that makes a chain's first state from its
            starting point. By default the state is x.
        adapt: A function `(state, statistics, iteration) -> state`, called after each step of
            warm-up and never later. `iteration` counts from 0.

    Returns:
        A `method` for `fit`, `compare`, `check` or `calibrate`.

    Examples:
        >>> import numpy as np
        >>> import srai_ppl as sp
        >>> def walk(rng, x, target):
        ...     new = x + rng.normal(size=target.size)
        ...     accepted = np.log(rng.random()) < target.log_density(new) - target.log_density(x)
        ...     return (new if accepted else x), {"accepted": accepted}
        >>> model = sp.Conjugate([3, 1, 4], "poisson", prior=sp.Prior("Gamma", alpha=2, beta=1))
        >>> fit = sp.fit(model, sp.Kernel(walk), seed=1)
        >>> round(float(fit["posterior"]["rate"].mean()), 1)  # Gamma(10, 4) has mean 2.5
        2.5
    """

    def __init__(
        self, step: Step[State], init: Init[State] | None = None, adapt: Adapt[State] | None = None
    ) -> None:
        require_function(step, "step", "rng", "state", "target")
        if init is not None:
            require_function(init, "init", "rng", "x", "target")
        if adapt is not None:
            require_function(adapt, "adapt", "state", "statistics", "iteration")
        self.step, self.init, self.adapt = step, init, adapt

    def __repr__(self) -> str:
        return f"Kernel({name_of(self.step)})"

    def bind(self, density: Density) -> "BoundKernel":
        """The kernel for this model."""
        return BoundKernel(self, density)


class _Statistics(dict[str, Any]):
    """Read by key or by attribute, whichever way a compiled step wrote them."""

    __getattr__ = dict.__getitem__


@dataclass
class Chain:
    functions: Kernel[Any]  # this chain's own copy
    state: Any
    last: np.ndarray  # the position at the latest kept draw
    loop: Loop | None = None
    iteration: int = 0  # steps of warm-up so far
    names: tuple[str, ...] | None = None  # of the statistics


class BoundKernel(MarkovKernel):
    """A user's kernel on one model. Its rows are the vectors x of `seen`, which the user sees."""

    tune = 1000

    def __init__(self, method: Kernel[Any], density: Density) -> None:
        self.method, self.target, self.seen = method, density, Target(density)
        self.seen.require_continuous()
        self.name, self.is_compiled = name_of(method.step), is_jitted(method.step)
        self.cost = 3 * density.cost + (0 if self.is_compiled else 2e-5)
        language = "compiled" if self.is_compiled else "in Python"
        self.plan = [f"{listed(self.seen.labels)}: moved by {self.name} ({language})"]
        if method.adapt:
            self.plan.append(f"Warm-up calls {name_of(method.adapt)} after each step.")
        # Threads that fight over the interpreter at every step are slower than those that wait.
        self._turn = nullcontext() if self.is_compiled else Lock()
        self._starting = Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebind, (cloudpickle.dumps(self.method), self.seen)

    def init(self, rng: np.random.Generator, start: Values | None) -> Chain:
        with self._starting:  # the first chain searches for modes, and compiles, for all
            return self.chain_at(rng, self.seen.chain_start(rng, start, chain_number(rng)))

    def chain_at(self, rng: np.random.Generator, x: np.ndarray) -> Chain:
        """A new chain at this position."""
        functions = copied(self.method)
        state = functions.init(rng, x.copy(), self.seen) if functions.init else x.copy()
        chain = Chain(functions, state, self._position(state, "init").copy())
        if self.is_compiled:
            adapt = functions.adapt if is_jitted(functions.adapt) else None
            try:
                spare = np.random.default_rng(0), deepcopy(state)
                chain.loop = compiled_loop(functions.step, adapt, *spare, self.seen)
                self._run_compiled(rng, chain, 0, 1, -1)
            except TypingError as error:
                raise ModelError(
                    f"Numba can't compile {self.name}. Try it without njit first. Each field of "
                    "the state must keep one type (1.0, not 1) through init, step and adapt.\n"
                    f"{error}"
                ) from error
        return chain

    def run(
        self, rng: np.random.Generator, state: Chain, draws: int, thin: int, tuning: bool
    ) -> tuple[np.ndarray, Stats]:
        chain, adapt = state, state.functions.adapt if tuning else None
        with self._turn:
            if chain.loop and (adapt is None or is_jitted(adapt)):
                first = -1 if adapt is None else chain.iteration
                rows, stats = self._run_compiled(rng, chain, draws, thin, first)
            else:
                rows, stats = self._run_in_python(rng, chain, draws, thin, adapt)
        chain.iteration += draws * tuning
        if not np.isfinite(rows).all():
            label = self.seen.labels[np.argwhere(~np.isfinite(rows))[0, 1]]
            raise ModelError(
                f"The step {self.name} moved {label} to {rows[~np.isfinite(rows)][0]}. It should "
                "reject a proposal whose log density is not finite; or its steps are too long."
            )
        moved = (rows != np.vstack([chain.last, rows[:-1]])).any(axis=1)
        chain.last = rows[-1].copy()
        return rows, {"accepted": moved.astype(float)} | stats

    def _run_compiled(
        self, rng: np.random.Generator, chain: Chain, draws: int, thin: int, iteration: int
    ) -> tuple[np.ndarray, Stats]:
        assert chain.loop
        kinds = chain.loop.statistics
        rows, table = np.empty((draws, self.seen.size)), np.zeros((draws, len(kinds)))
        chain.state = chain.loop.run(rng, chain.state, self.seen, rows, table, thin, iteration)
        return rows, {
            name: column / thin if name == "accepted" else column.astype(_kept_type(name, kind))
            for (name, kind), column in zip(kinds.items(), table.T, strict=True)
        }

    def _compiled_step(self, chain: Chain) -> Step[Any]:
        """One compiled step at a time, for an `adapt` in plain Python."""

        def step(rng: np.random.Generator, state: Any, target: Target) -> tuple[Any, Any]:
            chain.state = state
            stats = self._run_compiled(rng, chain, 1, 1, -1)[1]
            return chain.state, _Statistics({name: column[0] for name, column in stats.items()})

        return step

    def _run_in_python(
        self, rng: np.random.Generator, chain: Chain, draws: int, thin: int, adapt: Any
    ) -> tuple[np.ndarray, Stats]:
        step = self._compiled_step(chain) if chain.loop else chain.functions.step
        adapt = adapt.py_func if is_jitted(adapt) else adapt  # numba takes no Python dict
        state, target, steps = chain.state, self.seen, range(thin)
        rows, records, is_plain = np.empty((draws, target.size)), list[dict[str, Any]](), False
        for row in range(draws):
            for _ in steps:
                result = step(rng, state, target)
                if type(result) is not tuple or len(result) != 2:
                    raise self._wrong_return(result)
                state, statistics = result
                # Copies, since the step may use the same dict and arrays again.
                if is_plain and type(statistics) is dict:
                    records.append(statistics.copy())
                else:
                    records.append(self._as_dict(statistics, result))
                    is_plain = np.ndarray not in map(type, records[-1].values())
            rows[row] = self._position(state, "step")
            if adapt:
                state = adapt(state, statistics, chain.iteration + row)
                self._position(state, "adapt")
        chain.state, chain.names = state, chain.names or tuple(records[0])
        if any(set(names) != set(chain.names) for names in set(map(tuple, records))):
            raise ModelError(f"The step {self.name} must return the same statistics every time.")
        return rows, {name: _pooled(name, records, thin) for name in chain.names}

    def _as_dict(self, statistics: Any, result: Any) -> dict[str, Any]:
        if isinstance(statistics, tuple) and "_fields" in vars(type(statistics)):
            statistics = statistics._asdict()  # type: ignore[attr-defined]
        elif not isinstance(statistics, Mapping):
            raise self._wrong_return(result)
        return {k: v.copy() if type(v) is np.ndarray else v for k, v in statistics.items()}

    def _position(self, state: Any, source: str) -> np.ndarray:
        x = state if type(state) is np.ndarray else getattr(state, "position", None)
        if not isinstance(x, np.ndarray):
            raise ModelError(
                f"{source} must give a state: the vector x, or a NamedTuple that has x in a field "
                f"`position`. It gave {state!r}."
            )
        if x.shape != (self.seen.size,):
            raise ModelError(
                f"{source} gave a position of shape {x.shape}, but target.size is {self.seen.size}."
            )
        return x

    def _wrong_return(self, result: Any) -> ModelError:
        return ModelError(f"The step {self.name} {RETURN_RULE}, not {result!r}.")

    def finish(self, rng: np.random.Generator, rows: np.ndarray) -> Values:
        return self.seen.to_values(rows)


def _kept_type(name: str, kind: np.dtype) -> np.dtype:
    return np.dtype(bool) if name == "diverging" else kind


def _pooled(name: str, records: list[dict[str, Any]], thin: int) -> np.ndarray:
    """One statistic at each kept draw, from its value at each step."""
    try:
        values = np.array(list(map(itemgetter(name), records)))
    except ValueError:
        values = np.array(None)
    if not isinstance(name, str) or values.dtype.kind not in "biuf":
        raise ModelError(
            f"A statistic must be named by a string, and be a number or an array of one shape, "
            f"but the step gave {name!r}: {records[0][name]!r}."
        )
    steps = values.reshape(-1, thin, *values.shape[1:])
    if name == "accepted":
        return steps.mean(axis=1)
    return steps.any(axis=1) if name == "diverging" else steps[:, -1]


def _rebind(method: bytes, target: Target) -> BoundKernel:
    return cloudpickle.loads(method).bind(target.density)
