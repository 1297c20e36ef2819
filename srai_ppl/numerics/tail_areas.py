"""The logarithms of tail areas, with their derivatives, exact however far out the point lies.

Each takes `above`, which asks for the area above the point and not the one below.
"""

import math

from srai_ppl.numerics.constants import LOG_ROOT_2PI, NORMAL_PEAK
from srai_ppl.numerics.elementary import exp, log, scaled_normal_tail
from srai_ppl.numerics.jit import inlined, njit
from srai_ppl.numerics.stirling import remainder, remainder_slope

SETTLED = 1e-15  # the change in a series or fraction at which it stops
LOST = 1e-8  # a complement that rounding spoils, which takes a shape about as small
MOST_TERMS = 1_000_000  # they need a few times the root of their parameters

type Lentz = tuple[float, float, float, float]  # C and D, each with the slope of its logarithm


@inlined
def normal_tail(z: float, above: bool) -> tuple[float, float, float]:
    """log T, d log T/dz and −d² log T/dz², for the standard Normal."""
    outwards = 1.0 if above else -1.0
    x = z * outwards
    scaled, bell = scaled_normal_tail(abs(x)), exp(-x * x / 2)
    area = scaled if x > 0 else 1 - scaled * bell
    hazard = NORMAL_PEAK * (1.0 if x > 0 else bell) / area
    return log(area) - max(x, 0.0) ** 2 / 2, -outwards * hazard, hazard * (hazard - x)


@inlined
def extreme_value_tail(z: float, above: bool) -> tuple[float, float, float]:
    """The same for the logarithm of a standard exponential, whose upper tail is exp(−eᶻ)."""
    h = exp(z)
    if above:
        return -h, -h, h
    h = min(h, 1e3)
    left, is_small = exp(-h), h < 0.01
    series = 1 - h / 2 * (1 - h / 3 * (1 - h / 4 * (1 - h / 5 * (1 - h / 6))))  # (1 − e⁻ʰ)/h
    area = series if is_small else 1 - left
    slope = (1.0 if is_small else h) * left / area
    return log(area) + (z if is_small else 0.0), slope, slope * (h + slope - 1)


@inlined
def _lentz(state: Lentz, a: float, a_slope: float, b: float, b_slope: float) -> Lentz:
    """Add a/b to a continued fraction, which multiplies its value by C D (Lentz 1976)."""
    c, c_slope, d, d_slope = state
    new_c, new_d = b + a / c + 1e-300, 1 / (b + a * d + 1e-300)
    return (
        new_c,
        (b_slope + (a_slope - a * c_slope) / c) / new_c,
        new_d,
        -(b_slope + (a_slope + a * d_slope) * d) * new_d,
    )


@inlined
def _on_side(
    is_wanted: bool, value: float, first: float, second: float, least: float
) -> tuple[float, float, float]:
    """A log area and two of its slopes, or its complement's. One below the `least` is NaN."""
    if is_wanted:
        return value, first, second
    rest = -math.expm1(value) if value <= -least else math.nan
    odds = math.exp(value) / rest
    return math.log(rest), -odds * first, -odds * second


@inlined
def _log_ratio(ratio: float, excess: float) -> float:
    """log(ratio), where `excess` is ratio − 1 with all its digits."""
    return math.log1p(excess) if ratio > 0.5 else math.log(ratio)


@njit(cache=True, nogil=True)
def gamma_tail(a: float, x: float, above: bool) -> tuple[float, float, float]:
    """log T, ∂ log T/∂ log x and ∂ log T/∂a, for Gamma(a, 1) (DLMF 8.7.1 and 8.9.2)."""
    if not 0 < x < math.inf:
        return (0.0 if (x == 0) == above else -math.inf), 0.0, 0.0
    # The kernel is xᵃ e⁻ˣ/Γ(a), and the smaller area is the kernel times `factor`.
    log_ratio = _log_ratio(x / a, (x - a) / a)
    kernel = a * log_ratio - (x - a) + math.log(a) / 2 - LOG_ROOT_2PI - remainder(a)
    by_a = log_ratio + 0.5 / a - remainder_slope(a)
    if x < a + 1:
        term, term_slope = 1 / a, -1 / a
        factor, slope = term, term * term_slope
        for n in range(1, MOST_TERMS):
            inverse = 1 / (a + n)
            term, term_slope = term * x * inverse, term_slope - inverse
            factor, slope = factor + term, slope + term * term_slope
            if not term > SETTLED * factor:
                break
        return _on_side(
            not above, kernel + math.log(factor), 1 / factor, by_a + slope / factor, LOST
        )
    factor = slope = 1 / (x + 1 - a)
    state = math.inf, 0.0, factor, slope
    for n in range(1, MOST_TERMS):
        state = _lentz(state, n * (a - n), n, x + 1 - a + 2 * n, -1.0)
        change, its_slope = state[0] * state[2], state[1] + state[3]
        factor, slope = factor * change, slope + its_slope
        if not abs(change - 1) + abs(its_slope) / 1000 > SETTLED:
            break
    return _on_side(above, kernel + math.log(factor), -1 / factor, by_a + slope, LOST)


@njit(cache=True, nogil=True)
def _beta_fraction(a: float, b: float, x: float, y: float, in_a: bool) -> tuple[float, float]:
    """The lower area over xᵃ yᵇ/B(a, b) for y = 1 − x, and the slope of its log in a or in b.

    This form of the fraction keeps its digits as x nears 1 (DiDonato and Morris 1992).
    """
    da, db = (1.0, 0.0) if in_a else (0.0, 1.0)
    gap, gap_slope = a * y - b * x + 1, da * y - db * x
    factor, slope = (a + 1) / (a * gap), -da / (a * (a + 1)) - gap_slope / gap
    state = math.inf, 0.0, factor, slope
    for m in range(1, MOST_TERMS):
        p, q, r, s = 1 / (a + 2 * m - 1), 1 / (a + 2 * m + 1), a + m - 1, a + b + m - 1
        scale, middle, wide = r * p * s * p * m * x * x, m * x * p, gap + m * (1 + y)
        top_slope = scale * (db + (b - m) * (da * (1 / r - 2 * p) + 1 / s))
        bottom = m + middle * (b - m) + (a + m) * q * wide
        bottom_slope = middle * (db - da * (b - m) * p) + (a + m) * q * gap_slope
        bottom_slope += da * (m + 1) * q * q * wide
        state = _lentz(state, scale * (b - m), top_slope, bottom, bottom_slope)
        change, its_slope = state[0] * state[2], state[1] + state[3]
        factor, slope = factor * change, slope + its_slope
        if not abs(change - 1) + abs(its_slope) / 1000 > SETTLED:
            break
    return factor, slope


@njit(cache=True, nogil=True)
def beta_tail(a: float, b: float, odds: float, above: bool) -> tuple[float, float, float]:
    """log T, ∂ log T/∂ log(odds) and ∂ log T/∂a, for Beta(a, b) at x = odds/(1 + odds)."""
    if not 0 < odds < math.inf:
        return (0.0 if (odds == 0) == above else -math.inf), 0.0, 0.0
    x, y, total = odds / (1 + odds), 1 / (1 + odds), a + b
    if b == 1:  # the lower area is xᵃ, as for counts that are truncated at zero
        log_x = -math.log1p(1 / odds)
        return _on_side(not above, a * log_x, a * y, log_x, 0.0)
    # The kernel is xᵃ yᵇ/B(a, b), written about the mean so that huge a and b don't cancel.
    excess = x * b - y * a
    log_x, log_y = _log_ratio(x * total / a, excess / a), _log_ratio(y * total / b, -excess / b)
    kernel = a * log_x + b * log_y + math.log(a * b / total) / 2 - LOG_ROOT_2PI
    kernel += remainder(total) - remainder(a) - remainder(b)
    by_a = log_x + 0.5 * b / (a * total) + remainder_slope(total) - remainder_slope(a)
    is_below = odds * (b + 1) < a + 1
    seen = (a, b, x, y, is_below) if is_below else (b, a, y, x, is_below)
    factor, slope = _beta_fraction(*seen)
    by_odds = (1 if is_below else -1) / factor
    return _on_side(is_below != above, kernel + math.log(factor), by_odds, by_a + slope, LOST)
