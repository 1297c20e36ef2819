"""Amounts with exact zeros: y is 0 with probability p_zero, and otherwise log y ~ Normal(μ, σ)."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from srai_ppl.model.families.extra_zeros import P_ZERO
from srai_ppl.model.families.hurdle import Hurdle, past_hurdle
from srai_ppl.model.families.lognormal import Lognormal, lognormal_row
from srai_ppl.model.families.pymc_response import observe_as
from srai_ppl.model.row_loops import RowLoops
from srai_ppl.model.rows import Observation
from srai_ppl.numerics.jit import inlined


@inlined
def _row(eta: float, observed: Observation, extra: np.ndarray) -> tuple[float, ...]:
    return past_hurdle(lognormal_row(eta, observed, extra), observed, extra[1])


class HurdleLognormal(Hurdle):
    name = "hurdle_lognormal"
    plain_family = Lognormal
    links = {"identity": RowLoops(_row)}
    parameters = (*Lognormal.parameters, P_ZERO)
    ratio_names = {"identity": "ratio of means"}

    def observe(self, eta: Any, extras: list[Any], data: Mapping[str, Any], y: Any) -> None:
        sigma, p_zero = extras
        observe_as("HurdleLogNormal", y, data, psi=1 - p_zero, mu=eta, sigma=sigma)
