"""Comparisons that fit the model themselves."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import srai_ppl as sp
from srai_ppl.results.tree import dataset, tree


@pytest.fixture(scope="module")
def counts():
    """The posterior is Gamma(10, 4)."""
    return sp.Conjugate([3, 1, 4], "poisson", prior=sp.Prior("Gamma", alpha=2, beta=1))


@pytest.fixture(scope="module")
def schools():
    """Coaching effects in eight schools (Rubin, 1981)."""
    prior = {"mu": sp.Prior("Normal", mu=0, sigma=5), "tau": sp.Prior("HalfCauchy", beta=5)}
    effects, errors = [28, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18]
    return sp.Hierarchical(effects, "normal", sigma=errors, prior=prior)


@pytest.fixture
def calls(monkeypatch):
    """The method and the number of draws of each fit."""
    made, fit = [], sp.fit

    def recording(model, method, **options):
        made.append((method, options["draws"]))
        return fit(model, method, **options)

    monkeypatch.setattr(sp, "fit", recording, raising=False)
    return made


def test_the_closed_form_judges_names_and_draws_without_pymc(counts, calls):
    rng = np.random.default_rng(0)
    methods = {
        "ours": "metropolis",
        "right": {"rate": rng.gamma(10, 1 / 4, (4, 1000))},
        "wrong": {"rate": rng.gamma(9, 1 / 4, (4, 1000))},
        "unfit": {"rate": np.ones(3)},
    }
    result = sp.compare(counts, methods, seed=1)
    assert list(result.table["verdict"]) == ["agrees", "agrees", "differs", "failed"]
    assert result.table.loc["wrong", "mean_error"] == pytest.approx(1 / np.sqrt(10), abs=0.09)
    assert "(chain, draw, ...)" in result.table.loc["unfit", "message"]
    assert [method for method, _ in calls] == ["exact", "metropolis"]


def test_each_method_has_its_own_repeatable_stream(counts):
    alone = sp.compare(counts, {"a": "exact"}, seed=1).fits["a"]["posterior"]
    both = sp.compare(counts, {"b": "exact", "a": "exact"}, seed=1).fits
    assert both["a"]["posterior"].equals(alone)
    assert not both["b"]["posterior"].equals(alone)


@pytest.mark.filterwarnings("error")
def test_a_weak_reference_runs_again_and_a_weak_method_is_inconclusive(counts, calls):
    result = sp.compare(counts, ["exact", "metropolis"], draws=50, seed=1)
    assert calls == [("exact", 50), ("exact", 2000), ("metropolis", 50)]
    assert list(result.table["verdict"]) == ["agrees", "inconclusive"]


def test_a_converged_reference_runs_again_only_if_it_holds_a_method_back(counts, monkeypatch):
    def resampled(model, method, draws, seed, **options):
        values = np.random.default_rng(seed).normal(size=(4, draws, 50))
        return tree({"posterior": dataset({"x": values})}, {"weights_ess": draws / 2})

    monkeypatch.setattr(sp, "fit", resampled, raising=False)
    for own_draws, reference_draws in [(4000, 1000), (1000, 4000)]:
        methods = {"mine": resampled(None, None, own_draws, seed=0)}
        result = sp.compare(counts, methods, "importance", seed=1)
        assert result.table.loc["mine", "verdict"] == "agrees"
        assert result.reference_fit["posterior"].sizes["draw"] == reference_draws


@pytest.mark.parametrize("flaw", ["diverges", "fails"])
def test_an_engine_that_converges_replaces_a_reference_that_cannot(schools, monkeypatch, flaw):
    fit, made = sp.fit, []

    def with_weak_nuts(model, method, **options):
        made.append(method)
        if method != "nuts":
            return fit(model, method, **options)
        if flaw == "fails":
            raise RuntimeError("no gradient")
        weak = fit(model, "gibbs", **options).isel(draw=np.arange(1000) // 200)
        weak["sample_stats"]["diverging"] = weak["posterior"]["tau"] < 1
        return weak

    monkeypatch.setattr(sp, "fit", with_weak_nuts, raising=False)
    monkeypatch.setattr("srai_ppl.comparison.arguments.reference_method", lambda model: "nuts")
    own = fit(schools, "metropolis", seed=2)["posterior"].to_dataset()
    result = sp.compare(schools, {"gibbs": own, "off": own.assign(mu=own["mu"] + 3)}, seed=1)
    assert made == ["nuts", "gibbs"]
    assert result.reference == "gibbs 2"
    assert list(result.table["verdict"]) == ["agrees", "differs"]
    assert "the reference in place of nuts" in str(result)
    assert sp.compare(schools, {"own": own}, "nuts", seed=1).reference == "nuts"


@pytest.mark.slow
def test_centred_eight_schools_gets_a_reference_that_holds(schools):
    import pymc as pm

    with pm.Model() as centred:
        theta = pm.Normal("theta", pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), shape=8)
        errors = [15, 10, 16, 11, 9, 11, 10, 18]
        pm.Normal("y", theta, errors, observed=[28, 8, -3, 7, -1, 1, 18, 12])
    right = {k: v.values for k, v in sp.fit(schools, seed=2)["posterior"].data_vars.items()}
    methods = {"right": right, "off": right | {"mu": right["mu"] + 30}}
    result = sp.compare(centred, methods, seed=1)
    assert result.reference == "gibbs"
    assert list(result.table["verdict"]) == ["agrees", "differs"]
    assert sp.compare(centred, methods, "nuts", seed=1).table.loc["off", "verdict"] == "differs"


def test_a_missing_hastings_term_differs(counts):
    def stretch(rng, value):
        new = value * np.exp(0.6 * rng.normal())
        return new, np.log(new / value)

    kernels = {
        "right": sp.Gibbs({"rate": sp.Metropolis(proposal=stretch)}),
        "wrong": sp.Gibbs({"rate": sp.Metropolis(proposal=lambda *a: (stretch(*a)[0], 0.0))}),
    }
    table = sp.compare(counts, kernels, draws=2000, seed=1).table
    assert list(table["verdict"]) == ["agrees", "differs"]


def test_the_approximations_get_tau_wrong_in_eight_schools(schools):
    result = sp.compare(schools, ["gibbs", "metropolis", "laplace", "vi"], seed=1)
    assert list(result.table["verdict"]) == ["agrees", "agrees", "differs", "differs"]
    assert list(result.table["worst"][2:]) == ["tau", "tau"]
    assert result.sentence.endswith("laplace and vi differ, most in tau.")


def test_three_kinds_of_interval_stand_side_by_side(tmp_path):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=60)}).assign(y=lambda d: d.x + rng.normal(size=60))
    model = sp.Regression("y ~ x", data, prior="flat")
    result = sp.compare(model, ["auto", "mle", "bootstrap"], prob=0.9, seed=1)
    assert list(result.table["verdict"]) == ["agrees", None, None]

    line, slope = stats.linregress(data.x, data.y), result.intervals.loc["beta[x]"]
    expected = stats.t.interval(0.9, 58, line.slope, line.stderr)
    assert tuple(slope.loc["mle", ["lower", "upper"]]) == pytest.approx(expected)
    # A 5% point of 4,000 draws has a standard error of 0.033 sd.
    credible = tuple(slope.loc["auto", ["lower", "upper"]])
    assert credible == pytest.approx(expected, abs=4 * 0.034 * line.stderr)
    page = result.to_html(tmp_path / "report.html").read_text(encoding="utf-8")
    for kind in ("credible (equal-tailed)", "confidence (analytic)", "bootstrap (widened-BCa)"):
        assert f"90% {kind}" in str(result)
        assert f"90% {kind}" in page

    ratios = sp.compare(model, ["mle"], var_names="beta[x]", transform=np.exp, prob=0.9)
    assert ratios.reference is None
    assert ratios.intervals[["lower", "upper"]].to_numpy()[0] == pytest.approx(
        np.exp(expected), rel=1e-5
    )


def test_acceptance_against_width_follows_the_closed_form():
    """On a standard normal, a walk of width s accepts (2/π) arctan(2/s) of its proposals."""
    model = sp.Conjugate([0.0], "normal", sigma=1.0, prior="flat")
    scales = np.array([0.1, 2.4, 50])
    result = sp.proposal_widths(model, scales, seed=1)
    expected = 2 / np.pi * np.arctan(2 / scales)
    error = np.sqrt(expected * (1 - expected) / 4000)
    assert (abs(result.table["acceptance"] - expected) < 4 * error).all()
    assert result.best == 2.4
    figure = result.plot()
    assert list(figure.axes[1].lines[0].get_ydata()) == list(result.table["ess_bulk"])
    plt.close(figure)


def test_acceptance_falls_with_the_dimension():
    """On a standard normal in d dimensions, a walk of width s accepts 2 P(t_d > s √d/2)."""
    model = sp.Conjugate(np.zeros(4), "normal", groups=range(4), sigma=1.0, prior="flat")
    found = sp.proposal_widths(model, [1], seed=1).table["acceptance"].item()
    expected = 2 * stats.t.sf(1, 4)
    assert abs(found - expected) < 4 * np.sqrt(expected * (1 - expected) / 4000)


def test_the_usual_widths_find_the_posterior_at_any_scale():
    model = sp.Conjugate([0.0], "normal", sigma=0.02, prior="flat")
    result = sp.proposal_widths(model, seed=1)
    assert 0.02 < result.best < 0.1
    assert result.table["acceptance"].iloc[0] > 0.9 > 0.03 > result.table["acceptance"].iloc[-1]
