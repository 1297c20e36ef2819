from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr

import srai_ppl as sp
from srai_ppl.data import values
from srai_ppl.data.limits import LIMITS, check_limit
from srai_ppl.errors import DataError, ModelError

STORES = [
    list,
    tuple,
    iter,
    np.array,
    np.ma.array,
    xr.DataArray,
    pd.Series,
    pd.Index,
    pd.Categorical,
    pl.Series,
    pa.array,
    lambda x: pa.chunked_array([x]),
    lambda x: pd.Series(x).convert_dtypes(),
    lambda x: pd.Series(x).convert_dtypes(dtype_backend="pyarrow"),
    lambda x: pd.Series(x, dtype=object, index=[7, 7, 2]),
    lambda x: pd.DataFrame({"x": x}),
]


@pytest.mark.parametrize("store", STORES)
def test_storage_does_not_change_the_values(store):
    for given in ([1, 0, 1], [1.0, 0.0, 1.0], [True, False, True]):
        numbers = values.as_counts(store(given), "y")
        assert numbers.dtype == np.float64 and numbers.tolist() == [1, 0, 1]
        codes, levels = values.as_labels(store(given), "g")
        assert codes.tolist() == [1, 0, 1] and repr(levels) == "[0, 1]"
    codes, levels = values.as_labels(store(["b", "a", "b"]), "g")
    assert codes.tolist() == [1, 0, 1] and levels == ["a", "b"]


@pytest.mark.parametrize(
    "given",
    [
        [1, None, 3],
        [Decimal(1), np.nan, 3],
        np.ma.array([1, 2, 3], mask=[0, 1, 0]),
        pd.array([1, None, 3], dtype="Int64"),
        pd.array([True, None, False], dtype="bool[pyarrow]"),
        pl.Series([1.0, float("nan"), 3.0]),
        pd.Categorical([1, None, 3]),
    ],
)
@pytest.mark.parametrize("read", [values.as_numbers, values.as_labels])
def test_a_gap_is_named_by_its_row(given, read):
    with pytest.raises(DataError, match="y is missing in row 2 "):
        read(given, "y")


@pytest.mark.parametrize(
    ("read", "given", "message"),
    [
        (values.as_counts, [0.9, 1.0, 2.9], "row 1 is 0.9, row 3 is 2.9"),
        (values.as_counts, -1, "but is -1"),
        (values.as_positive, [0.0] * 9, "row 5 is 0 and 4 more"),
        (values.as_numbers, [1, np.inf], "finite, but row 2 is inf"),
        (values.as_numbers, ["1", "two"], "but row 2 is 'two'"),
        (values.as_numbers, ["1", "2"], "not text"),
        (values.as_numbers, [1j], "must hold numbers"),
        (values.as_numbers, pd.to_datetime(["2020-01-01"]), "dates"),
        (values.as_numbers, [], "empty"),
        (values.as_numbers, np.ones((2, 2)), r"shape \(2, 2\)"),
        (values.as_numbers, [[1], [2, 3]], "nested"),
        (values.as_numbers, {1, 2}, "not set"),
        (values.as_labels, ["a", " "], "missing in row 2"),
    ],
)
def test_bad_input_is_refused_with_its_cause(read, given, message):
    with pytest.raises(DataError, match=message):
        read(given, "y")


def test_results_own_their_memory():
    given = np.array([1.0, 2.0])
    for store in (np.asarray, xr.DataArray, lambda x: pd.Series(x, copy=False)):
        assert not np.shares_memory(values.as_numbers(store(given), "y"), given)


def test_only_a_stated_order_of_levels_is_kept():
    stated = pd.Categorical(["a", "z"], categories=["z", "unused", "a"])
    assert values.as_labels(stated, "g")[1] == ["z", "a"]
    assert values.as_labels(pl.Series(["a", "z"], dtype=pl.Enum(["z", "a"])), "g")[1] == ["z", "a"]
    assert values.as_labels(pl.Series(["z", "a"], dtype=pl.Categorical), "g")[1] == ["a", "z"]


def test_labels_keep_large_identifiers_and_dates_apart():
    assert values.as_labels([2**60 + 1, 2**60], "g")[1] == [2**60, 2**60 + 1]
    assert values.as_labels(np.array(["2020-01-02"], "M8[ns]"), "g")[1] == ["2020-01-02"]


def test_lengths_must_match_unless_there_is_one_value():
    assert values.per_row(np.array([2.0]), 3, "n").tolist() == [2, 2, 2]
    with pytest.raises(DataError, match="2 values for 3 rows"):
        values.per_row(np.ones(2), 3, "n")
    with pytest.raises(DataError, match="one length"):
        values.as_frame({"a": [1, 2], "b": [1]})


def test_options_are_checked():
    assert values.as_whole(1e4, "draws") == 10_000
    for bad in (True, 2.5, 0, "3", np.nan, np.inf, None):
        with pytest.raises(ModelError, match="draws must be a whole number"):
            values.as_whole(bad, "draws")
    for bad in (0, 1, 95, np.nan, "0.5"):
        with pytest.raises(ModelError, match="between 0 and 1"):
            values.as_probability(bad, "prob")
    with pytest.raises(ModelError, match="one of 'a', 'b', but is 'c'"):
        values.one_of("c", {"a": 1, "b": 2}, "kind")


def test_limits_pass_large_jobs_and_refuse_larger():
    check_limit("cells", 1_000_000 * 20)
    check_limit("stored_values", 10_000 * 4_000)
    for kind, limit in LIMITS.items():
        with pytest.raises(ModelError, match=f"the limit is {limit.most:,}"):
            check_limit(kind, limit.most + 1)


def test_counts_and_totals_labelled_in_different_orders_are_refused():
    won, tried = pd.Series({"a": 20, "b": 5}), pd.Series({"b": 50, "a": 25})
    with pytest.raises(sp.DataError, match="different orders"):
        sp.proportion_test(won, tried)
    with pytest.raises(sp.DataError, match="different orders"):
        sp.Hierarchical(won, "binomial", trials=tried)
    assert sp.proportion_test(won, tried.sort_index()).estimate == pytest.approx(0.7)
    numbered = sp.proportion_test(won.set_axis([1, 0]), tried.set_axis([0, 1]))
    assert numbered.estimate == pytest.approx(0.2)
