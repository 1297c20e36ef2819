"""Factors that group the rows alike go a level at a time together."""

import numpy as np
import pytest
from scipy import stats

import srai_ppl as sp
from srai_ppl.densities.linear.elimination import Elimination


@pytest.mark.parametrize(
    ("groups", "size"), [("(x || g)", 2), ("(1 | h) + (x + w || g)", 5), ("(1 | g) + (1 | h)", 5)]
)
def test_the_marginal_and_the_means_are_those_of_the_whole_normal(groups, size):
    rng, rows = np.random.default_rng(0), 40
    table = {name: rng.normal(size=rows) for name in "xwy"}
    table |= {"g": np.arange(rows) % 7, "h": np.arange(rows) % 3}
    factors, y = sp.Regression(f"y ~ {groups}", table).design.factors, table["y"]
    found = Elimination(np.ones((1, rows)), y.copy(), np.ones(rows), factors, np.array([[1.0, 0]]))
    sds = rng.uniform(0.5, 2, len(factors))
    roots, sigma = [np.full((1, 1, 1), sd) for sd in sds], np.ones(1)
    designs = [np.eye(len(f.levels))[f.codes] * f.Z for f in factors]
    covariance = np.eye(rows) + 1 + sum(sd**2 * Z @ Z.T for sd, Z in zip(sds, designs, strict=True))

    assert found.size == size
    # It leaves out the constants of the rows' and the coefficient's normal densities.
    expected = (
        stats.multivariate_normal.logpdf(y, cov=covariance) + (rows + 1) * np.log(2 * np.pi) / 2
    )
    assert found.log_marginal(sigma, roots)[0] == pytest.approx(expected)
    effects = found.draw(rng, sigma, roots, noise=0)[1]
    for sd, Z, effect in zip(sds, designs, effects, strict=True):
        np.testing.assert_allclose(effect.ravel(), sd**2 * Z.T @ np.linalg.solve(covariance, y))
