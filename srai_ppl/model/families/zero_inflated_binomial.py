"""Successes with extra zeros: y is 0 with probability p_zero, and otherwise Binomial(trials, p)."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from srai_ppl.model.families.binomial import Binomial, logit_row
from srai_ppl.model.families.extra_zeros import P_ZERO
from srai_ppl.model.families.pymc_response import observe_as
from srai_ppl.model.families.zero_inflated import ZeroInflated, inflated
from srai_ppl.model.row_loops import RowLoops
from srai_ppl.model.rows import Observation
from srai_ppl.numerics.jit import inlined


@inlined
def _row(eta: float, observed: Observation, extra: np.ndarray) -> tuple[float, ...]:
    return inflated(logit_row(eta, observed, extra), observed, extra[0])[:4]


class ZeroInflatedBinomial(ZeroInflated):
    name = "zero_inflated_binomial"
    plain_family = Binomial
    links = {"logit": RowLoops(_row)}
    parameters = (P_ZERO,)
    predicted = "p"
    roles = required_roles = ("trials",)
    ratio_names = {"logit": "odds ratio"}
    limits = {"p_zero": "binomial"}

    def observe(self, eta: Any, extras: list[Any], data: Mapping[str, Any], y: Any) -> None:
        trials, p = data["trials"].astype("int64"), 1 / (1 + (-eta).exp())
        observe_as("ZeroInflatedBinomial", y, data, psi=1 - extras[0], n=trials, p=p)
