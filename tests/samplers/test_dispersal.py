"""Starting points."""

import numpy as np

import srai_ppl as sp
from srai_ppl.densities.linear.working import ApproximateMarginal
from srai_ppl.samplers.dispersal import Dispersal


def test_a_start_is_found_where_every_draw_of_the_approximation_is_impossible(monkeypatch):
    rng, complete = np.random.default_rng(0), ApproximateMarginal.complete
    data = {"y": rng.gamma(2, size=30), "g": np.arange(30) % 5}
    density = sp.Regression("y ~ (1 | g)", data, "gamma", "identity").density

    def with_negative_means(*given):
        values, corrections = complete(*given)
        return values | {"beta": values["beta"] - 100}, corrections

    monkeypatch.setattr(ApproximateMarginal, "complete", with_negative_means)
    dispersal = Dispersal(density)
    assert dispersal.modes
    assert np.isfinite(density.log_density(dispersal.point(rng)[None]))
