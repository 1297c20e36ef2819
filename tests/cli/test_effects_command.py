"""`srai-ppl effects` gives the library's numbers."""

import json

import numpy as np
import pandas as pd
import pytest

import srai_ppl as sp
from srai_ppl.cli import main

FORMULA = "y ~ x * C(plot)"


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=40), "plot": ["1.1", "1.10"] * 20})
    table["y"] = rng.normal(table["x"])
    table.to_csv("table.csv", index=False)
    return table


def run(capsys, *arguments):
    assert main(["effects", *arguments, "--json", "--traceback"]) == 0
    return pd.DataFrame(json.loads(capsys.readouterr().out)["table"]).T


def test_a_table_gives_every_effect(capsys, table, tmp_path):
    found = run(capsys, "table.csv", "--formula", FORMULA, "--method", "mle", "--out", "out")
    estimate = sp.estimate(sp.Regression(FORMULA, table))
    assert found.index.tolist() == ["x", "plot: 1.10 - 1.1"]
    np.testing.assert_allclose(
        found, [sp.effects(estimate, v).table.iloc[0] for v in ("x", "plot")]
    )
    assert {"effects.csv", "x.png", "plot.png"} <= {p.name for p in (tmp_path / "out").iterdir()}


def test_a_saved_fit_gives_contrasts_and_post_stratified_means(capsys, table):
    fit = sp.fit(sp.Regression(FORMULA, table), seed=1)
    sp.save(fit, "fit.nc")
    found = run(capsys, "fit.nc", "x", "--values", "0,2", "--at", "plot=1.10")
    np.testing.assert_allclose(found, sp.effects(fit, "x", [0, 2], at={"plot": "1.10"}).table)
    cells = pd.DataFrame({"plot": ["1.1", "1.10"], "n": [1, 3]})
    cells.to_csv("cells.csv", index=False)
    found = run(capsys, "fit.nc", "--means", "--at", "x=1", "--data", "cells.csv", "--weights", "n")
    np.testing.assert_allclose(found, sp.means(fit, {"x": 1}, data=cells, weights="n").table)
