import numpy as np
import pandas as pd
import pytest

import srai_ppl as sp
from srai_ppl.inference.engines import density_of


def counts(family, level, noise, seed=0, n=200, **options):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=n), "n": rng.integers(0, 30, n), "g": range(n)})
    eta = level + data["x"] + noise * rng.normal(size=n)
    if family == "poisson":
        data["y"] = rng.poisson(np.exp(eta))
    else:
        data["y"], options["trials"] = rng.binomial(data["n"], 1 / (1 + np.exp(-eta))), "n"
    return sp.Regression(options.pop("formula", "y ~ x"), data, family, **options)


def said(model):
    return [note for note in density_of(model).cautions() if "times as much" in note]


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_fit_and_estimate_give_pearsons_ratio(family):
    model = counts(family, 1, 0.8)
    estimate, y, trials = sp.estimate(model), model.rows.y, model.rows.trials
    mean, y, trials = (column[trials > 0] for column in (estimate.fitted, y, trials))
    variance = mean if family == "poisson" else mean * (1 - mean / trials)
    phrase = f"vary {((y - mean) ** 2 / variance).sum() / (len(y) - 2):.3g} times"
    assert phrase in str(estimate) and "vary" not in str(sp.estimate(model, cov="HC3"))
    with pytest.warns(sp.ModelWarning, match=phrase):
        assert phrase in sp.fit(model, "laplace", seed=1).attrs["notes"]


@pytest.mark.parametrize("family", ["poisson", "binomial"])
@pytest.mark.parametrize("level", [-4, -1, 3])
def test_data_from_the_model_raise_no_alarm(family, level):
    assert not any(said(counts(family, level, 0, seed)) for seed in range(25))


def test_neither_a_wrong_prior_nor_group_effects_are_taken_for_overdispersion():
    assert not said(counts("poisson", 1, 0, prior=sp.Prior("Normal", mu=0, sigma=0.01)))
    assert not said(counts("poisson", 1, 0.8, formula="y ~ x + (1 | g)"))


def test_frequency_weights_count_as_repeated_rows():
    table = pd.DataFrame({"y": [0, 1, 2, 9], "w": [50, 20, 10, 10]})
    repeated = sp.Regression("y ~ 1", table.loc[table.index.repeat(table["w"])], "poisson")
    weighted = sp.Regression("y ~ 1", table, "poisson", frequency_weights="w")
    assert said(weighted) == said(repeated) == [str(sp.estimate(weighted)).splitlines()[-1]]


@pytest.mark.parametrize("prior", [None, sp.Prior("Logistic", mu=0, s=3)])
def test_collinear_columns_are_checked_under_any_prior(prior):
    assert said(counts("poisson", 1, 0.8, formula="y ~ x + I(2 * x)", prior=prior))
