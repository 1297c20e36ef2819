"""From a family's log-likelihood for one row to compiled loops over all the rows.

A family writes `row(eta, observed, extra)`, which returns ℓ, ∂ℓ/∂η, −∂²ℓ/∂η², and then ∂ℓ/∂θ for
each extra parameter θ. It has no branches but conditional values, and takes exp and log from
`numerics.elementary`, so that the loops vectorise. The compiler drops whatever a loop doesn't use.

Each family's loops are compiled on their own. Samplers call them by address, so a sampler is
compiled once for all families, and using one family compiles no other.
"""

from collections.abc import Callable
from functools import cached_property
from types import FunctionType
from typing import Any

import numpy as np
from numba import typeof, types
from numba.extending import intrinsic

from srai_ppl.model.rows import Observation, Rows
from srai_ppl.numerics.addresses import address_of, caller
from srai_ppl.numerics.jit import compiled
from srai_ppl.numerics.scratch import SCRATCH_COLUMNS, scratch

_VECTOR, _MATRIX, _ROWS = types.float64[::1], types.float64[:, ::1], typeof(Rows.of(np.zeros(2)))
_TOTALS = types.none(_MATRIX, _ROWS, _MATRIX, _VECTOR)
_DERIVATIVES = _MATRIX(_VECTOR, _ROWS, _VECTOR)
_TALLIED = _MATRIX(_MATRIX, _MATRIX, types.boolean)
_ACROSS = types.none(_MATRIX, _ROWS, types.intp, _MATRIX, _VECTOR)
call_totals, call_derivatives, call_tallied = map(caller, (_TOTALS, _DERIVATIVES, _TALLIED))
call_across_points = caller(_ACROSS)

row: Any = None  # each family's copy of the loops below sees its own


@intrinsic
def bounds_of(typing: Any, bounds: Any, index: Any) -> Any:
    """Where a row of `Rows.bounds` starts. A constant stride lets the loop vectorise."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        data = context.make_array(bounds)(context, builder, values[0]).data
        return builder.gep(data, [builder.mul(values[1], values[1].type(4))])

    return types.CPointer(types.float64)(bounds, types.intp), generate


def _add_totals(etas: np.ndarray, rows: Rows, extras: np.ndarray, out: np.ndarray) -> None:
    """out[m] += Σᵢ weightᵢ ℓ(etas[m, i] + offsetᵢ)."""
    y, trials, precision, offset, weights, bounds = rows
    for m in range(len(etas)):
        eta, extra, total = etas[m], extras[m], 0.0
        for i in range(len(y)):
            observed = Observation(y[i], trials[i], precision[i], bounds_of(bounds, i))
            total += weights[i] * row(eta[i] + offset[i], observed, extra)[0]
        out[m] += total


def _add_across_points(
    etas: np.ndarray, rows: Rows, first: int, extras: np.ndarray, out: np.ndarray
) -> None:
    """The same for a few rows from `first` on, with the points on the last axis of each array.

    A loop over a handful of rows is too short to vectorise, so here the inner loop is over points.
    """
    totals = scratch()[0]
    for m in range(len(out)):
        totals[m] = out[m]
    for k in range(len(etas)):
        i = first + k
        offset, weight = rows.offset[i], rows.weights[i]
        observed = Observation(
            rows.y[i], rows.trials[i], rows.precision[i], bounds_of(rows.bounds, i)
        )
        for m in range(len(out)):
            totals[m] += weight * row(etas[k, m] + offset, observed, extras[:, m])[0]
    for m in range(len(out)):
        out[m] = totals[m]


def _derivatives(etas: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
    """All that `row` returns, times each row's weight, shaped (results, rows)."""
    bounds = rows.bounds
    results = len(row(0.0, Observation(0.0, 1.0, 1.0, bounds_of(bounds, 0)), extra))
    out, block = np.empty((results, len(etas))), scratch()
    for start in range(0, len(etas), SCRATCH_COLUMNS):
        part = slice(start, start + SCRATCH_COLUMNS)
        y, trials, precision = rows.y[part], rows.trials[part], rows.precision[part]
        eta, offset, weights = etas[part], rows.offset[part], rows.weights[part]
        for i in range(len(eta)):
            observed = Observation(y[i], trials[i], precision[i], bounds_of(bounds, start + i))
            found = row(eta[i] + offset[i], observed, extra)
            for result in range(len(found)):
                block[result, i] = found[result]
        for result in range(results):
            kept = out[result, part]
            for i in range(len(kept)):
                kept[i] = weights[i] * block[result, i]
    return out


class RowLoops:
    """The compiled log-likelihood of one family under one link.

    Args:
        row: The terms of a row's log-likelihood that hold η.
        tallied: The terms that hold an extra parameter but not η. They are often gamma functions,
            which are slow, so they are found once for each distinct value of `Family.tallied_by`.
            `tallied(extras, tally, slopes)` takes a row of `extras` for each of m points, and a
            tally of those values above their weights. It returns the sums and, if `slopes`, their
            derivative in each parameter, shaped (1 + parameters, m).
        add_totals: A faster replacement for the plain loop over `row`.
        add_across_points: The same, for the loop that has the points on its last axis.
        cached: Whether its loops may be kept on disk, as they may if `row` is written in a file.
    """

    def __init__(
        self, row: Any, tallied: Any = None, add_totals: Any = None,
        add_across_points: Any = None, cached: bool = True,
    ) -> None:  # fmt: skip
        self.row, self.tallied, self.cached = row, tallied, cached
        if add_totals is not None:
            self.add_totals = add_totals
        if add_across_points is not None:
            self.add_across_points = add_across_points

    @cached_property
    def add_totals(self) -> Any:
        return self._specialised(_add_totals)

    @cached_property
    def add_across_points(self) -> Any:
        return self._specialised(_add_across_points)

    @cached_property
    def derivatives(self) -> Any:
        return self._specialised(_derivatives)

    @cached_property
    def addresses(self) -> tuple[int, int, int]:
        """Of the totals, the derivatives and the tallied terms, in this process."""
        return (
            address_of(self.add_totals, _TOTALS),
            address_of(self.derivatives, _DERIVATIVES),
            address_of(self.tallied, _TALLIED) if self.tallied else 0,
        )

    @cached_property
    def across_points_address(self) -> int:
        return address_of(self.add_across_points, _ACROSS)

    def _specialised(self, loop: Callable[..., Any]) -> Any:
        """A copy of the loop that belongs to the family's file, and so is cached with it."""
        own = self.row.py_func
        code = loop.__code__.replace(co_filename=own.__code__.co_filename)
        copy = FunctionType(code, loop.__globals__ | {"row": self.row})
        copy.__module__, copy.__qualname__ = own.__module__, own.__name__ + loop.__name__
        return compiled(copy, cache=self.cached)
