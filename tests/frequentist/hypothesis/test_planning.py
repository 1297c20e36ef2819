"""Multiple testing and power."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from reference import cases_of, load_case
from scipy import stats

import srai_ppl as sp


@pytest.mark.parametrize("method", ["bonferroni", "holm", "bh"])
@pytest.mark.parametrize("name", cases_of("p_adjust"))
def test_adjusted_pvalues_match_r(name, method):
    case, data = load_case(name)
    table = sp.adjust_pvalues(data.set_index("hypothesis").p_value, method)
    np.testing.assert_allclose(table.adjusted, case["expected"][method], rtol=1e-10)
    assert table.index.tolist() == data.hypothesis.tolist()


def test_holm_stops_at_its_first_failure_and_hochberg_does_not():
    pvalues = {"c": 0.04, "a": 0.01, "b": 0.03}
    table = sp.adjust_pvalues(pvalues)
    assert table.threshold.tolist() == pytest.approx([0.05, 0.05 / 3, 0.025])
    assert table.reject.to_dict() == {"c": False, "a": True, "b": False}
    assert sp.adjust_pvalues(pvalues, "hochberg").reject.all()
    want = stats.false_discovery_control(table.pvalue, method="by")
    np.testing.assert_allclose(sp.adjust_pvalues(pvalues, "by").adjusted, want)


def test_holm_holds_the_familywise_rate():
    nulls = np.random.default_rng(4).uniform(size=(2000, 10))
    errors = [sp.adjust_pvalues(np.r_[1e-9, row]).reject[1:].any() for row in nulls]
    assert np.mean(errors) == pytest.approx(0.05, abs=4 * np.sqrt(0.05 * 0.95 / 2000))
    assert (nulls.min(1) <= 0.05).mean() == pytest.approx(sp.fwer(10), abs=4 * np.sqrt(0.25 / 2000))


def test_power_of_means_matches_outside_values():
    from statsmodels.stats.power import TTestIndPower, TTestPower

    assert sp.power("z", 0.5, 25, alternative="greater") == pytest.approx(
        stats.norm.cdf(2.5 - 1.6448536)
    )
    assert sp.power(sp.t_test, 1, 20, sigma=2) == pytest.approx(TTestPower().power(0.5, 20, 0.05))
    assert sp.power("two-sample t", 0.5, 64) == pytest.approx(TTestIndPower().power(0.5, 64, 0.05))
    assert sp.power("chi_squared", 0.3, 50) == pytest.approx(sp.power("z", 0.3, 50))


@pytest.mark.parametrize("side", ["two-sided", "less", "greater"])
def test_power_of_counts_sums_the_outcomes_that_are_rejected(side):
    def total(law, test):
        return sum(law.pmf(k) for k in range(61) if test(k).reject)

    want = total(stats.binom(60, 0.4), lambda k: sp.binomial_test(k, 60, 0.3, alternative=side))
    assert sp.power("binomial", 0.1, 60, p=0.3, alternative=side) == pytest.approx(want)
    want = total(stats.poisson(7.5), lambda k: sp.poisson_test(k, 5, 2, alternative=side))
    assert sp.power("poisson", -0.5, 5, rate=2, alternative=side) == pytest.approx(want)


def test_power_of_two_proportions_sums_the_tables_that_are_rejected():
    rejected = [[sp.proportion_test([a, b], 12).reject for b in range(13)] for a in range(13)]
    want = stats.binom.pmf(range(13), 12, 0.7) @ rejected @ stats.binom.pmf(range(13), 12, 0.3)
    assert sp.power("proportion", 0.4, 12, p=0.3) == pytest.approx(want)


@pytest.mark.parametrize("p", [0.02, 0.2, 0.5])
def test_two_proportions_hold_their_level(p):
    sizes = sp.power("proportion", 0, [5, 12, 30, 100, 1000, 100_000], p=p)
    # The score test is approximate, so it is held to a fifth above its level.
    assert np.max(sizes) < 0.06


def test_pvalues_shrink_only_when_the_null_is_false():
    curve = sp.power("two_sample_t", 0.5, range(2, 200))
    assert curve.sample_size(0.8) == 64
    assert np.all(np.diff(curve) > 0) and np.all(np.diff(curve.table.typical_pvalue) < 0)
    null = sp.power("t", 0, [5, 5000]).table
    np.testing.assert_allclose(null, [[0.05, 1], [0.05, 1]], rtol=1e-6)
    assert sp.power("t", 3, [2, 10**6]).table.notna().all(axis=None)
    figure = curve.plot()
    plt.close(figure)
    np.testing.assert_array_equal(
        figure.axes[0].lines[0].get_ydata(), curve.idata["power"]["power"]
    )


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: sp.adjust_pvalues([0.1, 1.2]), "row 2"),
        (lambda: sp.adjust_pvalues([0.1], "tukey"), "holm"),
        (lambda: sp.power("t", 1, 1), "from 2 up"),
        (lambda: sp.power("binomial", 0.7, 10), "true probability"),
        (lambda: sp.power("t", 0.1, [5, 10]).sample_size(), "Go higher"),
    ],
)
def test_bad_input_is_named(call, words):
    with pytest.raises((sp.DataError, sp.ModelError), match=words):
        call()
