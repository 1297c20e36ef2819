"""The size of a Bayes factor, in words and in digits."""

import math

from srai_ppl.model_evidence.results import exponential
from srai_ppl.results.display import format_number

# Kass and Raftery (1995), by the factor at which each grade begins.
SCALE = {1: "barely worth mentioning", 3: "positive", 20: "strong", 150: "very strong"}


def in_words(log_size: float, favoured: str) -> str:
    """Such as `strong evidence for model1`, for a factor of at least 1."""
    least = max(least for least in SCALE if log_size >= math.log(least))
    if least == 1:
        return f"evidence for {favoured}, {SCALE[least]}"
    return f"{SCALE[least]} evidence for {favoured}"


def show_factor(log_value: float) -> str:
    if not 700 < abs(log_value) < math.inf:
        return format_number(exponential(log_value))
    exponent, rest = divmod(log_value / math.log(10), 1)
    return f"{10**rest:.3g}e{exponent:+.0f}"
