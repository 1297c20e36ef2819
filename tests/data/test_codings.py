"""How factors become columns: booleans, contrasts, and interactions with empty cells."""

import dask.dataframe as dd
import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pytest

import srai_ppl as sp
from srai_ppl.data.design import Recipe, build_design
from srai_ppl.errors import DataError, ModelError

MEMBERS = {"y": [9, 11, 10, 10, 14, 16, 15, 15], "member": [False] * 4 + [True] * 4, "x": range(8)}
SITES = pd.DataFrame(
    {
        "region": np.repeat(["north", "south"], 12),
        "site": np.repeat(list("abcdef"), 4),
        "plot": np.repeat(list("ABCDEFGHIJKL"), 2),
        "y": np.repeat([1, 2, 4, 8, 16, 32], 4) + np.tile([-1, 1, -0.5, 0.5], 6),
        "x": np.random.default_rng(0).normal(size=24),
    }
)


def coefficients(formula, table):
    design = build_design(formula, table)
    assert np.linalg.matrix_rank(design.X) == len(design.terms)
    return dict(zip(design.terms, np.linalg.lstsq(design.X, design.y)[0], strict=True))


@pytest.mark.parametrize(
    "store",
    [
        dict,
        pl.DataFrame,
        lambda table: pd.DataFrame(table).astype(object),
        lambda table: pd.DataFrame(table).convert_dtypes(),
        lambda table: pd.DataFrame(table).convert_dtypes(dtype_backend="pyarrow"),
    ],
)
def test_a_boolean_is_a_factor(store):
    table = store(MEMBERS)
    means = {"member[False]": 10, "member[True]": 15}
    assert coefficients("y ~ 0 + member", table) == pytest.approx(means)
    assert coefficients("y ~ member", table) == pytest.approx({"Intercept": 10, "member": 5})


def test_a_boolean_is_a_factor_wherever_it_stands():
    design = build_design("y ~ x:member + (0 + I(x > 2) | x)", MEMBERS)
    assert design.terms == ["Intercept", "x:member[False]", "x:member[True]"]
    assert design.factors[0].terms == ["I(x > 2)[False]", "I(x > 2)[True]"]
    assert build_design("y ~ x * member", MEMBERS).terms[-1] == "x:member"
    recipe = Recipe.from_json(design.recipe.to_json())
    for member in ([True, False], [1, 0]):
        assert recipe.apply({"x": [2, 3], "member": member}).X.tolist() == [[1, 0, 2], [1, 3, 0]]


@pytest.mark.parametrize(
    "term",
    [
        "C(arm, Treatment('placebo'))",
        "C(arm, Treatment(reference='placebo'))",
        "C(arm, Treatment(1))",
        "C(arm, Treatment(-1))",
        "C(arm, Treatment, levels=['placebo', 'drug'])",
        "C(arm, contr.treatment(2, base=2))",
        "C(arm, contr.treatment('placebo'))",
        "C(arm, base=2)",
        "C(arm, contr.SAS)",
        "C(arm, c('placebo', 'drug'))",
        "T(arm, 'placebo')",
        "relevel(factor(arm), ref='placebo')",
        "relevel(as.factor(arm), 'placebo')",
    ],
)
def test_a_reference_level_is_spelt_in_many_ways(term):
    table = {"y": [6, 7, 8, 1, 2, 3], "arm": ["drug"] * 3 + ["placebo"] * 3}
    assert coefficients(f"y ~ {term}", table) == pytest.approx({"Intercept": 2, "arm[drug]": 5})


@pytest.mark.parametrize(
    ("terms", "theirs"),
    [
        (["C(site, Sum)", "S(site)", "C(site, contr.sum(6))", "C(site, sum)"], "contr.sum"),
        (["C(site, Helmert)", "C(site, 'contr.helmert')"], "contr.helmert"),
        (["C(site, Diff())", "C(site, contrast=contr.sdif)"], "contr.diff"),
        (["C(site, Poly)", "C(site, contr.poly)"], "contr.poly"),
        (["C(site, Poly([1, 2, 4, 5, 7, 9]))"], "contr.poly(scores=[1, 2, 4, 5, 7, 9])"),
    ],
)
def test_contrasts_are_those_of_formulaic(terms, theirs):
    expected = np.asarray(formulaic.model_matrix(f"C(site, {theirs})", SITES))
    for term in terms:
        design = build_design(f"y ~ {term}", SITES)
        np.testing.assert_allclose(design.X, expected, atol=1e-12)
        again = Recipe.from_json(design.recipe.to_json()).apply(SITES[-1:])
        np.testing.assert_allclose(again.X, expected[-1:], atol=1e-12)


def test_sum_contrasts_are_departures_from_the_mean_of_the_means():
    found = coefficients("y ~ C(site, Sum('a'))", SITES)
    expected = {f"site[S.{site}]": 2**k - 10.5 for k, site in enumerate("bcdef", 1)}
    assert found == pytest.approx({"Intercept": 10.5, **expected})


def test_nested_sites_are_measured_from_the_first_of_their_region():
    assert coefficients("y ~ region / site", SITES) == pytest.approx(
        {
            "Intercept": 1,
            "region[south]": 7,
            "region[north]:site[b]": 1,
            "region[north]:site[c]": 3,
            "region[south]:site[e]": 8,
            "region[south]:site[f]": 24,
        }
    )


@pytest.mark.parametrize(
    "right",
    [
        "a * b",
        "a / b / c",
        "a:b",
        "0 + a:b",
        "a + a:b:c",
        "a * b * c",
        "C(a, Sum) * C(b, Poly)",
        "x * a * b",
        "poly(x, 2):a:b",
    ],
)
@pytest.mark.parametrize("empty", [[], ["pu"], ["pv", "ru"], ["rw"]])
def test_empty_cells_leave_independent_columns_with_the_same_span(right, empty):
    rng = np.random.default_rng(0)
    levels = {"a": "pqr", "b": "uvw", "c": "mn"}
    table = pd.DataFrame({name: rng.choice(list(own), 200) for name, own in levels.items()})
    table = table.assign(x=rng.normal(size=200), y=0)[~(table["a"] + table["b"]).isin(empty)]
    ours = build_design(f"y ~ {right}", table).X
    theirs = np.asarray(formulaic.model_matrix(right, table))
    rank = np.linalg.matrix_rank
    assert ours.shape[1] == rank(ours) == rank(theirs) == rank(np.hstack([ours, theirs]))


def test_a_cell_that_never_occurred_is_refused_in_new_rows():
    design = build_design("y ~ region / site", SITES)
    recipe = Recipe.from_json(design.recipe.to_json())
    np.testing.assert_array_equal(recipe.apply(SITES[-3:]).X, design.X[-3:])
    with pytest.raises(DataError, match="region is 'north' and site is 'd', but no fitted row"):
        recipe.apply({"region": "north", "site": "d"})


def test_a_row_of_zero_weight_fills_no_cell():
    table = pd.concat([SITES.assign(n=1), SITES[:1].assign(site="f", n=0)])
    fit = sp.estimate(sp.Regression("y ~ region / site", table, frequency_weights="n"))
    assert fit.predict(SITES[::4])["estimate"].tolist() == pytest.approx([1, 2, 4, 8, 16, 32])


def test_partitions_find_every_cell():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.choice(list("pqr"), 400), "b": rng.choice(list("uv"), 400)})
    table = table.assign(y=rng.normal(size=400)).sort_values(["a", "b"], ignore_index=True)
    for rows in (table, table[table["a"] + table["b"] != "qv"]):
        whole, parted = (
            sp.estimate(sp.Regression("y ~ a * b", data)).table["estimate"]
            for data in (rows, dd.from_pandas(rows, npartitions=2))
        )
        pd.testing.assert_series_equal(parted, whole)


def test_labels_that_spell_one_number_stay_apart():
    labels = ["1.1", "1.10", "007", "7"]
    table = {"g": labels * 2, "y": [1, 2, 3, 4, 1.2, 2.2, 3.2, 4.2]}
    means = sp.estimate(sp.Regression("y ~ C(g)", table))
    assert means.predict({"g": labels})["estimate"].tolist() == pytest.approx([1.1, 2.1, 3.1, 4.1])
    with pytest.raises(DataError, match=r"1\.1 could be any of the labels '1\.1', '1\.10'"):
        means.predict({"g": [1.10]})
    with pytest.raises(ModelError, match=r'For the label, write "1\.10"'):
        build_design("y ~ I(g == 1.10)", table)
    crossed = build_design("y ~ (1 | y:g)", table).recipe
    with pytest.raises(DataError, match="7 could be any of the labels '007', '7'"):
        crossed.apply({"y": 3, "g": 7})
    recipe = build_design("y ~ (1 | g)", table).recipe
    assert recipe.apply({"g": ["7", "1.10", "1.100"]}).factors[0].codes.tolist() == [3, 2, 4]
