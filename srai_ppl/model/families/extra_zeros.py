"""What zero-inflated and hurdle families share: a plain family, and the chance of an extra zero."""

from collections.abc import Mapping
from functools import cached_property
from typing import ClassVar

import numpy as np

from srai_ppl.model.extras import Parameter, each_extra
from srai_ppl.model.families.base import Family
from srai_ppl.model.priors.prior import Prior
from srai_ppl.model.rows import Rows
from srai_ppl.numerics.jit import njit

P_ZERO = Parameter("p_zero", "logit", Prior("Beta", alpha=1, beta=1))


@njit(cache=True, nogil=True)
def with_p_zero(tallied: np.ndarray) -> np.ndarray:
    """A plain family's tallied terms and slopes, and then their slope in `p_zero`, which is 0."""
    out = np.zeros((len(tallied) + 1, tallied.shape[1]))
    for k in range(len(tallied)):
        for m in range(tallied.shape[1]):
            out[k, m] = tallied[k, m]
    return out


class ExtraZeros(Family):
    """y is 0 with probability `p_zero`, the last extra, and otherwise comes from `plain`."""

    plain_family: ClassVar[type[Family]]

    @cached_property
    def plain(self) -> Family:
        return self.plain_family(self.link)

    def law(self, columns: Mapping[str, str]) -> str:
        return f"0 with probability p_zero, else {self.plain.law(columns)}"

    def draw(
        self, rng: np.random.Generator, eta: np.ndarray, rows: Rows, extra: np.ndarray
    ) -> np.ndarray:
        is_extra = rng.random(eta.shape) < each_extra(extra)[-1]
        return np.where(is_extra, 0, self.draw_rest(rng, eta, rows, extra[:, :-1]))

    def draw_rest(
        self, rng: np.random.Generator, eta: np.ndarray, rows: Rows, plain_extra: np.ndarray
    ) -> np.ndarray:
        """A response that is not an extra zero."""
        return self.plain.draw(rng, eta, rows, plain_extra)

    def mean(self, eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
        return (1 - each_extra(extra)[-1]) * self.plain.mean(eta, rows, extra[:, :-1])

    def mean_slope(self, eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
        return (1 - each_extra(extra)[-1]) * self.plain.mean_slope(eta, rows, extra[:, :-1])

    def information(self, eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
        """The curvature is linear in a positive y, so zero and E[y | y > 0] stand for all."""
        zeros = rows._replace(y=np.zeros(len(rows.y)))
        log_chance, _, at_zero = self.derivatives(eta, zeros, extra, slice(3))
        positive = np.maximum(-np.expm1(log_chance), 1e-300)
        others = rows._replace(y=(self.mean(eta, rows, extra) / positive)[0])
        elsewhere = self.derivatives(eta, others, extra, slice(2, 3))[0]
        return np.maximum((1 - positive) * at_zero + positive * elsewhere, 0)

    def tallied_by(self, rows: Rows) -> np.ndarray:
        return self.plain.tallied_by(rows)

    def unit(self, residual_sd: float) -> float:
        return self.plain.unit(residual_sd)

    def first_extras(self, rows: Rows, unit: float) -> np.ndarray:
        """As if every zero were an extra one."""
        zeros, others = rows.weights @ (rows.y == 0), rows.weights @ (rows.y > 0)
        return np.append(self.plain.first_extras(rows, unit), np.log((zeros + 1) / (others + 1)))

    def pooled_predictor(self, rows: Rows) -> float:
        return self.plain.pooled_predictor(rows.take(rows.y > 0) if rows.y.any() else rows)
