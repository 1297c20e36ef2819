import pytest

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
