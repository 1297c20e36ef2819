import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import srai_ppl as sp
from srai_ppl.cli import main

LINE = ["line.csv", "--formula", "y ~ x"]
COIN = """import srai_ppl as sp
print("loading")
model = sp.Conjugate(2, "binomial", trials=11, prior="flat")
"""


@pytest.fixture(autouse=True)
def line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    x = np.arange(30.0)
    table = pd.DataFrame({"x": x, "y": 1 + 2 * x + np.random.default_rng(0).normal(size=30)})
    table.to_csv("line.csv", index=False)
    return table


@pytest.fixture
def run(capsys):
    def as_json(*arguments):
        assert main([*arguments, "--json", "--traceback"]) == 0
        return json.loads(capsys.readouterr().out)

    return as_json


@pytest.fixture
def fail(capsys):
    def message(*arguments):
        assert main(arguments) == 1
        printed = capsys.readouterr()
        assert printed.out == "" and printed.err.count("\n") == 1
        return printed.err

    return message


def test_help_imports_nothing_heavy():
    script = "import sys, srai_ppl.cli as c; c.build_parser().format_help(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "srai_ppl.cli" in modules and not {"numpy", "pandas", "rich"} & set(modules)


def test_a_saved_fit_predicts_as_least_squares_does(run, line):
    answer = run("fit", *LINE, "--prior", "flat", "--seed", "1")
    exact, slope = stats.linregress(line["x"], line["y"]), answer["table"]["beta[x]"]
    assert abs(slope["mean"] - exact.slope) < 4 * slope["mcse_mean"]
    assert "<html" in Path("srai-ppl-output/report.html").read_text(encoding="utf-8")

    Path("new.csv").write_text("x\n40\n0\n")
    rows = run("predict", "srai-ppl-output/fit.nc", "new.csv", "--seed", "1", "--out", "new")[
        "table"
    ]
    for row, x in zip(rows.values(), [40, 0], strict=True):
        assert abs(row["mean"] - exact.intercept - exact.slope * x) < 4 * row["sd"] / 4000**0.5
        assert row["lower"] < row["mean_lower"] < row["mean_upper"] < row["upper"]
    assert pd.read_csv("new/predictions.csv")["mean"][0] == pytest.approx(rows["1"]["mean"])


def test_a_model_file_is_compared_and_its_prints_stay_out_of_the_json(run):
    Path("coin.py").write_text(COIN)
    answer = run("compare", "coin.py", "--methods", "exact,laplace", "--seed", "1", "--out", "a/b")
    assert answer["table"]["exact"]["verdict"] == "agrees"
    assert {Path(name).name for name in answer["files"]} == {
        "exact.nc",
        "laplace.nc",
        "report.html",
    }
    p = sp.summary(sp.load("a/b/exact.nc")).loc["p"]
    assert abs(p["mean"] - 3 / 13) < 4 * p["mcse_mean"]


def test_the_demo_prints_its_verdicts(capsys):
    arguments = ["demo", "--methods", "gibbs,laplace", "--reference", "gibbs", "--seed", "1"]
    assert main(arguments) == 0
    printed = capsys.readouterr().out
    assert all(word in printed for word in ("HalfCauchy", "agrees", "differs", "report.html"))


def test_estimate_reads_a_european_file(run, line):
    table = line.rename(columns={"x": "größe (m)"})
    table.to_csv("eu.csv", sep=";", decimal=",", encoding="cp1252", index=False)
    options = ["--formula", "y ~ `größe (m)`", "--decimal", ",", "--encoding", "cp1252"]
    slope = run("estimate", "eu.csv", *options)["table"]["größe (m)"]
    exact = stats.linregress(line["x"], line["y"])
    assert [slope["estimate"], slope["se"]] == pytest.approx([exact.slope, exact.stderr])
    assert not Path("srai-ppl-output").exists()


def test_levels_give_an_ordinal_response_its_order(run, fail):
    y = np.repeat(["low", "mid", "high"] * 2, [4, 3, 1, 1, 3, 4])
    pd.DataFrame({"y": y, "x": np.repeat([0, 1], 8)}).to_csv("line.csv")
    command = ["estimate", *LINE, "--family", "ordinal"]
    assert "--levels low,mid,high" in fail(*command)
    assert "each level of y once" in fail(*command, "--levels", "low,high")
    assert "no column 'xx'" in fail(*command, "--levels", "xx=1,0")
    table = run(*command, "--levels", "low,mid,high")["table"]
    assert table["x"]["estimate"] == pytest.approx(np.log(7))
    table = run(*command, "--levels", "low,mid,high", "--levels", "x=1,0")["table"]
    assert table["x[0]"]["estimate"] == pytest.approx(-np.log(7))


def test_a_typical_group_is_predicted_without_a_group_column(run, line):
    data = line.assign(g=np.arange(len(line)) % 5)
    fit = sp.fit(sp.Regression("y ~ x + (1 | g)", data), seed=1)
    sp.save(fit, "fit.nc")
    Path("new.csv").write_text("x\n0\n")
    row = run("predict", "fit.nc", "new.csv", "--group-effects", "zero")["table"]["1"]
    assert row["mean"] == pytest.approx(fit["posterior"]["beta"].values[..., 0].mean())


def test_an_ordinal_prediction_gives_each_levels_probability(run):
    pd.DataFrame({"y": np.repeat(["low", "mid", "high"], [600, 300, 100])}).to_csv("y.csv")
    model = ["y.csv", "--formula", "y ~ 1", "--family", "ordinal", "--levels", "low,mid,high"]
    run("fit", *model, "--seed", "1")
    row = run("predict", "srai-ppl-output/fit.nc", "line.csv")["table"]["30"]
    assert row == pytest.approx({"low": 0.6, "mid": 0.3, "high": 0.1}, abs=0.01)


def test_a_long_table_is_predicted_in_parts_under_its_own_row_numbers(run, fail, line, monkeypatch):
    fit = sp.fit(sp.Regression("y ~ x", line), seed=1)
    sp.save(fit, "fit.nc")
    command = ["predict", "fit.nc", "line.csv", "--seed", "1"]
    whole = pd.DataFrame(run(*command)["table"]).T
    monkeypatch.setattr("srai_ppl.cli.predictions.PART_VALUES", 7 * 4000)
    parts = pd.DataFrame(run(*command)["table"]).T
    expected = ["mean", "mean_lower", "mean_upper"]
    pd.testing.assert_frame_equal(parts[expected], whole[expected], rtol=1e-12)
    np.testing.assert_allclose(parts["sd"], whole["sd"], rtol=5 / 4000**0.5)
    line.assign(x=line["x"].mask(line.index == 24)).to_csv("line.csv")
    assert "x is missing in row 25" in fail(*command)


def test_a_multinomial_prediction_names_its_rows_and_categories(run):
    sp.save(sp.fit(sp.Conjugate({"a": 29, "b": 9}, "multinomial", prior="flat"), seed=1), "fit.nc")
    Path("new.csv").write_text("trials\n4\n8\n")
    table = run("predict", "fit.nc", "new.csv")["table"]
    means = {label: row["mean"] for label, row in table.items()}
    assert means == pytest.approx({"1[a]": 3, "1[b]": 1, "2[a]": 6, "2[b]": 2}, abs=0.05)


def test_a_stray_word_is_named_before_the_numbers_around_it(fail):
    Path("line.csv").write_text("x;y\n1;1,5\n2;?\n3;2,5\n")
    message = fail("estimate", *LINE, "--decimal", ",")
    assert "but row 2 is '?' (" in message and "--na" in message


def test_bootstrap_takes_a_column_or_a_model(run, line):
    (mean,) = run("bootstrap", "line.csv", "--column", "y", "--seed", "1")["table"].values()
    assert mean["estimate"] == pytest.approx(line["y"].mean())
    assert mean["se"] == pytest.approx(line["y"].std(ddof=0) / 30**0.5, rel=4 / (2 * 9999) ** 0.5)
    slope = run("bootstrap", *LINE, "--resamples", "999", "--seed", "1")["table"]["beta[x]"]
    assert slope["estimate"] == pytest.approx(stats.linregress(line["x"], line["y"]).slope)


@pytest.mark.parametrize("what", [["--column", "y"], ["--formula", "y ~ 1"]])
def test_dropped_rows_are_counted(run, fail, line, what):
    line.assign(y=line["y"].mask(line["x"] < 2)).to_csv("line.csv")
    assert "y is missing in rows 1, 2" in fail("bootstrap", "line.csv", *what)
    answer = run("bootstrap", "line.csv", *what, "--missing", "drop", "--seed", "1")
    assert answer["warnings"] == ["Rows dropped for missing values: 2."]
    assert next(iter(answer["table"].values()))["estimate"] == pytest.approx(line["y"][2:].mean())


def test_priors_are_read_by_variable_and_by_term(run):
    priors = ["beta[x]=Normal(mu=-3, sigma=1e-6)", "sigma ~ HalfNormal(sigma=50)"]
    answer = run("fit", *LINE, "--seed", "1", *(f"--prior={prior}" for prior in priors))
    assert answer["table"]["beta[x]"]["mean"] == pytest.approx(-3, abs=1e-5)


def test_a_warning_is_one_plain_line(capsys):
    Path("g.csv").write_text("y,g\n1,oak\n2,Oak\n4,oak\n3,Oak\n")
    assert main(["estimate", "g.csv", "--formula", "y ~ g", "--json"]) == 0
    printed = capsys.readouterr()
    (warning,) = json.loads(printed.out)["warnings"]
    assert printed.err == f"warning: {warning}\n" and "'Oak' and 'oak'" in warning


def test_only_files_of_an_earlier_run_are_replaced(run, fail):
    command = ["estimate", *LINE, "--out", "."]
    assert run(*command) == run(*command)
    Path("estimate.nc").write_text("mine")
    assert "another --out" in fail(*command)
    assert Path("estimate.nc").read_text() == "mine"
    assert "must name a folder" in fail("fit", *LINE, "--out", "line.csv")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.csv"], "absent.csv: No such file"),
        (["absent.py"], "absent.py: No such file"),
        (["line.csv"], "needs a model, such as --formula"),
        (["line.csv", "--formula", "y ~ z"], "no column 'z'"),
        (["line.csv", "--formula", "y ~ open('made', 'w')"], "cannot call open"),
        ([*LINE, "--family", "poison"], "'poisson'"),
        ([*LINE, "--prior", "beta=Normal(mu=open('made', 'w'))"], "with keywords"),
        ([*LINE, "--prob", "95"], "between 0 and 1"),
        (["model.py", "--family", "poisson"], "Leave out --family"),
    ],
)
def test_a_mistake_gives_one_line_and_no_files(fail, arguments, message):
    assert message in fail("fit", *arguments)
    assert [path.name for path in Path().iterdir()] == ["line.csv"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1\nmodel = 1 / 0\n", "model.py, line 2: ZeroDivisionError"),
        ("model = (\n", "SyntaxError"),
        ("raise SystemExit(0)\n", "SystemExit"),
        ("fit = 1\n", "must define `model`"),
    ],
)
def test_an_error_in_a_model_file_is_located(fail, source, message):
    Path("model.py").write_text(source)
    assert message in fail("fit", "model.py")


def test_advice_names_the_options_of_whoever_declared_the_model(fail):
    Path("t.csv").write_text("y\nno\nyes\n")
    assert "--family bernoulli" in fail("fit", "t.csv", "--formula", "y ~ 1")
    source = "import srai_ppl as sp\nsp.Regression('y ~ 1', {'y': ['no', 'yes']})"
    Path("model.py").write_text(source)
    assert "family='bernoulli'" in fail("fit", "model.py")
    with pytest.raises(sp.DataError, match="family='bernoulli'"):
        sp.Regression("y ~ 1", {"y": ["no", "yes"]})


def test_an_interrupt_exits_quietly(capsys):
    Path("model.py").write_text("raise KeyboardInterrupt\n")
    assert main(["fit", "model.py"]) == 130
    assert capsys.readouterr() == ("", "")


def test_every_column_and_quantile_that_is_given_counts(run, fail, line):
    columns = ["line.csv", "--column", "x", "--column", "y"]
    answer = run("bootstrap", *columns, "--statistic", "correlation", "--resamples", "99")
    assert answer["table"]["correlation"]["estimate"] == pytest.approx(line["x"].corr(line["y"]))
    assert "takes one column" in fail("bootstrap", *columns)
    assert {"x[0.25]", "x[0.5]"} < set(run("estimate", *LINE, "--quantile", "0.25,0.5")["table"])


def test_a_misspelt_method_or_a_file_without_a_posterior_is_an_error(run, fail):
    assert "'gibs'" in fail("compare", *LINE, "--methods", "laplace,gibs")
    assert "'gibs'" in fail("compare", *LINE, "--reference", "gibs")
    run("estimate", *LINE, "--out", "out")
    assert "holds no posterior" in fail("predict", "out/estimate.nc", "line.csv")


def test_json_carries_what_is_printed_and_advice_names_options(run, line, capsys):
    line.assign(k=[0, 1, 30] * 10, won=["yes", "no"] * 15).to_csv("line.csv", index=False)
    counts = ["line.csv", "--formula", "k ~ x", "--family", "poisson"]
    assert main(["estimate", *counts]) == 0
    printed, answer = capsys.readouterr().out.splitlines(), run("estimate", *counts)
    assert answer["notes"] == [printed[0], *printed[5:]] and answer["warnings"] == printed[-1:]
    assert "--cov HC3" in printed[-1] and "--family negative_binomial" in printed[-1]

    compared = run("compare", *counts, "--methods", "laplace,mle", "--reference", "laplace")
    assert printed[-1] in compared["warnings"] and compared["intervals"][0]["sd"] > 0
    binary = ["line.csv", "--formula", "won ~ x", "--family", "bernoulli"]
    assert run("estimate", *binary)["success"] == "yes"
    assert run("bootstrap", *binary, "--resamples", "20")["success"] == "yes"


def test_columns_may_be_listed_with_commas_or_hold_one(run, line):
    line.assign(**{"a,b": 7.0 + line["x"]}).to_csv("line.csv", index=False)
    command = ["bootstrap", "line.csv", "--resamples", "99", "--column"]
    pair = run(*command, "x, y", "--statistic", "correlation")["table"]["correlation"]
    assert pair["estimate"] == pytest.approx(line["x"].corr(line["y"]))
    assert run(*command, "a,b")["table"]["mean"]["estimate"] == 21.5


def test_a_table_in_the_fits_place_is_not_called_damaged(fail):
    assert "The fit comes first" in fail("predict", "line.csv", "fit.nc")
    assert "line.csv is not a netCDF" in fail("predict", "line.csv", "line.csv")


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("Distance (mm) ~ x", [], "backticks: `Distance (mm)`"),
        ("y ~ dose-x", [], "backticks: `dose-x`"),
        ("y ~ dose-x", ["--levels", "1,2"], "backticks: `dose-x`"),
        ("`Distance (mm)` ~ z", [], "error: The data have no column 'z'"),
        ("cbind(x) ~ 1", ["--family", "binomial"], "is no binomial response"),
    ],
)
def test_a_formula_from_habit_is_told_its_remedy(fail, line, formula, options, message):
    line.assign(**{"Distance (mm)": 1, "dose-x": 2}).to_csv("line.csv", index=False)
    assert message in fail("estimate", "line.csv", "--formula", formula, *options)
