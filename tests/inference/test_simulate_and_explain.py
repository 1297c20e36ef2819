import numpy as np
import pymc as pm
import pytest
from gallery import gallery_model
from posteriors import assert_moments

import srai_ppl as sp
from srai_ppl import Prior
from srai_ppl.inference.engines import METHODS

GRADES = {"x": [0.0, 1, 2, 3, 4, 5], "y": [0, 1, 2, 3, 1, 2]}


def test_simulated_cutpoints_are_order_statistics():
    prior = {"cutpoints": Prior("Normal", mu=0, sigma=1)}
    drawn = sp.simulate(sp.Regression("y ~ x", GRADES, "ordinal", prior=prior), 2000, seed=1)
    cutpoints = drawn["prior"]["cutpoints"].values
    assert (np.diff(cutpoints) > 0).all()
    for position, mean in enumerate([-0.8463, 0, 0.8463]):
        assert_moments(cutpoints[..., position], mean)


def test_a_pymc_model_simulates_its_prior_predictive_distribution():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 1, 3), 4, observed=[0.0, 0.0])
    drawn = sp.simulate(model, draws=2000, seed=1)
    assert_moments(drawn["prior_predictive"]["y"][..., 0], 1, 5)
    assert drawn.identical(sp.simulate(model, draws=2000, seed=1))


def test_an_improper_prior_is_named():
    with pytest.raises(sp.ModelError, match=r"beta\[x\].*improper"):
        sp.simulate(sp.Regression("y ~ x", GRADES, prior="flat"))


def test_explain_gives_the_plan_that_a_fit_follows():
    model = gallery_model("eight_schools")
    text, fit = sp.explain(model), sp.fit(model, seed=1)
    assert repr(text) == str(text)
    assert f"auto chooses {fit.attrs['method']}" in text
    assert "Not exact, because" in text
    assert fit.attrs["plan"].splitlines()[-1] in text


@pytest.mark.parametrize("method", METHODS)
def test_explain_knows_every_method_and_runs_no_chain(method, monkeypatch):
    monkeypatch.setattr("srai_ppl.samplers.driver._run_chain", None)
    heading, *rest = sp.explain(gallery_model("o_rings"), method).splitlines()
    assert method in heading
    assert rest


def test_explain_lists_the_alternatives_to_a_method_that_does_not_apply():
    text = sp.explain(gallery_model("o_rings"), "exact")
    assert "does not apply" in text
    assert "nuts" in text


def test_explain_takes_a_kernel():
    kernel = sp.Gibbs({"mu": "auto", "tau": sp.Metropolis(scale=0.3), "theta": "auto"})
    lines = sp.explain(gallery_model("eight_schools"), kernel).splitlines()
    assert all(
        any(line.strip().startswith(name) for line in lines) for name in ("mu", "tau", "theta")
    )
