"""An example of every family with one predictor under each of its links, from the family alone."""

import numpy as np
import pandas as pd

import srai_ppl as sp
from srai_ppl.model.families.registry import FAMILIES, family_class, family_named
from srai_ppl.model.families.stacked import Stacked
from srai_ppl.model.rows import Rows

ONE_PREDICTOR = [name for name in FAMILIES if not issubclass(family_class(name), Stacked)]
ONE_PREDICTOR.remove("sequential")  # whose parameters depend on the data's levels
LINKS = [(name, link) for name in ONE_PREDICTOR for link in family_class(name).links]
TRUE_VALUES = {"log": [2.5], "logit": [0.3], "ordered": [-0.4, 0.9]}
STATED = {
    "log": sp.Prior("Gamma", alpha=4, beta=2),
    "logit": sp.Prior("Beta", alpha=2, beta=4),
    "ordered": sp.Prior("Normal"),
}


def true_extras(family):
    return np.array([[v for each in family.parameters for v in TRUE_VALUES[each.link]]])


def stated_priors(family):
    beta = {"beta": sp.Prior("Normal")}
    if family.needs_positive_eta:
        beta = {"Intercept": sp.Prior("Normal", mu=4), "slopes": sp.Prior("Normal", sigma=0.5)}
    return beta | {p.name: STATED[p.link] for p in family.parameters}


def roles(family):
    """The keywords of `Regression` for the columns that it needs."""
    return dict.fromkeys(family.required_roles, "n")


def example(name, link, count, seed=0):
    """The family, a table with x, g, n and a drawn y, its rows, and the true η."""
    family, rng = family_named(name, link), np.random.default_rng(seed)
    table = pd.DataFrame(
        {"x": rng.normal(size=count), "g": np.arange(count) % 6, "n": rng.integers(1, 9, count)}
    )
    given = {role: table["n"].to_numpy(float) for role in family.required_roles}
    rows, intercept = Rows.of(np.empty(0), count, **given), 3 if family.needs_positive_eta else 0.2
    eta = intercept + 0.5 * table["x"].to_numpy()[None]
    y = family.draw(rng, eta, rows, true_extras(family))[0]
    return family, table.assign(y=y), rows._replace(y=y.astype(float)), eta
