"""Default intervals hold the truth: a slice of benchmarks/interval_coverage.py, and quantiles."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import srai_ppl as sp

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "interval_coverage.py"))


def assert_covers(shares, runs):
    """No interval falls short of 95% by more than chance allows."""
    assert np.all(np.asarray(shares) >= stats.binom.ppf(1e-3, runs, 0.95) / runs)


@pytest.mark.parametrize(
    "name",
    [
        "estimate: survey weights, gaussian",
        "estimate: clusters, gaussian",
        "bootstrap: gaussian, pairs",
    ],
)
@pytest.mark.slow
def test_intervals_cover_with_a_skewed_predictor_and_unequal_spread(name):
    study = BENCHMARK["studies"]()[name]._replace(runs=120)
    assert_covers(BENCHMARK["coverage"](study, unequal=True), study.runs)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gaussian, 8 groups", "poisson, 10 groups"])
def test_intervals_cover_with_few_groups(name):
    study = BENCHMARK["studies"]()[f"estimate: group effects, {name}"]._replace(runs=150)
    assert_covers(BENCHMARK["coverage"](study), study.runs)


@pytest.mark.parametrize("n", [60, 500, 2000])
def test_a_quantile_s_slope_is_covered_when_the_spread_is_not_linear_in_x(n):
    rng, runs, held = np.random.default_rng(1), 100, []
    for _ in range(runs):
        x, e = rng.normal(size=(2, n))
        model = sp.Regression("y ~ x", {"x": x, "y": x + (0.3 + np.abs(x)) * e})
        slopes = sp.estimate(model, quantile=[0.1, 0.5, 0.75]).table.xs("x", level="term")
        held.append((slopes["lower"] < 1) & (slopes["upper"] > 1))
    assert_covers(np.mean(held, axis=0), runs)


def test_a_default_survey_interval_is_that_of_the_jackknife_by_refitting():
    rng, n = np.random.default_rng(1), 25
    data = pd.DataFrame(rng.lognormal(size=(n, 3)), columns=["x", "y", "w"])

    def slope(rows, **options):
        model = sp.Regression("y ~ x", rows, survey_weights="w")
        return sp.estimate(model, **options).table.loc["x"]

    whole, plain = slope(data), slope(data, cov="survey")
    shifts = np.array([slope(data.drop(i))["estimate"] for i in range(n)]) - whole["estimate"]
    squares = shifts @ shifts
    df = 2 / (np.sum(shifts**4) / squares**2 - (n - 3) / (n * (n - 1)))
    margin = stats.t.ppf(0.975, df) * np.sqrt(squares * (n - 1) / n)
    assert whole["upper"] - whole["estimate"] == pytest.approx(margin)
    assert plain["upper"] - plain["estimate"] == pytest.approx(stats.t.ppf(0.975, 23) * whole["se"])


def test_a_parametric_interval_covers_a_statistic_that_the_fit_does_not_reproduce():
    study = BENCHMARK["studies"]()["bootstrap: median, parametric normal"]._replace(runs=100)
    assert_covers(BENCHMARK["coverage"](study), study.runs)
