"""A progress bar that appears only on long runs, and the flag that stops worker threads."""

import sys
import threading
import time
from concurrent.futures import CancelledError
from typing import Any, Self

from numba.core import event

PATIENCE_SECONDS = 1.0
COMPILING = "Compiling, which only a first run needs"


class Progress(event.Listener):
    """Counts finished work. Loops call `advance` a few times a second, and stop there on Ctrl-C.

    `show=None` draws a bar on a terminal or in a notebook once the run has taken a second.
    While numba compiles, the bar says so.
    """

    def __init__(self, label: str = "", total: float = 0, show: bool | None = False) -> None:
        interactive = sys.stderr.isatty() or "ipykernel" in sys.modules
        self.label, self.total, self.done = label, total, 0.0
        self.cancelled = False
        self._show = interactive if show is None else show
        self._due = time.monotonic() + (0 if show else PATIENCE_SECONDS)
        self._lock = threading.Lock()
        self._bar: Any = None
        self._compiling = 0  # how many functions, since each compiles those that it calls

    def expect(self, amount: float) -> None:
        """Add to the total, for work whose size is learnt on the way."""
        with self._lock:
            self.total += amount

    def advance(self, amount: float = 0) -> None:
        if self.cancelled:
            raise CancelledError
        if self._show:
            with self._lock:
                self.done += amount
                if time.monotonic() >= self._due:
                    self._draw()

    def on_start(self, _: Any) -> None:
        self._count_compilations(1)

    def on_end(self, _: Any) -> None:
        self._count_compilations(-1)

    def _count_compilations(self, change: int) -> None:
        with self._lock:
            self._compiling = max(self._compiling + change, 0)
            if time.monotonic() >= self._due:
                self._draw()

    def _draw(self) -> None:
        import rich.console
        import rich.markup
        import rich.progress

        if self._bar is None:
            console = rich.console.Console(stderr=True)
            # Rich would swap sys.stdout, and bars in two threads would not swap it back.
            self._bar = rich.progress.Progress(
                console=console, transient=True, redirect_stdout=False, redirect_stderr=False
            )
            self._task = self._bar.add_task("")
            self._bar.start()
        label = COMPILING if self._compiling else rich.markup.escape(self.label)
        self._bar.update(
            self._task, description=label, completed=self.done, total=self.total or None
        )

    def __enter__(self) -> Self:
        if self._show:
            event.register("numba:compile", self)
        return self

    def __exit__(self, *error: object) -> None:
        if self._show:
            event.unregister("numba:compile", self)
        if self._bar is not None:
            self._bar.stop()
