"""A prior, written with PyMC's names and keywords."""

import difflib
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from srai_ppl.errors import ModelError
from srai_ppl.model.priors.distributions import (
    DISTRIBUTIONS,
    JOINT,
    QUANTILES,
    SCALED_TO_DATA,
    SIGNED,
)

POWERS = {None: 1, "variance": 2, "precision": -2}

# What `prior=` takes: a prior, a name such as "flat", or a dict of these by variable or term.
type PriorLike = Prior | PreliZ | str | Mapping[str, PriorLike] | None


class PreliZ(Protocol):
    """A distribution of PreliZ, which is frozen once it has its parameters."""

    is_frozen: bool


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Prior:
    """A prior distribution, such as `Prior("Normal", mu=0, sigma=2.5)`.

    Args:
        name: A continuous distribution of PyMC, or `LogFlat` (density 1/x), `RootFlat` (1/√x),
            `NormalInverseGamma`, `Zellner`, `JZS` or `Horseshoe`.
        on: `"variance"` or `"precision"`, to state a scale's prior on its square or inverse square.
        **parameters: By PyMC's keywords. A sequence gives a value for each element of the variable.

    Examples:
        >>> import srai_ppl as sp
        >>> sp.Prior("Gamma", alpha=2, beta=1, on="precision").statement("sigma")
        '1/sigma² ~ Gamma(alpha=2, beta=1)'
    """

    name: str
    parameters: Mapping[str, Any]
    on: str | None

    def __init__(self, name: str, *, on: str | None = None, **parameters: ArrayLike) -> None:
        if on not in POWERS:
            raise ModelError(f"on= must be 'variance' or 'precision', not {on!r}.")
        numbers = {key: _number(name, key, value) for key, value in parameters.items()}
        if name == "ChiSquared" and set(numbers) == {"nu"}:
            _check_signs(name, numbers)
            name, numbers = "Gamma", {"alpha": numbers["nu"] / 2, "beta": 0.5}
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "parameters", MappingProxyType(_canonical(name, numbers)))
        object.__setattr__(self, "on", on)
        if on and (name in JOINT or (self.native and self.support[0] < 0)):
            raise ModelError(f"A prior on a {on} must be on positive numbers, and {name} is not.")

    @classmethod
    def of(cls, given: Any, variable: str) -> "Prior":
        """`given` itself, or the prior that a PreliZ distribution states."""
        if isinstance(given, Prior):
            return given
        if not getattr(given, "is_frozen", False):
            raise ModelError(
                f"The prior of {variable} must be a Prior, such as Prior('Normal', mu=0, sigma=1), "
                f"or a PreliZ distribution with its parameters; got {given!r}."
            )
        name = type(given).__name__
        if name in ("Truncated", "Censored", "Mixture", "Hurdle"):
            raise ModelError(
                f"The prior of {variable} must be one distribution, and PreliZ's {name} is built "
                "from others. Use TruncatedNormal, or write the model in PyMC."
            )
        parameters = dict(zip(given.param_names, given.params, strict=True))
        if name == "AsymmetricLaplace":  # PreliZ's b is a scale, and PyMC's a rate
            parameters = {"kappa": given.kappa, "mu": given.mu, "b": 1 / given.b}
        return cls(name, **parameters)

    def __getitem__(self, key: str) -> Any:
        return self.parameters[key]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Prior) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    @cached_property
    def _key(self) -> tuple:
        return self.name, self.on, *((k, *np.ravel(v)) for k, v in self.parameters.items())

    def __reduce__(self) -> tuple:
        return _rebuild, (self.name, self.on, dict(self.parameters))

    def __repr__(self) -> str:
        keywords = [f"{key}={np.asarray(value).tolist()}" for key, value in self.parameters.items()]
        keywords += [f"on={self.on!r}"] if self.on else []
        return f"Prior({', '.join([repr(self.name), *keywords])})"

    def __str__(self) -> str:
        keywords = (f"{key}={_show(value)}" for key, value in self.parameters.items())
        return f"{self.name}({', '.join(keywords)})"

    def statement(self, variable: str) -> str:
        """The prior as an equation, such as `1/sigma² ~ Gamma(alpha=2, beta=1)`."""
        subject = {None: "{}", "variance": "{}²", "precision": "1/{}²"}[self.on]
        return f"{subject.format(variable)} ~ {self}"

    @property
    def native(self) -> bool:
        """Whether the compiled engines know this scalar prior. Others go through PyMC."""
        return self.name in DISTRIBUTIONS

    @property
    def proper(self) -> bool:
        return self.name not in ("Flat", "HalfFlat", "LogFlat", "RootFlat", "Zellner", "JZS")

    @property
    def power(self) -> int:
        """The distribution is that of the variable to this power."""
        return POWERS[self.on]

    @cached_property
    def support(self) -> tuple[float, float]:
        """Bounds of the variable itself, under a native prior."""
        lower, upper = DISTRIBUTIONS[self.name].support(**self.parameters)
        lower, upper = float(np.asarray(lower).min()), float(np.asarray(upper).max())
        if self.power == 1 or lower < 0:
            return lower, upper
        ends = [
            math.inf if end == 0 and self.power < 0 else end ** (1 / self.power)
            for end in (lower, upper)
        ]
        return min(ends), max(ends)

    def elements(self, size: int, variable: str) -> list["Prior"]:
        """One scalar prior for each element of a variable."""
        lengths = {np.size(value) for value in self.parameters.values() if np.ndim(value)}
        if not lengths:
            return [self] * size
        if lengths != {size}:
            raise ModelError(
                f"{variable} has {size} element(s), but its prior {self} has "
                f"{max(lengths - {size})} values. Give one value, or one for each element."
            )
        columns = {key: np.broadcast_to(value, size) for key, value in self.parameters.items()}
        return [
            Prior(self.name, on=self.on, **{key: column[i] for key, column in columns.items()})
            for i in range(size)
        ]

    def row(self) -> np.ndarray:
        """A native scalar prior as the row of numbers that `log_priors` reads."""
        encoded = DISTRIBUTIONS[self.name].encode(**self.parameters)
        return np.array([*encoded, self.power, *self.support], dtype=float)

    def log_density(self, x: Any) -> np.ndarray:
        """log p(x) of a native scalar prior, on the variable's own scale."""
        from srai_ppl.model.priors.log_priors import log_priors

        column = np.array(x, dtype=float).reshape(-1, 1)
        return log_priors(self.row()[None], column).reshape(np.shape(x))

    def quantile(self, share: Any) -> np.ndarray:
        """Quantiles of the variable itself, under a proper native prior."""
        as_scipy = DISTRIBUTIONS[self.name].scipy
        if as_scipy is None:
            raise ModelError(f"{self} is improper, so it has no draws. State a proper prior.")
        name, shapes, location, scale = as_scipy(**self.parameters)
        share = np.asarray(share) if self.power > 0 else 1 - np.asarray(share)
        with np.errstate(divide="ignore", over="ignore"):
            return (location + scale * QUANTILES[name](share, *shapes)) ** (1 / self.power)

    def draw(self, rng: np.random.Generator, size: int | tuple[int, ...]) -> np.ndarray:
        """Draws of the variable itself."""
        if self.native:
            return self.quantile(rng.random(size))
        import pymc as pm

        return pm.draw(self.pymc_distribution(size=size), random_seed=rng) ** (1 / self.power)

    def pymc_distribution(self, **options: Any) -> Any:
        """PyMC's unnamed distribution of what the prior is stated on."""
        import pymc as pm

        return getattr(pm, self.name).dist(**self.parameters, **options)


def _rebuild(name: str, on: str | None, parameters: dict) -> Prior:
    return Prior(name, on=on, **parameters)


def _show(value: Any) -> str:
    if np.ndim(value) and len(value) > 12:
        return f"[{', '.join(map(_show, value[:3]))}, ... {len(value)} values]"
    return f"{value:.4g}" if np.ndim(value) == 0 else f"[{', '.join(map(_show, value))}]"


def _number(name: str, key: str, value: Any) -> Any:
    if isinstance(value, float | int) and math.isfinite(value):
        return float(value)
    array = np.array(value)
    open_end = key in ("lower", "upper") and name != "Uniform"
    if array.dtype.kind not in "iuf" or not (np.isfinite(array) | open_end).all():
        raise ModelError(f"In Prior({name!r}), {key} must be finite numbers, not {value!r}.")
    array = array.astype(float)
    array.flags.writeable = False
    return array if array.ndim else float(array)


def _canonical(name: str, given: dict[str, Any]) -> dict[str, Any]:
    """The parameters in their first form, complete and checked."""
    if name not in DISTRIBUTIONS and name not in JOINT:
        _check_with_pymc(name, given)
        return given
    defaults = JOINT[name] if name in JOINT else DISTRIBUTIONS[name].defaults
    _check_signs(name, given)
    for keys, convert in ({} if name in JOINT else DISTRIBUTIONS[name].alternatives).items():
        if set(keys) <= set(given):
            converted = convert(**{key: given[key] for key in keys})
            if not set(converted) & set(given):
                given = {k: v for k, v in given.items() if k not in keys} | converted
    if name in SCALED_TO_DATA and set(given) <= set(defaults):
        return {key: given[key] for key in defaults if key in given}
    parameters = defaults | given
    if set(parameters) != set(defaults) or any(value is None for value in parameters.values()):
        raise ModelError(
            f"Prior({name!r}) takes {', '.join(defaults) or 'no parameters'}; "
            f"got {', '.join(given) or 'none'}."
        )
    _check_signs(name, parameters)
    if name == "Uniform" and not np.all(parameters["lower"] < parameters["upper"]):  # type: ignore[operator]
        raise ModelError("In Prior('Uniform'), lower must be below upper.")
    return {key: _number(name, key, value) for key, value in parameters.items()}


def _check_signs(name: str, parameters: dict[str, Any]) -> None:
    for key, value in parameters.items():
        signed = key in SIGNED or (name, key) == ("Cauchy", "alpha")
        if not signed and not (value > 0 if isinstance(value, float) else np.all(value > 0)):
            raise ModelError(f"In Prior({name!r}), {key} must be positive, not {_show(value)}.")


def _check_with_pymc(name: str, parameters: dict[str, Any]) -> None:
    import pymc as pm

    found = getattr(pm, str(name), None)
    derived = name in ("LogitNormal", "ChiSquared")  # PyMC builds these from other distributions
    if not (derived or (isinstance(found, type) and issubclass(found, pm.Continuous))):
        close = difflib.get_close_matches(str(name).title(), [*DISTRIBUTIONS, *JOINT], n=1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise ModelError(f"{name!r} is not a continuous distribution of PyMC.{hint}")
    try:
        getattr(pm, name).dist(**parameters)
    except (TypeError, ValueError) as error:
        raise ModelError(f"PyMC rejects the parameters of Prior({name!r}): {error}") from None
