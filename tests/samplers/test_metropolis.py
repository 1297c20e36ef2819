"""The acceptance rule and the random walk, called as a reader of their files would."""

import numba
import numpy as np
import pytest
from posteriors import assert_moments

from srai_ppl.samplers.metropolis import accepts
from srai_ppl.samplers.random_walk import random_walk_step


def test_a_move_is_accepted_with_the_hastings_probability():
    rng = np.random.default_rng(1)
    accepted = [accepts(rng, np.log(0.2), np.log(0.8), np.log(1.2)) for _ in range(8000)]
    assert_moments(np.reshape(accepted, (4, -1)).astype(float), mean=0.3)


@pytest.mark.parametrize("impossible", [-np.inf, np.inf, np.nan])
def test_a_chain_leaves_an_impossible_state_and_never_enters_one(impossible):
    rng = np.random.default_rng(1)
    assert accepts(rng, -1e9, impossible, 0.0)
    assert not accepts(rng, impossible, -1e9, 0.0)


@numba.njit
def log_normal(x, precision):
    return -(precision[0] * x[0] ** 2 + precision[1] * (x[1] - x[0]) ** 2) / 2


@pytest.mark.parametrize("root", [[1.0, 1.0], [1.0, 1.0, 0.0, 0.5]], ids=["diagonal", "dense"])
def test_a_random_walk_on_plain_arrays_samples_a_correlated_normal(root):
    rng, root, precision = np.random.default_rng(1), np.array(root), (1.0, 4.0)
    x, x_new, log_p, draws = np.zeros(2), np.zeros(2), 0.0, np.empty((20_000, 2))
    for draw in draws:
        _, log_p = random_walk_step.py_func(rng, log_normal, precision, x, log_p, x_new, 1.5, root)
        draw[:] = x
    assert_moments(draws[:, 0].reshape(4, -1), mean=0, sd=1)
    assert_moments(np.diff(draws).reshape(4, -1), mean=0, sd=0.5)
