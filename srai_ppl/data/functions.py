"""The arithmetic that a formula may use, under the names that R and NumPy give it."""

from collections.abc import Callable
from typing import Any

import numpy as np

type Function = Callable[..., Any]

OPERATORS: dict[str, np.ufunc] = {
    "+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power,
    "%%": np.mod, "%": np.mod, "%/%": np.floor_divide, "//": np.floor_divide,
    "<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal,
    "==": np.equal, "!=": np.not_equal, "&": np.logical_and, "|": np.logical_or,
}  # fmt: skip
CONDITIONS = ("<", "<=", ">", ">=", "==", "!=", "&", "|", "%in%", "!")
PREFIXES: dict[str, np.ufunc] = {"+": np.positive, "-": np.negative, "!": np.logical_not}


def apply(function: np.ufunc, *operands: Any) -> Any:
    """In float64, and undefined wherever an operand is: log(-1) > 0 is not false."""
    result = function(*operands)
    if result.dtype == bool:
        undefined = np.isnan(operands[0]) | np.isnan(operands[-1])
        return np.where(undefined, np.nan, result)
    return result


def _of_one(function: np.ufunc) -> Function:
    """A ufunc without its further arguments, such as `out`."""
    return lambda x: function(x)


def _of_two(function: np.ufunc) -> Function:
    return lambda x, y: function(x, y)


def _log(x: Any, base: Any = None) -> Any:
    return np.log(x) if base is None else np.log(x) / np.log(base)


def _round(x: Any, digits: Any = 0.0) -> Any:
    return np.round(x * 10.0**digits) / 10.0**digits


def _ifelse(test: Any, yes: Any, no: Any) -> Any:
    """Only the chosen branch need be defined, as in ifelse(x > 0, log(x), 0)."""
    return np.where(np.isnan(test), np.nan, np.where(test != 0, yes, no))


_OF_ONE = (
    "log2", "log10", "log1p", "exp", "expm1", "sqrt", "cbrt", "square", "abs", "sign", "floor",
    "ceil", "trunc", "sin", "cos", "tan", "sinh", "cosh", "tanh", "arcsin", "arccos", "arctan",
    "arcsinh", "arctanh",
)  # fmt: skip
ELEMENTWISE: dict[str, Function] = {
    **{name: _of_one(getattr(np, name)) for name in _OF_ONE},
    **{name: _of_two(getattr(np, name)) for name in ("minimum", "maximum", "power", "mod")},
    "I": _of_one(np.positive),
    "log": _log,
    "round": _round,
    "ifelse": _ifelse,
    "clip": lambda x, low, high: np.clip(x, low, high),
    "logit": lambda p: np.log(p) - np.log1p(-p),
    "expit": lambda x: 1 / (1 + np.exp(-x)),
    "as.logical": lambda x: apply(np.not_equal, x, 0.0),
}
STATISTICS: dict[str, Callable[[np.ndarray], Any]] = {
    "mean": np.mean,
    "median": np.median,
    "min": np.min,
    "max": np.max,
    "sum": np.sum,
    "sd": lambda x: x.std(ddof=1) if np.ptp(x) else 0.0,
    "std": lambda x: x.std() if np.ptp(x) else 0.0,
}
_SYNONYMS = {
    "": "I", "offset": "I", "absolute": "abs", "ceiling": "ceil", "asin": "arcsin",
    "acos": "arccos", "atan": "arctan", "asinh": "arcsinh", "atanh": "arctanh", "pmin": "minimum",
    "pmax": "maximum", "pow": "power", "where": "ifelse", "if_else": "ifelse", "qlogis": "logit",
    "plogis": "expit", "as.double": "as.numeric", "float": "as.numeric", "int": "as.integer",
}  # fmt: skip


def usual_name(function: str) -> str:
    """The name under which this module lists a function: `np.where` is `ifelse`."""
    name = function.removeprefix("np.").removeprefix("numpy.")
    return _SYNONYMS.get(name, name)
