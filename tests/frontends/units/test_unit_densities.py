"""Every template of units against its own PyMC model, and against finite differences."""

import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import differential_entropy

from srai_ppl import Conjugate, EmpiricalBayes, Hierarchical, Prior, fit
from srai_ppl.approximate.mean_field.choice import closed_field
from srai_ppl.approximate.scale_factor import _on_grid, scale_factor
from srai_ppl.numerics.differences import finite_derivatives

Y = np.random.default_rng(1).normal(1, 2, 9) + np.repeat([0, 5, -3], [4, 3, 2])
SIGMA = np.linspace(0.5, 3, 9)
THREE, TWO = list("aaaabbbcc"), list("aaaabbbbb")
COUNTS, SIZES = [0, 3, 1, 2, 9, 12, 7, 0, 1], [4, 9, 5, 20, 10, 12, 9, 7, 30]
PRECISION = Prior("Gamma", alpha=2, beta=3, on="precision")
JOINT = Prior("NormalInverseGamma", mu=1, precision=0.3, alpha=3, beta=2)

MODELS = {
    "binomial": lambda: Conjugate(
        COUNTS, "binomial", THREE, Prior("Beta", alpha=[1, 2, 3], beta=2), SIZES
    ),
    "bounded binomial": lambda: Conjugate(
        3, "binomial", None, Prior("Uniform", lower=0.1, upper=0.6), 9
    ),
    "poisson": lambda: Conjugate(COUNTS, "poisson", prior="jeffreys", exposure=SIGMA),
    "exponential": lambda: Conjugate(SIGMA, "exponential", TWO, Prior("LogNormal")),
    "multinomial": lambda: Conjugate(
        list("xyzxxyzzx"), "multinomial", TWO, Prior("Dirichlet", a=[2, 1, 3])
    ),
    "known sigma": lambda: Conjugate(Y, "normal", prior=Prior("StudentT", nu=4), sigma=SIGMA),
    "joint": lambda: Conjugate(Y, "normal", THREE, JOINT),
    "flat": lambda: Conjugate(Y, "normal", prior="flat"),
    "separate": lambda: Conjugate(Y, "normal", TWO, {"mu": Prior("Normal"), "sigma": PRECISION}),
    "one-sample JZS": lambda: Conjugate(Y, "normal", prior=Prior("JZS")),
    "two-sample JZS": lambda: Conjugate(Y, "normal", TWO, Prior("JZS", scale=1)),
    "normal hierarchy": lambda: Hierarchical(Y, "normal", sigma=10 * SIGMA),
    "with sigma": lambda: Hierarchical(
        Y, "normal", THREE, {"mu": Prior("StudentT", nu=4), "tau": PRECISION}
    ),
    "flat hierarchy": lambda: Hierarchical(Y, "normal", THREE, "flat", sigma=SIGMA),
    "unreplicated": lambda: Hierarchical(Y, "normal"),
    "binomial hierarchy": lambda: Hierarchical(COUNTS, "binomial", THREE, trials=SIZES),
    "poisson hierarchy": lambda: Hierarchical(COUNTS, "poisson", exposure=SIGMA),
    "empirical": lambda: EmpiricalBayes(Y, "normal", THREE),
}


@pytest.fixture(params=MODELS)
def case(request):
    """A model, its density after a trip through pickle, and a point near its mode."""
    model = MODELS[request.param]()
    density = pickle.loads(pickle.dumps(model.density))
    noise = np.random.default_rng(2).normal(0, 0.4, density.size)
    return model, density, density.starts()[0] + noise


def natural_log_density(density, values):
    terms = [*density.log_likelihood(values).values(), *density.log_prior(values).values()]
    return sum(term.sum() for term in terms)


def test_log_density_equals_that_of_the_pymc_model(case):
    from pymc.model.transform.conditioning import remove_value_transforms

    model, density, point = case
    pymc = model.to_pymc()
    assert {variable.name for variable in pymc.free_RVs} == set(model.layout.variables)
    assert [variable.name for variable in pymc.observed_RVs] == ["y"]
    values = density.constrain(point[None])
    logp = remove_value_transforms(pymc).compile_logp(mode="FAST_COMPILE")
    theirs = logp({name: value[0] for name, value in values.items()})
    assert_allclose(natural_log_density(density, values), theirs, rtol=1e-9)


def test_unconstrained_density_adds_the_jacobian(case):
    model, density, point = case

    def free_values(points):
        values = density.constrain(points).values()
        if model.family == "multinomial":
            values = [value[..., :-1] for value in values]
        return np.hstack([value.reshape(len(points), -1) for value in values])

    moves = 1e-6 * np.eye(density.size)
    jacobian = (free_values(point + moves) - free_values(point - moves)) / 2e-6
    values = density.constrain(point[None])
    expected = natural_log_density(density, values) + np.linalg.slogdet(jacobian)[1]
    assert_allclose(density.log_density(point[None]), expected, rtol=1e-7)
    assert_allclose(density.unconstrain(values)[0], point, atol=1e-9)
    assert len(set(density.labels())) == density.size


def test_derivatives_match_differences_of_the_log_density(case):
    _, density, point = case
    for ours, expected in zip(
        density.derivatives(point), finite_derivatives(density.log_density, point), strict=True
    ):
        assert_allclose(ours, expected, atol=1e-3 * np.abs(expected).max())


@pytest.mark.parametrize(
    "name", ["normal hierarchy", "unreplicated", "flat hierarchy", "joint", "flat", "separate"]
)
def test_the_elbo_never_falls_and_is_what_its_draws_say(name):
    density = MODELS[name]().density
    field = closed_field(density)
    elbo = np.array(list(itertools.islice(field.ascend(), 40)))
    assert (np.diff(elbo) > -1e-10 * abs(elbo[-1])).all()
    values = field.draw(np.random.default_rng(4), 20_000)
    terms = [*density.log_likelihood(values).values(), *density.log_prior(values).values()]
    energy = sum(term.reshape(20_000, -1).sum(1) for term in terms)
    entropy = 0.0
    for variable, value in values.items():
        scale = variable in ("tau", "sigma")
        entropy += np.sum(differential_entropy(np.log(value) if scale else value))
        entropy += np.log(value).mean(0).sum() if scale else 0
    # Each factor's estimated entropy has a standard error of about √(1/2n).
    error = np.sqrt((energy.var() + density.size) / 20_000)
    assert abs(energy.mean() + entropy - elbo[-1]) < 5 * error + 0.003 * density.size


@pytest.mark.parametrize(
    "prior",
    [
        PRECISION,
        Prior("InverseGamma", alpha=2, beta=1, on="variance"),
        Prior("LogFlat"),
        Prior("HalfFlat"),
    ],
    ids=str,
)
@pytest.mark.parametrize(("count", "squares"), [(4, 3e-6), (5000, 7e8)])
def test_a_scale_factor_by_quadrature_equals_the_closed_one(prior, count, squares):
    closed = scale_factor(prior, count, squares)
    grid = _on_grid(prior, count, squares, -count * np.log(2 * np.pi) / 2)
    assert_allclose(
        [grid.elbo, grid.precision, *grid.log_moments()],
        [closed.elbo, closed.precision, *closed.log_moments()],
        rtol=1e-8,
    )


@pytest.mark.parametrize("name", ["with sigma", "binomial hierarchy", "poisson hierarchy"])
def test_marginal_log_likelihood_is_that_of_a_row_given_the_rest_of_its_unit(name):
    """Against importance sampling of theta from the population."""
    model = MODELS[name]()
    marginal, rng = model.density.collapsed(), np.random.default_rng(5)
    values = marginal.hyperparameters(np.repeat(marginal.starts()[:1], 100_000, axis=0))
    values["theta"] = marginal.draw_population(rng, values)
    rows = model.density.log_likelihood(values)["y"]
    ours = model.density.log_likelihood({k: v[:1] for k, v in values.items()}, marginal=True)["y"]
    for row, unit in enumerate(model.codes):
        rest = np.exp(rows[:, model.codes == unit].sum(1) - rows[:, row])
        gap = rest * (np.exp(rows[:, row]) - np.exp(ours[0, row]))
        assert abs(gap.mean()) < 4.5 * gap.std() / np.sqrt(len(gap))


def test_samplers_see_units_that_are_standard_normal_given_the_rest():
    pymc = Hierarchical(Y, "normal", sigma=3).to_pymc()
    log_density, z = pymc.compile_logp(mode="FAST_COMPILE"), np.linspace(-1, 2, len(Y))
    for log_tau in (-3.0, 4.0):
        at = [{"mu": 2.0, "tau_log__": log_tau, "theta_standardised__": w} for w in (z, 0 * z)]
        assert_allclose(log_density(at[0]) - log_density(at[1]), -(z @ z) / 2)


@pytest.mark.parametrize("name", ["exponential", "separate", "with sigma", "two-sample JZS"])
def test_gibbs_draws_depend_on_the_seed_and_start_but_not_the_threads(name):
    model = MODELS[name]()
    first, second = (fit(model, "gibbs", 300, seed=1, threads=threads) for threads in (1, 2))
    assert first["posterior"].equals(second["posterior"])
    start = {"rate" if name == "exponential" else "sigma": 2.5}
    moved = fit(model, "gibbs", 300, seed=1, init=start, save_warmup=True)
    plain = fit(model, "gibbs", 300, seed=1, save_warmup=True)
    assert not moved["warmup_posterior"].equals(plain["warmup_posterior"])
