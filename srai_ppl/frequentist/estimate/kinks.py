"""The peak of a likelihood with a kink in every row, near which Newton's method stalls."""

from dataclasses import replace

import numpy as np

from srai_ppl.frequentist.estimate.edges import maximum_on_plane
from srai_ppl.model.glm import Likelihood
from srai_ppl.numerics.newton import Maximum, inverse_root
from srai_ppl.numerics.quantile import solve_quantile

MOST_ROUNDS = 50
NUDGE = 1e-6  # in the spread of the residuals


def peak_on_kinks(likelihood: Likelihood, peak: Maximum) -> Maximum:
    """Take turns: the coefficients by a quantile regression, and the extras by Newton's method."""
    family, rows, width = likelihood.family, likelihood.rows, likelihood.width

    def level(point: np.ndarray) -> float | None:
        return family.quantile_level(
            likelihood.natural(point[None, :width], point[None, width:])[1][0]
        )

    if level(peak.point) is None:
        return peak
    X, y = (likelihood.columns * rows.weights).T, (rows.y - rows.offset) * rows.weights
    best = replace(peak, value=-np.inf)
    for _ in range(MOST_ROUNDS):
        gammas = solve_quantile(X, y, level(best.point) or 0.5).coefficients
        start, held = np.append(gammas, best.point[width:]), np.eye(likelihood.size)[:width]
        best, previous = maximum_on_plane(likelihood, start, held, 1e-7), best
        if not best.value > previous.value + 1e-9:
            break
    # Some rows now lie on their kinks, where rounding would pick the side. Each side counts half.
    every, nudge = np.arange(len(rows.y)), NUDGE * likelihood.cells.unit
    sides = (likelihood.of_rows(every, y=rows.y + sign * nudge) for sign in (1, -1))
    hessian = sum(side.derivatives(best.point)[2] for side in sides) / 2
    return replace(best, root=inverse_root(np.asarray(hessian))[0])
