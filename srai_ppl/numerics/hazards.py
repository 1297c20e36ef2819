"""The chance of an event under a cumulative hazard h, in plain arithmetic that vectorises."""

from srai_ppl.numerics.elementary import exp
from srai_ppl.numerics.jit import inlined

LARGEST_LOG = 700.0  # of a hazard, so that zero times it is still zero


@inlined
def event_chance(h: float) -> tuple[float, float]:
    """p = 1 − e⁻ʰ, with all its digits when h is small, and the odds (1 − p)/p against it."""
    tail = 1 / 120 - h * (1 / 720 - h * (1 / 5040 - h * (1 / 40320)))
    series = h * (1 - h * (1 / 2 - h * (1 / 6 - h * (1 / 24 - h * tail))))
    survival = exp(-h)
    p = series if h < 0.05 else 1 - survival
    return p, survival / p
