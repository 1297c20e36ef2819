import subprocess
import sys

import arviz_stats
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import signal, stats

import srai_ppl as sp
from srai_ppl.results.tree import dataset, tree


@pytest.fixture(scope="module")
def fit():
    rng = np.random.default_rng(1)
    arrays = {
        "mu": signal.lfilter([1], [1, -0.7], rng.normal(size=(4, 1000))),
        "beta": rng.normal([0, 1], 0.5, (4, 1000, 2)),
        "g_effect": rng.gamma(2, size=(4, 1000, 3, 2)),
    }
    coords = {"term": ["Intercept", "x"], "g": ["a", "b", "c"], "g_term": ["Intercept", "x"]}
    dims = {"beta": ["term"], "g_effect": ["g", "g_term"]}
    return tree({"posterior": dataset(arrays, dims, coords)})


@pytest.mark.parametrize("interval", ["eti", "hdi"])
def test_every_figure_equals_arviz(fit, interval):
    ours = sp.summary(fit, prob=0.9, interval=interval)
    theirs = arviz_stats.summary(fit, ci_prob=0.9, ci_kind=interval, round_to="none")
    theirs = theirs.rename(columns={f"{interval}90_lb": "lower", f"{interval}90_ub": "upper"})
    assert " ".join(ours) == "mean sd lower upper mcse_mean ess_bulk ess_tail r_hat"
    assert list(ours.index) == list(theirs.index)
    assert ours.to_numpy() == pytest.approx(theirs[list(ours)].to_numpy(float), rel=1e-8)
    assert ours.attrs == {"interval": interval, "prob": 0.9}
    assert f"90% {interval}" in str(ours)


@pytest.mark.parametrize(
    ("var_names", "rows"),
    [
        ("beta", ["beta[Intercept]", "beta[x]"]),
        (["beta[x]", "mu", "beta"], ["beta[x]", "mu", "beta[Intercept]"]),
        (["g_effect[b,x]", "g_effect[a, x]"], ["g_effect[b, x]", "g_effect[a, x]"]),
        (["~g_effect", "~beta[Intercept]"], ["mu", "beta[x]"]),
    ],
)
def test_var_names_choose_variables_and_elements(fit, var_names, rows):
    pd.testing.assert_frame_equal(sp.summary(fit, var_names), sp.summary(fit).loc[rows])


def test_transform_acts_on_draws_and_leaves_the_fit_alone(fit):
    before = fit.copy(deep=True)
    ratio = sp.summary(fit, "beta[x]", transform=np.exp).iloc[0]
    assert abs(ratio["mean"] - np.exp(1 + 0.5**2 / 2)) < 4 * ratio["mcse_mean"]

    def sort_in_place(draws):
        draws["beta"].values.sort(axis=-1)
        return {"gap": np.ptp(draws["beta"].values, axis=-1), "mu": draws["mu"]}

    assert list(sp.summary(fit, transform=sort_in_place).index) == ["gap", "mu"]
    assert fit.identical(before)


def test_order_of_dimensions_changes_nothing(fit):
    turned = fit["posterior"].to_dataset().transpose("draw", ..., "chain")
    pd.testing.assert_frame_equal(sp.summary(turned), sp.summary(fit))


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_median_and_mode_match_closed_forms(scale):
    levels = np.random.default_rng(0).permutation(np.arange(0.5, 4000) / 4000).reshape(4, -1)
    draws = {"p": scale * stats.beta.ppf(levels, 3, 10), "k": stats.poisson.ppf(levels, 3.5)}
    median, mode = (sp.summary(draws, point=point)[point] for point in ("median", "mode"))
    assert median["p"] / scale == pytest.approx(stats.beta.median(3, 10), rel=1e-4)
    assert mode["p"] / scale == pytest.approx(2 / 11, rel=0.05)
    assert mode["k"] == 3


def test_a_constant_chain_is_flagged_and_not_precise():
    with pytest.warns(sp.ConvergenceWarning, match="x are constant"):
        row = sp.summary({"x": np.full((4, 500), 3.0)}).loc["x"]
    assert (row["ess_bulk"], row["r_hat"], row["note"]) == (0, np.inf, "constant")
    assert np.isnan(row["mcse_mean"])


@pytest.mark.filterwarnings("error")
def test_a_fixed_element_among_moving_ones_has_no_diagnostics():
    draws = np.random.default_rng(0).uniform(size=(4, 500, 2))
    draws[..., 0] = 1 + 2e-16 * (draws[..., 0] > 0.5)
    table = sp.summary({"corr": draws})
    assert list(table["note"]) == ["constant", ""]
    assert list(table["r_hat"].isna()) == [True, False]


def test_other_groups_of_draws(fit):
    prior = xr.DataTree.from_dict(
        {"prior_predictive": fit["posterior"] + 9, "prior": fit["posterior"]}
    )
    assert sp.summary(prior).equals(sp.summary(fit))
    assert sp.summary(prior, group="prior_predictive").loc["mu", "mean"] > 8


def test_a_result_without_a_posterior_gives_its_own_table():
    result = sp.estimate(sp.Regression("y ~ x", {"x": [1, 2, 3, 4], "y": [1.2, 1.9, 3.4, 3.8]}))
    assert sp.summary(result).equals(result.table)
    assert sp.summary(result, "beta").equals(result.table)
    ratio = np.exp(result.table.loc[["x"], ["estimate", "lower", "upper"]])
    assert sp.summary(result, "beta[x]", np.exp).equals(ratio)
    assert sp.summary(result, "x", np.exp).equals(ratio)
    with pytest.raises(sp.ModelError, match="intervals are fixed"):
        sp.summary(sp.t_test([1, 2, 4]), prob=0.5)


def test_an_estimate_is_summarised_at_any_level():
    model = sp.Regression("y ~ x", {"x": [1, 2, 3, 4], "y": [1.2, 1.9, 3.4, 3.8]})
    assert sp.summary(sp.estimate(model), prob=0.5).equals(sp.estimate(model, prob=0.5).table)


def test_a_saved_result_gives_its_table_and_not_its_reference_draws(tmp_path):
    def again(result):
        return sp.load(sp.save(result, tmp_path / "result.nc"))

    estimate = sp.estimate(sp.Regression("y ~ x", {"x": [1, 2, 3, 4], "y": [1.2, 1.9, 3.4, 3.8]}))
    test, plan = sp.t_test([1, 2, 4]), sp.power("t", 0.5, [5, 10])
    for result in (estimate, test, plan, sp.chi_squared_test([[3, 9], [8, 4]])):
        ours, theirs = sp.summary(again(result)), sp.summary(result)
        assert ours.to_dict("list") == theirs.to_dict("list")
    assert list(sp.summary(again(estimate), "beta[x]").index) == ["x"]
    assert "r_hat" in sp.summary(again(test), group="null_distribution")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"var_names": "x"}, r"Did you mean 'beta\[x\]'"),
        ({"prob": 95}, "prob must"),
        ({"prob": 0}, "prob must"),
        ({"interval": "bca"}, "'eti', 'hdi'"),
        ({"point": "map"}, "'median'"),
        ({"group": "prior"}, "'posterior'"),
        ({"transform": lambda draws: draws.mean()}, "keep the dimensions"),
    ],
)
def test_bad_arguments_are_named(fit, options, message):
    with pytest.raises(sp.ModelError, match=message):
        sp.summary(fit, **options)


def test_a_summary_imports_nothing_slow():
    code = (
        "import sys, numpy, srai_ppl;"
        "srai_ppl.summary({'x': numpy.arange(40.0).reshape(2, 20)});"
        "print(*{'arviz', 'arviz_stats', 'scipy.stats', 'matplotlib', 'pymc'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_stacked_draws_are_refused_and_not_taken_for_one_draw(fit):
    with pytest.raises(sp.DataError, match="combined=False"):
        sp.summary(fit["posterior"].to_dataset().stack(sample=["chain", "draw"]))


def test_an_estimates_interval_passes_only_through_a_monotone_transform():
    table = {"x": [-2, -1, 0, 1, 2], "y": [9, 11, 10, 12, 9]}
    result = sp.estimate(sp.Regression("y ~ x", table), seed=1)
    squares = sp.summary(result, "~x", np.square)
    np.testing.assert_allclose(squares, result.table.loc[["Intercept"], squares.columns] ** 2)
    with pytest.raises(sp.ModelError, match="turns within the interval of x"):
        sp.summary(result, transform=np.square)
    assert sp.summary(result, "beta[x]", np.square, group="sampling")["lower"].item() < 0.01
