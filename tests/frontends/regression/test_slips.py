"""Habits from other packages are answered with the way to say the same here."""

import pandas as pd
import pytest

import srai_ppl as sp
from srai_ppl.cli import main

DATA = pd.DataFrame({"y": [3, 1, 4, 1, 5, 9], "x": [1, 2, 3, 4, 5, 6], "g": list("aabbcc")})
DATA["status"] = [1, 2, 2, 1, 2, 2]


@pytest.mark.parametrize(
    ("formula", "options", "remedy"),
    [
        ("Surv(y, status) ~ x", {}, "name in censored"),
        ("y | cens(status) ~ x", {}, "name in censored"),
        ("y | se(x) ~ 1", {}, "standard errors in sigma"),
        ("y ~ x + strata(g)", {}, "alpha ~ g"),
        ("y ~ te(x, status)", {}, r"s\(x\) \+ s\(z\)"),
        ("y ~ x | g", {"family": "zero_inflated_poisson"}, "p_zero ~ z"),
        ("y ~ x", {"censored": "status"}, "== 1 if 1 marks"),
        ("y ~ x", {"sigma": DATA["x"]}, "data.assign"),
        ("y ~ x", {"family": "Poisson"}, "nearest is 'poisson'"),
        ("y ~ x", {"family": "negbinomial"}, "nearest is 'negative_binomial'"),
        ("y ~ x", {"family": "normal"}, "nearest is 'gaussian'"),
        ("y ~ x", {"family": DATA}, "go in one list"),
    ],
)
def test_a_slip_in_the_declaration_gets_its_remedy(formula, options, remedy):
    with pytest.raises((sp.ModelError, sp.DataError), match=remedy):
        sp.Regression(formula, DATA, **options)


def test_new_rows_without_their_group_are_told_of_the_other_choices():
    estimate = sp.estimate(sp.Regression("y ~ x + (1 | g)", DATA))
    with pytest.raises(sp.DataError, match=r"no column 'g'.*group_effects='zero'"):
        estimate.predict({"x": [1]})


def test_rival_models_are_sent_to_cross_validate():
    line, flat = sp.Regression("y ~ x", DATA), sp.Regression("y ~ 1", DATA)
    with pytest.raises(sp.ModelError, match="cross_validate"):
        sp.compare({"line": line, "flat": flat})
    with pytest.raises(sp.ModelError, match="by name"):
        sp.cross_validate(line, flat)


def test_the_command_line_gives_the_same_remedy(tmp_path, capsys):
    DATA.to_csv(table := tmp_path / "counts.csv")
    assert main(["estimate", str(table), "--formula", "y ~ x | g", "--family", "hurdle_poisson"])
    assert "p_zero ~ z" in capsys.readouterr().err
