"""The cells of a chi-squared test: their bounds, their probabilities, and pooling."""

from dataclasses import dataclass
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np

from srai_ppl.data.limits import check_limit
from srai_ppl.data.values import as_numbers, as_whole, numbers_with_gaps, require
from srai_ppl.errors import DataError
from srai_ppl.frequentist.hypothesis.laws import Law, Parameters, lattice_step


@dataclass(frozen=True)
class Cells:
    """Counts between `cuts`. The first and last cells take the tails, so nothing is left out."""

    cuts: np.ndarray
    observed: np.ndarray

    def merged(self, starts: np.ndarray) -> "Cells":
        return Cells(self.cuts[starts[1:] - 1], np.add.reduceat(self.observed, starts))

    def labels(self, law: Law) -> list[str]:
        if not law.discrete or np.any(self.cuts % 1 != 0.5):
            ends = [f"{cut:.6g}" for cut in self.cuts]
            inner = [f"{low} to {high}" for low, high in pairwise(ends)]
            return [f"< {ends[0]}", *inner, f"≥ {ends[-1]}"]
        starts = [int(cut + 0.5) for cut in self.cuts]
        inner = [
            str(low) if high == low + 1 else f"{low} to {high - 1}"
            for low, high in pairwise(starts)
        ]
        return [f"≤ {starts[0] - 1}", *inner, f"≥ {starts[-1]}"]


def cells_of(counts: np.ndarray, values: Any, cells: Any, law: Law) -> tuple[Cells, Parameters]:
    """The cells that the user's arguments describe, and a first estimate of the parameters."""
    if not law.discrete and (values is None or np.size(values) == len(counts) + 1):
        return _histogram(counts, cells if values is None else values, law)
    x = _default_values(len(counts), law) if values is None else as_numbers(values, "values")
    if len(x) != len(counts):
        raise DataError(f"values has {len(x)} entries for {len(counts)} counts. Give one for each.")
    start = law.fit(x, "values", counts)
    if law.discrete:
        possible = np.isfinite(law.call("logpmf", x, start)) | (counts == 0)
        require(possible, x, "values", f"must be possible under {law.name}")
        cuts = _discrete_cuts(x, cells, law)
    else:
        cuts = _continuous_cuts(x, counts.sum(), cells, law, start)
    places = np.searchsorted(cuts, x, side="right")
    return Cells(cuts, np.bincount(places, counts, len(cuts) + 1)), start


def _default_values(size: int, law: Law) -> np.ndarray:
    """0, 1, 2, …, unless the law has one value for each count, as a die has."""
    first, last = (0, np.inf) if law.free else law.distribution.support()
    return np.arange(size, dtype=float) + (first if last - first + 1 == size else 0)


def _histogram(counts: np.ndarray, edges: Any, law: Law) -> tuple[Cells, Parameters]:
    size = len(counts)
    if np.ndim(edges) != 1 or len(edges) not in (size - 1, size + 1) or size < 2:
        raise DataError(
            f"Against a continuous law, {size} counts need the {size + 1} edges of their bins as "
            "cells=, or the value that each one counts as values=."
        )
    edges = _increasing(numbers_with_gaps(edges, "cells"))
    cuts = edges[1:-1] if len(edges) > size else edges
    if len(cuts) < 2:
        return Cells(cuts, counts), law.fit(cuts * [1, 2], "cells", counts)
    first = cuts[0] - (cuts[1] - cuts[0]) / 2
    first = first if law.name == "normal" else max(first, cuts[0] / 2)
    middles = np.r_[first, (cuts[1:] + cuts[:-1]) / 2, cuts[-1] + (cuts[-1] - cuts[-2]) / 2]
    return Cells(cuts, counts), law.fit(middles, "cells", counts)


def _discrete_cuts(x: np.ndarray, cells: Any, law: Law) -> np.ndarray:
    if cells is None or isinstance(cells, Real):
        first, last = x.min(), x.max()
        if cells is not None:
            last = first + as_whole(cells, "cells", 2) - 1
    elif all(np.ndim(cell) == 0 for cell in cells) and len(cells) == 2:
        first, last = _increasing(as_numbers(cells, "cells"))
    else:
        return _increasing(as_numbers([np.min(cell) for cell in cells], "cells"))[1:] - _half(x)
    check_limit("rows", int(last - first))
    atoms = law.atoms(first, last)
    return (atoms[1:] + atoms[:-1]) / 2


def _half(x: np.ndarray) -> float:
    """Half the least distance between values: a cut this far below a value misses every one."""
    return float(np.diff(np.unique(x)).min(initial=1.0)) / 2


def _continuous_cuts(
    x: np.ndarray, n: float, cells: Any, law: Law, start: Parameters
) -> np.ndarray:
    if np.ndim(cells) == 1:
        return _increasing(numbers_with_gaps(cells, "cells"))[1:-1]
    size = max(2, round(2 * n**0.4)) if cells is None else as_whole(cells, "cells", 2)
    cuts = law.call("ppf", np.arange(1, size) / size, start)
    step = lattice_step(np.unique(x))
    if not step:
        return cuts
    # Rounded values stand for the bins around them, which a cut must not split.
    if cells is None and np.ptp(x) < 2 * size * step:
        return np.arange(x.min() + step / 2, x.max(), step)
    return x.min() + step * (np.unique(np.floor((cuts - x.min()) / step)) + 0.5)


def _increasing(bounds: np.ndarray) -> np.ndarray:
    require(np.r_[True, np.diff(bounds) > 0], bounds, "cells", "must increase")
    return bounds


def pooled_starts(expected: np.ndarray, minimum: float) -> np.ndarray:
    """The first cell of each run of neighbours that together expect at least `minimum`."""
    starts, held = [0], 0.0
    for cell, count in enumerate(expected.tolist()):
        held += count
        if held >= minimum:
            starts.append(cell + 1)
            held = 0.0
    # Whatever follows the last full run joins it.
    return np.array(starts[:-1] or starts)


def cell_probabilities(
    law: Law, cuts: np.ndarray, parameters: Parameters, split: int | None = None
) -> np.ndarray:
    """Each tail's cells come from that tail's own function, which keeps their digits.

    `split` counts the cuts in the lower tail. Columns of parameters need it, and give a row each.
    """
    split = lower_cuts(law, cuts, parameters) if split is None else split
    below = law.call("cdf", cuts[:split], parameters)
    above = law.call("sf", cuts[split:], parameters)
    p = np.diff(np.concatenate([below, -above], axis=-1), prepend=0, append=0)
    p[..., split] += 1
    return p


def lower_cuts(law: Law, cuts: np.ndarray, parameters: Parameters) -> int:
    """How many cuts lie below the median."""
    return int(np.count_nonzero(law.call("cdf", cuts, parameters) < 0.5))
