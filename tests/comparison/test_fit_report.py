import re
from html import unescape

import numpy as np
import pandas as pd
import pytest

import srai_ppl as sp
from srai_ppl.comparison.predictive import predictive_checks
from srai_ppl.comparison.sections import prior_section
from srai_ppl.validation.reading import scorer_of


def table(count=300):
    rng = np.random.default_rng(1)
    x = rng.normal(size=count)
    time = np.exp(x + rng.normal(size=count))
    columns = {"x": x, "g": np.arange(count) % 30, "y": x + rng.normal(size=count), "time": time}
    columns |= {"count": rng.poisson(np.exp(1 + x)), "spread": rng.poisson(3 * time)}
    columns |= {"yes": time > 1, "bent": x**2 + rng.logistic(0, 0.3, count) > 1}
    return pd.DataFrame(columns).assign(grade=np.digitize(time, [0.5, 2]), late=time > 4)


def checks_of(model):
    scorer = scorer_of(sp.fit(model, draws=100, seed=1))
    return predictive_checks(scorer, scorer.draws, np.random.default_rng(0))


def text_of(path):
    return " ".join(unescape(re.sub("<[^>]*>", " ", path.read_text(encoding="utf-8"))).split())


@pytest.mark.filterwarnings("ignore::srai_ppl.ModelWarning", "ignore::srai_ppl.ConvergenceWarning")
@pytest.mark.parametrize(
    ("formula", "family", "first", "fails"),
    [
        ("y ~ x", "gaussian", "Densities", False),
        ("time ~ x", "gaussian", "Densities", True),
        ("count ~ x", "poisson", "Rootogram", False),
        ("spread ~ x", "poisson", "Rootogram", True),
        ("yes ~ x", "bernoulli", "Calibration", False),
        ("bent ~ x", "bernoulli", "Calibration", True),
        ("grade ~ x", "ordinal", "Levels", False),
    ],
)
def test_the_check_suits_the_family_and_finds_a_wrong_one(formula, family, first, fails):
    check = checks_of(sp.Regression(formula, table(), family))[0]
    assert (check.title, check.fails) == (first, fails)


def test_shrinkage_in_small_groups_is_not_taken_for_a_misfit():
    rng, g = np.random.default_rng(0), np.arange(600) // 2
    data = {"g": g, "y": rng.normal(size=300)[g] + rng.normal(size=600)}
    assert [check.fails for check in checks_of(sp.Regression("y ~ (1 | g)", data))] == [False] * 3


@pytest.mark.slow
def test_the_survival_curve_is_kaplan_and_meiers():
    data = {"time": [1, 2, 3, 4, 5, 6], "alive": [False, True, False, False, True, False]}
    (check,) = checks_of(sp.Regression("time ~ 1", data, "exponential", censored="alive"))
    expected = np.cumprod([5 / 6, 1, 3 / 4, 2 / 3, 1, 0])
    np.testing.assert_allclose(check.summaries[0], expected, atol=1e-6)


def test_the_prior_check_equals_the_closed_form():
    # The posterior is Normal(2, 1/2). At the prior's power α, it is Normal(4/(1 + α), 1/(1 + α)).
    model = sp.Conjugate([4.0], "normal", sigma=1, prior=sp.Prior("Normal", mu=0, sigma=1))
    section = prior_section(scorer_of(sp.fit(model, draws=25_000, seed=1)), ["mu"])
    _, shift, narrowing = section.table.iloc[0]
    assert float(shift) == pytest.approx(-(2**0.5), abs=0.03)
    assert float(narrowing.strip("%")) == pytest.approx(-25, abs=4)
    assert section.sentence == "The priors affect mu."


def test_a_saved_fit_reports_its_findings_first_and_keeps_names_as_text(tmp_path):
    name = r"<b>$\x$"
    data = table(60).rename(columns={"x": name})
    data.loc[17, "y"] = 40
    fit = sp.fit(sp.Regression(f"y ~ `{name}` + (1 | g)", data), seed=1)
    path = sp.report(sp.load(sp.save(fit, tmp_path / "fit.nc")), tmp_path / "fit.html")
    source, text = path.read_text(encoding="utf-8"), text_of(path)
    assert "<b>" not in source and name in text
    assert all(link.startswith("data:") for link in re.findall('(?:src|href)="([^"]*)', source))
    assert "g_sd[Intercept] ~ HalfStudentT" in text and "Per unit:" in text
    assert "g_effect[" not in text.partition("Main variables")[2].partition("Does the model")[0]
    assert "the fit (Pareto k above 0.7)" in text
    assert " 17 40 " in text.partition("Influence Pareto k")[2].partition("Do the priors")[0]


@pytest.mark.slow
def test_a_pymc_model_is_checked_if_it_is_given(tmp_path):
    import pymc as pm

    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 10), 0.2, observed=table(50).y)
    fit = sp.fit(model, seed=1)
    assert "give sp.report the model too" in text_of(sp.report(fit, tmp_path / "fit.html"))
    text = text_of(sp.report(fit, tmp_path / "fit.html", model))
    assert "see the densities" in text and "The priors hardly affect" in text
