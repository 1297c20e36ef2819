"""Clusters of rows: reading the argument `cluster=`, and putting each one's rows together."""

from typing import Any

import numpy as np
import pandas as pd

from srai_ppl.data.values import labels_with_gaps, one_of, require
from srai_ppl.errors import DataError, ModelError


def cluster_codes(cluster: Any, data: Any, rows: np.ndarray) -> np.ndarray:
    """Codes from 0 for these rows of `data`, from a column's name or a label for every row."""
    if np.ndim(cluster) == 0:
        if not isinstance(data, pd.DataFrame):
            raise ModelError(f"cluster={cluster!r} names a column, but data is not a table.")
        cluster = data[one_of(cluster, data.columns, "cluster")]
    codes, _ = labels_with_gaps(cluster, "cluster")
    if len(codes) != len(data):
        raise DataError(f"cluster has {len(codes)} labels for {len(data)} rows. Give one per row.")
    require(codes[rows] >= 0, "missing", "cluster", "must label every row that is used", rows)
    levels, codes = np.unique(codes[rows], return_inverse=True)
    if len(levels) < 2:
        raise DataError("cluster has a single level. Standard errors need at least 2 clusters.")
    return codes


def cluster_starts(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The order that puts each cluster's rows together, and where each then begins and ends."""
    return np.argsort(codes, kind="stable"), np.append(0, np.cumsum(np.bincount(codes)))
