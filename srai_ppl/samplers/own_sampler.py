"""`Sampler`: a modeller's whole loop, seeded and timed like any engine."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from numba.extending import is_jitted
from numpy.typing import ArrayLike

from srai_ppl.densities.base import Density, Values
from srai_ppl.densities.run import Draws, Settings
from srai_ppl.errors import ModelError
from srai_ppl.execution.progress import Progress
from srai_ppl.execution.tasks import run_tasks
from srai_ppl.numerics.jit import njit
from srai_ppl.samplers.functions import copied, name_of, require_function
from srai_ppl.samplers.target import Target

type Run = Callable[[np.random.Generator, int, Target], ArrayLike | Mapping[str, ArrayLike]]


class Sampler:
    """One whole chain, warm-up and all, as a function that you wrote or that calls another library.

    It is called once for each chain, with that chain's own generator and its own copy of any
    objects that it holds. The fit's `thin` asks it for more draws, and `init` moves
    `target.start`. Warm-up is the function's own business, so `tune` has no effect.

    Args:
        run: A function `(rng, draws, target)`, in plain Python or under `numba.njit`. It returns
            an array of `sp.target`'s vectors, shaped `(draws, target.size)`, or a dict of the free
            variables on their natural scale, each shaped `(draws, ...)`.

    Returns:
        A `method` for `fit`, `compare`, `check` or `calibrate`.

    Examples:
        >>> import srai_ppl as sp
        >>> def closed_form(rng, draws, target):
        ...     return {"rate": rng.gamma(10, 1 / 4, draws)}
        >>> model = sp.Conjugate([3, 1, 4], "poisson", prior=sp.Prior("Gamma", alpha=2, beta=1))
        >>> sp.fit(model, sp.Sampler(closed_form), seed=1)["posterior"]["rate"].shape
        (4, 1000)
    """

    def __init__(self, run: Run) -> None:
        require_function(run, "run", "rng", "draws", "target")
        self.run = run

    def __repr__(self) -> str:
        return f"Sampler({name_of(self.run)})"

    def plan(self) -> str:
        """A line for `explain`."""
        language = "compiled" if is_jitted(self.run) else "in Python"
        return f"each chain: one call of {name_of(self.run)} ({language})"

    def sample(self, density: Density, settings: Settings) -> Draws:
        """Run every chain."""
        thin, seeds = settings.thin or 1, settings.seed.spawn(settings.chains)
        if settings.progress:
            settings.progress.expect(settings.chains * settings.draws)
        chains = run_tasks(
            _run_chain,
            (self, Target(density), settings.draws, thin),
            [(seed, settings.start(index)) for index, seed in enumerate(seeds)],
            # Threads that fight over the interpreter are slower than one.
            threads=settings.threads if is_jitted(self.run) else 1,
            executor=settings.executor,
            progress=settings.progress,
        )
        values = {name: np.stack([chain[name] for chain in chains]) for name in chains[0]}
        moved = np.zeros((settings.chains, settings.draws), bool)
        for value in values.values():
            flat = value.reshape(*moved.shape, -1)
            moved |= (flat != np.roll(flat, 1, axis=1)).any(axis=2)
        stats = {"accepted": moved.astype(float)}
        return Draws(values, stats, attrs={"thin": thin, "plan": self.plan()})

    def chain(self, rng: np.random.Generator, draws: int, target: Target) -> Values:
        """Every variable of the model at the draws of one call."""
        name = name_of(self.run)
        run = _without_gil(self.run) if is_jitted(self.run) else copied(self.run)
        found = run(rng, draws, target)
        if isinstance(found, Mapping):
            values, leading = target.completed(found)
            if leading != (draws,):
                raise ModelError(
                    f"{name} was asked for {draws} draws, so each variable must be shaped "
                    f"({draws}, ...), but their leading axes are {leading}."
                )
            _require_numbers(name, values)
            if not target.density.discrete:
                _require_support(name, values, target)
            return values
        rows = np.asarray(found) if isinstance(found, np.ndarray | list) else None
        if rows is not None and target.size == 1 and rows.ndim == 1:
            rows = rows[:, None]
        if rows is None or rows.shape != (draws, target.size):
            given = type(found).__name__ if rows is None else f"the shape {rows.shape}"
            raise ModelError(
                f"{name} must return an array shaped (draws, target.size), here ({draws}, "
                f"{target.size}), or a dict of values by variable, but it returned {given}."
            )
        target.require_continuous()
        _require_numbers(name, dict(zip(target.labels, rows.T, strict=True)))
        return target.to_values(rows)


def _require_numbers(function: str, values: Values) -> None:
    for name, value in values.items():
        if np.isnan(value).any():
            raise ModelError(f"{function} returned draws of {name} that are nan.")


def _require_support(function: str, values: Values, target: Target) -> None:
    """Test only the draws with a variable's least or greatest value, since a race times this."""
    tables = [value.reshape(len(value), -1) for value in values.values() if value.size]
    ends = {row for table in tables for row in (table.min(1).argmin(), table.max(1).argmax())}
    # An exact zero may be a right draw that has underflowed.
    rows = [row for row in ends if all(table[row].all() for table in tables)]
    if not rows:
        return
    try:
        target.from_values({name: value[rows] for name, value in values.items()})
    except ModelError as error:
        raise ModelError(
            f"{function} returned a dict, which must be on the natural scale, as from "
            f"target.to_values(x). {error}"
        ) from None


@lru_cache(maxsize=64)
def _without_gil(run: Any) -> Any:
    return njit(nogil=True, error_model="python")(
        lambda rng, draws, target: run(rng, draws, target)
    )


def _run_chain(
    shared: tuple[Sampler, Target, int, int],
    task: tuple[np.random.SeedSequence, Values | None],
    progress: Progress,
) -> Values:
    (sampler, target, draws, thin), (seed, start) = shared, task
    values = sampler.chain(np.random.default_rng(seed), draws * thin, target.starting_at(start))
    progress.advance(draws)
    return {name: value[thin - 1 :: thin] for name, value in values.items()}
