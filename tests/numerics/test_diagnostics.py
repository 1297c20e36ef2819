import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import signal, stats

from srai_ppl.numerics.diagnostics import effective_size, normal_scores, screen


def awkward_draws(chains, length):
    """Independent, sticky, antithetic, heavy-tailed, discrete, repeated and unmixed variables."""
    rng = np.random.default_rng(length)
    noise = rng.normal(size=(chains, length))
    chain = np.arange(chains)[:, None]
    columns = [signal.lfilter([1], [1, -rho], noise) for rho in (0, 0.5, 0.99, -0.6)]
    columns += [rng.standard_cauchy(noise.shape), rng.poisson(2, noise.shape), noise > 0.3]
    columns += [np.repeat(noise, 3, axis=1)[:, :length], noise + chain, noise * (1 + chain)]
    return np.stack(columns, axis=-1)


@pytest.mark.parametrize(("chains", "length"), [(4, 1000), (2, 333), (3, 12), (2, 20_010)])
def test_diagnostics_equal_arviz(chains, length):
    draws = awkward_draws(chains, length)
    before = draws.copy()
    bulk, tail, r_hat = screen(draws)
    axes = {"chain_axis": 0, "draw_axis": 1}
    assert bulk == pytest.approx(array_stats.ess(draws, **axes), rel=1e-8)
    assert tail == pytest.approx(array_stats.ess(draws, method="tail", prob=0.05, **axes), rel=1e-8)
    assert r_hat == pytest.approx(array_stats.rhat(draws, **axes), rel=1e-8)
    mean = array_stats.ess(draws, method="mean", **axes)
    assert effective_size(draws) == pytest.approx(mean, rel=1e-8)
    assert np.array_equal(draws, before)


def test_one_chain_is_judged_by_its_halves():
    noise = np.random.default_rng(0).normal(size=1000)
    draws = np.stack([noise, noise + np.linspace(0, 3, 1000)], axis=-1)[None]
    bulk, _, r_hat = screen(draws)
    assert bulk == pytest.approx(array_stats.ess(draws, chain_axis=0, draw_axis=1))
    assert r_hat[0] < 1.01 < 1.2 < r_hat[1]


@pytest.mark.parametrize("fault", ["constant", "nan", "inf", "short"])
def test_unusable_draws_never_look_precise(fault):
    draws = np.random.default_rng(0).normal(size=(4, 3 if fault == "short" else 500, 1))
    if fault == "constant":
        draws[:] = 0.1
    elif fault != "short":
        draws[1, 7] = float(fault)
    assert [figure[0] for figure in screen(draws)] == [0, 0, np.inf]
    assert effective_size(draws)[0] == 0


def test_chains_stuck_at_different_values_have_not_converged():
    bulk, _, r_hat = screen(np.repeat([0.1, 0.2, 0.3, 0.7], 500).reshape(4, 500, 1))
    assert bulk[0] < 10
    assert r_hat[0] == np.inf


@pytest.mark.parametrize(("scale", "origin"), [(1e-30, 0), (1e30, 0), (1, 1e9)])
def test_units_and_origin_change_nothing(scale, origin):
    draws = awkward_draws(4, 500)[..., :4]
    moved = draws * scale + origin
    assert effective_size(moved) == pytest.approx(effective_size(draws), rel=1e-5)
    assert np.array(screen(moved)) == pytest.approx(np.array(screen(draws)), rel=1e-4)


def test_normal_scores_use_mid_ranks():
    values = np.random.default_rng(0).poisson(3, (2, 50))
    expected = stats.norm.ppf((stats.rankdata(values, axis=1) - 3 / 8) / 50.25)
    assert normal_scores(values) == pytest.approx(expected)
