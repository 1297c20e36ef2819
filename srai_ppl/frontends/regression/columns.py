"""The user's own columns, kept in a result so that their values can be changed later.

The design matrix holds a plain numeric predictor as it is. The group `model_data` holds the other
columns that the formula's right side uses: numbers as they are, and labels as codes.
"""

import json
from collections.abc import Iterable

import numpy as np
import pandas as pd
import xarray as xr

from srai_ppl.data.columns import NUMERIC_KINDS
from srai_ppl.data.design import Design
from srai_ppl.data.layout import match_columns
from srai_ppl.data.values import as_column, as_labels
from srai_ppl.results.tree import dataset

GROUP = "model_data"


def columns_to_keep(table: pd.DataFrame, design: Design, names: list[str]) -> xr.Dataset | None:
    """The fitted rows of those of the named columns that the design matrix lacks, if any."""
    table = match_columns(table, names)
    keys = {str(key): key for key in table.columns}
    plain = set(design.terms).difference(*(term.categorical for term in design.term_columns))
    arrays, attrs = {}, {}
    for name in (name for name in names if name not in plain):
        variable = name.replace("/", "_")  # which a DataTree forbids
        while variable == "obs" or variable in arrays:
            variable += "_"
        values = as_column(table[keys[name]], name)[design.rows]
        attrs[variable] = {"column": name}
        if values.dtype.kind not in "biuf":
            kind = pd.api.types.infer_dtype(values)
            is_identifier = (
                kind == "integer" and np.abs(values).max() > 2**53
            )  # a float would round
            if kind in NUMERIC_KINDS and not is_identifier:
                values = np.asarray(values, bool if kind == "boolean" else float)
            else:
                values, levels = as_labels(values, name)
                attrs[variable]["levels"] = json.dumps(levels)
        arrays[variable] = np.array(values)
        arrays[variable].flags.writeable = False  # results share it
    if not arrays:
        return None
    kept = dataset(arrays, dict.fromkeys(arrays, ("obs",)), sampled=False)
    for variable, own in attrs.items():
        kept.variables[variable].attrs.update(own)
    return kept


def kept_columns(result: xr.DataTree, names: Iterable[str]) -> dict[str, np.ndarray]:
    """Those of the named columns that a result holds. Labels come as a Categorical."""
    found = {}
    if "constant_data" in result.children and "X" in result["constant_data"]:
        X = result["constant_data"]["X"].transpose("term", "obs")
        found = dict(zip(X["term"].values.tolist(), X.values, strict=True))
    for variable in result[GROUP].data_vars.values() if GROUP in result.children else ():
        values = variable.values
        if "levels" in variable.attrs:
            values = pd.Categorical.from_codes(values, json.loads(variable.attrs["levels"]))
        found[variable.attrs["column"]] = values
    return {name: found[name] for name in names if name in found}
