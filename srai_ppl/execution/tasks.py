"""Run independent tasks here, on threads, or on the user's executor, with the same results."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

from srai_ppl.errors import ModelError
from srai_ppl.execution.progress import Progress

type Work[S, T, R] = Callable[[S, T, Progress], R]


def available_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def _controller() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (SciPy has a BLAS of its own, which must be loaded to be seen)

    return ThreadpoolController()


def single_threaded_blas() -> AbstractContextManager[Any]:
    """Keep BLAS off the cores that our tasks use. It also fixes the order of its sums."""
    return _controller().limit(limits=1, user_api="blas")


def run_tasks[S, T, R](
    work: Work[S, T, R],
    shared: S,
    tasks: Sequence[T],
    *,
    threads: int | None = None,
    executor: Any = None,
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
        return run(work, shared, tasks, executor)
    workers = min(threads or available_cores(), len(tasks))
    with single_threaded_blas():
        if workers <= 1:
            return [work(shared, task, progress) for task in tasks]
        with ThreadPoolExecutor(workers) as pool:
            try:
                futures = [pool.submit(work, shared, task, progress) for task in tasks]
                running = set(futures)
                while running:  # Ctrl-C may reach another thread, and not wake an endless wait
                    done, running = wait(running, 0.1, FIRST_EXCEPTION)
                    for future in done:
                        future.result()
            except BaseException:
                progress.cancelled = True
                pool.shutdown(cancel_futures=True)
                raise
            return [future.result() for future in futures]


def _run_batch[S, T, R](work: Work[S, T, R], shared: S, tasks: Sequence[T]) -> list[R]:
    with single_threaded_blas():
        return [work(shared, task, Progress()) for task in tasks]


def _on_executor[S, T, R](
    work: Work[S, T, R], shared: S, tasks: Sequence[T], executor: Any
) -> list[R]:
    if not hasattr(executor, "submit"):
        raise ModelError(
            f"executor must be a concurrent.futures executor or a Dask Client, not {executor!r}."
        )
    # An executor can't hold data between calls, so each worker gets one batch.
    workers = getattr(executor, "_max_workers", None) or available_cores()
    size = max(1, -(-len(tasks) // workers))
    batches = [tasks[start : start + size] for start in range(0, len(tasks), size)]
    futures = [executor.submit(_run_batch, work, shared, batch) for batch in batches]
    return [result for future in futures for result in future.result()]


def _on_dask[S, T, R](work: Work[S, T, R], shared: S, tasks: Sequence[T], client: Any) -> list[R]:
    # Unlike scattered data, the result of a task is rebuilt if the worker that held it dies.
    held = client.submit(_Parcel(shared).open, pure=False)
    futures = [client.submit(_run_batch, work, held, [task], pure=False) for task in tasks]
    return [batch[0] for batch in client.gather(futures)]


class _Parcel:
    """Hides data from Dask, which would search containers for tasks."""

    def __init__(self, contents: Any) -> None:
        self.contents = contents

    def open(self) -> Any:
        return self.contents
