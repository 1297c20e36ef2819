import gc
import pickle
import weakref

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from posteriors import assert_moments
from pymc_examples import EFFECTS, ERRORS, counts, new_schools, schools
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch import numba_funcify
from scipy import special, stats

import srai_ppl as sp
from srai_ppl.densities.pymc.adapter import PyMCDensity
from srai_ppl.errors import NotApplicable
from srai_ppl.execution.timing import compilation_timer
from srai_ppl.inference.planner import ranking

pytestmark = pytest.mark.usefixtures("general_route")

POINTS = np.random.default_rng(0).normal(size=(3, 10))


def schools_log_density(points, effects=EFFECTS):
    mu, tau, z = points[:, :1], np.exp(points[:, 1:2]), points[:, 2:]
    top = stats.norm.logpdf(mu, 0, 5) + stats.halfcauchy.logpdf(tau, scale=5) + np.log(tau)
    rest = stats.norm.logpdf(z) + stats.norm.logpdf(effects, mu + tau * z, ERRORS)
    return top[:, 0] + rest.sum(axis=1)


def test_the_log_density_has_every_constant_and_jacobian():
    density = PyMCDensity(schools())
    np.testing.assert_allclose(density.log_density(POINTS), schools_log_density(POINTS))
    np.testing.assert_allclose(density.unconstrain(density.constrain(POINTS)), POINTS)
    assert density.labels()[:3] == ["mu", "log(tau)", "z[A]"]


def test_gradient_and_hessian_are_exact():
    density = PyMCDensity(counts())  # on the log scale, 10 u − 4 exp(u)
    point = np.array([0.3])
    np.testing.assert_allclose(density.gradients(point[None])[1], [[10 - 4 * np.exp(0.3)]])
    np.testing.assert_allclose(density.hessian(point), [[-4 * np.exp(0.3)]], rtol=1e-13)


def test_new_data_are_seen_without_compiling():
    model = new_schools()
    before = PyMCDensity(model)
    before.log_density(POINTS)
    pm.set_data({"effects": EFFECTS + 10}, model=model)
    with compilation_timer() as seconds:
        after = PyMCDensity(model)
        found = after.log_density(POINTS)
    assert seconds() == after.compile_seconds == 0
    np.testing.assert_allclose(found, schools_log_density(POINTS, EFFECTS + 10))
    np.testing.assert_allclose(before.log_density(POINTS), schools_log_density(POINTS))


def test_a_model_that_has_grown_is_read_again():
    with pm.Model() as model:
        mu = pm.Normal("mu")
        first = PyMCDensity(model)
        pm.Normal("y", mu, observed=1.0)
        pm.Normal("other")
    assert (first.size, PyMCDensity(model).size) == (1, 2)


def test_remembered_functions_do_not_keep_a_model_alive():
    model = new_schools()
    sp.Gibbs().bind(PyMCDensity(model))
    reference = weakref.ref(model)
    del model
    gc.collect()
    assert reference() is None


def test_a_fit_carries_labels_data_and_pointwise_terms():
    fit = sp.fit(schools(), seed=1, log_likelihood=True)
    theta = fit["posterior"]["theta"]
    assert list(theta["school"].values) == list("ABCDEFGH")
    assert list(fit["constant_data"].data_vars) == ["errors"]
    np.testing.assert_array_equal(fit["observed_data"]["y"], EFFECTS)
    np.testing.assert_allclose(
        fit["log_likelihood"]["y"], stats.norm.logpdf(EFFECTS, theta, ERRORS)
    )


def test_a_compiled_density_survives_pickling():
    compiled = pickle.loads(pickle.dumps(PyMCDensity(schools()).compiled()))
    np.testing.assert_allclose(compiled.evaluate(POINTS)[:, 0], schools_log_density(POINTS))


def test_a_templates_improper_prior_is_known_also_after_pickling():
    prior = {"mu": sp.Prior("Gumbel", mu=0, beta=1), "sigma": "jeffreys"}
    model = sp.Conjugate([1.0, 2.0, 4.0], "normal", prior=prior)
    assert pickle.loads(pickle.dumps(model.density)).improper == ("sigma",)
    with pytest.raises(sp.ModelError, match="sigma is improper"):
        sp.evidence(model)


def grouped(codes):
    with pm.Model() as model:
        u = pm.Normal("u", shape=3)
        pm.Normal("y", u[pm.Data("group", codes)], observed=np.zeros(3))
    return model


def test_an_index_out_of_range_is_refused_also_after_new_data():
    model = grouped([0, 1, 2])
    PyMCDensity(model)
    pm.set_data({"group": [1, 2, 3]}, model=model)
    with pytest.raises(sp.DataError, match=r"index 3 is out of bounds.*u\[group\]"):
        sp.fit(model, "metropolis")


def test_a_negative_code_is_pointed_out():
    with pytest.warns(sp.ModelWarning, match=r"u\[group\] holds -1"):
        PyMCDensity(grouped([0, -1, 2]))


def test_a_label_that_can_pass_the_end_of_an_array_is_refused():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", shape=2)[pm.Categorical("z", [0.5, 0.3, 0.2])], observed=0)
    with pytest.raises(sp.DataError, match="out of range"):
        sp.fit(model, "gibbs")


def test_impossible_observations_are_named():
    with pm.Model() as model:
        pm.Poisson("visits", pm.Gamma("rate", 2, 1), observed=[3, -1])
    with pytest.raises(sp.ModelError, match="log density of visits is not finite"):
        sp.fit(model, "gibbs")


def test_prior_draws_respect_an_ordered_transform():
    with pm.Model() as model:
        ordered = pm.distributions.transforms.ordered
        cuts = pm.Normal("cuts", shape=3, transform=ordered, initval=[-1, 0, 1])
        pm.Normal("y", cuts, 0.5, observed=np.zeros(3))
    density, rng = PyMCDensity(model), np.random.default_rng(1)
    values = density.draw_prior(rng, 1000)
    assert (np.diff(values["cuts"]) > 0).all()
    assert_moments(values["cuts"][None, :, 0], mean=-0.8463)
    assert_moments((density.draw_data(rng, values)["y"] - values["cuts"])[None, :, 0], 0, 0.5)
    again = density.draw_prior(np.random.default_rng(1), 5)
    np.testing.assert_array_equal(again["cuts"], values["cuts"][:5])


def test_a_flat_prior_is_improper():
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mu"), observed=0.0)
    with pytest.raises(NotApplicable, match="mu is improper"):
        PyMCDensity(model).draw_prior(np.random.default_rng(1), 1)


class Doubled(Op):
    """It has no gradient, and numba can't compile it."""

    def make_node(self, x):
        return Apply(self, [x], [pt.dscalar()])

    def perform(self, node, inputs, outputs):
        outputs[0][0] = np.asarray(2 * inputs[0])


@numba_funcify.register(Doubled)
def refuse(op, **_):
    raise NotImplementedError


def test_a_graph_that_numba_cannot_compile_still_runs():
    with pm.Model() as model:
        pm.Normal("y", Doubled()(pm.Normal("mu")), observed=5.0)
    assert "nuts" not in ranking(PyMCDensity(model))[0]
    for method in ("auto", "gibbs"):
        fit = sp.fit(model, method, draws=400, tune=100, seed=1)
        assert_moments(fit["posterior"]["mu"], 2, np.sqrt(1 / 5))


def test_the_right_mode_is_found_where_prior_and_data_conflict():
    noise = np.random.default_rng(0).normal(0, 1.4, 30)
    with pm.Model() as model:
        spread = pt.sqrt(1 + pm.HalfCauchy("tau", 5) ** 2)
        pm.Normal("y", pm.Normal("mu", 0, 5), spread, observed=pm.Data("estimates", noise))
    tau = np.geomspace(1e-4, 1e4, 2000)
    for y in (70 + noise, 100 + noise[:-1]):  # the first follows the data, the second the prior
        pm.set_data({"estimates": y}, model=model)
        variance, count = 1 + tau**2, len(y)
        logs = stats.norm.logpdf(y.mean(), 0, np.sqrt(25 + variance / count))
        logs -= (count - 1) / 2 * np.log(variance) + count * y.var() / (2 * variance)
        mean = special.softmax(logs + np.log(tau / (25 + tau**2))) @ tau
        with pytest.warns(sp.ModelWarning, match="conflict"):
            assert_moments(sp.fit(model, seed=1)["posterior"]["tau"], mean)
