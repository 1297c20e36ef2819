"""Fill large arrays a part at a time, so that no temporary is as large as the result."""

from collections.abc import Callable

import numpy as np

from srai_ppl.execution.progress import Progress
from srai_ppl.execution.tasks import run_tasks

CHUNK_VALUES = 500_000

type Arrays = dict[str, np.ndarray]


def in_chunks(
    make: Callable[[slice], Arrays],
    count: int,
    width: int,
    *,
    axis: int = 0,
    threads: int | None = 1,
) -> Arrays:
    """Join `make(part)` along `axis`, over `count` items of about `width` values each."""
    step = max(1, CHUNK_VALUES // max(width, 1))
    if count <= step:
        return make(slice(0, count))
    first, whole = make(slice(0, step)), {}
    for name, value in first.items():
        shape = (*value.shape[:axis], count, *value.shape[axis + 1 :])
        whole[name] = np.empty(shape, value.dtype)

    def fill(_: None, part: slice, progress: Progress) -> None:
        for name, value in (make(part) if part.start else first).items():
            whole[name][(slice(None),) * axis + (part,)] = value

    parts = [slice(start, min(start + step, count)) for start in range(0, count, step)]
    run_tasks(fill, None, parts, threads=threads)
    return whole
