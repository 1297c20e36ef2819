"""Plain PyMC models that several tests share. Each is built once, so it is compiled once."""

from functools import cache

import numpy as np
import pymc as pm

EFFECTS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])  # Rubin (1981)
ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])


@cache
def counts():
    """The posterior of rate is Gamma(10, 4)."""
    with pm.Model() as model:
        rate = pm.Gamma("rate", 2, 1)
        pm.Poisson("y", rate, observed=[3, 1, 4])
    return model


def new_schools():
    with pm.Model(coords={"school": list("ABCDEFGH")}) as model:
        effects = pm.Data("effects", EFFECTS, dims="school")
        errors = pm.Data("errors", ERRORS, dims="school")
        mu = pm.Normal("mu", 0, 5)
        tau = pm.HalfCauchy("tau", 5)
        z = pm.Normal("z", dims="school")
        theta = pm.Deterministic("theta", mu + tau * z, dims="school")
        pm.Normal("y", theta, errors, observed=effects, dims="school")
    return model


schools = cache(new_schools)


def pumps(data):
    with pm.Model() as model:
        alpha = pm.Exponential("alpha", 1)
        beta = pm.Gamma("beta", 0.1, 1)
        theta = pm.Gamma("theta", alpha, beta, shape=len(data))
        pm.Poisson("failures", theta * data["time"].to_numpy(), observed=data["failures"])
    return model


def by_reference_name(fit):
    """Draws under the reference cases' names, whose indices start at 1."""
    found = {}
    for name, variable in fit["posterior"].data_vars.items():
        if variable.ndim == 2:
            found[name] = variable.values
        else:
            found |= {f"{name}[{i + 1}]": variable.values[..., i] for i in range(variable.shape[2])}
    return found
