"""Independent units with one or two parameters each, as the engines see them."""

import itertools
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from srai_ppl.densities.axes import Plausible, conflict, differenced, is_surprising
from srai_ppl.densities.base import Layout, Mode, Values
from srai_ppl.densities.compiled import Compiled
from srai_ppl.densities.conjugate import kernel
from srai_ppl.densities.conjugate.base import UnitsDensity
from srai_ppl.densities.conjugate.closed import closed_form
from srai_ppl.densities.conjugate.unit import Unit
from srai_ppl.densities.modes import find_modes
from srai_ppl.densities.units import Units, off_the_ends
from srai_ppl.model.priors.log_priors import LOWER, UPPER, log_priors
from srai_ppl.model.transforms import Interval

MOST_STARTS = 16


class UnpooledDensity(UnitsDensity):
    """The axes are every unit's probability, rate or mean, and then any scales."""

    parts: list[Unit]

    def __init__(
        self, units: Units, parts: list[Unit], layout: Layout, build: Callable[[], Any]
    ) -> None:
        super().__init__(units, layout, build)
        self.parts, self.closed = parts, closed_form(parts)
        self.size, self.cost = len(parts) * parts[0].size, 1e-7 * len(parts) * parts[0].size
        self.statistics = np.array([part.statistics for part in parts])
        self.rows = np.array([part.rows for part in parts])
        self.improper = tuple(
            label
            for name, prior in zip(layout.variables, parts[0].priors.values(), strict=True)
            if not prior.proper
            for label in units.labels(name)
        )

    def compiled(self, gradient: bool = False) -> Compiled:
        return Compiled(kernel.log_posterior, (self.statistics, self.rows))

    def derivatives(self, point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The units are independent, so one move for each variable serves them all."""
        count, steps = len(self.parts), np.array([part.steps for part in self.parts]).T
        moves = (np.eye(len(steps))[:, :, None] * steps).reshape(len(steps), -1)
        value, gradient, changes, spans = differenced(self.gradients, point, moves)
        hessian, axes = np.zeros((self.size, self.size)), np.arange(self.size).reshape(-1, count)
        for change, span, moved in zip(changes, spans, axes, strict=True):
            hessian[moved, axes] = change[axes] / span[moved]
        return value, gradient, (hessian + hessian.T) / 2

    @cached_property
    def unit_modes(self) -> list[list[Mode]]:
        return [find_modes(part) for part in self.parts]

    def starts(self) -> np.ndarray:
        """Every combination of the units' modes or, of too many, those with one unit changed."""
        modes = [[mode.point for mode in own] for own in self.unit_modes]
        best = [centres[0] for centres in modes]
        points: list[Any] = list(itertools.islice(itertools.product(*modes), MOST_STARTS + 1))
        if len(points) > MOST_STARTS:
            others = ((j, point) for j, centres in enumerate(modes) for point in centres[1:])
            points = [best] + [[*best[:j], point, *best[j + 1 :]] for j, point in others]
        return np.array(points[:MOST_STARTS]).transpose(0, 2, 1).reshape(-1, self.size)

    def labels(self) -> list[str]:
        return [
            part.intervals[axis].label(label)
            for axis, name in enumerate(self.layout.variables)
            for part, label in zip(self.parts, self.units.labels(name), strict=True)
        ]

    def _map(self, way: Any, points: np.ndarray) -> np.ndarray:
        """Apply a method of `Interval` to each axis."""
        bounds = self.rows[:, :, [LOWER, UPPER]].transpose(1, 0, 2).reshape(-1, 2)
        mapped = np.empty(points.shape)
        for ends in np.unique(bounds, axis=0):
            axes = (bounds == ends).all(1)
            mapped[:, axes] = way(Interval(*ends), points[:, axes])
        return mapped

    def constrain(self, points: np.ndarray) -> Values:
        names = self.layout.variables
        blocks = np.split(self._map(Interval.constrain, points), len(names), axis=1)
        return self.shaped(dict(zip(names, blocks, strict=True)))

    def unconstrain(self, values: Values) -> np.ndarray:
        return self._map(Interval.unconstrain, np.hstack(self._blocks(values)))

    def _blocks(self, values: Values) -> list[np.ndarray]:
        return [np.reshape(values[name], (-1, len(self.parts))) for name in self.layout.variables]

    def log_prior(self, values: Values) -> Values:
        blocks, scaled = self._blocks(values), self.parts[0].form == kernel.SCALED
        if scaled:
            blocks[0] = (blocks[0] - self.statistics[:, kernel.ORIGIN]) / blocks[1]
        found = [
            log_priors(self.rows[:, k].copy(), np.array(x, float)) for k, x in enumerate(blocks)
        ]
        if scaled:
            found[0] -= np.log(blocks[1])
        return self.shaped(dict(zip(self.layout.variables, found, strict=True)))

    def draw_prior(self, rng: np.random.Generator, count: int) -> Values:
        values = {
            name: np.column_stack([part.priors[name].draw(rng, count) for part in self.parts])
            for name in self.parts[0].priors
        }
        if self.parts[0].form == kernel.SCALED:
            values["mu"] = self.statistics[:, kernel.ORIGIN] + values["sigma"] * values["mu"]
        for name, upper in {"p": 1.0, "rate": np.inf}.items():
            if name in values:
                off_the_ends(values[name], upper)
        return self.shaped(values)

    def cautions(self) -> list[str]:
        """Of the first unit in conflict: the others would say the same."""
        for axis, name in enumerate(self.layout.variables):
            for part, label in zip(self.parts, self.units.labels(name), strict=True):
                prior, data = list(part.priors.values())[axis], part.plausible[axis]
                subject, guess = name, data.guess
                if part.form == kernel.SCALED and axis == 0:
                    subject, s = f"(mu − {part.origin:.4g})/sigma", part.plausible[1].guess
                    data = Plausible(*((end - part.origin) / s for end in data))
                if is_surprising(prior, data):
                    return [conflict(label, prior.statement(subject), guess)]
        return []
