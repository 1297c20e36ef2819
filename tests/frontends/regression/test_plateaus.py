"""Improper priors under likelihoods that level off."""

from functools import partial

import numpy as np
import pytest

import srai_ppl as sp
from srai_ppl import Prior

Y = np.array([0.6, 1.1, 2.3, 0.9, 1.7, 2.8, 1.2, 0.7, 2.1, 1.4, 1.9, 2.6])
LAST = np.arange(12) >= 9
DATA = {
    "g": np.where(LAST, "b", "a"),
    "y": Y,
    "amount": np.where(LAST, 0, Y),
    "how": np.where(LAST, "right", "none"),
    "mostly": np.where(np.arange(12) > 0, "right", "none"),
    "x": np.array([-1, -2, -3, 0, 0, 0, 0, 0, 0, 1, 2, 3]),
    "count": np.array([0, 0, 0, 4, 6, 5, 7, 3, 5, 0, 0, 0]),
}
slow = partial(pytest.param, marks=pytest.mark.slow)  # each compiles a likelihood of its own
FLAT, LIGHT = {"beta": Prior("Flat")}, {"sigma": Prior("HalfNormal", sigma=2)}


@pytest.mark.parametrize(
    ("formula", "family", "prior", "options"),
    [
        ("y ~ g", "gaussian", FLAT, {"censored": "how"}),
        ("y ~ 1", "gaussian", {"sigma": Prior("HalfFlat")}, {"censored": "mostly"}),
        slow("y ~ 1", "gaussian", {"sigma": Prior("HalfFlat")}, {"truncated": (0, 3)}),
        slow(
            "y ~ 1",
            "gaussian",
            FLAT | {"sigma": Prior("HalfCauchy", beta=1)},
            {"truncated": (0, None)},
        ),
        slow("y ~ 1", "exponential", FLAT, {"truncated": (None, 9)}),
        ("y ~ 1", "inverse_gaussian", FLAT, {"link": "log"}),
        ("y ~ 1", "von_mises", FLAT, {}),
        ("amount ~ g", "hurdle_gamma", FLAT, {}),
        ("count ~ x", "zero_inflated_poisson", FLAT, {}),
    ],
)
def test_a_plateau_under_an_improper_prior_is_refused(formula, family, prior, options):
    with pytest.raises(sp.ModelError, match="improper"):
        sp.explain(sp.Regression(formula, DATA, family, prior=prior, **options))


@pytest.mark.parametrize(
    ("formula", "family", "prior", "options"),
    [
        ("y ~ 1", "gaussian", FLAT | {"sigma": Prior("HalfFlat")}, {"censored": "how"}),
        slow("y ~ g", "gaussian", FLAT | LIGHT, {"truncated": (0, None)}),
        ("y ~ 1", "inverse_gaussian", FLAT, {}),
        ("y ~ g", "student_t", FLAT, {}),
        ("amount ~ 1", "hurdle_gamma", FLAT, {}),
        ("count ~ 1", "zero_inflated_poisson", FLAT, {}),
    ],
)
def test_a_likelihood_that_falls_to_zero_takes_a_flat_prior(formula, family, prior, options):
    assert sp.Regression(formula, DATA, family, prior=prior, **options).density.improper
