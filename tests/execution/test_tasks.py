"""Work on a process pool behaves as it does here."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest

import srai_ppl as sp
from srai_ppl.alerts import warn
from srai_ppl.execution.tasks import run_tasks

VALUES = np.random.default_rng(1).normal(size=30)
VERBS = {
    "bootstrap": lambda **where: sp.summary(
        sp.bootstrap(VALUES, lambda x: np.ptp(x) + x.mean(), resamples=200, seed=1, **where)
    ),
    "calibrate": lambda **where: (
        sp.calibrate(
            lambda y: sp.Conjugate(y, "poisson", prior=sp.Prior("Gamma", alpha=2, beta=1)),
            [1, 2, 3],
            runs=20,
            seed=1,
            **where,
        ).ranks
    ),
}


@pytest.fixture(scope="module")
def pool():
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        yield pool


@pytest.mark.parametrize("verb", VERBS)
def test_lambdas_reach_a_process_pool(verb, pool):
    assert VERBS[verb](executor=pool).equals(VERBS[verb]())


def test_a_workers_warning_reaches_the_caller(pool):
    with pytest.warns(sp.ModelWarning, match="from afar"):
        run_tasks(lambda text, *_: warn(text, sp.ModelWarning), "from afar", [0], executor=pool)
