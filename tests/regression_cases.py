"""The reference posteriors that `Regression` can express, with their stated priors."""

import numpy as np
from reference import load_case
from scipy.special import expit

import srai_ppl as sp
from srai_ppl import Prior

FLAT, HALF_FLAT = Prior("Flat"), Prior("HalfFlat")
KIDIQ = {"prior": {"beta": FLAT, "sigma": Prior("HalfCauchy", beta=2.5)}}
ALL_FLAT = {"prior": {"beta": FLAT, "sigma": HALF_FLAT}}
VAGUE_PRECISION = Prior("Gamma", alpha=0.001, beta=0.001, on="precision")


def normal(sigma, mu=0):
    return Prior("Normal", mu=mu, sigma=sigma)


def half_normal(sigma):
    return Prior("HalfNormal", sigma=sigma)


OPTIONS = {
    "posterior_birthwt_probit": {"family": "bernoulli", "link": "probit", "prior": normal(2.5)},
    "posterior_diamonds": {
        "prior": {
            "beta": {f"x{k}": normal(1) for k in range(1, 25)}
            | {"Intercept": Prior("StudentT", nu=3, mu=8, sigma=10)},
            "sigma": Prior("HalfStudentT", nu=3, sigma=10),
        }
    },
    "posterior_kidiq_interaction": KIDIQ,
    "posterior_kidiq_mom_work": ALL_FLAT,
    "posterior_kidiq_momiq": KIDIQ,
    "posterior_kilpisjarvi": {
        "prior": {
            "beta": {"Intercept": normal(100, 9.31290322580645), "x": normal(1 / 30)},
            "sigma": HALF_FLAT,
        }
    },
    "posterior_mesquite_log": ALL_FLAT,
    "posterior_mesquite_volume": ALL_FLAT,
    "posterior_radon_mn": {
        "prior": {"beta": normal(10), "sigma": half_normal(1), "county_sd": half_normal(1)}
    },
    "posterior_sblrc": {"prior": {"beta": normal(10), "sigma": half_normal(10)}},
    "posterior_seeds": {
        "family": "binomial",
        "trials": "trials",
        "prior": {"beta": normal(1000), "plate_sd": VAGUE_PRECISION},
    },
    "posterior_surgical": {
        "family": "binomial",
        "trials": "operations",
        "prior": {"beta": normal(1000), "hospital_sd": VAGUE_PRECISION},
    },
    "posterior_warpbreaks_poisson": {"family": "poisson", "prior": normal(5)},
    "posterior_wells": {"family": "bernoulli", "prior": FLAT},
}
REGRESSION_CASES = list(OPTIONS)


def build(name):
    case, data = load_case(name)
    return case, sp.Regression(case["model"]["formula"], data, **OPTIONS[name])


def by_reference_name(name, fit):
    """Draws shaped (chain, draw), under the names that the case uses."""
    posterior = fit["posterior"]
    beta = posterior["beta"]
    draws = {term: beta.sel(term=term).values for term in beta["term"].values}
    if "sigma" in posterior:
        draws["sigma"] = posterior["sigma"].values
    for group in ("county", "plate", "hospital"):
        if f"{group}_sd" in posterior:
            draws[f"sd_{group}"] = draws["tau"] = posterior[f"{group}_sd"].values[..., 0]
            draws["mu"] = draws["Intercept"]
            effects = np.moveaxis(posterior[f"{group}_effect"].values[..., 0], -1, 0)
            for level, effect in zip(posterior[group].values, effects, strict=True):
                draws[f"a[{level}]"] = draws["Intercept"] + effect
                draws[f"p[{level}]"] = expit(draws["Intercept"] + effect)
    return draws
