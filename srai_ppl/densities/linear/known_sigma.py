"""A regression with known standard errors, whose coefficients and effects integrate out exactly."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from srai_ppl.densities.base import Collapsed, Exact, Geometry, Values
from srai_ppl.densities.linear.coordinates import Coordinates
from srai_ppl.densities.linear.density import LinearDensity
from srai_ppl.densities.linear.elimination import Elimination
from srai_ppl.densities.linear.mixed import GroupMarginal, ScaleMarginal
from srai_ppl.errors import NotApplicable
from srai_ppl.numerics.newton import Maximum, inverse_root


class KnownSigmaDensity(LinearDensity):
    def geometry(self) -> Geometry:
        return replace(super().geometry(), suits_quadrature=False)

    def exact(self) -> Exact:
        """β | y is Normal about the penalised, weighted least-squares solution."""
        coordinates, stand_in = self.coordinates, self.coordinates.stand_in
        if self.model.factors or not stand_in.is_exact:
            raise NotApplicable("a closed form needs Normal or flat priors, and no group effects")
        _, gradient, hessian = self.likelihood.derivatives(np.zeros(self.size))
        root = inverse_root(hessian - stand_in.matrix.T @ stand_in.matrix)[0]
        mean = root @ ((gradient + stand_in.target @ stand_in.matrix) @ root)

        def draw(rng: np.random.Generator, count: int) -> Values:
            return coordinates.fixed_values(mean + rng.standard_normal((count, self.size)) @ root.T)

        log_evidence = Maximum(mean, self.log_density(mean[None])[0], root, True).log_mass
        return Exact("beta from its Normal", draw, None if self.improper else log_evidence)

    def collapsed(self) -> Collapsed:
        return self._marginal if self.model.factors else super().collapsed()

    @cached_property
    def _marginal(self) -> Collapsed:
        return KnownSigmaMarginal(self.coordinates)


class KnownSigmaMarginal(GroupMarginal):
    """p(standard deviations, correlations | y)."""

    description = ScaleMarginal.description

    def __init__(self, coordinates: Coordinates) -> None:
        super().__init__(coordinates, first_axis=coordinates.width)
        likelihood = coordinates.likelihood
        prior_rows = np.column_stack([self.stand_in.matrix, self.stand_in.target])
        self.elimination = Elimination(
            likelihood.columns,
            *likelihood.working_data(),
            coordinates.cells.factors,
            coordinates.ordering,
            prior_rows,
        )
        self.is_exact, self.cost = self.stand_in.is_exact, self.elimination.cost

    def log_density(self, points: np.ndarray) -> np.ndarray:
        roots, log_prior = self.covariances(points)
        integral = self.elimination.log_marginal(np.ones(len(points)), roots)
        return log_prior + self.stand_in.constant + self.coordinates.cells.constant + integral

    def complete(self, rng: np.random.Generator, points: np.ndarray) -> tuple[Values, np.ndarray]:
        roots, _ = self.covariances(points)
        gammas, effects = self.elimination.draw(rng, np.ones(len(points)), roots)
        return self.named(gammas, points, effects), self.stand_in.correction(gammas)
