"""Responses that are zero, or else positive with a law of their own (Cragg 1971, Mullahy 1986).

Every zero is an extra one, so the zeros say nothing of η. A count's positive part is the plain
family's, given that it is not zero.
"""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import ClassVar

import numpy as np

from srai_ppl.model.extras import each_extra
from srai_ppl.model.families.base import Rule, other_families
from srai_ppl.model.families.counts import LARGEST_MEAN
from srai_ppl.model.families.extra_zeros import ExtraZeros
from srai_ppl.model.rows import Observation, Rows
from srai_ppl.numerics.elementary import log
from srai_ppl.numerics.hazards import event_chance
from srai_ppl.numerics.jit import inlined

LEAST_ETA = -300.0  # of a count. Below it a positive count is 1, and its chance would underflow


@inlined
def past_hurdle(
    positive: tuple[float, ...], observed: Observation, p_zero: float
) -> tuple[float, float, float, float, float]:
    """ℓ = log p for a zero, and otherwise log(1 − p) + log f(y), with its derivatives.

    `positive` is what the row function of f returns. Its last result, and the fourth here, is the
    derivative in f's own extra, if it has one.
    """
    if observed.y == 0:
        return log(p_zero), 0.0, 0.0, 0.0, 1 / p_zero
    return positive[0] + log(1 - p_zero), positive[1], positive[2], positive[-1], -1 / (1 - p_zero)


@inlined
def given_positive(
    plain: tuple[float, ...], at_zero: tuple[float, ...]
) -> tuple[float, float, float, float]:
    """log f(y) − log(1 − f(0)) and its derivatives, from a count's row function at y and at 0."""
    chance, against = event_chance(-at_zero[0])
    correction = against * at_zero[1]
    curvature = plain[2] + against * at_zero[2] - correction * (correction + at_zero[1])
    return (
        plain[0] - log(chance),
        plain[1] + correction,
        curvature,
        plain[-1] + against * at_zero[-1],
    )


@inlined
def as_zero(observed: Observation) -> Observation:
    return Observation(0.0, *observed[1:])


class Hurdle(ExtraZeros):
    def working_data(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """The zeros have no weight, unless they are all there is."""
        response, precision = self.plain.working_data(_without_zeros(rows))
        return response, precision * (rows.y > 0) if rows.y.any() else precision

    def pooled_predictor(self, rows: Rows) -> float:
        return super().pooled_predictor(rows if rows.y.any() else _without_zeros(rows))

    def support(self, rows: Rows) -> Iterator[Rule]:
        yield (
            rows.y >= 0,
            "must not be negative",
            other_families(gaussian="For numbers of any sign"),
        )

    def constants(self, rows: Rows) -> np.ndarray:
        return self.plain.constants(_without_zeros(rows)) * (rows.y > 0)

    def open_ends(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        return rows.y == 0, rows.y == 0

    def deviances(self, eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
        """Those of the positive part."""
        return super().deviances(eta, _without_zeros(rows), extra) * (rows.y > 0)


class HurdleCounts(Hurdle):
    """The plain count is that of a Poisson process over one unit of time, at some random rate."""

    dtype = np.int64
    roles: ClassVar[tuple[str, ...]] = ("exposure",)
    ratio_names = {"log": "rate ratio"}

    @abstractmethod
    def hazard(self, mu: np.ndarray, plain_extra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """−log P(a plain count is 0), and its derivative in η."""

    @abstractmethod
    def draw_rest_of_mean(
        self, rng: np.random.Generator, mu: np.ndarray, spent: np.ndarray, plain_extra: np.ndarray
    ) -> np.ndarray:
        """The mean count after a first event, which came when this much hazard was `spent`."""

    def law(self, columns: Mapping[str, str]) -> str:
        return f"{super().law(columns)} above 0"

    def support(self, rows: Rows) -> Iterator[Rule]:
        return self.plain.support(rows)

    def open_ends(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        return rows.y <= 1, rows.y == 0

    def draw_rest(
        self, rng: np.random.Generator, eta: np.ndarray, rows: Rows, plain_extra: np.ndarray
    ) -> np.ndarray:
        """A first event, given that there is one, and then the rest. Nothing is rejected."""
        mu = _mean(eta)
        spent = -np.log1p(rng.random(eta.shape) * np.expm1(-self.hazard(mu, plain_extra)[0]))
        rest = self.draw_rest_of_mean(rng, mu, spent, plain_extra)
        return 1 + rng.poisson(rest.clip(0, LARGEST_MEAN))

    def mean(self, eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
        mu = _mean(eta)
        return (1 - each_extra(extra)[-1]) * mu / -np.expm1(-self.hazard(mu, extra[:, :-1])[0])

    def mean_slope(self, eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
        hazard, slope = self.hazard(_mean(eta), extra[:, :-1])
        return self.mean(eta, rows, extra) * (1 + slope * np.exp(-hazard) / np.expm1(-hazard))


def _mean(eta: np.ndarray) -> np.ndarray:
    return np.exp(np.clip(eta, LEAST_ETA, -LEAST_ETA))


def _without_zeros(rows: Rows) -> Rows:
    """With 1 for each zero, which the plain family might refuse."""
    return rows._replace(y=np.where(rows.y > 0, rows.y, 1.0))
