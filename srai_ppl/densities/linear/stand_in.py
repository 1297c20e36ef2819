"""A Gaussian stand-in for the coefficients' prior, under which they can be integrated out."""

from typing import TYPE_CHECKING

import numpy as np

from srai_ppl.densities.linear.fixed_prior import fixed_priors
from srai_ppl.model.priors.log_priors import log_priors

if TYPE_CHECKING:
    from srai_ppl.densities.linear.coordinates import Coordinates

WIDENING = 100.0


class StandIn:
    """The prior as pseudo-observations: matrix @ γ ≈ target ± 1, with density e^constant at best.

    Normal and flat priors stand for themselves. Any other gives way to a very wide Gaussian, so
    that the correction, true prior over stand-in, stays bounded.
    """

    def __init__(self, at: "Coordinates") -> None:
        self.prior = at.prior
        self.others = np.flatnonzero(~(at.is_normal | at.is_flat))
        self.is_exact = not len(self.others)
        widths = at.widths * np.where(at.is_normal, 1, WIDENING * np.maximum(at.tension, 1))
        self.matrix = at.prior.matrix / widths[:, None]
        self.target = (at.locations - at.prior.centre) / widths
        self.log_widths = np.where(at.is_flat, 0, np.log(np.sqrt(2 * np.pi) * widths))
        self.constant = at.prior.constant - self.log_widths.sum()

    def log_density(self, gammas: np.ndarray) -> np.ndarray:
        misses = gammas @ self.matrix.T - self.target
        return self.constant - np.einsum("mk,mk->m", misses, misses) / 2

    def log_sigma_prior(self, log_sigmas: np.ndarray) -> np.ndarray:
        """The true prior of log σ, for points of one axis."""
        rows = self.prior.extra_rows
        return (log_priors(rows, np.exp(log_sigmas)) + log_sigmas)[:, 0]

    def log_ratio(self, fixed: np.ndarray) -> np.ndarray:
        """log(true prior of γ and the extras) − log(stand-in for γ)."""
        return fixed_priors(self.prior, fixed)[0] - self.log_density(fixed[:, : len(self.target)])

    def correction(self, fixed: np.ndarray) -> np.ndarray:
        """The same for a Gaussian model, whose marginal already has the true prior of σ."""
        prior, other = self.prior, self.others
        if self.is_exact:
            return np.zeros(len(fixed))
        gammas = fixed[:, :-1]
        true = log_priors(prior.rows[other], gammas @ prior.matrix[other].T + prior.centre[other])
        misses = gammas @ self.matrix[other].T - self.target[other]
        return (true + misses**2 / 2 + self.log_widths[other]).sum(axis=1)
