"""The verdict's false alarms and power, on draws whose truth is known."""

import numpy as np
import pytest
from known_laws import RIGHT, SHAPE, chains
from scipy import stats

import srai_ppl as sp
from srai_ppl.results.tree import dataset, tree


def row(draws, reference, **options):
    return sp.compare(None, {"mine": draws}, reference, **options).table.loc["mine"]


@pytest.mark.parametrize("law", RIGHT)
@pytest.mark.slow
def test_a_right_sampler_is_almost_never_called_different(law):
    """A slice of benchmarks/verdict_calibration.py."""
    for variables, seeds in [(5, 40), (400, 1)]:
        rngs = map(np.random.default_rng, range(seeds))
        verdicts = [row(*RIGHT[law](rng, variables))["verdict"] for rng in rngs]
        assert "differs" not in verdicts
        assert variables > 5 or verdicts.count("agrees") >= 0.95 * seeds


@pytest.mark.parametrize(("shift", "scale"), [(0.3, 1), (0, 0.7)], ids=["shifted", "narrowed"])
def test_a_shift_or_a_narrowing_in_one_variable_is_always_caught(shift, scale):
    for rng in map(np.random.default_rng, range(40)):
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


@pytest.mark.parametrize("weak_side", ["method", "reference", "both"])
def test_only_a_gross_error_differs_where_chains_have_not_converged(weak_side):
    rng = np.random.default_rng(0)
    reference = chains(rng, 0 if weak_side == "method" else 0.98, 1)
    draws = chains(rng, 0 if weak_side == "reference" else 0.98, 1)
    spoilt = {"right": draws, "near": draws + 0.3, "far": draws + 9, "wide": 20 * draws}
    table = sp.compare(None, {k: {"x": v} for k, v in spoilt.items()}, {"x": reference}).table
    assert list(table["verdict"]) == ["inconclusive"] * 2 + ["differs"] * 2
    assert "sd too high" in table.loc["far", "message"]
    assert "converged" in table.loc["far", "message"]


@pytest.mark.parametrize("rho", [0.99, 0.999])
def test_a_weak_reference_accuses_no_right_sampler(rho):
    for rng in map(np.random.default_rng, range(10)):
        found = row({"x": chains(rng, 0, 20)}, {"x": chains(rng, rho, 20)})
        assert found["verdict"] == "inconclusive"
