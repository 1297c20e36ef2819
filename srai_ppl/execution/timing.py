"""Tell compilation from work, so that speeds can be compared."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from numba.core import event


class _CompilerClock(event.Listener):
    """Time during which any thread holds numba's compiler lock: compiling, or loading the cache."""

    def __init__(self) -> None:
        self.holders: list[None] = []
        self.since = self.seconds = 0.0

    def on_start(self, _: Any) -> None:
        if not self.holders:
            self.since = time.perf_counter()
        self.holders.append(None)

    def on_end(self, _: Any) -> None:
        if self.holders:
            self.holders.pop()
            self.seconds += 0 if self.holders else time.perf_counter() - self.since


@contextmanager
def compilation_timer() -> Iterator[Callable[[], float]]:
    """Yields a function that gives the seconds spent in numba's compiler so far."""
    clock = _CompilerClock()
    with event.install_listener("numba:compiler_lock", clock):
        yield lambda: clock.seconds
