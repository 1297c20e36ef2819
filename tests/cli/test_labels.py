"""A label keeps its identity from any file to the result, and to the rows that are predicted."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import srai_ppl as sp
from srai_ppl.cli import main

LABELS = ["1.1", "1.10", "007", "7", "1000", "1e3"]
MEANS = 10.0 * np.arange(6)
TABLE = pd.DataFrame(
    {"g": np.repeat(LABELS, 4), "h": "a", "y": np.repeat(MEANS, 4) + [-0.1, 0.1] * 12}
)
WRITERS = {"csv": TABLE.to_csv, "xlsx": TABLE.to_excel, "parquet": TABLE.to_parquet}
CELL_MEANS = {f"g[{label}]": mean for label, mean in zip(LABELS, MEANS, strict=True)}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def as_json(*arguments):
        assert main([*arguments, "--json", "--traceback"]) == 0
        return json.loads(capsys.readouterr().out)

    return as_json


def column(answer, name):
    return {label: row[name] for label, row in answer["table"].items()}


def predicted(run, fit, text):
    Path("new.csv").write_text(text)
    return list(column(run("predict", fit, "new.csv", "--seed", "1"), "mean").values())


@pytest.mark.parametrize("ending", WRITERS)
def test_factors_and_clusters_keep_their_labels(run, ending):
    WRITERS[ending](path := f"t.{ending}", index=False)
    found = column(run("estimate", path, "--formula", "y ~ 0 + C(g)"), "estimate")
    assert found == pytest.approx(CELL_MEANS, abs=1e-9)
    clustered = run("estimate", path, "--formula", "y ~ 1", "--cluster", "g")
    assert column(clustered, "se")["Intercept"] == pytest.approx(MEANS.std(ddof=1) / 6**0.5)


@pytest.mark.parametrize("term", ["C(g)", "(1 | g)", "(1 | h:g)"])
def test_new_rows_meet_the_level_that_is_spelt_as_they_are(run, term):
    TABLE.to_csv("t.csv", index=False)
    run("fit", "t.csv", "--formula", f"y ~ {term}", "--seed", "1", "--out", "out")
    assert predicted(run, "out/fit.nc", "G,h\n1.10,a\n007,a\n1e3,a\n") == pytest.approx(
        [10, 20, 50], abs=0.5
    )
    assert predicted(run, "out/fit.nc", "g,h\n7,a\n") == pytest.approx([30], abs=0.5)


@pytest.mark.parametrize("term", ["C(g)", "(1 | h:g)"])
def test_a_fit_to_numbers_takes_any_spelling_of_them(run, term):
    table = TABLE.assign(g=np.repeat([1.1, 2, 7, 8, 9, 1000], 4))
    sp.save(sp.fit(sp.Regression(f"y ~ {term}", table), seed=1), "fit.nc")
    found = predicted(run, "fit.nc", "g,h\n1.10,a\n1.1,a\n007,a\n1e3,a\n")
    assert found == pytest.approx([0, 0, 20, 50], abs=0.5)


def test_the_units_of_a_template_keep_their_labels(run):
    model = sp.Conjugate([10, 90], "binomial", trials=100, groups=["1.1", "1.10"], prior="flat")
    sp.save(sp.fit(model, seed=1), "fit.nc")
    found = predicted(run, "fit.nc", "groups,trials\n1.10,102\n1.1,102\n")
    assert found == pytest.approx([91, 11], abs=0.3)


@pytest.mark.parametrize(
    ("formula", "options", "term", "value"),
    [
        ("y ~ g", [], "g", 4),
        ("y ~ C(g, ref=1)", [], "g[0.5]", -2),
        ("y ~ g", ["--levels", "g=1,0.5"], "g[0.5]", -2),
        ("y ~ I(g == 0.5)", [], "I(g == 0.5)", -2),
    ],
)
def test_numbers_stay_numbers(run, formula, options, term, value):
    Path("t.csv").write_text("g,y\n0.50,1\n0.50,3\n1.00,3\n1.00,5\n")
    answer = run("estimate", "t.csv", "--formula", formula, *options)
    assert column(answer, "estimate")[term] == pytest.approx(value)


def test_a_level_called_na_is_never_lost_in_silence(run, capsys):
    Path("t.csv").write_text("Sales\n\nCROP,y\nNA,1\nNA,3\nEU,5\nEU,7\nAS,1\n")
    command = ["estimate", "t.csv", "--formula", "y ~ 0 + crop"]
    assert main(command) == 1 and "--na ''" in capsys.readouterr().err
    assert "--na ''" in run(*command, "--missing", "drop")["warnings"][0]
    for options in (["--na", ""], ["--levels", "crop=NA,EU,AS"]):
        assert column(run(*command, *options), "estimate")["crop[NA]"] == pytest.approx(2)
    run("fit", *command[1:], "--na", "", "--prior", "flat", "--seed", "1", "--out", "out")
    assert predicted(run, "out/fit.nc", "crop\nNA\n") == pytest.approx([2], abs=0.3)
