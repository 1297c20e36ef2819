"""A function that draws its block's entries in turn is a Gibbs sweep of its own, in stages."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from srai_ppl.comparison.checking.quantiles import UNFOLLOWED, Quantiles, ScoreMap
from srai_ppl.comparison.checking.subject import Subject
from srai_ppl.errors import NotApplicable

STEP = 1e-4  # in standard deviations
NEGLIGIBLE = 1e-4  # the change in a score for each standard deviation of an old value
MOST_ENTRIES = 500


@dataclass(frozen=True)
class Stage:
    """The `entries` of a block that are drawn together, from the scores in `span`."""

    subject: Subject
    old: np.ndarray  # the state that the function is given
    current: np.ndarray  # the same, after the earlier stages
    scores: np.ndarray
    span: slice
    entries: np.ndarray
    noise: float = 0.0  # how far it depends on the old values of its own entries

    def map(self, rates: bool = False) -> ScoreMap:
        draw = _drawer(self.subject, self.old, rates)

        def some(own: np.ndarray) -> np.ndarray:
            scores = self.scores.copy()
            scores[self.span] = own
            return draw(scores)[self.entries]

        return ScoreMap(some, self.span.stop - self.span.start)

    def terms(self, values: np.ndarray, stale: bool = False) -> np.ndarray:
        """The joint density's terms at each row of values. `stale` ignores the earlier stages."""
        states = np.tile(self.old if stale else self.current, (len(values), 1))
        states[:, self.subject.positions[self.entries]] = values
        return self.subject.terms(states)


def stages(subject: Subject, state: np.ndarray) -> list[Stage]:
    """The longest runs of draws that ignore the old values of what they draw."""
    size = sum(subject.freedom.values())
    if subject.ignores_own_value:
        return [
            Stage(subject, state, state, np.zeros(size), slice(0, size), np.arange(subject.size))
        ]
    if subject.tied.any() or size > MOST_ENTRIES:
        raise NotApplicable(UNFOLLOWED)
    scores = np.clip(subject.rng.standard_normal(size), -2, 2)
    new, last_score, dependence = _structure(subject, state, scores)
    ends = [end for end in range(1, size + 1) if np.sum(last_score < end) == end]
    found, start, current = [], 0, state.copy()
    while start < size:
        runs = [
            (end, np.flatnonzero((start <= last_score) & (last_score < end)))
            for end in ends
            if end > start
        ]
        runs = [(end, own) for end, own in runs if dependence[start:end, own].max() < NEGLIGIBLE]
        if not runs:
            raise NotApplicable(UNFOLLOWED)
        end, own = runs[-1]
        noise = float(dependence[start:end, own].sum())
        found.append(Stage(subject, state, current.copy(), scores, slice(start, end), own, noise))
        start, current[subject.positions[own]] = end, new[own]
    return found


def _structure(
    subject: Subject, state: np.ndarray, scores: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The new values, the last score that each depends on, and |∂ score / ∂ old value|.

    The last holds the new values fixed, so it shows only what a draw reads directly.
    """
    draw, size = _drawer(subject, state), len(scores)
    new = draw(scores)
    slopes = np.array([draw(scores + m) - draw(scores - m) for m in STEP * np.eye(size)]).T
    old = state[subject.positions]
    widths = np.linalg.norm(slopes, axis=1) / (2 * STEP)
    room = np.minimum(old - subject.lower, subject.upper - old)
    shares = np.minimum(1, room / widths)
    above, below = (
        np.array([_drawer(subject, s)(scores) for s in subject.placed(state, old + shifts)]).T
        for shifts in (np.diag(STEP * widths * shares), -np.diag(STEP * widths * shares))
    )
    slopes, shifted = slopes / widths[:, None], (above - below) / widths[:, None] / shares
    if not np.isfinite(slopes + shifted).all() or np.linalg.cond(slopes) > 1e8:
        raise NotApplicable(UNFOLLOWED)
    last_score = size - 1 - np.argmax(slopes[:, ::-1] != 0, axis=1)
    return new, last_score, np.abs(np.linalg.solve(slopes, shifted))


def _drawer(
    subject: Subject, state: np.ndarray, rates: bool = False
) -> Callable[[np.ndarray], np.ndarray]:
    """The block's new values as a function of normal scores."""
    rng, call = Quantiles(rates), subject.caller(state)

    def draw(scores: np.ndarray) -> np.ndarray:
        values = rng.play(call, scores)[0]
        if rng.used < len(scores):
            raise NotApplicable(UNFOLLOWED)
        return values

    return draw
