"""Starting points dispersed about a posterior's modes, so that R-hat can tell if chains mix."""

from contextlib import suppress
from functools import cached_property

import numpy as np

from srai_ppl.densities.base import Density, Mode, Target
from srai_ppl.densities.general import general_density
from srai_ppl.densities.modes import find_modes
from srai_ppl.errors import ModelError, NotApplicable

LEAST_SHARE = 0.01  # of the heaviest mode's mass
REACH = 2.0  # standard deviations, along each axis
DEEPEST_FALL = 10.0  # in log density for each axis, where a Gaussian would fall by at most 2


class Dispersal:
    """Draws starting points of `density`. The search for modes is made once, on first use.

    `collapse` says whether to search its smallest marginal, as by default it does if that is cheap.
    """

    def __init__(self, density: Density, collapse: bool | None = None) -> None:
        self.density = density
        self._collapse = density.collapses_cheaply if collapse is None else collapse

    @cached_property
    def _searched(self) -> Target:
        """A hierarchy's own mode is deep in its funnel, but its marginal's is where the mass is."""
        return self.density.smallest() if self._collapse else self.density

    @cached_property
    def modes(self) -> list[Mode]:
        """Those that matter, heaviest first. None if they can't be found."""
        target, geometry = self._searched, self.density.geometry()
        if geometry.has_known_structure:
            modes = target.known_modes()
        else:
            modes = general_density(self.density).landscape.maxima()
        if not modes and target.has_cheap_hessian and not geometry.may_have_funnel:
            with suppress(NotApplicable):
                modes = find_modes(target)
        return [m for m in modes if m.log_mass > modes[0].log_mass + np.log(LEAST_SHARE)]

    @cached_property
    def _centre(self) -> np.ndarray:
        """The best point known, for a density whose `modes` are not."""
        from scipy.optimize import minimize

        density, start = self.density, self.density.starts()[0]
        if not density.geometry().has_known_structure:
            for mode in general_density(density).landscape.modes:  # too large for a dense root
                return mode.point
        if density.is_hierarchy or density.geometry().may_have_funnel or not density.differentiable:
            return start

        def downhill(point: np.ndarray) -> tuple[float, np.ndarray]:
            values, gradients = density.gradients(point[None])
            return -values[0], -gradients[0]

        found = minimize(downhill, start, jac=True, method="L-BFGS-B", options={"maxiter": 500})
        return found.x if np.isfinite(found.fun) else start

    def point(
        self, rng: np.random.Generator, turn: int | None = None, spread: bool = True
    ) -> np.ndarray:
        """A new point of the density, or without `spread` a centre.

        The modes are taken in `turn`, or else at random.
        """
        found = None
        if self.modes:
            turn = int(rng.integers(len(self.modes))) if turn is None else turn
            mode, target = self.modes[turn % len(self.modes)], self._searched
            offset = mode.root @ rng.uniform(-REACH, REACH, target.size)
            found = self._near(rng, target, mode.point, spread * offset)
        if found is None:  # a Gaussian's draws can all be impossible, as where η must be positive
            offset = rng.uniform(-1, 1, self.density.size)
            found = self._near(rng, self.density, self._centre, spread * offset)
        if found is None:
            raise ModelError("The log density is not finite near the starting point. Give an init.")
        return found

    def _near(
        self, rng: np.random.Generator, target: Target, centre: np.ndarray, offset: np.ndarray
    ) -> np.ndarray | None:
        """A possible point of the density, for as much of the offset as the target allows."""
        density = self.density
        lowest = target.safe_log_density(centre[None])[0] - DEEPEST_FALL * target.size
        for shrink in 0.5 ** np.arange(60):
            points = (centre + shrink * offset)[None]
            if target.safe_log_density(points)[0] <= lowest:
                continue
            if target is not density:
                with np.errstate(all="ignore"):
                    points = density.unconstrain(target.complete(rng, points)[0])
            if np.isfinite(points.sum() + density.safe_log_density(points)[0]):
                return points[0]
        return None


def chain_number(rng: np.random.Generator) -> int:
    """Goes up by one from each chain of a fit to the next, as their streams are spawned in turn."""
    seed = rng.bit_generator.seed_seq
    assert isinstance(seed, np.random.SeedSequence)
    return seed.spawn_key[-1] if seed.spawn_key else 0
