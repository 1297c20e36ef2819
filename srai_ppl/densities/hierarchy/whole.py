"""A whole hierarchy, as the engines see it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from srai_ppl.densities.axes import STEP, differenced
from srai_ppl.densities.base import Density, Layout, Values
from srai_ppl.densities.compiled import Compiled
from srai_ppl.densities.hierarchy.binomial import BinomialMarginal
from srai_ppl.densities.hierarchy.marginal import Marginal
from srai_ppl.densities.hierarchy.normal import NormalMarginal
from srai_ppl.densities.hierarchy.poisson import PoissonMarginal
from srai_ppl.densities.modes import find_modes

MARGINALS: dict[str, Any] = {
    "normal": NormalMarginal,
    "binomial": BinomialMarginal,
    "poisson": PoissonMarginal,
}


class HierarchyDensity(Density):
    """The marginal's axes, then a standardised axis for each variable that it integrates out."""

    is_hierarchy = True

    def __init__(self, marginal: Marginal, layout: Layout, build: Callable[[], Any]) -> None:
        self.marginal, self.layout, self.build = marginal, layout, build
        self.units, self.priors = marginal.units, marginal.priors
        self.size = len(self.priors) + self.units.count
        self.cost = marginal.cost + self.size * (3e-9 if self.units.family == "normal" else 1e-7)
        self.improper = tuple(name for name, prior in self.priors.items() if not prior.proper)

    def compiled(self, gradient: bool = False) -> Compiled:
        return self.marginal.compiled(gradient)

    def derivatives(self, point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The z are independent given the rest, so one move serves them all."""
        top = self.marginal.size
        moves = np.zeros((top + 1, self.size))
        moves[:top, :top], moves[top, top:] = np.diag(self.marginal.steps), STEP
        value, gradient, changes, spans = differenced(self.gradients, point, moves)
        hessian = np.diag(np.append(np.zeros(top), changes[top, top:] / spans[top, top:]))
        hessian[:top] = changes[:top] / spans.diagonal()[:top, None]
        hessian[:, :top] = hessian[:top].T.copy()
        hessian[:top, :top] = (hessian[:top, :top] + hessian[:top, :top].T) / 2
        return value, gradient, hessian

    def starts(self) -> np.ndarray:
        modes = np.array([mode.point for mode in find_modes(self.marginal)])
        return np.pad(modes, ((0, 0), (0, self.size - self.marginal.size)))

    def scans(self) -> dict[int, tuple[float, float]]:
        return self.marginal.scans()

    def labels(self) -> list[str]:
        integrated = [name for name in self.priors if name not in self.marginal.axes]
        rest = [*integrated, *self.units.labels("theta")]
        return [*self.marginal.labels(), *(f"standardised({label})" for label in rest)]

    def constrain(self, points: np.ndarray) -> Values:
        top = self.marginal.size
        return self.marginal.expand(points[:, :top], points[:, top:])

    def unconstrain(self, values: Values) -> np.ndarray:
        own = [interval.unconstrain(values[name]) for name, interval in self.marginal.axes.items()]
        top = self.marginal.from_own_axes(np.column_stack(own))
        return np.column_stack([top, self.marginal.standardise(values)])

    def log_likelihood(self, values: Values, marginal: bool = False) -> Values:
        if marginal:
            return {"y": self.marginal.log_predictive(values)}
        return {"y": self.units.log_likelihood(values["theta"], values.get("sigma"))}

    def log_prior(self, values: Values) -> Values:
        found = {name: prior.log_density(values[name]) for name, prior in self.priors.items()}
        return found | {"theta": self.marginal.log_population(values)}

    def draw_prior(self, rng: np.random.Generator, count: int) -> Values:
        values = {name: prior.draw(rng, count) for name, prior in self.priors.items()}
        return values | {"theta": self.marginal.draw_population(rng, values)}

    def draw_data(self, rng: np.random.Generator, values: Values) -> Values:
        return {"y": self.units.draw(rng, values["theta"], values.get("sigma"))}

    def cautions(self) -> list[str]:
        return self.marginal.cautions()

    def collapsed(self) -> Marginal:
        return self.marginal

    def to_pymc(self) -> Any:
        return self.build()
