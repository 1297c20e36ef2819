"""Counts past a hurdle: y is 0 with probability p_zero, and otherwise Poisson(μ) above 0."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from srai_ppl.model.families.extra_zeros import P_ZERO
from srai_ppl.model.families.hurdle import (
    LEAST_ETA,
    HurdleCounts,
    as_zero,
    given_positive,
    past_hurdle,
)
from srai_ppl.model.families.poisson import Poisson, poisson_row
from srai_ppl.model.families.pymc_response import observe_as
from srai_ppl.model.row_loops import RowLoops
from srai_ppl.model.rows import Observation
from srai_ppl.numerics.jit import inlined


@inlined
def _row(eta: float, observed: Observation, extra: np.ndarray) -> tuple[float, ...]:
    eta = max(eta, LEAST_ETA)
    plain, at_zero = poisson_row(eta, observed, extra), poisson_row(eta, as_zero(observed), extra)
    found = past_hurdle(given_positive(plain, at_zero), observed, extra[0])
    return found[0], found[1], found[2], found[4]


class HurdlePoisson(HurdleCounts):
    name = "hurdle_poisson"
    plain_family = Poisson
    links = {"log": RowLoops(_row)}
    parameters = (P_ZERO,)

    def observe(self, eta: Any, extras: list[Any], data: Mapping[str, Any], y: Any) -> None:
        observe_as("HurdlePoisson", y, data, psi=1 - extras[0], mu=eta.exp())

    def hazard(self, mu: np.ndarray, plain_extra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return mu, mu

    def draw_rest_of_mean(
        self, rng: np.random.Generator, mu: np.ndarray, spent: np.ndarray, plain_extra: np.ndarray
    ) -> np.ndarray:
        return mu - spent
