"""Fair conditions for timing."""

import os
import time
from contextlib import contextmanager

from srai_ppl.execution.tasks import single_threaded_blas


@contextmanager
def one_core():
    """Hold this process, and those that it starts, to one core. Needs Linux."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        with single_threaded_blas():
            yield
    finally:
        os.sched_setaffinity(0, cores)


def seconds(job, repeats=3):
    """The median time of a job."""
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        job()
        times.append(time.perf_counter() - began)
    return sorted(times)[repeats // 2]
