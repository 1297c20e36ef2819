"""A Dataset of draws as labelled columns: `mu`, `beta[x]`, `g_effect[a, Intercept]`."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from srai_ppl.data.terms import find_parameters
from srai_ppl.errors import DataError, ModelError
from srai_ppl.results.draws import RESTATES, SAMPLE_DIMS
from srai_ppl.results.labels import cell_labels
from srai_ppl.results.tree import dataset

type Names = str | Iterable[str] | None
type Transform = Callable[[xr.Dataset], Any] | None

BLOCK_VALUES = 250_000


@dataclass(frozen=True)
class Columns:
    """values[chain, draw, K], with each column's label, its variable, and whether it is whole."""

    values: np.ndarray
    labels: list[str]
    variables: list[str]
    discrete: np.ndarray

    def take(self, places: Sequence[int] | np.ndarray) -> "Columns":
        places = np.asarray(places, dtype=int)
        if np.array_equal(places, np.arange(len(self.labels))):
            return self
        return Columns(
            self.values[:, :, places],
            [self.labels[place] for place in places],
            [self.variables[place] for place in places],
            self.discrete[places],
        )

    def __getitem__(self, label: str) -> np.ndarray:
        return self.values[:, :, self.place[label]]

    def blocks(self) -> Iterator[np.ndarray]:
        """Copies of a few columns at a time, as rows[column, chain × draw]."""
        pooled = self.values.reshape(-1, len(self.labels))
        step = max(1, BLOCK_VALUES // len(pooled))
        for start in range(0, len(self.labels), step):
            yield pooled[:, start : start + step].T.copy()

    @cached_property
    def place(self) -> dict[str, int]:
        return {label: place for place, label in enumerate(self.labels)}

    @cached_property
    def constant(self) -> np.ndarray:
        """Which columns never move, beyond rounding error."""
        low, high = self.values.min(axis=(0, 1)), self.values.max(axis=(0, 1))
        with np.errstate(invalid="ignore"):
            return np.isfinite(high) & (high - low <= 16 * np.finfo(float).eps * np.abs(high))


def labels_of(variable: xr.DataArray) -> list[str]:
    """The labels of a variable's elements, in C order, leaving out `chain` and `draw`."""
    levels = [variable.get_index(dim) for dim in variable.dims if dim not in SAMPLE_DIMS]
    return cell_labels(str(variable.name), levels)


def flatten(draws: xr.Dataset, var_names: Names = None, transform: Transform = None) -> Columns:
    """The elements of `transform(draws)` that `var_names` asks for, as columns.

    `var_names` holds variables (`"beta"`), labels (`"beta[x]"`), or either after a `~` to leave it
    out. A variable without the dimensions `chain` and `draw` counts as a single draw. One that
    only restates another appears if it is asked for.
    """
    draws = transformed(draws, transform)
    arrays = {str(name): draws[name] for name in draws.data_vars}
    if any("draw" in array.dims for array in arrays.values()):
        arrays = {name: array for name, array in arrays.items() if "draw" in array.dims}
    labels = {name: labels_of(array) for name, array in arrays.items()}
    names = as_names(var_names)
    if all(name.startswith("~") for name in names):
        names += [f"~{name}" for name, a in arrays.items() if a.attrs.get(RESTATES) in arrays]
    chosen = choose(labels, names)
    if not chosen:
        raise ModelError("There are no variables to show. Check var_names and transform.")
    shape = (draws.sizes.get("chain", 1), draws.sizes.get("draw", 1))
    values = np.empty((*shape, sum(len(places) for _, places in chosen)))
    discrete = np.empty(values.shape[2], dtype=bool)
    start = 0
    for name, places in chosen:
        elements, span = _elements(arrays[name], shape), slice(start, start + len(places))
        whole = places == list(range(elements.shape[2]))
        values[:, :, span] = elements if whole else elements[:, :, places]
        discrete[span], start = elements.dtype.kind != "f", span.stop
    return Columns(
        values,
        [labels[name][place] for name, places in chosen for place in places],
        [name for name, places in chosen for _ in places],
        discrete,
    )


def as_names(var_names: Names) -> list[str]:
    if var_names is None:
        return []
    return [var_names] if isinstance(var_names, str) else [str(name) for name in var_names]


def choose(labels: Mapping[str, list[str]], var_names: Names) -> list[tuple[str, list[int]]]:
    """The variables and the places within them that `var_names` asks for, in its order."""
    names = as_names(var_names)
    unwanted = [name for name in names if name.startswith("~") and name not in labels]
    wanted = [name for name in names if name not in unwanted] or list(labels)
    elements = {
        label.replace(", ", ","): (variable, [place])
        for variable in (labels if {*wanted, *unwanted} - set(labels) else ())
        for place, label in enumerate(labels[variable])
    }

    def find(name: str) -> tuple[str, list[int]]:
        if name in labels:
            return name, list(range(len(labels[name])))
        if name.replace(", ", ",") in elements:
            return elements[name.replace(", ", ",")]
        for variable, own in labels.items():
            if places := find_parameters(name, variable, own):
                return variable, places
        raise _unknown(name, labels)

    taken: dict[str, set[int]] = {variable: set() for variable in labels}
    for variable, places in (find(name[1:]) for name in unwanted):
        taken[variable].update(places)
    chosen = []
    for variable, places in map(find, wanted):
        if fresh := [place for place in places if place not in taken[variable]]:
            chosen.append((variable, fresh))
            taken[variable].update(fresh)
    return chosen


def transformed(draws: xr.Dataset, transform: Transform) -> xr.Dataset:
    """`transform(draws)` as a Dataset, whether it gave one, an array, or a dict of arrays."""
    if transform is None:
        return draws
    if not callable(transform):
        raise ModelError(f"transform must be a function of the draws, but is {transform!r}.")
    # The copy protects the fit from a sort in place. Variables that nobody asked for may overflow.
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        result = transform(draws.copy(deep=True))
    if isinstance(result, xr.DataArray | np.ndarray):
        result = {getattr(result, "name", None) or "value": result}
    if not isinstance(result, Mapping):
        raise ModelError(f"transform must return a Dataset, not {type(result).__name__}.")
    result = as_draws(result)
    if "draw" in draws.dims and "draw" not in result.dims:
        raise ModelError("transform must keep the dimensions chain and draw.")
    return result


def as_draws(arrays: Mapping[Any, Any]) -> xr.Dataset:
    """A Dataset from labelled arrays, or from plain ones shaped (chain, draw, ...)."""
    if isinstance(arrays, xr.DataTree):
        return arrays.to_dataset()
    if isinstance(arrays, xr.Dataset):
        return arrays
    labelled = {name: item for name, item in arrays.items() if isinstance(item, xr.DataArray)}
    plain = {name: np.asarray(item) for name, item in arrays.items() if name not in labelled}
    shapes = {name: array.shape for name, array in plain.items()}
    leading = {shape[:2] for shape in shapes.values()}
    if len(leading) > 1 or any(len(shape) < 2 for shape in leading):
        raise DataError(
            f"Draws must all be shaped (chain, draw, ...), but have the shapes {shapes}. "
            "For a single chain, pass draws[None]."
        )
    unlabelled = dataset(plain).drop_vars(SAMPLE_DIMS, errors="ignore")
    return unlabelled.assign(labelled)[list(arrays)]


def _elements(array: xr.DataArray, shape: tuple[int, ...]) -> np.ndarray:
    if array.dtype.kind not in "biuf":
        raise DataError(f"{array.name} must hold numbers, but has the type {array.dtype}.")
    if 0 in shape:
        raise DataError(f"{array.name} has no draws.")
    sizes = dict(zip(SAMPLE_DIMS, shape, strict=True)) | dict(array.sizes)
    return array.variable.set_dims(sizes).values.reshape(*shape, -1)


def _unknown(name: str, labels: Mapping[str, list[str]]) -> ModelError:
    known = [*labels, *(label for own in labels.values() for label in own[:200])]
    close = get_close_matches(name, known, n=1) or [
        label for label in known if label.endswith(f"[{name}]")
    ]
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return ModelError(f"var_names has {name!r}, but the variables are {', '.join(labels)}.{hint}")
