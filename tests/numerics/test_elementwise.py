import numpy as np
import pytest
from scipy import special

from srai_ppl.numerics import elementwise


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (elementwise.exp, np.exp),
        (elementwise.expit, special.expit),
        (elementwise.ndtr, special.ndtr),
    ],
)
def test_large_arrays_get_scipys_values(ours, theirs):
    x = np.append(np.linspace(-37, 37, elementwise.LARGE), [np.nan, np.inf, -np.inf, -800])
    x = x.reshape(2, -1).T
    np.testing.assert_allclose(ours(x), theirs(x), rtol=1e-12)
