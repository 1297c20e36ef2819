"""What every kind of bootstrap provides, and the one driver that runs it."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from srai_ppl.alerts import warn
from srai_ppl.data.limits import check_limit
from srai_ppl.errors import ModelError, ModelWarning
from srai_ppl.execution.progress import Progress
from srai_ppl.execution.seeds import seed_sequence
from srai_ppl.execution.tasks import run_tasks
from srai_ppl.frequentist.layout import Layout
from srai_ppl.results.tree import tree

# Resamples are made this many values at a time, which bounds memory and stays in the cache.
BATCH_VALUES = 2**17
# Below this many rows a refit is mostly Python, and threads would only wait for each other.
THREADED_ROWS = 20_000


class Jackknife(NamedTuple):
    """A row of estimates for each unit left out, its sample, and how many units it stands for."""

    values: np.ndarray
    sample: Any = 0
    count: Any = 1.0


class Plan:
    """A statistic and a way to resample it.

    A replicate is a row like `estimate`: the statistics, followed by their standard errors if
    `studentized`. A replicate whose statistics are not all finite has failed, for `failure`.
    `interval` is the summary's default, and a plan without `jackknife_parts` has no acceleration.
    """

    layout: Layout
    estimate: np.ndarray
    units: float = np.inf  # of the smallest sample
    studentized = False
    allows_infinity = False
    interval = "bca"
    batch = 256
    jackknife_parts = 1
    failure = "the statistic was not finite"
    threads: int | None = None

    def replicate(self, rng: np.random.Generator, count: int, progress: Progress) -> np.ndarray:
        raise NotImplementedError

    def jackknife(self, part: int, progress: Progress) -> Jackknife:
        raise NotImplementedError

    def enumerate(self, progress: Progress) -> tuple[np.ndarray, np.ndarray] | None:
        """Every distinct replicate and its probability, where they are few."""
        return None

    def further_groups(self) -> dict[str, xr.Dataset]:
        """What else the result holds."""
        return {}

    @property
    def size(self) -> int:
        return len(self.estimate) // (1 + self.studentized)


class RefittingPlan(Plan):
    """Fits one resample at a time. One that can't be fitted has failed."""

    failure = "they had no finite estimate (separation, or a rare level that was not drawn)"
    batch = 64
    allows_infinity = True

    def refit(self, rng: np.random.Generator) -> np.ndarray:
        """The replicate of one new resample."""
        raise NotImplementedError

    def replicate(self, rng: np.random.Generator, count: int, progress: Progress) -> np.ndarray:
        replicates = np.full((count, len(self.estimate)), np.nan)
        for row in replicates:
            progress.advance()
            with suppress(ModelError, np.linalg.LinAlgError):
                row[:] = self.refit(rng)
        return replicates


class Run(NamedTuple):
    """How many resamples to draw, from what seed, and where."""

    resamples: int
    seed: Any = None
    threads: int | None = None
    executor: Any = None
    progress: bool | None = None


class Replicates(NamedTuple):
    """The replicates that succeeded. `exact` adds the distinct ones, with their probabilities."""

    draws: np.ndarray
    failed: int
    exact: tuple[np.ndarray, np.ndarray] | None


def draw_replicates(plan: Plan, run: Run) -> Replicates:
    """Run the plan. Each batch has its own seed, so the number of workers changes nothing."""
    check_limit("stored_values", run.resamples * len(plan.estimate))
    rng = np.random.default_rng(seed_sequence(run.seed))
    with Progress("Bootstrap", run.resamples, run.progress) as progress:
        if exact := plan.enumerate(progress):
            draws = exact[0][_systematic(rng, exact[1], run.resamples)]
            good = _succeeded(plan, exact[0])
            exact = exact[0][good], exact[1][good] / exact[1][good].sum()
        else:
            root = int(rng.integers(2**63))
            starts = range(0, run.resamples, plan.batch)
            tasks = [(root, start, min(plan.batch, run.resamples - start)) for start in starts]
            draws = np.concatenate(_side_by_side(_replicate, plan, tasks, run, progress))
    kept = draws[_succeeded(plan, draws)]
    _report_failures(plan, len(kept), run.resamples)
    return Replicates(kept, run.resamples - len(kept), exact)


def bootstrap_tree(plan: Plan, run: Run, scheme: str) -> xr.DataTree:
    """The replicates, and all that their intervals need, as ArviZ groups."""
    draws, failed, exact = draw_replicates(plan, run)
    groups = _groups(plan, "bootstrap", draws) | _groups(plan, "estimate", plan.estimate)
    if plan.jackknife_parts:
        groups["jackknife"] = _jackknife_group(plan, run)
    if exact:
        for name, group in _groups(plan, "exact", exact[0]).items():
            groups[name] = group.assign_coords(probability=("draw", exact[1]))
    degenerate = bool(np.all(draws[:, : plan.size] == draws[0, : plan.size]))
    if degenerate:
        warn(
            "The bootstrap is degenerate: every resample gave the same value, so its intervals "
            "have no width and say nothing about the uncertainty.",
            ModelWarning,
        )
    attrs = {"method": "bootstrap", "scheme": scheme, "resamples": run.resamples, "failed": failed}
    flags = {"exact": int(bool(exact)), "degenerate": int(degenerate)}
    return tree(groups | plan.further_groups(), attrs | flags | {"interval": plan.interval})


def _groups(plan: Plan, name: str, values: np.ndarray) -> dict[str, xr.Dataset]:
    groups = {name: plan.layout.dataset(values[..., : plan.size])}
    if plan.studentized:
        groups[f"{name}_se"] = plan.layout.dataset(values[..., plan.size :])
    return groups


def _jackknife_group(plan: Plan, run: Run) -> xr.Dataset:
    with Progress("Jackknife", 0, run.progress) as progress:
        parts = _side_by_side(_jackknife, plan, range(plan.jackknife_parts), run, progress)
    samples = [np.broadcast_to(part.sample, len(part.values)) for part in parts]
    counts = [np.broadcast_to(part.count, len(part.values)) for part in parts]
    group = plan.layout.dataset(np.concatenate([part.values[:, : plan.size] for part in parts]))
    return group.assign_coords(
        from_sample=("draw", np.concatenate(samples)), count=("draw", np.concatenate(counts))
    )


def _side_by_side(work: Any, plan: Plan, tasks: Any, run: Run, progress: Progress) -> list[Any]:
    threads = plan.threads if run.threads is None else run.threads
    return run_tasks(work, plan, tasks, threads=threads, executor=run.executor, progress=progress)


def _replicate(plan: Plan, task: tuple[int, int, int], progress: Progress) -> np.ndarray:
    root, start, count = task
    with np.errstate(all="ignore"):
        replicates = plan.replicate(np.random.default_rng([root, start]), count, progress)
    progress.advance(count)
    return replicates


def _jackknife(plan: Plan, part: int, progress: Progress) -> Jackknife:
    with np.errstate(all="ignore"):
        return plan.jackknife(part, progress)


def _systematic(rng: np.random.Generator, probability: np.ndarray, count: int) -> np.ndarray:
    """Positions that occur as nearly in proportion to their probabilities as `count` allows."""
    order = rng.permutation(len(probability))
    levels = (rng.permutation(count) + rng.random()) / count
    return order[np.searchsorted(np.cumsum(probability[order])[:-1], levels)]


def _succeeded(plan: Plan, replicates: np.ndarray) -> np.ndarray:
    values = replicates[:, : plan.size]
    # A negative binomial's alpha is infinite at the Poisson limit, which is a fit like any other.
    return (~np.isnan(values) if plan.allows_infinity else np.isfinite(values)).all(axis=1)


def _report_failures(plan: Plan, kept: int, resamples: int) -> None:
    counted = f"{resamples - kept:,} of {resamples:,} resamples failed: {plan.failure}."
    if kept < 2:
        raise ModelError(f"{counted} Choose another statistic or scheme.")
    if kept < resamples:
        message = f"{counted} They are left out, so the intervals may be too narrow."
        warn(message, ModelWarning)
