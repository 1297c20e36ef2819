"""A prior from what an expert can say: a mean, and a spread or a range."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import expit, logit, ndtri

from srai_ppl.data.values import as_probability, one_of
from srai_ppl.errors import ModelError
from srai_ppl.model.priors.distributions import DISTRIBUTIONS
from srai_ppl.model.priors.prior import Prior


def _log_normal(mean: float, sd: float) -> dict[str, float]:
    variance = math.log1p((sd / mean) ** 2)
    return {"mu": math.log(mean) - variance / 2, "sigma": math.sqrt(variance)}


# Keywords for a mean and a standard deviation.
FROM_MOMENTS: dict[str, Callable[[float, float], dict[str, float]]] = {
    **dict.fromkeys(
        ("Normal", "Beta", "Gamma", "InverseGamma"), lambda mean, sd: {"mu": mean, "sigma": sd}
    ),
    "LogNormal": _log_normal,
    "Laplace": lambda mean, sd: {"mu": mean, "b": sd / math.sqrt(2)},
    "Logistic": lambda mean, sd: {"mu": mean, "s": sd * math.sqrt(3) / math.pi},
}
# Keywords for a scale, where that is the only parameter.
FROM_SCALE: dict[str, Callable[[float], dict[str, float]]] = {
    "Exponential": lambda scale: {"scale": scale},
    "HalfNormal": lambda scale: {"sigma": scale},
    "HalfCauchy": lambda scale: {"beta": scale},
}
SUPPORTS = {"Beta": (0, 1)} | dict.fromkeys(
    ("Gamma", "InverseGamma", "LogNormal", *FROM_SCALE), (0, math.inf)
)


def elicit(
    name: str,
    mean: float | None = None,
    sd: float | None = None,
    lower: float | None = None,
    upper: float | None = None,
    mass: float = 0.95,
) -> Prior:
    """The prior of the family `name` that meets a statement, which is one of:

    - `mean` and `sd`;
    - `mean`, and `mass` of the probability between `lower` and `upper` (either may be left out);
    - `lower` and `upper` alone, with the rest of the probability split equally outside them.

    `Exponential`, `HalfNormal` and `HalfCauchy` have one parameter, so they take just one of
    `mean`, `sd` and `upper`.

    Args:
        name: `Normal`, `Beta`, `Gamma`, `InverseGamma`, `LogNormal`, `Laplace`, `Logistic`, or one
            of those three.
        mean: The prior's mean.
        sd: Its standard deviation.
        lower: The lower end of a range.
        upper: The upper end.
        mass: The probability of that range.

    Returns:
        The prior, in its usual parameters.

    Examples:
        >>> import srai_ppl as sp
        >>> print(sp.elicit("Beta", mean=0.2, sd=0.08))
        Beta(alpha=4.8, beta=19.2)
    """
    one_of(name, [*FROM_MOMENTS, *FROM_SCALE], "name")
    mass, (least, most) = as_probability(mass, "mass"), SUPPORTS.get(name, (-math.inf, math.inf))
    given = _checked(name, least, most, mean=mean, sd=sd, lower=lower, upper=upper)
    if name in FROM_SCALE:
        return _of_one_parameter(name, given, mass)
    if set(given) == {"mean", "sd"}:
        mean, sd = given["mean"], given["sd"]
        if name == "Beta" and sd**2 >= mean * (1 - mean):
            limit = math.sqrt(mean * (1 - mean))
            raise ModelError(f"A Beta with mean {mean:g} has sd below {limit:.4g}, not {sd:g}.")
        return Prior(name, on=None, **FROM_MOMENTS[name](mean, sd))
    if "mean" in given and "sd" not in given and len(given) > 1:
        return _around(
            name, given["mean"], given.get("lower", least), given.get("upper", most), mass
        )
    if set(given) == {"lower", "upper"} and least < given["lower"] and given["upper"] < most:
        return _between(name, given["lower"], given["upper"], mass)
    raise ModelError(
        f"A {name} prior needs mean and sd; or mean, lower and upper; or a lower and an upper that "
        f"leave room for both tails. Got {given or 'none'}."
    )


def _checked(name: str, least: float, most: float, **stated: Any) -> dict[str, float]:
    given = {key: value for key, value in stated.items() if value is not None}
    for key, value in given.items():
        low, high = (0, math.inf) if key == "sd" else (least, most)
        at_end = (key, value) in (("lower", least), ("upper", most))
        if not (isinstance(value, Real) and (low < float(value) < high or at_end)):
            raise ModelError(f"For {name}, {key} must lie between {low} and {high}, not {value!r}.")
    order = [given[key] for key in ("lower", "mean", "upper") if key in given]
    if (np.diff(order) <= 0).any():
        raise ModelError(f"lower, mean and upper must increase in that order; got {given}.")
    return {key: float(value) for key, value in given.items()}


def _law(prior: Prior) -> Any:
    from scipy import stats

    family, shapes, location, scale = DISTRIBUTIONS[prior.name].scipy(**prior.parameters)  # type: ignore[misc]
    return getattr(stats, family)(*shapes, location, scale)


def _of_one_parameter(name: str, given: dict[str, float], mass: float) -> Prior:
    standard = _law(Prior(name, on=None, **FROM_SCALE[name](1.0)))
    values = {"mean": standard.mean(), "sd": standard.std(), "upper": standard.ppf(mass)}
    usable = [key for key, value in values.items() if math.isfinite(value)]
    stated = [key for key, value in given.items() if (key, value) != ("lower", 0)]
    if len(stated) != 1 or stated[0] not in usable:
        raise ModelError(
            f"{name} has one parameter, so give one of {', '.join(usable)}; got {given}."
        )
    return Prior(name, on=None, **FROM_SCALE[name](given[stated[0]] / values[stated[0]]))


def _around(name: str, mean: float, lower: float, upper: float, mass: float) -> Prior:
    """Widen the prior from a point at the mean until the range holds just this mass."""
    from scipy.optimize import brentq

    widest = math.sqrt(mean * (1 - mean)) * (1 - 1e-9) if name == "Beta" else math.inf

    def prior_at(sd: float) -> Prior:
        return Prior(name, on=None, **FROM_MOMENTS[name](mean, sd))

    def surplus(sd: float) -> float:
        law = _law(prior_at(sd))
        return 1 - mass - law.cdf(lower) - law.sf(upper)

    # By Chebyshev's inequality, this sd leaves more than enough inside.
    narrow = min(mean - lower, upper - mean, widest) * math.sqrt(1 - mass) / 2
    for _ in range(100 * math.isfinite(narrow)):
        wide = min(1.2 * narrow, widest)
        if surplus(wide) < 0:
            return prior_at(brentq(surplus, narrow, wide, xtol=1e-14 * narrow))
        narrow = wide
    raise ModelError(
        f"Every {name} with mean {mean:g} has more than {mass:g} of its mass between {lower:g} "
        f"and {upper:g}. Narrow the range, or give sd."
    )


def _between(name: str, lower: float, upper: float, mass: float) -> Prior:
    """Match both quantiles, starting from a normal on the unconstrained scale."""
    from scipy.optimize import root

    if name == "InverseGamma":
        return Prior(name, on=None, **_between("Gamma", 1 / upper, 1 / lower, mass).parameters)
    z = ndtri((1 + mass) / 2)
    if name not in SUPPORTS:
        width = Prior(name, on=None, **FROM_MOMENTS[name](0, 1)).quantile((1 + mass) / 2)
        moments = (lower + upper) / 2, (upper - lower) / 2 / float(width)
        return Prior(name, on=None, **FROM_MOMENTS[name](*moments))
    low, high = (logit if name == "Beta" else np.log)([lower, upper])
    centre, spread = (low + high) / 2, (high - low) / 2 / z
    if name == "LogNormal":
        return Prior(name, mu=centre, sigma=spread)
    size = spread**-2 + 1 / spread
    start = size / expit([-centre, centre]) if name == "Beta" else [size, size / math.exp(centre)]

    def prior_at(logs: np.ndarray) -> Prior:
        return Prior(name, alpha=math.exp(logs[0]), beta=math.exp(logs[1]))

    def misfit(logs: np.ndarray) -> np.ndarray:
        ends = prior_at(logs).quantile(np.array([1 - mass, 1 + mass]) / 2)
        return ((logit if name == "Beta" else np.log)(ends) - [low, high]) / spread

    found = root(misfit, np.log(start), tol=1e-12)
    if not np.abs(found.fun).max() < 1e-6:
        raise ModelError(f"No {name} was found for this range. Give a mean too, or a mean and sd.")
    return prior_at(found.x)
