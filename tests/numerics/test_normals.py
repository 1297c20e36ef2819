import numpy as np
from scipy import stats

from srai_ppl.numerics.normals import box_muller, standard_normals


def test_the_transform_is_box_and_mullers_to_rounding():
    u, v = np.random.default_rng(0).random((2, 1000))
    u[:2] = v[1:3] = 0, 1 - 2.0**-53
    expected = np.sqrt(-2 * np.log1p(-u)) * np.exp(2j * np.pi * (v - 0.5))
    box_muller(u, v)
    np.testing.assert_allclose(u + 1j * v, expected, rtol=1e-13)


def test_an_odd_number_of_draws_is_standard_normal():
    draws = standard_normals(np.random.default_rng(0), (101, 3, 99))
    assert draws.shape == (101, 3, 99)
    assert stats.kstest(draws.ravel(), "norm").pvalue > 0.001
