import numpy as np
import pytest

from srai_ppl.densities.base import Target
from srai_ppl.densities.modes import find_modes


class Ridges(Target):
    """Wide priors, and data that put a + b at ±2. On each axis alone the two modes overlap."""

    size = 2

    def __init__(self, starts):
        self._starts = np.array(starts, dtype=float)

    def log_density(self, points):
        return -((points.sum(axis=1) ** 2 - 4) ** 2) / 0.02 - (points**2).sum(axis=1) / 200

    def starts(self):
        return self._starts


def test_climbs_that_end_at_one_place_give_one_mode():
    (mode,) = find_modes(Ridges([[1, 1.1], [5, -3], [-4, 6.2]]))
    np.testing.assert_allclose(mode.point, [1, 1], atol=0.01)


@pytest.mark.parametrize(("starts", "thorough"), [([[1, 1], [-1, -1]], False), ([[1, 1]], True)])
def test_a_new_mode_may_be_distant_in_a_slanted_direction_only(starts, thorough):
    modes = find_modes(Ridges(starts), thorough)
    np.testing.assert_allclose(sorted(mode.point.sum() for mode in modes), [-2, 2], atol=0.01)
