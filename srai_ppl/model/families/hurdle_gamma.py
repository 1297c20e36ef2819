"""Amounts with exact zeros: y is 0 with probability p_zero, and otherwise gamma with mean μ."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from srai_ppl.model.families.extra_zeros import P_ZERO, with_p_zero
from srai_ppl.model.families.gamma import Gamma, gamma_row, gamma_tallied
from srai_ppl.model.families.hurdle import Hurdle, past_hurdle
from srai_ppl.model.families.pymc_response import observe_as
from srai_ppl.model.row_loops import RowLoops
from srai_ppl.model.rows import Observation, Rows
from srai_ppl.numerics.jit import inlined, njit


@inlined
def _row(eta: float, observed: Observation, extra: np.ndarray) -> tuple[float, ...]:
    return past_hurdle(gamma_row(eta, observed, extra), observed, extra[1])


@njit(cache=True, nogil=True)
def _tallied(extras: np.ndarray, tally: np.ndarray, slopes: bool) -> np.ndarray:
    """The gamma family's, for the positive rows alone."""
    positive = tally.copy()
    for j in range(tally.shape[1]):
        positive[1, j] *= tally[0, j]
    return with_p_zero(gamma_tallied(extras, positive, slopes))


class HurdleGamma(Hurdle):
    name = "hurdle_gamma"
    plain_family = Gamma
    links = {"log": RowLoops(_row, _tallied)}
    parameters = (*Gamma.parameters, P_ZERO)
    ratio_names = Gamma.ratio_names

    def observe(self, eta: Any, extras: list[Any], data: Mapping[str, Any], y: Any) -> None:
        alpha, p_zero = extras
        observe_as("HurdleGamma", y, data, psi=1 - p_zero, alpha=alpha, beta=alpha * (-eta).exp())

    def tallied_by(self, rows: Rows) -> np.ndarray:
        return (rows.y > 0) * 1.0
