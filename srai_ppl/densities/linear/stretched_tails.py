"""Axes on which a Student's t prior has light tails where the likelihood is flat.

Under separation the likelihood levels off, so the posterior keeps the prior's tail, which spans
orders of magnitude and escapes every proposal. With the coefficient at centre + scale sinh(t),
that tail falls exponentially in t.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import null_space, qr, solve_triangular

from srai_ppl.densities.base import Collapsed, Values
from srai_ppl.densities.linear.coordinates import Coordinates
from srai_ppl.densities.linear.information import Information
from srai_ppl.model.priors.log_priors import KIND, STUDENT

FARTHEST = 100.0  # in t. Even a tail as heavy as ν = 0.2 has only e⁻²⁰ of its mass beyond it.


def free_tails(coordinates: Coordinates) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients that only a t prior holds, and the change in γ for one scale of each."""
    cells, priors, prior = coordinates.cells, coordinates.model.priors, coordinates.prior
    is_student = prior.rows[:, KIND] == STUDENT
    none = np.zeros(0, dtype=int), np.zeros((0, coordinates.width))
    if not is_student.any() or cells.family.is_linear_gaussian:
        return none
    errors = np.linalg.norm(prior.matrix, axis=1)
    widths = np.where(is_student, coordinates.widths, errors)
    found = Information.of(
        cells, cells.triangle[:-1, :-1], priors.mixing / widths[:, None], np.zeros(len(widths))
    )
    if found is None:
        return none
    is_light = np.array([each.proper for each in priors.coefficients]) & ~is_student
    free = null_space(np.vstack([found.axes, np.eye(len(widths))[is_light]]), rcond=1e-8)
    if not free.size:
        return none
    order = qr(free[is_student].T, pivoting=True)[2][: free.shape[1]]
    chosen = np.flatnonzero(is_student)[order]
    moves = widths[:, None] * free @ np.linalg.inv(free[chosen])
    return chosen, solve_triangular(prior.matrix, moves).T


class StretchedTails(Collapsed):
    """The whole posterior of a regression without groups. Nothing is integrated out."""

    description = "beta: on a sinh scale where only its heavy-tailed prior holds it"

    def __init__(
        self,
        coordinates: Coordinates,
        tails: tuple[np.ndarray, np.ndarray],
        log_density: Callable[[np.ndarray], np.ndarray],
        cost: float,
    ) -> None:
        self.coordinates, self._log_density, self.cost = coordinates, log_density, cost
        self.size, prior, (chosen, moves) = coordinates.size, coordinates.prior, tails
        extras = ((0, 0), (0, self.size - coordinates.width))
        # t = rows @ point + shift
        self.rows = np.pad(prior.matrix[chosen] / coordinates.widths[chosen, None], extras)
        self.shift = (prior.centre - coordinates.locations)[chosen] / coordinates.widths[chosen]
        self.moves = np.pad(moves, extras)

    def _stretched(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The regression's own points, and the log Jacobian."""
        t = points @ self.rows.T + self.shift
        held = t.clip(-FARTHEST, FARTHEST)
        log_jacobian = np.where(t == held, np.log(np.cosh(held)), -np.inf).sum(axis=1)
        return points + (np.sinh(held) - t) @ self.moves, log_jacobian

    def log_density(self, points: np.ndarray) -> np.ndarray:
        stretched, log_jacobian = self._stretched(points)
        return self._log_density(stretched) + log_jacobian

    def complete(self, rng: np.random.Generator, points: np.ndarray) -> tuple[Values, np.ndarray]:
        return self.coordinates.constrain(self._stretched(points)[0]), np.zeros(len(points))

    def starts(self) -> np.ndarray:
        """The rough estimate, and the same with these coefficients at their priors' centres."""
        changes = np.array([np.arcsinh(self.shift) - self.shift, -self.shift])
        return self.coordinates.start + changes @ self.moves

    def labels(self) -> list[str]:
        return [f"the stretched {label} axis" for label in self.coordinates.labels()]
