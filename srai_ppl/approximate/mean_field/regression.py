"""Coordinate ascent for a Gaussian regression: q(β, effects) q(σ) Π q(each factor's sd).

β and the effects share one Gaussian factor, since splitting them would hide most of the
intercept's uncertainty. Its precision is diagonal in the largest factor's levels, which are
eliminated; γ and the other factors' levels form the dense rest.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag, solve_triangular

from srai_ppl.approximate.scale_factor import ScaleFactor, described, scale_factor
from srai_ppl.data.factors import Factor
from srai_ppl.densities.base import Values
from srai_ppl.densities.linear.coordinates import Coordinates
from srai_ppl.densities.linear.density import LinearDensity
from srai_ppl.densities.linear.peaks import top_modes
from srai_ppl.errors import NotApplicable
from srai_ppl.numerics.constants import LOG_2PI

MOST_DENSE_SIZE = 1000


def gaussian_field(density: LinearDensity) -> "GaussianField":
    """It starts at the heaviest mode of the scales, since the ELBO has a peak for each."""
    coordinates = density.coordinates
    if not coordinates.model.family.is_linear_gaussian:
        raise NotApplicable("only a Gaussian regression has closed updates")
    if not (coordinates.is_normal | coordinates.is_flat).all():
        raise NotApplicable("its coefficients' prior is not Gaussian")
    if any(factor.shares_sd for factor in coordinates.cells.factors):
        raise NotApplicable("its closed updates don't cover a smooth")
    if any(len(factor.terms) > 1 for factor in coordinates.cells.factors):
        raise NotApplicable("a correlation has no closed update")
    levels = sorted(len(factor.levels) for factor in coordinates.cells.factors)
    if levels and sum(levels[:-1]) + coordinates.width > MOST_DENSE_SIZE:
        raise NotApplicable("its crossed factors have too many levels for one joint factor")
    point = coordinates.start.copy()
    if found := top_modes(density):
        point[found.axes] = found.modes[0].point
    return GaussianField(coordinates, coordinates.constrain(point[None]))


@dataclass(frozen=True)
class _Round:
    """The Gaussian factor for some expected precisions, and the scales' factors that follow."""

    mean: np.ndarray  # of the dense rest, then of the largest factor
    root: np.ndarray  # the same rows; root @ root.T, plus `own` on the diagonal, is the covariance
    own: np.ndarray
    scales: list[ScaleFactor]
    elbo: float

    @property
    def log_precisions(self) -> np.ndarray:
        return np.log([scale.precision for scale in self.scales])


class GaussianField:
    """`start` holds σ and each factor's standard deviation."""

    def __init__(self, coordinates: Coordinates, start: Values) -> None:
        self.coordinates, self.stand_in, rows = (
            coordinates,
            coordinates.stand_in,
            coordinates.likelihood.rows,
        )
        self.factors = sorted(coordinates.cells.factors, key=lambda factor: len(factor.levels))
        self.names = ["sigma", *(f"{factor.name}_sd" for factor in self.factors)]
        self.start = np.array([-2 * math.log(start[name].item()) for name in self.names])
        sds = dict(
            zip(
                (f.name for f in coordinates.cells.factors),
                coordinates.model.priors.sds,
                strict=True,
            )
        )
        self.priors = [coordinates.model.priors.extras[0], *(sds[f.name][0] for f in self.factors)]
        sizes = [coordinates.width, *(len(factor.levels) for factor in self.factors)]
        ends = np.cumsum(sizes).tolist()
        self.places = [slice(*pair) for pair in pairwise(ends)]
        self.dense = ends[-2] if self.factors else coordinates.width

        self.y, self.weights = rows.y, rows.sizes
        columns = coordinates.likelihood.columns
        self.levels = sparse.hstack(
            [sparse.csr_array((len(self.y), 0)), *map(_indicators, self.factors)], format="csr"
        )
        weighted = self.levels.T @ sparse.diags_array(self.weights)
        cross, own = weighted @ columns.T, (weighted @ self.levels).tocsr()
        others = own[:, : self.dense - coordinates.width].toarray()
        top = [(columns * self.weights) @ columns.T, cross[: self.dense - coordinates.width].T]
        self.gram = np.block([top, [cross, others]])  # every row, and the dense columns
        self.diagonal = own.diagonal()[self.dense - coordinates.width :]
        self.score = np.concatenate([columns @ (self.weights * self.y), weighted @ self.y])
        together = ["beta"] if coordinates.width else []
        together += [f"{factor.name}_effect" for factor in self.factors]
        scales = map(described, self.names, self.priors)
        self.plan: Sequence[str] = [f"{', '.join(together)}: one joint Normal", *scales]

    def ascend(self) -> Iterator[float]:
        """Two rounds, then a leap along their trend if it does better (Varadhan's SQUAREM)."""
        self.best = self._round(self.start)
        while True:
            yield self.best.elbo
            origin = self.best.log_precisions
            first = self._round(origin)
            self.best = self._round(first.log_precisions)
            step = first.log_precisions - origin
            bend = self.best.log_precisions - first.log_precisions - step
            if bend.any():
                length = np.linalg.norm(step) / np.linalg.norm(bend)
                leap = self._round(origin + np.clip(2 * length * step + length**2 * bend, -1, 1))
                self.best = leap if leap.elbo > self.best.elbo else self.best

    def _round(self, log_precisions: np.ndarray) -> _Round:
        coordinates, stand_in, precisions = self.coordinates, self.stand_in, np.exp(log_precisions)
        relative, unit = coordinates.model.priors.relative, coordinates.cells.unit
        strengths = np.where(relative, precisions[0] * unit**2, 1)
        mean, root, own, log_determinant = self._gaussian(precisions, strengths)

        gammas, gamma_root = mean[: coordinates.width], root[: coordinates.width]
        misses = (stand_in.matrix @ gammas - stand_in.target) ** 2
        prior_variances = ((stand_in.matrix @ gamma_root) ** 2).sum(axis=1)
        variances = np.einsum("ij,ij->i", root, root) + own
        # tr(precision × covariance) is the dimension, so the data's share is what the priors leave.
        explained = len(mean) - strengths @ prior_variances
        explained -= precisions[1:] @ [variances[place].sum() for place in self.places]
        residuals = (
            self.y
            - gammas @ coordinates.likelihood.columns
            - self.levels @ mean[coordinates.width :]
        )
        misses += prior_variances
        squares = self.weights @ residuals**2 + explained / precisions[0]
        count = coordinates.cells.count + relative.sum()
        scales = [scale_factor(self.priors[0], count, squares + unit**2 * misses[relative].sum())]
        for prior, place in zip(self.priors[1:], self.places, strict=True):
            expected = mean[place] @ mean[place] + variances[place].sum()
            scales.append(scale_factor(prior, place.stop - place.start, expected))

        elbo = (
            coordinates.cells.constant + count * LOG_2PI / 2 + sum(scale.elbo for scale in scales)
        )
        elbo += stand_in.constant - misses[~relative].sum() / 2
        elbo += (relative & coordinates.is_normal).sum() * math.log(unit)
        entropy = (len(mean) * (1 + LOG_2PI) - log_determinant) / 2
        return _Round(mean, root, own, scales, float(elbo + entropy))

    def _gaussian(
        self, precisions: np.ndarray, strengths: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
        """The mean, the two parts of the covariance, and the precision's log determinant."""
        width, dense, matrix = self.coordinates.width, self.dense, self.stand_in.matrix
        gram, score = precisions[0] * self.gram, precisions[0] * self.score
        gram[:width, :width] += (matrix.T * strengths) @ matrix
        score[:width] += (strengths * self.stand_in.target) @ matrix
        for precision, place in zip(precisions[1:-1], self.places, strict=False):
            gram[place, place] += precision * np.eye(place.stop - place.start)
        own = 1 / (precisions[0] * self.diagonal + precisions[-1])
        slopes = own[:, None] * gram[dense:]
        lower = np.linalg.cholesky(gram[:dense] - gram[dense:].T @ slopes)
        root = solve_triangular(lower, np.eye(dense), lower=True).T
        root, own_part = np.vstack([root, -slopes @ root]), np.append(np.zeros(dense), own)
        log_determinant = 2 * np.log(lower.diagonal()).sum() - np.log(own).sum()
        return root @ (score @ root) + own_part * score, root, own_part, log_determinant

    def draw(self, rng: np.random.Generator, count: int) -> Values:
        best, width = self.best, self.coordinates.width
        drawn = rng.normal(best.mean, np.sqrt(best.own), (count, len(best.mean)))
        drawn += rng.standard_normal((count, self.dense)) @ best.root.T
        sigma, *sds = (scale.draw(rng, count)[:, None] for scale in best.scales)
        values = self.coordinates.fixed_values(np.hstack([drawn[:, :width], np.log(sigma)]))
        for factor, sd, place in zip(self.factors, sds, self.places, strict=True):
            values |= {f"{factor.name}_sd": sd, f"{factor.name}_effect": drawn[:, place, None]}
        return values

    def moments(self) -> tuple[list[str], np.ndarray, np.ndarray]:
        best, likelihood, width = self.best, self.coordinates.likelihood, self.coordinates.width
        labels = [f"beta[{term}]" for term in self.coordinates.model.terms]
        labels += [f"{f.name}_effect[{j}, {f.terms[0]}]" for f in self.factors for j in f.levels]
        labels += ["log(sigma)", *(f"log({f.name}_sd[{f.terms[0]}])" for f in self.factors)]
        log_means, log_variances = np.array([scale.log_moments() for scale in best.scales]).T
        mean = np.concatenate([likelihood.coefficients(best.mean), best.mean[width:], log_means])
        root = np.vstack([likelihood.basis @ best.root[:width], best.root[width:]])
        if len(mean) > MOST_DENSE_SIZE:
            return labels, mean, np.append((root**2).sum(axis=1) + best.own, log_variances)
        return labels, mean, block_diag(root @ root.T + np.diag(best.own), np.diag(log_variances))


def _indicators(factor: Factor) -> sparse.csr_array:
    rows = np.arange(len(factor.codes) + 1)
    shape = len(factor.codes), len(factor.levels)
    return sparse.csr_array((factor.Z[:, 0], factor.codes, rows), shape=shape)
