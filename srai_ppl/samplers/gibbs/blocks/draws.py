"""Steps that draw from a closed full conditional."""

from typing import Any

import numpy as np

from srai_ppl.numerics.algebra import add_noise, assign, cholesky, solve_lower, solve_upper
from srai_ppl.numerics.jit import njit
from srai_ppl.samplers.gibbs.blocks.calls import evaluate, floats, integers

KINDS = ("Normal", "MvNormal", "Gamma", "InverseGamma", "Beta", "Dirichlet")
NORMAL, MV_NORMAL, GAMMA, INVERSE_GAMMA, BETA, DIRICHLET = range(len(KINDS))
MOST_TRIES = 100  # to draw values that are in order
# A draw that rounds to the edge of its support would give its neighbours an infinite density.
SMALLEST, BELOW_ONE = 1e-300, 1 - 2.0**-53


@njit(cache=True, nogil=True)
def _log_gamma_draw(rng: Any, shape: float) -> float:
    """In logs, because a draw with a tiny shape underflows."""
    if shape >= 1:
        return np.log(rng.standard_gamma(shape))
    return np.log(rng.standard_gamma(shape + 1)) - rng.standard_exponential() / shape


@njit(cache=True, nogil=True)
def _draw_joint_normal(rng: Any, found: np.ndarray, out: np.ndarray, root: np.ndarray) -> None:
    """With Q = LLᵀ, the draw is L⁻ᵀ(L⁻¹ shift + z). It isn't finite if Q is singular."""
    lower = root.reshape((len(out), len(out)))
    assign(out, found[: len(out)])
    assign(root, found[len(out) :])
    cholesky(lower)
    solve_lower(lower, out)
    add_noise(rng, out)
    solve_upper(lower, out)


@njit(cache=True, nogil=True)
def _draw_dirichlet(rng: Any, found: np.ndarray, out: np.ndarray, cells: int) -> None:
    for first in range(0, len(out), cells):
        top, total = -np.inf, 0.0
        for j in range(first, first + cells):
            out[j] = _log_gamma_draw(rng, found[j])
            top = max(top, out[j])
        for j in range(first, first + cells):
            out[j] = np.exp(out[j] - top)
            total += out[j]
        for j in range(first, first + cells):
            out[j] = max(out[j] / total, SMALLEST)


@njit(cache=True, nogil=True)
def _draw_one(rng: Any, kind: int, first: float, second: float) -> float:
    if kind == NORMAL:
        return first + rng.standard_normal() / np.sqrt(second)
    if not (first > 0 and second > 0):
        return np.nan
    if kind == BETA:
        odds_against = np.exp(_log_gamma_draw(rng, second) - _log_gamma_draw(rng, first))
        return min(max(1 / (1 + odds_against), SMALLEST), BELOW_ONE)
    draw = max(rng.standard_gamma(first) / second, SMALLEST)
    return draw if kind == GAMMA else 1 / draw


@njit(cache=True, nogil=True)
def draw_closed(rng: Any, x: np.ndarray, task: Any, tuning: bool) -> float:
    """Under an `ordered` transform, draws are rejected until one is in order."""
    found, new = evaluate(task.density, x), floats(task.point)
    size, first = len(new), integers(task.positions)[0]
    for _ in range(MOST_TRIES):
        if task.kind == MV_NORMAL:
            _draw_joint_normal(rng, found, new, floats(task.root))
        elif task.kind == DIRICHLET:
            _draw_dirichlet(rng, found, new, task.cells)
        else:
            for j in range(size):
                new[j] = _draw_one(rng, task.kind, found[j], found[size + j])
        for j in range(size):
            if not np.isfinite(new[j]):
                return np.nan
            x[first + j], new[j] = new[j], x[first + j]
        if not task.helper[0] or not evaluate(task.helper, x)[0]:
            return 1.0
        for j in range(size):
            x[first + j] = new[j]
    return 0.0
