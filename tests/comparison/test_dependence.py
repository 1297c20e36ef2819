"""Draws whose marginals are right, and whose joint distribution may not be."""

import numpy as np
import pymc as pm
import pytest
from known_laws import SHAPE, chains, correlated, off_by

import srai_ppl as sp
from srai_ppl.comparison import dependence


def compared(draws, reference, model=None, **options):
    return sp.compare(model, {"mine": draws}, reference, **options)


def as_pair(draws):
    return {"a": draws[..., 0], "b": draws[..., 1]}


def stale_gibbs(rng, length):
    """Each of a and b is drawn given the other's old value, where their correlation is 0.9."""
    draws = rng.normal(size=(4, length, 2))
    for step in range(1, length):
        draws[:, step] = 0.9 * draws[:, step - 1, ::-1] + np.sqrt(0.19) * draws[:, step]
    return as_pair(draws)


@pytest.mark.parametrize("length", [500, 4000], ids=["unconverged", "converged"])
def test_a_sweep_on_stale_values_differs_and_the_pair_is_named(length):
    rng = np.random.default_rng(0)
    result = compared(stale_gibbs(rng, length), as_pair(correlated(chains(rng), 0.9)))
    row = result.table.loc["mine"]
    assert (row["verdict"], row["worst_pair"]) == ("differs", "a & b")
    assert row["correlation_error"] == pytest.approx(-0.9, abs=4 * np.sqrt(10 / (4 * length)))
    assert result.sentence.endswith("most in the pair a & b.")
    assert "a & b" in str(result)


@pytest.mark.parametrize(("found", "truth"), [(0.1, -0.1), (0.7, 0.9), (-0.5, 0.5), (0.99, 0.999)])
def test_a_wrong_correlation_is_always_caught(found, truth):
    for rng in map(np.random.default_rng, range(10)):
        row = compared(*off_by(found, truth)(rng, 5)).table.loc["mine"]
        assert (row["verdict"], row["worst_pair"]) == ("differs", "x[0] & x[1]")


def test_one_wrong_pair_is_found_across_tiles(monkeypatch):
    monkeypatch.setattr(dependence, "TILE", 128)
    draws, reference = off_by(0.2, 0)(np.random.default_rng(0), 400)
    draws["x"][..., [1, 321]] = draws["x"][..., [321, 1]]
    row = compared(draws, reference).table.loc["mine"]
    assert (row["verdict"], row["worst_pair"]) == ("differs", "x[0] & x[321]")


def test_a_lost_funnel_differs_though_nothing_is_correlated():
    u, z, other, own_u, own_z = np.random.default_rng(0).normal(size=(5, *SHAPE))
    result = compared({"u": other, "x": np.exp(own_u) * own_z}, {"u": u, "x": np.exp(u) * z})
    assert "u and the spread of x" in result.table.loc["mine", "message"]


def test_a_wrong_marginal_is_not_also_called_a_wrong_dependence():
    draws, reference = off_by(0.95, 0.95)(np.random.default_rng(0), 2)
    row = compared({"x": draws["x"] + [3, 0]}, reference).rows["mine"]
    assert (row.verdict, row.culprit, row.pair.differs) == ("differs", "x[0]", False)


def test_copies_and_functions_of_a_variable_agree():
    def tied(x):
        return {"x": x, "copy": x, "exp": np.exp(x), "square": x**2, "sign": x > 0}

    draws, reference = np.random.default_rng(0).normal(size=(2, *SHAPE))
    assert compared(tied(draws), tied(reference)).table["verdict"].item() == "agrees"


def test_the_log_density_sees_what_no_variable_or_pair_shows():
    """On a sphere in 100 dimensions, every few coordinates are very nearly standard normal."""
    model = sp.Conjugate(np.zeros(100), "normal", groups=range(100), sigma=1.0, prior="flat")
    right, wrong = np.random.default_rng(0).normal(size=(2, *SHAPE, 100))
    wrong *= np.sqrt(100 / (wrong**2).sum(axis=2, keepdims=True))
    wrong *= 1 + 0.02 * right[..., :1]
    result = sp.compare(model, {"right": {"mu": right}, "sphere": {"mu": wrong}}, seed=1)
    assert list(result.table["verdict"]) == ["agrees", "differs"]
    assert result.sentence.endswith("most in the log density.")
    assert "too narrow" in result.table.loc["sphere", "message"]
    chosen = compared({"mu": wrong}, "exact", model, var_names="mu[0]", seed=1)
    assert chosen.table["verdict"].item() == "agrees"


def test_finished_draws_get_a_pymc_models_deterministics_and_log_density():
    with pm.Model() as model:
        a = pm.Normal("a")
        pm.Deterministic("gap", a - pm.Normal("b", 0.9 * a, np.sqrt(0.19)))
    rng = np.random.default_rng(0)
    right, reference, wrong = (as_pair(correlated(chains(rng), r)) for r in (0.9, 0.9, -0.9))
    methods = {"right": right, "wrong sign": wrong, "part": {"a": right["a"]}}
    result = sp.compare(model, methods, reference)
    assert list(result.table["verdict"]) == ["agrees", "differs", "agrees"]
    assert np.allclose(result.fits["right"]["posterior"]["gap"], right["a"] - right["b"])
    ratio = result.errors.loc[("wrong sign", "gap"), "sd_ratio"]
    assert ratio == pytest.approx(np.sqrt(3.8 / 0.2), rel=4 / np.sqrt(4000))
    assert result.table.loc["wrong sign", "log_density_error"] < -5
    assert np.isnan(result.table.loc["part", "log_density_error"])


def test_draws_that_index_beyond_an_array_fail_and_the_others_go_on():
    with pm.Model() as model:
        pm.Normal("x", pm.math.constant([0.0, 1.0])[pm.Bernoulli("z", 0.5)])
    rng = np.random.default_rng(0)
    right, reference = (
        {"z": z, "x": z + rng.normal(size=SHAPE)} for z in rng.integers(2, size=(2, *SHAPE))
    )
    methods = {"right": right, "from one": right | {"z": right["z"] + 1}}
    table = sp.compare(model, methods, reference).table
    assert list(table["verdict"]) == ["agrees", "failed"]
    assert abs(table.loc["right", "log_density_error"]) < 4 * np.sqrt(2 / 4000)
    assert "index" in table.loc["from one", "message"]
