"""The Metropolis-Hastings step (Metropolis et al. 1953; Hastings 1970).

To sample a density p, known up to a constant, draw a proposal x′ from some q(x′ | x), and move
there with probability

    α = min(1, p(x′) q(x | x′) / (p(x) q(x′ | x))).

Otherwise stay at x. The samplers differ only in q: see `random_walk`, `independence`,
`hamiltonian` and `jumps`.
"""

from typing import Any

import numpy as np

from srai_ppl.numerics.jit import inlined, merged


@inlined
def accepts(rng: np.random.Generator, log_p_new: float, log_p: float, log_q_ratio: float) -> bool:
    """True with probability α. `log_q_ratio` is log q(x | x′) − log q(x′ | x)."""
    if not np.isfinite(log_p_new):
        return False
    if not np.isfinite(log_p):  # any possible state is better than an impossible one
        return True
    log_u = -rng.standard_exponential()  # the log of a uniform number
    return log_u < log_p_new - log_p + log_q_ratio


@merged
def metropolis_step(
    rng: np.random.Generator, log_density: Any, arguments: Any,
    x: np.ndarray, log_p: float, x_new: np.ndarray, log_q_ratio: float,
) -> tuple[bool, float]:  # fmt: skip
    """Accept or reject `x_new`, where log p(x) is `log_density(x, arguments)`.

    Both arrays are left at the chain's next state. Returns whether it moved, and log p there.
    """
    log_p_new = log_density(x_new, arguments)
    accepted = accepts(rng, log_p_new, log_p, log_q_ratio)
    for j in range(len(x)):
        x[j] = x_new[j] = x_new[j] if accepted else x[j]
    return accepted, log_p_new if accepted else log_p
