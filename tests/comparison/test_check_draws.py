"""`check` of finished draws, and of samplers that are tested by their draws."""

import numpy as np
import pymc as pm
import pytest
from planted_bugs import counts, pair

import srai_ppl as sp

SHAPE = (4, 1000)


def pair_draws(correlation=0.9):
    a, noise = np.random.default_rng(0).standard_normal((2, *SHAPE))
    return {"a": a, "b": correlation * a + np.sqrt(1 - correlation**2) * noise}


def test_right_marginals_do_not_hide_a_wrong_correlation():
    assert sp.check(pair(), pair_draws(), seed=1).passed
    result = sp.check(pair(), pair_draws(0.85), seed=1)
    assert result.failed == ["draws"]
    assert "correlation of a and b" in str(result)


def test_a_fit_is_checked_and_the_seed_fixes_the_result():
    fit = sp.fit(counts(), seed=1)
    first, second = (sp.check(counts(), fit, seed=2) for _ in range(2))
    assert first.passed and first.table.equals(second.table)
    assert first.idata["check"]["p_draws"].item() > 0.001


def test_heavy_tails_and_a_cliff_in_the_density():
    """The gradient's mean is not 0 here, though the draws are right."""
    with pm.Model() as model:
        pm.Potential("positive", pm.math.switch(pm.Cauchy("x", 0, 1) > 0, 0, -np.inf))
    x = np.random.default_rng(0).standard_cauchy(SHAPE)
    assert sp.check(model, {"x": abs(x)}, seed=1).passed
    assert sp.check(model, {"x": 1.3 * abs(x)}, seed=1).failed
    assert "no density" in str(sp.check(model, {"x": x}, seed=1))


def test_whole_numbers():
    with pm.Model() as model:
        pm.Binomial("k", 5, 0.3)
    rng = np.random.default_rng(0)
    assert sp.check(model, {"k": rng.binomial(5, 0.3, SHAPE)}, seed=1).passed
    assert sp.check(model, {"k": rng.binomial(5, 0.34, SHAPE)}, seed=1).failed


@pytest.mark.parametrize(
    ("change", "hint"),
    [
        (np.log, "natural scale"),
        (np.ones_like, "never changes rate"),
        (lambda rate: np.where(rate > 5, np.nan, rate), "not finite"),
    ],
)
def test_impossible_draws_fail(change, hint):
    rate = change(np.random.default_rng(0).gamma(10, 1 / 4, SHAPE))
    result = sp.check(counts(), {"rate": rate}, seed=1)
    assert result.failed == ["draws"] and hint in str(result)


def test_too_few_draws_neither_pass_nor_fail():
    result = sp.check(counts(), {"rate": np.random.default_rng(0).gamma(10, 1 / 4, (4, 50))}, 1)
    assert result.untested == ["draws"] and not result.passed
    assert "longer run" in str(result)


def test_draws_that_cannot_be_read_are_refused():
    draws = pair_draws()
    with pytest.raises(sp.DataError, match="lack b"):
        sp.check(pair(), {"a": draws["a"]})
    with pytest.raises(sp.DataError, match="swapped"):
        sp.check(pair(), {name: value.T for name, value in draws.items()})


def test_a_sampler_with_auxiliary_variables_is_tested_whole():
    def kernel(shape):
        """A Gamma(10, 4) is the sum of a Gamma(4, 4) and a Gamma(6, 4)."""
        blocks = {
            "part": lambda rng, state, data: state.rate * rng.beta(4, 6),
            "rate": lambda rng, state, data: state.part + rng.gamma(shape, 1 / 4),
        }
        return sp.Gibbs(blocks, auxiliary={"part": 1.0})

    assert sp.check(counts(), kernel(6), seed=1).passed
    assert sp.check(counts(), kernel(5), seed=1).failed == ["sampler"]
