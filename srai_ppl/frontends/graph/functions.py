"""The one-to-one functions that lead from a model's unknowns to a template's, and back."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit, logit

# For each: the function, the logarithm of its slope, and the name of its inverse.
_CURVES: dict[str, tuple[Callable, Callable, str]] = {
    "log": (np.log, lambda x: -np.log(x), "exp"),
    "exp": (np.exp, np.asarray, "log"),
    "logit": (logit, lambda x: -np.log(x * (1 - x)), "expit"),
    "expit": (expit, lambda x: log_expit(x) + log_expit(-x), "logit"),
}


@dataclass(frozen=True)
class Curve:
    name: str

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return _CURVES[self.name][0](x)

    def log_slope(self, x: np.ndarray) -> np.ndarray:
        return _CURVES[self.name][1](x)

    @property
    def inverse(self) -> "Curve":
        return Curve(_CURVES[self.name][2])

    def spelt(self, argument: str) -> str:
        return f"{self.name}({argument})"


@dataclass(frozen=True)
class Line:
    offset: float = 0.0
    slope: float = 1.0

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self.offset + self.slope * x

    def log_slope(self, x: np.ndarray) -> np.ndarray:
        return np.full_like(x, np.log(abs(self.slope)))

    @property
    def inverse(self) -> "Line":
        return Line(-self.offset / self.slope, 1 / self.slope)

    def spelt(self, argument: str) -> str:
        term = argument if self.slope == 1 else f"{self.slope:g}·{argument}"
        return f"{term} + {self.offset:g}" if self.offset else term


type Function = Curve | Line
type Chain = tuple[Function, ...]  # applied in turn

LOG, EXP, LOGIT = Curve("log"), Curve("exp"), Curve("logit")


def through(chain: Chain, x: np.ndarray) -> np.ndarray:
    for function in chain:
        x = function(x)
    return x


def log_slope(chain: Chain, x: np.ndarray) -> np.ndarray:
    total = np.zeros_like(x)
    for function in chain:
        total, x = total + function.log_slope(x), function(x)
    return total


def inverse(chain: Chain) -> Chain:
    return tuple(function.inverse for function in reversed(chain))


def simplified(chain: Chain) -> Chain:
    """Without the steps that change nothing, or undo one another."""
    kept: list[Function] = []
    for function in chain:
        if kept and kept[-1] == function.inverse:
            kept.pop()
        elif function != Line():
            kept.append(function)
    return tuple(kept)


def spelt(chain: Chain, name: str) -> str:
    """Such as `exp(a)`, `1 − p` or `tau^-0.5`."""
    match chain:
        case (Curve("log"), Line(0, power), Curve("exp")):
            return f"{name}^{power:g}"
        case (Curve("logit"), Line(0, -1), Curve("expit")):
            return f"1 − {name}"
    for function in chain:
        name = function.spelt(name)
    return name
