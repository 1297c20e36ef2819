import json
import random

import formulaic
import numpy as np
import pandas as pd
import pytest
from reference import cases_of, load_case

from srai_ppl.data.design import Recipe, build_design, design_columns
from srai_ppl.errors import DataError, ModelError


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    numbers = {name: rng.gamma(3, size=60) for name in "yxz"}
    return pd.DataFrame(numbers | {"a": list("pqr") * 20, "b": list("uuvv") * 15})


@pytest.mark.parametrize(
    ("right", "terms"),
    [
        ("x:z + z + x", "Intercept z x x:z"),
        ("z:x + x", "Intercept x z:x"),
        ("a * b", "Intercept a[q] a[r] b[v] a[q]:b[v] a[r]:b[v]"),
        ("(x + z + b)^2 - x:z", "Intercept x z b[v] x:b[v] z:b[v]"),
        ("b / x", "Intercept b[v] b[u]:x b[v]:x"),
        ("b + x %in% b", "Intercept b[v] b[u]:x b[v]:x"),
        ("0 + b + a", "b[u] b[v] a[q] a[r]"),
        ("-1 + x", "x"),
        ("x - 1 + 1", "Intercept x"),
        ("0", ""),
        (". - a", "Intercept x z b[v]"),
        (". + (1 | a) + offset(log(z))", "Intercept x b[v]"),
        ("I(x**2) + I( x ^ 2 )", "Intercept I(x^2)"),
        ("C(a, ref='r')", "Intercept a[p] a[q]"),
        ("factor(a, levels = c('q', 'r', 'p'))", "Intercept a[r] a[p]"),
    ],
)
def test_terms_have_the_order_of_r(data, right, terms):
    design = build_design(f"y ~ {right}", data)
    assert design.terms == terms.split()
    assert design.X.shape == (60, len(design.terms))


@pytest.mark.parametrize(
    "right",
    [
        "a*b*x",
        "a:b",
        "x + x:a:b",
        "x:z + x:a",
        "0 + a*b",
        "0 + x + x:a",
        "a/b",
        "a:x + b:x",
        "poly(x, 3)*b",
        "scale(x):a",
        "(a + b + x)**2",
        "0 + a:b",
        "b + a:b + x:z:a",
        "C(a, Sum) * C(b, Helmert) * x",
    ],
)
def test_columns_are_independent_and_span_what_formulaic_spans(data, right):
    ours = build_design(f"y ~ {right}", data).X
    theirs = np.asarray(formulaic.model_matrix(right, data))
    rank = np.linalg.matrix_rank
    assert ours.shape[1] == rank(ours) == rank(theirs) == rank(np.hstack([ours, theirs]))


@pytest.mark.parametrize("name", cases_of("linear", "glm", "nist_linear", "cumulative"))
def test_labels_are_those_of_the_reference(name):
    case, table = load_case(name)
    expected = [term for term in case["expected"]["terms"] if term != "Intercept"]
    terms = build_design(case["model"]["formula"], table).terms
    assert [term for term in terms if term != "Intercept"] == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I(x^2)", [1, 4, 9]),
        ("I(-x^2)", [-1, -4, -9]),
        ("I(2^-x)", [0.5, 0.25, 0.125]),
        ("I(x^1^2)", [1, 2, 3]),
        ("I(x^50)", [1, 2.0**50, 3.0**50]),
        ("I(12 / x / 2 - 1 - 1)", [4, 1, 0]),
        ("I((x > 1) + (x > 2))", [0, 1, 2]),
        ("I(x > 1 & !g == 'c')", [0, 1, 0]),
        ("I(g %in% c('a', 'c'))", [1, 0, 1]),
        ("I(x != 2)", [1, 0, 1]),
        ("np.log2(pmax(x, 2) * 2)", np.log2([4, 4, 6])),
        ("ifelse(x > 1, log(x - 1), 7)", [7, 0, np.log(2)]),
        ("np.where(g == 'b', x, 0)", [0, 2, 0]),
        ("ifelse(x > 2, 'old', ifelse(x > 1, 'young', 'child'))", [0, 1, 0]),
        ("np.maximum(x, 2)", [2, 2, 3]),
        ("np.minimum(x, 2)", [1, 2, 2]),
        ("np.power(x, 2)", [1, 4, 9]),
        ("np.clip(x, 1.5, 2.5)", [1.5, 2, 2.5]),
        ("log(x, 2)", np.log2([1, 2, 3])),
        ("log(x, base=10)", np.log10([1, 2, 3])),
        ("round(x / 3, 1)", [0.3, 0.7, 1]),
        ("qlogis(x / 4)", np.log([1 / 3, 1, 3])),
        ("cos(np.pi * x)", [-1, 1, -1]),
        ("{x / 10}", [0.1, 0.2, 0.3]),
        ("I(x %/% 2 + x // 2 + x % 2)", [1, 2, 3]),
        ("standardize(x)", np.array([-1, 0, 1]) * 1.5**0.5),
        ("scale(2 * x, scale=FALSE)", [-2, 0, 2]),
        ("as.numeric(x > 1)", [0, 1, 1]),
        ("as.numeric(factor(g, levels=['c', 'z', 'a', 'b']))", [3, 4, 1]),
        ("as.integer(x / 2)", [0, 1, 1]),
        ("Q('größe (m)')", [4, 5, 6]),
        ("scale(x)", [-1, 0, 1]),
        ("I(x - mean(x))", [-1, 0, 1]),
        ("poly(x, 1)", np.array([-1, 0, 1]) / np.sqrt(2)),
        ("I(Air.Flow + `größe (m)`)", [5, 7, 9]),
    ],
)
def test_arithmetic_is_that_of_r_in_floating_point(text, expected):
    table = {"y": [0, 0, 0], "x": np.int8([1, 2, 3]), "g": list("abc")}
    table |= {"Air.Flow": [1, 2, 3], "größe (m)": [4, 5, 6]}
    np.testing.assert_allclose(build_design(f"y ~ 0 + {text}", table).X[:, -1], expected)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x^2", r"Write I\(x\^2\)"),
        ("y ~ x / 100", "Wrap arithmetic in I"),
        ("y ~ x - z", "not in the formula"),
        ("y ~ x | a", "its own parentheses"),
        ("y ~ x:(1 | a)", r"with \+"),
        ("y ~ (1 | a) + (x | a)", "varies by a twice"),
        ("y ~ body mass", "backticks"),
        ("y ~ x +", "ends where"),
        ("~ x", "needs a response"),
        ("y ~ y + x", "also among the predictors"),
        ("y ~ xx", "Did you mean 'x'"),
        ("y ~ . - zz", "no column 'zz'"),
        ("y ~ log(x, 2, 3)", r"does not fit log\(x, base\)"),
        ("y ~ C(a, Orthogonal)", "not a contrast"),
        ("y ~ C(a, Treatment('s'))", "never 's'"),
        ("y ~ C(a, Treatment(3))", "never 3"),
        ("y ~ C(a, Helmert('p'))", "no reference level"),
        ("y ~ as.numeric(a)", "or be a Categorical"),
        ("y ~ (1 | a:b) + (1 | b:a)", "twice"),
        ("y ~ I(log(-x) > 0)", "must be finite"),
        ("y ~ I(1 < x < 2)", "chains comparisons"),
        ("y ~ I(a == 'P')", "never 'P'"),
        ("y ~ poly(x, 60)", "61 distinct values"),
        ("cbind(x, z, y) ~ 1", "needs family=.multinomial"),
        ("cbind(x) ~ 1", "no binomial response"),
        ("y ~ eval('1')", "cannot call eval"),
        ("y ~ __import__('os').getcwd()", "where an operator should come"),
        ("y ~ x.__class__", "no column"),
        ("y ~ " + "(" * 500 + "x" + ")" * 500, "levels of nesting"),
        ("y ~ " + "*".join(f"I(x + {k})" for k in range(40)), "terms in the formula"),
        ("y ~ poly(x, 20):poly(z, 20):poly(log(x), 20)", "design columns"),
        ("y ~ " + "x + " * 50_000 + "x", "characters in the formula"),
    ],
    ids=lambda text: text[:25],
)
def test_a_mistake_is_named(data, formula, message):
    with pytest.raises((ModelError, DataError), match=message):
        build_design(formula, data)


def test_a_wide_table_can_be_written_out():
    names = [f"x{k}" for k in range(2000)]
    assert design_columns("y ~ " + " + ".join(names)) == ["y", *names]
    assert design_columns("log(y) ~ C(a):x + (z | g/h) + offset(t)") == list("yaxzght")


def random_expression(rng, depth):
    if depth == 0:
        return rng.choice(
            ["x", "z", "a", "b", "x", "a", "1", "0", "2", ".", "'p'", "1e999", "TRUE"]
        )
    left, right = (random_expression(rng, rng.randrange(depth)) for _ in range(2))
    operator = rng.choice(
        ["+", "+", "+", "-", "*", ":", "/", "^", "|", "||", "==", "<", "&", "%in%", "%%"]
    )
    function = rng.choice(
        [
            "I",
            "C",
            "C",
            "log",
            "poly",
            "scale",
            "offset",
            "c",
            "mean",
            "pmax",
            "exec",
            "T",
            "S",
            "Sum",
            "Poly",
            "contr.treatment",
            "cbind",
            "as.numeric",
            "round",
        ]
    )
    keyword = rng.choice(["", "ref=", "levels=", "raw=", "x="])
    forms = [f"{left} {operator} {right}", f"({left} {operator} {right})", f"{function}({left})"]
    return rng.choice([*forms, f"{function}({left}, {keyword}{right})", f"-{left}"])


def test_any_text_gives_a_design_or_a_clear_error(data):
    rng, accepted = random.Random(0), 0
    for _ in range(4000):
        left = rng.choice(["y", "y", "b", random_expression(rng, 2)])
        text = f"{left} ~ {random_expression(rng, 3)}"
        if rng.random() < 0.3:
            cut = rng.randrange(len(text))
            text = text[:cut] + rng.choice("()`'~,=[]{};\\\0\né٣ ") + text[cut + 1 :]
        try:
            design = build_design(text, data, response=rng.choice(["numeric", "binary", "ordinal"]))
        except (ModelError, DataError):
            continue
        accepted += 1
        again = Recipe.from_json(design.recipe.to_json()).apply(data[:1], with_response=True)
        assert np.isfinite(design.X).all(), text
        assert again.terms == design.terms and again.y == design.y[0], text
        np.testing.assert_allclose(again.X[0], design.X[0], err_msg=text)
    assert accepted > 100


def test_a_damaged_recipe_is_a_clear_error(data):
    saved = json.loads(build_design("y ~ poly(x, 2) + a", data).recipe.to_json())
    damage = [None, 3, [[]], {"a": []}, {"a": [{}]}, {"poly(x, 2)": [1.0]}, {}]
    texts = [json.dumps(saved | {key: bad}) for key in ("levels", "constants") for bad in damage]
    texts += ["", "[]", "[" * 100_000, json.dumps(saved | {"formula": "y ~ open('x')"})]
    for text in texts:
        with pytest.raises(
            (DataError, ModelError), match=r"damaged|cannot call|a must hold numbers"
        ):
            Recipe.from_json(text).apply(data)
