"""How a table is labelled, ordered, stored or measured changes no conclusion.

The tables are small, so that the default priors bear on the answers.
"""

from dataclasses import dataclass, replace
from functools import cache, reduce

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit

import srai_ppl as sp

ROWS = 72
FAMILIES = {
    "gaussian": {},
    "bernoulli": {},
    "binomial": {"trials": "size", "link": "probit"},
    "poisson": {"exposure": "size"},
    "negative_binomial": {"exposure": "size"},
    "ordinal": {},
}


@dataclass(frozen=True)
class Study:
    """A regression, whose response is `origin` + `unit` × what it was before any change."""

    family: str
    terms: tuple[str, ...]
    data: pd.DataFrame
    origin: float = 0.0
    unit: float = 1.0

    def model(self, store=lambda data: data):
        formula = f"y ~ {' + '.join(self.terms)}"
        return sp.Regression(formula, store(self.data), self.family, **FAMILIES[self.family])

    @property
    def new_rows(self):
        return self.data.loc[range(4)].drop(columns="y")

    def changed(self, **columns):
        return replace(self, data=self.data.assign(**columns))


@cache
def study(family, groups=""):
    """Numbers are multiples of 1/16, which every storage type holds exactly."""
    rng = np.random.default_rng(list(family.encode()))
    x, z = rng.normal(size=(2, ROWS))
    arm, site = rng.choice(3, ROWS, p=[0.5, 0.3, 0.2]), np.arange(ROWS) % 8
    member, size = rng.random(ROWS) < 0.4, rng.integers(1, 7, ROWS)
    eta = 0.5 * x + 0.3 * arm - 0.4 * member + rng.normal(0, 0.5, 8)[site]
    responses = {
        "gaussian": np.round(16 * (eta + rng.normal(size=ROWS))) / 16,
        "bernoulli": rng.binomial(1, expit(eta)),
        "binomial": rng.binomial(size, expit(eta)),
        "poisson": rng.poisson(size * np.exp(eta)),
        "negative_binomial": rng.poisson(size * np.exp(eta) * rng.gamma(2, 0.5, ROWS)),
        "ordinal": 1 + np.digitize(eta + rng.logistic(size=ROWS), [-1, 0.3, 1.5]),
    }
    columns = {
        "y": responses[family],
        "x": np.round(16 * x) / 16,
        "z": np.round(16 * np.exp(0.5 * z + 0.3 * x)) / 16,
        "arm": np.array(["a", "b", "c"])[arm],
        "member": member,
        "site": [f"s{place}" for place in site],
        "size": size,
    }
    terms = ("x", "arm", "z", "member", "x:arm", *filter(None, [groups]))
    return Study(family, terms, pd.DataFrame(columns))


def rename_levels(old):
    return old.changed(
        arm=old.data["arm"].map({"a": "z", "b": "NA", "c": "größe [m]"}),
        member=np.where(old.data["member"], "in", "out"),
        site=100 - old.data["site"].str[1:].astype(int),
    )


def reorder_levels(old):
    levels = {name: np.roll(np.unique(old.data[name]), 1) for name in ("arm", "site")}
    return old.changed(**{name: pd.Categorical(old.data[name], levels[name]) for name in levels})


def reorder_terms(old):
    return replace(old, terms=tuple(term.replace("x:arm", "arm:x") for term in old.terms[::-1]))


def reorder_rows(old):
    return replace(old, data=old.data.sample(frac=1, random_state=0).iloc[:, ::-1])


def change_units(old):
    new = old.changed(x=-1e4 * old.data["x"], z=1e-6 * old.data["z"])
    if "exposure" in FAMILIES[old.family]:
        return new.changed(size=365 * old.data["size"])
    if old.family == "gaussian":
        return replace(new.changed(y=1e3 * old.data["y"]), unit=1e3)
    return new


def change_origins(old):
    new = old.changed(**{name: old.data[name] + 2000 * old.data[name].std() for name in "xz"})
    if old.family == "gaussian":
        return replace(new.changed(y=old.data["y"] - 1e6), origin=-1e6)
    return new


CHANGES = [rename_levels, reorder_levels, reorder_terms, reorder_rows, change_units, change_origins]


def change_everything(old):
    return reduce(lambda changed, change: change(changed), CHANGES, old)


def estimated(case):
    """The maximum of the log-likelihood, and the predictions, in the first units."""
    estimate = sp.estimate(case.model())
    predicted = estimate.predict(case.new_rows)
    if case.family == "gaussian":
        predicted = (predicted[["estimate", "lower", "upper"]] - case.origin) / case.unit
    return [estimate.log_likelihood + ROWS * np.log(case.unit), *np.ravel(predicted)]


def drawn(case, seed):
    """Draws of the predictions, and of the scales that don't depend on the origin."""
    fit = sp.predict(sp.fit(case.model(), seed=seed), case.new_rows, seed=seed)
    draws = {"y_mean": (fit["predictions"]["y_mean"].values - case.origin) / case.unit}
    for name in {"sigma", "alpha"} & set(fit["posterior"]):
        draws[name] = fit["posterior"][name].values / case.unit
    return draws


def log_evidence(case, seed):
    evidence = sp.evidence(case.model(), draws=4000, seed=seed)
    return evidence.log_value + ROWS * np.log(case.unit), evidence.se


@cache
def first_answers(family, groups):
    return drawn(study(family, groups), 0), log_evidence(study(family, groups), 0)


def assert_same_posterior_and_evidence(family, groups, change):
    draws, (expected, error) = first_answers(family, groups)
    changed = change(study(family, groups))
    row = sp.compare(None, {"changed": drawn(changed, 1)}, draws).table.loc["changed"]
    assert row["verdict"] == "agrees", row["message"]
    found, other_error = log_evidence(changed, 1)
    assert abs(found - expected) < 4 * np.hypot(error, other_error) + 1e-6 < 0.5


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("family", FAMILIES)
def test_a_change_of_form_changes_no_conclusion(family, change):
    assert estimated(change(study(family))) == pytest.approx(estimated(study(family)), rel=1e-6)
    assert_same_posterior_and_evidence(family, "", change)


@pytest.mark.parametrize(
    ("family", "groups"),
    [
        *((family, "(1 | site)") for family in FAMILIES),
        ("gaussian", "(x | site)"),
        ("gaussian", "(member | site)"),
        ("gaussian", "(arm | site)"),
        ("gaussian", "(1 | site / arm)"),
        ("poisson", "(x | site)"),
    ],
)
def test_all_changes_at_once_change_no_conclusion_about_groups(family, groups):
    assert_same_posterior_and_evidence(family, groups, change_everything)


NARROW_TYPES = {"f": np.float32, "i": np.uint8, "b": bool, "O": str}
STORES = {
    "lists": lambda data: data.to_dict("list"),
    "narrow arrays": lambda data: {
        name: np.array(data[name].tolist(), NARROW_TYPES[data[name].dtype.kind]) for name in data
    },
    "objects": lambda data: data.astype(object),
    "nullable": lambda data: data.convert_dtypes(),
    "arrow": lambda data: data.convert_dtypes(dtype_backend="pyarrow"),
    "categorical": lambda data: data.astype({"arm": "category", "site": "category"}),
    "polars": pl.from_pandas,
    "polars categorical": lambda data: pl.from_pandas(data).cast(
        {"arm": pl.Categorical, "site": pl.Categorical}
    ),
}


def every_answer(family, store):
    plain, grouped = study(family), study(family, "(1 | site)")
    rows = store(plain.new_rows)
    fit = sp.fit(grouped.model(store), "gibbs", 20, 1, tune=20, thin=1, seed=0)
    return [
        *np.ravel(sp.estimate(plain.model(store)).predict(rows)),
        sp.evidence(plain.model(store), "laplace").log_value,
        *np.ravel(sp.predict(fit, rows, seed=0)["predictions"]["y_mean"]),
    ]


@pytest.mark.filterwarnings("ignore::srai_ppl.ConvergenceWarning")
@pytest.mark.parametrize("family", FAMILIES)
def test_every_storage_type_gives_the_same_numbers(family):
    expected = every_answer(family, pd.DataFrame)
    for name, store in STORES.items():
        assert every_answer(family, store) == pytest.approx(expected, rel=1e-9), name


@pytest.mark.parametrize("levels", [["a]", "b [m]", "c"], ["x", "[z]", "a:b"]])
def test_no_name_changes_the_default_prior_of_varying_slopes(levels):
    def priors(data, slope):
        model = sp.Regression(f"y ~ 1 + (x + {slope} + arm | site)", data).specification
        return [prior["sigma"] for prior in model.priors.sds[0]], np.abs(model.priors.centrings[0])

    data = study("gaussian").data
    renamed = data.assign(arm=pd.Categorical(data["arm"]).rename_categories(levels))
    found = priors(renamed.rename(columns={"z": "x rate"}), "`x rate`")
    for ours, expected in zip(found, priors(data, "z"), strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-10)
