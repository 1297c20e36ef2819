"""Overdispersed counts past a hurdle: y is 0 with probability p_zero, or else NB above 0."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from srai_ppl.model.extras import each_extra
from srai_ppl.model.families.extra_zeros import P_ZERO
from srai_ppl.model.families.hurdle import (
    LEAST_ETA,
    HurdleCounts,
    as_zero,
    given_positive,
    past_hurdle,
)
from srai_ppl.model.families.negative_binomial import (
    NegativeBinomial,
    negative_binomial_row,
)
from srai_ppl.model.families.pymc_response import observe_as
from srai_ppl.model.families.zero_inflated_negative_binomial import tallied_with_p_zero
from srai_ppl.model.row_loops import RowLoops
from srai_ppl.model.rows import Observation
from srai_ppl.numerics.jit import inlined


@inlined
def _row(eta: float, observed: Observation, extra: np.ndarray) -> tuple[float, ...]:
    eta = max(eta, LEAST_ETA)
    plain = negative_binomial_row(eta, observed, extra)
    at_zero = negative_binomial_row(eta, as_zero(observed), extra)
    return past_hurdle(given_positive(plain, at_zero), observed, extra[1])


class HurdleNegativeBinomial(HurdleCounts):
    name = "hurdle_negative_binomial"
    plain_family = NegativeBinomial
    links = {"log": RowLoops(_row, tallied_with_p_zero)}
    parameters = (*NegativeBinomial.parameters, P_ZERO)
    limits = {"alpha": "hurdle_poisson"}

    def observe(self, eta: Any, extras: list[Any], data: Mapping[str, Any], y: Any) -> None:
        alpha, p_zero = extras
        observe_as("HurdleNegativeBinomial", y, data, psi=1 - p_zero, mu=eta.exp(), alpha=alpha)

    def hazard(self, mu: np.ndarray, plain_extra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        (alpha,) = each_extra(plain_extra)
        return alpha * np.log1p(mu / alpha), mu / (1 + mu / alpha)

    def draw_rest_of_mean(
        self, rng: np.random.Generator, mu: np.ndarray, spent: np.ndarray, plain_extra: np.ndarray
    ) -> np.ndarray:
        """After one event in the time t, the rate over μ is Gamma(α + 1, rate α + μt)."""
        (alpha,) = each_extra(plain_extra)
        passed = alpha * np.expm1(spent / alpha)  # μt
        return (mu - passed) * rng.standard_gamma(alpha + 1, mu.shape) / (alpha + passed)
