"""The user's own statistic: how it is called, and how its results are named."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd

from srai_ppl.errors import ModelError
from srai_ppl.execution.progress import Progress
from srai_ppl.frequentist.layout import Layout

# What a sound function may raise on an unlucky resample, such as one that lacks a level.
FAILURES = (ArithmeticError, LookupError, RuntimeError, ValueError)


class Function:
    """A function of one or more samples, which returns a number, an array, a Series or a dict.

    As in SciPy, one that has an `axis` argument is given many resamples at once.
    """

    def __init__(self, function: Any, name: str, samples: Sequence[Any]) -> None:
        if not callable(function):
            raise ModelError(f"{name} must be a function of the data, but is {function!r}.")
        self.function, self.name = function, name
        vectors = all(np.ndim(sample) == 1 for sample in samples)
        self.keywords = {"axis": -1} if vectors and _takes_axis(function) else {}
        result = function(*deepcopy(samples), **self.keywords)
        self.layout, self.value = _describe(result, name)
        self.keys = list(result.keys()) if isinstance(result, Mapping | pd.Series) else None
        self.vectorized = bool(self.keywords) and self.keys is None

    def of(self, resamples: Sequence[Any], progress: Progress) -> np.ndarray:
        """A row of values for each resample. `resamples` holds a batch for each sample."""
        if self.vectorized and isinstance(resamples[0], np.ndarray):
            try:
                results = np.asarray(self.function(*resamples, axis=-1), float)
            except FAILURES:
                pass  # The loop below finds which resamples are to blame.
            else:
                return self._by_resample(results, len(resamples[0]))
        return np.array([self._of_one(each, progress) for each in zip(*resamples, strict=True)])

    def _by_resample(self, results: np.ndarray, count: int) -> np.ndarray:
        if results.shape[-1:] != (count,) or results.size != count * len(self.value):
            raise ModelError(
                f"{self.name} has an `axis` argument, so it was given {count} resamples at once, "
                f"but it returned the shape {results.shape}. Reduce along `axis`, or remove it."
            )
        return results.reshape(-1, count).T

    def _of_one(self, samples: Sequence[Any], progress: Progress) -> np.ndarray:
        progress.advance()
        try:
            result = self.function(*samples, **self.keywords)
            if self.keys is not None:
                result = np.concatenate([np.ravel(result[key]) for key in self.keys])
            return np.asarray(result, float).reshape(len(self.value))
        except FAILURES:
            return np.full(len(self.value), np.nan)


def _takes_axis(function: Callable[..., Any]) -> bool:
    try:
        return "axis" in inspect.signature(function).parameters
    except ValueError:  # built-in functions have no signature
        return False


def _describe(result: Any, name: str) -> tuple[Layout, np.ndarray]:
    """The variables in a function's result, and its values as one vector."""
    parts = dict(result) if isinstance(result, Mapping) else {"statistic": result}
    dims: dict[str, list[str]] = {}
    coords: dict[str, Sequence[Any]] = {}
    values = []
    for key, part in parts.items():
        array = np.asarray(part)
        if array.dtype.kind not in "biuf" or array.size == 0:
            raise ModelError(f"{name} must return numbers, but returned {part!r:.80}.")
        dims[str(key)] = [f"{key}_dim_{axis}" for axis in range(array.ndim)]
        labels = [axis.map(str) for axis in getattr(part, "axes", [])] or map(range, array.shape)
        coords |= zip(dims[str(key)], map(list, labels), strict=True)
        values.append(array.ravel())
    return Layout(dims, coords), np.concatenate(values).astype(float)
