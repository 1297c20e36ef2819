"""Plain PyMC models against published draws."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from posteriors import assert_matches_reference
from pymc_examples import by_reference_name, pumps, schools
from reference import load_case

import srai_ppl as sp

pytestmark = [
    pytest.mark.filterwarnings("error::srai_ppl.errors.ConvergenceWarning"),
    pytest.mark.usefixtures("general_route"),
]


def garch(data):
    y = data["y"].to_numpy()
    with pm.Model() as model:
        mu = pm.Flat("mu")
        alpha0 = pm.HalfFlat("alpha0")
        alpha1 = pm.Beta("alpha1", 1, 2)  # with beta1, uniform on the triangle
        beta1 = pm.Uniform("beta1", 0, 1 - alpha1)
        first = pt.constant(0.25, dtype="float64")
        later = pytensor.scan(
            lambda shock, variance, beta: shock + beta * variance,
            sequences=alpha0 + alpha1 * (y[:-1] - mu) ** 2,
            outputs_info=first,
            non_sequences=beta1,
            return_updates=False,
        )
        pm.Normal("y", mu, pt.sqrt(pt.concatenate([first[None], later])), observed=y)
    return model


def mixture(data):
    with pm.Model() as model:
        ordered = pm.distributions.transforms.ordered
        mu = pm.Normal("mu", 0, 2, shape=2, transform=ordered, initval=[-1, 1])
        sigma = pm.HalfNormal("sigma", 2, shape=2)
        theta = pm.Beta("theta", 5, 5)
        pm.NormalMixture("y", pt.stack([theta, 1 - theta]), mu, sigma, observed=data["y"])
    return model


def gaussian_process(data):
    x = data["x"].to_numpy(float)
    with pm.Model() as model:
        rho = pm.Gamma("rho", 25, 4)
        alpha = pm.HalfNormal("alpha", 2)
        covariance = alpha**2 * pt.exp(-((x[:, None] - x) ** 2) / (2 * rho**2))
        root = pt.linalg.cholesky(covariance + 1e-10 * np.eye(len(x)))
        f = pm.Deterministic("f", root @ pm.Normal("z", shape=len(x)))
        pm.Poisson("k", pt.exp(f), observed=data["k"])
    return model


MODELS = {
    "garch11": garch,
    "gauss_mix": mixture,
    "gp_poisson": gaussian_process,
    "pumps": pumps,
    "eight_schools": lambda data: schools(),
}


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=pytest.mark.slow) if n == "gp_poisson" else n for n in MODELS]
)
def test_metropolis_matches_published_draws(name):
    case, data = load_case(f"posterior_{name}")
    fit = sp.fit(MODELS[name](data), "metropolis", seed=1)
    assert_matches_reference(case, by_reference_name(fit))


def test_automatic_gibbs_matches_published_draws():
    case, data = load_case("posterior_pumps")
    fit = sp.fit(pumps(data), "gibbs", seed=1)
    assert_matches_reference(case, by_reference_name(fit))
    assert fit.attrs["plan"].splitlines() == [
        "alpha: slice sampling; not conjugate: it enters theta other than through its rate alone",
        "beta: Gamma full conditional (conjugate to theta)",
        "theta: Gamma full conditional (conjugate to failures)",
    ]
