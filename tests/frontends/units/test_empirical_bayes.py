"""Hyperparameters against closed forms and SciPy's optimiser."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from posteriors import assert_moments
from scipy import optimize, stats
from scipy.special import expit

from srai_ppl import EmpiricalBayes, Hierarchical, ModelError, ModelWarning, fit

COUNTS = np.array([5, 1, 5, 14, 3, 19, 1, 1, 4, 22])
SIZES = np.array([94, 16, 63, 126, 5, 31, 2, 2, 4, 30])


def test_a_balanced_normal_layout_has_the_estimates_of_the_analysis_of_variance():
    rng = np.random.default_rng(1)
    table = rng.normal(1500, 40, (6, 1)) + rng.normal(0, 30, (6, 5))
    within, means = table.var(1, ddof=1).mean(), table.mean(1)
    model = EmpiricalBayes(table.ravel(), "normal", np.repeat(list("abcdef"), 5))
    expected = {"mu": means.mean(), "tau": (means.var() - within / 5) ** 0.5, "sigma": within**0.5}
    assert model.hyperparameters == pytest.approx(expected, rel=1e-6)
    weight = within / 5 / means.var()
    assert_allclose(model.shrinkage, weight, rtol=1e-6)
    assert_allclose(model.posterior()["theta"].mean(), means + weight * (means.mean() - means))


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_counts_reach_the_maximum_of_scipys_marginal(family):
    def law(u):
        if family == "binomial":
            return stats.betabinom(SIZES, *np.exp(u[1]) * expit([u[0], -u[0]]))
        return stats.nbinom(np.exp(u[0]), 1 / (1 + SIZES / np.exp(u[1])))

    best = optimize.minimize(lambda u: -law(u).logpmf(COUNTS).sum(), [0, 0])
    model = EmpiricalBayes(
        COUNTS, family, **{"trials" if family == "binomial" else "exposure": SIZES}
    )
    first = expit(best.x[0]) if family == "binomial" else np.exp(best.x[0])
    assert_allclose(list(model.hyperparameters.values()), [first, np.exp(best.x[1])], rtol=1e-4)
    assert_allclose(model.log_marginal_likelihood, -best.fun)
    result, posterior = fit(model, seed=1, log_likelihood="marginal"), model.posterior()["theta"]
    assert list(result["posterior"].data_vars) == ["theta"]
    assert_moments(result["posterior"]["theta"][..., 3], posterior.mean()[3], posterior.std()[3])
    assert_allclose(result["log_likelihood"]["y"][0, 0].sum(), -best.fun)


@pytest.mark.parametrize(
    ("family", "options", "theta", "height"),
    [
        ("binomial", {"trials": 20}, 0.25, -9.833957),
        ("poisson", {}, 5, -10.624135),
        ("normal", {"sigma": 1}, 5, -1 - 3 * np.log(2 * np.pi)),
    ],
)
def test_complete_pooling_is_a_stated_result(family, options, theta, height):
    model = EmpiricalBayes([5, 4, 5, 6, 5, 5], family, **options)
    assert model.complete_pooling
    assert "complete pooling" in repr(model)
    assert_allclose(model.log_marginal_likelihood, height, rtol=1e-7)
    with pytest.warns(ModelWarning, match="intervals collapse"):
        assert_allclose(fit(model, seed=1)["posterior"]["theta"], theta)
    with pytest.warns(ModelWarning, match="intervals collapse"):
        assert_allclose(model.posterior()["theta"].interval(0.95), theta)


def test_the_higher_of_two_peaks_wins():
    """Two precise units that agree make a peak at tau = 0, and the rest make a higher one."""
    y, sigma = np.array([0, 0, -30, 25, 40, -35]), np.array([0.1, 0.1, 5, 5, 5, 5])
    taus = np.linspace(0, 60, 6001)[:, None]
    weights = 1 / (taus**2 + sigma**2)
    mu = (weights @ y / weights.sum(1))[:, None]
    heights = stats.norm.logpdf(y, mu, weights**-0.5).sum(1)
    assert heights[0] > heights[1]
    found = EmpiricalBayes(y, "normal", sigma=sigma).hyperparameters["tau"]
    assert found == pytest.approx(taus[heights.argmax(), 0], abs=0.01)


@pytest.mark.parametrize(
    ("family", "options", "cause"),
    [("normal", {}, "sigma has no estimate"), ("binomial", {"trials": 5}, "kappa = 0")],
)
def test_a_likelihood_without_a_maximum_is_refused(family, options, cause):
    with pytest.raises(ModelError, match=cause):
        EmpiricalBayes([0, 5, 5, 0], family, **options)


@pytest.mark.parametrize("kind", [EmpiricalBayes, Hierarchical])
def test_the_plot_shows_each_estimate_and_where_it_shrinks_to(kind):
    model = kind(COUNTS, "poisson", [f"$\\{k}$" for k in "abcdefghij"], exposure=SIZES)
    result = fit(model, seed=1)
    figure, own = model.plot(result), model.plot(seed=1)
    figure.canvas.draw()
    plt.close("all")
    lines = {line.get_label(): line.get_xdata() for line in figure.axes[0].lines}
    means = result["posterior"]["theta"].mean(("chain", "draw"))
    assert_allclose(lines["its own data"], COUNTS / SIZES)
    assert_allclose(lines["posterior mean"], means)
    error = result["posterior"]["theta"].std(("chain", "draw")) / np.sqrt(1000)
    assert (abs(own.axes[0].lines[-1].get_xdata() - means) < 4.5 * error).all()


def test_a_hierarchy_plots_the_pooled_interval():
    model = Hierarchical([28, 8, -3, 7], "normal", list("abcd"), sigma=[15, 10, 16, 11])
    result = fit(model, seed=1)
    (diamond,) = model.plot(result, prob=0.9).axes[0].patches
    plt.close("all")
    assert_allclose(diamond.get_xy()[:3, 0], result["posterior"]["mu"].quantile([0.05, 0.5, 0.95]))
