"""Variational Bayes against exact ELBOs and evidences."""

from concurrent.futures import CancelledError

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import digamma, gammaln, logsumexp

import srai_ppl as sp
from srai_ppl import Prior
from srai_ppl.approximate import coordinate_ascent, elbo, variational
from srai_ppl.approximate.mean_field.choice import closed_field
from srai_ppl.densities.base import Density, Layout
from srai_ppl.densities.run import Settings
from srai_ppl.errors import NotApplicable
from srai_ppl.execution.progress import Progress


class Bell(Density):
    """A normalised Gaussian, so that the evidence is 1."""

    def __init__(self, mean, precision):
        self.mean, self.precision, self.size = mean, precision, len(mean)
        self.layout = Layout({"x": ("axis",)}, ("x",))
        self.peak = np.linalg.slogdet(precision / (2 * np.pi))[1] / 2

    def gradients(self, points):
        slopes = (self.mean - points) @ self.precision
        return self.peak + (slopes * (points - self.mean)).sum(axis=1) / 2, slopes

    def log_density(self, points):
        return self.gradients(points)[0]

    def starts(self):
        return np.zeros((1, self.size))

    def labels(self):
        return [f"x[{axis}]" for axis in range(self.size)]

    def constrain(self, points):
        return {"x": points}

    def unconstrain(self, values):
        return values["x"]


def approximation(model, **options):
    found = sp.fit(model, "vi", seed=1, **options)["approximation"].to_dataset()
    assert (np.diff(found["elbo_history"]) > 0).all()
    return found


def table(rows=120):
    rng = np.random.default_rng(3)
    g, h, x = rng.integers(12, size=rows), rng.integers(5, size=rows), rng.normal(2, 1, rows)
    y = 1 + x / 2 + rng.normal(size=12)[g] + rng.normal(size=5)[h] + rng.normal(size=rows)
    return pd.DataFrame({"y": y, "x": x, "g": g, "h": h, "high": y > 2, "w": 1 + g % 3})


def test_a_normal_mean_far_from_its_vague_prior_is_exact():
    prior = Prior("Normal", mu=0, sigma=1000)
    found = approximation(sp.Conjugate([248, 251, 255, 246, 250], "normal", sigma=4, prior=prior))
    assert found["mean"].item() == pytest.approx(249.99920, abs=1e-5)
    assert found["covariance"].item() ** 0.5 == pytest.approx(1.788852, abs=1e-5)
    assert found["elbo"].item() == pytest.approx(-19.321096, abs=1e-6)


@pytest.mark.parametrize("size", [1, 5, 80])
@pytest.mark.parametrize("init", [None, {"x": 0}], ids=["mode", "far"])
def test_the_optimiser_finds_the_exact_mean_field_of_a_gaussian(size, init):
    units = np.geomspace(1e-3, 1e3, size)
    precision = np.linalg.inv(0.999 + 0.001 * np.eye(size)) / units / units[:, None]
    bell = Bell(250 * units, precision)
    found = approximation(bell, init=init and {"x": np.zeros(size)})
    gap = (np.log(precision.diagonal()).sum() - np.linalg.slogdet(precision)[1]) / 2
    assert found["elbo"].item() == pytest.approx(-gap, abs=1e-5)
    np.testing.assert_allclose(found["mean"] / units, 250, atol=2e-3)
    np.testing.assert_allclose(np.diag(found["covariance"]) * precision.diagonal(), 1, rtol=2e-3)


def test_many_parameters_get_variances_and_no_dense_covariance():
    variances = np.linspace(0.5, 2, 1001)
    bell = Bell(np.ones(1001), np.diag(1 / variances))
    bell.cost = 1e-3
    found = approximation(bell, draws=10)
    assert "covariance" not in found
    np.testing.assert_allclose(found["variance"], variances, rtol=5e-3)


def test_an_unfinished_search_is_reported(monkeypatch):
    monkeypatch.setattr(elbo, "MOST_EVALUATIONS", 3)
    monkeypatch.setattr(coordinate_ascent, "MOST_ROUNDS", 2)
    for model in Bell(np.full(80, 250.0), np.eye(80)), sp.Regression("y ~ x + (1 | g)", table()):
        with pytest.warns(sp.ConvergenceWarning, match="still rising"):
            sp.fit(model, "vi", seed=1)


@pytest.mark.parametrize("model", [Bell(np.ones(2), np.eye(2)), sp.Regression("y ~ x", table())])
def test_a_cancelled_search_stops(model):
    progress = Progress()
    progress.cancelled = True
    with pytest.raises(CancelledError):
        settings = Settings(np.random.SeedSequence(1), progress=progress)
        variational.variational(getattr(model, "density", model), settings)


def test_the_gap_to_a_conjugate_evidence_is_the_known_divergence():
    prior = Prior("NormalInverseGamma", mu=1, precision=0.5, alpha=3, beta=2)
    model = sp.Regression("y ~ x", table(20), prior=prior)
    # With p coefficients the posterior's Gamma has shape a, and the factor's has a + p/2.
    shape, half = 3 + 20 / 2, 2 / 2
    wide = shape + half
    between_gammas = half * digamma(wide) - gammaln(wide) + gammaln(shape)
    between_gammas += shape * np.log(wide / shape) - half
    gap = between_gammas + half * (np.log(wide) - digamma(wide))
    expected = model.density.exact().log_evidence - gap
    assert approximation(model)["elbo"].item() == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize(
    "formula", ["y ~ x", "y ~ x + (1 | g)", "y ~ x + (1 | h) + (1 | g)", "y ~ 0 + (x || g)"]
)
def test_the_closed_elbo_is_the_mean_log_ratio_of_joint_to_approximation(formula):
    density = sp.Regression(formula, table(), precision_weights="w").density
    field, rng = closed_field(density), np.random.default_rng(1)
    history, settled = coordinate_ascent.coordinate_ascent(field, Progress())
    values = field.draw(rng, 20_000)
    terms = density.log_likelihood(values) | density.log_prior(values)
    joint = sum(term.reshape(20_000, -1).sum(axis=1) for term in terms.values())
    _, mean, covariance = field.moments()
    size = len(mean) - len(field.names)
    entropy = stats.multivariate_normal(cov=covariance[:size, :size]).entropy()
    for name in field.names:
        logs = np.log(values[name].ravel())
        entropy += stats.differential_entropy(logs) + logs.mean()
    assert settled
    error = np.hypot(joint.std(), len(field.names)) / np.sqrt(20_000)
    assert abs(joint.mean() + entropy - history[-1]) < 4.5 * error


@pytest.mark.parametrize("closed", [True, False])
def test_the_elbo_of_a_hierarchy_lies_just_below_its_evidence(closed, monkeypatch):
    density = sp.Regression("y ~ x + (1 | g)", table()).density
    axes = np.meshgrid(np.linspace(-1, 2, 120), np.linspace(-6, 3, 120))
    heights = density.collapsed().log_density(np.reshape(axes, (2, -1)).T.copy())
    evidence = logsumexp(heights) + np.log(3 / 119 * 9 / 119)
    if not closed:
        monkeypatch.setattr(variational, "closed_field", lambda _: closed_field(Density()))
    assert 0 < evidence - approximation(density)["elbo"].item() < (0.5 if closed else 2)


def test_a_logistic_regression_reports_its_coefficients_on_their_own_axes():
    model = sp.Regression("high ~ x", table(2000), "bernoulli")
    with pytest.raises(NotApplicable, match="Gaussian"):
        closed_field(model.density)
    fit, laplace = sp.fit(model, "vi", seed=1), sp.fit(model, "laplace", seed=1)
    found, expected = fit["approximation"], laplace["approximation"]
    assert "whitens" in fit.attrs["plan"]
    np.testing.assert_allclose(found["mean"], expected["mean"], rtol=0.01)
    basis = model.density.likelihood.basis
    precisions = np.diag(basis.T @ np.linalg.inv(expected["covariance"].values) @ basis)
    np.testing.assert_allclose(found["covariance"], (basis / precisions) @ basis.T, rtol=0.01)
    assert found.equals(sp.fit(model, "vi", seed=2)["approximation"])
