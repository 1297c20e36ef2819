"""Counts with more zeros than a plain family allows (Lambert 1992).

A zero may be an extra one or the plain family's own. Since either part can explain it, the
likelihood is not log-concave, and can peak once for each account of the zeros.
"""

from collections.abc import Iterator

import numpy as np

from srai_ppl.model.families.base import Rule
from srai_ppl.model.families.extra_zeros import ExtraZeros
from srai_ppl.model.rows import Observation, Rows
from srai_ppl.model.starts import Start, orthonormal_columns
from srai_ppl.numerics.elementary import exp, log
from srai_ppl.numerics.jit import inlined

DOUBTED = 0.1  # the trust in a zero that is taken for an extra one
LEAST_REMOTENESS, MOST_DIRECTIONS = 3.0, 4  # of the zeros' mean square over the other rows'


@inlined
def inflated(
    plain: tuple[float, ...], observed: Observation, p_zero: float
) -> tuple[float, float, float, float, float]:
    """From a plain row's results: ℓ, ∂ℓ/∂η, −∂²ℓ/∂η², ∂ℓ/∂p_zero and the plain part's share.

    ℓ = log(p + (1 − p) f(0)) for a zero, and otherwise log(1 − p) + log f(y). The share, which is
    the chance that the row came from f, scales the derivatives in f's own extras.
    """
    value, slope, curvature = plain[:3]
    rest = 1 - p_zero
    plain_zero = exp(value) if observed.y == 0 else 1.0
    chance = (p_zero if observed.y == 0 else 0.0) + rest * plain_zero
    share = rest * plain_zero / chance
    counted = share > 0  # an overflowing slope counts for nothing
    return (
        log(chance) + (0.0 if observed.y == 0 else value),
        share * slope if counted else 0.0,
        share * (curvature - (1 - share) * slope * slope) if counted else 0.0,
        ((1.0 if observed.y == 0 else 0.0) - plain_zero) / chance,
        share,
    )


class ZeroInflated(ExtraZeros):
    dtype = np.int64

    def working_data(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        return self.plain.working_data(rows)

    def support(self, rows: Rows) -> Iterator[Rule]:
        return self.plain.support(rows)

    def constants(self, rows: Rows) -> np.ndarray:
        return self.plain.constants(rows)

    def open_ends(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        return self.plain.open_ends(rows)

    def starts(self, X: np.ndarray, rows: Rows) -> list[Start]:
        """The zeros are extra; or all are the plain family's; or those on one side are."""
        is_zero, first = rows.y == 0, self.first_extras(rows, 1.0)
        starts = [Start(np.where(is_zero, DOUBTED, 1), first)]
        if is_zero.all() or not is_zero.any():
            return starts
        precision = self.working_data(rows)[1] / rows.weights
        like_others = precision[~is_zero].mean() / precision[is_zero].mean()
        for own in [is_zero, *_remote_zeros(X, is_zero, rows.weights)]:
            left = rows._replace(weights=rows.weights * np.where(own, DOUBTED, 1))
            trust = np.where(own, max(like_others, 1), starts[0].trust)
            starts.append(Start(trust, self.first_extras(left, 1.0)))
        return starts


def _remote_zeros(X: np.ndarray, is_zero: np.ndarray, weights: np.ndarray) -> Iterator[np.ndarray]:
    """Sets of zeros that lie to one side of the other rows, where η could fall at little cost."""
    columns = orthonormal_columns(X, weights)
    shares, directions = np.linalg.eigh((columns * weights * is_zero) @ columns.T)
    odds = (weights @ is_zero) / (weights @ ~is_zero)
    remote = shares > LEAST_REMOTENESS * odds * (1 - shares)
    for distances in directions.T[remote][-MOST_DIRECTIONS:] @ columns:
        reach = np.abs(distances).max() / 10
        sides = is_zero & (distances > reach), is_zero & (distances < -reach)
        yield from (side for side in sides if side.any())
