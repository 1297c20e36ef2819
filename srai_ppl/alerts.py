"""Issue or collect our own warnings, and word advice for whoever is asking.

`warnings.catch_warnings` changes the filters of the whole process, so threads that use it at once
can leave each other's in place. A context variable belongs to one thread.
"""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_PACKAGE = os.path.dirname(__file__) + os.sep
_collector: ContextVar[list[Warning] | None] = ContextVar("collector", default=None)
_on_command_line = ContextVar("on_command_line", default=False)


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the user's line that led here, unless warnings are being collected."""
    if (collected := _collector.get()) is None:
        warnings.warn(message, category, skip_file_prefixes=(_PACKAGE,))
    else:
        collected.append(category(message))


@contextmanager
def collected_warnings() -> Iterator[list[Warning]]:
    """Within the block, what `warn` is given goes to this list and is not shown."""
    collected: list[Warning] = []
    token = _collector.set(collected)
    try:
        yield collected
    finally:
        _collector.reset(token)


def option(name: str, value: str | int | None = None) -> str:
    """How a message names an option: `cov='HC3'` in Python, `--cov HC3` on the command line."""
    flag = f"--{name.replace('_', '-')}"
    if value is None:
        return advice(f"{name}=", flag)
    return advice(f"{name}={value!r}", f"{flag} {value}")


def advice(python: str, command_line: str) -> str:
    """Whichever of the two remedies the user can follow."""
    return command_line if _on_command_line.get() else python


@contextmanager
def command_line_advice(enabled: bool = True) -> Iterator[None]:
    """Within the block, messages name the command line's options."""
    token = _on_command_line.set(enabled)
    try:
        yield
    finally:
        _on_command_line.reset(token)
