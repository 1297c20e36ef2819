import numpy as np
import pytest
from arviz_stats.base import array_stats

from srai_ppl.numerics.pareto import pareto_k


@pytest.mark.parametrize("size", [100, 4000])
@pytest.mark.parametrize("shape", [0.1, 0.6, 1.5])
def test_pareto_k_equals_arviz(shape, size):
    log_weights = shape * np.random.default_rng(size).exponential(size=size) - 800
    _, expected = array_stats.psislw(-log_weights)
    assert pareto_k(log_weights) == pytest.approx(float(expected), abs=1e-6)


def test_pareto_k_of_degenerate_weights():
    assert pareto_k(np.zeros(1000)) == -np.inf
    assert pareto_k(np.r_[0.0, np.full(999, -2000.0)]) == np.inf
    assert pareto_k(np.r_[np.zeros(3), np.full(999, -np.inf)]) == np.inf
    assert pareto_k(np.r_[np.nan, np.zeros(999)]) == np.inf
    assert pareto_k(np.arange(10.0)) == np.inf
