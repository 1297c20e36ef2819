"""Coordinate ascent for the normal hierarchy: q(theta) q(mu) q(tau) q(sigma)."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from srai_ppl.approximate.scale_factor import ScaleFactor, described, scale_factor
from srai_ppl.densities.base import Values
from srai_ppl.densities.hierarchy.normal import NormalMarginal
from srai_ppl.densities.modes import find_modes
from srai_ppl.model.priors.conjugacy import normal_update
from srai_ppl.model.priors.tails import as_normal
from srai_ppl.numerics.constants import LOG_2PI


class NormalField:
    """It starts at the heaviest mode of the marginal, since the ELBO has a peak for each."""

    def __init__(self, marginal: NormalMarginal) -> None:
        self.marginal, self.units, self.priors = marginal, marginal.units, marginal.priors
        start = marginal.hyperparameters(find_modes(marginal)[0].point[None])
        self.precisions = {"sigma": 1.0} | {name: float(s[0]) ** -2 for name, s in start.items()}
        # Means are measured from the data's centre.
        self.mu = float(marginal.mu_given(start)[0][0]) - marginal.centre, math.inf
        self.scales: dict[str, ScaleFactor] = {}
        scales = [described(name, self.priors[name]) for name in start]
        self.plan: Sequence[str] = ["theta: Normal", "mu: Normal", *scales]

    def ascend(self) -> Iterator[float]:
        while True:
            self._update_means()
            yield self._update_scales() + self._mean_terms()

    def _update_means(self) -> None:
        weights, means, _ = self.units.normal
        between, weights = self.precisions["tau"], weights * self.precisions["sigma"]
        gaps = means - self.marginal.centre
        prior_mean, prior_precision = as_normal(self.priors["mu"]) or (0.0, 0.0)
        prior_mean -= self.marginal.centre
        # Solving for the means of mu and theta at once is the limit of updating them in turn.
        shares = 1 / (1 / between + 1 / weights)
        mean, _ = normal_update(prior_mean, prior_precision, shares @ gaps, shares.sum())
        self.mu = mean, prior_precision + between * len(gaps)
        self.theta = normal_update(mean, between, weights * gaps, weights)

    def _update_scales(self) -> float:
        """Returns the ELBO's terms for the scales, theta's population and the data."""
        (theta, precisions), (mu, precision) = self.theta, self.mu
        weights, means, within = self.units.normal
        between = ((theta - mu) ** 2 + 1 / precisions + 1 / precision).sum()
        self.scales["tau"] = scale_factor(self.priors["tau"], len(theta), between)
        squares = within.sum() + weights @ ((means - self.marginal.centre - theta) ** 2)
        squares += weights @ (1 / precisions)
        known = 0.0
        if "sigma" in self.priors:
            self.scales["sigma"] = scale_factor(self.priors["sigma"], len(self.units.y), squares)
        else:
            known = self.units.row_constants.sum() - squares / 2
        self.precisions |= {name: factor.precision for name, factor in self.scales.items()}
        return float(known + sum(factor.elbo for factor in self.scales.values()))

    def _mean_terms(self) -> float:
        """The entropies of theta and mu, and the expected log prior of mu."""
        prior, (mu, precision) = self.priors["mu"], self.mu
        entropy = (1 + LOG_2PI - np.log(np.append(self.theta[1], precision))).sum() / 2
        prior_precision = (as_normal(prior) or (0.0, 0.0))[1]
        at_mean = prior.log_density(self.marginal.centre + mu)
        return float(entropy + at_mean - prior_precision / precision / 2)

    def draw(self, rng: np.random.Generator, count: int) -> Values:
        centre, (theta, precisions), (mu, precision) = self.marginal.centre, self.theta, self.mu
        return {
            "mu": rng.normal(centre + mu, precision**-0.5, count),
            **{name: factor.draw(rng, count) for name, factor in self.scales.items()},
            "theta": rng.normal(centre + theta, precisions**-0.5, (count, len(theta))),
        }

    def moments(self) -> tuple[list[str], np.ndarray, np.ndarray]:
        centre, (theta, precisions), (mu, precision) = self.marginal.centre, self.theta, self.mu
        means, variances = np.array([factor.log_moments() for factor in self.scales.values()]).T
        return (
            ["mu", *(f"log({name})" for name in self.scales), *self.units.labels("theta")],
            np.concatenate([[centre + mu], means, centre + theta]),
            np.concatenate([[1 / precision], variances, 1 / precisions]),
        )
