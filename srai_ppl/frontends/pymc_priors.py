"""Priors as PyMC variables. Importing this module imports PyMC."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.logprob.transforms import Transform

from srai_ppl.errors import ModelError
from srai_ppl.model.priors.prior import Prior

POWER_LAWS = {"LogFlat": -1.0, "RootFlat": -0.5}
# Supports that can't be read from PyMC's own transform: it has none, or one that wraps round.
SUPPORTS = {"LogitNormal": (0.0, 1.0), "VonMises": (-np.pi, np.pi)}


def prior_variable(name: str, prior: Prior, dims: Any = None) -> Any:
    """Add to the current model one free variable called `name`, with exactly this scalar prior."""
    if prior.on is None and prior.name not in POWER_LAWS:
        options = {"dims": dims}
        if prior.name in SUPPORTS:
            options["default_transform"] = transforms.Interval(*SUPPORTS[prior.name])
        return getattr(pm, prior.name)(name, **prior.parameters, **options)
    lower, upper = support_of(prior)
    bounded = (lower, upper) != (0, np.inf)
    transform = transforms.Interval(lower, upper if upper < np.inf else None) if bounded else None

    def logp(value: Any) -> Any:
        return pt.switch(value > 0, log_density(prior, value), -np.inf)

    def dist(size: Any) -> Any:
        return distribution(prior, size)

    return pm.CustomDist(
        name, dist=dist, logp=logp, dims=dims, default_transform=transform or transforms.log
    )


def log_density(prior: Prior, value: Any) -> Any:
    """Of the variable itself, whichever power of it the prior is stated on."""
    stated = value**prior.power if prior.on else value
    if prior.name in POWER_LAWS:
        density = POWER_LAWS[prior.name] * pt.log(stated)
    else:
        density = pm.logp(prior.pymc_distribution(), stated)
    if not prior.on:
        return density
    return density + np.log(abs(prior.power)) + (prior.power - 1) * pt.log(value)


def distribution(prior: Prior, size: Any) -> Any:
    """Draws of the same variable."""
    if prior.name in POWER_LAWS:
        return pm.HalfFlat.dist(size=size)
    stated = prior.pymc_distribution(size=size)
    return stated ** (1 / prior.power) if prior.on else stated


def side_by_side(alike: Sequence[Prior]) -> Prior:
    """One prior with a value of each parameter for each of these, which are of one kind."""
    first = alike[0]
    if len(set(alike)) == 1:
        return first
    vectors = {key: [prior[key] for prior in alike] for key in first.parameters}
    return Prior(first.name, on=first.on, **vectors)


def support_of(prior: Prior) -> tuple[float, float]:
    """Bounds of the variable itself, under any scalar prior."""
    if prior.native:
        return prior.support
    with pm.Model(model=None) as model:
        variable = getattr(pm, prior.name)("x", **prior.parameters)
    if variable.owner.op.ndim_supp:
        raise ModelError(f"{prior} is a prior on a vector. Give a prior on one number.")
    transform, ends = model.rvs_to_transforms[variable], [-np.inf, np.inf]
    if prior.name in SUPPORTS:
        ends = list(SUPPORTS[prior.name])
    elif transform is not None:
        ends = [
            transform.backward(pt.as_tensor(end), *variable.owner.inputs).eval(mode="FAST_COMPILE")
            for end in ends
        ]
    lower, upper = float(np.min(ends)), float(np.max(ends))
    if prior.on and lower < 0:
        raise ModelError(f"A prior on a {prior.on} must be on positive numbers; {prior} is not.")
    with np.errstate(divide="ignore"):
        lower, upper = sorted(np.array([lower, upper]) ** (1 / prior.power))
    return float(lower), float(upper)


class Standardised(Transform):
    """Lets samplers see a `pm.Normal` in units of its posterior given its mean and scale.

    The variable keeps its own name and scale. `estimate` and `information` are the data's, for each
    element. With no information this is the non-centred form, and with much it is the centred one.
    """

    name = "standardised"
    ndim_supp = 0

    def __init__(self, estimate: Any = 0.0, information: Any = 0.0) -> None:
        self.estimate, self.information = estimate, information

    def _moments(self, inputs: tuple[Any, ...]) -> tuple[Any, Any]:
        mu, sigma = inputs[-2:]
        gain = 1 + sigma**2 * self.information
        return self.estimate + (mu - self.estimate) / gain, sigma / pt.sqrt(gain)

    def forward(self, value: Any, *inputs: Any) -> Any:
        mean, sd = self._moments(inputs)
        return (value - mean) / sd

    def backward(self, value: Any, *inputs: Any) -> Any:
        mean, sd = self._moments(inputs)
        return mean + sd * value

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return pt.zeros_like(value) + pt.log(self._moments(inputs)[1])
