"""Elimination against the whole normal, for factors that are alike, nested and crossed."""

import numpy as np
import pytest
from scipy import stats

import srai_ppl as sp
from srai_ppl.densities.linear.elimination import Elimination
from srai_ppl.densities.linear.ordering import Ordering


@pytest.mark.parametrize(
    ("groups", "size", "entries"),
    [
        ("(x || pupil)", 2, 3),
        ("(1 | town) + (x + w || pupil)", 5, 15),
        ("(1 | pupil) + (1 | rater)", 33, 561),
        ("(1 | pupil) + (1 | school)", 32, 30 + 63),
        ("(x || pupil) + (x || school) + (1 | town)", 65, 700),
    ],
)
def test_the_marginal_and_the_means_are_those_of_the_whole_normal(groups, size, entries):
    rng, rows = np.random.default_rng(0), 200
    table = {name: rng.normal(size=rows) for name in "xwy"}
    pupil = rng.permutation(rows) % 90
    table |= {
        "pupil": pupil,
        "school": pupil % 30,
        "town": pupil % 3,
        "rater": np.arange(rows) % 31,
    }
    factors, y = sp.Regression(f"y ~ {groups}", table).design.factors, table["y"]
    found = Elimination(
        np.ones((1, rows)), y.copy(), np.ones(rows), factors, Ordering.of(factors), np.eye(1, 2)
    )
    sds = rng.uniform(0.5, 2, len(factors))
    roots, sigma = [np.full((1, 1, 1), sd) for sd in sds], np.ones(1)
    designs = [np.eye(len(f.levels))[f.codes] * f.Z for f in factors]
    covariance = np.eye(rows) + 1 + sum(sd**2 * Z @ Z.T for sd, Z in zip(sds, designs, strict=True))

    assert found.size == size
    assert found.table.shape[1] <= entries
    # It leaves out the constants of the rows' and the coefficient's normal densities.
    expected = (
        stats.multivariate_normal.logpdf(y, cov=covariance) + (rows + 1) * np.log(2 * np.pi) / 2
    )
    assert found.log_marginal(sigma, roots)[0] == pytest.approx(expected)
    effects = found.draw(rng, sigma, roots, noise=0)[1]
    for sd, Z, effect in zip(sds, designs, effects, strict=True):
        np.testing.assert_allclose(effect.ravel(), sd**2 * Z.T @ np.linalg.solve(covariance, y))
