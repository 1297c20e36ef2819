"""The sampling workloads: our template, and each peer's statement of the same model."""

import runpy
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd
import peer_models
from real_data import real_table
from simulated import regression_table, sparse_table, unit_table

import srai_ppl as sp
from srai_ppl import Prior

HALF_NORMAL = Prior("HalfNormal", sigma=1)
MCMCPACK = "{}(y ~ ., data, burnin = 400, mcmc = 1000, seed = seed, {})"


@dataclass
class Workload:
    template: Callable  # builds ours; this is timed
    pymc: Callable  # builds the PyMC models to try, by name
    r_peer: tuple | None = None  # name, table, call


def regression(formula, data, *, prior=None, centred=(False,), r_peer=None, **options):
    stated = {"beta": Prior("Normal", mu=0, sigma=2.5)}
    extras = {
        "gaussian": {"sigma": Prior("HalfNormal", sigma=2.5)},
        "negative_binomial": {"alpha": Prior("LogNormal", mu=1, sigma=2)},
        "ordinal": {"cutpoints": Prior("Normal", mu=0, sigma=5)},
    }
    stated |= extras.get(options.get("family", "gaussian"), {})
    factors = sp.Regression(formula, data, **options).design.factors
    stated |= {f"{factor.name}_sd": HALF_NORMAL for factor in factors} | (prior or {})
    template = partial(sp.Regression, formula, data, prior=stated, **options)
    names = {True: ", centred", False: ", non-centred" * bool(factors)}
    return Workload(
        template, lambda: {names[c]: peer_models.regression(template(), c) for c in centred}, r_peer
    )


def simulated(family, rows, columns, *, link=None, mcmcpack=None, centred=(False,), **shape):
    formula, data = regression_table(family, rows, columns, link=link, **shape)
    r_peer = mcmcpack and ("MCMCpack", data, MCMCPACK.format(mcmcpack, "B0 = 1/6.25"))
    return regression(formula, data, family=family, link=link, centred=centred, r_peer=r_peer)


def horseshoe(family):
    data = sparse_table(family, 100, 200)
    template = partial(sp.Regression, "y ~ .", data, family, prior=Prior("Horseshoe"))
    return Workload(template, lambda: {", non-centred": peer_models.horseshoe(template())})


def eight_schools():
    model = runpy.run_path(str(Path(__file__).parents[1] / "models/eight_schools.py"))["model"]
    y, errors = model.layout.observed["y"], model.layout.constants["sigma"]
    prior = {"mu": Prior("Normal", mu=0, sigma=5), "tau": Prior("HalfCauchy", beta=5)}
    return Workload(
        partial(sp.Hierarchical, y, "normal", sigma=errors, prior=prior),
        lambda: {", non-centred": peer_models.eight_schools(y, errors)},
        ("JAGS", pd.DataFrame({"y": y, "size": errors}), peer_models.JAGS_EIGHT_SCHOOLS),
    )


def hierarchy(family, units):
    y, sizes = unit_table(family, units)
    if family == "binomial":
        prior = {"mu": Prior("Beta", alpha=1, beta=1), "kappa": Prior("Exponential", lam=0.01)}
        role, pymc, jags = "trials", peer_models.beta_binomial, peer_models.JAGS_BETA_BINOMIAL
    else:
        prior = dict.fromkeys(["alpha", "beta"], Prior("Exponential", lam=0.1))
        role, pymc, jags = "exposure", peer_models.gamma_poisson, peer_models.JAGS_GAMMA_POISSON
    return Workload(
        partial(sp.Hierarchical, y, family, prior=prior, **{role: sizes}),
        lambda: {"": pymc(y, sizes)},
        ("JAGS", pd.DataFrame({"y": y, "size": sizes}), jags),
    )


def diamonds():
    data = real_table("posterior_diamonds")
    slopes = {name: Prior("Normal") for name in data.columns if name != "y"}
    prior = {
        "beta": slopes | {"Intercept": Prior("StudentT", nu=3, mu=8, sigma=10)},
        "sigma": Prior("HalfStudentT", nu=3, sigma=10),
    }
    # MCMCpack has only conjugate priors: these are the nearest, and 5,000 rows hide the difference.
    call = MCMCPACK.format("MCMCregress", "b0 = c(8, rep(0, 24)), B0 = diag(c(0.01, rep(1, 24)))")
    return regression(
        f"y ~ {' + '.join(slopes)}", data, prior=prior, r_peer=("MCMCpack", data, call)
    )


def wells():
    data = real_table("posterior_wells")
    table = data[["dist100", "arsenic", "educ4"]].assign(y=data["switched"])
    r_peer = "MCMCpack", table, MCMCPACK.format("MCMClogit", "B0 = 0")
    formula, prior = "switched ~ dist100 + arsenic + educ4", {"beta": Prior("Flat")}
    return regression(formula, data, family="bernoulli", prior=prior, r_peer=r_peer)


def radon():
    data = real_table("benchmark_radon_all")
    counties = pd.factorize(data["county"], sort=True)[0] + 1
    table = pd.DataFrame({"y": data["log_radon"], "floor": data["floor"], "county": counties})
    return regression(
        "log_radon ~ floor + (1 | county)",
        data,
        prior={"beta": Prior("Normal", mu=0, sigma=10), "sigma": HALF_NORMAL},
        centred=(True, False),
        r_peer=("JAGS", table, peer_models.JAGS_RADON),
    )


def election():
    formula = "y ~ black + female + (1 | state) + (1 | age) + (1 | edu)"
    return regression(formula, real_table("benchmark_election88"), family="bernoulli")


GLMS = {
    "probit": partial(simulated, "bernoulli", link="probit", mcmcpack="MCMCprobit"),
    "Poisson": partial(simulated, "poisson", mcmcpack="MCMCpoisson"),
    "negative binomial": partial(simulated, "negative_binomial"),
    "ordinal": partial(simulated, "ordinal"),
}
# Name: how to make it, and how many times the best peer's speed `auto` should reach.
WORKLOADS = {
    "eight schools": (eight_schools, 10),
    "diamonds, 5,000 × 24": (diamonds, 20),
    "wells, logistic 3,020 × 3": (wells, 30),
    "logistic, 100,000 × 20": (partial(simulated, "bernoulli", 100_000, 20), 40),
    "radon, 386 counties": (radon, 30),
    "election, three factors": (election, 100),
    **{
        f"{name}, {rows:,} × 5": (partial(make, rows, 5), 10)
        for name, make in GLMS.items()
        for rows in (200, 20_000)
    },
    **{
        f"{name}, {units:,} groups": (partial(hierarchy, family, units), 10)
        for name, family in (("beta-binomial", "binomial"), ("gamma-Poisson", "poisson"))
        for units in (20, 5000)
    },
    "random intercept, 150 groups of 60": (
        partial(simulated, "gaussian", 9000, 3, groups=[150], centred=(True,)),
        30,
    ),
    "correlated slopes, 100 groups of 20": (
        partial(simulated, "gaussian", 2000, 2, groups=[100], slopes=True, centred=(True, False)),
        3,
    ),
    "two crossed factors of 500 levels": (
        partial(simulated, "gaussian", 20_000, 2, groups=[500, 500], centred=(True,)),
        3,
    ),
    "correlated slopes, binary, 100 groups of 20": (
        partial(simulated, "bernoulli", 2000, 2, groups=[100], slopes=True),
        3,
    ),
    "two crossed factors of 500 levels, binary": (
        partial(simulated, "bernoulli", 10_000, 2, groups=[500, 500]),
        3,
    ),
    "200 groups of 5 counts": (partial(simulated, "poisson", 1000, 3, groups=[200]), 3),
    "2,000 groups of 3 binary rows": (
        partial(simulated, "bernoulli", 6000, 2, groups=[2000], sd=1),
        3,
    ),
    "100 coefficients on 300 rows": (partial(simulated, "bernoulli", 300, 99), 5),
    "horseshoe, 100 × 200": (partial(horseshoe, "gaussian"), 5),
    "horseshoe, logistic 100 × 200": (partial(horseshoe, "bernoulli"), 5),
}
