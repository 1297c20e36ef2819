"""Two integrals over the effects, each taken about their mode: Laplace's, and quadrature."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from srai_ppl.frequentist.estimate.mixed.precision import Precision
from srai_ppl.model.families.stacked import Stacked
from srai_ppl.model.glm import Likelihood


class RowTerms(NamedTuple):
    """The log-likelihood given the effects."""

    total: float
    values: np.ndarray  # of each row's terms that hold η
    slopes: np.ndarray  # ∂ℓ/∂η, stacked as η is
    curvature: np.ndarray  # −∂²ℓ/∂η², shaped (predictors, predictors, rows)
    by_extra: np.ndarray  # the gradient in the extras' free values


def row_terms(likelihood: Likelihood, eta: np.ndarray, free: np.ndarray) -> RowTerms:
    total, found, by_extra = likelihood.by_row(eta, free)
    family, curvature = likelihood.family, found[None, 2:3]
    if isinstance(family, Stacked):
        curvature = family.curvatures(eta, likelihood.rows, likelihood._expanded(free[None])[0])
    return RowTerms(total, found[0, : curvature.shape[2]], found[1], curvature, by_extra)


class Mode(NamedTuple):
    """The likeliest latent values u, given the other parameters."""

    latent: np.ndarray
    free: np.ndarray  # the family's extras
    value: float  # ℓ − ‖u‖²/2
    eta: np.ndarray
    rows: RowTerms
    precision: Precision


class Derivatives(NamedTuple):
    """Those of an integral's logarithm, each with the others held."""

    by_eta: np.ndarray
    by_design: np.ndarray
    by_mode: np.ndarray | float
    stretch: np.ndarray | float  # in −log |H|/2, for the group of each row


class Laplace:
    """The integrand is taken to be Normal, so its mode is the only node."""

    correction = 0.0  # to Laplace's log-likelihood

    def __init__(self, mode: Mode) -> None:
        self.mode = mode

    def derivatives(self) -> Derivatives:
        slopes = self.mode.rows.slopes
        return Derivatives(slopes, self.mode.precision.design.outer(slopes, self.mode.latent), 0, 1)

    def gain(self, at_mode: RowTerms, free: np.ndarray) -> float:
        """Under other extras, how far ℓ averaged over the nodes lies above ℓ at the mode."""
        return 0.0


class Quadrature(Laplace):
    """Adaptive Gauss-Hermite quadrature, for one effect in each group (Liu and Pierce 1994).

    With g a group's log integrand and h its curvature at the mode û, the nodes are û + x/√h, and
    the correction is log Σ weight exp(g(node) − g(û) + x²/2).
    """

    def __init__(self, mode: Mode, likelihood: Likelihood, nodes: int) -> None:
        self.mode, self.likelihood, self.design = mode, likelihood, mode.precision.design
        self.codes = self.design.pattern.index[0]
        self.groups = self.codes[: len(mode.rows.values)]
        x, log_weights = _rule(nodes)
        self.shifts = x[:, None] / np.sqrt(mode.precision.factor.pivots)
        self.etas = mode.eta + self.shifts.take(self.codes, axis=1) * self.design.sparse
        gains, self.slopes = self._at_nodes(mode.rows, mode.free)
        terms = gains - self.shifts * (mode.latent + self.shifts / 2) + log_weights[:, None]
        terms[np.isnan(terms)] = -np.inf  # a node can lie outside the link's range
        highest = terms.max(axis=0)
        self.shares = np.exp(terms - highest)
        sums = self.shares.sum(axis=0)
        self.shares /= sums
        self.correction = float((highest + np.log(sums)).sum())

    def derivatives(self) -> Derivatives:
        design, latent = self.design, self.mode.latent
        shares = self.shares.take(self.codes, axis=1)
        slopes = np.where(shares > 0, self.slopes, 0) * shares
        mean, moment = slopes.sum(axis=0), (slopes * self.shifts.take(self.codes, axis=1)).sum(0)
        by_prior = self.shares * (latent + self.shifts)
        by_mode = design.transposed_times(mean) - by_prior.sum(axis=0)
        stretch = 1 + design.transposed_times(moment) - (by_prior * self.shifts).sum(axis=0)
        return Derivatives(mean, design.outer(mean, latent) + moment, by_mode, stretch[self.codes])

    def gain(self, at_mode: RowTerms, free: np.ndarray) -> float:
        gains = self._at_nodes(at_mode, free)[0]
        return float(np.vdot(self.shares, np.where(self.shares > 0, gains, 0)))

    def _at_nodes(self, at_mode: RowTerms, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each node, how far each group's ℓ lies above that at the mode, and ∂ℓ/∂η."""
        gains, slopes = np.empty(self.shifts.shape), np.empty(self.etas.shape)
        size = gains.shape[1]
        for k, eta in enumerate(self.etas):
            values, slopes[k], *_ = self.likelihood.by_row(eta, free)[1]
            gains[k] = np.bincount(self.groups, values[: len(self.groups)] - at_mode.values, size)
        return gains, slopes


@cache
def _rule(nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """The nodes x for a standard Normal, and log weight + x²/2."""
    x, weights = hermegauss(nodes)
    return x, np.log(weights / weights.sum()) + x**2 / 2
