"""Tests of means, counts and proportions: outside values, level, and duality with the interval."""

import pickle

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from reference import cases_of, load_case
from scipy import stats

import srai_ppl as sp

SIDES = ["two-sided", "less", "greater"]
quick = settings(max_examples=120, deadline=None, derandomize=True, database=None)
sides, levels = st.sampled_from(SIDES), st.floats(0.3, 0.999)


def assert_matches(result, case, side):
    want = case["expected"][side.replace("-", "_")]
    lower = -np.inf if want["ci_lower"] is None else want["ci_lower"]
    upper = np.inf if want["ci_upper"] is None else want["ci_upper"]
    np.testing.assert_allclose(
        [result.pvalue, *result.interval, result.estimate],
        [want["p_value"], lower, upper, case["expected"]["estimate"]],
        rtol=case["tolerance"]["rtol"],
    )


def assert_dual(result):
    assume(abs(result.pvalue - (1 - result.prob)) > 1e-7)
    assert result.reject != (result.interval.lower <= result.null_value <= result.interval.upper)


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize("name", cases_of("t_test"))
def test_t_matches_r(name, side):
    case, data = load_case(name)
    model = case["model"]
    samples = [data[column] for column in data]
    if model["groups"]:
        samples = [data.x[data.group == group] for group in model["groups"]]
    design = {"paired": model["design"] == "paired", "equal_var": model["design"] == "pooled"}
    result = sp.t_test(*samples, mu=model["null_value"], alternative=side, **design)
    assert_matches(result, case, side)
    for field in ("statistic", "df", "se"):
        assert getattr(result, field) == pytest.approx(case["expected"][field], rel=1e-8)


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize("name", cases_of("binom_test", "poisson_test"))
def test_exact_tests_match_r(name, side):
    case, data = load_case(name)
    options = {"alternative": side, "two_sided": "minlike"}
    if case["kind"] == "binom_test":
        result = sp.binomial_test(data.x, p=case["model"]["null_value"], **options)
    else:
        rate = case["model"]["null_value"]
        result = sp.poisson_test(data["count"], data.exposure, rate, **options)
    assert_matches(result, case, side)


@quick
@given(st.integers(1, 60), st.floats(0, 1), st.sampled_from([0.5, 0.25, 0.1, 0.93]))
def test_minlike_matches_scipy(n, share, p):
    k = round(share * n)
    result = sp.binomial_test(k, n, p, two_sided="minlike")
    assert result.pvalue == pytest.approx(stats.binomtest(k, n, p).pvalue, rel=1e-9)


def test_z_matches_its_closed_form():
    result = sp.z_test([1, 2, 3, 6], mu=1, sigma=2)
    assert [result.statistic, result.pvalue] == pytest.approx([2, 0.04550026])
    assert result.interval == pytest.approx((3 - 1.959964, 3 + 1.959964))


@pytest.mark.parametrize(
    ("z", "word"), [(1, "none"), (1.7, "weak"), (2, "increased"), (3, "strong")]
)
def test_words_of_evidence(z, word):
    assert sp.z_test(z, sigma=1).evidence == word


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_t_ignores_units(unit):
    x, y = np.array([1.0, 3, 4, 9]), np.array([0.0, 1, 1.5])
    assert sp.t_test(unit * x, unit * y).pvalue == pytest.approx(
        stats.ttest_ind(x, y, equal_var=False).pvalue
    )


def test_two_proportions_match_scipy():
    large, small = sp.proportion_test([56, 48], [70, 80]), sp.proportion_test([4, 13], [11, 15])
    assert large.pvalue == pytest.approx(stats.chi2_contingency([[56, 14], [48, 32]], False).pvalue)
    # Mee's interval, method 5 in Newcombe's 1998 comparison.
    assert large.interval == pytest.approx((0.0533, 0.3377), abs=5e-5)
    assert small.pvalue == pytest.approx(2 * stats.fisher_exact([[4, 7], [13, 2]], "less").pvalue)


@pytest.mark.parametrize(
    ("k", "n"), [((4, 13), (11, 15)), ((1, 6), (9, 40_000)), ((2, 7), (10**6, 10**6))]
)
def test_melded_interval_is_a_quantile_of_a_difference_of_betas(k, n):
    rng = np.random.default_rng(1)
    draws = rng.beta(k[0], n[0] - k[0] + 1, 200_000) - rng.beta(k[1] + 1, n[1] - k[1], 200_000)
    share = np.mean(draws < sp.proportion_test(k, n).interval.lower)
    assert share == pytest.approx(0.025, abs=4 * np.sqrt(0.025 / 200_000))


def test_one_and_many_proportions():
    wilson = stats.binomtest(7, 30).proportion_ci(method="wilson")
    assert sp.proportion_test(7, 30, method="score").interval == pytest.approx(tuple(wilson))
    want = stats.chi2_contingency([[20, 30], [30, 20], [24, 26]]).pvalue
    assert sp.proportion_test([20, 30, 24], 50).pvalue == pytest.approx(want)


@quick
@given(st.integers(0, 10**6), st.floats(-2, 2), sides, levels)
def test_tests_of_means_are_dual_to_their_intervals(seed, mu, side, prob):
    x, y = np.random.default_rng(seed).normal(size=(2, 6))
    options = {"mu": mu, "alternative": side, "prob": prob}
    assert_dual(sp.z_test(x, sigma=1, **options))
    assert_dual(sp.t_test(x, y, **options))
    assert_dual(sp.t_test(x, y, paired=True, **options))


@quick
@given(st.integers(0, 30), st.integers(1, 30), st.floats(0.01, 0.99), sides, levels)
def test_exact_tests_are_dual_to_their_intervals(k, more, p, side, prob):
    assert_dual(sp.binomial_test(k, k + more, p, alternative=side, prob=prob))
    assert_dual(sp.binomial_test(more, k + more, p, alternative=side, prob=prob))
    assert_dual(sp.poisson_test(k, more, 2 * p, alternative=side, prob=prob))


@quick
@given(
    st.tuples(*[st.integers(0, 15)] * 4),
    sides,
    st.floats(0.6, 0.999),
    st.sampled_from(["score", "exact"]),
)
def test_two_proportions_are_dual_to_their_interval(cells, side, prob, method):
    trials = [cells[0] + cells[2], cells[1] + cells[3]]
    assume(min(trials) > 0)
    assert_dual(sp.proportion_test(cells[:2], trials, alternative=side, prob=prob, method=method))


@pytest.mark.parametrize(
    "run",
    [
        lambda rng: sp.z_test(rng.normal(3, 2, 5), 3, 2),
        lambda rng: sp.t_test(rng.normal(size=4)),
        lambda rng: sp.t_test(rng.normal(0, 4, 8), rng.normal(size=30)),
        lambda rng: sp.binomial_test(rng.binomial(400, 0.3), 400, 0.3),
        lambda rng: sp.poisson_test(rng.poisson(150), 50, 3),
    ],
)
def test_level_is_held(run):
    rng = np.random.default_rng(2)
    rate = np.mean([run(rng).reject for _ in range(3000)])
    assert rate == pytest.approx(0.05, abs=4 * np.sqrt(0.05 * 0.95 / 3000))


def test_result_prints_pickles_and_holds_its_null():
    result = pickle.loads(pickle.dumps(sp.t_test([1, 3, 4, 9], prob=0.9)))
    assert "90% confidence interval" in repr(result)
    assert result.idata["test"]["pvalue"] == result.pvalue
    draws = result.idata["null_distribution"]["statistic"].values[0]
    assert stats.kstest(draws, stats.t(3).cdf).pvalue > 0.001


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: sp.z_test([1, 2]), "sigma"),
        (lambda: sp.t_test([1, np.nan, 2]), "row 2"),
        (lambda: sp.t_test([1, 2, 3], 2), "mu="),
        (lambda: sp.t_test([2, 2, 2]), "constant"),
        (lambda: sp.t_test([0.3, 0.8, 1.1], [0.2, 0.7, 1.0], paired=True), "constant"),
        (lambda: sp.t_test([1, 2, 3], [1, 2], paired=True), "one length"),
        (lambda: sp.t_test([1, 2], alternative="bigger"), "greater"),
        (lambda: sp.binomial_test(5, 4), "exceed"),
        (lambda: sp.binomial_test([0, 1, 1], 3), "one n for each"),
        (lambda: sp.poisson_test(2.5), "counts"),
        (lambda: sp.proportion_test([1, 2], [5, 5], p=0.3), "one group"),
    ],
)
def test_bad_input_is_named(call, words):
    with pytest.raises((sp.DataError, sp.ModelError), match=words):
        call()


def test_counts_that_were_summed_say_so():
    assert "2 counts were summed" in str(sp.poisson_test([10, 23], [100, 120]))
    assert "2 counts were summed" in str(sp.binomial_test([10, 23], [100, 120]))
    assert not sp.binomial_test([1, 0, 1]).notes and not sp.poisson_test(3).notes
