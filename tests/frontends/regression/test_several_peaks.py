"""Likelihoods that are not log-concave, against sums over grids that hold every mode."""

import numpy as np
import pytest
from posteriors import assert_moments
from scipy import special, stats

import srai_ppl as sp
from srai_ppl import Prior

RNG = np.random.default_rng(0)
X, NOISE = RNG.normal(size=(2, 24))
PRIOR = {
    "beta": Prior("Normal", sigma=10),
    "sigma": Prior("LogNormal", mu=0, sigma=2),
    "nu": Prior("Gamma", alpha=2, beta=0.5),
}
SIGMAS, NUS = np.geomspace(0.02, 20, 36), np.geomspace(0.15, 40, 20)


def log_t(residuals, sigma, nu):
    peak = special.gammaln((nu + 1) / 2) - special.gammaln(nu / 2) - np.log(nu * np.pi) / 2
    return peak - np.log(sigma) - (nu + 1) / 2 * np.log1p((residuals / sigma) ** 2 / nu)


def over_scales(log_integrand):
    """log Σ over σ and ν, under their priors, of what a function of the two gives."""
    terms = [
        log_integrand(sigma, nu) - np.log(sigma) ** 2 / 8 + 2 * np.log(nu) - nu / 2
        for sigma in SIGMAS
        for nu in NUS
    ]
    return special.logsumexp(terms, axis=0)


def assert_marginal(draws, grid, log_density, cut):
    """The mean, the sd and the mass on one side of the valley at `cut`, which must be shared."""
    weights = special.softmax(log_density)
    mean, below = weights @ grid, weights @ (grid < cut)
    assert 0.02 < below < 0.98
    assert_moments(draws, mean, np.sqrt(weights @ (grid - mean) ** 2))
    errors = np.sqrt(below * (1 - below) / 400)  # of the least effective size that a fit accepts
    assert abs((np.asarray(draws) < cut).mean() - below) < 3 * errors


@pytest.mark.parametrize(
    ("x", "y", "cut"),
    [
        pytest.param(np.ones(24), 0.05 * NOISE + 4 * (np.arange(24) < 11), 0.5, id="two clusters"),
        pytest.param(
            np.append(X, [8, 8.1, 7.9, 8.2]),
            np.append(X + 0.6 * NOISE, [-8, -8.3, -7.7, -8.1]),
            0,
            id="outliers at high leverage",
        ),
        pytest.param(X, X * (-1) ** np.arange(24) + 0.1 * NOISE, 0, id="crossed lines"),
    ],
)
def test_clustered_outliers_get_every_mode(x, y, cut):
    grid = np.arange(-3, 7, 0.01) + 0.005
    residuals = y - grid[:, None] * x
    exact = over_scales(lambda *scales: log_t(residuals, *scales).sum(axis=1)) - grid**2 / 200
    model = sp.Regression("y ~ 0 + x", {"x": x, "y": y}, "student_t", prior=PRIOR)
    assert_marginal(sp.fit(model, seed=1)["posterior"]["beta"][..., 0], grid, exact, cut)


def test_a_mistyped_predictor_narrows_no_default_prior():
    """Its row alone would hold least squares, and a prior scaled by sd(x), at a slope of zero."""
    x = np.append(X, 1e4)
    model = sp.Regression("y ~ x", {"x": x, "y": np.append(3 * X + 0.1 * NOISE, 0)}, "student_t")
    slope = sp.summary(sp.fit(model, seed=1)).loc["beta[x]"]
    assert slope["lower"] < 3 < slope["upper"] < 3.2
    assert sp.estimate(model).table.loc["x", "estimate"] == pytest.approx(slope["mean"], abs=0.02)


def test_a_wild_response_is_no_harder_than_a_mild_one():
    y = np.append(X + NOISE, 1e10)
    fit = sp.fit(sp.Regression("y ~ x", {"x": np.append(X, 0), "y": y}, "student_t"), seed=1)
    assert fit.attrs["converged"] and sp.summary(fit).loc["beta[x]", "sd"] < 0.5


def test_ties_are_passed_over_unless_they_leave_no_peak():
    scores = np.round(1.1 * np.random.default_rng(1).normal(size=100))
    fit = sp.fit(sp.Regression("y ~ 1", {"y": scores}, "student_t"), seed=1)
    assert fit["posterior"]["sigma"].min() > 0.3
    mostly_zero = sp.Regression("y ~ 1", {"y": NOISE * (np.arange(24) > 14)}, "student_t")
    for verb in (sp.fit, sp.estimate):
        with pytest.raises(sp.ModelError, match="sigma falls to zero"):
            verb(mostly_zero)


def test_zeros_that_either_part_could_explain():
    """A slope can take the zeros on either side of the counts, and leave the rest to p_zero."""
    x = np.array([-3.0] * 6 + [-0.05, 0, 0.05, 0] + [3] * 6)
    y = np.array([0] * 6 + [9, 10, 9, 11] + [0] * 6)
    intercepts, slopes = np.linspace(1.2, 3.2, 41), np.arange(-18, 18, 0.05) + 0.025
    p_zero = np.linspace(0.005, 0.995, 100)[:, None, None, None]
    counts = stats.poisson.pmf(y, np.exp(intercepts[:, None, None] + slopes[:, None] * x))
    joint = (p_zero * (y == 0) + (1 - p_zero) * counts).prod(axis=-1).sum(axis=0)
    exact = np.log(np.exp(-(intercepts**2) / 200) @ joint) - slopes**2 / 200
    model = sp.Regression("y ~ x", {"x": x, "y": y}, "zero_inflated_poisson", prior=PRIOR["beta"])
    assert_marginal(sp.fit(model, seed=1)["posterior"]["beta"][..., 1], slopes, exact, 0)


LEVELS = np.repeat(np.arange(4), [10, 8, 2, 4])
SPLIT = 0.3 * NOISE + np.array([0] * 18 + [0, 9] + [0, 0, 6, 6])


@pytest.mark.slow
@pytest.mark.parametrize("terms", ["0 + C(g)", "0 + (1 | g)"])
def test_levels_whose_rows_disagree_get_both_accounts(terms):
    """Given the scales the levels are independent, so each is a sum over one grid."""
    grid, sds = np.arange(-30, 40, 0.04) + 0.02, np.geomspace(1, 20, 25)
    sd_prior = stats.lognorm(0.4, 0, 5).logpdf(sds) + np.log(sds)
    if "|" not in terms:
        sds, sd_prior = np.array([10.0]), np.zeros(1)
    population = stats.norm.pdf(grid, 0, sds[:, None])

    def last_level(sigma, nu):
        rows = log_t(SPLIT - grid[:, None], sigma, nu)
        *others, last = (rows[:, k == LEVELS].sum(axis=1) for k in range(4))
        given_sd = sd_prior + sum(np.log(population @ np.exp(own) + 1e-300) for own in others)
        return last + special.logsumexp(given_sd[:, None], b=population, axis=0)

    prior = PRIOR | ({"g_sd": Prior("LogNormal", mu=np.log(5), sigma=0.4)} if "|" in terms else {})
    model = sp.Regression(f"y ~ {terms}", {"g": LEVELS, "y": SPLIT}, "student_t", prior=prior)
    posterior = sp.fit(model, seed=1)["posterior"]
    draws = posterior["g_effect"][:, :, -1, 0] if "|" in terms else posterior["beta"][..., -1]
    assert_marginal(draws, grid, over_scales(last_level), 3)


MANY = np.r_[np.repeat(np.arange(4), 10), np.repeat(np.arange(4, 12), 2)]
PAIRS = np.r_[0.3 * RNG.normal(size=40), np.tile([1.0, -4.0], 8) + np.linspace(0, 1, 16)]
KNOWN = {
    "beta": Prior("Normal", sigma=3),
    "sigma": Prior("LogNormal", mu=np.log(0.3), sigma=0.01),
    "nu": Prior("LogNormal", mu=np.log(3), sigma=0.01),
}


def many_split_levels(terms):
    prior = KNOWN | ({"g_sd": Prior("LogNormal", mu=np.log(3), sigma=0.01)} if "|" in terms else {})
    return sp.Regression(f"y ~ {terms}", {"g": MANY, "y": PAIRS}, "student_t", prior=prior)


@pytest.mark.slow
@pytest.mark.parametrize("terms", ["0 + C(g)", "0 + (1 | g)"])
def test_each_of_many_split_levels_gets_both_accounts(terms):
    """Eight pairs of rows that disagree make 256 modes."""
    fit, grid = sp.fit(many_split_levels(terms), seed=1), np.arange(-10, 10, 0.01)
    draws = fit["posterior"]["g_effect"][..., 0] if "|" in terms else fit["posterior"]["beta"]
    assert fit.attrs["converged"]
    for level in range(4, 12):
        rows = log_t(PAIRS[level == MANY] - grid[:, None], 0.3, 3).sum(axis=1)
        assert_marginal(draws[..., level], grid, rows - grid**2 / 18, -1)


def test_draws_that_miss_a_levels_mode_are_doubted():
    rng = np.random.default_rng(0)
    last_rows = np.array([PAIRS[level == MANY][-1] for level in range(12)])
    values = {"beta": last_rows + 0.3 * rng.standard_t(3, (4, 250, 12))}
    values |= {"sigma": np.full((4, 250), 0.3), "nu": np.full((4, 250), 3.0)}
    (doubt,) = many_split_levels("0 + C(g)").density.doubts(values, {})
    assert "miss another mode" in doubt
