"""A Gaussian stand-in for the coefficients' prior, under which they can be integrated out."""

import numpy as np
from scipy.special import expit

from srai_ppl.densities.linear.fixed_prior import FixedPrior, fixed_priors
from srai_ppl.model.extras import IDENTITY, LOGIT
from srai_ppl.model.priors.log_priors import log_priors

WIDENING = 100.0


class StandIn:
    """The prior as pseudo-observations: matrix @ γ ≈ target ± 1, with density e^constant at best.

    Normal and flat priors stand for themselves. Any other gives way to a very wide Gaussian, so
    that the correction, true prior over stand-in, stays bounded. `z_scores` say how many
    of its prior's `widths` each coefficient's rough estimate lies from that prior's location.
    """

    def __init__(
        self, prior: FixedPrior, locations: np.ndarray, widths: np.ndarray, z_scores: np.ndarray,
        *, is_normal: np.ndarray, is_flat: np.ndarray,
    ) -> None:  # fmt: skip
        self.prior = prior
        self.others = np.flatnonzero(~(is_normal | is_flat))
        self.is_exact = not len(self.others)
        widths = widths * np.where(is_normal, 1, WIDENING * np.maximum(z_scores, 1))
        self.matrix = prior.matrix / widths[:, None]
        self.target = (locations - prior.centre) / widths
        self.log_widths = np.where(is_flat, 0, np.log(np.sqrt(2 * np.pi) * widths))
        self.constant = prior.constant - self.log_widths.sum()

    def log_density(self, gammas: np.ndarray) -> np.ndarray:
        misses = self.matrix @ gammas.T - self.target[:, None]
        return self.constant - np.einsum("km,km->m", misses, misses) / 2

    def log_extras_prior(self, free: np.ndarray) -> np.ndarray:
        """The true prior of log σ, or of any other extras but cutpoints on their links' scales."""
        is_logit, is_signed = self.prior.links == LOGIT, self.prior.links == IDENTITY
        log_jacobian = np.where(is_signed, 0, free)
        extras = np.where(is_signed, free, np.exp(log_jacobian))
        if is_logit.any():
            log_jacobian -= 2 * is_logit * np.logaddexp(0, free)
            extras = np.where(is_logit, expit(free), extras)
        return (log_priors(self.prior.extra_rows, extras) + log_jacobian).sum(axis=1)

    def log_ratio(self, fixed: np.ndarray) -> np.ndarray:
        """log(true prior of γ and the extras) − log(stand-in for γ)."""
        return fixed_priors(self.prior, fixed)[0] - self.log_density(fixed[:, : len(self.target)])

    def correction(self, fixed: np.ndarray) -> np.ndarray:
        """The same for a Gaussian model, whose marginal already has the true prior of σ."""
        prior, other = self.prior, self.others
        if self.is_exact:
            return np.zeros(len(fixed))
        gammas = fixed[:, : len(self.target)]
        true = log_priors(prior.rows[other], gammas @ prior.matrix[other].T + prior.centre[other])
        misses = gammas @ self.matrix[other].T - self.target[other]
        return (true + misses**2 / 2 + self.log_widths[other]).sum(axis=1)
