"""Read the `prior=` of a template of units, and hold each prior to its variable's range."""

import math
from collections.abc import Mapping
from typing import Any

from srai_ppl.errors import ModelError
from srai_ppl.model.priors.distributions import JOINT
from srai_ppl.model.priors.prior import Prior

type Domain = tuple[float, float]
type Named = Mapping[str, Mapping[str, Prior]]  # "flat" and "jeffreys", by variable

SCALES = ("sigma", "tau")


def stated_priors(given: Any, domains: Mapping[str, Domain], named: Named) -> dict[str, Prior]:
    """The priors that the user gave, by variable."""
    if given is None:
        return {}
    if isinstance(given, str):
        given = dict.fromkeys(domains, given)
    elif not isinstance(given, Mapping):
        prior = Prior.of(given, " or ".join(domains))
        given = {_meant(prior, domains): prior}
    if unknown := [name for name in given if name not in domains]:
        raise ModelError(
            f"prior= names {unknown[0]!r}, but this model takes priors for {', '.join(domains)}."
        )
    return {
        name: _fitted(_read(given[name], name, named), name, domain)
        for name, domain in domains.items()
        if given.get(name) is not None
    }


def _read(given: Any, name: str, named: Named) -> Prior:
    if not isinstance(given, str):
        return Prior.of(given, name)
    if given not in named:
        choices = " or ".join(map(repr, named))
        raise ModelError(f"The prior of {name} must be a Prior or {choices}, not {given!r}.")
    return named[given][name]


def _meant(prior: Prior, domains: Mapping[str, Domain]) -> str:
    """The variable that a lone prior is for."""
    names = list(domains)
    if len(names) > 1 and prior.name not in JOINT:
        names = [name for name in names if domains[name] == support(prior)]
    if len(names) != 1:
        example = ", ".join(f"{name!r}: Prior(...)" for name in domains)
        raise ModelError(f"Say which variable {prior} is for: prior={{{example}}}.")
    return names[0]


def support(prior: Prior) -> Domain:
    """Bounds of the variable. PyMC is imported only for a prior that needs it."""
    if prior.native:
        return prior.support
    from srai_ppl.frontends.pymc_priors import support_of

    return support_of(prior)


def _fitted(prior: Prior, name: str, domain: Domain) -> Prior:
    if prior.name in JOINT:
        raise ModelError(f"{prior} is a joint prior, and {name} needs a prior on one number.")
    if prior.on and name not in SCALES:
        raise ModelError(f"on={prior.on!r} is for a scale, and {name} is not one.")
    if prior.name in ("Flat", "HalfFlat") and domain[0] == 0:  # flat over all that it can be
        return Prior("HalfFlat", on=prior.on) if domain[1] == math.inf else Prior("Uniform")
    lower, upper = support(prior)
    if lower < domain[0] or upper > domain[1]:
        allowed = "is positive" if domain[1] == math.inf else "lies between 0 and 1"
        example = "Gamma, HalfNormal or LogNormal" if domain[1] == math.inf else "Beta, Uniform"
        raise ModelError(
            f"{name} {allowed}, but its prior {prior} reaches beyond. "
            f"Use one that stays inside, such as {example}, or TruncatedNormal with bounds."
        )
    return prior
