"""The advice for chains that have not converged fits the cause."""

import numpy as np
import pytest
from known_laws import chains

import srai_ppl as sp
from srai_ppl.densities.run import Draws
from srai_ppl.inference.convergence import advice, convergence_problems

NEAR_20 = sp.Conjugate([20.0], "normal", sigma=0.5, prior="flat")
NOISE = chains(np.random.default_rng(0), 0.5, 2)
SLOW = chains(np.random.default_rng(0), 0.999, 1)[..., 0]
SIDES = np.array([1, -1, 1, 1])[:, None]
X, Y = NOISE[..., 0], NOISE[..., 1]


@pytest.mark.parametrize(
    ("values", "model", "cause"),
    [
        ({"x": SIDES * (9 + X), "y": Y}, None, "mirror images: x"),
        ({"mu": NOISE + 3 + 9 * SIDES[..., None] * [1, -1]}, None, "mirror images: mu"),
        ({"a": 20 + 9 * SIDES + X, "b": 20 - 9 * SIDES + Y}, None, "mirror images"),
        ({"x": X + 20 + 9 * SIDES}, None, "separate modes of x"),
        ({"x": np.where(SIDES < 0, 3.0, X)}, None, "Chain 1 is stuck at one point"),
        ({"mu": 0.1 * SLOW}, NEAR_20, "Every chain is far from the mode"),
        ({"mu": 10 + 10 * SIDES + X / 2}, NEAR_20, "Chain 1 is far from the mode"),
    ],
)
def test_stuck_chains_are_not_told_to_take_more_draws(values, model, cause):
    draws = Draws(values)
    text = advice("own", convergence_problems(draws, ()), draws, model and model.density)
    assert cause in text
    assert "more draws" not in text
    assert cause in sp.compare(model, {"own": values}, "own").table["message"].item()


def test_chains_that_are_only_slow_are_told_to_take_more_draws():
    draws = Draws({"mu": 20 + SLOW / 2})
    assert "more draws" in advice("own", convergence_problems(draws, ()), draws, NEAR_20.density)


def test_fit_warns_of_chains_far_from_the_mode():
    with pytest.warns(sp.ConvergenceWarning, match="far from the mode"):
        sp.fit(NEAR_20, sp.Metropolis(scale=1e-4), init={"mu": 0}, tune=0, thin=1, seed=1)
