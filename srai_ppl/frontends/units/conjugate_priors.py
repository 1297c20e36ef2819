"""The priors of `Conjugate`: those stated, the named ones and the defaults."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from srai_ppl.densities.conjugate.unit import PARAMETERS
from srai_ppl.densities.hierarchy.marginal import POSITIVE, REAL, SHARE
from srai_ppl.densities.hierarchy.normal import spread_of
from srai_ppl.densities.units import Units
from srai_ppl.errors import ModelError
from srai_ppl.frontends.units.priors import Domain, stated_priors
from srai_ppl.model.priors.prior import Prior

JOINT_NORMAL = ("NormalInverseGamma", "JZS")
DEFAULT_WIDTH = 10.0  # of a mean's prior, in the data's standard deviations

_FLAT, _LOG_FLAT = Prior("Flat"), Prior("LogFlat")
# Jeffreys' rule is applied to mu and sigma in turn, as he advised, and gives the t intervals.
_JEFFREYS = {"p": Prior("Beta", alpha=0.5, beta=0.5), "mu": _FLAT, "sigma": _LOG_FLAT}
_FLATS = {"p": Prior("Beta", alpha=1, beta=1), "rate": _FLAT, "mu": _FLAT, "sigma": _LOG_FLAT}
_DIRICHLET = {"flat": 1.0, "jeffreys": 0.5}


def domains_of(units: Units) -> dict[str, Domain]:
    name = PARAMETERS[units.family]
    unknown = units.family == "normal" and units.sigma is None
    return {name: {"p": SHARE, "rate": POSITIVE, "mu": REAL}[name]} | (
        {"sigma": POSITIVE} if unknown else {}
    )


def read_priors(given: Any, units: Units) -> tuple[dict[str, Prior], tuple[str, ...]]:
    """The priors in force, and the variables that took a default. A joint one serves both."""
    domains = domains_of(units)
    if units.family == "multinomial":
        return _dirichlet(given, units)
    if joint := _joint(given):
        return _fit_joint(joint, units), ()
    rate = Prior("RootFlat") if units.family == "poisson" else _LOG_FLAT
    stated = stated_priors(given, domains, {"flat": _FLATS, "jeffreys": _JEFFREYS | {"rate": rate}})
    missing = tuple(name for name in domains if name not in stated)
    if len(missing) == 2:
        scale = _default_scale(units)
        location = _one_or_each(units.normal.means)
        joint = Prior("NormalInverseGamma", mu=location, precision=DEFAULT_WIDTH**-2, **scale)
        return dict.fromkeys(domains, joint), missing
    return {name: stated.get(name) or _default(name, units) for name in domains}, missing


def _joint(given: Any) -> Prior | None:
    priors = list(given.values()) if isinstance(given, Mapping) else [given]
    joint = [prior for prior in priors if isinstance(prior, Prior) and prior.name in JOINT_NORMAL]
    if not joint or (isinstance(given, Mapping) and not set(given) <= {"mu", "sigma"}):
        return None
    if any(prior != joint[0] for prior in priors):
        raise ModelError(f"{joint[0]} covers both mu and sigma. Give it alone.")
    return joint[0]


def _fit_joint(joint: Prior, units: Units) -> dict[str, Prior]:
    if units.family != "normal":
        raise ModelError(f"{joint} is a prior for the normal family, not for {units.family}.")
    if joint.name == "JZS" and (units.count > 2 or np.ndim(joint["scale"])):
        raise ModelError(
            f"The JZS prior has one scale, for one sample or two groups; got {joint} for "
            f"{units.count} group(s). For more, use Regression."
        )
    if units.sigma is None:
        return {"mu": joint, "sigma": joint}
    if joint.name == "JZS" and units.count == 1 and np.ptp(units.sigma) == 0:
        return {"mu": Prior("Cauchy", alpha=0, beta=joint["scale"] * units.sigma[0])}
    raise ModelError(
        f"{joint} is for an unknown sigma. Leave sigma= out, or give mu its own prior."
    )


def _dirichlet(given: Any, units: Units) -> tuple[dict[str, Prior], tuple[str, ...]]:
    if isinstance(given, Mapping) and set(given) <= {"p"}:
        given = given.get("p")
    if given is None or (isinstance(given, str) and given in _DIRICHLET):
        defaulted = ("p",) if given is None else ()
        return {"p": Prior("Dirichlet", a=_DIRICHLET[given or "flat"])}, defaulted
    if hasattr(given, "is_frozen") and type(given).__name__ == "Dirichlet":  # PreliZ's
        given = Prior("Dirichlet", a=given.alpha)
    if not (isinstance(given, Prior) and given.name == "Dirichlet"):
        raise ModelError(
            f"The prior of a multinomial p must be Prior('Dirichlet', a=...), 'flat' or "
            f"'jeffreys'; got {given!r}."
        )
    size = units.y.shape[1]
    if np.shape(given["a"]) not in ((), (size,), (units.count, size)):
        raise ModelError(
            f"y has {size} categories, but the prior's a has shape {np.shape(given['a'])}. "
            "Give one value, or one for each category."
        )
    return {"p": given}, ()


def _default(name: str, units: Units) -> Prior:
    if name == "p":
        return _FLATS["p"]
    if name == "rate":  # Jeffreys' shape, and a mean ten times the highest rate seen
        events, exposure = units.counts
        least = (exposure / (events + 0.5))[exposure > 0].min(initial=math.inf)
        return Prior(
            "Gamma", alpha=0.5, beta=(least if exposure.any() else 1) * 0.5 / DEFAULT_WIDTH
        )
    if name == "sigma":
        return Prior("InverseGamma", on="variance", **_default_scale(units))
    spread = spread_of(units.y)
    if units.sigma is not None:
        spread = math.hypot((units.y - units.y[0]).std(), units.sigma.max())
    return Prior("Normal", mu=float(units.y.mean()), sigma=DEFAULT_WIDTH * spread)


def _default_scale(units: Units) -> dict[str, Any]:
    """An inverse gamma worth one observation, at each unit's own variance where it has one."""
    squares, freedom = units.normal.squares, units.sizes - 1
    seen = squares > 0
    logs = np.log(np.where(seen, squares, 1) / np.maximum(freedom, 1))
    typical = logs[seen].mean() if seen.any() else 2 * math.log(spread_of(units.y))
    # A variance from very few values may be tiny by chance, so it leans on the others'.
    variances = np.exp((seen * freedom * logs + typical) / (seen * freedom + 1))
    return {"alpha": 0.5, "beta": _one_or_each(variances)}


def _one_or_each(values: np.ndarray) -> Any:
    return values if len(values) > 1 else float(values[0])
