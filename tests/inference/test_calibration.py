import pytest
from calibration_models import MODELS

import srai_ppl as sp
from srai_ppl.densities.linear.stand_in import StandIn

# Each template, and regressions of each shape. Every other family and link is slow.
QUICK = [name for name in MODELS if name.startswith(("conjugate", "hierarchical"))] + [
    "gaussian identity",
    "bernoulli probit",
    "negative_binomial log",
    "ordinal logit",
    "gaussian identity + (1 + x | g)",
    "bernoulli logit + (1 | g)",
    "poisson log + (1 | g)",
    "gaussian smooth",
]
SLOW = [name for name in MODELS if name not in QUICK and "|" not in name]


@pytest.mark.parametrize("method", ["auto", "gibbs"])
@pytest.mark.parametrize("name", [*QUICK, *(pytest.param(n, marks=pytest.mark.slow) for n in SLOW)])
def test_true_values_rank_uniformly(name, method):
    result = sp.calibrate(*MODELS[name], method, runs=40, seed=1)
    assert result.passed, result


def test_a_dropped_prior_fails(monkeypatch):
    monkeypatch.setattr(StandIn, "log_extras_prior", lambda self, u: 12 * u[:, 0] * (u[:, 0] < 5))
    result = sp.calibrate(*MODELS["gaussian identity"], "metropolis", runs=40, seed=1)
    assert not result.passed
    assert not result.table["uniform"]["sigma"]


def test_default_priors_are_refused():
    with pytest.raises(sp.ModelError, match="state the prior"):
        sp.calibrate(lambda y: sp.Conjugate(y, "poisson"), [1, 2])
