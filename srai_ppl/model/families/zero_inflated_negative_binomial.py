"""Overdispersed counts with extra zeros: y is 0 with probability p_zero, or negative binomial."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from srai_ppl.model.families.extra_zeros import P_ZERO, with_p_zero
from srai_ppl.model.families.negative_binomial import (
    NegativeBinomial,
    negative_binomial_row,
    negative_binomial_tallied,
)
from srai_ppl.model.families.pymc_response import observe_as
from srai_ppl.model.families.zero_inflated import ZeroInflated, inflated
from srai_ppl.model.row_loops import RowLoops
from srai_ppl.model.rows import Observation
from srai_ppl.numerics.jit import inlined, njit


@inlined
def _row(eta: float, observed: Observation, extra: np.ndarray) -> tuple[float, ...]:
    plain = negative_binomial_row(eta, observed, extra)
    value, slope, curvature, by_p_zero, share = inflated(plain, observed, extra[1])
    return value, slope, curvature, share * plain[3], by_p_zero


@njit(cache=True, nogil=True)
def tallied_with_p_zero(extras: np.ndarray, tally: np.ndarray, slopes: bool) -> np.ndarray:
    return with_p_zero(negative_binomial_tallied(extras[:, :1].copy(), tally, slopes))


class ZeroInflatedNegativeBinomial(ZeroInflated):
    name = "zero_inflated_negative_binomial"
    plain_family = NegativeBinomial
    links = {"log": RowLoops(_row, tallied_with_p_zero)}
    parameters = (*NegativeBinomial.parameters, P_ZERO)
    roles, ratio_names = NegativeBinomial.roles, NegativeBinomial.ratio_names
    limits = {"alpha": "zero_inflated_poisson", "p_zero": "negative_binomial"}

    def observe(self, eta: Any, extras: list[Any], data: Mapping[str, Any], y: Any) -> None:
        alpha, p_zero = extras
        observe_as(
            "ZeroInflatedNegativeBinomial", y, data, psi=1 - p_zero, mu=eta.exp(), alpha=alpha
        )
