"""Every model in the gallery fits, and its data give the published estimates."""

import numpy as np
import pytest
from gallery import NAMES, gallery_model

import srai_ppl as sp


@pytest.mark.filterwarnings("error::srai_ppl.errors.ConvergenceWarning")
@pytest.mark.parametrize("name", NAMES)
def test_defaults_converge_and_predict(name):
    model = gallery_model(name)
    fit = sp.predict(sp.fit(model, seed=1), model=model, seed=1)
    assert fit.attrs["converged"]
    for variable, observed in fit["observed_data"].items():
        assert fit["posterior_predictive"][variable].shape == (4, 1000, *observed.shape)
    assert fit.attrs["method"] in sp.explain(model)


@pytest.mark.parametrize(
    ("name", "term", "published"),
    [
        ("stack_loss", "air", 0.7156),
        ("o_rings", "temperature", -0.2322),
        ("beetles", "dose", 19.73),
        ("british_doctors", "smokes", 1.441),
    ],
)
def test_data_give_the_published_maximum_likelihood_estimate(name, term, published):
    found = sp.estimate(gallery_model(name)).table.loc[term, "estimate"]
    np.testing.assert_allclose(found, published, rtol=5e-4)
