"""log Γ, ψ and ψ′ in plain arithmetic, so that a loop over rows vectorises.

Stirling's series serves from `SHIFT` up. Below that, Γ(x) = Γ(x + SHIFT)/(x (x + 1) … (x + 7)).
The logarithm of that product is left to the caller, who can take one for several gamma functions.
"""

from srai_ppl.numerics.elementary import log, log1p
from srai_ppl.numerics.jit import inlined
from srai_ppl.numerics.stirling import series

SHIFT = 8.0


@inlined
def _series(x: float) -> tuple[float, float, float]:
    """log Γ(x) − (x − ½) log x + x − ½ log 2π; ψ(x) − log x; and ψ′(x) − 1/x."""
    inverse, (value, slope) = 1 / x, series(x)
    r = inverse * inverse
    tail = 1 / 42 - r * (1 / 30 - r * (5 / 66 - r * (691 / 2730)))
    return value, slope - inverse / 2, r / 2 + r * inverse * (1 / 6 - r * (1 / 30 - r * tail))


@inlined
def _product(x: float, is_shifted: bool) -> tuple[float, float, float]:
    """x (x + 1) … (x + 7), the slope of its log, and minus the curvature. Unshifted, it is 1."""
    u = x * (x + 7)  # the factors pair up as u (u + 6) (u + 10) (u + 12)
    product = u * (u + 6) * ((u + 10) * (u + 12))
    first = (((4 * u + 84) * u + 504) * u + 720) / product
    second = ((12 * u + 168) * u + 504) / product
    slope = first * (2 * x + 7)
    bend = slope * slope - second * (2 * x + 7) ** 2 - 2 * first
    return product if is_shifted else 1.0, slope if is_shifted else 0.0, bend if is_shifted else 0.0


@inlined
def log_gamma(x: float) -> tuple[float, float, float, float]:
    """(v, d, ψ(x), ψ′(x)), where log Γ(x) = v − log d + ½ log 2π."""
    z = x + SHIFT if x < SHIFT else x
    log_z = log(z)
    value, first, second = _series(z)
    divisor, slope, bend = _product(x, x < SHIFT)
    return (z - 0.5) * log_z - z + value, divisor, log_z + first - slope, 1 / z + second + bend


@inlined
def log_rising(x: float, n: float) -> tuple[float, float, float, float]:
    """(v, d, and two derivatives in x), where log Γ(x + n)/Γ(x) = v − log d.

    Nothing cancels if x is huge.
    """
    z = x + SHIFT if x < SHIFT else x
    growth, low, high = log1p(n / z), _series(z), _series(z + n)
    below, above = _product(x, x < SHIFT), _product(x + n, x < SHIFT)
    return (
        (z - 0.5) * growth + n * (log(z + n) - 1) + (high[0] - low[0]),
        above[0] / below[0],
        growth + (high[1] - low[1]) - (above[1] - below[1]),
        (high[2] - low[2]) - n / z / (z + n) + (above[2] - below[2]),
    )
