"""The shortcuts by which a result is built give what xarray's constructors would."""

import numpy as np
import pytest
import xarray as xr

from srai_ppl.errors import ModelError
from srai_ppl.results.tree import dataset, tree

BETA, DIMS = np.arange(12.0).reshape(2, 3, 2), {"beta": ["term"]}


def test_a_tree_is_the_one_that_xarray_builds():
    group = dataset({"beta": BETA}, DIMS, {"term": ["a", "b"]})
    ours = tree({"posterior": group, "empty": dataset({})}, {"method": "exact"})
    coords = {"chain": range(2), "draw": range(3), "term": ["a", "b"]}
    posterior = xr.Dataset({"beta": (list(coords), BETA)}, coords)
    root = xr.Dataset(attrs={"method": "exact"})
    xr.testing.assert_identical(ours, xr.DataTree.from_dict({"/": root, "posterior": posterior}))
    assert ours["posterior"].parent is ours and ours["posterior"].path == "/posterior"
    assert ours.sel(term="b", draw=1)["posterior"]["beta"].values.tolist() == [3, 9]


def test_trees_of_one_group_share_no_labels_or_attributes():
    group = dataset({"beta": BETA})
    first, second = (tree({"posterior": group})["posterior"] for _ in range(2))
    first["draw"].attrs["unit"] = first["beta"].attrs["unit"] = "m"
    assert not second["draw"].attrs and not second["beta"].attrs


def test_labels_must_fit_and_names_must_differ():
    with pytest.raises(ValueError, match="conflicting sizes"):
        dataset({"beta": BETA}, DIMS, {"term": ["a"]})
    with pytest.raises(ModelError, match="'term' names both"):
        dataset({"beta": BETA, "term": BETA}, DIMS)
