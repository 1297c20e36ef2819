import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr

from srai_ppl.data.design import Recipe, build_design
from srai_ppl.errors import DataError, ModelWarning

TREES = {
    "y": [5, 7, 1, 3],
    "x": [1.0, 2, 3, 5],
    "g": ["oak", "oak", "elm", "elm"],
    "h": [1, 2, 1, 1],
}


def least_squares(design):
    return np.linalg.lstsq(design.X, design.y)[0]


@pytest.mark.parametrize(
    "store",
    [
        pl.DataFrame,
        pa.table,
        lambda table: xr.Dataset({key: ("row", column) for key, column in table.items()}),
        lambda table: pd.DataFrame(table, index=[3, 3, 1, 0]).astype(object),
        lambda table: pd.DataFrame(table).convert_dtypes(),
        lambda table: pd.DataFrame(table).convert_dtypes(dtype_backend="pyarrow"),
    ],
)
def test_storage_does_not_change_the_design(store):
    design = build_design("y ~ x + g + (1 | h)", store(TREES))
    assert design.X.tolist() == [[1, 1, 1], [1, 2, 1], [1, 3, 0], [1, 5, 0]]
    assert design.y.tolist() == TREES["y"] and design.factors[0].levels == [1, 2]


def test_a_design_shares_no_memory_with_the_table():
    x = np.array([1.0, 2.0, 3.0])
    table = {"y": x, "x": x, "n": x}
    design = build_design("y ~ 0 + x + offset(n) + (0 + x | n)", table, columns={"trials": "n"})
    for array in (design.y, design.X, design.offset, design.factors[0].Z, design.columns["trials"]):
        assert array.ravel().tolist() == [1, 2, 3] and not np.shares_memory(array, x)


@pytest.mark.parametrize(
    ("right", "expected"),
    [
        ("(x | g)", {"g": ["Intercept", "x"]}),
        ("(0 + x | g)", {"g": ["x"]}),
        ("(x || g)", {"g": ["Intercept"], "g_2": ["x"]}),
        ("(1 | g) + (0 + x | g) + (1 | g)", {"g": ["Intercept"], "g_2": ["x"]}),
        ("(1 | g/h)", {"g": ["Intercept"], "g:h": ["Intercept"]}),
    ],
)
def test_group_effects_are_named(right, expected):
    factors = build_design(f"y ~ {right}", TREES).factors
    assert {factor.name: factor.terms for factor in factors} == expected


def test_crossed_groups_are_the_pairs_that_occur():
    (factor,) = build_design("y ~ (x | g:h)", TREES).factors
    assert factor.levels == ["elm:1", "oak:1", "oak:2"]
    assert factor.codes.tolist() == [1, 2, 0, 0] and factor.Z[:, 1].tolist() == TREES["x"]


def test_an_unseen_level_is_an_error_and_an_unseen_group_is_new():
    new = {"g": ["oak", "ash", "elm", "ash"]}
    fixed = build_design("y ~ g", TREES)
    assert fixed.recipe.apply({"g": "oak"}).X @ least_squares(fixed) == pytest.approx(6)
    with pytest.raises(DataError, match="not seen: 'ash'"):
        fixed.recipe.apply(new)
    recipe = build_design("y ~ (1 | g)", TREES).recipe
    (factor,) = recipe.apply(new).factors
    assert factor.levels == ["elm", "oak", "ash"] and factor.codes.tolist() == [1, 2, 0, 2]
    assert recipe.apply({"g": "fir"}).factors[0].levels == ["elm", "oak", "fir"]


def test_new_rows_match_levels_however_they_are_stored():
    table = TREES | {"h": pd.Categorical(["1", "2", "1", "1"])}
    assert build_design("y ~ h", table).recipe.apply({"h": [2.0]}).X.tolist() == [[1, 1]]
    recipe = build_design("y ~ (1 | h)", TREES | {"h": ["007", "A1", "A1", "007"]}).recipe
    assert recipe.apply({"h": [7]}).factors[0].codes.tolist() == [0]


@pytest.mark.parametrize(
    "right",
    ["poly(x, 2)", "poly(x, 2, raw=TRUE)", "center(x) + I(center(x)^2)", "scale(x) + scale(x^2)"],
)
def test_transforms_are_learnt_from_the_training_rows_only(right):
    design = build_design(f"y ~ {right}", {"x": range(1, 6), "y": [2, 5, 10, 17, 26]})
    recipe, beta = Recipe.from_json(design.recipe.to_json()), least_squares(design)
    assert recipe.apply({"x": [6, 8]}).X @ beta == pytest.approx([37, 65])
    assert recipe.apply({"x": [8]}).X @ beta == pytest.approx([65])


def test_polynomials_are_orthonormal_whatever_the_origin_and_units():
    x = np.random.default_rng(0).gamma(2, size=200)
    plain, moved = (
        build_design("y ~ 0 + poly(x, 8)", {"y": x, "x": v}).X for v in (x, 1e9 + 1e4 * x)
    )
    np.testing.assert_allclose(plain.T @ plain, np.eye(8), atol=1e-10)
    np.testing.assert_allclose(moved, plain, atol=1e-8)


def test_a_recipe_of_the_first_format_still_opens():
    text = """{"format": 1, "formula": "y ~ scale(x) + g", "dot": [], "response": "numeric",
        "missing": "raise", "levels": {"g": ["b", "a"]},
        "constants": {"mean(x)": [2.0], "sd(x)": [4.0]}}"""
    assert Recipe.from_json(text).apply({"x": 10, "g": "a"}).X.tolist() == [[1, 2, 1]]


GAPS = pd.DataFrame(
    {
        "x": [1, np.nan, 3, 4, 5, 6, np.nan],
        "y": [3, 5, 7, np.nan, 11, 13.5, np.nan],
        "w": [1, 9, 2, 9, 1, 2, np.nan],
        "g": ["a", "gone", "a", "b", "b", "b", None],
        "unused": [np.nan, 1, 1, 1, 1, 1, np.nan],
    }
)


def test_gaps_are_refused_by_row_and_empty_rows_are_skipped():
    with pytest.raises(DataError, match=r"y is missing in row 4; x is missing in row 2 \("):
        build_design("y ~ x", GAPS)
    design = build_design("w ~ g", GAPS)
    assert design.dropped == 0 and len(design.y) == 6
    with pytest.raises(DataError, match="x is missing in row 2"):
        build_design("y ~ x", TREES).recipe.apply({"x": [1, None]})


def test_dropped_rows_leave_every_array_at_once():
    design = build_design("y ~ center(x) + (1 | g)", GAPS, columns={"weights": "w"}, missing="drop")
    assert design.rows.tolist() == [0, 2, 4, 5] and design.dropped == 2
    assert design.X[:, 1].tolist() == [-2.75, -0.75, 1.25, 2.25]
    assert design.columns["weights"].tolist() == [1, 2, 1, 2]
    assert design.factors[0].levels == ["a", "b"]
    assert design.recipe.apply(GAPS[1:], with_response=True).y.tolist() == [7, 11, 13.5]
    with pytest.raises(DataError, match="row 5 is inf"):
        build_design("y ~ I(1 / (x - 5))", GAPS, missing="drop")


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (["1", "2", "?", "4"], r"C\(x\).*row 3 is '\?'"),
        ([1, 2, "n/a", 4], "row 3 is 'n/a'"),
        (["1,5", "2,5", "3", "4"], "row 1 is '1,5'"),
        (["1", "2", "3", "4"], "numbers as text"),
        (pd.date_range("2020", periods=4), "dates"),
        (["2020-01-01", "2020-01-02"] * 2, "dates"),
        (["2020/1/31", "1/31/20", "31 Jan 2020", "January 31, 2020"], "dates"),
    ],
)
def test_text_becomes_categories_only_if_it_is_plainly_meant_to(x, message):
    table = {"y": TREES["y"], "x": x}
    with pytest.raises(DataError, match=message):
        build_design("y ~ x", table)
    assert build_design("y ~ C(x)", table).X.shape[1] == len(set(x))


def test_two_spellings_of_a_level_draw_a_warning():
    with pytest.warns(ModelWarning, match="'Oak ' and 'oak'"):
        build_design("y ~ (1 | g)", TREES | {"g": ["oak", "Oak ", "elm", "elm"]})


@pytest.mark.parametrize(
    ("y", "expected", "levels"),
    [
        ([True, False], [1, 0], [0, 1]),
        ([1, 1], [1, 1], [0, 1]),
        (["yes", "no"], [1, 0], ["no", "yes"]),
        (pd.Categorical(["ill", "well"], ["well", "ill"]), [1, 0], ["well", "ill"]),
        (pd.Categorical(["ill", "ill"], ["well", "ill"]), [1, 1], ["well", "ill"]),
    ],
)
def test_the_second_level_is_the_success(y, expected, levels):
    design = build_design("y ~ 1", {"y": y}, response="binary")
    assert design.y.tolist() == expected and design.response_levels == levels
    assert design.recipe.apply({"y": y[:1]}, with_response=True).y.tolist() == [1]


@pytest.mark.parametrize("y", [[1, 2], [0, 0.5], ["a", "b", "c"], ["yes", "yes"]])
def test_an_unclear_success_is_refused(y):
    with pytest.raises(DataError, match="what a success is"):
        build_design("y ~ 1", {"y": y}, response="binary")


def test_an_ordinal_response_needs_a_stated_order():
    words, order = ["mid", "low", "high", "low"], ["low", "mid", "high"]
    for y in (words, pd.Categorical(words)):
        with pytest.raises(DataError, match="no stated order"):
            build_design("y ~ g", TREES | {"y": y}, response="ordinal")
    for formula, y in [
        ("y ~ g", pd.Categorical(words, order, ordered=True)),
        ("y ~ 0 + g", [-1, -2, 10, -2]),
        ("C(y, levels=c('low', 'mid', 'high')) ~ g", words),
    ]:
        design = build_design(formula, TREES | {"y": y}, response="ordinal")
        assert design.y.tolist() == [1, 0, 2, 0] and design.terms == ["g[oak]"]


@pytest.mark.parametrize(
    ("fitted", "new", "codes"),
    [
        ([1, 2, 7, 7], ["007", "other"], [2, 3]),
        (["1.50", "a", "a", "a"], [1.5, 2.5], [0, 2]),
        (["Bern ", "New\xa0York"] * 2, ["New York", "Bern"], [1, 0]),
        (["07", "7", "x", "x"], ["7", "007"], [1, 3]),
    ],
)
def test_a_group_is_known_however_a_file_spelt_it(fitted, new, codes):
    recipe = build_design("y ~ (1 | h)", TREES | {"h": fitted}).recipe
    assert recipe.apply({"h": new}).factors[0].codes.tolist() == codes


def test_a_comparison_with_a_label_holds_for_new_rows_read_as_numbers():
    recipe = build_design("y ~ 0 + I(h == '07')", TREES | {"h": ["07", "a", "a", "a"]}).recipe
    assert recipe.apply({"h": [7, 8]}).X[:, 1].tolist() == [1, 0]


def test_a_new_group_that_respells_a_fitted_one_is_pointed_out():
    recipe = build_design("y ~ (1 | g)", TREES).recipe
    with pytest.warns(ModelWarning, match="'oak' and 'Oak'.*new group"):
        recipe.apply({"g": ["Oak"]})
