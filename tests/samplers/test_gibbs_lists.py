"""`Gibbs` with a variable that comes twice, and with auxiliary variables."""

import numpy as np
import pytest
from numba import njit
from posteriors import assert_moments
from pymc_examples import counts

import srai_ppl as sp

MEAN, SD = 2.5, np.sqrt(10) / 4  # of Gamma(10, 4)


def draw_latent(rng, state, data):
    return rng.poisson(3 * state.rate), np.full(2, state.rate)


def draw_rate(rng, state, data):
    """Given one more count, which was drawn with an exposure of 3."""
    count = np.arange(200)[state.k]  # only a whole number can index
    return rng.gamma(10 + count, 1 / 7) * state.copy_of_rate[1] / state.rate


def test_a_variable_may_come_twice():
    kernel = sp.Gibbs([("rate", sp.Metropolis(scale=0.1)), ("rate", sp.Metropolis(scale=1))])
    fit = sp.fit(counts(), kernel, seed=1)
    assert_moments(fit["posterior"]["rate"].values, MEAN, SD)
    stats = fit["sample_stats"]
    assert stats["accepted_rate"].mean() > stats["accepted_rate_2"].mean()


@pytest.mark.parametrize("wrap", [lambda function: function, njit])
def test_auxiliary_variables_are_read_and_drawn_but_not_kept(wrap):
    blocks = [(("k", "copy_of_rate"), wrap(draw_latent)), ("rate", wrap(draw_rate))]
    kernel = sp.Gibbs(blocks, auxiliary={"k": 0, "copy_of_rate": np.zeros(2)})
    posterior = sp.fit(counts(), kernel, seed=1)["posterior"]
    assert_moments(posterior["rate"].values, MEAN, SD)
    assert "k" not in posterior


@pytest.mark.parametrize(
    ("blocks", "auxiliary", "message"),
    [
        (["rate"], None, "list of pairs"),
        ([(("rate", "rate"), "auto")], None, "each given once"),
        ({"rate": "auto"}, ["z"], "dict of initial values"),
        ({"rate": "auto"}, {"z": np.nan}, "finite numbers"),
        ({"rate": "auto"}, {"z": 0.0}, "'z' is in no block"),
        ({"rate": "auto", "z": "auto"}, {"z": 0.0}, "no density for it"),
        ({"rate": draw_rate}, {"rate": 1.0}, "can't be auxiliary"),
        ({"rate": "auto", "z": lambda rng, state, data: 0.5}, {"z": 0}, r"start it at 0\.0"),
    ],
)
def test_slips_are_named(blocks, auxiliary, message):
    with pytest.raises(sp.ModelError, match=message):
        sp.fit(counts(), sp.Gibbs(blocks, auxiliary=auxiliary))
