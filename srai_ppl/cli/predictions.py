"""Predictive draws as a table, with a line for each new row."""

import math
from typing import Any

import pandas as pd
import xarray as xr

from srai_ppl.execution.progress import Progress
from srai_ppl.execution.seeds import seed_sequence
from srai_ppl.execution.tasks import run_tasks
from srai_ppl.inference.predict import predict
from srai_ppl.results.columns import flatten
from srai_ppl.results.draws import SAMPLE_DIMS
from srai_ppl.results.labels import cell_labels
from srai_ppl.results.summary import describe

PART_VALUES = 2_000_000  # draws × rows at a time


def tabulate(result: xr.DataTree, prob: float, first: int = 1) -> pd.DataFrame:
    """Each level's probability, or intervals for the expected response and a new observation.

    Rows count from `first`. A multinomial row has a line for each category: `1[a]`, `1[b]`.
    """
    draws = result["predictions"].to_dataset()
    rows = range(first, first + draws.sizes["obs"])
    if "y_probability" in draws:
        table = draws["y_probability"].mean(SAMPLE_DIMS).to_pandas()
        return table.set_axis(pd.Index(rows, name="row"))
    categories = [draws.get_index(dim) for dim in draws["y"].dims if dim == "category"]
    labels = [label for row in rows for label in cell_labels(str(row), categories)]
    return _intervals(draws, prob).set_axis(pd.Index(labels, name="row"))


def _intervals(draws: xr.Dataset, prob: float) -> pd.DataFrame:
    expected, new = (describe(flatten(draws, name), prob=prob) for name in ("y_mean", "y"))
    expected = expected.drop(columns="sd").rename(
        columns={"lower": "mean_lower", "upper": "mean_upper"}
    )
    return pd.concat([expected.set_axis(new.index), new.drop(columns="mean")], axis=1)


def tabulate_in_parts(
    fit: xr.DataTree, rows: pd.DataFrame, prob: float, seed: Any, **options: Any
) -> pd.DataFrame:
    """`tabulate(predict(fit, rows))`, without ever holding the draws of all the rows."""
    posterior = fit["posterior"]
    step = max(1, PART_VALUES // math.prod(posterior.sizes.get(dim) or 1 for dim in SAMPLE_DIMS))
    if len(rows) <= step:
        return tabulate(predict(fit, rows, seed=seed, **options), prob)
    # One draw for the whole table, so that a message about a row gives its number in the file.
    predict(fit.isel(dict.fromkeys(SAMPLE_DIMS, slice(1)), missing_dims="ignore"), rows, **options)
    starts = range(0, len(rows), step)
    seeds = seed_sequence(seed).spawn(len(starts))

    def tabulate_part(_: None, part: int, __: Progress) -> pd.DataFrame:
        some = rows.iloc[starts[part] : starts[part] + step]
        result = predict(fit, some, seed=seeds[part], **options)
        table = tabulate(result, prob, starts[part] + 1)
        del result["predictions"]  # a tree's nodes point at each other, so it would linger
        return table

    return pd.concat(run_tasks(tabulate_part, None, range(len(starts))))
