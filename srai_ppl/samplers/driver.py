"""The one driver: chains, seeds, warm-up, thinning and progress, for any kernel."""

import math
import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from srai_ppl.densities.base import Stats, Values
from srai_ppl.densities.run import Draws, Settings, by_chain
from srai_ppl.execution.chunks import in_chunks
from srai_ppl.execution.progress import Progress
from srai_ppl.execution.tasks import run_tasks
from srai_ppl.numerics.diagnostics import effective_size
from srai_ppl.samplers.kernel import MarkovKernel

SLICE_SECONDS = 0.1  # between looks at Ctrl-C
THREADS_FROM_SECONDS = 0.02  # shorter jobs finish before threads pay
MOST_THINNING = 200
THINNING_BUDGET_SECONDS = 30  # a chain's sampling time that thinning may grow to
PILOT_DRAWS, SUSPECTS = 200, 3

type Run = tuple[np.ndarray, Stats]  # some rows of a chain, and their statistics


def sample(kernel: MarkovKernel, settings: Settings) -> Draws:
    """Run the chains. Each has its own stream, so no result depends on the number of threads."""
    steps = settings.chains * settings.draws * (settings.thin or kernel.thin or 2)
    chains = run_tasks(
        _run_chain,
        (kernel, replace(settings, executor=None, progress=None)),
        list(enumerate(settings.seed.spawn(settings.chains))),
        threads=1 if steps * kernel.cost < THREADS_FROM_SECONDS else settings.threads,
        executor=settings.executor,
        progress=settings.progress,
    )
    stats = {name: np.stack([chain.stats[name] for chain in chains]) for name in chains[0].stats}
    return Draws(
        values=_finished(kernel, [chain.rows for chain in chains], settings),
        stats=stats,
        warmup=_finished(kernel, [chain.warmup for chain in chains], settings),
        compile_seconds=kernel.compile_seconds,
        attrs={
            "thin": max(chain.thin for chain in chains),
            "tune": kernel.tune if settings.tune is None else settings.tune,
            "plan": "\n".join(kernel.plan),
        },
    )


@dataclass
class _Result:
    rows: np.ndarray
    stats: Stats
    warmup: np.ndarray
    thin: int


@dataclass
class _Chain:
    kernel: MarkovKernel
    rng: np.random.Generator
    state: Any
    progress: Progress
    steps_per_call: int = 1

    def advance(self, draws: int, thin: int, tuning: bool) -> tuple[np.ndarray, Stats]:
        """Run the kernel in slices short enough for Ctrl-C and the progress bar."""
        rows, parts, done = None, [], 0
        while done < draws:
            count = min(draws - done, max(1, (self.kernel.block or self.steps_per_call) // thin))
            began = time.perf_counter()
            new, stats = self.kernel.run(self.rng, self.state, count, thin, tuning)
            pace = count * thin * SLICE_SECONDS / max(time.perf_counter() - began, 1e-6)
            self.steps_per_call = int(min(pace, 20 * max(self.steps_per_call, count * thin)))
            self.progress.advance(count * thin)
            if count == draws:
                return new, stats
            rows = np.empty((draws, new.shape[1])) if rows is None else rows
            rows[done : done + count] = new
            parts.append(stats)
            done += count
        assert rows is not None
        return rows, {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def warm_up(self, steps: int, keep: bool) -> list[np.ndarray]:
        """The rows of every window if `keep`, or else of the last two."""
        kept, windows = [], warm_up_windows(steps)
        for index, window in enumerate(windows):
            rows, stats = self.advance(window, 1, tuning=True)
            self.kernel.adapt(self.state, rows, stats, last=index == len(windows) - 1)
            kept += [rows] if keep or index >= len(windows) - 2 else []
        return kept

    def choose_thin(self, draws: int, warmup: list[np.ndarray]) -> tuple[int, list[Run]]:
        """Thin until a pilot run's slowest coordinate mixes as well as the kernel wants.

        The last pilot is returned too, if it was thinned as much and so can start the draws.
        """
        affordable = THINNING_BUDGET_SECONDS / (draws * self.kernel.step_cost(self.state))
        cap, thin = int(np.clip(affordable, 4, MOST_THINNING)), 1
        wanted_time = self.kernel.wanted_time
        earlier = _autocorrelation_times(np.concatenate(warmup[-2:]))
        while True:
            self.progress.expect(PILOT_DRAWS * thin)
            pilot = self.advance(PILOT_DRAWS, thin, tuning=False)
            times = _autocorrelation_times(pilot[0])
            slowest = times.max(initial=1)
            if len(times) > 4 * SUSPECTS:
                # The worst of many estimates is mostly noise, so an earlier run names the suspects.
                slowest = max(slowest / 4, *times[np.argsort(earlier)[-SUSPECTS:]])
            # Rounding up from just over a whole number would mostly pay for the pilot's noise.
            wanted = int(np.clip(math.ceil(thin * slowest / wanted_time - 0.25), 1, cap))
            if slowest < 10 or wanted == cap:
                return wanted, [pilot] if wanted == thin and draws > PILOT_DRAWS else []
            thin, earlier = wanted, times


def _autocorrelation_times(rows: np.ndarray) -> np.ndarray:
    """Draws for each effective draw of each coordinate. 1 if it is constant."""
    times = len(rows) / np.maximum(effective_size(rows[None]), 1)
    return np.where(np.ptp(rows, axis=0) > 0, times, 1)


def warm_up_windows(steps: int) -> list[int]:
    """Warm-up windows that double in length, and a short last one to settle the step size."""
    if steps < 50:
        return [steps] if steps else []
    ends = [round(steps * share) for share in (0, 0.05, 0.12, 0.25, 0.45, 0.85, 1)]
    return np.diff(ends).tolist()


def _run_chain(
    shared: tuple[MarkovKernel, Settings],
    task: tuple[int, np.random.SeedSequence],
    progress: Progress,
) -> _Result:
    (kernel, settings), (index, seed) = shared, task
    rng = np.random.default_rng(seed)
    tune = kernel.tune if settings.tune is None else settings.tune
    lead = 0 if kernel.adapts else tune  # draws to discard, which saves warm-up a call of its own
    progress.expect(tune + settings.draws)
    chain = _Chain(kernel, rng, kernel.init(rng, settings.start(index)), progress)
    warmup = chain.warm_up(tune - lead, settings.save_warmup)
    thin, runs = settings.thin or kernel.thin or 1, list[Run]()
    if warmup and not (settings.thin or kernel.thin):
        thin, runs = chain.choose_thin(settings.draws, warmup)
    left = lead + settings.draws - PILOT_DRAWS * len(runs)
    progress.expect(left * thin - lead - settings.draws)
    runs.append(chain.advance(left, thin, tuning=False))
    rows = np.concatenate([run[0] for run in runs]) if runs[1:] else runs[0][0]
    names = [name for name in runs[0][1] if not name.startswith("_")]
    return _Result(
        rows[lead:],
        {name: np.concatenate([run[1][name] for run in runs])[lead:] for name in names},
        np.concatenate([*warmup, rows[:lead]]) if settings.save_warmup else rows[:0],
        thin,
    )


def _finished(kernel: MarkovKernel, chains: list[np.ndarray], settings: Settings) -> Values:
    """The variables of the chains' rows. Each chunk has a stream of its own, as a chain does."""
    draws, width = chains[0].shape
    if not draws:
        return {}
    (seed,) = settings.seed.spawn(1)

    def finish(part: slice) -> Values:
        stream = np.random.SeedSequence(seed.entropy, spawn_key=(*seed.spawn_key, part.start))
        rows = np.concatenate([chain[part] for chain in chains])
        values = kernel.finish(np.random.default_rng(stream), rows)
        return by_chain(values, len(chains), len(rows) // len(chains))

    width = len(chains) * max(width, kernel.finished_size)
    return in_chunks(finish, draws, width, axis=1, threads=settings.threads)
