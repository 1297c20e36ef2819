"""Jumps between the modes of single levels, and the search for levels that need them.

Under a likelihood that is not log-concave, a level whose rows disagree has a mode for each account
of them. With k such levels the posterior has 2ᵏ modes, too many to list. But given the rest the
levels are independent, so each can take its own Metropolis-Hastings step: shift its η by δ, drawn
from a mixture of Cauchy laws, with one about each shift that would fit a row exactly.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from srai_ppl.densities.base import Values
from srai_ppl.densities.linear.coordinates import Coordinates
from srai_ppl.densities.linear.fixed_prior import fixed_priors
from srai_ppl.model.starts import orthonormal_columns

BROAD_SHARE = 0.3  # of the proposals, which come from one wide law and not from a row's
MOST_ROWS = 30  # in a level with a coefficient of its own. Larger ones are left to `robust_fits`
LEAST_VALLEY = 2.0  # a fall in the log density that a Gaussian proposal would not cross
PILOT, FIRST_LOOK, SECOND_LOOK, MOST_READ = 24, 48, 300, 1000  # draws
LEAST_FLOW = 0.02  # the chance that a jump is both taken and of note


class Position(NamedTuple):
    """One draw. A jump changes its arrays in place."""

    fixed: np.ndarray  # γ, and the extras
    effects: Sequence[np.ndarray]  # each factor's, shaped (levels, terms)
    roots: Sequence[np.ndarray]  # of each factor's covariance
    eta: np.ndarray
    extra: np.ndarray  # as a row's function takes them

    @classmethod
    def of(
        cls, coordinates: Coordinates, fixed: np.ndarray, effects: Sequence[np.ndarray],
        roots: Sequence[np.ndarray], eta: np.ndarray,
    ) -> "Position":  # fmt: skip
        extras, _ = coordinates.likelihood.extras_and_constant(fixed[None, coordinates.width :])
        return cls(fixed, effects, roots, eta, extras[0])


class Levels(ABC):
    """Disjoint sets of rows. A shift δ of a level moves each of its rows' η by δ z."""

    def __init__(
        self, coordinates: Coordinates, codes: np.ndarray, z: np.ndarray, labels: Sequence[str]
    ) -> None:
        self.coordinates, self.likelihood = coordinates, coordinates.likelihood
        self.codes, self.z, self.labels, self.count = codes, z, labels, len(labels)
        self.response, precision = self.likelihood.family.working_data(self.likelihood.rows)
        self.rows = np.flatnonzero(z)[np.argsort(codes[z != 0], kind="stable")]
        self.own_codes, self.own_z = codes[self.rows], z[self.rows]
        self.least_curvature = precision[self.rows] / coordinates.cells.unit**2 / 10
        sizes = self.likelihood.rows.weights[self.rows] * self.own_z**2
        self.shares = sizes / self._by_level(sizes)[self.own_codes]
        self.has_rows = self._by_level(sizes) > 0
        self.share_ends, self.share_starts = self.shares.cumsum(), self.has_rows.cumsum() - 1.0

    def _by_level(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.own_codes, values, self.count)

    @abstractmethod
    def _broad_law(self, at: Position, fits: np.ndarray) -> tuple[np.ndarray, float]:
        """Each level's centre, and a scale. `fits` are the shifts that would fit each row."""

    @abstractmethod
    def _prior_changes(self, at: Position, shifts: np.ndarray) -> np.ndarray:
        """The change in the log prior, were each level alone to shift."""

    @abstractmethod
    def _take(self, at: Position, shifts: np.ndarray, margins: np.ndarray) -> np.ndarray:
        """Move the parameters where margin + the prior's change > 0. Returns the shifts made."""

    def places(self, fixed: np.ndarray, effects: Sequence[np.ndarray]) -> np.ndarray:
        """For a batch of draws, a number for each level that a shift of δ raises by δ."""
        columns = self.likelihood.columns[:, self.rows] * (self.shares / self.own_z)
        means = np.array([self._by_level(column) for column in columns]).reshape(-1, self.count)
        return fixed[:, : self.coordinates.width] @ means

    def jump(self, rng: np.random.Generator, at: Position) -> None:
        shifts, log_proposals = self._proposed(rng, at)
        margins = self._likelihood_changes(at, shifts) + log_proposals
        made = self._take(at, shifts, margins + rng.standard_exponential(self.count))
        at.eta[self.rows] += made[self.own_codes] * self.own_z

    def trial(self, rng: np.random.Generator, at: Position) -> tuple[np.ndarray, np.ndarray]:
        """A shift for each level, and the chance that a jump would take it."""
        shifts, log_proposals = self._proposed(rng, at)
        log_ratios = np.minimum(self.changes(at, shifts) + log_proposals, 0)
        return shifts, np.nan_to_num(np.exp(log_ratios))

    def changes(self, at: Position, shifts: np.ndarray) -> np.ndarray:
        """The change in the log density, were each level alone to shift."""
        return self._likelihood_changes(at, shifts) + self._prior_changes(at, shifts)

    def _by_row(self, at: Position, own_eta: np.ndarray) -> np.ndarray:
        """Each row's ℓ and its derivatives, with η replaced in these levels' rows."""
        eta = at.eta.copy()
        eta[self.rows] = own_eta
        return self.likelihood.loops.derivatives(eta, self.likelihood.rows, at.extra)

    def _likelihood_changes(self, at: Position, shifts: np.ndarray) -> np.ndarray:
        here = at.eta[self.rows]
        there = here + shifts[self.own_codes] * self.own_z
        changes = self._by_row(at, there)[0] - self._by_row(at, here)[0]
        return self._by_level(changes[self.rows])

    def _proposed(self, rng: np.random.Generator, at: Position) -> tuple[np.ndarray, np.ndarray]:
        """δ, and log q(0)/q(δ). A shift carries q along, so this is an independence step."""
        response = self.response[self.rows]
        fits = (response - at.eta[self.rows]) / self.own_z
        curvatures = np.fmax(self._by_row(at, response)[2, self.rows], self.least_curvature)
        scales = 1 / np.sqrt(curvatures * self.own_z**2)
        centres, scale = self._broad_law(at, fits)
        row = self.share_ends.searchsorted(self.share_starts + rng.random(self.count))
        row, noise = row.clip(max=len(fits) - 1), rng.standard_cauchy(self.count)
        is_broad = (rng.random(self.count) < BROAD_SHARE) | ~self.has_rows
        shifts = np.where(is_broad, centres + scale * noise, fits[row] + scales[row] * noise)

        def density(x: np.ndarray) -> np.ndarray:
            near = self._by_level(self.shares * _cauchy(x[self.own_codes] - fits, scales))
            return (1 - BROAD_SHARE) * near + BROAD_SHARE * _cauchy(x - centres, scale)

        return shifts, np.log(density(np.zeros(self.count)) / density(shifts))


def _cauchy(x: np.ndarray, scale: np.ndarray | float) -> np.ndarray:
    return scale / (scale**2 + x**2)


class GroupLevels(Levels):
    """Those of one term of a factor. The wide law is about the effect's conditional prior."""

    def __init__(self, coordinates: Coordinates, index: int, term: int) -> None:
        factor, self.index, self.term = coordinates.cells.factors[index], index, term
        labels = [f"{factor.name} = {level}" for level in factor.levels]
        super().__init__(coordinates, factor.codes, factor.Z[:, term], labels)

    def _prior(self, at: Position) -> tuple[np.ndarray, float]:
        """The mean and the sd of each shift, given the level's other effects."""
        whitening = np.linalg.inv(at.roots[self.index])
        precisions = whitening.T @ whitening[:, self.term]
        own = precisions[self.term]
        return -at.effects[self.index] @ precisions / own, own**-0.5

    def _broad_law(self, at: Position, fits: np.ndarray) -> tuple[np.ndarray, float]:
        return self._prior(at)

    def _prior_changes(self, at: Position, shifts: np.ndarray) -> np.ndarray:
        means, sd = self._prior(at)
        return shifts * (means - shifts / 2) / sd**2

    def _take(self, at: Position, shifts: np.ndarray, margins: np.ndarray) -> np.ndarray:
        made = np.where(margins + self._prior_changes(at, shifts) > 0, shifts, 0)
        at.effects[self.index][:, self.term] += made
        return made

    def places(self, fixed: np.ndarray, effects: Sequence[np.ndarray]) -> np.ndarray:
        return super().places(fixed, effects) + effects[self.index][..., self.term]


class FixedLevels(Levels):
    """Sets of rows that the coefficients can move alone, as the levels of `C(g)` are."""

    def __init__(self, coordinates: Coordinates, members: np.ndarray) -> None:
        """`members` is shaped (levels, rows)."""
        labels = [f"a set of {size} rows with its own coefficient" for size in members.sum(axis=1)]
        super().__init__(coordinates, members.argmax(axis=0), members.any(axis=0) * 1.0, labels)
        self.steps = np.zeros((self.count, coordinates.fixed_size))
        solved = np.linalg.lstsq(self.likelihood.columns.T, members.T * 1.0)[0]
        self.steps[:, : coordinates.width] = solved.T

    def _broad_law(self, at: Position, fits: np.ndarray) -> tuple[np.ndarray, float]:
        return self._by_level(self.shares * fits), 3 * self.coordinates.cells.unit

    def _prior_changes(self, at: Position, shifts: np.ndarray) -> np.ndarray:
        return self._prior_gains(at, shifts[:, None] * self.steps)

    def _prior_gains(self, at: Position, moves: np.ndarray) -> np.ndarray:
        values = fixed_priors(self.coordinates.prior, np.vstack([at.fixed, at.fixed + moves]))[0]
        return values[1:] - values[0]

    def _take(self, at: Position, shifts: np.ndarray, margins: np.ndarray) -> np.ndarray:
        """In turn, since a prior can tie the levels together."""
        made = np.zeros(self.count)
        for level, move in enumerate(shifts[:, None] * self.steps):
            if margins[level] + self._prior_gains(at, move)[0] > 0:
                at.fixed[:] += move
                made[level] = shifts[level]
        return made


def levels_of(coordinates: Coordinates) -> list[Levels]:
    """All that could have several modes. Only a family's first linear predictor has such."""
    cells, found = coordinates.cells, list[Levels]()
    if not cells.starts:
        return found
    count = len(cells.X) // cells.family.predictors
    for index, factor in enumerate(cells.factors):
        for term, z in enumerate(factor.Z.T):
            if len(factor.levels) > 1 and z.any() and not z[count:].any():
                found.append(GroupLevels(coordinates, index, term))
    batches: list[list[np.ndarray]] = []
    for members in _small_sets(cells.X, count):
        apart = next((batch for batch in batches if not np.any(batch & members)), None)
        if apart is None:
            batches.append([members])
        else:
            apart.append(members)
    return found + [FixedLevels(coordinates, np.array(batch)) for batch in batches]


def _small_sets(X: np.ndarray, count: int) -> Iterator[np.ndarray]:
    """Sets among the first `count` rows whose indicator the columns span, however they are coded.

    Such rows share much of their leverage, so the hat matrix proposes them. It is that of the
    columns with few values, since the others would blur it.
    """
    is_coding = [len(np.unique(column[:200])) <= 4 for column in X.T]
    if sum(is_coding) < 2:
        return
    basis = orthonormal_columns(X[:, is_coding], np.ones(len(X)))
    leverages = np.einsum("ki,ki->i", basis, basis)[:count]
    waiting = leverages > 1 / (MOST_ROWS + 0.5)
    while waiting.any():
        row = waiting.argmax()
        members = basis[:, row] @ basis > leverages[row] / 2
        waiting &= ~members[:count]
        if members.sum() < count and np.abs(basis @ members @ basis - members).max() < 1e-9:
            yield members


class Sample:
    """Some draws, as the levels see them."""

    def __init__(self, coordinates: Coordinates, values: Values) -> None:
        self.coordinates = coordinates
        self.fixed = coordinates.unconstrain(values)[:, : coordinates.fixed_size]
        natural = [scales.natural(values) for scales in coordinates.scales]
        self.effects = [effects for _, _, effects in natural]
        self.roots = [sds[:, :, None] * roots for sds, roots, _ in natural]

    def spread(self, count: int) -> Iterator[tuple[int, Position]]:
        """`count` of them with their numbers, evenly spaced."""
        coordinates = self.coordinates
        for m in (k * len(self.fixed) // count for k in range(count)):
            effects = [each[m] for each in self.effects]
            eta = self.fixed[m, : coordinates.width] @ coordinates.likelihood.columns
            for factor, own in zip(coordinates.cells.factors, effects, strict=True):
                eta += np.vecdot(factor.Z, own[factor.codes])
            roots = [each[m] for each in self.roots]
            yield m, Position.of(coordinates, self.fixed[m], effects, roots, eta)


@np.errstate(all="ignore")
def is_split(levels: Levels, pilot: Sample) -> bool:
    """Whether jumps from some rough draws would often cross a valley."""
    rng, flows = np.random.default_rng(0), np.zeros(levels.count)
    for _, at in pilot.spread(PILOT):
        shifts, chances = levels.trial(rng, at)
        *between, end = (levels.changes(at, share * shifts) for share in (0.25, 0.75, 1))
        flows += chances * (np.minimum(*between) < np.minimum(end, 0) - LEAST_VALLEY)
    return bool(flows.max() > LEAST_FLOW * PILOT)


def missed_modes(all_levels: Sequence[Levels], values: Values) -> list[str]:
    """The problem with (chain, draw, ...) arrays from which jumps would go where none has been."""
    flat = {name: value.reshape(-1, *value.shape[2:]) for name, value in values.items()}
    step = -(-len(next(iter(flat.values()))) // MOST_READ)
    sample = Sample(all_levels[0].coordinates, {name: each[::step] for name, each in flat.items()})
    for levels in all_levels:
        if _escapes(levels, sample, FIRST_LOOK).max() > LEAST_FLOW:
            flows = _escapes(levels, sample, SECOND_LOOK)
            if flows.max() > LEAST_FLOW:
                level = levels.labels[int(flows.argmax())]
                return [f"the draws miss another mode, which the rows allow for {level}"]
    return []


@np.errstate(all="ignore")
def _escapes(levels: Levels, sample: Sample, count: int) -> np.ndarray:
    """For each level, the chance that a jump leaves the range of the draws."""
    rng, flows = np.random.default_rng(count), np.zeros(levels.count)
    places = levels.places(sample.fixed, sample.effects)
    middle, reach = (places.max(axis=0) + places.min(axis=0)) / 2, 0.55 * np.ptp(places, axis=0)
    for m, at in sample.spread(count):
        shifts, chances = levels.trial(rng, at)
        flows += chances * (np.abs(places[m] + shifts - middle) > reach)
    return flows / count
