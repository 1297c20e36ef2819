"""The summary of a result that is a table rather than draws, such as an estimate or a test."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from srai_ppl.errors import ModelError
from srai_ppl.results.columns import Names, Transform, as_names, choose, flatten
from srai_ppl.results.display import FIXED_INTERVALS

DRAWN = {"posterior", "prior", "bootstrap"}
_ENDS = ["estimate", "lower", "upper"]
_POINTS = 33  # along an interval, at which a transform must be monotone


def is_tabular(result: Any) -> bool:
    """Whether this is the `.idata` of a small result, which starts with its table.

    Any draws that follow, such as a test's null distribution, are not its answer.
    """
    if not isinstance(result, xr.DataTree) or not result.children or DRAWN & set(result.children):
        return False
    name, first = next(iter(result.children.items()))
    return "draw" not in first.dims and not name.endswith("_data")


def _saved_table(result: xr.DataTree) -> pd.DataFrame:
    name, first = next(iter(result.children.items()))
    if first.dims:
        return first.to_dataset().to_dataframe()
    return pd.DataFrame({key: value.item() for key, value in first.data_vars.items()}, [name])


def own_table(
    result: Any, var_names: Names, transform: Transform, prob: float | None, interval: Any
) -> pd.DataFrame:
    """The table of a result whose intervals were settled when it was made."""
    saved = isinstance(result, xr.DataTree)
    level = result.attrs.get("prob", 0.95) if saved else getattr(result, "prob", 0.95)
    if interval is None and prob in (None, level):
        table = _saved_table(result) if saved else result._summary().copy()
    elif interval is None and not saved:
        table = result._summary_at(prob)
    else:
        raise ModelError(FIXED_INTERVALS)
    if var_names is not None:
        rows = [str(row) for row in table.index]
        table = table.iloc[_places(result if saved else result.idata, rows, var_names)]
    return table if transform is None else _transformed(table, transform)


def _transformed(table: pd.DataFrame, transform: Callable[[Any], Any]) -> pd.DataFrame:
    """The estimates and intervals on another scale. Only a monotone map takes ends to ends."""
    if not set(_ENDS) <= set(table.columns):
        raise ModelError("transform needs draws or intervals, and this result has neither.")
    remedy = 'For any other, summarise draws, such as an estimate\'s with group="sampling".'
    with np.errstate(all="ignore"):
        along = np.linspace(table["lower"], table["upper"], _POINTS, axis=1)
        try:
            mapped = table[_ENDS].apply(transform)
            steps = np.diff(pd.DataFrame(along, table.index).apply(transform), axis=1)
        except (KeyError, AttributeError) as error:
            raise ModelError(
                f"This result's transform must map each number, as np.exp does. {remedy}"
            ) from error
    if (turns := (steps > 0).any(axis=1) & (steps < 0).any(axis=1)).any():
        raise ModelError(
            f"transform must be monotone, but turns within the interval of "
            f"{table.index[turns.argmax()]}. {remedy}"
        )
    mapped[["lower", "upper"]] = np.sort(mapped[["lower", "upper"]], axis=1)
    return mapped


def _places(tree: xr.DataTree, rows: list[str], var_names: Names) -> list[int]:
    """The rows asked for. An estimate's terms also answer to the posterior's names: `beta[x]`."""
    labels = {row: [row] for row in rows}
    if "estimate" in tree.children:
        columns = flatten(tree["estimate"].to_dataset())
        aliases = dict(zip(rows, columns.labels, strict=False))
        rows, labels = list(aliases.values()), {}
        aliases |= {f"~{row}": f"~{label}" for row, label in aliases.items()}
        var_names = [aliases.get(name, name) for name in as_names(var_names)]
        for label, variable in zip(rows, columns.variables, strict=False):
            labels.setdefault(variable, []).append(label)
    chosen = choose(labels, var_names)
    return [rows.index(labels[name][place]) for name, places in chosen for place in places]
