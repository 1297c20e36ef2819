"""Whether counts vary more than a Poisson or binomial regression allows."""

import numpy as np
from scipy.special import chdtrc

from srai_ppl.alerts import option
from srai_ppl.model.families.base import Family
from srai_ppl.model.glm import Likelihood
from srai_ppl.model.rows import Rows
from srai_ppl.numerics.newton import maximise

LEAST_RATIO = 1.2  # of variances; below it, intervals are less than a tenth too narrow
FALSE_ALARMS = 1e-4


def has_fixed_variance(family: Family, rows: Rows) -> bool:
    """Whether the mean fixes a variance that the data could exceed."""
    return family.fixed_variance(np.zeros(1), rows) is not None


def overdispersion(family: Family, rows: Rows, eta: np.ndarray, width: int) -> list[str]:
    """A caution, or none, about a fit of `width` coefficients. `eta` includes the offset.

    The ratio is Pearson's, Σ (y − μ)²/v over n − p. Its χ² law fails where variances v are small,
    so the test weighs each row by v/(1 + v), on Satterthwaite's degrees of freedom.
    """
    mean = rows.trials * family.inverse_link(eta)
    variance = family.fixed_variance(eta, rows)
    assert variance is not None
    squares, count = (rows.y - mean) ** 2, rows.weights @ (rows.trials > 0)
    weights = rows.weights / (1 + variance)
    found, expected = weights @ squares, weights @ variance * (1 - width / count)
    if not found > LEAST_RATIO * expected > 0:
        return []
    spread = weights @ (variance * (2 * variance + 1) / (1 + variance)) * (1 - width / count)
    if not chdtrc(2 * expected**2 / spread, 2 * expected * found / spread) < FALSE_ALARMS:
        return []
    ratio = rows.weights @ (squares / np.maximum(variance, 1e-300)) / (count - width)
    if not ratio > LEAST_RATIO:
        return []
    wider = family.overdispersed
    remedy = f"Use {option('family', wider)}" if wider else "Fit an effect for each row"
    return [
        f"The responses vary {ratio:.3g} times as much as the {family.name} family allows, so the "
        f"intervals are too narrow. {remedy}, or estimate with {option('cov', 'HC3')}."
    ]


def overdispersion_at_peak(likelihood: Likelihood, X: np.ndarray, rows: Rows) -> list[str]:
    """`overdispersion` at the likelihood's peak, which is sought only if a rough fit looks bad."""
    family, width = likelihood.family, X.shape[1]
    if not has_fixed_variance(family, rows):
        return []
    with np.errstate(all="ignore"):
        rough = X @ likelihood.origin + rows.offset
        # The rough fit lies too high for small counts, which would hide their excess.
        shares = rows.weights @ rows.y, rows.weights @ (rows.trials * family.inverse_link(rough))
        seen, fitted = family.apply_link(np.array(shares) / (rows.weights @ rows.trials))
        if not overdispersion(family, rows, rough + (seen - fitted), width):
            return []
        peak = maximise(likelihood.derivatives, likelihood.start, tolerance=1e-2, iterations=30)
        eta = X @ likelihood.coefficients(peak.point) + rows.offset
        return overdispersion(family, rows, eta, width)
