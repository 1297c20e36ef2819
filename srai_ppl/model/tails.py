"""From a family's tail probabilities to the log-likelihood of a censored or truncated row.

A family writes `tail(eta, x, above, observed, extra)`. It returns what the family's row function
does, but for log P(y > x) if `above`, and else for log P(y ≤ x), with every constant. Then

    ℓ = log P(lower < y ≤ upper) − log P(floor < y ≤ ceiling),

where the density takes the place of the first term in a row that is not censored. A loop is
compiled for the kinds of interval that the data hold, so that it computes no tail in vain.
"""

import math
from collections.abc import Callable
from functools import cache, cached_property
from types import FunctionType
from typing import Any

import numpy as np
from numba import types
from numba.core.cgutils import get_item_pointer
from numba.extending import intrinsic

from srai_ppl.model.row_loops import RowLoops, bounds_of
from srai_ppl.model.rows import CEILING, FLOOR, LOWER, UPPER, Observation
from srai_ppl.numerics.elementary import exp, log
from srai_ppl.numerics.jit import njit

# Which ends of some intervals are finite: in none, only the lower, only the upper, or both.
NO_END, LOWER_END, UPPER_END, BOTH_ENDS = range(4)
NOT_TALLIED = -math.inf  # what a censored row is tallied by, since its density plays no part
LOG_HALF = math.log(0.5)

# Each copy of the functions below sees its own.
row: Any = None
tail: Any = None
tallied: Any = None
log_probability: Any = None
CENSORED_ENDS = TRUNCATED_ENDS = NO_END
PARAMETERS, STEP = 0, 0.0


@intrinsic
def _plus(typing: Any, first: Any, weight: Any, second: Any) -> Any:
    """first + weight × second, for tuples of any one length."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        out = values[0]
        for k in range(len(first)):
            term = builder.fmul(values[1], builder.extract_value(values[2], k))
            out = builder.insert_value(out, builder.fadd(builder.extract_value(out, k), term), k)
        return out

    return first(first, types.float64, second), generate


@intrinsic
def _zeros_like(typing: Any, results: Any) -> Any:
    return results(results), lambda context, *_: context.get_constant_null(results)


@intrinsic(prefer_literal=True)
def _as_tuple(typing: Any, extra: Any, count: Any) -> Any:
    """The extras as values. Counting references to an array in a branch stops vectorisation."""
    kind = types.UniTuple(types.float64, max(count.literal_value, 1))

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        if not isinstance(extra, types.Array):
            return values[0]
        out, array = context.get_constant_null(kind), context.make_array(extra)
        for k in range(count.literal_value):
            place = [context.get_constant(types.intp, k)]
            at = get_item_pointer(
                context, builder, extra, array(context, builder, values[0]), place
            )
            out = builder.insert_value(out, builder.load(at), k)
        return out

    return kind(extra, count), generate


def _log_probability(
    ends: int, eta: float, lower: float, upper: float, observed: Observation, extra: np.ndarray
) -> tuple[float, ...]:
    """log P(lower < y ≤ upper), as the difference of two tails on the side where they are small."""
    above = ends == LOWER_END
    if ends == BOTH_ENDS:
        above = upper == math.inf
        if not above and lower > -math.inf:
            above = tail(eta, lower, True, observed, extra)[0] < LOG_HALF
    near_end, far_end = (lower, upper) if above else (upper, lower)
    found = tail(eta, near_end, above, observed, extra)
    if ends == BOTH_ENDS and abs(far_end) < math.inf:
        far = tail(eta, far_end, above, observed, extra)
        ratio = exp(far[0] - found[0])
        if ratio > 0:
            odds, gap = ratio / (1 - ratio), _plus(found, -1.0, far)
            mixed = _plus(found, odds, gap)
            curvature = mixed[2] + odds * (1 + odds) * gap[1] ** 2
            found = (found[0] + log(1 - ratio), mixed[1], curvature) + mixed[3:]  # noqa: RUF005
    return found if abs(near_end) < math.inf else _zeros_like(found)


def _row(eta: float, observed: Observation, given: np.ndarray) -> tuple[float, ...]:
    bounds, extra = observed.bounds, _as_tuple(given, PARAMETERS)
    lower, upper, floor, ceiling = bounds[LOWER], bounds[UPPER], bounds[FLOOR], bounds[CEILING]
    found = row(eta, observed, extra)
    if CENSORED_ENDS == LOWER_END and lower < upper:
        # The end is written as y, so that the tail shares the density's logarithm and exponential.
        beyond = tail(eta, observed.y - STEP, True, observed, extra)
        found = beyond if lower > -math.inf else _zeros_like(found)
    elif CENSORED_ENDS != NO_END and lower < upper:
        found = log_probability(CENSORED_ENDS, eta, lower, upper, observed, extra)
    if TRUNCATED_ENDS != NO_END:
        kept = log_probability(TRUNCATED_ENDS, eta, floor, ceiling, observed, extra)
        found = _plus(found, -1.0, kept)
    return found


def _tallied(extras: np.ndarray, tally: np.ndarray, slopes: bool) -> np.ndarray:
    kept = tally.copy()
    for j in range(kept.shape[1]):
        if kept[0, j] == NOT_TALLIED:
            kept[0, j] = kept[1, j] = 0.0
    return tallied(extras, kept, slopes)


def _log_tails(
    places: np.ndarray, eta: np.ndarray, x: np.ndarray, above: np.ndarray, sizes: np.ndarray,
    extras: np.ndarray, out: np.ndarray,
) -> None:  # fmt: skip
    """The log tail and its slope in η, in some places. `sizes` has their trials and precision."""
    for i in places:
        observed = Observation(x[i], sizes[i, 0], sizes[i, 1], bounds_of(sizes, 0))
        out[0, i], out[1, i] = tail(eta[i], x[i], above[i], observed, extras[i])[:2]


class Tails:
    """A family's tail probabilities under one link.

    Args:
        tail: As above. It is asked only about points inside the support, and whole ones for counts.
        support: The least and the greatest response.
        per_score: If the score ∂ℓ/∂η is linear in y, dy/d(score) from η, the precision and each
            extra. It gives a truncated mean in closed form.
        cached: As for `RowLoops`.
    """

    def __init__(
        self,
        tail: Any,
        support: tuple[float, float] = (-math.inf, math.inf),
        per_score: Callable[..., np.ndarray] | None = None,
        cached: bool = True,
    ) -> None:
        self.tail, self.support, self.per_score = tail, support, per_score
        self.cached, self.loops = cached, cache(self._loops)

    @cached_property
    def log_tails(self) -> Any:
        return self._copy(_log_tails, nogil=True, cache=self.cached)

    def _loops(
        self, plain: RowLoops, censored: int, truncated: int, parameters: int, step: float
    ) -> RowLoops:
        """The loops for intervals with these ends. Responses lie `step` apart, if they count."""
        names = {
            "row": plain.row,
            "tallied": plain.tallied,
            "log_probability": self._copy(_log_probability, forceinline=True),
            "CENSORED_ENDS": censored,
            "TRUNCATED_ENDS": truncated,
            "PARAMETERS": parameters,
            "STEP": step,
        }
        row = self._copy(_row, f"_{censored}{truncated}", names, forceinline=True)
        tallied = plain.tallied and self._copy(_tallied, "", names, cache=self.cached)
        return RowLoops(row, tallied, cached=self.cached)

    def _copy(
        self, function: Callable[..., Any], suffix: str = "", names: Any = None, **options: Any
    ) -> Any:
        """A compiled copy that sees these names. It is cached with the family's file."""
        own = self.tail.py_func
        code = function.__code__.replace(co_filename=own.__code__.co_filename)
        name = own.__name__ + function.__name__ + suffix
        copy = FunctionType(code, function.__globals__ | {"tail": self.tail} | (names or {}), name)
        copy.__module__, copy.__qualname__ = own.__module__, name
        return njit(copy, fastmath={"contract"}, **options)
