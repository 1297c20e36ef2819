"""Run independent tasks here, on threads, or on the user's executor, with the same results."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from contextvars import copy_context
from functools import cached_property
from typing import Any, Protocol

import cloudpickle

from srai_ppl.alerts import collected_warnings, warn
from srai_ppl.errors import ModelError
from srai_ppl.execution.blas import single_threaded_blas
from srai_ppl.execution.progress import Progress

type Work[S, T, R] = Callable[[S, T, Progress], R]
type Outcome[R] = tuple[list[R], list[Warning]]


class Workers(Protocol):
    """A `concurrent.futures` executor, or a Dask `Client`."""

    def submit(self, function: Any, /, *arguments: Any, **options: Any) -> Any: ...


def available_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def run_tasks[S, T, R](
    work: Work[S, T, R],
    shared: S,
    tasks: Sequence[T],
    *,
    threads: int | None = None,
    executor: Workers | None = None,
    progress: Progress | None = None,
) -> list[R]:
    """Return `[work(shared, task, progress) for task in tasks]`, computed side by side.

    Each task carries its own seed, so the results don't depend on where they ran. `executor` is a
    `concurrent.futures` executor or a Dask `Client`; `shared` travels to each of its workers once.
    """
    if threads is not None and (not isinstance(threads, int) or threads < 1):
        raise ModelError(f"threads must be a whole number of at least 1, not {threads!r}.")
    progress = progress or Progress()
    if executor is not None:
        run = _on_dask if hasattr(executor, "scatter") else _on_executor
        results = []
        for batch, warnings in run(_Job(work, shared), tasks, executor):
            results += batch
            for warning in warnings:
                warn(str(warning), type(warning))
        return results
    workers = min(threads or available_cores(), len(tasks))
    with single_threaded_blas():
        if workers <= 1:
            return [work(shared, task, progress) for task in tasks]
        with ThreadPoolExecutor(workers) as pool:
            try:
                return _gather(
                    [pool.submit(copy_context().run, work, shared, t, progress) for t in tasks]
                )
            except BaseException:
                progress.cancelled = True
                pool.shutdown(cancel_futures=True)
                raise


def shielded[R](action: Callable[[], R]) -> R:
    """Run `action` where Ctrl-C can't land inside it. It is raised once the action has ended.

    Python drops an exception that arises in a finaliser, and libraries such as h5py run many.
    Only the main thread receives Ctrl-C, so that one just waits.
    """
    with ThreadPoolExecutor(1) as pool:
        return _gather([pool.submit(copy_context().run, action)])[0]


def _gather[R](futures: Sequence[Future[R]]) -> list[R]:
    """The results in order. The first error, or Ctrl-C, cancels whatever has not started."""
    try:
        running = set(futures)
        while running:  # Ctrl-C may reach another thread, and not wake an endless wait
            done, running = wait(running, 0.1, FIRST_EXCEPTION)
            for future in done:
                future.result()
        return [future.result() for future in futures]
    finally:
        for future in futures:
            future.cancel()


class _Job[S, T, R]:
    """Work and its data, ready to travel to a worker.

    Cloudpickle packs it, since a process pool's own pickle refuses lambdas and local functions.
    Dask, which would search a plain container for tasks, can't see inside it.
    """

    def __init__(self, work: Work[S, T, R], shared: S) -> None:
        self.work, self.shared = work, shared

    def run_batch(self, tasks: Sequence[T]) -> Outcome[R]:
        """The results, and the warnings that the caller would otherwise never see."""
        with single_threaded_blas(), collected_warnings() as warnings:
            return [self.work(self.shared, task, Progress()) for task in tasks], warnings

    @cached_property
    def _packed(self) -> bytes:
        return cloudpickle.dumps((self.work, self.shared))

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpack, (self._packed,)


def _unpack(packed: bytes) -> _Job:
    return _Job(*cloudpickle.loads(packed))


def _on_executor[T, R](job: _Job[Any, T, R], tasks: Sequence[T], pool: Workers) -> list[Outcome[R]]:
    if not hasattr(pool, "submit"):
        raise ModelError(
            f"executor must be a concurrent.futures executor or a Dask Client, not {pool!r}."
        )
    # An executor can't hold data between calls, so each worker gets one batch.
    workers = getattr(pool, "_max_workers", None) or available_cores()
    size = max(1, -(-len(tasks) // workers))
    batches = [tasks[start : start + size] for start in range(0, len(tasks), size)]
    return _gather([pool.submit(job.run_batch, batch) for batch in batches])


def _on_dask[T, R](job: _Job[Any, T, R], tasks: Sequence[T], client: Any) -> list[Outcome[R]]:
    # Unlike scattered data, the result of a task is rebuilt if the worker that held it dies.
    held = client.submit(lambda: job, pure=False)
    futures = [client.submit(_Job.run_batch, held, [task], pure=False) for task in tasks]
    return client.gather(futures)
