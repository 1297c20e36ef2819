"""The conjugate updates: a prior's parameters and sufficient statistics in, the posterior's out.

Each works on numbers or arrays in Python, at no cost of compiling, and inside numba functions.
"""

from typing import Any

from numba.extending import register_jitable


@register_jitable
def beta_update(alpha: Any, beta: Any, successes: Any, failures: Any) -> tuple[Any, Any]:
    """Beta(alpha, beta) on a probability, after binomial, Bernoulli or geometric data."""
    return alpha + successes, beta + failures


@register_jitable
def dirichlet_update(concentration: Any, counts: Any) -> Any:
    """Dirichlet(concentration) on probabilities, after a count of each category."""
    return concentration + counts


@register_jitable
def gamma_update(shape: Any, rate: Any, events: Any, exposure: Any) -> tuple[Any, Any]:
    """Gamma(shape, rate) on a rate. For exponential data, the exposure is the time waited."""
    return shape + events, rate + exposure


@register_jitable
def normal_update(mean: Any, precision: Any, weighted_sum: Any, weight: Any) -> tuple[Any, Any]:
    """Mean and precision of m, after data yᵢ ~ Normal(aᵢ m, σᵢ).

    `weighted_sum` is Σ aᵢ yᵢ/σᵢ² and `weight` is Σ aᵢ²/σᵢ². A flat prior has precision 0.
    """
    return (precision * mean + weighted_sum) / (precision + weight), precision + weight


@register_jitable
def precision_update(shape: Any, rate: Any, count: Any, squares: Any) -> tuple[Any, Any]:
    """Gamma(shape, rate) on a precision, after `count` residuals with this sum of squares.

    It is also the update of InverseGamma(shape, rate) on the variance.
    """
    return gamma_update(shape, rate, count / 2, squares / 2)
