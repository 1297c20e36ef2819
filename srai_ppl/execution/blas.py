"""Keep BLAS off the cores that our tasks use. One thread also fixes the order of its sums."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


@cache
def _libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (SciPy has a BLAS of its own, which must be loaded to be seen)

    return ThreadpoolController().select(user_api="blas")


class _ProcessLimit:
    """A BLAS on pthreads has one limit: the first thread in sets it, and the last restores it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._limit: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if not self._holders:
                self._limit = _libraries().select(threading_layer="pthreads").limit(limits=1)
            self._holders += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                self._limit.restore_original_limits()
                # threadpoolctl ignores other threads until the one that set a limit leaves a block.
                with _libraries().limit():
                    pass


class _ThisThread(threading.local):
    is_limited = False


_PROCESS_LIMIT, _THIS_THREAD = _ProcessLimit(), _ThisThread()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Any number of threads may be in this block, and leave it in any order."""
    if _THIS_THREAD.is_limited:
        yield
        return
    with _PROCESS_LIMIT, _libraries().limit(limits=1):  # other kinds have a limit for each thread
        _THIS_THREAD.is_limited = True
        try:
            yield
        finally:
            _THIS_THREAD.is_limited = False
