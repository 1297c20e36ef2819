"""Log densities of the scalar priors, compiled so that every engine shares them.

A prior travels as a row of eight numbers: its kind, three parameters, its log normalising
constant, the power of the variable that it is stated on, and the variable's two bounds.
"""

import math

import numpy as np

from srai_ppl.numerics.jit import inlined, njit

FLAT, NORMAL, STUDENT, LAPLACE, LOGISTIC, GAMMA, INVERSE_GAMMA, BETA, LOG_NORMAL = range(9)
KIND, LOCATION, SCALE, SHAPE, CONSTANT, POWER, LOWER, UPPER = range(8)
VALUE, STEP, LOG_DENSITY, SLOPE = range(4)  # what `bounded` returns


@inlined
def _kernel(kind: int, x: float, a: float, b: float, nu: float) -> tuple[float, float, float]:
    """Unnormalised log density, and its first two derivatives."""
    if kind == FLAT:
        return 0.0, 0.0, 0.0
    if kind == GAMMA:
        return (a - 1) * math.log(x) - b * x, (a - 1) / x - b, (1 - a) / x**2
    if kind == INVERSE_GAMMA:
        return -(a + 1) * math.log(x) - b / x, (b / x - a - 1) / x, (a + 1 - 2 * b / x) / x**2
    if kind == BETA:
        value = (a - 1) * math.log(x) + (b - 1) * math.log1p(-x)
        return value, (a - 1) / x - (b - 1) / (1 - x), (1 - a) / x**2 + (1 - b) / (1 - x) ** 2
    if kind == LOG_NORMAL:
        z = (math.log(x) - a) / b
        return -z * z / 2 - math.log(x), -(z / b + 1) / x, (z / b + 1 - 1 / b**2) / x**2
    z = (x - a) / b
    if kind == NORMAL:
        return -z * z / 2, -z / b, -1 / b**2
    if kind == STUDENT:
        weight = (nu + 1) / (nu + z * z)
        second = -weight * (nu - z * z) / (nu + z * z) / b**2
        return -(nu + 1) / 2 * math.log1p(z * z / nu), -weight * z / b, second
    if kind == LAPLACE:
        return -abs(z), -np.sign(z) / b, 0.0
    slope = math.tanh(z / 2)
    return -abs(z) - 2 * math.log1p(math.exp(-abs(z))), -slope / b, (slope**2 - 1) / (2 * b**2)


@inlined
def log_prior(row: np.ndarray, x: float) -> tuple[float, float, float]:
    """log p(x) and its first two derivatives, on the variable's natural scale."""
    if not row[LOWER] <= x <= row[UPPER]:
        return -np.inf, 0.0, 0.0
    power = row[POWER]
    v = x if power == 1 else x * x if power == 2 else 1 / (x * x)
    value, first, second = _kernel(int(row[KIND]), v, row[LOCATION], row[SCALE], row[SHAPE])
    if power == 1:
        return value + row[CONSTANT], first, second
    dv = power * v / x
    return (
        value + row[CONSTANT] + math.log(abs(dv)),
        first * dv + (power - 1) / x,
        second * dv * dv + first * dv * (power - 1) / x - (power - 1) / x**2,
    )


@inlined
def bounded(row: np.ndarray, u: float) -> tuple[float, float, float, float]:
    """Map an unconstrained u into the prior's support, as `transforms.Interval` does.

    Returns x, dx/du, the log density of u (Jacobian included) and its derivative.
    """
    lower, upper = row[LOWER], row[UPPER]
    if lower == -np.inf:
        x, dx, log_jacobian, jacobian_slope = u, 1.0, 0.0, 0.0
    elif upper == np.inf:
        dx = math.exp(u)
        x, log_jacobian, jacobian_slope = lower + dx, u, 1.0
    else:
        share = 1 / (1 + math.exp(-u))
        log_jacobian = math.log(upper - lower) - abs(u) - 2 * math.log1p(math.exp(-abs(u)))
        x, dx = lower + (upper - lower) * share, math.exp(log_jacobian)
        jacobian_slope = 1 - 2 * share
    value, first, _ = log_prior(row, x)
    if not value < np.inf:  # x has rounded onto a bound where the density is infinite
        value = -np.inf
    return x, dx, value + log_jacobian, first * dx + jacobian_slope


@njit(cache=True, nogil=True)
def all_bounded(row: np.ndarray, u: np.ndarray) -> np.ndarray:
    """The four results of `bounded` for each u, shaped (4, len(u))."""
    out = np.empty((4, len(u)))
    for i in range(len(u)):
        out[0, i], out[1, i], out[2, i], out[3, i] = bounded(row, u[i])
    return out


@njit(cache=True, nogil=True)
def log_priors(rows: np.ndarray, x: np.ndarray) -> np.ndarray:
    """log p(x[i, j]) under the prior in rows[j]."""
    out = np.empty(x.shape)
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            out[i, j] = log_prior(rows[j], x[i, j])[0]
    return out
