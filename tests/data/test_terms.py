import numpy as np
import pytest

import srai_ppl as sp
from srai_ppl.data.design import build_design, find_columns, parameter_key

TABLE = {"y": range(6), "x": [1, 2, 4, 3, 7, 5], "z": [2, 1, 5, 4, 4, 9]}
TABLE |= {"g": ["(0, 1]", "(1, 2]", "a:b"] * 2}
DESIGN = build_design("y ~ x * z + x * C(g) + I(x^2) + poly(z, 2)", TABLE)


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("z:x", ["x:z"]),
        ("x", ["x"]),
        ("g", ["g[(1, 2]]", "g[a:b]"]),
        ("C(g) : x", ["x:g[(1, 2]]", "x:g[a:b]"]),
        ("g[a:b]:x", ["x:g[a:b]"]),
        ("I(x ** 2)", ["I(x^2)"]),
        ("poly(z,2)", ["poly(z, 2)[1]", "poly(z, 2)[2]"]),
        ("g[b:a]", []),
        ("z:g", []),
    ],
)
def test_a_name_finds_its_columns(name, labels):
    assert [DESIGN.terms[place] for place in find_columns(name, DESIGN.terms)] == labels


def test_terms_share_out_the_columns():
    assert [k for term in DESIGN.term_columns for k in term.columns] == list(range(11))
    last = DESIGN.term_columns[-1]
    assert (last.name, last.variables, last.categorical) == ("x:g", {"g", "x"}, {"g"})


def test_a_parameter_has_one_key():
    assert parameter_key("beta[z:g[b]]") == parameter_key("beta[g[b]:z]")
    assert parameter_key("b:a_corr[Intercept,z:x]") == parameter_key("a:b_corr[Intercept, x:z]")
    assert parameter_key("a:b_effect[1:2, x]") != parameter_key("a:b_effect[2:1, x]")
    assert parameter_key("theta[1:2]") != parameter_key("theta[2:1]")


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    numbers = {name: rng.normal(size=48) for name in "yxzw"}
    return numbers | {"a": list("pqr") * 16, "b": list("uuvv") * 12}


def test_a_summary_finds_a_term_by_any_name(table):
    fit = sp.fit(sp.Regression("y ~ x * z + a + (1 | a:b)", table), seed=1)
    shown = sp.summary(fit, ["beta[z:x]", "beta[a]", "b:a_sd"]).index
    assert list(shown) == ["beta[x:z]", "beta[a[q]]", "beta[a[r]]", "a:b_sd[Intercept]"]


def test_tests_find_a_term_by_any_name(table):
    larger = sp.Regression("y ~ x * z + w + x:a", table)
    for one, other in [("x:z", "beta[z:x]"), ("x:a", "a:x")]:
        assert sp.wald_test(larger, one).pvalue == sp.wald_test(larger, other).pvalue
    ratio = sp.lr_test(larger, sp.Regression("y ~ a:x + z * x", table))
    assert ratio.interval == pytest.approx(sp.wald_test(larger, "w").interval)
    assert build_design("y ~ x * z - z:x", table).terms == ["Intercept", "x", "z"]


def test_a_bayes_factor_knows_a_shared_term_by_any_name(table):
    larger = sp.Regression(
        "y ~ x * z + w", table, prior={"beta": {"w": sp.Prior("Normal", mu=0, sigma=1)}}
    )
    one, other = (
        sp.bayes_factor(larger, sp.Regression(formula, table), seed=1)
        for formula in ("y ~ x * z", "y ~ z * x")
    )
    assert one.value == pytest.approx(other.value, rel=1e-3)
