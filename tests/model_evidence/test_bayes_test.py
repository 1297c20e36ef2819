"""Bayesian tests and Bayes factors, against closed forms, R and SciPy's quadrature."""

import math

import numpy as np
import pandas as pd
import pytest
from reference import cases_of, load_case
from scipy import integrate, stats

import srai_ppl as sp

UNIFORM = sp.Prior("Beta", alpha=1, beta=1)
STANDARD = sp.Prior("Normal", mu=0, sigma=1)
EFFECTS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])


def rows(count=40):
    rng = np.random.default_rng(3)
    x, z = rng.normal(5, 2, count), rng.normal(size=count)
    z = z + 0.4 * x
    y = 1 + 0.5 * x + 0.2 * z + rng.normal(size=count)
    hit = rng.random(count) < 1 / (1 + np.exp(2.5 - 0.5 * x))
    return pd.DataFrame({"x": x, "z": z, "y": y, "hit": hit, "g": np.arange(count) % 5})


@pytest.mark.parametrize("name", cases_of("bayes_factor_proportion"))
def test_a_proportion_agrees_with_r(name):
    case, data = load_case(name)
    null = stats.logistic.ppf(case["model"]["null_value"])
    for expected in case["expected"]["fits"]:
        prior = sp.Prior("Logistic", mu=null, s=expected["scale"])
        model = sp.Regression("x ~ 1", data, "bernoulli", prior=prior)
        found = sp.bayes_test(model, {"beta[Intercept]": null})
        assert found.bayes_factor == pytest.approx(expected["bf10"], rel=1e-4)


@pytest.mark.parametrize("name", cases_of("bayes_factor_t"))
def test_every_way_to_write_the_t_test_agrees_with_r(name):
    case, data = load_case(name)
    for expected in case["expected"]["fits"]:
        prior = sp.Prior("JZS", scale=expected["scale"])
        regression = sp.Regression(case["model"]["formula"], data, prior=prior)
        if "group" in data:
            conjugate = sp.Conjugate(data.x, "normal", groups=data.group, prior=prior)
            term, simpler = "beta[group[smoker]]", "x ~ 1"
        else:
            conjugate = sp.Conjugate(data.x - data.y, "normal", prior=prior)
            term, simpler = "beta[Intercept]", "I(x - y) ~ 0"
        null = sp.Regression(simpler, data, prior="flat")
        results = [
            sp.bayes_test(conjugate, {"mu": 0}),
            sp.bayes_test(regression, {term: 0}),
            sp.bayes_factor(regression, null),
            sp.bayes_factor(conjugate, null),
        ]
        found = [result.log_value for result in results]
        assert found == pytest.approx([expected["log_bf10"]] * 4, abs=1e-4)


def test_a_null_far_in_the_tail_or_under_a_heavy_tailed_prior():
    far = sp.Conjugate([2.6, 3.4, 2.9, 3.1], "normal", sigma=1, prior=STANDARD)
    assert sp.bayes_test(far, {"mu": 0}).log_value == pytest.approx(13.595281, abs=1e-6)
    cauchy = sp.Prior("Cauchy", alpha=0, beta=1)
    near = sp.Conjugate([0.1, 0.9, 0.3, 0.7], "normal", sigma=1, prior=cauchy)
    assert sp.bayes_test(near, {"mu": 0}).bayes_factor == pytest.approx(0.490092, abs=1e-6)


def test_one_sided_alternatives_are_not_a_doubling():
    y = stats.zscore(np.arange(20.0), ddof=1) + 0.8 / math.sqrt(20)
    prior = sp.Prior("JZS", scale=0.707)
    models = {
        "mu": sp.Conjugate(y, "normal", prior=prior),
        "beta[Intercept]": sp.Regression("y ~ 1", {"y": y}, prior=prior),
    }
    for label, model in models.items():
        sides = [{label: (0, np.inf)}, {label: (None, 0)}, None]
        found = [sp.bayes_test(model, {label: 0}, side).bayes_factor for side in sides]
        assert found == pytest.approx([0.476845, 0.141166, 0.309006], rel=1e-4)


def test_two_groups_take_a_direction_as_first_less_second():
    data, prior = rows(), sp.Prior("JZS")
    two = sp.Conjugate(data.y, "normal", groups=data.hit.astype(int), prior=prior)
    line = sp.Regression("y ~ hit", data.astype({"hit": int}), prior=prior)
    found = sp.bayes_test(two, {"mu": 0}, {"mu": (None, 0)}).log_value
    expected = sp.bayes_test(line, {"beta[hit]": 0}, {"beta[hit]": (0, None)}).log_value
    assert found == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("successes", "trials"), [(7, 10), (900, 1000)])
def test_ranges_follow_the_posterior_into_far_tails(successes, trials):
    model = sp.Conjugate(successes, "binomial", trials=trials, prior=UNIFORM)
    after = stats.beta(successes + 1, trials - successes + 1)
    odds = after.logsf(0.4) - after.logcdf(0.4)
    found = sp.bayes_test(model, {"p": (0, 0.4)}, prior_probability=None)
    assert found.log_value == pytest.approx(odds - math.log(0.6 / 0.4), abs=1e-6)
    assert math.log(found.null_probability) == pytest.approx(after.logcdf(0.4), abs=1e-6)


def test_a_range_in_the_prior_s_own_tail_and_its_two_sided_complement():
    model = sp.Conjugate([9.0, 11.0], "normal", sigma=1, prior=STANDARD)
    before, after = stats.norm(), stats.norm(20 / 3, 3**-0.5)
    inside = [law.sf(7) - law.sf(8) for law in (before, after)]
    expected = np.diff(stats.logistic.ppf(inside))[0]
    assert sp.bayes_test(model, {"mu": (7, 8)}).log_value == pytest.approx(-expected, abs=1e-6)


@pytest.mark.parametrize(
    ("factor", "words"),
    [
        (2.9, "evidence for the alternative, barely worth mentioning"),
        (3.1, "positive evidence for the alternative"),
        (1 / 19, "positive evidence for the null"),
        (21, "strong evidence for the alternative"),
        (1 / 149, "strong evidence for the null"),
        (151, "very strong evidence for the alternative"),
    ],
)
def test_the_verbal_scale_steps_at_3_20_and_150(factor, words):
    model = sp.Conjugate(math.log(factor) + 0.5, "normal", sigma=1, prior=STANDARD)
    found = sp.bayes_test(model, {"mu": 0}, {"mu": 1})
    assert (found.bayes_factor, found.label) == (pytest.approx(factor), words)


def test_a_factor_that_overflows_keeps_its_logarithm():
    found = sp.bayes_test(sp.Conjugate(9000, "binomial", trials=10_000, prior=UNIFORM), {"p": 0.5})
    expected = -math.log(10_001) - stats.binom.logpmf(9000, 10_000, 0.5)
    assert (found.bayes_factor, found.log_bayes_factor) == (math.inf, pytest.approx(expected))


@pytest.mark.parametrize("successes", [0, 10])
def test_a_u_shaped_prior_keeps_the_mass_where_p_rounds_to_an_end(successes):
    prior = sp.Prior("Beta", alpha=0.01, beta=0.01)
    model = sp.Conjugate(successes, "binomial", trials=10, prior=prior)
    found = sp.bayes_test(model, {"p": (0.1, 0.9)}, prior_probability=None)
    expected = np.diff(stats.beta.cdf([0.1, 0.9], successes + 0.01, 10.01 - successes))[0]
    assert found.null_probability == pytest.approx(expected, rel=1e-5)


def test_costs_and_prior_odds_decide():
    model = sp.Conjugate(9, "binomial", trials=10, prior=UNIFORM)
    factor = (1 / 11) / stats.binom.pmf(9, 10, 0.5)
    found = sp.bayes_test(model, {"p": 0.5}, prior_probability=0.8)
    assert found.null_probability == pytest.approx(0.8 / (0.8 + 0.2 * factor))
    assert found.reject
    assert found.label == "positive evidence for the alternative"
    assert not sp.bayes_test(model, {"p": 0.5}, None, 0.8, costs=(3, 1)).reject
    two_points = sp.bayes_test(sp.Conjugate(9, "binomial", trials=10), {"p": 0.5}, {"p": 0.8})
    assert two_points.bayes_factor == pytest.approx(0.8**9 * 0.2 / 0.5**10)


@pytest.mark.parametrize(
    "prior",
    [
        sp.Prior("Zellner", g=40),
        sp.Prior("JZS"),
        sp.Prior("NormalInverseGamma", mu=0.3, precision=0.5, alpha=2, beta=2),
        {"beta": {"x": STANDARD, "z": STANDARD}},
    ],
    ids=["Zellner", "JZS", "NormalInverseGamma", "default intercept"],
)
def test_a_zero_coefficient_is_the_model_without_the_term(prior):
    full = sp.Regression("y ~ x + z", rows(), prior=prior)
    smaller = {"beta": {"z": STANDARD}} if isinstance(prior, dict) else prior
    expected = sp.bayes_factor(full, sp.Regression("y ~ z", rows(), prior=smaller), seed=1)
    found = sp.bayes_test(full, {"beta[x]": 0}, seed=2)
    assert abs(found.log_value - expected.log_value) < 4 * math.hypot(found.se, expected.se)
    assert found.se < 0.005


def test_a_coefficient_beside_group_effects():
    prior = {"beta": {"x": STANDARD}}
    full = sp.Regression("y ~ x + (1 | g)", rows(), prior=prior)
    expected = sp.bayes_factor(full, sp.Regression("y ~ (1 | g)", rows()))
    found = sp.bayes_test(full, {"beta[x]": 0})
    assert found.log_value == pytest.approx(expected.log_value, abs=1e-4)


def test_a_far_tail_beside_group_effects_matches_the_fixed_model_s_when_groups_are_alike():
    sigma = sp.Prior("HalfNormal", sigma=2)
    prior = {"beta": STANDARD, "sigma": sigma}
    alike = prior | {"g_sd": sp.Prior("HalfNormal", sigma=1e-4)}
    null = {"beta[x]": (None, -0.1)}
    found = sp.bayes_test(sp.Regression("y ~ x + (1 | g)", rows(), prior=alike), null, seed=1)
    expected = sp.bayes_test(sp.Regression("y ~ x", rows(), prior=prior), null)
    assert expected.null_probability < 1e-7
    assert abs(found.log_value - expected.log_value) < 4 * found.se < 0.05


def test_a_prior_with_mass_where_a_probability_rounds_to_one():
    model = sp.Conjugate(3, "binomial", trials=5, prior=sp.Prior("Beta", alpha=0.05, beta=0.05))
    found = sp.bayes_test(model, {"p": (0, 0.5)}).null_probability
    assert found == pytest.approx(stats.beta.cdf(0.5, 3.05, 2.05))


def test_given_probabilities_of_categories():
    model = sp.Conjugate([5, 9, 2], "multinomial", prior=sp.Prior("Dirichlet", a=1))
    null = stats.multinomial.pmf([5, 9, 2], 16, [0.25, 0.5, 0.25])
    assert sp.bayes_test(model, {"p": [0.25, 0.5, 0.25]}).value == pytest.approx(1 / 153 / null)
    with pytest.raises(sp.ModelError, match="add up to 1"):
        sp.bayes_test(model, {"p": 0.3})


def test_the_mean_and_the_spread_of_a_hierarchy():
    prior = {"mu": sp.Prior("Normal", mu=0, sigma=5), "tau": sp.Prior("HalfCauchy", beta=5)}
    model = sp.Hierarchical(EFFECTS, "normal", sigma=ERRORS, prior=prior)

    def mass(mean_variance, lower=0, upper=np.inf):
        def joint(tau):
            covariance = np.diag(ERRORS**2 + tau**2) + mean_variance
            law = stats.multivariate_normal(cov=covariance)
            return 1e13 * law.pdf(EFFECTS) * stats.halfcauchy.pdf(tau, scale=5)

        return integrate.quad(joint, lower, upper)[0]

    assert sp.bayes_test(model, {"mu": 0}).value == pytest.approx(mass(25) / mass(0), rel=1e-5)
    spread = sp.bayes_test(model, {"tau": (0, 5)})
    assert spread.value == pytest.approx(mass(25, lower=5) / mass(25, upper=5), rel=1e-5)
    draws = sp.fit(model, "quadrature", draws=10_000, seed=1).posterior
    for label, values in {"mu": draws.mu, "theta[0]": draws.theta[..., 0]}.items():
        sided = sp.bayes_test(model, {label: (None, 0)}, seed=1)
        assert sided.null_probability == pytest.approx(float((values < 0).mean()), abs=0.008)


def test_the_curve_of_widths_repeats_the_test_under_each_prior():
    def model(width):
        return sp.Conjugate(rows().z - 1.6, "normal", prior=sp.Prior("JZS", scale=width))

    found = sp.bayes_test(model(0.5), {"mu": 0})
    expected = [sp.bayes_test(model(width), {"mu": 0}).value for width in (0.25, 2)]
    assert found.sensitivity([0.5, 4])["value"].tolist() == pytest.approx(expected)
    assert len(found.plot([0.5, 1, 2]).axes[0].lines[0].get_xdata()) == 3

    def logistic(width):
        prior = {"beta": {"x": sp.Prior("Normal", mu=0, sigma=width)}}
        return sp.Regression("hit ~ x", rows(), "bernoulli", prior=prior)

    null = sp.Regression("hit ~ 1", rows(), "bernoulli")
    wider = sp.bayes_factor(logistic(1), null).sensitivity([3])["value"].item()
    assert wider == pytest.approx(sp.bayes_factor(logistic(3), null).value)


def test_model_probabilities_are_prior_times_evidence():
    shapes = {"fair": (50, 50), "any": (1, 1), "heads": (8, 2)}
    models = {
        name: sp.Conjugate(7, "binomial", trials=10, prior=sp.Prior("Beta", alpha=a, beta=b))
        for name, (a, b) in shapes.items()
    }
    joint = np.array([0.5, 0.3, 0.2]) * [stats.betabinom.pmf(7, 10, *ab) for ab in shapes.values()]
    found = sp.model_probabilities(models, {"heads": 0.2, "fair": 0.5, "any": 0.3})
    assert found.table["probability"].tolist() == pytest.approx(joint / joint.sum())
    assert found.best == "fair"
    assert len(found.plot().axes[0].patches) == 6


def test_comparisons_without_meaning_are_refused():
    data = rows()
    full = sp.Regression("y ~ x", data, prior=STANDARD)
    with pytest.raises(sp.DataError, match="different data"):
        sp.bayes_factor(full, sp.Regression("y ~ x", data.iloc[1:], prior=STANDARD))
    with pytest.raises(sp.DataError, match="different data"):
        sp.bayes_factor(full, sp.Regression("I(2 * y) ~ x", data, prior=STANDARD))
    with pytest.raises(sp.ModelError, match=r"stated prior on beta\[x\]"):
        sp.bayes_factor(sp.Regression("y ~ 1", data), sp.Regression("y ~ x", data))
    with pytest.raises(sp.ModelError, match=r"beta\[x\] in model1 is improper"):
        sp.bayes_factor(*(sp.Regression(f, data, prior="flat") for f in ("y ~ x", "y ~ 1")))
    links = [sp.Regression("hit ~ x", data, "bernoulli", k, "flat") for k in ("logit", "probit")]
    with pytest.raises(sp.ModelError, match="doesn't cancel"):
        sp.bayes_factor(*links)


@pytest.mark.parametrize(
    ("prior", "null", "message"),
    [
        (None, {"mu": 0}, "stated prior on mu"),
        ("flat", {"mu": (0, None)}, "improper"),
        (sp.Prior("JZS"), {"mu": (-1, 1)}, "start or end at 0"),
        (sp.Prior("JZS"), {"nu": 0}, "mu"),
        (sp.Prior("JZS"), {"mu": (1, 0)}, "lower below upper"),
        (sp.Prior("JZS"), 0, "must be a dict"),
        ({"sigma": sp.Prior("HalfNormal", sigma=1)}, {"sigma": 0}, "strictly between"),
        ({"sigma": sp.Prior("HalfNormal", sigma=1)}, {"sigma": (-2, -1)}, "no probability"),
    ],
)
def test_hypotheses_without_an_answer_are_refused(prior, null, message):
    with pytest.raises(sp.ModelError, match=message):
        sp.bayes_test(sp.Conjugate([1.0, 2.5, 0.3], "normal", prior=prior), null)
