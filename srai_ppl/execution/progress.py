"""A progress bar that appears only on long runs, and the flag that stops worker threads."""

import sys
import threading
import time
from concurrent.futures import CancelledError
from typing import Any, Self

PATIENCE_SECONDS = 1.0


class Progress:
    """Counts finished work. Loops call `advance` a few times a second, and stop there on Ctrl-C.

    `show=None` draws a bar on a terminal or in a notebook once the run has taken a second.
    """

    def __init__(self, label: str = "", total: float = 0, show: bool | None = False) -> None:
        interactive = sys.stderr.isatty() or "ipykernel" in sys.modules
        self.label, self.total, self.done = label, total, 0.0
        self.cancelled = False
        self._show = interactive if show is None else show
        self._due = time.monotonic() + (0 if show else PATIENCE_SECONDS)
        self._lock = threading.Lock()
        self._bar: Any = None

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

    def _draw(self) -> None:
        if self._bar is None:
            import rich.console
            import rich.markup
            import rich.progress

            console = rich.console.Console(stderr=True)
            # Rich would swap sys.stdout, and bars in two threads would not swap it back.
            self._bar = rich.progress.Progress(
                console=console, transient=True, redirect_stdout=False, redirect_stderr=False
            )
            self._task = self._bar.add_task(rich.markup.escape(self.label))
            self._bar.start()
        self._bar.update(self._task, completed=self.done, total=self.total or None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._bar is not None:
            self._bar.stop()
