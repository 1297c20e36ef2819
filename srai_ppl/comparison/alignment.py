"""Give draws from different sources the same labels, so that like is compared with like."""

from collections.abc import Hashable, Iterable, Mapping

import numpy as np
import xarray as xr

from srai_ppl.errors import DataError
from srai_ppl.results.draws import SAMPLE_DIMS

MANY_CHAINS = 32  # enough to measure how alike neighbouring chains are


def check_axis_order(posterior: xr.Dataset, name: str, is_labelled: bool) -> None:
    """Refuse draws shaped (draw, chain, ...), which would pass for many independent chains.

    A Markov chain crosses its median less often than a walk from one chain to the next does. Where
    both cross equally often, plain arrays are still taken to have more draws than chains.
    """
    chains, draws = posterior.sizes["chain"], posterior.sizes["draw"]
    arrays = [
        array.transpose(*SAMPLE_DIMS, ...).values.reshape(chains, draws, -1)[..., :10]
        for array in posterior.data_vars.values()
        if set(SAMPLE_DIMS) <= set(array.dims) and array.dtype.kind in "biuf" and array.size
    ]
    if chains < MANY_CHAINS or not arrays:
        return
    values = np.dstack(arrays).astype(float)
    above = values > np.median(values, axis=(0, 1))
    across = np.diff(above, axis=0).mean()
    along = np.diff(above, axis=1).mean() if draws > 1 else across
    if across < along * (0.7 if is_labelled or chains <= draws else 1.3):
        raise DataError(
            f"The draws of {name!r} would be {chains:,} chains of {draws:,} draws, but their axes "
            "look swapped. The order is (chain, draw, ...), and emcee's get_chain() gives "
            "(draw, chain, ...): pass draws.swapaxes(0, 1). If the order is right, label the "
            "axes chain and draw in an xarray Dataset."
        )


def patterns_of(posteriors: Iterable[xr.Dataset]) -> dict[Hashable, xr.DataArray]:
    """For each variable its first version, or a later one of that shape if only that has labels."""
    patterns: dict[Hashable, xr.DataArray] = {}
    for posterior in posteriors:
        for name, array in posterior.data_vars.items():
            first = patterns.setdefault(name, array)
            if _shape(first) == _shape(array) and not any(
                _is_named(first, dim) for dim in _dims(first)
            ):
                patterns[name] = array
    return patterns


def aligned(posterior: xr.Dataset, patterns: Mapping[Hashable, xr.DataArray]) -> xr.Dataset:
    """The draws under the patterns' labels: by label where they have labels, else by position."""
    arrays = {
        name: _aligned(array, patterns[name])
        for name, array in posterior.data_vars.items()
        if set(SAMPLE_DIMS) <= set(array.dims)
    }
    return xr.Dataset(arrays, {dim: range(posterior.sizes[dim]) for dim in SAMPLE_DIMS})


def _aligned(array: xr.DataArray, pattern: xr.DataArray) -> xr.DataArray:
    targets = _dims(pattern)
    dims = targets if set(_dims(array)) == set(targets) else _dims(array)
    array = array.transpose(*SAMPLE_DIMS, *dims)
    if _shape(array) != _shape(pattern):
        raise DataError(
            f"Each draw of {array.name} has the shape {_shape(array)}, but should have "
            f"{_shape(pattern)}. Draws are shaped (chain, draw, ...)."
        )
    for dim, target in zip(dims, targets, strict=True):
        have, want = _levels(array, dim), _levels(pattern, target)
        if have == want or not _is_named(array, dim):
            continue
        if sorted(have) == sorted(want):
            place = {level: place for place, level in enumerate(have)}
            array = array.isel({dim: [place[level] for level in want]})
        elif not (_counts_up(have) or _counts_up(want)):
            raise DataError(
                f"{array.name} has the labels {sorted(set(have) - set(want))[:5]} in place of "
                f"{sorted(set(want) - set(have))[:5]}. Relabel it, or pass a plain array."
            )
    coords = {target: pattern.get_index(target) for target in targets}
    return xr.DataArray(array.values, coords, (*SAMPLE_DIMS, *targets), attrs=pattern.attrs)


def _dims(array: xr.DataArray) -> list[Hashable]:
    return [dim for dim in array.dims if dim not in SAMPLE_DIMS]


def _shape(array: xr.DataArray) -> tuple[int, ...]:
    return tuple(array.sizes[dim] for dim in _dims(array))


def _levels(array: xr.DataArray, dim: Hashable) -> list[str]:
    return [str(level) for level in array.get_index(dim)]


def _counts_up(levels: list[str]) -> bool:
    return levels == [str(place) for place in range(len(levels))]


def _is_named(array: xr.DataArray, dim: Hashable) -> bool:
    """Whether somebody chose this dimension's labels, as opposed to ArviZ numbering them."""
    automatic = str(dim).startswith(f"{array.name}_dim_") and _counts_up(_levels(array, dim))
    return dim in array.coords and not automatic
