import unicodedata

import pandas as pd
import pytest

from srai_ppl.data.design import build_design
from srai_ppl.data.tables import TableOptions, read_table
from srai_ppl.data.values import as_labels
from srai_ppl.errors import DataError

CLEAN = "größe,n,site name\n1.5,1200,Zürich\n-0.1,3,None\n2.25,4,Bern\n"
EXPECTED = {"größe": [1.5, -0.1, 2.25], "n": [1200, 3, 4], "site name": ["Zürich", "None", "Bern"]}
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def read(tmp_path, content, labels=None, **options):
    path = tmp_path / "table.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(path, TableOptions(**options), ["größe", "n"], labels)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",\n"),
        "\n" + CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace("\n", "\n,\n"),
        unicodedata.normalize("NFD", CLEAN),
        pd.DataFrame(EXPECTED).to_csv(),
        "Results, 2024\n\n" + CLEAN,
        "Results,,\n" + CLEAN,
        "Size; by site | n\nYear,2024\n" + CLEAN.replace(",", "\t"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        '\ufeff"SEP=^"\r\nResults\n' + CLEAN.replace(",", "^"),
        CLEAN.replace("größe,n,", "Größe,N,"),
    ],
)
def test_harmless_differences_change_nothing(tmp_path, content):
    assert read(tmp_path, content).to_dict("list") == EXPECTED


@pytest.mark.parametrize(
    ("content", "advice", "options"),
    [
        (EUROPEAN, "--decimal ,", {"decimal": ","}),
        (EUROPEAN.replace("1200", "1.200"), "--thousands .", {"thousands": "."}),
        (CLEAN.replace(",", ";").replace("1200", "1,200"), "--thousands ,", {"thousands": ","}),
        (CLEAN.encode("cp1252"), "--encoding cp1252", {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), "--encoding utf-16", {"encoding": "utf-16"}),
        ("1,2,a\n" + CLEAN, "looks like data.*--skip-rows 1", {"skip_rows": 1}),
        (CLEAN + "3.65,1207,Total\n", "--skip-footer 1", {"skip_footer": 1}),
        (CLEAN + "3.65,1207,Total\n\nSource,,\n", "line 5.*--skip-footer 3", {"skip_footer": 3}),
        (CLEAN + "1.22,402,Average\n", "--skip-footer 1", {"skip_footer": 1}),
        (pd.DataFrame(EXPECTED).to_csv() + "Total,4,1207,\n", "footer 1", {"skip_footer": 1}),
        (CLEAN + "\nSource: a survey\n\n", "--skip-footer 1", {"skip_footer": 1}),
    ],
)
def test_the_advice_mends_the_file(tmp_path, content, advice, options):
    with pytest.raises(DataError, match=advice):
        read(tmp_path, content)
    assert read(tmp_path, content, **options).to_dict("list") == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("y\n1,5\n2,5\n", "1,5.*--decimal"),
        ("x,y\n1,2\n3,4,5\n", "line 3"),
        ("x,y,z\n1,2\n3,4,5\n", "line 2"),
        ("x;y\n1.200;3\n950;4\n", "--thousands"),
        ("mass, kg;n\n1,5;2\n", "--decimal"),
        ("mass, kg;n\n1,5;2;3\n4\n", "--separator"),
        ('x,y\n1,"a\n2,b\n', "quotes"),
        ('x,y\n"a,1\nb,2\n"c,3\nd,4\n', "lines 2 to 4.*quotes"),
        ("id,y\na,1\nb,2\nc,4\nd,3\ne,5.5\nSumme,15.5\n", "line 7.*y is the sum"),
        ("x,y\n", "no rows"),
        ("", "no rows"),
    ],
)
def test_what_could_be_misread_is_refused(tmp_path, content, message):
    with pytest.raises(DataError, match=message):
        read(tmp_path, content)


def test_a_total_is_still_found_above_a_skipped_note(tmp_path):
    with pytest.raises(DataError, match="--skip-footer 2"):
        read(tmp_path, CLEAN + "3.65,1207,Total\nSource: a survey\n", skip_footer=1)


@pytest.mark.parametrize(
    "content",
    ["g,x\npoor,1\ngood,1\naverage,1\n", "x\n1\n2\n3\n6\n", "x\n1\n-2\n3\n-4\n3\n1\n"],
)
def test_a_coincidence_is_not_taken_for_a_total(tmp_path, content):
    assert len(read(tmp_path, content)) == content.count("\n") - 1


def test_a_cell_may_span_lines_or_hold_no_break_spaces(tmp_path):
    table = read(tmp_path, 'x,g\n1,"a,\nb\n"\n"",""\n2,New\xa0York\n')
    assert table.to_dict("list") == {"x": [1, 2], "g": ["a,\nb", "New York"]}


def test_a_gap_in_a_lone_column_keeps_its_row(tmp_path):
    assert read(tmp_path, 'x\n1\nNA\n\n""\n3\n')["x"].isna().tolist() == [False, True, False]


def test_a_spreadsheets_own_fractions_are_not_taken_for_grouping(tmp_path):
    pd.DataFrame({"x": [1.234, 2], "n": ["1.200", "3"]}).to_excel(tmp_path / "a.xlsx", index=False)
    table = read_table(tmp_path / "a.xlsx", TableOptions(thousands="."))
    assert table.to_dict("list") == {"x": [1.234, 2], "n": [1200, 3]}


def test_a_decimal_point_is_not_taken_for_grouping(tmp_path):
    assert read(tmp_path, "x;y\n1.5;1\n", thousands=".")["x"].tolist() == ["1.5"]


def test_every_digit_survives(tmp_path):
    for separator in ",;":
        table = read(
            tmp_path, f"x,id\n,\n0.30000000000000004,{2**60 + 1}\n,\n".replace(",", separator)
        )
        assert table.to_dict("list") == {"x": [0.1 + 0.2], "id": [2**60 + 1]}


def test_marks_for_gaps_can_be_replaced(tmp_path):
    table = read(tmp_path, "country,x\nNA,?\nZA,2\n", na=("?",))
    assert table["country"].tolist() == ["NA", "ZA"] and table["x"].isna().tolist() == [True, False]


def test_parquet_keeps_its_index_and_its_order_of_levels(tmp_path):
    table = pd.DataFrame(EXPECTED).astype({"n": pd.CategoricalDtype([4, 3, 1200])})
    table["site name"] = pd.Categorical(table["site name"], ["None", "Zürich", "Bern"])
    table.set_index("größe").to_parquet(tmp_path / "table.parquet")
    found = read_table(tmp_path / "table.parquet")
    assert found.to_dict("list") == EXPECTED
    assert found["site name"].cat.categories[0] == "None"
    with pytest.raises(DataError, match="Leave out --na"):
        read_table(tmp_path / "table.parquet", TableOptions(na=("3",)))


def test_a_spreadsheet_needs_its_sheet_and_may_have_a_title(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"notes": ["none"]}).to_excel(book, sheet_name="About", index=False)
        pd.DataFrame(EXPECTED).to_excel(
            book, sheet_name="Data", index=False, startrow=3, startcol=2
        )
        book.sheets["Data"]["A2"] = "A title"
    with pytest.raises(DataError, match=r"'About', 'Data'.*--sheet"):
        read_table(path)
    assert read_table(path, TableOptions(sheet="Data"), ["n"]).to_dict("list") == EXPECTED
    assert read_table(path, TableOptions(sheet="Data", skip_rows=3)).to_dict("list") == EXPECTED


@pytest.mark.parametrize("name", ["table.xlsx", "table.parquet"])
def test_a_damaged_file_is_a_clear_error(tmp_path, name):
    (tmp_path / name).write_text(CLEAN, encoding="utf-8")
    with pytest.raises(DataError, match="not a whole"):
        read_table(tmp_path / name)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("mass, kg;n\n1.5;2\n2;3\n", {"mass, kg": [1.5, 2], "n": [2, 3]}),
        ("a;b,n\nO'Neil,2\n'x',3\n", {"a;b": ["O'Neil", "'x'"], "n": [2, 3]}),
        ("g,n\na;b;c;d,2\na;b;c;d,3\n", {"g": ["a;b;c;d"] * 2, "n": [2, 3]}),
        ('"body\nmass";n\n1;2\n', {"body\nmass": [1], "n": [2]}),
        ("N\n\nx,n\n1,2\n", {"x": [1], "n": [2]}),
        (",g,n\n0,n,2\n", {"g": ["n"], "n": [2]}),
        ("n\nSmith, J\n", {"n": ["Smith, J"]}),
    ],
)
def test_a_separator_or_a_name_inside_a_cell_does_not_mislead(tmp_path, content, expected):
    assert read(tmp_path, content).to_dict("list") == expected


@pytest.mark.parametrize(
    ("cells", "known", "levels"),
    [
        ("1.10 1.1 10 2", [], ["1.1", "1.10", "2", "10"]),
        ("7 007", [], ["007", "7"]),
        ("1e3 1000", [], ["1000", "1e3"]),
        ("1 1.0", [], ["1", "1.0"]),
        (f"{10**25} {10**25 + 1}", [], [str(10**25), str(10**25 + 1)]),
        ("10 9", [], [9, 10]),
        ("0.50 1.00", [1.0], [0.5, 1]),
        ("7", ["007", "7"], ["7"]),
        ("1 0.5", ["0.5", "1.0"], ["0.5", "1.0"]),
        ("NA ZA", ["NA"], ["NA", "ZA"]),
    ],
)
def test_labels_keep_their_spelling_and_their_order_of_size(tmp_path, cells, known, levels):
    table = read(tmp_path, "g\n" + cells.replace(" ", "\n"), {"g": known})
    assert as_labels(table["g"], "g")[1] == levels


def test_a_column_is_renamed_only_if_nothing_else_could_be_meant(tmp_path):
    assert list(read(tmp_path, "N,n,GRÖßE,Größe\n1,2,3,4\n")) == ["N", "n", "GRÖßE", "Größe"]


def test_a_level_called_na_can_stand_beside_gaps_among_numbers(tmp_path):
    table = read(tmp_path, "g,x,z\nNA,NA,-9.0\nZA,2,1.5\n", na=["-9"])
    assert table["g"].tolist() == ["NA", "ZA"]
    assert table[["x", "z"]].isna().to_numpy().tolist() == [[True, True], [False, False]]


def test_a_workbooks_dates_stay_dates_and_meet_their_labels(tmp_path):
    days = pd.to_datetime(["2024-01-31", None])
    pd.DataFrame({"day": days, "n": [1, 2]}).to_excel(path := tmp_path / "a.xlsx", index=False)
    assert read_table(path)["day"].tolist() == days.tolist()
    for level in ("2024-01-31", "2024-01-31 00:00:00"):
        assert read_table(path, labels={"day": [level]})["day"][0] == level


def test_a_table_in_memory_may_differ_in_case_too():
    design = build_design("y ~ crop + .", {"Y": [1, 2, 4], "CROP": [3, 5, 6], "z": [0, 1, 0]})
    assert design.terms == ["Intercept", "crop", "z"]
    assert design.recipe.apply({"Crop": [7], "Z": [1]}).X.tolist() == [[1, 7, 1]]
