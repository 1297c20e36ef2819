"""Gamma and beta draws by the thousand, about three times faster than NumPy's."""

import numpy as np

from srai_ppl.numerics.elementary import exp, log
from srai_ppl.numerics.jit import as_plain_floats, compiled
from srai_ppl.numerics.scratch import SCRATCH_COLUMNS, scratch


@compiled
def _fill(rng: np.random.Generator, shapes: np.ndarray, out: np.ndarray) -> None:
    """One round of Marsaglia and Tsang's method, which vectorises. The few it misses go singly."""
    block = scratch()
    for start in range(0, len(out), SCRATCH_COLUMNS):
        some, drawn = shapes[start : start + SCRATCH_COLUMNS], out[start : start + SCRATCH_COLUMNS]
        for i in range(len(some)):
            block[0, i], block[1, i] = rng.standard_normal(), rng.random()
        for i in range(len(some)):
            z, d = block[0, i], some[i] - 1 / 3
            v = (1 + z / np.sqrt(9 * d)) ** 3
            chance = max(exp(z * z / 2 + d * (1 - v + log(v))), 1 - 0.0331 * z**4)
            block[2, i] = d * v if block[1, i] < chance else 0.0
        for i in range(len(some)):
            if (some[i] >= 1) & (block[2, i] > 0):
                drawn[i] = block[2, i]
            else:
                drawn[i] = rng.standard_gamma(some[i]) if 0 < some[i] < np.inf else some[i]


def standard_gammas(rng: np.random.Generator, shapes: np.ndarray) -> np.ndarray:
    out = np.empty(shapes.shape)
    _fill(rng, as_plain_floats(shapes).reshape(-1), out.reshape(-1))
    return out


def betas(rng: np.random.Generator, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """x/(x + y) for gamma draws x and y. `a` and `b` have one shape."""
    x, y = standard_gammas(rng, a), standard_gammas(rng, b)
    with np.errstate(invalid="ignore"):
        x /= np.add(x, y, out=y)
    small = (a < 1) & (b < 1)  # where both gammas may round to zero
    x[small] = rng.beta(a[small], b[small])
    return x
