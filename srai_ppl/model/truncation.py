"""The quantiles and the mean of a truncated response, from its family's tail probabilities."""

import numpy as np

from srai_ppl.model.extras import each_extra
from srai_ppl.model.rows import FLOOR, Rows
from srai_ppl.model.tails import LOG_HALF, Tails

FARTHEST = 1e150  # stands for infinity where a quantile is sought
LARGEST_COUNT = 2.0**53
NEGLIGIBLE = 1e-13  # a probability
_SIGN = np.int64(-(2**63))

# The exp-sinh rule for an integral from 0 to ∞ (Takahasi and Mori 1974).
_GRID = np.arange(-3, 3.6, 0.1)
_NODES = np.exp(np.pi / 2 * np.sinh(_GRID))
_WEIGHTS = 0.1 * np.pi / 2 * np.cosh(_GRID) * _NODES


class TruncatedLaws:
    """The laws of the `chosen` elements of η, each within its row's range.

    Each is seen from its `near` end to its `far` one, in the direction in which the tails are
    small enough to keep their digits: upwards where `above`.
    """

    def __init__(
        self, tails: Tails, is_discrete: bool, eta: np.ndarray, rows: Rows, extra: np.ndarray,
        chosen: np.ndarray,
    ) -> None:  # fmt: skip
        def columns(*arrays: np.ndarray) -> np.ndarray:
            picked = [np.broadcast_to(array, chosen.shape)[chosen] for array in arrays]
            return np.array(picked, dtype=float).reshape(len(arrays), chosen.sum()).T.copy()

        self.tails, self.is_discrete = tails, is_discrete
        self.eta, self.sizes = columns(eta).ravel(), columns(rows.trials, rows.precision)
        self.extras = columns(*each_extra(extra))
        floor, ceiling = columns(*rows.bounds[:, FLOOR:].T).T
        in_upper_half = self._log_tails(floor, np.ones(len(floor), dtype=bool))[0] < LOG_HALF
        self.above = (ceiling == np.inf) | in_upper_half
        near, far = np.where(self.above, [floor, ceiling], [ceiling, floor])
        self.log_near, self.near_slope = self._log_tails(near, self.above)
        log_far, self.far_slope = self._log_tails(far, self.above)
        self.lost = np.exp(log_far - self.log_near)
        least, most = self.tails.support
        self.floor = np.maximum(floor, least - self.is_discrete)
        self.ceiling = np.minimum(ceiling, most)

    def _log_tails(self, x: np.ndarray, above: np.ndarray) -> np.ndarray:
        """The log tails, and their slopes in η."""
        least, most = self.tails.support
        x = np.floor(x) if self.is_discrete else np.ascontiguousarray(x)
        is_low, is_high = x <= least - self.is_discrete, x >= most
        out = np.stack([np.where(is_low == above, 0, -np.inf), np.zeros(len(x))])
        inside = np.flatnonzero(~(is_low | is_high))
        self.tails.log_tails(inside, self.eta, x, above, self.sizes, self.extras, out)
        return out

    def _beyond(self, x: np.ndarray) -> np.ndarray:
        """The probability between x and the far end."""
        share = np.exp(self._log_tails(x, self.above)[0] - self.log_near)
        return np.clip((share - self.lost) / (1 - self.lost), 0, 1)

    def quantiles(self, beyond: np.ndarray | float) -> np.ndarray:
        """The points with this probability beyond them.

        Floats are ordered as their bits are, so 64 bisections of those suit any units.
        """
        farthest = LARGEST_COUNT if self.is_discrete else FARTHEST
        ends = np.clip([self.floor, self.ceiling], -farthest, farthest)
        low, high = ends.astype(np.int64) if self.is_discrete else _ordered(ends.view(np.int64))
        while (high - 1 > low).any():
            middle = (low >> 1) + (high >> 1) + (low & high & 1)
            is_short = (self._beyond(self._point(middle)) > beyond) == self.above
            is_short |= middle == low
            low, high = np.where(is_short, middle, low), np.where(is_short, high, middle)
        return self._point(high)

    def _point(self, rank: np.ndarray) -> np.ndarray:
        return rank.astype(float) if self.is_discrete else _ordered(rank).view(float)

    def shifts(self) -> np.ndarray:
        """How far truncation moves each mean, if the score ∂ℓ/∂η is linear in y.

        The score's mean within the range is the slope of the range's log probability.
        """
        assert self.tails.per_score
        slope = (self.near_slope - self.lost * self.far_slope) / (1 - self.lost)
        return slope * self.tails.per_score(self.eta, self.sizes[:, 1], *self.extras.T)

    def means(self) -> np.ndarray:
        """E[y] = c + ∫ P(y > x) dx above c − ∫ P(y ≤ x) dx below it, for a central point c."""
        if self.is_discrete:
            return self._mean_counts()
        first, third = self.quantiles(0.25), self.quantiles(0.75)
        centre, spread = (first + third) / 2, np.abs(third - first)
        total = centre.copy()
        for side, end in ((1, self.ceiling), (-1, self.floor)):
            reach = spread / np.maximum(side * (end - centre), 1e-300)
            for node, weight in zip(_NODES, _WEIGHTS, strict=True):
                squeeze = 1 / (1 + reach * node)  # which brings infinity to the end of the range
                tail = self._tail(centre + side * spread * node * squeeze, side)
                total += side * weight * spread * squeeze**2 * tail
        return total

    def _mean_counts(self) -> np.ndarray:
        median = self.quantiles(0.5)
        total = median.copy()
        for side, x in ((1, median), (-1, median - 1)):
            while (tail := self._tail(x, side)).max() > NEGLIGIBLE:
                total, x = total + side * tail, x + side
        return total

    def _tail(self, x: np.ndarray, side: int) -> np.ndarray:
        """P(y > x) on the side 1, and P(y ≤ x) on the side −1."""
        beyond = self._beyond(x)
        return np.where(self.above == (side > 0), beyond, 1 - beyond)


def _ordered(bits: np.ndarray) -> np.ndarray:
    """Between a float's bits and an integer that rises with the float, in either direction."""
    return np.where(bits < 0, _SIGN - bits, bits)
