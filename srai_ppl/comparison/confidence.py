"""Confidence and bootstrap intervals, under the labels and the transform of a posterior."""

import numpy as np
import pandas as pd
import xarray as xr

from srai_ppl.results.columns import Names, Transform, flatten
from srai_ppl.results.summary import describe, summary

COLUMNS = {"estimate": "mean", "se": "sd", "lower": "lower", "upper": "upper"}


def bootstrap_intervals(
    tree: xr.DataTree, var_names: Names, transform: Transform, prob: float
) -> pd.DataFrame:
    table = summary(tree, var_names, transform, prob=prob)
    kind = f"bootstrap ({table.attrs['interval'].replace('bca', 'BCa')})"
    return table[list(COLUMNS)].rename(columns=COLUMNS).rename_axis(columns=None).assign(kind=kind)


def analytic_intervals(
    tree: xr.DataTree, var_names: Names, transform: Transform, prob: float
) -> pd.DataFrame:
    """An estimate's own intervals, carried through any monotone transform.

    Whatever else is asked for takes the quantiles of draws from the sampling distribution.
    """
    sampling, point = tree["sampling"].to_dataset(), tree["estimate"].to_dataset()
    before, after = flatten(sampling), flatten(sampling, var_names, transform)
    table = describe(after, prob=prob).assign(kind="confidence (simulated)")
    single = point.expand_dims(chain=[0], draw=[0])
    table["mean"] = flatten(single, var_names, transform).values[0, 0]
    # The estimate's table lists the first of its variables' elements, in order.
    stated = tree["table"].to_dataset()[["se", "lower", "upper"]].to_dataframe().to_numpy()
    for label, (se, *ends) in zip(before.labels, stated, strict=False):
        if label not in after.place:
            continue
        order = before[label].argsort(axis=None)
        old, new = before[label].flat[order], after[label].flat[order]
        if np.array_equal(old, new):
            table.loc[label, ["sd", "lower", "upper", "kind"]] = se, *ends, "confidence (analytic)"
        elif _is_monotone(new) and old[0] <= ends[0] and ends[1] <= old[-1]:
            lower, upper = np.sort(np.interp(ends, old, new))
            table.loc[label, ["lower", "upper", "kind"]] = lower, upper, "confidence (analytic)"
    return table


def _is_monotone(values: np.ndarray) -> bool:
    steps = np.diff(values)
    return bool((steps >= 0).all() or (steps <= 0).all())
