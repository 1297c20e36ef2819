"""exp, the logistic function and Φ for arrays of draws × rows, several times as fast as SciPy's."""

from collections.abc import Callable

import numpy as np
from scipy import special

from srai_ppl.numerics import elementary
from srai_ppl.numerics.jit import as_plain_floats, compiled

LARGE = 20_000  # values, below which the gain would not pay for loading compiled code

type Map = Callable[[np.ndarray], np.ndarray]


@compiled
def _exp(x: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(x)):
        out[i] = elementary.exp(x[i])


@compiled
def _expit(x: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(x)):
        out[i] = 1 / (1 + elementary.exp(-x[i]))


@compiled
def _ndtr(x: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(x)):
        tail = elementary.scaled_normal_tail(abs(x[i])) * elementary.exp(-x[i] * x[i] / 2)
        out[i] = 1 - tail if x[i] > 0 else tail


def _by_size(plain: Map, loop: Callable[[np.ndarray, np.ndarray], None]) -> Map:
    def function(x: np.ndarray) -> np.ndarray:
        if not (isinstance(x, np.ndarray) and x.ndim > 1 and x.size >= LARGE):
            return plain(x)
        out = np.empty(x.shape)
        loop(as_plain_floats(x).reshape(-1), out.reshape(-1))
        return out

    return function


exp, expit, ndtr = (
    _by_size(np.exp, _exp),
    _by_size(special.expit, _expit),
    _by_size(special.ndtr, _ndtr),
)
