"""Tiny and degenerate input that has a defined answer."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import srai_ppl as sp

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

STEADY = pd.DataFrame({"x": [0] * 6 + [1] * 6, "y": [2, 3, 2, 3, 2, 3, 5, 6, 5, 4, 5, 5]})


def counts(formula="y ~ x", family="negative_binomial", data=STEADY):
    return sp.Regression(formula, data, family)


@pytest.mark.parametrize("options", [{}, {"cov": "HC3"}, {"cluster": np.arange(12) % 4}])
def test_a_negative_binomial_without_overdispersion_is_the_poisson_fit(options):
    limit, poisson = (sp.estimate(m, **options) for m in (counts(), counts(family="poisson")))
    pd.testing.assert_frame_equal(limit.table[:2], poisson.table)
    assert list(limit.table.loc["alpha", ["estimate", "upper"]]) == [np.inf, np.inf]
    pd.testing.assert_frame_equal(limit.predict(STEADY), poisson.predict(STEADY))
    simulated = [fit.predict(STEADY, "prediction") for fit in (limit, poisson)]
    np.testing.assert_allclose(*simulated, atol=1)  # a simulated quantile may be the next count
    for figure in ("log_likelihood", "deviance", "null_deviance"):
        assert getattr(limit, figure) == pytest.approx(getattr(poisson, figure))
    assert limit.wald_test("x").pvalue == pytest.approx(poisson.wald_test("x").pvalue)


def test_the_poisson_limit_has_its_closed_form_and_a_note(tmp_path):
    fit = sp.estimate(counts())
    assert list(fit.table["estimate"][:2]) == pytest.approx(np.log([2.5, 2]))
    assert fit.table.loc["x", "se"] == pytest.approx(np.sqrt(1 / 15 + 1 / 30))
    assert "poisson fit" in str(fit)
    sp.save(fit, tmp_path / "limit.nc")
    np.testing.assert_array_equal(sp.summary(sp.load(tmp_path / "limit.nc")), fit.table)


def test_a_likelihood_ratio_at_the_poisson_limit_rejects_exactly_outside_its_interval():
    data = STEADY.assign(y=[1, 4, 2, 3, 1, 4, 2, 8, 5, 3, 8, 4])
    assert sp.estimate(counts(data=data)).table.loc["alpha", "estimate"] == np.inf
    for end in sp.lr_test(counts(data=data), counts("y ~ 1", data=data)).interval:
        held = counts("y ~ 1 + offset(held)", data=data.assign(held=end * data["x"]))
        assert sp.lr_test(counts(data=data), held).pvalue == pytest.approx(0.05, rel=1e-4)


@pytest.mark.parametrize("options", [{}, {"scheme": "parametric"}])
@pytest.mark.parametrize("y", [[1, 5, 2, 3, 0, 4, 2, 6, 5, 3, 6, 4], [1, 6, 2, 3, 0, 5] * 2])
def test_resamples_may_lie_on_either_side_of_the_poisson_limit(options, y):
    model = counts("y ~ 1", data={"y": y})
    result = sp.bootstrap(model, resamples=60, seed=1, **options)
    assert result.attrs["failed"] == 0
    assert 0 < np.isinf(result["bootstrap"]["alpha"]).mean() < 1
    table = sp.summary(result)
    assert np.isfinite(table.loc["beta[Intercept]"]).all()
    assert 0 < table.loc["alpha", "lower"] < table.loc["alpha", "upper"]


@pytest.mark.parametrize("weights", [{}, {"survey_weights": "x"}])
def test_two_points_give_a_line_without_errors(weights):
    fit = sp.estimate(sp.Regression("y ~ x", {"x": [1, 2], "y": [1, 3]}, **weights))
    assert list(fit.table["estimate"]) == pytest.approx([-1, 2])
    assert fit.table.drop(columns="estimate").isna().all(axis=None)
    assert fit.predict({"x": [5]})["estimate"].item() == pytest.approx(9)
    assert "as many coefficients as rows" in str(fit)
    assert fit.idata["estimate"]["beta"].size == 2


def test_a_unit_without_spread_keeps_its_mean_and_spoils_no_other():
    fit = sp.estimate(sp.Conjugate([1, 2, 6, 4, 5, 5], "normal", groups=list("aaabcc")))
    assert list(fit.table["estimate"][:3]) == pytest.approx([3, 4, 5])
    assert list(fit.table["se"].isna()[:3]) == [False, True, True]
    assert fit.wald_test("mu[a]").pvalue == pytest.approx(stats.ttest_1samp([1, 2, 6], 0).pvalue)
    assert "Unit 'b' has fewer than two" in str(fit)
    assert fit.idata["sampling"]["mu"].shape[-1] == 3


def test_a_unit_without_trials_may_have_any_share():
    table = sp.estimate(sp.Conjugate([3, 0], "binomial", trials=[9, 0], groups=["a", "b"])).table
    assert table.loc["p[a]", "estimate"] == pytest.approx(1 / 3)
    assert list(table.loc["p[b]", ["lower", "upper"]]) == [0, 1]


def test_a_likelihood_ratio_survives_separation():
    data = {"x": [0] * 50 + [1] * 50, "y": [1] * 12 + [0] * 88}
    test = sp.lr_test(*(sp.Regression(f, data, "bernoulli") for f in ("y ~ x", "y ~ 1")))
    g_test = stats.chi2_contingency([[12, 38], [0, 50]], False, "log-likelihood")
    assert test.statistic == pytest.approx(g_test.statistic)
    assert test.interval is None


def test_a_pooled_t_test_takes_a_single_value():
    theirs = stats.ttest_ind([9], [1, 2, 4])
    assert sp.t_test([9], [1, 2, 4], equal_var=True).pvalue == pytest.approx(theirs.pvalue)


@pytest.mark.parametrize("two_sided", ["central", "minlike"])
def test_a_null_that_allows_one_outcome_is_refuted_by_any_other(two_sided):
    for k, pvalue in ((0, 1), (1, 0)):
        assert sp.binomial_test(k, 5, 0, two_sided=two_sided).pvalue == pvalue
        assert sp.binomial_test(5 - k, 5, 1, two_sided=two_sided).pvalue == pvalue
        assert sp.poisson_test(k, rate=0, two_sided=two_sided).pvalue == pvalue
