"""Directions are averaged, and compared, round the circle."""

import numpy as np
import pytest

import srai_ppl as sp


@pytest.fixture(scope="module")
def turns():
    """Each heading is the one before and a small turn, and those before lie on both sides of π."""
    rng = np.random.default_rng(0)
    before, x = np.tile([3.0, -3.0], 20), np.linspace(-1, 1, 40)
    y = np.angle(np.exp(1j * (before + 0.2 * x + 0.05 * rng.normal(size=40))))
    data = {"before": before, "x": x, "y": y}
    return sp.estimate(sp.Regression("y ~ x + offset(before)", data, "von_mises"))


def test_the_mean_is_circular(turns):
    row = sp.means(turns).table.iloc[0]
    assert abs(row["estimate"]) == pytest.approx(np.pi, abs=0.03)
    assert row["se"] == pytest.approx(turns.table.loc["Intercept", "se"], rel=0.02)


def test_a_change_across_pi_is_the_small_one(turns):
    slope = turns.table.loc["x", "estimate"]
    assert sp.effects(turns, "x").table["estimate"].item() == pytest.approx(slope)
    assert sp.effects(turns, "x", [-1, 1]).table["estimate"].item() == pytest.approx(2 * slope)


def test_directions_have_no_ratio(turns):
    with pytest.raises(sp.ModelError, match="no ratio"):
        sp.effects(turns, "x", ratio=True)


def test_a_direction_that_winds_round_is_refused_until_an_offset_unwinds_it():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 80)
    data = {"x": x, "y": np.angle(np.exp(1j * (3 * x + 0.3 * rng.normal(size=80))))}
    with pytest.raises(sp.ModelError, match="winds round"):
        sp.estimate(sp.Regression("y ~ x", data, "von_mises"))
    rest = sp.estimate(sp.Regression("y ~ x + offset(2.8 * x)", data, "von_mises")).table.loc["x"]
    assert rest["lower"] < 0.2 < rest["upper"] < 0.3
