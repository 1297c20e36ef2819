"""Counts of independent events: y ~ Poisson(μ)."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from srai_ppl.model.families.counts import LARGEST_MEAN, Counts
from srai_ppl.model.families.pymc_response import observe_as
from srai_ppl.model.row_loops import RowLoops
from srai_ppl.model.rows import Observation, Rows
from srai_ppl.model.tails import Tails
from srai_ppl.numerics.elementary import exp
from srai_ppl.numerics.jit import inlined
from srai_ppl.numerics.tail_areas import gamma_tail


@inlined
def poisson_row(eta: float, observed: Observation, extra: np.ndarray) -> tuple[float, ...]:
    """ℓ = yη − μ."""
    mu = exp(eta)
    return observed.y * eta - mu, observed.y - mu, mu


@inlined
def _tail(
    eta: float, x: float, above: bool, observed: Observation, extra: np.ndarray
) -> tuple[float, ...]:
    """y > x if event x + 1, whose time is Gamma(x + 1), comes before μ."""
    mu = exp(eta)
    value, slope, _ = gamma_tail(x + 1, mu, not above)
    return value, slope, slope * (slope - (x + 1) + mu)


class Poisson(Counts):
    name = "poisson"
    links = {"log": RowLoops(poisson_row)}
    tails = {"log": Tails(_tail, (0, math.inf), per_score=lambda eta, _: np.ones_like(eta))}
    canonical_link = "log"
    pools = True
    overdispersed = "negative_binomial"

    def law(self, columns: Mapping[str, str]) -> str:
        return "Poisson(mu)"

    def observe(self, eta: Any, extras: list[Any], data: Mapping[str, Any], y: Any) -> None:
        observe_as("Poisson", y, data, mu=eta.exp())

    def draw(
        self, rng: np.random.Generator, eta: np.ndarray, rows: Rows, extra: np.ndarray
    ) -> np.ndarray:
        return rng.poisson(np.minimum(np.exp(eta), LARGEST_MEAN))

    def working_data(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """A pooled row has a mean for its y, so the half event is added to the row's total."""
        events = rows.weights * rows.y + 0.5
        return np.log(events / rows.weights) - rows.offset, events

    def merge(self, rows: Rows, cell: np.ndarray) -> dict[str, np.ndarray]:
        weights = np.bincount(cell, rows.weights)
        return {"y": np.bincount(cell, rows.weights * rows.y) / weights, "weights": weights}

    def fixed_variance(self, eta: np.ndarray, rows: Rows) -> np.ndarray:
        return np.exp(eta)

    def draw_study(
        self, rng: np.random.Generator, n: int, eta: np.ndarray, rows: Rows, extra: np.ndarray
    ) -> np.ndarray:
        """Each row's total."""
        return self.draw(rng, eta + np.log(n), rows, extra)

    def study_log_likelihood(
        self, outcomes: np.ndarray, n: int, eta: np.ndarray, rows: Rows, extra: np.ndarray
    ) -> np.ndarray:
        return outcomes @ eta.T - n * np.exp(eta).sum(axis=1)
