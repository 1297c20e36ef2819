import json
from argparse import Namespace

import numpy as np
import pandas as pd
import pytest

import srai_ppl as sp
from srai_ppl.cli import main
from srai_ppl.cli.inputs import rival_formulas


@pytest.mark.parametrize(
    ("formulas", "models"),
    [
        (["y ~ x", "sigma ~ x"], [["y ~ x", "sigma ~ x"]]),
        (["y ~ x", "log(y) ~ z", "sigma ~ x"], [["y ~ x"], ["log(y) ~ z", "sigma ~ x"]]),
        (["sigma ~ x", "y ~ x", "y ~ z"], [["y ~ x", "sigma ~ x"], ["y ~ z", "sigma ~ x"]]),
    ],
)
def test_a_parameters_formula_joins_the_model_before_it_or_else_all(formulas, models):
    assert rival_formulas(Namespace(formula=formulas, family=None)) == models


def test_rivals_are_ranked_on_their_common_rows(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    x, z, noise = np.random.default_rng(0).normal(size=(3, 40))
    data = pd.DataFrame({"x": x, "z": z, "y": 2 * x + noise, "g": np.arange(40) % 20})
    data.loc[3, "z"] = np.nan
    data.to_csv("data.csv", index=False)
    words = ["data.csv", "--formula", "y ~ z", "--formula", "y ~ x", "--missing", "drop"]
    assert main(["fit", *words, "--by", "g", "--seed", "1", "--json"]) == 0
    answer, rows = json.loads(capsys.readouterr().out), data.dropna()
    expected = sp.cross_validate(sp.Regression("y ~ x", rows), rows.g, seed=1).table["elpd"].item()
    assert list(answer["table"]) == ["y ~ x", "y ~ z"] and answer["best"] == "y ~ x"
    assert answer["table"]["y ~ x"]["elpd"] == pytest.approx(expected, abs=0.5)
    assert "Rival models" in (tmp_path / "srai-ppl-output/report.html").read_text(encoding="utf-8")
    assert main(["estimate", *words]) == 1
    assert "The command fit ranks rival models" in capsys.readouterr().err
