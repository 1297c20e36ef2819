"""A key of `prior=` names a column, a term in any order of its variables, or all the slopes."""

import numpy as np
import pandas as pd
import pytest

import srai_ppl as sp
from srai_ppl import Prior

A, B, C = (Prior("Normal", sigma=sigma) for sigma in (1, 2, 3))
rng = np.random.default_rng(1)
DATA = pd.DataFrame(rng.normal(size=(60, 3)), columns=[*"xzy"]).assign(
    f=[*"abc"] * 20, g=np.arange(60) // 10
)


def stated(prior, variable="beta"):
    model = sp.Regression("y ~ f + x:z + (1 + f + x:z | g)", DATA, prior=prior)
    return model.stated[variable]  # Intercept, f[b], f[c], x:z


@pytest.mark.parametrize(
    ("prior", "expected"),
    [
        ({"beta": {"z:x": A}}, [None, None, None, A]),
        ({"z:x": A}, [None, None, None, A]),
        ({"beta": {"f[c]": B, "f": A}}, [None, A, B, None]),
        ({"f": Prior("Normal", sigma=[1, 2])}, [None, A, B, None]),
        ({"slopes": A}, [None, A, A, A]),
        ({"beta": {"f": B}, "slopes": A}, [None, B, B, A]),
        ({"slopes": A, "beta": C, "x:z": B}, [C, A, A, B]),
    ],
)
def test_the_narrowest_key_gives_a_column_its_prior(prior, expected):
    assert stated(prior) == expected


@pytest.mark.parametrize(
    ("key", "columns"),
    [
        ("ns(x, df=2)", [3, 4]),
        ("ns(x)", [3, 4]),
        ("ns(x,df = 2)[2]", [4]),
        ("f:ns(x)", [8, 9, 10, 11]),
        ("s(z, k=4, by=f)", [5, 6, 7]),
        ("f:s(z)", [5, 6, 7]),
        ("slopes", range(1, 12)),
    ],
)
def test_a_splines_name_covers_its_columns(key, columns):
    model = sp.Regression("y ~ f * ns(x, df=2) + s(z, k=4, by=f)", DATA, prior={key: A})
    assert model.stated["beta"] == [A if k in columns else None for k in range(12)]


def test_a_smooths_scale_is_stated_for_all_levels_or_for_one():
    one, two = Prior("HalfNormal"), Prior("Exponential")
    prior = {"s(z):f_b_sd": two, "s(z, by=f)_sd": one, "s(x, k=5)_sd": two}
    model = sp.Regression("y ~ s(x, k=5) + s(z, by=f)", DATA, prior=prior)
    assert model.specification.priors.sds == ((two,), (one,), (two,), (one,))


def test_a_groupings_spreads_take_the_same_keys():
    one, two = Prior("HalfNormal"), Prior("Exponential")
    assert stated({"g_sd": {"f": one, "z:x": two}}, "g_sd") == [None, one, one, two]


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ({"beta": {"x:z": A, "z:x": B}}, "are one term"),
        ({"beta": {"f": A}, "f": B}, "are one term"),
        ({"beta": {"w": A}}, "A term in the prior of beta"),
        ({"slope": A}, "slopes"),
        ({"beta": Prior("JZS"), "f": A}, "covers every term"),
    ],
)
def test_an_unknown_or_repeated_key_is_named(prior, message):
    with pytest.raises(sp.ModelError, match=message):
        stated(prior)
