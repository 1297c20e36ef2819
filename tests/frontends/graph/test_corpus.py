"""Each model of the corpus is read or refused, and a reading has the names that PyMC gives."""

import runpy
from pathlib import Path

import numpy as np
import pymc as pm
import pytest
from pymc.util import get_default_varnames

from srai_ppl.densities.run import Draws, by_chain
from srai_ppl.errors import NotApplicable
from srai_ppl.frontends.graph.reading import read
from srai_ppl.inference.assembly import assemble

CORPUS = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks/pymc_corpus.py"))
MODELS = CORPUS["MODELS"]
REFUSED = {
    "prestige_measurement_error": r"the term b·true_education\[0\] is not linear",
    "growth_curve": r"the mu of rate, made from \(top·data\)/\(half \+ data\), is not linear",
    "geyser_mixture": "y is Mixture",
    "lake_autoregression": "level is AutoRegressive",
}

pytestmark = pytest.mark.filterwarnings("ignore:The intercept is omitted")


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_names_what_stands_in_the_way(name):
    with pytest.raises(NotApplicable, match=REFUSED[name]):
        read(MODELS[name]())


@pytest.mark.parametrize("name", [name for name in MODELS if name not in REFUSED])
def test_a_reading_has_pymcs_variables_dims_coords_and_data(name):
    model = MODELS[name]()
    reading = read(model)
    template = reading.match.template.density
    values = by_chain(template.constrain(template.starts()[:1]), 1, 1)
    draws = reading.translated(Draws(values), np.random.default_rng(0))
    ours = assemble(reading, draws, log_likelihood=False, log_prior=False)

    names = get_default_varnames([v.name for v in model.unobserved_value_vars], False)
    assert set(ours["posterior"].data_vars) == set(names)
    theirs = pm.to_inference_data(prior={k: v[0] for k, v in draws.values.items()}, model=model)
    for group, other in [("posterior", "prior"), ("observed_data",) * 2, ("constant_data",) * 2]:
        expected = theirs[other].data_vars if other in theirs.children else {}
        assert set(ours[group].data_vars if group in ours.children else ()) == set(expected)
        for key, array in expected.items():
            assert ours[group][key].variable.equals(array.variable)
            for dim in array.dims:
                assert list(ours[group][dim].values) == list(array[dim].values)
