"""Quadrature over classes and then over their schools, against sums on fine grids."""

import numpy as np
import pytest
from posteriors import assert_moments
from scipy import stats
from scipy.special import softmax

import srai_ppl as sp

SCHOOLS = np.array([[0, 1, 0], [4, 9, 2], [1, 0, 3], [0, 0, 0], [2, 2, 7]])
COPIES = 6  # of each, so that there are too many schools to propose


def test_the_scales_and_both_kinds_of_effect_are_exact():
    order = np.random.default_rng(0).permutation(COPIES * SCHOOLS.size)
    data = {"y": np.tile(SCHOOLS.ravel(), COPIES)[order], "school": order // 3, "class": order}
    prior = dict.fromkeys(["school_sd", "class_sd"], sp.Prior("HalfNormal"))
    model = sp.Regression("y ~ 0 + (1 | school) + (1 | class)", data, "poisson", prior=prior)
    fit = sp.fit(model, draws=3000, seed=1)
    assert "for each of 30 groups" in fit.attrs["plan"]

    # The axes are the schools' sd, the classes' sd, a school's node and a class's node.
    sds, z = (np.arange(40) + 0.5) / 16, np.linspace(-6, 6, 41)
    masses, school, own = softmax(-(z**2) / 2), np.outer(sds, z)[:, None], np.outer(sds, z)[:, None]
    by_count = {
        c: stats.poisson.pmf(c, np.exp(school[..., None] + own)) for c in np.unique(SCHOOLS)
    }
    by_school = [np.prod([by_count[c] @ masses for c in row], axis=0) * masses for row in SCHOOLS]
    log_p = COPIES * np.log(np.sum(by_school, axis=-1)).sum(axis=0)
    posterior = softmax(log_p - sds**2 / 2 - sds[:, None] ** 2 / 2)
    second = posterior[..., None] * by_school[1] / by_school[1].sum(axis=-1, keepdims=True)
    its_nine = second[..., None] * softmax(np.log(by_count[9] * masses + 1e-300), axis=-1)

    draws = fit["posterior"]
    for values, grid, weights in [
        (draws["school_sd"], sds[:, None], posterior),
        (draws["class_sd"], sds, posterior),
        (draws["school_effect"].sel(school=1), school, second),
        (draws["class_effect"].sel({"class": 4}), own, its_nine),
    ]:
        mean, square = (weights * grid).sum(), (weights * grid**2).sum()
        assert_moments(values.values[..., 0], mean=mean, sd=np.sqrt(square - mean**2))


@pytest.mark.parametrize(("alone", "size"), [(0, 2), (1, 0), (2, 0)])
def test_only_blocks_that_are_all_alike_are_clusters(alone, size):
    """Each pupil has a pair of teachers, but for the first few, who have one."""
    pupil = np.arange(240) // 2
    teacher = 2 * (pupil // 6) + np.arange(240) % 2 * (pupil // 6 >= alone)
    data = {"y": pupil % 4, "pupil": pupil, "teacher": teacher}
    model = sp.Regression("y ~ (1 | teacher) + (1 | pupil)", data, "poisson")
    assert model.density.coordinates.ordering.cluster_size == size


@pytest.mark.slow
def test_schools_with_slopes_agree_with_gibbs():
    rng, rows = np.random.default_rng(0), 540
    pupil, x = np.arange(rows) // 3, rng.normal(size=rows)
    eta = rng.normal(size=180)[pupil] + (1 + x * rng.normal(0, 0.7, 30)[pupil // 6])
    data = {"y": eta + rng.logistic(size=rows) > 1, "x": x, "pupil": pupil, "school": pupil // 6}
    model = sp.Regression("y ~ x + (x | school) + (1 | pupil)", data, "bernoulli")
    ours, gibbs = (sp.fit(model, method, 2000, seed=1) for method in ("auto", "gibbs"))
    assert "for each of 30 groups" in ours.attrs["plan"]
    compared = sp.compare(model, {"auto": ours, "gibbs": gibbs}, reference="gibbs")
    assert compared.table.loc["auto", "verdict"] == "agrees"
