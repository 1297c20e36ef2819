"""`estimate` against R and NIST."""

import numpy as np
import pandas as pd
import pytest
from reference import cases_of, load_case

import srai_ppl as sp


def assert_agrees(case, got, expected=None):
    for key, value in got.items():
        tolerance = case["tolerance"] | case["tolerance"]["overrides"].get(key, {})
        want = (expected or case["expected"])[key]
        np.testing.assert_allclose(value, want, tolerance["rtol"], tolerance["atol"], err_msg=key)


def coefficients(case, fit):
    terms = case["expected"]["terms"]
    assert list(fit.table.index[: len(terms)]) == terms
    return {"coef": fit.table["estimate"][terms], "se": fit.table["se"][terms]}


@pytest.mark.parametrize("name", cases_of("linear"))
def test_least_squares(name):
    case, data = load_case(name)
    model = sp.Regression(
        case["model"]["formula"], data, precision_weights=case["model"]["weights"]
    )
    fit = sp.estimate(model)
    got = coefficients(case, fit) | {"hat": fit.leverage}
    columns = {"t": "statistic", "p_value": "pvalue", "ci_lower": "lower", "ci_upper": "upper"}
    got |= {key: fit.table[column] for key, column in columns.items()}
    for key in ("sigma", "df_resid", "r_squared", "adj_r_squared", "f_statistic", "log_likelihood"):
        got[key] = getattr(fit, key)
    got |= {f"se_hc{k}": sp.estimate(model, cov=f"HC{k}").table["se"] for k in (0, 1, 3)}
    for kind in ("confidence", "prediction"):
        new = fit.predict(pd.DataFrame(case["model"]["new_points"]), interval=kind)
        got |= {"new_fit": new["estimate"], "new_se_fit": new["se"]}
        got |= {f"new_{kind}_{end}": new[end] for end in ("lower", "upper")}
    assert_agrees(case, got)
    assert fit.sigma_ml == pytest.approx(fit.sigma * (fit.df_resid / len(data)) ** 0.5)
    np.testing.assert_allclose(fit.hat_matrix() @ model.design.y, fit.fitted)
    np.testing.assert_allclose(fit.hat_matrix().diagonal(), fit.leverage)


@pytest.mark.parametrize("name", cases_of("nist_linear"))
def test_ill_conditioned_least_squares(name):
    case, data = load_case(name)
    fit = sp.estimate(sp.Regression(case["model"]["formula"], data))
    figures = {key: getattr(fit, key) for key in ("sigma", "r_squared", "df_resid")}
    assert_agrees(case, coefficients(case, fit) | figures)
    assert fit.leverage.sum() == pytest.approx(len(fit.table), rel=1e-5)


@pytest.mark.parametrize("name", cases_of("survey_linear"))
def test_survey_weights(name):
    case, data = load_case(name)
    model = sp.Regression(case["model"]["formula"], data, survey_weights=case["model"]["weights"])
    fit, constant = sp.estimate(model), sp.estimate(model, cov="constant")
    got = {"t": fit.table["statistic"], "p_value": fit.table["pvalue"], "df_resid": fit.df}
    got["se_over_sigma_constant_variance"] = constant.table["se"] / constant.sigma
    assert_agrees(case, coefficients(case, fit) | got)


@pytest.mark.parametrize("name", cases_of("glm"))
def test_generalised_linear_models(name):
    case, data = load_case(name)
    options = {key: case["model"][key] for key in ("family", "link", "trials", "exposure")}
    if options["family"] == "binomial" and not options["trials"]:
        options["family"] = "bernoulli"
    model = sp.Regression(case["model"]["formula"], data, **options)
    fit = sp.estimate(model)
    got = coefficients(case, fit) | {"z": fit.table["statistic"], "p_value": fit.table["pvalue"]}
    for key in ("deviance", "null_deviance", "df_resid", "log_likelihood", "aic"):
        got[key] = getattr(fit, key)
    got["se_observed"] = sp.estimate(model, cov="observed").table["se"]
    got["fitted_first5"] = fit.predict(data[:5])["probability" if options["trials"] else "estimate"]
    assert_agrees(case, got)


@pytest.mark.parametrize("name", cases_of("cumulative"))
def test_ordinal_models(name):
    case, data = load_case(name)
    fit = sp.estimate(
        sp.Regression(case["model"]["formula"], data, "ordinal", case["model"]["link"])
    )
    cutpoints = fit.table[fit.table.index.str.startswith("cutpoints")]
    got = {"thresholds": cutpoints["estimate"], "thresholds_se": cutpoints["se"]}
    got |= {"log_likelihood": fit.log_likelihood, "aic": fit.aic}
    got["probabilities_first_row"] = fit.predict(data).iloc[0]
    assert_agrees(case, coefficients(case, fit) | got)


@pytest.mark.parametrize("name", cases_of("quantile"))
def test_quantile_regression(name):
    case, data = load_case(name)
    model, fits = sp.Regression(case["model"]["formula"], data), case["expected"]["fits"]
    together = sp.estimate(model, "nid", quantile=[expected["tau"] for expected in fits])
    for expected in fits:
        fit = sp.estimate(model, "nid", quantile=expected["tau"])
        pd.testing.assert_frame_equal(fit.table, together.table.loc[expected["tau"]])
        assert fit.unique == expected["coef_unique"]
        got = {"coef": fit.table["estimate"], "objective": fit.objective}
        got |= {"se_nid": fit.table["se"]} if expected["se_nid_clean"] else {}
        assert_agrees(case, got, expected)
