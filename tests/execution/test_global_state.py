"""No call changes anything outside itself, even when a user's threads overlap."""

import logging
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import matplotlib
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import srai_ppl as sp
from srai_ppl.alerts import collected_warnings, warn
from srai_ppl.execution.blas import single_threaded_blas
from srai_ppl.execution.progress import Progress


def blas_threads():
    return {info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"}


@pytest.fixture
def two_blas_threads():
    with single_threaded_blas():  # loads every BLAS
        pass
    with ThreadPoolExecutor(1) as pool:  # a thread that has ended keeps no hold on the limit
        limit = pool.submit(threadpool_limits, 2, "blas").result()
    assert blas_threads() == {2}
    yield
    with ThreadPoolExecutor(1) as pool:
        pool.submit(limit.restore_original_limits).result()


def state():
    return (
        list(warnings.filters),
        warnings.showwarning,
        blas_threads(),
        np.geterr(),
        dict(dict.items(matplotlib.rcParams)),  # asking for "backend" would choose one
        {name: logging.getLogger(name).level for name in ("", "pymc", "arviz", "numba")},
        (sys.stdout, sys.stderr),
    )


@pytest.mark.parametrize(
    "block", [single_threaded_blas, collected_warnings, lambda: drawn(Progress(show=True))]
)
def test_the_first_thread_in_may_be_the_first_out(block, two_blas_threads):
    before = state()
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        one, other = first.submit(block).result(), second.submit(block).result()
        first.submit(one.__enter__).result()
        second.submit(other.__enter__).result()
        first.submit(one.__exit__, None, None, None).result()
        if block is single_threaded_blas:
            assert second.submit(blas_threads).result() == {1}
        second.submit(other.__exit__, None, None, None).result()
        assert state() == before


def drawn(bar):
    bar.advance()
    return bar


def test_collecting_in_one_thread_silences_no_other():
    thread = threading.Thread(target=warn, args=("theirs", sp.ModelWarning))
    with pytest.warns(sp.ModelWarning, match="theirs"), collected_warnings() as collected:
        warn("ours", sp.ModelWarning)
        thread.start()
        thread.join()
    assert list(map(str, collected)) == ["ours"]


def test_a_warning_points_at_the_users_line():
    with pytest.warns(sp.ConvergenceWarning) as caught:
        sp.summary({"stuck": np.ones((2, 50))})
    assert caught[0].filename == __file__


def test_verbs_on_a_users_threads_change_nothing(two_blas_threads):
    def build(y):
        return sp.Conjugate(y, "poisson", prior=sp.Prior("Gamma", alpha=2, beta=1))

    def work(seed):
        sp.calibrate(build, [1, 2, 3], runs=20, seed=seed)
        sp.evidence(build([1, 2, 3]))

    work(0)  # libraries add filters of their own when they are first imported
    before = state()
    with ThreadPoolExecutor(4) as pool:
        sp.calibrate(build, [1, 2, 3], runs=40, seed=1, executor=pool)
        list(pool.map(work, range(4)))
    assert state() == before
