"""The sample size whose information is worth most, net of its cost."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from srai_ppl.data.values import as_counts, as_numbers, require
from srai_ppl.decisions.plots import plot_sample_size
from srai_ppl.decisions.stakes import Value
from srai_ppl.errors import DataError
from srai_ppl.results.display import Displayed, format_number
from srai_ppl.results.tree import tree

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class SampleSize(Displayed):
    """`table` has `evsi`, `se`, `cost` and `net` by n. `best` is 0 if no sample pays."""

    table: pd.DataFrame
    evpi: float

    @property
    def best(self) -> int:
        return int(self.table["net"].idxmax()) if self.table["net"].max() > 0 else 0

    @cached_property
    def idata(self) -> xr.DataTree:
        attrs = {"best": self.best, "evpi": float(self.evpi)}
        return tree({"sample_size": xr.Dataset.from_dataframe(self.table)}, attrs)

    def plot(self) -> "Figure":
        """The value, the cost and their difference against n."""
        return plot_sample_size(self.table, self.evpi, self.best)

    def __int__(self) -> int:
        return self.best

    def _heading(self) -> str:
        return f"Best sample size: {self.best:,}"

    def _rows(self) -> pd.DataFrame:
        return self.table if self.table["se"].any() else self.table.drop(columns="se")

    def _notes(self) -> list[str]:
        notes = [f"Perfect information is worth {format_number(self.evpi)}."]
        net = self.table["net"]
        close = (net + self.table["se"] > max(net.max(), 0)) & (net.index != self.best)
        if close.any():
            sizes = ", ".join(map(str, net.index[close]))
            notes.append(f"Within one standard error of the best: {sizes}.")
        if self.best == 0:
            notes.append("None of these samples is worth its cost.")
        elif self.best == self.table.index.max() and len(self.table) > 1:
            notes.append("The best is the largest size tried, so a larger one may be better.")
        return notes


def best_sample_size(
    sizes: Any, cost: Any, evsi: Callable[[int], Value], evpi: float
) -> SampleSize:
    """`cost` is the price of one observation, a function of n, or a total for each size."""
    counts = as_counts(sizes, "sizes").astype(int)
    if callable(cost):
        costs = as_numbers([cost(n) for n in counts.tolist()], "cost")
    else:
        costs = as_numbers(cost, "cost") * (counts if np.ndim(cost) == 0 else 1)
    if len(costs) != len(counts):
        raise DataError(f"cost has {len(costs)} totals for {len(counts)} sizes. Give one for each.")
    require(costs >= 0, costs, "cost", "must not be negative")
    counts, first = np.unique(counts, return_index=True)
    values = [evsi(n) for n in counts.tolist()]
    columns = {"evsi": np.array(values), "se": [value.se for value in values], "cost": costs[first]}
    table = pd.DataFrame(columns, pd.Index(counts, name="n"))
    return SampleSize(table.assign(net=table["evsi"] - table["cost"]), evpi)
