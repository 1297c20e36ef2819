"""Each family's log-likelihood for one row, written once, and the loops over rows.

A row's function returns ℓ, ∂ℓ/∂η, −∂²ℓ/∂η², and the derivative in the family's extra parameter.
Terms without η or that parameter are left to `Family.constants`. `extra` holds σ, or α, or the
cutpoints between −FAR and FAR. The compiler drops whatever a loop doesn't use.
"""

import math
from typing import Any

import numpy as np

from srai_ppl.model.rows import Rows
from srai_ppl.numerics.elementary import exp, log, log1p, scaled_normal_tail
from srai_ppl.numerics.jit import compiled, inlined, njit
from srai_ppl.numerics.scratch import SCRATCH_COLUMNS, scratch

GAUSSIAN, LOGIT, PROBIT, POISSON, NEGATIVE_BINOMIAL, ORDINAL_LOGIT, ORDINAL_PROBIT = range(7)
FAR = 1e10
NORMAL_PEAK = 1 / math.sqrt(2 * math.pi)

type Row = tuple[float, float, float, float]


@inlined
def gaussian(eta: float, y: float, precision: float, extra: np.ndarray) -> Row:
    sigma = extra[0]
    weight = precision * (1 / sigma**2)
    square = weight * (y - eta) ** 2
    return -square / 2 - log(sigma), weight * (y - eta), weight, (square - 1) / sigma


@inlined
def logit(eta: float, y: float, trials: float, extra: np.ndarray) -> Row:
    odds = exp(-abs(eta))  # of the rarer outcome
    rare = odds / (1 + odds)
    rare_count = trials - y if eta > 0 else y
    slope = (rare_count - trials * rare) * (-1.0 if eta > 0 else 1.0)
    return -rare_count * abs(eta) - trials * log(1 + odds), slope, trials * rare * (1 - rare), 0.0


@inlined
def probit(eta: float, y: float, trials: float, extra: np.ndarray) -> Row:
    x = abs(eta)
    tail, bell = scaled_normal_tail(x), exp(-x * x / 2)
    common = 1 - tail * bell
    rare_count = trials - y if eta > 0 else y
    common_count = trials - rare_count
    rare_ratio, common_ratio = NORMAL_PEAK / tail, NORMAL_PEAK * bell / common  # φ/Φ
    value = rare_count * (log(tail) - x * x / 2) + common_count * log(common)
    slope = (common_count * common_ratio - rare_count * rare_ratio) * (1.0 if eta > 0 else -1.0)
    curvature = rare_count * rare_ratio * (rare_ratio - x)
    return value, slope, curvature + common_count * common_ratio * (common_ratio + x), 0.0


@inlined
def poisson(eta: float, y: float, trials: float, extra: np.ndarray) -> Row:
    mean = trials * exp(eta)
    return y * eta - mean, y - mean, mean, 0.0


@inlined
def negative_binomial(eta: float, y: float, trials: float, extra: np.ndarray) -> Row:
    """Without log Γ(y + α)/(Γ(α) α^y), which `count_terms` sums over the distinct counts."""
    alpha = extra[0]
    ratio = exp(eta) * (1 / alpha)
    share, spread = ratio / (1 + ratio), log1p(ratio)
    pull = (y + alpha) * share
    return y * eta - (y + alpha) * spread, y - pull, pull / (1 + ratio), pull / alpha - spread


@inlined
def ordinal_logit(eta: float, y: float, trials: float, extra: np.ndarray) -> Row:
    """F(upper) − F(lower) = F(upper) F(−lower) (1 − e^(lower − upper)) for the logistic F."""
    level = np.uint32(y)
    lower, upper = extra[level] - eta, extra[level + 1] - eta
    low_odds, high_odds, gap = exp(-abs(lower)), exp(-abs(upper)), 1 - exp(lower - upper)
    below = (1.0 if lower > 0 else low_odds) / (1 + low_odds)
    above = (high_odds if upper > 0 else 1.0) / (1 + high_odds)
    value = log(gap / ((1 + low_odds) * (1 + high_odds))) - max(lower, 0.0) - max(-upper, 0.0)
    return value, below - above, below * (1 - below) + above * (1 - above), above + 1 / gap - 1


@inlined
def ordinal_probit(eta: float, y: float, trials: float, extra: np.ndarray) -> Row:
    level = np.uint32(y)
    lower, upper = extra[level] - eta, extra[level + 1] - eta
    # An interval wholly in one tail is measured against the density at its nearer end.
    in_tail = lower * upper > 0
    log_unit = -(min(abs(lower), abs(upper)) ** 2) / 2 if in_tail else 0.0
    low_bell, high_bell = exp(-(lower**2) / 2 - log_unit), exp(-(upper**2) / 2 - log_unit)
    low_tail = scaled_normal_tail(abs(lower)) * low_bell
    high_tail = scaled_normal_tail(abs(upper)) * high_bell
    mass = abs(high_tail - low_tail) if in_tail else 1 - low_tail - high_tail
    low, high = NORMAL_PEAK * low_bell / mass, NORMAL_PEAK * high_bell / mass
    return log(mass) + log_unit, low - high, (low - high) ** 2 + upper * high - lower * low, high


@njit(inline="always")
def _for_family(loop: Any, kind: int, a: Any, b: Any, c: Any, d: Any) -> None:
    """Choose the family outside the loop, so that each has a vectorised loop of its own."""
    if kind == GAUSSIAN:
        loop(gaussian, a, b, c, d)
    elif kind == LOGIT:
        loop(logit, a, b, c, d)
    elif kind == PROBIT:
        loop(probit, a, b, c, d)
    elif kind == POISSON:
        loop(poisson, a, b, c, d)
    elif kind == NEGATIVE_BINOMIAL:
        loop(negative_binomial, a, b, c, d)
    elif kind == ORDINAL_LOGIT:
        loop(ordinal_logit, a, b, c, d)
    else:
        loop(ordinal_probit, a, b, c, d)


@njit(inline="always")
def _total_loop(row: Any, etas: np.ndarray, rows: Rows, extras: np.ndarray, out: Any) -> None:
    y, trials, offset, weights = rows
    for m in range(len(etas)):
        eta, extra, total = etas[m], extras[m], 0.0
        for i in range(len(y)):
            total += weights[i] * row(eta[i] + offset[i], y[i], trials[i], extra)[0]
        out[m] += total


@njit(inline="always")
def _derivative_loop(row: Any, eta: np.ndarray, rows: Rows, extra: np.ndarray, out: Any) -> None:
    y, trials, offset, _ = rows
    for i in range(len(eta)):
        value, slope, curvature, side = row(eta[i] + offset[i], y[i], trials[i], extra)
        out[0, i], out[1, i], out[2, i], out[3, i] = value, slope, curvature, side


@compiled
def _add_bernoulli_totals(etas: np.ndarray, rows: Rows, out: np.ndarray) -> None:
    """`logit` for single trials, where Σ log(1 + odds) is one logarithm of a product."""
    for start in range(0, len(rows.y), 1000):  # 2¹⁰⁰⁰ is still a float
        y, offset = rows.y[start : start + 1000], rows.offset[start : start + 1000]
        for m in range(len(etas)):
            some, total, product = etas[m, start : start + 1000], 0.0, 1.0
            for i in range(len(y)):
                eta = some[i] + offset[i]
                total += y[i] * eta - max(eta, 0.0)
                product *= 1 + exp(-abs(eta))
            out[m] += total - math.log(product)


@compiled
def add_totals(kind: int, etas: np.ndarray, rows: Rows, extras: np.ndarray, out: Any) -> None:
    """out[m] += Σᵢ weightᵢ ℓ(etas[m, i] + offsetᵢ)."""
    single = kind == LOGIT
    for i in range(len(rows.y)):
        single &= (rows.trials[i] == 1) & (rows.weights[i] == 1)
    if single:
        _add_bernoulli_totals(etas, rows, out)
    else:
        _for_family(_total_loop, kind, etas, rows, extras, out)


@compiled
def row_derivatives(kind: int, eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
    """The four results of each row, times its weight, shaped (4, rows)."""
    out, block = np.empty((4, len(eta))), scratch()
    for start in range(0, len(eta), SCRATCH_COLUMNS):
        part = slice(start, start + SCRATCH_COLUMNS)
        some = Rows(rows.y[part], rows.trials[part], rows.offset[part], rows.weights[part])
        _for_family(_derivative_loop, kind, eta[part], some, extra, block)
        for result in range(4):
            kept = out[result, part]
            for i in range(len(kept)):
                kept[i] = some.weights[i] * block[result, i]
    return out
