"""Issue our own warnings, or collect them, without touching Python's warning filters.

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
