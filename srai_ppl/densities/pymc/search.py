"""The search for modes, for a model of unknown structure: it climbs the marginal of the scales."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np

from srai_ppl.densities.modes import NEGLIGIBLE_LOG_MASS, ModeSearch, distant_peaks, is_peak
from srai_ppl.densities.pymc.profile import ConditionalMode, Profile
from srai_ppl.numerics.differences import finite_derivatives
from srai_ppl.numerics.newton import Maximum, maximise

SCAN = np.array([0.7, 1.5, 2.5, 3.5, 4.5, 6, 8, 10, 12, 15])  # from a mode, in the log of a scale
NECK_DENSITY, NECK_WIDTH = 0.003, 0.5  # at the second of those distances, against the mode
FIRST_SCALES = (0, 4, -4, 8)  # moves of all log scales, should the initial point not serve
ROUGH, FINE = 0.5, 3e-4  # tolerances, in standard deviations
# The marginal is noisier than a joint density, so its differences need longer steps and falls.
LONGER, DEEPER = 50, 1000
LEAST_FALL = 0.15  # one standard deviation from a true mode, where a Gaussian falls by 0.5
SEPARATION = 2.0  # that a chain can't cross, in the sum of two modes' standard deviations
MOST_MODES = 12
MOST_GUESSED = 30  # axes, besides the independent effects
# The search may spend this long, and besides as much as so many evaluations of the density take.
SECONDS, EVALUATIONS = 0.5, 15_000


class ProfileSearch(ModeSearch[ConditionalMode]):
    """`rivals` are the pairs that a scan of a scale joined.

    `narrowing` holds the scales along which some other axis shrinks while there is still weight.
    """

    def __init__(self, profile: Profile, start: np.ndarray, guesses: np.ndarray) -> None:
        super().__init__()
        self.profile, self.scales, self.guesses = profile, profile.scales, guesses
        self.budget = SECONDS + EVALUATIONS * profile.target.cost
        self.rivals: list[tuple[ConditionalMode, ConditionalMode]] = []
        self.narrowing: set[int] = set()
        self.joint_is_a_guide = True  # until its mode proves to lie far from the marginal's
        with np.errstate(all="ignore"):
            self._begin(start, guesses)
            self.explore()
        self.is_cut_short = not self._can_go_on

    @property
    def _can_go_on(self) -> bool:
        return self.profile.spent < self.budget and len(self.modes) < MOST_MODES

    def _begin(self, start: np.ndarray, guesses: np.ndarray) -> None:
        shifted = np.tile(start, (len(FIRST_SCALES), 1))
        shifted[:, self.scales] += np.array(FIRST_SCALES)[:, None]
        for point in (*shifted, *guesses):
            if not self.modes and self._can_go_on:
                self._settle(self.profile.given_scales(point, None, ROUGH))

    def look_around(self, mode: ConditionalMode) -> None:
        guesses, self.guesses = self.guesses, self.guesses[:0]  # they serve the first mode only
        for axis in self.scales:
            for peak in self._scan(mode, axis):
                if rival := self._settle(peak):
                    self.rivals.append((mode, rival))
        for point in self._other_starts(mode, guesses):
            found = self._can_go_on and self.profile.given_scales(point, mode, ROUGH)
            if found and self._is_worth_a_climb(found) and not self._slopes_up_to(found, mode):
                self._settle(found)

    def _slopes_up_to(self, start: ConditionalMode, mode: ConditionalMode) -> bool:
        """Whether the marginal rises all the way, which spares a climb."""
        for scales in np.linspace(start.point, mode.point, 5)[1:, self.scales]:
            found = self._moved(start, scales, ROUGH)
            if found is None or found.log_mass < start.log_mass - 1:
                return False
            start = found
        return not self._is_worth_a_climb(start)

    def _scan(self, mode: ConditionalMode, axis: int) -> Iterator[ConditionalMode]:
        """The marginal's other peaks along one scale. Each climb starts where the last ended."""
        for sign in (-1, 1):
            line = [mode]
            for distance in SCAN:
                point = line[-1].point.copy()
                point[axis] = mode.point[axis] + sign * distance
                found = self._can_go_on and self.profile.given_scales(point, line[-1], ROUGH)
                if not found:
                    break
                line.append(found)
            if len(line) > 2 and self._is_neck(line[2], mode):
                self.narrowing.add(axis)
            masses = np.array([found.log_mass for found in line[1:]] + [-np.inf])
            yield from compress(line[2:], is_peak(masses))

    def _is_neck(self, found: ConditionalMode, mode: ConditionalMode) -> bool:
        has_weight = found.log_mass > self.modes[0].log_mass + np.log(NECK_DENSITY)
        return has_weight and bool(
            (found.widths < NECK_WIDTH * mode.widths)[found.widths > 0].any()
        )

    def _other_starts(self, mode: ConditionalMode, guesses: np.ndarray) -> np.ndarray:
        """The guesses at this mode's scales and effects, and bumps on lines through the mode."""
        joint = self.profile.joint
        axes = np.concatenate([self.scales, joint])
        if not 0 < len(axes) <= MOST_GUESSED:
            return guesses[:0]

        def placed(parts: np.ndarray, where: np.ndarray = axes) -> np.ndarray:
            points = np.tile(mode.point, (len(parts), 1))
            points[:, where] = parts
            return points

        peaks = distant_peaks(
            lambda parts: self.profile.log_density(placed(parts)),
            mode.point[axes],
            mode.columns[axes],
            self.profile.target.cost,
        )
        return np.vstack([placed(peaks), placed(guesses[:, joint], joint)])

    def _settle(self, start: ConditionalMode | None) -> ConditionalMode | None:
        """Climb the scales' marginal from here, and keep the mode if it is a new one."""
        if start is None or not self._is_worth_a_climb(start):
            return None
        near = self._shortcut(start)
        if near is None or not self._is_worth_a_climb(near):
            return None
        mode = self._climb(near) if len(self.scales) else self._moved(near, near.point[:0])
        if mode and near is not start and mode.distance(near.point) > SEPARATION:
            self.joint_is_a_guide = False
        return mode if mode and self.keep(mode) else None

    def _shortcut(self, start: ConditionalMode) -> ConditionalMode | None:
        """Where the joint density leads from a start of no weight, if the marginal is higher there.

        Without a gradient, a step on the joint density costs a tenth of one on the marginal.
        None if it leads to no maximum and no weight, as into a spike at tied data.
        """
        profile = self.profile
        if profile.gradient or not (len(self.scales) and self.joint_is_a_guide):
            return start
        least = self.modes[0].log_mass - NEGLIGIBLE_LOG_MASS if self.modes else np.inf
        if start.log_mass > least:
            return start
        top = maximise(
            partial(finite_derivatives, profile.log_density),
            start.point,
            value=lambda point: profile.log_density(point[None])[0],
            tolerance=ROUGH,
        )
        found = profile.given_scales(top.point, start, ROUGH)
        if not top.converged:
            return None if self.modes and not (found and found.log_mass > least) else start
        return found if found and found.log_mass > start.log_mass else start

    def _is_worth_a_climb(self, found: ConditionalMode) -> bool:
        return is_separated(found, self.modes)

    def _moved(
        self, near: ConditionalMode, scales: np.ndarray, tolerance: float = FINE
    ) -> ConditionalMode | None:
        point = near.point.copy()
        point[self.scales] = scales
        return self.profile.given_scales(point, near, tolerance)

    def _climb(self, near: ConditionalMode) -> ConditionalMode | None:
        def marginal(scales: np.ndarray) -> float:
            nonlocal near
            found = self._can_go_on and self._is_worth_a_climb(near) and self._moved(near, scales)
            if found and found.log_mass > near.log_mass:
                near = found
            return found.log_mass if found else -np.inf

        top = climb_marginal(marginal, near.point[self.scales])
        return self._spread(near, top) if top.converged else None

    def _spread(self, near: ConditionalMode, top: Maximum) -> ConditionalMode | None:
        """The Gaussian over all axes at a mode of the marginal, unless noise made that mode."""
        found = [self._moved(near, top.point + move) for move in (0, *top.root.T, *-top.root.T)]
        if not all(found):
            return None
        mode, *beside = filter(None, found)
        falls = mode.log_mass - np.reshape([other.log_mass for other in beside], (2, -1))
        if (falls.mean(axis=0) < LEAST_FALL).any():
            return None
        # The rest of the model follows the scales, which gives these their columns.
        above, below = np.split(np.array([other.point for other in beside]), 2)
        widths = mode.widths.copy()
        widths[self.scales] = np.linalg.norm(top.root, axis=1)
        columns = np.hstack([(above - below).T / 2, mode.columns])
        return replace(mode, log_mass=top.log_mass, columns=columns, widths=widths)


def climb_marginal(marginal: Callable[[np.ndarray], float], start: np.ndarray) -> Maximum:
    def derivatives(point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        value, gradient, hessian = finite_derivatives(
            lambda points: np.array([*map(marginal, points * LONGER)]) / DEEPER, point / LONGER
        )
        return value * DEEPER, gradient * DEEPER / LONGER, hessian * DEEPER / LONGER**2

    return maximise(derivatives, start, value=marginal, tolerance=0.2)


def is_separated(found: ConditionalMode, modes: list[ConditionalMode]) -> bool:
    return all(gaps(found, mode).max() > SEPARATION for mode in modes)


def gaps(first: ConditionalMode, second: ConditionalMode) -> np.ndarray:
    """How far apart two modes lie on each axis, in the sum of their standard deviations."""
    return np.abs(first.point - second.point) / (first.sds + second.sds)
