import pytest
from calibration_models import MODELS

import srai_ppl as sp
from srai_ppl.densities.linear.stand_in import StandIn

# Every family once, and group effects for the three ways in which they are sampled.
QUICK = [name for name in MODELS if "|" not in name] + [
    "gaussian identity + (1 + x | g)",
    "bernoulli logit + (1 | g)",
    "poisson log + (1 | g)",
]


@pytest.mark.parametrize("method", ["auto", "gibbs"])
@pytest.mark.parametrize("name", QUICK)
def test_true_values_rank_uniformly(name, method):
    result = sp.calibrate(*MODELS[name], method, runs=40, seed=1)
    assert result.passed, result


def test_a_dropped_prior_fails(monkeypatch):
    monkeypatch.setattr(StandIn, "log_sigma_prior", lambda self, u: 12 * u[:, 0] * (u[:, 0] < 5))
    result = sp.calibrate(*MODELS["gaussian identity"], "metropolis", runs=40, seed=1)
    assert not result.passed
    assert not result.table["uniform"]["sigma"]


def test_default_priors_are_refused():
    with pytest.raises(sp.ModelError, match="state the prior"):
        sp.calibrate(lambda y: sp.Conjugate(y, "poisson"), [1, 2])
