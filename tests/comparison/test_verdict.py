"""The verdict's false alarms and power, on draws whose truth is known."""

import numpy as np
import pytest
from scipy import signal, special, stats

import srai_ppl as sp
from srai_ppl.results.tree import dataset, tree

SHAPE = (4, 1000)


def chains(rng, rho=0.0, count=3, shape=SHAPE):
    """Stationary standard normal chains with lag-one correlation `rho`."""
    noise = rng.normal(size=(*shape, count))
    noise[:, 1:] *= np.sqrt(1 - rho**2)
    return signal.lfilter([1], [1, -rho], noise, axis=1)


def awkward(normal):
    """A normal, a Cauchy, a skewed, a count and a rare binary variable."""
    level = special.ndtr(normal)
    return {
        "normal": normal[..., 0],
        "cauchy": np.tan(np.pi * (level[..., 1] - 0.5)),
        "skewed": np.exp(2 * normal[..., 2]),
        "count": np.floor(-2 * np.log(level[..., 3])).astype(int),
        "rare": level[..., 4] < 0.01,
    }


def row(draws, reference, **options):
    return sp.compare(None, {"mine": draws}, reference, **options).table.loc["mine"]


def rejecting(rng, normal, rate):
    """Chains that repeat their last value at this rate, as Metropolis does."""
    moves = np.where(rng.random(normal.shape[:2]) < rate, 0, np.arange(normal.shape[1]))
    return np.take_along_axis(normal, np.maximum.accumulate(moves, axis=1)[..., None], axis=1)


@pytest.mark.parametrize(
    "sampler",
    [
        lambda rng: chains(rng, 0, 5),
        lambda rng: chains(rng, 0.65, 5),
        lambda rng: rejecting(rng, chains(rng, 0, 5), 0.6),
    ],
    ids=["independent", "autocorrelated", "rejecting"],
)
def test_a_correct_sampler_is_almost_never_called_different(sampler):
    verdicts = []
    for rng in map(np.random.default_rng, range(200)):
        verdicts.append(row(awkward(sampler(rng)), awkward(chains(rng, 0.3, 5)))["verdict"])
    assert verdicts.count("differs") <= 2
    assert verdicts.count("agrees") >= 190


@pytest.mark.parametrize(("shift", "scale"), [(0.3, 1), (0, 0.7)], ids=["shifted", "narrowed"])
def test_a_shift_or_a_narrowing_in_one_variable_is_always_caught(shift, scale):
    for rng in map(np.random.default_rng, range(200)):
        draws = chains(rng)
        draws[..., 1] = shift + scale * draws[..., 1]
        found = row({"x": draws}, {"x": chains(rng, 0.3)})
        assert (found["verdict"], found["worst"]) == ("differs", "x[1]")


def test_one_wrong_variable_is_found_among_hundreds():
    rng = np.random.default_rng(0)
    draws = chains(rng, 0.3, 400)
    draws[..., 123] -= 0.3
    result = sp.compare(None, {"mine": {"x": draws}}, {"x": chains(rng, 0, 400)})
    assert list(result.errors.query("fault != ''").index) == [("mine", "x[123]")]
    assert result.errors.loc[("mine", "x[123]"), "mean_error"] == pytest.approx(-0.3, abs=0.11)


def test_a_missing_tail_is_caught():
    rng = np.random.default_rng(0)
    cut = stats.truncnorm.rvs(-np.inf, 1.8, size=SHAPE, random_state=rng)
    result = sp.compare(None, {"mine": {"x": cut}}, {"x": rng.normal(size=SHAPE)})
    assert result.errors["fault"].item() == "upper tail"


def test_a_wrong_probability_is_caught():
    rng = np.random.default_rng(0)
    assert (
        row({"z": rng.random(SHAPE) < 0.4}, {"z": rng.random(SHAPE) < 0.5})["verdict"] == "differs"
    )


def test_a_real_difference_too_small_to_matter_agrees():
    rng = np.random.default_rng(0)
    draws, reference = rng.normal(size=(2, 4, 50_000))
    result = sp.compare(None, {"mine": {"x": draws + 0.04}}, {"x": reference})
    assert result.errors["z"].item() > 8
    assert list(result.table.loc["mine", ["verdict", "detectable"]]) == ["agrees", 0.1]


def test_agreement_says_what_it_would_have_seen():
    draws, reference = np.random.default_rng(0).normal(size=(2, 4, 250, 50))
    found = row({"x": draws}, {"x": reference})
    assert found["verdict"] == "agrees"
    assert stats.norm.isf(0.001 / (8 * 50)) * np.sqrt(2 / 1000) <= found["detectable"] < 0.3


def test_resampled_draws_too_few_to_show_a_shift_are_inconclusive():
    fits = [
        tree({"posterior": dataset({"x": draws})}, {"weights_ess": 500})
        for draws in np.random.default_rng(0).normal(size=(2, *SHAPE, 50))
    ]
    found = row(*fits)
    assert 400 < found["ess_bulk"] < 500
    assert found["verdict"] == "inconclusive"
    assert "unseen" in found["message"]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda x: x + np.arange(4)[:, None], "R-hat"),
        (lambda x: x[:, :60], "effective draws"),
        (lambda x: x * 0 + 3, "constant"),
        (lambda x: np.where(x > 3, np.nan, x), "finite"),
    ],
)
def test_unconverged_draws_on_either_side_are_inconclusive(spoil, message):
    x, y, other_x, other_y = np.random.default_rng(0).normal(size=(4, *SHAPE))
    good = {"x": other_x, "y": other_y}
    bad = {"x": spoil(x), "y": y[:, : spoil(x).shape[1]]}
    for result in (sp.compare(None, {"a": good, "b": bad}, name) for name in "ab"):
        assert result.table.loc["b", "verdict"] == "inconclusive"
        assert message in result.table.loc["b", "message"]
    assert result.table.loc["a", "verdict"] == "inconclusive"


def test_two_stuck_chains_do_not_agree():
    assert row({"x": np.full(SHAPE, 3.0)}, {"x": np.full(SHAPE, 3.0)})["verdict"] == "inconclusive"


def test_what_the_model_fixes_is_left_out():
    draws, reference = np.random.default_rng(0).normal(size=(2, *SHAPE, 2))
    reference[..., 0] = 1
    draws[..., 0] = 1 + 2e-16 * (draws[..., 0] > 0)
    table = sp.compare(None, {"a": {"corr": draws}, "b": {"corr": reference}}, "b").table
    assert list(table["verdict"]) == ["agrees", "agrees"]
    assert table["ess_bulk"].min() > 3000


@pytest.mark.parametrize(("scale", "origin"), [(1e-20, 0), (1e20, 0), (1, 1e9)])
def test_units_change_no_verdict(scale, origin):
    x, y, reference = np.random.default_rng(0).normal(size=(3, *SHAPE)) * scale + origin
    result = sp.compare(None, {"a": {"x": x}, "b": {"x": y + scale / 2}}, {"x": reference})
    assert list(result.table["verdict"]) == ["agrees", "differs"]
    assert result.table.loc["b", "mean_error"] == pytest.approx(0.5, abs=0.09)
