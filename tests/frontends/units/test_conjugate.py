"""`Conjugate` against closed forms and SciPy's quadrature."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from posteriors import assert_converged, assert_moments, assert_same_posterior
from scipy import integrate, stats

from srai_ppl import Conjugate, DataError, ModelError, ModelWarning, Prior, fit, summary
from srai_ppl.samplers.gibbs import collapsed as slice_sweep
from srai_ppl.samplers.gibbs.choice import own_sweep

Y = np.array([1.2, 2.4, 1.3, 1.3, 0.0, 1.0, 1.8, 0.8, 4.6, 1.4])
TWO = ["a"] * 4 + ["b"] * 6
GAMMA = Prior("Gamma", alpha=2, beta=1)
JOINT = Prior("NormalInverseGamma", mu=0.5, precision=2, alpha=3, beta=2)
PRECISION = Prior("Gamma", alpha=2, beta=2, on="precision")
SHARES = np.array([0.025, 0.5, 0.975])

CLOSED = {
    "beta": (Conjugate(2, "binomial", trials=11, prior="flat"), stats.beta(3, 10)),
    "bernoulli": (
        Conjugate([True, False, True], "binomial", prior="jeffreys"),
        stats.beta(2.5, 1.5),
    ),
    "poisson": (Conjugate([1.0, 2.0, 3.0], "poisson", prior=GAMMA), stats.gamma(8, scale=1 / 4)),
    "jeffreys rate": (
        Conjugate(0, "poisson", exposure=4, prior="jeffreys"),
        stats.gamma(0.5, scale=1 / 4),
    ),
    "flat rate": (Conjugate([3, 1], "poisson", prior="flat"), stats.gamma(5, scale=1 / 2)),
    "exponential": (
        Conjugate([1.5, 2.5], "exponential", prior="jeffreys"),
        stats.gamma(2, scale=1 / 4),
    ),
    "normal": (
        Conjugate([1, 4], "normal", sigma=[1, 2], prior=Prior("Normal", mu=1, sigma=2)),
        stats.norm(1.5, 1.5**-0.5),
    ),
    "t": (Conjugate(Y, "normal", prior="flat"), stats.t(9, Y.mean(), stats.sem(Y))),
}


@pytest.mark.parametrize("name", CLOSED)
def test_the_posterior_is_the_textbook_one(name):
    model, law = CLOSED[name]
    assert_allclose(next(iter(model.posterior().values())).ppf(SHARES), law.ppf(SHARES))
    for method in ("auto", "gibbs", "metropolis"):
        draws = fit(model, method, seed=1)["posterior"][model.layout.variables[0]]
        assert_moments(law.cdf(draws), mean=0.5, sd=12**-0.5)


def test_the_flat_prior_gives_the_chi_squared_interval_for_sigma():
    expected = np.sqrt(9 * Y.var(ddof=1) / stats.chi2(9).isf(SHARES))
    assert_allclose(CLOSED["t"][0].posterior()["sigma"].ppf(SHARES), expected)


def test_laplace_reports_mode_and_curvature_on_one_scale():
    found = fit(CLOSED["beta"][0], "laplace", seed=1)["approximation"]
    assert_allclose(found["mean"], -1.203973, rtol=1e-6)
    assert_allclose(np.sqrt(found["covariance"]), 0.658281, rtol=1e-6)


def test_mean_field_is_exact_for_one_normal_mean():
    model = Conjugate(
        [248, 251, 255, 246, 250], "normal", sigma=4, prior=Prior("Normal", sigma=1000)
    )
    found = fit(model, "vi", seed=1)["approximation"]
    assert_allclose(found["mean"], 249.99920, rtol=1e-7)
    assert_allclose(np.ravel(found["elbo"])[-1], -19.321096, rtol=1e-7)


@pytest.mark.parametrize(
    ("family", "y", "options"),
    [
        ("binomial", [2, 5, 0], {"trials": 7, "prior": Prior("Beta", alpha=2, beta=3)}),
        ("poisson", [2, 5, 0], {"exposure": 0.7, "prior": GAMMA}),
        ("exponential", [2, 5, 0.3], {"prior": GAMMA}),
        ("normal", [2, 5, 0.3], {"sigma": 2, "prior": Prior("Normal", mu=1, sigma=3)}),
        ("normal", [2, 5, 0.3], {"prior": JOINT}),
        ("multinomial", [[2, 5, 0], [3, 3, 1], [0, 0, 7]], {"prior": "jeffreys"}),
    ],
)
def test_the_evidence_grows_by_the_predictive_density_of_each_new_row(family, y, options):
    sizes = {name: value for name, value in options.items() if name != "prior"}
    before, at_once = Conjugate(y[:2], family, **options), Conjugate(y, family, **options)
    after = before.update(y[2:], **sizes)
    assert after.density.exact().log_evidence == at_once.density.exact().log_evidence
    law = before.predictive(**({"trials": 7} if family == "multinomial" else sizes))
    expected = (law.logpdf if hasattr(law, "logpdf") else law.logpmf)(y[2])
    gain = after.density.exact().log_evidence - before.density.exact().log_evidence
    assert_allclose(gain, expected)


def test_the_evidence_holds_every_constant():
    assert_allclose(CLOSED["beta"][0].density.exact().log_evidence, -np.log(12))
    law = stats.multivariate_t(np.full(10, 0.5), 2 / 3 * (np.eye(10) + 1 / 2), df=6)
    assert_allclose(Conjugate(Y, "normal", prior=JOINT).density.exact().log_evidence, law.logpdf(Y))
    assert CLOSED["t"][0].density.exact().log_evidence is None


def test_updating_rescales_defaults_and_adds_units():
    updated = Conjugate(Y[4:], "normal", TWO[4:]).update(Y[:4], TWO[:4])
    for name, law in Conjugate(Y, "normal", TWO).posterior().items():
        assert_allclose(updated.posterior()[name].ppf(0.9), law.ppf(0.9))
    ordered = Conjugate([1, 0], "binomial", pd.Categorical(["z", "a"], ["z", "a"]))
    assert ordered.update(1, "b").levels == ["z", "a", "b"]
    with pytest.raises(DataError, match="need trials"):
        CLOSED["beta"][0].update(1)


def test_the_posterior_mean_is_a_weighted_average():
    model = Conjugate([7, 3], "binomial", ["a", "b"], Prior("Beta", alpha=2, beta=8), [10, 30])
    weight = model.prior_weight
    assert_allclose(weight, [0.5, 0.25])
    assert_allclose(model.posterior()["p"].mean(), weight * 0.2 + (1 - weight) * [0.7, 0.1])
    assert_allclose(model.predictive(trials=10, groups="b").mean(), 1.25)


@pytest.mark.parametrize(
    "y",
    [
        {"x": 2, "y": 0, "z": 1},
        pd.Series([2, 0, 1], index=list("xyz")),
        pd.DataFrame({"x": [1, 1], "y": [0, 0], "z": [0, 1]}),
        pd.Categorical(list("zxx"), list("xyz")),
    ],
)
def test_categories_may_come_in_any_form(y):
    model = Conjugate(y, "multinomial")
    assert_allclose(model.update(["y", "y"]).posterior()["p"].alpha, [3, 3, 2])
    draws = fit(model, seed=1)["posterior"]["p"]
    assert_moments(draws.sel(category="x"), mean=0.5, sd=stats.beta(3, 3).std())


def moments_by_quadrature(density, lower, upper, points):
    mass, first, second = (
        integrate.quad(lambda x, k=k: x**k * density(x), lower, upper, points=points)[0]
        for k in range(3)
    )
    return first / mass, np.sqrt(second / mass - (first / mass) ** 2)


@pytest.mark.parametrize("method", ["auto", "gibbs", "metropolis"])
def test_both_modes_under_a_heavy_tailed_prior_get_their_mass(method):
    prior = Prior("Cauchy", alpha=0, beta=0.01)
    model = Conjugate(4.0, "normal", sigma=1, prior=prior)
    expected = moments_by_quadrature(
        lambda x: stats.norm.pdf(x, 4) / (1e-4 + x * x), -9, 14, [0, 4]
    )
    assert_moments(fit(model, method, seed=1)["posterior"]["mu"], *expected)
    assert_allclose(model.sensitivity([prior])[["mean", "sd"]], [expected], rtol=1e-4)
    with pytest.raises(ModelError, match="no closed form"):
        model.posterior()


def test_quadrature_catches_a_jump_without_its_jacobian(monkeypatch):
    model = Conjugate(4.0, "normal", sigma=1, prior=Prior("Cauchy", alpha=0, beta=0.01))
    kernel, rng = own_sweep(model.density), np.random.default_rng(1)
    carry = slice_sweep.carry
    monkeypatch.setattr(slice_sweep, "carry", lambda *given: (carry(*given)[0], 0.0))
    compiled, frames = kernel.compiled, (kernel.centres, kernel.roots)
    sweep = slice_sweep.slice_sweep.py_func
    monkeypatch.setattr(slice_sweep, "slice_step", slice_sweep.slice_step.py_func)
    monkeypatch.setattr(slice_sweep, "_along", slice_sweep._along.py_func)
    rows = sweep(compiled.address, compiled.data, rng, np.zeros(1), *frames, 2000, 1)
    with pytest.raises(AssertionError):
        assert_moments(rows.reshape(4, -1), mean=model.sensitivity([model.prior])["mean"].item())


@pytest.mark.parametrize(
    ("groups", "prior"),
    [
        (None, {"mu": Prior("Normal"), "sigma": PRECISION}),
        (TWO, {"mu": Prior("Laplace", mu=1, b=0.3), "sigma": Prior("HalfNormal", sigma=2)}),
        (None, Prior("JZS")),
        (TWO, Prior("JZS")),
    ],
)
def test_samplers_agree_with_the_grid_for_an_unknown_sigma(groups, prior):
    model = Conjugate(Y, "normal", groups, prior)
    gibbs = fit(model, "gibbs", seed=1)
    assert_same_posterior(gibbs, fit(model, "metropolis", seed=2))
    sigma = gibbs["posterior"]["sigma"].values.reshape(4, 1000, -1)[..., 0]
    assert_moments(sigma, mean=model.sensitivity([prior])["mean"].iloc[1])


def test_the_grid_reproduces_a_closed_form():
    nearly_flat = {"mu": Prior("Normal", sigma=1e6), "sigma": Prior("LogFlat")}
    table = Conjugate(Y, "normal").sensitivity({"closed": "flat", "grid": nearly_flat}, prob=0.9)
    assert_allclose(table.loc["grid"], table.loc["closed"], rtol=2e-3)


def test_hundreds_of_units_converge_under_a_prior_that_is_not_conjugate():
    y = np.random.default_rng(1).poisson(3, 200)
    rate = fit(Conjugate(y, "poisson", range(200), Prior("LogNormal")), seed=1)["posterior"]["rate"]
    for unit in (y.argmin(), y.argmax(), 199):
        density = lambda x, k=y[unit]: stats.poisson.pmf(k, x) * stats.lognorm.pdf(x, 1)  # noqa: E731
        assert_converged(rate[..., unit])
        assert_moments(rate[..., unit], *moments_by_quadrature(density, 0, 60, [1, 5]))


def test_a_prior_that_only_pymc_knows_is_integrated_too():
    prior = Prior("Weibull", alpha=2, beta=3)
    model = Conjugate([3, 4], "poisson", prior=prior)
    expected = moments_by_quadrature(lambda x: x**8 * np.exp(-2 * x - (x / 3) ** 2), 0, 30, [3])
    assert_allclose(model.sensitivity([prior])[["mean", "sd"]], [expected], rtol=1e-4)
    assert_moments(fit(model, seed=1)["posterior"]["rate"], *expected)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("y", [0, [0, 0, 0], [1, 1, 1]])
@pytest.mark.parametrize("family", ["binomial", "poisson", "exponential", "normal"])
def test_defaults_are_proper_on_degenerate_data(family, y):
    model = Conjugate(y, family)
    assert model.defaulted == model.layout.variables
    assert np.isfinite(model.density.exact().log_evidence)
    assert np.isfinite(fit(model, seed=1)["posterior"].to_dataset().to_dataarray()).all()


@pytest.mark.parametrize(
    ("family", "name", "power"), [("normal", "mu", 1), ("exponential", "rate", -1)]
)
def test_defaults_follow_the_units_of_the_data(family, name, power):
    plain, scaled = (Conjugate(y, family, TWO).posterior()[name].ppf(0.9) for y in (Y, 1e-9 * Y))
    assert_allclose(scaled, plain * 1e-9**power)


def test_a_conflict_of_prior_and_data_is_told():
    with pytest.warns(ModelWarning, match="data put mu near 101"):
        fit(Conjugate([100, 102], "normal", sigma=1, prior=Prior("Normal")), seed=1)
    assert Conjugate(3, "binomial", trials=10**9).density.cautions() == []


@pytest.mark.parametrize(
    ("y", "family", "options", "error", "message"),
    [
        ([0.9, 1.9, 2.9], "poisson", {}, DataError, "row 1 is 0.9"),
        ([1, np.nan], "normal", {}, DataError, "missing in row 2"),
        (7, "binomial", {}, DataError, "unless trials= is given"),
        (7, "binomial", {"trials": 5}, DataError, "cannot exceed trials"),
        (-1, "exponential", {}, DataError, "waiting times"),
        ([1, 2], "multinomial", {"trials": 4}, DataError, "sum of the counts"),
        ([1, 2], "multinomial", {"prior": Prior("Dirichlet", a=[1, 1, 1])}, ModelError, "2 categ"),
        (1, "binomial", {"prior": GAMMA}, ModelError, "between 0 and 1"),
        (1, "poisson", {"prior": "vague"}, ModelError, "'flat' or 'jeffreys'"),
        (1, "poisson", {"prior": PRECISION}, ModelError, "is for a scale"),
        (1, "normal", {"prior": JOINT, "sigma": 1}, ModelError, "unknown sigma"),
        (1, "normal", {"prior": "flat"}, ModelError, "improper.*too few values"),
        ([0.1] * 3, "normal", {"prior": "jeffreys"}, ModelError, "improper.*does not vary"),
        (0, "poisson", {"prior": Prior("LogFlat")}, ModelError, "improper.*no events"),
    ],
)
def test_bad_arguments_are_named(y, family, options, error, message):
    with pytest.raises(error, match=message):
        Conjugate(y, family, **options)


def test_the_template_keeps_its_own_copy_of_the_data():
    y = Y.copy()
    model = Conjugate(y, "normal")
    y[0] = 99
    assert model.y[0] == Y[0]
    with pytest.raises(ValueError, match="read-only"):
        model.y[0] = 99


@pytest.mark.parametrize("name", CLOSED)
def test_the_plot_draws_the_posterior_density(name):
    import matplotlib.pyplot as plt

    model, law = CLOSED[name]
    figure = model.plot()
    plt.close(figure)
    lines = {line.get_label(): line for line in figure.axes[0].lines}
    assert set(lines) == {"prior", "likelihood", "posterior"}
    x, height = lines["posterior"].get_data()
    assert_allclose(height, law.pdf(x), rtol=2e-3, atol=1e-300)


@pytest.mark.parametrize(
    ("family", "name", "at", "slope", "information"),
    [  # with the slope of the variable in γ, its logit or log, and γ's Fisher information
        ("binomial", "p", SHARES, SHARES * (1 - SHARES), SHARES * (1 - SHARES)),
        ("poisson", "rate", 9 * SHARES, 9 * SHARES, 9 * SHARES),
        ("exponential", "rate", 9 * SHARES, 9 * SHARES, 1),
    ],
)
def test_jeffreys_rule_gives_one_prior_on_any_scale_and_flatness_does_not(
    family, name, at, slope, information
):
    def on_other_scale(rule):
        prior = Conjugate([1, 1], family, prior=rule).priors[name]
        return prior.log_density(at) + np.log(slope)

    assert np.ptp(on_other_scale("jeffreys") - np.log(information) / 2) < 1e-12
    assert np.ptp(on_other_scale("flat")) > 1


def test_the_posterior_approaches_the_normal_as_the_data_grow():
    def miss(events):
        """How far the upper end lies from the normal's, in standard deviations."""
        model = Conjugate(events, "poisson", exposure=events, prior="jeffreys")
        row = summary(fit(model, draws=50_000, seed=1)).loc["rate"]
        return (row["upper"] - row["mean"]) / row["sd"] - stats.norm.ppf(0.975)

    error = np.sqrt(0.025 * 0.975 / 200_000) / 0.03  # of that quantile, whose density is over 0.03
    for events in (2, 50, 20_000):
        law = stats.gamma(events + 0.5)
        exact = (law.ppf(0.975) - law.mean()) / law.std() - stats.norm.ppf(0.975)
        assert miss(events) == pytest.approx(exact, abs=4 * error)
    assert abs(miss(20_000)) < 4 * error < miss(2)
