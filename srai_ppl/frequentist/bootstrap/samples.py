"""The user's samples, validated, and the resamples that are drawn from them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from srai_ppl.data.values import as_frame, as_numbers, one_of, require
from srai_ppl.errors import DataError, ModelError
from srai_ppl.frequentist.clusters import cluster_codes, cluster_starts

type Rows = Any  # a NumPy array, or a pandas DataFrame
type Simulator = Callable[[np.random.Generator, np.ndarray, tuple[int, int]], np.ndarray]


@dataclass(frozen=True)
class Sample:
    """Values or rows. A unit is one of them, or the cluster from `starts[g]` to `starts[g + 1]`.

    With a `family`, resamples come from that distribution as fitted to the values.
    """

    rows: Rows
    starts: np.ndarray | None = None
    cluster_column: Any = None
    family: str | None = None

    @property
    def units(self) -> int:
        return len(self.rows) if self.starts is None else len(self.starts) - 1

    @property
    def stacks(self) -> bool:
        """Whether resamples come as one array, with a first axis that counts them."""
        return isinstance(self.rows, np.ndarray) and self.starts is None

    def draw(self, rng: np.random.Generator, count: int) -> Any:
        if self.family is not None:
            return FAMILIES[self.family](rng, self.rows, (count, self.units))
        return self.take_many(rng.integers(self.units, size=(count, self.units)))

    def take_many(self, units: np.ndarray) -> Any:
        return self.take(units) if self.stacks else map(self.take, units)

    def take(self, units: np.ndarray) -> Rows:
        """A copy of the rows of these units."""
        positions = units
        if self.starts is not None:
            sizes = np.diff(self.starts)[units]
            shifts = self.starts[units] - (np.cumsum(sizes) - sizes)
            positions = np.repeat(shifts, sizes) + np.arange(sizes.sum())
        if isinstance(self.rows, np.ndarray):
            return self.rows.take(positions, axis=0)
        frame = self.rows.take(positions)
        frame.index = pd.RangeIndex(len(frame))
        if self.cluster_column is not None:
            # A cluster that is drawn twice must count as two, also in a `groupby`.
            frame[self.cluster_column] = np.repeat(np.arange(len(units)), sizes)
        return frame

    def whole(self) -> Rows:
        return self.take(np.arange(self.units))

    def copies(self, count: int) -> Any:
        return self.take_many(np.broadcast_to(np.arange(self.units), (count, self.units)))

    def without(self, omitted: range, groups: int) -> Any:
        """A resample for each omitted unit or, with fewer `groups` than units, random group."""
        if groups < self.units:
            (group,) = omitted
            return self.take_many(
                np.delete(np.arange(self.units), self._order[group::groups])[None]
            )
        if not self.stacks:
            return (self.take(np.delete(np.arange(self.units), unit)) for unit in omitted)
        batch = np.empty((len(omitted), self.units - 1, *self.rows.shape[1:]))
        for kept, unit in zip(batch, omitted, strict=True):
            kept[:unit], kept[unit:] = self.rows[:unit], self.rows[unit + 1 :]
        return batch

    @cached_property
    def _order(self) -> np.ndarray:
        return np.random.default_rng(0).permutation(self.units)


def read_samples(data: Any, cluster: Any, family: str | None, paired: bool) -> list[Sample]:
    """A tuple of sequences is several samples; anything else is one."""
    several = isinstance(data, tuple) and any(np.ndim(item) for item in data)
    named = {f"Sample {k + 1}": item for k, item in enumerate(data)} if several else {"data": data}
    if paired and len(named) < 2:
        raise ModelError("paired=True needs a tuple of samples. A table's rows stay whole anyway.")
    if paired and family is not None:
        raise ModelError("A parametric bootstrap of pairs takes them as the columns of one table.")
    if cluster is not None and len(named) > 1 and not paired:
        raise ModelError("cluster= needs one sample, or paired=True. Put the samples in one table.")
    samples = []
    for name, item in named.items():
        rows = _read_rows(item, name)
        if cluster is not None:
            sample = _clustered(rows, cluster)
        else:
            sample = Sample(rows) if family is None else _parametric(rows, family, name)
        if sample.units < 2:
            raise DataError(f"{name} has {sample.units} value. A bootstrap needs at least 2.")
        samples.append(sample)
    if paired and len(set(lengths := [len(sample.rows) for sample in samples])) > 1:
        raise DataError(f"paired=True needs samples of one length, but they have {lengths}.")
    return samples


def numeric_columns(rows: Rows) -> np.ndarray:
    """A vector of values, or a matrix if there are several columns."""
    if isinstance(rows, np.ndarray):
        return rows
    columns = [as_numbers(column, f"Column {name!r}") for name, column in rows.items()]
    return columns[0] if len(columns) == 1 else np.column_stack(columns)


def _read_rows(data: Any, name: str) -> Rows:
    if isinstance(data, Mapping) or hasattr(data, "columns") or hasattr(data, "data_vars"):
        frame = as_frame(data)
        return frame[frame.notna().any(axis=1)]
    nested = isinstance(data, list) and all(np.ndim(item) == 1 for item in data[:1])
    if nested and any(isinstance(item, pd.Series) for item in data):
        raise DataError(
            "data is a list of Series. Pass separate samples as a tuple, or pairs as a table."
        )
    if nested and len({np.size(item) for item in data}) > 1:
        raise DataError("data is a list of unequal sequences. Pass separate samples as a tuple.")
    if (nested and data) or getattr(data, "ndim", 1) == 2:
        return numeric_columns(pd.DataFrame(data if nested else np.asanyarray(data)))
    return as_numbers(data, name)


def _clustered(rows: Rows, cluster: Any) -> Sample:
    order, starts = cluster_starts(cluster_codes(cluster, rows, np.arange(len(rows))))
    return Sample(rows.take(order, axis=0), starts, cluster if np.ndim(cluster) == 0 else None)


def _parametric(rows: Rows, family: str, name: str) -> Sample:
    one_of(family, FAMILIES, "family")
    values = numeric_columns(rows)
    if values.ndim > 1 and family != "normal":
        raise ModelError(f"family={family!r} needs one column, but {name} has several.")
    support = {
        "exponential": (values >= 0, "must not be negative"),
        "lognormal": (values > 0, "must be positive"),
        "poisson": ((values >= 0) & (values % 1 == 0), "must hold counts"),
        "bernoulli": ((values == 0) | (values == 1), "must be 0 or 1"),
    }
    if family in support:
        require(support[family][0], values, name, f"{support[family][1]} for family={family!r}")
    return Sample(rows, family=family)


def _normal(rng: np.random.Generator, values: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    centre = values.mean(axis=0)
    root = np.linalg.qr((values - centre).reshape(len(values), -1), mode="r") / len(values) ** 0.5
    noise = rng.standard_normal((shape[0] * shape[1], len(root))) @ root
    return centre + noise.reshape(*shape, *values.shape[1:])


def _like_the_rows(simulate: Simulator) -> Callable[..., Any]:
    """Resamples of a table are tables with the same columns."""

    def draw(rng: np.random.Generator, rows: Rows, shape: tuple[int, int]) -> Any:
        drawn = simulate(rng, numeric_columns(rows), shape).astype(float, copy=False)
        if isinstance(rows, np.ndarray):
            return drawn
        return (pd.DataFrame(values, columns=rows.columns) for values in drawn)

    return draw


# Each family draws from its maximum-likelihood fit to the values x.
FAMILIES = {
    "normal": _like_the_rows(_normal),
    "lognormal": _like_the_rows(lambda rng, x, shape: np.exp(_normal(rng, np.log(x), shape))),
    "exponential": _like_the_rows(lambda rng, x, shape: rng.exponential(x.mean(), shape)),
    "poisson": _like_the_rows(lambda rng, x, shape: rng.poisson(x.mean(), shape)),
    "bernoulli": _like_the_rows(lambda rng, x, shape: rng.random(shape) < x.mean()),
}
