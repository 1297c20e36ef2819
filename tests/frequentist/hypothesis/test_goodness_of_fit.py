"""Chi-squared and Kolmogorov-Smirnov tests."""

import pickle
from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from reference import cases_of, load_case
from scipy import optimize, special, stats

import srai_ppl as sp

SIDES = ["two-sided", "less", "greater"]


@pytest.mark.parametrize("name", cases_of("chisq_gof"))
def test_chi_squared_matches_r(name):
    case, data = load_case(name)
    model, want = case["model"], case["expected"]
    law = stats.binom(model["size"], 1 / 3) if model["size"] else stats.poisson(want["parameter"])
    fitted, ends = model["n_estimated"], (model["first_cell"], model["last_cell"])
    for result in [
        sp.chi_squared_test(want["observed"], want["probabilities"], fitted=fitted),
        sp.chi_squared_test(data["count"], law, data.value, fitted=fitted),
        sp.chi_squared_test(data["count"], law, data.value, ends, fitted),
        sp.chi_squared_test(data["count"], law, data.value, range(ends[1] + 1), fitted),
    ]:
        assert result.table.observed.tolist() == want["observed"]
        assert result.df == want["df"]
        assert result.statistic == pytest.approx(want["statistic"], rel=1e-8)
        assert result.pvalue == pytest.approx(want["p_value"], rel=1e-6)


def test_last_cell_takes_the_whole_tail():
    result = sp.chi_squared_test([22, 31, 25, 14, 8], stats.poisson(1.5))
    found = [result.table.expected.iloc[-1], result.statistic, result.df, result.pvalue]
    assert found == pytest.approx([6.564245, 0.668320, 4, 0.955177], abs=1e-6)


@pytest.mark.parametrize("expected", [None, [1 / 3] * 3, [0.333] * 3, [20] * 3])
def test_equal_probabilities_however_written(expected):
    result = sp.chi_squared_test([18, 22, 20], expected)
    assert [result.statistic, result.df, result.pvalue] == pytest.approx([0.4, 2, 0.818731])


def test_counts_are_matched_by_label():
    counts = pd.Series([2] * 30 + [0] * 20 + [1] * 25 + [4] * 9).value_counts()
    in_order = sp.chi_squared_test([20, 25, 30, 0, 9], "poisson")
    assert sp.chi_squared_test(counts, "poisson").statistic == pytest.approx(in_order.statistic)
    named = sp.chi_squared_test({"b": 30, "a": 10}, {"a": 0.25, "b": 0.5, "c": 0.25})
    assert named.table.observed.tolist() == [10, 30, 0]
    numbered = sp.chi_squared_test({2: 30, 1: 10, 0: 20}, {0: 1 / 3, 1: 1 / 6, 2: 1 / 2})
    assert numbered.statistic == pytest.approx(0)


def test_a_die_needs_no_values_and_an_impossible_count_refutes():
    rolls = [10, 12, 9, 8, 11, 10]
    assert sp.chi_squared_test(rolls, stats.randint(1, 7)).statistic == pytest.approx(1)
    assert sp.chi_squared_test([3, 5, 1], [0.5, 0.5, 0]).pvalue == 0


@pytest.mark.parametrize(
    ("family", "law", "start"),
    [
        ("poisson", stats.poisson, [1.0]),
        ("negative_binomial", stats.nbinom, [1.0, 0.6]),
        ("binomial", lambda p: stats.binom(6, p), [0.1]),
        ("normal", stats.norm, [1.0, 1.0]),
        ("gamma", lambda shape, scale: stats.gamma(shape, 0, scale), [1.0, 1.0]),
    ],
)
def test_family_is_fitted_to_the_cells(family, law, start):
    counts, cuts = np.array([156, 63, 29, 14]), [0.5, 1.5, 2.5]

    def probabilities(parameters):
        return np.diff(law(*parameters).cdf(cuts), prepend=0, append=1)

    def cost(parameters):
        return -counts @ np.log(probabilities(parameters))

    best = optimize.minimize(cost, start, method="Nelder-Mead", options={"xatol": 1e-7}).x
    cells = cuts if family in ("normal", "gamma") else (0, 3)
    result = sp.chi_squared_test(counts, family, cells=cells, trials=6, simulate=False)
    np.testing.assert_allclose(result.table.expected, 262 * probabilities(best), rtol=1e-5)
    assert result.df == 3 - len(start)


def test_small_counts_get_the_exact_multinomial_null():
    p = np.array([0.7, 0.25, 0.05])
    tables = np.array([(a, b, 8 - a - b) for a in range(9) for b in range(9 - a)])
    statistics = ((tables - 8 * p) ** 2 / (8 * p)).sum(1)
    result = sp.chi_squared_test([4, 2, 2], p)
    exact = stats.multinomial(8, p).pmf(tables[statistics > result.statistic - 1e-9]).sum()
    assert result.pvalue == pytest.approx(exact, abs=4 * result.pvalue_se)


def test_refitted_null_matches_the_sum_over_all_tables():
    def fit(table):
        def cells(mean):
            return np.diff(special.pdtr([0, 1], mean), prepend=0, append=1)

        def cost(mean):
            return -special.xlogy(table, cells(mean)).sum()

        p = cells(optimize.minimize_scalar(cost, bounds=(0, 30), options={"xatol": 1e-9}).x)
        return p, ((table - 7 * p) ** 2 / np.maximum(7 * p, 1e-30)).sum()

    tables = np.array([(a, b, 7 - a - b) for a in range(8) for b in range(8 - a)])
    statistics = np.array([fit(table)[1] for table in tables])
    for table in ([4, 1, 2], [2, 3, 2]):
        p, observed = fit(np.array(table))
        exact = stats.multinomial(7, p).pmf(tables[statistics >= observed]).sum()
        result = sp.chi_squared_test(table, "poisson", cells=(0, 2))
        assert result.pvalue == pytest.approx(exact, abs=4 * result.pvalue_se)


@pytest.mark.parametrize(("n", "m"), [(1, 7), (40, 40), (333, 900)])
def test_untied_samples_match_scipy(n, m):
    x, y = np.linspace(0.2, 1.1, n) ** 2, np.random.default_rng(n).random(m)
    assert sp.ks_test(x, y).pvalue == pytest.approx(stats.ks_2samp(x, y).pvalue, rel=1e-9)


def test_one_sided_samples_stay_exact_where_path_counts_overflow():
    x, y = np.linspace(0.3, 1.3, 900), np.linspace(0.01, 1.01, 333)
    # So far out, no path crosses on both sides, and the two-sided p-value is twice either.
    both = stats.ks_2samp(x, y).pvalue
    assert sp.ks_test(x, y, alternative="less").pvalue == pytest.approx(both / 2, rel=1e-9, abs=0)
    assert sp.ks_test(np.arange(3000), np.arange(3000) + 1e4).pvalue == 0


def test_independence_matches_scipy():
    table = [[20, 30, 12], [25, 11, 19]]
    assert sp.chi_squared_test(table).pvalue == pytest.approx(stats.chi2_contingency(table).pvalue)
    # Of the 70 ways to deal these margins, 34 are as uneven.
    small = sp.chi_squared_test([[3, 1], [1, 3]])
    assert small.pvalue == pytest.approx(34 / 70, abs=4 * small.pvalue_se)


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize("name", cases_of("ks_test"))
def test_ks_matches_r(name, side):
    case, data = load_case(name)
    groups, want = case["model"]["groups"], case["expected"][side.replace("-", "_")]
    pair = [data.x[data.group == g] for g in groups] if groups else [data.x, stats.expon(0, 100)]
    result = sp.ks_test(*pair, alternative=side)
    assert [result.statistic, result.pvalue] == pytest.approx(
        [want["statistic"], want["p_value"]], rel=1e-8
    )


@pytest.mark.parametrize("name", cases_of("lilliefors"))
def test_fitted_normal_matches_lilliefors(name):
    case, data = load_case(name)
    result, want = sp.ks_test(data.x, "normal"), case["expected"]
    tolerance = case["tolerance"]["overrides"]["p_value_simulated"]["atol"]
    assert result.statistic == pytest.approx(want["statistic"], rel=1e-8)
    assert result.pvalue == pytest.approx(want["p_value_simulated"], abs=tolerance)


def test_ties_and_fitted_parameters_change_the_decision():
    tied = sp.ks_test([1, 2, 2, 3, 3, 3, 4, 4], [3, 4, 4, 4, 5, 5, 5, 5])
    assert [tied.statistic, tied.pvalue] == pytest.approx([0.625, 522 / 12870])
    fitted = sp.ks_test([0.2, 0.3, 0.5, 0.6, 0.8, 0.9, 1.1, 1.4, 1.9, 2.8, 4.6, 7.9], "normal")
    assert fitted.statistic == pytest.approx(0.256993, abs=1e-6)
    assert fitted.pvalue == pytest.approx(0.028, abs=4 * fitted.pvalue_se)


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize("n", [2, 7])
def test_tied_samples_match_every_split(side, n):
    pooled = np.random.default_rng(n).integers(0, 4, 11)

    def distance(chosen):
        x, y = pooled[list(chosen)], np.delete(pooled, chosen)
        gaps = np.array([np.mean(x <= value) - np.mean(y <= value) for value in range(4)])
        return {"greater": gaps, "less": -gaps, "two-sided": abs(gaps)}[side].max()

    splits = np.array([distance(chosen) for chosen in combinations(range(11), n)])
    result = sp.ks_test(pooled[:n], pooled[n:], alternative=side)
    assert result.pvalue == pytest.approx(np.mean(splits > splits[0] - 1e-12))


def test_two_values_reduce_to_counting():
    one = sp.ks_test([1] * 15 + [0] * 5, stats.bernoulli(0.5))
    assert one.statistic == pytest.approx(0.25)
    assert one.pvalue == pytest.approx(stats.binomtest(15, 20).pvalue, abs=4 * one.pvalue_se)
    two = sp.ks_test(np.arange(20_000) < 9000, np.arange(20_000) < 9200)
    exact = stats.fisher_exact([[9000, 11_000], [9200, 10_800]]).pvalue
    assert two.pvalue == pytest.approx(exact, abs=4 * two.pvalue_se)


FEW = {"resamples": 99}
UNDER_THE_NULL = {
    "pooled poisson": lambda rng: sp.chi_squared_test(np.bincount(rng.poisson(2, 150)), "poisson"),
    "binned normal": lambda rng: sp.chi_squared_test([1] * 150, "normal", rng.normal(size=150)),
    "thin cells": lambda rng: sp.chi_squared_test(
        rng.multinomial(30, [0.97, 0.02, 0.01]), [0.97, 0.02, 0.01], seed=rng, **FEW
    ),
    "given law": lambda rng: sp.ks_test(rng.normal(size=20), NORMAL),
    "fitted normal": lambda rng: sp.ks_test(rng.normal(5, 3, 30), "normal", resamples=9999),
    "large fitted": lambda rng: sp.ks_test(rng.exponential(3, 3000), "exponential", resamples=4999),
    "fitted gamma": lambda rng: sp.ks_test(rng.gamma(2, 3, 20), "gamma", seed=rng, **FEW),
    "discrete": lambda rng: sp.ks_test(rng.poisson(3, 60), POISSON, seed=rng, **FEW),
    "fitted discrete": lambda rng: sp.ks_test(rng.poisson(3, 60), "poisson", seed=rng, **FEW),
    "rounded": lambda rng: sp.ks_test(rng.normal(0, 2, 300).round(), "normal", seed=rng, **FEW),
    "tied samples": lambda rng: sp.ks_test(rng.poisson(4, 47), rng.poisson(4, 60)),
}
NORMAL, POISSON = stats.norm(), stats.poisson(3)


@pytest.mark.parametrize("name", UNDER_THE_NULL)
def test_level_is_held(name):
    rng = np.random.default_rng(3)
    pvalues = np.array([UNDER_THE_NULL[name](rng).pvalue for _ in range(400)])
    assert np.mean(pvalues <= 0.05) < 0.05 + 4 * np.sqrt(0.05 * 0.95 / 400)
    # A test that is valid only by never rejecting fails here.
    assert np.mean(pvalues <= 0.3) == pytest.approx(0.3, abs=4 * np.sqrt(0.3 * 0.7 / 400))


def test_few_counts_that_end_at_the_largest_value_seen_hold_the_level():
    rng = np.random.default_rng(8)
    tables = [np.bincount(rng.poisson(3, 8)) for _ in range(1000)]
    rate = np.mean(
        [sp.chi_squared_test(table, POISSON, seed=rng, **FEW).reject for table in tables]
    )
    assert rate < 0.05 + 4 * np.sqrt(0.05 * 0.95 / 1000)


@pytest.mark.parametrize(
    "make",
    [
        lambda: sp.chi_squared_test({"$a^^$": 3, "b": 9}),
        lambda: sp.ks_test([0.1, 0.5, 2.0], NORMAL),
        lambda: sp.binomial_test(3, 20, alternative="less"),
        lambda: sp.t_test([1, 4, 2]),
        lambda: sp.proportion_test([1, 6], 9),
    ],
)
def test_results_are_drawn_and_saved(make, tmp_path):
    result = pickle.loads(pickle.dumps(make()))
    figure = result.plot()
    figure.savefig(tmp_path / "test.png", dpi=30)
    plt.close(figure)
    result.idata.to_netcdf(tmp_path / "test.nc")
    assert len(figure.axes) == 2
    assert sp.load(tmp_path / "test.nc")["test"]["pvalue"] == result.pvalue


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: sp.chi_squared_test([22, 31, 25], POISSON.pmf([0, 1, 2])), "tail is missing"),
        (lambda: sp.chi_squared_test([5, 5], "poisson"), "degrees of freedom"),
        (lambda: sp.chi_squared_test([5, 5, 5], "binomial"), "trials"),
        (lambda: sp.chi_squared_test([5, 5, 5], POISSON, [-1, 0, 1]), "possible"),
        (lambda: sp.chi_squared_test([5, 5, 5], NORMAL), "edges"),
        (lambda: sp.chi_squared_test([0, 0]), "all zero"),
        (lambda: sp.ks_test([1, 2, 3], stats.norm), "frozen"),
        (lambda: sp.ks_test([1, 2, 3], stats.norm(0, -1)), "valid"),
        (lambda: sp.ks_test([0, 2, 3], "lognormal"), "row 1"),
        (lambda: sp.ks_test([2, 2, 2], "normal"), "constant"),
    ],
)
def test_bad_input_is_named(call, words):
    with pytest.raises((sp.DataError, sp.ModelError), match=words):
        call()


def test_totals_do_not_pass_for_categories():
    table = pd.crosstab(np.arange(60) % 3, np.arange(60) < 25, margins=True)
    for counts in (table, table.iloc[:-1], table.iloc[:, :-1], table["All"]):
        with pytest.raises(sp.DataError, match="has a total, 'All'"):
            sp.chi_squared_test(counts)
    assert "If they are totals" in str(sp.chi_squared_test(table.to_numpy()))
    assert sp.chi_squared_test({"none": 20, "some": 30, "all": 10}).df == 2


@pytest.mark.parametrize("first", [[4, 6, 8], ["a", "b", "c"]])
def test_two_raw_columns_are_pointed_to_crosstab(first):
    with pytest.raises(sp.DataError, match="crosstab"):
        sp.chi_squared_test(pd.Series(first * 4), pd.Series([3, 4] * 6))
    with pytest.raises(sp.DataError, match=r"^expected must sum"):
        sp.chi_squared_test([4, 6, 8], [3, 4, 5])


def test_a_two_by_two_table_has_no_continuity_correction():
    table = [[12, 7], [6, 15]]
    plain = stats.chi2_contingency(table, correction=False)
    assert sp.chi_squared_test(table).pvalue == pytest.approx(plain.pvalue)
