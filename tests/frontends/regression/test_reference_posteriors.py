import pytest
from posteriors import assert_matches_reference
from regression_cases import REGRESSION_CASES, build, by_reference_name

import srai_ppl as sp
from srai_ppl.densities.linear.stand_in import StandIn
from srai_ppl.densities.linear.working import ApproximateMarginal

pytestmark = pytest.mark.filterwarnings(
    "error::srai_ppl.errors.ConvergenceWarning", "ignore::srai_ppl.errors.ModelWarning"
)


@pytest.mark.parametrize("method", ["auto", "metropolis"])
@pytest.mark.parametrize("name", REGRESSION_CASES)
def test_defaults_reach_the_published_posterior(name, method):
    case, model = build(name)
    fit = sp.fit(model, method, draws=2000, seed=1)
    assert fit.attrs["method"] in ("exact", "metropolis")
    assert_matches_reference(case, by_reference_name(name, fit), least_ess=2000)


def test_a_missing_jacobian_would_be_caught(monkeypatch):
    right = StandIn.log_extras_prior
    monkeypatch.setattr(StandIn, "log_extras_prior", lambda self, u: right(self, u) - u[:, 0])
    case, model = build("posterior_mesquite_log")
    fit = sp.fit(model, "metropolis", draws=5000, seed=1)
    with pytest.raises(AssertionError, match="sigma"):
        assert_matches_reference(case, by_reference_name("posterior_mesquite_log", fit))


def test_an_uncorrected_approximation_would_be_caught(monkeypatch):
    monkeypatch.setattr(ApproximateMarginal, "correction", lambda _, fixed, __: 0 * fixed[:, 0])
    case, model = build("posterior_surgical")
    fit = sp.fit(model, "metropolis", draws=10_000, seed=1)
    with pytest.raises(AssertionError):
        assert_matches_reference(case, by_reference_name("posterior_surgical", fit))
