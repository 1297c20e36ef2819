"""Two normal samples with one sigma under the JZS prior: the model of the Bayesian t test."""

from collections.abc import Callable
from typing import Any

import numpy as np

from srai_ppl.densities.base import Collapsed, Layout, Values
from srai_ppl.densities.compiled import Compiled
from srai_ppl.densities.conjugate.base import UnitsDensity
from srai_ppl.densities.conjugate.unit import Unit
from srai_ppl.densities.units import Units
from srai_ppl.errors import ModelError


class TwoGroupDensity(UnitsDensity):
    """The axes are the difference, log sigma, and the standardised mean of all the rows."""

    size, cost = 3, 2e-7
    improper = ("grand mean", "sigma")

    def __init__(self, units: Units, part: Unit, layout: Layout, build: Callable[[], Any]) -> None:
        super().__init__(units, layout, build)
        self.part, self.count = part, len(units.y)
        self.shares = units.sizes / self.count
        self.centre = float(self.shares @ units.normal.means)

    def compiled(self, gradient: bool = False) -> Compiled:
        return self.part.compiled()

    def derivatives(self, point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        values, gradients = self.gradients(point[None])
        hessian = -np.eye(3)
        hessian[:2, :2] = self.part.derivatives(point[:2])[2]
        return values[0], gradients[0], hessian

    def starts(self) -> np.ndarray:
        return np.pad(self.part.starts(), ((0, 0), (0, 1)))

    def labels(self) -> list[str]:
        return [*self.part.labels(), "standardised(mean)"]

    def constrain(self, points: np.ndarray) -> Values:
        difference, sigma = points[:, :1], np.exp(points[:, 1])
        mean = self.centre + sigma * points[:, 2] / np.sqrt(self.count)
        return {"mu": mean[:, None] + difference * (self.shares[::-1] * [1, -1]), "sigma": sigma}

    def unconstrain(self, values: Values) -> np.ndarray:
        mu, sigma = values["mu"], values["sigma"]
        z = (mu @ self.shares - self.centre) * np.sqrt(self.count) / sigma
        return np.column_stack([mu[:, 0] - mu[:, 1], np.log(sigma), z])

    def log_prior(self, values: Values) -> Values:
        """The difference's density is the second mean's, given the first, which is flat."""
        mu, sigma = values["mu"], values["sigma"]
        effect, scale = self.part.priors.values()
        second = effect.log_density((mu[:, 0] - mu[:, 1]) / sigma) - np.log(sigma)
        return {"mu": np.column_stack([0 * second, second]), "sigma": scale.log_density(sigma)}

    def draw_prior(self, rng: np.random.Generator, count: int) -> Values:
        raise ModelError("The JZS prior is improper, so it has no draws. State a proper prior.")

    def collapsed(self) -> Collapsed:
        return _Difference(self)


class _Difference(Unit, Collapsed):
    description = "the marginal with the grand mean integrated out"

    def __init__(self, whole: TwoGroupDensity) -> None:
        super().__init__(*whole.part.statistics, whole.part.priors)  # type: ignore[call-arg, arg-type]
        self.whole = whole

    def complete(self, rng: np.random.Generator, points: np.ndarray) -> tuple[Values, np.ndarray]:
        whole = np.column_stack([points, rng.standard_normal(len(points))])
        return self.whole.constrain(whole), np.zeros(len(points))
