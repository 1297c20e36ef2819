"""The bootstrap of samples and tables, against closed forms, SciPy and R."""

import itertools
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
import polars as pl
import pytest
from reference import cases_of, load_case
from scipy import stats

import srai_ppl as sp
from srai_ppl.execution.progress import Progress
from srai_ppl.frequentist.bootstrap.counts import (
    GENERATORS,
    STEPS,
    _fill,
    resampled_moments,
    resampled_sums,
)
from srai_ppl.results.bootstrap_summary import INTERVALS, acceleration

SKEWED = np.random.default_rng(0).exponential(size=40)
PAIRED = np.column_stack([SKEWED, SKEWED + np.random.default_rng(1).normal(size=40)])
FUNCTIONS = {
    "mean": np.mean,
    "median": np.median,
    "variance": lambda x, axis: np.var(x, axis, ddof=1),
    "sd": lambda x: x.std(ddof=1),
    "correlation": lambda rows: np.corrcoef(rows.T)[0, 1],
    "slope": lambda rows: np.polyfit(*rows.T, 1)[0],
}


def draws(result, group="bootstrap"):
    return next(iter(result[group].data_vars.values())).values[0]


def row(result, **options):
    return sp.summary(result, **options).iloc[0]


def slope_error(rows):
    x, y = (rows - rows.mean(axis=0)).T
    return np.sqrt(np.sum((x * (y - x * (x @ y) / (x @ x))) ** 2)) / (x @ x)


def correlation_error(rows):
    x, y = (rows - rows.mean(axis=0)).T
    return (1 - (x @ y) ** 2 / (x @ x) / (y @ y)) / np.sqrt(len(x))


@pytest.mark.parametrize("name", cases_of("bootstrap"))
def test_every_interval_agrees_with_r(name):
    case, data = load_case(name)
    statistic, expected, tolerance = case["model"]["statistic"], case["expected"], case["tolerance"]
    se = {"slope": slope_error, "correlation": correlation_error}.get(statistic)
    columns = {"mean": ["hours"], "slope": ["speed", "dist"], "correlation": ["LSAT", "GPA"]}
    result = sp.bootstrap(data[columns[statistic]].to_numpy(), statistic, 20_000, se=se, seed=1)
    assert row(result)["estimate"] == pytest.approx(expected["estimate"], rel=1e-9)
    assert acceleration(result)[0] == pytest.approx(expected["acceleration"], rel=1e-9)
    kinds = set(INTERVALS) - {"widened-bca"}
    got = {kind: row(result, interval=kind)[["lower", "upper"]] for kind in kinds}
    for key, value in (got | dict(row(result)[["bias", "se"]])).items():
        allowed = tolerance["z"] * np.array(tolerance["mcse"][key]) * np.sqrt(1 + 200_000 / 20_000)
        assert np.all(np.abs(value - np.array(expected[key])) <= allowed), key


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_named_statistic_equals_its_definition(name):
    data = PAIRED if name in ("correlation", "slope") else SKEWED
    named = sp.bootstrap(data, name, 4000, seed=1)
    plain = sp.bootstrap(data, FUNCTIONS[name], 4000, seed=2)
    assert row(named)["estimate"] == pytest.approx(row(plain)["estimate"], rel=1e-12)
    jackknives = [np.sort(draws(result, "jackknife")) for result in (named, plain)]
    np.testing.assert_allclose(*jackknives, rtol=1e-11)
    assert stats.ks_2samp(draws(named), draws(plain)).pvalue > 1e-4


@pytest.mark.parametrize("units", [3, 1024, 9500])
@pytest.mark.parametrize("counted", [True, False])
def test_units_are_drawn_as_a_multinomial(units, counted):
    rng, count = np.random.default_rng(units), 4000
    x = rng.normal(size=units)
    x[-1] += np.sqrt(units)  # the last, short block must get its share
    if counted:
        features = np.column_stack([x, np.ones(units)])
        sums, sizes = resampled_sums(rng, count, units, lambda a, b: features[a:b], Progress()).T
    else:
        sums = resampled_moments(rng, count, x)[:, 0]
        sizes = resampled_moments(rng, count, np.sign(x))[:, 1]
    assert np.all(sizes == units)
    z = (sums - x.sum()) / (x.std() * np.sqrt(units))
    assert abs(z.mean()) < 4 / np.sqrt(count)
    assert abs((z**2).mean() - 1) < 4 * stats.sem(z**2)
    assert abs(z[1:] @ z[:-1]) < 4 * np.sqrt(count)


@pytest.mark.parametrize("units", [7, 1000, 1024, 1500])
def test_every_unit_is_drawn_equally_often(units):
    identity, rng = np.eye(units), np.random.default_rng(units)
    counts = resampled_sums(rng, 300, units, lambda a, b: identity[a:b], Progress())
    assert stats.chisquare(counts.sum(axis=0)).pvalue > 1e-4
    # Draws that came in pairs would make counts vary more than a multinomial's.
    spreads = counts.var(axis=1)
    assert abs(spreads.mean() - (1 - 1 / units)) < 4 * stats.sem(spreads)


def test_each_generator_is_numpys_sfc64():
    state = np.random.default_rng(1).bit_generator.random_raw(3 * GENERATORS + 1)
    own, words = np.random.SFC64(), np.empty((2, STEPS, GENERATORS), np.uint64)
    own.state = own.state | {"state": {"state": np.append(state[5::GENERATORS], state[-1])}}
    for part in words:
        _fill(state, part.reshape(-1))
    assert list(words[..., 5].ravel()) == list(own.random_raw(2 * STEPS))


def test_several_quantiles_have_their_joint_distribution():
    levels = [0.25, 0.26, 0.9]
    named = sp.bootstrap(SKEWED, quantile=levels, resamples=4000, seed=1)
    plain = sp.bootstrap(SKEWED, lambda x, axis: np.quantile(x, levels, axis), 4000, seed=2)
    assert list(sp.summary(named).index) == [f"quantile[{level}]" for level in levels]
    for contrast in ([1, 0, 0], [-1, 1, 0], [-1, 0, 1]):
        ours, theirs = (np.round(draws(result) @ contrast, 9) for result in (named, plain))
        assert stats.ks_2samp(ours, theirs).pvalue > 1e-4


@pytest.mark.parametrize("statistic", ["median", np.median])
def test_few_resamples_give_the_exact_distribution(statistic):
    x = [1.0, 2.5, 3.0, 7.0, 11.0]
    medians = np.median(list(itertools.product(x, repeat=5)), axis=1)
    result = sp.bootstrap(x, statistic, seed=1)
    assert result["exact"].sizes["draw"] == 126
    assert dict(result["bootstrap"].sizes) == {"chain": 1, "draw": 9999}
    table = row(result, interval="percentile", prob=0.8)
    assert table["se"] == pytest.approx(medians.std(), rel=1e-12)
    assert table["bias_corrected"] == pytest.approx(2 * 3 - medians.mean(), rel=1e-12)
    assert [table["lower"], table["upper"]] == list(np.quantile(medians, [0.1, 0.9]))
    assert abs(draws(result).mean() - medians.mean()) < 4 * medians.std() / 100


def test_two_small_samples_are_enumerated_together():
    x, y = np.array([1.0, 4, 6, 7]), np.array([2.0, 3, 9])
    assert row(sp.bootstrap((x, y)))["se"] == pytest.approx(np.sqrt(x.var() / 4 + y.var() / 3))


def test_a_statistic_of_the_order_is_not_enumerated():
    result = sp.bootstrap([1, 2, 6], lambda x: x[0] - x[-1], 2000, seed=1)
    assert not result.attrs["exact"]
    assert abs(draws(result).mean()) < 4 * stats.sem(draws(result))


def test_constant_data_are_flagged_as_degenerate():
    with pytest.warns(sp.ModelWarning, match="degenerate"):
        table = row(sp.bootstrap([2.5] * 8, "mean"))
    assert list(table) == [2.5, 0, 2.5, 0, 2.5, 2.5]


def test_bca_of_a_tied_median_gives_way_to_the_percentile_interval():
    result = sp.bootstrap([3, 4, 4, 4, 4, 4, 5, 7, 9], "median", exact=True)
    with pytest.warns(sp.ModelWarning, match="BCa is undefined.*percentile"):
        table = sp.summary(result, interval="bca")
    assert list(table.iloc[0][["lower", "upper"]]) == [4, 7]
    assert table.attrs["interval"] == "percentile"


def test_unequal_samples_have_a_bca_interval():
    x, y = [4.1, 5.3, 3.8, 9.6, 4.9, 6.2, 5.1, 4.4], [3.2, 2.7, 4.0, 3.5, 6.1]
    table = row(sp.bootstrap((x, y), "mean", exact=True))
    assert list(table[["estimate", "se"]]) == pytest.approx([1.525, 0.806627], abs=1e-6)
    assert list(table[["lower", "upper"]]) == pytest.approx([0.06, 3.26], abs=0.02)


@pytest.mark.parametrize(
    ("family", "law"),
    [
        ("normal", stats.norm(SKEWED.mean(), SKEWED.std() / np.sqrt(40))),
        ("exponential", stats.gamma(40, scale=SKEWED.mean() / 40)),
    ],
)
def test_a_parametric_mean_has_its_known_law(family, law):
    result = sp.bootstrap(SKEWED, scheme="parametric", family=family, seed=1)
    assert stats.kstest(draws(result), law.cdf).pvalue > 1e-4


@pytest.mark.parametrize("statistic", ["mean", lambda d: d.groupby("g")["y"].mean().mean()])
def test_clusters_of_copies_count_once(statistic):
    y = SKEWED[:5]
    frame = pd.DataFrame({"y": np.tile(y, 3), "g": list("abcde") * 3})
    assert row(sp.bootstrap(frame, statistic, cluster="g"))["se"] == pytest.approx(y.std() / 5**0.5)
    drawn = row(sp.bootstrap(frame["y"], cluster=frame["g"], exact=False, seed=1))["se"]
    assert drawn == pytest.approx(y.std() / 5**0.5, rel=4 / np.sqrt(2 * 9999))


def test_a_function_may_return_labelled_values():
    frame = pd.DataFrame(PAIRED, columns=["a", "b"])
    by_series = sp.summary(sp.bootstrap(frame, lambda d: d.mean(), 50, seed=1))
    by_dict = sp.summary(sp.bootstrap(frame, lambda d: dict(d.mean()), 50, seed=1))
    assert list(by_series.index) == ["statistic[a]", "statistic[b]"]
    assert list(by_dict.index) == ["a", "b"]
    np.testing.assert_array_equal(by_series, by_dict)


def test_failed_resamples_are_counted_and_left_out():
    def needs_the_largest(x):
        return 1 / int(x.max() == SKEWED.max()) * x.mean()

    with pytest.warns(sp.ModelWarning, match="of 2,000 resamples failed"):
        result = sp.bootstrap(SKEWED, needs_the_largest, 2000, seed=1)
    assert result.attrs["failed"] + len(draws(result)) == 2000
    assert stats.binomtest(result.attrs["failed"], 2000, (39 / 40) ** 40).pvalue > 1e-4


def test_storage_changes_nothing_and_inputs_are_not_touched():
    def sorting(x):
        x.sort()
        return x[3]

    x = SKEWED.copy()
    stores = [x, list(x), tuple(x), pd.Series(x, dtype="Float64"), pl.Series(x)]
    results = [draws(sp.bootstrap(store, sorting, 50, seed=1)) for store in stores]
    np.testing.assert_array_equal(results, [results[0]] * 5)
    np.testing.assert_array_equal(x, SKEWED)


@pytest.mark.parametrize(("unit", "origin"), [(1e-170, 0), (1e170, 0), (1, 1e9)])
def test_units_and_origin_change_nothing(unit, origin):
    plain = row(sp.bootstrap(SKEWED, "sd", 500, seed=1))
    moved = row(sp.bootstrap(SKEWED * unit + origin, "sd", 500, seed=1))
    np.testing.assert_allclose(moved / unit, plain, rtol=1e-5)


def test_workers_change_nothing():
    serial = sp.bootstrap(SKEWED, np.mean, 1000, seed=1)
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        assert sp.bootstrap(SKEWED, np.mean, 1000, seed=1, executor=pool).equals(serial)
    one, three = (sp.bootstrap(PAIRED, "slope", seed=1, threads=count) for count in (1, 3))
    assert one.equals(three)


def test_memory_is_bounded():
    x = np.random.default_rng(1).normal(size=50_000)
    tracemalloc.start()
    result = sp.bootstrap(x, np.mean, 300, seed=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30 * x.nbytes
    assert len(draws(result, "jackknife")) == 1000


def test_a_transform_maps_the_ends_of_invariant_intervals():
    result = sp.bootstrap(SKEWED, seed=1)
    for interval in ("percentile", "studentized"):
        plain = row(result, interval=interval)[["estimate", "lower", "upper"]]
        mapped = row(result, interval=interval, transform=np.exp)[plain.index]
        np.testing.assert_allclose(mapped, np.exp(plain), rtol=1e-6)


def test_arviz_reads_the_result_and_a_file_keeps_it(tmp_path):
    import arviz as az

    result = sp.bootstrap(SKEWED[:6], "mean", 500, seed=1)
    theirs = az.summary(result, group="bootstrap", round_to="none")
    assert theirs.loc["mean", "sd"] == pytest.approx(draws(result).std(ddof=1))
    assert az.plot_dist(result, group="bootstrap").get_viz("figure").axes[0].lines
    sp.save(result, tmp_path / "boot.nc")
    pd.testing.assert_frame_equal(sp.summary(sp.load(tmp_path / "boot.nc")), sp.summary(result))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([1, np.nan, 3], {}, "missing in row 2"),
        ([1], {}, "at least 2"),
        ([[1, 2], [3]], {}, "tuple"),
        (SKEWED, {"statistic": "mode"}, "'median'"),
        (SKEWED, {"statistic": 3}, "must be a function"),
        (SKEWED, {"statistic": lambda x: None}, "must return numbers"),
        (SKEWED, {"statistic": lambda x, axis: x.mean()}, "axis"),
        (SKEWED, {"statistic": "median", "quantile": 0.2}, "go together"),
        (SKEWED, {"scheme": "wild"}, "Regression"),
        (SKEWED, {"scheme": "cluster"}, "needs cluster="),
        (SKEWED, {"cluster": [1, 2]}, "2 labels for 40 rows"),
        (SKEWED, {"family": "poisson"}, "counts"),
        (SKEWED, {"exact": True}, "limit"),
        (SKEWED, {"resamples": 0}, "resamples"),
        (SKEWED, {"se": lambda x: -1}, "from 0 up"),
        (PAIRED, {}, "one column"),
        (PAIRED, {"paired": True}, "tuple of samples"),
        ((SKEWED, SKEWED[1:]), {"paired": True}, "one length"),
        ((SKEWED, SKEWED), {"paired": True, "family": "normal"}, "one table"),
        ((SKEWED, SKEWED), {"statistic": "correlation"}, "independent samples"),
    ],
)
def test_bad_input_is_named(data, options, message):
    with pytest.raises((sp.DataError, sp.ModelError), match=message):
        sp.bootstrap(data, **options)


def test_a_list_of_series_is_not_aligned_into_a_table():
    with pytest.raises(sp.DataError, match="as a tuple"):
        sp.bootstrap([pd.Series([1, 2, 3]), pd.Series([4, 5, 6], index=[2, 1, 0])], np.mean)


def correlation(x, y):
    return np.corrcoef(x, y)[0, 1]


@pytest.mark.parametrize("statistic", [correlation, "correlation"])
def test_paired_samples_agree_with_scipy(statistic):
    x, y = PAIRED.T
    theirs = stats.bootstrap(
        (x, y), lambda x, y, axis: stats.pearsonr(x, y, axis=axis).statistic, paired=True, rng=1
    )
    result = sp.bootstrap((x, y), statistic, 2000, paired=True, seed=1)
    assert stats.ks_2samp(draws(result), theirs.bootstrap_distribution).pvalue > 1e-4
    left_out = [correlation(*np.delete(PAIRED, i, axis=0).T) for i in range(len(x))]
    np.testing.assert_allclose(draws(result, "jackknife"), left_out)


@pytest.mark.parametrize("name", ["mean", "median", "sd"])
@pytest.mark.parametrize("cluster", [None, [0, 1, 2, 3, 0, 1]])
def test_a_paired_difference_is_that_of_a_table_s_columns(name, cluster):
    def difference(rows):
        return FUNCTIONS[name](rows[:, 0]) - FUNCTIONS[name](rows[:, 1])

    paired = sp.bootstrap(tuple(PAIRED[:6].T), name, cluster=cluster, paired=True)
    table = sp.bootstrap(PAIRED[:6], difference, cluster=cluster)
    for group in ("exact", "jackknife"):
        np.testing.assert_allclose(draws(paired, group), draws(table, group), atol=1e-12)


@pytest.mark.parametrize("verb", [sp.bootstrap, sp.bootstrap_test])
def test_a_statistic_of_pairs_is_refused_without_paired(verb):
    unrelated = SKEWED, SKEWED[::-1] + 1
    for data, statistic in itertools.product(
        (tuple(PAIRED.T), unrelated), (correlation, "slope", lambda x, y: np.median(x - y))
    ):
        with pytest.raises((sp.DataError, sp.ModelError), match="paired=True"):
            verb(data, statistic)
    assert verb((SKEWED, SKEWED[::-1]), lambda x, y: x.mean() - y.mean(), resamples=50, seed=1)


def test_a_paired_test_of_means_tests_the_differences():
    x, y = PAIRED.T
    paired = sp.bootstrap_test((x, y), paired=True, seed=1)
    assert paired.statistic == pytest.approx(stats.ttest_rel(x, y).statistic)
    assert paired.pvalue == sp.bootstrap_test(x - y, seed=1).pvalue


def test_a_mean_of_light_tailed_data_is_widened_as_t_widens_z():
    x = np.arange(7.0)
    result = sp.bootstrap(x)
    plain, wide = (
        row(result, interval=kind)[["lower", "upper"]] for kind in ("bca", "widened-bca")
    )
    factor = stats.t.ppf(0.975, 6) / stats.norm.ppf(0.975) * np.sqrt(7 / 6)
    np.testing.assert_allclose(wide - 3, factor * (plain - 3))


@pytest.mark.parametrize(
    ("name", "data", "limits"),
    [("sd", [1, 1, 1, 2, 9], (0, np.inf)), ("correlation", PAIRED[:12], (-1, 1))],
)
def test_a_widened_interval_holds_the_plain_one_and_stays_in_range(name, data, limits):
    result = sp.bootstrap(data, name, seed=1)
    wide, plain = row(result), row(result, interval="bca")
    ends = [limits[0], wide["lower"], plain["lower"], plain["upper"], wide["upper"], limits[1]]
    assert ends == sorted(ends)
    assert wide["upper"] > plain["upper"]
