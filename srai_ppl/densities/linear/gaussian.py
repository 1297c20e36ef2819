"""Gaussian regression without group effects: its closed form, and the marginal of σ."""

import math
from collections.abc import Callable

import numpy as np

from srai_ppl.densities.base import Collapsed, Exact, Values
from srai_ppl.densities.linear.coordinates import Coordinates
from srai_ppl.densities.linear.propriety import improper_labels
from srai_ppl.errors import NotApplicable
from srai_ppl.model.priors.conjugacy import precision_update
from srai_ppl.model.priors.tails import precision_gamma
from srai_ppl.numerics.constants import LOG_2PI
from srai_ppl.numerics.normals import standard_normals


def conjugate_posterior(
    coordinates: Coordinates, log_density: Callable[[np.ndarray], np.ndarray]
) -> Exact:
    """1/σ² | y is Gamma, and β | σ, y is Normal about the penalised least-squares solution."""
    model = coordinates.model
    if not model.family.is_linear_gaussian or model.factors:
        raise NotApplicable("only a Gaussian regression without group effects has a closed form")
    gamma = precision_gamma(model.priors.extras[0])
    if (
        gamma is None
        or not (coordinates.is_flat | (coordinates.is_normal & model.priors.relative)).all()
    ):
        raise NotApplicable(
            "its prior is not conjugate ('flat', NormalInverseGamma and Zellner are)"
        )
    unit, width, residuals = (
        coordinates.cells.unit,
        coordinates.width,
        coordinates.likelihood.rows.y,
    )
    z_scores = coordinates.prior_z_scores
    squares = residuals @ residuals + unit**2 * (z_scores @ z_scores)
    shape, rate = precision_update(
        *gamma, coordinates.cells.count - coordinates.is_flat.sum(), squares
    )

    def draw(rng: np.random.Generator, count: int) -> Values:
        sigma = np.sqrt(rate / rng.standard_gamma(shape, (count, 1)))
        gammas = rng.standard_normal((count, width)) * (sigma / unit)
        return coordinates.fixed_values(np.hstack([gammas, np.log(sigma)]))

    # The evidence is joint over posterior, at any one point: here γ = 0 and σ² = rate/shape.
    log_sigma = math.log(rate / shape) / 2
    posterior = math.log(2) + shape * (math.log(shape) - 1) - math.lgamma(shape)
    posterior -= width * (log_sigma - math.log(unit) + LOG_2PI / 2)
    joint = log_density(np.append(np.zeros(width), log_sigma)[None])[0]
    return Exact(
        f"1/sigma² from Gamma(shape={shape:.4g}, rate={rate:.4g}), then beta from its Normal",
        draw,
        None if improper_labels(model) else float(joint - posterior),
    )


class ResidualMarginal(Collapsed):
    """p(log σ | y). One rotation makes the coefficients independent for every σ at once."""

    size = 1
    description = "beta: integrated out, then drawn from its Normal given sigma"

    def __init__(self, coordinates: Coordinates) -> None:
        self.coordinates, self.stand_in = coordinates, coordinates.stand_in
        errors = np.linalg.norm(coordinates.prior.matrix, axis=1)
        # A stand-in serves a prior that the data outweigh and don't contradict.
        outweighed = (errors < coordinates.widths / 2) & (coordinates.prior_z_scores < 3)
        if coordinates.model.priors.relative.any() or not outweighed[self.stand_in.others].all():
            raise NotApplicable("its coefficients' prior is not Gaussian")
        self.is_exact = self.stand_in.is_exact
        self.cost = 3e-8 + coordinates.width * (1e-8 if self.is_exact else 3e-8)
        # Rotated coefficient k has the data's `observed ≈ gain δ ± σ`, and a Normal prior.
        left, gain, self.rotation = np.linalg.svd(coordinates.likelihood.columns.T)
        rotated = coordinates.likelihood.rows.y @ left
        observed, self.squares = rotated[:-1], rotated[-1] ** 2
        prior, target = self.stand_in.matrix @ self.rotation.T, self.stand_in.target
        prior_precision, prior_score = (prior**2).sum(axis=0), target @ prior
        # Each is a weighted sum of the data's part and the prior's.
        self.precisions = np.column_stack([gain**2, prior_precision])
        self.scores = np.column_stack([gain * observed, prior_score])
        # (gain × mean − observed) × precision, in a form that doesn't cancel when σ is tiny.
        self.misses = (gain * prior_score - observed * prior_precision)[:, None]
        self.constant = coordinates.cells.constant + self.stand_in.constant
        self.constant += (coordinates.width * LOG_2PI - target @ target) / 2

    def _conditional(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rotated coefficients' means and precisions given σ, with a column for each point."""
        weights = np.ones((2, len(points)))
        weights[0] = np.exp(-2 * points[:, 0])
        precision = self.precisions @ weights
        return self.scores @ weights / precision, precision

    def log_density(self, points: np.ndarray) -> np.ndarray:
        (mean, precision), log_sigma = self._conditional(points), points[:, 0]
        squares = self.squares + ((self.misses / precision) ** 2).sum(axis=0)
        rest = self.precisions[:, 1] @ mean**2 - 2 * self.scores[:, 1] @ mean
        rest += np.log(precision).sum(axis=0)
        return (
            self.constant + self.stand_in.log_extras_prior(points)
            - self.coordinates.cells.count * log_sigma
            - (squares * np.exp(-2 * log_sigma) + rest) / 2
        )  # fmt: skip

    def complete(self, rng: np.random.Generator, points: np.ndarray) -> tuple[Values, np.ndarray]:
        mean, precision = self._conditional(points)
        rotated = mean + standard_normals(rng, mean.shape) / np.sqrt(precision)
        fixed = np.hstack([rotated.T @ self.rotation, points])
        return self.coordinates.fixed_values(fixed), self.stand_in.correction(fixed)

    def starts(self) -> np.ndarray:
        return self.coordinates.start[None, -1:]

    def scans(self) -> dict[int, tuple[float, float]]:
        return {0: self.coordinates.scans()[self.coordinates.width]}

    def bounds(self) -> dict[int, tuple[float, float]]:
        return {
            axis - self.coordinates.width: ends for axis, ends in self.coordinates.bounds().items()
        }

    def labels(self) -> list[str]:
        return ["log(sigma)"]
