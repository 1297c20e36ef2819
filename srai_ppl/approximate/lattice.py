"""The integral of a density of up to three dimensions, by the trapezoid rule, in logs.

About each mode, x = mode + root · 3 sinh(t/3). That is nearly linear over the bulk and makes even
a power-law tail fall exponentially in t, where the rule's error falls exponentially in 1/step.
A lattice spreads from its mode for as far as there is mass, and its step halves until the sum
settles. Several modes share the integrand by weights that add up to one at every point.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import logsumexp

from srai_ppl.densities.base import Target
from srai_ppl.densities.modes import find_modes
from srai_ppl.errors import NotApplicable
from srai_ppl.numerics.newton import Maximum

MOST_DIMENSIONS = 3
BEND = 3.0
DEPTH = 21.0  # a lattice stops spreading this far below its highest log density
FURTHEST = 200.0  # in t
SHARING_DEGREES = 20.0
# By dimension: the change in the log integral at which to stop, and the first lattice's radius.
TOLERANCE = {1: 1e-9, 2: 1e-7, 3: 1e-4}
RADIUS = {1: 24, 2: 8, 3: 3}
BUDGET_SECONDS, FEWEST_NODES, MOST_NODES = 3.0, 20_000, 300_000
CORRECTIONS = 3  # Metropolis steps that turn a draw from the lattice's cells into a true one


class Lattice:
    """One mode's share of the integral. A node's whole-number coordinates pack into one key."""

    def __init__(self, target: Target, modes: Sequence[Maximum], own: int) -> None:
        self.target, self.modes, self.own, self.step = target, modes, own, 1.0
        size = target.size
        self.bits = 60 // size
        self.strides = 1 << (self.bits * np.arange(size))
        self.origin = int(self.strides.sum()) << (self.bits - 1)
        self.keys, self.values = np.empty(0, np.int64), np.empty(0)
        offsets = np.linalg.solve(
            modes[own].root, np.array([mode.point - modes[own].point for mode in modes]).T
        )
        others = np.rint(BEND * np.arcsinh(offsets.T / BEND)).astype(np.int64)
        self._spread(self.origin + np.append(self._cube(RADIUS[size]), others @ self.strides))

    def _cube(self, radius: int) -> np.ndarray:
        offsets = product(range(-radius, radius + 1), repeat=self.target.size)
        return np.array([*offsets]) @ self.strides

    def places(self, keys: np.ndarray) -> np.ndarray:
        """The t of these nodes."""
        digits = keys[:, None] >> (self.bits * np.arange(self.target.size))
        return self.step * ((digits & ((1 << self.bits) - 1)) - (1 << (self.bits - 1)))

    def points(self, places: np.ndarray) -> np.ndarray:
        mode = self.modes[self.own]
        return mode.point + BEND * np.sinh(places / BEND) @ mode.root.T

    def integrand(self, places: np.ndarray) -> np.ndarray:
        points = self.points(places)
        found = self.target.safe_log_density(points) + np.log(np.cosh(places / BEND)).sum(axis=1)
        if len(self.modes) > 1:
            claims = np.array([_claim(mode, points) for mode in self.modes])
            found += claims[self.own] - np.logaddexp.reduce(claims)
        return found + np.linalg.slogdet(self.modes[self.own].root)[1]

    def _spread(self, keys: np.ndarray) -> None:
        """Add these nodes, then the neighbours of any that have mass, and so on."""
        while (keys := self._unseen(keys)).size and len(self.keys) < 10 * MOST_NODES:
            places = self.places(keys)
            if np.abs(places).max() > FURTHEST:
                raise NotApplicable("its density does not fall off, so the posterior is improper")
            values, slots = self.integrand(places), np.searchsorted(self.keys, keys)
            self.keys = np.insert(self.keys, slots, keys)
            self.values = np.insert(self.values, slots, values)
            alive = keys[values > self.values.max() - DEPTH]
            keys = (alive[:, None] + np.append(self.strides, -self.strides)).ravel()

    def _unseen(self, keys: np.ndarray) -> np.ndarray:
        keys = np.sort(keys)
        keys = keys[np.diff(keys, prepend=-1) > 0]
        if not self.keys.size:
            return keys
        return keys[self.keys.take(np.searchsorted(self.keys, keys), mode="clip") != keys]

    def halve(self) -> None:
        self.step /= 2
        self.keys = 2 * (self.keys - self.origin) + self.origin
        alive = self.keys[self.values > self.values.max() - DEPTH]
        self._spread((alive[:, None] + self._cube(1)).ravel())

    @property
    def log_value(self) -> float:
        top = self.values.max()
        volume = self.step**self.target.size
        return float(top + math.log(np.exp(self.values - top).sum() * volume))

    def refine(self, most_nodes: float) -> float:
        """Halve the step until the log integral settles. Returns a bound on its error."""
        size, changes = self.target.size, [0.0]
        while len(changes) < 3 or len(self.keys) * 2**size < most_nodes:
            before = self.log_value
            self.halve()
            changes.append(abs(self.log_value - before))
            if changes[-1] < TOLERANCE[size] and (len(changes) > 2 or size == MOST_DIMENSIONS):
                return max(changes[-1], TOLERANCE[1])
        # A kink or a cliff slows the rule, and its last change may be small by chance.
        return max(changes[-1], min(changes[-2] / 4, 30 * changes[-1]))

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Each draw is its own short chain, with the histogram of the nodes as the proposal."""
        totals = np.cumsum(np.exp(self.values - self.values.max()))
        places, ratios = np.zeros((count, self.target.size)), np.full(count, -np.inf)
        for _ in range(1 + CORRECTIONS):
            nodes = np.searchsorted(totals, rng.random(count) * totals[-1])
            centres = self.places(self.keys[nodes])
            places = np.where(np.isfinite(ratios)[:, None], places, centres)
            proposed = centres + self.step * (rng.random(places.shape) - 0.5)
            new = self.integrand(proposed) - self.values[nodes]
            accepted = new + rng.standard_exponential(count) > ratios
            places[accepted], ratios[accepted] = proposed[accepted], new[accepted]
        return self.points(places)


def _claim(mode: Maximum, points: np.ndarray) -> np.ndarray:
    """The log density of a Student t on the mode."""
    power = (SHARING_DEGREES + len(mode.point)) / 2
    return mode.value - power * np.log1p(mode.squares(points) / SHARING_DEGREES)


@dataclass(frozen=True)
class Integral:
    lattices: list[Lattice]
    log_value: float
    error: float  # a bound for log_value: the change at the last halving of the step

    @property
    def nodes(self) -> int:
        return sum(len(lattice.keys) for lattice in self.lattices)

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Independent points from the normalised density."""
        shares = np.exp([lattice.log_value - self.log_value for lattice in self.lattices])
        pairs = zip(self.lattices, rng.multinomial(count, shares / shares.sum()), strict=True)
        return rng.permutation(np.vstack([lattice.draw(rng, own) for lattice, own in pairs if own]))


def integrate(target: Target) -> Integral:
    """log ∫ exp(log_density) over all of a target's axes."""
    modes = find_modes(target, thorough=True)
    lattices = [Lattice(target, modes, own) for own in range(len(modes))]
    most_nodes = np.clip(BUDGET_SECONDS / target.cost, FEWEST_NODES, MOST_NODES) * target.size
    errors = [lattice.refine(most_nodes / len(modes)) for lattice in lattices]
    parts = np.array([lattice.log_value for lattice in lattices])
    total = float(logsumexp(parts))
    return Integral(lattices, total, float(np.exp(parts - total) @ errors))
