"""A family's compiled loops when some of its extra parameters have linear predictors too.

They call the family's own `row` and `tallied` with each row's own parameters, so its file needs no
change. η is stacked (see `families.stacked`). The second block of the rows has no response to hold,
so its `y` is `Family.tallied_by`, and its `precision` is the unit of the first block of η.
"""

import inspect
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from srai_ppl.model.extras import LOG, LOGIT
from srai_ppl.model.families.stacked import StackedLoops
from srai_ppl.model.row_loops import RowLoops, bounds_of
from srai_ppl.model.rows import Observation, Rows
from srai_ppl.numerics.caching import fingerprint
from srai_ppl.numerics.elementary import exp
from srai_ppl.numerics.jit import compiled
from srai_ppl.numerics.scratch import SCRATCH_COLUMNS, scratch

STEP = 1e-6  # on a parameter's link scale, for its curvature

# Each copy of the loops below sees its own.
row: Any = None
tallied: Any = None
row_results: Any = None
add_tallied: Any = None
BLOCKS: tuple[int, ...] = ()  # for each parameter, its block of η, or 0 if it is constant
LINKS: tuple[int, ...] = ()
PARAMETERS = PREDICTORS = 0


@intrinsic(prefer_literal=True)
def _column(typing: Any, matrix: Any, index: Any, length: Any) -> Any:
    """A column of a C-ordered matrix as a tuple. A view would stop a loop from vectorising."""
    result = types.UniTuple(types.float64, length.literal_value)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        array = context.make_array(matrix)(context, builder, values[0])
        width = builder.extract_value(array.shape, 1)
        places = (
            builder.add(builder.mul(width, width.type(j)), values[1]) for j in range(len(result))
        )
        items = [builder.load(builder.gep(array.data, [place])) for place in places]
        return context.make_tuple(builder, result, items)

    return result(matrix, types.intp, length), generate


@compiled
def _set_parameter(
    link: int, eta: np.ndarray, offset: np.ndarray, shift: float, out: np.ndarray
) -> None:
    if link == LOG:
        for i in range(len(out)):
            out[i] = exp(eta[i] + offset[i] + shift)
    elif link == LOGIT:
        for i in range(len(out)):
            out[i] = 1 / (1 + exp(-eta[i] - offset[i] - shift))
    else:
        for i in range(len(out)):
            out[i] = eta[i] + offset[i] + shift


@compiled
def _set_parameters(
    blocks: Any, links: Any, eta: np.ndarray, offset: np.ndarray, extra: np.ndarray, out: np.ndarray
) -> None:
    """Every parameter in every row: a constant from `extra`, or the inverse link of its block."""
    count, constant = out.shape[1], 0
    for j in range(len(out)):
        theta, start = out[j], blocks[j] * count
        if blocks[j]:
            _set_parameter(links[j], eta[start:], offset[start:], 0.0, theta)
            continue
        for i in range(count):
            theta[i] = extra[constant]
        constant += 1


@compiled
def _through_link(link: int, theta: np.ndarray, slopes: np.ndarray, out: np.ndarray) -> None:
    """From slopes in θ to slopes on its link's scale."""
    for i in range(len(theta)):
        stretch = theta[i] * (1 - theta[i]) if link == LOGIT else theta[i]
        out[i] = slopes[i] * (stretch if link in (LOG, LOGIT) else 1.0)


def _add_tallied(thetas: np.ndarray, values: np.ndarray, slopes: bool, found: np.ndarray) -> None:
    """Add each row's tallied terms. A run of rows with one tallied value takes one call."""
    start, tally = 0, np.ones((2, 1))
    while start < found.shape[1]:
        stop = start + 1
        while stop < found.shape[1] and values[stop] == values[start]:
            stop += 1
        extras, tally[0, 0] = np.empty((stop - start, PARAMETERS)), values[start]
        for j in range(PARAMETERS):
            for i in range(stop - start):
                extras[i, j] = thetas[j, start + i]
        terms = tallied(extras, tally, slopes)
        for result in range(1 + PARAMETERS if slopes else 1):
            for i in range(stop - start):
                found[2 + result if result else 0, start + i] += terms[result, i]
        start = stop


@compiled
def _add_nothing(thetas: np.ndarray, values: np.ndarray, slopes: bool, found: np.ndarray) -> None:
    """For a family without tallied terms."""


def _add_totals(etas: np.ndarray, rows: Rows, extras: np.ndarray, out: np.ndarray) -> None:
    """out[m] += Σᵢ weightᵢ ℓᵢ(etas[m])."""
    y, trials, precision, offset, weights, bounds = rows
    count = len(y) // PREDICTORS
    unit, thetas, terms = precision[count], np.empty((PARAMETERS, count)), np.zeros((1, count))
    for m in range(len(etas)):
        eta, total = etas[m], 0.0
        _set_parameters(BLOCKS, LINKS, eta, offset, extras[m], thetas)
        add_tallied(thetas, y[count:], np.bool_(False), terms)
        for i in range(count):
            observed = Observation(y[i], trials[i], precision[i], bounds_of(bounds, i))
            extra = _column(thetas, i, PARAMETERS)
            value = row(unit * (eta[i] + offset[i]), observed, extra)[0]
            total += weights[i] * (value + terms[0, i])
        for i in range(count):
            terms[0, i] = 0.0
        out[m] += total


def _row_results(etas: np.ndarray, rows: Rows, thetas: np.ndarray) -> np.ndarray:
    """All that `row` returns, with the tallied terms, times each row's weight."""
    count, bounds, block = thetas.shape[1], rows.bounds, scratch()
    unit, out = rows.precision[count], np.empty((3 + PARAMETERS, count))
    for start in range(0, count, SCRATCH_COLUMNS):
        part = slice(start, min(start + SCRATCH_COLUMNS, count))
        y, trials, precision = rows.y[part], rows.trials[part], rows.precision[part]
        eta, offset = etas[part], rows.offset[part]
        for i in range(len(eta)):
            observed = Observation(y[i], trials[i], precision[i], bounds_of(bounds, start + i))
            extra = _column(thetas, start + i, PARAMETERS)
            found = row(unit * (eta[i] + offset[i]), observed, extra)
            for result in range(len(found)):
                block[result, i] = found[result]
        for result in range(len(out)):
            kept = out[result, part]
            for i in range(len(kept)):
                kept[i] = block[result, i]
    add_tallied(thetas, rows.y[count:], np.bool_(True), out)
    for result in range(len(out)):
        kept, scale = out[result], unit**result if result < 3 else 1.0
        for i in range(count):
            kept[i] *= scale * rows.weights[i]
    return out


def _derivatives(eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
    """As `RowLoops.derivatives`. A parameter's curvature is a difference of its exact slopes."""
    count = len(eta) // PREDICTORS
    thetas, out = np.empty((PARAMETERS, count)), np.zeros((3 + len(extra), len(eta)))
    _set_parameters(BLOCKS, LINKS, eta, rows.offset, extra, thetas)
    found, place = row_results(eta, rows, thetas), 0
    for result in range(len(found)):
        if result < 3 or not BLOCKS[result - 3]:
            kept, own = out[place], found[result]
            for i in range(count):
                kept[i] = own[i]
            place += 1
    for j in range(PARAMETERS):
        if not BLOCKS[j]:
            continue
        link, part = LINKS[j], slice(BLOCKS[j] * count, (BLOCKS[j] + 1) * count)
        slopes, curvatures, moved = out[1, part], out[2, part], thetas.copy()
        _through_link(link, thetas[j], found[3 + j], slopes)
        _set_parameter(link, eta[part], rows.offset[part], STEP, moved[j])
        _through_link(link, moved[j], row_results(eta, rows, moved)[3 + j], curvatures)
        for i in range(count):
            curvatures[i] = (slopes[i] - curvatures[i]) * (1 / STEP)
    return out


@cache
def distributional_loops(
    own: RowLoops, blocks: tuple[int, ...], links: tuple[int, ...]
) -> StackedLoops:
    """From the family's own loops, and each of its parameters' block of η and link."""
    source = own.row.py_func
    # The cache watches this file, so the family's file must show in the name.
    version = fingerprint(Path(inspect.getfile(source))).hex()[:8]
    name = "_".join([*source.__module__.split(".")[-1:], source.__qualname__, version])
    known = {"row": own.row, "tallied": own.tallied, "BLOCKS": blocks, "LINKS": links}
    known |= {"PARAMETERS": len(blocks), "PREDICTORS": 1 + max(blocks)}

    def specialised(loop: Callable[..., Any]) -> Any:
        copy = FunctionType(loop.__code__, loop.__globals__ | known)
        copy.__qualname__ = f"{name}_{''.join(map(str, blocks + links))}{loop.__name__}"
        return compiled(copy, cache=own.cached)

    known["add_tallied"] = specialised(_add_tallied) if own.tallied else _add_nothing
    known["row_results"] = specialised(_row_results)
    return StackedLoops(specialised(_add_totals), specialised(_derivatives))
