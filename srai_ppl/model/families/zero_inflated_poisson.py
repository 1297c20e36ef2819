"""Counts with extra zeros: y is 0 with probability p_zero, and otherwise Poisson(μ)."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from srai_ppl.model.families.extra_zeros import P_ZERO
from srai_ppl.model.families.poisson import Poisson, poisson_row
from srai_ppl.model.families.pymc_response import observe_as
from srai_ppl.model.families.zero_inflated import ZeroInflated, inflated
from srai_ppl.model.row_loops import RowLoops
from srai_ppl.model.rows import Observation
from srai_ppl.numerics.jit import inlined


@inlined
def _row(eta: float, observed: Observation, extra: np.ndarray) -> tuple[float, ...]:
    return inflated(poisson_row(eta, observed, extra), observed, extra[0])[:4]


class ZeroInflatedPoisson(ZeroInflated):
    name = "zero_inflated_poisson"
    plain_family = Poisson
    links = {"log": RowLoops(_row)}
    parameters = (P_ZERO,)
    roles, ratio_names = Poisson.roles, Poisson.ratio_names
    limits = {"p_zero": "poisson"}

    def observe(self, eta: Any, extras: list[Any], data: Mapping[str, Any], y: Any) -> None:
        observe_as("ZeroInflatedPoisson", y, data, psi=1 - extras[0], mu=eta.exp())
