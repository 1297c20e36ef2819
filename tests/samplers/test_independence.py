"""The rejection step before the independence chain."""

import numpy as np
import pytest
from posteriors import assert_moments

import srai_ppl as sp
from srai_ppl.densities.modes import find_modes
from srai_ppl.densities.run import Settings
from srai_ppl.samplers.driver import sample
from srai_ppl.samplers.independence import IndependenceSampler


def skewed_sampler():
    """Of a rate whose posterior is Gamma(2, 3)."""
    density = sp.Conjugate([1, 0], "poisson", prior=sp.Prior("Gamma", alpha=1, beta=1)).density
    settings = Settings(np.random.SeedSequence(1), draws=4000, threads=1)
    return IndependenceSampler(density, density, find_modes(density), settings), settings


@pytest.mark.parametrize("shift", [-5, -0.3, 0, 2])
def test_the_posterior_is_the_same_under_any_envelope(shift):
    kernel, settings = skewed_sampler()
    kernel.log_envelope += shift
    assert_moments(sample(kernel, settings).values["rate"], mean=2 / 3, sd=2**0.5 / 3)


def test_the_chosen_envelope_leaves_few_repeats_for_few_proposals():
    kernel, settings = skewed_sampler()
    assert kernel.passing > 0.5
    assert sample(kernel, settings).stats["accepted"].mean() > 0.95
