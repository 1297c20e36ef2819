"""PyMC's own log densities, as functions of arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.abstract import _logprob
from pymc.logprob.censoring import clip_logprob
from pytensor.tensor.type_other import NoneConst

from srai_ppl.densities.pymc.interpreter import AllDraws
from srai_ppl.densities.pymc.memo import LOCK


def law_of(op: Any) -> str:
    """PyMC's name for a distribution, such as `Normal`."""
    return type(op).__name__.strip("_").removesuffix("RV").replace("BetaClipped", "Beta")


def pointwise_graph(variable: Any) -> Any:
    """A variable's log density at its own value, without the rewrites of `model.logp`."""
    op, inputs = variable.owner.op, variable.owner.inputs
    if law_of(op) == "Censored":
        return clip_logprob(op, (variable,), *inputs)
    return _logprob(op, (variable,), *inputs)


@dataclass(frozen=True)
class ScalarLaw:
    """The log density of a distribution of single numbers: a graph of its value and parameters."""

    symbols: list[Any]
    graph: Any

    @classmethod
    def of(cls, variable: Any, parameters: list[Any]) -> "ScalarLaw":
        op = variable.owner.op
        # A truncated Normal leaves out the terms of an end that is a constant infinity.
        ends = [next((e for e in (-np.inf, np.inf) if np.all(p == e)), None) for p in parameters]
        with LOCK:
            if (key := (type(op), *ends)) not in _LAWS:
                value, symbols = pt.scalar(dtype=variable.dtype), [pt.dscalar() for _ in ends]
                pairs = zip(symbols, ends, strict=True)
                given = [symbol if end is None else pt.constant(end) for symbol, end in pairs]
                _LAWS[key] = cls([value, *symbols], _logprob(op, (value,), None, NoneConst, *given))
            return _LAWS[key]

    def log_density(self, parameters: list[Any], value: np.ndarray) -> np.ndarray:
        """The parameters broadcast against the value."""
        constants, draws = {}, {self.symbols[0]: value.ravel()}
        for symbol, parameter in zip(self.symbols[1:], parameters, strict=True):
            if np.size(parameter) == 1:
                constants[symbol] = np.reshape(parameter, ())
            else:
                draws[symbol] = np.broadcast_to(parameter, value.shape).ravel()
        with np.errstate(all="ignore"):
            return AllDraws(constants, draws).draws_of(self.graph).reshape(value.shape)


# Building a graph takes milliseconds, so each law's serves every model.
_LAWS: dict[tuple[Any, ...], ScalarLaw] = {}
